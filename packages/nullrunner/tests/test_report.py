"""`report.html`, opened in headless Chromium."""

import pytest

import nullrunner
from custody.errors import BadInput

from . import batteries
from .standin import write_scripted

HOSTILE = "<script>alert(1)</script><img src=x onerror=alert(2)>"


@pytest.mark.slow
def test_the_page_gives_the_verdict_cells_controls_and_strings_and_text_stays_text(tmp_path, open_page):
    rows = [row | {"category": HOSTILE + row["category"]} for row in batteries.claims(cue="<b>")]
    result = nullrunner.run(batteries.write(tmp_path / "<i>.jsonl", rows), out=tmp_path / "out")
    page = open_page(tmp_path / "out/report.html")
    worst = result["primary"]["worst_cell"]
    assert page.inner_text("h1").endswith("<i>.jsonl")
    assert page.inner_text("#verdict h2") == result["wording"]
    assert page.locator("#cells tbody th").all_inner_texts() == [HOSTILE + "a", HOSTILE + "b"]
    assert page.locator("#cells .heat").count() == result["primary"]["family_size"]
    assert page.inner_text("#cells .worst").split() == [f"{worst['astar']:.3f}", "p", f"{worst['adj_p']:.4f}"]
    assert page.locator("#controls tbody tr").count() == 5
    assert "<b>" in page.locator(".string").all_text_contents()
    assert page.locator("script, img").count() == 0
    assert "a PASS at small n establishes nothing" in page.inner_text("#power")
    assert "NOT A CERTIFICATE OF QUALITY" in page.inner_text("#boundary")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_part_of_a_larger_study_shows_its_standing_and_notes_with_the_outcome(tmp_path, open_page, cli):
    file, out = batteries.write(tmp_path / "a.jsonl", batteries.claims()), tmp_path / "out"
    part_of = {"name": "Batch 9", "standing": "locked", "notes": [HOSTILE]}
    with pytest.raises(BadInput, match="part_of takes"):
        nullrunner.run(file, out=out, part_of=part_of | {"notes": HOSTILE})
    assert nullrunner.run(file, out=out, part_of=part_of)["part_of"] == part_of
    page = open_page(out / "report.html")
    assert page.text_content("#standing") == "locked"
    assert HOSTILE in page.inner_text("#verdict")
    assert "Batch 9. The standing is as that study states it" in page.inner_text("#record")
    shown = cli("nullrunner", "verify", out).out
    assert all(text in shown for text in ("Batch 9", "as that study states it", HOSTILE))
    with pytest.raises(BadInput, match="holds a finished result"):
        nullrunner.run(file, out=out, part_of=part_of | {"notes": []})


@pytest.mark.slow
def test_a_grouped_page_gives_the_choice_rules_and_a_void_one_no_primary_figure(tmp_path, open_page):
    file = batteries.write(tmp_path / "a.jsonl", batteries.questions(cue=" and so on, at length"))
    nullrunner.run(file, out=tmp_path / "grouped", group_key="id")
    first = open_page(tmp_path / "grouped/report.html").locator("#rules tbody tr").first
    assert first.inner_text().split()[:3] == ["longest", "100.0%", "25.0%"]

    nullrunner.run(file, out=tmp_path / "void", **write_scripted(tmp_path / "tool", "'DISQUALIFIED'"))
    page = open_page(tmp_path / "void/report.html")
    assert page.inner_text("#verdict h2") == "control failed"
    assert page.locator("#cells, #cues").count() == 0
    assert page.is_visible("#controls")
