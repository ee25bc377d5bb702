"""What commit 42aa7ca sealed still verifies, replays, reports, exports, finishes and can be amended.

The samples are never regenerated. These tests use only what users have: the command, and `lmtrial.__all__`. Later code
may add fields, rows and columns, and may never change or lose one.
"""

import contextlib
import csv
import json
import shutil
import tomllib

import pyarrow.parquet
import pytest
import tomli_w

import lmtrial
from custody import BadInput, CheckFailed

from .sealed import PORT, URL, prompt_of, recorded_server, unpack

WITH_MODELS = {
    "rules": "every answer rule and finish, served with and without chat, and imported from a table",
    "history": "a pilot, a note, two amendments, first verdicts, earlier cells, and withdrawn claims",
    "local": "every metric and control, shots, and surface-controlled claims",
    "decoded": "local generation, a chat template, and constrained JSON with and without spaces",
    "half_precision": "bfloat16 and float16",
    "private": "a private choice task and a private generation task",
}
IMPORTED = {
    "clusters": "clusters with a large design effect, the surface control, and a tie",
    "lm_eval": "lm-eval's samples of both kinds, and a task that is a folder",
    "inspect": "inspect's logs in both formats, one of which came after the lock",
    "exploratory": "two runs and no lock",
}
# Their marks or intervals are known to be wrong. They must still verify by the rules that they ran under.
FAULTY = {
    "misread_numbers": "lost signs and thousands, and the tail of a fraction or a power",
    "misread_targets": "targets such as 25 m^2 and a date",
    "list_target": "a list, read as its text",
    "loose_regex": "([A-D]) reads 'Answer: C' as A",
    "duplicates": "each question twice, counted as independent",
    "equal_clusters": "an interval that narrows with one discordant answer",
    "key_first": "perfect answers to a key-first file (these marks are right)",
    "key_first_reseeded": "the same answers under another seed",
    "shuffled_log": "an inspect log with shuffled choices, from a model that is always right",
    "mixed_splits": "three splits scored together, with the shards' names as categories",
    "permuted_shot": "a shot that is one of the questions, with its options in another order",
}
# Their statuses are known to say too much. They must still verify too.
MISJUDGED = {
    "renamed_claim": "a contradicted claim, renamed, then eased and moved to fresh questions",
    "reworded_pilot": "a pilot, then a lock of the same questions with a new column and another prompt",
    "model_alias": "a pilot of big-1, then a lock of big-1:latest",
    "renamed_answers": "imported answers, renamed after a run, under an eased claim",
}
COMPLETE = [*WITH_MODELS, *IMPORTED, *FAULTY, *MISJUDGED]
FINISHED = [*COMPLETE, "private_as_shared"]  # that one has neither its data nor private/
# The parts that each has sealed, and those that it lacks.
UNFINISHED = {"stopped_local": (3, 2), "stopped_served": (1, 2), "never_ran": (0, 2), "awaiting": (1, 1)}
# An amendment of these is refused until their `target` is replaced: the refusal's advice, and a key that follows it.
ADVISED = {
    "misread_targets": ("cut it out in `target`", "target", "{{ answer | select('in', '0123456789') | first }}"),
    "list_target": ('write targets = "answer"', "targets", "answer"),
}
FIGURES = ("of", "over", "test", "margin", "n", "estimate", "low", "high", "p", "verdict", "pairs")


def cases(names, *quick):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in names]


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    """Shared by all tests, so none may change it."""
    return unpack(tmp_path_factory.mktemp("sealed"))


@pytest.fixture
def folder(sealed, name, tmp_path):
    shutil.copytree(sealed / "models", tmp_path / "models")
    return shutil.copytree(sealed / name, tmp_path / name)


@pytest.fixture
def given(sealed, name):
    return json.loads((sealed / f"given/{name}.json").read_text())


@pytest.fixture
def replies(sealed):
    return json.loads((sealed / "replies.json").read_text())


@pytest.fixture
def requests(folder, replies):
    """Those that reach the address that the trial names."""
    with recorded_server(replies, PORT if is_served(folder) else 0) as server:
        yield server.requests


def is_served(folder):
    return URL in (folder / "trial.toml").read_text()


def differences(old, new, at=""):
    """Each value of `old` that `new` has changed or lost."""
    if isinstance(old, dict) and isinstance(new, dict):
        lost = [f"{at}.{key} is lost" for key in old if key not in new]
        pairs = [(value, new[key], f"{at}.{key}") for key, value in old.items() if key in new]
        return lost + [each for pair in pairs for each in differences(*pair)]
    if isinstance(old, list) and isinstance(new, list | tuple) and len(old) == len(new):
        return differences(dict(enumerate(old)), dict(enumerate(new)), at)
    same = abs(old - new) <= 2e-6 if type(old) is type(new) is float else type(old) is type(new) and old == new
    return [] if same else [f"{at} was {old!r}, and is {new!r}"]


def csv_rows(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def table_cells(path):
    """Each cell of a Markdown file's tables, with its heading, its row's name and its column's name."""
    found, heading, columns = set(), None, None
    for line in path.read_text(encoding="utf-8").splitlines():
        cells = [cell.strip() for cell in line[1:-1].split("|")]
        if not line.startswith("|"):
            heading, columns = line if line.startswith("#") else heading, None
        elif columns is None:
            columns = cells
        elif not cells[0].startswith("---"):
            found |= {(heading, cells[0], column, cell) for column, cell in zip(columns, cells, strict=True)}
    return found


def files_of(folder, *places):
    paths = (path for place in places for path in (folder / place).rglob("*"))
    return {path.relative_to(folder): path.read_bytes() for path in paths if path.is_file()}


def figures(claim):
    return {key: claim[key] for key in FIGURES}


@contextlib.contextmanager
def edited(folder):
    trial = tomllib.loads((folder / "trial.toml").read_text())
    yield trial
    (folder / "trial.toml").write_text(tomli_w.dumps(trial))


def put_the_options_in_order(name, folder):
    """Two samples are now refused, and this is what each refusal advises."""
    if name in ("shuffled_log", "permuted_shot"):
        with pytest.raises(BadInput, match=r"in the logged order|Take it out of one file"):
            lmtrial.amend(folder, why="As it is.")
    if name == "shuffled_log":
        samples = json.loads((folder / "log.json").read_text())["samples"]
        rows = ({"question": each["input"], "choices": each["choices"], "answer": each["target"]} for each in samples)
        (folder / "quiz.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    if name == "permuted_shot":
        (folder / "shots.jsonl").write_text((folder / "shots.jsonl").read_text().replace("shelf 0", "the attic"))


def test_every_sample_is_tested(sealed):
    assert {path.parent.name for path in sealed.glob("*/trial.toml")} == {*FINISHED, *UNFINISHED}


@pytest.mark.parametrize("name", FINISHED)
def test_it_verifies_and_gives_all_that_it_gave(sealed, name, given, cli):
    outcome = cli("lmtrial", "verify", sealed / name, "--json")
    assert outcome.code == 0, outcome.err
    found = outcome.json
    prose = {"notes": found["notes"], "cannot_see": found["cannot_see"]}
    assert differences(given | prose, found) == []
    assert len(found["notes"]) >= len(given["notes"])
    if name not in FAULTY | MISJUDGED:
        assert [note for note in found["notes"] if "reads them otherwise" in note] == []


@pytest.mark.parametrize("name", ["history"])
def test_each_digest_that_was_published_is_known(sealed, name, given):
    fixed = [event for event in given["events"] if event["kind"] in ("lock", "amendment")]
    digests = [*(event["sha256"] for event in fixed), given["sha256"]]
    kinds = [lmtrial.verify(sealed / name, sha256=digest)["digest_of"]["kind"] for digest in digests]
    assert kinds == ["lock", "amendment", "amendment", "result"]


@pytest.mark.parametrize("name", cases(FINISHED, "rules", "history", "local", "clusters", "private_as_shared"))
def test_it_exports_the_same_rows_and_tables(sealed, name, tmp_path):
    for suffix in ("csv", "md"):
        lmtrial.export(sealed / name, out=tmp_path / f"fresh.{suffix}")
    assert differences(csv_rows(sealed / f"given/{name}.csv"), csv_rows(tmp_path / "fresh.csv")) == []
    old = table_cells(sealed / f"given/{name}.md")
    assert len(old) > 10
    assert sorted(old - table_cells(tmp_path / "fresh.md")) == []


@pytest.mark.parametrize("name", cases(FINISHED, "history"))
def test_it_gives_a_page_and_the_other_exports(sealed, name, given, folder, tmp_path):
    before = files_of(folder, ".")
    assert lmtrial.report(folder, out=tmp_path / "fresh.html")["sealed_page"] == "intact"
    for suffix in ("tex", "svg", "parquet"):
        lmtrial.export(folder, out=tmp_path / f"fresh.{suffix}")
    for suffix in ("html", "tex", "svg"):
        text = (tmp_path / f"fresh.{suffix}").read_text(encoding="utf-8").replace("\\_", "_")
        for claim, decided in given["claims"].items():
            assert (claim in text, decided["verdict"] in text) == (True, True), (suffix, claim)
    rows = pyarrow.parquet.read_table(tmp_path / "fresh.parquet").to_pylist()
    assert [(row["id"], row["correct"]) for row in rows] == [
        (row["id"], row["correct"] == "1") for row in csv_rows(sealed / f"given/{name}.csv")
    ]
    assert files_of(folder, ".") == before


@pytest.mark.parametrize("name", cases([*WITH_MODELS, "clusters"], "rules"))
def test_it_replays(sealed, name, given, replies):
    """In half precision, another processor does not give the same bits."""
    tolerance = 0.25 if name == "half_precision" else None
    with recorded_server(replies) as server:
        moved = {URL: server.url} if is_served(sealed / name) else None
        found = lmtrial.verify(sealed / name, replay=True, device="cpu", moved=moved, tolerance=tolerance)["replay"]
    asked = {key: cell for key, cell in given["cells"].items() if cell["source"] in ("local", "served")}
    assert {key: again["rows"] for key, again in found.items()} == {key: cell["n"] for key, cell in asked.items()}
    served = [key for key, cell in asked.items() if cell["source"] == "served"]
    assert len(server.requests) == sum(asked[key]["n"] for key in served)
    assert [key for key in served if found[key]["differing"]] == []


@pytest.mark.parametrize("name", ["private_as_shared"])
def test_a_private_trial_does_not_replay_without_its_data(sealed, name):
    with pytest.raises(BadInput, match="replay needs"):
        lmtrial.verify(sealed / name, replay=True)


@pytest.mark.parametrize("name", cases(COMPLETE, "history", "exploratory"))
def test_a_finished_one_runs_nothing_again(name, given, folder, requests):
    before = files_of(folder, "parts")
    result = lmtrial.run(folder, device="cpu")
    assert (files_of(folder, "parts"), requests) == (before, [])
    if given["standing"] == "locked":
        assert result["sha256"] == given["sha256"]
    else:
        assert differences(given["cells"], result["cells"]) == []


@pytest.mark.parametrize("name", cases(UNFINISHED, "stopped_served", "never_ran", "awaiting"))
def test_an_unfinished_one_finishes_without_running_its_sealed_parts_again(
    sealed, name, given, folder, requests, tmp_path
):
    with pytest.raises(CheckFailed, match=given["lock_sha256"]):
        lmtrial.verify(folder)
    kept, parts = files_of(folder, "parts", "runs", "lock", "plans", "questions"), files_of(folder, "parts")
    if name == "awaiting":
        shutil.copytree(sealed / "inspect/late", folder / "late")
    plan = lmtrial.plan(folder)
    assert (len(parts), sum(cell["parts_to_run"] for cell in plan["cells"].values())) == UNFINISHED[name]
    if plan["differs_from_lock"]:
        lmtrial.amend(folder, why="A later version finishes it.")

    # A shard says how many parts it ran, and the plain run only joins them.
    share = lmtrial.run(folder, device="cpu", shard="0/1")
    assert (share["parts_run"], share["parts_missing"]) == (UNFINISHED[name][1], 0)
    found = lmtrial.verify(folder, sha256=lmtrial.run(folder, device="cpu")["sha256"])

    assert kept.items() <= files_of(folder, ".").items()
    assert len(files_of(folder, "parts")) == sum(UNFINISHED[name])
    # Of the twelve questions of stopped_served, four are in a part and two more are in its journal.
    numbers = {"stopped_served": range(6, 12), "never_ran": range(10)}.get(name, ())
    assert sorted(map(prompt_of, requests)) == [f"Q: What is {n + 10} plus {n + 3}?\nA:" for n in numbers]
    assert files_of(folder, "journal") == {}
    for key, cell in given["cells"].items():
        about = found["cells"][key]["about"] if cell["source"] == "local" else cell["about"]  # it names the processor
        assert differences(cell | {"about": about}, found["cells"][key], key) == []
    for key, claim in given["claims"].items():
        assert differences(figures(claim), found["claims"][key], key) == []
        saw_questions = bool(parts) and plan["differs_from_lock"]
        assert found["claims"][key]["status"] == ("amended" if saw_questions else claim["status"])
    assert found["lock_sha256"] == given["lock_sha256"]


@pytest.mark.parametrize("name", cases([name for name in COMPLETE if name != "exploratory"], "history", "duplicates"))
def test_it_can_be_amended_and_keeps_its_first_verdicts(name, given, folder, requests):
    kept = files_of(folder, "parts", "runs", "lock", "plans", "questions", "results")
    with edited(folder) as trial:
        eased, claim = next(iter(trial["claims"].items()))
        claim |= {"test": "equivalent", "margin": 0.99}
        trial["claims"]["afterwards"] = {"of": claim["of"], "over": 0.01}
    if name in ADVISED:
        advice, key, value = ADVISED[name]
        with pytest.raises(BadInput, match=advice):
            lmtrial.amend(folder, why="Its targets are still misread.")
        with edited(folder) as trial:
            del trial["tasks"]["lines"]["target"]
            trial["tasks"]["lines"][key] = value
    put_the_options_in_order(name, folder)
    lmtrial.amend(folder, why="One claim is eased, and one is added.")
    found = lmtrial.verify(folder, sha256=lmtrial.run(folder, device="cpu")["sha256"])

    assert kept.items() <= files_of(folder, ".").items()
    assert requests == []
    if name not in FAULTY:
        assert files_of(folder, "parts").keys() <= kept.keys()
    assert lmtrial.verify(folder, sha256=given["sha256"])["digest_of"]["kind"] == "earlier_result"
    assert differences(given["events"], found["events"][: len(given["events"])]) == []
    assert [found["claims"][key]["status"] for key in (eased, "afterwards")] == ["amended", "amended"]
    assert (found["claims"][eased]["margin"], bool(found["claims"][eased]["first"])) == (0.99, True)
    for key, old in () if name in MISJUDGED else given["claims"].items():  # those have an earlier verdict to find
        new = found["claims"][key]
        assert differences(figures(old["first"] or old), new["first"] or new, key) == []
        assert (new["status"] == "withdrawn") == (old["status"] == "withdrawn")
        assert key == eased or new["m"] == old["m"]
    if name in ("key_first_reseeded", "shuffled_log"):  # the model was always right, and its old parts are not used
        assert [cell["accuracy"] for cell in found["cells"].values()] == [1]


@pytest.mark.parametrize("name", ["exploratory"])
def test_an_exploratory_one_can_be_locked_and_its_runs_count(name, given, folder):
    lmtrial.lock(folder)
    claim = lmtrial.verify(folder, sha256=lmtrial.run(folder)["sha256"])["claims"]["adds"]
    assert (claim["status"], claim["seen_in"], claim["first"]["n"]) == ("amended", [1, 2], 6)
    assert differences(figures(given["claims"]["adds"]), claim) == []


@pytest.mark.parametrize("name", ["mixed_splits"])
def test_a_task_keeps_the_reading_that_it_was_locked_with_and_is_warned_of(name, folder):
    warnings = " ".join(lmtrial.plan(folder)["warnings"])
    assert ("several splits" in warnings, "names of shards" in warnings) == (True, True)
