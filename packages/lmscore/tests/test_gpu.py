"""CUDA against the references: `pytest -m gpu`. Each test also runs on the CPU, so that it is known to work."""

import json

import pytest
import torch
from toys import raw_checkpoint, write_raw

import lmscore
from lmscore.engine.calls import TOLERANCES

from .helpers import EXECUTIONS, token_values, values, write_cases

# Not `needs`, which fails under .ci/run: a machine without a card is no fault of the code.
CUDA = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")]
pytestmark = pytest.mark.parametrize("device", [pytest.param("cuda", marks=CUDA), "cpu"])
SHOTS = "Q: one and one\nA: two\n\n" * 8
PROMPTS = [f"{SHOTS}Q: {'one and ' * (at % 5)}{at}\nA:" for at in range(6)]


@pytest.mark.parametrize("execution", EXECUTIONS)
def test_the_stand_in_checkpoint_gives_the_references(shared_data, device, execution):
    data, count = shared_data / "raw260k", None if device == "cuda" else 1  # test_contract.py runs all on the CPU
    files = {"ckpt": data / "tiny_raw.pt", "tokenizer": data / "shohin-tok-32k.json"}
    model = lmscore.load(**files, device=device, execution=execution)
    rows = [json.loads(line) for line in (data / "tiny_raw.greedy.jsonl").read_text().splitlines()][:count]
    found = [(list(each.token_ids), each.stop_reason) for each in model.decode([row["prompt"] for row in rows])]
    assert found == [(row["token_ids"], row["stop_reason"]) for row in rows]
    rows = json.loads((data / "tiny_raw.likelihood.json").read_text())["rows"][:count]
    scores = model.score([(row["prompt"], each["text"]) for row in rows for each in row["candidates"]])
    assert [value for score in scores for value in values(score)] == pytest.approx(
        token_values({"rows": rows}), abs=1e-4
    )


@pytest.mark.parametrize("execution", EXECUTIONS)
def test_constrained_decoding_gives_the_cpus_independent_tokens(tmp_path, device, execution):
    digit = {"type": "integer", "minimum": 0, "maximum": 999}
    schema = {"type": "object", "properties": {"n": digit}, "required": ["n"], "additionalProperties": False}
    found, expected = (
        lmscore.load(**write_raw(tmp_path), device=place, execution=how).decode(PROMPTS[:3], schema=schema)
        for place, how in ((device, execution), ("cpu", "independent"))
    )
    assert [each.token_ids for each in found] == [each.token_ids for each in expected]
    assert all(json.loads(each.text).keys() == {"n"} for each in found)


def test_a_result_replays_on_the_cpu(tmp_path, device):
    files = write_raw(tmp_path)
    sealed = lmscore.run(**files, cases=write_cases(tmp_path), device=device, out=tmp_path / "result.json")
    replay = lmscore.verify(sealed.path, replay=True, device="cpu", **files).replay
    assert (replay.calls, replay.failure) == (9, None)


@pytest.mark.filterwarnings("ignore:in b?float16")
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_repeats_itself_and_stays_within_its_tolerance(tmp_path, device, dtype):
    files = write_raw(tmp_path, raw_checkpoint(d_model=64))
    shared, independent = (
        lmscore.load(**files, device=device, dtype=dtype, execution=each) for each in EXECUTIONS[::-1]
    )
    pairs = [(prompt, text) for prompt in PROMPTS[:3] for text in (" two", " ten")]
    assert shared.score(pairs) == shared.score(pairs)
    for ours, theirs in zip(shared.score(pairs), independent.score(pairs), strict=True):
        assert values(ours) == pytest.approx(values(theirs), abs=TOLERANCES[dtype])
    for ours, theirs in zip(shared.decode(PROMPTS, max_new=4), independent.decode(PROMPTS, max_new=4), strict=True):
        clear = next((at for at, margin in enumerate(ours.margins) if margin < TOLERANCES[dtype]), None)
        assert ours.token_ids[:clear] == theirs.token_ids[:clear]
