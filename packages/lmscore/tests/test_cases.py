"""Cases as people save them, and their limits."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import pytest
from toys import flags, write_llama, write_raw

import lmscore
from custody import BadInput
from custody.strictjson import file_json
from lmscore.likelihood import jobs
from lmscore.likelihood.cases import MAX_CANDIDATES, MAX_CASES_BYTES, parse_cases

from .helpers import CASES, write_cases

CLEAN = "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in CASES)
SAVED = {
    "BOM": ("\ufeff" + CLEAN).encode(),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "blank lines": ("\n" + CLEAN.replace("\n", "\n  \n")).encode(),
    "no last newline": CLEAN.rstrip().encode(),
    "other case and spaces": CLEAN.replace('"prompt"', '" Prompt"').replace(': "milk"}', ': "Milk "}').encode(),
    "one array": json.dumps(CASES, indent=2).encode(),
    "by pandas": CLEAN.replace('"correct": 1', '"correct": 1.0').replace('hill"]', 'hill"], "correct": null').encode(),
}


@pytest.fixture
def manifest(tmp_path):
    model = write_raw(tmp_path)

    def of(data, **options):
        (tmp_path / "saved").write_bytes(data)
        return lmscore.plan(**model, cases=tmp_path / "saved", **options)["tokenized_candidate_manifest_sha256"]

    return of


@pytest.mark.parametrize("way", SAVED)
def test_an_ordinary_way_of_saving_gives_the_clean_files_cases(manifest, way):
    assert SAVED[way] != CLEAN.encode()
    assert manifest(SAVED[way]) == manifest(CLEAN.encode())


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_by_name_and_read_with_the_flag(manifest, encoding):
    with pytest.raises(BadInput, match=f"{encoding}.*--encoding"):
        manifest(CLEAN.encode(encoding))
    assert manifest(CLEAN.encode(encoding), encoding=encoding) == manifest(CLEAN.encode())


def test_texts_stay_as_typed_and_unused_keys_are_named():
    line = {"id": "007", "prompt": " NA\u2028\r\n", "candidates": {"1.50": "007 ", "NA": "null"}, "gold": 1}
    (case,), (warning,) = parse_cases(json.dumps(line, ensure_ascii=False), source="f")
    assert (case.id, case.prompt, case.candidates, case.correct) == ("007", line["prompt"], line["candidates"], None)
    assert "'gold'" in warning


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": "sum"}, "that of an earlier case"),
        ({"id": None}, "id must be"),
        ({"prompt": 7}, "prompt must be a text"),
        ({"candidates": "ab"}, "candidates must be a list"),
        ({"candidates": []}, "candidates must be a list"),
        ({"candidates": ["a", 1.5]}, "candidate '1' must be a text"),
        ({"candidates": ["a"] * 10_001}, "limit for one case"),
        ({"correct": 2}, "index from 0 to 1"),
        ({"correct": -1}, "index from 0 to 1"),
        ({"correct": True}, "index from 0 to 1"),
        ({"correct": "A"}, "index from 0 to 1"),
        ({"candidates": [" 1", " 2"], "correct": "1"}, "could mean candidate 1 or 0"),
        ({"candidates": {"1": "a", "2": "b"}, "correct": 1}, "could mean candidate 2 or 1"),
        ({"PROMPT": "again"}, "differ only in case"),
        ({"prompt": "\ud800"}, "lone surrogate"),
    ],
)
def test_a_bad_case_is_refused_with_its_line(change, message):
    bad = {"id": "x", "prompt": "p", "candidates": ["a", "b"], **change}
    with pytest.raises(BadInput, match=f"f, line 2.*{message}"):
        parse_cases(json.dumps(CASES[0]) + "\n" + json.dumps(bad), source="f")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no case"),
        ("id,prompt\n1,a", "line 1.*\n.*one whole case"),
        (CLEAN[:-9], "line 4"),
        ('{"id": 1, "id": 2}', "occurs twice"),
        ('{"id": 1, "question": "q"}', "'prompt' is missing"),
        ("[" * 10_000, "nested more than 100"),
    ],
    ids=range(6),
)
def test_a_file_that_is_not_cases_is_refused(text, message):
    with pytest.raises(BadInput, match=message):
        parse_cases(text, source="f")


@pytest.mark.parametrize("excess", ["bytes", "candidates", "characters"])
@pytest.mark.slow
def test_past_a_limit_the_refusal_is_quick_and_fits_in_little_memory(tmp_path, excess):
    wide = [{"id": at, "prompt": "p", "candidates": ["a"] * 10_000} for at in range(MAX_CANDIDATES // 10_000 + 1)]
    path = write_cases(
        tmp_path, [{"id": 1, "prompt": "p" * 30_000_000, "candidates": ["a"]}] if excess == "characters" else wide
    )
    if excess == "bytes":
        with path.open("ab") as stream:
            stream.truncate(MAX_CASES_BYTES + 1)
    capped = "import resource as r; r.setrlimit(r.RLIMIT_DATA, (1 << 29,) * 2); from lmscore.cli import main; main()"
    command = [sys.executable, "-c", capped, "plan", "--cases", path, *flags(write_raw(tmp_path))]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "limit" in done.stderr) == (2, True), done.stderr


def test_a_results_size_is_known_before_the_run_and_held_to_what_verify_reads(tmp_path, monkeypatch):
    cases = [
        {"id": at, "prompt": "é" * at * 20 + "?", "candidates": {"longer class": "x" * at + "😀", "b": "y"}}
        for at in range(20)
    ]
    options = {**write_raw(tmp_path), "cases": write_cases(tmp_path, cases)}
    rows = lmscore.run(**options, out=tmp_path / "r.json").result["rows"]
    for row in rows:
        assert 1 < jobs.stored_bytes(jobs.recorded_job(row)) / len(file_json({"rows": [row]})) < 1.3
    monkeypatch.setattr(jobs, "MAX_RESULT_BYTES", (64 << 20) + len(file_json(rows)))
    with pytest.raises(BadInput, match="split the cases"):
        lmscore.plan(**options)


def test_gzipped_cases_are_the_clean_files_and_other_formats_are_named(manifest, monkeypatch):
    packed, workbook = gzip.compress(CLEAN.encode()), io.BytesIO()
    with zipfile.ZipFile(workbook, "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    assert manifest(packed) == manifest(CLEAN.encode())
    for data, message in [(packed[:-20], "gzip file that is damaged"), (workbook.getvalue(), r"\.xlsx.*JSON Lines")]:
        with pytest.raises(BadInput, match=message):
            manifest(data)
    monkeypatch.setattr("lmscore.likelihood.cases.MAX_CASES_BYTES", len(CLEAN) - 1)
    with pytest.raises(BadInput, match="unpacks to more than"):
        manifest(packed)


def test_with_add_bos_an_empty_prompt_is_the_bos_alone(tmp_path):
    sentences = ["Geese fly.", "Geese flies."]
    cases = write_cases(tmp_path, [{"id": "pair", "prompt": "", "candidates": sentences, "correct": 0}])
    options = {"model": write_llama(tmp_path / "model"), "cases": cases, "out": tmp_path / "r.json"}
    with pytest.raises(BadInput, match=r"case 'pair'.*--add-bos"):
        lmscore.plan(**options)
    (row,) = lmscore.verify(lmscore.run(**options, add_bos=True).path, replay=True).result["rows"]
    typed = lmscore.load(options["model"]).score([("<s>", sentence) for sentence in sentences])
    assert row["prompt_token_ids"] == [1]
    assert [each["total_log_likelihood"] for each in row["candidates"]] == pytest.approx([each.total for each in typed])


@pytest.mark.parametrize("batch", [1, 10_000])
def test_the_first_case_that_is_refused_is_named_whatever_the_batches(tmp_path, monkeypatch, batch):
    monkeypatch.setattr(jobs, "_BATCH_CHARACTERS", batch)
    hollow, silent = {**CASES[0], "id": "hollow", "candidates": ["a", ""]}, {**CASES[0], "id": "silent", "prompt": ""}
    for later, message in [([hollow, silent], "'hollow', candidate '1'"), ([silent, hollow], "'silent': the prompt")]:
        with pytest.raises(BadInput, match=message):
            lmscore.plan(**write_raw(tmp_path), cases=write_cases(tmp_path, [*CASES, *later]))
