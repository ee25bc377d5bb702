"""Seeds that turn out to give the very same answers, as one checkpoint does when it is saved or served twice."""

import itertools
from collections.abc import Collection, Iterator, Sequence

from lmtrial.cells.marking import Marker
from lmtrial.cells.measuring import Unmeasurable
from lmtrial.core.names import CellId
from lmtrial.core.records import TrialPlan
from lmtrial.core.terms import terms_of
from lmtrial.core.trial import ClaimTable


def copied_tasks(
    marker: Marker, plan: TrialPlan, models: Sequence[str], among: Collection[str]
) -> Iterator[tuple[str, str, list[str]]]:
    """Each pair of these models that gave the same rows on some tasks `among` these, with those tasks."""

    def are_same(first: str, second: str) -> bool:
        one, other = marker.marked(plan, first), marker.marked(plan, second)
        return one.marks == other.marks and one.rows == other.rows  # the rows of a private task hold no responses

    for first, second in itertools.combinations(models, 2):
        if tasks := [task for task in among if are_same(CellId(first, task).name, CellId(second, task).name)]:
            yield first, second, tasks


def require_distinct_seeds(marker: Marker, plan: TrialPlan, claim: ClaimTable) -> None:
    """Two seeds may well agree on one small task. One that agrees on every task is a copy."""
    trial = marker.groups(plan).trial
    for name in dict.fromkeys(term.cell.model for term in terms_of(claim.of, claim.over)):
        models = trial.replicates[name].models if name in trial.replicates else ()
        tasks = [
            task for task in trial.tasks if all(marker.is_finished(plan, CellId(model, task).name) for model in models)
        ]
        for _, second, same in copied_tasks(marker, plan, models, tasks):
            if same == tasks:
                raise Unmeasurable("distinct_seeds", CellId(second, tasks[0]).name)
