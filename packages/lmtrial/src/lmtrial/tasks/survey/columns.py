"""What a benchmark's columns hold, by their names and their values, and which of them a task's templates leave out."""

import functools
import re
import statistics
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
from jinja2 import nodes

from benchfile import Row, as_text, value_at
from lmtrial.tasks.sandbox.environment import as_statement

_JUDGED_ON = 1000  # rows
_EXPRESSIONS = ("targets", "messages", "bytes", "words")  # the keys that name columns without braces
# A column with such a word in its name describes a question, or gives its answer away. It is no part of the question.
_ASIDE_WORDS = """
    id ids idx ind index uid uuid qid guid hash source src url link split type kind category categories subject topic
    domain subdomain subfield discipline level difficulty grade tag tags date time lang language dialect license canary
    metadata meta version author annotator validator writer worker comment comments note notes feedback revision title
    answer answers alias aliases target targets label labels key gold correct incorrect distractor output response
    solution explanation explanations exp rationale reasoning cot analysis justification equation formula parse concept
"""
_ASIDE = frozenset(_ASIDE_WORDS.split())


@dataclass(frozen=True, eq=False)
class Column:
    """`path` has several names where the column is a field inside another. `values` are those of every row."""

    path: tuple[str, ...]
    values: Sequence[Any]

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @functools.cached_property
    def words(self) -> list[str]:
        """Of its own name: `startPhrase_2` has start, phrase and 2."""
        return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.path[-1]).lower())

    @functools.cached_property
    def filled(self) -> list[Any]:
        """The values that are not empty, of rows that are spread over the file."""
        values = [value for value in self.values if value not in (None, "", [], {})]
        return [value for value in values[:: 1 + len(values) // _JUDGED_ON] if as_text(value).strip()]

    @functools.cached_property
    def texts(self) -> list[str]:
        return [as_text(value).strip() for value in self.filled]

    @property
    def typical_length(self) -> float:
        return statistics.median(map(len, self.texts)) if self.texts else 0

    @property
    def holds_strings(self) -> bool:
        return bool(self.filled) and all(not isinstance(value, dict | list) for value in self.filled)

    @property
    def holds_lists_of_strings(self) -> bool:
        return bool(self.filled) and all(
            isinstance(value, list) and all(isinstance(each, str) for each in value) for value in self.filled
        )

    @property
    def holds_turns(self) -> bool:
        """Whether each value is a conversation."""
        turns = [each for value in self.filled for each in (value if isinstance(value, list) else [None])]
        return bool(turns) and all(isinstance(each, dict) and {"role", "content"} <= each.keys() for each in turns)

    @functools.cached_property
    def is_text(self) -> bool:
        """Whether it holds words, and not only numbers, codes or flags."""
        found = [" ".join(_strings_in(value)).strip() for value in self.filled]
        wordy = (len(text.split()) > 1 or (len(text) > 3 and not text.isascii()) or text.isalpha() for text in found)
        return 2 * sum(wordy) > len(found)

    @property
    def is_prose(self) -> bool:
        """Whether it holds phrases or sentences, and not the same few in all rows."""
        long = self.share(lambda text: len(text.split()) > 2 or (len(text) > 7 and not text.isascii())) > 0.5
        return self.is_text and long and (len(set(self.texts)) > 1 or len(self.texts) == 1)

    @property
    def is_aside(self) -> bool:
        outer = (Column((name,), ()) for name in self.path[:-1])
        return any(not _ASIDE.isdisjoint(column.words) for column in (self, *outer))

    def is_named(self, *names: str) -> bool:
        return "_".join(self.words) in names

    def share(self, holds: Callable[[str], object]) -> float:
        return sum(bool(holds(text)) for text in self.texts) / max(len(self.texts), 1)

    def is_inside(self, name: str) -> bool:
        return self.name == name or self.name.startswith(f"{name}.")

    def repeats(self, others: Sequence["Column"]) -> bool:
        """Whether in most rows its text is part of another column's, as HellaSwag's `ctx_a` is part of `ctx`."""
        rows = [index for index, value in enumerate(self.values[:_JUDGED_ON]) if as_text(value).strip()]
        held = sum(any(_plain(self.values[index]) in _plain(other.values[index]) for other in others) for index in rows)
        return bool(rows) and held >= 0.9 * len(rows)


def columns_of(rows: Sequence[Row]) -> list[Column]:
    """In the file's order. A column of objects stands for its fields."""
    return list(_inside((), rows))


def column_named(rows: Sequence[Row], name: str) -> Column:
    """`name` is one that `Table.find` gave."""
    path = (name,) if any(name in row for row in rows[:_JUDGED_ON]) else tuple(name.split("."))
    return Column(path, [value_at(row, name) for row in rows])


def not_read(columns: Sequence[Column], read: Collection[str]) -> list[Column]:
    """Where an object holds a list of options, as ARC's `question` does, the texts beside that list are not read."""
    taken = []
    for name in read:
        inside = [each for each in columns if each.is_inside(name)]
        taken += [each for each in inside if each.filled and not each.holds_strings] or inside
    return [each for each in columns if each not in taken]


def unused_columns(rows: Sequence[Row], keys: Mapping[str, Any], read: Collection[str]) -> list[Column]:
    """The text columns that no template among a task's `keys` names. The reader took those that are `read`."""
    expressions = (as_statement(keys[key]) for key in _EXPRESSIONS if isinstance(keys.get(key), str))
    named = set[str]().union(*map(_names_in, [*_strings_in(dict(keys)), *expressions]))
    if "row" in named:
        return []
    columns = columns_of(rows[:: 1 + len(rows) // _JUDGED_ON])
    fields = {name for column in columns for name in column.path[1:]} & named

    def is_used(column: Column) -> bool:
        """An object of which a template takes no field is printed whole."""
        beside = {other.path[-1] for other in columns if other.path[:-1] == column.path[:-1]}
        return column.path[0] in named and (column.path[-1] in named or fields.isdisjoint(beside))

    return [each for each in not_read(columns, read) if not is_used(each) and each.is_text]


def unused_note(names: Sequence[str]) -> list[str]:
    return [f"No template uses the text {_columns(names)}."] if names else []


def unused_warning(unused: Sequence[Column]) -> list[str]:
    """An id or an explanation is rightly left out. Any other prose may be what a question is about."""
    doubtful = [each.name for each in unused if each.is_prose and not each.is_aside]
    advice = "A question that needs such a text cannot be answered without it: add it to the prompt."
    return [f"The model is not shown the {_columns(doubtful)}. {advice}"] if doubtful else []


def _columns(names: Sequence[str]) -> str:
    return f"column{'s' if len(names) > 1 else ''} {', '.join(map(repr, names))}"


def _inside(path: tuple[str, ...], objects: Sequence[Any]) -> Iterator[Column]:
    for name in dict.fromkeys(name for each in objects if each for name in each):
        values = [each.get(name) if each else None for each in objects]
        present = [value for value in values if value is not None]
        is_object = bool(present) and all(isinstance(value, dict) for value in present)
        # An object whose names differ from row to row, such as a map from options to scores, has no fields.
        if is_object and len({name for value in present for name in value}) <= max(map(len, present)):
            yield from _inside((*path, name), values)
        else:
            yield Column((*path, name), values)


def _names_in(template: str) -> set[str]:
    """Every name, field and quoted key. `row` is among them only where the whole row is used."""
    if "{" not in template:
        return set()
    try:
        tree = jinja2.Environment().parse(template)
    except jinja2.TemplateSyntaxError:
        return set()
    names = [node.name for node in tree.find_all(nodes.Name)]
    lookups: list[Any] = [node for node in tree.find_all((nodes.Getattr, nodes.Getitem)) if _takes_one_field(node)]
    whole_row = names.count("row") > sum(getattr(node.node, "name", None) == "row" for node in lookups)
    found = {*names, *(node.attr for node in tree.find_all(nodes.Getattr))}
    found |= {node.value for node in tree.find_all(nodes.Const) if isinstance(node.value, str)}
    return found if whole_row else found - {"row"}


def _takes_one_field(node: Any) -> bool:
    return (
        node.attr not in ("items", "values") if isinstance(node, nodes.Getattr) else isinstance(node.arg, nodes.Const)
    )


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(child)
    elif isinstance(value, str):
        yield value


def _plain(value: Any) -> str:
    return " ".join(as_text(value).casefold().split())
