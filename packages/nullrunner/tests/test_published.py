"""Against results that others published from the pinned tool, and rates on real options."""

import json
from collections import Counter

import pytest

from custody.pins import sha256_file
from nullrunner.formats.settings_v1 import AuditSettings
from nullrunner.stats.engine import evaluate

from . import questions


@pytest.mark.parametrize("row", [*range(6), pytest.param(6, marks=pytest.mark.slow)])
def test_a_published_result_is_matched_in_every_digit(row, shared_data, cli):
    published = json.loads((shared_data / "cue/published.json").read_text())[row]
    file, expected = shared_data / "cue" / published["file"], published["expected"]
    assert sha256_file(file) == published["sha256"]
    ran = cli("nullrunner", "test", file, *published["args"], "--json")
    found = ran.json | {"worst_cell": {field: ran.json["worst_cell"][field] for field in expected["worst_cell"]}}
    assert {field: found[field] for field in expected} == expected
    assert found["battery_sha256"] == published["sha256"]
    assert ran.code == (0 if expected["verdict"] == "PASS" else 1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (AuditSettings(), ("DISQUALIFIED", "lexicality", 0.597, 0.0083)),
        (AuditSettings(group_key="id"), ("PASS", "shape", 0.547, 0.0649)),
    ],
)
def test_the_pooled_and_grouped_tests_part_ways_on_mmlu(options, expected, shared_data):
    report = evaluate(questions.as_items(questions.mmlu(shared_data)[:500]), options)
    assert (report["verdict"], *(report["worst_cell"][field] for field in ("null", "astar", "adj_p"))) == expected


def count_firing(draws):
    return Counter(test for drawn in draws for test, fired in questions.fires(drawn).items() if fired)


def test_random_keys_fire_the_pooled_test_and_seldom_the_others(shared_data):
    sources = (questions.arc(shared_data), questions.mmlu(shared_data))
    fired = count_firing(questions.random_keys(source, seed) for source in sources for seed in range(10))
    assert fired["pooled"] >= 16
    assert max(fired["grouped"], fired["choice rules"]) <= 3


def test_the_choice_rules_catch_a_longest_option_that_is_keyed_too_often(shared_data):
    arc = questions.arc(shared_data)
    assert count_firing(questions.longest_keyed(arc, seed, forced_only=True) for seed in range(7))["choice rules"] >= 6
