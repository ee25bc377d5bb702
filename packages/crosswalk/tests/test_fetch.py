"""Downloads, by the real client, from a hub on the loopback address."""

import http.server
import json
import os
import subprocess
import sys
import threading

import pytest

import crosswalk
from crosswalk.errors import PinMismatch
from custody import BadInput

from .support import GRAPH_FILES, HLE_FILE, make_study, sha256, write

HLE_PATH = f"/datasets/cais/hle/resolve/5a81a4c7271a2a2a312b9a690f0c2fde837e4c29/data/{HLE_FILE}"
GRAPH_PATH = "/datasets/openai/graphwalks/resolve/be6cc6ecf9b4d495b07d1ff53d2a16598e90fed7/"


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.asked.append(self.path)
        path = hub.data / self.path.rpartition("/")[2]
        if "/hle/" in self.path and self.headers["Authorization"] != "Bearer hf_invented":
            status, data, headers = 401, b"", {"X-Error-Code": "GatedRepo"}
        elif "/resolve/" not in self.path or not path.exists():
            status, data, headers = 404, b"", {"X-Error-Code": "EntryNotFound"}
        else:
            status, data = 200, path.read_bytes()
            headers = {"X-Repo-Commit": self.path.split("/")[5], "X-Linked-Etag": f'"{sha256(data)}"'}
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(data))}).items():
            self.send_header(name, value)
        self.end_headers()
        return data

    def do_GET(self):
        self.wfile.write(self.server.in_transit(self.do_HEAD()))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.data, server.asked, server.in_transit = tmp_path / "data", [], bytes

        def command(*arguments, **variables):
            own = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "cache")}
            kept = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
            line = [sys.executable, "-m", "crosswalk", *map(str, arguments), "--out", "out", "--json"]
            environment = kept | own | {"NO_PROXY": "127.0.0.1"} | variables
            return subprocess.run(line, env=environment, cwd=tmp_path, capture_output=True, text=True, check=False)

        server.command = command
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_both_files_come_from_the_pinned_revision(hub, tmp_path):
    done = hub.command("build-b3", "--batch", make_study(tmp_path, locked=False).batch)
    record = json.loads(done.stdout)
    assert (record["standing"], [each["pin"] for each in record["inputs"]]) == ("pinned", ["batch", "batch"])
    assert {path for path in hub.asked if "/resolve/" in path} == {GRAPH_PATH + name for name in GRAPH_FILES}
    assert done.stderr == ""


@pytest.mark.slow
def test_hle_is_fetched_with_the_users_token_and_held_to_the_hubs_hash(hub, tmp_path):
    done = hub.command("build-b1", "--batch", make_study(tmp_path, locked=False).batch, HF_TOKEN="hf_invented")
    assert [each["pin"] for each in json.loads(done.stdout)["inputs"]] == ["hub"]
    assert HLE_PATH in hub.asked


@pytest.mark.slow
def test_offline_a_cached_file_is_used_under_the_same_pin(hub, tmp_path):
    command = ["build-b1", "--batch", make_study(tmp_path, locked=False).batch]
    assert "it is not in the cache" in hub.command(*command, HF_HUB_OFFLINE="1").stderr
    online = json.loads(hub.command(*command, HF_TOKEN="hf_invented").stdout)
    (tmp_path / "out").rename(tmp_path / "first")
    hub.asked.clear()
    assert (json.loads(hub.command(*command, HF_HUB_OFFLINE="1").stdout), hub.asked) == (online, [])
    (blob,) = (tmp_path / "cache").glob(f"hub/*/blobs/{online['inputs'][0]['sha256']}")
    write(blob, blob.read_bytes().replace(b"PAR1", b"PAR2", 1))
    (tmp_path / "out").rename(tmp_path / "second")
    assert "expected SHA-256" in hub.command(*command, HF_HUB_OFFLINE="1").stderr


@pytest.mark.slow
@pytest.mark.parametrize("command", ["build-b1", "build-b3"])
def test_one_byte_changed_in_transit_stops_the_build(hub, tmp_path, command):
    hub.in_transit = lambda data: data.replace(b"PAR1", b"PAR2", 1)
    done = hub.command(command, "--batch", make_study(tmp_path, locked=False).batch, HF_TOKEN="hf_invented")
    assert (done.returncode, "expected SHA-256" in done.stderr) == (1, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_refusal_is_no_data_access_and_the_other_benchmark_runs(hub, tmp_path):
    study = make_study(tmp_path)
    done = hub.command("run", "--batch", study.batch, "--prereg", study.prereg, "--tool", study.tool)
    found = [(result["status"], result["reason"]) for result in json.loads(done.stdout)["results"]]
    assert (done.returncode, found[0], found[2]) == (0, ("NOT_RUN", "no data access"), ("PASS", None))
    assert "accept its terms yourself" in done.stderr


@pytest.mark.slow
def test_a_file_that_the_hub_lacks_is_a_failed_run(hub, tmp_path):
    study = make_study(tmp_path, locked=False)
    (study.data / GRAPH_FILES[0]).unlink()
    done = hub.command("build-b3", "--batch", study.batch)
    assert (done.returncode, "pass --data-dir" in done.stderr, "Traceback" in done.stderr) == (3, True, False)


@pytest.mark.slow
@pytest.mark.parametrize(("command", "gates"), [("build-b3", []), ("build-b1", ["lock-on-host", "prior-run-finished"])])
def test_nothing_is_asked_of_the_hub_while_a_gate_is_closed(hub, tmp_path, command, gates):
    study = make_study(tmp_path, gates=gates)
    done = hub.command(command, "--batch", study.batch, "--prereg", study.prereg, HF_TOKEN="hf_invented")
    assert (done.returncode, "custody attest" in done.stderr, hub.asked) == (1, True, [])


def test_a_local_file_is_held_to_the_same_pin(tmp_path):
    study = make_study(tmp_path, locked=False)
    path = study.data / GRAPH_FILES[1]
    write(path, path.read_bytes().replace(b"PAR1", b"PAR2", 1))
    with pytest.raises(PinMismatch, match="expected SHA-256"):
        crosswalk.build_b3(**study.inputs, out=study.out)


def test_a_file_that_is_not_parquet_is_bad_input(tmp_path):
    study = make_study(tmp_path, locked=False)
    write(study.data / GRAPH_FILES[1], "version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(BadInput, match="cannot be read as parquet"):
        crosswalk.build_b3(**study.inputs, unpinned=True, out=study.out)
