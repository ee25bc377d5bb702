"""The stored records of the second version."""

from typing import Literal

from lmtrial.core import records, result, rows


class TrialPlan(records.TrialPlan, frozen=True, kw_only=True):
    schema: Literal["trial_plan_v2"]


class TrialResult(result.TrialResult, frozen=True, kw_only=True):
    schema: Literal["trial_result_v2"]


class Labels(records.Labels, frozen=True, kw_only=True):
    schema: Literal["trial_labels_v2"]


class PartHeader(rows.PartHeader, frozen=True, kw_only=True):
    schema: Literal["trial_part_v2"]


class QuestionsHeader(rows.QuestionsHeader, frozen=True, kw_only=True):
    schema: Literal["trial_questions_v2"]


class PromptsHeader(rows.PromptsHeader, frozen=True, kw_only=True):
    schema: Literal["trial_prompts_v2"]


class ScoresHeader(rows.ScoresHeader, frozen=True, kw_only=True):
    schema: Literal["trial_scores_v2"]
