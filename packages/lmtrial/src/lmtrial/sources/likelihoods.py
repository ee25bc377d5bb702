"""What a local model is asked without generating: the likelihoods of options, of a target, or of whole documents."""

import functools
import itertools
import math
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from custody import BadInput
from custody.kit import message_of
from lmscore.kit import (
    Engine,
    Meter,
    OpenModel,
    Pair,
    Prompt,
    Tokenizer,
    answer_indent,
    document_tokens,
    first_choices,
    from_the_start,
    score_documents,
)
from lmtrial.core.rows import AnswerRow, ChoiceRow, TargetRow, TextRow
from lmtrial.sources.request_tokens import request_pairs
from lmtrial.sources.source import CellWork, Inspection
from lmtrial.sources.vllm.engine import VllmEngine
from lmtrial.tasks.prompts import Call
from lmtrial.tasks.refusals import as_keys, summarised

AnyEngine = Engine | VllmEngine
Advance = Callable[[float], None]
_SHOWN_CHARACTERS = 2000  # of a task's first document
_LONGEST_USUAL_WINDOW = 1 << 19  # a model that declares no limit has a nominal one above this


@dataclass(frozen=True)
class _Tokenized:
    """A call's first prompt, and a pair for each of its choices."""

    prompt: Prompt
    pairs: list[Pair]


class Likelihoods:
    def __init__(self, model: OpenModel) -> None:
        self._model, chat = model, model.tokenizer.chat
        self._indent = answer_indent(chat) if chat else None

    def inspect(self, cell: CellWork, refused: list[str]) -> Inspection:
        """`refused` holds what the caller has found already."""
        if cell.task.kind.row is TextRow:
            return self._inspect_documents(cell)
        lengths: list[int] = []
        for part in cell.pin.parts:
            lengths += (len(each.prompt.token_ids) for each in self._tokenized(cell, cell.calls[part], refused))
        if refused:
            raise summarised(refused)
        (first,), branches = self._tokenized(cell, cell.calls[:1], refused), cell.calls[0].branches()
        notes = [f"Its next option has a context of its own: {each.text[-200:]!r}" for each in branches[1:2]]
        return Inspection(first.prompt.text, self._choices(branches[0]), sum(lengths), max(lengths), notes)

    def answer(
        self, engine: AnyEngine, cell: CellWork, calls: Sequence[Call], advance: Advance
    ) -> tuple[Sequence[AnswerRow], list[float]]:
        """The rows, and for each target how far a log-likelihood must move to change its mark."""
        if cell.task.kind.row is TextRow:
            scores = score_documents(engine, self._documents(cell, calls), self._window(cell), advance)
            return [TextRow(call.id, it.log_likelihood, it.tokens) for call, it in zip(calls, scores, strict=True)], []
        refused: list[str] = []
        tokenized = self._tokenized(cell, calls, refused)
        if refused:
            raise summarised(refused)
        pairs = [pair for each in tokenized for pair in each.pairs]
        if cell.task.kind.row is TargetRow:
            found = (
                engine.first_choices(pairs) if isinstance(engine, VllmEngine) else first_choices(engine, pairs, Meter())
            )
            advance(len(calls))
            return [
                TargetRow(call.id, each.log_likelihood, len(pair.candidate), each.is_likeliest)
                for call, pair, each in zip(calls, pairs, found, strict=True)
            ], [each.margin for each in found]
        values = iter(engine.likelihoods(pairs, Meter(advance=lambda done: advance(done * len(calls) / len(pairs)))))
        return [
            ChoiceRow(
                call.id,
                call.rotation,
                [math.fsum(next(values)) for _ in each.pairs],
                call.characters,
                [len(pair.candidate) for pair in each.pairs],
            )
            for call, each in zip(calls, tokenized, strict=True)
        ], []

    def _tokenized(self, cell: CellWork, calls: Sequence[Call], refused: list[str]) -> list[_Tokenized]:
        """What the tokenizer refuses is left out, and added to `refused`."""
        by_call = [call.branches() for call in calls]
        branches = [branch for own in by_call for branch in own]
        is_empty = [self._indent is None and not branch.plain() for branch in branches]
        empty = [branch for branch, each in zip(branches, is_empty, strict=True) if each]
        others = [branch for branch, each in zip(branches, is_empty, strict=True) if not each]
        after_nothing = self._branches(self._from_the_start, empty) if empty else iter(())
        if cell.task.table.lm_eval:
            cut = request_pairs(self._model.tokenizer, others, allow_boundary="boundary" in cell.task.table.allow)
            after_prompt = iter([each if isinstance(each, BadInput) else _Tokenized(*each) for each in cut])
        else:
            after_prompt = self._branches(self._model.tokenizer, others)
        outcomes = iter([next(after_nothing if each else after_prompt) for each in is_empty])
        found = []
        for own in by_call:
            parts = [next(outcomes) for _ in own]
            refused += [as_keys(message_of(each)) for each in parts if isinstance(each, BadInput)][:1]
            if len(kept := [each for each in parts if isinstance(each, _Tokenized)]) == len(own):
                found.append(_Tokenized(kept[0].prompt, [pair for each in kept for pair in each.pairs]))
        return found

    def _branches(self, tokenizer: Tokenizer, calls: Sequence[Call]) -> Iterator[_Tokenized | BadInput]:
        where = [f"question {call.id}" for call in calls]
        prompts = tokenizer.prompts([call.turns() if tokenizer.chat else call.plain() for call in calls], where=where)
        kept = {place: prompt for place, prompt in enumerate(prompts) if isinstance(prompt, Prompt)}
        texts = [self._choices(calls[place]) for place in kept]
        candidates = iter(tokenizer.continuations(list(kept.values()), texts, where=[where[place] for place in kept]))
        for prompt in prompts:
            if isinstance(prompt, BadInput):
                yield prompt
            elif isinstance(own := next(candidates), BadInput):
                yield own
            else:
                yield _Tokenized(prompt, [Pair(prompt.token_ids, each) for each in own])

    def _choices(self, call: Call) -> Sequence[str]:
        return call.choices if self._indent is None else call.chat_choices(self._indent)

    @functools.cached_property
    def _from_the_start(self) -> Tokenizer:
        return from_the_start(self._model)

    def _documents(self, cell: CellWork, calls: Sequence[Call]) -> Iterator[Sequence[int]]:
        bos = self._scored_bos(cell)
        for call in calls:
            tokens = document_tokens(self._from_the_start, call.text, where=f"document {call.id}")
            yield tokens if bos in (None, tokens[1]) else array("i", itertools.chain([tokens[0], bos or 0], tokens[1:]))

    def _scored_bos(self, cell: CellWork) -> int | None:
        """lm-eval starts a document from the BOS, and then also scores the one that the tokenizer adds."""
        return self._model.tokenizer.bos_id if cell.task.table.lm_eval else None

    def _window(self, cell: CellWork) -> int:
        window, context = cell.task.table.window, self._model.tokenizer.context_length
        if window is None and context > _LONGEST_USUAL_WINDOW:
            raise BadInput("the model's context has no useful limit, so the task needs one: set `window`, as to 2048")
        if window and window > context:
            raise BadInput(f"`window` is {window:,}, and the model's context holds {context:,} tokens: lower it")
        return window or context

    def _inspect_documents(self, cell: CellWork) -> Inspection:
        window, lengths = self._window(cell), [len(tokens) - 1 for tokens in self._documents(cell, cell.calls)]
        start = self._from_the_start.text([self._from_the_start.bos_id or 0])
        note = (
            f"Each document starts from {start}, with no chat template. They take "
            f"{sum(-(-length // window) for length in lengths):,} windows of up to {window:,} tokens."
        )
        if self._scored_bos(cell) is not None:
            note += " As in lm-eval, the model's own BOS follows that start, and is scored."
        return Inspection(cell.calls[0].text[:_SHOWN_CHARACTERS], (), sum(lengths), max(lengths), [note])
