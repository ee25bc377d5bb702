"""From raw records to rows. No schedule, prompt or score in a transcript is trusted: each is rebuilt."""

from collections.abc import Sequence

from cursor_eval.arms import prompt_text
from cursor_eval.board import transitions
from cursor_eval.evaluate import Request, call_record
from cursor_eval.formats.cursor_v1 import MAX_NEW, BoardCase, Call, CallRecord, RowStep, ScoredTranscript, Transcript
from cursor_eval.parse import score
from cursor_eval.settings import CursorSettings
from custody import CheckFailed
from custody.kit.result import first_difference, require_same
from lmscore import Replay
from lmscore.kit import LoadedModel, Sampled, provenance_v1, recorded_chat, render_prompt, replay_of


def audited_row(
    case: BoardCase, record: Transcript, settings: CursorSettings, provenance: provenance_v1.Provenance, *, at: str
) -> ScoredTranscript:
    require_same(case["id"], record["id"], at=f"{at}.id")
    golds, arms = transitions(case), [sorted(step) for step in record["steps"]]
    require_same([sorted(settings.arms)] * len(golds), arms, at=f"the arms of {at}.steps")
    steps, model, chat = [], provenance["model"], recorded_chat(provenance)
    for gold, calls in zip(golds, record["steps"], strict=True):
        step = RowStep(index=gold.index)
        for arm in settings.running:
            call, place = calls[arm.name], f"{at}.steps[{gold.index}].{arm.name}"
            prompt = render_prompt(prompt_text(arm, settings.templates[arm.name], gold), chat)
            require_same(prompt, call["prompt"], at=f"{place}.prompt")
            _require_stopped(call, model, at=place)
            sampled = len(call["token_ids"])
            decoded = sampled - 1 if call["stop_reason"] == "eos" else sampled
            scored = score(call["response"], arm, gold)
            step[arm.name] = Call(**call, **scored, sampled_token_count=sampled, decoded_token_count=decoded)
        steps.append(step)
    return ScoredTranscript(**case, steps=steps)


def compare(stored: Sequence[Transcript], answered: Sequence[tuple[Request, Sampled]], model: LoadedModel) -> Replay:
    """Where tokens part, the difference is the margin by which the replay chose its own."""
    steps = {record["id"]: record["steps"] for record in stored}
    margins: dict[str, float] = {}
    failures = []
    for request, sampled in answered:
        was = steps[request.case_id][request.index][request.arm.name]
        recorded = call_record(request, Sampled(tuple(was["token_ids"]), (), was["stop_reason"]), model)
        if difference := first_difference({**recorded, "close_token_indexes": was["close_token_indexes"]}, was):
            failures.append(f"{request.where}: {difference}")
        pairs = zip(was["token_ids"], sampled.token_ids, strict=False)
        at = next((index for index, (old, new) in enumerate(pairs) if old != new), None)
        if at is not None:
            margins[request.where] = sampled.margins[at]
            if sampled.margins[at] >= model.tolerance:
                tokens = f"{was['token_ids'][at]}, and the model gives {sampled.token_ids[at]}"
                failures.append(f"{request.where}: token {at} is {tokens}")
    return replay_of(len(answered), margins, failures)


def _require_stopped(call: CallRecord, model: provenance_v1.StoredModel, *, at: str) -> None:
    """EOS, the cap and the context limit are the only stops, and decoding ends at the first of them."""
    tokens, eos = call["token_ids"], model["eos_token_ids"]
    room = model["context_length"] - call["prompt_token_count"] + 1  # the last token is never fed back
    if not 0 < len(tokens) <= min(room, MAX_NEW) or any(token in eos for token in tokens[:-1]):
        raise CheckFailed(f"the result does not verify: {at}.token_ids are none, or run past a stop")
    close = call["close_token_indexes"]
    require_same([index for index in range(len(tokens)) if index in close], close, at=f"{at}.close_token_indexes")
    stops = {"eos": tokens[-1] in eos, "context_limit": len(tokens) == room, "max_new": len(tokens) == MAX_NEW}
    first = next((reason for reason, met in stops.items() if met), None)
    require_same(first, call["stop_reason"], at=f"going by its token_ids, {at}.stop_reason")
