"""A program that stands between lmtrial and vLLM, so that vLLM cannot outlive its run: `guard.py FOLDER COMMAND...`.

It leads a process group, which all of vLLM's processes inherit. Its standard input is a pipe that only lmtrial holds,
and the system closes that pipe however lmtrial ends, even by SIGKILL. It imports nothing of ours, to start at once.
"""

import contextlib
import os
import select
import shutil
import signal
import subprocess
import sys

GRACE_SECONDS = 5  # for vLLM to give back its shared memory


def main(folder: str, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # unlike SIG_IGN, a handler is not passed on to vLLM
    try:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        while server.poll() is None and not select.select([sys.stdin], [], [], 0.1)[0]:
            pass
        if server.returncode is not None:
            print(f"vLLM ended with the status {server.returncode}.", flush=True)
        os.killpg(os.getpid(), signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(GRACE_SECONDS)
    except OSError as error:
        print(f"{command[0]} cannot be started: {error.strerror}.", flush=True)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
