"""A study under a chat template: its variables, its date, and what it warns of."""

import tomllib

import pytest
from toys import CHAT, vocabulary, write_llama

import lmscore
from custody import BadInput

from .helpers import write_cases

CASES = [{"id": "q", "prompt": "Name a fruit.", "candidates": ["Plum", "Iron"], "correct": 0}]
TEMPLATE = "{{ strftime_now('%d %B %Y') }}{{ '/quick' if enable_thinking is false else '' }}" + CHAT


def chat(folder, template=CHAT, cases=CASES):
    model = write_llama(folder / "model", settings={"chat_template": template})
    return {"model": model, "cases": write_cases(folder, cases), "chat": True}


def prompt_of(result):
    return vocabulary().decode(result["rows"][0]["prompt_token_ids"], skip_special_tokens=False)


@pytest.mark.parametrize("value", ["false", "False"])
def test_variables_and_a_date_are_frozen_reach_the_prompt_and_replay(cli, tmp_path, value):
    chat(tmp_path, TEMPLATE)
    settings = ["--chat", "--template-var", f"enable_thinking={value}", "--date", "2025-03-09"]
    cli("lmscore", "freeze", "--model", "model", "--cases", "cases.jsonl", *settings, "--out", "study.toml")
    study = tomllib.loads((tmp_path / "study.toml").read_text())
    assert (study["schema"], study["run"]["template_var"]) == ("model_study_v2", {"enable_thinking": False})
    found = lmscore.verify(lmscore.run(study=tmp_path / "study.toml", out=tmp_path / "r.json").path, replay=True)
    assert prompt_of(found.result) == "09 March 2025/quick<s>[user]Name a fruit.[assistant]"
    assert (found.result["schema"], found.replay.largest_difference) == ("candidate_likelihood_v2", 0)
    assert "--date conflicts" in cli("lmscore", "plan", "--study", "study.toml", "--date", "2025-03-10").err


def test_a_date_that_no_flag_gave_is_recorded_and_frozen(tmp_path):
    options = chat(tmp_path, TEMPLATE)
    result = lmscore.verify(lmscore.run(**options, out=tmp_path / "r.json").path, replay=True).result
    assert (result["chat_date"], prompt_of(result)[:15]) == ("2026-01-01", "01 January 2026")
    assert any("--date" in warning for warning in result["warnings"])
    assert 'date = "2026-01-01"' in lmscore.freeze(**options, out=tmp_path / "s.toml").path.read_text()


def test_the_first_formats_are_written_where_nothing_new_is_used_and_take_no_new_key(tmp_path):
    study = lmscore.freeze(**chat(tmp_path), out=tmp_path / "study.toml").path
    result = lmscore.run(study=study, out=tmp_path / "r.json").result
    assert (result["schema"], result["study"]["schema"]) == ("candidate_likelihood_v1", "model_study_v1")
    assert list(result["study"]["run"]) == ["devices", "dtype", "execution", "add_bos", "chat", "eos"]
    (tmp_path / "edited.toml").write_text(study.read_text().replace("[run]", "[run]\ndate = 2025-03-09"))
    with pytest.raises(BadInput, match=r"sets date.*model_study_v2"):
        lmscore.plan(study=tmp_path / "edited.toml")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"template_var": ["enable_thinking"]}, "expected NAME=VALUE"),
        ({"template_var": ["enable_thinking=true", "enable_thinking=false"]}, "once for each name"),
        ({"template_var": {"thinking": False}}, "no variable 'thinking'"),
        ({"date": "9 March"}, "date"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(tmp_path, changes, message):
    with pytest.raises(BadInput, match=message):
        lmscore.plan(**chat(tmp_path, TEMPLATE), **changes)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"prompt": "<s>[user]Name a fruit.[assistant]"}, "templat"),
        ({"prompt": "What is <|end|> for?"}, "control token"),
        ({"candidates": [" Plum", " Iron"]}, "space"),
    ],
)
def test_text_that_a_template_would_spoil_gets_a_warning(tmp_path, change, named):
    assert lmscore.plan(**chat(tmp_path))["warnings"] == []
    (warning,) = lmscore.plan(**chat(tmp_path, cases=[*CASES, {**CASES[0], "id": "odd", **change}]))["warnings"]
    assert (warning.startswith("case 'odd'"), named in warning) == (True, True)
