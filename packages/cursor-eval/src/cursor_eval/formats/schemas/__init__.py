"""The types from which the JSON Schemas in this folder are generated, by file."""

from cursor_eval.formats.cursor_v1 import Result
from cursor_eval.settings import Settings
from lmscore.kit import Study

TYPES = {"operation_cursor_v1": Result, "model_study_v1.operation_cursor": Study[Settings]}
