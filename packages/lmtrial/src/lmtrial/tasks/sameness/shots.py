"""Rows that are one of the shots again, whose answer the shot would give away."""

from collections import defaultdict
from collections.abc import Sequence

from lmtrial.core.trial import TaskTable
from lmtrial.tasks.entries import Entry
from lmtrial.tasks.sameness.words import Asked, asked_in
from lmtrial.tasks.selection import Scored, as_scored
from lmtrial.tasks.targets import targets_of


class ShotTwins:
    """A twin has a shot's very prompt. `by_words`, it may also have only its words, its options and its answer."""

    def __init__(self, task: TaskTable, shots: Sequence[Entry], *, by_words: bool) -> None:
        self._task, scored = task, [as_scored(task, shot) for shot in shots]
        self._by_prompt = {shot.prompt_fingerprint: shot.entry.id for shot in scored}
        self._by_words: dict[tuple[str, tuple[str, ...]], list[Scored]] = defaultdict(list)
        for shot in scored if by_words else ():
            self._by_words[_question(shot)].append(shot)

    def shot_of(self, row: Scored) -> str | None:
        """The id of the shot, if the row is its twin."""
        if row.prompt_fingerprint in self._by_prompt or not self._by_words:
            return self._by_prompt.get(row.prompt_fingerprint)
        alike = self._by_words.get(_question(row), ())
        return next((shot.entry.id for shot in alike if self._with_answer(shot) == self._with_answer(row)), None)

    def _with_answer(self, row: Scored) -> Asked:
        entry = row.entry
        answers = targets_of(self._task, entry) if entry.key is None else [entry.options[entry.key]]
        return asked_in(row.text, entry.options, answers[0] if answers else "", entry)


def _question(row: Scored) -> tuple[str, tuple[str, ...]]:
    asked = asked_in(row.text, row.entry.options, "", row.entry)
    return asked.stem, asked.options
