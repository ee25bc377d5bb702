"""How a cell is named, and how a row is told from the other rows of its cell."""

from typing import NamedTuple, cast

from lmtrial.core.records import Variant
from lmtrial.core.trial import SURFACE


class CellId(NamedTuple):
    """One model on one task, or on one of the task's controls."""

    model: str
    task: str
    variant: Variant = "plain"

    @classmethod
    def of(cls, name: str) -> "CellId":
        """From MODEL/TASK or MODEL/TASK/CONTROL. Whether the trial has such a cell is not checked here."""
        model, _, rest = name.partition("/")
        task, _, variant = rest.partition("/")
        return cls(model, task, cast(Variant, variant or "plain"))

    @property
    def name(self) -> str:
        return f"{self.model}/{self.task}" if self.variant == "plain" else "/".join(self)

    @property
    def is_surface(self) -> bool:
        return self.model == SURFACE


class RowKey(NamedTuple):
    """A cell's rows stand in this order: by question, then by rotation, and then by repeat."""

    question: str
    rotation: int = 0
    repeat: int = 0
