"""The tags that models put around their thinking."""

import re

# By the text that opens the thinking, the text that ends it.
_ENDS = {
    **{f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think")},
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
