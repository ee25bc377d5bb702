"""The `nullrunner` command."""

import contextlib
import dataclasses
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Unpack

import typer

import nullrunner
from custody import BadInput, sha256_file
from custody.kit import SUMS_NAME
from custody.kit.folders import SUPERSEDED, read_json
from custody.kit.options import with_flags
from custody.kit.result import fresh_name
from custody.kit.terminal import JsonFlag, new_app, print_json, print_result, progress, run_app, say, warn
from nullrunner.audit import pinned
from nullrunner.audit.folder import is_finished
from nullrunner.audit.running import resources_for, single_test
from nullrunner.audit.steps import Progress
from nullrunner.commands.flags import RUN_FLAGS, TEST_FLAGS, PairedSha256, ToolSha256
from nullrunner.formats import outcome_v1 as outcome
from nullrunner.formats.explain_v1 import EXPLAIN, cue_tables
from nullrunner.formats.page_v1 import REPORT_PAGE
from nullrunner.formats.picks_v1 import PICKS
from nullrunner.formats.settings_v1 import AuditFlags, from_flags
from nullrunner.formats.step_v1 import PRIMARY, REPORT, STDOUT, TOOL
from nullrunner.views import phrases, terminal

app = new_app("Can probes with no model recover a benchmark's labels from its text?")

_FILE_HELP = "Items in CSV, TSV, JSON, JSONL, parquet or .xlsx, gzipped or not."
File = Annotated[Path, typer.Argument(help=_FILE_HELP)]
Tool = Annotated[Path | None, typer.Option(metavar="FILE", help="Your copy of nulltest.py.")]
Jobs = Annotated[int | None, typer.Option(metavar="N", help="Cores to use. No result depends on it.  [default: all]")]
Timeout = Annotated[float, typer.Option(metavar="SECONDS", help="Stop the pinned tool after this long.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="[default: a new folder under artifacts/]")]


@app.command("test")
@with_flags(TEST_FLAGS)
def cue_test(
    file: File,
    *,
    tool: Tool = None,
    jobs: Jobs = None,
    timeout: Timeout = pinned.TIMEOUT,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the evidence in this folder.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show what each separating cell sees.")] = False,
    json: JsonFlag = False,
    **flags: Unpack[AuditFlags],
) -> None:
    """Ask whether the look of a text gives away its label.

    One test, with no controls. Exits with 0 for PASS; 1 for DISQUALIFIED, NOT_SCORABLE or an input error.

    Example: nullrunner test items.csv
    """
    out = out or (fresh_name("cue_test", "") if tool else None)
    earlier = out is not None and is_finished(out)
    try:
        options = from_flags(flags, has_tool=tool is not None)
        with _bars() as advance:
            resources = resources_for(options, tool, jobs, timeout, advance)
            result, items = single_test(file, options, resources, out=out, explain=explain)
    except BadInput as error:
        warn(str(error), label="error")
        raise typer.Exit(1) from error
    terminal.show_notes(result)
    if json:
        print_json(result)
    else:
        terminal.show_test(
            result, result["explain"] or cue_tables(items, result, test=options.test), everything=explain
        )
    if out:
        _show_sealed(out, json, earlier=earlier)
    raise typer.Exit(0 if result["verdict"] == outcome.PASS else 1)


@app.command()
@with_flags(RUN_FLAGS)
def run(
    file: Annotated[Path | None, typer.Argument(help=f"{_FILE_HELP} A study names its own.")] = None,
    out: Out = None,
    study: Annotated[Path | None, typer.Option(metavar="FILE", help="A study from `nullrunner freeze`.")] = None,
    *,
    lock: Annotated[Path | None, typer.Option(metavar="FILE", help="The study's lock.  [default: found]")] = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The benchmark's name, for the page.")] = None,
    label_names: Annotated[str | None, typer.Option(metavar="A,B", help="What labels 0 and 1 are, in words.")] = None,
    tool: Tool = None,
    jobs: Jobs = None,
    timeout: Timeout = pinned.TIMEOUT,
    explain: Annotated[bool, typer.Option("--explain", help="Show what each separating cell sees.")] = False,
    json: JsonFlag = False,
    **flags: Unpack[AuditFlags],
) -> None:
    """Check the test on known cases, then run it and seal it all.

    Exits with 0 whatever the outcome. If it is stopped, the same command with the same --out finishes it.

    Example: nullrunner run items.csv --out audit
    """
    out = out or fresh_name("cue_run", "")
    earlier = is_finished(out)
    with _bars() as advance:
        result = nullrunner.run(
            file,
            out=out,
            study=study,
            lock=lock,
            title=title,
            label_names=None if label_names is None else label_names.split(","),
            notify=warn,
            tool=tool,
            jobs=jobs,
            timeout=timeout,
            progress=advance,
            **flags,
        )
    terminal.show_notes(result)
    if json:
        print_json(result)
    else:
        primary, cues = read_json(out / PRIMARY / REPORT), read_json(out / EXPLAIN)["cells"]
        picks = read_json(out / PICKS) if (out / PICKS).exists() else None
        terminal.show_run(result, primary, cues, picks, everything=explain)
        say("", f"Report  {out / REPORT_PAGE}")
    _show_sealed(out, json, earlier=earlier)


@app.command()
@with_flags(RUN_FLAGS)
def freeze(
    file: File,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="[default: a new file under artifacts/]")] = None,
    *,
    tool: Tool = None,
    json: JsonFlag = False,
    **flags: Unpack[AuditFlags],
) -> None:
    """Write an audit's settings to a file, ready to lock.

    It fixes the file's hash, the columns, the test and the seeds.

    Example: nullrunner freeze items.csv --out study.toml
    """
    frozen = nullrunner.freeze(file, out=out or fresh_name("cue_study", ".toml"), tool=tool, **flags)
    terminal.show_notes(frozen)
    if json:
        print_json(frozen)
        return
    with_tool = ["--tool", str(tool or TOOL)] if tool or flags.get("engine") in ("pinned", "both") else []
    say(
        f"Read    {frozen['n']:,} items: {phrases.keys(frozen['keys'])}",
        f"Sealed  {frozen['path']}, for the {phrases.TESTS[frozen['test']]}",
        f"SHA-256 {frozen['sha256']}",
        "Next:",
        "  " + shlex.join(["custody", "lock", frozen["path"]]),
        "  " + shlex.join(["nullrunner", "run", "--study", frozen["path"], *with_tool, "--out", "audit"]),
    )


@app.command("fetch-tool")
def fetch_tool(
    out: Annotated[Path, typer.Option(metavar="DIR")] = Path("artifacts/nulltest"),
    url: Annotated[str, typer.Option(help="The address of the folder that holds both programs.")] = pinned.HOME,
    tool_sha256: ToolSha256 = None,
    paired_tool_sha256: PairedSha256 = None,
    json: JsonFlag = False,
) -> None:
    """Download nulltest, the published program for this test.

    nulltest.py and nulltest_paired.py are checked against their known hashes.

    Example: nullrunner fetch-tool --out nulltest
    """
    path = nullrunner.fetch_tool(out, url=url, tool_sha256=tool_sha256, paired_tool_sha256=paired_tool_sha256)
    flag = shlex.join(["--tool", str(path)])
    print_result(json, {"tool": str(path)}, f"Both programs match their pins. Use them with {flag}")


@app.command()
def selftest(
    tool: Annotated[Path, typer.Option(metavar="FILE", help="Your copy of nulltest.py.")],
    out: Out = None,
    tool_sha256: ToolSha256 = None,
    timeout: Timeout = pinned.TIMEOUT,
    json: JsonFlag = False,
) -> None:
    """Run nulltest's own self-test, and record it.

    No audit depends on its outcome.

    Example: nullrunner selftest --tool nulltest/nulltest.py
    """
    out = out or fresh_name("cue_selftest", "")
    earlier = is_finished(out)
    result = nullrunner.selftest(tool, out=out, tool_sha256=tool_sha256, timeout=timeout)
    if json:
        print_json(result)
    else:
        ending = "ran out of time" if result["exit_code"] is None else f"exited with {result['exit_code']}"
        say(
            f"The self-test of {phrases.engine(result['engine'])} {ending}. This is recorded, and is not a gate.",
            f"Output  {out / STDOUT}, SHA-256 {result['stdout_sha256']}",
        )
    _show_sealed(out, json, earlier=earlier)


@app.command()
def verify(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    sha256: Annotated[str | None, typer.Option(metavar="HASH", help="The digest that the run printed.")] = None,
    lock: Annotated[Path | None, typer.Option(help="Where the study's lock is now.")] = None,
    replay: Annotated[bool, typer.Option("--replay", help="Test every step again with our engine.")] = False,
    json: JsonFlag = False,
) -> None:
    """Check an audit's files, and derive its outcome again.

    Example: nullrunner verify audit --replay
    """
    found = nullrunner.verify(folder, sha256=sha256, lock=lock, replay=replay)
    if json:
        print_json({"ok": True, **dataclasses.asdict(found)})
    else:
        say(f"OK: {folder} verifies.", *terminal.summary(found.result), f"SHA-256   {found.sha256}", *found.notes)


def _show_sealed(out: Path, json: bool, *, earlier: bool) -> None:
    """`earlier` says that the folder was finished before this command."""
    sums, digest = out / SUMS_NAME, sha256_file(out / SUMS_NAME)
    if (out / SUPERSEDED).exists() and not earlier:
        warn(f"{out / SUPERSEDED} holds earlier attempts or stray files. It is not sealed: leave it out of any copy.")
    if json:
        warn(f"{sums}, SHA-256 {digest}", label="finished already" if earlier else "sealed")
    elif earlier:
        say(f"Checked {sums}: this folder was finished already, and nothing was run.", f"SHA-256 {digest}")
    else:
        say(f"Sealed  {sums}", f"SHA-256 {digest}")


@contextlib.contextmanager
def _bars() -> Iterator[Progress]:
    """One bar at a time, for the step in hand."""
    with contextlib.ExitStack() as stack:
        shown, reached, advance = ("", 0), 0, None

        def show(step: str, done: int, total: int) -> None:
            nonlocal shown, reached, advance
            if advance is None or shown != (step, total):
                stack.close()
                shown, reached, advance = (step, total), 0, stack.enter_context(progress(step, total or 1))
            advance(done - reached)
            reached = done

        yield show


def main(arguments: Sequence[str] | None = None) -> None:
    run_app(app, "nullrunner", arguments)
