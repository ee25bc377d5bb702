"""`answer = { json = "schema.json" }`: the whole response is one JSON value, which fits the schema."""

import json
from collections.abc import Mapping
from typing import Any

from custody import BadInput, strict_json
from custody.kit import InvalidJson, decode, decode_text
from lmtrial.core.records import RulePin
from lmtrial.core.trial import TaskTable
from lmtrial.scorers.scorer import MatchingScorer


class JsonValue(MatchingScorer):
    id = "json@1"
    compared_by = "strict equality of its JSON value"

    def __init__(self, task: TaskTable, pin: RulePin) -> None:
        super().__init__(task, pin)
        self._validator = _validator(pin.settings.get("json_schema") or {})

    @classmethod
    def takes(cls, task: TaskTable) -> bool:
        return task.answer_table.json is not None

    @classmethod
    def spelling(cls) -> str:
        return '{ json = "schema.json" }'

    @classmethod
    def own_files(cls, task: TaskTable) -> list[str]:
        return [task.answer_table.json or ""]

    @classmethod
    def settings(cls, task: TaskTable, files: Mapping[str, bytes]) -> dict[str, Any]:
        ((name, data),) = files.items()
        schema = strict_json(decode_text(data, source=name), source=name)
        if not isinstance(schema, dict):
            raise BadInput(f"{name} should hold a JSON Schema, which is an object")
        return {"json_schema": schema}

    @property
    def identity(self) -> dict[str, object]:
        """The schema's value counts, and neither the name nor the spacing of its file."""
        return {key: value for key, value in super().identity.items() if key not in ("answer", "files")}

    def parse(self, response: str) -> str | None:
        import referencing.exceptions

        try:
            value = decode(response)
            return _plain_json(value) if self._validator.is_valid(value) else None
        except (InvalidJson, OverflowError):
            return None
        except referencing.exceptions.Unresolvable as error:
            raise BadInput(f"the JSON Schema refers to {error.ref!r}, and must hold all that it uses") from error


def _plain_json(value: Any) -> str:
    """Keys in order, and 2.0 as 2. A boolean is no number."""

    def whole(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: whole(child) for key, child in part.items()}
        if isinstance(part, list):
            return [whole(child) for child in part]
        return int(part) if isinstance(part, float) and part.is_integer() else part

    return json.dumps(whole(value), sort_keys=True)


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
