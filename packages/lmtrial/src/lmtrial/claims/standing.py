"""Each claim's standing in the trial's history: whether it was registered, and among how many claims it counts."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec

from lmtrial.cells.marking import Marker
from lmtrial.claims.comparison import decide_claim
from lmtrial.claims.identity import claim_digest
from lmtrial.core.names import CellId
from lmtrial.core.records import TrialPlan
from lmtrial.core.result import ClaimResult, Decided, Status
from lmtrial.core.rows import Question
from lmtrial.core.terms import cells_in
from lmtrial.folder.archive import Archive
from lmtrial.folder.history import History, RecordedRun
from lmtrial.tasks.trialfile import parse_trial


@dataclass(frozen=True)
class Version:
    """A claim as one plan has it. `terms` holds all that must be locked beforehand for it to be registered."""

    name: str
    plan: TrialPlan
    terms: tuple[object, ...]
    runs_before: int
    m: int
    stood: bool = True  # unless the next amendment came before any run


def locked_versions(stages: Sequence[tuple[TrialPlan, int]]) -> list[Version]:
    """The claims of the lock and of each amendment, given as a plan and the count of runs before it.

    Those that stood at the lock's first run share one m, which also counts those withdrawn before it. Each that is new
    after that raises m for itself and for later ones. One that only meets other code, or another alpha, is not new.
    """
    early = [_digests(plan) for plan, runs_before in stages if runs_before == stages[0][1]]
    made = len(early[-1]) + len(_gone(early))
    counts = dict.fromkeys(early[-1].values(), made)
    versions: list[Version] = []
    for place, (plan, runs_before) in enumerate(stages):
        digests = _digests(plan)
        new = set(digests.values()) - counts.keys() if place >= len(early) else set()
        made += len(new)
        counts |= dict.fromkeys(new, made)
        stood = all(later != runs_before for _, later in stages[place + 1 :])
        versions += (
            _version(plan, name, runs_before, counts.get(digest, made), stood) for name, digest in digests.items()
        )
    return versions


def _gone(stages: Sequence[Mapping[str, str]]) -> list[str]:
    """Of the claims' digests by name, in order: the names that were withdrawn, and not merely changed for another."""
    gone = (
        name
        for before, after in itertools.pairwise(stages)
        for name, digest in before.items()
        if name not in after and digest not in after.values()
    )
    return [name for name in dict.fromkeys(gone) if name not in stages[-1]]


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
        status: Status = "amended" if seen_in else "declared" if "imported" in decided.sources else "registered"
        first, verdict = _first_verdict(marker, history, versions, name) or (version, None)
        results[name] = _result(decided, status, seen_in, None if first.terms == version.terms else verdict)
    for name in _gone([_digests(fixed.plan) for fixed in history.fixed]):
        last = [version for version in versions if version.name == name][-1]
        _, verdict = _first_verdict(marker, history, versions, name) or (last, None)
        results[name] = _result(verdict or decide_claim(marker, last.plan, name, last.m), "withdrawn", [], verdict)
    return results


def seen_before(
    archive: Archive,
    runs: Sequence[RecordedRun],
    versions: Sequence[Version],
    version: Version,
    questions: Mapping[str, Sequence[Question]] | None = None,
) -> list[int]:
    """The runs that gave a claim's weights some of its questions before its terms were first locked.

    `questions` are those of each task, for a plan that is not yet in the archive.
    """
    before = min(each.runs_before for each in versions if each.terms == version.terms and each.stood)
    plan, asked = version.plan, set[tuple[str, str]]()
    trial = parse_trial(plan.text)
    for cell in cells_in(trial, trial.claims[version.name]) if before else ():
        if cell in plan.cells:
            task = CellId.of(cell).task
            own = questions[task] if questions else archive.questions(plan.tasks[task].questions)
            asked |= _fingerprints(plan.models[plan.cells[cell].model].weights, own)
    return [run.record.number for run in runs[:before] if _gave_any(archive, run, asked)]


def _gave_any(archive: Archive, run: RecordedRun, asked: set[tuple[str, str]]) -> bool:
    cells = (run.plan.cells[name] for name in run.record.cells)
    given = {(run.plan.models[cell.model].weights, run.plan.tasks[cell.task].questions) for cell in cells}
    return any(not asked.isdisjoint(_fingerprints(weights, archive.questions(digest))) for weights, digest in given)


def _fingerprints(weights: str, questions: Sequence[Question]) -> set[tuple[str, str]]:
    return {(weights, each) for question in questions for each in question.fingerprints}


def _first_verdict(
    marker: Marker, history: History, versions: Sequence[Version], name: str
) -> tuple[Version, Decided] | None:
    """The earliest version of a claim whose cells were finished. A pilot's counts if it saw the locked questions."""
    tried = [version for version in versions if version.name == name and version.stood]
    if tried and seen_before(marker.archive, history.runs, versions, tried[0]):
        pilots = ((run.plan, parse_trial(run.plan.text).claims) for run in history.runs if not run.record.lock_sha256)
        tried = [*(_version(plan, name, 0, len(claims)) for plan, claims in pilots if name in claims), *tried]
    decided = ((version, decide_claim(marker, version.plan, name, version.m)) for version in tried)
    return next((pair for pair in decided if pair[1].verdict), None)


def _digests(plan: TrialPlan) -> dict[str, str]:
    return {name: claim_digest(plan, claim) for name, claim in parse_trial(plan.text).claims.items()}


def _version(plan: TrialPlan, name: str, runs_before: int, m: int, stood: bool = True) -> Version:
    trial = parse_trial(plan.text)
    terms = (claim_digest(plan, trial.claims[name]), trial.alpha, trial.seed, plan.code_sha256)
    return Version(name, plan, terms, runs_before, m, stood)


def _result(decided: Decided, status: Status, seen_in: list[int], first: Decided | None) -> ClaimResult:
    return ClaimResult(**msgspec.structs.asdict(decided), status=status, seen_in=seen_in, first=first)
