"""What a deviation changes in the batch, through a TOML block in its text."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from crosswalk.formats.batch_v1 import (
    Batch,
    Benchmark,
    ExploratoryArm,
    NotApplicable,
    Record,
    Runnable,
    convert,
    read_benchmark,
)
from custody import BadInput, CheckFailed, Deviation
from custody.kit import parse_toml

_FENCE = re.compile(r"\s*(```+|~~~+)\s*(\w*)")
_SETTING = re.compile(r"\s*(\[\s*benchmarks\b|benchmarks\.\w+\.|withdraw\s*=)")


class BenchmarkChange(Record, frozen=True):
    """Keys of the benchmark's `parser` table get new values; arms are added, and never taken away."""

    parser: dict[str, Any] = msgspec.field(default_factory=dict)
    exploratory_arms: tuple[ExploratoryArm, ...] = ()


class DeviationBlock(Record, frozen=True):
    """A deviation cannot be edited, so a later one may `withdraw` its blocks, by its number."""

    benchmarks: dict[str, BenchmarkChange] = msgspec.field(default_factory=dict)
    withdraw: tuple[int, ...] = ()


@dataclass(frozen=True)
class Amended:
    """The benchmarks with every deviation applied, and the numbers of the deviations that bear on each."""

    benchmarks: Mapping[str, Benchmark]
    bearing: Mapping[str, tuple[int, ...]]
    parser_changes: Mapping[str, tuple[int, ...]]

    def runnable(self, name: str) -> Runnable:
        benchmark = self.benchmarks.get(name)
        if benchmark is None or isinstance(benchmark, NotApplicable):
            raise BadInput(f"the batch has no benchmark {name} with data to build")
        return benchmark


def amend(batch: Batch, deviations: Sequence[Deviation], *, folder: Path = Path("DIR")) -> Amended:
    """One that changes named benchmarks bears on those; any other may bear on all, and shows with all."""
    benchmarks = dict(batch.benchmarks)
    named: dict[int, set[str]] = {}
    parser_changes: dict[str, tuple[int, ...]] = dict.fromkeys(benchmarks, ())
    for deviation, blocks in _standing(deviations, folder):
        for name, change in (pair for block in blocks for pair in block.benchmarks.items()):
            try:
                benchmarks[name] = _changed(benchmarks, name, change, source=f"{deviation.name}, [benchmarks.{name}]")
            except BadInput as error:
                raise _unusable(deviation, error, folder) from error
            named.setdefault(deviation.number, set()).add(name)
            parser_changes[name] += (deviation.number,) if change.parser else ()
    bearing = {
        name: tuple(each.number for each in deviations if name in named.get(each.number, benchmarks))
        for name in benchmarks
    }
    return Amended(benchmarks, bearing, parser_changes)


def deviate_command(folder: Path, *, step: str, why: str, toml: str) -> str:
    """A shell command, on one line so that it survives indenting, that writes a deviation with this block."""
    lines = [why, "```toml", *toml.split("\n"), "```"]
    deviate = shlex.join(["custody", "deviate", str(folder), "-", "--step", step])
    return f"""printf '%s\\n' {shlex.join(lines)} | {deviate}"""


def withdrawal(folder: Path, numbers: Sequence[int]) -> list[str]:
    command = deviate_command(folder, step="withdrawal", why="Withdrawn, because …", toml=f"withdraw = {list(numbers)}")
    return ["A deviation is never edited. To go on, withdraw it with another:", command]


def _standing(deviations: Sequence[Deviation], folder: Path) -> list[tuple[Deviation, list[DeviationBlock]]]:
    """Read from the last, so that a withdrawn deviation's mistakes are never met."""
    withdrawn: set[int] = set()
    standing = []
    for deviation in reversed(deviations):
        if deviation.number in withdrawn:
            continue
        try:
            source = deviation.name
            blocks = [
                convert(parse_toml(text, source=source), DeviationBlock, source=source) for text in _blocks(deviation)
            ]
            numbers = {number for block in blocks for number in block.withdraw}
            if not all(1 <= number < deviation.number for number in numbers):
                raise BadInput(f"{source}: `withdraw` takes the numbers of earlier deviations")
        except BadInput as error:
            raise _unusable(deviation, error, folder) from error
        withdrawn |= numbers
        standing.append((deviation, blocks))
    return standing[::-1]


def _blocks(deviation: Deviation) -> Iterator[str]:
    """The fenced `toml` blocks. A setting outside one would change nothing, so it is refused."""
    fence, block = "", None
    for line in deviation.text.replace("\r\n", "\n").split("\n"):
        found = _FENCE.match(line)
        if found and not fence:
            fence, block = found[1], list[str]() if found[2].lower() == "toml" else None
        elif found and found[1].startswith(fence):
            if block is not None:
                yield "\n".join(block)
            fence, block = "", None
        elif block is not None:
            block.append(line)
        elif _SETTING.match(line):
            raise BadInput(f"{deviation.name} has a setting outside a ```toml block, where it would change nothing")
    if block is not None:
        yield "\n".join(block)


def _changed(benchmarks: Mapping[str, Benchmark], name: str, change: BenchmarkChange, *, source: str) -> Benchmark:
    benchmark = benchmarks.get(name)
    if benchmark is None or isinstance(benchmark, NotApplicable):
        raise BadInput(f"{source}: the batch runs no such benchmark, and nothing is added after the lock")
    if "max_dropped" in change.parser:
        raise BadInput(f"{source}: a deviation may change the parser, but not the gate on what it drops")
    fields = msgspec.to_builtins(benchmark)
    fields["parser"] |= change.parser
    fields["exploratory_arms"] = list(dict.fromkeys(benchmark.exploratory_arms + change.exploratory_arms))
    return read_benchmark(fields, source=source)


def _unusable(deviation: Deviation, error: BadInput, folder: Path) -> CheckFailed:
    allowed = "A deviation may set a benchmark's `parser` keys and add to its `exploratory_arms`."
    return CheckFailed("\n  ".join([str(error), allowed, *withdrawal(folder, [deviation.number])]))
