"""A model that is pinned and tokenized like any local one, and whose weights run on a vLLM of the run's own."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import msgspec

from custody import BadInput, RunFailed
from custody.kit import sha256_json
from lmscore.kit import OpenModel, Sampled
from lmtrial.core.records import ModelPin
from lmtrial.core.rows import ResponseRow, TargetRow, TextRow
from lmtrial.core.trial import ModelTable, TaskTable
from lmtrial.sources.close_calls import is_same_response
from lmtrial.sources.likelihoods import Likelihoods
from lmtrial.sources.local import LocalModel, Machine, places_of
from lmtrial.sources.source import Answered, CellWork, Inspection
from lmtrial.sources.vllm.adapter import WEIGHTS, open_adapter
from lmtrial.sources.vllm.arguments import arithmetic, read_flags
from lmtrial.sources.vllm.child import find_program
from lmtrial.sources.vllm.engine import VllmEngine
from lmtrial.sources.vllm.launch import ADAPTER, Launch
from lmtrial.sources.vllm.limits import position_warnings, require_positions_chosen, require_temperature_kept
from lmtrial.tasks.kinds.catalog import kind_of
from lmtrial.tasks.prompts import Call

_PARTS_AT_ONCE = 32  # of likelihoods: a part has 16 rows or more, which is too few to keep a GPU busy


class VllmModel(LocalModel):
    """vLLM starts with the first part that is asked for, and ends with `release`, or else with the `stack`."""

    loads_here = False

    def __init__(
        self,
        folder: Path,
        table: ModelTable,
        earlier: ModelPin | None,
        machine: Machine,
        stack: contextlib.ExitStack,
        tasks: Iterable[TaskTable],
    ) -> None:
        flags = read_flags([str(word) for word in table.engine_args])
        super().__init__(folder, table, earlier, machine, stack)
        if length := flags.get("--max-model-len"):
            self._model = _with_context(self._model, int(length))
            self._likelihoods = Likelihoods(self._model)
        adapter = open_adapter(places_of(folder, table, machine)[ADAPTER], stack) if table.adapter else None
        fills_context = any(kind_of(task).row in (TextRow, TargetRow) for task in tasks)
        require_positions_chosen(self._model, has_length=length is not None, fills_context=fills_context)
        self._launch = Launch(self._model, adapter, flags, fills_context)
        self._running = stack.enter_context(contextlib.ExitStack())
        self._started: tuple[VllmEngine, dict[str, str]] | None = None

    @property
    def pin(self) -> ModelPin:
        pin, adapter = super().pin, self._launch.adapter
        settings = {name: value for name, value in pin.settings.items() if name != "execution"}
        settings |= {"engine": "vllm", "engine_args": arithmetic(self._launch.flags)}
        if adapter is None:
            return msgspec.structs.replace(pin, settings=settings)
        return msgspec.structs.replace(
            pin,
            weights=sha256_json([pin.weights, adapter.files.hashes[WEIGHTS]]),
            files=pin.files | {f"{ADAPTER}/{name}": digest for name, digest in adapter.files.hashes.items()},
            settings=settings,
        )

    @property
    def warnings(self) -> Sequence[str]:
        adapter = self._launch.adapter
        found = [
            *super().warnings,
            *position_warnings(self._model),
            *(adapter.warnings(self._model) if adapter else ()),
        ]
        if self._table.dtype == "float32" and self._model.files.json("config.json").get("quantization_config"):
            found.append('its weights are quantized, which vLLM seldom runs in float32: set dtype = "float16"')
        return found

    def inspect(self, cell: CellWork) -> Inspection:
        require_temperature_kept(cell.task.table.sampling)
        return super().inspect(cell)

    def require_ready(self) -> None:
        find_program(self._machine.vllm)

    def answer_batches(
        self, cell: CellWork, batches: Sequence[Sequence[Call]], advance: Callable[[float], None]
    ) -> Iterator[tuple[int, Answered]]:
        """No batch of vLLM's can be made again, so no part names those that it ran together with."""
        answer = super().answer_batches if cell.task.kind.asks_responses else self._scored_together
        try:
            for place, answered in answer(cell, batches, advance):
                self._launch.require_untouched()
                yield place, dataclasses.replace(answered, together=())
        except RunFailed as error:
            raise RunFailed(
                f"{cell.name}: {error}\n  Finished parts are kept, and the same command goes on from them."
            ) from None

    def close_calls(
        self, cell: CellWork, differing: Sequence[tuple[Call, ResponseRow, Sampled]], tolerance: float, *, lenient: bool
    ) -> list[float]:
        """The responses are made once more, now with their margins. One under a schema cannot be led another way."""
        engine = self._loaded()
        engine.with_margins = True
        try:
            again = self.answer_calls(cell, [call for call, _, _ in differing], lambda done: None)
            still = {
                place: (call, stored, again.sampled[place])
                for place, (call, stored, _) in enumerate(differing)
                if not is_same_response(stored, self._row(cell, call, again.sampled[place]))
            }
            lenient = lenient or cell.task.table.is_constrained
            margins = super().close_calls(cell, list(still.values()), tolerance, lenient=lenient)
        finally:
            engine.with_margins = False
        found = dict(zip(still, margins, strict=True))
        return [found.get(place, 0.0) for place in range(len(differing))]

    def release(self) -> None:
        if self._started:
            self._started = None
            self._running.close()
            self._launch.hash_again()

    def _scored_together(
        self, cell: CellWork, batches: Sequence[Sequence[Call]], advance: Callable[[float], None]
    ) -> Iterator[tuple[int, Answered]]:
        if batches:
            self._loaded()  # in this thread, where Ctrl-C arrives
        pool = ThreadPoolExecutor(_PARTS_AT_ONCE)
        try:
            places = {pool.submit(self._scored, cell, calls, advance): place for place, calls in enumerate(batches)}
            yield from ((places[done], done.result()) for done in as_completed(places))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _about(self) -> dict[str, str]:
        return self._server()[1]

    def _loaded(self) -> VllmEngine:
        return self._server()[0]

    def _server(self) -> tuple[VllmEngine, dict[str, str]]:
        if self._started is None:
            self._started = self._running.enter_context(self._launch.started(find_program(self._machine.vllm)))
        return self._started


def _with_context(model: OpenModel, length: int) -> OpenModel:
    if length > model.tokenizer.context_length:
        raise BadInput(
            f"in `engine_args`, --max-model-len is {length:,}, and the model's context holds "
            f"{model.tokenizer.context_length:,} tokens: lower it"
        )
    return dataclasses.replace(model, tokenizer=dataclasses.replace(model.tokenizer, context_length=length))
