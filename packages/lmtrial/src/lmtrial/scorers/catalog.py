"""Every rule that there is. A new rule is one file, and one line here."""

from typing import Any

from custody import CheckFailed
from lmtrial.core.records import RulePin
from lmtrial.core.trial import TaskTable
from lmtrial.scorers.exact import Exact
from lmtrial.scorers.json_value import JsonValue
from lmtrial.scorers.last_number import LastNumber
from lmtrial.scorers.likeliest_option import LikeliestOption
from lmtrial.scorers.regex import Regex
from lmtrial.scorers.scorer import Scorer

# A corrected rule stands before the one that it corrects, which stays for the folders that ran under it.
SCORERS: tuple[type[Scorer[Any]], ...] = (
    LikeliestOption,
    Exact,
    LastNumber,
    Regex,
    JsonValue,
)


def todays_rule(task: TaskTable) -> type[Scorer[Any]]:
    """The rule that a new plan gives a task. Reading `trial.toml` has refused a task that has none."""
    return next(rule for rule in SCORERS if rule.takes(task))


def answer_fault(task: TaskTable) -> str | None:
    if len({rule.name() for rule in SCORERS if rule.takes(task)}) == 1:
        return None
    *others, last = dict.fromkeys(filter(None, (rule.spelling() for rule in SCORERS)))
    return f"`answer` takes one of {', '.join(others)} and {last}"


def scorer_of(task: TaskTable, pin: RulePin) -> Scorer[Any]:
    """The rule that a plan pins."""
    for rule in SCORERS:
        if rule.id == pin.id and rule.takes(task):
            return rule(task, pin)
    raise CheckFailed(f"a plan marks a task by the rule {pin.id!r}: it is damaged, or is of a later version of lmtrial")
