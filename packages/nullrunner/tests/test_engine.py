import errno
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from nullrunner.formats.settings_v1 import AuditSettings
from nullrunner.items.labelled import Items
from nullrunner.stats import engine, kernel, minp
from nullrunner.stats.engine import evaluate
from nullrunner.stats.kernel import compiled
from nullrunner.stats.permute import Partition, permutations

from . import batteries, twin

KEYS = {"pooled": {}, "paired": {"pair_key": "id"}, "grouped": {"group_key": "id"}}
# İ and ß change length with their case; ² and ٣ are digits to only some of Python's tests; Ⓐ is upper and no word.
PIECES = [
    "",
    " ",
    "a",
    "ab",
    "AB",
    "the",
    "Zed",
    "12",
    "12345",
    "?",
    "İ",
    "ß",
    "²",
    "٣",
    "Ⓐ",
    "é",
    "中文",
    "😀",
    "\n",
    "_",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=5).map("".join) | st.text(max_size=6)


@st.composite
def small_items(draw, test):
    one_keyed, rows = draw(st.booleans()), []
    for group in range(draw(st.integers(1, 4) | st.integers(6, 10))):
        stratum = draw(st.sampled_from(["a", "a", "a", "a", "B", "é"]))
        size = draw(st.sampled_from([2, 2, 2, 2, 1, 3] if test == "paired" else [1, 2, 3, 4]))
        key = draw(st.integers(0, size - 1))
        for place in range(size):
            label = int(place != key) if one_keyed else draw(st.integers(0, 1))
            rows.append((draw(TEXTS), label, stratum, f"q{group}", "ABCD"[place]))
    return Items(*map(list, zip(*draw(st.permutations(rows)), strict=True)))


def as_items(rows):
    columns = ([row.get(key, "_all") for row in rows] for key in ("text", "label", "category", "id", "position"))
    return Items(*columns)


def assert_matches_twin(items, test, alpha=0.9):
    found = evaluate(items, AuditSettings(n_perm=1, alpha=alpha, **KEYS[test]), jobs=1)
    expected = twin.evaluate(items.texts, items.labels, items.strata, items.groups, items.positions, test, 1, alpha)
    expected_rules = expected.pop("rules", {})
    assert {field: found[field] for field in expected} == expected
    rules = {rule["rule"]: rule for rule in (found.get("choice_rules") or {"rules": []})["rules"]}
    assert rules.keys() == expected_rules.keys()
    for name, (accuracy, raw_p, adj_p) in expected_rules.items():
        assert rules[name]["accuracy"] == pytest.approx(accuracy, abs=5.1e-5)
        assert (rules[name]["raw_p"], rules[name]["adj_p"]) == (raw_p, adj_p)


@pytest.mark.parametrize("test", KEYS)
@settings(max_examples=25)
@given(data=st.data())
def test_every_figure_equals_the_plain_twins(test, data):
    assert_matches_twin(data.draw(small_items(test)), test)


@pytest.mark.slow
@pytest.mark.parametrize("test", KEYS)
@settings(max_examples=100)
@given(data=st.data())
def test_every_figure_equals_the_plain_twins_on_many_more(test, data):
    assert_matches_twin(data.draw(small_items(test)), test)


@pytest.mark.parametrize("test", KEYS)
def test_the_twin_agrees_where_features_are_widely_shared(test):
    rows = batteries.questions(12, cue="!")
    if test == "paired":
        rows = [row | {"id": str(index // 2)} for index, row in enumerate(batteries.claims(40))]
    assert_matches_twin(as_items(rows), test, alpha=0.5)


@pytest.mark.parametrize("test", KEYS)
def test_no_bit_depends_on_the_cores_or_the_block_size(test, monkeypatch):
    rows = [
        row | {"id": str(index // 2), "position": "AB"[index % 2]} for index, row in enumerate(batteries.claims(300))
    ]
    seen = []
    monkeypatch.setattr(engine, "correct", lambda *arrays: seen.append(arrays[1].tobytes()) or minp.correct(*arrays))

    def statistics(jobs, lanes):
        monkeypatch.setattr("nullrunner.stats.blocks._LANES", lanes)
        seen.clear()
        return evaluate(as_items(rows), AuditSettings(**KEYS[test]), jobs=jobs), list(seen)

    assert statistics(1, 64) == statistics(2, 64) == statistics(7, 64) == statistics(3, 5)


@given(st.lists(st.integers(1, 300), min_size=1, max_size=5), st.integers(0, 2**40))
def test_permutations_are_pythons_own_draw_for_draw(sizes, seed):
    ends = np.cumsum([0, *sizes])
    parts = [list(range(start, start + size)) for start, size in zip(ends, sizes, strict=False)]
    values = (np.arange(ends[-1]) % 251).astype(np.uint8)
    draws = random.Random(seed)
    for column in np.hstack(list(permutations(values, Partition.of(parts), [3, 1, 4], seed=seed, swap=False))).T:
        for part in parts:
            expected = values[part].tolist()
            draws.shuffle(expected)
            assert column[part].tolist() == expected


@given(st.integers(2, 700), st.integers(1, 1000))
def test_the_rank_statistic_is_scipys_mann_whitney_u(n, distinct):
    draws = np.random.default_rng([n, distinct])
    scores, labels = draws.integers(-distinct, distinct, (n, 3)), draws.integers(0, 2, (n, 3), np.uint8)
    labels[0], labels[1] = 0, 1
    found = kernel.doubled_wins(scores, labels, np.arange(n), np.array([0, n]))[0] / 2
    lanes = zip(scores.T, labels.T, strict=True)
    assert found.tolist() == [stats.mannwhitneyu(s[y == 1], s[y == 0], method="asymptotic")[0] for s, y in lanes]


def test_identical_texts_are_not_scorable():
    report = evaluate(Items(["same"] * 20, [0, 1] * 10, ["_all"] * 20), AuditSettings())
    assert (report["verdict"], report["family_size"]) == ("NOT_SCORABLE", 0)
    assert set(report["worst_cell"].values()) == {None}
    assert "borderline" not in report


def test_groups_of_one_class_each_are_not_scorable():
    rows = [
        row | {"id": f"{row['label']}-{index // 8}", "category": "a"} for index, row in enumerate(batteries.claims())
    ]
    assert evaluate(as_items(rows), AuditSettings(group_key="id"))["verdict"] == "NOT_SCORABLE"


def test_the_paired_test_drops_and_counts_other_groups_and_adds_an_all_stratum():
    rows = [row | {"id": str(min(index // 2, 18))} for index, row in enumerate(batteries.claims(40))]
    report = evaluate(as_items(rows), AuditSettings(pair_key="id"))
    assert (report["n_pairs"], report["n_dropped_groups"]) == (18, 1)
    sizes = {name: cell["n_pairs"] for name, cell in report["nulls"]["words"]["per_stratum"].items()}
    assert sizes == {"_all": 18, "a": 9, "b": 9}


def test_a_favoured_position_is_caught_by_the_choice_rules_and_leaves_the_verdict_alone():
    rows = [row | {"label": int(row["position"] != "C")} for row in batteries.questions()]
    report = evaluate(as_items(rows), AuditSettings(group_key="id"))
    best = report["choice_rules"]["best"]
    assert (best["rule"], best["accuracy"], best["chance"], best["separates"]) == ("position C", 1.0, 0.25, True)
    assert report["verdict"] == "PASS"


def test_a_tie_for_the_worst_paired_cell_goes_to_the_first_by_name():
    rows = [row | {"id": str(index // 2)} for index, row in enumerate(batteries.claims(cue="zzz "))]
    report = evaluate(as_items(rows), AuditSettings(pair_key="id"))
    tied = [
        (probe, stratum)
        for probe, null in report["nulls"].items()
        for stratum, cell in null["per_stratum"].items()
        if cell["adj_p"] == report["worst_cell"]["adj_p"]
    ]
    assert ("lexicality", "_all") in tied
    assert (report["worst_cell"]["null"], report["worst_cell"]["stratum"]) == ("alpha_first", "_all")


def test_a_kernel_runs_when_its_cache_cannot_be_written(tmp_path, monkeypatch):
    tried = []

    def full_disk(self, path):
        tried.append(path)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile._open_for_write", full_disk)
    assert compiled(lambda number: number + 1)(1) == 2
    assert tried
