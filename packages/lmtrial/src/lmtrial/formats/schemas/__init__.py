"""The types from which the JSON Schemas in this folder are generated, by file."""

from lmtrial.formats.records_v1 import RunRecord, Stage, TrialPlan
from lmtrial.formats.result_v1 import TrialResult
from lmtrial.formats.rows_v1 import PartHeader
from lmtrial.formats.trial_v1 import Trial

TYPES = {
    "trial_v1": Trial,
    "trial_plan_v1": TrialPlan,
    "trial_stage_v1": Stage,
    "trial_run_v1": RunRecord,
    "trial_part_v1": PartHeader,
    "trial_result_v1": TrialResult,
}
