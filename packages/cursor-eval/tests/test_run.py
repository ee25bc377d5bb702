"""Whole runs on a small random model."""

import re
import subprocess
import sys

import pytest
import torch
from toys import CHAT, flags, flip_a_weight_byte, raw_checkpoint, vocabulary, write_llama, write_raw

import cursor_eval
import custody
from cursor_eval.arms import ARMS, A, B
from cursor_eval.protocol import OPERATION_CURSOR
from custody import CheckFailed
from lmscore.runner.running import run

from .helpers import Script, always_add


def calls(result):
    return [step[arm] for row in result["rows"] for step in row["steps"] for arm in ARMS]


def test_a_run_makes_528_calls_seals_one_file_and_points_to_constrained_decoding(cli, tmp_path):
    outcome = cli("cursor-eval", "--arms", "all", *flags(write_raw(tmp_path)))
    (path,) = (tmp_path / "artifacts").iterdir()
    for text in (
        "invalid_json",
        "0 of 528 responses parsed",
        "ran into the cap",
        "--decode constrained",
        custody.sha256_file(path),
    ):
        assert text in outcome.out
    result = cursor_eval.verify(path).result
    assert (path.stat().st_mode & 0o777, result["counted"]["checkpoint_hash_passes"]) == (0o444, 2)
    assert max(call["sampled_token_count"] for call in calls(result)) == 32
    assert {"cursor_eval/protocol.md", "cursor_eval/jobs/operation_cursor.sbatch"} <= result["code"]["files"].keys()


def test_both_executions_give_the_same_rows_through_a_chat_template(tmp_path):
    model = write_llama(tmp_path / "model", settings={"chat_template": CHAT})
    shared, independent = (
        cursor_eval.run(model=model, execution=execution, shard="9/32", out=tmp_path).result
        for execution in ("shared", "independent")
    )
    assert shared["rows"] == independent["rows"]
    assert calls(shared)[0]["prompt"].startswith("<s>[user]Reply with one JSON object")
    assert shared["counted"]["forward_positions"] * 3 < independent["counted"]["forward_positions"]


def test_a_call_ends_where_the_context_does(tmp_path):
    options = {"arms": "a", "shard": "0/64", "out": tmp_path}
    free = cursor_eval.run(**write_raw(tmp_path), **options).result["rows"][0]["steps"][0][A.name]
    longest = free["prompt_token_count"] + 30
    tight = cursor_eval.run(**write_raw(tmp_path, raw_checkpoint(seq_len=longest)), **options).result
    call = tight["rows"][0]["steps"][0][A.name]
    assert (call["stop_reason"], call["token_ids"]) == ("context_limit", free["token_ids"][:31])


def test_constrained_decoding_is_named_and_scored_by_the_strict_parser(tmp_path):
    made = vocabulary()
    made.add_tokens(['{"operation":"', '","operand":', ',"next_state":'])
    sealed = cursor_eval.run(**write_raw(tmp_path, tokenizer=made), decode="constrained", shard="0/8", out=tmp_path)
    result = cursor_eval.verify(sealed.path, replay=True).result
    assert (result["decode"], result["resource_ledger"]["parse_success_count"]) == ("constrained", 48)
    assert all(call["stop_reason"] == "eos" and " " not in call["response"] for call in calls(result))


def test_a_locked_study_runs_in_shards_that_merge_to_the_single_run(cli, tmp_path):
    cli("cursor-eval", "freeze", "--arms", "b", *flags(write_raw(tmp_path)), "--out", "study.toml")
    custody.lock(tmp_path / "study.toml")
    whole = cli("cursor-eval", "--study", "study.toml", "--out", "whole.json", "--json").json
    for shard in ("0/3", "2/3", "1/3"):
        assert cli("cursor-eval", "--study", "study.toml", "--shard", shard).code == 0
    merged = cli("cursor-eval", "merge", "artifacts", "--out", "merged.json", "--json").json
    assert (merged["standing"], merged["summary"]) == ("locked", whole["summary"])
    assert (
        len({cursor_eval.verify(tmp_path / name).result["records_sha256"] for name in ("whole.json", "merged.json")})
        == 1
    )


@pytest.mark.parametrize("file", ["toy.pt", "tokenizer.json", "board.json", "study.toml"])
def test_an_input_that_changes_during_the_run_leaves_no_result(tmp_path, file):
    class Meddling(Script):
        def decode(self, *arguments, **options):
            (tmp_path / file).chmod(0o644)
            flip_a_weight_byte(tmp_path / file)
            return super().decode(*arguments, **options)

    source = cursor_eval.write_board(out=tmp_path / "board.json")["path"]
    study = cursor_eval.freeze(**write_raw(tmp_path), source=source, out=tmp_path / "study.toml").path
    with pytest.raises(CheckFailed, match=f"changed during the run.*{file}"):
        run(OPERATION_CURSOR, {"study": study, "out": tmp_path / "r.json"}, load=Meddling(always_add()).load)
    assert not (tmp_path / "r.json").exists()


@pytest.mark.parametrize(
    ("extra", "code", "message"),
    [
        (["--study", "raw260k"], 1, "toy.pt is not the pinned file"),
        (["--study", "raw260k", "--decode", "constrained"], 2, "--decode conflicts"),
        (["--study", "raw260k", "--arms", "a,b"], 2, "--arms conflicts"),
        (["--study", "raw260k", "--shard", "0/1"], 2, "one process and one file"),
        (["--out", "toy.pt"], 2, "exists"),
        (["--out", "link.json"], 2, "symlink"),
        (["--device", "cuda"], 3, "no such accelerator"),
        ([], 2, f"multiply_subtract_000, step 0, {A.name}: too long"),
        (["--study", "raw260k", "freeze"], 2, "unexpected extra argument"),
    ],
)
def test_a_refusal_is_one_message_before_the_weights_load_and_leaves_no_file(
    cli, tmp_path, monkeypatch, extra, code, message
):
    model = write_raw(tmp_path, raw_checkpoint(seq_len=1024 if extra else 100))
    (tmp_path / "link.json").symlink_to("nowhere")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.delattr(torch, "load")
    before = set(tmp_path.iterdir())
    outcome = cli("cursor-eval", *flags(model), *extra)
    assert (outcome.code, outcome.out, set(tmp_path.iterdir())) == (code, "", before)
    assert message in outcome.err


def test_help_board_and_plan_work_without_torch(tmp_path):
    program = "import sys; sys.modules['torch'] = None; from cursor_eval.cli import main; main()"
    for command in (["--help"], ["board"], ["plan", *flags(write_raw(tmp_path))]):
        done = subprocess.run([sys.executable, "-c", program, *command], cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")


def test_own_spacing_lets_whitespace_in_and_is_a_study_of_the_second_format(tmp_path):
    made = vocabulary()
    made.add_tokens(['"operation"', '"operand"', '"multiply"', ": ", ", "])
    options = {**write_raw(tmp_path, tokenizer=made), "arms": "b", "shard": "0/8", "out": tmp_path}
    with pytest.raises(custody.BadInput, match="pass --decode constrained"):
        cursor_eval.plan(**options, spacing="own")
    found = {}
    for spacing in ("compact", "own"):
        sealed = cursor_eval.run(**options, decode="constrained", spacing=spacing)
        result = cursor_eval.verify(sealed.path, replay=True).result
        responses = [step[B.name]["response"] for row in result["rows"] for step in row["steps"]]
        found[spacing] = result["schema"], any(re.search(r"\s", response) for response in responses)
    assert found == {"compact": ("operation_cursor_shard_v1", False), "own": ("operation_cursor_shard_v2", True)}


def test_prompts_are_rebuilt_with_the_templates_variables_and_date(tmp_path):
    model = write_llama(tmp_path / "model", settings={"chat_template": "{{ tone }} {{ strftime_now('%Y') }}" + CHAT})
    sealed = cursor_eval.run(model=model, template_var={"tone": "dry"}, date="2019-05-05", shard="0/64", out=tmp_path)
    assert calls(cursor_eval.verify(sealed.path).result)[0]["prompt"].startswith("dry 2019<s>[user]")
