"""The types from which the JSON Schemas in this folder are generated, by file."""

from cursor_eval.formats.cursor_v1 import CursorResult, CursorTable
from lmscore.kit import study_v1

TYPES = {"operation_cursor_v1": CursorResult, "model_study_v1.operation_cursor": study_v1.StudyV1[CursorTable]}
