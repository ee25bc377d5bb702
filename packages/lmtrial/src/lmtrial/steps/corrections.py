"""A folder verifies by the rules that it ran under. These notes say where today's rules would give something else."""

import dataclasses
from collections.abc import Iterator

import msgspec

from custody import BadInput
from lmtrial.cells.marking import has_marks_in_rows
from lmtrial.claims.standing import claim_results
from lmtrial.core.records import TODAYS_RULES, TrialPlan
from lmtrial.findings import Findings
from lmtrial.folder.history import History
from lmtrial.scorers.catalog import todays_rule
from lmtrial.tasks.trialfile import parse_trial


def correction_notes(findings: Findings) -> Iterator[str]:
    yield from _uncounted_notes(findings.plan)
    if all(_under_todays_rules(plan) == plan for plan in findings.history.plans):
        return
    yield from _repeat_notes(findings)
    history = _history_under_todays_rules(findings.history)
    plan = history.runs[-1].plan
    for name, cell in plan.cells.items():
        then, now = findings.plan.tasks[cell.task].rule.id, plan.tasks[cell.task].rule.id
        if then != now:
            pairs = zip(findings.marked(name).marks, findings.marker.marked(plan, name).marks, strict=True)
            changed = sum((old.score, old.outcome) != (new.score, new.outcome) for old, new in pairs)
            yield (
                f"{name} was marked by the rule {then}. Today's rule, {now}, would change {changed:,} of its "
                f"{cell.rows:,} marks."
            )
    try:
        claims = claim_results(findings.marker, history, plan)
    except BadInput as error:
        yield f"Today's rules would not decide these claims: {error}"
        return
    for name, old in findings.result.claims.items():
        if (new := claims.get(name)) and (new.verdict, new.status) != (old.verdict, old.status):
            yield (
                f"The claim {name} is {old.verdict or 'not run'} ({old.status}) by the rules that it ran under. By "
                f"today's rules it would be {new.verdict or 'not run'} ({new.status})."
            )


def _repeat_notes(findings: Findings) -> Iterator[str]:
    for name in findings.plan.tasks if findings.plan.rules.standing == "standing@1" else ():
        questions = findings.questions(name)
        prompts = {question.fingerprints[1] for question in questions}
        if len(prompts) < len(questions) and questions[0].cluster is None:
            yield (
                f"The task {name} has {len(questions):,} questions, of which only {len(prompts):,} differ. They were "
                "counted as independent. Today the repeats of a question are one cluster, which widens the intervals."
            )


def _uncounted_notes(plan: TrialPlan) -> Iterator[str]:
    for name, task in parse_trial(plan.text).tasks.items():
        then, now = plan.tasks[name].rule.id, todays_rule(task).id
        if then != now and _has_stored_marks(plan, name):
            yield (
                f"The task {name} was marked by the rule {then}, which {now} corrects. Its marks are stored, so it is "
                "not known how many would change."
            )


def _has_stored_marks(plan: TrialPlan, task: str) -> bool:
    cells = (cell for cell in plan.cells.values() if cell.task == task)
    return any(cell.scores or has_marks_in_rows(plan, cell) for cell in cells)


def _under_todays_rules(plan: TrialPlan) -> TrialPlan:
    tasks = dict(plan.tasks)
    for name, table in parse_trial(plan.text).tasks.items():
        if not _has_stored_marks(plan, name):
            rule = msgspec.structs.replace(tasks[name].rule, id=todays_rule(table).id)
            tasks[name] = msgspec.structs.replace(tasks[name], rule=rule)
    return msgspec.structs.replace(plan, rules=TODAYS_RULES, tasks=tasks)


def _history_under_todays_rules(history: History) -> History:
    """A lock and a run that share a plan still share one."""
    plans = {id(plan): _under_todays_rules(plan) for plan in history.plans}
    return dataclasses.replace(
        history,
        fixed=[dataclasses.replace(fixed, plan=plans[id(fixed.plan)]) for fixed in history.fixed],
        runs=[dataclasses.replace(run, plan=plans[id(run.plan)]) for run in history.runs],
    )
