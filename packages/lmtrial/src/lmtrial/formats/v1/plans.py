"""What a plan of the first version leaves unsaid: the rules that it ran under, and how its cells were named."""

from typing import Any

import msgspec

from custody.kit import parse_toml, sha256_json
from lmtrial.core.records import AnswersPin, ModelPin, TaskPin
from lmtrial.core.trial import AnswerTable, TaskTable

_RULES = {
    "accuracy": "wilson@1",
    "paired": "tango@1",
    "controlled": "mover@1",
    "clustered": "design_effect@1",
    "standing": "standing@1",
}


def with_rules(plan: dict[str, Any]) -> dict[str, Any]:
    """The fields of a stored plan, with the ids of the only rules that there were."""
    tables = parse_toml(plan["text"].removeprefix("\ufeff"), source="its text")["tasks"]
    tasks = {name: {**pin, **_kind_and_rule(tables[name].get("answer"), pin)} for name, pin in plan["tasks"].items()}
    return {**plan, "tasks": tasks, "rules": _RULES}


def _kind_and_rule(answer: Any, pin: dict[str, Any]) -> dict[str, Any]:
    if answer is None:
        return {"kind": "choice", "rule": {"id": "likeliest_option@1"}}
    if isinstance(answer, str):
        rule: dict[str, Any] = {"id": f"{answer}@1"}
    elif "regex" in answer:
        rule = {"id": "regex@1"}
    else:
        rule = {"id": "json@1", "files": pin["other_files"], "settings": {"json_schema": pin["json_schema"]}}
    return {"kind": "generation", "rule": rule}


def cell_digest(
    model: ModelPin, task: TaskTable, pin: TaskPin, prompts_sha256: str, part_size: int, answers: AnswersPin | None
) -> str:
    """The rows of a private task held their outcomes, so its rule and its targets are a part of its digest."""
    decoding = None
    if task.answer is not None:
        rule: object = task.answer
        if isinstance(task.answer, AnswerTable):
            rule = msgspec.to_builtins([task.answer.regex, task.answer.match, pin.json_schema])
        decoding = {
            "stop": sorted(task.stops),
            "max_tokens": task.max_tokens,
            "schema": [sorted(pin.other_files.values()), task.is_compact] if task.is_constrained else None,
            "private": [rule, pin.targets_sha256] if task.private else None,
        }
    files = (sorted(answers.files.values()) or answers.pattern) if answers else model.files
    return sha256_json([model.kind, model.weights, files, model.settings, prompts_sha256, part_size, decoding])
