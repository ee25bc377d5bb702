"""A server's replies, each kept as it comes, until their part is sealed. No result rests on these files."""

import contextlib
import os
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from custody import RunFailed
from lmtrial.core.names import RowKey
from lmtrial.core.records import CellPin
from lmtrial.core.rows import AnswerRow
from lmtrial.folder.archive import PRIVATE, Archive, part_name

JOURNAL = "journal"
Row = TypeVar("Row", bound=AnswerRow)


class Reply(msgspec.Struct, Generic[Row], frozen=True):
    """`about` is what the server said of itself in this reply."""

    row: Row
    about: dict[str, str]


class Journal:
    """The replies of one cell, with a file for each part. Lines are only ever added."""

    def __init__(self, archive: Archive, cell: CellPin, *, private: bool) -> None:
        self._archive, self._cell, self._private = archive, cell, private
        self._folder = archive.folder / PRIVATE / JOURNAL if private else archive.folder / JOURNAL

    def replies(self, index: int, row: type[Row]) -> dict[RowKey, Reply[Row]]:
        """One part's replies. A line that a kill or a full disk tore is passed over, so its call is made again."""
        found: dict[RowKey, Reply[Row]] = {}
        reply_type: Any = Reply[row]  # type: ignore[valid-type]
        with contextlib.suppress(FileNotFoundError):
            for line in self._path(index).read_bytes().split(b"\n"):
                with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):
                    reply = msgspec.json.decode(line, type=reply_type)
                    found.setdefault(reply.row.key, reply)
        return found

    def add(self, index: int, reply: Reply[Any]) -> None:
        if self._private:
            self._archive.keep_private_from_git()
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with self._path(index).open("ab") as stream:
                stream.write(b"\n" + msgspec.json.encode(reply))  # the line break comes first, to end a torn line
                stream.flush()
                os.fsync(stream.fileno())
        except OSError as error:
            raise RunFailed(f"cannot write {self._path(index)}: {error.strerror}. Earlier replies are kept.") from error

    def drop_sealed(self) -> None:
        for index in range(len(self._cell.parts)):
            if self._archive.has(part_name(self._cell, index)):
                self.drop(index)

    def drop(self, index: int) -> None:
        self._path(index).unlink(missing_ok=True)

    def drop_folder_if_empty(self) -> None:
        """Only for a run that has the trial to itself: a shard may be about to write there."""
        with contextlib.suppress(OSError):
            self._folder.rmdir()

    def _path(self, index: int) -> Path:
        return self._folder / f"{self._cell.digest[:16]}-{index:04d}.jsonl"
