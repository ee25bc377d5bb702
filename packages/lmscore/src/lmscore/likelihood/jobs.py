"""A case as tokens: making it, scoring it, and finding it again in a record."""

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from custody import BadInput
from custody.kit import MIB
from custody.kit.result import MAX_RESULT_BYTES
from lmscore.engine.calls import Engine, Meter, Pair, Score
from lmscore.formats.likelihood_v1 import CandidateRecord, CaseRecord, EosRecord
from lmscore.likelihood.cases import Case
from lmscore.models.tokenizer import Candidate, Prompt, Tokenizer

_BATCH_CHARACTERS = 2_000_000


@dataclass(frozen=True, slots=True)
class CaseTokens:
    case: Case
    prompt_token_ids: list[int]
    candidates: list[Candidate]


def tokenize(cases: Sequence[Case], tokenizer: Tokenizer) -> list[CaseTokens]:
    jobs, stored = [], 0
    for batch in _batches(cases):
        for job in _tokenized(batch, tokenizer):
            jobs.append(job)
            stored += stored_bytes(job)
        if stored > MAX_RESULT_BYTES - 64 * MIB:
            raise BadInput(
                f"the result would pass {MAX_RESULT_BYTES // MIB:,} MiB, the limit for `verify`: split the cases"
            )
    return jobs


def characters(case: Case) -> int:
    """A measure of the work of tokenizing. Each candidate costs about as much as a line of text."""
    return len(case.prompt) + sum(len(text) + 80 for text in case.candidates.values())


def stored_bytes(job: CaseTokens) -> int:
    """A little more than the job's row takes in a result. Texts and classes are stored several times over."""
    case, tokens = job.case, sum(len(candidate.token_ids) for candidate in job.candidates)
    texts = [case.id, case.kind, case.prompt, *[*case.candidates.values()] * 2, *[*case.candidates] * 8]
    return 1000 + 1100 * len(job.candidates) + 80 * tokens + 18 * len(job.prompt_token_ids) + len(json.dumps(texts))


def score(jobs: Sequence[CaseTokens], engine: Engine, meter: Meter) -> list[CaseRecord]:
    pairs = [Pair(job.prompt_token_ids, candidate.token_ids) for job in jobs for candidate in job.candidates]
    scores = iter(engine.score(pairs, meter))
    return [
        CaseRecord(
            id=job.case.id,
            kind=job.case.kind,
            prompt=job.case.prompt,
            prompt_token_ids=job.prompt_token_ids,
            correct_class=job.case.correct,
            candidates=[
                _candidate_record(name, text, candidate, next(scores))
                for (name, text), candidate in zip(job.case.candidates.items(), job.candidates, strict=True)
            ],
        )
        for job in jobs
    ]


def recorded_job(record: CaseRecord) -> CaseTokens:
    texts = {candidate["candidate_class"]: candidate["text"] for candidate in record["candidates"]}
    case = Case(record["id"], record["kind"], record["prompt"], texts, record["correct_class"])
    tokens = [Candidate(each["candidate_token_ids"], each["candidate_token_texts"]) for each in record["candidates"]]
    return CaseTokens(case, record["prompt_token_ids"], tokens)


def _candidate_record(name: str, text: str, candidate: Candidate, scored: Score) -> CandidateRecord:
    return CandidateRecord(
        candidate_class=name,
        text=text,
        candidate_token_ids=candidate.token_ids,
        candidate_token_texts=candidate.pieces,
        candidate_token_log_likelihoods=list(scored.token_log_likelihoods),
        eos=EosRecord(
            log_likelihood=scored.eos.log_likelihood,
            rank=scored.eos.rank,
            next_token_top_id=scored.eos.top_id,
            next_token_top_log_likelihood=scored.eos.top_log_likelihood,
            next_token_runner_up_log_likelihood=scored.eos.runner_up_log_likelihood,
        ),
    )


def _batches(cases: Sequence[Case]) -> Iterator[list[Case]]:
    """Large enough for all cores, and small enough for memory."""
    batch, size = [], 0
    for case in cases:
        batch.append(case)
        size += characters(case)
        if size > _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _tokenized(cases: Sequence[Case], tokenizer: Tokenizer) -> Iterator[CaseTokens]:
    """Every refusal of the first case that has any is named, since its candidates often share one cause."""
    found = tokenizer.prompts([case.prompt for case in cases], where=[f"case {case.id!r}" for case in cases])
    prompts = cast(list[Prompt], list(itertools.takewhile(lambda each: isinstance(each, Prompt), found)))
    classes = [list(case.candidates) for case in cases]
    answers = tokenizer.candidates(
        prompts,
        [list(case.candidates.values()) for case in cases[: len(prompts)]],
        where=lambda case, candidate: f"case {cases[case].id!r}, candidate {classes[case][candidate]!r}",
    )
    for case, prompt, own in zip(cases, prompts, answers, strict=False):
        if refusals := [str(each) for each in own if isinstance(each, BadInput)]:
            raise BadInput("\n  ".join(refusals[:10]))
        yield CaseTokens(case, prompt.token_ids, cast(list[Candidate], own))
    for each in found:
        if isinstance(each, BadInput):
            raise each
