"""WinoGrande, LAMBADA and WikiText on a real model, against lm-eval's score for each question and document."""

import json
import math
import os
import re
import subprocess
import sys

import pytest
import tomli_w

import lmtrial
from lmtrial.findings import derive
from lmtrial.folder.archive import Archive
from lmtrial.folder.history import read_history

pytestmark = pytest.mark.slow
MODEL, REVISION = "HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac"
WINDOW = 192
TASKS = {
    "winogrande": {
        "context": "{{ sentence.split('_')[0] }}{{ option }}",
        "choice": " {{ sentence.split('_')[1].strip() }}",
        "metric": "total",
    },
    "lambada_openai": {
        "prompt": "{{ text.rsplit(' ', 1)[0] }}",
        "target": " {{ text.rsplit(' ', 1)[1] }}",
        "answer": "likeliest",
    },
    "wikitext": {"text": "{{ cleaned }}", "window": WINDOW, "bytes": "page.encode() | length", "words": "word_count"},
}


def compare_with_lm_eval(hub, folder, model, model_args, chosen):
    """Both tools run the documents that are `chosen`, and the trial also imports lm-eval's logs."""
    command = [sys.executable, "-m", "lm_eval", "--model_args", f"{model_args},dtype=float32,max_length={WINDOW}"]
    command += ["--tasks", ",".join(TASKS), "--device", "cpu", "--batch_size", "4", "--samples", json.dumps(chosen)]
    environment = {**os.environ, "HF_DATASETS_CACHE": str(folder / "cache")}
    command += ["--log_samples", "--output_path", str(folder / "logs")]
    done = subprocess.run(command, cwd=hub, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    logs = {name: next(folder.glob(f"logs/*/samples_{name}_*.jsonl")) for name in TASKS}
    theirs = {name: list(map(json.loads, log.read_text().splitlines())) for name, log in logs.items()}
    (folder / "trial").mkdir()
    for name, samples in theirs.items():
        rows = [sample["doc"] for sample in samples]
        for row, sample in zip(rows, samples, strict=True) if name == "wikitext" else ():
            row |= {"cleaned": sample["target"], "word_count": len(re.split(r"\s+", row["page"]))}
        (folder / f"trial/{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    models = {"ours": model, "logged": {"answers": {name: str(log) for name, log in logs.items()}}}
    tasks = {name: {"file": f"{name}.jsonl", **keys} for name, keys in TASKS.items()}
    (folder / "trial/trial.toml").write_text(tomli_w.dumps({"schema": "trial_v1", "models": models, "tasks": tasks}))
    cells, archive = lmtrial.run(folder / "trial", device="cpu")["cells"], Archive(folder / "trial")
    findings = derive(archive, read_history(archive))
    results = json.loads(next(folder.glob("logs/*/results_*.json")).read_text())["results"]
    for who in models:
        for name in ("winogrande", "lambada_openai"):
            assert findings.marked(f"{who}/{name}").scores.values.tolist() == [each["acc"] for each in theirs[name]]
        for row, sample in zip(findings.marked(f"{who}/winogrande").rows, theirs["winogrande"], strict=True):
            assert row.log_likelihoods == pytest.approx([float(each[0][0]) for each in sample["resps"]], abs=2e-3)
        bits = [-total / size / math.log(2) for total, size in (each["bits_per_byte"] for each in theirs["wikitext"])]
        assert findings.marked(f"{who}/wikitext").scores.values.tolist() == pytest.approx(bits, rel=1e-5)
        wikitext, lambada = cells[f"{who}/wikitext"], cells[f"{who}/lambada_openai"]
        assert wikitext["score"] == pytest.approx(results["wikitext"]["bits_per_byte,none"], rel=1e-5)
        assert wikitext["perplexities"]["word"] == pytest.approx(results["wikitext"]["word_perplexity,none"], rel=1e-4)
        assert lambada["perplexities"]["target"] == pytest.approx(
            results["lambada_openai"]["perplexity,none"], rel=1e-4
        )
    assert min(row.tokens for row in findings.marked("ours/wikitext").rows) > 2 * WINDOW
    return cells


def test_each_question_and_document_gets_lm_evals_score(tmp_path, shared_data):
    pages = (
        (shared_data / "hub/EleutherAI/wikitext_document_level/wikitext-2-raw-v1/test.jsonl").read_text().splitlines()
    )
    long_enough = sorted((len(page), at) for at, page in enumerate(pages) if len(page) > 2000)
    chosen = {
        "winogrande": [*range(16)],
        "lambada_openai": [*range(12)],
        "wikitext": sorted(at for _, at in long_enough[:2]),
    }
    model = {"id": MODEL, "revision": REVISION}
    cells = compare_with_lm_eval(
        shared_data / "hub", tmp_path, model, f"pretrained={MODEL},revision={REVISION}", chosen
    )
    assert 0 < cells["ours/lambada_openai"]["right"] < 12
