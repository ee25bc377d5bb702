import os

import pytest

from custody import BadInput, CheckFailed, RunFailed
from custody.kit.terminal import new_app, print_table, progress, run_app, say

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


def test_an_ascii_terminal_gets_escapes():
    code = "from custody.kit.terminal import *; print_table(['h'], [['漢']])"
    assert "\\u6f22" in python(code, env={**os.environ, "PYTHONIOENCODING": "ascii"}).stdout


def test_progress_is_silent_off_a_terminal(capsys):
    with progress("work", 2) as advance:
        advance(2)
    assert capsys.readouterr() == ("", "")
