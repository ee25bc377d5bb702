"""`answer = { judge = "NAME", … }`: a model reads each response, and its verdict gives the score."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

from lmtrial.core.rows import Case, ResponseRow
from lmtrial.core.scores import RIGHT_OR_WRONG, Mark, Scale
from lmtrial.core.trial import TaskTable
from lmtrial.scorers.scorer import ResponseScorer


class Judged(ResponseScorer):
    """`judges/asking` asks the judge. `mark` gives only the marks that need none, and `no_verdict` for the others."""

    id = "judge@1"
    stored = True
    needs_target = False

    @classmethod
    def takes(cls, task: TaskTable) -> bool:
        return task.answer_table.judge is not None

    @classmethod
    def spelling(cls) -> str:
        return '{ judge = "NAME", … }'

    @property
    def verdicts(self) -> dict[str, float]:
        return self.task.answer_table.verdicts

    @property
    def scale(self) -> Scale:
        scores = set(self.verdicts.values())
        return RIGHT_OR_WRONG if scores == {0, 1} else Scale(low=min(scores), high=max(scores))

    @property
    def identity(self) -> dict[str, object]:
        """The judge is known by its pin, and not by its name. Labels change none of its verdicts."""
        return super().identity | {"answer": {"prompt": self.task.answer_table.prompt, "verdicts": self.verdicts}}

    @property
    def method(self) -> str:
        verdicts = ", ".join(f"{verdict} = {score:g}" for verdict, score in self.verdicts.items())
        lost = "counted as wrong" if self.scale.binary else "got the lowest score"
        cut = "" if self.task.at_cap == "mark" else "was cut off or "
        return (
            f"Each was scored by the verdict of the judge “{self.task.answer_table.judge}” ({verdicts}), and one that "
            f"{cut}got no verdict {lost}."
        )

    def running(self, folder: Path) -> NoReturn:
        raise TypeError("this rule cannot mark by itself: its judge must be asked")

    def mark_response(self, response: str, case: Case) -> Mark:
        return self.mark_of(None, None)

    def needs_a_verdict(self, row: ResponseRow, case: Case) -> bool:
        return self.mark(row, case).outcome == "no_verdict"

    def mark_of(self, verdict: str | None, reply: str | None) -> Mark:
        if verdict is None:
            return Mark(self.worst, "no_verdict", remark=reply)
        score = self.verdicts[verdict]
        return Mark(score, ("right" if score else "wrong") if self.scale.binary else "scored", remark=reply)


def judge_key_faults(task: TaskTable, given: Mapping[str, Any]) -> Iterator[str]:
    answer = task.answer_table
    if answer.judge is None:
        yield from (f"`{key}` goes with `judge`" for key in ("prompt", "verdicts", "labels") if key in given)
        return
    if answer.prompt is None:
        yield "a judge needs its own `prompt` in `answer`, which shows it {{ response }}"
    scores = set(answer.verdicts.values())
    if len(scores) < 2 or not all(map(math.isfinite, scores)):
        yield "`verdicts` takes two or more words with different scores, such as { CORRECT = 1, INCORRECT = 0 }"
    plain = {verdict.strip().casefold() for verdict in answer.verdicts if verdict and verdict == verdict.strip()}
    if len(plain) < len(answer.verdicts):
        yield "the `verdicts` must differ in more than their case, and none may begin or end with a space"
