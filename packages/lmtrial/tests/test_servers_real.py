"""What Ollama and llama.cpp's server do to a long prompt or a choice task, on the real programs and a tiny model."""

import contextlib
import importlib.util
import os
import shutil
import signal
import socket
import subprocess

import pytest

import lmtrial
from custody import BadInput, RunFailed
from lmtrial.views.cautions import cautions

from .on_vllm import wait_until
from .real_servers import command_in, write_tiny_smollm2
from .trials import QUIZ, SUMS, findings_of, rows_of, sum_rows, write_rows, write_trial

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def gguf(needs, tmp_path_factory):
    needs(importlib.util.find_spec("gguf"), "gguf, from `uv sync --group oracles`")
    from gguf_model import write_gguf

    folder = tmp_path_factory.mktemp("models")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        yield write_gguf(write_tiny_smollm2(folder / "tiny"), folder / "tiny.gguf")


@pytest.fixture(scope="module")
def ollama(needs, gguf):
    """Its model has a context of 512 tokens."""
    from gguf_model import ask

    program = needs(shutil.which("ollama"), "ollama on PATH, from .ci/install-ollama")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {"HOME": str(gguf.parent), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": "512"}
    options = {
        "env": os.environ | settings,
        "cwd": gguf.parent,
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
    }
    (gguf.parent / "Modelfile").write_text(f"FROM ./{gguf.name}\nPARAMETER num_thread 1\n")

    def is_up():
        with contextlib.suppress(OSError):
            return ask(f"http://{host}/api/version")

    with subprocess.Popen([program, "serve"], start_new_session=True, **options) as server:
        try:
            wait_until(is_up)
            subprocess.run([program, "create", "tiny"], check=True, **options)
            yield {"url": f"http://{host}/v1", "name": "tiny"}
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def trial(folder, model, *, words, **keys):
    write_rows(folder / "sums.jsonl", [row | {"question": "so " * words + row["question"]} for row in sum_rows(8)])
    return write_trial(folder, models={"far": model}, tasks={"sums": SUMS | {"max_tokens": 2} | keys})


@pytest.mark.parametrize("chat", [False, True])
def test_a_prompt_that_ollama_cuts_or_takes_a_shot_from_stops_the_run(ollama, tmp_path, chat):
    with pytest.raises(RunFailed, match="cut its prompt short"):
        lmtrial.run(folder := trial(tmp_path, ollama | {"chat": chat}, words=95, shots=4))
    assert list(folder.glob("journal/*")) == []
    lmtrial.run(trial(tmp_path, ollama | {"chat": chat}, words=95, shots=3))
    assert all(400 < row.prompt_tokens < 512 for row in rows_of(folder)["far/sums"])
    assert any("Ollama, which puts a plain prompt" in each for each in cautions(findings_of(folder))) != chat


def test_ollama_ignores_a_requests_top_k_which_is_told(ollama, tmp_path):
    """Only the likeliest token could be drawn if it obeyed."""
    rows = {}
    for name, keys in {"greedy": {}, "drawn": {"temperature": 2, "top_k": 1}}.items():
        lmtrial.run(folder := trial(tmp_path / name, ollama | {"chat": True}, words=0, **keys))
        rows[name] = [row.response for row in rows_of(folder)["far/sums"]]
        assert any("takes no top_k" in each for each in cautions(findings_of(folder))) == bool(keys)
    assert rows["drawn"] != rows["greedy"]


def test_the_manuals_llama_server_leaves_each_request_an_eighth_adds_cuts_and_ignores_echo(needs, gguf, tmp_path):
    from gguf_model import ask, llama_server

    words = command_in("docs/models-elsewhere.md", "llama-server")
    program = needs(shutil.which(words[0]), "llama-server on PATH, from conda-forge's llama.cpp")
    flags = words[words.index("--alias") : words.index("--host")]
    with llama_server(program, gguf, *flags, "--threads", 1) as address:
        assert ask(f"{address}/props")["default_generation_settings"]["n_ctx"] == 4096
        far = {"url": f"{address}/v1", "name": "qwen-72b", "retries": 0}
        lmtrial.run(folder := trial(tmp_path / "fits", far, words=700))
        assert all(700 < row.prompt_tokens < 720 for row in rows_of(folder)["far/sums"] if row.finish != "filtered")
        lmtrial.run(folder := trial(tmp_path / "sampled", far, words=0, temperature=1))
        defaults = ask(f"{address}/props")["default_generation_settings"]["params"]
        assert (defaults["top_k"] > 0, defaults["min_p"] > 0) == (True, True)
        assert any("a top_k and a min_p of its own" in each for each in cautions(findings_of(folder)))
        with pytest.raises(BadInput, match='set answer = "letter"'):
            lmtrial.run(write_trial(tmp_path / "choice", models={"far": far}, tasks={"quiz": QUIZ}))
        # This comes last, since it leaves abandoned requests with the server.
        with pytest.raises(RunFailed, match=r"exceeds the available context size"):
            lmtrial.run(trial(tmp_path / "long", far, words=4100))
