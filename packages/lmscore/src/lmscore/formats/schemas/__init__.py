"""The types from which the JSON Schemas in this folder are generated, by file."""

from lmscore.formats.likelihood_v1 import LikelihoodResult, LikelihoodSettings
from lmscore.formats.likelihood_v2 import LikelihoodResultV2
from lmscore.formats.study_v1 import StudyV1
from lmscore.formats.study_v2 import StudyV2

TYPES = {
    "candidate_likelihood_v1": LikelihoodResult,
    "model_study_v1.candidate_likelihood": StudyV1[LikelihoodSettings],
    "candidate_likelihood_v2": LikelihoodResultV2,
    "model_study_v2.candidate_likelihood": StudyV2[LikelihoodSettings],
}
