"""The raw-260k contract, with its real tokenizer and source, against its authors' program."""

import itertools
import json
import shutil
from pathlib import Path

import pytest
import torch
from toys import flags

import lmscore
from custody import BadInput, CheckFailed, RunFailed, sha256_file
from lmscore.engine.calls import Pair
from lmscore.likelihood import contract
from lmscore.likelihood.protocol import LIKELIHOOD
from lmscore.runner.running import run

from .helpers import EXECUTIONS, ToyScorer, never_loads

SHIPPED = Path(lmscore.__file__).parent / "studies" / "raw260k.toml"
SOURCE = "raw260k_updater_subskill_probe_20260715_mps.json"
MANIFEST = "0e01fc54abfe63dcfd063fa6d5a1e4ed46b57aef617580d2cc286db839b3ba98"
TOKENIZED = "13528bacb21d8bca006b434283830d9a0790225dd9a7ddcdcbc8f02e7bac8a99"
SECTION_8 = {
    "source_prompt_rows_read": 12,
    "scored_prompt_rows": 6,
    "candidate_classes_per_prompt": 5,
    "candidate_sequence_evaluations": 30,
    "model_forward_calls": 30,
    "prompt_tokens_replayed": 1080,
    "supervised_candidate_tokens": 518,
    "supervised_eos_tokens": 30,
    "teacher_forced_target_tokens": 548,
    "forward_token_positions": 1598,
    **dict.fromkeys(["checkpoint_hash_passes", "model_loads", "tokenizer_hash_passes", "tokenizer_loads"], 1),
    "accelerator_preflight_allocations": 1,
}
NEVER = {"generated_tokens", "sampled_tokens", "training_tokens", "retries", "repairs", "candidate_searches"}
NEVER |= {"threshold_searches", "verifier_feedback_calls", "external_generation_calls"}


@pytest.fixture
def files(shared_data, tmp_path):
    data = shared_data / "raw260k"
    shutil.copyfile(data / SOURCE, tmp_path / SOURCE)
    (tmp_path / SOURCE).chmod(0o444)
    places = {"ckpt": data / "tiny_raw.pt", "tokenizer": data / "shohin-tok-32k.json", "source": tmp_path / SOURCE}
    return {**places, "out": tmp_path / "result.json"}


@pytest.fixture
def stand_in(files, tmp_path):
    """The contract's study, but for the stand-in checkpoint's hash, the CPU, and the edits given."""

    def write(*edits):
        text = SHIPPED.read_text()
        for old, new in [(contract.CHECKPOINT_SHA256, sha256_file(files["ckpt"])), ('"cuda", "mps"', '"cpu"'), *edits]:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "study.toml").write_text(text)
        return {**files, "study": tmp_path / "study.toml"}

    return write


def assert_matches(found, expected, tokens=1):
    """Every field of the reference. A sum may be off by 1e-4 for each of its tokens."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            if key == "rank":
                assert abs(found[key] - value) <= 2
            else:
                assert_matches(found[key], value, expected.get("candidate_token_count", 1) if "total" in key else 1)
    elif isinstance(expected, list):
        for ours, theirs in zip(found, expected, strict=True):
            assert_matches(ours, theirs)
    else:
        assert found == (pytest.approx(expected, abs=1e-4 * tokens) if isinstance(expected, float) else expected)


def test_only_the_shipped_study_is_the_contract():
    assert sha256_file(SHIPPED) == LIKELIHOOD.contract.sha256


def test_plan_computes_the_contracts_digests_and_counts_without_a_checkpoint(cli, files):
    outcome = cli(
        "lmscore", "plan", "--study", "raw260k", "--json", *flags({k: files[k] for k in ("tokenizer", "source")})
    )
    plan = outcome.json
    assert (plan["candidate_manifest_sha256"], plan["tokenized_candidate_manifest_sha256"]) == (MANIFEST, TOKENIZED)
    assert {name: count for name, count in plan["resource_ledger"].items() if count}.items() <= SECTION_8.items()
    assert plan["resource_ledger"]["forward_token_positions"] == 1598
    assert plan["checkpoint_checked"] is False
    assert "the checkpoint was not checked" in outcome.err


@pytest.mark.parametrize("execution", EXECUTIONS)
def test_the_stand_in_checkpoint_gives_the_authors_result(files, shared_data, execution):
    result = lmscore.run(**files, execution=execution, device="cpu").result
    assert_matches(result, json.loads((shared_data / "raw260k" / "tiny_raw.likelihood.json").read_text()))
    assert result["bindings"]["tokenized_candidate_manifest_sha256"] == TOKENIZED
    assert (result["schema"], result["standing"]) == ("candidate_likelihood_v1", "exploratory")


@pytest.mark.parametrize("execution", EXECUTIONS)
def test_the_stand_in_checkpoint_gives_the_authors_tokens(files, shared_data, execution):
    rows = [json.loads(line) for line in (shared_data / "raw260k" / "tiny_raw.greedy.jsonl").read_text().splitlines()]
    model = lmscore.load(ckpt=files["ckpt"], tokenizer=files["tokenizer"], execution=execution)
    found = [(list(each.token_ids), each.stop_reason) for each in model.decode([row["prompt"] for row in rows])]
    assert found == [(row["token_ids"], row["stop_reason"]) for row in rows]


def test_a_run_counts_every_row_of_the_ledger_and_really_hashes_and_loads_once(stand_in, files, monkeypatch):
    from lmscore.models import files as model_files

    seen = []
    for owner, name in [(model_files, "sha256_stream"), (model_files, "sha256_bytes"), (torch, "load")]:
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, name=name, real=real, **k: seen.append(name) or real(*a, **k))
    result = lmscore.run(**stand_in()).result
    computed = {"forward_calls": 30, "forward_token_positions": 1598, "projected_positions": 548}
    assert {name: count for name, count in result["resource_ledger"].items() if count} == {
        **SECTION_8,
        "computed": computed,
    }
    assert seen == ["sha256_stream", "sha256_bytes", "load"]
    assert (result["schema"], result["standing"]) == ("candidate_likelihood_v1", "pinned")
    assert files["out"].stat().st_mode & 0o777 == 0o444


def test_the_ledgers_zeros_are_true_since_the_model_sees_each_frozen_candidate_once_and_nothing_else(stand_in):
    seen = []
    scorer = ToyScorer(lambda index, pair: seen.append(pair) or (-1.0, -1.0, -2.0))
    assert not hasattr(scorer, "decode")  # so nothing can be generated or sampled
    result = run(LIKELIHOOD, stand_in(), load=scorer.load).result
    frozen = [
        Pair(row["prompt_token_ids"], each["candidate_token_ids"])
        for row in result["rows"]
        for each in row["candidates"]
    ]
    assert (seen, result["bindings"]["tokenized_candidate_manifest_sha256"]) == (frozen, TOKENIZED)
    assert {name for name, count in result["resource_ledger"].items() if count == 0} >= NEVER


def test_a_retry_cannot_be_sealed_as_none(stand_in, files):
    class Retrying(ToyScorer):
        def score(self, pairs, meter):
            super().score(pairs[:1], meter)
            return super().score(pairs, meter)

    with pytest.raises(CheckFailed, match=r"counted\.calls should be 30, not 31"):
        run(LIKELIHOOD, stand_in(), load=Retrying(lambda index, pair: (-1.0, -1.0, -2.0)).load)
    assert not files["out"].exists()


def test_each_freeze_step_stops_the_run_before_any_later_one(stand_in, files, tmp_path):
    """All steps are broken at once, and mended one by one, so each refusal shows its place in the order too."""
    (tmp_path / "not a tokenizer").write_text("{}")
    bad_tokenizer = [(contract.TOKENIZER_SHA256, sha256_file(tmp_path / "not a tokenizer"))]
    (tmp_path / "link").symlink_to("nowhere")
    faults = [
        ("symlink", {"out": tmp_path / "link"}, []),
        ("is not the pinned file", {}, [(contract.SOURCE_SHA256, "2" * 64)]),
        ("pin candidate_manifest_sha256", {}, [(MANIFEST, "3" * 64)]),
        ("tiny_raw.pt is not the pinned file", {}, [(sha256_file(files["ckpt"]), "4" * 64)]),
        ("is not a tokenizer", {"tokenizer": tmp_path / "not a tokenizer"}, bad_tokenizer),
        ("pins the step", {}, [("step = 260000", "step = 259000")]),
        ("pins the context length", {}, [("2048", "4096")]),
        ("holds the EOS token", {}, [('["<|endoftext|>"]', '["<|endoftext|>", "State"]')]),
        ("pin eos_token_id", {}, [("eos_token_id = 0", "eos_token_id = 1")]),
        ("pin tokenized_candidate_manifest_sha256", {}, [(TOKENIZED, "7" * 64)]),
    ]
    for at, (message, _, _) in enumerate(faults):
        options = stand_in(*(edit for _, _, edits in faults[at:] for edit in edits))
        for _, changes, _ in faults[at:]:
            options |= changes
        with pytest.raises((BadInput, CheckFailed), match=message):
            run(LIKELIHOOD, options, load=never_loads)
        assert not files["out"].exists()


def test_a_missing_accelerator_stops_the_run_before_the_weights_load(stand_in, files, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch, "load", never_loads)
    with pytest.raises(RunFailed, match="no fallback to the CPU"):
        lmscore.run(**stand_in(('"cpu"', '"cuda"')))
    assert not files["out"].exists()


@pytest.mark.parametrize(
    ("extra", "code", "message"),
    [
        ([], 1, "tiny_raw.pt is not the pinned file"),
        (["--device", "cpu"], 2, "runs on cuda or mps"),
        (["--execution", "shared"], 2, "--execution conflicts"),
        (["--shard", "0/2"], 2, "one process and one file"),
    ],
)
def test_the_contract_refuses_another_checkpoint_and_any_loosening(cli, files, extra, code, message):
    outcome = cli("lmscore", "run", "--study", "raw260k", *flags(files), *extra)
    assert (outcome.code, message in outcome.err, files["out"].exists()) == (code, True, False)


ROW_KEYS = ("id", "kind", "prompt", "prompt_token_count", "untruncated_prompt_token_count", "prompt_truncated")


def source_edits():
    """Every row is removed, moved and changed, and every field is changed in two rows."""
    for at in range(12):
        yield lambda source, at=at: source["rows"].pop(at)
        yield lambda source, at=at: source["rows"].insert((at + 1) % 12, source["rows"].pop(at))
    for at, key in zip(range(12), itertools.cycle(ROW_KEYS)):
        yield lambda source, at=at, key=key: source["rows"][at].update({key: source["rows"][at][key] * 2 or True})
    for key in (
        "schema",
        "checkpoint_sha256",
        "checkpoint_step",
        "tokenizer_sha256",
        "model_calls",
        "max_new",
        "claim_status",
    ):
        yield lambda source, key=key: source.update({key: source[key] * 2})


def test_deleting_reordering_or_changing_any_row_is_refused_also_after_rehashing(stand_in, files, tmp_path):
    for number, edit in enumerate(source_edits()):
        source, path = json.loads(files["source"].read_text()), tmp_path / f"{number}.json"
        edit(source)
        path.write_text(json.dumps(source))
        path.chmod(0o444)
        with pytest.raises(CheckFailed, match="is not the pinned file"):
            lmscore.plan(study="raw260k", tokenizer=files["tokenizer"], source=path)
        with pytest.raises(CheckFailed, match="is not the contract's prompt source"):
            lmscore.plan(**{**stand_in((contract.SOURCE_SHA256, sha256_file(path))), "source": path})


def test_the_source_must_be_a_regular_file_with_no_write_bits(stand_in, files, tmp_path):
    (tmp_path / "link").symlink_to(files["source"])
    with pytest.raises(CheckFailed, match="symlink"):
        lmscore.plan(**{**stand_in(), "source": tmp_path / "link"})
    files["source"].chmod(0o644)
    with pytest.raises(CheckFailed, match="write bits"):
        lmscore.plan(**stand_in())
