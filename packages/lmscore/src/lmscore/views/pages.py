"""`report`: one self-contained page, made only from results that verify, side by side where there are several."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from custody import BadInput, seal_bytes
from custody.kit import StrPath
from custody.kit.pages import page_environment
from custody.kit.result import first_difference, fresh_name
from lmscore.formats.provenance_v2 import additions_of
from lmscore.formats.study_v1 import S
from lmscore.runner.protocol import C, J, R, StudyProtocol
from lmscore.runner.results import Verified, listed, new_file, verify

MAX_RESULTS = 200


def report(
    protocol: StudyProtocol[S, C, J, R],
    paths: StrPath | Sequence[StrPath],
    context: Callable[[Sequence[Verified]], Mapping[str, Any]],
    *,
    out: StrPath | None,
    lock: StrPath | None,
) -> Path:
    """Fills the package's `views/NAME.html.jinja` with `runs`, `labels` and what `context` makes of the runs."""
    target = new_file(fresh_name(f"{protocol.name}_report", ".html") if out is None else out)
    runs = _side_by_side(protocol, listed(paths), lock)
    templates = page_environment(f"{protocol.package}/views", "lmscore/views")
    page = templates.get_template(f"{protocol.name}.html.jinja").render(
        runs=runs, labels=_labels(runs), additions=additions_of, **context(runs)
    )
    seal_bytes(target, page.encode())
    return target


def _side_by_side(
    protocol: StudyProtocol[S, C, J, R], paths: Sequence[StrPath], lock: StrPath | None
) -> list[Verified]:
    if not 1 <= len(paths) <= MAX_RESULTS:
        raise BadInput(f"a report takes 1 to {MAX_RESULTS} results, and was given {len(paths)}")
    runs = list({run.sha256: run for run in (verify(protocol, path, lock=lock) for path in paths)}.values())

    def study_of(run: Verified) -> dict[str, object]:
        return {**run.result["study"]["protocol"], protocol.cases_pin: run.result["inputs"][protocol.cases_pin]}

    for run in runs:
        if run.result["summary"] is None:
            raise BadInput(f"{run.path} is one shard of several: `merge` them first")
        if difference := first_difference(study_of(runs[0]), study_of(run)):
            raise BadInput(f"{run.path} is of another study than {runs[0].path}, as {difference}: report them apart")
    return sorted(runs, key=lambda run: (run.result["model"]["step"] or 0, _by_number(run.result["model"]["name"])))


def _by_number(name: str) -> str:
    """A key that puts checkpoint-200 before checkpoint-1000."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name)


def _labels(runs: Sequence[Verified]) -> list[str]:
    """By model and step, and by file where those do not tell two runs apart."""
    models = [run.result["model"] for run in runs]
    labels = [
        model["name"].rpartition("/")[2] + ("" if model["step"] is None else f", step {model['step']:,}")
        for model in models
    ]
    return [
        label if labels.count(label) == 1 else f"{label} ({run.path.name}, {run.sha256[:8]})"
        for label, run in zip(labels, runs, strict=True)
    ]
