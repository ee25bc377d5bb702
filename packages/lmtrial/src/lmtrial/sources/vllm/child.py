"""`vllm serve` as a child of this process. It listens on a socket in a folder that only this user can enter."""

import contextlib
import http.client
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from custody import BadInput, RunFailed
from lmtrial.sources.vllm import guard

T = TypeVar("T")
_SOCKET = "socket"
_LONGEST_TEMPORARY_PATH = 40  # a socket's whole path may have 107 bytes, and vLLM's own sockets have long names
_LOG_BYTES, _LOG_LINES = 1 << 16, 20
_LOG_PREFIX = re.compile(r"\x1b\[[\d;]*m|\(\w+ pid=\d+\) |(ERROR|WARNING|INFO) [\d-]+ [\d:]+ \[\S+\] ")
_ERROR_LINE = re.compile(r"[\w.]*(Error|Exception): ")

_FIXED_SETTINGS = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_MAX_STOP_STRINGS": "1024",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
}
# These would let vLLM load other weights or other code, outlive its engine, or ask us for a key.
_DROPPED_SETTINGS = (
    *("VLLM_MODEL_REDIRECT_PATH", "VLLM_USE_MODELSCOPE", "VLLM_ALLOW_RUNTIME_LORA_UPDATING", "VLLM_SERVER_DEV_MODE"),
    *("VLLM_LORA_RESOLVER_CACHE_DIR", "VLLM_LORA_RESOLVER_HF_REPO_LIST", "VLLM_LOGGING_CONFIG_PATH"),
    *("VLLM_KEEP_ALIVE_ON_ENGINE_DEATH", "VLLM_API_KEY", "VLLM_RPC_BASE_PATH"),
)
_SECRET_NAME = re.compile(r"(^|_)(KEY|TOKEN|SECRET|PASSWORD)(_|$)")


class _Version(msgspec.Struct):
    version: str


def find_program(given: str | None) -> str:
    """The absolute path of `vllm`. Only the command line can name it, and never a trial's file."""
    found = shutil.which(os.fspath(Path(given).expanduser()) if given else "vllm")
    if found:
        return os.fspath(Path(found).absolute())
    if given:
        raise BadInput(f"--vllm {given} is no program. Name the file itself, such as ~/vllm-env/bin/vllm.")
    raise BadInput(
        'engine = "vllm" needs the program `vllm`, which is not on the PATH. Install vLLM in an environment of its '
        "own, and pass --vllm PATH."
    )


class Child:
    """A server that has started. `ask` may be called from several threads.

    `files` become its working folder: bytes are written there, and an open descriptor is linked. So it reads what was
    hashed, whatever happens to the names that those files had. `about` is its version and its settings.
    """

    def __init__(
        self, program: str, arguments: Sequence[str], files: Mapping[str, bytes | int], settings: Mapping[str, str]
    ) -> None:
        environment = {name: value for name, value in os.environ.items() if name not in _DROPPED_SETTINGS}
        # vLLM builds some kernels when it starts, with programs of its own environment, such as ninja.
        search_path = os.pathsep.join([*os.get_exec_path(), os.fspath(Path(program).resolve().parent)])
        environment |= {**_FIXED_SETTINGS, **settings, "PATH": search_path}
        with contextlib.ExitStack() as stack:
            short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMPORARY_PATH
            folder = Path(tempfile.mkdtemp(prefix="lmtrial-", dir=None if short else "/tmp"))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            _lay_out(folder, files)
            self.socket_path = os.fspath(folder / _SOCKET)
            self._log = stack.enter_context((folder / "vllm.log").open("a+b"))
            command = [program, "serve", *arguments, "--uds", self.socket_path]
            self._guard = subprocess.Popen(
                [sys.executable, "-I", "-S", guard.__file__, folder, *command],
                cwd=folder,
                env={**environment, "VLLM_RPC_BASE_PATH": os.fspath(folder)},
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,
            )
            stack.callback(self._end_processes)
            self.about = {"vllm": self._version_once_started(), **_recorded(environment)}
            self._stack = stack.pop_all()

    def ask(self, path: str, body: Mapping[str, object], kind: type[T]) -> T:
        try:
            status, reply = self._exchange("POST", path, msgspec.json.encode(body))
        except (OSError, http.client.HTTPException) as error:
            self._has_ended(within=1)  # so that the log is whole
            raise RunFailed(f"vLLM stopped during the run. {self._end_of_log()}") from error
        if status != http.HTTPStatus.OK:
            said = " ".join(reply.decode(errors="replace").split())[:400]
            raise RunFailed(f"vLLM answered {status}: {said}" + (f"\n  {self._end_of_log()}" if status >= 500 else ""))
        try:
            return msgspec.json.decode(reply, type=kind)
        except msgspec.DecodeError as error:
            raise RunFailed(f"vLLM {self.about['vllm']} sent a reply that lmtrial cannot read: {error}") from error

    def close(self) -> None:
        self._stack.close()

    def _version_once_started(self) -> str:
        """There is no time limit, since large weights can take an hour to load."""
        while not self._has_ended(within=0.1):
            with contextlib.suppress(OSError, http.client.HTTPException):
                if self._exchange("GET", "/health", timeout=5)[0] == http.HTTPStatus.OK:
                    return msgspec.json.decode(self._exchange("GET", "/version", timeout=5)[1], type=_Version).version
        raise RunFailed(f"vLLM did not start. {self._end_of_log()}")

    def _exchange(
        self, method: str, path: str, body: bytes | None = None, *, timeout: float | None = None
    ) -> tuple[int, bytes]:
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(timeout)
            connection.sock.connect(self.socket_path)
            connection.request(method, path, body, {"Content-Type": "application/json"})
            with connection.getresponse() as response:
                return response.status, response.read()

    def _has_ended(self, *, within: float) -> bool:
        """The guard is not reaped here, so that its number cannot pass to another process group before ours ends."""
        deadline = time.monotonic() + within
        with contextlib.suppress(ChildProcessError):
            while not os.waitid(os.P_PID, self._guard.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.02)
        return True

    def _end_processes(self) -> None:
        """The guard ends the group once its pipe closes. The signal is for a guard that was itself killed."""
        with self._guard:
            try:
                if self._guard.stdin:
                    self._guard.stdin.close()
                self._has_ended(within=guard.GRACE_SECONDS + 2)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self._guard.pid, signal.SIGKILL)

    def _end_of_log(self) -> str:
        """vLLM's last traceback only says to look above, so the errors that came before it are shown too."""
        size = os.fstat(self._log.fileno()).st_size
        text = os.pread(self._log.fileno(), _LOG_BYTES, max(0, size - _LOG_BYTES)).decode(errors="replace")
        lines = [line for line in _LOG_PREFIX.sub("", text).splitlines() if line.strip()]
        earlier = list(dict.fromkeys(filter(_ERROR_LINE.match, lines[:-_LOG_LINES])))[:3]
        shown = [*earlier, *(["…"] if earlier else []), *lines[-_LOG_LINES:]]
        printable = ("".join(filter(str.isprintable, line))[:600] for line in shown)
        return "\n    ".join(["The end of its log:", *printable])


def _lay_out(folder: Path, files: Mapping[str, bytes | int]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        if isinstance(content, bytes):
            (folder / name).write_bytes(content)
        else:
            (folder / name).symlink_to(f"/proc/{os.getpid()}/fd/{content}")


def _recorded(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: "(set)" if _SECRET_NAME.search(name) else value
        for name, value in sorted(environment.items())
        if name.startswith("VLLM_")
    }
