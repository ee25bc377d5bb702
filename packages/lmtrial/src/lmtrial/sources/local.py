"""A model that runs here, on lmscore's engine."""

import contextlib
import functools
import gc
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import msgspec

from custody import BadInput
from custody.kit import message_of
from lmscore.kit import (
    DEVICES,
    Decoding,
    Device,
    Engine,
    Meter,
    ModelSpec,
    OpenModel,
    Prompt,
    Request,
    RunSpec,
    Sampled,
    chat_hazards,
    checkpoint_sha256,
    load_with_torch,
    open_model,
    require_constrainable,
    require_device,
    thinking_warnings,
    wanted_devices,
)
from lmtrial.core.records import ModelPin
from lmtrial.core.rows import Finish, ResponseRow
from lmtrial.core.trial import ModelTable
from lmtrial.sources.askable import require_askable, require_thinking_open
from lmtrial.sources.close_calls import CloseCalls, Start
from lmtrial.sources.generation_config import decoding_notes
from lmtrial.sources.likelihoods import AnyEngine, Likelihoods
from lmtrial.sources.request_tokens import request_prompts
from lmtrial.sources.responses import cut_response
from lmtrial.sources.source import Answered, CellWork, Inspection
from lmtrial.tasks.prompts import Call
from lmtrial.tasks.refusals import advice_as_keys, as_keys, summarised

T = TypeVar("T")
# Parts are handed to the engine together until they have so many rows, or so many tokens in their prompts.
_STREAM_ROWS, _STREAM_TOKENS = 8192, 1 << 23
_FINISHES: dict[str, Finish] = {"stop": "stop", "eos": "eos", "max_new": "cap", "context_limit": "cap"}
_HAZARDS = {
    "templated": "is already in the chat template's form, and would be wrapped in it again",
    "control_token": "holds one of the model's control tokens, which would not be read as text",
}


@dataclass(frozen=True)
class Machine:
    """How local models are run here. `moved` gives the new place of a path or a URL that the trial names.

    `vllm` is that program, if it is not the one on the PATH.
    """

    device: str | None = None
    moved: Mapping[str, str] = field(default_factory=dict)
    load: Callable[[OpenModel, Sequence[Device]], Engine] = load_with_torch
    vllm: str | None = None


def model_paths(table: ModelTable) -> dict[str, str]:
    places = {"model": table.path, "ckpt": table.ckpt, "tokenizer": table.tokenizer, "adapter": table.adapter}
    return {name: place for name, place in places.items() if place}


def places_of(folder: Path, table: ModelTable, machine: Machine) -> dict[str, Path]:
    """Where the model's paths lead on this machine."""
    return {
        name: Path(machine.moved[place]) if place in machine.moved else folder / Path(place).expanduser()
        for name, place in model_paths(table).items()
    }


class LocalModel:
    """Its files are hashed when it is made, and its weights load with the first part that it answers."""

    loads_here = True

    def __init__(
        self, folder: Path, table: ModelTable, earlier: ModelPin | None, machine: Machine, stack: contextlib.ExitStack
    ) -> None:
        """A model on the hub stays at the commit of its `earlier` pin."""
        if table.id and (table.id.startswith((".", "~", os.sep)) or (folder / table.id).is_dir()):
            raise BadInput(f"`id` names a model on the hub. For a folder, write path = {table.id!r}.")
        spec = ModelSpec(id=table.id, revision=table.revision)
        if table.id and earlier:
            spec = ModelSpec(id=table.id, revision=earlier.revision, sha256=earlier.files)
        eos = table.eos if isinstance(table.eos, tuple) else (table.eos,)
        run = RunSpec(
            dtype=table.dtype, execution=table.execution, add_bos=bool(table.add_bos), chat=table.chat, eos=eos
        )
        with advice_as_keys():
            self._model = open_model(
                spec,
                run,
                places_of(folder, table, machine),
                stack,
                bos_if_expected=table.add_bos is None,
                template_variables=table.template_variables,
                date=table.date,
                loads_here=self.loads_here,
            )
        self._table, self._machine, self._devices = table, machine, wanted_devices(machine.device, DEVICES)
        self._likelihoods = Likelihoods(self._model)
        self._engine: Engine | None = None

    @property
    def pin(self) -> ModelPin:
        table, record = self._table, self._model.record
        return ModelPin(
            kind="local",
            label=table.id or Path(table.path or table.ckpt or "").name,
            revision=record["revision"],
            weights=checkpoint_sha256(record["sha256"]),
            files=record["sha256"],
            settings={
                "dtype": table.dtype,
                "execution": table.execution,
                "chat": table.chat,
                "add_bos": self._model.run.add_bos,
                "eos": record["eos_token_ids"],
                "template_variables": table.template_variables,
                "date": table.date,
                **table.thinking_settings,
            },
        )

    @property
    def warnings(self) -> Sequence[str]:
        """A model with `think_end` is meant to think. Only where it cannot, in a likelihood, is that still noted."""
        found = [as_keys(warning) for warning in self._model.warnings if warning not in self._thinking_warnings]
        remedy = "Or, where it generates, score only what follows its thinking: set `think_end`."
        return found + [f"{as_keys(each)} {remedy}" for each in self._thinking_warnings if not self._table.think_end]

    @functools.cached_property
    def _thinking_warnings(self) -> list[str]:
        return thinking_warnings(chat) if (chat := self._model.tokenizer.chat) else []

    @property
    def control_tokens(self) -> list[str]:
        """The texts that its tokenizer reads as markup, wherever they stand."""
        added = self._model.tokenizer.vocabulary.get_added_tokens_decoder().values()
        template = (self._model.tokenizer.chat or {"template": ""})["template"]
        return [
            token.content for token in added if token.content.strip() and (token.special or token.content in template)
        ]

    def inspect(self, cell: CellWork) -> Inspection:
        if cell.task.table.is_constrained and cell.task.pin.json_schema is not None:
            require_constrainable(self._model.tokenizer, cell.task.pin.json_schema)
        require_askable(cell, self._table)
        refused: list[str] = self._hazards(cell) if self._table.chat and not cell.task.table.text else []
        if not cell.task.kind.asks_responses:
            found = self._likelihoods.inspect(cell, refused)
            unmet = self._thinking_warnings if self._table.think_end and not cell.task.table.text else []
            return replace(
                found, notes=[*found.notes, *(f"Nothing is generated here, and {as_keys(it)}" for it in unmet)]
            )
        lengths: list[int] = []
        for part in cell.pin.parts:
            prompts = self._tokenized(cell, [call for call in cell.calls[part] if not call.repeat], refused)
            lengths += (len(prompt.token_ids) for prompt in prompts)
        if refused:
            raise summarised(refused)
        (first,) = self._tokenized(cell, cell.calls[:1], refused)
        require_thinking_open(first.text, self._table)
        notes = list(decoding_notes(cell.task.table, self._model.files.json("generation_config.json")))
        return Inspection(first.text, (), sum(lengths), max(lengths), notes)

    def require_ready(self) -> None:
        if "cpu" not in self._devices:
            require_device(self._devices)

    def answer(self, cell: CellWork, index: int, advance: Callable[[float], None]) -> Answered:
        return self.answer_calls(cell, cell.calls_of(index), advance)

    def answer_parts(
        self, cell: CellWork, indexes: Sequence[int], advance: Callable[[float], None]
    ) -> Iterator[tuple[int, Answered]]:
        """Each of these parts as soon as it is whole. Many share the engine's batch, so that it stays full."""
        for place, answered in self.answer_batches(cell, [cell.calls_of(index) for index in indexes], advance):
            together = () if self._table.dtype == "float32" else tuple(indexes[at] for at in answered.together)
            yield indexes[place], replace(answered, together=together)

    def answer_calls(self, cell: CellWork, calls: Sequence[Call], advance: Callable[[float], None]) -> Answered:
        ((_, answered),) = self.answer_batches(cell, [calls], advance)
        return replace(answered, together=())

    def answer_batches(
        self, cell: CellWork, batches: Sequence[Sequence[Call]], advance: Callable[[float], None]
    ) -> Iterator[tuple[int, Answered]]:
        """As `answer_parts`, for any calls. The batches are named by their places in the list."""
        if not cell.task.kind.asks_responses:
            yield from ((place, self._scored(cell, calls, advance)) for place, calls in enumerate(batches))
            return
        parts: dict[int, list[Request]] = {}
        rows = tokens = 0
        for place, calls in enumerate(batches):
            parts[place] = self._requests(cell, calls)
            rows, tokens = rows + len(calls), tokens + sum(len(request.prompt) for request in parts[place])
            if rows >= _STREAM_ROWS or tokens >= _STREAM_TOKENS or place == len(batches) - 1:
                places = tuple(parts)
                for at, sampled in self._stream(cell, list(parts.values()), advance):
                    responses = [self._row(cell, *each) for each in zip(batches[places[at]], sampled, strict=True)]
                    yield places[at], Answered(responses, self._about(), sampled, places)
                parts, rows, tokens = {}, 0, 0

    def close_calls(
        self, cell: CellWork, differing: Sequence[tuple[Call, ResponseRow, Sampled]], tolerance: float, *, lenient: bool
    ) -> list[float]:
        """For calls whose stored row is not the one that was made again: see `CloseCalls.differences`."""

        def again(starts: Mapping[int, Start]) -> list[tuple[ResponseRow, Sampled]]:
            if not (calls := [differing[place][0] for place in starts]):
                return []
            requests = zip(self._requests(cell, calls), starts.values(), strict=True)
            forced = [replace(request, forced=tuple(enumerate(start))) for request, start in requests]
            ((_, sampled),) = self._stream(cell, [forced], lambda done: None)
            return [(self._row(cell, call, each), each) for call, each in zip(calls, sampled, strict=True)]

        check = CloseCalls(self._model.tokenizer, cell.task.table.stops, tolerance, lenient, self._table.think_end)
        return check.differences([row for _, row, _ in differing], [each for _, _, each in differing], again)

    def release(self) -> None:
        if self._engine:
            self._engine = None
            gc.collect()

    def _about(self) -> dict[str, str]:
        engine = self._own_engine()
        return {"device": engine.device, "device_name": engine.device_name}

    def _scored(self, cell: CellWork, calls: Sequence[Call], advance: Callable[[float], None]) -> Answered:
        rows, margins = self._likelihoods.answer(self._loaded(), cell, calls, advance)
        return Answered(rows, self._about(), margins=margins)

    def _requests(self, cell: CellWork, calls: Sequence[Call]) -> list[Request]:
        """The repeats of a question are tokenized once."""
        refused: list[str] = []
        distinct = {(call.id, call.rotation): call for call in calls}
        prompts = self._tokenized(cell, list(distinct.values()), refused)
        if refused:
            raise summarised(refused)
        tokens = {key: prompt.token_ids for key, prompt in zip(distinct, prompts, strict=True)}
        return [Request(tokens[call.id, call.rotation], call.seed or 0) for call in calls]

    def _stream(
        self, cell: CellWork, parts: Sequence[Sequence[Request]], advance: Callable[[float], None]
    ) -> Iterator[tuple[int, list[Sampled]]]:
        task = cell.task.table
        decoding = Decoding(
            task.max_tokens,
            schema=cell.task.pin.json_schema if task.is_constrained else None,
            spaced=not task.is_compact,
            stop=task.stops,
            think_end=self._table.think_end,
            sampling=task.sampling,
        )
        return self._loaded().stream(parts, decoding, Meter(advance=advance))

    def _row(self, cell: CellWork, call: Call, sampled: Sampled) -> ResponseRow:
        whole = ResponseRow.of(call.key, self._model.tokenizer.text(sampled.decoded), _FINISHES[sampled.stop_reason])
        row = cut_response(whole, cell.task.table.stops, think_end=self._table.think_end)
        return msgspec.structs.replace(row, tokens=len(sampled.token_ids))

    def _loaded(self) -> AnyEngine:
        return self._own_engine()

    def _own_engine(self) -> Engine:
        if self._engine is None:
            with advice_as_keys():
                self._engine = self._machine.load(self._model, self._devices)
            if self._model.record["backend"] == "transformers":  # it opens the files again, by name
                self._model.files.hash_again()
        return self._engine

    def _tokenized(self, cell: CellWork, calls: Sequence[Call], refused: list[str]) -> list[Prompt]:
        """The prompts of a generation task. What the tokenizer refuses is added to `refused`."""
        tokenizer, task, chat = self._model.tokenizer, cell.task.table, self._table.chat
        where = [f"question {call.id}" for call in calls]
        if task.lm_eval:
            found = request_prompts(tokenizer, calls)
        else:
            found = tokenizer.prompts([call.turns() if chat else call.plain() for call in calls], where=where)
        kept = [place for place, prompt in enumerate(found) if isinstance(prompt, Prompt)]
        prompts = _accepted(found, refused)
        for place, prompt in zip(kept, prompts, strict=True):
            if (room := tokenizer.context_length - len(prompt.token_ids)) < task.max_tokens:
                refused.append(
                    f"{where[place]}: its {len(prompt.token_ids):,} tokens leave {room:,} of the model's context, and "
                    f"`max_tokens` is {task.max_tokens:,}. Nothing is ever truncated: lower that, or `shots`."
                )
        return prompts

    def _hazards(self, cell: CellWork) -> list[str]:
        texts = {text: call.id for call in cell.calls for text in (call.system, call.text, *call.choices)}
        texts |= {text: call.id for call in cell.calls for text in call.contexts}
        texts |= {text: call.id for call in cell.calls for _, text in call.history}
        for opening in dict.fromkeys(call.opening for call in cell.calls):
            texts |= dict.fromkeys([opening.preamble, *(text for shot in opening.shots for text in shot)], "")
        return [
            f"{f'question {name}' if name else 'a shot or the preamble'} {_HAZARDS[hazard]}. "
            f'If that is meant, set allow = ["{hazard}"] in its task; or else `chat = false`.'
            for text, name in texts.items()
            for hazard in chat_hazards(text, self._model.tokenizer)
            if hazard not in cell.task.table.allow
        ]


def _accepted(outcomes: Sequence[T | BadInput], refused: list[str]) -> list[T]:
    refused += (as_keys(message_of(each)) for each in outcomes if isinstance(each, BadInput))
    return [each for each in outcomes if not isinstance(each, BadInput)]
