"""Whether an answer equals a target as mathematics, by math-verify. Only a child process loads this file."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import math_verify
from math_verify.errors import TimeoutException

_SECONDS = 5  # math-verify's own limit, for each reading and each comparison
_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_DELIMITED = re.compile(r"((?<!\\)\$\$?[^$]+(?<!\\)\$\$?|\\\(.+?\\\)|\\\[.+?\\\])", re.DOTALL)
_FORMULA_WORD = r"(?:\\[A-Za-z]++|[A-Za-z](?![A-Za-z])|[^\sA-Za-z$:])++(?!\S)"
_BARE_FORMULA = re.compile(rf"(?<!\S){_FORMULA_WORD}(?:(?<![.;]) {_FORMULA_WORD})*")


def compare(response: str, targets: Sequence[str], is_bare: bool) -> tuple[str, str | None]:
    """The outcome, and the answer that was read. A response that `is_bare` is a formula alone, as a target is."""
    try:
        given = _formula(response) if is_bare else _final_answer(response)
        if not given:
            return "unparsed", None
        is_right = any(_equal(wanted, each) for target in targets for wanted in _formula(target) for each in given)
        return "right" if is_right else "wrong", str(given[-1])
    except TimeoutException:
        return "timed_out", None


def _final_answer(response: str) -> list[Any]:
    """math-verify would join several boxes into a set, or prefer an earlier "final answer". Here the last counts."""
    if not _BOX.search(response):
        return _parsed(_delimited(response))
    box = _last_box(response)
    return _parsed(rf"$\boxed{{{box}}}$") if box and box.strip() else []


@functools.lru_cache(maxsize=64)
def _formula(text: str) -> list[Any]:
    """Outside delimiters, math-verify would read only a part of a formula: 3 from 3\\sqrt{2}."""
    text = text.rpartition("####")[2].strip()
    if _BOX.search(text):
        return _final_answer(text)
    if _DELIMITED.search(text):
        return _parsed(text)
    return _parsed(rf"$\boxed{{{' '.join(text.split())}}}$") if text else []


def _delimited(response: str) -> str:
    """The response with dollar signs around the LaTeX that has none, so that it is read whole."""

    def enclosed(found: re.Match[str]) -> str:
        formula = found[0].rstrip(".,;")
        is_latex = re.search(r"\\[A-Za-z]|[\^√π]", formula)
        return f"${formula}${found[0][len(formula) :]}" if is_latex else found[0]

    parts = _DELIMITED.split(response)
    return "".join(part if place % 2 else _BARE_FORMULA.sub(enclosed, part) for place, part in enumerate(parts))


def _last_box(text: str) -> str | None:
    """What the last box holds, or None if it never closes."""
    start, depth = list(_BOX.finditer(text))[-1].end(), 1
    for brace in re.finditer(r"\\.|[{}]", text[start:]):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return " ".join(text[start : start + brace.start()].split())
    return None


def _parsed(text: str) -> list[Any]:
    try:
        return list(math_verify.parse(text, parsing_timeout=_SECONDS, raise_on_error=True))
    except Exception:  # SymPy raises anything. A timeout is no `Exception`, and passes.
        return []


def _equal(wanted: Any, given: Any) -> bool:
    try:
        return bool(math_verify.verify(wanted, given, timeout_seconds=_SECONDS, raise_on_error=True))
    except Exception:
        return False
