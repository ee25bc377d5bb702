"""The driver, against stand-in programs with their own pins; `fetch-tool`, against a server on loopback."""

import functools
import http.server
import subprocess
import sys
import threading
import time

import pytest

import nullrunner
from custody.errors import BadInput, CheckFailed, RunFailed
from custody.pins import sha256_bytes

from . import batteries
from .standin import write_scripted, write_standin

# It starts a worker that beats for as long as it lives, and then hangs.
HANGS = """
import os, time
if os.fork() == 0:
    for _ in range(1500):
        with open({beat!r}, "a") as file:
            file.write(".")
        time.sleep(0.02)
    os._exit(0)
time.sleep(30)
"""


@pytest.fixture
def file(tmp_path):
    return batteries.write(tmp_path / "b1_items.jsonl", batteries.claims(24))


def assert_stops_beating(beat):
    for _ in range(20):
        size = beat.stat().st_size
        time.sleep(0.2)
        if beat.stat().st_size == size:
            return
    pytest.fail("the tool's worker is still running")


def test_the_contracts_command_is_run_and_all_its_evidence_kept(file, tmp_path):
    tool = write_scripted(tmp_path / "tool", before="print('ran', *sys.orig_argv[1:], file=sys.stderr)")
    result = nullrunner.run(file, out=tmp_path / "out", **tool)
    words = "-E -s nulltest.py b1_items.jsonl --text-key text --label-key label --stratum-key category --json"
    for step, code in {"planted-0": 1, "planted-3": 1, "shuffled-0": 0, "primary": 0}.items():
        place = tmp_path / "out" / step
        assert (place / "stderr.txt").read_text() == f"ran {words}\n"
        assert batteries.read(place / "command.json") == {"argv": ["python3", *words.split()], "exit_code": code}
        assert batteries.read(place / "report.json")["tool"] == "stand-in"
    assert batteries.read(tmp_path / "out/tool-explain/report.json")["explain"]
    assert (result["engine"]["tool_sha256"], result["engine"]["contract_tool"]) == (tool["tool_sha256"], False)
    assert nullrunner.verify(tmp_path / "out").result == result


def test_a_tool_that_is_not_the_pinned_one_never_runs(file, tmp_path):
    tool = write_scripted(tmp_path / "tool", before=f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(CheckFailed, match=f"(?s)0e103dc41a3c208d.*{tool['tool_sha256']}"):
        nullrunner.run(file, out=tmp_path / "out", tool=tool["tool"])
    with pytest.raises(CheckFailed, match=r"(?s)nulltest_paired\.py.*2fbbebca77abd8b4"):
        nullrunner.cue_test(file, out=tmp_path / "out", pair_key="id", **tool | {"paired_tool_sha256": None})
    assert not (tmp_path / "ran").exists()
    assert not (tmp_path / "out").exists()


def test_nothing_beside_the_tool_or_on_pythonpath_is_imported(file, tmp_path, monkeypatch):
    tool = write_scripted(tmp_path / "tool")
    (tmp_path / "tool/argparse.py").write_text("raise SystemExit(9)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "tool"))
    assert nullrunner.cue_test(file, out=tmp_path / "out", **tool)["verdict"] == "PASS"


@pytest.mark.parametrize(
    ("before", "reason"),
    [
        ("raise ValueError('SECRET')", "not a JSON report (exit code 1)"),
        ("import os; os.kill(os.getpid(), 9)", "not a JSON report (exit code -9)"),
        ("print('SECRET PASS'); sys.exit(0)", "not a JSON report (exit code 0)"),
        ("amend = lambda report: {'error': 'SECRET'}", "it has no verdict"),
        ("amend = lambda report: report | {'n': 3}", "its n should be 24"),
        ("amend = lambda report: report | {'battery_sha256': 'SECRET'}", "its battery_sha256 should be"),
        ("amend = lambda report: report | {'tool_sha256': 'SECRET'}", "its tool_sha256 should be"),
        ("amend = lambda report: report | {'verdict': 'DISQUALIFIED'}", "does not follow from worst_cell.adj_p"),
        ("amend = lambda report: report | {'nulls': 'SECRET'}", "malformed"),
        ("leave = sys.exit; sys.exit = lambda code: leave(1)", "does not go with its exit code"),
    ],
)
def test_a_crash_or_a_wrong_report_is_an_error_and_never_a_verdict(before, reason, file, tmp_path):
    with pytest.raises(RunFailed) as failure:
        nullrunner.cue_test(file, out=tmp_path / "out", **write_scripted(tmp_path / "tool", before=before))
    assert reason in str(failure.value)
    assert "SECRET" not in str(failure.value)
    kept = {path.name for path in (tmp_path / "out/primary").iterdir()}
    assert kept == {"b1_items.jsonl", "command.json", "stderr.txt", "stdout.txt"}
    assert not (tmp_path / "out/result.json").exists()


@pytest.mark.slow
def test_a_time_out_is_an_error_and_ends_the_tools_workers(file, tmp_path):
    tool = write_scripted(tmp_path / "tool", before=HANGS.format(beat=str(tmp_path / "beat")))
    with pytest.raises(RunFailed, match=r"stopped after 1\.5 seconds"):
        nullrunner.cue_test(file, out=tmp_path / "out", timeout=1.5, **tool)
    assert_stops_beating(tmp_path / "beat")


def test_the_tool_does_not_outlive_a_killed_run(file, tmp_path, monkeypatch):
    tool = write_scripted(tmp_path / "tool", before=HANGS.format(beat=str(tmp_path / "beat")))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    flags = ["--tool", tool["tool"], "--tool-sha256", tool["tool_sha256"], "--out", tmp_path / "out"]
    with subprocess.Popen(
        [sys.executable, "-c", "from nullrunner.cli import main; main()", "run", file, *flags]
    ) as run:
        while not (tmp_path / "beat").exists() and run.poll() is None:
            time.sleep(0.02)
        run.kill()
    assert_stops_beating(tmp_path / "beat")


@pytest.mark.parametrize("pair_key", [None, "id"])
def test_both_engines_agree_when_the_tool_is_the_plain_twin(pair_key, tmp_path):
    rows = [row | {"id": index // 2} for index, row in enumerate(batteries.claims(24))]
    file, tool = batteries.write(tmp_path / "a.jsonl", rows), write_standin(tmp_path / "tool", fast=False)
    flags = {"engine": "both", "pair_key": pair_key, "n_perm": 100, "alpha": 0.5}
    result = nullrunner.cue_test(file, out=tmp_path / "out", **flags, **tool)
    assert batteries.read(tmp_path / "out/primary/native-report.json")["nulls"] == result["nulls"]
    assert nullrunner.verify(tmp_path / "out", replay=True).result == result


def test_one_cell_that_differs_between_the_engines_is_named(file, tmp_path):
    amend = (
        "def amend(report):\n    report['nulls']['shape']['per_stratum']['b']['threshold'] = 0.123\n    return report"
    )
    tool = write_standin(tmp_path / "tool", fast=False, before=amend)
    with pytest.raises(CheckFailed, match=r"nulls\.shape\.b\.threshold: native 0\.\d+, pinned 0\.123"):
        nullrunner.cue_test(file, out=tmp_path / "out", engine="both", n_perm=100, alpha=0.5, **tool)


def test_another_version_of_the_tool_may_have_another_probe(file, tmp_path, cli):
    amend = "amend = lambda report: json.loads(json.dumps(report).replace('length', 'seventh'))"
    tool = write_scripted(tmp_path / "tool", before=amend)
    ran = cli("nullrunner", "run", file, "--out", "out", "--tool", tool["tool"], "--tool-sha256", tool["tool_sha256"])
    assert "a tool other than the contract's" in ran.out
    assert "seventh" in ran.out
    assert "<th>seventh" in (tmp_path / "out/report.html").read_text()


def test_the_selftest_is_recorded_by_hash_and_its_exit_code_is_no_gate(tmp_path, cli):
    tool = write_scripted(tmp_path / "tool")
    ran = cli("nullrunner", "selftest", "--tool", tool["tool"], "--tool-sha256", tool["tool_sha256"], "--out", "out")
    result = nullrunner.verify(tmp_path / "out").result
    assert (ran.code, result["exit_code"], result["stdout_sha256"]) == (0, 2, sha256_bytes(b"INDISTINGUISHABLE\n"))
    assert result["stdout_sha256"] in ran.out


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The keywords that fetch a stand-in from our own server."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    pins = write_scripted(tmp_path / "site")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=pins.pop("tool").parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield {"url": f"http://127.0.0.1:{server.server_port}", **pins}
        server.shutdown()


def test_fetch_tool_seals_both_programs_and_does_not_fetch_them_twice(served, tmp_path, cli):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in served.items()]
    assert cli("nullrunner", "fetch-tool", "--out", "got", *flags).code == 0
    for name in ("nulltest.py", "nulltest_paired.py"):
        assert (tmp_path / "got" / name).read_bytes() == (tmp_path / "site" / name).read_bytes()
        (tmp_path / "site" / name).unlink()
    assert nullrunner.fetch_tool(tmp_path / "got", **served) == tmp_path / "got/nulltest.py"


def test_fetch_tool_saves_nothing_unless_both_match(served, tmp_path):
    with pytest.raises(CheckFailed, match=r"nulltest_paired\.py is not the pinned file"):
        nullrunner.fetch_tool(tmp_path / "got", **served | {"paired_tool_sha256": None})
    with pytest.raises(RunFailed, match="404"):
        nullrunner.fetch_tool(tmp_path / "got", **served | {"url": served["url"] + "/absent"})
    with pytest.raises(BadInput, match="begins with https://"):
        nullrunner.fetch_tool(tmp_path / "got", **served | {"url": str(tmp_path / "site")})
    assert not (tmp_path / "got").exists()


def test_a_tool_with_no_explain_flag_still_gives_a_run_and_a_test(file, tmp_path):
    tool = write_scripted(tmp_path / "tool", before="if '--explain' in sys.argv: sys.exit(2)")
    result = nullrunner.run(file, out=tmp_path / "run", **tool)
    assert (result["outcome"]["status"], result["steps"][-1]["name"]) == ("PASS", "primary")
    assert "gave no --explain tables" in result["notes"][0]
    assert "tool-explain/stderr.txt" in (tmp_path / "run/SHA256SUMS").read_text()
    assert nullrunner.verify(tmp_path / "run").result == result
    tested = nullrunner.cue_test(file, out=tmp_path / "test", explain=True, **tool)
    assert tested["explain"][0]["null"] == "length"
    assert nullrunner.verify(tmp_path / "test").result == tested
