"""The second format of a candidate-likelihood result. Its decision rule is stored as codes."""

from typing import Literal

from lmscore.formats.likelihood_v1 import HIERARCHY, Bindings, DerivedScores
from lmscore.formats.provenance_v1 import Envelope
from lmscore.formats.provenance_v2 import Additions

CONDITIONS = list(HIERARCHY)
TIES = "no_unique_win"


class LikelihoodResultV2(Envelope, Additions, DerivedScores):
    """A result of the candidate-likelihood protocol. A shard of several has no bindings."""

    bindings: Bindings | None
    schema: Literal["candidate_likelihood_shard_v2", "candidate_likelihood_v2"]
