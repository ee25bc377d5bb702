"""Small invented batteries, and ways to change a sealed folder."""

import json
import random

from custody.strictjson import file_json
from custody.sums import write_sums

_WORDS = ["amber", "basalt", "cedar", "delta", "ember", "fjord", "garnet", "heron", "indigo", "juniper", "kelp", "loam"]


def claims(n=80, *, cue="", seed=1):
    """Labels alternate, and have nothing to do with the text but for `cue`, which begins every label-1 text."""
    draws = random.Random(seed)
    return [
        {"text": cue * (i % 2) + " ".join(draws.sample(_WORDS, 3)), "label": i % 2, "category": "ab"[i // 2 % 2]}
        for i in range(n)
    ]


def questions(n=40, *, cue="", seed=1):
    """Four options each, with keys at random. `cue` ends every keyed option."""
    draws = random.Random(seed)
    return [
        {
            "text": " ".join(draws.sample(_WORDS, 2)) + cue * (place == key),
            "label": int(place != key),
            "id": f"q{number}",
            "position": "ABCD"[place],
        }
        for number, key in enumerate(draws.choices(range(4), k=n))
        for place in range(4)
    ]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read(path):
    text = path.read_text()
    return [json.loads(line) for line in text.splitlines()] if path.suffix == ".jsonl" else json.loads(text)


def forge(folder, name, change):
    """Change one file, and write the sums again to match. `change` is its new bytes, or edits its JSON in place."""
    if callable(change):
        value = read(folder / name)
        change(value)
        change = file_json(value)
    for stale in (name, "SHA256SUMS"):
        (folder / stale).unlink()
    (folder / name).write_bytes(change)
    write_sums(folder)
