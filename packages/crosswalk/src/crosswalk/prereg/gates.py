"""O7: the lock, the pins in its header, its gates, and the mark that a benchmark's first test leaves."""

import contextlib
import os
import shlex
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from crosswalk.errors import DeviationRefused, GateClosed, NoAccess
from crosswalk.formats.batch_v1 import Batch, BatchFile, Runnable, Sourced
from crosswalk.formats.records_v1 import BuildRecord, FirstTest, plain, read_record, record_bytes
from crosswalk.formats.sentences_v1 import batch_by_deviation
from crosswalk.prereg.deviations import deviate_command, withdrawal
from custody import BadInput, CheckFailed, Lock, read_lock, read_pinned, seal_bytes
from custody.kit import SUMS_NAME, StrPath, compare, now, parse_sums
from custody.kit.binding import Binding
from custody.kit.result import first_difference


def open_prereg(path: StrPath, source: BatchFile) -> Lock:
    """The lock, if it holds, is the one that the batch names, and fixes the batch file itself."""
    lock = read_lock(path)
    require_named(lock, source)
    compare(lock.folder, source.batch.prereg_pins).require(f"what {lock.document} pins")
    compare(lock.folder, snapshots(lock.folder, source.batch)).require(f"the list of snapshots in {lock.folder}")
    return lock


def require_named(lock: Lock, source: BatchFile) -> None:
    """The batch names the lock by its pins, and the lock names the batch file, unless that is the one we ship."""
    document = read_pinned(lock.document, lock.sha256).decode(errors="replace").lower()
    for name, digest in source.batch.prereg_pins.items():
        if digest not in document and digest not in lock.pins.values():
            raise CheckFailed(
                f"{lock.document} is not the pre-registration that {source.source} carries out: "
                f"it does not pin {name} at {digest}"
            )
    texts = [document, *lock.pins.values(), *(deviation.text.lower() for deviation in lock.deviations)]
    if not source.shipped and not any(source.sha256 in text for text in texts):
        raise CheckFailed(
            f"the lock does not fix {source.source}, so its rules could have been changed since\n"
            "  Pin a batch file when you lock (`custody lock PREREG.md --pin FILE`), or name it in a deviation:\n"
            f"  {_bring_in(lock, source)}"
        )


def _bring_in(lock: Lock, source: BatchFile) -> str:
    """Only a file in the lock's folder can be pinned."""
    if Path(source.source).resolve().is_relative_to(lock.folder.resolve()):
        words = ["The batch file is now this one, because …", "--pin", source.source]
    else:
        words = [f"The batch file is the one with SHA-256 {source.sha256}, because …"]
    return shlex.join(["custody", "deviate", str(lock.folder), *words, "--step", "batch"])


def batch_notes(lock: Lock, batch_sha256: str) -> list[str]:
    """Says so, if a deviation and not the lock itself fixed the batch file."""
    deviation = Binding.under(lock, sha256=batch_sha256).deviation
    return [batch_by_deviation(deviation.name)] if deviation else []


def snapshots(folder: Path, batch: Batch) -> dict[str, str]:
    """Each pinned SHA256SUMS and all that it lists, by their paths in the lock's folder."""
    found: dict[str, str] = {}
    for name, digest in batch.prereg_pins.items():
        path = PurePosixPath(name)
        if path.name == SUMS_NAME:
            listed = parse_sums(read_pinned(folder / name, digest), source=str(folder / name))
            from_above = all(PurePosixPath(each).is_relative_to(path.parent) for each in listed)
            found |= {
                name: digest,
                **{each if from_above else str(path.parent / each): listed[each] for each in listed},
            }
    return found


def gate_names(batch: Batch) -> list[str]:
    terms = (benchmark.terms_gate for benchmark in batch.benchmarks.values() if isinstance(benchmark, Sourced))
    return sorted(set(filter(None, [*batch.gates.before_build, batch.gates.published, *terms])))


def require_build_gates(lock: Lock, batch: Batch) -> None:
    if closed := [gate for gate in batch.gates.before_build if gate not in lock.gates]:
        raise GateClosed(
            f"no data is downloaded or built while a gate is closed: {', '.join(closed)}",
            "Once what it stands for is true, open it:",
            *(_attest(lock, gate) for gate in closed),
        )


def require_terms(lock: Lock, benchmark: Runnable) -> None:
    if benchmark.terms_gate and benchmark.terms_gate not in lock.gates:
        raise NoAccess(
            f"the gate {benchmark.terms_gate} is closed",
            "Once accepting the data set's terms is approved, open it:",
            _attest(lock, benchmark.terms_gate),
        )


def require_published(lock: Lock, batch: Batch) -> None:
    name = batch.gates.published
    if name is None:
        return
    command = _attest(lock, name, "--file", "PUBLISHED_COPY")
    if name not in lock.gates:
        advice = f"Publish {lock.document.name}, download the published copy, and open the gate with it:"
        raise GateClosed(f"nothing is tested while the gate {name} is closed", advice, command)
    if (found := lock.gates[name].file_sha256) != lock.sha256:
        raise GateClosed(
            f"the gate {name} must be attested with a file that hashes to the lock, {lock.sha256}, "
            f"and has {found or 'no file'}",
            f"Move GATE_{name}.json out of {lock.folder}, and attest it with the published copy:",
            command,
        )


def grouped_offer(lock: Lock, name: str) -> list[str]:
    why = "Add the grouped test as an exploratory arm: the pooled test treats a question's options as independent."
    toml = f'[benchmarks.{name}]\nexploratory_arms = ["grouped"]'
    return [
        "The grouped test has no such fault. To add it as an exploratory arm, write this deviation first:",
        deviate_command(lock.folder, step=f"{name} grouped arm", why=why, toml=toml),
    ]


def mark_name(name: str) -> str:
    return f"TESTED_{name}.json"


def first_test(lock: Lock, name: str) -> FirstTest | None:
    path = lock.folder / mark_name(name)
    if not os.path.lexists(path):
        return None
    mark = read_record(path, FirstTest)
    stood = [deviation.sha256 for deviation in lock.deviations[: len(mark.deviations)]]
    if (mark.benchmark, mark.lock_sha256, mark.deviations) != (name, lock.lock_sha256, stood):
        raise CheckFailed(f"{path} was sealed under another lock, or under a deviation that has since been removed")
    return mark


def require_first_parser(lock: Lock, name: str, benchmark: Runnable, changes: Sequence[int]) -> None:
    """`changes` numbers the deviations that set this benchmark's parser."""
    mark = first_test(lock, name)
    if mark and (difference := first_difference(mark.parser, plain(benchmark.parser), at="parser")):
        late = [number for number in changes if number > len(mark.deviations)]
        culprit = ", ".join(f"DEVIATION_{number}.md" for number in late) or "the change"
        raise DeviationRefused(
            f"{culprit} is refused: {name} was first tested at {mark.tested_at}, and its parser may change only "
            f"before that ({difference})",
            *(withdrawal(lock.folder, late) if late else []),
        )


def mark_first_test(lock: Lock, build: BuildRecord) -> None:
    """Seal the mark, or hold this build to it: changed code must not do what a late deviation may not."""
    name, items = build.benchmark, build.files[build.items_name]
    inputs = [source.sha256 for source in build.inputs]
    mark = FirstTest(
        "crosswalk_first_test_v1", name, now(), lock.lock_sha256, build.deviations, build.parser, inputs, items
    )
    with contextlib.suppress(BadInput):  # it exists
        seal_bytes(lock.folder / mark_name(name), record_bytes(mark))
    first = first_test(lock, name)
    if first is None:
        raise BadInput(f"cannot write {lock.folder / mark_name(name)}, and no test runs without that mark")
    if first.parser != build.parser or (first.inputs == inputs and first.items_sha256 != items):
        raise DeviationRefused(
            f"the same data gives other items than at {name}'s first test, at {first.tested_at}",
            "Use the batch file and the version of crosswalk that ran then.",
        )


def _attest(lock: Lock, gate: str, *more: str) -> str:
    return shlex.join(["custody", "attest", str(lock.folder), gate, "--by", "NAME", *more])
