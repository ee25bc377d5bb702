"""Questions that a task asks more than once. Their answers are not independent, so they are one cluster."""

import dataclasses
from collections.abc import Hashable, Iterator, Sequence

import msgspec

from lmtrial.core.rows import Case
from lmtrial.core.trial import GIVEN, TaskTable
from lmtrial.tasks.entries import Entry
from lmtrial.tasks.prompts import Call, Script
from lmtrial.tasks.sameness.recognition import WordFingerprints
from lmtrial.tasks.sameness.words import Asked, asked_by, words

_LABEL_LENGTH = len("( a ) ")
_QUESTION_COLUMNS = ("question", "problem", "problem_statement", "prompt", "input", "query")


def recognised(
    task: TaskTable, everything: Sequence[Entry], entries: Sequence[Entry], cases: Sequence[Case], script: Script
) -> tuple[list[Case], int]:
    """The cases with the fingerprints of their words and with repeats clustered, and how many are repeats."""
    fingerprints, call_of = WordFingerprints(task, everything), {call.id: call for call in script.calls}
    found, askings = [], []
    for case, entry in zip(cases, entries, strict=True):
        asked = asked_by(case.question, entry)
        found.append(msgspec.structs.replace(case.question, known_by=fingerprints.of(entry, case.question, asked)))
        askings.append(_asking(asked, call_of[entry.id]))
    tells_apart = len({(case.question.text, call_of[case.question.id].choices) for case in cases}) > 1
    keys = [
        [each.fingerprints[0], *([asking] if tells_apart else [])] for each, asking in zip(found, askings, strict=True)
    ]
    repeated = len(found) - len(set(_groups(keys)))
    if repeated:
        pairs = zip(found, keys, strict=True)
        clusters = _groups([own if question.cluster is None else [*own, question.cluster] for question, own in pairs])
        found = [msgspec.structs.replace(each, cluster=cluster) for each, cluster in zip(found, clusters, strict=True)]
    return [dataclasses.replace(case, question=each) for case, each in zip(cases, found, strict=True)], repeated


def unseen_repeats(task: TaskTable, entries: Sequence[Entry]) -> Iterator[str]:
    """Repeats are found by the prompt, and a task whose scores are given needs none."""
    for column in _QUESTION_COLUMNS if task.answer == GIVEN and not (task.prompt or task.cluster) else ():
        texts = [words(text) for entry in entries if isinstance(text := entry.row.get(column), str) and text.strip()]
        if repeated := len(texts) - len(set(texts)):
            yield (
                f"{repeated:,} of its rows have the {column!r} of an earlier row, and still count as independent. If "
                f'they are the same questions, set cluster = "{{{{ {column} }}}}".'
            )
            return


def _asking(asked: Asked, call: Call) -> Hashable:
    """All that the model is given of the question itself."""
    around_options = frozenset(map(words, call.choices)) if _has_context(asked, call) else None
    return asked.stem, asked.options, around_options, call.system


def _has_context(asked: Asked, call: Call) -> bool:
    """Whether the choices say more than a label and an option, as where each is a whole sentence of the row."""
    return sum(map(len, map(words, call.choices))) > sum(len(option) + _LABEL_LENGTH for option in asked.options)


def _groups(keys: Sequence[Sequence[Hashable]]) -> list[int]:
    """A number for each list of keys, from 0. Lists that share a key, even by way of others, share their number."""
    leaders = list(range(len(keys)))
    first_with: dict[Hashable, int] = {}

    def leader(place: int) -> int:
        while leaders[place] != place:
            leaders[place] = leaders[leaders[place]]
            place = leaders[place]
        return place

    for place, own in enumerate(keys):
        for key in own:
            leaders[leader(place)] = leader(first_with.setdefault(key, place))
    numbers: dict[int, int] = {}
    return [numbers.setdefault(leader(place), len(numbers)) for place in range(len(keys))]
