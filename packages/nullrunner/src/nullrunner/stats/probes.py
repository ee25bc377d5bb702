"""The six surface probes of nulltest 1.4. A fitted probe gives features, which may repeat; a fixed one, a number."""

import itertools
import re
from collections.abc import Callable

_WORD = re.compile(r"\w+")
_MARK = re.compile(r"[A-Z]{2,}|\d+|[^\w\s]")


def tokens(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def lexicality(text: str) -> list[str]:
    padded = f" {text.lower()} "
    return [padded[start : start + size] for size in (3, 4, 5) for start in range(len(padded) - size + 1)]


def words(text: str) -> list[str]:
    found = tokens(text)
    return found + [f"{first} {second}" for first, second in itertools.pairwise(found)]


def length(text: str) -> float:
    return len(text) + 0.001 * len(text.split())


def shape(text: str) -> list[str]:
    """The names are stored in `nullrunner_explain_v1`, and so are never reworded."""
    size = min(len(text) // 4, 12)
    marks = [f"{_kind(mark)} run of {len(mark) if len(mark) < 4 else '4+'}" for mark in _MARK.findall(text)]
    return [*marks, f"{4 * size}-{4 * size + 3} characters" if size < 12 else "48+ characters"]


def _kind(mark: str) -> str:
    if mark.isdigit():
        return "digit"
    return "upper" if mark.isupper() else "other"


def alpha_first(text: str) -> float:
    return _initial(_WORD.findall(text)[:1])


def alpha_last(text: str) -> float:
    return _initial(_WORD.findall(text)[-1:])


def _initial(word: list[str]) -> float:
    letter = word[0][0].lower() if word else ""
    return ord(letter) - ord("a") + 1 if len(letter) == 1 and "a" <= letter <= "z" else 0


FITTED: dict[str, Callable[[str], list[str]]] = {"lexicality": lexicality, "words": words, "shape": shape}
FIXED: dict[str, Callable[[str], float]] = {"length": length, "alpha_first": alpha_first, "alpha_last": alpha_last}
PROBES = ("lexicality", "words", "length", "shape", "alpha_first", "alpha_last")
