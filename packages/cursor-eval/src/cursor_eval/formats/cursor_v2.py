"""The second format of an operation-cursor study and result. Its close tokens go by the stored tolerance."""

from typing import Literal

from cursor_eval.formats.cursor_v1 import CursorTable, DerivedCounts
from lmscore.kit import provenance_v1, provenance_v2

Spacing = Literal["compact", "own"]


class CursorTableV2(CursorTable, frozen=True, kw_only=True, tag="operation_cursor"):
    spacing: Spacing = "compact"


class CursorResultV2(provenance_v1.Envelope, provenance_v2.Additions, DerivedCounts):
    """A result of the operation-cursor protocol."""

    schema: Literal["operation_cursor_shard_v2", "operation_cursor_v2"]
