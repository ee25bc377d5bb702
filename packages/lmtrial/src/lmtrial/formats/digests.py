"""The digests that name what is stored: a table of questions, the parts of a cell, and its stored scores.

No name that the user chose enters them, so renaming changes nothing. A field that has its default value is left out,
so that a new optional key changes no digest.
"""

import json
from collections.abc import Sequence

import msgspec

from custody.kit import sha256_bytes, sha256_json
from lmtrial.core.records import AnswersPin, ModelPin, TaskPin
from lmtrial.core.rows import Question
from lmtrial.core.trial import MARKING_KEYS, PROMPT_KEYS, TaskTable, given_keys
from lmtrial.formats.v1 import plans as plans_v1
from lmtrial.formats.v1 import rows as rows_v1

_FIRST_QUESTION_FIELDS = len(rows_v1.Question.__struct_fields__)
_FIRST_ASKING_KEYS = {"stop", "max_tokens", "constrained", "private"}


def questions_digest(questions: Sequence[Question]) -> str:
    """The digest of the rows, and not of the parquet file, whose bytes depend on the version of Arrow.

    The fields of the first version go by position, and later ones, which are None by default, go by name.
    """
    later = Question.__struct_fields__[_FIRST_QUESTION_FIELDS:]

    def fields_of(question: Question) -> list[object]:
        named = {name: value for name in later if (value := getattr(question, name)) is not None}
        return [*msgspec.structs.astuple(question)[:_FIRST_QUESTION_FIELDS], *([named] if named else [])]

    return sha256_bytes(json.dumps(list(map(fields_of, questions)), sort_keys=True).encode())


def cell_digests(
    model: ModelPin, task: TaskTable, pin: TaskPin, prompts_sha256: str, part_size: int, answers: AnswersPin | None
) -> list[str]:
    """The digests of all that decides a cell's stored rows: today's, and then any that an earlier version gave it.

    A rule that only marks the rows may change, and the rows are kept.
    """
    asking = _asking_keys(task, pin)
    fields = {
        "source": model.kind,
        "weights": model.weights,
        "files": (sorted(answers.files.values()) or answers.pattern) if answers else model.files,
        "settings": model.settings,
        "kind": pin.kind,
        "prompts": prompts_sha256,
        "part_size": part_size,
        "asking": asking,
    }
    if pin.kind in ("choice", "generation") and asking.keys() <= _FIRST_ASKING_KEYS:
        return [sha256_json(fields), plans_v1.cell_digest(model, task, pin, prompts_sha256, part_size, answers)]
    return [sha256_json(fields)]


def scores_digest(cell_digest: str, pin: TaskPin, scorer_identity: object) -> str:
    """A scorer may read any field of a question's row, so the task's files count too."""
    return sha256_json(
        {
            "cell": cell_digest,
            "rule": pin.rule.id,
            "scorer": scorer_identity,
            "questions": pin.questions,
            "targets": pin.targets_sha256,
            "files": sorted(pin.files.values()),
        }
    )


def _asking_keys(task: TaskTable, pin: TaskPin) -> dict[str, object]:
    """Every key counts unless it is known to act elsewhere, so that a new key can never reuse the wrong rows."""
    keys = {key: value for key, value in given_keys(task).items() if key not in PROMPT_KEYS + MARKING_KEYS}
    if task.stops:
        keys["stop"] = sorted(task.stops)
    if task.is_constrained:
        keys["constrained"] = {"schema": sorted(pin.rule.files.values()), "compact": task.is_compact}
    if pin.kind == "choice":  # likelihoods give away no text, so they are stored in the same way
        keys.pop("private", None)
    return keys
