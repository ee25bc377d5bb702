"""Fuzz the parser of a model's responses, and the reader of users' cases.

    uv run --group fuzz python fuzz/responses.py -max_total_time=180

An input's first byte picks the parser. A response never raises: it parses exactly when a second, independent reading of
the rules (a regular expression) says so. Cases may be refused, but only with `BadInput`.
"""

import json
import re
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["custody.strictjson", "cursor_eval.parse", "lmscore.likelihood.cases"]):
    from cursor_eval.arms import B, C
    from cursor_eval.board import OPERATIONS
    from cursor_eval.parse import PARSE_ERRORS, parse
    from custody import BadInput, canonical_json
    from lmscore.likelihood.cases import parse_cases

SEEDS = [
    b'\0{"operation":"add","operand":5}',
    b'\1 {"next_state": -405,\n"op\\u0065rand": 0, "operation": "remainder"}\t',
    b'\0{"operation":"add","operation":NaN,"operand":[1e999,true,"\\ud800"]}',
    b'\2{"id":1,"prompt":"p","candidates":["a","b"],"correct":1.0}\r\n{"ID":"2","prompt":"","candidates":{"1":"x"}}',
    b'\2[{"id":"a","kind":null,"prompt":"p","candidates":{"A":"x"},"correct":" a"}]',
]
SPACE = r"[ \t\r\n]*"
STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
MEMBER = rf"{SPACE}({STRING}){SPACE}:{SPACE}({STRING}|-?(?:0|[1-9][0-9]{{0,4299}})){SPACE}"


def by_the_rules(text, arm):
    match = re.fullmatch(SPACE + r"\{" + ",".join([MEMBER] * len(arm.keys)) + r"\}" + SPACE, text)
    values = [json.loads(group) for group in match.groups()] if match else []
    answer = dict(zip(values[::2], values[1::2], strict=True))
    fits = answer.keys() == set(arm.keys) and answer["operation"] in OPERATIONS
    return answer if fits and all(isinstance(answer[key], int) for key in arm.keys[1:]) else None


def check(data):
    if not data:
        return
    kind, text = data[0] % 3, data[1:].decode(errors="replace")
    if kind < 2:
        outcome, expected = parse(text, (B, C)[kind]), by_the_rules(text, (B, C)[kind])
        assert outcome == expected if expected else outcome in PARSE_ERRORS
        return
    try:
        cases, _ = parse_cases(text, source="fuzz")
    except BadInput:
        return
    for case in cases:
        assert case.correct is None or case.correct in case.candidates
        canonical_json([case.id, case.kind, case.prompt, case.candidates])


def main():
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], "-timeout=5", "-max_len=6000", *sys.argv[1:], corpus], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
