"""What the commands print. It is all drawn from the public records, so no item's text can reach the terminal."""

import shlex
from pathlib import Path

import msgspec

from crosswalk.builders.build import Build, dropped_lines
from crosswalk.drawing import wording
from crosswalk.drawing.page import Drawn
from crosswalk.formats.folder_v1 import INTERNAL, PUBLIC
from crosswalk.formats.grid_v1 import ExploratoryFinding, Grid, GridEntry
from crosswalk.formats.records_v1 import BuildRecord
from crosswalk.formats.sentences_v1 import counts
from crosswalk.pipeline.boxes import place
from crosswalk.pipeline.published import read_published
from crosswalk.pipeline.runner import Run
from custody.kit.terminal import say


def show_build(build: Build) -> None:
    record = msgspec.convert(build.record, BuildRecord)
    say(*record.notes, *counts(record), *(f"  dropped {line}" for line in dropped_lines(record)))
    if record.builder == "mc" and record.tallies.get("keyed_letters"):
        say("Positions count from 0: A is position 0.")
    say(f"Standing: {record.standing}", f"Sealed {build.items}", f"SHA-256 of {record.name}: {build.sha256}")
    if record.builder == "hle":
        say("The item files hold the benchmark's text. Keep them internal.")


def audit_command(build: Build) -> str:
    items, out = (f"./{path}" if str(path)[0] == "-" else str(path) for path in (build.items, build.folder / "audit"))
    title = build.record["inputs"][0]["name"]
    return shlex.join(["nullrunner", "run", items, "--title", title, "--out", out, "--group-key", "id"])


def show_run(done: Run) -> None:
    placed = place(read_published(done.folder))
    if placed.generated:
        say(wording.GENERATED, "")
    entries = {entry.benchmark: entry for entry in placed.entries}
    for result in done.record["results"]:
        say(*_described(entries[result["benchmark"]]), "")
    say(f"Sealed {done.folder / PUBLIC}, which may be published, and {done.folder / INTERNAL}, which may not.")
    say(f"SHA-256 of {Path(PUBLIC, 'SHA256SUMS')}: {done.sha256}")


def show_grid(drawn: Drawn) -> None:
    placed = msgspec.convert(drawn.record, Grid)
    dots = sum(len(box.dots) for box in placed.boxes)
    say(f"On the grid: {dots}. Off it: {len(placed.off_grid)}.")
    say(*(f"Sealed {path}" for path in (drawn.json, drawn.svg, drawn.html)))


def _described(entry: GridEntry) -> list[str]:
    lines = [
        entry.wording,
        entry.figures and " ".join(wording.figures(entry.figures)),
        entry.explanation,
        entry.power_caveat,
        *entry.controls,
        *map(_exploratory, entry.exploratory),
        entry.disclosure,
        entry.caveat,
        *(f"Under {change.title}: {wording.gist(change)}" for change in entry.deviations),
        entry.engine and f"Standing: {entry.standing}. Engine: {entry.engine}.",
    ]
    return [f"{entry.benchmark}: {entry.label}", *(f"  {line}" for line in lines if line)]


def _exploratory(arm: ExploratoryFinding) -> str:
    line = f"({arm.label}) {arm.wording}"
    return f"{line}. {wording.FEW_QUESTIONS}" if arm.power_caveat else line
