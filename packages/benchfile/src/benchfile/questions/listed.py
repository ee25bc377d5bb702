"""Options that a text lists: on lettered, numbered or dashed lines, or one after another on one line."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchfile.questions.cells import Choices
from benchfile.questions.option_lines import parse_options
from benchfile.questions.prefixes import (
    FIRST_LABELS,
    MARKER,
    bare_texts,
    counts_up,
    label_and_style,
    split_all,
    split_prefix,
)

_MAX_LINES = 300  # how far from the end of a text a list is looked for
_HEADING = re.compile(
    r"(?:^|(?<=[.?!] ))(?:answer |possible )?(?:options|choices|answers|选项) ?[:：]\Z", re.IGNORECASE | re.MULTILINE
)
_CUE = re.compile(r"\n(?:Answer|答案)[:：]\s*\Z")  # it ends a prompt, and continues no option
_INLINE_CUE = re.compile(r"\s(?:Answer|答案)[:：]\s*\Z")
_BULLET = re.compile(r"\s*+[-*•–]\s(.*\S)")
_INLINE = re.compile(rf"(?<![A-Za-z0-9.(])(?:{MARKER})")


class _List(NamedTuple):
    """`before` is the start of the list's first line, where that is no part of the list."""

    lines: range
    texts: tuple[str, ...]
    labels: tuple[str, ...]
    before: str = ""


def read_listed(text: str, *, join_continuations: bool = False) -> Choices:
    """By O2's rule for lettered lines. Where that finds no whole list, the last one of any other form is `loose`."""
    lines = text.split("\n")
    block = parse_options(_CUE.sub("", text) if join_continuations else text, join_continuations=join_continuations)
    whole = len(block.texts) > 1 and block.consecutive
    if whole:
        longer = _labelled_lines(lines, block.lines.start) if block.text_after else None
        if longer and len(longer.texts) > len(block.texts):  # its last options are prefixed in another style
            return Choices(longer.texts, longer.labels, stem=_stem(lines, longer))
        parts = split_all([lines[number].strip() for number in block.lines])
        texts = bare_texts(parts) if len(parts) == len(block.lines) == len(block.texts) else block.texts
        return Choices(texts, block.letters, stem=_stem(lines, _List(block.lines, texts, block.letters)))
    last = max(_other_lists(lines), key=lambda found: found.lines.stop, default=None)
    if last is None:
        return Choices(block.texts, block.letters, consecutive=block.consecutive)
    return Choices(last.texts, last.labels, stem=_stem(lines, last), loose=True)


def _other_lists(lines: Sequence[str]) -> Iterator[_List]:
    """Of two that end on one line, the first is the likelier."""
    for number in range(max(len(lines) - _MAX_LINES, 0), len(lines)):
        part = split_prefix(lines[number])
        if part and part.label in FIRST_LABELS and (found := _labelled_lines(lines, number)):
            yield found
        if part and part.label == "B" and number and (found := _begun_inline(lines, number - 1)):
            yield found
    if found := _bulleted_lines(lines):
        yield found
    for number, line in enumerate(lines):
        if found := _inline(line, number):
            yield found


def _labelled_lines(lines: Sequence[str], start: int) -> _List | None:
    """The prefixed lines from `start` on, with or without blank lines between them."""
    parts, stop = [], start
    for number in range(start, min(start + _MAX_LINES, len(lines))):
        if not lines[number].strip():
            continue
        part = split_prefix(lines[number].strip())
        if part is None or not part.punctuated or not part.rest:
            break
        parts.append(part)
        stop = number + 1
    labels = tuple(part.label for part in parts)
    if not counts_up(labels) or _goes_on(labels, lines[stop:]):
        return None
    return _List(range(start, stop), bare_texts(parts), labels)


def _begun_inline(lines: Sequence[str], start: int) -> _List | None:
    """Prefixed lines of which the first shares its line with the question."""
    line = lines[start]
    marks = [found for found in _INLINE.finditer(line) if label_and_style(found, found[0])[0] == "A"]
    if len(marks) != 1:
        return None
    cut = marks[0].start()
    found = _labelled_lines([*lines[:start], line[cut:], *lines[start + 1 :]], start)
    return found._replace(before=line[:cut]) if found else None


def _goes_on(labels: Sequence[str], after: Sequence[str]) -> bool:
    """Whether the next label comes further down, as it does after an option of several lines."""
    return any(part.punctuated and counts_up([*labels, part.label]) for part in filter(None, map(split_prefix, after)))


def _bulleted_lines(lines: Sequence[str]) -> _List | None:
    texts: list[str] = []
    stop = 0
    for number in reversed(range(len(lines))):
        if found := _BULLET.match(lines[number]):
            texts.append(found[1])
            stop = stop or number + 1
        elif texts:
            break
    return _List(range(stop - len(texts), stop), tuple(reversed(texts)), ()) if len(texts) > 1 else None


def _inline(line: str, number: int) -> _List | None:
    """`a ) 38 , b ) 27`, or `(A) up (B) down`. A label that comes twice leaves the options' bounds in doubt."""
    styles: dict[tuple[str, bool], list[tuple[str, re.Match[str]]]] = defaultdict(list)
    for found in _INLINE.finditer(line):
        label, style = label_and_style(found, found[0])
        styles[style, label.isdigit()].append((label, found))
    runs = [run for run in styles.values() if counts_up([label for label, _ in run])]
    if not runs:
        return None
    labels, marks = zip(*max(runs, key=lambda run: run[-1][1].start()), strict=True)
    ends = [*(mark.start() for mark in marks[1:]), len(_INLINE_CUE.sub("", line))]
    texts = [line[mark.start() : end].rstrip() for mark, end in zip(marks, ends, strict=True)]
    if all(text.endswith((",", ";", "，", "；")) for text in texts[:-1]):
        texts[:-1] = (text[:-1].rstrip() for text in texts[:-1])
    parts = split_all(texts)
    return _List(range(number, number + 1), bare_texts(parts), labels, line[: marks[0].start()]) if parts else None


def _stem(lines: Sequence[str], options: _List) -> str | None:
    """The question without its options, and without their heading."""
    before = "\n".join([*lines[: options.lines.start], options.before]).rstrip()
    if before.endswith((":", "：")):
        before = _HEADING.sub("", before).rstrip()
    return "\n".join([before, *lines[options.lines.stop :]]).strip() or None
