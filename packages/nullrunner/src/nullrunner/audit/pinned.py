"""The driver of the pinned tool (section 2 and O1): the user's own copy, run only if its bytes match."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from custody import BadInput, CheckFailed, RunFailed, check_output, read_pinned, seal_bytes
from custody.kit import MIB, StrPath, parse_digest, sha256_bytes
from nullrunner.formats.settings_v1 import PAIRED_SHA256, TOOL_SHA256, AuditSettings
from nullrunner.formats.step_v1 import PAIRED, TOOL

HOME = "https://raw.githubusercontent.com/techno-optimist/honestytools/fb3dcc5"

TIMEOUT = 48 * 3600.0
MAX_TOOL_BYTES = 16 * MIB
MAX_OUTPUT_BYTES = 256 * MIB
# Leads the tool's process group, and ends it, workers and all, when its input closes: so also if we are killed.
_GUARD = ("/bin/sh", "-c", "read line; kill -s KILL 0")

Tool = Mapping[str, bytes]  # the verified bytes, by file name


@dataclass(frozen=True)
class ToolOutput:
    """`exit_code` is None after a time-out, and negative after a signal."""

    exit_code: int | None
    stdout: bytes
    stderr: bytes


def load_tool(
    path: StrPath, *, sha256: str | None = None, paired_sha256: str | None = None, paired: bool = False
) -> Tool:
    """`path` is nulltest.py, or its folder. The paired program lies beside it, and imports it."""
    path = Path(path)
    if path.is_dir():
        path = path / TOOL
    elif path.name == PAIRED:
        path = path.with_name(TOOL)
    tool = {TOOL: read_pinned(path, sha256 or TOOL_SHA256, limit=MAX_TOOL_BYTES)}
    if paired:
        tool[PAIRED] = read_pinned(path.with_name(PAIRED), paired_sha256 or PAIRED_SHA256, limit=MAX_TOOL_BYTES)
    return tool


def tool_for(options: AuditSettings, path: StrPath | None) -> Tool | None:
    """The programs that these options run, verified."""
    if options.engine == "native":
        if path is not None:
            raise BadInput("the engine is native, so --tool would not run: leave it out, or choose another engine")
        return None
    if path is None:
        raise BadInput(
            f"the engine is {options.engine}: name your {TOOL} with --tool (`nullrunner fetch-tool` gets it)"
        )
    paired = options.test == "paired"
    return load_tool(path, sha256=options.tool_sha256, paired_sha256=options.paired_tool_sha256, paired=paired)


def execute(argv: Sequence[str], files: Mapping[str, bytes], *, timeout: float) -> ToolOutput:
    """Run in a private folder that holds only `files`, so that nothing beside the user's copy can be imported."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        with subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0) as guard:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            process = subprocess.Popen([sys.executable, *argv[1:]], cwd=folder, process_group=guard.pid, **streams)
            try:
                exit_code = process.wait(timeout)
            except subprocess.TimeoutExpired:
                exit_code = None
        process.wait()
        out.seek(0)
        err.seek(0)
        return ToolOutput(exit_code, out.read(MAX_OUTPUT_BYTES), err.read(MAX_OUTPUT_BYTES))


def fetch_tool(
    out: StrPath, *, url: str = HOME, tool_sha256: str | None = None, paired_tool_sha256: str | None = None
) -> Path:
    """Download both programs into the folder `out`, and return nulltest.py's path. Only verified bytes are written."""
    pins = {TOOL: parse_digest(tool_sha256 or TOOL_SHA256), PAIRED: parse_digest(paired_tool_sha256 or PAIRED_SHA256)}
    fetched = {}
    for name, pin in pins.items():
        if Path(out, name).exists():
            read_pinned(Path(out, name), pin, limit=MAX_TOOL_BYTES)
        else:
            check_output(Path(out, name))
            fetched[name] = _download(f"{url.rstrip('/')}/{name}", pin)
    for name, data in fetched.items():
        seal_bytes(Path(out, name), data)
    return Path(out, TOOL)


def _download(url: str, pin: str) -> bytes:
    import http.client
    import urllib.request

    if not url.startswith(("https://", "http://")):
        raise BadInput(f"{url}: expected an address that begins with https:// or http://")
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            data: bytes = response.read(MAX_TOOL_BYTES)
    except (OSError, ValueError, http.client.HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError):
            error.close()
        raise RunFailed(
            f"cannot download {url}: {error}. A copy made by other means works too, with --tool."
        ) from error
    if sha256_bytes(data) != pin:
        raise CheckFailed(
            f"{url} is not the pinned file, and nothing was saved\n"
            f"  expected SHA-256 {pin}\n  found    SHA-256 {sha256_bytes(data)}"
        )
    return data
