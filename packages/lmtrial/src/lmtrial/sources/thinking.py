"""Warnings, so that a model's thinking is not taken for its answer unawares."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from lmtrial.core.rows import AnswerRow, ResponseRow
from lmtrial.core.thinking import think_end_in


def _thinking_warning(rows: Iterable[AnswerRow]) -> str | None:
    ends = Counter(think_end_in(row.response) for row in rows if isinstance(row, ResponseRow) and row.response)
    del ends[None]
    if not ends:
        return None
    return (
        f"has a thinking tag in {ends.total():,} of its responses, so stop strings and the rule acted on its thinking "
        f'too, and an abandoned guess may have counted. Give the model think_end = "{ends.most_common(1)[0][0]}".'
    )


def thinking_cautions(think_end: str | None, rows: Sequence[AnswerRow]) -> Iterator[str]:
    """Thinking that was taken for an answer, or a `think_end` that never came. Each follows the name of the cell."""
    if think_end is None:
        yield from filter(None, [_thinking_warning(rows)])
    elif all(isinstance(row, ResponseRow) and row.finish == "in_thinking" for row in rows):
        yield (
            f"never wrote {think_end}, so every response counts as cut off. If its thinking needs more room, raise "
            "max_tokens. If it does not think, or its server hides the thinking, remove think_end."
        )
