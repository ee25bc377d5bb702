"""The second format of results stores what the first took for granted. It is written only where that is needed."""

from typing import Annotated, TypedDict, cast

import msgspec

from lmscore.formats import provenance_v1
from lmscore.formats.provenance_v1 import Provenance
from lmscore.formats.study_v2 import TemplateValue


class Additions(TypedDict):
    """What is decided by less than `tolerance` is marked. The other two are what the chat template saw."""

    tolerance: Annotated[float, msgspec.Meta(gt=0)]
    chat_variables: dict[str, TemplateValue]
    chat_date: str | None


class ProvenanceV2(Provenance, Additions):
    """A shard's `inputs` may lack a pin on the tokens of all cases, which `merge` then checks."""


def as_in_v1() -> Additions:
    return Additions(tolerance=provenance_v1.TOLERANCE, chat_variables={}, chat_date=None)


def version_of(provenance: Provenance) -> int:
    return 2 if "tolerance" in provenance else 1


def additions_of(provenance: Provenance) -> Additions:
    return cast(Additions, {key: provenance.get(key, implied) for key, implied in as_in_v1().items()})


def in_oldest_format(provenance: Provenance, additions: Additions, *, lacks_a_pin: bool) -> Provenance:
    if additions == as_in_v1() and provenance["study"]["schema"] == "model_study_v1" and not lacks_a_pin:
        return msgspec.convert(provenance, Provenance)
    extended: ProvenanceV2 = {**provenance, **additions}
    return extended
