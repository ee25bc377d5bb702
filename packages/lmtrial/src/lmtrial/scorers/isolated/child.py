"""A function that runs in a child process, with a time limit, in a folder that holds only the files that it is given.

This keeps an honest scorer from depending on what the lock does not pin, and its failures from taking the run down. It
is no sandbox: the child has the user's rights.
"""

import contextlib
import json
import os
import select
import signal
import site
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_WORKER = Path(__file__).with_name("worker.py")
_SECONDS_TO_LOAD = 300  # a scorer may import a large library, or load a model
_INHERITED = ("PATH", "LD_LIBRARY_PATH")  # and so no key, and no setting that could change a score


class ChildFailed(Exception):
    """The function raised, or its process ended. The message completes "The scorer …"."""


class ChildTimedOut(ChildFailed):
    pass


class Child:
    """It starts with the first call, and again after a call that it did not survive."""

    def __init__(self, file: str, function: str, files: Mapping[str, bytes]) -> None:
        self._command = [sys.executable, "-P", "-B", str(_WORKER), file, function, str(_SECONDS_TO_LOAD)]
        self._files = files
        self._stack = contextlib.ExitStack()
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._process = None
        self._stack.close()

    def call(self, arguments: Sequence[object], seconds: float) -> Any:
        process = self._process or self._start()
        assert process.stdin
        with contextlib.suppress(BrokenPipeError):  # the missing reply says how it ended
            process.stdin.write(json.dumps([arguments, seconds], default=str).encode() + b"\n")
            process.stdin.flush()
        return self._reply(process, seconds)

    def _start(self) -> subprocess.Popen[bytes]:
        root = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="lmtrial-scorer-"))).resolve()
        folder, home = root / "scorer", root / "home"
        folder.mkdir()
        home.mkdir()
        for name, data in self._files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        environment |= {"HOME": str(home), "TMPDIR": str(home), "PYTHONHASHSEED": "0", "PYTHONUTF8": "1"}
        environment["PYTHONUSERBASE"] = site.getuserbase()  # where `pip install --user` puts packages
        self._printed = self._stack.enter_context((root / "printed").open("w+b"))
        process = self._process = subprocess.Popen(
            self._command,
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._printed,
            start_new_session=True,
        )
        self._stack.callback(_end, process)
        try:
            self._reply(process, _SECONDS_TO_LOAD)
        except ChildFailed as error:
            self.close()
            raise ChildFailed(f"could not be loaded: it {error}") from error
        return process

    def _reply(self, process: subprocess.Popen[bytes], seconds: float) -> Any:
        assert process.stdout
        deadline, line = time.monotonic() + seconds, b""
        while not line.endswith(b"\n"):
            if not select.select([process.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
                self.close()
                raise ChildTimedOut(f"did not return within {seconds:g} seconds")
            if not (more := os.read(process.stdout.fileno(), 1 << 16)):
                self._printed.seek(max(self._printed.seek(0, os.SEEK_END) - 300, 0))
                printed = self._printed.read().decode(errors="replace").strip()
                self.close()
                last_words = f", after it printed {printed!r}" if printed else ""
                raise ChildFailed(f"ended its process with the status {process.returncode}{last_words}")
            line += more
        reply = json.loads(line)
        if "error" in reply:
            raise ChildFailed(f"raised {reply['error']}")
        return reply["value"]


def _end(process: subprocess.Popen[bytes]) -> None:
    """End the child, and whatever it started."""
    with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS refuses a group that has ended
        os.killpg(process.pid, signal.SIGKILL)
    with contextlib.suppress(BrokenPipeError), process:
        pass
