"""Every rule that there is. A new rule is one file, and one line here."""

from typing import Any

from custody import CheckFailed
from lmtrial.core.records import RulePin
from lmtrial.core.trial import TaskTable
from lmtrial.scorers.bits_per_byte import BitsPerByte
from lmtrial.scorers.compared import RegexMath, RegexNumber, RegexWords
from lmtrial.scorers.exact import Exact
from lmtrial.scorers.given import GivenScore
from lmtrial.scorers.isolated.mathematics import Math
from lmtrial.scorers.isolated.own_python import OwnPython
from lmtrial.scorers.json_value import JsonValue
from lmtrial.scorers.judged import Judged
from lmtrial.scorers.last_number import LastNumber, LastNumberV1
from lmtrial.scorers.letter import Letter
from lmtrial.scorers.likeliest_option import LikeliestOption
from lmtrial.scorers.likeliest_target import LikeliestTarget
from lmtrial.scorers.lm_eval_code import LmEvalChoices, LmEvalResponse
from lmtrial.scorers.regex import Regex
from lmtrial.scorers.scorer import Scorer
from lmtrial.scorers.words import F1, Words

# A corrected rule stands before the one that it corrects, which stays for the folders that ran under it.
SCORERS: tuple[type[Scorer[Any]], ...] = (
    LikeliestOption,
    BitsPerByte,
    LikeliestTarget,
    Exact,
    LastNumber,
    LastNumberV1,
    Letter,
    Math,
    Words,
    F1,
    Regex,
    RegexNumber,
    RegexWords,
    RegexMath,
    JsonValue,
    OwnPython,
    GivenScore,
    Judged,
    LmEvalResponse,
    LmEvalChoices,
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
