"""The `cursor-eval` command."""

import sys
from collections.abc import Sequence
from typing import Any

import cursor_eval
from cursor_eval.formats.cursor_v1 import Decode
from cursor_eval.formats.cursor_v2 import Spacing
from cursor_eval.protocol import OPERATION_CURSOR
from cursor_eval.views.display import show
from custody.kit.options import flag, with_flags
from custody.kit.terminal import JsonFlag, new_app, print_result, run_app
from lmscore.kit import add_commands

_FLAGS = {
    "arms": flag(str, "a: source and step; b: suffix; c: suffix and state. [default: all]", metavar="all|a,b,c"),
    "decode": flag(Decode, "constrained decodes under each arm's JSON Schema. [default: strict]"),
    "spacing": flag(Spacing, "Of constrained JSON. own lets the model choose its whitespace. [default: compact]"),
}


@with_flags({"out": flag(str, "A new file. [default: a fresh name under artifacts/]", metavar="FILE")})
def board(*, json: JsonFlag = False, **options: Any) -> None:
    """Write the study's questions, checked by their hashes.

    Example: cursor-eval board --out board.json
    """
    written = cursor_eval.write_board(**options)
    print_result(json, written, *(f"{name:<24}{value}" for name, value in written.items()))


def main(arguments: Sequence[str] | None = None) -> None:
    app = new_app(
        "Can a model pick and apply the next step of a sum, and answer in strict JSON? Without a subcommand, this is "
        "`run`: see `cursor-eval run --help`."
    )
    add_commands(app, "cursor-eval", OPERATION_CURSOR, _FLAGS, show, cursor_eval.report)
    app.command()(board)
    words = list(sys.argv[1:] if arguments is None else arguments)
    # Not a typer callback, which would let `--study X freeze` freeze the wrong study.
    if not words or (words[0].startswith("-") and words[0] != "--help"):
        words.insert(0, "run")
    run_app(app, "cursor-eval", words)
