"""Each `cursor-eval` subcommand as a function. Keyword options are the flags, with `_` for `-`. Nothing is printed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from cursor_eval import board
from cursor_eval.protocol import OPERATION_CURSOR
from cursor_eval.settings import CursorOptions
from cursor_eval.views.display import page_context
from custody import seal_bytes
from custody.kit import StrPath, file_json, sha256_bytes
from custody.kit.result import fresh_name
from lmscore import Frozen, Sealed, Verified, kit


def run(**options: Unpack[CursorOptions]) -> Sealed:
    """Make a study's calls, and seal the result."""
    return kit.run(OPERATION_CURSOR, options)


def plan(**options: Unpack[CursorOptions]) -> dict[str, Any]:
    """All that comes before the model loads, as a dry run."""
    return kit.plan(OPERATION_CURSOR, options)


def freeze(**options: Unpack[CursorOptions]) -> Frozen:
    """Write the options of a run as a study file, with its pins and the code's digest."""
    return kit.freeze(OPERATION_CURSOR, options)


def verify(result: StrPath, **options: Unpack[kit.VerifyOptions]) -> Verified:
    """Derive every derived field again. Raises `custody.CheckFailed`, naming the first that differs."""
    return kit.verify(OPERATION_CURSOR, result, options)


def merge(paths: StrPath | Sequence[StrPath], *, out: StrPath | None = None, lock: StrPath | None = None) -> Sealed:
    """Join the shards of one run, named as files or by their folder."""
    return kit.merge(OPERATION_CURSOR, paths, out=out, lock=lock)


def report(results: StrPath | Sequence[StrPath], *, out: StrPath | None = None, lock: StrPath | None = None) -> Path:
    """Write one self-contained page of results that verify."""
    return kit.report(OPERATION_CURSOR, results, page_context, out=out, lock=lock)


def write_board(*, out: StrPath | None = None) -> dict[str, Any]:
    """Generate the board, hold it to the contract's hashes and seal it. Returns its path, hashes and counts."""
    generated = board.generate()
    data, subset = file_json(generated), board.subset(generated["rows"])
    board.require_source(sha256_bytes(data))
    path = kit.new_file(fresh_name("board", ".json") if out is None else out)
    return {
        "path": str(path),
        "sha256": seal_bytes(path, data),
        "rows_sha256": board.ROWS_SHA256,
        "subset_sha256": board.SUBSET_SHA256,
        "case_count": len(generated["rows"]),
        "transition_count": sum(len(row["schedule"]) for row in generated["rows"]),
        "subset_case_count": len(subset),
        "subset_transition_count": sum(len(row["schedule"]) for row in subset),
    }
