"""A stand-in for an OpenAI-compatible server, on loopback, which adds one to the number that it is asked about."""

import contextlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def number(self):
        text = self.body.get("prompt") or self.body["messages"][-1]["content"]
        return int(re.findall(r"What is (\d+)", text)[-1])


@dataclass
class Raw:
    """`missing` is how many more bytes are announced than sent. `drip` is the seconds between two bytes."""

    status: int
    body: str = ""
    headers: dict = field(default_factory=dict)
    missing: int = 0
    drip: float = 0


def completion(request, text, reason="stop", model="served-1", **message):
    choice = {"message": {"content": text, **message}} if "messages" in request.body else {"text": text}
    body = {"model": model, "system_fingerprint": "build-7", "choices": [{**choice, "finish_reason": reason}]}
    return Raw(200, json.dumps(body))


def right(request, **more):
    return completion(request, f" {request.number + 1}", **more)


class StandIn(ThreadingHTTPServer):
    """`reply(request)` gives a `Raw`. `ended` is set when the test is over, for a reply that hangs."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.reply, self.requests = f"http://127.0.0.1:{self.server_port}/v1", right, []
        self.ended = threading.Event()

    @property
    def asked(self):
        return [request.number for request in self.requests]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.requests.append(request)
        raw = self.server.reply(request)
        data = raw.body.encode()
        headers = {"Content-Type": "application/json", "Content-Length": str(len(data) + raw.missing)}
        headers |= {"Server": self.version_string(), **raw.headers}
        with contextlib.suppress(ConnectionError):  # the client may have given up
            self.send_response_only(raw.status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            while raw.drip and data and not self.server.ended.wait(raw.drip):
                data = data[self.wfile.write(data[:1]) :]
            self.wfile.write(data)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def standing_in():
    with StandIn() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.ended.set()
            server.shutdown()
            thread.join()
