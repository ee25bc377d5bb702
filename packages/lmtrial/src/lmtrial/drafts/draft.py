"""What a user tells `init`, and what it makes of that."""

from dataclasses import dataclass, field
from typing import Any, Literal

from custody.kit import Setting

Form = Literal["question", "continuation", "last_word", "text"]

QUESTION, ANSWER = Setting("question", placeholder="COLUMNS"), Setting("answer", placeholder="COLUMN")
OPTIONS, FIXED_OPTIONS = Setting("options", placeholder="COLUMNS"), Setting("fixed-options", placeholder="TEXTS")
SCORER = Setting("scorer", placeholder="FILE.py:FUNCTION")


@dataclass(frozen=True)
class Told:
    """What the reader's own layout does not cover. Whatever is left out is read off the file, or asked for."""

    question: tuple[str, ...] = ()
    answer: str | None = None
    form: Form | None = None
    scorer: str | None = None


@dataclass
class Draft:
    """`keys` are those of the task's table, and `comments` stand beside them.

    `lettered` is the prompt that would list the options, where `keys` do not. `doubts` are what the user must check,
    and `notes` what they may like to know.
    """

    kind: Literal["choice", "generation", "text"]
    keys: dict[str, Any]
    comments: dict[str, str] = field(default_factory=dict)
    lettered: str | None = None
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def writes(self) -> bool:
        """Whether a model writes a response, and does not only score given texts."""
        return "max_tokens" in self.keys
