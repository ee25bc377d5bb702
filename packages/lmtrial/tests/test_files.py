"""The files that a task names: shards, splits and globs; what `plan` says of their columns, and of private text."""

import fnmatch
import json

import huggingface_hub
import pytest

import lmtrial
from custody import BadInput
from lmtrial.tasks.survey.filenames import require_one_split, shard_categories

from .trials import QUIZ, SUMS, quiz_rows, write_rows, write_trial

AWAITED = {"m": {"answers": {"t": "answers.jsonl"}}}
SUBJECTS = ("anatomy", "virology")


def plan(folder, task, **options):
    return lmtrial.plan(write_trial(folder, models=AWAITED, tasks={"t": task}), **options)


def prompts(folder, task):
    plan(folder, task, prompts=folder.parent / "prompts.jsonl")
    return [json.loads(line) for line in (folder.parent / "prompts.jsonl").read_text().splitlines()]


def write_hub_layout(folder, *, column):
    for number, split in enumerate(("test", "dev")):
        everything = []
        for place, subject in enumerate(SUBJECTS):
            rows = [row | ({"subject": subject} if column else {}) for row in quiz_rows(12, seed=2 * number + place)]
            write_rows(folder / subject / f"{split}-00000-of-00001.jsonl", rows)
            everything += rows
        write_rows(folder / "all" / f"{split}-00000-of-00002.jsonl", everything[::2])
        write_rows(folder / "all" / f"{split}-00001-of-00002.jsonl", everything[1::2])
    return folder


@pytest.mark.parametrize(
    ("pattern", "column"),
    [("all/{}-*.jsonl", True), ("./all/{}-*", True), ("**/all/{}*", True), ("*y/{}-*", True), ("*y/{}-*", False)],
)
def test_shards_take_their_category_from_a_column_or_else_their_folder(tmp_path, pattern, column):
    keys = {"file": pattern.format("test"), "shots_file": pattern.format("dev"), "shots": 1}
    found = prompts(write_hub_layout(tmp_path / "trial", column=column), QUIZ | keys | {"preamble": "{{ category }}\n"})
    assert len(found) == 24
    for row in found:
        place = SUBJECTS.index(row["prompt"].split()[0])
        assert f"number 0 of set {2 + place}?" in row["prompt"]
        assert row["prompt"].endswith(f"of set {place}?\nA:")


@pytest.mark.parametrize(
    ("names", "categories"),
    [
        (["all/test-00000-of-00001.parquet"], [None]),
        (["data/test-00000-of-00002-1a2b3c.parquet", "data/test-00001-of-00002-4d5e6f.parquet"], [None, None]),
        (["en/test/0000.parquet", "en/test/0001.parquet", "de/test/0000.parquet"], ["en", "en", "de"]),
        (["law-test-00000-of-00001.parquet", "art-test-00000-of-00001.parquet"], ["law", "art"]),
        (["part-00000.jsonl.gz", "shard_2.jsonl", "data-00000-of-00001.jsonl"], [None, None, None]),
        (["aime_2024.jsonl", "level_1.jsonl", "anatomy_test.csv", "2025.csv"], []),
    ],
)
def test_a_shards_name_is_no_category(names, categories):
    assert list(shard_categories(names).values()) == categories


@pytest.mark.parametrize(
    ("names", "advised"),
    [
        (["d/test.jsonl", "d/train.jsonl", "d/validation.jsonl"], "d/test.jsonl"),
        (["dev/art_dev.csv", "test/art_test.csv", "test/law_test.csv"], "test/*_test.csv"),
        (
            ["a/train-00000-of-00001.parquet", "a/validation-00000-of-00001.parquet"],
            "a/validation-00000-of-00001.parquet",
        ),
        (["x/test/0000.parquet", "x/train/0000.parquet"], "x/test/0000.parquet"),
        (["dev-v1.1.json", "train-v1.1.json"], "dev-v1.1.json"),
        (["ARC-Easy-Dev.csv", "ARC-Easy-Test.csv"], "ARC-Easy-Test.csv"),
    ],
)
def test_mixed_splits_are_refused_with_a_pattern_for_one(names, advised):
    with pytest.raises(BadInput, match="several splits") as refusal:
        require_one_split(names)
    assert repr(advised) in str(refusal.value)
    require_one_split(fnmatch.filter(names, advised))


def test_a_category_may_have_a_splits_word_in_its_name(tmp_path):
    for seed, name in enumerate(("test_prep", "train_times", "contest")):
        write_rows(tmp_path / f"trial/data/{name}.jsonl", quiz_rows(seed=seed))
    assert plan(tmp_path / "trial", QUIZ | {"file": "data"})["tasks"]["t"]["n"] == 72


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("anatomy", "several splits"),
        ("*/test-*", r"scored twice. Name only 'all/test-0000\*"),
        (".", "in its folders all,"),
    ],
)
def test_a_pattern_that_takes_in_too_much_or_too_little_is_refused(tmp_path, file, message):
    with pytest.raises(BadInput, match=message):
        plan(write_hub_layout(tmp_path / "trial", column=True), QUIZ | {"file": file})


@pytest.mark.parametrize("pattern", ["./all/test-*", "**/all/test-*", "all/**/test-*", "./top.jsonl", "**/top.jsonl"])
def test_the_hub_is_asked_for_every_file_that_a_pattern_names(tmp_path, monkeypatch, pattern):
    source = write_hub_layout(tmp_path / "hub", column=True)
    write_rows(source / "top.jsonl", quiz_rows())
    names = [path.relative_to(source).as_posix() for path in source.rglob("*.jsonl")]

    def download(repository, *, allow_patterns, **options):
        for name in huggingface_hub.utils.filter_repo_objects(names, allow_patterns=allow_patterns):
            (tmp_path / ("c" * 40) / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / ("c" * 40) / name).write_bytes((source / name).read_bytes())
        return tmp_path / ("c" * 40)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    (tmp_path / "trial").mkdir()
    assert plan(tmp_path / "trial", QUIZ | {"file": pattern, "hub": "owner/name"})["tasks"]["t"]["n"] == 24


def test_a_wide_glob_does_not_find_what_the_trial_sealed(tmp_path):
    (tmp_path / "trial/data").mkdir(parents=True)
    (tmp_path / "trial/data/quiz.json").write_text(json.dumps(quiz_rows()))
    lmtrial.lock(write_trial(tmp_path / "trial", models=AWAITED, tasks={"t": QUIZ | {"file": "**/*.json"}}))
    assert lmtrial.plan(tmp_path / "trial")["differs_from_lock"] is False


@pytest.mark.parametrize("sample", [1, 5, 25])
def test_every_row_that_is_a_shot_or_repeats_one_is_counted(tmp_path, sample):
    rows = [{"question": f"What is {n % 29} plus 2?", "answer": str(n % 29 + 2)} for n in range(30)]
    write_rows(tmp_path / "trial/sums.jsonl", rows)
    assert plan(tmp_path / "trial", SUMS | {"shots": 4, "sample": sample})["tasks"]["t"]["held_back"] == 5


@pytest.mark.parametrize(
    ("keys", "unused", "warned"),
    [
        ({}, ["the story", "about.setting", "explanation"], ["the story", "about.setting"]),
        ({"system": "{{ row['the story'] }}"}, ["about.setting", "explanation"], ["about.setting"]),
        (
            {"system": "{{ about.year }} {{ row.get('the story') }}"},
            ["about.setting", "explanation"],
            ["about.setting"],
        ),
        ({"system": "{{ about.setting }} {{ row['the story'] }}"}, ["explanation"], []),
        ({"system": "the story, and its explanation: {{ about }}"}, ["the story", "explanation"], ["the story"]),
        ({"system": "{{ row | tojson }}"}, [], []),
    ],
)
def test_the_plan_names_each_text_column_that_no_template_uses(tmp_path, cli, keys, unused, warned):
    def more(n):
        about = {"setting": f"A farm with {n} barns.", "year": 1900 + n}
        return {
            "the story": f"Ada keeps {n} bees.",
            "about": about,
            "explanation": f"It says {n} there.",
            "uid": f"x{n}",
        }

    write_rows(tmp_path / "trial/quiz.jsonl", [row | more(n) for n, row in enumerate(quiz_rows())])
    found = plan(tmp_path / "trial", QUIZ | keys)
    assert found["tasks"]["t"]["unused_columns"] == unused
    assert [name for name in unused if repr(name) in " ".join(found["warnings"])] == warned
    shown = cli("lmtrial", "plan", tmp_path / "trial").out
    assert [name for name in unused if repr(name) in shown] == unused


def test_each_file_that_gives_a_private_task_away_is_named(tmp_path):
    folder, task = tmp_path / "trial", SUMS | {"private": True, "sample": 6}
    rows = [row | {"response": "7"} for row in prompts(folder, task)]
    write_rows(folder / "answers.jsonl", [{"id": row["id"], "response": "7"} for row in rows])
    write_rows(folder / "private/log.jsonl", rows)
    (folder / "notes.md").write_text("What is this? What is 1 plus 100?")
    assert plan(folder, task)["warnings"] == []

    write_rows(folder / "answers.jsonl", rows)
    lmtrial.plan(folder, prompts=folder / "old/prompts.parquet")
    (folder / "notes.md").write_text("A hard one: What is 11\nplus 1?")
    for step in (lmtrial.plan, lmtrial.lock):
        (warning,) = step(folder)["warnings"]
        assert "is also in answers.jsonl, notes.md, old/prompts.parquet. " in warning


@pytest.mark.parametrize(
    "stems", [["Which is funny?"], ["Which edit of rain 1 is funny?", "Say: Which edit of rain 1 is funny?"]]
)
def test_the_table_of_prompts_imports_though_questions_have_the_same_text(tmp_path, stems):
    rows = [
        {"input": f"{stems[n % len(stems)]}\nOptions:\n(A) ruin {n}\n(B) rain {n % 3}", "target": f"({'AB'[n % 2]})"}
        for n in range(12)
    ]
    folder, task = tmp_path / "trial", {"file": "names.jsonl", "prompt": "{{ stem }}\nAnswer:", "metric": "total"}
    write_rows(folder / "names.jsonl", rows)
    answered = [
        row | {"log_likelihoods": [-50, -1 - n] if n % 2 else [-1 - n, -50]}
        for n, row in enumerate(prompts(folder, task))
    ]
    write_rows(folder / "answers.jsonl", answered[::-1])
    assert lmtrial.run(folder)["cells"]["m/t"]["right"] == 12


def test_options_that_every_row_shares_make_a_choice_task(tmp_path):
    write_rows(tmp_path / "trial/facts.jsonl", [{"claim": f"{n} is odd.", "label": n % 2} for n in range(6)])
    task = {"file": "facts.jsonl", "prompt": "{{ claim }} True?", "fixed_options": ["no", "yes"], "metric": "total"}
    rows = prompts(tmp_path / "trial", task)
    assert {tuple(row["choices"]) for row in rows} == {(" no", " yes")}
    answers = [
        {"id": row["id"], "log_likelihoods": [-2, -1] if n in (1, 3) else [-1, -2]} for n, row in enumerate(rows)
    ]
    write_rows(tmp_path / "trial/answers.jsonl", answers)
    assert lmtrial.run(tmp_path / "trial")["cells"]["m/t"]["right"] == 5
