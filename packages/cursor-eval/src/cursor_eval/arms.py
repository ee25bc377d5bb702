"""The three arms: what each exposes, and what each must return."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from cursor_eval.board import OPERATIONS, Transition
from cursor_eval.formats.cursor_v1 import ArmName
from custody import BadInput

_FIELD = re.compile(r"\{\s*([A-Za-z_][^{}\"\s]*)\s*\}")
# The bounds keep a number from using up the token cap. They lie far beyond any value on the board, and so hint at none.
_VALUES: dict[str, object] = {
    "operation": {"enum": list(OPERATIONS)},
    "operand": {"type": "integer", "minimum": -9999, "maximum": 9999},
    "next_state": {"type": "integer", "minimum": -999999, "maximum": 999999},
}


@dataclass(frozen=True)
class Arm:
    letter: str
    name: ArmName
    fields: tuple[str, ...]
    keys: tuple[str, ...]

    @property
    def json_schema(self) -> dict[str, object]:
        """For constrained decoding."""
        properties = {key: _VALUES[key] for key in self.keys}
        return {"type": "object", "properties": properties, "required": list(self.keys), "additionalProperties": False}


A = Arm("A", "source_step_selector", ("question", "step_index"), ("operation", "operand"))
B = Arm("B", "residual_suffix_selector", ("residual_suffix",), ("operation", "operand"))
C = Arm(
    "C", "residual_suffix_state_update", ("residual_suffix", "current_state"), ("operation", "operand", "next_state")
)
ARMS = {arm.name: arm for arm in (A, B, C)}


def parse_arms(given: str | Sequence[str]) -> list[ArmName]:
    """`all`, or letters or names, in the contract's order whatever the order given."""
    words = [word.strip().lower() for word in (given.split(",") if isinstance(given, str) else given)]
    if words == ["all"]:
        return list(ARMS)
    chosen = [arm.name for arm in ARMS.values() if arm.name in words or arm.letter.lower() in words]
    if not chosen or len(chosen) != len(words):
        raise BadInput(f"--arms {given}: expected all, or each once of a, b, c ({', '.join(ARMS)})")
    return chosen


def check_template(arm: Arm, template: str) -> None:
    """An arm exposes exactly its own fields."""
    used, allowed = set(_FIELD.findall(template)), " and ".join(f"{{{name}}}" for name in arm.fields)
    if "{{" in template:
        raise BadInput(f"the template of {arm.name} holds '{{{{'. Braces need no escape here: write each once.")
    if foreign := sorted(used - set(arm.fields)):
        raise BadInput(f"the template of {arm.name} uses {{{foreign[0]}}}, and this arm exposes only {allowed}")
    if absent := sorted(set(arm.fields) - used):
        raise BadInput(f"the template of {arm.name} lacks {{{absent[0]}}}: this arm exposes {allowed}")


def prompt_text(arm: Arm, template: str, transition: Transition) -> str:
    known = {
        "question": transition.question,
        "step_index": str(transition.index),
        "residual_suffix": json.dumps(transition.suffix, separators=(",", ":")),
        "current_state": str(transition.state),
    }
    exposed = {name: known[name] for name in arm.fields}
    return _FIELD.sub(lambda field: exposed[field[1]], template)
