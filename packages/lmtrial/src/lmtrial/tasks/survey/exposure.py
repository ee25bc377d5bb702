"""Which files hold the text of a private task's questions."""

import contextlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from benchfile import MAX_BYTES, SUFFIXES, parse_table
from custody import BadInput
from custody.kit import read_regular
from lmtrial.tasks.entries import Entry, texts_of

_WORD = re.compile(r"\w+|[^\w\s]")
_TELLING_LENGTH = 12  # a shorter text may be in any file by accident
_OPENING_WORDS = 3
_OTHER_TEXTS = (".md", ".log", ".html", ".toml", ".yaml", ".yml", ".py", ".tex", ".ipynb", ".bak")


class QuestionTexts:
    """Finds a question in other text, whatever its spacing. A question is known by the longest text of its row."""

    def __init__(self, entries: Sequence[Entry], prompts: Iterable[str]) -> None:
        longest = (max([*texts_of(entry.row)] or [""], key=len) for entry in entries)
        stems = (entry.stem or "" for entry in entries)
        self._by_opening: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for text in {*longest, *stems, *prompts}:
            if len(text.strip()) >= _TELLING_LENGTH:
                words = _words(text)
                self._by_opening[tuple(words[:_OPENING_WORDS])].add(" ".join(words))
        self._lengths = {opening: {text.count(" ") + 1 for text in each} for opening, each in self._by_opening.items()}
        self._first_words = {opening[0] for opening in self._by_opening}

    def are_in(self, text: str) -> bool:
        words = _words(text)
        for start in (place for place, word in enumerate(words) if word in self._first_words):
            for count in range(1, _OPENING_WORDS + 1):
                opening = tuple(words[start : start + count])
                for length in self._lengths.get(opening, ()):
                    if " ".join(words[start : start + length]) in self._by_opening[opening]:
                        return True
        return False


def texts_in(path: Path) -> Iterator[str]:
    """A table's cells, or a text file whole. A file of any other kind, such as a model's weights, gives nothing."""
    name = path.name.lower()
    if not name.endswith((*SUFFIXES, *_OTHER_TEXTS)) or path.stat().st_size > MAX_BYTES:
        return
    data = read_regular(path, limit=MAX_BYTES)
    with contextlib.suppress(BadInput):  # what is no table is searched as text
        for row in parse_table(data, source=name, header=False).rows:
            yield from texts_of(row)
        return
    yield data.decode(errors="replace").replace("\\n", "\n").replace('\\"', '"')


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text))
