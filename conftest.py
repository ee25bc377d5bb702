"""Fixtures that every package's tests may use. They import no package, so each package's tests also run alone."""

import contextlib
import gc
import importlib.util
import json
import os
import runpy
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Many container images forbid bytecode, and uv writes none. Each process would then compile all of torch again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share the cores between them
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_xdist_auto_num_workers(config):
    """A worker takes whole files, so one file needs none. Slow tests get two at most, since real models need memory."""
    if len(config.args) == 1 and ".py" in config.args[0]:
        return 0
    return min(os.cpu_count() or 1, 8 if config.option.markexpr == "not slow" else 2)


def pytest_collection_modifyitems(items):
    """Files in which every test is slow go first, so that no worker begins one when the others are nearly done."""
    has_quick_tests = {item.path for item in items if not item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path in has_quick_tests)


@pytest.fixture(scope="module", autouse=True)
def _hide_imports_from_the_collector():
    """Releasing a model collects garbage, which would walk all that every test file has imported, each time."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="module", autouse=True)
def _do_not_wait_for_the_disk(request):
    """A run seals hundreds of files. custody's own tests, and every subprocess, still wait for each."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.path.is_relative_to(ROOT / "packages/custody"):
            patch.setattr(os, "fsync", os.fstat)  # which also refuses a closed descriptor
        yield


@pytest.fixture(scope="session")
def needs():
    """`needs(found, what)` skips a test whose outside requirement is absent; under `.ci/run` it fails instead."""

    def check(found, what):
        if not found:
            (pytest.fail if os.environ.get("REQUIRE_ALL_TESTS") else pytest.skip)(f"needs {what}")
        return found

    return check


@pytest.fixture(scope="session")
def shared_data(needs):
    """Outside reference data, read in place and never committed."""
    folder = ROOT.parent / "shared" / "data"
    needs(folder.is_dir(), "the reference data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def reference(shared_data):
    """The specification's own implementation of the general interval."""
    return SimpleNamespace(**runpy.run_path(str(shared_data.parent / "spec" / "contrasts.py")))


@dataclass(frozen=True)
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path):
    """`cli("custody", "verify", path)` runs one of our commands in this process, with `tmp_path` as its folder."""

    def run(command, *arguments):
        main = importlib.import_module(f"{command.replace('-', '_')}.cli").main
        capsys.readouterr()
        with contextlib.chdir(tmp_path), pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="module")
def chromium(needs):
    """One headless browser serves all the tests of a file."""
    program = needs(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium on PATH")
    needs(importlib.util.find_spec("playwright"), "the playwright package")
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=["--disable-quic"]) as browser,
    ):
        yield browser


@pytest.fixture
def open_page(chromium):
    """`open_page(path)` gives a Playwright page in headless Chromium. A script error, dialog or request fails."""
    faults = []

    def load(path):
        address = Path(path).absolute().as_uri()
        page = chromium.new_page(viewport={"width": 1280, "height": 900})
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url == address or faults.append(request.url))
        page.goto(address)
        return page

    yield load
    for context in chromium.contexts:
        context.close()
    assert not faults
