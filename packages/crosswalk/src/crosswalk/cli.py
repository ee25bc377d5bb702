"""The `crosswalk` command."""

import dataclasses
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import crosswalk
from crosswalk.drawing import terminal
from crosswalk.errors import NoAccess, ParserFailure
from custody.kit.options import flag, with_flags
from custody.kit.terminal import JsonFlag, new_app, print_json, print_result, run_app, say, warn

app = new_app("Turn benchmarks into items that nullrunner can test for cues, singly or as a pre-registered batch.")

RunFolder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run, or its public/.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="[default: a new folder under artifacts/]")]

DATA_FLAGS = {
    "batch": flag(Path, "A batch file.  [default: the contract's batch 1]", metavar="FILE"),
    "prereg": flag(Path, "The folder of the locked PREREG.md.", metavar="DIR"),
    "data_dir": flag(Path, "Read the data files here, and download nothing.", metavar="DIR"),
    "unpinned": flag(bool, "Accept other bytes. The result is exploratory.", "--unpinned"),
}
RUN_FLAGS = {
    "tool": flag(Path, "Your nulltest.py.  [default: nullrunner's own engine]", metavar="FILE"),
    "only": flag(list[str], "Run this benchmark. Repeatable.", metavar="NAME"),
    "jobs": flag(int, "Cores to use. No result depends on it.", metavar="N"),
}
LAYOUT_FLAGS = {
    "options": flag(str, "The options' one column, or their columns, as A,B,C,D.", metavar="COLUMNS"),
    "key": flag(str, "The column of the correct answer.", metavar="COLUMN"),
    "key_kind": flag(str, "How the key reads.", metavar="letter|index0|index1|text"),
    "keys_file": flag(Path, "A separate file of keys: one a line, or a table.", metavar="FILE"),
    "id": flag(str, "Each question's id, or none.", metavar="COLUMN"),
    "category": flag(str, "Each question's stratum, or none.", metavar="COLUMN"),
    "header": flag(bool, "With no header, columns are named 1, 2, …", "--header/--no-header"),
    "encoding": flag(str, "The file's encoding.  [default: utf-8]", metavar="NAME"),
    "join_continuations": flag(bool, "Options inside the question may run over several lines.", "--join-continuations"),
    "max_dropped": flag(int, "Stop if more rows than this are dropped.  [default: 10]", metavar="PERCENT"),
}


@app.command("build-b1")
@with_flags(DATA_FLAGS)
def build_b1(*, out: Out = None, json: JsonFlag = False, **flags: Any) -> None:
    """Turn Humanity's Last Exam into items for nullrunner.

    It takes the multiple-choice, text-only questions, and makes one item of each option.

    Example: crosswalk build-b1 --data-dir data --out b1
    """
    _show_build(crosswalk.build_b1(**_given(flags), out=out, notify=warn, progress=True), json)


@app.command("build-b3")
@with_flags(DATA_FLAGS)
def build_b3(*, out: Out = None, json: JsonFlag = False, **flags: Any) -> None:
    """Turn GraphWalks into items for nullrunner.

    Each item is a node that is, or is not, part of a task's answer.

    Example: crosswalk build-b3 --out b3
    """
    _show_build(crosswalk.build_b3(**_given(flags), out=out, progress=True), json)


@app.command("build-mc")
@with_flags(LAYOUT_FLAGS)
def build_mc(
    file: Annotated[Path, typer.Argument(help="Questions in CSV, TSV, JSON, JSONL, parquet or xlsx.")],
    *,
    out: Out = None,
    json: JsonFlag = False,
    **flags: Any,
) -> None:
    """Turn any multiple-choice file into items for nullrunner.

    What no flag names is read off the file, or asked for. It prints the command that tests the items.

    Example: crosswalk build-mc quiz.csv --out quiz
    """
    flags["options"] = flags["options"].split(",") if flags["options"] else None
    built = crosswalk.build_mc(file, **_given(flags), out=out)
    command = terminal.audit_command(built)
    _show_build(built, json, next=command)
    if not json:
        say("Next, test the items:", f"  {command}")


@app.command()
def freeze(
    prereg: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of PREREG.md, before it is locked.")],
    json: JsonFlag = False,
) -> None:
    """Record the installed code's digest, for a lock to pin.

    Example: crosswalk freeze prereg
    """
    pin = crosswalk.freeze(prereg)
    command = shlex.join(["custody", "lock", str(prereg / "PREREG.md"), "--pin", str(pin.path)])
    lines = [f"Sealed {pin.path}", f"SHA-256 of the code: {pin.code_sha256}", "Pin it when you lock:", f"  {command}"]
    print_result(json, {"path": str(pin.path), "code_sha256": pin.code_sha256}, *lines)


@app.command()
@with_flags(DATA_FLAGS | RUN_FLAGS)
def run(*, out: Out = None, json: JsonFlag = False, **flags: Any) -> None:
    """Test a pre-registered batch of benchmarks for cues.

    The same command with the same --out does what is left. It exits with 0 for every outcome that the plan foresees,
    "no data access" and "parser failure" among them.

    Example: crosswalk run --prereg prereg --data-dir data --out run
    """
    done = crosswalk.run(**_given(flags), out=out, notify=warn, progress=True)
    if json:
        print_json(_run_value(done))
    else:
        terminal.show_run(done)
        say("Next, draw the grid:", f"  {shlex.join(['crosswalk', 'grid', str(done.folder)])}")
    _exit(done)


@app.command()
def grid(
    folder: RunFolder,
    batch: Annotated[Path | None, typer.Option(metavar="FILE", help="The batch file, with later verdicts.")] = None,
    out: Out = None,
    json: JsonFlag = False,
) -> None:
    """Draw each benchmark's cue verdict against its review.

    It writes the two-by-two grid as JSON, SVG and HTML.

    Example: crosswalk grid run --out grid
    """
    drawn = crosswalk.grid(folder, out=out, batch=batch)
    if json:
        print_json(_grid_value(drawn))
    else:
        terminal.show_grid(drawn)


@app.command()
def verify(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run, its public/, or a build.")],
    sha256: Annotated[str | None, typer.Option(metavar="DIGEST", help="The digest that the command printed.")] = None,
    prereg: Annotated[Path | None, typer.Option(metavar="DIR", help="Where the lock is now.")] = None,
    data_dir: Annotated[Path | None, typer.Option(metavar="DIR", help="Build the items again from this data.")] = None,
    replay: Annotated[bool, typer.Option("--replay", help="Run every test again, with nullrunner's engine.")] = False,
    json: JsonFlag = False,
) -> None:
    """Check every hash, and derive every count and outcome again.

    Example: crosswalk verify run/public --sha256 DIGEST
    """
    found = crosswalk.verify(folder, sha256=sha256, prereg=prereg, data_dir=data_dir, replay=replay)
    verdict = f"OK: {folder} verifies. Standing: {found.record['standing']}. SHA-256 {found.sha256}"
    print_result(json, {"ok": True, **dataclasses.asdict(found)}, *found.notes, verdict)


@app.command()
def demo(out: Out = None, json: JsonFlag = False) -> None:
    """Run a small invented batch through to its grid, offline.

    Example: crosswalk demo --out demo
    """
    shown = crosswalk.demo(out=out, progress=True)
    if json:
        print_json({"run": _run_value(shown.run), "grid": _grid_value(shown.grid)})
    else:
        terminal.show_run(shown.run)
        terminal.show_grid(shown.grid)
    _exit(shown.run)


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def _show_build(built: crosswalk.Build, json: bool, **more: str) -> None:
    if json:
        places = {"folder": str(built.folder), "items": str(built.items), "sha256": built.sha256}
        print_json(built.record | places | more)
    else:
        terminal.show_build(built)


def _run_value(done: crosswalk.Run) -> dict[str, Any]:
    return done.record | {"folder": str(done.folder), "sha256": done.sha256}


def _grid_value(drawn: crosswalk.Drawn) -> dict[str, Any]:
    return drawn.record | {"folder": str(drawn.json.parent)}


def _exit(done: crosswalk.Run) -> None:
    code = 0
    for name, failure in done.failures.items():
        foreseen = isinstance(failure, NoAccess | ParserFailure)
        warn(f"{name}: {failure}", label="warning" if foreseen else "error")
        code = code if foreseen else max(code, failure.exit_code)
    raise typer.Exit(code)


def main(arguments: Sequence[str] | None = None) -> None:
    # Arrow's own allocator keeps a freed page of GraphWalks' prompts, a quarter of a gigabyte, beside the next.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    run_app(app, "crosswalk", arguments)
