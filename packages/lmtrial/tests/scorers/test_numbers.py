"""A number is read whole or not at all, however it is spelled."""

import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lmtrial.scorers.reading.numbers import last_number, only_number

READ = {
    "1200": [
        *("It is 1,200.0", r"\boxed{1{,}200}", r"1,\!200", r"$1\,200$", "1\u202f200", "1\u00a0200 €", "1'200", "1_200"),
        *("１２００", "١٬٢٠٠", "1.2 thousand", "Rs. 1,200", "USD1200", "US$1,200.", "in 2020 1200 came", "+1200"),
    ],
    "-5": [
        *("–5", "−5 degrees", r"-\$5", "_-5_", "-**5**", "**-5**", "-₹5", "$-5$", "$-$5", r"\text{-}5", r"-\boxed{5}"),
        *(
            "答案是-5",
            "&minus;5",
            "-<b>5</b>",
            "x = - 5",
            "negative 5",
            "It is minus 5",
            "－５",
            "3, -5",
            "-$ 5",
            "-(5)",
        ),
        *("Answer:-5", "is **-5**", '{"answer": -5}', "- one\n- -5", "-USD 5", r"-\,5", "\u200e-\u200e5", "零下5度"),
    ],
    "7": [
        *("Pages 5–7", "5-7", "5 - 7", "$5-$7", "5%-7%", "pp. 5--7", "3, 4, and then 7 eggs", "wait...7", "007", "7th"),
        *("7 m^2", r"7\text{ cm}^{2}", "7 m²", r"7^\circ", r"7\%", "$7/hour", "Step 1: 7", "<<3+4=7>>7", "3 + 4 = 7!"),
        *("- six\n- 7", "* 7", "so -> 7", r"x \approx 7", r"\frac{14}{2} = \boxed{7}", "is**7**", "`7`", "(7)", "7kg"),
        *(r"\[\color{red}{7}\]", "<answer>7</answer>", "x_1 = 7", "7 dozen", "~7", "**Answer:**7", "#### 7"),
    ],
    "0.5": ["about .50", "$.5", "0.5."],
    "0": ["-0.0"],
    "1234567": ["12,34,567", "1,234,567"],
    "35000": ["3.5万"],
}
UNPARSED = [
    *("-~5", "-[5]", "-zł5", "-AED 5", r"1,\,200", "1, 200", "x²+4", "-5--3", "log_2 8", r"\frac3 4", "2 thirds", "5-"),
    *("5 ft 10", "5 hours 30 minutes", "3 dollars and 50 cents"),
    *("none", r"\frac{1}{4}", r"\frac14", r"\dfrac{4}{x}", r"\frac {1} {4}", "3/4", "3 / 4", r"1 \over 4", "2½", "1e5"),
    *("2^{10}", "2^10", "2**10", "2^(-10)", "2<sup>10</sup>", "10²", "2^x", r"3\sqrt{2}", r"\sqrt 2", "√2", "sqrt(2)"),
    *(r"2\pi", "1.5E+05", "1.5e-3", r"3 \times 4", "3*4", "3 + 4", "2x+4", "x - 4", "x-4", "3:30", "3 : 4", "1.2.3"),
    *("2,5", "1,2,3", "12,3456", "0,500", "1.200,50", "1 200", "1, 000", "1，200", "5'10", "2024-01-15", "2024-01"),
    *("CO2", "0x10", "x_1", "5k", "$5M", "2 million 500", "3万5000", r"0.\overline{3}", "0.333...", "(2, 5)", "±5"),
    *("Total - 5", "- 5", "it is—5", "3 -5", "--5", "10 minus 5", r"x \le 5", "x < 5", "**1**200", r"\binom{5}{2}"),
]


@pytest.mark.parametrize("number", READ)
def test_a_number_is_read_whole(number):
    assert {text: last_number(text) for text in READ[number]} == dict.fromkeys(READ[number], number)


def test_a_part_of_a_figure_or_an_uncertain_sign_is_never_a_number():
    assert {text: last_number(text) for text in UNPARSED} == dict.fromkeys(UNPARSED)


def test_a_number_may_be_of_any_length():
    assert last_number("9" * 50_000) == "9" * 50_000


def test_a_target_is_one_whole_number():
    whole = ["18", " $18.00\n", "18 apples", "3 + 15\n#### 18", "The answer is 18.", "x = 18", r"\boxed{18}", "18 m^2"]
    assert {text: only_number(text) for text in whole} == dict.fromkeys(whole, "18")
    assert (only_number(r"4,\!250"), only_number("–7")) == ("4250", "-7")
    others = [
        *UNPARSED,
        "#DIV/0!",
        "5–7",
        "2 or 5",
        "2, 5",
        "January 15",
        "15 January",
        "over 5",
        "x = 2 or x = 5",
        "<5",
    ]
    assert {text: only_number(text) for text in others} == dict.fromkeys(others)


WRAPS = ["{}", "**{}**", "_{}_", "`{}`", "${}$", r"\({}\)", r"\boxed{{{}}}", r"\text{{{}}}", "<b>{}</b>", "({})"]
SCRIPTS = [str.maketrans("0123456789", "".join(chr(zero + n) for n in range(10))) for zero in (0x30, 0x660, 0xFF10)]


@st.composite
def spelled(draw):
    """A number, one of its spellings, and whether only one number can be meant by that."""
    whole, cents, is_negative = draw(st.integers(1, 10**10)), draw(st.integers(0, 99)), draw(st.booleans())
    group, point = draw(
        st.sampled_from(
            [(each, ".") for each in ("", ",", "{,}", r",\!", r"\,", "\u202f", "\u00a0", "'", "_", " ", "~")]
            + [(each, ",") for each in ("", ".", " ", "\u202f")]
        )
    )
    digits = (f"{whole:,}".replace(",", group) + f"{point}{cents:02}").translate(draw(st.sampled_from(SCRIPTS)))
    sign = draw(st.sampled_from(["-", "−", "–", "‐", "－", "—", "- ", "minus ", "&minus;"])) if is_negative else ""
    currency = draw(st.sampled_from(["", "$", r"\$", "€", "₹", "£", "US$", "Rs. "]))
    inner, outer = draw(st.sampled_from(WRAPS[:-1])), draw(st.sampled_from(WRAPS))
    lead = draw(st.sampled_from(["", "It is ", "Of 3 tries, the last gave ", "答案是", "Answer: ", "2 + 2 = 4\n"]))
    unit = draw(st.sampled_from(["", ".", " apples", "%", " m^2", "!", "\n"]))
    text = lead + outer.format(sign + inner.format(currency + digits)) + unit
    is_clear = point == "." and group not in (" ", "~") and sign not in ("—", "- ", "minus ")
    return Decimal(f"{'-' * is_negative}{whole}.{cents:02}"), text, is_clear


@settings(max_examples=400)
@given(spelled())
def test_every_spelling_is_read_whole_or_not_at_all(case):
    number, text, is_clear = case
    found = last_number(text)
    assert (found is None and not is_clear) or Decimal(found) == number


@given(
    st.integers(1, 9999),
    st.integers(1, 99),
    st.sampled_from(
        ["A/B", "A/-B", r"\frac{A}{B}", r"-\tfrac{A}{\text{B}}", "A^B", "A^{-B}", "AeB", "A:B", r"A\sqrt{B}", "A,B"]
    ),
    st.sampled_from(WRAPS),
)
def test_the_tail_of_a_figure_is_never_a_number(first, second, form, wrap):
    assert last_number("So " + wrap.format(form.replace("A", str(first)).replace("B", str(second)))) is None


def test_gsm8ks_solutions_end_in_their_own_answers(shared_data):
    for line in (shared_data / "gsm8k_test_first400.jsonl").read_text().splitlines():
        solution = json.loads(line)["answer"]
        assert last_number(solution) == only_number(solution) == solution.split("#### ")[1].replace(",", "")
