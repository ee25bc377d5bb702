"""Each claim's standing in the trial's history: whether it was registered, and among how many claims it counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec

from lmtrial.analysis.comparison import decide_claim
from lmtrial.analysis.marking import Marker
from lmtrial.folder.archive import Archive
from lmtrial.folder.history import History, Started
from lmtrial.formats.identity_v1 import claim_digest
from lmtrial.formats.records_v1 import TrialPlan
from lmtrial.formats.result_v1 import ClaimResult, Decided, Status
from lmtrial.formats.rows_v1 import Question
from lmtrial.tasks.trialfile import parse_trial, task_of


@dataclass(frozen=True)
class Version:
    """A claim as one plan has it. `terms` holds all that must be locked beforehand for it to be registered."""

    name: str
    plan: TrialPlan
    terms: tuple[object, ...]
    runs_before: int
    m: int


def locked_versions(stages: Sequence[tuple[TrialPlan, int]]) -> list[Version]:
    """The claims of the lock and of each amendment, given as a plan and the count of runs before it.

    Those from before the lock's first run share one m, which counts their names. Each that is new after that raises m
    for itself and for later ones. One that only meets other code, or another alpha, is not new.
    """
    early = [plan for plan, runs_before in stages if runs_before == stages[0][1]]
    made = len({name for plan in early for name in parse_trial(plan.text).claims})
    counts = {digest: made for plan in early for digest in _digests(plan).values()}
    versions: list[Version] = []
    for plan, runs_before in stages:
        new = set(_digests(plan).values()) - counts.keys()
        made += len(new)
        counts |= dict.fromkeys(new, made)
        versions += (_version(plan, name, runs_before, counts[digest]) for name, digest in _digests(plan).items())
    return versions


def stages_of(history: History) -> list[tuple[TrialPlan, int]]:
    return [(fixed.plan, fixed.stage.runs_before) for fixed in history.fixed]


def claim_results(marker: Marker, history: History, plan: TrialPlan) -> dict[str, ClaimResult]:
    names = parse_trial(plan.text).claims
    if not history.fixed:
        return {name: _result(decide_claim(marker, plan, name, len(names)), "exploratory", [], None) for name in names}
    versions = locked_versions(stages_of(history))
    current = {version.name: version for version in versions if version.plan is plan}
    results = {}
    for name, version in current.items():
        decided = decide_claim(marker, plan, name, version.m)
        seen_in = seen_before(marker.archive, history.runs, versions, version)
        if seen_in:
            earlier = [each for each in _earlier(history, versions, name) if each.terms != version.terms]
            results[name] = _result(decided, "amended", seen_in, _first_verdict(marker, earlier))
        else:
            status: Status = "declared" if "imported" in decided.sources else "registered"
            results[name] = _result(decided, status, [], _replaced_verdict(marker, history, versions, version))
    for version in versions:
        renamed = any(each.terms == version.terms for each in current.values())
        if version.name not in results and not renamed:
            earlier = _earlier(history, versions, version.name)
            first = _first_verdict(marker, earlier)
            results[version.name] = _result(
                first or decide_claim(marker, version.plan, version.name, version.m), "withdrawn", [], first
            )
    return results


def seen_before(
    archive: Archive,
    runs: Sequence[Started],
    versions: Sequence[Version],
    version: Version,
    questions: Mapping[str, Sequence[Question]] | None = None,
) -> list[int]:
    """The runs that gave a claim's weights some of its questions before its terms were first locked.

    `questions` are those of each task, for a plan that is not yet in the archive.
    """
    before = min(each.runs_before for each in versions if each.terms == version.terms)
    plan, asked = version.plan, set[tuple[str, str]]()
    for cell in parse_trial(plan.text).claims[version.name].cells if before else ():
        if cell in plan.cells:
            own = questions[task_of(cell)] if questions else archive.questions(plan.tasks[task_of(cell)].questions)
            asked |= _marks(plan.models[plan.cells[cell].model].weights, own)
    return [run.record.number for run in runs[:before] if _gave_any(archive, run, asked)]


def _gave_any(archive: Archive, run: Started, asked: set[tuple[str, str]]) -> bool:
    cells = (run.plan.cells[name] for name in run.record.cells)
    given = {(run.plan.models[cell.model].weights, run.plan.tasks[cell.task].questions) for cell in cells}
    return any(not asked.isdisjoint(_marks(weights, archive.questions(digest))) for weights, digest in given)


def _marks(weights: str, questions: Sequence[Question]) -> set[tuple[str, str]]:
    return {(weights, mark) for question in questions for mark in (question.row_mark, question.shown_mark)}


def _earlier(history: History, versions: Sequence[Version], name: str) -> list[Version]:
    """A name's versions, by their right to be called its first: the one that stood at the lock's first run, those after
    it, those before it, and last those of runs with no lock."""
    own = [version for version in versions if version.name == name]
    early = [version for version in own if version.runs_before == history.fixed[0].stage.runs_before]
    unlocked = [run.plan for run in history.runs if run.record.lock_sha256 is None]
    drafts = [
        _version(plan, name, 0, len(claims)) for plan in unlocked if name in (claims := parse_trial(plan.text).claims)
    ]
    return [*early[-1:], *own[len(early) :], *early[-2::-1], *drafts]


def _replaced_verdict(
    marker: Marker, history: History, versions: Sequence[Version], version: Version
) -> Decided | None:
    """A claim that was moved to fresh questions or weights is registered again, but its first try still shows."""
    ran = {id(run.plan) for run in history.runs if run.record.lock_sha256}
    tried = [each for each in versions if each.name == version.name and id(each.plan) in ran]
    return _first_verdict(marker, [each for each in tried if each.terms != version.terms])


def _first_verdict(marker: Marker, versions: Sequence[Version]) -> Decided | None:
    decided = (decide_claim(marker, version.plan, version.name, version.m) for version in versions)
    return next((each for each in decided if each.verdict), None)


def _digests(plan: TrialPlan) -> dict[str, str]:
    trial = parse_trial(plan.text)
    return {name: claim_digest(trial, plan, claim) for name, claim in trial.claims.items()}


def _version(plan: TrialPlan, name: str, runs_before: int, m: int) -> Version:
    trial = parse_trial(plan.text)
    terms = (claim_digest(trial, plan, trial.claims[name]), trial.alpha, trial.seed, plan.code_sha256)
    return Version(name, plan, terms, runs_before, m)


def _result(decided: Decided, status: Status, seen_in: list[int], first: Decided | None) -> ClaimResult:
    return ClaimResult(**msgspec.structs.asdict(decided), status=status, seen_in=seen_in, first=first)
