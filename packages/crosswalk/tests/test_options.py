import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchfile.kit import OPTION_LINE, drop_reason, key_letter, parse_options
from crosswalk.builders.kept import KeptQuestion, draw_pairs

from . import twin

PIECES = [*"AABCDa(.):  \t\r\x0b\x1c\x85\u2028x", "\n", "\n", "\nA. ", "\nB) ", "\n(C) ", "\n\n", "é"]


def pairs(text, **rules):
    block = parse_options(text, **rules)
    return list(zip(block.letters, block.texts, strict=True))


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_the_parser_agrees_with_the_contract_word_for_word(text):
    assert pairs(text) == twin.options(text)
    assert pairs(text, option_line=f"(?:){OPTION_LINE}") == twin.options(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Which?\nA. one\n(B) two\n C: three  \nD) four\r", ["one", "two", "three", "four"]),
        ("A. a premise\nB. another\nSo?\nA. yes\nB. no", ["yes", "no"]),
        ("A. one\n\nB. two", ["two"]),
        ("A. one\u2028B. two", ["one\u2028B. two"]),
        ("A.one\nb. two\nC.", []),
    ],
)
def test_the_last_block_of_lines_gives_the_options(text, expected):
    assert list(parse_options(text).texts) == expected


def test_a_last_option_of_several_lines_is_cut_and_noted():
    block = parse_options("A. one\nB. two\nand more")
    assert (block.texts, block.text_after) == (("one", "two"), True)
    assert not parse_options("A. one\nB. two\n \n").text_after


def test_continuation_lines_join_their_option_when_asked():
    text = "A. a premise\nB. another\nSo which?\nA. one\n  and a half\nB. two\nand more\n\nAnswer with a letter."
    assert pairs(text, join_continuations=True) == [("A", "one and a half"), ("B", "two and more")]


@pytest.mark.parametrize("answer", ["B", " b ", "(B)", "B.", "(b).", "B)"])
def test_a_key_loses_its_parentheses_and_period(answer):
    assert key_letter(answer) == "B"


@pytest.mark.parametrize(
    ("texts", "keyed", "consecutive", "reason"),
    [
        (["a"], [], False, "too_few_options"),
        (["a", "a"], [], False, "letters_not_consecutive"),
        (["a", "a"], [], True, "key_matches_no_single_option"),
        (["a", "b"], [0, 1], True, "key_matches_no_single_option"),
        (["a", "a"], [0], True, "identical_options"),
        (["a", "A"], [0], True, None),
    ],
)
def test_a_question_counts_under_its_first_reason(texts, keyed, consecutive, reason):
    assert drop_reason(texts, keyed, consecutive=consecutive) == reason


def test_pairs_are_drawn_by_one_generator_from_sorted_distractors():
    asked = [KeptQuestion(f"q{row}", "c", ("d", "key", "b", "a", "c"), 1) for row in range(9)]
    draws = random.Random(20261030)
    expected = [(f"q{row}", draws.choice(["a", "b", "c", "d"])) for row in range(9)]
    drawn = draw_pairs(reversed(asked), seed=20261030)
    assert [(item.id, item.text) for item in drawn if item.label == 1] == expected
    assert [item.text for item in drawn if item.label == 0] == ["key"] * 9
