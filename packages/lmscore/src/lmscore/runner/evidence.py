"""A result against the files that lie at its recorded paths."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from custody import BadInput, CheckFailed, sha256_file
from lmscore.formats.provenance_v1 import Provenance
from lmscore.models.files import RAW_CHECKPOINT, RAW_TOKENIZER
from lmscore.models.opened import MODEL_PATHS

_RAW_NAMES = {"ckpt": RAW_CHECKPOINT, "tokenizer": RAW_TOKENIZER}


def check_files(result: Path, provenance: Provenance, *, with_model: bool) -> list[str]:
    """Returns what could not be checked. A file that a study pins must hold; an exploratory run's may move on."""
    unchecked = []
    if with_model and provenance["paths"].keys().isdisjoint(MODEL_PATHS):
        unchecked.append("the model's files (they are on the hub)")
    for name, place in provenance["paths"].items():
        if name in MODEL_PATHS and not with_model:
            continue
        path = result.parent / place
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a folder that may not be read)
            unchecked.append(f"{path} (not there)")
            continue
        for file, recorded in _digests(name, path, provenance):
            try:
                found = sha256_file(file)
            except BadInput:
                unchecked.append(f"{file} (cannot be read)")
                continue
            if found != recorded and provenance["standing"] == "exploratory":
                unchecked.append(f"{file} (changed since the run)")
            elif found != recorded:
                raise CheckFailed(
                    f"{file} has changed since the run\n  recorded SHA-256 {recorded}\n  found    SHA-256 {found}\n"
                    f"  {result} agrees with itself, and is not of this file. Restore the file, or move it away."
                )
    return unchecked


def _digests(name: str, path: Path, provenance: Provenance) -> Iterator[tuple[Path, object]]:
    model: Mapping[str, str] = provenance["model"]["sha256"]
    if name == "model":
        yield from ((path / file, digest) for file, digest in model.items())
    elif name in _RAW_NAMES:
        yield path, model.get(_RAW_NAMES[name])
    else:
        yield path, provenance["inputs"].get(f"{name}_sha256")
