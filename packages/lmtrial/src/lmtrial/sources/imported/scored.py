"""Logged likelihoods that are no plain choice: of a document, of one target, or of a choice after each context."""

from custody import BadInput
from lmtrial.core.rows import TargetRow, TextRow
from lmtrial.sources.imported.logged import Answer, Logged
from lmtrial.tasks.prompts import Call
from lmtrial.tasks.requests.calls import RequestCall


def text_row(call: Call, row: Logged, answer: Answer) -> TextRow:
    """The bits are divided by the bytes of the trial's text, so another text's would give a wrong score."""
    if len(answer.log_likelihoods) != 1 or answer.choices:
        raise BadInput(f"{row.place} does not hold the one log-likelihood of a whole document, which a text task needs")
    if row.prompt is not None and row.prompt.replace("\r\n", "\n").strip() != call.text.replace("\r\n", "\n").strip():
        raise BadInput(
            f"{row.place} scores another text than `text` gives for the document {call.id}. If that tool changes a "
            "document before it scores it, make `text` give the same, or draft the task with `lmtrial init --task`."
        )
    return TextRow(call.id, answer.log_likelihoods[0], None)


def target_row(call: Call, row: Logged, answer: Answer) -> TargetRow:
    if len(answer.log_likelihoods) != 1 or answer.is_likeliest is None:
        raise BadInput(
            f"{row.place} does not say whether one target was the likeliest. A table needs the columns "
            "`log_likelihood`, and `likeliest` with true or false."
        )
    if answer.choices and answer.choices[0].split() != call.choices[0].split():
        raise BadInput(
            f"{row.place} scores {answer.choices[0]!r:.80}, and the target of question {call.id} is "
            f"{call.choices[0]!r:.80}. Set `target` so that it gives the logged text."
        )
    return TargetRow(call.id, answer.log_likelihoods[0], None, answer.is_likeliest)


def in_context_order(call: Call, row: Logged, answer: Answer) -> list[float]:
    """A table has the trial's order. In a log, each option is known by how its context and its choice end."""
    totals = answer.log_likelihoods
    if len(totals) != len(call.choices):
        raise BadInput(f"{row.place} scores {len(totals)} choices, and question {call.id} has {len(call.choices)}")
    if not answer.contexts:
        return list(totals)
    theirs = [_spaced(*pair) for pair in zip(answer.contexts, answer.choices, strict=True)]
    ours = [_spaced(*pair) for pair in zip(call.contexts, call.choices, strict=True)]
    if isinstance(call, RequestCall) and _are_same_requests(call, answer):
        return list(totals)
    # Shots may stand before a context, and one option's text may be the end of another's.
    owners = [max((own for own in ours if text.endswith(own)), key=len, default="") for text in theirs]
    if sorted(owners) != sorted(set(ours)):
        raise BadInput(
            f"{row.place} scores {theirs[0][-100:]!r} and others, and the trial's question {call.id} has "
            f"{ours[0][-100:]!r}. Set `context` and `choice` so that they give the logged texts."
        )
    return [totals[owners.index(own)] for own in ours]


def _are_same_requests(call: Call, answer: Answer) -> bool:
    """A task of lm-eval's has the order of its logs, where an option may repeat or stand inside a chat's markup."""
    requests = zip(call.contexts, call.choices, answer.contexts, answer.choices, strict=True)
    return all(
        own.strip() in context and own_choice.split() == choice.split() for own, own_choice, context, choice in requests
    )


def _spaced(context: str, choice: str) -> str:
    return " ".join(f"{context} {choice}".split())
