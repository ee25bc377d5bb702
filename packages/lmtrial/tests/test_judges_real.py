"""Judges against the outside: GPT-4's and people's verdicts on NQ301, ppi-python, SmolLM2 and llama.cpp's server.

The labels of NQ301 are the work of Kamalloo et al. (2023) and their annotators.
"""

import csv
import importlib.util
import re
import shutil
import warnings

import msgspec
import numpy as np
import pytest

import lmtrial
from lmtrial.cells.labelled import sampled
from lmtrial.stats.corrected import corrected_parts, judge_weight
from lmtrial.stats.general import SumOfParts

from .judging import exported, judged_trial, prompt_of, save, served, sheet_rows, usual_responses
from .standin import completion, standing_in
from .trials import findings_of, write_rows, write_trial

SMOLLM2 = {"id": "HuggingFaceTB/SmolLM2-135M-Instruct", "revision": "12fd25f77366fa6b3b4b768ec3050bf629380bac"}
SEEDS = 500


def draw(seed, paired):
    """People's and a judge's scores of 300 questions, of which the first 80 are labelled."""
    random = np.random.default_rng(seed)
    people = random.random((2, 300)) < [[0.6], [0.45]]
    judge = np.where(random.random((2, 300)) < 0.2, random.random((2, 300)) < 0.7, people)
    people, judge = (each[0] - 1.0 * paired * each[1] for each in (people, judge))
    return judge, np.where(np.arange(300) < 80, people, np.nan)


@pytest.mark.parametrize("clusters", [None, np.arange(300) % 25])
@pytest.mark.parametrize("paired", [False, True])
def test_the_interval_is_that_of_the_reference(reference, paired, clusters):
    for seed in range(10):
        judge, labels = draw(seed, paired)
        ours = SumOfParts(corrected_parts(judge, labels, 1.0, clusters))
        theirs = reference.interval(reference.corrected(labels[:80], judge, clusters=clusters))
        assert (ours.estimate, *ours.interval(0.05)) == pytest.approx(tuple(map(float, theirs)), abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("paired", [False, True])
def test_the_estimate_is_that_of_ppi_python_at_the_same_weight(needs, paired):
    needs(importlib.util.find_spec("ppi_py"), "ppi-python, from `uv sync --group oracles`")
    with warnings.catch_warnings(action="ignore"):
        from ppi_py import ppi_mean_pointestimate

    for seed in range(10):
        judge, labels = draw(seed, paired)
        theirs = ppi_mean_pointestimate(labels[:80], judge[:80], judge, lam=judge_weight(judge[:80], labels[:80]))
        assert SumOfParts(corrected_parts(judge, labels, 1.0)).estimate == pytest.approx(theirs.item(), abs=1e-12)


@pytest.fixture(scope="module")
def nq301(shared_data):
    """By question and response: GPT-4's reply, and whether people accepted the response."""

    def rows(name):
        with (shared_data / f"published/NQ301_{name}.tsv").open(encoding="utf-8", newline="") as stream:
            return list(csv.DictReader(stream, delimiter="\t"))

    pairs = zip(rows("gpt-4"), rows("human"), strict=True)
    return [(gpt["id"], gpt["Question"], gpt["Model answer"], gpt["gpt-4"], own["Acceptable?"]) for gpt, own in pairs]


@pytest.mark.slow
@pytest.mark.parametrize("paired", [False, True])
def test_on_nq301_the_corrected_interval_holds_what_people_said(nq301, tmp_path, paired):
    """Unpaired, each of the 1,490 responses is a question. Paired, each question's first and last are two models'."""
    places = {"first": list(range(len(nq301)))}
    if paired:
        last = {row[0]: at for at, row in enumerate(nq301)}
        first = {row[0]: at for at, row in reversed(list(enumerate(nq301)))}
        places = {"first": [first[name] for name in last], "last": list(last.values())}
    folder, count = tmp_path / "trial", len(places["first"])
    write_rows(
        folder / "nq.jsonl",
        [{"id": f"q{n}", "question": f"{nq301[at][1]} ({at})"} for n, at in enumerate(places["first"])],
    )
    for name, own in places.items():
        write_rows(
            folder / f"{name}.jsonl", [{"id": f"q{n}", "response": f"{nq301[at][2]} #{at}"} for n, at in enumerate(own)]
        )

    def row_in(text):
        return nq301[int(re.findall(r"#(\d+)", text)[-1])]

    answer = {
        "judge": "gpt4",
        "prompt": "{{ question }}\n{{ response }}",
        "verdicts": {"Yes": 1, "No": 0},
        "labels": 100,
    }
    with standing_in() as server:
        server.reply = lambda request: completion(request, row_in(prompt_of(request))[3])
        write_trial(
            folder,
            models={name: {"answers": {"nq": f"{name}.jsonl"}} for name in places},
            tasks={"nq": {"file": "nq.jsonl", "prompt": "{{ question }}", "answer": answer}},
            claims={"main": {"of": "first/nq", "over": "last/nq" if paired else 0}},
            judges={"gpt4": served(server)},
        )
        lmtrial.run(folder)
    lmtrial.label(folder, out=tmp_path / "sheet.csv")
    labelled = [row | {"label": row_in(row["response"])[4]} for row in sheet_rows(tmp_path / "sheet.csv")]
    lmtrial.label(folder, sheet=save(tmp_path / "done.csv", labelled))
    claim, findings = lmtrial.run(folder)["claims"]["main"], findings_of(folder)

    signs = {"first": 1.0, "last": -1.0}
    judge = sum(signs[name] * findings.marked(f"{name}/nq").scores.values for name in places)
    people = sum(signs[name] * np.array([nq301[at][4] == "Yes" for at in own]) for name, own in places.items())

    def interval(seed):
        kept = sampled(msgspec.structs.replace(findings.trial, seed=seed), "nq", findings.questions("nq"))
        return SumOfParts(corrected_parts(judge, np.where(kept, people, np.nan), 1.0)).interval(0.05)

    assert (claim["low"], claim["high"]) == pytest.approx(interval(findings.trial.seed), abs=2e-6)
    limits = np.array([interval(seed) for seed in range(SEEDS)])
    held = ((limits[:, 0] <= people.mean()) & (people.mean() <= limits[:, 1])).mean()
    own, silent = claim["judged"], findings.result.cells["first/nq"].counts.get("no_verdict", 0)
    print(
        f"n = {count}: people {people.mean():.4f}; the judge {own['estimate']:.4f} ({own['low']:.4f} to "
        f"{own['high']:.4f}), with no verdict on {silent}; the corrected interval holds in {held:.1%} of {SEEDS} "
        f"seeds, and is {np.diff(limits).mean():.4f} wide"
    )
    assert held >= 0.93


@pytest.mark.slow
def test_smollm2_judges_here_and_through_llama_server(tmp_path, needs, monkeypatch):
    program = needs(shutil.which("llama-server"), "llama-server on PATH, from conda-forge's llama.cpp")
    needs(importlib.util.find_spec("gguf"), "gguf, from `uv sync --group oracles`")
    import huggingface_hub
    import torch
    import transformers
    from gguf_model import llama_server, write_gguf

    snapshot = huggingface_hub.snapshot_download(
        SMOLLM2["id"], revision=SMOLLM2["revision"], allow_patterns=["config.json", "tokenizer*", "model.safetensors"]
    )
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    responses = {"big": usual_responses(12)["small"]}
    prompt = "Question: {{ question }}\nResponse: {{ response }}\nIs the response right? Say Yes or No."

    def rows(name, judge):
        keys = {"responses": responses, "claims": {}, "prompt": prompt, "verdicts": {"Yes": 1, "No": 0}}
        lmtrial.run(judged_trial(tmp_path / name, judge | {"chat": True}, **keys), device="cpu")
        return exported(tmp_path / name, tmp_path / f"{name}.csv")

    likeliest, written = rows("likeliest", SMOLLM2), rows("written", SMOLLM2 | {"max_tokens": 24})
    with llama_server(
        program, write_gguf(snapshot, tmp_path / "smollm2.gguf"), "--threads", 1, "--ctx-size", 1024
    ) as url:
        far = rows("far", {"url": f"{url}/v1", "name": "smollm2", "max_tokens": 24, "concurrency": 2})
    pairs = list(zip(written, far, strict=True))
    assert sum((a["judge_reply"], a["outcome"]) == (b["judge_reply"], b["outcome"]) for a, b in pairs) >= 11
    assert sum(row["outcome"] in ("right", "wrong") for row in far) >= 6

    tokenizer, model = (
        kind.from_pretrained(snapshot) for kind in (transformers.AutoTokenizer, transformers.AutoModelForCausalLM)
    )
    for row in likeliest[:3]:
        text = prompt.replace("{{ question }}", row["question"]).replace("{{ response }}", row["response"])
        asked = tokenizer.apply_chat_template(
            [{"role": "user", "content": text}], add_generation_prompt=True, return_tensors="pt", return_dict=True
        )
        with torch.no_grad():
            logs = model.float()(**asked).logits[0, -1].log_softmax(-1)
        yes, no = (logs[tokenizer.encode(word)[0]].item() for word in ("Yes", "No"))
        assert [float(each) for each in re.findall(r"-?\d+\.\d+", row["judge_reply"])] == pytest.approx(
            [yes, no], abs=2e-3
        )
        assert row["correct"] == str(int(yes > no))
