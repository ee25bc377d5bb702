"""The report's tables of claims, tasks, categories and pairs."""

import dataclasses
import re
from collections.abc import Iterator

import msgspec

from lmtrial.core.result import CellResult, ControlledFigure, Decided, Figure
from lmtrial.core.rows import ResponseRow
from lmtrial.core.scores import RIGHT_OR_WRONG, Scale
from lmtrial.core.trial import GIVEN, SURFACE
from lmtrial.findings import Findings
from lmtrial.tasks.kinds.catalog import kind_of
from lmtrial.views import units, wording
from lmtrial.views.judged import label_tables
from lmtrial.views.measured import measure_tables
from lmtrial.views.table import Table, Value, ranged
from lmtrial.views.wording import METRICS, counted, level, listed, model_name, on_scale, percent

_CONTROLS = {"choices_only": "Without the question", "rotated": "Options rotated"}
_OUTCOMES = {"wrong": "Wrong", "unparsed": "Unparsed", "cut_off": "Cut off"}
_FINISHES = {"no_verdict": "No verdict", "empty": "Empty", "refused": "Refused", "filtered": "Filtered"}
_RARE_COUNTS = {"timed_out": "Timed out", "marked_at_cap": "Marked at the cap"}


def all_tables(findings: Findings) -> list[Table]:
    tasks = findings.trial.tasks
    return [
        *([claims_table(findings)] if findings.result.claims else []),
        *(member_table(name, claim) for name, claim in wording.claims_in_order(findings).items() if claim.members),
        *(table for task in tasks for table in task_tables(findings, task)),
        *category_tables(findings),
        *pair_tables(findings),
    ]


def claims_table(findings: Findings) -> Table:
    rows, notes = [], []
    if all_shares := all(claim.scale.is_share for claim in findings.result.claims.values()):
        notes.append("Differences are in percentage points.")
    for name, claim in wording.claims_in_order(findings).items():
        for version, status in wording.versions(claim):
            label = name if version is claim else f"{name}, {wording.when(version, status)}"
            estimate, interval = wording.difference(version)
            unit = "" if all_shares or version.estimate is None else units.unit_of(version.scale)
            rows.append(
                [
                    Value(label, f"weakest: {version.weakest}" if version.weakest else ""),
                    Value(wording.verdict_of(version)),
                    Value(status, ", ".join(wording.elsewhere(version))),
                    Value(estimate + unit, interval),
                    Value(level(version.alpha, version.m)),
                    Value("–" if version.p is None else wording.p_value(version.p).removeprefix("p ").lstrip("= ")),
                    Value("–" if version.n is None else f"{version.n:,}"),
                ]
            )
            remarks = wording.remarks(claim) if version is claim else []
            notes.append(" ".join([f"{label}: {wording.statement(findings.result, version)}", *remarks]))
    return Table("Claims", ["Claim", "Verdict", "Status", "Difference (interval)", "Level", "p", "n"], rows, notes, 3)


def member_table(name: str, claim: Decided) -> Table:
    """Of a claim on every member of a group."""
    rows = []
    for member, figure in sorted(claim.members.items(), key=lambda item: _natural(item[0])):
        alone = msgspec.structs.replace(claim, estimate=figure.estimate, low=figure.low, high=figure.high)
        rows.append([Value(member), Value(figure.verdict), Value(*wording.difference(alone)), Value(f"{figure.n:,}")])
    unit = units.unit_of(claim.scale)
    note = f"Each member alone, with a {level(claim.alpha, claim.m)} interval{f', in{unit}' if unit else ''}."
    return Table(f"The claim “{name}”, member by member", ["Member", "Alone", "Difference", "n"], rows, [note], 2)


def task_tables(findings: Findings, task: str) -> list[Table]:
    first = next(iter(_cells(findings, task).values()))
    return [
        _accuracies(findings, task),
        *label_tables(findings, task),
        *measure_tables(findings, task),
        *([_metrics(findings, task)] if first.metrics else []),
        *([_rotations(findings, task)] if _cells(findings, f"{task}/rotated") else []),
    ]


def category_tables(findings: Findings) -> Iterator[Table]:
    for task in findings.trial.tasks:
        cells = _cells(findings, task)
        if picker := findings.result.cells.get(f"{SURFACE}/{task}"):
            cells["Surface picker"] = picker
        first = next(iter(cells.values()))
        chance = first.chance is not None
        rows = [
            [
                Value(name or "(none)"),
                Value(f"{figure.n:,}"),
                *([Value(percent(figure.chance))] if chance else []),
                *(_value(cell.by_category[name], cell.scale) for cell in cells.values()),
            ]
            for name, figure in sorted(first.by_category.items(), key=lambda item: _natural(item[0]))
        ]
        if rows:
            header = ["Category", "n", *(["Chance"] if chance else []), *cells]
            note = f"These {level(findings.result.alpha)} intervals are not corrected for the number of categories."
            yield Table(f"{_heading(first.scale)} on {task}, by category", header, rows, [note])


def pair_tables(findings: Findings) -> Iterator[Table]:
    for name, claim in wording.claims_in_order(findings).items():
        if pairs := claim.pairs:
            of, over, task = wording.sides(findings.result, claim)
            counts = {"right": (pairs.both, pairs.only_of), "wrong": (pairs.only_over, pairs.neither)}
            rows = [[Value(f"{of}: {mark}"), *(Value(f"{n:,}") for n in row)] for mark, row in counts.items()]
            notes = [f"Counts of {wording.unit(claim)}s{f' in {task}' if task else ''}."]
            if claim.measure == "surface_controlled":
                notes.append("They are as observed, before the surface control weights them.")
            if sources := wording.elsewhere(claim):
                notes.append(f"It rests on {listed(sources)} answers.")
            if withdrawn := claim.status == "withdrawn":
                notes.append("They are of the answers that it had then, which may no longer be those of the trial.")
            yield Table(
                f"The withdrawn claim “{name}”, as it first stood"
                if withdrawn
                else f"The claim “{name}”, question by question",
                ["", f"{over}: right", f"{over}: wrong"],
                rows,
                [" ".join(notes)],
            )


def _accuracies(findings: Findings, task: str) -> Table:
    table, cells = findings.trial.tasks[task], _cells(findings, task)
    first = next(iter(cells.values()))
    columns = {
        "Right" if first.scale.binary else "n": [_counted(cell) for cell in cells.values()],
        _heading(first.scale): [_value(cell, cell.scale) for cell in cells.values()],
    }
    for unit in ("target", "word", "token"):
        if any(found := [cell.perplexities.get(unit) for cell in cells.values()]):
            columns[f"Perplexity by {unit}"] = [Value("–" if each is None else f"{each:,.5g}") for each in found]
    if SURFACE in table.controls:
        columns["Surface-controlled"] = [_value(cell.surface_controlled) for cell in cells.values()]
    for control, title in _CONTROLS.items():
        if controlled := _cells(findings, f"{task}/{control}"):
            columns[title] = [_value(controlled.get(name)) for name in cells]
    for kind, title in (_OUTCOMES | _RARE_COUNTS | _FINISHES).items():
        if (kind in _OUTCOMES and kind in first.counts) or any(cell.counts.get(kind) for cell in cells.values()):
            columns[title] = [Value(f"{cell.counts.get(kind, 0):,}") for cell in cells.values()]
    rows = [[Value(name), *values] for name, *values in zip(cells, *columns.values(), strict=True)]
    figures: list[Figure | None] = [*cells.values()]
    blank = [Value("")] * (len(columns) - 2)
    if picker := findings.result.cells.get(f"{SURFACE}/{task}"):
        rows.append([Value("Surface picker", "no model"), _counted(picker), _value(picker), *blank])
        figures.append(picker)
    if first.chance is not None:
        rows.append([Value("Chance"), Value(""), Value(percent(first.chance)), *blank])
        figures.append(None)
    notes = list(_accuracy_notes(findings, task, first, finishes=not columns.keys().isdisjoint(_FINISHES.values())))
    scores = Table(f"{_heading(first.scale)} on {task}", ["Model", *columns], rows, notes, figures=figures)
    return scores if first.scale.is_share else _on_own_axis(scores, first.scale)


def _on_own_axis(table: Table, scale: Scale) -> Table:
    """Over the whole scale if it has two ends, and otherwise over the figures."""
    values = [each for it in table.figures if it for each in (it.score, it.low, it.high) if each is not None]
    if scale.low is not None and scale.high is not None:
        return dataclasses.replace(
            table, span=(scale.low, scale.high), span_in_words=f"{scale.low:g} to {scale.high:g}".replace("-", "−")
        )
    if min(values) == max(values):
        return dataclasses.replace(table, figures=())
    words = f"{on_scale(min(values), scale)} to {on_scale(max(values), scale)}"
    return dataclasses.replace(table, span=(min(values), max(values)), span_in_words=words)


def _accuracy_notes(findings: Findings, task: str, first: CellResult, *, finishes: bool) -> Iterator[str]:
    table, surface = findings.trial.tasks[task], findings.plan.tasks[task].surface
    clustered = (
        ", widened for questions that share a cluster" if table.cluster or findings.plan.tasks[task].repeated else ""
    )
    yield f"Ranges are {level(findings.result.alpha)} intervals{clustered}."
    if first.scale.lower_is_better:
        yield "Lower is better."
    if table.repeats > 1:
        yield (
            f"Each of the {counted(findings.plan.tasks[task].n, 'question')} has {table.repeats:,} repeats. The counts "
            "are of these, and the intervals go by the number of questions."
        )
    if table.answer == GIVEN:
        yield "Another tool gave these scores, and they were not marked again."
    if kind_of(table).asks_responses:
        all_imported = all(model.kind == "imported" for model in findings.plan.models.values())
        limit = "other tool's limit" if all_imported else f"limit of {counted(table.max_tokens, 'token')}"
        yield (
            "An unparsed response had no answer that the task's rule could read, and one that was cut off reached the "
            f"{limit}. Both "
            + ("count as wrong." if first.scale.binary else "get the worst score.")
            + (" Empty, refused and filtered responses are also among the other counts." if finishes else "")
        )
    if any(model.think_end for model in findings.trial.models.values()) and kind_of(table).asks_responses:
        yield "A response whose thinking never ended also counts as cut off."
    if "token" in first.perplexities:
        yield "A perplexity by token compares only models that share a tokenizer."
    if untold := [
        model_name(findings, model) for model in findings.trial.models if _ends_untold(findings, model, task)
    ]:
        yield f"Some responses of {listed(untold)} do not say why they ended, so more may have been cut off."
    if surface:
        yield (
            "The surface picker chooses by the look of the options alone, with no model and without the question. On "
            f"all {counted(surface.n, 'question')} of the file it is right on {percent(surface.accuracy)}, at a chance "
            f"of {percent(surface.chance)} (permutation {wording.p_value(surface.p)}). It has no interval."
        )
        yield (
            "Surface-controlled accuracy is what a model would score if the picker were right only by chance. It "
            "controls for the cues that the picker finds and no others, and cued questions may also be easier in truth."
        )
    if controlled := first.surface_controlled:
        if controlled.accuracy is None:
            yield "There is no such figure here: the picker is right, or wrong, on too few questions or clusters."
        elif controlled.left_out:
            yield (
                f"It leaves out the questions with {listed(map(str, controlled.left_out))} options, which are too few, "
                f"and so rests on {controlled.n:,}, at a chance of {percent(controlled.chance)}."
            )
    if _cells(findings, f"{task}/choices_only"):
        yield "Without the question, a model sees only the options: accuracy above chance there comes from them alone."
    if _cells(findings, f"{task}/rotated"):
        yield "With the options rotated, each takes every place in turn: a model that follows the letter is at chance."
    if any(
        control in table.controls and len(_cells(findings, f"{task}/{control}")) < len(findings.trial.models)
        for control in _CONTROLS
    ):
        yield "A control that changes the prompt needs a model to ask, so imported answers have none."


def _ends_untold(findings: Findings, model: str, task: str) -> bool:
    rows = findings.marked(f"{model}/{task}").rows
    return any(isinstance(row, ResponseRow) and row.finish == "unknown" for row in rows)


def _metrics(findings: Findings, task: str) -> Table:
    deciding = findings.trial.tasks[task].metric
    titles = [words.capitalize() + (" (decides)" if name == deciding else "") for name, words in METRICS.items()]
    rows = [
        [Value(name), *(_value(cell.metrics.get(metric)) for metric in METRICS), Value(f"{cell.counts['ties']:,}")]
        for name, cell in _cells(findings, task).items()
    ]
    note = (
        "A model picks the option with the highest log-likelihood: in total (lm-eval's acc), per character (its "
        "acc_norm) or per token. A tie for first place counts as wrong."
    )
    return Table(f"Accuracy on {task}, by each way of scoring", ["Model", *titles, "Ties"], rows, [note])


def _rotations(findings: Findings, task: str) -> Table:
    cells = _cells(findings, f"{task}/rotated")
    first = next(iter(cells.values())).rotations
    titles = [
        (f"Shift {moved}" if moved else "As given") + ("" if figure.n == first[0].n else f" (n = {figure.n:,})")
        for moved, figure in enumerate(first)
    ]
    rows = [[Value(name), *map(_value, [*cell.rotations, cell.right_in_all])] for name, cell in cells.items()]
    notes = ["Each shift moves the first option to the end."]
    if ids := findings.plan.tasks[task].order_dependent:
        notes.append(f"A rotation changes the sense of {counted(len(ids), 'question')}, as with “both A and B”.")
    return Table(f"Accuracy on {task}, in each rotation", ["Model", *titles, "Right in all"], rows, notes)


def _natural(name: str) -> tuple[str, str]:
    """So that level 2 comes before level 10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name), name


def _cells(findings: Findings, task: str) -> dict[str, CellResult]:
    """`task` may name a control too, which imported answers do not have."""
    found = {model: findings.result.cells.get(f"{model}/{task}") for model in findings.trial.models}
    return {model_name(findings, model): cell for model, cell in found.items() if cell}


def _heading(scale: Scale) -> str:
    return scale.unit[:1].upper() + scale.unit[1:]


def _counted(figure: Figure) -> Value:
    return Value(f"{figure.n:,}" if figure.right is None else f"{figure.right:,} of {figure.n:,}")


def _value(figure: Figure | ControlledFigure | None, scale: Scale = RIGHT_OR_WRONG) -> Value:
    if figure is None:
        return Value("–")
    return ranged(figure.score if isinstance(figure, Figure) else figure.accuracy, figure.low, figure.high, scale)
