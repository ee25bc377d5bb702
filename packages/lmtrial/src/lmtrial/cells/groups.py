"""What a name stands for, once its questions are known: weighted shares of tasks, or of models."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from custody import BadInput
from lmtrial.core.records import TrialPlan
from lmtrial.core.rows import Question
from lmtrial.core.scores import Scale
from lmtrial.core.terms import model_groups, tasks_in
from lmtrial.core.trial import Trial
from lmtrial.scorers.catalog import scorer_of
from lmtrial.stats.intervals import Ints

T = TypeVar("T")


class ReplicateSet(NamedTuple):
    """A set is known by its members, whatever it is called."""

    kind: Literal["models", "prompts"]
    members: str


Replicate: TypeAlias = tuple[ReplicateSet, int]  # its set, and its number in that set


@dataclass(frozen=True, eq=False)
class Selection:
    """Some questions of one task. `places` are ordered by content, so equal selections of two tasks line up."""

    label: str
    task: str
    all_questions: Sequence[Question]
    places: Ints

    @functools.cached_property
    def questions(self) -> list[Question]:
        return [self.all_questions[place] for place in self.places.tolist()]

    @functools.cached_property
    def option_counts(self) -> Ints:
        """A question with no options counts as having one."""
        return np.array([question.option_count or 1 for question in self.questions])

    @functools.cached_property
    def content(self) -> str:
        """Equal for two selections exactly if they hold the same questions."""
        return " ".join(question.fingerprints[0] for question in self.questions)


@dataclass(frozen=True)
class Share(Generic[T]):
    """The weights of all the shares that one name stands for add up to 1."""

    weight: float
    of: T
    replicate: Replicate | None = None


class Groups:
    """The suites, subsets and replicates of one plan. Each is worked out once."""

    def __init__(self, plan: TrialPlan, trial: Trial, questions_of: Callable[[str], Sequence[Question]]) -> None:
        self.plan, self.trial, self.questions_of = plan, trial, questions_of
        self._shares: dict[str, list[Share[Selection]]] = {}
        self._members: dict[str, dict[str, list[Share[Selection]]]] = {}
        self._scales: dict[str, Scale] = {}

    def scale(self, task: str) -> Scale:
        if task not in self._scales:
            self._scales[task] = scorer_of(self.trial.tasks[task], self.plan.tasks[task].rule).scale
        return self._scales[task]

    def models(self, name: str) -> list[Share[str]]:
        members = model_groups(self.trial).get(name)
        if members is None:
            return [Share(1.0, name)]
        ordered = sorted(members)
        drawn = name in self.trial.replicates
        return [
            Share(1 / len(ordered), model, (ReplicateSet("models", " ".join(ordered)), number) if drawn else None)
            for number, model in enumerate(ordered)
        ]

    def selections(self, name: str) -> list[Share[Selection]]:
        """Of a task, a subset, a suite or a set of prompts."""
        if name not in self._shares:
            self._shares[name] = self._selections(name)
        return self._shares[name]

    def members(self, name: str) -> dict[str, list[Share[Selection]]]:
        """What a suite or a set of prompts averages, each member as if it stood alone."""
        if name not in self._members:
            suite = self.trial.suites.get(name)
            members = {member: self.selections(member) for member in (suite or self.trial.replicates[name]).tasks}
            if suite and suite.average == "categories":
                members = self._categories(members.values())
            self._members[name] = members
        return self._members[name]

    def _selections(self, name: str) -> list[Share[Selection]]:
        if name in self.trial.tasks:
            return [Share(1.0, self._select(name, name, range(len(self.questions_of(name)))))]
        if name in self.trial.subsets:
            task, ids = self.trial.subsets[name].task, set(self.plan.subsets[name])
            places = (place for place, question in enumerate(self.questions_of(task)) if question.id in ids)
            return [Share(1.0, self._select(name, task, places))]
        return self._of_suite(name) if name in self.trial.suites else self._of_prompts(name)

    def _select(self, label: str, task: str, places: Iterable[int]) -> Selection:
        questions = self.questions_of(task)
        ordered = sorted(places, key=lambda place: (questions[place].fingerprints[0], place))
        return Selection(label, task, questions, np.array(ordered, int))

    def _of_suite(self, name: str) -> list[Share[Selection]]:
        members = list(self.members(name).values())
        by_size = self.trial.suites[name].average == "questions"
        sizes = [question_count(share.of for share in member) if by_size else 1 for member in members]
        shares = [
            replace(share, weight=share.weight * size / sum(sizes))
            for member, size in zip(members, sizes, strict=True)
            for share in member
        ]
        # Several sets of prompts in one suite may be the same templates, so their first prompts count as one draw,
        # their second as another, and so on. That is also sound if they have nothing to do with each other.
        held = {share.replicate[0].members for share in shares if share.replicate}
        joined = ReplicateSet("prompts", " and ".join(sorted(held)))
        return [replace(share, replicate=share.replicate and (joined, share.replicate[1])) for share in shares]

    def _of_prompts(self, name: str) -> list[Share[Selection]]:
        members = self.members(name)
        (first, expected), *others = ((member, _weights_by_content(shares)) for member, shares in members.items())
        for member, found in others:
            if found != expected:
                raise BadInput(
                    f"the prompts of {name} must be on the same questions, and {first} and {member} are not. Their "
                    "tasks need the same `file`, `id`, `sample` and `skip`. To average other questions, use a suite."
                )
        # Two sets whose members are subsets of the same tasks are one set of prompts.
        label = ReplicateSet("prompts", " ".join(",".join(sorted(tasks_in(self.trial, each))) for each in members))
        return [
            Share(share.weight / len(members), share.of, (label, number))
            for number, shares in enumerate(members.values())
            for share in shares
        ]

    def _categories(self, members: Iterable[list[Share[Selection]]]) -> dict[str, list[Share[Selection]]]:
        """A category that is asked in several ways is still one category."""
        by_content: dict[str, list[tuple[Selection, Share[Selection]]]] = defaultdict(list)
        for share in (share for shares in members for share in shares):
            places, whole = defaultdict(list), share.of
            for place, question in zip(whole.places.tolist(), whole.questions, strict=True):
                places[question.category or "(none)"].append(place)
            for category, own in sorted(places.items()):
                part = whole if len(places) == 1 else self._select(f"{whole.label}: {category}", whole.task, own)
                by_content[part.content].append((part, share))
        return {
            alike[0][0].label: [Share(1 / len(alike), part, share.replicate) for part, share in alike]
            for alike in by_content.values()
        }


def question_count(selections: Iterable[Selection]) -> int:
    """Questions that are asked in several ways count once."""
    return sum({selection.content: len(selection.places) for selection in selections}.values())


def _weights_by_content(shares: Sequence[Share[Selection]]) -> dict[str, float]:
    weights = defaultdict(list)
    for share in shares:
        weights[share.of.content].append(share.weight)
    return {content: round(math.fsum(own), 12) for content, own in weights.items()}
