"""Several requests to a server at once."""

import queue
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from custody import CustodyError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def keep_each(
    ask: Callable[[Item], Outcome], items: Sequence[Item], keep: Callable[[Outcome], None], most: int
) -> None:
    """A request starts only once an earlier reply is kept. After a failure, only those in flight go on.

    The threads are daemons, and no pool's, so that Ctrl-C does not wait for a server that hangs.
    """
    waiting = list(reversed(items))
    ended: queue.SimpleQueue[Outcome | Exception] = queue.SimpleQueue()
    failures: list[Exception] = []
    in_flight = 0
    while in_flight or (waiting and not failures):
        if waiting and not failures and in_flight < most:
            _start(ask, waiting.pop(), ended)
            in_flight += 1
            continue
        outcome, in_flight = ended.get(), in_flight - 1
        if isinstance(outcome, Exception):
            failures.append(outcome)
            continue
        try:
            keep(outcome)
        except CustodyError as error:
            failures.append(error)
    if failures:
        raise failures[0]


def within(seconds: float, ask: Callable[[Item], Outcome], item: Item) -> Outcome:
    """Raises `TimeoutError` once the time is up, whatever the request is waiting for."""
    ended: queue.SimpleQueue[Outcome | Exception] = queue.SimpleQueue()
    _start(ask, item, ended)
    try:
        outcome = ended.get(timeout=seconds)
    except queue.Empty:
        raise TimeoutError from None
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _start(ask: Callable[[Item], Outcome], item: Item, ended: queue.SimpleQueue[Outcome | Exception]) -> None:
    def request() -> None:
        try:
            ended.put(ask(item))
        except Exception as error:
            ended.put(error)

    threading.Thread(target=request, daemon=True).start()
