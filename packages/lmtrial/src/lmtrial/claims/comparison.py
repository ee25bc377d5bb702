"""A claim's verdict: from the marks of its cells to its estimate, its interval and the rule's decision."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np

from lmtrial.cells.groups import Groups
from lmtrial.cells.marking import Marked, Marker
from lmtrial.cells.measuring import Unmeasurable, contrast_of, evidence_of
from lmtrial.cells.sums import Sum
from lmtrial.claims import judged
from lmtrial.claims.controlled import controlled_evidence
from lmtrial.claims.copies import require_distinct_seeds
from lmtrial.claims.layout import WHOLE, ClaimLayout, claim_layout
from lmtrial.core.measures import SCORE
from lmtrial.core.records import TrialPlan
from lmtrial.core.result import Decided, MemberFigure, Pairs, Verdict
from lmtrial.core.terms import cells_in, groups_of_every
from lmtrial.core.trial import GIVEN
from lmtrial.stats.decision import Evidence, alpha_of_each, claimed_region, decide, rounded
from lmtrial.stats.general import SumOfParts


def decide_claim(marker: Marker, plan: TrialPlan, name: str, m: int) -> Decided:
    """With no figures if one of its cells was never finished, or if their answers lack what it measures."""
    groups = marker.groups(plan)
    claim, cells = groups.trial.claims[name], cells_in(groups.trial, groups.trial.claims[name])
    layout = claim_layout(groups, claim)
    replicates = next(iter(layout.sums.values())).replicate_counts
    stated = Decided(
        of=claim.of,
        over=claim.over,
        test=claim.test,
        margin=claim.margin,
        measure="score" if layout.measure == SCORE and not layout.scale.binary else claim.measure,
        alpha=groups.trial.alpha,
        m=m,
        sources=sorted({plan.models[plan.cells[cell].model].kind for cell in cells if cell in plan.cells}),
        scale=layout.scale,
        scope=claim.scope,
        every=claim.every,
        group=groups_of_every(groups.trial, claim)[0] if claim.every else None,
        drawn=layout.drawn,
        judged=judged.judged_by(layout, groups),
        replicates=list(replicates.values()),
        given=any(plan.tasks[plan.cells[cell].task].kind == GIVEN for cell in cells if cell in plan.cells),
    )
    if not all(marker.is_finished(plan, cell) for cell in cells):
        return stated
    try:
        require_distinct_seeds(marker, plan, claim)
        found = _figures(layout, marker, plan, stated)
    except Unmeasurable as lacking:
        found = {"lacks": lacking.lack, "lacking_cell": lacking.cell}
    if short := judged.short_of_verdicts(layout, marker, plan):
        found = {"lacks": "verdicts", "lacking_cell": short} | found | {"verdict": None, "p": None, "members": {}}
    return msgspec.structs.replace(stated, **found)


def _figures(layout: ClaimLayout, marker: Marker, plan: TrialPlan, stated: Decided) -> dict[str, Any]:
    groups, marked = marker.groups(plan), functools.partial(marker.marked, plan)
    own = {member: _evidence(layout, each, groups, marked) for member, each in layout.sums.items()}
    found = own | {
        member: (judged.corrected_evidence(layout, each, marker, plan), each.n, judged.CORRECTED)
        for member, each in layout.sums.items()
        if judged.has_labels(layout, each, groups)
    }
    members = {member: _member(evidence, n, stated) for member, (evidence, n, _) in found.items()}
    if WHOLE in members:
        shown, verdict = WHOLE, members[WHOLE].verdict
    else:
        shown, verdict = _weakest({member: evidence for member, (evidence, *_) in found.items()}, members, stated)
    by_judge = stated.judged
    if by_judge and by_judge.corrected:
        by_judge = judged.with_own_figure(by_judge, own[shown][0], alpha_of_each(stated.alpha, stated.m))
    return msgspec.structs.asdict(members[shown]) | {
        "judged": by_judge,
        "p": max(member.p for member in members.values()),
        "verdict": verdict,
        "interval": found[shown][2],
        "independent_sets": len(layout.sums[shown].blocks),
        "pairs": None if by_judge and by_judge.corrected else _pairs(layout, marked),
        "weakest": shown or None,
        "members": {} if WHOLE in members else members,
    }


def _evidence(
    layout: ClaimLayout, each: Sum, groups: Groups, marked: Callable[[str], Marked]
) -> tuple[Evidence, int, str]:
    """The evidence, how many questions it rests on, and the id of the rule of its interval."""
    rules = groups.plan.rules
    if layout.measure.kind == "surface_controlled":
        return *controlled_evidence(layout, groups, marked), rules.controlled
    contrast = contrast_of(each, marked, layout.measure, layout.scale, layout.minus(each))
    if layout.claim.scope == "these_questions":
        return contrast.evidence_on_these_questions(), each.n, str(rules.general)
    evidence = evidence_of(contrast, rules)
    if isinstance(evidence, SumOfParts):
        return evidence, each.n, str(rules.general)
    plain = rules.paired if len(contrast.sets[0].terms) == 2 else rules.accuracy
    return evidence, each.n, plain if contrast.is_counted else rules.clustered


def _member(evidence: Evidence, n: int, stated: Decided) -> MemberFigure:
    found = decide(evidence, test=stated.test, margin=stated.margin, alpha=stated.alpha, m=stated.m)
    low, high = (found.low, found.high) if math.isfinite(found.high - found.low) else (None, None)
    return MemberFigure(n=n, estimate=found.estimate, low=low, high=high, p=found.p, verdict=found.verdict)


def _weakest(
    evidence: Mapping[str, Evidence], members: Mapping[str, MemberFigure], stated: Decided
) -> tuple[str, Verdict]:
    """To be supported, a claim must pass each member's test, so it needs no correction for their number.

    Any one member can contradict it, and so that test is corrected.
    """
    region, alpha = claimed_region(stated.test, stated.margin), alpha_of_each(stated.alpha, stated.m)
    against = [
        name for name in members if region.verdict(*evidence[name].interval(alpha / len(members))) == "contradicted"
    ]

    def room(name: str) -> tuple[float, float]:
        low, high = evidence[name].interval(alpha)
        ends = [(low, region.floor, 1), (high, region.ceiling, -1)]
        return -members[name].p, min(sign * rounded(limit - edge) for limit, edge, sign in ends if math.isfinite(edge))

    if against:
        return min(against, key=room), "contradicted"
    supported = all(member.verdict == "supported" for member in members.values())
    return min(members, key=room), "supported" if supported else "inconclusive"


def _pairs(layout: ClaimLayout, marked: Callable[[str], Marked]) -> Pairs | None:
    """The two-by-two table, where a claim has one answer that is right or wrong from each of two cells."""
    if (
        WHOLE not in layout.sums
        or layout.measure.kind in ("tokens", "pass", "majority")
        or not isinstance(layout.claim.over, str)
    ):
        return None
    contrast = contrast_of(layout.sums[WHOLE], marked, SCORE, layout.scale)
    if not contrast.right_or_wrong or any(
        [term.weight > 0 for term in each.terms] != [True, False] for each in contrast.sets
    ):
        return None
    of, over = (np.concatenate([each.terms[side].values[:, 0] == 1 for each in contrast.sets]) for side in (0, 1))
    return Pairs(*(int(count.sum()) for count in (of & over, of & ~over, ~of & over, ~of & ~over)))
