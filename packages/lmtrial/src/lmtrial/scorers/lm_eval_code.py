"""The rule of an lm-eval task with scoring code of its own: its filters, and then its `process_results`."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from custody import BadInput, RunFailed
from lmtrial.core.rows import Case, ChoiceRow, ResponseRow
from lmtrial.core.scores import RIGHT_OR_WRONG, Mark, Scale
from lmtrial.core.trial import LmEvalTable, TaskTable, given_keys
from lmtrial.harness.marking import Answer, TaskCode
from lmtrial.harness.pinned import pinned_code
from lmtrial.harness.table import request_of
from lmtrial.scorers.scorer import ResponseScorer, Scorer

Row = TypeVar("Row")

_PINNED = ("task", "group", "library", "definition_sha256", "metric", "filter")


class _ByTaskCode(Scorer[Row]):
    stored = True
    needs_target = False
    takes_range = True
    _code: TaskCode

    @classmethod
    def settings(cls, task: TaskTable, files: Mapping[str, bytes]) -> dict[str, Any]:
        given = given_keys(task.lm_eval) if task.lm_eval else {}
        return {key: given[key] for key in _PINNED if key in given}

    @property
    def origin(self) -> LmEvalTable:
        if self.task.lm_eval is None:
            raise BadInput('answer = "lm_eval" is for a task that `lmtrial init --task` drafted')
        return self.task.lm_eval

    @property
    def scale(self) -> Scale:
        if self.task.range is None:
            return RIGHT_OR_WRONG
        return Scale(low=self.task.range[0], high=self.task.range[1], lower_is_better=self.task.lower_is_better)

    @property
    def method(self) -> str:
        origin = self.origin
        filtered = "" if origin.filter == "none" else f" after its filter {origin.filter}"
        return f"Each was scored by the task's own code in lm-eval, as {origin.metric}{filtered}."

    def require_ready(self, folder: Path) -> None:
        with self.running(folder):
            pass

    @contextlib.contextmanager
    def running(self, folder: Path) -> Iterator[None]:
        with pinned_code(folder, self.task.file, self.origin) as self._code:
            yield

    def _marked(self, answer: Answer, case: Case) -> Mark:
        scale, metric = self.scale, self.origin.metric or ""
        found = self._code.score(request_of(case.row or {}), answer, metric)
        if scale.binary and found.score in (0, 1):
            return Mark.of(bool(found.score), found.answer)
        if self.task.range is None or not self.task.range[0] <= found.score <= self.task.range[1]:
            raise RunFailed(
                f"lm-eval gives question {case.question.id} the {metric} {found.score:g}, which is not "
                f"{'0 or 1' if scale.binary else 'within `range`'}. Set `range` to the lowest and the highest score "
                "that there can be. The answers are kept."
            )
        return Mark(found.score, "scored", found.answer)


class LmEvalResponse(_ByTaskCode[ResponseRow], ResponseScorer):
    id = "lm_eval@1"
    gap_after_thinking = re.compile(r"\s+")  # as under lm-eval's `think_end_token`

    @classmethod
    def spelling(cls) -> None:
        return None

    def mark_response(self, response: str, case: Case) -> Mark:
        return self._marked(response, case)


class LmEvalChoices(_ByTaskCode[ChoiceRow]):
    """For a score that is not just whether the likeliest option is the key, such as TruthfulQA's mc2."""

    id = "lm_eval_choices@1"

    @classmethod
    def takes(cls, task: TaskTable) -> bool:
        return task.answer is None and task.text is None and task.is_scored_by_lm_eval

    @classmethod
    def spelling(cls) -> None:
        return None

    def mark(self, row: ChoiceRow, case: Case) -> Mark:
        return self._marked(row.log_likelihoods, case)
