"""Each question's prompt, answer and score in a trial of lm-eval's tasks, against lm-eval's `--log_samples`."""

import argparse
import sys
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download
from sides import MODEL, REVISION

import lmtrial

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import lm_eval_side


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hub", type=Path, help="a folder that stands in for the hub")
    parser.add_argument("--tasks", nargs="+", default=list(lm_eval_side.TASKS))
    parser.add_argument("--questions", type=int, default=3)
    parser.add_argument("--shots", type=int, nargs="+", default=[0, 2])
    parser.add_argument("--cap", type=int, default=256, help="the most tokens of a response, for both")
    given = parser.parse_args()
    from lm_eval.models.huggingface import HFLM

    model = snapshot_download(MODEL, revision=REVISION, allow_patterns=["*.json", "model.safetensors"])
    theirs = HFLM(model, dtype="float32", device="cpu")
    with tempfile.TemporaryDirectory() as name:
        hub = lm_eval_side.cut_hub(given.hub, Path(name, "hub"), given.questions, page_characters=1500)
        for shots, chat in ((shots, chat) for shots in given.shots for chat in (False, True)):
            trial, logs = Path(name, f"trial-{shots}-{chat}"), Path(name, f"logs-{shots}-{chat}")
            with lm_eval_side.inside(hub):
                lmtrial.init(tasks=given.tasks, shots=shots, models=[model], out=trial)
                lm_eval_side.run_lm_eval(theirs, given.tasks, logs, shots=shots, chat=chat, cap=given.cap)
            lm_eval_side.set_chat_and_cap(trial, chat=chat, cap=given.cap)
            lmtrial.run(trial, device="cpu")
            found = lm_eval_side.compare(trial, logs, render=theirs.apply_chat_template if chat else None)
            for task, counts in found.items():
                print(f"{shots} shots, {'chat' if chat else 'plain'}, {task}: {dict(counts)}", flush=True)


if __name__ == "__main__":
    main()
