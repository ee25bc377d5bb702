"""Sentences that the terminal and the page share. No stored field is held to any of them."""

import string
from collections.abc import Mapping
from typing import Any

from custody.kit.result import came_by_deviation, study_deviation
from nullrunner.formats.outcome_v1 import (
    CONTROL_FAILED,
    DISQUALIFIED,
    INVALID,
    NOT_SCORABLE,
    PASS,
    PLANTED_NEEDED,
    Outcome,
    planted_fraction,
    void_at,
)

Record = Mapping[str, Any]

BORDERLINE = "BORDERLINE"
WORDING = {
    DISQUALIFIED: "labels recoverable from surface",
    PASS: "no surface cue detected at this n",
    NOT_SCORABLE: "NOT_SCORABLE",
    INVALID: "INVALID: planted cue not detected",
    CONTROL_FAILED: "control failed",
}
MEANING = {
    DISQUALIFIED: "A model-based score on it needs a surface control to be interpretable. "
    "This is not a finding of error or misconduct.",
    PASS: "A PASS IS NOT A CERTIFICATE OF QUALITY.",
    NOT_SCORABLE: "No probe could be scored in any stratum, so there is no verdict.",
    INVALID: "The test missed a cue that was planted in these items, so there is no verdict.",
    CONTROL_FAILED: "The test fired on shuffled labels, where there is no cue, so the verdict is void.",
}
POWER_CAVEAT = (
    "Below n≈700 an artifact must cover roughly 60% of the fabricated half before this test sees it … "
    "a PASS at small n establishes nothing."
)
PAIRED_LABEL = "exploratory, paired 0.1"
READS = {
    "lexicality": "runs of 3 to 5 characters",
    "words": "words and word pairs",
    "length": "length in characters",
    "shape": "capitals, digits, punctuation and size",
    "alpha_first": "the first word's initial",
    "alpha_last": "the last word's initial",
}
TESTS = {"pooled": "pooled test", "paired": f"paired test ({PAIRED_LABEL})", "grouped": "grouped test"}
STANDINGS = {
    "locked": "A lock was over the study when this run began.",
    "pinned": "A study fixed the input and the test, but no lock was over it.",
    "exploratory": "No study fixed this run beforehand.",
}
EXPLAIN_CAVEAT = "These counts are in-sample. They describe the cue, and are no part of the verdict."
STATED_STANDING = "The standing is as that study states it, and is checked with that study, not with this folder."
VOID_BY_CHANCE = (
    "At alpha 0.05, chance alone does this to about 1 audit in 20. "
    "The pooled test does it far more often when items come in groups."
)
NO_CHOICE_RULES = (
    "No choice rules: they need exactly one label-0 item, the keyed one, in every group. "
    "If the keyed items are label 1 here, give the other value to --positive-label."
)


def headline(status: str, *, borderline: bool = False) -> str:
    """For example `PASS (BORDERLINE): no surface cue detected at this n`."""
    if status not in (DISQUALIFIED, PASS):
        return WORDING[status]
    return f"{status}{f' ({BORDERLINE})' if borderline else ''}: {WORDING[status]}"


def power_caveat(test: str) -> str:
    units = {"grouped": " Here n counts questions, not options.", "paired": " Here n counts pairs."}
    return POWER_CAVEAT + units.get(test, "")


def engine(record: Record) -> str:
    if record["name"] == "native":
        return "nullrunner's own engine"
    pins = ", ".join(pin[:12] for pin in (record["tool_sha256"], record["paired_tool_sha256"]) if pin)
    tool = "the pinned nulltest 1.4" if record["contract_tool"] else f"a tool other than the contract's ({pins})"
    return tool if record["name"] == "pinned" else f"{tool}, matched by nullrunner's own engine in every cell"


def standing(result: Record) -> str:
    """With the deviations that stood when the run began. A larger study's standing is as that study states it."""
    names = [deviation["name"] for deviation in result["lock"]["deviations"]] if result.get("lock") else []
    stated = (result.get("part_of") or result)["standing"]
    return f"{stated}, with {', '.join(names)}" if names else str(stated)


def departures(result: Record) -> list[str]:
    """How the run differs from what was first fixed."""
    found = []
    lock, study = result.get("lock"), result.get("study")
    if lock and study and (deviation := study_deviation(lock, study["sha256"])):
        found.append(came_by_deviation(deviation["name"]))
    if result.get("code") and result["code"]["matches_study"] is False:
        found.append("The run used other code than the study was frozen with.")
    return found


def picker(record: Record) -> str:
    return (
        f"With each fold's rule chosen from the other folds, it is right on {record['accuracy']:.1%} "
        f"(chance {record['chance']:.1%}, p {record['p']:.4f}). Its pick for each question is in picks.json."
    )


def keys(record: Record) -> str:
    read = {name: record[name] for name in ("text", "label", "explode", "stratum", "group")}
    chosen = ", ".join(f"{name} {key!r}" for name, key in read.items() if key is not None)
    strata = ", no strata" if record["stratum"] is None else ""
    return f"{chosen}{strata}; label 0 is {record['label_0']!r} and label 1 is {record['label_1']!r}"


def label(keys: Record, number: int) -> str:
    value = keys[f"label_{number}"]
    return f"label {number}" if value == str(number) else f"label {number} ({value})"


def planted(found: Outcome, n_items: int) -> str:
    return (
        f'detected in {found.planted_detected} of {found.planted_runs} copies with "x" appended to '
        f"{planted_fraction(n_items):.0%} of the label-1 items ({PLANTED_NEEDED} are needed)"
    )


def shuffled(found: Outcome) -> str:
    copies = "copy" if found.shuffled_runs == 1 else "copies"
    return (
        f"fired in {found.shuffled_fired} of {found.shuffled_runs} {copies} with shuffled labels "
        f"({void_at(found.shuffled_runs)} would void the verdict)"
    )


def choice_rules(record: Record) -> str:
    best, beating = record["best"], [rule["rule"] for rule in record["rules"] if rule["separates"]]
    return (
        f"{'Above chance: ' + ', '.join(beating) if beating else 'No rule is detectably above chance'}. "
        f"The best, {best['rule']}, is right on {best['accuracy']:.1%} of {record['n_groups']:,} questions "
        f"(chance {best['chance']:.1%}, adjusted p {best['adj_p']:.4f}). That is the score for a model to beat."
    )


def median(probe: str, value: float) -> str:
    if probe == "length":
        return f"{value:.1f}".removesuffix(".0") + " characters"
    letters = ["not a letter", *string.ascii_lowercase]
    return f"{value:g} ({letters[int(value)]})"
