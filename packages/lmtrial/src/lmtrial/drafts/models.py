"""What a model's small files say that a draft needs: how long its context is, and whether it thinks first."""

from collections.abc import Mapping
from dataclasses import dataclass

from custody import CustodyError
from custody.kit import StrPath
from lmscore.kit import preview_model
from lmtrial.core.thinking import think_end_in
from lmtrial.drafts.draft import Draft

_THINKING_TOKENS = 8192


@dataclass(frozen=True)
class ModelHints:
    context_length: int | None = None
    think_end: str | None = None
    is_unread: bool = False


def model_hints(model: StrPath) -> ModelHints:
    try:
        preview = preview_model(model)
    except CustodyError:
        return ModelHints(is_unread=True)
    return ModelHints(preview.context_length, think_end_in(preview.chat_template or ""))


def suit_models(draft: Draft, hints: Mapping[str, ModelHints]) -> None:
    """A model that thinks needs room to, and a cap must leave room for the prompt in every model's context."""
    if not draft.writes:
        return
    for name, each in hints.items():
        if each.is_unread:
            draft.doubts.append(
                f"The files of the model {name} could not be read; `plan` says why. If it thinks before it answers, "
                "give it `chat` and `think_end`."
            )
        if each.think_end:
            draft.keys["max_tokens"] = _THINKING_TOKENS
            draft.doubts.append(
                f"The chat template of {name} has tags for thinking, so it is drafted as a model that thinks first. "
                "If it does not, remove its `think_end`."
            )
    contexts = [each.context_length for each in hints.values() if each.context_length]
    if contexts and min(contexts) // 2 < draft.keys["max_tokens"]:
        draft.keys["max_tokens"] = min(contexts) // 2
        draft.notes.append(f"`max_tokens` is half of the shortest context, which is {min(contexts):,} tokens.")
