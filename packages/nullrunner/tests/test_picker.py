"""The surface picker: it never sees a fold's keys, finds the cues that are there, and finds none that are not."""

import itertools
import math
import random
import subprocess
import sys
from collections import Counter

import pytest

from custody.errors import BadInput
from nullrunner.kit import pick_options
from nullrunner.stats import blocks
from nullrunner.stats.picks import permutations_for
from nullrunner.stats.probes import FITTED, tokens

from . import questions

TOGETHER = "all features together"
WORDS = [f"{first}{second}" for first in ("ba", "kelo", "mur", "Ti7") for second in ("n", "sta", "pole", "vix", "dra")]


def invented(n, *, seed=0, cue="", share=1.0):
    """Three to five options each. `cue` takes the place of a word in that share of the keyed ones."""
    draws, options, keys = random.Random(seed), [], []
    for _ in range(n):
        texts = [draws.sample(WORDS, 3) for _ in range(draws.randint(3, 5))]
        keys.append(draws.randrange(len(texts)))
        if cue and draws.random() < share:
            texts[keys[-1]][1] = cue
        options.append([" ".join(words) for words in texts])
    return options, keys


def picked(options, keys, *, units=None, positions=True, seed=1):
    return pick_options(options, keys, units=units or list(map(str, range(len(keys)))), positions=positions, seed=seed)


def plain_excess(texts, training, visible):
    """A feature counts if three options hold it, in all the questions that the picker can see."""
    values = [0] * len(texts)
    for probe in FITTED.values():
        holders = Counter(each for options in visible for text in options for each in set(probe(text)))
        excess, variance = Counter(), Counter()
        for options, key in training:
            excess.update(set(probe(options[key])))
            for feature, count in Counter(each for text in options for each in set(probe(text))).items():
                excess[feature] -= count / len(options)
                variance[feature] += count / len(options) * (1 - count / len(options))
        for index, text in enumerate(texts):
            counted = [each for each in set(probe(text)) if holders[each] >= 3]
            values[index] -= sum(excess[each] / math.sqrt(variance[each] + 1) for each in counted)
    return values


def plain_values(rule, texts, training, visible):
    """What a rule makes of one question's options, lowest first, from the (options, key) that it may learn from."""
    if rule == TOGETHER:
        return plain_excess(texts, training, visible)
    if rule.startswith("position"):
        return [-("ABCDE"[index] == rule[-1]) for index in range(len(texts))]
    if rule == "most shared words":
        others = [set(tokens(" ".join(texts[:index] + texts[index + 1 :]))) for index in range(len(texts))]
        return [-len(set(tokens(text)) & rest) for text, rest in zip(texts, others, strict=True)]
    if rule in ("longest", "shortest"):
        return [len(text) * (-1 if rule == "longest" else 1) for text in texts]
    probe, counts, sizes = FITTED[rule.split()[1]], [Counter(), Counter()], [0, 0]
    for options, key in training:
        for index, text in enumerate(options):
            counts[index != key].update(set(probe(text)))
            sizes[index != key] += 1

    def weight(feature):
        return math.log((counts[1][feature] + 0.5) / (sizes[1] + 1) / ((counts[0][feature] + 0.5) / (sizes[0] + 1)))

    return [sum(weight(each) for each in set(probe(text)) if counts[0][each] + counts[1][each] >= 2) for text in texts]


def plain_best(rule, texts, training, visible):
    values = plain_values(rule, texts, training, visible)
    return {index for index, value in enumerate(values) if value < min(values) + 1e-5}


@pytest.mark.parametrize(("cue", "share"), [("", 0), ("zork", 0.6)])
def test_each_pick_and_each_choice_of_rule_is_what_plain_nested_loops_allow(cue, share):
    options, keys = invented(20, cue=cue, share=share)
    found = picked(options, keys)
    rows = list(zip(options, keys, found.folds, strict=True))
    names = ["longest", "shortest", "most shared words", *(f"position {each}" for each in "ABCDE")]
    names += [f"lowest {probe} score" for probe in FITTED] + [TOGETHER]

    def outside(*folds):
        return [(texts, key) for texts, key, fold in rows if fold not in folds]

    for (texts, _, fold), pick in zip(rows, found.picks, strict=True):
        assert pick in plain_best(found.rules[fold], texts, outside(fold), options)
    for held, chosen in enumerate(found.rules):
        visible, least, most = [texts for texts, _ in outside(held)], Counter(), Counter()
        for rule, (texts, key, fold) in itertools.product(names, [row for row in rows if row[2] != held]):
            tied = plain_best(rule, texts, outside(held, fold), visible)
            least[rule] += {key} == tied
            most[rule] += key in tied
        for counts in (least, most):
            counts[TOGETHER] += math.sqrt(len(visible)) / 2
        assert most[chosen] >= max(least.values())
    assert found.accuracy == sum(map(int.__eq__, found.picks, keys)) / 20
    assert found.chance == pytest.approx(sum(1 / len(texts) for texts in options) / 20)


@pytest.mark.parametrize("fold", range(5))
def test_changing_one_folds_keys_changes_no_pick_in_that_fold(fold):
    options, keys = invented(80)
    before = picked(options, keys)
    longest = [texts.index(max(texts, key=len)) for texts in options]
    after = picked(options, [longest[i] if before.folds[i] == fold else key for i, key in enumerate(keys)])
    moved = {home for home, old, new in zip(before.folds, before.picks, after.picks, strict=True) if old != new}
    assert (after.folds, after.rules[fold]) == (before.folds, before.rules[fold])
    assert moved
    assert fold not in moved


def test_a_word_that_marks_the_key_is_found():
    found = picked(*invented(100, cue="zork"))
    assert (found.accuracy, found.p) == (1, 1 / 601)


@pytest.mark.parametrize(("characters", "count"), [(1_000_000, 600), (1_000_001, 200)])
def test_a_large_file_gets_fewer_permutations(characters, count):
    assert permutations_for(["a", "b" * (characters - 1)]) == count


def test_position_counts_only_where_it_is_shown_and_ties_do_not_give_it_away():
    options = [[f"{number:03}{letter}" for letter in random.Random(number).sample("wxyz", 4)] for number in range(200)]
    shown, hidden = (picked(options, [0] * 200, positions=each) for each in (True, False))
    assert (shown.accuracy, shown.rules) == (1, ["position A"] * 5)
    assert hidden.accuracy < 0.35


def test_clusters_and_repeats_share_a_fold_and_folds_are_even():
    options, keys = invented(60)
    options[59], keys[59] = options[0][::-1], 0
    found = picked(options, keys, units=[str(number // 3) for number in range(60)])
    assert all(len(set(found.folds[start : start + 3])) == 1 for start in range(0, 60, 3))
    assert found.folds[0] == found.folds[59]
    assert Counter(found.folds) == dict.fromkeys(range(5), 12)


@pytest.mark.parametrize("options", [[["yes", "no"]] * 40, [["a"]], [["", ""], ["", " "]]])
def test_questions_that_leave_little_or_nothing_to_learn_from_are_still_picked(options):
    found = picked(options, [0] * len(options))
    assert found.accuracy == found.picks.count(0) / len(options)
    assert found.p > 0.05
    assert (found.rules == ["seeded draw"]) == (set(found.folds) == {0})


def test_the_seed_decides_and_the_cores_and_the_size_of_blocks_do_not(monkeypatch):
    options, keys = invented(50)
    first = picked(options, keys)
    monkeypatch.setattr(blocks, "_cores", lambda: 3)
    monkeypatch.setattr(blocks, "_LANES", 50)
    assert picked(options, keys) == first
    assert picked(options, keys, seed=2).folds != first.folds


@pytest.mark.parametrize(("options", "keys"), [([], []), ([["a", "b"]], [2]), ([["a", "b"]], [-1]), ([["a"]], [0, 0])])
def test_keys_that_do_not_fit_the_options_are_refused(options, keys):
    with pytest.raises(BadInput, match="question"):
        picked(options, keys)


def test_the_kit_loads_no_heavy_library():
    source = "import sys, nullrunner.kit; print(*{'numba', 'numpy', 'openpyxl', 'scipy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", source], capture_output=True, check=True).stdout == b"\n"


@pytest.mark.slow
@pytest.mark.parametrize("copies", [1, 4])
def test_with_random_keys_it_is_at_chance_and_p_is_uniform_even_if_questions_repeat(copies, shared_data):
    arc, found = questions.arc(shared_data), []
    for seed in range(40):
        options, keys = zip(*questions.random_keys(arc, seed)[: 60 // copies] * copies, strict=True)
        found.append(picked(options, keys, seed=seed))
    assert abs(sum(each.accuracy - each.chance for each in found) / 40) < 0.025 * math.sqrt(copies)
    assert sum(each.p <= 0.05 for each in found) <= 5
    assert 11 <= sum(each.p <= 0.5 for each in found) <= 28


@pytest.mark.slow
def test_on_arc_it_is_within_two_points_of_the_best_single_rule(shared_data):
    found = picked(*zip(*questions.arc(shared_data), strict=True), seed=20260724)
    assert found.accuracy >= 0.337 - 0.02
    assert found.p < 0.01
