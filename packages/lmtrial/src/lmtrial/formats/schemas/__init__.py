"""The types from which the JSON Schemas in this folder are generated, by file."""

from lmtrial.core.records import RunRecord, Stage, TrialPlan
from lmtrial.core.result import TrialResult
from lmtrial.core.rows import PartHeader
from lmtrial.core.trial import Trial

TYPES = {
    "trial_v1": Trial,
    "trial_plan_v1": TrialPlan,
    "trial_stage_v1": Stage,
    "trial_run_v1": RunRecord,
    "trial_part_v1": PartHeader,
    "trial_result_v1": TrialResult,
}
