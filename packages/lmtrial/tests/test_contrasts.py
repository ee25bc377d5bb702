"""Claims over suites, subsets, seeds and prompts, through whole trials."""

import runpy
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest
import tomli_w
from scipy import stats

import lmtrial
from custody import BadInput, CheckFailed
from lmtrial.stats.general import SumOfParts
from lmtrial.stats.parts import mean_part

from .tables import drawn, questions, write_table
from .trials import Scripted, knowing, quiz_rows, rows_of, write_rows, write_trial

PAIR = (-1, 1)
SIZES = {"a": 20, "b": 40, "c": 60}
KINDS = ("x", "y", "y", "z")


@pytest.fixture(scope="module")
def reference(shared_data):
    return SimpleNamespace(**runpy.run_path(str(shared_data.parent / "spec" / "contrasts.py")))


def claim(of, over, **more):
    return {"of": of, "over": over, **more}


def figures(found):
    return pytest.approx([found.get("estimate", found.get("score")), found["low"], found["high"]], abs=2e-6)


def interval(reference, parts, m=1):
    return [float(each) for each in reference.interval(parts, 0.05 / m)]


def edit(folder, change):
    fields = tomllib.loads((folder / "trial.toml").read_text())
    change(fields)
    (folder / "trial.toml").write_text(tomli_w.dumps(fields))


def scores_of(models, sizes):
    return {
        model: {task: drawn([at, n, place], n, 0.7 - 0.05 * at) for place, (task, n) in enumerate(sizes.items())}
        for at, model in enumerate(models)
    }


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    """Two models on three tasks, of which the last has categories and levels."""
    scores = scores_of(["large", "small"], SIZES)
    claims = {
        "main": claim("large/core", "small/core"),
        "sized": claim("large/sized", "small/sized"),
        "by_kind": claim("large/kinds", "small/kinds"),
        "nested": claim("large/nested", 0.5),
        "more_on_hard": claim("large/hard - small/hard", "large/easy - small/easy"),
        "other_questions": claim("large/a", "large/b"),
        "flips": claim("large/core", "small/core", measure="flips", test="less", margin=0.8),
        "each": claim("large/core", "small/core", every=True, margin=-0.6),
    }
    folder = write_table(
        tmp_path_factory.mktemp("paper") / "trial",
        scores,
        files={"c": questions("c", 60, category=lambda n: KINDS[n % 4], level=lambda n: n % 3)},
        suites={
            "core": {"tasks": ["a", "b", "c"]},
            "sized": {"tasks": ["a", "b", "c"], "average": "questions"},
            "kinds": {"tasks": ["c"], "average": "categories"},
            "nested": {"tasks": ["a", "kinds"]},
        },
        subsets={"hard": {"task": "c", "where": "level == 2"}, "easy": {"task": "c", "where": "level < 2"}},
        claims=claims,
    )
    lmtrial.lock(folder)
    return SimpleNamespace(folder=folder, scores=scores, result=lmtrial.run(folder), m=len(claims))


def test_each_kind_of_average_has_the_reference_interval(paper, reference):
    large, small = paper.scores.values()
    gaps, kinds, hard = (
        {task: large[task] - small[task] for task in SIZES},
        np.resize(KINDS, 60),
        np.arange(60) % 3 == 2,
    )

    def part(values, weight, bounds=PAIR):
        return reference.scaled(reference.mean(values, bounds), weight)

    expected = {
        "main": [part(gaps[task], 1 / 3) for task in SIZES],
        "sized": [part(gaps[task], n / 120) for task, n in SIZES.items()],
        "by_kind": [part(gaps["c"][kinds == kind], 1 / 3) for kind in "xyz"],
        "nested": [part(large["a"] - 0.5, 1 / 2, (-0.5, 0.5))]
        + [part(large["c"][kinds == kind] - 0.5, 1 / 6, (-0.5, 0.5)) for kind in "xyz"],
        "more_on_hard": [part(gaps["c"][hard], 1), part(gaps["c"][~hard], -1)],
        "other_questions": [part(large["a"], 1, (0, 1)), part(large["b"], -1, (0, 1))],
        "flips": [part(abs(gaps[task]), 1 / 3, (0, 1)) for task in SIZES],
    }
    for name, parts in expected.items():
        found = paper.result["claims"][name]
        assert interval(reference, parts, paper.m) == figures(found), name
        assert (found["status"], found["interval"]) == ("declared", "general@1")
    cells = paper.result["cells"]
    assert interval(reference, [part(large[task], 1 / 3, (0, 1)) for task in SIZES]) == figures(cells["large/core"])
    assert cells["large/core"]["accuracy"] == cells["large/core"]["score"]
    assert cells["large/a"]["se"] == pytest.approx(stats.sem(large["a"]), abs=1e-6)
    wilson = stats.binomtest(int(large["c"][hard].sum()), 20).proportion_ci(method="wilson")
    assert [large["c"][hard].mean(), *wilson] == figures(cells["large/hard"])
    assert lmtrial.verify(paper.folder)["claims"] == paper.result["claims"]


def test_every_shows_its_weakest_member(paper):
    found = paper.result["claims"]["each"]
    assert list(found["members"]) == ["a", "b", "c"]
    assert found["p"] == max(member["p"] for member in found["members"].values()) == found["members"]["a"]["p"]
    assert (found["weakest"], found["low"]) == ("a", found["members"]["a"]["low"])


def test_the_main_table_comes_first_and_each_claim_is_one_sentence(paper, tmp_path):
    for name in ("tables.md", "tables.tex"):
        lmtrial.export(paper.folder, out=tmp_path / name)
    text, tex = (tmp_path / "tables.md").read_text(), (tmp_path / "tables.tex").read_text()
    table = text.split("\n## ")[1].splitlines()
    assert (table[0], table[2]) == (
        "Main results",
        "| Model | a | b | c | hard | easy | core | sized | kinds | nested |",
    )
    assert table[4].startswith("| large (imported) |")
    assert f"| {paper.result['cells']['large/core']['score']:.1%}" in table[4]
    assert tex.index(r"\caption{Main results}") == tex.index(r"\caption")
    page = (paper.folder / "report.html").read_text()
    assert page.index("Main results") < page.index("Accuracy on a")
    for sentence in [
        "On core, large (imported) scores above small (imported).",
        "The lead of large (imported) over small (imported) on hard is above that on easy.",
        "On core, large (imported) and small (imported) differ on less than 80% of the questions.",
        "On each member of core, large (imported) scores less than 60 points below small (imported), if below at all.",
        "covers other questions of the same kind, and no other tasks",
    ]:
        assert sentence in text
        assert sentence in page


@pytest.mark.parametrize(
    ("lost", "verdict"), [(0, "supported"), (30, "inconclusive"), (41, "inconclusive"), (45, "contradicted")]
)
def test_every_needs_each_member_and_is_contradicted_only_at_the_corrected_level(tmp_path, lost, verdict):
    """Of 60 discordant pairs, 41 lost have a two-sided p of 0.0045, which is between 0.01 and 0.01 / 3."""
    first = {"a": np.ones(60), "b": np.ones(60), "c": (np.arange(60) >= lost) * 1.0}
    scores = {"new": first, "old": {task: 1 - own for task, own in first.items()}}
    claims = {"each": claim("new/core", "old/core", every=True)}
    folder = write_table(tmp_path / "t", scores, suites={"core": {"tasks": list(first)}}, claims=claims, alpha=0.01)
    found = lmtrial.run(folder)["claims"]["each"]
    assert (found["verdict"], found["high"] < 0) == (verdict, lost > 40)
    assert found["weakest"] == "c" or not lost


def seeded_trial(folder, n, **more):
    order = np.random.default_rng(0).random(n)
    levels = {"o1": 0.7, "o2": 0.55, "o3": 0.62, "b1": 0.6, "b2": 0.52, "b3": 0.58}
    scores = {model: {"a": (order < level) * 1.0} for model, level in levels.items()}
    replicates = {"ours": {"models": ["o1", "o2", "o3"]}, "base": {"models": ["b1", "b2", "b3"]}}
    keys = {"replicates": replicates, "claims": {"main": claim("ours/a", "base/a")}}
    return write_table(folder, scores, **keys | more), np.array([own["a"] for own in scores.values()])


def test_seeds_whose_gap_is_within_their_spread_are_inconclusive(tmp_path, reference):
    folder, scores = seeded_trial(tmp_path / "t", 200)
    result = lmtrial.run(folder)
    found = result["claims"]["main"]
    assert interval(reference, reference.replicated([scores[:3]], [scores[3:]], PAIR)) == figures(found)
    assert (found["verdict"], found["drawn"], found["replicates"]) == ("inconclusive", "models", [3, 3])
    assert result["cells"]["ours/a"]["spread"] == pytest.approx(scores[:3].mean(axis=1).std(ddof=1), abs=1e-6)
    assert "other seeds" in (folder / "report.html").read_text()


def test_prompts_on_both_sides_are_paired_by_content_in_any_order(tmp_path, reference):
    scores = scores_of(["new", "old"], {"p1": 30, "p2": 30, "p3": 30})
    rows = questions("p", 30)
    tasks = {name: {"file": "p.jsonl", "prompt": f"{name}: {{{{ question }}}}"} for name in scores["new"]}
    tasks["p3"]["file"] = "reversed.jsonl"
    folder = write_table(
        tmp_path / "t",
        scores,
        tasks=tasks,
        files={"p": rows, "reversed": rows[::-1]},
        replicates={"formats": {"tasks": list(tasks)}},
        suites={"these": {"tasks": list(tasks)}},
        claims={"drawn": claim("new/formats", "old/formats"), "fixed": claim("new/these", "old/these")},
    )
    gaps = np.array(list(scores["new"].values())) - list(scores["old"].values())
    found = lmtrial.run(folder)["claims"]
    assert interval(reference, reference.replicated([gaps], None, PAIR), 2) == figures(found["drawn"])
    assert interval(reference, [reference.mean(gaps.mean(axis=0), PAIR)], 2) == figures(found["fixed"])
    assert found["fixed"]["n"] == 30


def test_repeats_count_once_and_each_measure_has_its_value(tmp_path, reference):
    new, old = drawn(1, 30, 0.6, 8), drawn(2, 30, 0.45, 8)
    claims = {
        "usual": claim("new/a", "old/a"),
        "fixed": claim("new/a", "old/a", scope="these_questions"),
        "passes": claim("new/a", "old/a", measure="pass@2"),
        "votes": claim("new/a", 0.5, measure="majority"),
        "same": claim("new/a", "twin/a", test="equivalent", margin=0.05),
    }
    folder = write_table(tmp_path / "t", {"new": {"a": new}, "old": {"a": old}, "twin": {"a": new}}, claims=claims)
    outlook = lmtrial.plan(folder)["claims"]["usual"]
    assert outlook["other_scope"]["detectable"] < outlook["detectable"]
    found = lmtrial.run(folder)["claims"]

    def passes(scores):
        wrong = 8 - scores.sum(axis=1)
        return 1 - wrong * (wrong - 1) / 56

    expected = {
        "usual": [reference.mean((new - old).mean(axis=1), PAIR)],
        "fixed": reference.fixed_questions(new, old),
        "passes": [reference.mean(passes(new) - passes(old), PAIR)],
        "votes": [reference.mean(np.sign(new.sum(axis=1) - 4) / 2, (-0.5, 0.5))],
    }
    for name, parts in expected.items():
        assert (interval(reference, parts, 5), found[name]["n"]) == (figures(found[name]), 30), name
    assert found["same"]["verdict"] == "inconclusive"
    assert "does not reach other questions" in (folder / "report.html").read_text()


def test_clusters_take_the_general_interval(tmp_path, reference):
    same, labels = drawn(0, 200), np.arange(200) // 10
    other = np.concatenate([1 - same[:1], same[1:]])
    folder = write_table(
        tmp_path / "t",
        {"new": {"a": same}, "old": {"a": other}},
        tasks={"a": {"cluster": "{{ passage }}"}},
        files={"a": questions("a", 200, passage=lambda n: n // 10)},
        claims={"same": claim("new/a", "old/a", test="equivalent", margin=0.05)},
    )
    assert any("count as 20" in warning for warning in lmtrial.plan(folder)["warnings"])
    found = lmtrial.run(folder)["claims"]["same"]
    assert interval(reference, [reference.mean(same - other, PAIR, labels)]) == figures(found)
    assert found["verdict"] == "inconclusive"


@pytest.fixture
def grouped(tmp_path):
    """A trial with one claim on each kind of group."""
    scores = scores_of(["s1", "s2", "s3", "s4", "base"], {"a": 30, "b": 12, "c": 12})
    return write_table(
        tmp_path / "t",
        scores,
        files={"a": questions("a", 30, level=lambda n: n % 3, flag=lambda n: "false", passage=lambda n: n // 3)},
        suites={"core": {"tasks": ["a", "b"]}},
        subsets={"hard": {"task": "a", "where": "level == 2"}},
        replicates={"ours": {"models": ["s1", "s2", "s3"]}},
        claims={
            "suite": claim("s1/core", "base/core"),
            "subset": claim("s1/hard", "base/hard"),
            "seeds": claim("ours/c", "base/c"),
        },
    )


@pytest.mark.slow
def test_changing_a_group_after_a_run_amends_its_claim_and_renaming_it_does_not(grouped):
    lmtrial.lock(grouped)
    first = lmtrial.run(grouped)["claims"]

    def rename(fields):
        fields["suites"] = {"other": {"tasks": ["b", "a"]}}
        fields["claims"]["suite"] = claim("s1/other", "base/other")
        fields["replicates"]["ours"]["models"].reverse()

    def change(fields):
        fields["suites"]["other"]["tasks"].append("c")
        fields["subsets"]["hard"]["where"] = "level >= 1"
        fields["replicates"]["ours"]["models"][0] = "s4"

    for each, status in [(rename, "declared"), (change, "amended")]:
        edit(grouped, each)
        with pytest.raises((BadInput, CheckFailed), match="amend"):
            lmtrial.run(grouped)
        lmtrial.amend(grouped, why="A test.")
        found = lmtrial.run(grouped)["claims"]
        assert {name: found[name]["status"] for name in found} == dict.fromkeys(first, status)
    assert [found[name]["first"]["estimate"] for name in first] == [first[name]["estimate"] for name in first]
    lmtrial.verify(grouped)
    assert "level &gt;= 1" in (grouped / "report.html").read_text()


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

    edit(grouped, change)
    with pytest.raises(BadInput, match=message):
        lmtrial.plan(grouped)


def test_the_advice_for_two_seeds_works(grouped):
    edit(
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
def test_plan_takes_the_variances_from_a_pilot_and_says_what_helps(tmp_path, cli):
    folder, _ = seeded_trial(tmp_path / "t", 1000, claims={"main": claim("ours/a", "base/a", expect=0.1)})
    assumed = lmtrial.plan(folder)
    assert any("3 seeds as typical" in warning for warning in assumed["warnings"])
    lmtrial.run(folder)
    before, after = assumed["claims"]["main"], lmtrial.plan(folder)["claims"]["main"]
    assert (before["pilot"], after["pilot"], after["helps_most"]) == (None, 1, "replicates")
    assert after["power"] < 0.5 < before["power"]
    # Seeds that spread by 7.5 and 4.2 points need 7 a side by Student's test, and no number of questions will do.
    assert (after["needed_n"], after["needed_replicates"] in (7, 8, 9)) == (None, True)
    assert "More seeds help most" in cli("lmtrial", "plan", folder).out


@pytest.mark.slow
def test_one_checkpoint_that_was_saved_twice_gives_no_verdict(tmp_path):
    claims, seeds = {"main": claim("ours/quiz", "chance")}, ["s1", "s2", "s3"]
    folder = write_trial(tmp_path / "t", models=seeds, claims=claims, replicates={"ours": {"models": seeds}})
    engine = knowing(quiz_rows(), s1=lambda n: n % 4, s2=lambda n: n % 5, s3=lambda n: n % 4)
    found = engine.run(folder)["claims"]["main"]
    assert (found["verdict"], found["lacks"], found["lacking_cell"]) == (None, "distinct_seeds", "s3/quiz")
    assert "s1 and s3, which are replicates in ours" in (folder / "report.html").read_text()
    edit(folder, lambda fields: fields["models"].update(s3=fields["models"]["s1"]))
    with pytest.raises(BadInput, match="s1 and s3 have the same weights"):
        lmtrial.plan(folder)


def test_prompts_that_are_the_same_are_refused(tmp_path):
    tasks = {name: {"file": "p.jsonl"} for name in ("p1", "p2", "p3")}
    scores = scores_of(["m"], dict.fromkeys(tasks, 12))
    with pytest.raises(BadInput, match="p1 and p2 have the same prompts"):
        lmtrial.plan(write_table(tmp_path / "t", scores, tasks=tasks, replicates={"ways": {"tasks": list(tasks)}}))


@pytest.mark.slow
def test_bits_per_byte_is_a_ratio_of_sums_for_a_cell_a_pair_and_seeds(tmp_path, reference):
    pages = [{"page": f"Page {n}." + " It goes on." * (n % 7)} for n in range(30)]
    folder, models = write_rows(tmp_path / "t/pages.jsonl", pages).parent, ["s1", "s2", "s3", "base"]
    claims = {"pair": claim("s1/text", "base/text", test="less"), "seeds": claim("ours/text", "base/text", test="less")}
    tasks = {"text": {"file": "pages.jsonl", "text": "{{ page }}"}}
    write_trial(folder, models=models, tasks=tasks, claims=claims, replicates={"ours": {"models": models[:3]}})
    assert any("has only 30" in warning for warning in lmtrial.plan(folder)["warnings"])
    result, sizes = lmtrial.run(folder), np.array([len(row["page"]) for row in pages], float)
    rows = rows_of(folder)
    bits = np.array([[-row.log_likelihood for row in rows[f"{model}/text"]] for model in models]) / np.log(2)
    assert interval(reference, [reference.ratio(bits[0], sizes)]) == figures(result["cells"]["s1/text"])
    assert interval(reference, [reference.ratio(bits[0] - bits[3], sizes)], 2) == figures(result["claims"]["pair"])
    rates = bits.sum(axis=1) / sizes.sum()
    assert result["claims"]["seeds"]["estimate"] == pytest.approx(rates[:3].mean() - rates[3], abs=1e-6)
    assert "bits per byte (97.5% interval" in (folder / "report.html").read_text()


def test_chance_on_a_suite_counts_each_tasks_own_options(tmp_path):
    rows = [
        {"question": f"Which is {n}?", "a": f"{n}", "b": "no", "c": "none", "d": "nil", "key": "A"} for n in range(12)
    ]
    folder = write_rows(tmp_path / "t/q.jsonl", rows).parent
    task = {"file": "q.jsonl", "prompt": "{{ question }}", "key": "key", "key_kind": "letter"}
    tasks = {"four": task | {"options": list("abcd")}, "two": task | {"options": list("ab")}}
    write_trial(
        folder,
        models=["m"],
        tasks=tasks,
        suites={"both": {"tasks": list(tasks)}},
        claims={"c": claim("m/both", "chance")},
    )
    result = Scripted(lambda model, prompt, choice: -1 if choice.strip().isdigit() else -100).run(folder)
    assert (result["cells"]["m/both"]["chance"], result["claims"]["c"]["estimate"]) == (0.375, 0.625)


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


def test_every_over_a_suite_of_models_that_has_the_name_of_the_task(tmp_path):
    keys = {"suites": {"a": {"models": ["m", "n"]}}, "claims": {"each": claim("a/a", 0.1, every=True)}}
    folder = write_table(tmp_path / "t", scores_of(["m", "n"], {"a": 20}), **keys)
    assert list(lmtrial.run(folder)["claims"]["each"]["members"]) == ["m", "n"]


def test_the_least_difference_of_one_score_on_a_suite_has_the_power_that_is_stated(tmp_path):
    """Near 0, the variance at the limit is far from that at the null."""
    claims = {"solves": claim("m/core", 0, margin=0.05)}
    for on in ("core", "whole"):
        claims[f"flips_{on}"] = claim(f"m/{on}", f"n/{on}", measure="flips", test="less", margin=0.15)
    scores = scores_of(["m", "n"], {"a": 100, "b": 100, "whole": 200})
    found = lmtrial.plan(write_table(tmp_path / "t", scores, suites={"core": {"tasks": ["a", "b"]}}, claims=claims))
    least = {name: planned["detectable"] for name, planned in found["claims"].items()}
    assert least["flips_core"] == pytest.approx(least["flips_whole"], abs=0.012)  # one task's power is an exact sum
    members = [mean_part((np.arange(100) < right) / 2, (0, 0.5)) for right in range(41)]
    supported = [[SumOfParts([a, b]).interval(0.05 / 3)[0] > 0.05 for a in members] for b in members]
    chances = stats.binom.pmf(range(41), 100, least["solves"])
    assert chances @ supported @ chances == pytest.approx(0.8, abs=0.05)
