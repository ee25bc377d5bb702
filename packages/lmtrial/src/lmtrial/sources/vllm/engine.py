"""The calls of lmscore's engine, answered by vLLM, with enough requests in flight to keep it busy."""

import functools
import queue
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from lmscore.kit import Decoding, FirstChoices, Meter, Pair, Request, Sampled, Tokenizer
from lmtrial.sources.vllm.completions import Completions
from lmtrial.sources.vllm.decoding import Responder
from lmtrial.sources.vllm.scoring import first_choices_of, forks, score_by_token, score_fork

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class VllmEngine:
    """Its methods may be called from several threads, which then share the `most_in_flight` requests.

    With `by_token`, it never asks for `prompt_logprobs`, and scores each token of a candidate by a request of its own.
    """

    def __init__(self, server: Completions, tokenizer: Tokenizer, most_in_flight: int, *, by_token: bool) -> None:
        self._by_token = by_token
        self._server, self._tokenizer, self._most_in_flight = server, tokenizer, most_in_flight
        self._pool = ThreadPoolExecutor(most_in_flight)
        self.with_margins = False

    def likelihoods(self, pairs: Sequence[Pair], meter: Meter) -> list[tuple[float, ...]]:
        if self._by_token:
            return self._each(functools.partial(score_by_token, self._server), pairs, lambda _: meter.advance(1))
        asked, found = forks(pairs), dict[int, tuple[float, ...]]()
        score = functools.partial(score_fork, self._server)
        scored = self._each(score, asked, lambda fork: meter.advance(len(fork.places)))
        for fork, values in zip(asked, scored, strict=True):
            found.update(zip(fork.places, values, strict=True))
        return [found[place] for place in range(len(pairs))]

    def first_choices(self, pairs: Sequence[Pair]) -> list[FirstChoices]:
        ask = functools.partial(first_choices_of, self._server, by_token=self._by_token)
        return self._each(ask, pairs, lambda _: None)

    def stream(
        self, parts: Sequence[Sequence[Request]], decoding: Decoding, meter: Meter
    ) -> Iterator[tuple[int, list[Sampled]]]:
        responder = Responder(self._server, self._tokenizer, decoding, with_margins=self.with_margins)
        return self._by_part(responder.respond, parts, lambda _: meter.advance(1))

    def close(self) -> None:
        """Requests in flight end with their server."""
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _each(
        self, ask: Callable[[Item], Outcome], items: Sequence[Item], done: Callable[[Item], None]
    ) -> list[Outcome]:
        return dict(self._by_part(ask, [items], done))[0]

    def _by_part(
        self, ask: Callable[[Item], Outcome], parts: Iterable[Sequence[Item]], done: Callable[[Item], None]
    ) -> Iterator[tuple[int, list[Outcome]]]:
        """Each part as soon as it is whole. The next parts are queued before that, so vLLM never waits for us."""
        waiting = enumerate(parts)
        ended: queue.SimpleQueue[tuple[int, Item, Future[Outcome]]] = queue.SimpleQueue()
        futures: dict[int, list[Future[Outcome]]] = {}
        unanswered: dict[int, int] = {}

        def submit(index: int, item: Item) -> Future[Outcome]:
            future = self._pool.submit(ask, item)
            future.add_done_callback(lambda _: ended.put((index, item, future)))
            return future

        while True:
            while sum(unanswered.values()) < 2 * self._most_in_flight and (started := next(waiting, None)):
                index, part = started
                if not part:
                    yield index, []
                    continue
                futures[index], unanswered[index] = [submit(index, item) for item in part], len(part)
            if not futures:
                return
            index, item, future = ended.get()
            future.result()  # raises the failure of a request at once
            done(item)
            unanswered[index] -= 1
            if not unanswered[index]:
                del unanswered[index]
                yield index, [each.result() for each in futures.pop(index)]
