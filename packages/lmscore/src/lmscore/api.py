"""Each `lmscore` subcommand as a function. Keyword options are the flags, with `_` for `-`. Nothing is printed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from custody.kit import StrPath
from lmscore.likelihood.protocol import LIKELIHOOD, LikelihoodOptions
from lmscore.runner import planning, replay, running, shards
from lmscore.runner.planning import Frozen
from lmscore.runner.replay import VerifyOptions
from lmscore.runner.results import Sealed, Verified
from lmscore.views import pages
from lmscore.views.likelihood import page_context


def run(**options: Unpack[LikelihoodOptions]) -> Sealed:
    """Score a study's candidates, and seal the result."""
    return running.run(LIKELIHOOD, options)


def plan(**options: Unpack[LikelihoodOptions]) -> dict[str, Any]:
    """All that comes before the model loads, as a dry run: the manifests' digests and the planned ledger."""
    return planning.plan(LIKELIHOOD, options)


def freeze(**options: Unpack[LikelihoodOptions]) -> Frozen:
    """Write the options of a run as a study file, with its pins and the code's digest."""
    return planning.freeze(LIKELIHOOD, options)


def verify(result: StrPath, **options: Unpack[VerifyOptions]) -> Verified:
    """Derive every derived field again. Raises `custody.CheckFailed`, naming the first that differs."""
    return replay.verify(LIKELIHOOD, result, options)


def merge(paths: StrPath | Sequence[StrPath], *, out: StrPath | None = None, lock: StrPath | None = None) -> Sealed:
    """Join the shards of one run, named as files or by their folder."""
    return shards.merge(LIKELIHOOD, paths, out=out, lock=lock)


def report(results: StrPath | Sequence[StrPath], *, out: StrPath | None = None, lock: StrPath | None = None) -> Path:
    """Write one self-contained page of results that verify."""
    return pages.report(LIKELIHOOD, results, page_context, out=out, lock=lock)
