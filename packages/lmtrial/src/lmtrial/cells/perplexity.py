"""The perplexities that stand beside the score of a text task, or of a task whose target must be the likeliest."""

import math
import sys

from lmtrial.cells.marking import Marked
from lmtrial.core.rows import TargetRow, TextRow


def perplexities(marked: Marked) -> dict[str, float]:
    """By word, byte and token for documents, and by target for targets. One that cannot be counted is left out."""
    rows, asked = [row for row in marked.rows if isinstance(row, TargetRow | TextRow)], marked.layout.asked
    if not rows:
        return {}
    counts = {"target": len(rows)}
    if isinstance(rows[0], TextRow):
        counts = {"word": sum(each.words or 0 for each in asked), "byte": sum(each.bytes or 0 for each in asked)}
        if all(row.tokens for row in rows):
            counts["token"] = sum(row.tokens or 0 for row in rows)
    nats = -math.fsum(row.log_likelihood for row in rows)
    # A text without spaces may be one word, whose perplexity no number can hold.
    exponents = {unit: nats / count for unit, count in counts.items() if nats / count < math.log(sys.float_info.max)}
    return {unit: float(f"{math.exp(exponent):.7g}") for unit, exponent in exponents.items()}
