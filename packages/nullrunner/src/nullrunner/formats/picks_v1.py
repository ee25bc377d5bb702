"""picks.json: the surface picker's pick for each question of a grouped run."""

import math
from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from nullrunner.items.labelled import Items, members
from nullrunner.stats.picks import Picks, permutations_for

PICKS = "picks.json"
_DECIMALS = 4


class QuestionPick(TypedDict):
    """`option` counts among the question's items, and `item` among all in `primary/`, both from 0."""

    id: str
    fold: int
    option: int
    item: int
    position: str | None
    right: bool


class PicksRecord(TypedDict):
    """`rules` has each fold's. `p` is from `n_perm` permutations of the keys. Shares have four decimals."""

    schema: Literal["nullrunner_picks_v1"]
    accuracy: float
    chance: float
    p: float
    n_perm: int
    rules: list[str]
    questions: list[QuestionPick]


def record(items: Items, found: Picks) -> PicksRecord:
    """The accuracy and the chance are derived here, so that they can be checked without running the picker."""
    groups = members(items.groups or ())
    questions = [
        QuestionPick(
            id=group,
            fold=fold,
            option=option,
            item=inside[option],
            position=items.positions[inside[option]] if items.positions else None,
            right=items.labels[inside[option]] == 0,
        )
        for (group, inside), fold, option in zip(groups.items(), found.folds, found.picks, strict=True)
    ]
    return PicksRecord(
        schema="nullrunner_picks_v1",
        accuracy=round(sum(each["right"] for each in questions) / len(groups), _DECIMALS),
        chance=round(math.fsum(1 / len(inside) for inside in groups.values()) / len(groups), _DECIMALS),
        p=round(found.p, _DECIMALS),
        n_perm=permutations_for(items.texts),
        rules=found.rules,
        questions=questions,
    )


def stated(stored: Mapping[str, Any]) -> Picks:
    picks, folds = ([each[field] for each in stored["questions"]] for field in ("option", "fold"))
    return Picks(picks, folds, stored["rules"], stored["accuracy"], stored["chance"], stored["p"])
