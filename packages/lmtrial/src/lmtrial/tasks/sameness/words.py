"""What a question asks, apart from its case, spacing, punctuation, labels, and the order of its options."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from lmtrial.core.rows import Question
from lmtrial.tasks.entries import Entry
from lmtrial.tasks.sameness.listing import listing_in

# Signs are words, so that 12 + 13 is not 12 - 13. A sentence's punctuation is not, unless it is part of a number.
_WORD = re.compile(r"""[0-9]+(?:[.,][0-9]+)+|(?<!\w)\.[0-9]+|[0-9]+!|!=|\w+|[^\s.,;:!?"'“”‘’。、]""")
_FIRST_LABEL = re.compile(r"\A\s*(?:q|question|problem|input|prompt|query|task|text)\s*:", re.IGNORECASE)
_LAST_LABEL = re.compile(r"\b(?:a|answer|solution|output|response)\s*:\s*\Z", re.IGNORECASE)
_OPTION_COLUMNS = ("choices", "options", "endings", "candidates")


@dataclass(frozen=True)
class Asked:
    """All as `words` gives them. `stem` is the text without the `options`, which are sorted."""

    stem: str
    options: tuple[str, ...]
    answer: str


def words(text: str) -> str:
    return " ".join(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))


def asked_by(question: Question, entry: Entry | None = None) -> Asked:
    """The question must have its text. A generation task has options too, if its prompt lists some."""
    text, target = question.text or "", question.target or ""
    answer = question.options[question.key] if question.options and question.key is not None else target
    if listing := listing_in(text):
        options = question.options or list(listing.options.values())
        answer = answer if question.options else listing.options.get(target.strip(" ()\n."), target)
        return Asked(_unlabelled(listing.rest), tuple(sorted(map(words, options))), words(answer))
    own = sorted(map(words, question.options or _options_in_row(entry, text)))
    return Asked(_without(own, _unlabelled(text)), tuple(own), words(answer))


def stem_of(text: str) -> str:
    listing = listing_in(text)
    return _unlabelled(listing.rest if listing else text)


def _unlabelled(text: str) -> str:
    text = text.rstrip()
    return words(_FIRST_LABEL.sub("", text[:-20] + _LAST_LABEL.sub("", text[-20:])))


def _options_in_row(entry: Entry | None, text: str) -> list[str]:
    for column in _OPTION_COLUMNS if entry else ():
        value = entry.row.get(column) if entry else None
        if isinstance(value, list) and value and all(isinstance(each, str) and each in text for each in value):
            return value
    return []


def _without(options: Sequence[str], text: str) -> str:
    """The text less the last mention of each option, if it mentions all of them."""
    rest = f" {text} "
    for option in sorted(options, key=len, reverse=True):
        before, found, after = rest.rpartition(f" {option} ")
        if not found:
            return text
        rest = f"{before} {after}"
    return rest.strip()
