"""Whether sets of questions that are not the same may be taken as independent."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeAlias

from custody import BadInput
from lmtrial.cells.groups import Groups, Selection
from lmtrial.core.rows import Question

ClusterNames: TypeAlias = Callable[[str], Sequence[str]]  # from a task with `cluster`, its value for each question

_SHOWN = 3


def require_independent(groups: Groups, selections: Sequence[Selection], cluster_names: ClusterNames) -> None:
    """Sets that partly overlap are neither paired nor independent. Other files may share a few questions by chance."""
    for (first, second), count in _shared(selections, _rows).items():
        same_file = _share_a_file(groups, first, second)
        if same_file and groups.trial.tasks[first.task].id == groups.trial.tasks[second.task].id:
            count = len(_rows_with_ids(first) & _rows_with_ids(second))  # a file may hold one question twice
        if count > (0 if same_file else min(len(first.places), len(second.places)) / 2):
            raise BadInput(
                f"{first.label} and {second.label} are not on the same questions, yet share {count:,} of their "
                f"{len(first.places):,} and {len(second.places):,}, so they are neither paired nor independent. "
                + _overlap_advice(first, second, same_file)
            )

    for (first, second), count in _shared_clusters(groups, selections, cluster_names).items():
        if _share_a_file(groups, first, second):
            raise BadInput(
                f"{first.label} and {second.label} have other questions, but share {count:,} of their clusters, so "
                "they are not independent. Divide the questions so that each cluster lies on one side."
            )


def cluster_warnings(groups: Groups, selections: Sequence[Selection], cluster_names: ClusterNames) -> Iterator[str]:
    """Of sets from different files. Their clusters may be the same passages, or may only be numbered alike."""
    for (first, second), count in _shared_clusters(groups, selections, cluster_names).most_common(1):
        yield (
            f"{first.label} and {second.label} count as independent, though {count:,} of their clusters have the same "
            "names. If those are the same clusters, as in two translations, the interval of an average is too narrow: "
            "put the questions in one file and one task."
        )


def _shared_clusters(
    groups: Groups, selections: Sequence[Selection], cluster_names: ClusterNames
) -> Counter[tuple[Selection, Selection]]:
    def clusters(selection: Selection) -> list[str]:
        names = cluster_names(selection.task)
        return [names[place] for place in selection.places.tolist()]

    clustered = [each for each in selections if groups.trial.tasks[each.task].cluster]
    return _shared(clustered if clustered[1:] else [], clusters)


def overlap_warnings(selections: Sequence[Selection]) -> Iterator[str]:
    """Of sets that count as independent, though some of their questions look the same."""
    owners: dict[str, set[int]] = defaultdict(set)
    for number, selection in enumerate(selections):
        for question in selection.questions:
            for fingerprint in _known_by(question):
                owners[fingerprint].add(number)
    shared = Counter(
        (number, other)
        for number, selection in enumerate(selections)
        for question in selection.questions
        for other in set[int]().union(*map(owners.__getitem__, _known_by(question)))
        if other > number
    )
    if shared:
        pairs = [
            f"{selections[first].label} and {selections[second].label} share {count:,}"
            for (first, second), count in shared.most_common(_SHOWN)
        ]
        more = f"; and {len(shared) - _SHOWN:,} more pairs" if len(shared) > _SHOWN else ""
        yield (
            f"some questions stand in two sets that count as independent ({'; '.join(pairs)}{more}). If they are many, "
            "the interval of an average is too narrow, and that of a difference too wide."
        )


def _known_by(question: Question) -> list[str]:
    return [*question.fingerprints, *(question.known_by or ())]


def _overlap_advice(first: Selection, second: Selection, same_file: bool) -> str:
    if first.task == second.task:
        return "Give each a `where` that leaves out the other's questions."
    if not same_file:
        return "To pair them, let both tasks read one file."
    return (
        "To pair them, their tasks need the same `file`, `id`, `sample` and `skip`, and the same rows dropped. To keep "
        "them apart, let one `skip` the other's `sample`."
    )


def _shared(
    selections: Sequence[Selection], keys_of: Callable[[Selection], Iterable[Hashable]]
) -> Counter[tuple[Selection, Selection]]:
    """For each pair of selections, how many keys both have. It takes one pass, however many selections there are."""
    owners = defaultdict(list)
    for selection in selections:
        for key in set(keys_of(selection)):
            owners[key].append(selection)
    return Counter(pair for each in owners.values() if each[1:] for pair in itertools.combinations(each, 2))


def _rows(selection: Selection) -> list[str]:
    return selection.content.split()


def _rows_with_ids(selection: Selection) -> set[tuple[str, str]]:
    return {(question.id, question.fingerprints[0]) for question in selection.questions}


def _share_a_file(groups: Groups, first: Selection, second: Selection) -> bool:
    files = [set(groups.plan.tasks[each.task].files.values()) for each in (first, second)]
    return not files[0].isdisjoint(files[1])
