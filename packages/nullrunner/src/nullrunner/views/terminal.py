"""Results on the terminal, for a benchmark's author: the verdict, the worst cells, and what carries the cue."""

import itertools
from collections.abc import Iterable, Iterator

from custody.kit.terminal import print_table, say, warn
from nullrunner.formats import nulltest_report
from nullrunner.formats import outcome_v1 as outcome
from nullrunner.views import phrases
from nullrunner.views.phrases import Record

_WORST = 5
_EXPLAINED = 2
_UNITS = {"n": "items", "n_groups": "groups", "n_pairs": "pairs", "n_dropped_groups": "groups dropped as not pairs"}


def show_notes(result: Record) -> None:
    for note in result["notes"]:
        warn(note)


def show_test(result: Record, explanation: Iterable[Record], *, everything: bool) -> None:
    """`everything` explains each cell that separates, and the worst one even after a PASS."""
    counts = [f"{result[field]:,} {unit}" for field, unit in _UNITS.items() if result.get(field) is not None]
    _show_setting(result, ", ".join(counts))
    _show_verdict(result["verdict"], bool(result.get("borderline")), result["power_caveat"], result["test"])
    _show_evidence(result, result, explanation, everything=everything)


def show_run(
    result: Record,
    primary: nulltest_report.Report,
    explanation: Iterable[Record],
    picks: Record | None,
    *,
    everything: bool,
) -> None:
    found, items = outcome.Outcome(**result["outcome"]), result["items"]
    _show_setting(result, f"{items['n']:,} items" + (f" in {items['n_groups']:,} groups" if items["n_groups"] else ""))
    say(
        "",
        f"Planted cue      {'holds' if found.planted_holds else 'FAILS'}: " + phrases.planted(found, items["n"]),
        f"Shuffled labels  {'holds' if found.shuffled_holds else 'FAILS'}: {phrases.shuffled(found)}",
    )
    _show_verdict(found.status, found.borderline, found.power_caveat, result["test"])
    if found.status == outcome.CONTROL_FAILED and found.shuffled_runs == 1:
        say(phrases.VOID_BY_CHANCE)
    if found.has_verdict:
        _show_evidence(result, primary, explanation, everything=everything)
        if picks:
            say("", f"Surface picker. {phrases.picker(picks)}")


def summary(result: Record) -> list[str]:
    """A stored result of any schema, in a few lines."""
    found = result.get("outcome") or {**result, "status": result.get("verdict")}
    part_of = result.get("part_of")
    lines = [f"Standing  {phrases.standing(result)}, by {phrases.engine(result['engine'])}"]
    if part_of:
        lines += [f"Part of   {part_of['name']}", f"          {phrases.STATED_STANDING}"]
    if found["status"]:
        wording = phrases.headline(found["status"], borderline=bool(found.get("borderline")))
        lines += [f"Outcome   {wording}, in the {phrases.TESTS[result['test']]}"]
        if found["power_caveat"]:
            lines += [f"          {phrases.power_caveat(result['test'])}"]
    return lines + [f"          {note}" for note in (part_of["notes"] if part_of else ())]


def _show_setting(result: Record, counts: str) -> None:
    say(
        f"Read      {counts}: {phrases.keys(result['keys'])}",
        f"Test      {phrases.TESTS[result['test']]}, by {phrases.engine(result['engine'])}",
        f"Standing  {phrases.standing(result)}",
        *(f"          {line}" for line in phrases.departures(result)),
    )


def _show_verdict(status: str, borderline: bool, power_caveat: bool, test: str) -> None:
    say("", phrases.headline(status, borderline=borderline), phrases.MEANING[status])
    if power_caveat:
        say(phrases.power_caveat(test))


def _show_evidence(
    result: Record, report: nulltest_report.Report, explanation: Iterable[Record], *, everything: bool
) -> None:
    family = nulltest_report.cells(report)
    if family:
        separating = sum(cell.separates for cell in family)
        say("", f"{separating} of {len(family)} cells separate ({report.get('n_perm')} permutations). The worst:")
        print_table(
            ["probe", "stratum", "pairs" if result["test"] == "paired" else "n", "A*", "threshold", "adjusted p", ""],
            map(_row, family[:_WORST]),
            left=2,
        )
    if family and (everything or report["verdict"] == outcome.DISQUALIFIED):
        for table in explanation if everything else _most_telling(iter(explanation)):
            _show_cue(table, result["keys"])
        say(phrases.EXPLAIN_CAVEAT)
    if rules := report.get("choice_rules"):
        say("", f"Choice rules. {phrases.choice_rules(rules)}")
        ranked = sorted(rules["rules"], key=lambda rule: -rule["accuracy"])
        print_table(
            ["rule", "accuracy", "chance", "adjusted p"],
            (
                [rule["rule"], f"{rule['accuracy']:.1%}", f"{rule['chance']:.1%}", f"{rule['adj_p']:.4f}"]
                for rule in (ranked if everything else ranked[:_WORST])
            ),
        )
    elif result["test"] == "grouped":
        say("", phrases.NO_CHOICE_RULES)


def _most_telling(tables: Iterator[Record]) -> list[Record]:
    """The worst cells, and the worst for `words` if it is not among them: its strings are the easiest to act on."""
    shown = list(itertools.islice(tables, _EXPLAINED))
    if all(table["null"] != "words" for table in shown):
        shown += itertools.islice((table for table in tables if table["null"] == "words"), 1)
    return shown


def _row(cell: nulltest_report.ProbeCell) -> list[object]:
    marks = [mark for mark, holds in (("separates", cell.separates), ("underpowered", cell.underpowered)) if holds]
    threshold = "" if cell.threshold is None else f"{cell.threshold:.3f}"
    return [cell.probe, cell.stratum, cell.n, f"{cell.astar:.3f}", threshold, f"{cell.adj_p:.4f}", ", ".join(marks)]


def _show_cue(table: Record, keys: Record) -> None:
    probe = table["null"]
    say("", f"What {probe} ({phrases.READS[probe]}) sees in {table['stratum']}:")
    if "median_0" in table:
        say(*(f"  median of {phrases.label(keys, n)}: {phrases.median(probe, table[f'median_{n}'])}" for n in (0, 1)))
        return
    rows = [
        [phrases.label(keys, n), repr(each["feature"]), each["count_0"], each["count_1"], f"{each['log_odds']:+.2f}"]
        for n in (0, 1)
        for each in table[f"towards_{n}"]
    ]
    header = ["points to", "string", f"of {table['n_real']} label 0", f"of {table['n_fake']} label 1", "log-odds"]
    print_table(header, rows, left=2)
