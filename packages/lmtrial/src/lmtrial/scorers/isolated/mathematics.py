"""`answer = "math"`: the last box, or else the final answer, equal to the target as mathematics."""

import contextlib
import importlib.metadata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

from custody import BadInput, RunFailed
from lmtrial.core.rows import Case, Question
from lmtrial.core.scores import Mark
from lmtrial.core.trial import TaskTable
from lmtrial.scorers.isolated.child import Child, ChildFailed, ChildTimedOut
from lmtrial.scorers.scorer import ResponseScorer

_EQUALITY = Path(__file__).with_name("equality.py")
_LIBRARIES = ("math-verify", "latex2sympy2-extended", "sympy")  # each can change a mark
_SECONDS = 60  # for work that math-verify's own limit cannot interrupt
_LONGEST_ANSWER = 200  # characters of it that a mark keeps


class Math(ResponseScorer):
    id = "math@1"
    stored = True
    is_bare: ClassVar[bool] = False

    @classmethod
    def settings(cls, task: TaskTable, files: Mapping[str, bytes]) -> dict[str, Any]:
        try:
            return {name: importlib.metadata.version(name) for name in _LIBRARIES}
        except importlib.metadata.PackageNotFoundError as error:
            raise BadInput("comparing mathematics needs math-verify: install lmtrial's `math` extra") from error

    @property
    def method(self) -> str:
        version = self.pin.settings.get("math-verify")
        return self.method_of(f"its last boxed or final answer, compared as mathematics by math-verify {version}")

    def question_fault(self, question: Question) -> str | None:
        return None if (question.target or "").strip() else "its target is blank, so no response could be right"

    def right_answer(self, question: Question) -> str | None:
        return (question.target or "").strip()

    @contextlib.contextmanager
    def running(self, folder: Path) -> Iterator[None]:
        if (installed := self.settings(self.task, {})) != self.pin.settings:
            pinned = " ".join(f"{name}=={version}" for name, version in self.pin.settings.items())
            found = ", ".join(f"{name} {version}" for name, version in installed.items())
            raise BadInput(f"the trial pins {pinned}, and this machine has {found}: install the pinned versions")
        with Child(str(_EQUALITY), "compare", {}) as self._child:
            yield

    def mark_response(self, response: str, case: Case) -> Mark | None:
        try:
            outcome, answer = self._child.call([response, case.question.all_targets, self.is_bare], _SECONDS)
        except ChildTimedOut:
            outcome, answer = "timed_out", None
        except ChildFailed as error:
            raise RunFailed(f"question {case.question.id}: math-verify {error}") from error
        if outcome == "unparsed":
            return None
        return Mark(float(outcome == "right"), outcome, answer and answer[:_LONGEST_ANSWER])
