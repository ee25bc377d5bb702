"""Every refusal of a trial at once, with advice in the words of `trial.toml`."""

import contextlib
import json
import re
import shlex
from collections.abc import Iterator

from custody import BadInput

MAX_SHOWN = 5  # of one kind, such as prompts that are too long

_SWITCHES = {
    "--no-header": "header = false",
    "--header": "header = true",
    "--join-continuations": "join_continuations = true",
    "--no-chat": "chat = false",
    "--chat": "chat = true",
    "--add-bos": "add_bos = true",
}
_KEYS = ("options", "key-kind", "keys-file", "key", "id", "category", "encoding", "max-dropped")
_KEYS_WITHOUT_VALUES = {
    "--model": "path",
    "--ckpt": "ckpt",
    "--tokenizer": "tokenizer",
    "--eos": "eos",
    "--date": "date",
    "--template-var": "template_variables",
    "--dtype": "dtype",
}
# A value is quoted for the shell, or stands where no word of a sentence could: before a flag, or a clause's end.
_VALUE = r"""('[^']*'(?:"'"'[^']*')*|[\w@%+=,./-]*\w)(?=[.,:;]?$|[.,:;)]\s| --| or )"""
_FLAG = re.compile(rf"--({'|'.join(_KEYS)})(?![\w-])(?: {_VALUE})?", re.MULTILINE)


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
            self.add(where, str(error))

    def require_none(self) -> None:
        if self.found:
            raise BadInput("\n".join(dict.fromkeys(self.found)))


def summarised(messages: list[str]) -> BadInput:
    rest = [f"… and {len(messages) - MAX_SHOWN:,} more"] if len(messages) > MAX_SHOWN else []
    return BadInput("\n  ".join(messages[:MAX_SHOWN] + rest))


@contextlib.contextmanager
def advice_as_keys() -> Iterator[None]:
    """The other packages advise flags. A trial has keys in their place."""
    try:
        yield
    except BadInput as error:
        raise BadInput(as_keys(str(error))) from error


def as_keys(message: str) -> str:
    """A whole command of another tool keeps its flags."""
    message, tool, command = message.partition("nullrunner test ")
    message = re.sub(r"\b([Pp])ass(?= (?:one of|--|it as --|the right one as --))", _set, message)
    message = _FLAG.sub(_as_key, message)
    for flag, key in (_SWITCHES | _KEYS_WITHOUT_VALUES).items():
        message = re.sub(rf"{flag}(?![\w-])", f"`{key}`", message)
    return message + tool + command


def _set(found: re.Match[str]) -> str:
    return "Set" if found[1] == "P" else "set"


def _as_key(found: re.Match[str]) -> str:
    key = found[1].replace("-", "_")
    if found[2] is None:
        return f"`{key}`"
    value = shlex.split(found[2])[0]
    if key == "max_dropped":
        return f"`{key} = {value}`"
    return f"`{key} = {json.dumps(value.split(',') if key == 'options' else value, ensure_ascii=False)}`"
