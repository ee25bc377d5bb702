"""What a protocol gives the runner. The methods stand in the order in which a run calls them."""

import abc
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from lmscore.engine.calls import Engine, Meter
from lmscore.formats.provenance_v1 import Provenance, StoredModel
from lmscore.formats.study_v1 import Pin, S, StudyFile
from lmscore.models.tokenizer import Tokenizer
from lmscore.runner.inputs import Inputs

C = TypeVar("C")  # a case: the protocol's own unit of work
J = TypeVar("J")  # a job: a case as tokens
R = TypeVar("R")  # a record: a job's raw outcome, as a TypedDict


@dataclass(frozen=True)
class Contract:
    """A shipped study whose results have a schema of their own. They go by `sha256`, so its file can never change."""

    study: str
    sha256: str
    schema: str


@dataclass(frozen=True)
class LoadedModel:
    """`tolerance` is the least difference that rounding cannot explain."""

    tokenizer: Tokenizer
    engine: Engine
    meter: Meter
    tolerance: float


@dataclass(frozen=True)
class Replay:
    """A result against a new run of its model. `failure` names the first difference beyond the tolerance."""

    calls: int
    differing_calls: int
    largest_difference: float
    where: str | None
    failure: str | None


def replay_of(calls: int, differences: Mapping[str, float], failures: Sequence[str]) -> Replay:
    """`differences` holds the calls that differ, by name."""
    worst = max(differences, key=differences.__getitem__, default=None)
    return Replay(calls, len(differences), max(differences.values(), default=0.0), worst, next(iter(failures), None))


class StudyProtocol(abc.ABC, Generic[S, C, J, R]):
    package: str
    settings: type[S]  # the `[protocol]` table
    options: type  # a TypedDict of the options of a run
    record: type[R]
    cases_pin: str  # the input that is equal in results which may stand side by side
    input_paths: tuple[str, ...] = ()
    deferred_pins: tuple[str, ...] = ()  # token pins that a shard of many cases leaves to `merge`
    hashes_again = True
    contract: Contract | None = None

    @property
    def name(self) -> str:
        return str(self.settings.__struct_config__.tag)

    @property
    def packages(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(("custody", "lmscore", self.package)))

    def contract_of(self, file: StudyFile | None) -> Contract | None:
        """The contract, if this study file is its own."""
        return self.contract if self.contract and file and file["sha256"] == self.contract.sha256 else None

    def adjusted(self, settings: S, options: Mapping[str, Any]) -> S:
        """The settings under the protocol's own flags."""
        return settings

    @abc.abstractmethod
    def read_cases(self, settings: S, inputs: Inputs) -> Sequence[C]:
        """All that comes before the model's files are hashed."""

    def is_slow_to_tokenize(self, cases: Sequence[C]) -> bool:
        """If so, a shard tokenizes only its own cases."""
        return False

    @abc.abstractmethod
    def tokenize(self, settings: S, cases: Sequence[C], tokenizer: Tokenizer) -> Sequence[J]: ...

    def token_pins(
        self, settings: S, jobs: Sequence[J], model: StoredModel, found: Mapping[str, Pin]
    ) -> dict[str, Pin]:
        """Pins on the tokens of all cases, beyond the inputs that are `found` already."""
        return {}

    def users_texts(self, settings: S, jobs: Sequence[J]) -> Iterable[tuple[str, str, Iterable[str]]]:
        """What a user wrote, to be checked against the chat template: each a name, a prompt and its candidates."""
        return ()

    def result_bytes(self, jobs: Sequence[J]) -> int:
        """A little more than the rows will take on the disk."""
        return 3000 * self.calls(jobs)

    @abc.abstractmethod
    def calls(self, jobs: Sequence[J]) -> int: ...

    @abc.abstractmethod
    def planned_ledger(self, jobs: Sequence[J], inputs: Inputs) -> Mapping[str, object]: ...

    @abc.abstractmethod
    def execute(self, jobs: Sequence[J], model: LoadedModel) -> list[R]: ...

    @abc.abstractmethod
    def derive(self, settings: S, provenance: Provenance, records: Sequence[R]) -> Mapping[str, object]:
        """`rows`, `summary` and the rest, with no model. Records that contradict the provenance are refused."""

    def recorded_pins(self, settings: S, model: StoredModel, records: Sequence[R]) -> dict[str, Pin]:
        """The pins that the records of all cases give, the deferred ones among them."""
        return {}

    @abc.abstractmethod
    def recorded_cases(self, records: Sequence[R]) -> Sequence[C]: ...

    @abc.abstractmethod
    def replay(self, stored: Sequence[R], jobs: Sequence[J], model: LoadedModel) -> Replay:
        """Run the jobs of the recorded cases again, and hold the stored records to the outcome."""
