"""Short hashes by which a question is known again: in another task, in another file, or under another prompt."""

import json
from collections import Counter
from collections.abc import Sequence

from lmtrial.tasks.entries import Entry, fingerprint, texts_of

_TELLING_LENGTH = 16  # with no options beside it, a shorter text may as well be in another benchmark


def of_row(entry: Entry) -> str:
    """The same for one row under any task and any column names. Its order tells 7 - 3 from 3 - 7."""
    return fingerprint([json.dumps(list(texts_of(entry.content)), ensure_ascii=False)])


def of_prompt(entry: Entry, text: str) -> str:
    """The same for two rows that ask a model the very same."""
    return fingerprint([text, *entry.options])


class FieldFingerprints:
    """For a file that was saved otherwise: each shown text that, with the options, no other row of the file has."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._rows_with = Counter(each for entry in entries for each in self._telling(entry))

    def of(self, entry: Entry, text: str) -> list[str]:
        own = (field for field, options in self._telling(entry) if self._rows_with[field, options] == 1)
        return sorted(fingerprint([field, *entry.options]) for field in own if field.strip() in text)

    @staticmethod
    def _telling(entry: Entry) -> set[tuple[str, tuple[str, ...]]]:
        least = _TELLING_LENGTH // 2 if entry.options else _TELLING_LENGTH
        fields = {*texts_of(entry.content), entry.stem or ""} - set(entry.options)
        return {(field, entry.options) for field in fields if len(field) >= least}
