"""How one plan differs from another: in the keys of its trial, and in its pins."""

import json
from collections.abc import Iterator

import msgspec

from lmtrial.core.records import RulePin, TrialPlan
from lmtrial.core.result import Change
from lmtrial.tasks.trialfile import trial_fields


def changes_between(before: TrialPlan, after: TrialPlan) -> list[Change]:
    found = list(_differences(trial_fields(before.text), trial_fields(after.text), ""))
    old, new = _pins(before), _pins(after)
    for name in sorted(old.keys() & new.keys()):  # one that is added or removed shows among the keys
        found += _differences(old[name], new[name], name)
    return found


def _pins(plan: TrialPlan) -> dict[str, object]:
    return {
        "pins.code": plan.code_sha256,
        **({"pins.picker_code": plan.picker_code_sha256} if plan.picker_code_sha256 else {}),
        **{f"pins.reading.{name}": cell.reread for name, cell in plan.cells.items() if cell.answers},
        "pins.rules": msgspec.to_builtins(plan.rules),
        **{f"pins.rules.{name}.{pin.rule.name}": _rule(pin.rule) for name, pin in plan.tasks.items()},
        **{f"pins.models.{name}": {**pin.files, **pin.settings} for name, pin in plan.models.items()},
        **{f"pins.judges.{name}": {**pin.files, **pin.settings} for name, pin in plan.judges.items()},
        **{f"pins.labels.{name}": plan.relabelled.get(name, {}) for name in plan.tasks},
        **{
            f"pins.tasks.{name}": {**pin.files, **pin.shots_files, **pin.other_files, "questions": pin.identity}
            for name, pin in plan.tasks.items()
        },
        **{
            f"pins.answers.{name}": cell.answers.files or f"the first {cell.answers.pattern} to be imported"
            for name, cell in plan.cells.items()
            if cell.answers
        },
    }


def _rule(pin: RulePin) -> dict[str, object]:
    """A JSON Schema is left out, since the hash of its file shows that it changed."""
    return {"id": pin.id, **{key: value for key, value in pin.settings.items() if key != "json_schema"}}


def _differences(before: object, after: object, key: str) -> Iterator[Change]:
    if key in ("models", "tasks", "suites", "subsets", "replicates", "claims"):
        before, after = before or {}, after or {}
    if isinstance(before, dict) and isinstance(after, dict):
        for name in sorted({**before, **after}):
            yield from _differences(before.get(name), after.get(name), f"{key}.{name}" if key else name)
    elif _as_json(before) != _as_json(after):
        yield Change(key, _as_json(before), _as_json(after))


def _as_json(value: object) -> str | None:
    return None if value is None else json.dumps(msgspec.to_builtins(value), sort_keys=True, ensure_ascii=False)


def in_words(change: Change) -> str:
    if change.before is None:
        return f"{change.key} is added: {change.after}"
    if change.after is None:
        return f"{change.key} is removed: it was {change.before}"
    return f"{change.key} was {change.before}, and is {change.after}"
