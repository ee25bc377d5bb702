"""Every refusal of a trial at once, with advice in the words of `trial.toml`."""

import contextlib
import json
from collections.abc import Iterator

from custody import BadInput, RunFailed
from custody.kit import Setting, message_of, spelled

MAX_SHOWN = 5  # of one kind, such as prompts that are too long

_KEY_OF_FLAG = {"model": "path", "template-var": "template_variables"}  # where the two differ by more than dashes


class Refusals:
    def __init__(self) -> None:
        self.found: list[str] = []

    def add(self, where: str, message: str) -> None:
        self.found.append(f"{where}: {message}")

    @contextlib.contextmanager
    def of(self, where: str) -> Iterator[None]:
        """A refusal ends this block alone."""
        try:
            yield
        except BadInput as error:
            self.add(where, as_keys(message_of(error)))

    def require_none(self) -> None:
        if self.found:
            raise BadInput("\n".join(dict.fromkeys(self.found)))


def summarised(messages: list[str]) -> BadInput:
    rest = [f"… and {len(messages) - MAX_SHOWN:,} more"] if len(messages) > MAX_SHOWN else []
    return BadInput("\n  ".join(messages[:MAX_SHOWN] + rest))


class _AsKeys:
    verb = "set"

    def spell(self, setting: Setting) -> str:
        key, value = _KEY_OF_FLAG.get(setting.name, setting.name.replace("-", "_")), setting.value
        if value is None:
            return f"`{key}`"
        if key == "template_variables":
            name, _, given = str(value).partition("=")
            return f"`{key}.{name} = {given if given in ('true', 'false') else json.dumps(given)}`"
        return f"`{key} = {json.dumps(value, ensure_ascii=False)}`"


@contextlib.contextmanager
def advice_as_keys() -> Iterator[None]:
    """The other packages' commands take flags. A trial has keys in their place."""
    try:
        yield
    except (BadInput, RunFailed) as error:
        error.args = (as_keys(message_of(error)),)
        raise


def as_keys(message: str) -> str:
    return spelled(message, _AsKeys())
