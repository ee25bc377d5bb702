"""Checks on raw records: that they agree with themselves, and with a replay."""

from collections.abc import Iterator, Sequence

from custody import CheckFailed
from custody.kit.result import first_difference
from lmscore.formats.likelihood_v1 import CandidateRecord, CaseRecord
from lmscore.formats.provenance_v1 import StoredModel
from lmscore.likelihood.jobs import recorded_job
from lmscore.runner.protocol import Replay, replay_of


def require_coherent(records: Sequence[CaseRecord], model: StoredModel) -> None:
    for index, record in enumerate(records):
        classes = [candidate["candidate_class"] for candidate in record["candidates"]]
        if len(set(classes)) < len(classes) or record["correct_class"] not in (None, *classes):
            raise CheckFailed(f"the result does not verify: rows[{index}] repeats a class, or lacks its correct one")
        for place, candidate in enumerate(record["candidates"]):
            for fault in _faults(candidate, model["context_length"] - len(record["prompt_token_ids"])):
                raise CheckFailed(f"the result does not verify: rows[{index}].candidates[{place}].{fault}")


def compare(stored: Sequence[CaseRecord], replayed: Sequence[CaseRecord], tolerance: float) -> Replay:
    differences: dict[str, float] = {}
    failures = []
    for old, new in zip(stored, replayed, strict=True):
        if recorded_job(old) != recorded_job(new):
            failures.append(f"case {old['id']!r} has other tokens than the tokenizer gives")
            continue
        for was, now in zip(old["candidates"], new["candidates"], strict=True):
            where = f"case {old['id']!r}, candidate {was['candidate_class']!r}"
            differences[where] = max(abs(a - b) for a, b in zip(_values(was), _values(now), strict=True))
            if differences[where] > tolerance:
                failures.append(f"{where} differs by {differences[where]:.3g} at a token")
            elif difference := _top_difference(was, now, tolerance):
                failures.append(f"{where}: {difference}")
    differing = {where: difference for where, difference in differences.items() if difference}
    return replay_of(sum(len(record["candidates"]) for record in stored), differing, failures)


def _faults(candidate: CandidateRecord, room: int) -> Iterator[str]:
    count, eos = len(candidate["candidate_token_ids"]), candidate["eos"]
    value, top = eos["log_likelihood"], eos["next_token_top_log_likelihood"]
    runner_up = eos["next_token_runner_up_log_likelihood"]
    if count > room:
        yield "candidate_token_ids run past the context length"
    if len(candidate["candidate_token_log_likelihoods"]) != count:
        yield f"candidate_token_log_likelihoods should have {count} entries"
    pieces = candidate["candidate_token_texts"]
    if len(pieces) != count or "".join(pieces) != candidate["text"]:
        yield "text is not what candidate_token_texts spell"
    if max(value, runner_up) > top or min(eos["rank"], 3) != 1 + (top > value) + (runner_up > value):
        yield "eos.rank or eos.log_likelihood contradicts the two likeliest tokens"


def _values(candidate: CandidateRecord) -> list[float]:
    eos = candidate["eos"]
    top_two = eos["next_token_top_log_likelihood"], eos["next_token_runner_up_log_likelihood"]
    return [*candidate["candidate_token_log_likelihoods"], eos["log_likelihood"], *top_two]


def _top_difference(was: CandidateRecord, now: CandidateRecord, tolerance: float) -> str | None:
    """The likeliest next token must be the same, unless rounding could have decided it."""
    eos = now["eos"]
    if eos["next_token_top_log_likelihood"] - eos["next_token_runner_up_log_likelihood"] <= 2 * tolerance:
        return None
    return first_difference(eos["next_token_top_id"], was["eos"]["next_token_top_id"], at="eos.next_token_top_id")
