"""The tags that models put around their thinking, so that thinking is not taken for an answer unawares."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from lmtrial.core.rows import AnswerRow, ResponseRow

# By the text that opens the thinking, the text that ends it.
_ENDS = {
    **{f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "reasoning", "seed:think")},
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}
_ANY_TAG = re.compile("|".join(map(re.escape, [*_ENDS, *_ENDS.values()])))


def think_end_in(text: str) -> str | None:
    """The `think_end` that goes with the first known tag in a chat template or a response, if it has one."""
    if not _ANY_TAG.search(text):  # one pass, since most texts have none
        return None
    return next((end for opening, end in _ENDS.items() if opening in text or end in text), None)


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
