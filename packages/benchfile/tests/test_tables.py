import csv
import datetime
import gzip
import io
import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchfile import as_text, parse_table, read_table, value_at
from custody import BadInput

ROWS = [["007", "1"], ["NA", "0"], ["1.50", "1"], ['Café, "au" lait; noir', "0"], ["two\nlines", "1"]]


def saved(delimiter=",", ending="\n", rows=ROWS, **dialect):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, **dialect).writerows([["text", "label"], *rows])
    return out.getvalue().replace("\r\n", "\n").replace("\n", ending)


def workbook(rows, *, above=(), sheets=()):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for row in [*above, ["text", "label"], *rows]:
        book.active.append(row)
    for title in sheets:
        book.create_sheet(title)
    book.save(out)
    return out.getvalue()


def cells(name, content, **options):
    table = parse_table(content if isinstance(content, bytes) else content.encode(), source=name, **options)
    return [[as_text(row[table.column(key)]) for key in ("text", "label")] for row in table.rows]


OBJECTS = [{"text": text, "label": int(label)} for text, label in ROWS]
LINES = "".join(json.dumps(row) + "\n" for row in OBJECTS)
WAYS = {
    "plain.csv": saved(),
    "bom.csv": "\ufeff" + saved(),
    "crlf.csv": saved(ending="\r\n"),
    "cr.csv": saved(ending="\r"),
    "semicolons.csv": saved(";"),
    "declared.csv": "sep=;\r\n" + saved(";"),
    "tabs.csv": saved("\t"),
    "tabs.tsv": saved("\t"),
    "CAPITALS.CSV": saved(quoting=csv.QUOTE_ALL),
    "blank rows.csv": "\n" + saved().replace("NA", ",\n\nNA") + ",\n \n",
    "title.csv": "My benchmark\n\n" + saved(),
    "padded title.csv": "My benchmark;\n;\n" + saved(";"),
    "comment.csv": "# made on Monday, by a script\n" + saved(),
    "header.csv": saved().replace("text,label", " Text,LABEL "),
    "spaces.csv": 'text, label\n007, 1\nNA, "0"\n1.50, 1\n"Café, ""au"" lait; noir", 0\n"two\nlines", 1',
    "joined.csv": saved(rows=ROWS[:2]) + saved(rows=ROWS[2:]),
    "list.json": json.dumps(OBJECTS, indent=1),
    "wrapped.json": "\ufeff" + json.dumps({"name": "x", "examples": OBJECTS}),
    "number.json": json.dumps(OBJECTS).replace('"1.50"', "1.50"),
    "lines.json": LINES,
    "list.jsonl": json.dumps(OBJECTS),
    "crlf.jsonl": LINES.replace("\n", "\r\n\r\n"),
    "cr.jsonl": LINES.replace("\n", "\r"),
    "packed.csv.gz": gzip.compress(saved().encode()),
    "PACKED.JSONL.GZ": gzip.compress(LINES.encode()),
    "book.xlsx": workbook([[text, int(label)] for text, label in ROWS]),
    "title.xlsx": workbook(ROWS, above=[["My benchmark"], []]),
}


@pytest.mark.parametrize("name", WAYS)
def test_each_way_of_saving_gives_the_cells_as_typed(name):
    assert cells(name, WAYS[name]) == ROWS


def test_a_workbook_says_which_sheet_was_read_and_which_cells_it_shows_otherwise():
    data = workbook([[0.1 + 0.2, True], [datetime.date(2026, 3, 4), None]], sheets=["Notes"])
    table = parse_table(data, source="a.xlsx")
    assert table.rows == [{"text": "0.3", "label": "TRUE"}, {"text": "2026-03-04", "label": ""}]
    assert table.notes[0] == "The sheet 'Sheet' was read, the first of 2. To read another, move it first."
    assert table.notes[0] in table.describe_columns()
    assert table.notes[1].endswith("The first is A3.")


def test_a_dotted_name_reaches_a_nested_field_unless_a_column_has_that_very_name():
    rows = [{"Q": {"Stem": "why", "choices": [{"text": "a"}]}, "x.y": 1, "x": {"y": 2}}, {"Q": None}]
    table = parse_table(json.dumps(rows).encode(), source="a.json")
    names = [table.column(name) for name in ("q.stem", "Q.choices.0.text", "x.y")]
    assert names == ["Q.Stem", "Q.choices.0.text", "x.y"]
    assert [[value_at(row, name) for name in names] for row in table.rows] == [["why", "a", 1], [None] * 3]
    assert table.find("Q.answer", "Q.choices.1", "R.stem", ".", "Q.") is None


def test_parquet_gives_the_same_cells(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(OBJECTS), tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet").rows == OBJECTS
    with pytest.raises(BadInput, match="damaged, or was cut short"):
        cells("a.parquet", (tmp_path / "a.parquet").read_bytes()[:-9])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_legacy_encoding_is_refused_by_name_and_read_when_named(encoding):
    with pytest.raises(BadInput, match=rf"(?s){encoding}.*--encoding"):
        cells("a.csv", saved().encode(encoding))
    assert cells("a.csv", saved().encode(encoding), encoding=encoding) == ROWS


def test_what_was_skipped_is_said_and_lines_keep_their_numbers():
    table = parse_table(WAYS["padded title.csv"].encode(), source="a.csv")
    assert table.notes == ("Columns are separated by semicolons.", "Line 1 was read as a title, and skipped.")
    assert table.place(0) == "a.csv, line 4"


def test_a_column_is_found_whatever_its_case_spacing_or_unicode_form():
    assert (
        parse_table("Re\u0301ponse  Type,b\n1,2\n".encode(), source="a.csv").find("réponse_type")
        == "Re\u0301ponse  Type"
    )


def test_a_space_that_begins_a_text_is_kept_under_a_plain_header():
    assert cells("a.csv", "label,text\n1, one\n0, two\n") == [[" one", "1"], [" two", "0"]]


def test_a_quotation_mark_in_unquoted_tsv_is_text():
    assert cells("a.tsv", 'text\tlabel\n"Yes" he said\t1\n5" disk\t0\n') == [['"Yes" he said', "1"], ['5" disk', "0"]]


def test_a_quoted_tab_does_not_make_the_commas_of_a_tsv_its_delimiter():
    table = parse_table(b'a, b\t1\n"c,\td"\t0\ne, f\t1\n', source="a.tsv", header=False)
    assert [row["1"] for row in table.rows] == ["a, b", "c,\td", "e, f"]


@pytest.mark.parametrize(("name", "advised"), [("plain.csv", True), ("book.xlsx", True), ("crlf.jsonl", False)])
def test_a_header_row_is_advised_only_for_a_format_that_has_one(name, advised):
    data = WAYS[name] if name.endswith("xlsx") else WAYS[name].encode()
    assert ("first row" in parse_table(data, source=name).describe_columns()) == advised


def test_a_unicode_line_break_does_not_end_a_json_line():
    assert cells("a.jsonl", '{"text": "a\u2028b\x85c", "label": 1}\n') == [["a\u2028b\x85c", "1"]]


@pytest.mark.parametrize("data", [b'"a,z",b\nc,d\n', b'"a,z", b\nc, d\n'])
def test_without_a_header_columns_are_numbered(data):
    assert parse_table(data, source="a.csv", header=False).rows == [{"1": "a,z", "2": "b"}, {"1": "c", "2": "d"}]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "a.csv is empty"),
        ("a.csv", "text,label\n", "a.csv is empty"),
        ("a.json", " \n", "a.json is empty"),
        ("a.csv", "text,label\nSECRET,1\nSECRET,more,0\n", "line 3: expected 2 fields as on line 1, and found 3"),
        ("a.csv", "text,label\nSECRET,1\nSECRET\n", "line 3: expected 2 fields"),
        ("a.csv", 'text,label\na,1\n"SECRET,0\nb,1\n', "line 3: a quoted field is not closed"),
        ("a.csv", "text,text,label\na,b,1\n", "line 1: columns 1 and 2 have the same name"),
        ("a.csv", "Text,TEXT,label\na,b,1\n", "could be the column 'Text' or 'TEXT'"),
        ("a.csv", "words,label\na,1\n", "no column 'text'. Its columns are 'words', 'label'"),
        ("a.tsv", 'text\tlabel\n"SECRET\t1\nb"\t0\n', "line 2: a quotation mark may open a text of several lines"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": "SECRET\n', "line 3, column 10: not JSON"),
        ("a.jsonl", '{"text": "a"}\n["SECRET"]\n', "line 2: expected an object"),
        ("a.jsonl", '{"text": "SECRET", "text": "b"}', "line 1: one object has the same key twice"),
        ("a.jsonl", '{"text": "SECRET\\ud800"}', "line 1: a text holds a lone surrogate"),
        ("a.json", '[{"text": "a"}, {"text": 1e999}]', "item 2: a number is infinite"),
        pytest.param("a.jsonl", '{"text": ' + "9" * 5000 + "}", "line 1: a number has more than 4,300", id="digits"),
        ("a.json", '{"questions": []}', "an object with one under items, battery"),
        ("a.xls", "PK", "expected a name that ends in .csv"),
        ("a.gz", "SECRET", "expected a name that ends in .csv"),
        ("a.xlsx", "PK", "not a readable .xlsx workbook"),
        ("a.xlsx", "text,label\nSECRET,1\n", "not a readable .xlsx workbook"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0SECRET", "old Excel workbook (.xls), or one with a password"),
        pytest.param("a.xlsx", workbook([["=1+1", 1]]), "cell A2: an error, or a formula", id="formula"),
        pytest.param("a.xlsx", workbook([["#NAME?", 1]]), "cell A2: an error, or a formula", id="error"),
        pytest.param("a.csv", workbook(ROWS), "is an Excel workbook or a zip archive", id="workbook as csv"),
        pytest.param("a.csv", gzip.compress(b"SECRET"), "add .gz to its name", id="gzip as csv"),
        pytest.param("a.csv.gz", gzip.compress(b"SECRET")[:-3], "damaged, or was cut short", id="cut gzip"),
        ("a.csv.gz", "text,label\nSECRET,1\n", "take .gz off its name"),
    ],
)
def test_a_fault_is_named_with_its_place_and_no_text_is_quoted(name, content, message):
    with pytest.raises(BadInput) as refusal:
        cells(name, content)
    assert message in str(refusal.value)
    assert "SECRET" not in str(refusal.value)
    assert "--encoding" not in str(refusal.value)


@settings(max_examples=300)
@given(st.lists(st.text(",;|\t\"'\n ab1\u2028é", max_size=8), min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_what_pythons_csv_writes_is_read_back_or_refused_but_never_misread(texts, delimiter):
    rows, name = [[text, "1"] for text in texts], "a.tsv" if delimiter == "\t" else "a.csv"
    try:
        assert cells(name, saved(delimiter, rows=rows)) == rows
    except BadInput as refusal:
        if delimiter != "\t" or "quotation mark" not in str(refusal):
            raise
