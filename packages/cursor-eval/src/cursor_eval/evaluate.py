"""The calls: one for every transition in every arm, each stateless, and none depending on another's response."""

from collections.abc import Sequence
from dataclasses import dataclass

from cursor_eval.arms import MAX_NEW, Arm, prompt_text
from cursor_eval.board import Case, transitions
from cursor_eval.formats.cursor_v1 import CallRecord, CaseRecord, StepRecord
from cursor_eval.settings import Settings
from lmscore.kit import TOLERANCE, Engine, Meter, Prompt, Sampled, Tokenizer


@dataclass(frozen=True)
class Request:
    case_id: str
    index: int
    arm: Arm
    prompt: Prompt
    constrained: bool

    @property
    def where(self) -> str:
        return _where(self.case_id, self.index, self.arm)


Job = list[Request]  # of one case


def tokenize(settings: Settings, case: Case, tokenizer: Tokenizer) -> Job:
    job = []
    for gold in transitions(case):
        for arm in settings.running:
            text = prompt_text(arm, settings.templates[arm.name], gold)
            prompt = tokenizer.prompt(text, where=_where(case["id"], gold.index, arm))
            job.append(Request(case["id"], gold.index, arm, prompt, settings.decode == "constrained"))
    return job


def sample(jobs: Sequence[Job], engine: Engine, meter: Meter) -> list[tuple[Request, Sampled]]:
    """Requests that are under one schema, or under none, go to the engine together."""
    requests = [request for job in jobs for request in job]
    batches: dict[tuple[str, ...] | None, list[Request]] = {}
    for request in requests:
        batches.setdefault(request.arm.keys if request.constrained else None, []).append(request)
    answers: dict[str, Sampled] = {}
    for keys, batch in batches.items():
        prompts = [request.prompt.token_ids for request in batch]
        sampled = engine.decode(prompts, MAX_NEW, batch[0].arm.json_schema if keys else None, meter)
        answers.update(zip((request.where for request in batch), sampled, strict=True))
    return [(request, answers[request.where]) for request in requests]


def case_records(answered: Sequence[tuple[Request, Sampled]], tokenizer: Tokenizer) -> list[CaseRecord]:
    cases: dict[str, dict[int, StepRecord]] = {}
    for request, sampled in answered:
        step = cases.setdefault(request.case_id, {}).setdefault(request.index, {})
        step[request.arm.name] = call_record(request, sampled, tokenizer)
    return [CaseRecord(id=case_id, steps=list(steps.values())) for case_id, steps in cases.items()]


def call_record(request: Request, sampled: Sampled, tokenizer: Tokenizer) -> CallRecord:
    return CallRecord(
        prompt=request.prompt.text,
        prompt_token_count=len(request.prompt.token_ids),
        response=tokenizer.text(sampled.decoded),
        token_ids=list(sampled.token_ids),
        stop_reason=sampled.stop_reason,
        close_token_indexes=[at for at, margin in enumerate(sampled.margins) if margin < TOLERANCE],
    )


def _where(case_id: str, index: int, arm: Arm) -> str:
    return f"{case_id}, step {index}, {arm.name}"
