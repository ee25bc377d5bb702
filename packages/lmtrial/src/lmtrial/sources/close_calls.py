"""Whether close calls explain why a response that was made again differs from the stored one.

That a response has a close call somewhere proves nothing, since a long one nearly always has. The other side of the
call must lead to the stored text. So that side is forced, and the rest of the response is made again from there.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from lmscore.kit import Sampled, Tokenizer
from lmtrial.core.rows import ResponseRow

_TRIES = 8  # for each response
_BROKEN = "\N{REPLACEMENT CHARACTER}"  # what a part of a character decodes to

Start = tuple[int, ...]  # the tokens with which a response is forced to begin
Again = Callable[[Mapping[int, Start]], Sequence[tuple[ResponseRow, Sampled]]]


@dataclass(frozen=True)
class CloseCalls:
    """A call is close if its margin is within the `tolerance`.

    Where rounding is coarse, close calls come too often to follow them all. A `lenient` check is content with a
    response that leaves the stored text at close calls alone, as far as it was followed.
    """

    tokenizer: Tokenizer
    stops: Sequence[str]
    tolerance: float
    lenient: bool
    think_end: str | None = None

    def differences(self, stored: Sequence[ResponseRow], made: Sequence[Sampled], again: Again) -> list[float]:
        """For each stored row, the largest margin on the way to it; infinity if close calls do not lead there.

        `again` makes the responses at some places once more, each from a forced start.
        """
        found = [math.inf] * len(stored)
        ways: dict[int, list[tuple[Start, float]]] = {place: [] for place in range(len(stored))}
        latest = {place: (sampled, 0, 0.0) for place, sampled in enumerate(made)}
        for tries in range(_TRIES + 1):
            tried = {}
            for place, (sampled, forced, largest) in latest.items():
                turns, untraced = self._turns(stored[place], sampled, forced)
                ways[place] += ((start, max(largest, margin)) for start, margin in turns)
                if self.lenient and untraced <= self.tolerance:
                    found[place] = max(largest, untraced)
                elif ways[place] and tries < _TRIES:
                    tried[place] = ways[place].pop()
                elif ways[place] and self.lenient:
                    found[place] = ways[place][-1][1]
            latest, starts = {}, {place: start for place, (start, _) in tried.items()}
            for (place, (start, largest)), (row, sampled) in zip(tried.items(), again(starts), strict=True):
                if is_same_response(stored[place], row):
                    found[place] = largest
                else:
                    latest[place] = (sampled, len(start), largest)
        return found

    def _turns(self, stored: ResponseRow, sampled: Sampled, forced: int) -> tuple[list[tuple[Start, float]], float]:
        """The starts that take a close call's other side and agree with the stored text, each with its margin.

        Also the margin of a close call at which the stored text goes on with neither side; or infinity.
        """
        tokens, turns = sampled.token_ids, []
        for at in self._close(sampled, forced):
            if not self._agrees(stored, tokens[:at]):
                break
            if sampled.rivals and self._agrees(stored, start := (*tokens[:at], sampled.rivals[at])):
                turns.append((start, sampled.margins[at]))
            elif not self._agrees(stored, tokens[: at + 1]):
                return turns, sampled.margins[at]
        return turns, math.inf

    def _close(self, sampled: Sampled, first: int) -> Iterator[int]:
        return (at for at, margin in enumerate(sampled.margins) if at >= first and margin <= self.tolerance)

    def _agrees(self, stored: ResponseRow, tokens: Start) -> bool:
        """Whether a response that begins with these tokens can be the stored one."""
        whole = stored.response or ""
        if stored.thinking is not None:
            whole = stored.thinking + ("" if stored.finish == "in_thinking" else f"{self.think_end}{whole}")
        if tokens and tokens[-1] in self.tokenizer.eos_ids:
            return stored.finish in ("eos", "in_thinking") and self.tokenizer.text(tokens[:-1]) == whole
        text = self.tokenizer.text(tokens).rstrip(_BROKEN)
        if stored.finish != "stop":
            return whole.startswith(text)
        return any((whole + stop).startswith(text) or text.startswith(whole + stop) for stop in self.stops)


def is_same_response(stored: ResponseRow, again: ResponseRow) -> bool:
    """A count that the stored row lacks, as those of earlier versions do, is not compared."""
    return all(getattr(stored, field) in (None, getattr(again, field)) for field in stored.__struct_fields__)
