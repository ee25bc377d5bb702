"""A case as tokens: making it, scoring it, and finding it again in a record."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from custody import BadInput
from custody.kit import MIB
from custody.kit.result import MAX_RESULT_BYTES
from lmscore.engine.calls import Engine, Meter, Pair, Score
from lmscore.formats.likelihood_v1 import CandidateRecord, CaseRecord, EosRecord
from lmscore.likelihood.cases import Case
from lmscore.models.tokenizer import Candidate, Tokenizer


@dataclass(frozen=True, slots=True)
class CaseTokens:
    case: Case
    prompt_token_ids: list[int]
    candidates: list[Candidate]


def tokenize(cases: Sequence[Case], tokenizer: Tokenizer) -> list[CaseTokens]:
    """Every refusal of the first case that has any is named, since its candidates often share one cause."""
    jobs, stored = [], 0
    for case in cases:
        prompt = tokenizer.prompt(case.prompt, where=f"case {case.id!r}")
        candidates, refusals = [], []
        for name, text in case.candidates.items():
            try:
                candidates.append(tokenizer.candidate(prompt, text, where=f"case {case.id!r}, candidate {name!r}"))
            except BadInput as error:
                refusals.append(str(error))
        if refusals:
            raise BadInput("\n  ".join(refusals[:10]))
        jobs.append(CaseTokens(case, prompt.token_ids, candidates))
        stored += stored_bytes(jobs[-1])
        if stored > MAX_RESULT_BYTES - 64 * MIB:
            raise BadInput(
                f"the result would pass {MAX_RESULT_BYTES // MIB:,} MiB, the limit for `verify`: split the cases"
            )
    return jobs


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
