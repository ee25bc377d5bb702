"""engine = "vllm", against a stand-in for the program. test_vllm_real.py holds it to the real one."""

import json
import os
import re
import shlex
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from toys import flip_a_weight_byte, vocabulary, write_llama

import lmtrial
from custody import BadInput, CheckFailed, RunFailed
from lmtrial.sources.vllm.arguments import ALLOWED
from lmtrial.views.methods import methods

from . import fake_vllm
from .on_vllm import living, running, wait_until, write_adapter
from .trials import LETTERED, QUIZ, SUMS, findings_of, quiz_rows, rows_of, write_rows, write_trial

WORDS = QUIZ | {"key_kind": "index0"}
LETTERS = WORDS | {"prompt": LETTERED, "choice": "{{ letter }}", "sample": 4}
ADAPTED = {"model.layers.0.self_attn.q_proj": (16, 16)}


class Fake:
    def __init__(self, folder):
        self.folder, self.program = folder, folder / "vllm"
        folder.mkdir()
        self.program.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, fake_vllm.__file__])} "$@"\n')
        self.program.chmod(0o755)
        self.order()

    def order(self, **orders):
        (self.folder / "orders.json").write_text(json.dumps(orders))
        (self.folder / "requests.jsonl").write_text("")

    def told(self, name):
        path = self.folder / f"{name}.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def wait_for_it_to_hang(self):
        wait_until((self.folder / "hanging").exists)

    def assert_nothing_is_left(self):
        for start in self.told("starts"):
            wait_until(lambda start=start: living().keys().isdisjoint(start["processes"]))
            assert not Path(start["folder"]).exists()


@pytest.fixture
def fake(tmp_path, monkeypatch):
    monkeypatch.setenv("FAKE_VLLM", str(tmp_path / "fake"))
    monkeypatch.setenv("PATH", f"{tmp_path / 'fake'}{os.pathsep}{os.environ['PATH']}")
    yield (made := Fake(tmp_path / "fake"))
    made.assert_nothing_is_left()


@pytest.fixture
def trial(tmp_path):
    write_llama(tmp_path / "llama")

    def write(tasks=None, claims=None, **keys):
        models = {"large": {"path": "../llama", "engine": "vllm", **keys}}
        return write_trial(tmp_path / "trial", models=models, tasks=tasks or {"quiz": LETTERS}, claims=claims)

    return write


def likelihood(weights, prompt, option):
    """By the stand-in's model itself, one token at a time."""
    head, tail = (vocabulary().encode(text).ids for text in (prompt, option))
    return sum(fake_vllm.log_probabilities(weights, head + tail[:at])[token] for at, token in enumerate(tail))


def assert_scored_by(weights, folder, task):
    lmtrial.plan(folder, prompts=(table := folder.parent / f"{task}-prompts.jsonl"))
    asked = [row for row in map(json.loads, table.read_text().splitlines()) if row["task"] == task]
    for question, row in zip(asked, rows_of(folder)[f"large/{task}"], strict=True):
        wanted = [likelihood(weights, question["prompt"], option) for option in question["choices"]]
        assert row.log_likelihoods == pytest.approx(wanted)


def test_a_claim_on_vllm_is_registered_and_vllm_gets_only_what_was_pinned(trial, fake, tmp_path, monkeypatch):
    (tmp_path / "llama/params.json").write_text("{}")
    for name in ("VLLM_API_KEY", "VLLM_MODEL_REDIRECT_PATH", "VLLM_SOME_TOKEN", "VLLM_NO_USAGE_STATS"):
        monkeypatch.setenv(name, "from outside")
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    claims = {"knows": {"of": "large/quiz", "over": "chance"}}
    lmtrial.lock(folder := trial(claims=claims, engine_args=["-tp", 2, "--max_model_len=512"], dtype="bfloat16"))
    assert fake.told("starts") == []
    result = lmtrial.run(folder)
    (start,), about = fake.told("starts"), result["cells"]["large/quiz"]["about"]
    assert (result["claims"]["knows"]["status"], result["claims"]["knows"]["sources"]) == ("registered", ["local"])
    pinned = findings_of(folder).plan.models["large"].files
    assert (start["files"], start["mode"]) == ({f"model/{name}": digest for name, digest in pinned.items()}, 0o700)
    for words in ("--generation-config vllm", "--max-model-len 512 --tensor-parallel-size 2 --dtype bfloat16", "--uds"):
        assert words in " ".join(start["arguments"])
    assert [name for name, value in start["environment"].items() if value == "from outside"] == ["VLLM_SOME_TOKEN"]
    assert (about["vllm"], about["VLLM_BATCH_INVARIANT"], about["VLLM_SOME_TOKEN"]) == (["0.0.fake"], ["1"], ["(set)"])
    assert "on vLLM 0.0.fake" in methods(findings_of(folder))
    assert (lmtrial.verify(folder)["notes"], len(fake.told("starts"))) == ([], 1)


def test_letters_take_one_request_that_uses_the_cache_and_longer_options_one_each(trial, fake, tmp_path):
    write_rows(tmp_path / "trial/quiz.jsonl", quiz_rows(4))
    lmtrial.run(folder := trial({"letters": LETTERS, "words": WORDS}, part_size=3))
    assert [request["prompt_logprobs"] for request in fake.told("requests")] == [None] * 4 + [0] * 16
    for task in ("letters", "words"):
        assert_scored_by(fake_vllm.weights_of(tmp_path / "llama/model.safetensors"), folder, task)


def test_a_window_that_fills_the_context_gets_the_position_that_vllm_wants(trial, fake, tmp_path):
    text = "A page of some forty characters, in all."
    write_rows(tmp_path / "trial/pages.jsonl", [{"page": text}])
    task = {"file": "pages.jsonl", "text": "{{ page }}"}
    lmtrial.run(folder := trial({"pages": task}, engine_args=["--max-model-len", "16"]))
    assert "--max-model-len 17" in " ".join(fake.told("starts")[0]["arguments"])
    assert [len(request["prompt"]) for request in fake.told("requests")] == [16] * 3
    assert rows_of(folder)["large/pages"][0].tokens == len(text)


def test_a_response_ends_by_our_rules_and_no_stop_string_ends_its_thinking(trial, fake):
    fake.order(script="So\n7\n</think>\n\n1 or 2\nQ: 99")
    task = SUMS | {"max_tokens": 40, "sample": 1, "temperature": 0.1}
    lmtrial.run(folder := trial({"sums": task}, think_end="</think>"))
    (row,), requests = rows_of(folder)["large/sums"], fake.told("requests")
    assert (row.thinking, row.response, row.finish) == ("So\n7\n", "\n\n1 or 2", "stop")
    assert [request["stop"] for request in requests] == [["</think>"], ["\n"], ["\n"], ["\n"]]
    assert len({request["seed"] for request in requests}) == 4


def test_parts_share_the_server_and_a_replay_fails_on_other_greedy_responses_but_only_counts_draws(trial, fake):
    tasks = {"greedy": SUMS | {"sample": 3}, "drawn": SUMS | {"sample": 2, "temperature": 2, "repeats": 3}}
    folder = trial(tasks, part_size=1)
    fake.order(hangs_after=0)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(lmtrial.run, folder)
        try:
            wait_until(lambda: (fake.folder / "requests.jsonl").read_text().count("\n") == 3)
        finally:
            (fake.folder / "go on").touch()
        run.result()
    assert len({row.response for row in rows_of(folder)["large/drawn"]}) == 6
    assert [cell["differing"] for cell in lmtrial.verify(folder, replay=True)["replay"].values()] == [0, 0]
    fake.order(script="other")
    with pytest.raises(CheckFailed, match="large/greedy does not replay: 3 of 3"):
        lmtrial.verify(folder, replay=True)
    fake.order()
    lmtrial.run(trial({"drawn": tasks["drawn"]}, part_size=1))
    fake.order(script="other")
    assert lmtrial.verify(folder, replay=True)["replay"]["large/drawn"]["differing"] == 6


@pytest.mark.parametrize(("module", "by_token"), [("model.layers.0.self_attn.q_proj", False), ("lm_head", True)])
def test_an_adapter_is_pinned_and_makes_a_model_of_its_own(trial, fake, tmp_path, module, by_token):
    write_rows(tmp_path / "trial/quiz.jsonl", quiz_rows(2))
    write_adapter(adapter := tmp_path / "trial/tuned", {module: (16, 16)}, rank=20)
    lmtrial.lock(folder := trial({"quiz": WORDS}, adapter="tuned"))
    lmtrial.run(folder)
    files = tmp_path / "llama/model.safetensors", adapter / "adapter_model.safetensors"
    assert_scored_by(fake_vllm.weights_of(*files), folder, "quiz")
    arguments = " ".join(fake.told("starts")[0]["arguments"])
    assert ("--max-lora-rank 32" in arguments, "--lora-target-modules q_proj" in arguments) == (True, not by_token)
    assert any(request.get("prompt_logprobs") == 0 for request in fake.told("requests")) != by_token
    assert findings_of(folder).plan.models["large"].weights != fake_vllm.weights_of(files[0])
    flip_a_weight_byte(files[1])
    with pytest.raises(CheckFailed, match=r"adapter_model\.safetensors"):
        lmtrial.verify(folder)


def test_an_adapter_that_changes_nothing_stops_the_run_and_its_own_template_is_warned_of(trial, fake, tmp_path):
    write_adapter(tmp_path / "trial/tuned", ADAPTED)
    (tmp_path / "trial/tuned/chat_template.jinja").write_text("{{ messages }}")
    fake.order(ignores_adapter=True)
    warnings = []
    with pytest.raises(BadInput, match="the adapter changes nothing"):
        lmtrial.run(trial(adapter="tuned"), notify=warnings.append)
    assert "chat_template.jinja of its own" in warnings[0]


def replace_by_another(path):
    other = write_llama(path.parent.with_name("other"), seed=1)
    (other / path.name).replace(path)


@pytest.mark.parametrize("swap", [flip_a_weight_byte, replace_by_another])
def test_weights_swapped_before_or_during_the_run_are_refused_and_no_part_of_theirs_stays(trial, fake, tmp_path, swap):
    weights = tmp_path / "llama/model.safetensors"
    original = weights.read_bytes()
    lmtrial.lock(folder := trial())
    fake.order(hangs_after=0)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(lmtrial.run, folder)
        fake.wait_for_it_to_hang()
        swap(weights)
        (fake.folder / "go on").touch()
        with pytest.raises(CheckFailed, match="changed during the run"):
            run.result()
    with pytest.raises(CheckFailed, match=r"no longer as(?s:.*)model\.safetensors"):
        lmtrial.run(folder)
    assert (len(fake.told("starts")), list(folder.glob("parts/*/*"))) == (1, [])
    weights.write_bytes(original)
    assert lmtrial.run(folder)["cells"]["large/quiz"]["n"] == 4


def test_a_file_that_changes_once_vllm_has_its_copy_is_found_at_the_end(trial, fake, tmp_path):
    lmtrial.lock(folder := trial())
    fake.order(hangs_after=0)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(lmtrial.run, folder)
        fake.wait_for_it_to_hang()
        (tmp_path / "llama/tokenizer_config.json").write_text("{}")
        (fake.folder / "go on").touch()
        with pytest.raises(CheckFailed, match="tokenizer_config"):
            run.result()
    assert not (folder / "results").exists()


def test_a_failed_start_shows_its_cause_and_more_memory_changes_no_status(trial, fake):
    claims = {"knows": {"of": "large/quiz", "over": "chance"}}
    lmtrial.lock(folder := trial(claims=claims))
    fake.order(fails_to_start=True)
    with pytest.raises(RunFailed, match=r"did not start(?s:.*)No available memory(?s:.*)status 1") as failure:
        lmtrial.run(folder)
    assert "\x1b" not in str(failure.value)
    trial(claims=claims, engine_args=["--gpu-memory-utilization", "0.95"])
    with pytest.raises(CheckFailed, match="engine_args"):
        lmtrial.run(folder)
    lmtrial.amend(folder, why="It ran out of memory.")
    fake.order()
    assert lmtrial.run(folder)["claims"]["knows"]["status"] == "registered"
    lmtrial.amend(trial(claims=claims, engine_args=["--enforce-eager"]), why="Another way.")
    assert (lmtrial.run(folder)["claims"]["knows"]["status"], len(fake.told("requests"))) == ("amended", 8)


TWO_TASKS = {"quiz": LETTERS, "sums": SUMS | {"sample": 2}}


def test_a_crash_shows_the_log_and_the_same_command_goes_on(trial, fake):
    fake.order(crashes_after=4)
    with pytest.raises(RunFailed, match=r"large/sums: vLLM stopped(?s:.*)the device is lost(?s:.*)status 3"):
        lmtrial.run(folder := trial(TWO_TASKS))
    fake.assert_nothing_is_left()
    fake.order()
    lmtrial.run(folder)
    assert len(fake.told("requests")) == 2


@pytest.mark.slow
@pytest.mark.parametrize("answered", [0, 4], ids=["scoring", "generating"])
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL, "the guard is killed"], ids=str)
def test_no_process_outlives_the_run_however_it_ends(trial, fake, how, answered):
    fake.order(hangs_after=answered)
    with running("run", folder := trial(TWO_TASKS)) as process:
        fake.wait_for_it_to_hang()
        if isinstance(how, str):
            os.kill(fake.told("starts")[0]["processes"][0], signal.SIGKILL)
        process.send_signal(signal.SIGINT if isinstance(how, str) else how)
        assert "Traceback" not in process.communicate(timeout=60)[0]
    fake.assert_nothing_is_left()
    fake.order()
    lmtrial.run(folder)
    assert len(fake.told("requests")) == 6 - answered


def test_the_clamp_is_no_log_likelihood(trial, fake):
    fake.order(clamps=True)
    with pytest.raises(RunFailed, match="-9999 for a token"):
        lmtrial.run(trial())


def test_a_missing_program_is_refused_before_the_run_is_on_record(trial, fake, monkeypatch, cli):
    folder, path = trial(), os.environ["PATH"]
    monkeypatch.setenv("PATH", "/nowhere")
    assert "pass --vllm PATH" in " ".join(cli("lmtrial", "run", folder).err.split())
    assert "is no program" in " ".join(cli("lmtrial", "run", folder, "--vllm", fake.folder).err.split())
    assert not (folder / "runs").exists()
    monkeypatch.setenv("PATH", path.partition(os.pathsep)[2])
    assert cli("lmtrial", "run", folder, "--vllm", "fake/vllm").code == 0
    assert cli("lmtrial", "verify", folder, "--replay", "--vllm", "fake/vllm").code == 0
    assert [start["path"][-1] for start in fake.told("starts")] == [str(fake.folder)] * 2


@pytest.mark.parametrize(
    "config", [{"model_type": "mistral3"}, {"quantization_config": {"quant_method": "awq", "bits": 4}}]
)
def test_what_our_engine_cannot_load_is_planned_for_vllm_without_transformers(trial, tmp_path, monkeypatch, config):
    write_llama(tmp_path / "llama", config=config)
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert lmtrial.plan(trial(dtype="float16"))["cells"]["large/quiz"]["first_prompt"].endswith("Answer:")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"engine_args": ["--trust-remote-code"]}, "never run"),
        ({"engine_args": ["--quantization", "fp8"]}, "already quantized"),
        ({"engine_args": ["--tokenizer=other"]}, "may not hold '--tokenizer'. It takes only"),
        ({"engine_args": ["--config", "more.yaml"]}, "may not hold '--config'"),
        ({"engine_args": ["--tensor-paralel-size", "2"]}, "nearest flag .* --tensor-parallel-size"),
        ({"engine_args": ["--tensor-parallel-size 2"]}, "each word as a string"),
        ({"engine_args": ["--max-num-seqs", "--hf-overrides"]}, "takes a whole number"),
        ({"engine_args": ["--attention-backend", "my.module.Backend"]}, "takes a name such as"),
        ({"engine_args": ["--enforce-eager", "other/model"]}, "may not hold 'other/model'"),
        ({"engine_args": ["--enable-prefix-caching", "--no-enable-prefix-caching"]}, "twice"),
        ({"engine_args": ["--max-model-len", "4096"]}, "context holds 1,024"),
        ({"engine_args": ["--max-model-len", "20"]}, "context length of 20"),
        ({"engine": "lmscore", "adapter": "tuned"}, 'needs engine = "vllm"'),
        ({"execution": "independent"}, "has no effect"),
        ({"adapter": "someone/tuned"}, "hf download"),
    ],
)
def test_plan_refuses(trial, keys, message):
    with pytest.raises(BadInput, match=message):
        lmtrial.plan(trial(**keys))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"use_dora": True}, "sets use_dora"),
        ({"modules_to_save": ["lm_head"]}, "sets modules_to_save"),
        ({"alora_invocation_tokens": [5]}, "sets alora_invocation_tokens"),
        ({"init_lora_weights": "pissa_niter_4"}, "changes the base weights too"),
        ({"bias": "all"}, "sets bias"),
        ({"peft_type": "IA3"}, "not a LoRA"),
        ({"r": "8"}, "should give the rank"),
    ],
)
def test_plan_refuses_an_adapter_that_vllm_would_not_apply_whole(trial, tmp_path, config, message):
    write_adapter(tmp_path / "trial/tuned", ADAPTED, **config)
    with pytest.raises(BadInput, match=message):
        lmtrial.plan(trial(adapter="tuned"))


@pytest.mark.parametrize("temperature", [0.001, 2.5])
def test_plan_refuses_a_temperature_that_vllm_would_raise_or_refuse(trial, temperature):
    with pytest.raises(BadInput, match=r"from 0\.01 to 2"):
        lmtrial.plan(trial({"sums": SUMS | {"temperature": temperature}}))


def test_no_further_task_can_switch_a_longrope_model_to_its_long_factors(trial, fake, tmp_path):
    write_llama(
        tmp_path / "llama", config={"rope_scaling": {"type": "longrope"}, "original_max_position_embeddings": 512}
    )
    write_rows(tmp_path / "trial/pages.jsonl", [{"page": "A page."}])
    both = {"quiz": LETTERS, "pages": {"file": "pages.jsonl", "text": "{{ page }}"}}

    def warnings(tasks, length):
        return " ".join(lmtrial.plan(trial(tasks, engine_args=["--max-model-len", length]))["warnings"])

    with pytest.raises(BadInput, match="depend on --max-model-len"):
        lmtrial.plan(trial())
    with pytest.raises(BadInput, match="set --max-model-len to 511"):
        warnings(both, 512)
    cases = [(None, 512), (both, 511), (None, 513)]
    assert ["LongRoPE" in warnings(tasks, length) for tasks, length in cases] == [False, False, True]


def test_the_manual_lists_the_flags_that_are_allowed():
    page = (Path(__file__).parents[3] / "docs/run-on-vllm.md").read_text()
    rows = "".join(line for line in page.splitlines() if line.startswith("| `--"))
    assert re.findall(r"`(--[\w-]+)`", rows) == list(ALLOWED)
