import pytest
from tampering import changed, saved
from toys import raw_checkpoint, write_llama, write_raw

import custody
import lmscore
from custody import BadInput, CheckFailed
from lmscore.likelihood.protocol import LIKELIHOOD
from lmscore.runner.running import run

from .helpers import CASES, ToyScorer, write_cases

HOSTILE = '"><script>alert(1)</script><img src=x>\x1b[2J\u202e'


def scored(tmp_path, step, cases=CASES, **options):
    model = write_raw(tmp_path, raw_checkpoint(seed=step, step=step), name=f"step{step}.pt")
    return lmscore.run(**model, cases=write_cases(tmp_path, cases), out=tmp_path / f"{step}.json", **options)


@pytest.mark.slow
def test_the_page_shows_results_by_step_with_shaded_tokens_and_users_text_as_text(tmp_path, open_page):
    cases = [*CASES, {"id": HOSTILE, "kind": HOSTILE, "prompt": HOSTILE, "candidates": {HOSTILE: HOSTILE}}]
    late, early = scored(tmp_path, 1000, cases), scored(tmp_path, 900, cases)
    page = open_page(lmscore.report([late.path, early.path], out=tmp_path / "page.html"))
    assert page.locator("#counts thead th").all_inner_texts()[1:] == ["step900.pt, step 900", "step1000.pt, step 1,000"]
    wins = [f"{run.result['summary']['correct_unique_top1_normalized']} of 3" for run in (early, late)]
    assert page.locator("#counts tbody tr").first.locator("td").all_inner_texts() == wins
    first = early.result["rows"][0]["candidates"][0]
    token = page.locator(".item .token").first
    assert float(token.get_attribute("title")) == pytest.approx(first["candidate_token_log_likelihoods"][0], abs=1e-4)
    assert token.get_attribute("class") == f"token s{int(-first['candidate_token_log_likelihoods'][0] / 1.5)}"
    assert page.locator(".item tbody tr").first.locator("td").last.text_content() == str(first["eos"]["rank"])
    assert page.locator(".prompt").last.text_content() == '"><script>alert(1)</script><img src=x>\\x1b[2J\\u202e'
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    assert "write freely" in page.locator("#claim").inner_text()
    page.fill("input[name=text]", "once upon")
    assert page.locator("#shown").inner_text() == "1 of 5 shown"


def test_folders_without_a_step_stand_in_the_order_of_their_numbers(tmp_path):
    names = ["checkpoint-30", "checkpoint-200", "checkpoint-1000"]
    results = [
        lmscore.run(model=write_llama(tmp_path / name), out=tmp_path / f"{name}.json").path for name in sorted(names)
    ]
    assert sorted(names, key=lmscore.report(results, out=tmp_path / "page.html").read_text().index) == names


def test_no_page_is_made_of_a_changed_result_a_shard_or_two_studies(tmp_path):
    good, out = scored(tmp_path, 1), tmp_path / "page.html"
    with pytest.raises(CheckFailed):
        lmscore.report(saved(changed(good.result, ("summary", "cases")), tmp_path), out=out)
    with pytest.raises(BadInput, match="`merge` them first"):
        lmscore.report(scored(tmp_path, 2, shard="0/2").path, out=out)
    with pytest.raises(BadInput, match="another study"):
        lmscore.report([good.path, scored(tmp_path, 3, CASES[1:]).path], out=out)
    assert not out.exists()


def test_a_users_page_leads_with_accuracy_and_tells_locked_from_pinned(cli, tmp_path, open_page):
    model, scorer = write_raw(tmp_path), ToyScorer(lambda index, pair: (-1.0 - index, -1.0, -2.0))  # the first wins
    study = lmscore.freeze(**model, cases=write_cases(tmp_path), out=tmp_path / "study.toml").path
    pinned = run(LIKELIHOOD, {"study": study, "out": tmp_path / "a.json"}, load=scorer.load)
    custody.lock(study)
    custody.deviate(tmp_path, "We also count <b>ties</b>.", step="analysis")
    locked = run(LIKELIHOOD, {"study": study, "out": tmp_path / "b.json"}, load=scorer.load)
    page = open_page(lmscore.report([pinned.path, locked.path], out=tmp_path / "page.html"))
    assert page.locator("table").first.locator("td").all_inner_texts() == ["66.7% (2 of 3)"] * 2 + ["44.4%"]
    marks = [text.split()[-1] for text in page.locator(".outcome").all_text_contents()]
    assert marks == ["right"] * 4 + ["wrong"] * 2
    assert "correct_update" not in page.content()
    page.select_option("select[name=outcome]", "wrong")
    assert page.locator(".item:not([hidden]) summary b").all_text_contents() == ["sum2"]
    fills = [
        page.locator(f".tag.{name}").evaluate("tag => getComputedStyle(tag).backgroundColor")
        for name in ("pinned", "locked")
    ]
    assert fills[0] != fills[1]
    assert "We also count <b>ties</b>." in page.locator("#deviations").inner_text()
    assert (
        "Accuracy: 66.7% (2 of 3). Chance is 44.4%."
        in cli(
            "lmscore",
            "merge",
            run(LIKELIHOOD, {"study": study, "out": tmp_path, "shard": "0/1"}, load=scorer.load).path,
        ).out
    )


def test_the_contracts_page_keeps_its_diagnoses_and_its_limits(tmp_path):
    sealed = lmscore.run(**write_raw(tmp_path), out=tmp_path / "r.json")
    page = lmscore.report(sealed.path, out=tmp_path / "page.html").read_text()
    for text in (sealed.result["summary"]["overall_diagnosis"], "free-running ability", "six-prompt development"):
        assert text in page
    assert "Accuracy" not in page
