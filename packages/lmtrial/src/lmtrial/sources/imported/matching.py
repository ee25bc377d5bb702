"""Which question of a task's files a logged row is about: by its content, and by its id only if it has no content."""

import functools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lmtrial.core.trial import TaskTable
from lmtrial.sources.imported.logged import Logged
from lmtrial.tasks.entries import Entry, fingerprint, texts_of
from lmtrial.tasks.prompts import own_text

_TELLING_LENGTH = 8  # a shorter field, such as a key, is in a prompt by accident
_WORD = re.compile(r"\w+|\S")


@dataclass(frozen=True)
class _Known:
    """An entry's texts, each as `_words` gives it. A text is about the entry only if it holds all of `telling`."""

    entry: Entry
    fields: frozenset[str]
    prompt: str
    telling: tuple[str, ...]


class Matcher:
    """Knows all of a task's rows: `entries`, sampled or not, and the `dropped`, which have no prompt."""

    def __init__(self, task: TaskTable, entries: Sequence[Entry], dropped: Sequence[Entry]) -> None:
        self._task, self._entries, self._dropped = task, entries, dropped
        self._by_id = {entry.id: entry for entry in (*dropped, *entries)}

    def candidates(self, row: Logged) -> list[Entry]:
        """None for a foreign row, and several where the benchmark repeats a question."""
        name = row.sample[1]
        named = [self._by_id[name]] if name in self._by_id else self._by_number.get(_as_number(name), [])
        if not row.fields and row.prompt is None:
            return named
        found = self._by_row.get(fingerprint(row.fields), [])
        if len(found) > 1:  # a fingerprint is blind to the order of fields, which tells 3 - 2 from 2 - 3
            found = [entry for entry in found if tuple(texts_of(entry.content)) == row.fields] or found
        if len(found) != 1:
            found = self._closest(row, found)
        if not row.fields and len(named) == 1 and self._is_asked(named[0], _words(row.prompt or ""), found):
            return named
        # A log's own count of its rows is not the trial's, though it may look so.
        return [entry for entry in found if entry in named and (entry.id == name or not row.fields)] or found

    def are_alike(self, entries: Iterable[Entry]) -> bool:
        """Whether a model is asked the same of each."""
        return len({(self._known[id(entry)].prompt, entry.options) for entry in entries}) == 1

    def _is_asked(self, entry: Entry, prompt: str, rivals: Sequence[Entry]) -> bool:
        """Whether the prompt ends in this entry's, and in no rival's longer one. Only the id tells equal ones apart."""
        own, *others = (self._known[id(each)].prompt for each in (entry, *rivals))
        return prompt.endswith(own) and not any(len(other) > len(own) and prompt.endswith(other) for other in others)

    def _closest(self, row: Logged, among: Sequence[Entry]) -> list[Entry]:
        """The other tool may have added fields, left some out, or set the question inside a text of its own."""
        fields, prompt = frozenset(map(_words, row.fields)) - {_words("")}, _words(row.prompt or "")
        text = "".join(map(_words, row.fields)) or prompt
        found = [self._known[id(entry)] for entry in among]
        found = found or self._inside(text) or self._holding(fields) or self._ending(prompt)

        def closeness(known: _Known) -> tuple[object, ...]:
            whole_fields = bool(known.telling) and fields.issuperset(known.telling)
            longest = max(known.telling, key=len, default="")
            end = 0 if whole_fields or longest not in text else text.rfind(longest) + len(longest)  # shots come first
            same_prompt = len(known.prompt) if prompt.endswith(known.prompt) else 0
            same_options = bool(known.entry.options) and "".join(map(_words, known.entry.options)) in text
            return (
                whole_fields,
                end,
                same_options,
                len(known.fields & fields),
                same_prompt,
                sum(map(len, known.telling)),
            )

        best = max(map(closeness, found), default=None)
        return [known.entry for known in found if closeness(known) == best]

    def _inside(self, text: str) -> list[_Known]:
        near = (known for word in set(text.split()) for known in self._by_rarest_word.get(word, ()))
        found = [known for known in near if all(each in text for each in known.telling)]
        return sorted(found, key=lambda known: self._places[id(known.entry)])

    def _holding(self, fields: frozenset[str]) -> list[_Known]:
        return [known for known in self._by_field.get(max(fields, key=len, default=""), ()) if fields <= known.fields]

    def _ending(self, prompt: str) -> list[_Known]:
        return [known for known in self._inside(prompt) if prompt.endswith(known.prompt)]

    @functools.cached_property
    def _by_number(self) -> dict[str, list[Entry]]:
        found = defaultdict(list)
        for entry in (*self._entries, *self._dropped):
            found[_as_number(entry.id)].append(entry)
        return found

    @functools.cached_property
    def _by_row(self) -> dict[str, list[Entry]]:
        found = defaultdict(list)
        for entry in (*self._entries, *self._dropped):
            if entry.row:
                found[entry.row_fingerprint].append(entry)
        return found

    @functools.cached_property
    def _known(self) -> dict[int, _Known]:
        known = [_kept(self._task, entry) for entry in self._entries]
        known += (_dropped(entry) for entry in self._dropped)
        return {id(each.entry): each for each in known}

    @functools.cached_property
    def _places(self) -> dict[int, int]:
        return {entry: place for place, entry in enumerate(self._known)}

    @functools.cached_property
    def _by_rarest_word(self) -> dict[str, list[_Known]]:
        """So that a text is held against a few entries, and not against all."""
        words = [(known, set("".join(known.telling).split())) for known in self._known.values()]
        counts = Counter(word for _, own in words for word in own)
        found = defaultdict(list)
        for known, own in words:
            if own:
                found[min(own, key=counts.__getitem__)].append(known)
        return found

    @functools.cached_property
    def _by_field(self) -> dict[str, list[_Known]]:
        found = defaultdict(list)
        for known in self._known.values():
            for field in known.fields:
                found[field].append(known)
        return found


def _kept(task: TaskTable, entry: Entry) -> _Known:
    prompt, fields = own_text(task, entry), list(texts_of(entry.content))
    shown = [
        field for field in [*fields, entry.stem or ""] if len(field) >= _TELLING_LENGTH and field.strip() in prompt
    ]
    question = [field for field in shown if field.strip() not in entry.options] or [prompt]
    options = [option for option in entry.options if _words(option) in _words(prompt)]
    telling = tuple(_words(text) for text in (*question, *options) if text.strip())
    return _Known(entry, frozenset(map(_words, fields)), _words(prompt), telling)


def _dropped(entry: Entry) -> _Known:
    """Which field is its question is not known, so the longest stands for it."""
    fields = [_words(text) for text in texts_of(entry.row) if text.strip()]
    return _Known(entry, frozenset(fields), "".join(fields) or "\0", tuple(sorted(fields, key=len)[-1:]))


def _words(text: str) -> str:
    """With a space around each word and sign, so that "plus 1" is not found in "plus 12"."""
    return f" {' '.join(_WORD.findall(unicodedata.normalize('NFKC', text)))} "


def _as_number(name: str) -> str:
    """A spreadsheet, or pandas, saves the id 000007 as 7 or 7.0."""
    found = re.fullmatch(r"0*([0-9]+)(?:\.0+)?", name)
    return found[1] if found else name
