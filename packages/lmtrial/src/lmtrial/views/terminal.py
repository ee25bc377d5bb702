"""What the commands print. Each function takes what its command returns."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from custody.kit.terminal import print_table, say
from lmtrial.core.result import Change, ClaimResult, EarlierVerdict
from lmtrial.core.scores import Scale
from lmtrial.folder.changes import in_words
from lmtrial.tasks.survey.columns import unused_note
from lmtrial.views import claim_lines, wording
from lmtrial.views.wording import on_scale

Value = Mapping[str, Any]

_PROMPT_LINES = 40
_DIGESTS = {
    "lock": "that of the lock, so the trial began as published. Only the result's digest vouches for the numbers.",
    "amendment": "that of the amendment {file}. It does not vouch for the numbers: the result's digest does.",
    "result": "that of the result, so every file is as it was published.",
    "earlier_result": (
        "that of an EARLIER result, {file}, whose evidence is all kept. The numbers above are of a later one."
    ),
}


def command(*words: str) -> str:
    return "  " + shlex.join(["lmtrial", *words])


def show_plan(plan: Value) -> None:
    for name, task in plan["tasks"].items():
        say(f"Task {name}", *(f"  {line}" for line in _task_lines(task)), "")
    say(*(f"Subset {name} holds {count:,} questions.\n" for name, count in plan["subsets"].items()))
    shown: dict[tuple[str, ...], list[str]] = {}
    for name, cell in plan["cells"].items():
        shown.setdefault((cell["first_prompt"], *cell["first_choices"]), []).append(name)
    for (prompt, *choices), names in shown.items():
        say(f"The first prompt of {', '.join(names)}", *(f"  | {line}" for line in _shortened(prompt.split("\n"))))
        say(*(f"  choice {choice!r}" for choice in choices), "")
    for task, judge in plan["judged"].items():
        say(
            f"The judge's first prompt for {task}",
            *(f"  | {line}" for line in _shortened(judge["first_prompt"].split("\n"))),
        )
        say(*(f"  verdict {choice!r}" for choice in judge["first_choices"]), "")
    print_table(
        ["cell", "rows", "prompt tokens", "longest", "parts to run"],
        (
            [
                name,
                f"{cell['rows']:,}",
                _count(cell["prompt_tokens"]),
                _count(cell["longest_prompt"]),
                f"{cell['parts_to_run']} of {cell['parts']}",
            ]
            for name, cell in plan["cells"].items()
        ),
    )
    say(*(f"{name}: {note}" for name, cell in plan["cells"].items() for note in cell["notes"]))
    show_power(plan)
    if plan["differs_from_lock"]:
        say("", "This differs from what is locked, and needs `lmtrial amend` before it runs:")
        show_changes(plan)


def show_power(plan: Value) -> None:
    for name, claim in plan["claims"].items():
        say("", f"Claim {name}: {claim_lines.stated(claim)}", *(f"  {line}" for line in claim_lines.power_lines(claim)))
        say(*_earlier_runs(claim))


def show_changes(plan: Value) -> None:
    say(*(f"  {in_words(Change(**change))}" for change in plan["changes"]))


def show_result(result: Value) -> None:
    level = f"{1 - result['alpha']:.4g}"
    all_binary = all(cell["scale"]["binary"] for cell in result["cells"].values())
    print_table(
        [
            "cell",
            "right",
            "accuracy" if all_binary else "score",
            f"{float(level):.1%} interval".replace(".0%", "%"),
            "chance",
            "",
        ],
        (
            [
                name,
                f"n = {cell['n']:,}" if cell["right"] is None else f"{cell['right']:,} of {cell['n']:,}",
                _on_scale(cell["score"], cell),
                _interval(cell),
                _percent(cell["chance"]),
                _remarks(cell),
            ]
            for name, cell in result["cells"].items()
        ),
    )
    for name, claim in result["claims"].items():
        verdict = claim["verdict"] or ("no verdict" if claim["lacks"] else "not run")
        elsewhere = "".join(f", {source}" for source in claim["sources"] if source != "local")
        say(
            "",
            f"Claim {name}: {verdict} ({claim['status']}{elsewhere})",
            *(f"  {line}" for line in claim_lines.decided(claim)),
        )
        for version, label in wording.versions(msgspec.convert(claim, ClaimResult))[1:]:
            then = f", as {version.name} in run {version.run}" if isinstance(version, EarlierVerdict) else ""
            heading = "Its first verdict" if label == wording.FIRST_VERDICT else f"Its {label}{then}"
            say(f"  {heading}: {version.verdict}. {next(claim_lines.decided(msgspec.to_builtins(version)))}")
        say(*_earlier_runs(claim))
    say("", f"Standing: {result['standing']}")


def _earlier_runs(claim: Value) -> Iterator[str]:
    if claim["earlier_runs"]:
        yield f"  Earlier runs of its weights, whatever they asked: {', '.join(map(str, claim['earlier_runs']))}."


def show_verified(found: Value, folder: str) -> None:
    show_result(found)
    say("", "In order:", *(f"  {_event(event, found['stamps'].get(event['file']))}" for event in found["events"]))
    say(*(f"  {name}: {stamped(stamp)}" for name, stamp in found["stamps"].items() if name.startswith("results/")), "")
    for name, again in (found["replay"] or {}).items():
        gap = f"; scores are off by at most {largest:.2g} a token" if (largest := again["largest_difference"]) else ""
        say(f"Replayed {again['rows']:,} rows of {name}: {again['differing']:,} differ{gap}.")
    for name, again in (found["rescore"] or {}).items():
        if "differing" in again:
            say(f"Judged {again['rows']:,} responses of {name} again: {again['differing']:,} verdicts differ.")
        else:
            late = f", but for {count:,} that timed out in only one run" if (count := again["timed_out_once"]) else ""
            say(f"Scored {again['rows']:,} rows of {name} again: all agree{late}.")
    say(*(f"Note: {note}" for note in found["notes"]))
    say(f"OK: {folder} verifies, with every cell, run and file accounted for. {found['cannot_see']}")
    if given := found["digest_of"]:
        say("The digest that you gave is " + _DIGESTS[given["kind"]].format(**given))
        if given["later_amendments"]:
            say(
                f"Amendments came after it ({given['later_amendments']}), which it does not cover: see the order above."
            )
    else:
        say("A folder that was forged throughout would pass too: give the published digest as --sha256.")
    say(
        *([f"Lock    SHA-256 {found['lock_sha256']}"] if found["lock_sha256"] else []),
        f"Result  SHA-256 {found['sha256']}",
    )


def stamped(stamp: Value) -> str:
    if stamp["time"] is None:
        return "it has a time stamp, which was not read: that needs lmtrial's `stamp` extra"
    checked = "" if stamp["checked"] else " (the time is unchecked without the authority's root, --tsa-root)"
    return f"stamped {stamp['time']} by {stamp['authority']}{checked}"


def _event(event: Value, stamp: Value | None) -> str:
    what = f"ran {', '.join(event['cells']) or 'nothing new'}" if event["kind"] == "run" else event["kind"]
    text = f": {' '.join(event['text'].split())[:200]}" if event["text"] else ""
    line = f"{event['at'] or 'undated'}  {event['file']}, {what}{text}"
    if stamp:
        line += f"; {stamped(stamp)}" + ("" if event["stamp"] else "; no run began with this stamp in place")
    return line


def _task_lines(task: Value) -> Iterator[str]:
    yield from task["reading"]
    yield from unused_note(task["unused_columns"])
    yield f"{task['n']:,} of its {task['rows']:,} rows are scored."
    if task["held_back"]:
        yield f"{task['held_back']:,} were passed over, since they are shots or repeat one."
    if task["shuffled"]:
        yield "The file stores the key first, so the options are shuffled by the seed."
    for reason in dict.fromkeys(each["reason"] for each in task["dropped"]):
        places = [each["place"] for each in task["dropped"] if each["reason"] == reason]
        yield (
            f"Dropped {len(places):,}, as {reason.replace('_', ' ')}: "
            f"{'; '.join(places[:3])}{'; …' if places[3:] else ''}"
        )
    if ids := task["order_dependent"]:
        yield (
            f"{len(ids):,} questions have an option such as 'both A and B', which a rotation changes: "
            f"{', '.join(ids[:10])}"
        )
    if surface := task["surface"]:
        yield (
            f"On the whole file the surface picker is right on {surface['accuracy']:.1%}, at a chance of "
            f"{surface['chance']:.1%} (p = {surface['p']:.2g})."
        )


def _remarks(cell: Value) -> str:
    remarks = [cell["source"]] if cell["source"] in ("served", "imported") else []
    # Many logs do not say why a response ended, so for them a count of none cut off would claim too much.
    shown_at_zero = ("unparsed",) if cell["source"] == "imported" else ("unparsed", "cut_off")
    for kind, count in sorted(cell["counts"].items()):
        if kind in shown_at_zero or (count and kind not in ("right", "wrong", "scored")):
            remarks.append(f"{count:,} {kind.replace('_', ' ')}")
    remarks += (f"perplexity by {unit} {each:,.5g}" for unit, each in cell["perplexities"].items() if unit != "byte")
    if (controlled := cell["surface_controlled"]) and controlled["accuracy"] is not None:
        remarks.append(f"surface-controlled {controlled['accuracy']:.1%}")
    if cell["spread"] is not None:
        remarks.append(f"replicates spread by {_on_scale(cell['spread'], cell)}")
    if labelled := cell["labelled"]:
        corrected = labelled["score"]
        remarks.append("awaits labels" if corrected is None else f"{_on_scale(corrected, cell)} corrected by labels")
    if cell["p"] is not None:
        remarks.append(f"no model; p = {cell['p']:.2g}")
    return ", ".join(remarks)


def _shortened(lines: list[str]) -> list[str]:
    half = _PROMPT_LINES // 2
    if len(lines) <= _PROMPT_LINES + 1:
        return lines
    return [*lines[:half], f"… {len(lines) - 2 * half} more lines, which --json gives …", *lines[-half:]]


def _interval(cell: Value) -> str:
    return "" if cell["low"] is None else f"{_on_scale(cell['low'], cell)} to {_on_scale(cell['high'], cell)}"


def _on_scale(score: float, cell: Value) -> str:
    return on_scale(score, Scale(**cell["scale"]))


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def _count(count: int | None) -> str:
    return "" if count is None else f"{count:,}"
