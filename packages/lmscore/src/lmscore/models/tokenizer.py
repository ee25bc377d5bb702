"""Text to token ids and back. Nothing is inserted, truncated, dropped or retokenized in silence."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import tokenizers

from custody import BadInput
from custody.kit import decode_text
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
        token_ids, encoding = self._encode(rendered, where)
        self._require_kept(rendered, encoding.ids, where)
        return Prompt(rendered, token_ids)

    def candidate(self, prompt: Prompt, text: str, *, where: str) -> Candidate:
        """The tokens that follow the prompt's own when prompt and candidate are tokenized as one text."""
        if not text:
            raise BadInput(f"{where}: the candidate is empty")
        whole, encoding = self._encode(prompt.text + text, where)
        head, rest = whole[: len(prompt.token_ids)], whole[len(prompt.token_ids) :]
        # A candidate that comes back as it was typed needs no second look at the whole prompt.
        if head != prompt.token_ids or not self.vocabulary.decoder or self._decode(rest) != text:
            self._require_kept(prompt.text + text, encoding.ids, where)
        if head != prompt.token_ids:
            remedy = "Start the candidate with a space or a line break, or move the boundary."
            if self.chat:
                remedy = (
                    "The chat template ends the prompt: drop any space that begins the candidate, or pass --no-chat."
                )
            elif prompt.text[-1].isspace():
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
        spans = map(encoding.token_to_chars, range(len(encoding) - len(rest), len(encoding) - 1))
        ends = (span[1] - len(prompt.text) if span else 0 for span in spans)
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
        if self.bos_id is not None and token_ids[:1] != [self.bos_id]:  # a chat template may have its own
            token_ids.insert(0, self.bos_id)
        if len(token_ids) > self.context_length:
            raise BadInput(
                f"{where}: too long, at {len(token_ids):,} tokens for a context length of {self.context_length:,}. "
                "Nothing is ever truncated: shorten it, or use a model with a longer context."
            )
        if not token_ids:
            raise BadInput(f"{where}: the tokenizer drops the whole text")
        if max(token_ids) >= self.model_vocab_size:
            raise BadInput(
                f"{where}: token {max(token_ids)} lies beyond the model's {self.model_vocab_size:,} embeddings. "
                "The tokenizer may belong to another model."
            )
        return token_ids, encoding

    def _decode(self, token_ids: Sequence[int]) -> str:
        return str(self.vocabulary.decode(list(token_ids), skip_special_tokens=False))

    def _require_kept(self, text: str, token_ids: Sequence[int], where: str) -> None:
        if lost := self._lost(text, self._decode(token_ids)):
            remedy = (
                "Reword the text." if self.vocabulary.decoder else "Or else it only lacks a decoder: save it with one."
            )
            raise BadInput(f"{where}: the tokenizer drops or replaces {lost!r} (U+{ord(lost):04X}). {remedy}")

    def _lost(self, text: str, decoded: str) -> str:
        """The first character that does not survive. A tokenizer may normalise, and its decoder move plain spaces."""
        if decoded == text:
            return ""
        wanted, kept = (
            unicodedata.normalize("NFKC", self._absorbed.sub("", each)).casefold().replace(" ", "")
            for each in (text, decoded)
        )
        if wanted != kept:
            return next(ours for ours, theirs in itertools.zip_longest(wanted, kept) if ours != theirs) or text[-1]
        return " " if " " in text and self._drops_spaces else ""

    @functools.cached_property
    def _drops_spaces(self) -> bool:
        try:
            apart, joined = (self.vocabulary.encode(probe, add_special_tokens=False).ids for probe in ("a a", "aa"))
        except Exception:  # a vocabulary of whole words, which spaces do tell apart
            return False
        return bool(apart == joined)

    @functools.cached_property
    def _absorbed(self) -> re.Pattern[str]:
        """Whitespace that a special token declares to be part of itself, as in Phi-3's chat template."""
        added = self.vocabulary.get_added_tokens_decoder().values()
        after = [rf"(?<={re.escape(token.content)})\s+" for token in added if token.rstrip]
        before = [rf"\s+(?={re.escape(token.content)})" for token in added if token.lstrip]
        return re.compile("|".join([*after, *before]) or "$^")
