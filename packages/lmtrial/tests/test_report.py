"""What the report and the exports say, and that making them never harms the folder."""

import base64
import csv
import dataclasses
import html
import json
import re
import shutil
import subprocess
import zlib
from xml.etree import ElementTree

import msgspec
import pytest

import lmtrial
from custody import BadInput, CheckFailed, sha256_file
from lmtrial.core.result import Decided
from lmtrial.folder.archive import Archive
from lmtrial.steps import demonstration
from lmtrial.steps.verification import sealed_findings
from lmtrial.views import page, wording
from lmtrial.views.cautions import cautions
from lmtrial.views.exports import documents, rows

from . import shown
from .shown import tasks_on, text_of
from .standin import standing_in
from .test_imported import answers, samples, sums_trial
from .trials import QUIZ, SUMS, findings_of, rewrite, toy, write_rows, write_trial

ESCAPED = shown.BIDI.replace("\u202e", "\\u202e")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return shown.finished_trial(tmp_path_factory.mktemp("shown") / "trial")


@pytest.fixture(scope="module")
def findings(finished):
    return sealed_findings(Archive(finished))


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "trial")


def with_cell(findings, name, **changes):
    cells = findings.result.cells | {name: msgspec.structs.replace(findings.result.cells[name], **changes)}
    return type(findings)(**vars(findings) | {"result": msgspec.structs.replace(findings.result, cells=cells)})


def test_the_page_tells_the_whole_trial_in_order(finished):
    text = text_of((finished / "report.html").read_bytes())
    expected = [
        "locked after 1 earlier run, and has 1 amendment",
        "supported registered wins Claim: On quiz, big scores above small. The difference is +52.1 points (98.75%",
        "inconclusive registered alike",
        "stricter than the usual two one-sided tests (TOST), which would take a 97.5% interval",
        "supported amended moved",
        "contradicted first verdict moved At first: On quiz, big scores above 99%",
        "contradicted withdrawn gone",
        "small 15 of 48 31.2%",
        "big 40 of 48 83.3%",
        "Chance 25.0%",
        "controls for the cues that the picker finds and no others",
        "Total Per character (decides) Per token Ties",
        "Right in all",
        "Wrong Unparsed Cut off small 0 of 12 0.0% 0.0 to 24.2 0 0 12",
        "by category",
        "small: right small: wrong big: right 13 27 big: wrong 2 6",
        "small on quiz nearly always gives one answer: A, 48 times of 48",
        "small on sums was cut off on 12 of 12 questions",
        "1 question dropped",
        "whose sense a rotation changes q1",
        "small on sums 1 0 of 12",
        "Run 1 before the lock",
        "small on sums.",
        "We ran a pilot.",
        "small and big on quiz, quiz without the question, quiz with the options rotated, sums and secret.",
        f"Why {shown.HTML} {shown.TEX} {ESCAPED}",
        "claims.moved.over 0.99 0.5",
        "What this cannot see",
        "corrected for 4 claims, or for 5 where a claim was made or changed later",
        "The claim “gone” was withdrawn.",
    ]
    for words in expected:
        assert words in text
        text = text[text.index(words) :]


def test_the_page_has_no_word_of_the_contracts_and_no_path(finished):
    data = (finished / "report.html").read_bytes()
    assert not re.findall(
        r"(?i)no difference|\b(?:candidate|diagnos|normalized|arms?\b|cursor|null|gate)", text_of(data)
    )
    assert str(finished.parent).encode() not in data


def test_the_page_follows_from_the_records_whatever_their_order(finished, findings):
    in_sorted_order = msgspec.json.decode(
        msgspec.json.encode(findings.result, order="sorted"), type=type(findings.result)
    )
    derived = dataclasses.replace(findings_of(finished), result=in_sorted_order)
    assert list(derived.result.claims) != list(findings.result.claims)
    assert page.render(derived) == page.render(findings) == (finished / "report.html").read_bytes()


@pytest.mark.parametrize(
    ("test", "margin", "words"),
    [
        ("greater", 0.01, "more than 1 point above chance"),
        ("greater", -0.03, "less than 3 points below chance, if below at all"),
        ("less", 0, "below chance"),
        ("less", -0.07, "more than 7 points below chance"),
        ("less", 0.025, "less than 2.5 points above chance, if above at all"),
    ],
)
def test_a_claim_is_worded_by_its_test_and_the_sign_of_its_margin(findings, test, margin, words):
    claim = Decided(
        of="big/quiz", over="chance", test=test, margin=margin, measure="accuracy", alpha=0.05, m=1, sources=[]
    )
    assert wording.statement(findings.result, claim) == f"On quiz, big scores {words}."


def test_a_limit_is_never_rounded_onto_the_margin(findings):
    claim = msgspec.structs.replace(findings.result.claims["wins"], estimate=0.05, low=0.0003, high=0.1)
    assert wording.difference(claim) == ("+5.00", "+0.03 to +10.00")


@pytest.mark.parametrize(
    ("changes", "shown"),
    [
        ({"estimate": 0.91, "low": 0.721, "high": 1.098}, "+72.1 to +100.0"),
        ({"estimate": -0.91, "low": -1.098, "high": -0.721}, "−100.0 to −72.1"),
        ({"over": 0.5, "estimate": 0.4, "low": 0.2, "high": 0.6}, "+20.0 to +50.0"),
        ({"of": "big/quiz - small/quiz", "over": -0.5, "estimate": 1.2, "low": 0.9, "high": 1.6}, "+90.0 to +150.0"),
        ({"measure": "flips", "estimate": 0.01, "low": -0.02, "high": 0.05}, "+0.0 to +5.0"),
        ({"estimate": 1.02, "low": 0.9, "high": 1.2}, "+90.0 to +102.0"),
    ],
)
def test_an_interval_is_shown_without_the_values_that_are_not_possible(findings, changes, shown):
    pair = msgspec.structs.replace(findings.result.claims["wins"], of="big/quiz", over="small/quiz")
    assert wording.difference(msgspec.structs.replace(pair, **changes))[1] == shown


def test_mixed_devices_are_warned_of(findings):
    mixed = with_cell(findings, "big/quiz", about={"device": ["cpu", "cuda"], "device_name": ["H100", "x86"]})
    (added,) = set(cautions(mixed)) - set(cautions(findings))
    assert added.startswith("big on quiz ran on more than one device: H100 and x86.")


def test_one_answer_is_no_habit_where_it_is_usually_right(findings):
    most = msgspec.structs.replace(findings.result.cells["big/quiz"].commonest, count=44, keyed=42)
    assert cautions(with_cell(findings, "big/quiz", commonest=most)) == cautions(findings)


def assert_marked_everywhere(folder, source):
    found = findings_of(folder)
    for data in (page.render(found), documents.markdown(found), documents.tex(found), page.claims_figure(found)):
        text = " ".join(data.decode().split()) if data.startswith((b"#", b"\\")) else text_of(data)
        assert f"far ({source})" in text
        assert not re.search(r"(?<![“`])\bfar\b(?! \(|/|\]|\.answers)", text)
    assert f"far,{source}," in rows.as_csv(found).decode()


def test_a_served_model_is_marked_wherever_it_appears(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with standing_in() as server:
        models, claims = {"far": {"url": server.url, "name": "adder"}}, {"good": {"of": "far/sums", "over": 0.5}}
        lmtrial.run(write_trial(tmp_path, models=models, tasks={"sums": SUMS}, claims=claims))
    assert_marked_everywhere(tmp_path, "served")


@pytest.mark.parametrize("local", [True, False])
def test_imported_answers_are_marked_and_lack_the_controls_that_need_a_model(tmp_path, local):
    folder = tmp_path / "trial"
    write_rows(folder / "logs/1.jsonl", samples())
    models = {"far": {"answers": {"quiz": "logs/*"}}} | ({"near": toy(folder, "near", 1)} if local else {})
    task = QUIZ | {"prompt": shown.LETTERED, "controls": ["choices_only", "rotated"]}
    write_trial(folder, models=models, tasks={"quiz": task}, claims={"good": {"of": "far/quiz", "over": "chance"}})
    lmtrial.lock(folder)
    lmtrial.run(folder)
    assert_marked_everywhere(folder, "imported")
    text = text_of((folder / "report.html").read_bytes())
    for words in ("declared imported good", "so imported answers have none", "another prompt than the trial's in 24"):
        assert words in text
    assert ("Options rotated" in text) == ("every rotation" in text) == local
    with pytest.raises(BadInput, match="part of the trial"):
        lmtrial.export(folder, out=folder / "logs/rows.csv")


@pytest.mark.parametrize("told", [{}, {"finish_reason": "stop"}])
def test_no_cut_off_is_not_claimed_of_answers_that_do_not_say_why_they_ended(tmp_path, told):
    write_rows(tmp_path / "answers.jsonl", [row | told for row in answers()])
    lmtrial.run(sums_trial(tmp_path))
    assert ("far (imported) do not say why they ended" in text_of((tmp_path / "report.html").read_bytes())) != bool(
        told
    )


def with_its_blocks_unpacked(markup):
    """The page holds its questions as zlib blocks in base64, where a plain search would find no text."""
    blocks = re.findall(rb'"(eJ[A-Za-z0-9+/]+=*)"', markup)
    return b"\n".join([markup, *(zlib.decompress(base64.b64decode(block)) for block in blocks)])


def test_a_private_task_gives_no_text_away(findings):
    whole, table = with_its_blocks_unpacked(page.render(findings)), rows.as_csv(findings)
    assert b"=1+1 number 0" in whole  # the search does find a public task's question
    assert all(b"<b>12" in data for data in (whole, table))  # and its response
    for data in (whole, table, documents.markdown(findings), documents.tex(findings)):
        assert shown.SECRET.encode() not in data
    private = tasks_on(page.render(findings))[2]
    assert [len(private[layer]) for layer in ("results", "texts", "responses", "prompts")] == [10, 0, 0, 0]


def test_report_restores_the_page_and_keeps_a_changed_one(folder, cli):
    sealed = (folder / "report.html").read_bytes()
    rewrite(folder / "report.html", "my notes")
    assert cli("lmtrial", "report", folder, "--json").json["sealed_page"] == "restored"
    assert (folder / "report.changed-1.html").read_text() == "my notes"
    (folder / "report.html").unlink()
    assert "Restored" in cli("lmtrial", "report", folder, "--out", "fresh.html").out
    assert (folder / "report.html").read_bytes() == (folder.parent / "fresh.html").read_bytes() == sealed
    assert lmtrial.verify(folder)["ok"]


def test_other_views_leave_an_old_folder_verifying_and_its_page_alone(folder, monkeypatch):
    monkeypatch.setattr(page, "views_digest", lambda: "0" * 64)
    assert any("laid out by another version" in note for note in lmtrial.verify(folder)["notes"])
    assert lmtrial.report(folder)["sealed_page"] == "intact"
    (folder / "report.html").unlink()
    with pytest.raises(CheckFailed, match="--out"):
        lmtrial.report(folder, out=folder / "report.html")
    assert lmtrial.report(folder, out=folder / "fresh.html")["sealed_page"] == "lost"
    assert not (folder / "report.html").exists()


def test_nothing_is_shown_of_a_folder_that_does_not_verify(folder):
    report, sums = folder / "report.html", max(folder.glob("results/*.sums"))
    sealed = sha256_file(report)
    rewrite(report, report.read_bytes().replace(b"40 of 48", b"48 of 48"))
    rewrite(sums, sums.read_text().replace(sealed, sha256_file(report)))
    with pytest.raises(CheckFailed, match="is not the page"):
        lmtrial.report(folder)
    rewrite(folder / "quiz.jsonl", "{}")
    with pytest.raises(CheckFailed, match=r"quiz\.jsonl"):
        lmtrial.export(folder, out=folder / "rows.csv")


def test_an_export_takes_no_place_that_is_taken(folder, cli):
    assert cli("lmtrial", "export", folder, "--out", folder / "tables.md").code == 0
    (folder / "sums.jsonl").unlink()
    refused = {"tables.md": "exists", "results/rows.csv": "part of the trial", "rows.xlsx": "must end in"}
    for name, words in refused.items():
        with pytest.raises(BadInput, match=words):
            lmtrial.export(folder, out=folder / name)
    with pytest.raises(BadInput, match="part of the trial"):
        lmtrial.report(folder, out=folder / "sums.jsonl")
    assert lmtrial.verify(folder)["ok"]


def test_the_rows_are_those_of_the_script_and_formulas_stay_text(findings):
    found = list(csv.DictReader(rows.as_csv(findings).decode().splitlines(keepends=True)))
    assert len(found) == 2 * (shown.COUNT + 12 + 10)
    quiz = [row for row in found if (row["model"], row["task"]) == ("big", "quiz")]
    for number, (row, given) in enumerate(zip(quiz, shown.rows(), strict=False)):
        knows, scores = shown.knows(number), json.loads(row["log_likelihoods"])
        assert (row["id"], int(row["key"]), int(row["correct"])) == (given["id"], given["answer"], knows)
        assert int(row["picked"]) == scores.index(-1) == (given["answer"] + (not knows)) % 4
        assert int(row["rotations_correct"]) == 4 * knows
    assert sum(int(row["surface_hit"]) for row in quiz) == findings.result.cells["surface/quiz"].right
    assert {row["category"] for row in quiz} == {shown.HTML, shown.TEX, shown.BIDI, "'=1+1"}
    assert "'=1+1" in {row["response"] for row in found}
    assert not any(value.startswith("=") for row in found for value in row.values())


def test_the_parquet_opens_in_pandas_with_its_text_unchanged(finished, tmp_path):
    import pandas

    table = pandas.read_parquet(lmtrial.export(finished, out=tmp_path / "rows.parquet")["path"])
    assert table.groupby(["model", "task"]).correct.sum()["big"].to_dict() == {"quiz": 40, "sums": 11, "secret": 10}
    assert table[table.response == "=1+1"].outcome.tolist() == ["unparsed"]  # a sum is no number
    assert set(table.category.dropna()) == set(shown.CATEGORIES)


def test_markdown_and_svg_keep_text_as_text(findings):
    from markdown_it import MarkdownIt  # rich depends on it

    markup = MarkdownIt("commonmark").enable("table").render(documents.markdown(findings).decode())
    cells = {html.unescape(cell) for cell in re.findall(r"<td[^>]*>([^<]*)</td>", markup)}
    assert cells >= {shown.HTML, shown.TEX, ESCAPED, "=1+1", "40 of 48"}
    figure = ElementTree.fromstring(page.claims_figure(findings))
    assert figure.findtext("{*}title") == shown.TITLE.replace(shown.BIDI, ESCAPED)
    dots, regions = figure.findall(".//{*}circle"), figure.findall(".//{*}g/{*}rect")
    inside = [
        0 <= float(dot.get("cx")) - float(box.get("x")) <= float(box.get("width"))
        for dot, box in zip(dots, regions, strict=True)
    ]
    assert inside == [True, False, True, False, False]


@pytest.mark.slow
def test_the_tex_compiles_and_keeps_text_as_text(finished, tmp_path, needs):
    lmtrial.export(finished, out=tmp_path / "tables.tex")
    for command in (["pdflatex", "-halt-on-error", "tables.tex"], ["pdftotext", "-layout", "tables.pdf"]):
        needs(shutil.which(command[0]), f"{command[0]} on PATH")
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, stdin=subprocess.DEVNULL)
    text = "".join((tmp_path / "tables.txt").read_text().split())
    for words in (shown.HTML, "[50%]", "x_1^2", r"#&~{a}\input{b}|*c*--[U+4E2D]", ESCAPED, "40of48"):
        assert words.replace(" ", "") in text


@pytest.mark.slow
def test_the_demo_is_a_locked_trial_whose_cue_is_found(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(demonstration, "MODEL", toy(tmp_path / "demo", "smol", 1))
    result = cli("lmtrial", "demo", "--out", "demo", "--json").json
    assert {claim["status"] for claim in result["claims"].values()} == {"registered"}
    picker = result["cells"]["surface/words"]
    assert picker["accuracy"] > 2 * picker["chance"]
    assert lmtrial.verify(tmp_path / "demo", sha256=result["sha256"])["notes"] == []
    assert result["sha256"] in cli("lmtrial", "demo", "--out", "demo").out


def test_the_demo_leaves_a_folder_with_other_files_alone(folder):
    with pytest.raises(BadInput, match="holds other files"):
        lmtrial.demo(out=folder)
