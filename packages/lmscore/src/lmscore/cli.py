"""The `lmscore` command."""

from collections.abc import Sequence

import lmscore
from custody.kit.options import flag
from custody.kit.terminal import new_app, run_app
from lmscore.commands.subcommands import add_commands
from lmscore.formats.likelihood_v1 import Metric
from lmscore.likelihood.protocol import LIKELIHOOD
from lmscore.views.likelihood import show

_FLAGS = {
    "cases": flag(str, "Your own cases, as JSON Lines. [default: the contract's six]", metavar="FILE"),
    "encoding": flag(str, "The encoding of the cases, if it is not UTF-8."),
    "primary_metric": flag(Metric, "The score that the headline count goes by. [default: normalized]"),
}


def main(arguments: Sequence[str] | None = None) -> None:
    app = new_app("How likely does a model find each of your candidate texts? A sealed result that anyone can check.")
    add_commands(app, "lmscore", LIKELIHOOD, _FLAGS, show, lmscore.report)
    run_app(app, "lmscore", arguments)
