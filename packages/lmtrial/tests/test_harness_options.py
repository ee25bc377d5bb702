"""What the controls are told of lm-eval's prompts: the texts behind lettered choices, and what hides the question."""

from lmtrial.harness.options import Shown, options_shown

LETTERS = [["A", "B"]] * 2


def test_letters_stand_for_the_lines_that_they_label():
    prompts = ["Q: Which?\nA. dark\nred\nB. blue\nAnswer:", "Q: Who?\nA. one\nA. Ann\nB. Bob\nAnswer:"]
    assert options_shown(prompts, LETTERS) == [
        Shown(("dark\nred", "blue"), "Q: \nA. dark\nred\nB. blue\nAnswer:"),
        Shown(("Ann", "Bob"), "Q: \nA. Ann\nB. Bob\nAnswer:"),
    ]


def test_labels_may_stand_in_brackets_and_end_the_prompt():
    found = options_shown(["Which?\n(A) red\n(B) blue", "Who?\n(A) Ann\n(B) Bob"], [["(A)", "(B)"]] * 2)
    assert found[1] == Shown(("Ann", "Bob"), "\n(A) Ann\n(B) Bob")


def test_a_question_after_its_options_is_never_left_in_the_control():
    prompts = ["A. red\nB. blue\nWhich is warm?\nAnswer:", "A. Ann\nB. Bob\nWho is tall?\nAnswer:"]
    assert options_shown(prompts, LETTERS) == [Shown(("A", "B"), None)] * 2


def test_letters_with_no_lines_of_their_own_have_no_control():
    assert options_shown(["Red (A) or blue (B)?", "Ann (A) or Bob (B)?"], LETTERS)[0].choices_only is None


def test_only_the_whole_words_that_all_prompts_share_stay_around_a_hidden_question():
    prompts = ["Question: Which is warm?\nAnswer:", "Question: Who has a farm?\nAnswer:"]
    assert options_shown(prompts, [["red", "blue"], ["1", "2"]]) == [
        Shown(("red", "blue"), "Question: \nAnswer:"),
        Shown(("1", "2"), "Question: \nAnswer:"),
    ]
