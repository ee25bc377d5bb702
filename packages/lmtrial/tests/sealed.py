"""The trials that commit 42aa7ca sealed, and a stand-in for their server. Nothing here imports a module of lmtrial.

The archive holds a folder for each trial, and three more entries:

- `models/`: the toy models.
- `replies.json`: what the server replied, by model and prompt.
- `given/`: for each trial, what that commit's `verify --json` and `export` gave. For an unfinished trial, it is what
  they gave once that commit had finished a copy.
"""

import contextlib
import errno
import json
import tarfile
import threading
import time
from pathlib import Path

from .standin import Raw, StandIn, completion

ARCHIVE = Path(__file__).parent / "samples/made_by_42aa7ca.tar.xz"
PORT = 28431  # a served cell's address is pinned, so it can only be finished there
URL = f"http://127.0.0.1:{PORT}/v1"


def unpack(folder):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder


def prompt_of(request):
    return request.body.get("prompt") or request.body["messages"][-1]["content"]


class _Recorded(StandIn):
    def __init__(self, replies, port):
        self.replies, self.port = replies, port
        super().__init__()
        self.reply = self.recorded

    def server_bind(self):
        """Another run of these tests may hold the port for a moment."""
        self.server_address, deadline = ("127.0.0.1", self.port), time.monotonic() + 120
        while True:
            try:
                return super().server_bind()
            except OSError as error:
                if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def recorded(self, request):
        name = request.body["model"]
        if prompt_of(request) not in self.replies[name]:
            return Raw(400, json.dumps({"error": {"message": "The samples hold no such prompt."}}))
        return completion(request, model=name, **self.replies[name][prompt_of(request)])


@contextlib.contextmanager
def recorded_server(replies, port=0):
    with _Recorded(replies, port) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
