"""Writes every package's JSON Schemas from its types: `uv run python tests/support/write_schemas.py`."""

import importlib
import json
from pathlib import Path

import msgspec

FOLDERS = sorted(path.parent for path in Path(__file__).parents[2].glob("packages/*/src/*/formats/schemas/__init__.py"))
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def schemas(folder):
    """The text of each file that belongs in a package's `formats/schemas`."""
    types = importlib.import_module(f"{folder.parents[1].name}.formats.schemas").TYPES
    return {
        f"{name}.schema.json": json.dumps({**DIALECT, **msgspec.json.schema(kind)}, indent=1) + "\n"
        for name, kind in types.items()
    }


if __name__ == "__main__":
    for folder in FOLDERS:
        for name, text in schemas(folder).items():
            (folder / name).write_text(text)
