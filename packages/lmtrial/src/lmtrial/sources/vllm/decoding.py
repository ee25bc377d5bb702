"""A response from vLLM. It chooses the tokens, and our own rules say where the response ends."""

import dataclasses
import math
from collections.abc import Iterator

from custody import RunFailed
from lmscore.kit import Decoding, Ending, Request, Sampled, Tokenizer, Tokens, schema_grammar, stop_finders
from lmtrial.sources.vllm.completions import Alternatives, Completions

_SEED_STEP = 0x9E3779B97F4A7C15  # odd, so that every position gives another seed


class Responder:
    """Makes the responses of one `Decoding`. Margins cost vLLM time, so only a replay asks for them."""

    def __init__(self, server: Completions, tokenizer: Tokenizer, decoding: Decoding, *, with_margins: bool) -> None:
        self._server, self._tokenizer, self._decoding = server, tokenizer, decoding
        self._with_margins = with_margins
        self._new_finder = stop_finders(tokenizer, decoding.stop, decoding.think_end)
        self._grammar = None if decoding.schema is None else schema_grammar(decoding.schema, spaced=decoding.spaced)

    def respond(self, request: Request) -> Sampled:
        """Only a response's first tokens can be `forced`."""
        tokens: list[int] = []
        calls: list[tuple[float, int]] = []
        holds_stop = self._new_finder()
        for token, alternatives, completes_schema in self._tokens(request):
            tokens.append(token)
            calls.append(_close_call(token, alternatives))
            ending: Ending | None = "max_new" if len(tokens) == self._decoding.max_new else None
            if token in self._tokenizer.eos_ids or completes_schema:
                ending = "eos"
            elif holds_stop and holds_stop(tokens):
                ending = "stop"
            if ending:
                margins, rivals = zip(*calls, strict=True) if self._with_margins else ((), ())
                return Sampled(tuple(tokens), margins, ending, () if self._grammar else rivals)
        raise RunFailed(f"vLLM gave {len(tokens):,} of {self._decoding.max_new:,} tokens, though nothing ended them")

    def _tokens(self, request: Request) -> Iterator[tuple[int, Alternatives, bool]]:
        """Each token, its alternatives, and whether it ends a schema.

        Where vLLM stops at a string that does not end the response, such as the end of thinking, it is asked to go on.
        """
        tokens = [token for _, token in request.forced]
        yield from ((token, {}, False) for token in tokens)
        while True:
            choice = self._server.complete([*request.prompt, *tokens], **self._fields(tokens, request.seed))
            new, positions, has_stopped = choice.token_ids or [], choice.generated(), choice.finish_reason == "stop"
            for at, token in enumerate(new):
                is_last = has_stopped and at == len(new) - 1
                yield token, positions[at] if positions else {}, is_last and self._grammar is not None
            if not (new and has_stopped):
                return
            tokens += new

    def _fields(self, tokens: Tokens, seed: int) -> dict[str, object]:
        decoding = self._decoding
        fields: dict[str, object] = {
            "max_tokens": decoding.max_new - len(tokens),
            "return_token_ids": True,
            "stop_token_ids": list(self._tokenizer.eos_ids),
            "logprobs": 2 if self._with_margins else None,
        }
        if decoding.sampling:  # a second request with the first one's seed would draw the same noise again
            fields |= {**dataclasses.asdict(decoding.sampling), "seed": (seed + len(tokens) * _SEED_STEP) % (1 << 63)}
        if self._grammar:  # it cannot be taken up again half-way, and it ends with vLLM's own EOS
            return {**fields, "structured_outputs": {"grammar": self._grammar}}
        is_thinking = decoding.stop and decoding.think_end and decoding.think_end not in self._tokenizer.text(tokens)
        return {
            **fields,
            "stop": [decoding.think_end] if is_thinking else list(decoding.stop),
            "ignore_eos": True,
            "skip_special_tokens": False,
            "spaces_between_special_tokens": False,
        }


def _close_call(token: int, alternatives: Alternatives) -> tuple[float, int]:
    """By how much the token won, and over which other."""
    others = [(value, other) for other, value in alternatives.items() if other != token]
    if token not in alternatives or not others:
        return math.inf, token
    value, rival = max(others)
    return alternatives[token] - value, rival
