"""Invented questions, laid out as public benchmarks ship theirs."""

import gzip
import json

import pytest

from benchfile import Layout, read_questions
from custody import BadInput

from .support import delimited, jsonl

TRUTH = [((f"red {row}", f"green {row}", f"blue {row}"), row % 3) for row in range(12)]


def rows_of(make):
    return [make(list(options), keyed) for options, keyed in TRUTH]


def read(rows, keys=None, **layout):
    return read_questions(jsonl(rows).encode(), Layout(**layout), source="q.jsonl", keys=keys)


def found(file):
    return [(question.options, question.keyed) for question in file.questions]


def labelled(options, form, labels="ABC"):
    return [form.format(label, text) for label, text in zip(labels, options, strict=True)]


def notes(file):
    return " ".join(file.notes)


@pytest.mark.parametrize(
    "letters",
    [list("ABC"), [" A", " B", " C"], ["(a)", "(b)", "(c)"], ["Option A", "Option B", "Option C", "Option D"]],
)
@pytest.mark.parametrize(("between", "form"), [("\n", "{}. {}"), ("\n\n", "{}．{}"), (" ", "({}) {}")])
def test_options_that_are_only_letters_are_read_from_the_question(letters, between, form):
    def row(options, keyed):
        return {"asked": between.join(["Which?", *labelled(options, form)]), "choices": letters, "gold": keyed}

    file = read(rows_of(row))
    assert (found(file), file.option_columns, file.questions[0].stem) == (TRUTH, ("asked",), "Which?")
    assert found(read(rows_of(row), options=("choices",))) == TRUTH


def test_letters_that_stand_for_nothing_in_the_file_are_asked_about():
    rows = rows_of(lambda o, k: {"query": "See the picture.", "choices": list("ABC"), "gold": k})
    with pytest.raises(BadInput, match="are only letters"):
        read(rows)
    assert "only letters, which can hold no cue" in notes(read(rows, options=("choices",)))


def test_letters_whose_texts_run_over_several_lines_ask_for_those_to_be_joined():
    def row(options, keyed):
        listed = labelled([text.replace(" ", "\n") for text in options], "{}. {}")
        return {"query": "\n".join(["Which one?", *listed, "Answer:"]), "choices": list("ABC"), "gold": keyed}

    with pytest.raises(BadInput, match="pass --join-continuations"):
        read(rows_of(row))
    assert found(read(rows_of(row), join_continuations=True)) == TRUTH


def test_options_that_are_only_numbers_counting_up_are_said_to_hold_no_cue():
    rows = rows_of(lambda o, k: {"query": " / ".join(o), "choices": list("123"), "gold": k})
    assert "can hold no cue" in notes(read(rows))


def test_the_cue_that_ends_a_prompt_is_no_part_of_the_last_option_on_its_line():
    rows = rows_of(lambda o, k: {"query": " ".join(["Which?", *labelled(o, "({}) {}"), "Answer:"]), "gold": k})
    assert found(read(rows, options=("query",))) == TRUTH


def test_numbers_that_answer_how_many_are_not_taken_for_labels():
    rows = rows_of(lambda o, k: {"question": "Which?", "choices": o, "answer": "ABC"[k]})
    rows.append({"question": "How many hold?\n1. Up.\n2. Down.", "choices": ["1", "2"], "answer": "B"})
    assert found(read(rows))[-1] == (("1", "2"), 1)


@pytest.mark.parametrize(
    ("form", "labels"),
    [
        (form, "ABC")
        for form in ("{}．{}", "{}、{}", "（{}）{}", "{}：{}", "[{}] {}", "{} - {}", "{} {}", "Option {}: {}")
    ]
    + [
        ("{}. {}", "123"),
        ("({}){}", ["i", "ii", "iii"]),
        ("{}{}", "①②③"),
        ("{}．{}", "ＡＢＣ"),
        ("{}) {}", "АБВ"),
        ("{0}){0}){1}", "ABC"),
    ],
)
def test_every_common_prefix_is_removed(form, labels):
    assert found(read(rows_of(lambda o, k: {"options": labelled(o, form, labels), "label": "ABC"[k]}))) == TRUTH


@pytest.mark.parametrize(
    ("form", "labels"),
    [(form, "ABC") for form in ("**{}.** {}", "**{}**: {}", "{}，{}", "{}- {}", "{} : {}", "<{}> {}", "选项{}：{}")]
    + [(form, "123") for form in ("Option {}: {}", "{} - {}", "#{} {}")]
    + [("{}. {}", labels) for labels in ("가나다", "αβγ", "أبج", "アイウ", "कखग")]
    + [("{} {}", "㉠㉡㉢")],
)
def test_a_rarer_prefix_is_removed_where_most_rows_have_it_and_only_there(form, labels):
    rows = rows_of(lambda o, k: {"options": labelled(o, form, labels), "label": "ABC"[k]})
    assert found(read(rows)) == TRUTH
    plain = rows_of(lambda o, k: {"options": o, "label": "ABC"[k]})
    assert found(read([*plain, *rows[:4]]))[12][0] == tuple(rows[0]["options"])


def test_a_mix_of_prefixes_is_removed_and_the_rows_that_kept_one_are_counted():
    rows = rows_of(lambda o, k: {"options": o, "label": "ABC"[k]})
    for row, form in zip(rows, ["{}.{}", "{}. {}", "{}．{}"], strict=False):
        row["options"] = labelled(row["options"], form)
    rows[3]["options"] = ["A. red 3", "B．green 3", "(C)blue 3"]
    assert found(read(rows)) == TRUTH
    rows[4]["options"][1] = "B. green 4"
    assert "removed in 4 of 12 rows; 1 row (line 5) kept one" in notes(read(rows))
    assert "In 1 row (line 4) the prefixes differ" in notes(read(rows))


@pytest.mark.parametrize(
    "options",
    [
        ["1.5", "2.5", "3.5"],
        ["1:30", "2:30", "3:30"],
        ["A wins", "B wins", "C wins"],
        ["A-list", "B-list", "C-list"],
        ["1-2 days", "2-3 days", "3-4 days"],
        ["1,200", "2,400", "3,600"],
        ["1/2", "2/3", "3/4"],
        ["A, B, C", "B, C, A", "C, A, B"],
        ["B-A-C", "A-C-B", "C-B-A"],
        ["A>B", "B>C", "C>A"],
        ["1, 3, 2", "2, 1, 3", "3, 2, 1"],
        ["1 - 2 days", "2 - 3 days", "3 - 4 days"],
    ],
)
def test_what_only_looks_like_a_prefix_stays(options):
    file = read(rows_of(lambda o, k: {"options": options, "label": "ABC"[k]}))
    assert {question.options for question in file.questions} == {tuple(options)}


def test_a_letter_keys_the_option_that_bears_it_wherever_that_stands():
    file = read([{"options": ["B. two", "A. one"], "answer": "A"}, {"options": ["A. up", "C. down"], "answer": "C"}])
    assert found(file) == [(("two", "one"), 1), (("up", "down"), 1)]


@pytest.mark.parametrize("form", ["{}. {}", "{}．{}"])
@pytest.mark.parametrize("inside", [False, True])
def test_a_space_that_gives_the_key_away_outlasts_the_prefix(form, inside):
    def row(options, keyed):
        options[keyed] = f" {options[keyed]}"
        listed = labelled(options, form)
        return {"answer": "ABC"[keyed]} | ({"input": "\n".join(["Which?", *listed])} if inside else {"options": listed})

    spaced = [[text.startswith(" ") for text in options] for options, _ in found(read(rows_of(row)))]
    assert spaced == [[place == keyed for place in range(3)] for _, keyed in TRUTH]


def test_a_key_that_is_always_first_in_the_question_itself_keeps_its_position():
    file = read(rows_of(lambda o, k: {"input": "\n".join(["Which?", *labelled(o, "({}) {}")]), "target": "(A)"}))
    assert not file.key_first


def test_a_letter_settles_how_an_index_beside_it_counts():
    rows = [{"options": list("wxyz"), "answer": "ABCD"[keyed], "answer_index": keyed} for keyed in (1, 2, 3, 1)]
    assert [keyed for _, keyed in found(read(rows))] == [1, 2, 3, 1]


def test_a_row_whose_two_keys_are_at_odds_is_named_and_no_advice_shifts_the_keys():
    rows = rows_of(lambda o, k: {"options": o, "answer": "ABC"[k], "answer_index": k})
    rows[4]["answer_index"] = 0
    with pytest.raises(BadInput, match=r"different options in 1 row \(line 5\)") as refusal:
        read(rows)
    advice = [line.split(":")[0].strip() for line in str(refusal.value).splitlines()[1:]]
    assert advice == ["--key answer --key-kind letter", "--key answer_index --key-kind index0"]


def test_one_row_with_a_repeated_option_is_dropped_and_not_the_file():
    rows = rows_of(lambda o, k: {"options": dict(zip("ABC", o, strict=True)), "answer": o[k], "answer_idx": "ABC"[k]})
    file = read([*rows, {"options": {"A": "tin", "B": "salt", "C": "tin"}, "answer": "tin", "answer_idx": "C"}])
    assert (found(file), [drop.place for drop in file.dropped]) == (TRUTH, ["line 13"])


@pytest.mark.parametrize(
    ("row", "advice"),
    [
        (lambda o, k: ["xy"[k % 2], f"Pick the colour {o[0]}", *o, k], "--options 3,4,5 --key 6"),
        (lambda o, k: ["A short story.", "And so?", *o, k + 1], "--options 3,4,5 --key 6"),
        (lambda o, k: ["ABC"[k], "Which?", *o], "--options 3,4,5 --key 1"),
        (lambda o, k: ["Which?", *o, "ABC"[k], "art"], "--options 2,3,4 --key 5"),
    ],
)
def test_advice_on_a_file_with_no_header_comes_from_the_file(row, advice):
    data = delimited([dict(enumerate(cells)) for cells in rows_of(row)], header=False, delimiter="\t").encode()
    with pytest.raises(BadInput, match=f"pass --no-header {advice}$"):
        read_questions(data, Layout(), source="q.tsv")
    _, options, _, key = advice.split()
    assert found(read_questions(data, Layout(tuple(options.split(",")), key, header=False), source="q.tsv")) == TRUTH


@pytest.mark.parametrize("keys", [["0.0", "1.0", "2.0"], "０12"])
def test_a_first_row_with_a_faulty_key_is_not_just_taken_for_a_header(keys):
    rows = rows_of(lambda o, k: dict(enumerate(["Which?", *o, keys[k]])))
    assert found(read_questions(delimited(rows, header=False).encode(), Layout(), source="q.csv")) == TRUTH
    data = delimited([rows[0] | {4: "NA"}, *rows], header=False).encode()
    with pytest.raises(BadInput, match="If line 1 is a question, the file needs --no-header"):
        read_questions(data, Layout(), source="q.csv")
    assert found(read_questions(data, Layout(header=False), source="q.csv")) == TRUTH


APART = [
    {"id": f"q{row}", "goal": "Pick.", "sol1": o[0], "sol2": o[1], "sol3": o[2]} for row, (o, _) in enumerate(TRUTH)
]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("k.lst", "".join(f"{keyed}\n" for _, keyed in TRUTH)),
        ("k.txt", "\ufeff" + "".join(f"{keyed + 1}\r\n" for _, keyed in TRUTH) + "\r\n"),
        ("k.csv", "label\n" + "\n".join("ABC"[keyed] for _, keyed in TRUTH)),
        ("k.csv", "id,label\n" + "".join(f"q{row},{row % 3}\n" for row in reversed(range(12)))),
        ("k.jsonl", jsonl({"answer": options[keyed]} for options, keyed in TRUTH)),
    ],
    ids=["from 0", "from 1, saved on Windows", "one column", "by id", "texts"],
)
def test_keys_may_come_in_a_file_of_their_own(name, text):
    assert found(read(APART, text.encode(), keys_file=name)) == TRUTH


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("k.lst", "0\n1\n", "has 2 keys, and q.jsonl has 12 questions"),
        ("k.lst", "-1\n" * 12, "no key is a letter"),
        ("k.csv", "id,label\nq0,1\nq0,2\n", "is repeated"),
        ("k.csv", "id,label\nq0,1\n", "no key for 11 rows"),
    ],
)
def test_a_file_of_keys_that_does_not_fit_is_refused(name, text, message):
    with pytest.raises(BadInput, match=message):
        read(APART, text.encode(), keys_file=name)


@pytest.mark.parametrize(("ours", "theirs"), [("id", "question_id"), ("uid", "uid"), ("name", "item")])
def test_a_table_of_keys_in_another_order_is_matched_by_its_ids_under_any_name(ours, theirs):
    rows = [{ours: f"q{row}", "options": options} for row, (options, _) in enumerate(TRUTH)]
    lines = [f"q{row},{'ABC'[keyed]}" for row, (_, keyed) in enumerate(TRUTH)]
    file = read(rows, "\n".join([f"{theirs},answer", *reversed(lines)]).encode(), keys_file="k.csv")
    assert found(file) == TRUTH
    assert f"by {ours!r}" in notes(file)


def test_numbers_that_two_columns_share_match_the_keys_only_under_one_name():
    rows = [{"uid": (row + 1) % len(TRUTH), "options": options} for row, (options, _) in enumerate(TRUTH)]
    letters = ["ABC"[keyed] for _, keyed in TRUTH]

    def with_keys(header, lines):
        return found(read(rows, "\n".join([header, *lines]).encode(), keys_file="k.csv"))

    counted = [f"{row},{letter}" for row, letter in enumerate(letters)]
    with pytest.raises(BadInput, match=r"its 'row' holds the numbers .* rename it to 'uid'.* remove it"):
        with_keys("row,answer", counted)
    assert with_keys("answer", letters) == TRUTH
    assert with_keys("row,answer,item", [f"{a},{row['uid']}" for a, row in zip(counted, rows, strict=True)]) == TRUTH
    assert with_keys("uid,answer", sorted(f"{row['uid']},{b}" for row, b in zip(rows, letters, strict=True))) == TRUTH


def test_one_mistyped_id_does_not_send_a_table_of_keys_back_to_its_order():
    rows = [{"id": f"q{row}", "options": options} for row, (options, _) in enumerate(TRUTH)]
    lines = [f"q{row or 'O'},{'ABC'[keyed]}" for row, (_, keyed) in enumerate(TRUTH)]
    with pytest.raises(BadInput, match=r"has no key for 1 row \(line 1\)"):
        read(rows, "\n".join(["item,answer", *reversed(lines)]).encode(), keys_file="k.csv")


@pytest.mark.parametrize(
    "row",
    [
        lambda o, k: {"input": "Which?\nOptions:\n" + "\n".join(labelled(o, "- {1} ")), "target": o[k].upper()},
        lambda o, k: {"input": "\n".join(["Which?", *labelled(o, "{}. {}", "123")]), "target": k + 1},
        lambda o, k: {"question": " ".join(["Which?", *labelled(o, "({}) {}")]), "AnswerKey": "ABC"[k]},
        lambda o, k: {"question": f"Which?\nA. {o[0]}\nB. {o[1]}\nC．{o[2]}", "answer": "ＡＢＣ"[k]},
        lambda o, k: {"question": "Which? " + "\n".join(labelled(o, "{}. {}")), "answer": f"Option {'ABC'[k]}"},
    ],
    ids=["dashes", "numbers", "one line", "two styles", "begun on the question's line"],
)
def test_options_are_read_from_any_list_in_the_question(row):
    file = read(rows_of(row))
    assert (found(file), {question.stem for question in file.questions}) == (TRUTH, {"Which?"})


@pytest.mark.parametrize(
    "text", ["Of (A) and (B), which? (A) up (B) down (C) left", "a) up\nb) down\nand out\nc) left"]
)
def test_a_list_whose_bounds_are_in_doubt_is_dropped(text):
    rows = rows_of(lambda o, k: {"question": " ".join(["Which?", *labelled(o, "({}) {}")]), "answer": "ABC"[k]})
    assert found(read([*rows, {"question": text, "answer": "A"}])) == TRUTH


def test_rows_without_options_do_not_put_the_blame_on_the_key():
    with pytest.raises(BadInput, match="most rows have no list of options in 'input'"):
        read([{"input": "A. up\nB. down", "target": "yes"}, *[{"input": "Why?", "target": "no"}] * 3])


@pytest.mark.parametrize("key", [["A", "C"], "AC", "A, C", "['A', 'C']"])
def test_rows_with_several_keys_are_dropped_as_such(key):
    file = read([*rows_of(lambda o, k: {"options": o, "label": "ABC"[k]}), {"options": list("xyz"), "label": key}])
    assert (found(file), [drop.reason for drop in file.dropped]) == (TRUTH, ["several_keys"])


def test_columns_of_right_and_wrong_answers_point_to_explode():
    names = ["Best Answer", "Best Incorrect Answer", "Correct Answers", "Incorrect Answers"]
    rows = [dict(zip(names, ["yes", "no", "yes; aye", "no; nay"], strict=True))]
    with pytest.raises(BadInput, match="have several keys") as refusal:
        read(rows)
    _, explode, single = str(refusal.value).splitlines()
    assert explode.endswith("nullrunner test q.jsonl --explode 'Correct Answers=0,Incorrect Answers=1' --split ';'")
    assert single.endswith("--options 'Best Answer,Best Incorrect Answer' --key 'Best Answer'")
    assert found(read(rows, options=tuple(names[:2]), key=names[0])) == [(("yes", "no"), 0)]


def test_a_dotted_name_reaches_into_a_packed_file():
    rows = rows_of(lambda o, k: {"item": {"alternatives": o, "right": k, "topic": "art"}})
    layout = Layout(("item.alternatives",), "item.right", category="item.topic")
    file = read_questions(gzip.compress(json.dumps(rows).encode()), layout, source="q.json.gz")
    assert (found(file), file.questions[0].category) == (TRUTH, "art")
