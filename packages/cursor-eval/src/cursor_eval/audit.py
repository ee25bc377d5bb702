"""From raw records to rows. No schedule, prompt or score in a transcript is trusted: each is rebuilt."""

from collections.abc import Sequence

from cursor_eval.arms import MAX_NEW, prompt_text
from cursor_eval.board import Case, transitions
from cursor_eval.evaluate import Request, call_record
from cursor_eval.formats.cursor_v1 import Call, CallRecord, CaseRecord, Row, RowStep
from cursor_eval.parse import score
from cursor_eval.settings import Settings
from custody import CheckFailed
from custody.kit.result import first_difference, require_same
from lmscore import Replay
from lmscore.kit import ModelRecord, Sampled, Stops, Tokenizer, render_prompt


def audited_row(case: Case, record: CaseRecord, settings: Settings, model: ModelRecord, *, at: str) -> Row:
    require_same(case["id"], record["id"], at=f"{at}.id")
    golds, stops = transitions(case), Stops(tuple(model["eos_token_ids"]), MAX_NEW, model["context_length"])
    require_same(
        [sorted(settings.arms)] * len(golds), [sorted(step) for step in record["steps"]], at=f"the arms of {at}.steps"
    )
    steps = []
    for gold, calls in zip(golds, record["steps"], strict=True):
        step = RowStep(index=gold.index)
        for arm in settings.running:
            call, place = calls[arm.name], f"{at}.steps[{gold.index}].{arm.name}"
            prompt = render_prompt(prompt_text(arm, settings.templates[arm.name], gold), model["chat"])
            require_same(prompt, call["prompt"], at=f"{place}.prompt")
            _require_stopped(call, stops, at=place)
            sampled = len(call["token_ids"])
            step[arm.name] = Call(
                **call,
                **score(call["response"], arm, gold),
                sampled_token_count=sampled,
                decoded_token_count=sampled - (call["stop_reason"] == "eos"),
            )
        steps.append(step)
    return Row(**case, steps=steps)


def compare(
    stored: Sequence[CaseRecord], answered: Sequence[tuple[Request, Sampled]], tokenizer: Tokenizer, tolerance: float
) -> Replay:
    """Where tokens part, the difference is the margin by which the replay chose its own."""
    steps = {record["id"]: record["steps"] for record in stored}
    margins: dict[str, float] = {}
    failures = []
    for request, sampled in answered:
        was = steps[request.case_id][request.index][request.arm.name]
        recorded = call_record(request, Sampled(tuple(was["token_ids"]), (), was["stop_reason"]), tokenizer)
        if difference := first_difference({**recorded, "close_token_indexes": was["close_token_indexes"]}, was):
            failures.append(f"{request.where}: {difference}")
        pairs = zip(was["token_ids"], sampled.token_ids, strict=False)
        at = next((index for index, (old, new) in enumerate(pairs) if old != new), None)
        if at is not None:
            margins[request.where] = sampled.margins[at]
            if sampled.margins[at] >= tolerance:
                tokens = f"{was['token_ids'][at]}, and the model gives {sampled.token_ids[at]}"
                failures.append(f"{request.where}: token {at} is {tokens}")
    worst = max(margins, key=margins.__getitem__, default=None)
    return Replay(
        len(answered), len(margins), margins[worst] if worst else 0.0, worst, failures[0] if failures else None
    )


def _require_stopped(call: CallRecord, stops: Stops, *, at: str) -> None:
    """EOS, the cap and the context limit are the only stops, and decoding ends at the first of them."""
    tokens, prompt_length = call["token_ids"], call["prompt_token_count"]
    reasons = [stops.reason(prompt_length, count, token) for count, token in enumerate(tokens, 1)]
    if not tokens or any(reasons[:-1]) or prompt_length > stops.context_length:
        raise CheckFailed(f"the result does not verify: {at}.token_ids are none, or run past a stop")
    close = call["close_token_indexes"]
    require_same([index for index in range(len(tokens)) if index in close], close, at=f"{at}.close_token_indexes")
    require_same(reasons[-1], call["stop_reason"], at=f"going by its token_ids, {at}.stop_reason")
