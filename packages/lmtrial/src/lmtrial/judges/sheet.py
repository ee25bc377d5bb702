"""The sheet on which people label responses: writing it, and reading it back however a spreadsheet saved it."""

import codecs
import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchfile import MAX_BYTES, Table, as_text, parse_table, table_format
from custody.kit import read_regular
from lmtrial.tasks.refusals import summarised

COLUMNS = ("key", "id", "question", "target", "response", "label")
# What a spreadsheet would run as a formula, or would show as a number, a date or a truth value.
_NOT_KEPT_AS_TEXT = re.compile(r"[\t\r']|\s*[-=+@＝＋－＠]|\s*(?i:true|false)\s*\Z|(?=.{1,30}\Z)(?=.*\d)", re.DOTALL)


@dataclass(frozen=True)
class Item:
    """One response to label. Its `task` is not on the sheet."""

    key: str
    id: str
    question: str
    target: str
    response: str
    task: str
    verdicts: Sequence[str]


def sheet_bytes(items: Sequence[Item]) -> bytes:
    """In the order of the keys, which are hashes. The byte order mark tells Excel that this is UTF-8.

    Where tasks have different verdicts, a last column says which ones each row takes.
    """
    sink = io.StringIO()
    writer = csv.writer(sink, quoting=csv.QUOTE_ALL)
    is_mixed = len({frozenset(item.verdicts) for item in items}) > 1
    writer.writerow([*COLUMNS, *["choose_from"] * is_mixed])
    for item in sorted(items, key=lambda item: item.key):
        texts = [item.id, item.question, item.target, item.response, "", *[" | ".join(item.verdicts)] * is_mixed]
        writer.writerow([item.key, *map(_as_text, texts)])
    return sink.getvalue().encode("utf-8-sig")


def read_sheet(path: Path, items: Mapping[str, Item], *, needed: Sequence[str]) -> dict[str, str]:
    """The label of each key on the sheet, which must have all that are `needed`. Every faulty row is refused."""
    table = _table(path)
    key_column, label_column = table.column("key"), table.column("label")
    labels, places, faults = dict[str, str](), dict[str, str](), []
    for index, row in enumerate(table.rows):
        key, given, place = as_text(row.get(key_column)).strip(), as_text(row.get(label_column)), table.place(index)
        if key not in items:
            if key or given.strip():
                faults.append(f"{place}: {key[:40]!r} is not the key of a response that this trial has people label")
            continue
        label = _verdict(given, items[key].verdicts)
        if label is None:
            faults.append(f"{place}: {_label_fault(given, items[key].verdicts)}")
        elif labels.setdefault(key, label) != label:
            faults.append(f"{place} has the label {label}, and {places[key]} has {labels[key]} for the same response")
        places.setdefault(key, place)
    faults += (
        f"{path} has no row with the key {key}, of question {items[key].id}" for key in needed if key not in places
    )
    if faults:
        raise summarised([f"no label was taken from {path}. Mend these rows, and give it again:", *faults])
    return labels


def _table(path: Path) -> Table:
    """Only the keys and the labels are read, so a character of another encoding elsewhere does no harm."""
    data = read_regular(path, limit=MAX_BYTES)
    if table_format(path.name) in (".csv", ".tsv", ".tab", ".txt") and not path.name.lower().endswith(".gz"):
        is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        data = data.decode("utf-16" if is_utf16 else "utf-8", errors="replace").encode()
    return parse_table(data, source=str(path), encoding=None)


def _verdict(given: str, verdicts: Sequence[str]) -> str | None:
    """In any case. A spreadsheet may have saved 4 as 4.0 or 4,0."""
    spellings = {verdict.casefold(): verdict for verdict in verdicts}
    plain = given.strip().removeprefix("'").casefold()
    return spellings.get(plain) or spellings.get(re.sub(r"(?<=\d)[.,]0+\Z", "", plain))


def _label_fault(given: str, verdicts: Sequence[str]) -> str:
    if "\ufffd" in given:
        return "the label has a character that is not in UTF-8. Save the sheet as CSV UTF-8."
    found = f"the label {given.strip()[:40]!r} is unknown" if given.strip() else "the label is missing"
    return f"{found}. It must be one of {', '.join(verdicts)}."


def _as_text(text: str) -> str:
    return f"'{text}" if _NOT_KEPT_AS_TEXT.match(text) else text
