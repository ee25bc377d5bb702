"""What a reader must know of a judge: its own figure beside the corrected one, and how it agrees with people."""

from collections import defaultdict
from collections.abc import Iterator

from lmtrial.claims.judged import partly_corrected
from lmtrial.core.result import CellResult, Labelled
from lmtrial.findings import Findings
from lmtrial.views import wording
from lmtrial.views.table import Table, Value, ranged
from lmtrial.views.wording import counted, level, listed, model_name


def label_tables(findings: Findings, task: str) -> Iterator[Table]:
    cells = {model_name(findings, model): findings.result.cells[f"{model}/{task}"] for model in findings.trial.models}
    rows = [[Value(name), *_label_values(cell, cell.labelled)] for name, cell in cells.items() if cell.labelled]
    if not rows:
        return
    count = findings.trial.tasks[task].answer_table.labels or 0
    note = (
        f"People label each model's responses to {counted(count, 'question')}, without seeing its name or the judge's "
        f"verdict. The corrected score estimates what they would say of all, with a {level(findings.result.alpha)} "
        "interval. Every other table gives the judge's own scores."
    )
    header = ["Model", "Corrected", "The judge's own", "Agree", "Judge higher", "Judge lower"]
    yield Table(f"The judge and the labels on {task}", header, rows, [note])


def judge_cautions(findings: Findings) -> Iterator[str]:
    for name, judge in findings.plan.judges.items():
        if same := [model for model, pin in findings.plan.models.items() if pin.weights == judge.weights]:
            yield f"The judge {name} has the weights of {listed(same)}, and may favour those responses."
        yield from _changes_between_cells(findings, name)
    for name, claim in findings.trial.claims.items():
        yield from (f"The claim {name}: {each}" for each in partly_corrected(findings.trial, claim))
    for name in findings.plan.cells:
        cell, who = findings.result.cells[name], wording.cell_words(findings.result, name)
        if count := cell.counts.get("no_verdict"):
            yield f"{who} got no verdict from its judge on {count:,} of {cell.n:,} responses, which score lowest."
        if len(names := cell.about.get("judge_model", ())) > 1:
            yield f"{who} was not judged by one model throughout: the server named {listed(names)}."
        if cell.labelled and cell.labelled.score is None:
            yield f"{who} awaits people's labels. Its score is the judge's own, and may be biased."


def _changes_between_cells(findings: Findings, judge: str) -> Iterator[str]:
    """Cells are judged one after another, so a server that changes its model changes the judge of only some."""
    cells_by_name = defaultdict(list)
    for cell, pin in findings.plan.cells.items():
        said = findings.result.cells[cell].about.get("judge_model")
        if said and findings.trial.tasks[pin.task].answer_table.judge == judge:
            cells_by_name[listed(said)].append(cell)
    if len(cells_by_name) > 1:
        names = "; ".join(f"{name} for {listed(cells)}" for name, cells in cells_by_name.items())
        yield (
            f"The judge {judge} was not one model for all cells, so a difference between them may be one between "
            f"judges. Its server named {names}."
        )


def judge_methods(findings: Findings, task: str) -> Iterator[str]:
    answer = findings.trial.tasks[task].answer_table
    if answer.judge is None:
        return
    pin, cap = findings.plan.judges[answer.judge], findings.trial.judges[answer.judge].reply_tokens
    pinned = "served, so its weights were not pinned" if pin.kind == "served" else f"weights {pin.weights[:12]}"
    how = f"the last verdict in a greedy reply of up to {counted(cap, 'token')}" if cap else "its likeliest verdict"
    yield f"The judge was {pin.label} ({pinned}). It saw no model's name, and we took {how}."
    if answer.labels:
        awaited = (findings.result.cells[f"{model}/{task}"].labelled for model in findings.trial.models)
        if any(each and each.score is None for each in awaited):
            yield f"A seeded sample of {counted(answer.labels, 'question')} still awaits labels."
        else:
            yield (
                f"The responses to a seeded sample of {counted(answer.labels, 'question')} were labelled on a sheet "
                "that showed neither model nor verdict, and the labels corrected the claims by PPI++ (Angelopoulos, "
                "Duchi and Zrnic, 2023)."
            )


def _label_values(cell: CellResult, labelled: Labelled) -> list[Value]:
    own = ranged(cell.score, cell.low, cell.high, cell.scale)
    if labelled.score is None:
        return [Value("awaits labels"), own, Value("–"), Value("–"), Value("–")]
    counts = [
        f"{labelled.agree:,} of {labelled.responses:,}",
        f"{labelled.judge_higher:,}",
        f"{labelled.judge_lower:,}",
    ]
    return [ranged(labelled.score, labelled.low, labelled.high, cell.scale), own, *map(Value, counts)]
