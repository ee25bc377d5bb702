"""What `verify` holds one build, or one arm, to. No message here quotes an item."""

from collections import Counter
from pathlib import Path

import msgspec

from benchfile import MAX_BYTES
from crosswalk.formats.batch_v1 import BatchFile, ToolPins
from crosswalk.formats.items_v1 import Item, in_order, item_lines
from crosswalk.formats.records_v1 import ArmName, ArmRecord, BuildRecord, balance_of, plain
from crosswalk.prereg import gates
from crosswalk.prereg.deviations import amend
from custody import CheckFailed, Lock
from custody.kit import compare, read_regular
from custody.kit.result import require_same, standing
from nullrunner.kit import TOOL_SHA256, check_steps, decide


def check_build(build: BuildRecord) -> None:
    """The record against itself."""
    tested = [] if build.parser_failure else [build.items_name, *build.files.keys() & {build.pairs_name}]
    derived = {
        "kept": build.eligible - len(build.dropped),
        "parser_failure": build.too_many_dropped,
        "dropped_by_reason": dict.fromkeys(build.dropped_by_reason, 0) | Counter(drop.reason for drop in build.dropped),
        "files": {name: build.files.get(name, "a hash") for name in tested},
    }
    require_same(derived, {field: getattr(build, field) for field in derived}, at=build.name)


def check_items(folder: Path, build: BuildRecord) -> None:
    """The record against its item files."""
    compare(folder, build.files).require(folder / build.name)
    if build.parser_failure:
        return
    data = read_regular(folder / build.items_name, limit=MAX_BYTES)
    try:
        items = msgspec.json.Decoder(Item).decode_lines(data)
    except msgspec.DecodeError:
        items = []
    if not items or item_lines(in_order(items)) != data:
        raise CheckFailed(f"{folder / build.items_name} is not a sorted file of items")
    require_same(plain(balance_of(items)), plain(build.balance), at=f"{build.name}.balance")
    require_same(len({item.id for item in items}), build.kept, at=f"{build.name}.kept")


def check_rules(build: BuildRecord, name: str, source: BatchFile, lock: Lock | None, *, tested: bool) -> None:
    """The record against the batch, its pins, and the deviations that stood when it was made."""
    deviations = lock.deviations[: len(build.deviations)] if lock else ()
    benchmark = amend(source.batch, deviations).runnable(name)
    pinned = all(each.pin != "none" for each in build.inputs)
    derived = {
        "benchmark": name,
        "builder": plain(benchmark)["builder"],
        "standing": standing(pinned=pinned, locked=lock is not None),
        "generated": source.batch.generated,
        "batch_sha256": source.sha256,
        "lock_sha256": lock.lock_sha256 if lock else None,
        "deviations": [deviation.sha256 for deviation in deviations],
        "parser": plain(benchmark.parser),
        "seed": benchmark.seed,
    }
    require_same(derived, {field: getattr(build, field) for field in derived}, at=build.name)
    if not set(benchmark.cautions) <= set(build.notes):
        raise CheckFailed(f"{build.name} lacks the benchmark's disclosure or caveat")
    require_same([file.name for file in benchmark.files], [each.name for each in build.inputs], at="its inputs")
    for file, found in zip(benchmark.files if pinned else (), build.inputs, strict=False):
        expected = file.sha256 or (found.sha256 if found.pin == "hub" else file.second_hand_sha256)
        require_same([file.size or found.size, expected], [found.size, found.sha256], at=f"the pin of {file.name}")
    if lock:
        gates.require_terms(lock, benchmark)
    if lock and tested:
        mark = gates.first_test(lock, name)
        require_same(mark and mark.parser, build.parser, at=f"{gates.mark_name(name)}: parser")


def check_arm(arm: ArmRecord, name: ArmName, build: BuildRecord, pins: ToolPins) -> None:
    """Each verdict from its p, and the outcome from the verdicts."""
    at = f"{build.benchmark}.arms.{name}"
    steps = [plain(step) for step in arm.steps]
    check_steps(steps, name, controls=name != "paired", at=at)
    if arm.tool_sha256:
        require_same(pins.sha256 or TOOL_SHA256, arm.tool_sha256, at=f"{at}.tool_sha256")
    if name == "paired" or build.balance is None:
        require_same(None, plain(arm.outcome), at=f"{at}.outcome")
        return
    n = build.kept if name == "grouped" else build.balance.items
    require_same(plain(decide(steps, n=n)), plain(arm.outcome), at=f"{at}.outcome")
