"""`answer = { regex = "…" }`: the text that the one group of a regular expression takes."""

import re
from collections.abc import Iterator, Sequence

from custody import BadInput
from lmtrial.core.records import RulePin
from lmtrial.core.rows import Question
from lmtrial.core.trial import TaskTable
from lmtrial.scorers.reading.budget import SearchBudget
from lmtrial.scorers.reading.numbers import only_number
from lmtrial.scorers.scorer import MatchingScorer

_GROUP_OPENS = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|(?P<opens>\((?!\?)|\(\?P<\w+>)", re.DOTALL)


class Regex(MatchingScorer):
    id = "regex@1"

    def __init__(self, task: TaskTable, pin: RulePin) -> None:
        super().__init__(task, pin)
        self._match, self._pattern = task.answer_table.match, _compiled(task.answer_table.regex or "")
        self._group, self._budget = _group_of(self._pattern), SearchBudget(self._pattern)

    @classmethod
    def takes(cls, task: TaskTable) -> bool:
        return task.answer_table.regex is not None and task.answer_table.compare == "exact"

    @classmethod
    def spelling(cls) -> str:
        return '{ regex = "…" }'

    @property
    def compared_by(self) -> str:
        return f"the {self._match} match of the pattern {self._pattern.pattern}"

    def parse(self, response: str) -> str | None:
        return self._budget.spend(self._taken, response)

    def parse_target(self, target: str) -> str | None:
        """A target is a text that the expression matches, or the bare answer that its group would take."""
        if self._budget.spend(self._is_bare, target):
            return target.strip() or None
        return self.parse(target)

    def warnings(self, questions: Sequence[Question]) -> Iterator[str]:
        targets = [target for question in questions for target in question.all_targets]
        read = [self.parse_target(target) or "" for target in targets]
        if all(len(each) == 1 and each.isupper() for each in read) and self.parse("Answer: B. But Care") in ("A", "C"):
            yield '`regex` takes a letter out of a word, such as the A of "Answer". Use answer = "letter".'
        for target, plain in zip(targets, read, strict=True):
            if (number := only_number(target)) not in (None, plain) and not re.search(r"[^\W\d]", target):
                yield (
                    f"`regex` compares texts, so {number} is wrong for the target {target[-40:]!r}, which it reads as "
                    f'{plain!r}. To compare numbers, add compare = "number".'
                )
                break

    def _taken(self, text: str) -> str | None:
        found = [match[1] for match in self._pattern.finditer(text)] or [None]
        return (found[0 if self._match == "first" else -1] or "").strip() or None

    def _is_bare(self, target: str) -> bool:
        return bool(self._group.fullmatch(target.strip())) and not self._pattern.search(target)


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
