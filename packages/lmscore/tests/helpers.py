import io
import json

import torch

from lmscore.engine.calls import EosScore, Request, Score
from lmscore.engine.choosing.rows import Row
from lmscore.engine.network import DecoderNetwork, stream
from lmscore.engine.walk import Budget
from lmscore.engine.weights import load_raw

EXECUTIONS = ["independent", "shared"]
CASES = [
    {"id": "sum", "prompt": "2 + 2 =", "candidates": [" 4", " 5", " 22"], "correct": 0},
    {"id": "007", "prompt": "Café au", "candidates": {"milk": " lait", "tea": " thé"}, "correct": "milk"},
    {"id": "open", "prompt": "Once upon", "candidates": [" a time", " a hill"]},
    {"id": "sum2", "prompt": "2 + 3 =", "candidates": [" 4", " 5"], "correct": 1},
]


def network(checkpoint, **budget):
    stream = io.BytesIO()
    torch.save(checkpoint, stream)
    return DecoderNetwork(load_raw(stream, source="toy", device="cpu", dtype="float32")[0], Budget(**budget))


def decode(network, prompts, stops, execution, meter, sampling=None):
    """Each prompt's seed is its place in the list."""
    requests = [Request(prompt, seed) for seed, prompt in enumerate(prompts)]
    ((_, found),) = stream(
        network, [requests], lambda prompt: Row(prompt, None, sampling=sampling), stops, execution, meter
    )
    return found


def write_cases(folder, cases=CASES, name="cases.jsonl"):
    (folder / name).write_text("".join(json.dumps(case) + "\n" for case in cases))
    return folder / name


def values(score):
    return [*score.token_log_likelihoods, score.eos.log_likelihood]


def token_values(result):
    candidates = [candidate for row in result["rows"] for candidate in row["candidates"]]
    return [
        value
        for each in candidates
        for value in (*each["candidate_token_log_likelihoods"], each["eos"]["log_likelihood"])
    ]


def never_loads(model, devices):
    raise AssertionError("the weights were loaded")


class ToyScorer:
    """An engine whose scores are `rule(index, pair)`: one token's log-likelihood, EOS's, and its best rival's."""

    device_name = "toy scorer: no model ran"

    def __init__(self, rule, device="cpu"):
        self.rule, self.device = rule, device

    def load(self, model, devices):
        return self

    def score(self, pairs, meter):
        scores = []
        for index, pair in enumerate(pairs):
            token, eos, rival = self.rule(index, pair)
            end = EosScore(eos, 1 + (rival > eos), 0 if eos >= rival else 5, max(eos, rival), min(eos, rival))
            scores.append(Score(tuple(pair.candidate), (token,) * len(pair.candidate), end))
            meter.forwarded(len(pair.prompt) + len(pair.candidate))
            meter.answered(len(pair.prompt), len(pair.candidate))
        return scores
