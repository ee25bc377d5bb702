"""Whether the text decoded so far holds a stop string, wherever tokens and characters begin and end."""

import functools
from collections.abc import Callable, Sequence

from custody import BadInput
from lmscore.engine.calls import Tokens
from lmscore.models.tokenizer import Tokenizer

_BROKEN = "\N{REPLACEMENT CHARACTER}"  # what a part of a character decodes to
Finder = Callable[[Tokens], bool]


def stop_place(text: str, stop: Sequence[str], after: str | None = None) -> int | None:
    """Where the earliest stop string begins. With `after`, only one that follows that text counts.

    Models put a blank line after their thinking, so whitespace that directly follows `after` stops nothing.
    """
    start = words_start = 0
    if after:
        if after not in text:
            return None
        start = text.index(after) + len(after)
        words_start = len(text) - len(text[start:].lstrip())
    places = (text.find(each, words_start if each.isspace() else start) for each in stop)
    return min((place for place in places if place >= 0), default=None)


def stop_finders(tokenizer: Tokenizer, stop: Sequence[str], think_end: str | None) -> Callable[[], Finder | None]:
    """Makes the finder of each response. With `think_end`, a stop string counts only after the first such text."""
    if think_end is not None and not (isinstance(think_end, str) and think_end):
        raise BadInput("think_end takes the text that ends a model's thinking, such as '</think>'")
    if not stop:
        return lambda: None
    holds_stop = stop_finder(tokenizer, stop, after=think_end)
    if think_end is None:
        return lambda: holds_stop
    holds_end = stop_finder(tokenizer, [think_end])

    def new_finder() -> Finder:
        answering = False

        def holds_stop_in_answer(tokens: Tokens) -> bool:
            nonlocal answering
            answering = answering or holds_end(tokens)  # so a long thought is not decoded again at each stop in it
            return answering and holds_stop(tokens)

        return holds_stop_in_answer

    return new_finder


def stop_finder(tokenizer: Tokenizer, stop: Sequence[str], after: str | None = None) -> Finder:
    """The finder is asked after every token, so it looks only for a stop string that the last one completes."""
    if isinstance(stop, str) or not all(isinstance(each, str) and each for each in stop):
        raise BadInput("stop takes a list of strings, none of them empty")
    reach = max(len(each.encode(errors="replace")) for each in stop) + 2  # in tokens, each of a byte or more
    finals = {each[-1] for each in stop} | {_BROKEN}

    @functools.cache
    def may_complete(token: int) -> bool:
        return not finals.isdisjoint(tokenizer.text([token]) + " ")  # a decoder may put a space before any token

    def holds_stop(tokens: Tokens) -> bool:
        if not may_complete(tokens[-1]):
            return False
        recent = tokenizer.text(tokens[-reach:])
        if _BROKEN not in recent and not any(each in recent for each in stop):
            return False
        return stop_place(tokenizer.text(tokens), stop, after) is not None

    return holds_stop
