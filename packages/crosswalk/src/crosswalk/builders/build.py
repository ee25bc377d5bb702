"""From a batch's benchmark to sealed items and the record of how they were made."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from benchfile import MAX_BYTES
from crosswalk.builders import graphwalks, hle, multiple_choice
from crosswalk.builders.fetch import OpenInput, open_inputs
from crosswalk.errors import ParserFailure
from crosswalk.formats.batch_v1 import GraphWalks, Hle, Runnable
from crosswalk.formats.items_v1 import BuiltItems, item_lines
from crosswalk.formats.records_v1 import BuildRecord, BuildSchema, InputRecord, balance_of, plain, record_bytes
from crosswalk.prereg import gates
from crosswalk.prereg.deviations import deviate_command
from crosswalk.prereg.plan import BatchPlan, make_plan
from custody import BadInput, check_output, seal_bytes
from custody.kit import StrPath, read_regular, sha256_bytes
from custody.kit.result import fresh_name, require_same, standing

MAX_LISTED = 20
_FLAGS_IN_A_BATCH = (
    "In a batch, such flags are keys of the benchmark's `parser`, with underscores, and the keys must be in the file."
)

Notify = Callable[[str], None]


@dataclass(frozen=True)
class UnsealedBuild:
    """A build before it is written: its record, and its item files by name."""

    record: BuildRecord
    files: Mapping[str, bytes]


@dataclass(frozen=True)
class Build:
    """A sealed build. `record` is the content of its `NAME_build.json`, and `sha256` that file's hash."""

    folder: Path
    items: Path
    sha256: str
    record: dict[str, Any]


def build_b1(
    *,
    out: StrPath | None = None,
    batch: StrPath | None = None,
    prereg: StrPath | None = None,
    data_dir: StrPath | None = None,
    unpinned: bool = False,
    notify: Notify | None = None,
    progress: bool = False,
) -> Build:
    """Build HLE's items and pairs. `notify` receives the warning that comes before any data is touched."""
    return _build(make_plan(batch, prereg, data_dir, unpinned, progress), "b1", out, notify)


def build_b3(
    *,
    out: StrPath | None = None,
    batch: StrPath | None = None,
    prereg: StrPath | None = None,
    data_dir: StrPath | None = None,
    unpinned: bool = False,
    progress: bool = False,
) -> Build:
    """Build GraphWalks' items."""
    return _build(make_plan(batch, prereg, data_dir, unpinned, progress), "b3", out, None)


def make_product(
    plan: BatchPlan, name: str, notify: Notify | None, *, schema: BuildSchema | None = None
) -> UnsealedBuild:
    """`schema` is that of a stored build which is to be made again."""
    benchmark, lock = plan.amended.runnable(name), plan.lock
    if lock:
        gates.require_first_parser(lock, name, benchmark, plan.amended.parser_changes[name])
    if notify and not isinstance(benchmark, GraphWalks):
        notify(_control_warning(plan, name))
    if lock:
        gates.require_terms(lock, benchmark)
    with open_inputs(benchmark, data_dir=plan.data_dir, unpinned=plan.unpinned, progress=plan.progress) as inputs:
        built = build_items(benchmark, inputs, schema)
    sources = [InputRecord(source.name, source.size, source.sha256, source.pin) for source in inputs]
    product = product_of(name, plain(benchmark)["builder"], built, sources, benchmark.parser, plan.code.sha256)
    record = msgspec.structs.replace(
        product.record,
        standing=standing(pinned=not plan.unpinned, locked=lock is not None),
        generated=plan.source.batch.generated,
        batch_sha256=plan.source.sha256,
        lock_sha256=lock.lock_sha256 if lock else None,
        deviations=[deviation.sha256 for deviation in lock.deviations] if lock else [],
        seed=benchmark.seed,
        notes=[*built.notes, *benchmark.cautions],
    )
    return UnsealedBuild(record, product.files)


def build_items(benchmark: Runnable, inputs: Sequence[OpenInput], schema: BuildSchema | None = None) -> BuiltItems:
    if isinstance(benchmark, Hle):
        return hle.build_items(hle.read_rows(inputs, benchmark.parser), benchmark.parser, seed=benchmark.seed)
    if isinstance(benchmark, GraphWalks):
        tasks = graphwalks.read_tasks(inputs, benchmark.parser)
        return graphwalks.build_items(tasks, benchmark.parser, seed=benchmark.seed)
    data, source = read_regular(inputs[0].descriptor_path, limit=MAX_BYTES), inputs[0].name
    if schema == "crosswalk_build_v1":
        return multiple_choice.rebuild_v1(data, benchmark.parser, source=source, pairs_seed=benchmark.seed)
    try:
        built = multiple_choice.build_items(data, benchmark.parser, source=source, pairs_seed=benchmark.seed)
    except BadInput as error:
        raise BadInput(f"{error}\n  {_FLAGS_IN_A_BATCH}") from error
    # How a file was read may quote its header, and without one that is an item's text.
    return dataclasses.replace(built, notes=()) if benchmark.internal else built


def parser_failure(record: BuildRecord, *advice: str) -> ParserFailure:
    return ParserFailure(record.failure, *dropped_lines(record), *advice)


def dropped_lines(record: BuildRecord) -> list[str]:
    lines = [f"{drop.id}{f' ({drop.place})' if drop.place else ''}: {drop.reason}" for drop in record.dropped]
    rest = len(lines) - MAX_LISTED
    return lines[:MAX_LISTED] + ([f"… and {rest:,} more, all listed in {record.name}"] if rest > 0 else [])


def parser_advice(plan: BatchPlan, name: str) -> list[str]:
    if plan.lock is None:
        return [f"A batch file of your own (--batch) may change [benchmarks.{name}.parser]."]
    advice = [f"Only a deviation, written before its first test, may change [benchmarks.{name}.parser]."]
    if plain(plan.amended.runnable(name).parser).get("join_continuations") is False:
        why, toml = "Options run over several lines.", f"[benchmarks.{name}.parser]\njoin_continuations = true"
        command = deviate_command(plan.lock.folder, step=f"{name} build", why=why, toml=toml)
        advice += ["If the options of those rows run over several lines, this one joins them:", command]
    return advice


def _build(plan: BatchPlan, name: str, out: StrPath | None, notify: Notify | None) -> Build:
    folder = output_folder(out, name)
    return seal_build(make_product(plan, name, notify), folder, *parser_advice(plan, name))


def output_folder(out: StrPath | None, name: str) -> Path:
    folder = fresh_name(name, "") if out is None else Path(out)
    check_output(folder / f"{name}_build.json")
    return folder


def product_of(
    name: str, builder: Any, built: BuiltItems, inputs: list[InputRecord], parser: object, code_sha256: str
) -> UnsealedBuild:
    """As for a user's own file: with no batch, no lock and no pin."""
    record = BuildRecord(
        schema="crosswalk_build_v2" if builder == "mc" else "crosswalk_build_v1",
        benchmark=name,
        builder=builder,
        standing="exploratory",
        generated=False,
        batch_sha256=None,
        lock_sha256=None,
        deviations=[],
        code_sha256=code_sha256,
        inputs=inputs,
        parser=plain(parser),
        seed=None,
        eligible=built.eligible,
        kept=built.eligible - len(built.dropped),
        parser_failure=True,
        dropped_by_reason=built.dropped_by_reason(),
        dropped=list(built.dropped),
        counts=dict(built.counts),
        tallies={title: dict(tally) for title, tally in built.tallies.items()},
        balance=None,
        files={},
        notes=list(built.notes),
    )
    if record.too_many_dropped:
        return UnsealedBuild(record, {})
    lists = {record.items_name: built.items, record.pairs_name: built.pairs}
    files = {file: item_lines(items) for file, items in lists.items() if items}
    hashes = {file: sha256_bytes(data) for file, data in files.items()}
    balance = balance_of(built.items)
    return UnsealedBuild(msgspec.structs.replace(record, parser_failure=False, balance=balance, files=hashes), files)


def seal_product(product: UnsealedBuild, folder: Path) -> str:
    """The record goes last, so a folder that has one is whole. After a kill, the same bytes may already be there."""
    for name, data in product.files.items():
        if not (folder / name).is_file() or (folder / name).read_bytes() != data:
            seal_bytes(folder / name, data)
    return seal_bytes(folder / product.record.name, record_bytes(product.record))


def seal_build(product: UnsealedBuild, folder: Path, *advice: str) -> Build:
    record, digest = product.record, seal_product(product, folder)
    if record.parser_failure:
        raise parser_failure(record, f"No items were written; the counts are in {folder / record.name}.", *advice)
    return Build(folder, folder / record.items_name, digest, plain(record))


def _control_warning(plan: BatchPlan, name: str) -> str:
    warning = (
        f"the shuffled control will probably void {name}: the pooled test treats a question's options as independent, "
        "and so fires on most multiple-choice data that holds no cue."
    )
    if plan.lock and "grouped" not in plan.arms(name):
        return "\n  ".join([warning, *gates.grouped_offer(plan.lock, name)])
    return f"{warning} `crosswalk run` also runs the grouped test, as an exploratory arm."


def check_rebuild(build: BuildRecord, benchmark: Runnable, data_dir: StrPath) -> None:
    """The record against the data itself."""
    with open_inputs(benchmark, data_dir=data_dir, unpinned=True) as inputs:
        hashes = [[each.sha256 for each in side] for side in (build.inputs, inputs)]
        require_same(*hashes, at=f"the SHA-256 of {build.benchmark}'s files in {data_dir}")
        built = build_items(benchmark, inputs, build.schema)
    again = product_of(build.benchmark, build.builder, built, build.inputs, benchmark.parser, build.code_sha256).record
    for field in ("eligible", "dropped", "counts", "tallies", "balance", "files"):
        require_same(plain(getattr(again, field)), plain(getattr(build, field)), at=f"{build.name}.{field}")
