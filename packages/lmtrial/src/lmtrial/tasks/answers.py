"""The rules that read an answer out of a response. There is one reading, and nothing is salvaged."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from custody import BadInput
from custody.kit import InvalidJson, decode
from lmtrial.core.rows import Finish, Outcome
from lmtrial.core.trial import AnswerTable, TaskTable

# A dash after a word or a bracket subtracts, as in 10-3. Commas count only between groups of three.
_NUMBER = re.compile(
    r"(?:(?<![\w)\]])(?P<minus>[-−])[$€£]?)?"
    r"(?P<digits>(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:\.[0-9]+)?|(?<![\w.])\.[0-9]+)"
)
# A last number that is only the end of a figure: 1/5, 1,5, 3:30, 1E+05 or 2^8.
_COMPOUND = re.compile(r"[0-9](?:(?:\s*[/^]\s*|:|\}\{|[eE][-+]?)-?[0-9]+|,(?:[0-9]{1,2}|[0-9]{4,}))[^0-9]*\Z")
_GROUP_OPENS = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|(?P<opens>\((?!\?)|\(\?P<\w+>)", re.DOTALL)


class AnswerRule:
    """Reads responses and targets alike into a plain form, in which equal answers are equal texts."""

    def __init__(self, task: TaskTable, json_schema: Mapping[str, Any] | None) -> None:
        self._rule = task.answer
        self._pattern = (
            _compiled(task.answer.regex) if isinstance(task.answer, AnswerTable) and task.answer.regex else None
        )
        self._validator = None if json_schema is None else _validator(json_schema)

    def parse(self, response: str) -> str | None:
        if self._validator:
            return self._json(response)
        if self._pattern and isinstance(self._rule, AnswerTable):
            found = [match[1] for match in self._pattern.finditer(response)] or [None]
            return (found[0 if self._rule.match == "first" else -1] or "").strip() or None
        return _last_number(response) if self._rule == "last_number" else response.strip() or None

    def parse_target(self, target: str) -> str | None:
        """Under a regex, a target is a text that it matches, or the bare answer that its group would take."""
        if self._rule == "last_number" and _COMPOUND.search(target):
            return None
        if self._pattern and _group_of(self._pattern).fullmatch(target.strip()) and not self._pattern.search(target):
            return target.strip() or None
        return self.parse(target)

    def judge(self, response: str, finish: Finish, target: str) -> Outcome:
        if finish == "cap":
            return "cut_off"
        answer = None if finish in ("refused", "filtered") else self.parse(response)
        if answer is None:
            return "unparsed"
        return "right" if answer == self.parse_target(target) else "wrong"

    def _json(self, response: str) -> str | None:
        import referencing.exceptions

        try:
            value = decode(response)
            return _plain_json(value) if self._validator and self._validator.is_valid(value) else None
        except (InvalidJson, OverflowError):
            return None
        except referencing.exceptions.Unresolvable as error:
            raise BadInput(f"the JSON Schema refers to {error.ref!r}, and must hold all that it uses") from error


def _last_number(text: str) -> str | None:
    numbers = list(_NUMBER.finditer(text))
    if not numbers:
        return None
    plain = format(Decimal(numbers[-1]["digits"].replace(",", "")), "f")
    plain = plain.rstrip("0").rstrip(".") if "." in plain else plain
    return f"-{plain}" if numbers[-1]["minus"] and plain != "0" else plain


def _plain_json(value: Any) -> str:
    """Keys in order, and 2.0 as 2. A boolean is no number."""

    def whole(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: whole(child) for key, child in part.items()}
        if isinstance(part, list):
            return [whole(child) for child in part]
        return int(part) if isinstance(part, float) and part.is_integer() else part

    return json.dumps(whole(value), sort_keys=True)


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


def _validator(schema: Mapping[str, Any]) -> Any:
    import jsonschema
    import referencing

    if not isinstance(schema.get("$schema", ""), str):
        raise BadInput("the file that `json` names is not a JSON Schema: its `$schema` must be a text")
    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise BadInput(f"the file that `json` names is not a JSON Schema: {error.message}") from error
    return kind(schema, registry=referencing.Registry())  # an empty registry fetches nothing
