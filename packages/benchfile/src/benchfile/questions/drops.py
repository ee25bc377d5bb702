"""Why a row gives no question. Results store these reasons, so their spelling never changes."""

from collections.abc import Sequence
from dataclasses import dataclass

TOO_FEW = "too_few_options"
NOT_CONSECUTIVE = "letters_not_consecutive"
NO_SINGLE_KEY = "key_matches_no_single_option"
IDENTICAL = "identical_options"
EMPTY_OPTION = "empty_option"
SEVERAL_KEYS = "several_keys"


@dataclass(frozen=True, slots=True)
class DroppedRow:
    """A row that gave no question, named by its id and its place, such as `line 7`, and never by its text."""

    id: str
    reason: str
    place: str


def drop_reason(texts: Sequence[str], keyed: Sequence[int], *, consecutive: bool = True) -> str | None:
    """The first of O2's four reasons that applies. `keyed` holds the positions that the key matches."""
    if len(texts) < 2:
        return TOO_FEW
    if not consecutive:
        return NOT_CONSECUTIVE
    if len(keyed) != 1:
        return NO_SINGLE_KEY
    return IDENTICAL if len(set(texts)) < len(texts) else None
