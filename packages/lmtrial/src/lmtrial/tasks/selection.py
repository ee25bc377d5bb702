"""Which entries are shots, and which are scored."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from custody import BadInput
from lmtrial.core.trial import TaskTable
from lmtrial.tasks import fingerprints
from lmtrial.tasks.entries import Entry, rank
from lmtrial.tasks.prompts import own_text
from lmtrial.tasks.sandbox.budget import TaskBudget


@dataclass(frozen=True, slots=True)
class Scored:
    entry: Entry
    text: str
    prompt_fingerprint: str


@dataclass(frozen=True)
class Shots:
    """By category, or all under None."""

    by_category: dict[str | None, list[Entry]]

    def of(self, entry: Entry) -> list[Entry]:
        return self.by_category.get(None if list(self.by_category) == [None] else entry.category, [])

    @property
    def entries(self) -> list[Entry]:
        return [shot for shots in self.by_category.values() for shot in shots]


def choose_shots(task: TaskTable, pool: Sequence[Entry], questions: Sequence[Entry]) -> Shots:
    """The first rows of the pool: of the question's own category, where both have categories."""
    categories = {entry.category for entry in questions}
    by_category = any(categories) and any(entry.category for entry in pool)
    chosen: dict[str | None, list[Entry]] = defaultdict(list)
    for entry in pool:
        group = entry.category if by_category else None
        if len(chosen[group]) < task.shots:
            chosen[group].append(entry)
    return Shots({group: chosen[group] for group in (sorted(categories, key=str) if by_category else [None])})


def require_enough_shots(task: TaskTable, shots: Shots, scored: Sequence[Scored]) -> None:
    for each in scored:
        if (count := len(shots.of(each.entry))) < task.shots:
            where = task.shots_file or task.file
            if list(shots.by_category) == [None]:
                raise BadInput(f"`shots` is {task.shots}, and {where} has only {count} usable rows")
            raise BadInput(
                f"`shots` is {task.shots}, and {where} has only {count} rows of the category {each.entry.category!r}. "
                'Ask for fewer, or set category = "none" to give all questions the same shots.'
            )


def choose_scored(
    task: TaskTable, entries: Sequence[Entry], is_held_back: Callable[[Scored], bool] | None, seed: int
) -> tuple[list[Scored], int]:
    """The sample, in the file's order, and how many of all the rows are held back."""
    wanted = len(entries) if task.sample is None else task.skip + task.sample
    ranked: list[tuple[int, Scored]] = []
    passed, budget = 0, TaskBudget(entry.row for entry in entries)
    for index in sorted(range(len(entries)), key=lambda index: rank(seed, entries[index].id)):
        if len(ranked) == wanted:
            passed += is_held_back is not None and _is_held_back(task, entries[index], is_held_back)
            continue
        scored = as_scored(task, entries[index])
        budget.spend_on(scored.text)
        if is_held_back and is_held_back(scored):
            passed += 1
        else:
            ranked.append((index, scored))
    left = len(ranked) - task.skip
    if left < (task.sample or 1):
        remedy = f"set `sample` to {left:,} or less, or remove it" if left > 0 else "lower `skip` or `shots`"
        raise BadInput(f"only {max(left, 0):,} questions are left after the shots and `skip`: {remedy}")
    return [scored for _, scored in sorted(ranked[task.skip :], key=lambda pair: pair[0])], passed


def _is_held_back(task: TaskTable, unsampled: Entry, is_held_back: Callable[[Scored], bool]) -> bool:
    try:
        return is_held_back(as_scored(task, unsampled))
    except BadInput:  # a row outside the sample need not fit the prompt
        return False


def as_scored(task: TaskTable, entry: Entry) -> Scored:
    text = own_text(task, entry)
    return Scored(entry, text, fingerprints.of_prompt(entry, text))
