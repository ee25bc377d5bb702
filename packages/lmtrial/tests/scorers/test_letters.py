"""The letter that a response gives as its answer."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lmtrial.scorers.reading.letters import given_letter

GIVES_B = [
    "Answer: B. So it is C cells that matter.",
    *(
        "A: B",
        "B<|im_end|>",
        "The answer is not C but B.",
        "The answer is C. Hmm, actually it is B, since it is large.",
    ),
    *("B is the best choice here.", "The most likely option is B. It is large.", "the answer is b because it is"),
    *("B", " b.", "(b)", "**(B)**", r"\boxed{B}", r"$\boxed{\text{(B)}}$", "Answer: B", "ANSWER: b", "**Answer:** B"),
    *("The answer is (B).", "Based on the text, B", "A whale is a mammal, so B.", "B. Paris", "B) Paris\nIt is large."),
    *("Option B", "Option B is correct.", "I'd go with B.", "The best choice is **B. Paris**", "答案是B。", "答案：Ｂ"),
    *(
        '{"answer": "B"}',
        "<answer>B</answer>",
        "### Answer\nB",
        "The correct answer is:\n\nB. Paris",
        "Answer: B, I think",
    ),
    *(
        "Answer: A. Wait, no. Answer: B",
        "Answer: C. Actually, B.",
        "The answer is B, not (C).",
        "Answer: B. A is wrong.",
    ),
    *(
        "Answer: B\n\nA. Rome is wrong\nB. Paris is right\nC. Bern is wrong",
        "A. no\nB. yes\nC. no\n\nB",
        "Answer: B Paris",
    ),
    *("The answer is B. It lacks vitamin D.", "It must be **B**, as Paris is the capital.", "B\n\nA city in France."),
    *("If the answer is A, it fails. So B.", "The answer is B. I don't think the answer is C.", "The capital is B."),
    *(
        "Answer: B. The others are wrong: A, C, D",
        "The answer is B because C is a town.",
        "Answer: B. Here x = \\boxed{x}",
    ),
    *("Answer: B\nAnswer choices A and C are towns.", "Answer: B, a city", "The correct option is [B]", "B, because"),
]
GIVES_NONE = [
    *(
        "",
        "A whale is a mammal.",
        "Answer: A whale",
        "The answer is a mammal.",
        "Answer: A Tale of Two Cities",
        "Paris",
    ),
    *(
        "Answer: A 50% rise",
        "Answer: A or B",
        "A and C",
        "B/C",
        "Answer: (A), (B)",
        "A B C D",
        "Answer: E",
        "I am unsure.",
    ),
    *(
        "A. Rome\nB. Paris\nC. Bern\nD. Oslo",
        "The answer is not A.",
        "It is not (C).",
        "It lacks vitamin D.",
        "Answer: AB",
    ),
    *(
        "Answer: D-glucose",
        "The answer is C++",
        "Answer: B. No, the answer is C or D.",
        "Is it B?",
        "It is 20 °C",
        "e.g.",
    ),
    *("Either (A) or (B).", "A is wrong.", "Answer: A **large** whale", "So f(C) = 2", "Answer: B's friend", "a or b"),
]


def test_the_letter_that_is_given_is_read():
    assert {text: given_letter(text, 4) for text in GIVES_B} == dict.fromkeys(GIVES_B, "B")


def test_an_article_a_hedge_or_a_letter_that_is_only_mentioned_is_no_answer():
    assert {text: given_letter(text, 4) for text in GIVES_NONE} == dict.fromkeys(GIVES_NONE)


@pytest.mark.parametrize(
    ("text", "letter"),
    [
        ("A", "A"),
        ("a.", "A"),
        ("The answer is A because", "A"),
        ("A is correct.", "A"),
        ("Answer: I", "I"),
        ("Answer: I think not", None),
    ],
)
def test_a_and_i_are_letters_where_they_are_no_words(text, letter):
    assert given_letter(text, 10) == letter


def test_an_options_own_text_is_no_letter():
    assert given_letter("Answer: C. elegans", 4, ["C. elegans", "Yeast", "Mice", "Flies"]) is None
    assert given_letter("Answer: A. C. elegans", 4, ["C. elegans", "Yeast", "Mice", "Flies"]) == "A"


LETTERS = st.sampled_from("ABCDEFGHIJ")
STATEMENTS = st.tuples(
    st.sampled_from(
        ["Answer: {}", "The answer is {}.", "**Final answer:** {}", "I choose {}.", "The right option is {}."]
    ),
    st.sampled_from(["{}", "({})", "**{}**", "**({})**", r"$\boxed{{{}}}$", r"\(\text{{{}}}\)", "[{}]", "option {}"]),
    LETTERS,
)
ASIDES = st.lists(
    st.sampled_from(
        ["A cell divides.", "I am not sure.", "Vitamin C helps.", "Let a = 2.", "Option D is wrong.", "Hmm."]
    ),
    max_size=3,
).map(" ".join)


@settings(max_examples=200)
@given(st.lists(st.tuples(ASIDES, STATEMENTS), min_size=1, max_size=3), ASIDES, st.integers(2, 10))
def test_the_last_statement_counts_whatever_stands_around_it(parts, ending, count):
    lines = [f"{aside}\n{form.format(wrap.format(letter))}" for aside, (form, wrap, letter) in parts]
    last = parts[-1][1][2]
    assert given_letter("\n".join([*lines, ending]), count) == (last if ord(last) - ord("A") < count else None)


@given(ASIDES)
def test_asides_alone_give_no_letter(text):
    assert given_letter(text, 10) is None
