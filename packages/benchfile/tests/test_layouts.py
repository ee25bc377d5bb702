"""Generated files in every layout: the reader gives the true options and keys, or advice that leads to them."""

import json
import random
import re
import shlex

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchfile import Layout, read_questions
from custody import BadInput

from .support import delimited, jsonl

WORDS = ["ash", "bay", "elm", "fen", "it's", "oak", "rye", "7", "1.5", "é", "木", "well-lit", "yew,", '"moss"', "reed"]
STYLES = ["{}. ", "{}.", "({}) ", "({})", "{}) ", "{}: ", "{}．", "{}、", "（{}）", "[{}] ", "{} ) ", "【{}】"]
LABELS = ["ABCDEF", "abcdef", "ＡＢＣＤＥＦ"]


def prefixed(texts, draws):
    style, labels = draws.choice(STYLES), draws.choice(LABELS)
    return [style.format(label) + text for label, text in zip(labels, texts, strict=False)]


def lettered(texts):
    return dict(zip("ABCDEF", texts, strict=False))


def lines(texts, form):
    return "\n".join(form.format(letter, text) for letter, text in lettered(texts).items())


# Each gives a row's fields from its question, its options and a generator.
OPTIONS = {
    "MMLU": lambda q, o, r: {"question": q, "choices": o},
    "HellaSwag": lambda q, o, r: {"ctx": q, "endings": o},
    "C-Eval": lambda q, o, r: {"question": q, **lettered(o)},
    "SIQA": lambda q, o, r: {"question": q, **{f"answer{letter}": text for letter, text in lettered(o).items()}},
    "WinoGrande": lambda q, o, r: {"sentence": q, **{f"option{n}": text for n, text in enumerate(o, 1)}},
    "AGIEval": lambda q, o, r: {"question": q, "options": prefixed(o, r)},
    "MedQA": lambda q, o, r: {"question": q, "options": lettered(o)},
    "ARC": lambda q, o, r: {
        "question": {"stem": q, "choices": [{"label": n, "text": t} for n, t in lettered(o).items()]}
    },
    "CommonsenseQA": lambda q, o, r: {"question": q, "choices": {"label": list(lettered(o)), "text": o}},
    "MathQA": lambda q, o, r: {"Problem": q, "options": lines(o, "{} ) {}").replace("\n", " , ")},
    "BBH": lambda q, o, r: {"input": f"{q}\nOptions:\n{lines(o, '({}) {}')}"},
    "dashes": lambda q, o, r: {"input": f"{q}\nOptions:\n" + lines(o, "- {1}")},
    "any lines": lambda q, o, r: {"prompt": "\n".join([q, *prefixed(o, r)])},
    "one line": lambda q, o, r: {"question": f"{q} " + lines(o, "({}) {}").replace("\n", " ")},
    "only letters": lambda q, o, r: {"query": f"{q}\n{lines(o, '{}. {}')}\nAnswer:", "choices": list(lettered(o))},
}
KEYS = {
    "letter": lambda o, k: {"answerKey": "ABCDEF"[k]},
    "bracketed": lambda o, k: {"target": f"({'abcdef'[k]})"},
    "index0": lambda o, k: {"label": k},
    "index1": lambda o, k: {"answer": str(k + 1)},
    "text": lambda o, k: {"answer": o[k]},
    "letter and index": lambda o, k: {"answer": "ABCDEF"[k], "answer_index": k},
    "text and index": lambda o, k: {"answer": o[k], "gold": k + 1},
    "unknown name": lambda o, k: {"the right one": "ABCDEF"[k]},
}
# The columns before and after the options, in a file with no header.
SURROUNDINGS = {
    "MMLU": lambda n, q: ([q], []),
    "category": lambda n, q: (["xy"[n % 2], q], []),
    "id": lambda n, q: ([f"q{n}", q], []),
    "passage": lambda n, q: ([f"Once upon a time, {n} times.", q], []),
    "explanation": lambda n, q: ([q], [f"This is so for reason number {n}, as the textbook explains at length."]),
    "category last": lambda n, q: ([q], ["xy"[n % 2]]),
}


def invent(draws, *, count, width):
    """Each question's options and key."""
    pairs = [f"{first} {second}" for first in WORDS[:7] for second in WORDS if second != "yew,"]
    pairs += [f"{first} {second}" for first in WORDS[9:] for second in WORDS[:7]]
    return [(tuple(draws.sample(pairs, width)), draws.randrange(width)) for _ in range(count)]


def advised(message):
    """Each run of flags with values that a refusal offers, as a layout's fields."""
    value = r"(?:'[^']*'|[\w,.]*\w)"
    flag = rf"--no-header|--(?:options|key-kind|key) (?!or\b|would\b){value}"
    offers = []
    for run in re.finditer(rf"(?:{flag})(?: (?:{flag}))*", message):
        words, fields = shlex.split(run[0]), {}
        while words:
            name = words.pop(0)[2:].replace("-", "_")
            fields |= {"header": False} if name == "no_header" else {name: words.pop(0)}
        offers.append(fields | ({"options": fields["options"].split(",")} if "options" in fields else {}))
    return offers


def outcomes(data, source, fields, keys=None):
    """What the file gives, or what each piece of advice leads to. A refusal with no advice gives nothing."""
    try:
        file = read_questions(data.encode(), msgspec.convert(fields, Layout), source=source, keys=keys)
    except BadInput as error:
        offers = advised(str(error))
    else:
        return [[(question.options, question.keyed) for question in file.questions]]
    assert all(fields | offer != fields for offer in offers)
    return [found for offer in offers for found in outcomes(data, source, fields | offer, keys)]


def require_true(found, truth):
    """Only an index that may count from 0 or from 1 leaves two answers, since nothing in the file decides."""
    assert truth in found
    for other in found:
        shifts = {theirs[1] - ours[1] for ours, theirs in zip(truth, other, strict=True)}
        assert other == truth or (len(found) == 2 and shifts in ({1}, {-1}))


@pytest.mark.parametrize("options", OPTIONS)
@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    key=st.sampled_from([*KEYS, "apart"]),
    suffix=st.sampled_from(["jsonl", "csv"]),
    count=st.integers(1, 12),
    width=st.integers(2, 5),
    seed=st.integers(0, 10**6),
)
def test_a_file_gives_the_truth_at_once_or_by_its_advice(options, key, suffix, count, width, seed):
    draws = random.Random(seed)
    truth = invent(draws, count=count, width=width)
    rows = [
        OPTIONS[options](f"Which is number {row}?", list(texts), draws) | KEYS.get(key, lambda o, k: {})(texts, keyed)
        for row, (texts, keyed) in enumerate(truth)
    ]
    printed = [
        {name: value if isinstance(value, str) else json.dumps(value) for name, value in row.items()} for row in rows
    ]
    keys = "".join(f"{keyed}\n" for _, keyed in truth).encode() if key == "apart" else None
    require_true(outcomes(jsonl(rows) if suffix == "jsonl" else delimited(printed), f"q.{suffix}", {}, keys), truth)


@pytest.mark.parametrize("surroundings", SURROUNDINGS)
@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    key=st.sampled_from(["letter", "index0", "index1", "text"]),
    question=st.sampled_from(["Which is number {}?", "Number {} goes with"]),
    count=st.integers(4, 30),
    width=st.integers(2, 5),
    seed=st.integers(0, 10**6),
)
def test_a_file_with_no_header_is_never_misread_or_misadvised(surroundings, key, question, count, width, seed):
    truth = invent(random.Random(seed), count=count, width=width)
    rows = []
    for number, (texts, keyed) in enumerate(truth):
        before, after = SURROUNDINGS[surroundings](number, question.format(number))
        rows.append(dict(enumerate([*before, *texts, *after, *KEYS[key](texts, keyed).values()])))
    data = delimited(rows, header=False, delimiter="\t")
    found = outcomes(data, "q.tsv", {})
    every_option_keyed = len({keyed for _, keyed in truth}) == width
    if found or (every_option_keyed and (surroundings != "passage" or question.endswith("?"))):
        require_true(found, truth)
    first = len(before) + 1
    require_true(outcomes(data, "q.tsv", {"header": False, "options": [str(first + n) for n in range(width)]}), truth)
