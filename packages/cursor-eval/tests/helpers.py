from toys import vocabulary

from cursor_eval import board
from cursor_eval.arms import ARMS
from cursor_eval.protocol import OPERATION_CURSOR
from lmscore.engine.calls import Sampled
from lmscore.runner.running import run

CASES = board.subset(board.generate()["rows"])
GOLDS = [gold for case in CASES for gold in board.transitions(case)]


class Script:
    """An engine that answers the calls in order: by case, then step, then arm. Each response becomes one token."""

    device, device_name = "cpu", "scripted: no model ran"

    def __init__(self, responses):
        self.responses, self.tokenizer = responses, vocabulary()
        self.tokenizer.add_tokens(sorted(set(responses) - {""}))

    def load(self, model, devices):
        return self

    def decode(self, prompts, max_new, schema, meter, spaced):
        answers = []
        for prompt, response in zip(prompts, self.responses, strict=True):
            tokens = (self.tokenizer.token_to_id(response), 0) if response else (0,)
            answers.append(Sampled(tokens, (1.0,) * len(tokens), "eos"))
            meter.answered(len(prompt), len(tokens))
        return answers


def scripted_run(script, model, out, **options):
    script.tokenizer.save(str(model["tokenizer"]))
    return run(OPERATION_CURSOR, {**model, "out": out, **options}, load=script.load)


def always_add():
    answer = '{"operation":"add","operand":3'
    return [answer + ',"next_state":12' * ("next_state" in arm.keys) + "}" for _ in GOLDS for arm in ARMS.values()]
