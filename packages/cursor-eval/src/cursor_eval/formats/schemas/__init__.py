"""The types from which the JSON Schemas in this folder are generated, by file."""

from cursor_eval.formats.cursor_v1 import CursorResult, CursorTable
from cursor_eval.formats.cursor_v2 import CursorResultV2, CursorTableV2
from lmscore.kit import study_v1, study_v2

TYPES = {
    "operation_cursor_v1": CursorResult,
    "model_study_v1.operation_cursor": study_v1.StudyV1[CursorTable],
    "operation_cursor_v2": CursorResultV2,
    "model_study_v2.operation_cursor": study_v2.StudyV2[CursorTableV2],
}
