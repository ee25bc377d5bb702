"""The turns that a task's `messages` gives for a row."""

from collections.abc import Sequence
from typing import Any

from custody import BadInput
from lmtrial.tasks.entries import Entry
from lmtrial.tasks.targets import as_list
from lmtrial.tasks.templates import Values, evaluate

Said = tuple[str, str]  # a role, and its text
# OpenAI's names, and then ShareGPT's.
_ROLES = {"system": "system", "user": "user", "assistant": "assistant", "human": "user", "gpt": "assistant"}


def conversation(expression: str, values: Values, entry: Entry) -> list[Said]:
    """The last turn is the user's."""
    where, value = f"`messages`, question {entry.id}", evaluate("messages", expression, values, entry=entry)
    if not (listed := as_list(value)):
        raise BadInput(f"{where}: expected a list of turns, and found {value!r:.80}. For one text, use `prompt`.")
    turns = [_turn(each, where) for each in listed]
    if turns[-1][0] != "user":
        raise BadInput(
            f"{where}: the last turn is the {turns[-1][0]}'s, and must be the user's. If it is the answer, leave it "
            f"out with messages = {f'{expression}[:-1]'!r}."
        )
    return turns


def transcript(turns: Sequence[Said]) -> str:
    return "\n".join(f"[{role}]\n{text}" for role, text in turns)


def _turn(turn: Any, where: str) -> Said:
    role = text = None
    if isinstance(turn, dict):
        role, text = turn.get("role", turn.get("from")), turn.get("content", turn.get("value"))
        if turn.get("tool_calls"):
            raise BadInput(f"{where}: a turn calls a tool, and a trial can send only text")
    if isinstance(text, list) and all(isinstance(part, dict) and part.get("type") == "text" for part in text):
        text = "".join(str(part.get("text", "")) for part in text)
    if not isinstance(role, str) or role.lower() not in _ROLES or not isinstance(text, str):
        raise BadInput(
            f"{where}: a turn needs a `role` (system, user or assistant) and a text as its `content`. "
            f"Found {turn!r:.120}"
        )
    return _ROLES[role.lower()], text
