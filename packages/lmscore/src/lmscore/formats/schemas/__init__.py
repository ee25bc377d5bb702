"""The types from which the JSON Schemas in this folder are generated, by file."""

from lmscore.formats.likelihood_v1 import Result
from lmscore.formats.study_v1 import Study
from lmscore.likelihood.protocol import Settings

TYPES = {"candidate_likelihood_v1": Result, "model_study_v1.candidate_likelihood": Study[Settings]}
