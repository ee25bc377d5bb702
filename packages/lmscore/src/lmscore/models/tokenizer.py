"""Text to token ids and back. Nothing is inserted, truncated, dropped or retokenized in silence.

`prompt` and `candidate` are the rule, and tokenize whole texts. Their plurals give the same from batches of distinct
parts (see `seams`), and hand whatever looks amiss to the rule, which words every refusal.
"""

import functools
import itertools
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import tokenizers

from custody import BadInput
from custody.kit import PASS, Advice, Setting, decode_text, message_of
from lmscore.engine.calls import Sampled, Tokens
from lmscore.models import seams
from lmscore.models.chat import Chat, Turn, render_prompt

T = TypeVar("T")
MAX_CHARACTERS = 2_000_000
_STRETCH_CHARACTERS = 1 << 14
_BATCH_CHARACTERS = 1 << 20  # the library keeps some hundred bytes for each token of a batch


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

    @functools.cached_property
    def eos_tokens(self) -> list[str]:
        return [str(self.vocabulary.id_to_token(token)) for token in self.eos_ids]

    def prompt(self, text: str | Sequence[Turn], *, where: str) -> Prompt:
        if text == "" and self.bos_id is not None and not self.chat:
            return Prompt("", [self.bos_id])
        if not text:
            remedy = Advice(". To have the BOS token alone as the context, add it (", Setting("add-bos", True), ").")
            raise BadInput(Advice(f"{where}: the prompt is empty", "" if self.chat else remedy))
        try:
            rendered = render_prompt(text, self.chat)
        except BadInput as error:
            raise BadInput(Advice(f"{where}: ", message_of(error))) from error
        token_ids, encoding = self._encode(rendered, where)
        self._require_kept(rendered, encoding.ids, where)
        return Prompt(rendered, token_ids)

    def candidate(self, prompt: Prompt, text: str, *, where: str) -> Candidate:
        """The tokens that follow the prompt's own when prompt and candidate are tokenized as one text."""
        if not text:
            raise BadInput(f"{where}: the candidate is empty")
        whole, encoding = self._encode(prompt.text + text, where)
        if not prompt.text and encoding.ids[:1] == prompt.token_ids:
            raise BadInput(
                f"{where}: the candidate begins with the BOS token, which is its context already. Remove it."
            )
        head, rest = whole[: len(prompt.token_ids)], whole[len(prompt.token_ids) :]
        # A candidate that comes back as it was typed needs no second look at the whole prompt.
        if head != prompt.token_ids or not self.vocabulary.decoder or self._decode(rest) != text:
            self._require_kept(prompt.text + text, encoding.ids, where)
        if head != prompt.token_ids:
            remedy = "Start the candidate with a space or a line break, or move the boundary."
            if self.chat:
                drop = "The chat template ends the prompt: drop any space that begins the candidate, or "
                remedy = Advice(drop, PASS, " ", Setting("chat", False), ".")
            elif prompt.text[-1].isspace():
                remedy = "The prompt ends in a space or line break: move that to the start of the candidates."
            fault = f"{where}: a token spans the boundary between {prompt.text[-20:]!r} and {text[:20]!r}, "
            raise BadInput(Advice(fault, "so the candidate would be scored as other text. ", remedy))
        if not rest:
            raise BadInput(f"{where}: the tokenizer drops the whole candidate {text[:20]!r}")
        if name := self._eos_in(text, rest):
            raise BadInput(f"{where}: the candidate holds the EOS token {name!r}. Remove it: EOS is scored apart.")
        return Candidate(rest, _pieces(encoding, len(rest), len(prompt.text), text))

    def prompts(self, texts: Sequence[str | Sequence[Turn]], *, where: Sequence[str]) -> list[Prompt | BadInput]:
        """`prompt` of each text, or its refusal. Lines that texts have in common are tokenized once."""
        rendered = [self._rendered(text) for text in texts]
        parts = [(seams.lines(text) if self._lead else [text]) if text else [] for text in rendered]
        firsts = self._kept_ids((each[0] for each in parts if each), "", 0)
        laters = self._kept_ids((part for each in parts for part in each[1:]), seams.LEAD, self._lead)

        def joined(text: str, parts: list[str]) -> Prompt | None:
            found = [firsts[parts[0]], *map(laters.__getitem__, parts[1:])] if parts else [None]
            token_ids: list[int] = []
            for each in found:
                if not each:
                    return None
                token_ids += each
            if self.bos_id is not None and token_ids[0] != self.bos_id:
                token_ids.insert(0, self.bos_id)
            return Prompt(text, token_ids) if len(token_ids) <= self.context_length else None

        return [
            joined(whole, cut) or _attempt(functools.partial(self.prompt, text, where=place))
            for text, whole, cut, place in zip(texts, rendered, parts, where, strict=True)
        ]

    def candidates(
        self, prompts: Sequence[Prompt], texts: Sequence[Sequence[str]], *, where: Callable[[int, int], str]
    ) -> list[list[Candidate | BadInput]]:
        """`candidate` of each text after its prompt, or its refusal. `where` takes the index of each."""
        endings = [seams.ending(prompt.text) if self._lead else prompt.text for prompt in prompts]
        heads = self._kept_ids(endings, "", 0)
        pairs = list(dict.fromkeys((end, text) for end, own in zip(endings, texts, strict=True) for text in own))
        found: dict[tuple[str, str], Candidate] = {}
        for (end, text), each in zip(pairs, self._kept(end + text for end, text in pairs), strict=True):
            if each and (head := heads[end]) and each[0][: len(head)] == head:
                rest = each[0][len(head) :]
                if rest and not self._eos_in(text, rest):
                    found[end, text] = Candidate(rest, _pieces(each[1], len(rest), len(end), text))

        def one(index: int, at: int, text: str) -> Candidate | BadInput:
            prompt, quick = prompts[index], found.get((endings[index], text))
            if (
                quick
                and len(prompt.token_ids) + len(quick.token_ids) <= self.context_length
                and len(prompt.text) + len(text) <= MAX_CHARACTERS
            ):
                return quick
            return _attempt(functools.partial(self.candidate, prompt, text, where=where(index, at)))

        return [[one(index, at, text) for at, text in enumerate(own)] for index, own in enumerate(texts)]

    def continuations(
        self, prompts: Sequence[Prompt], texts: Sequence[Sequence[str]], *, where: Sequence[str]
    ) -> list[list[list[int]] | BadInput]:
        """For each prompt, the token ids of all its candidates, or the first refusal among them."""
        return [
            next((each for each in own if isinstance(each, BadInput)), None)
            or [each.token_ids for each in own if isinstance(each, Candidate)]
            for own in self.candidates(prompts, texts, where=lambda index, at: where[index])
        ]

    def stretches(self, text: str, *, where: str) -> Iterator[list[int]]:
        """The tokens of a text of any length, a stretch at a time, with no BOS and no chat template."""
        unlimited = replace(self, bos_id=None, chat=None, context_length=sys.maxsize)
        for number, part in enumerate(seams.stretches(text, _STRETCH_CHARACTERS) if self._lead else [text]):
            lead, lead_tokens = (seams.LEAD, self._lead) if number else ("", 0)
            token_ids = self._kept_ids([part], lead, lead_tokens)[part]
            yield token_ids or unlimited.prompt(lead + part, where=where).token_ids[lead_tokens:]

    def response(self, sampled: Sampled, stop: Sequence[str]) -> str:
        """The decoded text, up to the earliest stop string."""
        text = self.text(sampled.decoded)
        return text[: min((text.index(each) for each in stop if each in text), default=len(text))]

    def text(self, token_ids: Tokens) -> str:
        """Special tokens stay visible, and an id that the tokenizer lacks shows as `<|id:N|>`."""
        runs = itertools.groupby(token_ids, lambda token: self.vocabulary.id_to_token(token) is not None)
        return "".join(
            self._decode(list(run)) if known else "".join(f"<|id:{token}|>" for token in run) for known, run in runs
        )

    def _rendered(self, text: str | Sequence[Turn]) -> str:
        """Empty, for a prompt that is left to `prompt`."""
        try:
            rendered = render_prompt(text, self.chat) if text else ""
        except BadInput:
            return ""
        return rendered if len(rendered) <= MAX_CHARACTERS else ""

    def _kept_ids(self, parts: Iterable[str], lead: str, lead_tokens: int) -> dict[str, list[int] | None]:
        distinct = list(dict.fromkeys(parts))
        found = self._kept((lead + part for part in distinct), offsets=False)
        return {part: each[0][lead_tokens:] if each else None for part, each in zip(distinct, found, strict=True)}

    def _kept(
        self, texts: Iterable[str], *, offsets: bool = True
    ) -> Iterator[tuple[list[int], tokenizers.Encoding] | None]:
        """Each text encoded, on all cores; None unless the model has its tokens and they keep its characters."""
        encode = self.vocabulary.encode_batch if offsets else self.vocabulary.encode_batch_fast
        for batch in _batches(text if len(text) <= MAX_CHARACTERS else "" for text in texts):
            try:
                encodings = encode(batch, add_special_tokens=False)
            except Exception:  # the library raises the base class, and does not say for which text
                yield from [None] * len(batch)
                continue
            token_ids = [encoding.ids for encoding in encodings]
            decoded = self.vocabulary.decode_batch(token_ids, skip_special_tokens=False)
            for text, ids, encoding, back in zip(batch, token_ids, encodings, decoded, strict=True):
                kept = ids and max(ids) < self.model_vocab_size and not self._lost(text, back)
                yield (ids, encoding) if kept else None

    def _eos_in(self, text: str, token_ids: Tokens) -> str | None:
        for token, name in zip(self.eos_ids, self.eos_tokens, strict=True):
            if token in token_ids or name in text:
                return name
        return None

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
    def _lead(self) -> int:
        """How many tokens `seams.LEAD` takes; 0 if this tokenizer must be given whole texts."""
        if self._drops_spaces or not seams.has_seams(self.vocabulary):
            return 0
        return len(self._kept_ids([seams.LEAD], "", 0)[seams.LEAD] or ())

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


def _pieces(encoding: tokenizers.Encoding, count: int, start: int, text: str) -> list[str]:
    """`text` begins at character `start` of what was encoded, and makes its last `count` tokens."""
    spans = map(encoding.token_to_chars, range(len(encoding) - count, len(encoding) - 1))
    ends = (span[1] - start if span else 0 for span in spans)
    cuts = [*itertools.accumulate(ends, max, initial=0), len(text)]
    return [text[first:last] for first, last in itertools.pairwise(cuts)]


def _attempt(work: Callable[[], T]) -> T | BadInput:
    try:
        return work()
    except BadInput as error:
        return BadInput(message_of(error))  # without its traceback, which would hold on to every refused encoding


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        size += len(text)
        if size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
