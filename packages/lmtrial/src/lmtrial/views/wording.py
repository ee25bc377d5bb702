"""Figures, cells and claims in a reader's words, the same in the page and in every export."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import msgspec

from lmtrial.core.names import CellId
from lmtrial.core.records import TaskPin
from lmtrial.core.result import ClaimResult, Decided, EarlierCell, EarlierVerdict, TrialResult
from lmtrial.core.scores import Scale
from lmtrial.core.terms import MINUS, terms_of, terms_of_side
from lmtrial.core.trial import CHANCE, GIVEN, SURFACE, Metric, TaskTable
from lmtrial.findings import Findings
from lmtrial.sources.imported.rows import COUNTED
from lmtrial.views import units

PICKER = "the surface picker"
METRICS: dict[Metric, str] = {"total": "total", "per_character": "per character", "per_token": "per token"}
_VARIANTS = {"choices_only": "without the question", "rotated": "with the options rotated"}
FIRST_VERDICT = "first verdict"
_VERDICTS = {
    "supported": "The whole interval lies where the claim says.",
    "contradicted": "The whole interval lies outside what the claim says.",
    "inconclusive": "The interval holds values for the claim and values against it, so these questions leave it open.",
}
_EVERY_VERDICTS = {
    "supported": "The whole interval of each member lies where the claim says.",
    "contradicted": "It lies outside what the claim says, even when it is widened for the number of members.",
    "inconclusive": "Not every member supports the claim, and none contradicts it once their number is allowed for.",
}
_MEASURED = {
    "surface_controlled": ", once surface cues are controlled for",
    "majority": ", by majority vote",
    "tokens": ", in the length of responses",
}
_DRAWN = {"models": "seeds", "prompts": "prompts"}
_LACKS = {
    "right_or_wrong": "the scores of {cell} are not all 0 or 1",
    "answers": "the rule of {cell} does not say which answer it read in each response",
    "tokens": "not every response of {cell} has a length, in tokens, that is within the cap",
    "labels": "{cell} awaits people's labels, which `lmtrial label` takes",
    "verdicts": "the judge gave no verdict on more than 2% of the responses of {cell}, or of those in this claim",
    "distinct_seeds": "the model of {cell} gave the very same answers as another of its replicates, on every task",
    "equal_sizes": "{cell} divides by other sizes than the cell that it is paired with",
}
_SOURCES = {
    "served": "A served model ran elsewhere: its weights are not pinned.",
    "imported": "Imported answers were made by another tool: they may be older than the lock, or the best of many.",
}


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def on_scale(score: float | None, scale: Scale) -> str:
    """A share is shown as a percentage, and any other score as a number."""
    if score is None or scale.is_share:
        return percent(score)
    return f"{score:,.{2 if abs(score) >= 10 else 3}f}".replace("-", "−")


def level(alpha: float, m: int = 1) -> str:
    """With as many digits as keep it below 100%."""
    miss = 100 * alpha / m
    return f"{100 - float(f'{miss:.3g}'):.10g}%"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(words: Iterable[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def share_of_file(task: TaskTable, pin: TaskPin) -> str:
    whole = counted(pin.rows, "document" if task.text else "question")
    return f"{'all' if pin.n == pin.rows else f'{pin.n:,} of the'} {whole}"


def how_asked(task: TaskTable) -> str:
    if task.answer == GIVEN:
        return "asked by another tool"
    return "with no prompt" if task.text else f"{task.shots_shown}-shot"


def moment(time: str | None) -> str:
    return re.sub(r"T(\d\d:\d\d:\d\d)(?:\.\d+)?(?:Z|\+00:00)$", r" \1 UTC", time) if time else "undated"


def letter(index: int) -> str:
    return chr(ord("A") + index) if index < 26 else str(index + 1)


def model_name(findings: Findings, model: str) -> str:
    return _who(model, findings.plan.models[model].kind)


def said_of_itself(findings: Findings, model: str) -> list[str]:
    """Such as a model's devices, over all of its cells; and what became of its imported rows."""
    abouts = [cell.about for cell in findings.result.cells.values() if cell.model == model]
    said = []
    for key in sorted({key for about in abouts for key in about} - COUNTED.keys()):
        values = sorted({value for about in abouts for value in about.get(key, ())})
        said.append(f"{key.replace('_', ' ').capitalize()}: {', '.join(values)[:300]}.")
    for key, words in COUNTED.items():
        tasks = defaultdict[int, list[str]](list)
        for task in findings.trial.tasks:
            for count in findings.result.cells[f"{model}/{task}"].about.get(key, ()):
                tasks[int(count)].append(task)
        if counts := [f"{n:,} in {'each of ' if names[1:] else ''}{listed(names)}" for n, names in tasks.items()]:
            said.append(f"Rows {words}: {'; '.join(counts)}.")
    return said


def cell_words(result: TrialResult, cell: str, *, with_task: bool = True) -> str:
    return _cell_words(cell, result.cells[cell].source if cell in result.cells else None, with_task)


def earlier_words(findings: Findings, cell: EarlierCell) -> str:
    plan = findings.history.runs[cell.run - 1].plan
    return _cell_words(cell.name, plan.models[plan.cells[cell.name].model].kind, True)


def asked_in(findings: Findings, run: int, cells: Sequence[str]) -> str:
    """Models that were asked the same are named together, since a run may have hundreds of cells."""
    plan = findings.history.runs[run - 1].plan
    tasks, models = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for cell in cells:
        model, task, variant = CellId.of(cell)
        tasks[model].append(task if variant == "plain" else f"{task} {_VARIANTS[variant]}")
    for model, asked in tasks.items():
        models[listed(asked)].append(_who(model, plan.models[model].kind))
    return " ".join(f"{listed(names)} on {asked}." for asked, names in models.items()) or "Nothing new was asked."


def _who(model: str, source: str | None) -> str:
    return PICKER if model == SURFACE else f"{model} ({source})" if source in _SOURCES else model


def _cell_words(cell: str, source: str | None, with_task: bool) -> str:
    model, task, variant = CellId.of(cell)
    control = [] if variant == "plain" else [_VARIANTS[variant]]
    return " ".join([_who(model, source), *(["on", task] if with_task else []), *control])


def claims_in_order(findings: Findings) -> dict[str, ClaimResult]:
    """As the trial has them, and then those that were withdrawn."""
    claims, current = findings.result.claims, findings.trial.claims
    return {name: claims[name] for name in [*current, *sorted(claims.keys() - current.keys())]}


def versions(claim: ClaimResult) -> list[tuple[Decided, str]]:
    """The claim with its status, and then each other verdict that it has had, oldest first.

    One that was withdrawn is its own first form.
    """
    earlier: list[Decided] = list(claim.earlier)
    found: list[tuple[Decided, str]] = [(claim, claim.status)]
    if claim.first:
        same = next((each for each in earlier if _figures(each) == _figures(claim.first)), None)
        earlier = [each for each in earlier if each is not same]
        found += [] if claim.status == "withdrawn" else [(same or claim.first, FIRST_VERDICT)]
    return found + [(each, "later verdict" if claim.status == "withdrawn" else "earlier verdict") for each in earlier]


def when(version: Decided, status: str) -> str:
    """Of a verdict that is not the claim's own."""
    return f"in run {version.run}" if isinstance(version, EarlierVerdict) and status != FIRST_VERDICT else "at first"


def name_then(version: Decided, name: str) -> str:
    return version.name if isinstance(version, EarlierVerdict) else name


def _figures(claim: Decided) -> list[object]:
    return [getattr(claim, name) for name in Decided.__struct_fields__]


def _runs(numbers: Sequence[int]) -> str:
    return f"run{'s' if numbers[1:] else ''} {listed(map(str, numbers))}"


def elsewhere(claim: Decided) -> list[str]:
    return [source for source in claim.sources if source in _SOURCES]


def sides(result: TrialResult, claim: Decided) -> tuple[str, str, str]:
    """The two sides, and the task if they share one."""
    tasks = {term.cell.task for term in terms_of(claim.of, claim.over)}
    task = "" if len(tasks) > 1 else tasks.pop()
    of = _side(result, claim, claim.of, with_task=not task)
    if isinstance(claim.over, str):
        return of, CHANCE if claim.over == CHANCE else _side(result, claim, claim.over, with_task=not task), task
    return of, (units.amount if MINUS in claim.of else units.score_level)(claim.over, claim.scale), task


def _side(result: TrialResult, claim: Decided, side: str, *, with_task: bool) -> str:
    first, *others = (term.cell for term in terms_of_side(side))
    if not others:
        return cell_words(result, first.name, with_task=with_task)
    apart = first.task != others[0].task
    one, other = (cell_words(result, cell.name, with_task=apart) for cell in (first, others[0]))
    noun = "excess" if claim.scale.lower_is_better or claim.measure == "tokens" else "lead"
    return f"the {noun} of {one} over {other}" + (f" on {first.task}" if with_task and not apart else "")


def statement(result: TrialResult, claim: Decided) -> str:
    of, over, task = sides(result, claim)
    if claim.over in [f"{claim.of}/{variant}" for variant in _VARIANTS]:
        over = f"its own score {_VARIANTS[CellId.of(str(claim.over)).variant]}"
    measured = f", by {claim.measure}" if claim.measure.startswith("pass@") else _MEASURED.get(claim.measure, "")
    if claim.measure == "flips":
        text = _flips(result, claim, with_task=not task)
    elif MINUS in claim.of:
        lead, _, other_task = over.rpartition(" on ")
        over = f"that on {other_task}" if lead and of.startswith(f"{lead} on ") else over
        text = f"{of} is {_relation(claim, over)}{measured}"
    elif claim.measure == "tokens":
        over = f"that of {over}" if isinstance(claim.over, str) else over
        text = f"the mean response length of {of} is {_relation(claim, over)}"
    else:
        text = f"{of} scores {_relation(claim, over)}{measured}"
    if claim.drawn:
        text += f", on average over {_DRAWN[claim.drawn]} like these"
    if claim.scope == "these_questions":
        text += ", on these very questions: the claim does not reach other questions"
    if claim.group and claim.group != task:
        return f"For each member of {claim.group}{f', on {task}' if task else ''}, {text}."
    if task:
        return f"On {'each member of ' if claim.group else ''}{task}, {text}."
    return f"{text.replace('the ', 'The ', 1) if text.startswith('the ') else text}."


def _relation(claim: Decided, over: str) -> str:
    size = units.amount(abs(claim.margin), claim.scale)
    toward, away = ("above", "below") if claim.test == "greater" else ("below", "above")
    if claim.test == "equivalent":
        return f"within {size} of {over}"
    if claim.margin == 0:
        return f"{toward} {over}"
    if (claim.margin > 0) == (claim.test == "greater"):
        return f"more than {size} {toward} {over}"
    return f"less than {size} {away} {over}, if {away} at all"


def _flips(result: TrialResult, claim: Decided, *, with_task: bool) -> str:
    cells = (cell_words(result, term.cell.name, with_task=with_task) for term in terms_of(claim.of, claim.over))
    start = 0.0 if isinstance(claim.over, str) else claim.over
    low, high = (
        None if edge is None else units.score_level(round(start + edge, 9), claim.scale) for edge in bounds(claim)
    )
    if claim.test == "equivalent" and start >= claim.margin:
        share = f"between {low} and {high}"
    else:
        share = f"less than {high}" if high else f"more than {low}"
    return f"{listed(cells)} differ on {share} of the questions"


def coverage(claim: Decided) -> str:
    """What its interval takes as drawn, and what as fixed."""
    if claim.scope == "these_questions":
        return "Its interval covers only the sampling of responses to these questions."
    if claim.drawn:
        drawn = _DRAWN[claim.drawn]
        return (
            f"Its interval covers other questions and other {drawn} of the same kind, judged from "
            f"{'sets of ' if claim.replicates[1:] else ''}{listed(map(str, claim.replicates))} {drawn}."
        )
    fixed = "tasks, prompts or seeds" if claim.independent_sets > 1 or claim.every else "prompts or seeds"
    return f"Its interval covers other questions of the same kind, and no other {fixed}."


def bounds(claim: Decided) -> tuple[float | None, float | None]:
    """Of the differences that the claim asserts."""
    if claim.test == "equivalent":
        return -claim.margin, claim.margin
    return (claim.margin, None) if claim.test == "greater" else (None, claim.margin)


def shown_limits(claim: Decided) -> tuple[float, float] | None:
    """Its interval, without the values that its figure cannot take. The stored limits are not cut."""
    if claim.estimate is None or claim.low is None or claim.high is None:
        return None
    signs = [1] if claim.measure == "flips" else [term.sign for term in terms_of(claim.of, claim.over)]
    if claim.over == CHANCE:
        signs.append(-1)  # chance lies on the same scale
    lowest = -math.inf if claim.scale.low is None else claim.scale.low
    highest = math.inf if claim.scale.high is None else claim.scale.high
    constant = 0 if isinstance(claim.over, str) else claim.over
    least = sum(lowest if sign > 0 else -highest for sign in signs) - constant
    most = sum(highest if sign > 0 else -lowest for sign in signs) - constant
    # An estimate that labels corrected can itself lie outside the scale.
    return max(claim.low, min(least, claim.estimate)), min(claim.high, max(most, claim.estimate))


def difference(claim: Decided) -> tuple[str, str]:
    """The estimate and its interval, with more digits where rounding would put a limit on the margin."""
    if claim.estimate is None:
        return "–", ""
    scale, limits = claim.scale, shown_limits(claim)
    if limits is None:
        return units.signed(claim.estimate, scale, units.usual_digits(scale, claim.estimate)), ""
    gap = min(abs(limit - edge) for limit in limits for edge in bounds(claim) if edge is not None)
    usual = units.usual_digits(scale, (limits[1] - limits[0]) / 10)
    enough = (digits for digits in range(usual, usual + 3) if units.factor(scale) * gap >= 10**-digits or gap == 0)
    digits = next(enough, usual + 3)
    estimate, low, high = (units.signed(figure, scale, digits) for figure in (claim.estimate, *limits))
    return estimate, f"{low} to {high}"


def unit(claim: Decided) -> str:
    rotated = any(term.cell.variant == "rotated" for term in terms_of(claim.of, claim.over))
    return "rotated question" if rotated else "question"


def verdict_of(claim: Decided) -> str:
    return claim.verdict or ("no verdict" if claim.lacks else "not run")


def of_the_judge(claim: Decided) -> list[str]:
    """What a claim on a judge's verdicts is about, and the judge's own figure if labels corrected it."""
    if (judged := claim.judged) is None:
        return []
    found = ["A served judge ran elsewhere: its weights are not pinned."] if "served" in judged.sources else []
    if not judged.corrected:
        return ["It is about the judge's verdicts, which no labels have checked.", *found]
    if judged.estimate is not None:
        own = msgspec.structs.replace(claim, estimate=judged.estimate, low=judged.low, high=judged.high)
        estimate, interval = difference(own)
        found.insert(0, f"By the judge alone the difference is {estimate}{units.unit_of(claim.scale)} ({interval}).")
    return ["It is about what people would say. Nothing proves who gave the labels, or what they saw.", *found]


def finding(claim: Decided) -> str:
    if claim.lacks:
        estimate, interval = difference(claim)
        reason = f"It has no verdict, since {_LACKS[claim.lacks].format(cell=claim.lacking_cell)}."
        figure = f"{estimate}{units.unit_of(claim.scale)} ({level(claim.alpha, claim.m)} interval {interval})"
        return f"{reason} The difference is {figure}." if interval else reason
    if claim.verdict is None or claim.n is None or claim.p is None:
        return "It was never run to the end."
    estimate, interval = difference(claim)
    figure = "share of flips" if claim.measure == "flips" and isinstance(claim.over, str) else "difference"
    start = f"On the weakest member, {claim.weakest}, the {figure}" if claim.weakest else f"The {figure}"
    found = f"{start} is {estimate}{units.unit_of(claim.scale)}"
    if not interval:
        return f"{found}. No score differs from another, and they have no bounds, so there is no interval."
    return (
        f"{found} ({level(claim.alpha, claim.m)} interval {interval}; {counted(claim.n, unit(claim))}; "
        f"{p_value(claim.p)}). {(_EVERY_VERDICTS if claim.every else _VERDICTS)[claim.verdict]}"
    )


def repeats_of(pin: TaskPin) -> str:
    return (
        f"{pin.repeated:,} of its {pin.n:,} questions {'repeats' if pin.repeated == 1 else 'repeat'} an earlier one. "
        "The repeats of a question are one cluster, and do not count as more questions."
    )


def remarks(claim: ClaimResult) -> list[str]:
    """What its tags do not say by themselves."""
    found = [finding(claim) if claim.lacks else coverage(claim), *(_SOURCES[source] for source in elsewhere(claim))]
    found += of_the_judge(claim)
    if claim.given:
        found.append("Scores that the other tool gave were taken as they are, and were not marked again.")
    if claim.seen_in:
        runs = _runs(claim.seen_in)
        found.append(f"It took this form only after {runs} had put some of its questions to the same weights.")
    if others := [number for number in claim.earlier_runs if number not in claim.seen_in]:
        found.append(f"Before it was locked, {_runs(others)} had asked the same weights questions that look different.")
    if claim.replaced_answers:
        found.append("Its imported answers took the place of others, which had been locked and could be read.")
    if claim.status == "withdrawn":
        found.append("An amendment took it out of the trial.")
    if claim.test == "equivalent":
        found.append(
            f"This test is stricter than the usual two one-sided tests (TOST), which would take a "
            f"{level(2 * claim.alpha, claim.m)} interval."
        )
    return found
