"""Whether each token of a candidate is the model's first choice, so that greedy decoding would write the candidate."""

from collections.abc import Sequence
from dataclasses import dataclass

from lmscore.engine.calls import Engine, Meter, Pair


@dataclass(frozen=True, slots=True)
class FirstChoices:
    """`margin` is how far a log-likelihood must move to change `is_likeliest`."""

    log_likelihood: float
    is_likeliest: bool
    margin: float


def first_choices(engine: Engine, pairs: Sequence[Pair], meter: Meter) -> list[FirstChoices]:
    """A score names the first choice after its candidate. So ask for every prefix: in `shared`, they cost one pass."""
    prefixes = [Pair(pair.prompt, pair.candidate[:end]) for pair in pairs for end in range(len(pair.candidate) + 1)]
    scores = iter(engine.score(prefixes, meter))
    found = []
    for pair in pairs:
        before_each = [next(scores).eos for _ in pair.candidate]
        whole = next(scores)
        leads = [
            best.top_log_likelihood - best.runner_up_log_likelihood
            if best.top_id == token
            else value - best.top_log_likelihood
            for best, token, value in zip(before_each, pair.candidate, whole.token_log_likelihoods, strict=True)
        ]
        is_likeliest = [best.top_id for best in before_each] == list(pair.candidate)
        found.append(FirstChoices(whole.total, is_likeliest, abs(min(leads))))
    return found
