"""Past each stated limit there is a quick refusal, under a cap on memory and on CPU time."""

import os
import subprocess
import sys

import pyarrow
import pyarrow.parquet
import pytest

from . import batteries

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on a process's data")

CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, ({mib} << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, ({seconds},) * 2)
from nullrunner.cli import main
main()
"""
HEADER, PAIR = "text,label\n", "a,0\nb,1\n"


def capped(*arguments, mib=1024, seconds=30):
    # Libraries that reserve memory for each core would make the cap depend on the machine.
    environment = os.environ | {
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "ARROW_DEFAULT_MEMORY_POOL": "system",
    }
    command = [sys.executable, "-c", CAPPED.format(mib=mib, seconds=seconds), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=10 * seconds)


def strata(count):
    return "text,label,topic\n" + "".join(
        f"{'ab'[i % 2] * (1 + i % 7)} {i},{i % 2},{i // 12}\n" for i in range(12 * count)
    )


def case(name, make, message, *flags, slow=False):
    return pytest.param(name, make, message, flags, id=name, marks=[pytest.mark.slow] * slow)


@pytest.mark.parametrize(
    ("name", "make", "message", "flags"),
    [
        case("columns.csv", lambda: ",".join(map(str, range(1001))), "more than 1,000 columns"),
        case("values.json", lambda: "[" + "{}," * 20_000_000 + "{}]", "more than 25,000,000 values", slow=True),
        case("deep.json", lambda: '[{"text":' + "[" * 32 + "]" * 32 + "}]", "nested more than 32 deep"),
        case("deeper.jsonl", lambda: '{"a":' * 100_000, "nested more than 32 deep"),
        case("text.csv", lambda: HEADER + "a" * 100_001 + ",1\n", "line 2: a text passes the limit of 100,000"),
        case("strata.csv", lambda: strata(1001), "the limit is 1,000 strata"),
        case("permutations.csv", lambda: HEADER + PAIR, "from 1 to 1,000,000", "--n-perm", "1000001"),
        case(
            "positions.csv",
            lambda: "text,label,id,position\n" + "".join(f"a,{i % 2},q,{i}\n" for i in range(101)),
            "more than 100 values",
            *("--group-key", "id"),
        ),
        case("rows.csv", lambda: HEADER + PAIR * 250_001, "more than 500,000 rows", slow=True),
        case("cells.csv", lambda: strata(900), "150,000,000 for cells × permutations", slow=True),
        case("characters.csv", lambda: HEADER + ("a" * 100_000 + ",1\n") * 1001, "100,000,000 characters", slow=True),
        case(
            "items.csv",
            lambda: "good,bad\n" + "a;" * 500_000 + ",b\n",
            "limit of 500,000 items",
            *("--explode", "good=0,bad=1", "--split", ";"),
            slow=True,
        ),
    ],
)
@pytest.mark.slow
def test_past_a_limit_is_a_refusal_that_names_it(name, make, message, flags, tmp_path):
    (tmp_path / name).write_text(make())
    ran = capped("test", tmp_path / name, *flags)
    (tmp_path / name).unlink()
    assert (ran.returncode, "Traceback" in ran.stderr) == (1, False)
    assert message in ran.stderr


@pytest.mark.parametrize(("name", "flags", "limit"), [("a.csv", [], "512 MiB"), ("a.toml", ["--study"], "1 MiB")])
def test_a_huge_file_is_refused_unread(name, flags, limit, tmp_path):
    with (tmp_path / name).open("wb") as file:
        file.truncate(8 << 30)
    ran = capped("run", *flags, tmp_path / name, "--out", tmp_path / "out")
    assert ran.returncode == 2
    assert f"the limit for this input is {limit}" in ran.stderr


@pytest.mark.slow
def test_a_small_parquet_file_that_unpacks_to_gigabytes_is_refused(tmp_path):
    texts = pyarrow.DictionaryArray.from_arrays([0] * 100_000, ["a" * 90_000])
    pyarrow.parquet.write_table(pyarrow.table({"text": texts}), tmp_path / "a.parquet", store_schema=False)
    assert "unpacks to more than 512 MiB" in capped("test", tmp_path / "a.parquet", mib=1536).stderr


@pytest.mark.slow
def test_60_000_items_fit_in_2_gib(tmp_path):
    rows = [
        row | {"text": f"{row['text']} {index * 7919 % 60_001}"} for index, row in enumerate(batteries.claims(60_000))
    ]
    ran = capped("test", batteries.write(tmp_path / "a.jsonl", rows), "--jobs", 2, mib=2048, seconds=120)
    assert "Read      60,000 items" in ran.stdout
