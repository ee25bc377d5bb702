"""The subcommands that both model commands have."""

import dataclasses
import shlex
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from custody import sha256_file
from custody.kit.options import with_flags
from custody.kit.terminal import JsonFlag, print_json, print_result, print_table, progress, say, warn
from lmscore.commands import flags
from lmscore.formats.study_v1 import S
from lmscore.runner import planning, replay, running, shards
from lmscore.runner.protocol import C, J, R, StudyProtocol
from lmscore.runner.results import Sealed, Verified

Show = Callable[[Mapping[str, Any]], None]
_TERMINAL = running.Watcher(warn, progress)


def add_commands(
    app: typer.Typer,
    program: str,
    protocol: StudyProtocol[S, C, J, R],
    own_flags: Mapping[str, Any],
    show: Show,
    write_report: Callable[..., Path],
) -> None:
    """`show` prints the counts of a whole result."""

    def command(example: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
        return app.command(epilog=f"Example: {program} {example}")

    @command("run --out result.json")
    @with_flags({**own_flags, **flags.STUDY, **flags.SHARD, **flags.LOCK})
    def run(*, json: JsonFlag = False, **options: Any) -> None:
        """Run a study, and seal its result."""
        _print_sealed(running.run(protocol, options, watcher=_TERMINAL), show, json=json)

    @command("plan --model OWNER/NAME")
    @with_flags({**own_flags, **flags.STUDY, **flags.SHARD, **flags.LOCK})
    def plan(*, json: JsonFlag = False, **options: Any) -> None:
        """Show what a run would do, without loading the model.

        It downloads and hashes the files, and writes nothing.
        """
        _print_plan(planning.plan(protocol, options), json=json)

    @command("freeze --out study.toml")
    @with_flags({**own_flags, **flags.STUDY})
    def freeze(*, json: JsonFlag = False, **options: Any) -> None:
        """Write a run's options to a file, ready to lock.

        It holds the hashes of the model, the inputs and the code.
        """
        frozen = planning.freeze(protocol, options)
        _warn(frozen.warnings)
        lines = f"Froze {frozen.path}", f"SHA-256 {frozen.sha256}", f"Lock it with: custody lock {_quoted(frozen.path)}"
        print_result(json, {"path": str(frozen.path), "sha256": frozen.sha256}, *lines)

    @command("merge shards --out result.json")
    @with_flags({**flags.OUT, **flags.LOCK})
    def merge(
        paths: Annotated[list[Path], typer.Argument(metavar="SHARD...", help="The shards, or their folder.")],
        *,
        json: JsonFlag = False,
        **options: Any,
    ) -> None:
        """Join the shards of one run into one result."""
        sealed = shards.merge(protocol, paths, **options)
        _warn(sealed.result["warnings"])
        _print_sealed(sealed, show, json=json)

    @command("verify result.json --sha256 DIGEST")
    @with_flags(flags.VERIFY)
    def verify(result: Path, *, json: JsonFlag = False, **options: Any) -> None:
        """Derive every number of a result again, with no model."""
        found = replay.verify(protocol, result, options, watcher=_TERMINAL)
        _print_verified(found, digest_given=options["sha256"] is not None, json=json)

    @command("report result.json --out report.html")
    @with_flags({**flags.OUT, **flags.LOCK})
    def report(
        results: Annotated[list[Path], typer.Argument(metavar="RESULT...")], *, json: JsonFlag = False, **options: Any
    ) -> None:
        """Write one self-contained page.

        Several results of one study stand side by side.
        """
        page = write_report(results, **options)
        print_result(json, {"path": str(page), "sha256": sha256_file(page)}, f"Wrote {page}")


def _print_sealed(sealed: Sealed, show: Show, *, json: bool) -> None:
    result = sealed.result
    if not json and result["summary"] is not None:
        show(result)
    value = {key: result[key] for key in ("summary", "resource_ledger", "shard")}
    part = f"shard {result['shard']['index']}/{result['shard']['count']} " if result["shard"] else ""
    print_result(
        json,
        {**_heading(sealed.path, sealed.sha256, result), **value, "reused": sealed.reused},
        f"{result['model']['name']} on {result['device']}, {result['execution']} execution.",
        _standing(result),
        f"{'Skipped the finished' if sealed.reused else 'Sealed'} {part}{sealed.path}",
        f"SHA-256 {sealed.sha256}",
    )


def _print_verified(found: Verified, *, digest_given: bool, json: bool) -> None:
    lines = [*(f"Note: {note}" for note in found.notes), f"OK: {found.path} verifies. {_standing(found.result)}"]
    unchecked = list(found.unchecked)
    if again := found.replay:
        where = f", at {again.where}" if again.where else ""
        lines.append(
            f"Replayed {again.calls:,} calls: {again.differing_calls:,} differ, within the tolerance. "
            f"The largest difference is {again.largest_difference:.3g}{where}."
        )
    else:
        unchecked.append("that the model gives these records (--replay)")
        if not digest_given:
            lines.append(
                "This cannot catch a consistent forgery: --sha256 with a published digest can, as can --replay."
            )
    lines.append(f"SHA-256 {found.sha256}")
    if unchecked:
        lines.append(f"Not checked: {'; '.join(unchecked)}.")
    value = {"ok": True, **_heading(found.path, found.sha256, found.result), "notes": found.notes}
    print_result(json, {**value, "replay": again and dataclasses.asdict(again), "unchecked": found.unchecked}, *lines)


def _print_plan(plan: Mapping[str, Any], *, json: bool) -> None:
    _warn(plan["warnings"])
    if json:
        print_json(plan)
        return
    counts = [(name, f"{count:,}") for name, count in plan["resource_ledger"].items() if count]
    print_table(["planned", "count"], counts)
    checked = "Its files were hashed." if plan["checkpoint_checked"] else "The checkpoint was not checked."
    say("", *(f"{name} {value}" for name, value in plan.items() if name.endswith("_sha256")))
    say(f"Model {plan['model']['name']}. {checked} {_standing(plan)}")
    if plan["memory"]:
        say(f"It needs {plan['memory']}.")
    say("No weights were loaded.")


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        warn(warning)


def _heading(path: Path, sha256: str, result: Mapping[str, Any]) -> dict[str, object]:
    return {"path": str(path), "sha256": sha256, "schema": result["schema"], "standing": result["standing"]}


def _standing(result: Mapping[str, Any]) -> str:
    names = [deviation["name"] for deviation in result["lock"]["deviations"]] if result["lock"] else []
    return f"Standing: {result['standing']}" + (f", with {', '.join(names)}." if names else ".")


def _quoted(path: Path) -> str:
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))
