"""The forms that each claim took: how many claims each counts among, and which forms it came from."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lmtrial.claims.identity import claim_digest
from lmtrial.core.records import TrialPlan
from lmtrial.core.terms import cells_in
from lmtrial.folder.history import History
from lmtrial.tasks.trialfile import parse_trial

Stage = tuple[TrialPlan, int]  # a plan, and the count of runs before it


@dataclass(frozen=True, eq=False)
class Version:
    """A claim as one plan has it."""

    name: str
    plan: TrialPlan
    digest: str
    runs_before: int
    m: int
    stood: bool = True  # unless the next amendment came before any run
    locked: bool = True

    @property
    def terms(self) -> tuple[object, ...]:
        """All that must be locked beforehand for it to be registered."""
        trial = parse_trial(self.plan.text)
        return (self.digest, trial.alpha, trial.seed, self.plan.code_sha256)

    @property
    def cells(self) -> list[str]:
        trial = parse_trial(self.plan.text)
        return cells_in(trial, trial.claims[self.name])


def stages_of(history: History) -> list[Stage]:
    return [(fixed.plan, fixed.stage.runs_before) for fixed in history.fixed]


def pilot_versions(history: History) -> list[list[Version]]:
    """The claims of each run that came before the lock."""
    pilots = ((run, _digests(run.plan)) for run in history.runs if not run.record.lock_sha256)
    return [
        [
            Version(name, run.plan, digest, run.record.number - 1, len(digests), locked=False)
            for name, digest in digests.items()
        ]
        for run, digests in pilots
    ]


def locked_versions(stages: Sequence[Stage]) -> list[list[Version]]:
    """The claims of the lock and of each amendment.

    Those that stood at the lock's first run share one m, which also counts those withdrawn before it. Each that is new
    after that raises m for itself and for later ones. One that only meets other code, or another alpha, is not new.
    """
    every = [_digests(plan) for plan, _ in stages]
    early = [digests for digests, stage in zip(every, stages, strict=True) if stage[1] == stages[0][1]]
    made = len(early[-1]) + len(gone(early))
    counts = dict.fromkeys(early[-1].values(), made)
    versions = []
    for place, ((plan, runs_before), digests) in enumerate(zip(stages, every, strict=True)):
        new = set(digests.values()) - counts.keys() if place >= len(early) else set()
        made += len(new)
        counts |= dict.fromkeys(new, made)
        stood = all(later != runs_before for _, later in stages[place + 1 :])
        versions.append(
            [
                Version(name, plan, digest, runs_before, counts.get(digest, made), stood)
                for name, digest in digests.items()
            ]
        )
    return versions


def gone(stages: Sequence[Mapping[str, str]]) -> list[str]:
    """Of the claims' digests by name, in order: the names that were withdrawn, and not merely changed for another."""
    names = (
        name
        for before, after in itertools.pairwise(stages)
        for name, digest in before.items()
        if name not in after and digest not in after.values()
    )
    return [name for name in dict.fromkeys(names) if name not in stages[-1]]


def lines_of(stages: Sequence[Sequence[Version]]) -> dict[Version, list[Version]]:
    """Each version with all that it came from, oldest first, and ending in itself.

    It comes from those that assert the same, and from the last of its name. If it is new in both, it comes from the
    claims about the same models and tasks that have left the trial.
    """
    lines: dict[Version, set[Version]] = {}
    by_digest: dict[str, list[Version]] = {}
    by_name: dict[str, Version] = {}
    for stage in stages:
        digests, names = {each.digest for each in stage}, {each.name for each in stage}
        left = [each for each in by_name.values() if each.name not in names and each.digest not in digests]
        for version in stage:
            parents = list(by_digest.get(version.digest, ()))
            namesake = by_name.get(version.name)
            if namesake and not (parents and namesake.digest in digests):  # else two claims traded their names
                parents.append(namesake)
            parents = parents or [each for each in left if _has_same_subject(each, version)]
            lines[version] = {version}.union(*(lines[parent] for parent in parents))
        for version in stage:
            by_digest.setdefault(version.digest, []).append(version)
            by_name[version.name] = version
    places = {version: place for place, version in enumerate(lines)}
    return {version: sorted(line, key=places.__getitem__) for version, line in lines.items()}


def _has_same_subject(one: Version, other: Version) -> bool:
    (models, tasks), (other_models, other_tasks) = _subject(one), _subject(other)
    return set(one.cells) == set(other.cells) or (models == other_models and not tasks.isdisjoint(other_tasks))


def _subject(version: Version) -> tuple[set[str], set[str]]:
    """Its weights; and its tasks, each by its name and by the names and hashes of its files."""
    plan = version.plan
    cells = [plan.cells[name] for name in version.cells if name in plan.cells]
    files = (each for cell in cells for pair in plan.tasks[cell.task].files.items() for each in pair)
    return {plan.models[cell.model].weights for cell in cells}, {*files, *(cell.task for cell in cells)}


def _digests(plan: TrialPlan) -> dict[str, str]:
    return {name: claim_digest(plan, claim) for name, claim in parse_trial(plan.text).claims.items()}
