"""What a user can say of a file's layout, and how a refusal asks for it."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from benchfile.tables.reader import Table
from custody import BadInput
from custody.kit import Advice, Setting

KeyKind = Literal["letter", "index0", "index1", "text"]

OPTIONS, KEY, NO_HEADER = Setting("options"), Setting("key"), Setting("header", False)

_MAX_PLACES = 5


class NoOptions(BadInput):
    """No column of the file is known to hold options. Its questions may have none."""


class Layout(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a user says of a file. What is left out is read off the file, or asked for."""

    options: tuple[str, ...] = ()
    key: str | None = None
    key_kind: KeyKind | None = None
    id: str | None = None
    category: str | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    join_continuations: bool = False
    keys_file: str | None = None
    fixed_options: tuple[str, ...] = ()  # the options of every row, such as the labels of a classification


def settings(*, options: Sequence[str] = (), key: str | None = None, key_kind: str | None = None) -> Advice:
    """Those that are given, one after another."""
    given = [Setting("options", tuple(options)), Setting("key", key), Setting("key-kind", key_kind)]
    return Advice.joined(" ", *(setting for setting in given if setting.value))


def rows_at(table: Table, indices: Sequence[int]) -> str:
    """Such as `2 rows (line 6, line 9)`."""
    places = [f"{table.unit} {table.numbers[index]}" for index in indices[:_MAX_PLACES]]
    if len(indices) > _MAX_PLACES:
        places.append("…")
    count = "1 row" if len(indices) == 1 else f"{len(indices):,} rows"
    return f"{count} ({', '.join(places)})" if indices else count
