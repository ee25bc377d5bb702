"""The `lmtrial` command."""

import contextlib
import functools
import gc
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import lmtrial
from custody import BadInput
from custody.kit.options import flag, with_flags
from custody.kit.terminal import JsonFlag, new_app, print_json, print_result, run_app, say, warn
from lmtrial.drafts.draft import Form
from lmtrial.folder.archive import REPORT, Archive
from lmtrial.views import terminal
from lmtrial.views.wording import counted

app = new_app("Fix your models, benchmarks and claims beforehand; run them; and let anyone check the verdict.")

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder that holds trial.toml.")]
Device = Annotated[
    Literal["auto", "cuda", "mps", "cpu"] | None, typer.Option(help="auto takes CUDA, then MPS, then the CPU.")
]
Vllm = Annotated[
    str | None, typer.Option(metavar="PATH", help='The program for engine = "vllm", if it is not on the PATH.')
]
Tsa = Annotated[
    str | None, typer.Option(metavar="URL", help="Have this time-stamping authority sign the digest and the time.")
]
_READING = {
    "options": flag(str, "The options' one column, or their columns, as A,B,C,D.", metavar="COLUMNS"),
    "key": flag(str, "The column of the right answer.", metavar="COLUMN"),
    "key_kind": flag(Literal["letter", "index0", "index1", "text"], "How the key reads."),
    "keys_file": flag(str, "The keys, if they are in a file of their own.", metavar="FILE"),
    "id": flag(str, "Each question's id, or none.", metavar="COLUMN"),
    "category": flag(str, "Each question's category, or none.", metavar="COLUMN"),
    "header": flag(bool, "With no header, columns are named 1, 2, …", "--header/--no-header"),
    "encoding": flag(str, "The file's encoding.  [default: utf-8]", metavar="NAME"),
    "join_continuations": flag(bool, "Options inside the question may run over several lines.", "--join-continuations"),
    "fixed_options": flag(str, "Options that all rows share, in the keys' order, as no,yes.", metavar="TEXTS"),
    "question": flag(str, "The columns that the prompt shows, in order, as passage,question.", metavar="COLUMNS"),
    "answer": flag(str, "The column of the answer that a model should write.", metavar="COLUMN"),
    "form": flag(Form, "Ask a question, continue a text, ask for its last word, or score all of it."),
    "scorer": flag(str, "Your own function that marks a response.", metavar="FILE.py:FUNCTION"),
}
_LM_EVAL = {
    "shots": flag(int, "With --task: lm-eval's --num_fewshot.", metavar="N"),
    "include_path": flag(Path, "With --task: a folder of your own definitions.", metavar="DIR"),
    "metric": flag(str, "With --task: this metric, in each task that has it.", metavar="NAME"),
    "filter": flag(str, "With --task: this filter, in each task that has it.", metavar="NAME"),
    "allow_code": flag(bool, "With --task: admit tasks that run the code a model writes.", "--allow-code"),
}


@app.command()
@with_flags(_READING | _LM_EVAL)
def init(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The trial's folder.")],
    data: Annotated[
        str | None, typer.Argument(metavar="DATA", help="A benchmark: a table, a folder of tables, or a glob.")
    ] = None,
    task: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="In the place of DATA: a task or group of lm-eval's. Repeatable."),
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="ID|DIR", help="On the hub, or a folder. Repeatable.")
    ] = None,
    *,
    json: JsonFlag = False,
    **reading: Any,
) -> None:
    """Draft a trial of a benchmark's file, or of lm-eval's tasks.

    Example: lmtrial init arc.jsonl --out arc --model OWNER/NAME
    """
    lists = ("options", "fixed_options", "question")
    given = {name: value.split(",") if name in lists else value for name, value in reading.items() if value is not None}
    notify = functools.partial(warn, label="init")
    draft = lmtrial.init(data, out=out, models=model or (), tasks=task or (), notify=notify, **given)
    made = counted(len(draft["tasks"]), "task") if task else f"the {draft['kind']} task {draft['task']}"
    lines = [*draft["reading"], f"Drafted {draft['path']}, with {made}."]
    print_result(
        json, draft, *lines, "Edit it, and see what it would do with:", terminal.command("plan", Archive(out).argument)
    )
    _warn(draft)


@app.command()
def plan(
    folder: Folder,
    prompts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write every prompt to a new .jsonl, .csv or .parquet file.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Show what a trial would do, without loading a model.

    That is: how each file is read, the first prompts, every mistake, and each claim's power.

    Example: lmtrial plan arc
    """
    found = lmtrial.plan(folder, prompts=prompts)
    if json:
        print_json(found)
    else:
        terminal.show_plan(found)
        say(*(["", f"Prompts {prompts}"] if prompts else []))
    _warn(found)


@app.command()
def lock(
    folder: Folder,
    seen: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Disclose any earlier look at the data or the models.")
    ] = None,
    tsa: Tsa = None,
    json: JsonFlag = False,
) -> None:
    """Fix the trial, its data, its models and the code.

    It prints the digest to publish before the work.

    Example: lmtrial lock arc --seen "I read ten questions."
    """
    _show_fixed(lmtrial.lock(folder, seen=seen, tsa=tsa), folder, json)


@app.command()
def amend(
    folder: Folder,
    why: Annotated[str, typer.Option(metavar="TEXT", help="Why the trial changes.")],
    tsa: Tsa = None,
    json: JsonFlag = False,
) -> None:
    """Record an edit to a locked trial, and why.

    The report shows it, and a claim that it touches keeps its first verdict.

    Example: lmtrial amend arc --why "A reviewer asked for a third model."
    """
    _show_fixed(lmtrial.amend(folder, why=why, tsa=tsa), folder, json)


@app.command()
def run(
    folder: Folder,
    device: Device = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Run share I of N, from 0. A plain run then joins them.")
    ] = None,
    vllm: Vllm = None,
    tsa: Tsa = None,
    json: JsonFlag = False,
) -> None:
    """Run what is missing, and decide the claims.

    It writes report.html, and prints the digest to publish with the numbers.

    Example: lmtrial run arc
    """
    with _stoppable("the same command goes on from them"):
        result = lmtrial.run(folder, device=device, shard=shard, tsa=tsa, vllm=vllm, notify=warn, progress=True)
    if json:
        print_json(result)
    elif shard is not None:
        say(
            f"Shard {shard} ran {result['parts_run']} parts, and {result['parts_missing']} of the trial's are still "
            "missing."
        )
        say("Once all shards have ended, join them with:", terminal.command("run", Archive(folder).argument))
    else:
        _show_sealed(result)


@app.command()
def label(
    folder: Folder,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the sheet to a new .csv file.")] = None,
    sheet: Annotated[Path | None, typer.Option("--from", metavar="FILE", help="Take the filled sheet back.")] = None,
    json: JsonFlag = False,
) -> None:
    """Have people label a sample of a judged task's responses.

    The sheet shows no model and no verdict. Its labels correct the claims at the next run.

    Example: lmtrial label qa --out sheet.csv
    """
    found, argument = lmtrial.label(folder, out=out, sheet=sheet), Archive(folder).argument
    _warn(found)
    if out is None:
        lines = [f"Took {found['labels']:,} new labels, and {found['replaced']:,} that replace others."]
        lines += ["Decide the claims with:", terminal.command("run", argument)]
    else:
        lines = [f"Wrote {found['responses']:,} responses to {out}."]
        lines += (f"For {task}, a `label` is one of {', '.join(own)}." for task, own in found["verdicts"].items())
        lines += ["Once every row has its label:", terminal.command("label", argument, "--from", str(out))]
    print_result(json, found, *lines)


@app.command()
def verify(
    folder: Folder,
    sha256: Annotated[
        str | None, typer.Option(metavar="DIGEST", help="A published digest: the lock's or the result's.")
    ] = None,
    replay: Annotated[
        str | None, typer.Option(metavar="[N]", help="Ask the models again: N questions a cell, or all.")
    ] = None,
    rescore: Annotated[
        bool, typer.Option("--rescore", help="Compute stored scores again. This runs any Python that the trial holds.")
    ] = False,
    device: Device = None,
    moved: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="Where a model's path is now. Repeatable.")
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="What a replay allows, a token.  [default: by the dtype; 0.0002 in float32]")
    ] = None,
    vllm: Vllm = None,
    tsa_root: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The root certificate of a time-stamping authority.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Check every file, and derive every verdict again.

    No model and no network is needed.

    Example: lmtrial verify arc --sha256 DIGEST
    """
    if replay not in (None, "all") and not (str(replay).isdecimal() and int(str(replay))):
        raise BadInput(f"--replay takes a number of questions from 1, or nothing for all, and was given {replay}")
    if not all("=" in pair for pair in moved or ()):
        raise BadInput("--moved takes OLD=NEW: a path as trial.toml has it, and where that is now")
    found = lmtrial.verify(
        folder,
        sha256=sha256,
        replay=replay == "all" or int(replay or 0),
        rescore=rescore,
        device=device,
        moved=dict(pair.split("=", 1) for pair in moved or ()),
        tolerance=tolerance,
        vllm=vllm,
        tsa_root=tsa_root,
        progress=True,
    )
    if json:
        print_json(found)
    else:
        terminal.show_verified(found, str(folder))


@app.command()
def stamp(
    folder: Folder,
    tsa: Annotated[str, typer.Option(metavar="URL", help="The time-stamping authority.")],
    json: JsonFlag = False,
) -> None:
    """Have an authority vouch for when the trial was fixed.

    It stamps the lock, the amendments and the last result, where they have no time stamp yet.

    Example: lmtrial stamp arc --tsa URL
    """
    found = lmtrial.stamp(folder, tsa=tsa)
    lines = [f"{name}: {terminal.stamped(each)}" for name, each in found["stamps"].items()]
    print_result(json, found, *(lines or ["All of them are stamped already."]))


@app.command()
def report(
    folder: Folder,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a fresh page here.")] = None,
    json: JsonFlag = False,
) -> None:
    """Write the report again. No model is needed.

    It puts back a report.html that is missing or was changed, or writes a fresh page.

    Example: lmtrial report arc --out arc.html
    """
    found, own = lmtrial.report(folder, out=out), Archive(folder).folder / REPORT
    if found["sealed_page"] == "lost":
        warn(f"{own} is missing or was changed, and this version cannot make it again. `verify` needs it from a copy.")
    lines = [f"Restored {own}."] if found["sealed_page"] == "restored" else []
    lines += [f"The changed page is now {found['kept']}."] if found["kept"] else []
    print_result(json, found, *lines, f"Report  {found['path']}")


@app.command()
def export(
    folder: Folder,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new .csv, .parquet, .tex, .md or .svg file.")],
    json: JsonFlag = False,
) -> None:
    """Write the rows, the tables or the figure, for a paper.

    By suffix: a row for each model and question (.csv, .parquet), the tables (.tex, .md), the claims' figure (.svg).

    Example: lmtrial export arc --out tables.tex
    """
    found = lmtrial.export(folder, out=out)
    print_result(json, found, f"Wrote {found['path']}")


@app.command()
def demo(
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder.  [default: under artifacts/]")] = None,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Lock and run a small trial, to see its report.

    It runs SmolLM2-135M-Instruct on generated questions with a planted cue.

    Example: lmtrial demo --out demo
    """
    with _stoppable("the same command goes on from them" if out else "`lmtrial run` on its folder goes on from them"):
        result = lmtrial.demo(out=out, device=device, notify=warn, progress=True)
    if json:
        print_json(result)
        return
    _show_sealed(result)
    check = terminal.command("verify", Archive(result["folder"]).argument, "--sha256", result["sha256"])
    say("A reviewer would check it with:", check)


@contextlib.contextmanager
def _stoppable(advice: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        warn(f"the parts that were finished are kept, and {advice}", label="stopped")
        raise typer.Exit(130) from None


def _show_sealed(result: Mapping[str, Any]) -> None:
    terminal.show_result(result)
    say(
        f"Report  {result['report']}",
        *_stamp_line(result),
        "Publish this digest with the numbers:",
        f"SHA-256 {result['sha256']}",
    )


def _show_fixed(fixed: Mapping[str, Any], folder: Path, json: bool) -> None:
    _warn(fixed)
    if json:
        print_json(fixed)
        return
    terminal.show_changes(fixed)
    terminal.show_power(fixed)
    say(
        "",
        f"Sealed  {fixed['path']}",
        *_stamp_line(fixed),
        "Publish this digest before you run:",
        f"SHA-256 {fixed['sha256']}",
    )
    say("Then:", terminal.command("run", Archive(folder).argument))


def _stamp_line(value: Mapping[str, Any]) -> list[str]:
    stamp = value.get("stamp")
    return [f"Stamped {stamp['time']} by {stamp['authority']}"] if stamp else []


def _warn(value: Mapping[str, Any]) -> None:
    for warning in value["warnings"]:
        warn(warning)


def _with_replay_value(words: Sequence[str]) -> list[str]:
    """typer has no flag whose value may be left out."""
    followed = zip(words, [*words[1:], ""], strict=False)
    return [
        "--replay=all" if word == "--replay" and not after.lstrip("-").isdecimal() and after != "all" else word
        for word, after in followed
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    gc.set_threshold(20_000)  # a large table is millions of small objects, which the collector would visit too often
    run_app(app, "lmtrial", _with_replay_value(sys.argv[1:] if arguments is None else arguments))
