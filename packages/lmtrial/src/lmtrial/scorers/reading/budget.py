"""A budget of processor time for a user's regular expression, which may otherwise search one response for years."""

import re
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

from custody import BadInput

T = TypeVar("T")

MOST_SECONDS = 2.0  # that can be saved up, and that are there at the start
SECONDS_A_TEXT = 0.005
SECONDS_A_CHARACTER = 0.000_02  # a hundred times what an ordinary pattern takes


class SearchBudget:
    """Each text adds to the budget, and each search draws on it. So many slow searches end as soon as one stuck one.

    It counts the processor's time, so a busy machine changes nothing. Python lets only its main thread be interrupted.
    """

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self._pattern, self._left = pattern, MOST_SECONDS

    def spend(self, search: Callable[[str], T], text: str) -> T:
        if threading.current_thread() is not threading.main_thread():
            return search(text)
        allowed = min(self._left, MOST_SECONDS) + SECONDS_A_TEXT + SECONDS_A_CHARACTER * len(text)

        def refuse(number: int, frame: FrameType | None) -> None:
            raise BadInput(
                f"`regex` {self._pattern.pattern!r} ran out of its time on the text {text[:60]!r}, of {len(text):,} "
                "characters. The usual cause is a repeat inside a repeat, such as (?:\\w+ ?)+, or a leading .* that is "
                "tried from every character. Write one repeat, such as [\\w ]+, and leave a leading .* out."
            )

        earlier = signal.signal(signal.SIGVTALRM, refuse)
        signal.setitimer(signal.ITIMER_VIRTUAL, allowed)
        try:
            return search(text)
        finally:
            self._left, _ = signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, earlier)
