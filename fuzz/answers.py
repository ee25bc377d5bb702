"""Fuzz the readers of a response's last number and of its letter.

    uv run --group fuzz python fuzz/answers.py -max_total_time=180

Neither reader ever raises. A number is in plain form, reads back as itself, and has only digits that the response has,
in their order. A letter is one of the options'. A plain statement on a new line is always read, whatever precedes it.
"""

import re
import sys
import tempfile
import unicodedata
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["lmtrial.scorers.reading"]):
    from lmtrial.scorers.reading.letters import given_letter
    from lmtrial.scorers.reading.numbers import last_number, only_number

SEEDS = [
    r"So \boxed{-\$4{,}250.50} of 1\,200 and \frac{1}{4}, 2^{10}",
    "答案是−7, or 3.5万 – pages 5–7, 25 m^2, **1.2 million** &minus;<b>5</b>",
    "A whale is a mammal, so B.\nAnswer: **(C)** or D\nA. one\nB. two",
    r"<answer>b.</answer> I think \boxed{\text{(D)}} is correct, not A",
]
PLAIN = re.compile(r"0|-?(?:[1-9][0-9]*(?:\.[0-9]*[1-9])?|0\.[0-9]*[1-9])")


def digits_of(text):
    return "".join(str(unicodedata.decimal(each)) for each in text if each.isdecimal())


def check(data):
    count, text = 2 + data[0] % 25 if data else 4, data[1:].decode(errors="replace")
    number = last_number(text)
    if number is not None:
        assert PLAIN.fullmatch(number)
        assert last_number(number) == only_number(number) == number
        assert "&" in text or digits_of(number).strip("0") in digits_of(text)
    assert "####" in text or only_number(text) in (None, number)
    letter = given_letter(text, count)
    assert letter is None or 0 <= ord(letter) - ord("A") < count
    assert given_letter(f"{text}.\n\nThe answer is B.", count) == "B"
    assert last_number(f"{text}.\n\nThe answer is -1,234.50.") == "-1234.5"


def main():
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS):
            Path(corpus, str(number)).write_bytes(b"\2" + seed.encode())
        atheris.Setup([sys.argv[0], "-timeout=5", "-max_len=6000", *sys.argv[1:], corpus], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
