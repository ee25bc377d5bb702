"""The `crosswalk` command."""

import dataclasses
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, cast

import typer

import crosswalk
from crosswalk.drawing import terminal
from crosswalk.errors import NoAccess, ParserFailure
from crosswalk.formats.items_v1 import MAX_DROPPED_PERCENT
from custody.kit.terminal import JsonFlag, new_app, print_json, run_app, say, warn

app = new_app("Items for the cue test from HLE, GraphWalks or any multiple-choice benchmark, and the four-box grid.")

Batch = Annotated[Path | None, typer.Option(metavar="FILE", help="A batch file.  [default: the contract's batch 1]")]
Prereg = Annotated[Path | None, typer.Option(metavar="DIR", help="The folder of the locked PREREG.md.")]
DataDir = Annotated[Path | None, typer.Option(metavar="DIR", help="Read the data files here, and download nothing.")]
Unpinned = Annotated[bool, typer.Option("--unpinned", help="Accept other bytes. The result is exploratory.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="[default: a new folder under artifacts/]")]
RunFolder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run, or its public/.")]


@app.command("build-b1")
def build_b1(
    batch: Batch = None,
    prereg: Prereg = None,
    data_dir: DataDir = None,
    unpinned: Unpinned = False,
    out: Out = None,
    json: JsonFlag = False,
) -> None:
    """Build HLE's multiple-choice, text-only items and pairs."""
    given: dict[str, Any] = {"batch": batch, "prereg": prereg, "data_dir": data_dir, "unpinned": unpinned, "out": out}
    _show_build(crosswalk.build_b1(**given, notify=warn, progress=True), json)


@app.command("build-b3")
def build_b3(
    batch: Batch = None,
    prereg: Prereg = None,
    data_dir: DataDir = None,
    unpinned: Unpinned = False,
    out: Out = None,
    json: JsonFlag = False,
) -> None:
    """Build GraphWalks' answer and non-answer nodes."""
    built = crosswalk.build_b3(batch=batch, prereg=prereg, data_dir=data_dir, unpinned=unpinned, out=out, progress=True)
    _show_build(built, json)


@app.command("build-mc")
def build_mc(
    file: Annotated[Path, typer.Argument(help="Questions in CSV, TSV, JSON, JSONL or parquet.")],
    options: Annotated[
        str | None, typer.Option(metavar="COLUMNS", help="The options' one column, or their columns, as A,B,C,D.")
    ] = None,
    key: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of the correct answer.")] = None,
    key_kind: Annotated[
        str | None, typer.Option(metavar="letter|index0|index1|text", help="How the key reads.")
    ] = None,
    id: Annotated[str | None, typer.Option(metavar="COLUMN", help="Each question's id, or none.")] = None,
    category: Annotated[str | None, typer.Option(metavar="COLUMN", help="Each question's stratum, or none.")] = None,
    header: Annotated[
        bool | None, typer.Option("--header/--no-header", help="With no header, columns are named 1, 2, …")
    ] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The file's encoding.")] = "utf-8",
    join_continuations: Annotated[
        bool, typer.Option("--join-continuations", help="Options inside the question may run over several lines.")
    ] = False,
    max_dropped: Annotated[
        int, typer.Option(metavar="PERCENT", help="Stop if more rows than this are dropped.")
    ] = MAX_DROPPED_PERCENT,
    out: Out = None,
    json: JsonFlag = False,
) -> None:
    """Build items from any multiple-choice benchmark. What no flag names is read off the file, or asked for."""
    built = crosswalk.build_mc(
        file,
        out=out,
        options=options.split(",") if options else (),
        key=key,
        key_kind=cast(Any, key_kind),
        id=id,
        category=category,
        header=header,
        encoding=encoding,
        join_continuations=join_continuations,
        max_dropped=max_dropped,
    )
    command = terminal.audit_command(built)
    _show_build(built, json, next=command)
    if not json:
        say("Next, test the items:", f"  {command}")


@app.command()
def run(
    batch: Batch = None,
    prereg: Prereg = None,
    data_dir: DataDir = None,
    unpinned: Unpinned = False,
    tool: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your nulltest.py.  [default: nullrunner's own engine]")
    ] = None,
    only: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Run this benchmark. Repeatable.")] = None,
    jobs: Annotated[int | None, typer.Option(metavar="N", help="Cores to use. No result depends on it.")] = None,
    out: Out = None,
    json: JsonFlag = False,
) -> None:
    """Run the whole batch: the gates, the self-test, and each benchmark with its controls.

    The same command with the same --out does what is left. It exits with 0 for every outcome that the contract
    foresees, "no data access" and "parser failure" among them.
    """
    done = crosswalk.run(
        out=out,
        batch=batch,
        prereg=prereg,
        data_dir=data_dir,
        unpinned=unpinned,
        tool=tool,
        only=only or (),
        jobs=jobs,
        notify=warn,
        progress=True,
    )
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
    """Draw a run's four-box grid as JSON, SVG and HTML."""
    drawn = crosswalk.grid(folder, out=out, batch=batch)
    if json:
        print_json(drawn.record | {"folder": str(drawn.json.parent)})
    else:
        terminal.show_grid(drawn)


@app.command()
def verify(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run, its public/, or a build.")],
    sha256: Annotated[str | None, typer.Option(metavar="DIGEST", help="The digest that the command printed.")] = None,
    prereg: Prereg = None,
    data_dir: Annotated[Path | None, typer.Option(metavar="DIR", help="Build the items again from this data.")] = None,
    replay: Annotated[bool, typer.Option("--replay", help="Run every test again, with nullrunner's engine.")] = False,
    json: JsonFlag = False,
) -> None:
    """Check every hash, and derive every count and outcome again."""
    found = crosswalk.verify(folder, sha256=sha256, prereg=prereg, data_dir=data_dir, replay=replay)
    if json:
        print_json({"ok": True, **dataclasses.asdict(found)})
    else:
        say(*found.notes, f"OK: {folder} verifies. Standing: {found.record['standing']}. SHA-256 {found.sha256}")


@app.command()
def demo(out: Out = None, json: JsonFlag = False) -> None:
    """Generate small data in both real layouts, and run it through to the grid, offline."""
    shown = crosswalk.demo(out=out, progress=True)
    if json:
        print_json({"run": _run_value(shown.run), "grid": shown.grid.record | {"folder": str(shown.grid.json.parent)}})
    else:
        terminal.show_run(shown.run)
        terminal.show_grid(shown.grid)
    _exit(shown.run)


def _show_build(built: crosswalk.Build, json: bool, **more: str) -> None:
    if json:
        print_json(
            built.record | {"folder": str(built.folder), "items": str(built.items), "sha256": built.sha256} | more
        )
    else:
        terminal.show_build(built)


def _run_value(done: crosswalk.Run) -> dict[str, Any]:
    return done.record | {"folder": str(done.folder), "sha256": done.sha256}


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
