import json
import os
import subprocess
import sys

import pytest
import typer

from custody import BadInput, CheckFailed, RunFailed
from custody.kit.terminal import JsonFlag, new_app, print_json, print_table, progress, run_app, say

from .support import python


@pytest.mark.parametrize(
    ("error", "code"), [(CheckFailed, 1), (BadInput, 2), (RunFailed, 3), (OSError, 3), (MemoryError, 3)]
)
def test_a_foreseen_failure_is_a_message_and_an_exit_code(capsys, error, code):
    app = new_app("A toy.")

    @app.command()
    def fail(name: str = ""):
        raise error(f"cannot use {name}")

    with pytest.raises(SystemExit) as stop:
        run_app(app, "toy", ["--name", "\x1b[2J"])
    assert (stop.value.code, *capsys.readouterr()) == (code, "", "error: cannot use \\x1b[2J\n")


def test_users_text_stays_text(capsys):
    say("é\n\u202e\udc80")
    print_table(["[b]h", "n"], [["[red]x[/] :smile:\x07", 12]])
    out = capsys.readouterr().out
    assert out.startswith("é\\n\\u202e\\udc80\n")
    assert "[b]h" in out
    assert "[red]x[/] :smile:\\x07" in out


def test_what_draws_nothing_shows_as_its_escape_and_an_accent_does_not(capsys):
    say("a\ufe0f\u3164\u034f\u2800\U000e0100 e\u0301")
    assert capsys.readouterr().out == "a\\ufe0f\\u3164\\u034f\\u2800\\U000e0100 e\u0301\n"


def test_an_ascii_terminal_gets_escapes():
    code = "from custody.kit.terminal import *; print_table(['h'], [['漢']])"
    assert "\\u6f22" in python(code, env={**os.environ, "PYTHONIOENCODING": "ascii"}).stdout


def test_progress_is_silent_off_a_terminal(capsys):
    with progress("work", 2) as advance:
        advance(2)
    assert capsys.readouterr() == ("", "")


def toy(command):
    """An app whose `verify` is `command`."""
    app = new_app("A toy.")
    app.command("other")(command)
    app.command("verify")(command)
    return app


@pytest.mark.parametrize(
    ("words", "printed"), [("verify --json", True), ("verify", False), ("other --json", False)], ids=str
)
def test_a_failed_verify_is_json_when_asked(capsys, words, printed):
    def fail(json: JsonFlag = False):
        raise CheckFailed("a differs\n  Restore it.")

    with pytest.raises(SystemExit) as stop:
        run_app(toy(fail), "toy", words.split())
    expected = {"ok": False, "error": "a differs\n  Restore it.", "exit_code": 1} if printed else None
    assert (stop.value.code, json.loads(capsys.readouterr().out or "null")) == (1, expected)


@pytest.mark.parametrize("verdict", [0, 1])
@pytest.mark.parametrize("show", [say, print_json, lambda text: print_table(["h"], [[text]]), typer.echo])
def test_a_closed_pipe_gives_the_verdicts_code_or_141(monkeypatch, show, verdict):
    def decide():
        show("A line.")
        raise typer.Exit(verdict)

    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        patch.setattr(sys, "stderr", sys.stderr)  # typer wraps both
        with pytest.raises(SystemExit) as stop:
            run_app(toy(decide), "toy", ["verify"])
    assert stop.value.code == (141 if show is typer.echo else verdict)


def test_a_process_whose_reader_has_left_ends_in_silence():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-c", "from custody.cli import main; main()", "hash", __file__]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=120)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
