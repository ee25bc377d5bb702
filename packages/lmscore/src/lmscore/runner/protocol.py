"""What a protocol gives the runner. The methods stand in the order in which a run calls them."""

import abc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic

from lmscore.engine.calls import Engine, Meter
from lmscore.formats.provenance_v1 import Provenance
from lmscore.formats.study_v1 import S
from lmscore.models.opened import ModelRecord
from lmscore.models.tokenizer import Tokenizer
from lmscore.runner.inputs import Inputs


@dataclass(frozen=True)
class Replay:
    """A result against a new run of its model. `failure` names the first difference beyond the tolerance."""

    calls: int
    differing_calls: int
    largest_difference: float
    where: str | None
    failure: str | None


class Protocol(abc.ABC, Generic[S]):
    """A case is the protocol's own unit of work; a job is a tokenized case, and a record is its raw outcome."""

    package: str
    settings: type[S]  # the `[protocol]` table
    options: type  # a TypedDict of the options of a run
    input_paths: tuple[str, ...]
    record: type  # a TypedDict: the raw part of a result's row
    cases_pin: str  # the input that is equal in results which may stand side by side
    hashes_again: bool
    contract_sha256: str  # of the shipped raw260k study. Stored results go by it, so that file can never change.
    contract_schema: str

    @property
    def name(self) -> str:
        return str(self.settings.__struct_config__.tag)

    @property
    def packages(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(("custody", "lmscore", self.package)))

    @abc.abstractmethod
    def adjusted(self, settings: S, options: Mapping[str, Any]) -> S:
        """The settings under the protocol's own flags."""

    @abc.abstractmethod
    def read_cases(self, settings: S, inputs: Inputs) -> Sequence[Any]:
        """All that comes before the model's files are hashed."""

    @abc.abstractmethod
    def tokenize(self, settings: S, cases: Sequence[Any], tokenizer: Tokenizer) -> Sequence[Any]: ...

    @abc.abstractmethod
    def bind_tokens(self, settings: S, jobs: Sequence[Any], model: ModelRecord, inputs: Inputs) -> None: ...

    @abc.abstractmethod
    def calls(self, jobs: Sequence[Any]) -> int: ...

    @abc.abstractmethod
    def planned_ledger(self, jobs: Sequence[Any], inputs: Inputs) -> Mapping[str, object]: ...

    @abc.abstractmethod
    def execute(self, jobs: Sequence[Any], tokenizer: Tokenizer, engine: Engine, meter: Meter) -> list[Any]: ...

    @abc.abstractmethod
    def derive(self, settings: S, provenance: Provenance, records: Sequence[Any]) -> Mapping[str, object]:
        """`rows`, `summary` and the rest, with no model. Records that contradict the provenance are refused."""

    @abc.abstractmethod
    def recorded_cases(self, records: Sequence[Any]) -> Sequence[Any]: ...

    @abc.abstractmethod
    def replay(
        self,
        stored: Sequence[Any],
        jobs: Sequence[Any],
        tokenizer: Tokenizer,
        engine: Engine,
        meter: Meter,
        tolerance: float,
    ) -> Replay:
        """Run the jobs of the recorded cases again, and hold the stored records to the outcome."""
