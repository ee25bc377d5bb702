import pytest
from tampering import saved
from toys import raw_checkpoint, write_raw

import cursor_eval
from cursor_eval.protocol import OPERATION_CURSOR
from custody import BadInput
from lmscore.runner.results import assemble, provenance_and_records

from .helpers import Script, always_add, scripted_run

HOSTILE = "\n</pre><script>alert(1)</script><img src=x>"


def scripted(tmp_path, step, responses):
    return scripted_run(Script(responses), write_raw(tmp_path, raw_checkpoint(step=step)), tmp_path / f"{step}.json")


@pytest.mark.slow
def test_the_page_sets_checkpoints_beside_the_best_constant_and_filters_transcripts(tmp_path, open_page):
    runs = [scripted(tmp_path, 20, [HOSTILE, *always_add()[1:]]), scripted(tmp_path, 3, always_add())]
    page = open_page(cursor_eval.report([run.path for run in runs], out=tmp_path / "page.html"))
    rows = [row.locator("td").all_inner_texts() for row in page.locator("#arms tbody tr").all()[:3]]
    assert [row[:3] for row in rows] == [
        ["toy.pt, step 3", "176 / 176", "64 / 176"],
        ["toy.pt, step 20", "175 / 176", "64 / 176"],
        ["the best constant answer", "", "64 / 176"],
    ]
    assert rows[0][-1] == "add, 176 times"
    sizes = {"pairs": 3, "by_family": 12, "by_step_index": 12, "by_operation": 12, "transcripts": 528}
    assert {name: page.locator(f"#{name} tbody tr").count() / 2 for name in sizes} == sizes
    assert "not a reasoning score" in page.locator("#claim").inner_text()
    page.select_option("select[name=arm]", "A")
    page.select_option("select[name=operation]", "multiply")
    assert page.locator("#shown").inner_text() == "128 of 1056 shown"
    page.select_option("select[name=outcome]", "invalid_json")
    assert page.locator(".item:not([hidden]) .response").all_text_contents() == [HOSTILE]
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)


def test_strict_and_constrained_counts_are_never_mixed(tmp_path):
    strict = scripted(tmp_path, 1, always_add())
    provenance, records = provenance_and_records(OPERATION_CURSOR, strict.result)
    study = {**provenance["study"], "protocol": {**provenance["study"]["protocol"], "decode": "constrained"}}
    constrained = saved(assemble(OPERATION_CURSOR, {**provenance, "study": study}, records), tmp_path)
    with pytest.raises(BadInput, match=r"another study.*decode"):
        cursor_eval.report([strict.path, constrained], out=tmp_path / "page.html")
