"""How large a table may be. Past any of these, it is refused before the work that it would cost."""

from custody import BadInput
from custody.kit import MIB

MAX_BYTES = 512 * MIB
MAX_ROWS = 500_000
MAX_COLUMNS = 1_000
MAX_VALUES = 25_000_000
MAX_DEPTH = 32


class TooManyRows(BadInput):
    """The table has more rows than its reader was allowed."""


def require_at_most(count: int, limit: int, unit: str, *, source: str) -> None:
    if count > limit:
        raise BadInput(f"{source} has more than {limit:,} {unit}, which is the limit")
