"""A whole new kind of task: `answer = "probability"` asks how likely the target is after the prompt."""

import math

from lmtrial.core.rows import ChoiceRow
from lmtrial.core.scores import Mark, Scale
from lmtrial.scorers.scorer import Scorer
from lmtrial.tasks.kinds.kind import TaskKind
from lmtrial.tasks.templates import render


class Completion(TaskKind):
    name = "completion"
    row = ChoiceRow
    keys = ("target",)

    def takes(self, task):
        return task.answer == "probability"

    def choices(self, task, entry, values):
        return (render("target", task.target, values, entry=entry),)

    def fits(self, row, task, question):
        return len(row.log_likelihoods) == 1


class Probability(Scorer):
    id = "probability@1"
    scale = Scale(low=0.0, high=1.0, unit="probability")
    method = "A question's score was the probability of its target."

    def mark(self, row, case):
        return Mark(math.exp(row.log_likelihoods[0]), "scored")
