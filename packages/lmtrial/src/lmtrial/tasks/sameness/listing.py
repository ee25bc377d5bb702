"""The options that a text lists under labels, such as "A. red" or "(b) green"."""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass

LETTERS: tuple[Sequence[str], ...] = (string.ascii_uppercase, string.ascii_lowercase)
LETTERS_OR_NUMBERS = (*LETTERS, *([str(number) for number in range(first, 100)] for first in (0, 1)))

_LABEL = r"(?P<before>[(\[]?)(?P<label>[A-Za-z]|[0-9]{1,2})(?P<after>[.):\]]| -)[ \t]"
_AT_LINE_START = re.compile(rf"^[ \t]*(?:[-*] )?{_LABEL}", re.MULTILINE)
_ANYWHERE = re.compile(rf"(?<!\S){_LABEL}")


@dataclass(frozen=True)
class Listing:
    """`options` are by label, in order. `rest` is the text without them."""

    options: dict[str, str]
    rest: str


def listing_in(text: str, alphabets: Sequence[Sequence[str]] = LETTERS) -> Listing | None:
    """The last one, since shots come first. One with an option on each line goes before one within a line."""
    for pattern in (_AT_LINE_START, _ANYWHERE):
        labels = list(pattern.finditer(text))
        for alphabet in alphabets if labels[1:] else ():
            if run := _last_run(labels, alphabet):
                line_end = text.find("\n", run[-1].end())
                ends = [*(label.start() for label in run[1:]), len(text) if line_end < 0 else line_end]
                options = {
                    label["label"]: text[label.end() : end].strip() for label, end in zip(run, ends, strict=True)
                }
                return Listing(options, text[: run[0].start()] + text[ends[-1] :])
    return None


def _last_run(labels: Sequence[re.Match[str]], alphabet: Sequence[str]) -> list[re.Match[str]]:
    """Two or more labels of one style that follow the alphabet from its start."""
    runs: dict[tuple[str, str], list[re.Match[str]]] = {}
    last: list[re.Match[str]] = []
    for label in labels:
        style = (label["before"], label["after"])
        run = runs.get(style, [])
        if label["label"] == alphabet[0]:
            runs[style] = [label]
        elif 0 < len(run) < len(alphabet) and label["label"] == alphabet[len(run)]:
            run.append(label)
            last = run
    return last
