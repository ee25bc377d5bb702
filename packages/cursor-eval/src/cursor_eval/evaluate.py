"""The calls: one for every transition in every arm, each stateless, and none depending on another's response."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from cursor_eval.arms import Arm, prompt_text
from cursor_eval.board import transitions
from cursor_eval.formats.cursor_v1 import MAX_NEW, BoardCase, CallRecord, StepRecord, StopReason, Transcript
from cursor_eval.settings import CursorSettings
from lmscore.kit import LoadedModel, Prompt, Sampled, Tokenizer


@dataclass(frozen=True)
class Request:
    case_id: str
    index: int
    arm: Arm
    prompt: Prompt
    constrained: bool
    spaced: bool
    where: str


Job = list[Request]  # of one case


def tokenize(settings: CursorSettings, case: BoardCase, tokenizer: Tokenizer) -> Job:
    job, constrained, spaced = [], settings.decode == "constrained", settings.spacing == "own"
    for gold in transitions(case):
        for arm in settings.running:
            text = prompt_text(arm, settings.templates[arm.name], gold)
            where = f"{case['id']}, step {gold.index}, {arm.name}"
            prompt = tokenizer.prompt(text, where=where)
            job.append(Request(case["id"], gold.index, arm, prompt, constrained, spaced, where))
    return job


def sample(jobs: Sequence[Job], model: LoadedModel) -> list[tuple[Request, Sampled]]:
    """Requests that are under one schema, or under none, go to the engine together."""
    requests = [request for job in jobs for request in job]
    batches: dict[tuple[str, ...] | None, list[Request]] = {}
    for request in requests:
        batches.setdefault(request.arm.keys if request.constrained else None, []).append(request)
    answers: dict[str, Sampled] = {}
    for keys, batch in batches.items():
        prompts = [request.prompt.token_ids for request in batch]
        schema = batch[0].arm.json_schema if keys else None
        sampled = model.engine.decode(prompts, MAX_NEW, schema, model.meter, spaced=batch[0].spaced)
        answers.update(zip((request.where for request in batch), sampled, strict=True))
    return [(request, answers[request.where]) for request in requests]


def case_records(answered: Sequence[tuple[Request, Sampled]], model: LoadedModel) -> list[Transcript]:
    cases: dict[str, dict[int, StepRecord]] = {}
    for request, sampled in answered:
        step = cases.setdefault(request.case_id, {}).setdefault(request.index, {})
        step[request.arm.name] = call_record(request, sampled, model)
    return [Transcript(id=case_id, steps=list(steps.values())) for case_id, steps in cases.items()]


def call_record(request: Request, sampled: Sampled, model: LoadedModel) -> CallRecord:
    return CallRecord(
        prompt=request.prompt.text,
        prompt_token_count=len(request.prompt.token_ids),
        response=model.tokenizer.text(sampled.decoded),
        token_ids=list(sampled.token_ids),
        stop_reason=cast(StopReason, sampled.stop_reason),  # no stop string is ever passed
        close_token_indexes=[at for at, margin in enumerate(sampled.margins) if margin < model.tolerance],
    )
