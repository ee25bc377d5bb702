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
    """The question must have its text."""
    answer = question.options[question.key] if question.options and question.key is not None else question.target
    return asked_in(question.text or "", question.options or (), answer or "", entry)


def asked_in(text: str, options: Sequence[str], answer: str, entry: Entry | None) -> Asked:
    """A task that reads no `options` has some too, if its prompt lists them. Its `answer` may then be a label."""
    if listing := listing_in(text):
        answer = answer if options else listing.options.get(answer.strip(" ()\n."), answer)
        own = sorted(map(words, options or listing.options.values()))
        return Asked(_unlabelled(listing.rest), tuple(own), words(answer))
    own = sorted(map(words, options or _options_in_row(entry, text)))
    return Asked(_without(own, _unlabelled(text)), tuple(own), words(answer))


def stem_of(text: str) -> str:
    listing = listing_in(text)
    return _unlabelled(listing.rest if listing else text)


def _unlabelled(text: str) -> str:
    text = text.rstrip()
    return words(_FIRST_LABEL.sub("", text[:-20] + _LAST_LABEL.sub("", text[-20:])))


def _options_in_row(entry: Entry | None, text: str) -> list[str]:
    for value in map(entry.content.get, _OPTION_COLUMNS) if entry else ():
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
