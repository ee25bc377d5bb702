"""Only files that were hashed decide a score, in a folder or on the hub."""

import contextlib
import hashlib
import http.server
import json
import shutil
import threading
import urllib.parse

import huggingface_hub.constants
import pytest
import safetensors.torch
from toys import flip_a_weight_byte, write_llama

import lmscore
from custody import BadInput, CheckFailed, RunFailed
from lmscore.kit import Meter, ModelSpec, Pair, RunSpec, load_with_torch, open_model

from .opening import opened, write_json

PAIR = [("a prompt", " and more")]
COMMIT = "c0ffee" + "0" * 34
# Our decoder runs the first, and transformers the second.
BACKENDS = [{}, {"hidden_act": "gelu"}]


def shard(folder, names, index="model.safetensors.index.json"):
    state = safetensors.torch.load_file(folder / "model.safetensors")
    places = {tensor: names[at % len(names)] for at, tensor in enumerate(state)}
    for name in names:
        safetensors.torch.save_file(
            {tensor: state[tensor] for tensor in state if places[tensor] == name}, folder / name
        )
    (folder / "model.safetensors").unlink()
    return write_json(folder, {index: {"metadata": {}, "weight_map": places}})


@pytest.mark.parametrize("named", ["other.safetensors", "other.safetensors.index.json"])
@pytest.mark.parametrize("config", BACKENDS)
def test_the_weights_that_a_config_names_are_those_hashed_and_run(tmp_path, config, named):
    pytest.importorskip("transformers")
    expected = lmscore.load(write_llama(tmp_path / "plain", config=config)).score(PAIR)
    folder = write_llama(tmp_path / "model", config={**config, "transformers_weights": named})
    shard(folder, ["other.safetensors"], "other.safetensors.index.json")
    shutil.copy(write_llama(tmp_path / "decoy", seed=1) / "model.safetensors", folder)
    assert lmscore.load(folder).score(PAIR) == expected

    study = lmscore.freeze(model=folder, out=tmp_path / "study.toml").path
    flip_a_weight_byte(folder / "other.safetensors")
    with pytest.raises(CheckFailed, match=r"other\.safetensors is not the pinned"):
        lmscore.plan(study=study)


def test_transformers_sees_no_file_that_came_after_the_hash(tmp_path):
    pytest.importorskip("transformers")
    folder, pairs = shard(write_llama(tmp_path / "model", config=BACKENDS[1]), ["a.safetensors"]), [Pair([5, 6], [7])]
    with contextlib.ExitStack() as stack:
        model = open_model(ModelSpec(), RunSpec(), {"model": folder}, stack)
        expected = load_with_torch(model, ["cpu"]).score(pairs, Meter())
        write_llama(folder, seed=1, config={"hidden_act": "relu"})
        assert load_with_torch(model, ["cpu"]).score(pairs, Meter()) == expected


@pytest.mark.parametrize(
    "config",
    [
        {"transformers_weights": "../other.safetensors"},
        {"transformers_weights": "adapter_model.bin"},
        {"configuration_files": ["config.4.0.0.json"]},
        {"attn_implementation": "someone/kernel"},
    ],
)
def test_a_config_that_points_beyond_the_hashed_files_is_refused(tmp_path, config):
    with pytest.raises(BadInput, match=next(iter(config))):
        opened(write_llama(tmp_path, config=config))


def test_a_config_of_no_language_model_is_refused(tmp_path):
    pytest.importorskip("transformers")
    with pytest.raises(BadInput, match="does not describe a language model"):
        opened(write_json(write_llama(tmp_path), {"config.json": {"model_type": "vit"}}))


class Hub(http.server.BaseHTTPRequestHandler):
    """The hub's calls for one repository, me/toy, whose files are in the server's `folder`."""

    def do_GET(self):
        path = urllib.parse.unquote(urllib.parse.urlsplit(self.path).path)
        files = {file.name: file.read_bytes() for file in self.server.folder.iterdir()}
        if "/resolve/" in path:
            name = path.rsplit("/", 1)[1]
            self.server.fetched.add(name)
            body = files[name]
        elif "/tree/" in path:
            entries = [{"path": name, "size": len(data), "oid": etag(data)} for name, data in files.items()]
            body = json.dumps([{"type": "file", **entry} for entry in entries]).encode()
        elif not path.startswith("/api/models/me/toy"):
            self.send_error(404)
            return
        else:
            siblings = [{"rfilename": name} for name in files]
            body = json.dumps({"id": "me/toy", "sha": COMMIT, "siblings": siblings}).encode()
        self.send_response(200)
        for header, value in {"Content-Length": len(body), "ETag": etag(body), "X-Repo-Commit": COMMIT}.items():
            self.send_header(header, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *arguments):
        pass


def etag(data):
    return hashlib.sha1(data).hexdigest()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.fetched = write_llama(tmp_path / "repository"), set()
        address = f"http://127.0.0.1:{server.server_port}"
        settings = {"ENDPOINT": address, "HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": False}
        settings["HUGGINGFACE_CO_URL_TEMPLATE"] = address + "/{repo_id}/resolve/{revision}/{filename}"
        settings |= {"HF_HUB_DISABLE_TELEMETRY": True, "HF_HUB_DISABLE_IMPLICIT_TOKEN": True}
        for name, value in settings.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_repository_gives_the_files_that_its_folder_gives_and_no_others(hub):
    shard(hub.folder, ["layers-0.safetensors", "layers[1].safetensors"])
    write_json(hub.folder, {"special_tokens_map.json": {"pad_token": "<pad>"}, "consolidated.safetensors": {}})
    model = lmscore.plan(model="me/toy")["model"]
    assert (model["sha256"], model["revision"]) == (opened(hub.folder).record["sha256"], COMMIT)
    assert hub.fetched == model["sha256"].keys() >= {"layers[1].safetensors", "special_tokens_map.json"}


def test_an_adapter_in_a_repository_is_refused_before_the_weights_are_fetched(hub):
    write_json(hub.folder, {"adapter_config.json": {}})
    with pytest.raises(BadInput, match="adapter"):
        lmscore.plan(model="me/toy")
    assert "model.safetensors" not in hub.fetched


def test_offline_the_cache_serves_and_what_it_lacks_is_named(hub, tmp_path, monkeypatch):
    shard(hub.folder, ["layers-0.safetensors"])
    study = lmscore.freeze(model="me/toy", out=tmp_path / "study.toml").path
    online = lmscore.plan(model="me/toy")["model"]
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert lmscore.plan(model="me/toy")["model"] == lmscore.plan(study=study)["model"] == online
    with pytest.raises(RunFailed, match="HF_HUB_OFFLINE is set, and the cache lacks the model me/other"):
        lmscore.plan(model="me/other")
