"""A design of suites, subsets, seeds or prompts that would mislead is refused, warned of or left with no verdict."""

import pytest
from editing import edit_trial

import lmtrial
from custody import BadInput

from .tables import claim, grouped_trial, questions, scores_of, write_table
from .trials import knowing, quiz_rows, write_trial


@pytest.fixture
def grouped(tmp_path):
    return grouped_trial(tmp_path / "t")


REFUSED = [
    ({"suites.core.tasks": ["a", "hard"]}, "neither paired nor independent"),
    ({"suites.core.tasks": ["a", "a"]}, "lists a 2 times"),
    ({"suites.core.tasks": ["a", "core"]}, "holds itself"),
    ({"suites.core.tasks": ["s1", "s2"]}, "Models go in `models`"),
    ({"suites.a": {"tasks": ["b"]}}, r"\[tasks.a\] has the same name"),
    ({"subsets.hard.where": "level == '2'"}, "none of the 30 questions"),
    ({"subsets.hard.where": "flag"}, "must be true or false"),
    ({"subsets.hard.where": "levle == 2"}, "'levle' is undefined"),
    ({"subsets.hard.where": "{{ level == 2 }}"}, "no braces"),
    ({"subsets.hard.where": "answer < 6", "suites.core.tasks": ["hard", "b"]}, "hard has 5 questions"),
    ({"claims.subset.over": "base/a"}, "leaves out the other's questions"),
    (
        {
            "tasks.a.cluster": "{{ passage }}",
            "subsets.easy": {"task": "a", "where": "level == 0"},
            "claims.subset.over": "s1/easy",
        },
        "share 10 of their clusters",
    ),
    ({"replicates.ours.models": ["s1", "s2"]}, r"make it \[suites.ours\]"),
    ({"models.s2.answers": {task: f"s1/{task}.jsonl" for task in "abc"}}, "s1 and s2 have the same answers"),
    ({"claims.seeds.over": "s1/c"}, "s1 is one of a set of replicates"),
    ({"replicates.ways": {"tasks": ["a", "b", "c"]}}, "must be on the same questions"),
    ({"replicates.ways": {"tasks": ["a", "b", "c"]}, "claims.seeds.of": "ours/ways"}, "one claim takes one kind"),
    ({"claims.suite.of": "s1/a-base/a"}, "with a space on each side"),
    ({"claims.suite.over": 60}, "runs from 0 to 1"),
    ({"claims.suite.margin": 5}, "five points are 0.05"),
    ({"claims.suite.measure": "pass@4"}, "`repeats` of at least 4"),
    ({"claims.suite.measure": "pass"}, "pass@K"),
    ({"claims.suite.measure": "tokens"}, "`tokens`"),
    ({"claims.suite.scope": "these_questions"}, "`repeats` of at least 8"),
    ({"claims.subset.every": True}, "`every` needs a suite"),
    ({"claims.seeds.measure": "flips", "claims.seeds.margin": 0.1}, "name one member"),
    ({"claims.suite": claim("s1/a", "s1/b", measure="flips", test="less", margin=0.1)}, "on the same questions"),
    ({"suites.one": {"tasks": ["b"]}, "claims.suite": claim("s1/one", "s1/b")}, "they cancel"),
]


@pytest.mark.parametrize(("keys", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_a_design_that_would_mislead_is_refused(grouped, keys, message):
    def change(fields):
        for key, value in keys.items():
            *path, last = key.split(".")
            table = fields
            for step in path:
                table = table[step]
            table[last] = value

    edit_trial(grouped, change)
    with pytest.raises(BadInput, match=message):
        lmtrial.plan(grouped)


def test_the_advice_for_two_seeds_works(grouped):
    edit_trial(
        grouped,
        lambda fields: fields["suites"].update(ours=fields.pop("replicates")["ours"] | {"models": ["s1", "s2"]}),
    )
    result = lmtrial.run(grouped)
    cells = result["cells"]
    expected = (cells["s1/c"]["score"] + cells["s2/c"]["score"]) / 2 - cells["base/c"]["score"]
    assert result["claims"]["seeds"]["estimate"] == pytest.approx(expected, abs=2e-6)
    assert result["claims"]["seeds"]["drawn"] is None


def test_a_copy_of_a_seeds_answers_in_another_order_is_refused(grouped):
    for task in "abc":
        lines = (grouped / f"s1/{task}.jsonl").read_text().splitlines(keepends=True)
        (grouped / f"s3/{task}.jsonl").write_text("".join(reversed(lines)))
    with pytest.raises(BadInput, match="s1 and s3 have the same answers"):
        lmtrial.run(grouped)


@pytest.mark.parametrize(("shared", "refused"), [(2, False), (15, True)])
def test_other_files_may_share_a_few_questions(tmp_path, shared, refused):
    files = {"b": questions("a", shared) + questions("b", 20)[shared:]}
    scores = scores_of(["m"], {"a": 20, "b": 20})
    folder = write_table(tmp_path / "t", scores, files=files, suites={"core": {"tasks": ["a", "b"]}})
    if refused:
        with pytest.raises(BadInput, match="share 15 of their 20 and 20"):
            lmtrial.plan(folder)
    else:
        assert any("a and b share 2" in warning for warning in lmtrial.plan(folder)["warnings"])


@pytest.mark.slow
def test_one_checkpoint_that_was_saved_twice_gives_no_verdict(tmp_path):
    claims, seeds = {"main": claim("ours/quiz", "chance")}, ["s1", "s2", "s3"]
    folder = write_trial(tmp_path / "t", models=seeds, claims=claims, replicates={"ours": {"models": seeds}})
    engine = knowing(quiz_rows(), s1=lambda n: n % 4, s2=lambda n: n % 5, s3=lambda n: n % 4)
    found = engine.run(folder)["claims"]["main"]
    assert (found["verdict"], found["lacks"], found["lacking_cell"]) == (None, "distinct_seeds", "s3/quiz")
    assert "s1 and s3, which are replicates in ours" in (folder / "report.html").read_text()
    edit_trial(folder, lambda fields: fields["models"].update(s3=fields["models"]["s1"]))
    with pytest.raises(BadInput, match="s1 and s3 have the same weights"):
        lmtrial.plan(folder)


def test_prompts_that_are_the_same_are_refused(tmp_path):
    tasks = {name: {"file": "p.jsonl"} for name in ("p1", "p2", "p3")}
    scores = scores_of(["m"], dict.fromkeys(tasks, 12))
    with pytest.raises(BadInput, match="p1 and p2 have the same prompts"):
        lmtrial.plan(write_table(tmp_path / "t", scores, tasks=tasks, replicates={"ways": {"tasks": list(tasks)}}))


def test_clusters_that_two_files_share_draw_a_warning(tmp_path):
    files = {name: questions(name, 24, passage=lambda n: f"p{n // 2}") for name in ("english", "french")}
    tasks = {name: {"cluster": "{{ passage }}"} for name in files}
    folder = write_table(
        tmp_path / "t",
        scores_of(["m"], dict.fromkeys(files, 24)),
        files=files,
        tasks=tasks,
        suites={"both": {"tasks": list(files)}},
    )
    assert any("12 of their clusters have the same names" in each for each in lmtrial.plan(folder)["warnings"])


def test_a_pair_whose_tasks_cluster_differently_draws_a_warning_if_it_takes_the_finer(tmp_path):
    tasks = {
        name: {"file": "q.jsonl", "cluster": f"{{{{ answer // {size} }}}}"}
        for name, size in (("fine", 2), ("coarse", 4))
    }
    claims = {"narrow": claim("m/fine", "m/coarse"), "sound": claim("m/coarse", "m/fine")}
    folder = write_table(tmp_path / "t", scores_of(["m"], dict.fromkeys(tasks, 48)), tasks=tasks, claims=claims)
    (warning,) = (each for each in lmtrial.plan(folder)["warnings"] if "same `cluster`" in each)
    assert warning.startswith("[claims.narrow]: its interval takes the clusters of fine")
