import json

import pytest

from benchfile import parse_table
from custody.errors import BadInput
from nullrunner.formats.settings_v1 import AuditSettings
from nullrunner.items.reading import read_items, to_jsonl

from . import batteries


def read(rows, **options):
    source, text = ("a.csv", rows) if isinstance(rows, str) else ("a.json", json.dumps(rows))
    return read_items(parse_table(text.encode(), source=source), AuditSettings(**options))


def test_keys_left_out_are_the_first_present_of_nulltests():
    keys = read("title,claim,kind,is_fake,topic,domain\nt,c,k,1,x,y\nt,c,k,0,x,y\n").keys()
    assert (keys["text"], keys["label"], keys["stratum"]) == ("claim", "is_fake", "domain")


def test_several_text_keys_are_joined_by_a_line_feed_and_strata_can_be_turned_off():
    items = read("q,a,label,topic\nwhy,so,1,x\nhow,thus,0,y\n", text_key="q,a", stratum_key="none").items
    assert (items.texts, items.strata) == (["why\nso", "how\nthus"], ["_all", "_all"])


@pytest.mark.parametrize(
    ("zero", "one", "positive"),
    [
        (0, 1, None),
        ("0.0", "1.0", None),
        (False, True, None),
        ("real", "fake", None),
        (" Correct", "INCORRECT ", None),
        ("true", "false", None),
        ("yes", "no", None),
        (1, 0, "0"),
        (True, False, "False"),
        ("cat", "Dog", "dOG"),
    ],
)
def test_which_value_is_label_1(zero, one, positive):
    rows = [{"text": "a", "label": one}, {"text": "b", "label": zero}]
    assert read(rows, positive_label=positive).items.labels == [1, 0]


def test_explode_goes_row_by_row_and_field_by_field():
    rows = [{"good": "a; b;", "bad": ["c", " "], "topic": "t"}, {"good": "d", "bad": "e", "topic": "u"}]
    items = read(rows, explode="bad=1,good=0", split=";", group_key="_row").items
    assert list(zip(items.texts, items.labels, items.strata, items.groups, strict=True)) == [
        ("c", 1, "t", "0"),
        ("a", 0, "t", "0"),
        ("b", 0, "t", "0"),
        ("e", 1, "u", "1"),
        ("d", 0, "u", "1"),
    ]


def test_rows_without_a_text_or_a_label_are_counted():
    reading = read("id,text,label\n1,a,1\n2,,0\n3,c,\n4,d,0\n")
    assert (reading.items.texts, reading.skipped) == (["a", "d"], 2)
    assert "Skipped 2 of 4 rows" in reading.notes[0]
    assert "line 3" in reading.notes[0]


@pytest.mark.parametrize("other", ["Café art", "cafe\u0301 art", "café\xa0art", "café art.", "\uff43afé art"])
def test_strata_that_look_alike_stay_apart_and_are_named(other):
    reading = read(f"text,label,topic\na,1,café art\nb,0,law\nc,0,{other}\n")
    assert reading.items.strata == ["café art", "law", other]
    assert reading.notes[0].endswith(f"separate strata: 'caf\\xe9 art' and {other!a}.")
    assert read("text,label,topic\na,1,1.1\nb,0,11\nc,0,C\nd,1,C++\n").notes == ()


@pytest.mark.parametrize(
    ("flag", "groups", "warned"),
    [("pair_key", "xxx", True), ("pair_key", "xxy", False), ("group_key", "xyy", True), ("group_key", "xxx", False)],
)
def test_groups_that_can_give_no_verdict_are_warned_of(flag, groups, warned):
    reading = read("text,label,id\na,1,{}\nb,0,{}\nc,0,{}\n".format(*groups), **{flag: "id"})
    assert any("No group by 'id'" in note for note in reading.notes) == warned


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("text,label\na,1\nb,0\nc,1\nd,0\ne,2\n", {}, "a.csv, line 6: a third label value"),
        ("text,label\na,1\nb,1\n", {}, "has only '1' (2)"),
        ("text,label\na,cat\nb,dog\n", {}, "with --positive-label"),
        ("text,label\na,1\nb,0\n", {"positive_label": "yes"}, "with --positive-label"),
        ("text,gold\na,1\n", {}, "name the label column with --label-key. Its columns are 'text', 'gold'"),
        ("text,label\na,1\nb,0\n", {"stratum_key": "topic"}, "no column 'topic'"),
        ("text,label,id\na,1,q\nb,0,\n", {"group_key": "id"}, "line 3: 'id' is empty"),
        ("text,label,id,topic\na,1,q,x\nb,0,q,y\n", {"group_key": "id"}, "line 3: an earlier item with the same 'id'"),
        ("a,b\nx,y\n", {"explode": "a,b"}, "expected FIELD=LABEL"),
    ],
)
def test_a_mistake_is_named_with_its_place(rows, options, message):
    with pytest.raises(BadInput) as refusal:
        read(rows, **options)
    assert message in str(refusal.value)


def test_the_pooled_test_warns_of_items_that_come_in_groups_and_only_then():
    unnamed = [{"text": row["text"], "label": row["label"], "stem": row["id"]} for row in batteries.questions()]
    assert "--group-key stem" in read(unnamed).notes[0]
    assert read(unnamed, group_key="stem").notes == ()
    assert read([row | {"id": index} for index, row in enumerate(batteries.claims())]).notes == ()


def test_a_steps_file_is_ascii_and_keeps_the_other_fields():
    data = to_jsonl(read([{"claim": "a\u2028é", "y": 1, "note": "n"}, {"claim": "b", "y": 0}]).items)
    first = json.loads(data.decode("ascii").splitlines()[0])
    assert first == {"text": "a\u2028é", "label": 1, "category": "_all", "claim": "a\u2028é", "y": 1, "note": "n"}
