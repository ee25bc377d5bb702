"""Guesses at a row's next tokens, from what followed its latest ones before.

A step reads all the weights and a row's whole cache, however few tokens it feeds. So it also feeds the guesses, and
keeps each one that proves to be the model's own choice, with that position's noise if it samples. They change
the cost, and never decide a token.
"""

from collections.abc import Sequence

from lmscore.engine.calls import Tokens

# With few rows a step is bound by memory, and a wrong guess costs little. With many it costs nearly a whole token.
_FEW_ROWS = 8
_REPEATED_IF_FEW, _REPEATED_IF_MANY = 3, 16


class History:
    """A row's tokens as the characters of a string, which Python searches quickly."""

    def __init__(self, tokens: Tokens) -> None:
        self.text = "".join(map(chr, tokens))

    def add(self, token: int) -> None:
        self.text += chr(token)

    def guess(self, repeated: int, most: int) -> list[int]:
        """What followed when the last `repeated` tokens last stood together."""
        at = self.text.rfind(self.text[-repeated:], 0, -1)
        return [] if at < 0 else list(map(ord, (self.text[at + repeated : at + repeated + most] * most)[:most]))


def guesses(histories: Sequence[History], most: Sequence[int]) -> list[list[int]]:
    repeated = _REPEATED_IF_FEW if len(histories) <= _FEW_ROWS else _REPEATED_IF_MANY
    found = [history.guess(repeated, count) for history, count in zip(histories, most, strict=True)]
    # Attention pads every row to the longest guess, which a few guesses among many rows do not repay.
    return found if 2 * sum(map(len, found)) >= len(found) else [[] for _ in found]
