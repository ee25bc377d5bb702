"""Each claim's standing in the trial's history: whether it was registered, and every verdict that it has had."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from lmtrial.cells.marking import Marker
from lmtrial.claims.comparison import decide_claim
from lmtrial.claims.sightings import Sightings
from lmtrial.claims.versions import Version, gone, lines_of, locked_versions, pilot_versions, stages_of
from lmtrial.core.records import TrialPlan
from lmtrial.core.result import ClaimResult, Decided, EarlierVerdict, Status
from lmtrial.core.rows import Question
from lmtrial.folder.archive import Archive
from lmtrial.folder.history import History
from lmtrial.tasks.trialfile import parse_trial


@dataclass(frozen=True)
class Standing:
    """What came before a claim was first locked in its present form. The fields are those of `ClaimResult`."""

    m: int
    seen_in: list[int]
    earlier_runs: list[int]
    replaced_answers: bool


def standings_if_locked(
    archive: Archive, history: History, plan: TrialPlan, questions: Mapping[str, Sequence[Question]]
) -> dict[str, Standing]:
    """For a plan that is not yet in the archive, with the `questions` of each of its tasks."""
    stages = locked_versions([*stages_of(history), (plan, len(history.runs))])
    past = _Past(Sightings(archive, history, plan, questions), stages, history)
    return {version.name: past.standing(version) for version in stages[-1]}


def claim_results(marker: Marker, history: History, plan: TrialPlan) -> dict[str, ClaimResult]:
    names = parse_trial(plan.text).claims
    if not history.fixed:
        return {name: _result(decide_claim(marker, plan, name, len(names)), "exploratory") for name in names}
    stages = locked_versions(stages_of(history))
    past = _Past(Sightings(marker.archive, history, plan, None), stages, history)
    verdicts = _Verdicts(marker, past, pilot_versions(history), by_name=plan.rules.standing == "standing@1")
    results = {version.name: verdicts.current(version) for version in stages[-1]}
    for name in gone([{version.name: version.digest for version in stage} for stage in stages]):
        results[name] = verdicts.withdrawn(name)
    return results


class _Past:
    def __init__(self, sightings: Sightings, stages: Sequence[Sequence[Version]], history: History) -> None:
        self.stages, self._sightings, self._history = stages, sightings, history
        self._first_locked: dict[tuple[object, ...], int] = {}  # the stage, by the terms
        for place, stage in enumerate(stages):
            for version in stage:
                if version.stood:
                    self._first_locked.setdefault(version.terms, place)

    def standing(self, version: Version) -> Standing:
        place, plan, cells = self._first_locked[version.terms], version.plan, version.cells
        before, earlier = self.stages[place][0].runs_before, [fixed.plan for fixed in self._history.fixed[:place]]
        return Standing(
            m=version.m,
            seen_in=self._sightings.runs_of_questions(plan, cells, before),
            earlier_runs=self._sightings.runs_of_weights(plan, cells, before),
            replaced_answers=self._sightings.replaces_answers(plan, cells, earlier),
        )


class _Verdicts:
    """The first rule of standing looked for a claim's first verdict only `by_name`."""

    def __init__(self, marker: Marker, past: _Past, pilots: Sequence[Sequence[Version]], *, by_name: bool) -> None:
        self._past, self._by_name = past, by_name
        self._lines = lines_of([*pilots, *past.stages])
        self._decided = functools.cache(lambda version: decide_claim(marker, version.plan, version.name, version.m))

    def current(self, version: Version) -> ClaimResult:
        decided, standing = self._decided(version), self._past.standing(version)
        status: Status = "declared" if decided.is_unproven else "registered"
        first = self._first(version)
        return _result(
            decided,
            "amended" if standing.seen_in or standing.replaced_answers else status,
            seen_in=standing.seen_in,
            earlier_runs=standing.earlier_runs,
            replaced_answers=standing.replaced_answers,
            first=self._decided(first) if first and first.terms != version.terms else None,
            earlier=[self._earlier(each) for each in self._had(self._lines[version]) if _differs(each, version)],
        )

    def withdrawn(self, name: str) -> ClaimResult:
        """It shows its first verdict, so that it cannot be eased and then left."""
        last = [version for version in self._lines if version.name == name and version.locked][-1]
        first = self._first(last)
        return _result(
            self._decided(first or last),
            "withdrawn",
            first=self._decided(first) if first else None,
            earlier=list(map(self._earlier, self._had(self._lines[last]))),
        )

    def _first(self, version: Version) -> Version | None:
        namesakes = [each for each in self._lines if each.name == version.name]
        return next(iter(self._had(namesakes if self._by_name else self._lines[version])), None)

    def _had(self, line: Sequence[Version]) -> list[Version]:
        """Those that have a verdict, each once. A pilot's counts if it saw the questions that were locked."""
        locked = [version for version in line if version.locked and version.stood]
        piloted = len(line) > len(locked) > 0 and self._past.standing(locked[0]).seen_in
        found: dict[tuple[object, ...], Version] = {}
        for version in [*(each for each in line if piloted and not each.locked), *locked]:
            if (version.terms, version.m) not in found and self._decided(version).verdict:
                found[version.terms, version.m] = version
        return list(found.values())

    def _earlier(self, version: Version) -> EarlierVerdict:
        fields = msgspec.structs.asdict(self._decided(version))
        return EarlierVerdict(**fields, name=version.name, run=version.runs_before + 1, locked=version.locked)


def _differs(earlier: Version, current: Version) -> bool:
    """A pilot of the very same claim is no other verdict, though it counted among other claims."""
    return earlier.terms != current.terms or (earlier.locked and earlier.m != current.m)


def _result(decided: Decided, status: Status, **history: Any) -> ClaimResult:
    return ClaimResult(**msgspec.structs.asdict(decided), status=status, **{"seen_in": [], "first": None, **history})
