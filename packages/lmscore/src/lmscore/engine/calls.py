"""What goes into the engine and what comes out, and the meter that counts the work as it happens."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from lmscore.engine.choosing.keys import Sampling

Execution = Literal["independent", "shared"]
Dtype = Literal["float32", "bfloat16", "float16"]
Device = Literal["cuda", "mps", "cpu"]
StopReason = Literal["eos", "max_new", "context_limit"]  # all there are without stop strings, as the released formats
Ending = Literal[StopReason, "stop"]
Tokens = Sequence[int]

# How far `shared` may lie from `independent`, in log-likelihood a token, in float32.
TOLERANCE = 1e-4
# The same in each dtype, and for a margin between two logits. benchmarks/rounding.py measures them.
TOLERANCES: Mapping[Dtype, float] = {"float32": TOLERANCE, "bfloat16": 0.5, "float16": 0.0625}


@dataclass(frozen=True, slots=True)
class Pair:
    prompt: Tokens
    candidate: Tokens


@dataclass(frozen=True, slots=True)
class EosScore:
    """The position after a candidate. `rank` is 1 + the number of tokens that are strictly likelier than EOS."""

    log_likelihood: float
    rank: int
    top_id: int
    top_log_likelihood: float
    runner_up_log_likelihood: float


@dataclass(frozen=True, slots=True)
class Score:
    """A teacher-forced candidate: float32 log-likelihoods, one for each of its tokens."""

    token_ids: tuple[int, ...]
    token_log_likelihoods: tuple[float, ...]
    eos: EosScore

    @property
    def total(self) -> float:
        return math.fsum(self.token_log_likelihoods)

    @property
    def normalized(self) -> float:
        return self.total / len(self.token_ids)


@dataclass(frozen=True, slots=True)
class Sampled:
    """A response's tokens, with a final EOS if there was one.

    Each token has a margin, the least change in the logits that would have given another token, and that rival.
    """

    token_ids: tuple[int, ...]
    margins: tuple[float, ...]
    stop_reason: Ending
    rivals: tuple[int, ...] = ()

    @property
    def decoded(self) -> tuple[int, ...]:
        """EOS counts as sampled, not as decoded."""
        return self.token_ids[:-1] if self.stop_reason == "eos" else self.token_ids


@dataclass(frozen=True, slots=True)
class Request:
    """One response to make. The `seed` decides its noise, if it is sampled.

    `forced` gives, by their place in the response, tokens to take whatever is chosen: the other side of a close call.
    """

    prompt: Tokens
    seed: int = 0
    forced: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True)
class Decoding:
    """How the responses of one call are made. With no `sampling` they are greedy.

    A response ends with the token that completes a `stop` string. With `think_end`, only one after that text counts.
    `spaced` JSON has a space after `:` and `,`.
    """

    max_new: int
    schema: Mapping[str, object] | None = None
    spaced: bool = False
    stop: Sequence[str] = ()
    think_end: str | None = None
    sampling: Sampling | None = None


@dataclass(frozen=True)
class Stops:
    eos_ids: tuple[int, ...]
    max_new: int
    context_length: int

    def reason(self, prompt_length: int, sampled: int, last: int) -> StopReason | None:
        """Why decoding ends with `last` as token number `sampled`, counted from 1; None if it goes on."""
        if last in self.eos_ids:
            return "eos"
        if prompt_length + sampled > self.context_length:  # no position is left to feed it back
            return "context_limit"
        return "max_new" if sampled >= self.max_new else None


@dataclass
class Meter:
    """The first three are the calls as they were asked; the next three are what was really computed."""

    calls: int = 0
    prompt_tokens: int = 0
    output_tokens: int = 0
    forward_calls: int = 0
    forward_positions: int = 0
    projected_positions: int = 0
    advance: Callable[[float], None] = lambda calls: None  # drives a progress bar
    notes: set[str] = field(default_factory=set)  # for the user: why the work was not shared

    def answered(self, prompt_tokens: int, output_tokens: int, *, calls: int = 1) -> None:
        self.calls += calls
        self.prompt_tokens += calls * prompt_tokens
        self.output_tokens += calls * output_tokens

    def forwarded(self, positions: int) -> None:
        self.forward_calls += 1
        self.forward_positions += positions


class Engine(Protocol):
    """Loaded weights on one device, in one execution. It sees token ids, never text."""

    @property
    def device(self) -> Device: ...

    @property
    def device_name(self) -> str: ...

    def score(self, pairs: Sequence[Pair], meter: Meter) -> list[Score]: ...

    def likelihoods(self, pairs: Sequence[Pair], meter: Meter) -> list[tuple[float, ...]]:
        """Of each candidate's tokens, without EOS: so its last token is never fed."""

    def decode(
        self,
        prompts: Sequence[Tokens],
        max_new: int,
        schema: Mapping[str, object] | None,
        meter: Meter,
        *,
        stop: Sequence[str] = (),
        spaced: bool = False,
    ) -> list[Sampled]:
        """Greedy responses, all at once. The settings are those of `Decoding`."""

    def stream(
        self, parts: Sequence[Sequence[Request]], decoding: Decoding, meter: Meter
    ) -> Iterator[tuple[int, list[Sampled]]]:
        """Each part's index and responses, as soon as it is whole. Parts start in order, and share one batch."""
