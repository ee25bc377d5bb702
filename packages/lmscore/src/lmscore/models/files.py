"""A model's files, each hashed once. What loads later is the very bytes or descriptor that were hashed."""

import collections
import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from custody import CheckFailed, Manifest
from custody.kit import open_regular, read_regular, require_sha256, sha256_bytes, sha256_json, sha256_stream
from lmscore.models.layout import MAX_TEXT_FILE_BYTES, TOKENIZER, json_object

# The raw layout's two files have any name on disk, and these in a study.
RAW_CHECKPOINT, RAW_TOKENIZER = "checkpoint", "tokenizer"


def is_weights(name: str) -> bool:
    return name == RAW_CHECKPOINT or name.endswith(".safetensors")


def checkpoint_sha256(hashes: Mapping[str, str]) -> str:
    """That of the weights file; for several, that of their digests by name, as canonical JSON."""
    weights = {name: digest for name, digest in hashes.items() if is_weights(name)}
    return next(iter(weights.values())) if len(weights) == 1 else sha256_json(weights)


def tokenizer_name(names: Mapping[str, object]) -> str:
    return RAW_TOKENIZER if RAW_TOKENIZER in names else TOKENIZER


@dataclass
class ModelFiles:
    """Small files are held as bytes, and weights as open descriptors, which `stack` closes."""

    paths: Mapping[str, Path]
    hashes: dict[str, str] = field(default_factory=dict)
    texts: dict[str, bytes] = field(default_factory=dict)
    weights: dict[str, BinaryIO] = field(default_factory=dict)
    hash_passes: collections.Counter[str] = field(default_factory=collections.Counter)
    _stamps: dict[str, tuple[int, int]] = field(default_factory=dict)

    @classmethod
    def open(cls, paths: Mapping[str, Path], pins: Mapping[str, str], stack: contextlib.ExitStack) -> "ModelFiles":
        """Hash each file, and hold those that `pins` names to their pins."""
        files = cls(paths)
        for name, path in paths.items():
            if is_weights(name):
                files.weights[name] = stream = stack.enter_context(open_regular(path))
                files._stamps[name] = _stamp(stream)
                files.hashes[name] = sha256_stream(stream)
            else:
                files.texts[name] = read_regular(path, limit=MAX_TEXT_FILE_BYTES)
                files.hashes[name] = sha256_bytes(files.texts[name])
            files.hash_passes[name] += 1
            if name in pins:
                require_sha256(path, expected=pins[name], found=files.hashes[name])
        return files

    def json(self, name: str) -> dict[str, Any]:
        """The object in a file, which is empty if the model lacks that file."""
        return json_object(self.texts[name], source=self.paths[name]) if name in self.texts else {}

    def touched(self) -> list[Path]:
        """The weights written since their hash. A write moves the inode's change time, which nothing can set back."""
        return [self.paths[name] for name, stream in self.weights.items() if _stamp(stream) != self._stamps[name]]

    def require_untouched(self) -> None:
        if touched := self.touched():
            raise CheckFailed(f"{touched[0]} changed between its hash and its load, so there is no result")

    def hash_again(self) -> None:
        Manifest({str(path): path for path in self.paths.values()}, self._by_path()).check()
        self.hash_passes.update(self.paths.keys())

    def _by_path(self) -> dict[str, str]:
        return {str(path): self.hashes[name] for name, path in self.paths.items()}


def _stamp(stream: BinaryIO) -> tuple[int, int]:
    status = os.fstat(stream.fileno())
    return status.st_size, status.st_ctime_ns
