import http.server
import os
import subprocess
import sys
import threading

import pytest
from toys import flags, write_raw

import lmscore
from custody import sha256_file
from lmscore.likelihood.protocol import LIKELIHOOD
from lmscore.runner.running import Watcher, run

from .helpers import ToyScorer, write_cases

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from lmscore.cli import main; main()"


def test_a_run_prints_counts_its_path_and_its_digest_and_users_text_cannot_steer_the_terminal(cli, tmp_path):
    cases = write_cases(tmp_path, [{"id": "\x1b[2J[bold]x", "prompt": "p", "candidates": ["a"], "correct": 0}])
    outcome = cli("lmscore", "run", "--cases", cases, *flags(write_raw(tmp_path)))
    (path,) = (tmp_path / "artifacts").iterdir()
    assert (outcome.code, outcome.err) == (0, "")
    for text in ("1 of 1", f"artifacts/{path.name}", sha256_file(path), "\\x1b[2J[bold]x", "exploratory"):
        assert text in outcome.out
    assert cli("lmscore", "verify", path, "--json").json["sha256"] == sha256_file(path)


def test_all_but_a_run_and_a_replay_works_without_torch(tmp_path):
    model = write_raw(tmp_path)
    result = lmscore.run(**model, shard="0/1", out=tmp_path).path
    for command in (
        ["--help"],
        ["plan", *flags(model)],
        ["freeze", *flags(model)],
        *([verb, result] for verb in ("verify", "report", "merge")),
    ):
        done = subprocess.run(
            [sys.executable, "-c", WITHOUT_TORCH, *command], cwd=tmp_path, capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--study", "raw26k"], "there is no study raw26k"),
        (["run", "--model", "./absent"], "no model folder"),
        (["run", "--model", ""], "--model is empty"),
        (["run", "--model", ".", "--ckpt", "a"], "either by --model"),
        (["run", "--ckpt", "a"], "--tokenizer FILE"),
        (["run", "--tokenizer", "a"], "--ckpt FILE"),
        (["run", "--cases", "absent.jsonl"], "cannot read absent.jsonl"),
        (["run", "--study", "smollm2", "--cases", "a"], "--cases conflicts"),
        (["run", "--out", "."], "exists"),
        (["verify", "a.json", "--ckpt", "a"], "serves only --replay"),
        (["run", "--out", "new/"], "does not name a file"),
        (["run", "--shard", "0/2", "--out", ""], "--out is empty"),
        (["run", "--model", __file__], "a raw checkpoint as --ckpt"),
        (["run", "--ckpt", "\udcff.pt", "--tokenizer", "a"], "is not UTF-8"),
        (["run", "--encoding", "cp1252"], "pass --cases"),
        (["run", "--chat", "--no-chat"], "given twice"),
        (["run", "--study=raw260k", "--study", "smollm2"], "given twice"),
        (["merge", "."], "no shard"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(cli, tmp_path, arguments, message):
    outcome = cli("lmscore", *arguments)
    assert (outcome.code, outcome.out, list(tmp_path.iterdir())) == (2, "", [])
    assert outcome.err.startswith("error: ")
    assert message in outcome.err


def test_a_misspelt_keyword_is_not_passed_over():
    with pytest.raises(TypeError, match="exection"):
        lmscore.plan(exection="shared")


def test_a_model_that_cannot_be_downloaded_gets_one_message(tmp_path):
    class EmptyHub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(404)

        do_GET = do_HEAD

    with http.server.HTTPServer(("127.0.0.1", 0), EmptyHub) as hub:
        threading.Thread(target=hub.serve_forever).start()
        places = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_CACHE": str(tmp_path / "cache")}
        done = subprocess.run(
            [sys.executable, "-c", WITHOUT_TORCH, "run"],
            cwd=tmp_path,
            env={**os.environ, **places},
            capture_output=True,
            text=True,
        )
        hub.shutdown()
    assert (done.returncode, "Traceback" in done.stderr, (tmp_path / "artifacts").exists()) == (3, False, False)
    assert "cannot download the model HuggingFaceTB/SmolLM2-135M-Instruct" in done.stderr


def test_plan_says_how_much_memory_the_model_needs(cli, tmp_path):
    model = write_raw(tmp_path)
    assert "for its weights in bfloat16" in cli("lmscore", "plan", *flags(model), "--dtype", "bfloat16").out
    assert lmscore.plan(tokenizer=model["tokenizer"])["memory"] is None


def test_what_the_engine_notes_during_a_run_is_shown_and_kept(tmp_path):
    class Noting(ToyScorer):
        def score(self, pairs, meter):
            meter.notes.add("no prefix was shared")
            return super().score(pairs, meter)

    shown, options = [], {**write_raw(tmp_path), "out": tmp_path / "r.json"}
    sealed = run(
        LIKELIHOOD, options, load=Noting(lambda index, pair: (-1.0, -1.0, -2.0)).load, watcher=Watcher(shown.append)
    )
    assert shown == sealed.result["warnings"] == ["no prefix was shared"]
