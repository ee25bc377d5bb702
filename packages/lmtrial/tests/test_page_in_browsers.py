"""The page as its readers use it, in Chromium and in Firefox."""

import shutil
import subprocess

import pytest

import lmtrial
from lmtrial.views import page
from lmtrial.views.listing import questions

from . import papers, shown
from .browsers import Chromium, firefox
from .judging import fair, judged_trial, served, sheet_rows
from .standin import standing_in
from .trials import Scripted, findings_of, quiz_rows, write_rows, write_trial

pytestmark = pytest.mark.slow
CLIPPED = "() => [...document.querySelectorAll('.scroll')].filter((box) => box.scrollWidth > box.clientWidth).length"
SMALLEST_TYPE = """() => Math.min(...[...document.querySelectorAll("main *")]
  .filter((each) => each.getClientRects().length && each.textContent.trim())
  .map((each) => parseFloat(getComputedStyle(each).fontSize) * (each.getScreenCTM?.().a ?? 1)))"""
# Of each text against what lies behind it, as WCAG 2 reckons it.
LEAST_CONTRAST = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((part) => part / 255)
    .map((part) => part <= .04045 ? part / 12.92 : ((part + .055) / 1.055) ** 2.4)
    .reduce((sum, part, at) => sum + part * [.2126, .7152, .0722][at], .05);
  const behind = (each) => getComputedStyle(each).backgroundColor === "rgba(0, 0, 0, 0)" ? behind(each.parentElement)
    : getComputedStyle(each).backgroundColor;
  return Math.min(...[...document.querySelectorAll("body *:not(script, option, :disabled)")]
    .filter((each) => [...each.childNodes].some((node) => node.nodeType === 3 && node.data.trim()))
    .map((each) => light(getComputedStyle(each)[each.tagName === "text" ? "fill" : "color"]) / light(behind(each)))
    .map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    return papers.paper_trial(tmp_path_factory.mktemp("paper")) / "report.html"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return shown.finished_trial(tmp_path_factory.mktemp("shown") / "trial") / "report.html"


@pytest.fixture(scope="module")
def one_firefox(tmp_path_factory, needs):
    program = needs(shutil.which("firefox-esr") or shutil.which("firefox"), "Firefox on PATH")
    with firefox(program, tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture(params=["chromium", "firefox"])
def reader(request):
    if request.param == "firefox":
        return request.getfixturevalue("one_firefox")
    return Chromium(request.getfixturevalue("open_page"))


def test_questions_are_filtered_and_paged_and_their_text_stays_text(reader, finished):
    assert reader.open(finished).text("#count") == "1 to 20 of 48"
    assert f"=1+1 number 0 {shown.HTML} abc\\u202edef" in reader.text(".question")
    reader.run("() => document.querySelector('.question:last-child').scrollIntoView()")
    reader.click("#next")
    assert reader.text(".question").startswith("q20")
    assert 0 < reader.run("() => document.querySelector('.question').getBoundingClientRect().top / innerHeight") < 1
    reader.choose("#who", "no model")
    assert reader.text("#count") == "1 to 6 of 6"
    reader.choose("#who", "some models only")
    reader.choose("#each [name=big]", "wrong")
    assert reader.text("#count") == "1 to 2 of 2"
    reader.choose("#each [name=big]", "either")
    reader.choose("#task", "sums")
    reader.choose("#search", "<b>12")
    assert reader.text("#count") == "1 to 1 of 1"
    assert "small: cut off" in reader.text(".question")
    reader.open(finished).choose("#task", "secret")
    assert "of 10. This task is private" in reader.text("#count")
    assert shown.SECRET not in reader.text("#list")


def test_the_controls_and_the_list_agree_after_going_back_and_after_another_task_is_chosen(reader, paper):
    wanted = {"#task": "mmlu", "#category": "virology", "#each select": "wrong", "#search": "number 1"}
    reader.open(paper)
    for control, words in wanted.items():
        reader.choose(control, words)
    listed = reader.texts(".question")
    assert 0 < len(listed) < 5
    reader.leave_and_come_back()
    assert {control: reader.choice(control) for control in wanted} == wanted
    assert reader.texts(".question") == listed
    reader.choose("#task", "hellaswag")
    assert {control: reader.choice(control) for control in wanted} == wanted | {"#task": "hellaswag"}
    assert all("virology" in each and "✗ base_7b" in each for each in reader.texts(".question"))
    reader.choose("#task", "flags")
    assert (
        reader.text("#notice") == "These filters do not apply to flags, and were cleared: Category, base_7b (imported)."
    )


def test_repeats_thinking_the_answer_that_was_read_and_the_hits_of_a_search(reader, paper):
    marks = findings_of(paper.parent).marked("base_7b/aime").marks[4:8]
    reader.open(paper).choose("#task", "aime")
    for word, place in ((papers.NEEDLE, ".response"), (papers.THOUGHT, "details[open]")):
        reader.choose("#search", word.upper())
        assert (reader.text("#count"), reader.text("#notice")) == ("1 to 1 of 1", "")
        assert reader.texts(f"{place} mark") == reader.texts("mark") == [word]
    assert papers.THOUGHT not in reader.text(".response")
    assert reader.text(".summary") == f"base_7b (imported): {sum(mark.score for mark in marks):.0f} of 4 right"
    assert reader.texts(".answer:first-child button") == ["✓" if mark.score else "✗" for mark in marks]
    for at, mark in enumerate(marks):
        reader.click(f".repeats button:nth-child({at + 1})")
        assert (reader.text(".repeat p")[2:], reader.text(".read")) == (f"Repeat {at + 1}: {mark.outcome}", mark.answer)


def test_the_exact_prompt_numeric_scores_and_an_indent(reader, paper):
    findings = findings_of(paper.parent)
    reader.open(paper).click(".question:nth-child(4) .prompt summary")
    assert reader.texts(".prompt pre") == [findings.prompts("arc_challenge")[3].plain()]
    assert reader.text(".prompt pre").startswith(papers.SYSTEM)
    assert papers.PERSIAN in reader.text(".question:nth-child(3)")
    reader.choose("#task", "flags")
    assert reader.text(".response") == papers.INDENTED
    reader.choose("#task", "wiki")
    assert reader.text(".answer").endswith(f": {findings.marked('base_7b/wiki').marks[0].score:.3f} bits per byte")
    reader.choose("#task", "cost")
    reader.choose("#order", "highest score first")
    totals = sum(findings.marked(f"{model}/cost").scores.values for model in papers.SKILLS)
    assert reader.text(".question bdi") == f"issue-{totals.argmax()}"


def test_a_search_says_what_it_could_not_see(reader, paper, tmp_path, monkeypatch):
    monkeypatch.setattr(questions, "BUDGET", 480_000)
    (tmp_path / "cut.html").write_bytes(page.render(findings_of(paper.parent)))
    reader.open(tmp_path / "cut.html").choose("#task", "aime")
    assert "leaves out the middle of 288 texts" in reader.text("#left-out")
    assert "characters left to lmtrial export" in reader.text(".gap")
    reader.choose("#search", papers.THOUGHT)
    assert reader.text("#count") == "No question matches"
    assert reader.text("#notice").startswith("The search skipped the middle of 288 long texts")


def test_a_judges_replies_are_shown_and_no_filter_gives_a_hidden_verdict_away(reader, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with standing_in() as server:
        server.reply = fair
        lmtrial.lock(folder := judged_trial(tmp_path / "trial", served(server), labels=40))
        lmtrial.run(folder)
    lmtrial.label(folder, out=tmp_path / "sheet.csv")
    sampled = {row["id"].lstrip("'") for row in sheet_rows(tmp_path / "sheet.csv")}
    reader.open(folder / "report.html")
    for name, text in zip(reader.texts(".question > div > p > bdi"), reader.texts(".answers"), strict=True):
        assert ("awaits its label" in text) == (name in sampled) != ("I compared them" in text)
        assert (name in sampled) != ("✓" in text or "✗" in text)
    choices = [
        ("#who", "no model"),
        ("#each select", "wrong"),
        ("#search", "correct"),
        ("#order", "lowest score first"),
    ]
    for control, words in choices:
        reader.open(folder / "report.html").choose(control, words)
        assert (names := set(reader.texts(".question > div > p > bdi")))
        assert not names & sampled


def test_options_are_hidden_only_where_the_question_lists_them(reader, tmp_path):
    rows = [{"question": "Which?\nA car\nBikes", "choices": ["car", "ikes"], "answer": 0}, *quiz_rows(3)]
    write_rows(tmp_path / "trial/quiz.jsonl", rows)
    Scripted(lambda model, prompt, choice: -len(choice)).run(write_trial(tmp_path / "trial", models=["small"]))
    reader.open(tmp_path / "trial/report.html").click(".prompt summary")
    assert reader.texts(".question:first-child .option bdi") == ["car", "ikes"]
    assert reader.texts(".choice") == [" car", " ikes"]


def test_it_can_be_read_on_a_phone_in_the_dark_and_on_paper(paper, open_page):
    reader = Chromium(open_page).open(paper)
    reader.run("() => document.querySelectorAll('details').forEach((each) => each.open = true)")
    assert reader.run(CLIPPED) == 0
    reader.choose("#task", "aime")
    reader.choose("#search", papers.NEEDLE)
    for scheme, paper_colour in (("light", "rgb(255, 255, 255)"), ("dark", "rgb(20, 24, 31)")):
        reader.page.emulate_media(color_scheme=scheme)
        assert reader.run("() => getComputedStyle(document.body).backgroundColor") == paper_colour
        assert reader.run(LEAST_CONTRAST) >= 4.5
    reader.page.set_viewport_size({"width": 390, "height": 800})
    assert reader.run("() => document.documentElement.scrollWidth") == 390
    plot = reader.page.locator("#task-mmlu tbody svg:visible").first.bounding_box()
    assert 0 < plot["x"] < plot["x"] + plot["width"] < 390
    assert reader.run(SMALLEST_TYPE) >= 10
    reader.page.emulate_media(media="print")
    reader.page.set_viewport_size({"width": 703, "height": 900})  # A4, less its margins
    assert (reader.run(CLIPPED), reader.run("() => document.documentElement.scrollWidth")) == (0, 703)
    assert reader.run(SMALLEST_TYPE) >= 10


def test_eight_models_tables_are_whole_on_a_laptop_and_on_paper(tmp_path, open_page):
    categories = ["high_school_government_and_politics", "virology"]
    rows = [row | {"category": categories[row["answer"] % 2]} for row in quiz_rows()]
    write_rows(tmp_path / "trial/quiz.jsonl", rows)
    models = [f"llama-3_1-{size}b-instruct" for size in range(8)]
    folder = write_trial(tmp_path / "trial", models=models, tasks={"quiz": shown.QUIZ})
    Scripted(lambda model, prompt, choice: -ord(choice[-1])).run(folder)
    opened = open_page(folder / "report.html")
    assert opened.evaluate(CLIPPED) == 0
    opened.emulate_media(media="print")
    opened.set_viewport_size({"width": 703, "height": 900})
    assert (opened.evaluate(CLIPPED), opened.evaluate(SMALLEST_TYPE) >= 10) == (0, True)


def test_a_folded_task_is_printed_and_opens_from_the_main_table(reader, paper, needs):
    command = [needs(shutil.which("pdftotext"), "pdftotext on PATH"), "-", "-"]
    printed = subprocess.run(command, input=reader.open(paper).on_a4(), check=True, capture_output=True).stdout.decode()
    assert all(words in printed for words in ("Accuracy on winogrande", "Over the repeats of aime", "member by member"))
    assert reader.texts("details.task[open] b") == []
    reader.click('#main a[href="#task-aime"]')
    assert reader.texts("details.task[open] b") == ["aime"]
