"""A benchmark's files, from the hub at their pinned revision or from a folder, held to their pins."""

import contextlib
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from crosswalk.errors import NoAccess, PinMismatch
from crosswalk.formats.batch_v1 import DataFile, Sourced
from crosswalk.formats.records_v1 import Pin
from custody import BadInput, RunFailed
from custody.kit import DIGEST, StrPath, open_regular, sha256_stream

_PIN_NOTES = {
    "batch": "The pin is the batch file's.",
    "hub": "The hash is the one that the hub lists at the pinned revision.",
    "second-hand": "The hash for a local copy is second-hand: the pre-registration gives none.",
}


@dataclass(frozen=True)
class OpenInput:
    """An open file, and what it hashed to. `pin` says whose hash it was held to; `progress` asks for a bar."""

    name: str
    stream: BinaryIO
    size: int
    sha256: str
    pin: Pin
    progress: bool

    @property
    def descriptor_path(self) -> str:
        """Opens the very file that was hashed, whatever has since happened to its name."""
        return f"/dev/fd/{self.stream.fileno()}"


@contextlib.contextmanager
def open_inputs(
    benchmark: Sourced, *, data_dir: StrPath | None, unpinned: bool, progress: bool = False
) -> Iterator[list[OpenInput]]:
    """All of a benchmark's files, each checked before any is used."""
    with contextlib.ExitStack() as stack:
        inputs = []
        for file in benchmark.files:
            if data_dir is None:
                path, sha256, pin = _download(benchmark, file, unpinned=unpinned, progress=progress)
            else:
                path, sha256, pin = _local(benchmark, file, Path(data_dir))
            stream = stack.enter_context(open_regular(path))
            size = os.fstat(stream.fileno()).st_size
            if not unpinned and file.size is not None:
                _require(file, pin, "a size of", expected=f"{file.size:,} bytes", found=f"{size:,} bytes")
            found = sha256_stream(stream)
            if not unpinned:
                if sha256 is None:
                    raise BadInput(f"the batch file gives no `sha256` for {file.path}: add one, or pass --unpinned")
                _require(file, pin, "SHA-256", expected=sha256, found=found)
            inputs.append(OpenInput(file.name, stream, size, found, "none" if unpinned else pin, progress))
        yield inputs


def _require(file: DataFile, pin: Pin, what: str, *, expected: str, found: str) -> None:
    if expected != found:
        raise PinMismatch(
            f"{file.path} is not the pinned file: expected {what} {expected}, found {found}. {_PIN_NOTES[pin]}",
            "Nothing was repaired. Restore the pinned bytes, or pass --unpinned for an exploratory result.",
            "If it was downloaded, it stays in the Hugging Face cache until you delete it there.",
        )


def _local(benchmark: Sourced, file: DataFile, folder: Path) -> tuple[Path, str | None, Pin]:
    """The file lies under its path in the data set, or straight in the folder."""
    path = next((path for path in (folder / file.path, folder / file.name) if os.path.lexists(path)), None)
    if path is None:
        if benchmark.terms_gate:
            raise NoAccess(f"{file.name} was not supplied", f"It is gated, and {folder} does not hold it.")
        raise BadInput(f"{folder} does not hold {file.path}")
    if file.sha256 is None and file.second_hand_sha256:
        return path, file.second_hand_sha256, "second-hand"
    return path, file.sha256, "batch"


def _download(benchmark: Sourced, file: DataFile, *, unpinned: bool, progress: bool) -> tuple[Path, str | None, Pin]:
    """With the user's own token. Terms are never accepted for them, and no mirror is tried."""
    if benchmark.repo is None:
        raise BadInput(f"the batch file names no `repo` for {file.path}: pass --data-dir with the folder that holds it")
    import huggingface_hub as hub
    from huggingface_hub.errors import HfHubHTTPError
    from huggingface_hub.utils.tqdm import tqdm

    repo, revision, sha256 = benchmark.repo, benchmark.revision, file.sha256
    offline = hub.constants.HF_HUB_OFFLINE
    bar: Any = None if progress else functools.partial(tqdm, disable=True)
    try:
        if sha256 is None and not unpinned and not offline:
            url = hub.hf_hub_url(repo, file.path, repo_type="dataset", revision=revision)
            listed = hub.get_hf_file_metadata(url).etag  # of a large file, this is its SHA-256
            sha256 = listed.lower() if listed and DIGEST.fullmatch(listed) else None
        path = Path(hub.hf_hub_download(repo, file.path, repo_type="dataset", revision=revision, tqdm_class=bar))
    except Exception as error:  # the client's errors share no base class, and differ between its versions
        refusals = [cause for cause in (error, error.__cause__) if isinstance(cause, HfHubHTTPError)]
        if any(refusal.response.status_code in (401, 403) for refusal in refusals):
            raise NoAccess(
                f"the hub refuses access to {repo}",
                f"If it is gated, accept its terms yourself at https://huggingface.co/datasets/{repo}.",
                "Then run `hf auth login`, or set HF_TOKEN.",
            ) from error
        cause = "HF_HUB_OFFLINE is set, and it is not in the cache" if offline else error
        raise RunFailed(
            f"cannot download {file.path} from {repo}: {cause}\n  With a copy on disk, pass --data-dir."
        ) from error
    if sha256 is None and offline:
        blob = path.resolve().name  # the cache names a large file by the hash that the hub listed
        return (path, blob, "hub") if DIGEST.fullmatch(blob) else (path, file.second_hand_sha256, "second-hand")
    return path, sha256, "batch" if file.sha256 else "hub"
