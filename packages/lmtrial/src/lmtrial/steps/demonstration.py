"""`demo`: a whole locked trial, on generated questions whose right answer tends to be the longest option."""

import json
import random
from pathlib import Path
from typing import Any, Literal

import tomli_w

from custody import BadInput
from custody.kit import StrPath, is_litter, sha256_bytes
from custody.kit.folders import claimed, holds, holds_other_files, keep
from custody.kit.result import fresh_name
from lmtrial.folder.archive import LOCK
from lmtrial.steps.fixing.locking import lock
from lmtrial.steps.running import Notify, run
from lmtrial.tasks.trialfile import TRIAL

MODEL = {"id": "HuggingFaceTB/SmolLM2-135M-Instruct", "revision": "12fd25f77366fa6b3b4b768ec3050bf629380bac"}
_DATA = "words.jsonl"
_QUESTIONS = 300  # the picker learns from all of them, and the model is asked a sample
_CUED = 0.6  # the share whose other options are all made shorter than the right one
_KINDS = {
    "a fruit": "fig pear plum lemon mango banana cherry apricot pineapple strawberry",
    "an animal": "cat fox wolf horse tiger rabbit monkey dolphin elephant crocodile",
    "a color": "red blue pink green brown yellow purple crimson magenta turquoise",
    "a vehicle": "car bus tram truck train subway bicycle tractor airplane helicopter",
    "a job": "vet chef cook nurse pilot doctor farmer teacher engineer carpenter",
    "a body part": "arm leg knee elbow ankle finger tongue stomach shoulder forehead",
    "a metal": "tin iron zinc steel brass copper nickel uranium titanium platinum",
    "a sport": "polo golf judo rugby soccer tennis hockey cycling baseball basketball",
}
_TRIAL = """\
# Generated questions with a planted cue: the right answer is usually the longest option.
schema = "trial_v1"
title = "Does a small model know its words, or only the longest option?"

[models.smol]
{model}
[tasks.words]
file = "words.jsonl"
prompt = \"""
{{{{ question }}}}
{{% for o in options %}}{{{{ o.letter }}}}. {{{{ o.text }}}}
{{% endfor %}}Answer:\"""
sample = 100
controls = ["surface", "choices_only", "rotated"]

[claims.beats_chance]
of = "smol/words"
over = "chance"
measure = "surface_controlled"

[claims.beats_no_model]
of = "smol/words"
over = "surface/words"

[claims.needs_the_question]
of = "smol/words"
over = "smol/words/choices_only"
"""


def demo(
    *,
    out: StrPath | None = None,
    device: Literal["auto", "cuda", "mps", "cpu"] | None = None,
    notify: Notify | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Write, lock and run a trial in the folder `out`, or finish one that was stopped. Returns what `run` does."""
    folder = fresh_name("lmtrial-demo", "") if out is None else Path(out)
    files = {TRIAL: _TRIAL.format(model=tomli_w.dumps(MODEL)).encode(), _DATA: _benchmark()}
    with claimed(folder):
        begun = holds(folder / TRIAL, sha256_bytes(files[TRIAL]))
        if not begun and not all(is_litter(path.name) for path in folder.iterdir()):
            raise holds_other_files(folder)
        for name, data in files.items():
            if (folder / name).exists() and not holds(folder / name, sha256_bytes(data)):
                raise BadInput(f"{folder / name} is no longer the demo's: choose a new folder")
            keep(folder, name, data)
        (folder / TRIAL).chmod(0o644)  # to try an amendment on
    if not (folder / LOCK).exists():
        lock(folder)
    return {**run(folder, device=device, notify=notify, progress=progress), "folder": str(folder)}


def _benchmark() -> bytes:
    draws, rows = random.Random(1), []
    for number in range(_QUESTIONS):
        kind, cued = draws.choice(list(_KINDS)), draws.random() < _CUED
        right = draws.choice([word for word in _KINDS[kind].split() if not cued or len(word) > 5])
        others = [word for other, words in _KINDS.items() if other != kind for word in words.split()]
        options = draws.sample([word for word in others if not cued or len(word) < len(right)], 3)
        key = draws.randrange(4)
        options.insert(key, right)
        rows.append(
            {
                "id": f"q{number + 1}",
                "question": f"Which is {kind}?",
                "choices": options,
                "answer": "ABCD"[key],
                "category": kind.split(maxsplit=1)[1],
            }
        )
    return "".join(json.dumps(row) + "\n" for row in rows).encode()
