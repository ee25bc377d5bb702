"""A stand-in for `vllm serve`, which starts at once. Its model's logits follow from the weights' bytes and the tokens.

It reports to the folder $FAKE_VLLM, where a test may leave orders.json: `fails_to_start`, `hangs_after` or
`crashes_after` so many requests, a `script` that the model writes after "A:", `clamps`, and `ignores_adapter`.
"""

import hashlib
import itertools
import json
import math
import os
import random
import socketserver
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path

VOCABULARY = 264


def log_probabilities(weights, tokens):
    draws = random.Random(repr((weights, list(tokens[-4:]))))
    logits = [8 * draws.random() for _ in range(VOCABULARY)]
    total = math.log(sum(map(math.exp, logits)))
    return [logit - total for logit in logits]


def weights_of(*paths):
    return hashlib.sha256(b"".join(Path(path).read_bytes() for path in paths)).hexdigest()


def best(values, count):
    return sorted(range(VOCABULARY), key=lambda token: -values[token])[:count]


class Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads, request_queue_size = True, 1024

    def __init__(self, arguments, reports, orders):
        import tokenizers

        self.reports, self.orders, self.counter = reports, orders, itertools.count()
        self.tokenizer = tokenizers.Tokenizer.from_file("model/tokenizer.json")
        self.weights = {"model": weights_of("model/model.safetensors")}
        if "--enable-lora" in arguments:
            adapter = [] if orders.get("ignores_adapter") else ["adapter/adapter_model.safetensors"]
            self.weights["adapter"] = weights_of("model/model.safetensors", *adapter)
        super().__init__(arguments[arguments.index("--uds") + 1], Handler)

    def complete(self, body):
        with (self.reports / "requests.jsonl").open("a") as file:
            file.write(json.dumps(body) + "\n")
        number = next(self.counter)
        if number >= self.orders.get("crashes_after", math.inf):
            print("(EngineCore pid=7) RuntimeError: the device is lost", flush=True)
            os._exit(3)
        if number >= self.orders.get("hangs_after", math.inf):
            (self.reports / "hanging").touch()
            while not (self.reports / "go on").exists():
                threading.Event().wait(0.01)
        prompt, choice = body["prompt"], self.generated(body)
        if (count := body.get("prompt_logprobs")) is not None:
            positions = [self.next_token(body, prompt[:at]) for at in range(1, len(prompt))]
            choice["prompt_logprobs"] = [None] + [
                {each: {"logprob": values[each]} for each in (token, *best(values, count))}
                for token, values in zip(prompt[1:], positions, strict=True)
            ]
        return {"model": body["model"], "usage": {"prompt_tokens": len(prompt)}, "choices": [choice]}

    def generated(self, body):
        tokens, tops, reason, draws = [], [], "length", random.Random(body.get("seed"))
        while len(tokens) < body["max_tokens"] and reason == "length":
            values = self.next_token(body, body["prompt"] + tokens)
            noisy = [value - body["temperature"] * math.log(draws.expovariate(1)) for value in values]
            tokens += best(noisy, 1)
            named = body.get("logprob_token_ids") or best(values, body.get("logprobs") or 0)
            tops.append({f"token_id:{each}": values[each] for each in (tokens[-1], *named)})
            text = self.tokenizer.decode(tokens, skip_special_tokens=False)
            if tokens[-1] in body.get("stop_token_ids", ()) or any(stop in text for stop in body.get("stop", ())):
                reason = "stop"
        logprobs = {"top_logprobs": tops} if body.get("logprobs") else None
        return {"token_ids": tokens, "finish_reason": reason, "logprobs": logprobs}

    def next_token(self, body, tokens):
        if self.orders.get("clamps"):
            return [-9999.0] * VOCABULARY
        if script := self.orders.get("script"):
            written = self.tokenizer.decode(tokens).rpartition("A:")[2]
            wanted = [*self.tokenizer.encode(script[len(written) :]).ids, 0][0]
            return [-0.01 if token == wanted else -20.0 for token in range(VOCABULARY)]
        return log_probabilities(self.weights[body["model"]], tokens)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply({"version": "0.0.fake"})

    def do_POST(self):
        self.reply(self.server.complete(json.loads(self.rfile.read(int(self.headers["Content-Length"])))))

    def reply(self, value):
        data = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


def main():
    reports = Path(os.environ["FAKE_VLLM"])
    orders = json.loads((reports / "orders.json").read_text())
    worker = subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 600"])  # as stubborn as a real one can be
    start = {
        "arguments": sys.argv[1:],
        "environment": {name: value for name, value in os.environ.items() if name.startswith(("VLLM_", "HF_"))},
        "path": os.get_exec_path(),
        "processes": [os.getppid(), os.getpid(), worker.pid],
        "folder": str(Path.cwd()),
        "mode": Path.cwd().stat().st_mode & 0o777,
        "files": {str(path): weights_of(path) for path in Path().glob("*/*")},
    }
    with (reports / "starts.jsonl").open("a") as file:
        file.write(json.dumps(start) + "\n")
    if orders.get("fails_to_start"):
        print("(Worker pid=9) ValueError: No available memory for the cache blocks.")
        print("  a line of a traceback\n" * 40 + "RuntimeError: Engine core initialization failed. \x1b[2J")
        sys.exit(1)
    Server(sys.argv, reports, orders).serve_forever()


if __name__ == "__main__":
    main()
