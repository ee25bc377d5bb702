"""Freezing, pinning and locking a study of one's own."""

import contextlib
import shutil
import tomllib

import pytest
from tampering import saved
from toys import flags, flip_a_weight_byte, raw_checkpoint, write_llama, write_raw

import custody
import lmscore
from custody import BadInput, CheckFailed, RunFailed
from custody.kit.result import lock_record
from lmscore.likelihood.protocol import LIKELIHOOD
from lmscore.runner.results import assemble, provenance_and_records
from lmscore.runner.running import load_with_torch, run

from .helpers import CASES, EXECUTIONS, never_loads, write_cases


@pytest.fixture
def study(tmp_path):
    folder = tmp_path / "prereg"
    model = write_llama(folder / "model", generation={"eos_token_id": [2, 0]})
    return lmscore.freeze(model=model, cases=write_cases(folder), primary_metric="total", out=folder / "mine.toml").path


def rewrite(path, old, new):
    data = path.read_bytes()
    assert old.encode() in data
    path.chmod(0o644)
    path.write_bytes(data.replace(old.encode(), new.encode()))


def test_a_frozen_study_runs_as_pinned_wherever_its_folder_moves(study, tmp_path):
    moved = shutil.move(study.parent, tmp_path / "moved")
    result = lmscore.run(study=moved / "mine.toml", out=tmp_path / "r.json").result
    assert (result["standing"], result["summary"]["primary_metric"], result["code"]["matches_study"]) == (
        "pinned",
        "total",
        True,
    )
    assert tomllib.loads(result["study_file"]["text"])["run"]["eos"] == ["<|end|>", "<|endoftext|>"]
    assert (result["bindings"]["eos_token"], result["bindings"]["eos_token_id"]) == ("<|end|>", 2)
    assert {"lmscore/protocol.md", "lmscore/jobs/candidate_likelihood.sbatch", "custody/seal.py"} <= result["code"][
        "files"
    ].keys()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda folder: flip_a_weight_byte(folder / "model/model.safetensors"), "model.safetensors is not the pinned"),
        (lambda folder: write_cases(folder, CASES[::-1]), "cases.jsonl is not the pinned"),
        (lambda folder: rewrite(folder / "cases.jsonl", "\n", "\r\n"), "converted to CRLF"),
        (lambda folder: (folder / "model/generation_config.json").unlink(), "generation_config.json is missing"),
        (lambda folder: (folder / "model/chat_template.jinja").write_text("x"), "chat_template.jinja is not pinned"),
    ],
)
def test_a_pin_that_fails_is_a_refusal_before_the_weights_load(study, tmp_path, change, message):
    change(study.parent)
    with pytest.raises(CheckFailed, match=message):
        run(LIKELIHOOD, {"study": study, "out": tmp_path / "r.json"}, load=never_loads)


@pytest.mark.parametrize(
    "flag",
    [
        ["--primary-metric", "normalized"],
        ["--execution", "independent"],
        ["--dtype", "bfloat16"],
        ["--add-bos"],
        ["--chat"],
        ["--eos", "<s>"],
        ["--model", "someone/else"],
        ["--ckpt", "other.pt"],
        ["--revision", "main"],
    ],
)
def test_a_named_study_refuses_a_flag_that_conflicts(cli, study, flag):
    outcome = cli("lmscore", "plan", "--study", study, *flag)
    assert (outcome.code, f"{flag[0]} conflicts with the study" in outcome.err) == (2, True)


def test_flags_that_agree_or_only_relocate_are_accepted(cli, study, tmp_path):
    options = {
        name: shutil.move(study.parent / file, tmp_path)
        for name, file in [("model", "model"), ("cases", "cases.jsonl")]
    }
    outcome = cli("lmscore", "plan", "--study", study, *flags(options), "--no-chat", "--device", "cpu", "--json")
    assert outcome.json["standing"] == "pinned"


@pytest.mark.parametrize(
    ("old", "new"), [("schema =", "\ufeffschema ="), ("\n", "\r\n"), ("[run]", "\n# mine\n[ run ]"), ("", "")]
)
def test_a_study_file_as_editors_save_it_is_the_same_study(study, tmp_path, old, new):
    clean = lmscore.plan(study=study)
    rewrite(study, *((old, new) if old else (clean["cases_sha256"], clean["cases_sha256"].upper())))
    assert lmscore.verify(lmscore.run(study=study, out=tmp_path / "r.json").path).result["study"] == clean["study"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dtype", "Dtype", "unknown field `Dtype`"),
        ('"shared"', '"fast"', "run.execution"),
        ("[run]", "[run", "not valid TOML"),
        ("candidate_likelihood", "operation_cursor", "a study of the protocol 'operation_cursor'"),
        ("model_study_v1", "model_study_v9", "schema"),
        ("case_count", "cases_count", "none of its inputs"),
        ("cases_sha256", "# cases_sha256", "does not pin cases_sha256"),
        ('model = "model"', 'weights = "model"', "has the key 'weights'"),
    ],
)
def test_a_mistake_in_a_study_file_is_named(study, old, new, message):
    rewrite(study, old, new)
    with pytest.raises(BadInput, match=message):
        lmscore.plan(study=study)


def test_a_draft_without_pins_does_not_run_until_it_is_frozen(tmp_path):
    write_raw(tmp_path)
    write_cases(tmp_path)
    draft = tmp_path / "draft.toml"
    paths = 'ckpt = "toy.pt"\ntokenizer = "tokenizer.json"\ncases = "cases.jsonl"'
    draft.write_text(f'schema = "model_study_v1"\n[protocol]\n[paths]\n{paths}\n')
    with pytest.raises(BadInput, match="freeze --study"):
        lmscore.plan(study=draft)
    plan = lmscore.plan(study=lmscore.freeze(study=draft, out=tmp_path / "sub" / "s.toml").path)
    assert (plan["standing"], plan["study"]["model"]["step"]) == ("pinned", 7)


@pytest.mark.parametrize("by_document", [False, True])
def test_a_locked_run_records_its_deviations_and_a_later_one_shows_as_late(study, tmp_path, by_document):
    (study.parent / "PREREG.md").write_text("The plan.\n")
    held = custody.lock(study.parent / "PREREG.md", pins=[study]) if by_document else custody.lock(study)
    custody.deviate(study.parent, "Before.", step="run")
    sealed = lmscore.run(study=study, out=tmp_path / "out" / "r.json")
    lock = sealed.result["lock"]
    assert (sealed.result["standing"], lock["sha256"], len(lock["deviations"])) == ("locked", held.sha256, 1)
    assert lmscore.verify(sealed.path).notes == ()
    custody.deviate(study.parent, "After.", step="analysis")
    assert "DEVIATION_2.md is late" in lmscore.verify(sealed.path).notes[0]


@pytest.mark.parametrize("file", ["mine.toml", "DEVIATION_1.md"])
def test_a_broken_lock_is_refused(study, file):
    custody.lock(study)
    custody.deviate(study.parent, "The total is primary.", step="run")
    rewrite(study.parent / file, "total", "normalized")
    with pytest.raises(CheckFailed, match=file):
        lmscore.plan(study=study)


def test_other_code_is_stated_and_under_a_lock_needs_a_deviation(study, tmp_path):
    digest = lmscore.plan(study=study)["code_sha256"]
    rewrite(study, digest, "0" * 64)
    sealed = lmscore.run(study=study, out=tmp_path / "r.json")
    assert "other code" in lmscore.verify(sealed.path).notes[0]
    custody.lock(study)
    with pytest.raises(CheckFailed, match="custody deviate"):
        lmscore.plan(study=study)
    custody.deviate(study.parent, f"The code is now {digest}.", step="code")
    assert lmscore.plan(study=study)["standing"] == "locked"


def test_weights_that_change_between_their_hash_and_their_load_leave_no_result(tmp_path):
    def meddle_and_load(model, devices):
        flip_a_weight_byte(tmp_path / "model.safetensors")
        return load_with_torch(model, devices)

    with pytest.raises(CheckFailed, match="between its hash and its load"):
        run(LIKELIHOOD, {"model": write_llama(tmp_path), "out": tmp_path / "r.json"}, load=meddle_and_load)
    assert not (tmp_path / "r.json").exists()


@pytest.mark.parametrize("execution", EXECUTIONS)
def test_a_nan_leaves_no_result(tmp_path, execution):
    checkpoint = raw_checkpoint(tie_embeddings=False)
    checkpoint["model"]["head.weight"][263] = float("nan")
    with pytest.raises(RunFailed):
        lmscore.run(**write_raw(tmp_path, checkpoint), execution=execution, out=tmp_path / "out" / "r.json")
    assert not (tmp_path / "out").exists()


def test_a_lock_in_another_folder_is_named_or_found_in_the_working_one(study, tmp_path):
    for folder in (tmp_path / "elsewhere", tmp_path / "unrelated"):
        folder.mkdir()
        (folder / "PREREG.md").write_text(f"We run {custody.sha256_file(study)}." * (folder.name == "elsewhere"))
        custody.lock(folder / "PREREG.md")
    assert lmscore.plan(study=study)["standing"] == "pinned"
    assert lmscore.plan(study=study, lock=tmp_path / "elsewhere")["standing"] == "locked"
    with contextlib.chdir(tmp_path / "elsewhere"):
        assert lmscore.plan(study=study)["standing"] == "locked"
    with pytest.raises(CheckFailed, match="not over this study"):
        lmscore.plan(study=study, lock=tmp_path / "unrelated")


def test_a_lock_pasted_into_a_result_does_not_verify(study, tmp_path):
    provenance, records = provenance_and_records(LIKELIHOOD, lmscore.run(study=study, out=tmp_path / "r.json").result)
    (tmp_path / "PREREG.md").write_text("Another plan.")
    pasted = {
        **provenance,
        "standing": "locked",
        "lock": lock_record(custody.lock(tmp_path / "PREREG.md"), beside=tmp_path),
    }
    with pytest.raises(CheckFailed, match="not over this study"):
        lmscore.verify(saved(assemble(LIKELIHOOD, pasted, records), tmp_path))


def test_a_result_whose_lock_was_replaced_reports_once_its_own_is_named(study, tmp_path):
    custody.lock(study)
    result = lmscore.run(study=study, out=tmp_path / "r.json").path
    moved = study.parent.rename(tmp_path / "first")
    study.parent.mkdir()
    study.write_text("# a second try")
    custody.lock(study)
    with pytest.raises(CheckFailed, match="names another lock"):
        lmscore.report(result, out=tmp_path / "page.html")
    assert "locked" in lmscore.report(result, out=tmp_path / "page.html", lock=moved).read_text()


def test_a_study_of_ones_own_cannot_take_a_shipped_name(tmp_path):
    frozen = lmscore.freeze(**write_raw(tmp_path), out=tmp_path / "raw260k.toml")
    assert lmscore.plan(study=frozen.path)["study"]["name"] == "raw260k-own"


def test_a_study_beside_a_lock_warns_until_a_deviation_pins_it_and_then_says_so(cli, study, tmp_path):
    custody.lock(study)
    second = lmscore.freeze(
        model=study.parent / "model", cases=study.parent / "cases.jsonl", out=study.parent / "second.toml"
    ).path
    plan = lmscore.plan(study=second)
    assert (plan["standing"], "is not over" in plan["warnings"][0], "--pin" in plan["warnings"][0]) == (
        "pinned",
        True,
        True,
    )
    custody.deviate(study.parent, "The normalized count is primary.", step="run", pins=[second])
    ran = cli("lmscore", "run", "--study", second, "--out", "r.json")
    page = lmscore.report(tmp_path / "r.json", out=tmp_path / "page.html").read_text()
    assert "Standing: locked, with DEVIATION_1.md" in ran.out
    for text in (ran.err, cli("lmscore", "verify", "r.json").out, page):
        assert text.count("it came by DEVIATION_1.md") == 1


def test_a_broken_lock_of_another_study_names_the_way_out(study, tmp_path):
    custody.lock(study)
    (tmp_path / "OTHER.md").write_text("Another plan.")
    custody.lock(tmp_path / "OTHER.md")
    rewrite(tmp_path / "OTHER.md", "Another", "An edited")
    with pytest.raises(CheckFailed, match="--lock"):
        lmscore.plan(study=study)
    assert lmscore.plan(study=study, lock=study.parent)["standing"] == "locked"
    assert lmscore.freeze(study=study, out=tmp_path / "copy.toml").path.exists()


def test_a_pin_on_tokens_that_fails_names_tokens_declared_outside_the_tokenizer(tmp_path):
    model = write_llama(tmp_path / "model", settings={"pad_token": "<pad>"})
    study = lmscore.freeze(model=model, cases=write_cases(tmp_path), out=tmp_path / "study.toml").path
    rewrite(study, lmscore.plan(study=study)["tokenized_candidate_manifest_sha256"], "0" * 64)
    with pytest.raises(CheckFailed, match=r"declares <pad> outside tokenizer\.json"):
        lmscore.plan(study=study)
