"""What it takes to add a protocol, and a model option."""

import json
import tomllib
from pathlib import Path
from typing import TypedDict

import msgspec
import pytest
import stored
from tampering import changed, saved
from toys import flags, write_raw

from custody import CheckFailed
from lmscore import kit

SAMPLES = Path(__file__).parent / "samples"


class WordList(msgspec.Struct, frozen=True, tag_field="name", tag="next_token"):
    words: tuple[str, ...]


class NextToken(TypedDict):
    word: str
    token: int


class NextTokens(kit.StudyProtocol[WordList, str, kit.Prompt, NextToken]):
    """The likeliest token after each word."""

    package, settings, options, record, cases_pin = "lmscore", WordList, kit.ModelOptions, NextToken, "case_count"

    def read_cases(self, settings, inputs):
        return settings.words

    def tokenize(self, settings, cases, tokenizer):
        return [tokenizer.prompt(word, where=word) for word in cases]

    def calls(self, jobs):
        return len(jobs)

    def planned_ledger(self, jobs, inputs):
        return {"calls": len(jobs)}

    def execute(self, jobs, model):
        answers = model.engine.decode([job.token_ids for job in jobs], 1, None, model.meter)
        return [NextToken(word=job.text, token=each.token_ids[0]) for job, each in zip(jobs, answers, strict=True)]

    def derive(self, settings, provenance, records):
        return {"rows": list(records), "summary": {"distinct": len({record["token"] for record in records})}}

    def recorded_cases(self, records):
        return [record["word"] for record in records]

    def replay(self, stored, jobs, model):
        differing = [old["word"] for old, new in zip(stored, self.execute(jobs, model), strict=True) if old != new]
        return kit.replay_of(len(jobs), dict.fromkeys(differing, 1.0), differing)


def test_a_third_protocol_needs_only_the_kit_and_no_contract(tmp_path):
    protocol, draft = NextTokens(), tmp_path / "draft.toml"
    write_raw(tmp_path)
    tables = '[protocol]\nwords = ["one", "two", "six"]\n[paths]\nckpt = "toy.pt"\ntokenizer = "tokenizer.json"'
    draft.write_text(f'schema = "model_study_v1"\n{tables}')
    study = kit.freeze(protocol, {"study": draft, "out": tmp_path / "study.toml"}).path
    for shard in ("0/2", "1/2"):
        kit.run(protocol, {"study": study, "shard": shard, "out": tmp_path / "shards"})
    merged = kit.merge(protocol, tmp_path / "shards", out=tmp_path / "merged.json")
    assert (merged.result["schema"], merged.result["standing"]) == ("next_token_v1", "pinned")
    assert kit.verify(protocol, merged.path, {"replay": True}).replay.calls == 3
    with pytest.raises(CheckFailed, match=r"summary\.distinct"):
        kit.verify(protocol, saved(changed(merged.result, ("summary", "distinct")), tmp_path), {})


def test_one_new_field_gives_a_flag_a_keyword_a_study_key_and_a_conflict_check(tmp_path):
    def with_an_option(name, text):
        return text.replace("\n\n\nRUN_OPTIONS =", "\n    warm_up: int = 0\n\n\nRUN_OPTIONS =")

    freeze = ["freeze", *map(str, flags(write_raw(tmp_path))), "--warm-up", "3", "--out", "study.toml"]
    old = stored.unpacked(SAMPLES, "candidate_likelihood_v1", tmp_path)
    program = f"""
import contextlib, json, custody, lmscore, lmscore.cli
with contextlib.suppress(SystemExit):
    lmscore.cli.main({freeze!r})
lmscore.verify({str(old)!r})
try:
    lmscore.plan(study="study.toml", warm_up=4)
except custody.BadInput as error:
    print(json.dumps([lmscore.plan(study="study.toml", warm_up=3)["standing"], str(error)]))
"""
    standing, refusal = json.loads(stored.run_edited(tmp_path, ["lmscore"], with_an_option, program).splitlines()[-1])
    assert tomllib.loads((tmp_path / "study.toml").read_text())["run"]["warm_up"] == 3
    assert (standing, "--warm-up conflicts" in refusal, "should be 3, not 4" in refusal) == ("pinned", True, True)
