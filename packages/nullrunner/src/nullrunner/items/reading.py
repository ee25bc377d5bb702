"""From a table's rows to two-class items, by nulltest's flags and defaults."""

import dataclasses
import io
import json
import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from benchfile import MAX_BYTES, Row, Table, as_text, value_at
from custody import BadInput
from custody.kit import MIB
from nullrunner.formats.settings_v1 import AuditSettings
from nullrunner.items.labelled import ALL, Items, members, paired
from nullrunner.items.limits import MAX_CHARACTERS, MAX_ITEMS, MAX_POSITIONS, MAX_STRATA, MAX_TEXT_CHARACTERS

TEXT_KEYS = (
    *("entity", "text", "claim", "statement", "question", "answer"),
    *("response", "name", "prompt", "title", "sentence"),
)
LABEL_KEYS = (
    *("label", "y", "is_fake", "fabricated", "hallucinated"),
    *("hallucination", "is_true", "truth", "type", "kind"),
)
STRATUM_KEYS = ("category", "domain", "stratum", "cell", "topic", "source", "task")
WORD_PAIRS = (("real", "fake"), ("correct", "incorrect"), ("true", "false"), ("yes", "no"))


@dataclass(frozen=True)
class ItemReading:
    """Items, and how they were read. `options` names every key, those left to their defaults too."""

    items: Items
    options: AuditSettings
    label_values: tuple[str, str]
    skipped: int
    notes: tuple[str, ...]

    def keys(self) -> dict[str, Any]:
        options = self.options
        return {
            "text": options.text_key,
            "label": options.label_key,
            "explode": options.explode,
            "stratum": None if options.stratum_key == "none" else options.stratum_key,
            "group": options.grouping,
            "label_0": self.label_values[0],
            "label_1": self.label_values[1],
        }


@dataclass(frozen=True, slots=True)
class _Entry:
    index: int  # of its row in the table
    text: str
    label: object
    fields: Row


def read_items(table: Table, options: AuditSettings) -> ItemReading:
    if options.explode is not None:
        table = dataclasses.replace(table, columns=(*table.columns, "_row"))
    options = _with_keys(table, options)
    found = _plain(table, options) if options.explode is None else _exploded(table, options.explode, options.split)
    entries = list(_within_limits(found, table))
    if not entries:
        raise BadInput(f"{table.source}: no row has both a text and a label. {table.describe_columns()}")
    values = [_label_value(entry.label) for entry in entries]
    label_values = _label_order(values, entries, table, options)
    stratum_key = None if options.stratum_key == "none" else options.stratum_key
    items = Items(
        texts=[entry.text for entry in entries],
        labels=[label_values.index(value) for value in values],
        strata=[_cell(entry.fields, stratum_key) or ALL for entry in entries],
        others=[entry.fields for entry in entries],
    )
    if len(set(items.strata)) > MAX_STRATA:
        raise BadInput(
            f"{table.source}: {stratum_key!r} has {len(set(items.strata)):,} values, and the limit is {MAX_STRATA:,} "
            "strata. Name a coarser column with --stratum-key, or give --stratum-key none."
        )
    if options.grouping is not None:
        items = dataclasses.replace(items, groups=_groups(entries, items.strata, table, options))
    if options.test == "grouped":
        items = dataclasses.replace(items, positions=_positions(entries, table))
    skipped = sorted(set(range(len(table.rows))) - {entry.index for entry in entries})
    notes = (*table.notes, *_notes(items, skipped, table, options))
    options = dataclasses.replace(options, positive_label=label_values[1])
    return ItemReading(items, options, label_values, len(skipped), notes)


def to_jsonl(items: Items) -> bytes:
    """The file that a step tests. ASCII, since the pinned tool splits lines at every Unicode line break."""
    encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=lambda _: None).encode
    out = io.BytesIO()
    for index, text in enumerate(items.texts):
        own = {"text": text, "label": items.labels[index], "category": items.strata[index]}
        if items.groups:
            own["id"] = items.groups[index]
        out.write(encode((items.others[index] if items.others else {}) | own).encode() + b"\n")
        if out.tell() > MAX_BYTES:
            raise BadInput(f"the items pass the limit of {MAX_BYTES // MIB} MiB: remove the columns that no key names")
    return out.getvalue()


def _with_keys(table: Table, options: AuditSettings) -> AuditSettings:
    def chosen(name: str | None, defaults: Sequence[str], flag: str) -> str:
        found = table.find(*defaults) if name is None else table.column(name)
        if found is None:
            raise BadInput(f"{table.source}: name the {flag} column with --{flag}-key. {table.describe_columns()}")
        return found

    keys: dict[str, Any] = {
        flag: table.column(name)
        for flag in ("group_key", "pair_key", "shuffle_within")
        if (name := getattr(options, flag)) is not None
    }
    if options.explode is None:
        texts = [None] if options.text_key is None else _text_keys(table, options.text_key)
        keys["text_key"] = ",".join(chosen(name, TEXT_KEYS, "text") for name in texts)
        keys["label_key"] = chosen(options.label_key, LABEL_KEYS, "label")
    if options.stratum_key is None:
        keys["stratum_key"] = table.find(*STRATUM_KEYS) or "none"
    elif options.stratum_key != "none":
        keys["stratum_key"] = table.column(options.stratum_key)
    return dataclasses.replace(options, **keys)


def _text_keys(table: Table, flag: str) -> list[str]:
    return [flag] if table.find(flag) else flag.split(",")


def _plain(table: Table, options: AuditSettings) -> Iterator[_Entry]:
    keys, label_key = _text_keys(table, str(options.text_key)), str(options.label_key)
    for index, row in enumerate(table.rows):
        text = "\n".join(as_text(value_at(row, key)) for key in keys)
        if text.strip() and _cell(row, label_key):
            yield _Entry(index, text, value_at(row, label_key), row)


def _exploded(table: Table, explode: str, split: str | None) -> Iterator[_Entry]:
    parts = [part.rpartition("=") for part in explode.split(",")]
    if not all(name.strip() and label.strip() for name, _, label in parts):
        raise BadInput(f"--explode {explode!r}: expected FIELD=LABEL,FIELD=LABEL, such as 'right=0,wrong=1'")
    fields = [(table.column(name), label) for name, _, label in parts]
    for index, row in enumerate(table.rows):
        rest = {name: value for name, value in row.items() if name not in dict(fields)} | {"_row": index}
        for name, label in fields:
            for piece in _pieces(value_at(row, name), split):
                if piece.strip():
                    yield _Entry(index, piece.strip(), label, rest)


def _pieces(value: object, split: str | None) -> Iterable[str]:
    if isinstance(value, list):
        return map(as_text, value)
    return as_text(value).split(split) if split else [as_text(value)]


def _within_limits(entries: Iterable[_Entry], table: Table) -> Iterator[_Entry]:
    characters = 0
    for count, entry in enumerate(entries, 1):
        characters += len(entry.text)
        if len(entry.text) > MAX_TEXT_CHARACTERS:
            raise BadInput(f"{table.place(entry.index)}: a text passes the limit of {MAX_TEXT_CHARACTERS:,} characters")
        if count > MAX_ITEMS or characters > MAX_CHARACTERS:
            raise BadInput(
                f"{table.place(entry.index)}: this passes the limit of {MAX_ITEMS:,} items, "
                f"or of {MAX_CHARACTERS:,} characters of text in all. Test a sample."
            )
        yield entry


def _cell(row: Row, key: str | None) -> str:
    return "" if key is None else as_text(value_at(row, key)).strip()


def _label_value(label: object) -> str:
    """Case and spaces do not count, and 1.0 is 1: one missing label makes pandas write a whole column that way."""
    text = as_text(label).strip().casefold()
    return whole[1] if (whole := re.fullmatch(r"(-?\d+)[.,]0{1,2}", text)) else text


def _label_order(values: list[str], entries: list[_Entry], table: Table, options: AuditSettings) -> tuple[str, str]:
    """The value that is label 0, and the one that is label 1."""
    counts = Counter(values)
    where = "--explode" if options.label_key is None else f"the column {options.label_key!r}"
    listed = ", ".join(f"{value[:30]!r} ({count:,})" for value, count in counts.most_common(5))
    if len(counts) == 1:
        raise BadInput(f"{table.source}: labels must take exactly two values, and {where} has only {listed}")
    if len(counts) > 2:
        stray = entries[values.index(counts.most_common(3)[2][0])]
        raise BadInput(
            f"{table.place(stray.index)}: a third label value. Labels must take exactly two, and {where} has "
            f"{len(counts):,}: {listed}. Filter the file to two classes, or name another column with --label-key."
        )
    booleans = {isinstance(entry.label, bool) for entry in entries}
    if options.positive_label is not None:
        positive = _label_value(options.positive_label)
    elif "1" in counts or booleans == {True}:
        positive = "1" if "1" in counts else "true"
    else:
        positive = next((pair[1] for pair in WORD_PAIRS if set(pair) == set(counts) and True not in booleans), "")
    if positive not in counts:
        raise BadInput(f"{table.source}: {where} has {listed}. Say which of these is label 1, with --positive-label.")
    return next(value for value in counts if value != positive), positive


def _groups(entries: list[_Entry], strata: Sequence[str], table: Table, options: AuditSettings) -> list[str]:
    groups = [_cell(entry.fields, options.grouping) for entry in entries]
    homes: dict[str, str] = {}
    for entry, group, stratum in zip(entries, groups, strata, strict=True):
        if not group:
            raise BadInput(f"{table.place(entry.index)}: {options.grouping!r} is empty, and each item needs a group")
        if homes.setdefault(group, stratum) != stratum and options.test != "pooled":
            raise BadInput(
                f"{table.place(entry.index)}: an earlier item with the same {options.grouping!r} has another "
                f"{options.stratum_key!r}, and a group must lie in one stratum. Mend it, or give --stratum-key none."
            )
    return groups


def _positions(entries: list[_Entry], table: Table) -> list[str] | None:
    key = table.find("position")
    positions = [_cell(entry.fields, key) for entry in entries]
    if len(set(positions)) > MAX_POSITIONS:
        raise BadInput(
            f"{table.source}: {key!r} has more than {MAX_POSITIONS} values, which is the limit. "
            "If it is not an option's place in its question, rename the column."
        )
    return positions if any(positions) else None


def _notes(items: Items, skipped: list[int], table: Table, options: AuditSettings) -> Iterator[str]:
    if skipped:
        yield (
            f"Skipped {len(skipped):,} of {len(table.rows):,} rows, which have no text or no label. "
            f"The first is {table.unit} {table.numbers[skipped[0]]}."
        )
    if options.stratum_key != "none" and ALL in items.strata and len(set(items.strata)) > 1:
        yield f"{items.strata.count(ALL):,} items have no {options.stratum_key!r}, and form the stratum {ALL}."
    if alike := _look_alikes(items.strata):
        yield (
            f"Some values of {options.stratum_key!r} differ only in case or in how they are typed, "
            f"and count as separate strata: {alike[0]!a} and {alike[1]!a}."
        )
    if options.test != "pooled" and not _has_usable_group(items, options):
        needed = "exactly one item of each label" if options.test == "paired" else "both labels"
        yield f"No group by {options.grouping!r} has {needed}, so there can be no verdict. Group by another column."
    if options.test == "pooled" and (key := _plain_grouping(items, table, options)):
        yield (
            f"These items come in groups, by {key!r}. The pooled test treats siblings as independent, and often fires "
            f"on them when there is no cue. The grouped test does not: --group-key {shlex.quote(key)}"
        )


def _look_alikes(names: Sequence[str]) -> list[str]:
    """The first names that a reader would take for one, if there are any."""
    distinct = list(dict.fromkeys(names))
    plain = (" ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".") for name in distinct)
    return next(([distinct[index] for index in each] for each in members(plain).values() if len(each) > 1), [])


def _has_usable_group(items: Items, options: AuditSettings) -> bool:
    if options.test == "paired":
        return len(paired(items)) > 0
    return any(len({items.labels[index] for index in group}) == 2 for group in members(items.groups or ()).values())


def _plain_grouping(items: Items, table: Table, options: AuditSettings) -> str | None:
    """A column that cuts the items into small groups of both labels: by its name, or with one keyed item in each."""
    if options.shuffle_within is not None or options.explode is not None:
        candidates = [options.shuffle_within or "_row"]
    else:
        candidates = [name for name in table.columns[:50] if name not in (options.stratum_key, options.label_key)]
    for key in candidates:
        groups = members(_cell(row, key) for row in items.others or ())
        if not max(5, len(items) / 30) <= len(groups) < len(items):
            continue
        counts: list[Mapping[int, int]] = [Counter(items.labels[index] for index in group) for group in groups.values()]
        named = key == options.shuffle_within or re.search(r"(?i)id$|group|pair|question|^_row$", key)
        if sum(len(count) == 2 and bool(named or 1 in count.values()) for count in counts) >= 0.9 * len(groups):
            return key
    return None
