"""What a chat template writes around a turn, found by rendering turns of marked text."""

import re
from collections.abc import Collection, Sequence

import tokenizers

from custody import BadInput
from lmscore.models.chat import Chat, Turn, marked, render


def joints(chat: Chat) -> list[str]:
    """What stands between two turns, and between the last turn and the answer, less its outer whitespace."""
    found = [*_after_each(marked("user"), chat), *_after_each(marked("user", "assistant", "user"), chat)]
    return list(dict.fromkeys(joint.strip() for joint in found if joint.strip()))


def answer_opening(chat: Chat) -> str:
    """What follows the user's text in a prompt."""
    return _after_each(marked("user"), chat)[0]


def answer_indent(chat: Chat) -> str:
    """The whitespace that the template writes between a prompt and its answer: a space in Mistral's, mostly none."""
    opening = answer_opening(chat)
    before_answer, _ = _after_each(marked("user", "assistant"), chat, awaiting=False)
    indent = before_answer.removeprefix(opening)
    return indent if indent.isspace() and before_answer.startswith(opening) else ""


def turn_end(chat: Chat, vocabulary: tokenizers.Tokenizer, eos_ids: Collection[int]) -> int | None:
    """The token with which the template closes the assistant's turn, if it has one."""
    _, at_the_end = _after_each(marked("user", "assistant"), chat, awaiting=False)
    after_question, mid_chat, _ = _after_each(marked("user", "assistant", "user"), chat)
    last, middle, question = (_first_token(text, vocabulary) for text in (at_the_end, mid_chat, after_question))
    # A token may as well open the next turn. It closes this one if it is an EOS, or comes whoever speaks next.
    if last is not None and (last in eos_ids or last == middle):
        return last
    if middle is not None and (middle in eos_ids or middle == question):
        return middle
    return None


def _after_each(turns: Sequence[Turn], chat: Chat, *, awaiting: bool = True) -> list[str]:
    """One text for each turn. All are empty if the template does not take these turns."""
    try:
        rendered = render(turns, chat, awaiting=awaiting)
    except BadInput:
        rendered = ""
    _, *texts = re.split("|".join(turn["content"] for turn in turns), rendered)
    return texts if len(texts) == len(turns) else [""] * len(turns)


def _first_token(text: str, vocabulary: tokenizers.Tokenizer) -> int | None:
    """The added token that `text` begins with, whitespace aside."""
    lengths = {
        number: len(token.content)
        for number, token in vocabulary.get_added_tokens_decoder().items()
        if text.lstrip().startswith(token.content)
    }
    return max(lengths, key=lengths.__getitem__, default=None)
