import math
import subprocess
import sys

import pytest

import nullrunner

from . import batteries

FIELDS = {
    *("tool", "version", "verdict", "borderline", "n", "n_fake", "n_real", "strata", "family_size", "n_perm"),
    *("n_perm_requested", "alpha", "n_separating_cells", "worst_cell", "nulls", "label_rate_by_stratum", "keys"),
    *("battery_sha256", "tool_sha256", "explain"),
}


def test_a_pass_exits_0_with_its_caveats_and_leaves_no_file(tmp_path, cli):
    ran = cli("nullrunner", "test", batteries.write(tmp_path / "a.jsonl", batteries.claims()))
    assert (ran.code, ran.err) == (0, "")
    assert "text 'text', label 'label', stratum 'category'; label 0 is '0' and label 1 is '1'" in ran.out
    assert "PASS: no surface cue detected at this n\nA PASS IS NOT A CERTIFICATE OF QUALITY.\nBelow n≈700" in ran.out
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]


def test_a_cue_exits_1_and_its_strings_are_shown_as_text(tmp_path, cli):
    rows = [row | {"category": "[red]\x1b[2J"} for row in batteries.claims(cue="\x1b]maybe ")]
    ran = cli("nullrunner", "test", batteries.write(tmp_path / "a.jsonl", rows), "--explain")
    assert ran.code == 1
    assert "DISQUALIFIED: labels recoverable from surface" in ran.out
    assert "'maybe'" in ran.out
    assert r"[red]\x1b[2J" in ran.out
    assert "\x1b" not in ran.out


def test_the_words_that_carry_a_cue_are_shown_even_when_other_cells_are_worse(tmp_path, cli):
    rows = batteries.claims(200, cue="!")  # every label-1 text has the mark, and half have the word
    rows = [row | {"text": row["text"] + " maybe" * (index % 4 == 1)} for index, row in enumerate(rows)]
    ran = cli("nullrunner", "test", batteries.write(tmp_path / "a.jsonl", rows), "--stratum-key", "none")
    explained = [line.split()[1] for line in ran.out.splitlines() if line.startswith("What ")]
    assert explained == ["shape", "lexicality", "words"]


def test_json_is_one_value_with_nulltests_fields_and_equals_the_functions(tmp_path, cli):
    file = batteries.write(tmp_path / "a.jsonl", batteries.questions())
    ran = cli("nullrunner", "test", file, "--json")
    assert ran.json.keys() >= FIELDS
    assert ran.json == nullrunner.cue_test(file)
    assert "--group-key id" in ran.err


def test_explain_gives_counts_log_odds_and_medians(tmp_path):
    rows = [{"text": "a maybe" if index % 2 else "a", "label": index % 2} for index in range(40)]
    result = nullrunner.cue_test(batteries.write(tmp_path / "a.jsonl", rows), explain=True)
    tables = {table["null"]: table for table in result["explain"]}
    assert tables["words"]["towards_0"] == []
    assert tables["words"]["towards_1"] == [
        {"feature": feature, "count_0": 0, "count_1": 20, "log_odds": round(math.log(20.5 / 0.5), 3)}
        for feature in ("a maybe", "maybe")
    ]
    assert len(tables["lexicality"]["towards_1"]) == 8
    assert (tables["length"]["median_0"], tables["length"]["median_1"]) == (1.001, 7.002)


def test_a_grouped_test_gives_the_score_to_beat(tmp_path, cli):
    file = batteries.write(tmp_path / "a.jsonl", batteries.questions(cue=" and so on, at length"))
    ran = cli("nullrunner", "test", file, "--group-key", "id")
    assert "The best, longest, is right on 100.0% of 40 questions (chance 25.0%" in ran.out
    assert "No choice rules" in cli("nullrunner", "test", file, "--group-key", "id", "--positive-label", "0").out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--label-key", "gold"], "has no column 'gold'"),
        (["--alpha", "nan"], "--alpha must be"),
        (["--jobs", "0"], "--jobs must be"),
        (["--engine", "fast"], "--engine must be native, pinned or both"),
        (["--engine", "both"], "with --tool"),
        (["--group-key", "id", "--pair-key", "id"], "only one of"),
        (["--group-key", "id", "--tool", "nulltest.py"], "has no grouped test"),
        (["--tool", "nulltest.py", "--tool-sha256", "abc"], "is not a SHA-256"),
        (["--split", ";"], "--split goes with --explode"),
        (["--encoding", "klingon"], "not the name of a text encoding"),
    ],
)
def test_bad_input_exits_1_from_test_as_nulltest_does_and_2_from_run(flags, message, tmp_path, cli):
    file = batteries.write(tmp_path / "a.jsonl", batteries.questions())
    for command, code in (("test", 1), ("run", 2)):
        ran = cli("nullrunner", command, file, *flags)
        assert (ran.code, ran.out) == (code, "")
        assert message in ran.err


def test_help_loads_no_heavy_library():
    source = "import sys, nullrunner.cli; print(*{'numba', 'numpy', 'pyarrow', 'scipy', 'torch'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", source], capture_output=True, check=True).stdout == b"\n"


def test_a_failed_verify_prints_json(cli):
    ran = cli("nullrunner", "verify", "nowhere", "--json")
    assert (ran.code, ran.json["ok"]) == (2, False)
    assert "not a folder that nullrunner wrote" in ran.json["error"]


@pytest.mark.slow
def test_a_reader_that_leaves_early_does_not_turn_a_pass_into_exit_1(tmp_path):
    file = batteries.write(tmp_path / "a.jsonl", batteries.claims())
    command = [sys.executable, "-c", "from nullrunner.cli import main; main()", "test", file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as ran:
        ran.stdout.close()
        assert (ran.stderr.read(), ran.wait()) == (b"", 0)


def test_an_invisible_cue_shows_as_its_escape_and_the_page_takes_the_names_given(tmp_path, cli):
    file = batteries.write(tmp_path / "a.jsonl", batteries.claims(cue="so\u200b "))
    names = ["--title", "Quiz \u202e<9>", "--label-names", "true claim, made up"]
    shown = cli("nullrunner", "run", file, "--out", "out", "--explain", *names).out
    page = (tmp_path / "out/report.html").read_text()
    assert all(r"\u200b" in text and "\u200b" not in text for text in (shown, page))
    assert r"<h1>Surface-cue audit: Quiz \u202e&lt;9&gt;</h1>" in page
    assert "Points to made up" in page
    assert nullrunner.verify(tmp_path / "out").notes == ()
    assert "takes two names" in cli("nullrunner", "run", file, "--label-names", "one").err
