"""What a run finds and states for claims over suites, subsets, seeds and prompts."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import lmtrial

from .tables import claim, drawn, questions, scores_of, seeded_trial, write_table
from .trials import Scripted, rows_of, write_rows, write_trial

PAIR = (-1, 1)
SIZES = {"a": 20, "b": 40, "c": 60}
KINDS = ("x", "y", "y", "z")


def figures(found):
    return pytest.approx([found.get("estimate", found.get("score")), found["low"], found["high"]], abs=2e-6)


def interval(reference, parts, m=1):
    return [float(each) for each in reference.interval(parts, 0.05 / m)]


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


def test_every_over_a_suite_of_models_that_has_the_name_of_the_task(tmp_path):
    keys = {"suites": {"a": {"models": ["m", "n"]}}, "claims": {"each": claim("a/a", 0.1, every=True)}}
    folder = write_table(tmp_path / "t", scores_of(["m", "n"], {"a": 20}), **keys)
    assert list(lmtrial.run(folder)["claims"]["each"]["members"]) == ["m", "n"]
