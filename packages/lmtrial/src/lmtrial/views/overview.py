"""What the page says in brief: how the claims came out, what each task is, and which amendments touched a claim."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable

from lmtrial.claims.versions import locked_versions, stages_of
from lmtrial.core.result import ClaimResult
from lmtrial.findings import Findings
from lmtrial.views.wording import counted, listed

_WEAKER_STATUSES = ("declared", "amended")


def tally(claims: Iterable[ClaimResult]) -> str:
    """Such as "2 supported (1 amended) and 1 withdrawn", or "2 supported and 1 inconclusive, all declared"."""
    statuses = defaultdict[str, Counter[str]](Counter)
    for claim in claims:
        outcome: str = "withdrawn" if claim.status == "withdrawn" else claim.verdict or "with no verdict"
        statuses[outcome][claim.status] += 1
    shared, *others = {status for counts in statuses.values() for status in counts}
    if shared in _WEAKER_STATUSES and not others and len(statuses) > 1:
        return f"{listed(f'{counts.total()} {outcome}' for outcome, counts in statuses.items())}, all {shared}"
    words = []
    for outcome, counts in statuses.items():
        weaker = ", ".join(f"{counts[status]} {status}" for status in _WEAKER_STATUSES if counts[status])
        words.append(f"{counts.total()} {outcome}" + (f" ({weaker})" if weaker else ""))
    return listed(words)


def task_in_brief(findings: Findings, task: str) -> str:
    table, scale = (
        findings.trial.tasks[task],
        findings.result.cells[f"{next(iter(findings.trial.models))}/{task}"].scale,
    )
    repeats = f" with {table.repeats:,} repeats" if table.repeats > 1 else ""
    size = counted(findings.plan.tasks[task].n, "document" if table.text else "question")
    return f"{size}{repeats}; {scale.unit}{', by a judge' if table.answer_table.judge else ''}"


def amendments_of_claims(findings: Findings) -> dict[str, list[int]]:
    """By a claim's name, the amendments that made, changed or withdrew it. They count from 1.

    One that changes the code, alpha or the seed changes every claim.
    """
    if not findings.history.fixed[1:]:
        return {}
    stages = [{each.name: each.terms for each in stage} for stage in locked_versions(stages_of(findings.history))]
    steps = list(enumerate(itertools.pairwise(stages), 1))
    return {
        name: [number for number, (before, after) in steps if before.get(name) != after.get(name)]
        for name in findings.result.claims
    }
