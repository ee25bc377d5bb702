"""People's text as they wrote it, but for the characters that could hide or reorder what stands around it."""

import re

from custody.kit.terminal import printable

# Scripts and emoji are spelled with these: joiners, marks of direction that override nothing, variation selectors,
# spaces of other widths, and the tags of a flag.
_PART_OF_WRITING = re.compile(
    "([\u200c-\u200f\u061c\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef\u00a0\u2000-\u200a\u202f\u3000]+"
    "|\U0001f3f4[\U000e0030-\U000e007a]{2,6}\U000e007f)"
)


def as_written(line: str) -> str:
    return "".join(piece if at % 2 else printable(piece) for at, piece in enumerate(_PART_OF_WRITING.split(line)))


def on_the_page(value: object) -> object:
    """For all that a template puts out. Markup has been through this already."""
    return "\n".join(map(as_written, value.split("\n"))) if type(value) is str else value
