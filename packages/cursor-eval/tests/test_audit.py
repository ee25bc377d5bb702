"""`verify` rejects each mutation of the contract's section 7, also where the forger has renewed the digests."""

import re

import pytest
from tampering import another, changed, places, saved
from toys import write_raw

import cursor_eval
from cursor_eval.arms import A, C
from cursor_eval.protocol import OPERATION_CURSOR
from custody import CheckFailed
from custody.strictjson import sha256_json
from lmscore.runner.results import assemble, provenance_and_records

from .helpers import Script, always_add, scripted_run

CALL = ("rows", 1, "steps", 1, C.name)
MUTATIONS = {
    "prompt": ((*CALL, "prompt"), another, f"rows[1].steps[1].{C.name}.prompt"),
    "response": ((*CALL, "response"), lambda text: text.replace("3", "4"), "parsed.operand"),
    "parse record": ((*CALL, "parsed", "operation"), another, "parsed.operation"),
    "parse error": ((*CALL, "parse_error"), another, "parse_error"),
    "score": ((*CALL, "joint_correct"), another, "joint_correct"),
    "schedule": (("rows", 1, "schedule", 0, 1), another, "rows[1].schedule[0][1]"),
    "question": (("rows", 1, "question"), another, "rows[1].question"),
    "row order": (("rows",), lambda rows: [rows[1], rows[0], *rows[2:]], "rows[0].id"),
    "step order": (("rows", 1, "steps"), lambda steps: steps[::-1], "rows[1].steps[0]"),
    "a row dropped": (("rows",), lambda rows: rows[:-1], "count of rows"),
    "a call dropped": (CALL[:-1], lambda step: {key: step[key] for key in step if key != A.name}, "arms of rows[1]"),
    "call count": (("resource_ledger", "model_calls"), another, "resource_ledger.model_calls"),
    "live counter": (("counted", "calls"), another, "counted.calls"),
    "prompt tokens": ((*CALL, "prompt_token_count"), another, "counted.prompt_tokens"),
    "sampled tokens": ((*CALL, "sampled_token_count"), another, "sampled_token_count"),
    "tokens after EOS": ((*CALL, "token_ids"), lambda tokens: [*tokens, 0], "run past a stop"),
    "stop reason": ((*CALL, "stop_reason"), lambda reason: "max_new", "stop_reason"),
    "tokens by arm": (("resource_ledger", "by_arm", A.name, "decoded_token_count"), another, "decoded_token_count"),
    "retries": (("resource_ledger", "retries"), lambda count: 1, "retries"),
    "board hash": (("inputs", "source_sha256"), another, "inputs.source_sha256"),
    "checkpoint hash": (("model", "sha256", "checkpoint"), another, "SHA-256 of checkpoint"),
    "code hash": (("code", "files", "cursor_eval/parse.py"), another, "code.sha256"),
    "summary cell": (
        ("summary", "by_family", "modular_update", "by_arm", A.name, "parse_success", "numerator"),
        another,
        "numerator",
    ),
    "paired cell": (
        ("summary", "paired_comparisons", "residual_suffix_selection_vs_joint_state_update", "both_correct"),
        another,
        "both_correct",
    ),
    "standing": (("standing",), lambda standing: "locked", "standing"),
    "schema": (("schema",), lambda schema: "raw260k_operation_cursor_v1", "schema"),
    "decode": (("decode",), lambda decode: "constrained", "decode"),
}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder, script = tmp_path_factory.mktemp("audit"), Script(always_add())
    model = write_raw(folder, tokenizer=script.tokenizer)
    script.tokenizer.save(str(model["tokenizer"]))
    study = cursor_eval.freeze(**model, out=folder / "study.toml").path
    return cursor_eval.verify(scripted_run(script, model, folder / "r.json", study=study).path).result


@pytest.mark.parametrize("name", MUTATIONS)
def test_a_mutation_is_named_even_with_renewed_digests(result, tmp_path, name):
    place, change, named = MUTATIONS[name]
    forged = changed(result, place, change)
    provenance, records = provenance_and_records(OPERATION_CURSOR, forged)
    forged |= {"provenance_sha256": sha256_json(provenance), "records_sha256": sha256_json(records)}
    with pytest.raises(CheckFailed, match=re.escape(named)):
        cursor_eval.verify(saved(forged, tmp_path))


def test_a_change_to_any_field_of_a_call_is_refused(result, tmp_path):
    for place in places(result["rows"][1]["steps"][1][C.name], CALL):
        with pytest.raises(CheckFailed):
            cursor_eval.verify(saved(changed(result, place), tmp_path))


def test_a_call_that_the_counter_saw_and_no_record_keeps_stops_the_run(tmp_path):
    class Retrying(Script):
        def decode(self, prompts, max_new, schema, meter, spaced):
            meter.answered(0, 0)
            return super().decode(prompts, max_new, schema, meter, spaced)

    with pytest.raises(CheckFailed, match=r"counted\.calls should be 528, not 529"):
        scripted_run(Retrying(always_add()), write_raw(tmp_path), tmp_path / "r.json")
    assert not (tmp_path / "r.json").exists()


@pytest.mark.parametrize("field", ["response", "token_ids"])
def test_a_consistent_forgery_fails_its_replay(tmp_path, field):
    sealed = cursor_eval.run(**write_raw(tmp_path), shard="0/64", out=tmp_path)
    assert cursor_eval.verify(sealed.path, replay=True).replay.calls == 6
    provenance, records = provenance_and_records(OPERATION_CURSOR, sealed.result)
    call = records[0]["steps"][1][A.name]
    call[field] = '{"operation":"subtract","operand":34}' if field == "response" else [263, *call["token_ids"][1:]]
    if field == "token_ids":
        call["response"] = "<|id:263|>" + call["response"][1:]
    path = saved(assemble(OPERATION_CURSOR, provenance, records), tmp_path)
    cursor_eval.verify(path)
    with pytest.raises(CheckFailed, match=f"does not replay: multiply_subtract_000, step 1, {A.name}"):
        cursor_eval.verify(path, replay=True)
