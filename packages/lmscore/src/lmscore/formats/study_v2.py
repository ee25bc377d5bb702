"""`model_study_v2` adds keys to the first format. Each is written only where it differs from its default."""

import datetime
from typing import Literal

import msgspec

from lmscore.formats.study_v1 import RunTable, S, StudyV1

TemplateValue = bool | int | float | str


class RunTableV2(RunTable, frozen=True):
    """The chat template sees the variables of `template_var`, and `date` as today."""

    template_var: dict[str, TemplateValue] = msgspec.field(default_factory=dict)
    date: datetime.date | None = None


class StudyV2(StudyV1[S], frozen=True, kw_only=True):
    schema: Literal["model_study_v2"]  # type: ignore[assignment]
    run: RunTableV2 = RunTableV2()
