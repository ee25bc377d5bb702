"""The batch file: benchmarks, pins, the reviewer's verdicts, labels, and the rules that a deviation may change."""

import datetime
import importlib.resources
import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, field

from benchfile import KeyKind
from benchfile.kit import OPTION_LINE
from crosswalk.formats.items_v1 import MAX_DROPPED_PERCENT
from custody import BadInput
from custody.kit import MIB, StrPath, decode_text, parse_toml, read_regular, sha256_bytes

EDGE_LINE = r"^\s*(\S+)\s*->\s*(\S+)\s*$"
MAX_BATCH_BYTES = MIB
MAX_BENCHMARKS = 100

Digest = Annotated[str, Meta(pattern="^[0-9a-f]{64}$", max_length=64)]
Line = Annotated[str, Meta(min_length=1, max_length=300)]
Prose = Annotated[str, Meta(min_length=1, max_length=2000)]
Name = Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9_-]{0,39}(?![\s\S])")]
ExploratoryArm = Literal["paired", "grouped"]
T = TypeVar("T")


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Review(Record, frozen=True):
    """The reviewer's verdict, as they published it."""

    verdict: Literal["Verified", "Flawed", "Not enough info"]
    date: datetime.date
    url: Annotated[str, Meta(pattern=r"^https?://\S+$", max_length=2000)] | None = None


class DataFile(Record, frozen=True):
    """Without `sha256`, a download is held to the hash that the hub lists, and a local copy to the second-hand one."""

    path: Line
    size: Annotated[int, Meta(ge=0)] | None = None
    sha256: Digest | None = None
    second_hand_sha256: Digest | None = None

    def __post_init__(self) -> None:
        _require_inside(self.path)

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name


class HleParser(Record, frozen=True):
    """O2's rules."""

    option_line: Line = OPTION_LINE
    join_continuations: bool = False
    multiple_choice_value: Line = "multiplechoice"
    answer_column: Line = "answer"

    def __post_init__(self) -> None:
        _require_two_groups(self.option_line, "option_line", "the letter and the text")


class GraphParser(Record, frozen=True):
    """O4's rules. Without `answer_column`, exactly one of `answer` and `answer_nodes` must exist."""

    edge_line: Line = EDGE_LINE
    answer_column: Line | None = None

    def __post_init__(self) -> None:
        _require_two_groups(self.edge_line, "edge_line", "the source and the target")


class TableParser(Record, frozen=True):
    """The flags of `build-mc`. What is left out is read off the file, or asked for."""

    options: tuple[str, ...] = ()
    key: str | None = None
    key_kind: KeyKind | None = None
    id: str | None = None
    category: str | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    join_continuations: bool = False
    max_dropped: Annotated[int, Meta(ge=0, le=100)] = MAX_DROPPED_PERCENT


class Listed(Record, frozen=True, kw_only=True, tag_field="builder"):
    """What the grid shows of any benchmark. `disclosure` and `caveat` go wherever its result shows."""

    label: Line
    review: Review
    later_reviews: tuple[Review, ...] = ()
    scope: Prose | None = None
    disclosure: Prose | None = None
    caveat: Prose | None = None

    @property
    def cautions(self) -> list[str]:
        return [text for text in (self.disclosure, self.caveat) if text]


class NotApplicable(Listed, frozen=True, kw_only=True, tag="none"):
    """A benchmark that is listed with its reason, and never run."""

    reason: Line


class Sourced(Listed, frozen=True, kw_only=True):
    """A benchmark with data. `terms_gate` names the gate that says that its terms may be accepted."""

    files: Annotated[tuple[DataFile, ...], Meta(min_length=1, max_length=100)]
    repo: Line | None = None
    revision: Annotated[str, Meta(pattern="^[0-9a-f]{40}$")] | None = None
    terms_gate: Name | None = None
    exploratory_arms: tuple[ExploratoryArm, ...] = ()

    def __post_init__(self) -> None:
        if (self.repo is None) != (self.revision is None):
            raise ValueError("`repo` and `revision` go together")
        if len({file.name for file in self.files}) < len(self.files):
            raise ValueError("two files have the same name")


class Hle(Sourced, frozen=True, kw_only=True, tag="hle"):
    """O2. Its text is always internal."""

    parser: HleParser = field(default_factory=HleParser)
    seed: int = 20261030
    internal: Literal[True] = True


class GraphWalks(Sourced, frozen=True, kw_only=True, tag="graphwalks"):
    """O4."""

    parser: GraphParser = field(default_factory=GraphParser)
    seed: int = 20261028
    internal: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if "paired" in self.exploratory_arms:
            raise ValueError("its tasks give no pairs, so it can have no paired arm")


class MultipleChoice(Sourced, frozen=True, kw_only=True, tag="mc"):
    """One file of any layout that `build-mc` reads."""

    files: Annotated[tuple[DataFile, ...], Meta(min_length=1, max_length=1)]
    parser: TableParser = field(default_factory=TableParser)
    seed: int = 20261030
    internal: bool = False


Runnable = Hle | GraphWalks | MultipleChoice
Benchmark = Runnable | NotApplicable


class Gates(Record, frozen=True):
    """O7. `published` names the gate whose file must hash to the locked document."""

    before_build: tuple[Name, ...] = ()
    published: Name | None = None


class ToolPins(Record, frozen=True):
    """Left out, the pins are nullrunner's own: nulltest 1.4 and its paired mode 0.1."""

    sha256: Digest | None = None
    paired_sha256: Digest | None = None


class Batch(Record, frozen=True):
    """A pre-registered batch. `prereg_pins` names the pre-registration that it carries out."""

    schema: Literal["crosswalk_batch_v1"]
    title: Line
    benchmarks: Annotated[dict[Name, Benchmark], Meta(min_length=1, max_length=MAX_BENCHMARKS)]
    reviewer: Annotated[str, Meta(min_length=1, max_length=40)] = "Epoch"
    generated: bool = False
    prereg_pins: dict[str, Digest] = field(default_factory=dict)
    gates: Gates = field(default_factory=Gates)
    tool: ToolPins = field(default_factory=ToolPins)

    def __post_init__(self) -> None:
        for name in self.prereg_pins:
            _require_inside(name)
        for name, benchmark in self.benchmarks.items():
            if name in ("builder", "earlier", "prereg", "runs", "selftest", "superseded"):
                raise ValueError(f"{name!r} names a folder of a run, so it cannot name a benchmark")
            if not self.generated and not all(review.url for review in (benchmark.review, *benchmark.later_reviews)):
                raise ValueError(f"a verdict is always quoted with its link: a review of {name} has no `url`")


@dataclass(frozen=True)
class BatchFile:
    """A batch, and the very bytes that it was read from."""

    batch: Batch
    data: bytes
    source: str

    @property
    def sha256(self) -> str:
        return sha256_bytes(self.data)

    @property
    def shipped(self) -> bool:
        return self.data == _shipped()


def load_batch(path: StrPath | None = None) -> BatchFile:
    """The batch file at `path`, or the contract's batch 1."""
    data = _shipped() if path is None else read_regular(path, limit=MAX_BATCH_BYTES)
    source = "batch-1.toml" if path is None else str(path)
    fields = parse_toml(decode_text(data, source=source), source=source)
    # msgspec does not name a table's key in its messages, so each benchmark is first read alone.
    if isinstance(benchmarks := fields.get("benchmarks"), dict):
        for name, benchmark in benchmarks.items():
            read_benchmark(benchmark, source=f"{source}, [benchmarks.{name}]")
    return BatchFile(convert(fields, Batch, source=source), data, source)


def read_benchmark(fields: object, *, source: str) -> Benchmark:
    kind: Any = Benchmark
    benchmark: Benchmark = convert(fields, kind, source=source)
    return benchmark


def convert(fields: object, kind: type[T], *, source: str) -> T:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise BadInput(f"{source}: {str(error).replace('`$.', '`')}") from error


def _shipped() -> bytes:
    return importlib.resources.files("crosswalk").joinpath("prereg/batches/batch-1.toml").read_bytes()


def _require_inside(name: str) -> None:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.name or not name.isprintable():
        raise ValueError(f"{name!r} must be a relative path that stays inside its folder")


def _require_two_groups(pattern: str, name: str, meaning: str) -> None:
    try:
        groups = re.compile(pattern).groups
    except (re.error, OverflowError) as error:
        raise ValueError(f"`{name}` is not a regular expression: {error}") from error
    if groups != 2:
        raise ValueError(f"`{name}` needs two groups, {meaning}, and has {groups}")
