"""The grid, as JSON, as a figure and as a page."""

import json
import re
from xml.etree import ElementTree

import msgspec
import pytest

import crosswalk
from crosswalk import demonstration
from crosswalk.drawing.figure import draw
from crosswalk.drawing.page import render
from crosswalk.formats.batch_v1 import load_batch
from crosswalk.formats.grid_v1 import Grid
from crosswalk.pipeline import runner
from custody import BadInput
from nullrunner.views.phrases import POWER_CAVEAT

from .support import make_study, write

B3 = load_batch().batch.benchmarks["b3"]
HOSTILE = "</text><script>alert(1)</script> & <img src=x onerror=alert(1)> \\u001b\\u001f\\u202e\\u200b " + "W" * 90
LATER = 'later_reviews = [{ verdict = "Flawed", date = 2027-02-03, url = "https://example.org/later?a=1&b=2" }]'


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Both dots are BORDERLINE, at a small n."""
    made = make_study(
        tmp_path_factory.mktemp("page"), quiet_p=0.07, edit=lambda text: text.replace("HLE (MC,", f"{HOSTILE} (MC,")
    )
    made.deviate("# </pre><script>alert(2)</script>")
    made.run()
    return made


@pytest.fixture(scope="module")
def drawn(study):
    later = write(study.root / "later.toml", study.batch.read_text().replace("disclosure =", f"{LATER}\ndisclosure ="))
    return crosswalk.grid(study.public, out=study.root / "grid", batch=later)


def interrupt(*arguments, **options):
    raise KeyboardInterrupt


def svg_text(path):
    return " ".join(" ".join(ElementTree.parse(path).getroot().itertext()).split())


def test_the_boxes_are_in_the_contracts_words(drawn):
    assert [
        (box["code"], box["wording"], [dot["benchmark"] for dot in box["dots"]]) for box in drawn.record["boxes"]
    ] == [
        ("VG", "Epoch Verified; labels recoverable from surface", []),
        ("VP", "Epoch Verified; no surface cue detected at this n", ["b3"]),
        ("FG", "Epoch Flawed; labels recoverable from surface", []),
        ("FP", "Epoch Flawed; no surface cue detected at this n", ["b1"]),
    ]
    assert json.loads(drawn.json.read_text()) == drawn.record


def test_the_figure_stands_alone_with_every_caveat(drawn):
    text = svg_text(drawn.svg)
    expected = [B3.disclosure, B3.caveat, POWER_CAVEAT, "BORDERLINE", "Standing: locked", "a tool other than nulltest"]
    expected += ["Epoch's verdict: “Verified”, September 29, 2026 https://epoch.ai/benchmarks/graphwalks/review"]
    expected += ["Epoch's later verdict: “Flawed”, February 3, 2027", "not applicable: single-class answer key"]
    assert [each for each in expected if each not in text] == []
    assert "</text><script>alert(1)</script>" in text


def test_control_and_direction_characters_in_a_label_are_shown_as_escapes(drawn):
    for text in (drawn.svg.read_text(), drawn.html.read_text()):
        assert "\\x1b\\x1f\\u202e\\u200b" in text
        assert set("\x1b\x1f\u202e\u200b").isdisjoint(text)


@pytest.mark.slow
def test_each_standing_has_a_look_of_its_own_and_a_deviation_its_text(drawn, open_page):
    page, looks, figures = open_page(drawn.html), set(), set()
    for standing in ("locked", "pinned", "exploratory"):
        grid = msgspec.json.decode(drawn.json.read_text().replace('"locked"', f'"{standing}"'), type=Grid)
        page.set_content(render(grid))
        style = "tag => [getComputedStyle(tag).color, getComputedStyle(tag).backgroundColor].join()"
        looks.add(page.locator(f"#VP .tag.{standing}").evaluate(style))
        figures |= set(re.findall(rf'fill="(#\w+)"[^>]*>. Standing: {standing}', draw(grid)))
    assert (len(looks), len(figures)) == (3, 3)
    assert "Because the test says so." in page.inner_text("#VP")


def test_the_page_shows_a_dot_with_all_that_must_go_with_it(drawn, open_page):
    page = open_page(drawn.html)
    box = page.locator("#VP")
    expected = [B3.label, B3.disclosure, B3.caveat, POWER_CAVEAT, "BORDERLINE", "Standing: locked", "DEVIATION_1.md"]
    assert [each for each in expected if each not in box.inner_text()] == []
    links = [link.get_attribute("href") for link in box.locator("a[href^=http]").all()]
    assert links == [B3.review.url, "https://example.org/later?a=1&b=2"]
    assert "<script>alert(1)</script>" in page.locator("#FP").inner_text()
    assert page.locator("script, img").count() == 0
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") == width


@pytest.mark.slow
def test_no_text_of_the_figure_leaves_its_box(drawn, open_page):
    spills = """[...document.querySelectorAll("text")].filter(text => {
        const inner = text.getBBox(), outer = (text.closest("g") ?? document).querySelector("rect").getBBox();
        return inner.x + inner.width > outer.x + outer.width || inner.y + inner.height > outer.y + outer.height;
    }).map(text => text.textContent)"""
    assert open_page(drawn.svg).evaluate(spills) == []


@pytest.mark.parametrize(("old", "new"), [('verdict = "Flawed"', 'verdict = "Verified"'), ("batch 1", "batch 2")])
def test_a_later_batch_file_can_only_add_verdicts(study, tmp_path, old, new):
    later = write(tmp_path / "later.toml", study.batch.read_text().replace(old, new))
    with pytest.raises(BadInput, match="may only add `later_reviews`"):
        crosswalk.grid(study.out, out=tmp_path / "grid", batch=later)


def test_the_grid_is_not_written_into_a_sealed_run(study):
    for run, out in ((study.out, study.public), (study.public, study.out / "grid")):
        with pytest.raises(BadInput, match="is sealed"):
            crosswalk.grid(run, out=out)


@pytest.mark.slow
def test_the_demo_fills_all_four_boxes_under_no_real_name(cli, tmp_path, monkeypatch):
    """It is first stopped in its run, and then between the files of its grid."""
    for module, name in ((runner, "run_arm"), (demonstration, "grid")):
        with monkeypatch.context() as patch:
            patch.setattr(module, name, interrupt)
            with pytest.raises(KeyboardInterrupt):
                crosswalk.demo(out=tmp_path / "demo")
    write(tmp_path / "demo/grid/grid.json", "{}")
    done = cli("crosswalk", "demo", "--out", "demo")
    assert cli("crosswalk", "demo", "--out", "demo").code == 2
    grid = tmp_path / "demo/grid"
    boxes = json.loads((grid / "grid.json").read_text())["boxes"]
    assert {box["code"]: [dot["benchmark"] for dot in box["dots"]] for box in boxes} == {
        "VG": ["graphs-cued"],
        "VP": ["graphs"],
        "FG": ["questions-cued"],
        "FP": ["questions"],
    }
    for text in (done.out, svg_text(grid / "grid.svg"), (grid / "grid.html").read_text()):
        assert "Generated data." in text
        assert not any(name in text for name in ("Epoch", "HLE", "GraphWalks", "SimpleQA"))
    assert (done.code, cli("crosswalk", "verify", "demo/run").code) == (0, 0)


def test_the_published_report_of_b3_has_its_disclosure_caveat_and_standing(study, open_page):
    page = open_page(study.public / "b3/pooled/report.html")
    assert all(text in page.inner_text("#verdict") for text in (B3.disclosure, B3.caveat, "were built: 1."))
    assert "DEVIATION_1.md: Because the test says so." in page.inner_text("#verdict")
    assert page.text_content("#standing") == "locked"
    assert B3.label in page.inner_text("body")
    assert "exploratory" not in page.inner_text("body")


def test_an_exploratory_pass_on_few_questions_has_its_caveat_on_the_terminal(study, cli):
    shown = cli("crosswalk", "run", *study.flags, "--tool", study.tool, "--out", study.out).out
    assert [line for line in shown.splitlines() if "paired 0.1" in line and "a PASS establishes nothing" in line]
