"""The operations whose result can be far larger than their inputs. Each is sized before it runs."""

import math
import re
from collections.abc import Mapping, Sequence, Sized
from typing import Any

from lmtrial.tasks.sandbox.budget import Budget, require_short_number, size_of

# Filters and methods, by name.
_TO_A_WIDTH = frozenset({"center", "ljust", "rjust", "zfill", "to_bytes"})
_TO_A_COUNT = frozenset({"batch", "slice"})
_INSERTING = frozenset({"indent", "expandtabs", "tojson", "wordwrap", "translate", "urlize"})
_BY_ITEM = frozenset(
    {"list", "sort", "unique", "map", "select", "reject", "selectattr", "rejectattr", "groupby", "min", "max"}
    | _TO_A_COUNT
)
_FIELD = re.compile(r"%(?:\([^()]*\))?([-+ #0-9.*]*)|\{[^{}:]*:?([^}]*)")


def require_room_for_operator(budget: Budget, operator: str, left: Any, right: Any) -> None:
    if operator == "**" and isinstance(left, int) and isinstance(right, int) and abs(left) > 1 and right > 0:
        require_short_number(min(right, 10**9) * math.log10(abs(left)))
    elif operator == "%" and isinstance(left, str):
        budget.require_room(characters=_formatted_size(left, right if isinstance(right, tuple) else [right]))
    elif operator == "*":
        for repeated, times in ((left, right), (right, left)):
            if isinstance(times, int) and isinstance(repeated, str | bytes):
                budget.require_room(characters=len(repeated) * times)
            elif isinstance(times, int) and isinstance(repeated, list | tuple):
                budget.require_room(steps=len(repeated) * times)


def require_room_for_call(
    budget: Budget, name: str, subject: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> None:
    """`subject` is what a filter is applied to, or the object whose method is called."""
    given = [*arguments, *keywords.values()]
    number = max((abs(each) for each in given if isinstance(each, int)), default=0)
    if name in _BY_ITEM and isinstance(subject, str):
        budget.spend(steps=len(subject))
    if name in _TO_A_WIDTH:
        budget.require_room(characters=number)
    elif name in _TO_A_COUNT:
        budget.require_room(steps=number)
    elif name == "round":
        require_short_number(number)
    elif name in ("format", "format_map") and isinstance(subject, str):
        budget.require_room(characters=_formatted_size(subject, given))
    elif name == "join":  # the filter takes the items first, and the method the separator
        budget.require_room(characters=_joined_size(subject, given[0]) if given else 0)
    elif name == "replace" and len(given) > 1:
        old, new = keywords.get("old", given[0]), keywords.get("new", given[1])
        budget.require_room(characters=str(subject).count(str(old)) * size_of(new))
    elif name in _INSERTING:
        inserted = max([0 if name == "wordwrap" else number, *map(size_of, given)])
        budget.require_room(characters=_places(name, subject) * inserted)


def _joined_size(first: Any, second: Any) -> int:
    if not isinstance(first, Sized) or not isinstance(second, Sized):
        return 0
    return len(first) * len(second)


def _places(name: str, subject: Any) -> int:
    """At how many places the operation can insert its text."""
    if name in ("indent", "expandtabs"):
        return str(subject).count("\t") + len(str(subject).splitlines())
    return size_of(subject)


def _formatted_size(form: str, values: Sequence[Any]) -> int:
    """A field's width stands in the form, or is one of the values if the form has `*` or `{}` in its place."""
    widths = [percent or braces for percent, braces in _FIELD.findall(form)]
    values = [each for value in values for each in (value.values() if isinstance(value, dict) else [value])]
    written = sum(int(digits[:12]) for width in widths for digits in re.findall(r"[1-9][0-9]*", width))
    if any("*" in width or "{" in width for width in widths):
        numbers = (str(value).lstrip("-") for value in values if isinstance(value, int | str))
        written += len(widths) * max((int(each[:12]) for each in numbers if each.isdecimal()), default=0)
    return written + len(widths) * max(map(size_of, values), default=0)
