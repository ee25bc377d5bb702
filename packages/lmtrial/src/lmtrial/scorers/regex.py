"""`answer = { regex = "…" }`: the text that the one group of a regular expression takes."""

import re

from custody import BadInput
from lmtrial.core.records import RulePin
from lmtrial.core.trial import TaskTable
from lmtrial.scorers.scorer import MatchingScorer

_GROUP_OPENS = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|(?P<opens>\((?!\?)|\(\?P<\w+>)", re.DOTALL)


class Regex(MatchingScorer):
    id = "regex@1"

    def __init__(self, task: TaskTable, pin: RulePin) -> None:
        super().__init__(task, pin)
        self._match, self._pattern = task.answer_table.match, _compiled(task.answer_table.regex or "")
        self._group = _group_of(self._pattern)

    @classmethod
    def takes(cls, task: TaskTable) -> bool:
        return task.answer_table.regex is not None

    @classmethod
    def spelling(cls) -> str:
        return '{ regex = "…" }'

    @property
    def compared_by(self) -> str:
        return f"the {self._match} match of the pattern {self._pattern.pattern}"

    def parse(self, response: str) -> str | None:
        found = [match[1] for match in self._pattern.finditer(response)] or [None]
        return (found[0 if self._match == "first" else -1] or "").strip() or None

    def parse_target(self, target: str) -> str | None:
        """A target is a text that the expression matches, or the bare answer that its group would take."""
        if self._group.fullmatch(target.strip()) and not self._pattern.search(target):
            return target.strip() or None
        return self.parse(target)


def _compiled(regex: str) -> re.Pattern[str]:
    try:
        pattern = re.compile(regex)
    except (re.error, OverflowError) as error:
        raise BadInput(f"`regex` is not a regular expression: {error}") from error
    if pattern.groups != 1:
        raise BadInput(f"`regex` needs one group, the answer, and has {pattern.groups}. Write any other as (?:…).")
    return pattern


def _group_of(pattern: re.Pattern[str]) -> re.Pattern[str]:
    """The pattern's one group alone: from its opening bracket, the shortest stretch that is a whole expression."""
    source = pattern.pattern
    start = next(found.end() for found in _GROUP_OPENS.finditer(source) if found["opens"])
    for end in (found.start() for found in re.finditer(r"\)", source) if found.start() >= start):
        try:
            return re.compile(source[start:end], pattern.flags)
        except re.error:
            continue
    return pattern
