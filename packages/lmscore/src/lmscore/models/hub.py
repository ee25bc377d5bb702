"""A model's files from the Hugging Face hub. The same rules choose them as in a folder."""

import contextlib
import glob
import re
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from custody import BadInput, RunFailed
from custody.kit import PASS, Advice, Setting
from lmscore.models.layout import CONFIG, FIRST_FILES, model_files

_COMMIT = re.compile(r"[0-9a-f]{40}")


def download(model: str, revision: str | None, *, pinned: Collection[str]) -> Path:
    """The snapshot folder, whose name is the commit. A pinned commit that is in the cache needs no network."""
    if pinned and revision and _COMMIT.fullmatch(revision):
        paths = [_file(model, revision, name) for name in pinned]
        return paths[0].parent
    folder = snapshot(model, revision, FIRST_FILES)

    def fetch(names: Collection[str]) -> None:
        if missing := [name for name in names if not (folder / name).exists()]:
            snapshot(model, folder.name, missing)  # by commit, since a branch can move between two calls

    model_files(folder, fetch)
    return folder


def _file(model: str, commit: str, name: str) -> Path:
    import huggingface_hub

    with _downloading(model):
        # A download asks the hub for more than the file, even when the file is in the cache.
        cached = huggingface_hub.try_to_load_from_cache(model, name, revision=commit)
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(model, name, revision=commit))


def snapshot(model: str, revision: str | None, names: Collection[str]) -> Path:
    """Fetch those of `names` that the repository has."""
    import huggingface_hub

    # One name that is surely there keeps the library from warning that nothing matched.
    patterns = [glob.escape(name) for name in (CONFIG, *names)]
    with _downloading(model):
        return Path(huggingface_hub.snapshot_download(model, revision=revision, allow_patterns=patterns))


@contextlib.contextmanager
def _downloading(model: str) -> Iterator[None]:
    import huggingface_hub

    try:
        with _bars_only_in_a_terminal():
            yield
    except huggingface_hub.errors.HFValidationError as error:
        raise BadInput(f"the model {model} is neither a folder nor the id of a model on the hub") from error
    except Exception as error:  # the hub's errors, and those of its HTTP client
        from_a_folder = Advice("or ", PASS, " a folder as ", Setting("model"), ".")
        if huggingface_hub.is_offline_mode():
            raise RunFailed(
                Advice(
                    f"HF_HUB_OFFLINE is set, and the cache lacks the model {model}, this revision or some of its ",
                    "files.\n  Run `plan` once with a network and without that variable, ",
                    from_a_folder,
                )
            ) from error
        reason = " ".join(str(error).split())[:400]
        raise RunFailed(
            Advice(
                f"cannot download the model {model}: {reason}\n",
                "  Check the id, the revision, your access and the network. ",
                "For a machine without a network, run `plan` beforehand where there is one, ",
                from_a_folder,
            )
        ) from error


@contextlib.contextmanager
def _bars_only_in_a_terminal() -> Iterator[None]:
    from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

    if sys.stderr.isatty() or are_progress_bars_disabled():
        yield
        return
    disable_progress_bars()  # a context manager only in later versions than the oldest that we allow
    try:
        yield
    finally:
        enable_progress_bars()
