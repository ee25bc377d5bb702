"""What the page of a whole paper holds, as far as no browser is needed to see it."""

import csv
import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import msgspec
import pyarrow.parquet
import pytest

import lmtrial
from custody import CheckFailed
from lmtrial.core.rows import PromptRow, PromptsHeader
from lmtrial.formats.tables import read_table, table_bytes
from lmtrial.views import page
from lmtrial.views.escapes import as_written
from lmtrial.views.exports import documents
from lmtrial.views.exports.rows import as_parquet
from lmtrial.views.listing import questions
from lmtrial.views.listing.packing import longest_within
from lmtrial.views.methods import methods
from lmtrial.views.table import Table, Value

from . import papers, sealed
from .shown import SECRET, tasks_on, text_of
from .standin import standing_in
from .trials import SUMS, findings_of, hash_again, rewrite, write_rows, write_trial


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    return papers.paper_trial(tmp_path_factory.mktemp("paper"), count=12)


@pytest.fixture(scope="module")
def findings(paper):
    return findings_of(paper)


@pytest.fixture(scope="module")
def markup(paper):
    return (paper / "report.html").read_bytes()


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return sealed.unpack(tmp_path_factory.mktemp("released"))


def task_on(markup, name):
    return next(task for task in tasks_on(markup) if task["name"] == name)


def sums_trial(folder, right, **more):
    """Two models' imported answers to twelve sums, of which the first model has `right` right."""
    for name, count in (("a", right), ("b", 2)):
        write_rows(folder / f"{name}.jsonl", [{"id": f"q{n}", "response": str(n + (n < count))} for n in range(12)])
    rows = [{"id": f"q{n}", "question": f"What is {n} plus 1?", "answer": str(n + 1)} for n in range(12)]
    write_rows(folder / "sums.jsonl", rows)
    models = {name: {"answers": {"sums": f"{name}.jsonl"}} for name in "ab"}
    return write_trial(folder, models=models, **{"tasks": {"sums": SUMS}, **more})


def test_the_verdicts_and_the_main_table_come_first_and_each_task_is_folded(markup):
    text = text_of(markup)
    order = [
        "4 claims:",
        "declared",
        "Main results",
        "ours (imported)",
        "Claim: On core",
        "member by member",
        "Accuracy on arc",
    ]
    assert sorted(order, key=text.index) == order
    assert markup.count(b'<details class="task">\n') == 8


def test_pass_at_k_is_drawn_where_its_figures_lie(markup, findings):
    lines = re.findall(r'<polyline points="([^"]*)"', markup.decode())
    for model, line in zip(papers.SKILLS, lines, strict=True):
        xs, ys = zip(*(map(float, point.split(",")) for point in line.split()), strict=True)
        figures = [findings.result.cells[f"{model}/aime"].measures[f"pass@{k}"].score for k in (1, 2, 4)]
        assert xs == (44, 194, 344)
        assert [(170 - y) / 160 for y in ys] == pytest.approx(figures, abs=1e-3)


def test_lengths_perplexities_and_scales_are_in_the_page_and_the_exports(paper, markup, findings):
    tokens = [json.loads(line)["tokens"] for line in (paper / "base_7b/aime.jsonl").read_text().splitlines()]
    perplexity = findings.result.cells["base_7b/wiki"].perplexities["word"]
    for text in (text_of(markup), re.sub(r" \||\\", "", documents.markdown(findings).decode())):
        assert re.search(rf"base_7b \(imported\) {sum(tokens) / 48:.0f} \d+ \d+ {max(tokens)} 6\d%", text)
        for words in (
            f"{perplexity:,.5g}",
            "pass@4 Majority",
            "Each of the 12 questions has 4 repeats",
            "Lower is better",
        ):
            assert words in text


def test_the_methods_say_once_what_many_models_or_tasks_share(findings):
    text = methods(findings)
    assert text.count("another tool made the answers") == 1
    assert "For “arc_challenge”, “hellaswag”, “mmlu” and “winogrande”:" in text
    sentences = re.split(r"(?<=\.) ", text)
    assert len(sentences) == len(set(sentences))


def test_what_was_run_names_together_the_tasks_whose_rows_fared_alike(markup):
    for words in (
        "Rows with no prompt to compare: 12 in each of arc_challenge, hellaswag, mmlu, winogrande, flags and wiki; 48",
        "All 12 questions in issues.jsonl , asked by another tool.",
        "All 12 documents in wiki.jsonl , with no prompt.",
    ):
        assert words in text_of(markup)


def test_a_response_is_whole_while_there_is_room(paper, markup):
    task = task_on(markup, "aime")
    given = [json.loads(line)["response"] for line in (paper / "base_7b/aime.jsonl").read_text().splitlines()]
    assert [f"{thinking}</think>{text}" for row in task["responses"] for text, thinking, *_ in row[0]] == given
    assert task["leftOut"] == []


@pytest.mark.parametrize(("budget", "held"), [(480_000, 12), (30_000, 0)])
def test_when_room_runs_out_the_longest_texts_are_cut_first_and_the_page_says_so(findings, monkeypatch, budget, held):
    monkeypatch.setattr(questions, "BUDGET", budget)
    markup = page.render(findings)
    task = task_on(markup, "aime")
    assert (len(task["results"]), len(task["responses"])) == (12, held)
    assert ("the responses of the last 12 questions" in task["leftOut"]) == (held == 0)
    for text, thinking, *_ in (response for row in task["responses"] for response in row[0]):
        assert isinstance(text, str)
        assert 1000 < len(thinking[0] + thinking[2]) < 1900
        assert task["leftOut"] == [f"the middle of 288 texts of over {2 * len(thinking[0]):,} characters"]
    layers = (
        layer for each in questions.packed_tasks(findings) for name, layer in each.layers.items() if name != "prompts"
    )
    assert sum(len(block) for layer in layers for _, block in layer.blocks) <= budget


def test_the_length_to_cut_at_is_the_greatest_that_fits():
    draws = random.Random(0)
    for _ in range(100):
        lengths = [draws.randrange(1, 60) for _ in range(draws.randint(1, 9))]
        total = draws.randrange(sum(lengths))
        fitting = [limit for limit in range(60) if sum(min(each, limit) for each in lengths) <= total]
        assert longest_within(lengths, total) == max(fitting)


def prompt_on(task, at, form=0):
    def text(piece):
        return task["prompts"][piece[0]][0][piece[1]] if isinstance(piece, list) else piece or task["texts"][at][0]

    ((turns, _),) = task["prompts"][at][1][form]
    return [(role, "".join(map(text, pieces))) for role, pieces in turns]


def test_the_exact_prompts_need_no_data_file_and_what_they_share_is_stored_once(paper, markup, tmp_path):
    lmtrial.plan(paper, prompts=tmp_path / "prompts.jsonl")
    rows = map(json.loads, (tmp_path / "prompts.jsonl").read_text().splitlines())
    wanted, task = [row["prompt"] for row in rows if row["task"] == "mmlu"], task_on(markup, "mmlu")
    assert [prompt_on(task, at) for at in range(12)] == [[("", prompt)] for prompt in wanted]
    assert json.dumps(task["prompts"]).count(papers.SYSTEM) == 3  # each category has its own shots
    bare = shutil.copytree(paper, tmp_path / "bare")
    for path in (bare / "report.html", *bare.glob("*.jsonl")):
        path.unlink()
    assert lmtrial.report(bare)["sealed_page"] == "restored"
    stored = [pyarrow.parquet.read_table(path).to_pylist() for path in bare.glob("questions/*.prompts.parquet")]
    assert sorted(sum(len(row["shots"]) for row in rows) for rows in stored) == [0, 0, 6, 6, 6, 6]


def test_other_prompts_than_the_plan_pins_do_not_verify(tmp_path, monkeypatch):
    lmtrial.run(sums_trial(tmp_path, 9))
    (path,) = tmp_path.glob("questions/*.prompts.parquet")
    rows, header = read_table(path.read_bytes(), PromptRow, PromptsHeader, source="")
    rewrite(path, table_bytes([msgspec.structs.replace(rows[0], system="Say 1."), *rows[1:]], header))
    hash_again(tmp_path)
    monkeypatch.setattr(page, "views_digest", lambda: "0" * 64)
    with pytest.raises(CheckFailed, match="holds other prompts than its plan pins"):
        lmtrial.verify(tmp_path)


def test_of_a_folder_of_the_first_version_the_page_says_that_it_has_no_prompts(released, tmp_path):
    lmtrial.report(released / "exploratory", out=tmp_path / "fresh.html")
    markup = (tmp_path / "fresh.html").read_bytes()
    assert re.search(r"holds no prompts of [^.]+\. There this page shows only each question's own", text_of(markup))
    assert all(task["promptForms"] == task["prompts"] == [] for task in tasks_on(markup))


def test_every_export_holds_the_digest_and_the_page_says_where_it_is(tmp_path):
    folder = sums_trial(tmp_path / "trial", 9, claims={"wins": {"of": "a/sums", "over": "b/sums"}})
    digest = lmtrial.run(folder)["sha256"]
    for suffix in ("md", "tex", "svg", "csv", "parquet"):
        lmtrial.export(folder, out=tmp_path / f"out.{suffix}")
    assert all(digest in (tmp_path / f"out.{suffix}").read_text() for suffix in ("md", "tex", "svg"))
    assert {row["result_sha256"] for row in csv.DictReader((tmp_path / "out.csv").read_text().splitlines())} == {digest}
    assert set(pyarrow.parquet.read_table(tmp_path / "out.parquet")["result_sha256"].to_pylist()) == {digest}
    assert "cannot stand in it. lmtrial verify DIR prints it" in text_of((folder / "report.html").read_bytes())


def test_a_claim_leads_to_its_amendments_and_keeps_every_verdict_and_an_old_table_is_labelled(tmp_path):
    pair, good = {"of": "a/sums", "over": "b/sums"}, {"of": "b/sums", "over": 0.99}
    lmtrial.lock(sums_trial(tmp_path, 3, claims={"gone": pair, "eased": good}))
    lmtrial.run(tmp_path)
    for claims in ({"gone": pair, "eased": good | {"over": 0.2}}, {"eased": good | {"over": 0.01}}):
        lmtrial.amend(sums_trial(tmp_path, 3 if "gone" in claims else 12, claims=claims), why="We changed our minds.")
        lmtrial.run(tmp_path)
    markup = (tmp_path / "report.html").read_bytes()
    eased, gone = re.findall(rb'(?s)<article class="claim">.*?</article>', markup)
    assert re.findall(rb'class="verdict (\w+)', eased) == [b"supported", b"contradicted", b"inconclusive"]
    assert [re.findall(rb'href="#amendment-(\d)', each) for each in (eased, gone)] == [[b"1", b"2"], [b"2"]]
    assert set(re.findall(rb'href="#([^"]+)"', markup)) <= set(re.findall(rb' id="([^"]+)"', markup))
    for words in (
        "The withdrawn claim “gone”, as it first stood",
        "answers that it had then",
        "1 supported (1 amended)",
    ):
        assert words in text_of(markup)


def test_joiners_and_marks_of_direction_stay_as_written_and_overrides_do_not(markup, findings):
    for text in (markup.decode(), documents.markdown(findings).decode(), page.claims_figure(findings).decode()):
        assert f"{papers.PERSIAN} {papers.FAMILY} {papers.RLM}" in text
    assert f"<bdi>{papers.PERSIAN}</bdi>" in markup.decode()
    assert as_written("a\u202eb\u2066\x1b\u200b\U000e0041") == r"a\u202eb\u2066\x1b\u200b\U000e0041"


def test_a_table_in_pieces_for_paper_has_each_column_once():
    header, row = [f"task_{n}" for n in range(31)], [Value(f"{n}.0%", "10.0 to 20.0") for n in range(31)]
    pieces = Table("Wide", header, [row]).for_paper()
    assert len(pieces) > 3
    assert [title for piece in pieces for title in piece.header[1:]] == header[1:]
    assert [value for piece in pieces for value in piece.rows[0][1:]] == row[1:]


@pytest.mark.parametrize("name", ["views/templates/script/cards.js", "sources/thinking.py"])
def test_the_digest_of_the_views_covers_all_that_words_the_page(monkeypatch, name):
    data, digest = (page.importlib.resources.files("lmtrial") / name).read_bytes(), page.sha256_bytes
    before = page.views_digest()
    monkeypatch.setattr(page, "sha256_bytes", lambda each: digest(each + b" " * (each == data)))
    assert page.views_digest.__wrapped__() != before


def test_the_prompts_on_the_page_are_those_that_a_server_received(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    task = SUMS | {"shots": 2, "system": papers.SYSTEM, "preamble": "These are sums.\n\n"}
    with standing_in() as server:
        models = {name: {"url": server.url, "name": name, "chat": name == "talks"} for name in ("goes_on", "talks")}
        lmtrial.run(write_trial(tmp_path, models=models, tasks={"sums": task}))
    bodies = [request.body for request in server.requests]
    plain = [[("", body["prompt"])] for body in bodies if "prompt" in body]
    turns = [[(turn["role"], turn["content"]) for turn in body["messages"]] for body in bodies if "messages" in body]
    shown = task_on((tmp_path / "report.html").read_bytes(), "sums")
    for form, received in enumerate((plain, turns)):
        assert sorted(prompt_on(shown, at, form) for at in range(10)) == sorted(received)


def all_that_is_shown(folder, scratch):
    """A fresh page, every export, and the tables that the folder sealed, with all that is compressed opened."""
    lmtrial.report(folder, out=scratch / "page.html")
    paths = [lmtrial.export(folder, out=scratch / f"out.{suffix}")["path"] for suffix in ("md", "tex", "csv")]
    tables = [lmtrial.export(folder, out=scratch / "out.parquet")["path"], *folder.glob("*/**/*.parquet")]
    markup = (scratch / "page.html").read_bytes()
    return "\n".join(
        [
            text_of(markup),
            str(tasks_on(markup)),
            *(Path(path).read_text(encoding="utf-8") for path in paths),
            *(str(pyarrow.parquet.read_table(path).to_pylist()) for path in tables),
        ]
    )


@pytest.mark.parametrize(("private", "shots"), [(True, "secret.jsonl"), (True, "part.jsonl"), (False, "secret.jsonl")])
def test_no_prompt_or_thinking_gives_a_private_task_away_not_even_as_another_tasks_shots(tmp_path, private, shots):
    folder, words = tmp_path / "trial", [f"{SECRET}{place}" for place in ("question", "system", "thought", "said")]
    rows = [{"id": f"q{n}", "question": f"{words[0]} {n}?", "hint": words[1], "answer": str(n)} for n in range(6)]
    write_rows(folder / "secret.jsonl", rows)
    write_rows(folder / "part.jsonl", rows[:3])
    write_rows(folder / "open.jsonl", [{"id": f"q{n}", "question": f"Say {n}.", "answer": str(n)} for n in range(6)])
    said = {"secret": f"{words[2]}</think>{words[3]} 1", "open": "Hm.</think>1"}
    for task, response in said.items():
        write_rows(folder / f"private/{task}.jsonl", [{"id": f"q{n}", "response": response} for n in range(6)])
    tasks = {
        "secret": SUMS | {"file": "secret.jsonl", "system": "{{ hint }}", "private": private},
        "open": SUMS | {"file": "open.jsonl", "shots": 2, "shots_file": shots},
    }
    model = {"answers": {task: f"private/{task}.jsonl" for task in tasks}, "think_end": "</think>"}
    lmtrial.run(write_trial(folder, models={"far": model}, tasks=tasks))
    shown = all_that_is_shown(folder, tmp_path)
    assert [word in shown for word in words] == [not private] * 4
    assert ("holds no prompts of open. Prompts whose shots could give a private task away" in shown) == private


def test_a_private_task_whose_questions_were_stored_as_shots_before_is_warned_of(tmp_path):
    rows = [{"id": f"q{n}", "question": f"Is {SECRET} {n}?", "answer": str(n)} for n in range(12)]
    write_rows(tmp_path / "secret.jsonl", rows)
    tasks = {"sums": SUMS | {"shots": 2, "shots_file": "secret.jsonl"}}
    lmtrial.run(sums_trial(tmp_path, 9, tasks=tasks))
    tasks["secret"] = SUMS | {"file": "secret.jsonl", "private": True}
    write_trial(tmp_path, models={"a": {"answers": dict.fromkeys(tasks, "a.jsonl")}}, tasks=tasks)
    assert any("already holds some of its questions" in each for each in lmtrial.plan(tmp_path)["warnings"])


@pytest.mark.slow
def test_a_private_trial_of_the_first_version_gives_no_text_away(released, tmp_path):
    folder = released / "private"
    files = [folder / task.file for task in findings_of(folder).trial.tasks.values() if task.private]
    asked = [json.loads(line)["question"] for file in files for line in file.read_text().splitlines()]
    shown = all_that_is_shown(folder, tmp_path)
    assert asked
    assert [question for question in asked if question in shown] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["paper", "history", "local"])
def test_the_tex_of_a_paper_and_of_the_first_versions_trials_compiles(paper, released, name, tmp_path, needs):
    folder = paper if name == "paper" else released / name
    lmtrial.export(folder, out=tmp_path / "tables.tex")
    command = [needs(shutil.which("pdflatex"), "pdflatex on PATH"), "-halt-on-error", "tables.tex"]
    log = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, stdin=subprocess.DEVNULL).stdout
    assert (b"Output written" in log, b"Float too large" in log) == (True, False)


def test_the_rows_hold_each_repeat_with_its_length_its_thinking_and_the_answer_that_was_read(paper, findings):
    given = [json.loads(line) for line in (paper / "base_7b/aime.jsonl").read_text().splitlines()]
    table = pyarrow.parquet.read_table(pyarrow.BufferReader(as_parquet(findings))).to_pylist()
    found = [row for row in table if (row["model"], row["task"]) == ("base_7b", "aime")]
    for row, each in zip(found, given, strict=True):
        assert (row["id"], row["repeat"], row["tokens"]) == (each["id"], each["repeat"], each["tokens"])
        assert f"{row['thinking']}</think>{row['response']}" == each["response"]
        assert row["response"].endswith(f"So it is {row['answer_read']}.")
