import dataclasses
import re

import pytest

from cursor_eval.arms import ARMS, A, B, C, check_template, parse_arms, prompt_text
from cursor_eval.protocol import OPERATION_CURSOR
from cursor_eval.settings import CursorSettings
from custody import BadInput
from lmscore.runner.studies import parse_study, read_study_file

from .helpers import GOLDS


@pytest.fixture(params=["smollm2", "raw260k"])
def templates(request):
    return parse_study(read_study_file(request.param, "cursor_eval").file, CursorSettings).protocol.templates


def test_only_the_shipped_study_is_the_contract():
    assert read_study_file("raw260k", "cursor_eval").file["sha256"] == OPERATION_CURSOR.contract.sha256


@pytest.mark.parametrize(("arm", "exposed"), [(A, {"question", "index"}), (B, {"suffix"}), (C, {"suffix", "state"})])
def test_a_prompt_depends_on_exactly_what_its_arm_exposes(templates, arm, exposed):
    other = {"question": "Other?", "index": 9, "suffix": [("add", 77)], "state": 555, "next_state": 556}
    for gold in GOLDS:
        prompt = prompt_text(arm, templates[arm.name], gold)
        changes = {name: dataclasses.replace(gold, **{name: value}) for name, value in other.items()}
        assert {name for name in other if prompt_text(arm, templates[arm.name], changes[name]) != prompt} == exposed


def test_a_prompt_names_its_keys_and_operations_and_demonstrates_nothing(templates):
    for arm in ARMS.values():
        assert not re.search(r"\d", templates[arm.name])
        assert all(
            f'"{word}"' in templates[arm.name] for word in (*arm.keys, "add", "subtract", "multiply", "remainder")
        )


def test_the_suffix_is_compact_json_and_other_braces_are_text():
    text = prompt_text(B, 'As {"operation": …}: {residual_suffix}', GOLDS[0])
    assert text == 'As {"operation": …}: [["multiply",5],["subtract",34]]'


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{residual_suffix} {current_state}", r"uses \{current_state\}"),
        ("{residual_suffix} {next_state}", r"uses \{next_state\}"),
        ("{residual_suffix.__class__}", "uses"),
        ("No field.", r"lacks \{residual_suffix\}"),
        ('{{"operation"}} {residual_suffix}', "no escape"),
    ],
)
def test_a_template_may_use_only_its_arms_fields_and_must_use_them_all(template, message):
    with pytest.raises(BadInput, match=message):
        check_template(B, template)


def test_arms_are_named_by_letter_or_name_in_any_order():
    assert parse_arms("C, source_step_selector") == [A.name, C.name]
    assert parse_arms("all") == parse_arms(["a", "b", "c"])
    for bad in ("d", "a,a", "a,", "all,a"):
        with pytest.raises(BadInput, match="expected all"):
            parse_arms(bad)
