"""Fingerprints of a question's words, by which it is known again after an edit of its file or its prompt.

The first letter of each says what it is of. A stem alone matches only where one of the two questions has no options,
since many questions that differ ask "Which of these is true?".
"""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from benchfile import as_text
from lmtrial.core.rows import Question
from lmtrial.core.trial import TaskTable
from lmtrial.tasks.entries import Entry, texts_of
from lmtrial.tasks.sameness.words import Asked, asked_by, stem_of

_WHOLE = "w"  # a stem with its options, or with its answer
_CLOSED = "c"  # the stem of a question that has options
_OPEN = "o"  # the stem of one that has none
_ID = "i"  # the id of a question whose score is given
_TELLING_WORDS, _TELLING_LENGTH = 3, 16  # a shorter stem may as well be in another benchmark
_TAGS = re.compile(r"\{[{%#].*[}%#]\}", re.DOTALL)


class WordFingerprints:
    """For the questions of one task. A field of a row stands for its question if no other row of the file has it."""

    def __init__(self, task: TaskTable, entries: Sequence[Entry]) -> None:
        self._named = set(re.findall(r"\w+", task.text or task.context or task.messages or task.prompt))
        distinct = {_content(entry): entry for entry in entries}  # a copy of a row is not another row
        self._entries = list(distinct.values())
        self._rows_with = Counter(text for content in distinct for text in set(content))
        self._with_options = Counter(
            (text, entry.options) for content, entry in distinct.items() if entry.options for text in set(content)
        )
        self._rows_by_columns: dict[tuple[str, ...], Counter[tuple[str, ...]]] = {}

    def of(self, entry: Entry, question: Question, asked: Asked) -> list[str]:
        stems: dict[str, bool] = {}
        for column, field in self._shown(entry, question):
            alone = self._rows_with[field] <= 1
            if alone or self._with_options[field, entry.options] == 1:
                stem = stem_of(field)
                if column in self._named or _is_telling(stem):  # a short field may be in the text by accident
                    stems[stem] = stems.get(stem, False) or alone
        if not any(stems.values()) and (together := self._together(entry, question.text or "")):
            stems[together] = True
        stems[asked.stem] = not asked.options or any(stems.values())
        return _fingerprints(asked, stems)

    @staticmethod
    def _shown(entry: Entry, question: Question) -> Iterator[tuple[str, str]]:
        text, answers = question.text or "", {*entry.options, (question.target or "").strip(), ""}
        for column, value in entry.content.items():
            for field in texts_of(value):
                if field.strip() not in answers and field.strip() in text and not _is_bare_id(entry, field):
                    yield column, field

    def _together(self, entry: Entry, text: str) -> str | None:
        """Where each field is in other rows too, as in a table of sums, those that are shown may tell it together."""
        shown = {name: as_text(value) for name, value in entry.row.items() if name in self._named}
        columns = tuple(name for name, field in shown.items() if field.strip() and field.strip() in text)
        if len(columns) < 2:
            return None
        if columns not in self._rows_by_columns:
            rows = (tuple(as_text(each.row.get(name)) for name in columns) for each in self._entries)
            self._rows_by_columns[columns] = Counter(rows)
        fields = tuple(shown[name] for name in columns)
        return "\0".join(map(stem_of, fields)) if self._rows_by_columns[columns][fields] == 1 else None


def fingerprints_of_table(questions: Sequence[Question], template: str) -> set[str]:
    """Of every kind. A table that was stored without those of its words gives what its texts and its template can."""
    found = {each for question in questions for each in (*question.fingerprints, *(question.known_by or ()))}
    older = [(each.text, asked_by(each)) for each in questions if each.known_by is None and each.text is not None]
    counts, edges = Counter(asked.stem for _, asked in older), _TAGS.split(template)
    for text, asked in older:
        inner = text.removeprefix(edges[0]).rstrip().removesuffix(edges[-1].rstrip())
        alone = not asked.options or counts[asked.stem] == 1
        found.update(_fingerprints(asked, dict.fromkeys([asked.stem, stem_of(inner)], alone)))
    return found


def fingerprints_of_ids(questions: Sequence[Question], places: Collection[str]) -> set[str]:
    """Where scores are given, a question may have nothing but its id. `places` are the names of its task and its file.

    Many benchmarks count from 1, so a short id tells a question only together with one of those names.
    """
    found = {_hashed(_ID, [place, question.id]) for question in questions for place in places}
    return found | {_hashed(_ID, [each.id]) for each in questions if places and len(each.id) >= _TELLING_LENGTH}


def sought(fingerprints: Collection[str]) -> set[str]:
    """What another table must have one of, if it has one of these questions."""
    matches = {_CLOSED: (_OPEN,), _OPEN: (_OPEN, _CLOSED)}
    stems = {each for each in fingerprints if each[1] == ":" and each[0] in matches}
    return (set(fingerprints) - stems) | {kind + each[1:] for each in stems for kind in matches[each[0]]}


def _fingerprints(asked: Asked, stems: Mapping[str, bool]) -> list[str]:
    """`stems` says of each whether it tells the question without its options."""
    found = set()
    for stem, alone in stems.items():
        if asked.options and (stem or not asked.stem):
            found.add(_hashed(_WHOLE, [stem, "options", *asked.options]))
        if alone and stem:
            found.add(_hashed(_WHOLE, [stem, "answer", asked.answer]))
        if alone and _is_telling(stem):
            found.add(_hashed(_CLOSED if asked.options else _OPEN, [stem]))
    return sorted(found)


def _hashed(kind: str, texts: Iterable[str]) -> str:
    return f"{kind}:" + hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]


def _is_telling(stem: str) -> bool:
    return len(stem) >= _TELLING_LENGTH or stem.count(" ") + 1 >= _TELLING_WORDS


def _content(entry: Entry) -> tuple[str, ...]:
    return tuple(text for text in texts_of(entry.content) if not _is_bare_id(entry, text))


def _is_bare_id(entry: Entry, field: str) -> bool:
    return field == entry.id.rpartition("/")[2] and " " not in field
