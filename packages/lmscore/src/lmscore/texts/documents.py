"""The log-likelihood of whole documents, in windows cut as lm-eval cuts them, so that each token is scored once."""

import dataclasses
import itertools
import math
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from custody import BadInput
from lmscore.engine.calls import Meter, Pair, Tokens
from lmscore.models.declared import read_declared
from lmscore.models.opened import OpenModel
from lmscore.models.tokenizer import Tokenizer

_BATCH_TOKENS = 8192  # of windows that the engine holds at one time, so that memory does not grow with a document


class Scoring(Protocol):
    """All that documents need of an engine."""

    def likelihoods(self, pairs: Sequence[Pair], meter: Meter) -> list[tuple[float, ...]]: ...


@dataclass(frozen=True, slots=True)
class DocumentScore:
    log_likelihood: float
    tokens: int


def from_the_start(model: OpenModel) -> Tokenizer:
    """The model's tokenizer for a text that nothing precedes. Its empty prompt is the BOS, or else the EOS.

    As in lm-eval, these are the tokenizer's own, and not those of config.json, which differ in Qwen's models.
    """
    tokenizer = model.tokenizer
    named = read_declared(model.files, tokenizer.vocabulary).named
    known = (tokenizer.vocabulary.token_to_id(named[key]) for key in ("bos_token", "eos_token") if key in named)
    own = [*known, tokenizer.bos_id, tokenizer.eos_ids[0]]
    return dataclasses.replace(tokenizer, bos_id=next(token for token in own if token is not None), chat=None)


def document_tokens(tokenizer: Tokenizer, text: str, *, where: str) -> Tokens:
    """The start token of a tokenizer `from_the_start`, and then the document's tokens, at four bytes each."""
    if not text:
        raise BadInput(f"{where}: the document is empty")
    tokens = array("i", [tokenizer.bos_id or 0])
    for stretch in tokenizer.stretches(text, where=where):
        tokens.extend(stretch)
    return tokens


def windows(tokens: Tokens, window: int) -> Iterator[Pair]:
    """Each window feeds at most `window` tokens. The last one reaches back to be as long as the others."""
    for first in range(1, len(tokens), window):
        end = min(first + window, len(tokens))
        yield Pair(list(tokens[max(end - window - 1, 0) : first]), list(tokens[first:end]))


def score_documents(
    engine: Scoring, documents: Iterable[Tokens], window: int, advance: Callable[[float], None] = lambda share: None
) -> list[DocumentScore]:
    """`documents` are as `document_tokens` gives them. `advance` is told of the documents done, in fractions."""
    counts: list[int] = []
    totals: list[list[float]] = []

    def all_windows() -> Iterator[tuple[int, Pair]]:
        for number, tokens in enumerate(documents):
            counts.append(len(tokens) - 1)
            totals.append([])
            yield from zip(itertools.repeat(number), windows(tokens, window))

    for batch in _batches(all_windows()):
        for (number, _), values in zip(batch, engine.likelihoods([pair for _, pair in batch], Meter()), strict=True):
            totals[number].append(math.fsum(values))
            advance(len(values) / counts[number])
    return [DocumentScore(math.fsum(own), count) for own, count in zip(totals, counts, strict=True)]


def _batches(numbered: Iterable[tuple[int, Pair]]) -> Iterator[Sequence[tuple[int, Pair]]]:
    batch, size = [], 0
    for number, pair in numbered:
        batch.append((number, pair))
        size += len(pair.prompt) + len(pair.candidate)
        if size >= _BATCH_TOKENS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
