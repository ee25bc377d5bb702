"""Text to token ids and back. Nothing is inserted, truncated, dropped or retokenized in silence."""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import tokenizers

from custody import BadInput
from custody.text import decode_text
from lmscore.engine.calls import Tokens
from lmscore.models.chat import Chat, render_prompt

MAX_CHARACTERS = 2_000_000


@dataclass(frozen=True)
class Prompt:
    text: str  # after any chat template
    token_ids: list[int]


@dataclass(frozen=True, slots=True)
class Candidate:
    """`pieces` cuts the text at its tokens. Of several tokens that make one character, the first gets it."""

    token_ids: list[int]
    pieces: list[str]


def load_vocabulary(data: bytes, *, source: str) -> tokenizers.Tokenizer:
    text = decode_text(data, source=source)
    try:
        vocabulary: tokenizers.Tokenizer = tokenizers.Tokenizer.from_str(text)
    except Exception as error:  # the library raises the base class
        raise BadInput(f"{source} is not a tokenizer.json: {error}") from error
    vocabulary.no_truncation()
    vocabulary.no_padding()
    if getattr(vocabulary.model, "dropout", None):  # BPE dropout would draw other tokens at each call
        vocabulary.model.dropout = None
    return vocabulary


@dataclass(frozen=True)
class Tokenizer:
    """A vocabulary with a study's rules. `where` names the case or call in a refusal."""

    vocabulary: tokenizers.Tokenizer
    eos_ids: tuple[int, ...]  # decoding stops at any; scoring uses the first
    bos_id: int | None  # inserted, if the study asks for one
    chat: Chat | None
    context_length: int
    model_vocab_size: int

    @property
    def eos_tokens(self) -> list[str]:
        return [str(self.vocabulary.id_to_token(token)) for token in self.eos_ids]

    def prompt(self, text: str, *, where: str) -> Prompt:
        if not text:
            raise BadInput(f"{where}: the prompt is empty")
        rendered = render_prompt(text, self.chat)
        return Prompt(rendered, self._encode(rendered, where)[0])

    def candidate(self, prompt: Prompt, text: str, *, where: str) -> Candidate:
        """The tokens that follow the prompt's own when prompt and candidate are tokenized as one text."""
        if not text:
            raise BadInput(f"{where}: the candidate is empty")
        whole, encoding = self._encode(prompt.text + text, where)
        head, rest = whole[: len(prompt.token_ids)], whole[len(prompt.token_ids) :]
        if head != prompt.token_ids:
            remedy = "Start the candidate with a space or a line break, or move the boundary."
            if prompt.text[-1].isspace():
                remedy = "The prompt ends in a space or line break: move that to the start of the candidates."
            raise BadInput(
                f"{where}: a token spans the boundary between {prompt.text[-20:]!r} and {text[:20]!r}, "
                f"so the candidate would be scored as other text. {remedy}"
            )
        if not rest:
            raise BadInput(f"{where}: the tokenizer drops the whole candidate {text[:20]!r}")
        for token, name in zip(self.eos_ids, self.eos_tokens, strict=True):
            if token in rest or name in text:
                raise BadInput(f"{where}: the candidate holds the EOS token {name!r}. Remove it: EOS is scored apart.")
        ends = (end - len(prompt.text) for _, end in encoding.offsets[-len(rest) : -1])
        cuts = [*itertools.accumulate(ends, max, initial=0), len(text)]
        return Candidate(rest, [text[start:stop] for start, stop in itertools.pairwise(cuts)])

    def text(self, token_ids: Tokens) -> str:
        """Special tokens stay visible, and an id that the tokenizer lacks shows as `<|id:N|>`."""
        runs = itertools.groupby(token_ids, lambda token: self.vocabulary.id_to_token(token) is not None)
        return "".join(
            self._decode(list(run)) if known else "".join(f"<|id:{token}|>" for token in run) for known, run in runs
        )

    def _encode(self, text: str, where: str) -> tuple[list[int], tokenizers.Encoding]:
        if len(text) > MAX_CHARACTERS:
            raise BadInput(f"{where}: too long, at {len(text):,} characters for a limit of {MAX_CHARACTERS:,}")
        if not text.isascii() and re.search("[\ud800-\udfff]", text):
            raise BadInput(f"{where}: the text holds a lone surrogate, which is no character")
        try:
            encoding = self.vocabulary.encode(text, add_special_tokens=False)
        except Exception as error:  # the library raises the base class
            raise BadInput(f"{where}: the tokenizer cannot encode the text: {error}") from error
        token_ids: list[int] = encoding.ids
        if lost := self._lost(text, token_ids):
            raise BadInput(f"{where}: the tokenizer drops or replaces {lost!r} (U+{ord(lost):04X}). Reword the text.")
        if self.bos_id is not None and token_ids[:1] != [self.bos_id]:  # a chat template may have its own
            token_ids.insert(0, self.bos_id)
        if len(token_ids) > self.context_length:
            raise BadInput(
                f"{where}: too long, at {len(token_ids):,} tokens for a context length of {self.context_length:,}. "
                "Nothing is ever truncated: shorten it, or use a model with a longer context."
            )
        if not token_ids:
            raise BadInput(f"{where}: the text has no tokens")
        if max(token_ids) >= self.model_vocab_size:
            raise BadInput(
                f"{where}: token {max(token_ids)} lies beyond the model's {self.model_vocab_size:,} embeddings. "
                "The tokenizer may belong to another model."
            )
        return token_ids, encoding

    def _decode(self, token_ids: Sequence[int]) -> str:
        return str(self.vocabulary.decode(list(token_ids), skip_special_tokens=False))

    def _lost(self, text: str, token_ids: Sequence[int]) -> str:
        """The first character that does not survive, if any. A tokenizer may normalise, and its decoder add spaces."""
        decoded = self._decode(token_ids)
        if decoded == text:
            return ""
        wanted, kept = ("".join(unicodedata.normalize("NFKC", each).casefold().split()) for each in (text, decoded))
        if wanted != kept:
            return next((ours for ours, theirs in itertools.zip_longest(wanted, kept) if ours != theirs)) or text[-1]
        spaces = sorted(filter(str.isspace, set(text)))
        return next(
            (space for space in spaces if not self.vocabulary.encode(space * 2, add_special_tokens=False).ids), ""
        )
