"""The tokens of lm-eval's requests for a local model, cut where lm-eval cuts them."""

import dataclasses
from collections.abc import Iterator, Sequence

from custody import BadInput
from custody.kit import Advice, message_of
from lmscore.kit import Pair, Prompt, Tokenizer, render_continued, render_prompt
from lmtrial.tasks.prompts import Call


def request_prompts(tokenizer: Tokenizer, calls: Sequence[Call]) -> list[Prompt | BadInput]:
    """The prompts of a generation task."""
    return _prompts(tokenizer, calls, [_text(tokenizer, call) for call in calls])


def request_pairs(
    tokenizer: Tokenizer, calls: Sequence[Call], *, allow_boundary: bool
) -> Iterator[tuple[Prompt, list[Pair]] | BadInput]:
    """Whitespace that ends a chat template's prompt, which is often a line break, is scored with each choice."""
    plain, texts = dataclasses.replace(tokenizer, chat=None), [_text(tokenizer, call) for call in calls]
    prompts = _prompts(tokenizer, calls, [text if isinstance(text, BadInput) else text.rstrip() for text in texts])
    for call, text, prompt in zip(calls, texts, prompts, strict=True):
        if isinstance(prompt, BadInput):
            yield prompt
            continue
        choices = (
            [str(text)[len(prompt.text) :] + each for each in call.chat_choices("")] if tokenizer.chat else call.choices
        )
        (tokens,) = plain.continuations([prompt], [choices], where=[f"question {call.id}"])
        try:
            if isinstance(tokens, BadInput):
                tokens = [_cut_by_length(plain, call, prompt, each, allow_boundary) for each in choices]
        except BadInput as error:
            yield error
        else:
            yield Prompt(str(text), prompt.token_ids), [Pair(prompt.token_ids, each) for each in tokens]


def _text(tokenizer: Tokenizer, call: Call) -> str | BadInput:
    if tokenizer.chat is None:
        return call.plain()
    turns = call.turns()
    try:
        return (render_continued if turns[-1]["role"] == "assistant" else render_prompt)(turns, tokenizer.chat)
    except BadInput as error:
        return BadInput(Advice(f"question {call.id}: ", message_of(error)))


def _prompts(tokenizer: Tokenizer, calls: Sequence[Call], texts: Sequence[str | BadInput]) -> list[Prompt | BadInput]:
    kept = {place: text for place, text in enumerate(texts) if isinstance(text, str)}
    where = [f"question {calls[place].id}" for place in kept]
    found = iter(dataclasses.replace(tokenizer, chat=None).prompts(list(kept.values()), where=where))
    return [next(found) if isinstance(text, str) else text for text in texts]


def _cut_by_length(tokenizer: Tokenizer, call: Call, prompt: Prompt, choice: str, allowed: bool) -> list[int]:
    """lm-eval takes as many tokens off the whole text as the prompt has, even if they are not the prompt's."""
    where, count = f"question {call.id}", len(prompt.token_ids)
    whole = tokenizer.prompt(prompt.text + choice, where=where).token_ids
    if whole[:count] == prompt.token_ids:
        return tokenizer.candidate(prompt, choice, where=where).token_ids
    between = f"{where}: a token spans the boundary between {prompt.text[-20:]!r} and {choice[:20]!r}"
    if len(whole) <= count:
        raise BadInput(f"{between}, and none is left to score. lm-eval cannot score it with this tokenizer either.")
    if not allowed:
        raise BadInput(
            f'{between}, so lm-eval scores other text than the choice. To do as it does, set allow = ["boundary"].'
        )
    return whole[count:]
