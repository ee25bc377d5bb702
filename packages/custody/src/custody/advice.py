"""A message that names settings. It keeps them as data, so that each program can spell them as its users type them."""

import shlex
from dataclasses import dataclass
from typing import Protocol, Self

SettingValue = str | int | bool | tuple[str, ...] | None


@dataclass(frozen=True)
class Setting:
    """`name` is its flag, without the first two dashes. With no `value`, the setting is only named.

    `placeholder`, such as FILE, stands for a value that the user must choose.
    """

    name: str
    value: SettingValue = None
    placeholder: str | None = None


@dataclass(frozen=True)
class Verb:
    """What a user does with a setting: a flag is passed, and a key is set."""

    begins_sentence: bool


PASS, PASS_CAPITALISED = Verb(begins_sentence=False), Verb(begins_sentence=True)


class Spelling(Protocol):
    """How one program's users give it a setting."""

    verb: str

    def spell(self, setting: Setting) -> str: ...


class AsFlags:
    verb = "pass"

    def spell(self, setting: Setting) -> str:
        name, value = setting.name, setting.value
        if isinstance(value, bool):
            return f"--{name}" if value else f"--no-{name}"
        if value is None:
            return f"--{name} {setting.placeholder}" if setting.placeholder else f"--{name}"
        return f"--{name} {shlex.quote(','.join(value) if isinstance(value, tuple) else str(value))}"


class Advice(str):
    """As a string, it spells its settings as flags. An f-string keeps only that text, so nest it in another Advice."""

    parts: tuple[str | Setting | Verb, ...]

    def __new__(cls, *parts: str | Setting | Verb) -> Self:
        advice = super().__new__(cls, "".join(spelled(part, AsFlags()) for part in parts))
        advice.parts = parts
        return advice

    @classmethod
    def joined(cls, separator: str, *parts: str | Setting) -> Self:
        return cls(*[each for part in parts for each in (separator, part)][1:])


def spelled(part: str | Setting | Verb, spelling: Spelling) -> str:
    """Plain text is never searched for flags, so what a user wrote stays as it is."""
    if isinstance(part, Advice):
        return "".join(spelled(each, spelling) for each in part.parts)
    if isinstance(part, Verb):
        return spelling.verb.capitalize() if part.begins_sentence else spelling.verb
    return spelling.spell(part) if isinstance(part, Setting) else part


def message_of(error: Exception) -> str:
    """The error's text, which is still an Advice if it was raised with one."""
    return error.args[0] if error.args and isinstance(error.args[0], Advice) else str(error)
