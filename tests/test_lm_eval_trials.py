"""Trials of lm-eval's tasks against lm-eval itself, on a tiny model and a stand-in for the hub."""

import csv
import http.server
import importlib.util
import os
import shutil
import subprocess
import sys
import threading

import lm_eval_side as side
import pytest
import tokenizers
import toys
from editing import edit_trial

import lmtrial
from custody import BadInput, CheckFailed, RunFailed

pytestmark = pytest.mark.slow

CAP = 24
TEMPLATE = (
    "{% for m in messages %}[{{ m.role }}]\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}[assistant]\n{% endif %}"
)
TERSE = """
task: terse
dataset_path: openai/gsm8k
dataset_name: main
test_split: test
doc_to_text: question
doc_to_target: ""
process_results: !function code.scores
metric_list:
  - {metric: each_word, aggregation: mean}
  - {metric: middle, aggregation: median}
  - {metric: acc, aggregation: mean}
"""
CODE = """
def scores(doc, results):
    return {"each_word": [1, 0], "middle": 1, "acc": results[0] == "Yes"}
"""
WITHOUT_LM_EVAL = "import sys; sys.modules.update(lm_eval=None, datasets=None); from lmtrial.cli import main; main()"


@pytest.fixture(scope="module")
def hub(needs, shared_data, tmp_path_factory):
    needs(importlib.util.find_spec("lm_eval"), "lm-eval")
    return side.cut_hub(shared_data / "hub", tmp_path_factory.mktemp("hub"), 12, page_characters=600)


@pytest.fixture(autouse=True)
def _inside_the_hub(hub):
    with side.inside(hub):
        yield


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    return side.write_own_tasks(tmp_path_factory.mktemp("definitions") / "own")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("models") / "tiny")


def write_model(folder, *, seed=0, merges=(), adds_bos=False):
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|endoftext|>", "chat_template": TEMPLATE}
    config, vocabulary = {"max_position_embeddings": 4096}, toys.vocabulary(merges)
    if adds_bos:
        vocabulary.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
        settings["bos_token"] = "<s>"
    return toys.write_llama(folder, seed=seed, tokenizer=vocabulary, config=config, settings=settings)


def in_lm_eval(model):
    from lm_eval.models.huggingface import HFLM

    return HFLM(str(model), dtype="float32", device="cpu")


def differences(found):
    return {
        task: wrong
        for task, counts in found.items()
        if (wrong := {k: n for k, n in counts.items() if "other" in k and n})
    }


@pytest.mark.parametrize(("shots", "chat"), [(0, False), (2, False), (0, True), (2, True)])
def test_every_prompt_answer_and_score_is_lm_evals(model, own, tmp_path, shots, chat):
    names, theirs = [*side.TASKS, *side.OWN_TASKS], in_lm_eval(model)
    lmtrial.init(tasks=names, shots=shots, include_path=own, models=[model], out=tmp_path / "trial")
    side.set_chat_and_cap(tmp_path / "trial", chat=chat, cap=CAP)
    lmtrial.run(tmp_path / "trial")
    side.run_lm_eval(theirs, names, tmp_path / "logs", shots=shots, chat=chat, cap=CAP, include_path=own)
    render = theirs.apply_chat_template if chat else None
    found = side.compare(tmp_path / "trial", tmp_path / "logs", render=render, hidden=toys.SPECIAL)
    assert {task: counts["questions"] for task, counts in found.items()} == dict.fromkeys(names, 12)
    assert differences(found) == {}
    assert lmtrial.verify(tmp_path / "trial")["ok"]


def test_a_tokenizer_that_adds_a_bos_as_llamas_does_gives_lm_evals_scores(own, tmp_path):
    model, names = write_model(tmp_path / "with_bos", adds_bos=True), ["wikitext", "own_sentences", "lambada_openai"]
    lmtrial.init(tasks=names, include_path=own, models=[model], out=tmp_path / "trial")
    lmtrial.run(tmp_path / "trial")
    side.run_lm_eval(in_lm_eval(model), names, tmp_path / "logs", include_path=own)
    assert differences(side.compare(tmp_path / "trial", tmp_path / "logs")) == {}


def test_a_group_is_a_suite_with_lm_evals_figure_and_a_claim(model, own, hub, tmp_path):
    unequal = shutil.copytree(hub, tmp_path / "hub", ignore=shutil.ignore_patterns(".cache"))
    file = unequal / "allenai/winogrande/winogrande_xl/validation.jsonl"
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:10]))
    models, trial = [model, write_model(tmp_path / "other", seed=1)], tmp_path / "trial"
    with side.inside(unequal):
        draft = lmtrial.init(tasks=["own_group"], include_path=own, models=models, out=tmp_path / "mixed")
        lmtrial.init(tasks=["own_group", "hellaswag"], include_path=own, metric="acc", models=models, out=trial)
        figures = side.run_lm_eval(in_lm_eval(model), ["own_group"], tmp_path / "logs", include_path=own)
    assert "pass --metric acc" in " ".join(draft["warnings"])
    lmtrial.lock(trial)
    result = lmtrial.run(trial)
    scores = {name.removeprefix("tiny/"): cell["score"] for name, cell in result["cells"].items()}
    for ours, theirs in (("own_group", "own_group"), ("own_group-inner", "own_group::inner"), ("winogrande",) * 2):
        assert scores[ours] == pytest.approx(figures[theirs]["acc,none"], abs=1e-6)
    assert scores["all"] == pytest.approx((scores["own_group"] + scores["hellaswag"]) / 2, abs=1e-6)
    assert result["claims"]["second_beats_first"]["status"] == "registered"


def scripted_lm():
    """Right on every other question, in ways that only the task's own filters and metric accept."""
    from lm_eval.api.model import LM

    class Scripted(LM):
        tokenizer_name = "scripted"

        def chat_template(self, *_):
            return TEMPLATE

        def apply_chat_template(self, turns, **_):
            return "".join(f"[{turn['role']}]\n{turn['content']}<|end|>\n" for turn in turns) + "[assistant]\n"

        def loglikelihood(self, requests):
            return [(-1.0 - (each.doc_id + each.idx) % 3, each.doc_id % 2 == 0) for each in requests]

        def loglikelihood_rolling(self, requests):
            return [-100.0 - each.doc_id for each in requests]

        def generate_until(self, requests):
            return [self.reply(each.doc, each.doc_id) for each in requests]

        def reply(self, doc, number):
            if number % 2:
                return "I do not know"
            if "Answer" in doc:
                return f"So $\\boxed{{{doc['Answer']}}}$"
            if isinstance(doc["answer"], list):
                return f" the {doc['answer'][-1].upper()}!".replace(".", "").replace(",", "")
            return doc["answer"] if number % 4 else f"It is ${doc['answer'].split('#### ')[-1]}"

    return Scripted()


def run_on_logs(trial, names):
    answers = {name: str(side.log_of(trial / "logs", name).relative_to(trial)) for name in names}
    edit_trial(trial, lambda fields: fields.update(models={"m": {"answers": answers}}, claims={}))
    return lmtrial.run(trial)


def write_definitions(folder, **definitions):
    folder.mkdir()
    (folder / "code.py").write_text(CODE)
    for name, text in definitions.items():
        (folder / f"{name}.yaml").write_text(text)
    return folder


def test_logs_of_a_chat_import_where_each_option_has_a_context(tmp_path):
    lmtrial.init(tasks=["winogrande"], shots=1, out=tmp_path)
    figures = side.run_lm_eval(scripted_lm(), ["winogrande"], tmp_path / "logs", shots=1, chat=True)
    cell = run_on_logs(tmp_path, ["winogrande"])["cells"]["m/winogrande"]
    assert cell["score"] == pytest.approx(figures["winogrande"]["acc,none"], abs=1e-6)
    assert side.compare(tmp_path, tmp_path / "logs")["winogrande"]["other_answers"] == 0


def test_a_group_that_averages_under_another_filter_is_warned_of_also_inside_another_group(tmp_path):
    lenient = "aggregate_metric_list: [{metric: exact_match, filter_list: flexible-extract}]"
    own = write_definitions(
        tmp_path / "own", top="group: top\ntask: [lenient]", lenient=f"group: lenient\ntask: [gsm8k]\n{lenient}"
    )
    (warning,) = lmtrial.init(tasks=["top"], shots=0, include_path=own, out=tmp_path / "strict")["warnings"]
    assert warning.startswith("the suite lenient is not lm-eval's figure")
    assert warning.endswith("pass --filter flexible-extract.")
    assert "is of another score" in (tmp_path / "strict/trial.toml").read_text()
    trial = tmp_path / "trial"
    assert not lmtrial.init(tasks=["top"], shots=0, filter="flexible-extract", include_path=own, out=trial)["warnings"]
    figures = side.run_lm_eval(scripted_lm(), ["top"], trial / "logs", shots=0, include_path=own)
    cell = run_on_logs(trial, ["gsm8k"])["cells"]["m/lenient"]
    assert cell["score"] == figures["lenient"]["exact_match,flexible-extract"] == 0.5


def test_a_task_with_no_target_is_scored_after_the_thinking_and_only_by_a_metric_that_is_a_mean(tmp_path):
    own, trial = write_definitions(tmp_path / "own", terse=TERSE), tmp_path / "trial"
    with pytest.raises(BadInput, match=r"its each_word is not one number .* pass --metric acc"):
        lmtrial.init(tasks=["terse"], include_path=own, out=trial)
    lmtrial.init(tasks=["terse"], metric="acc", include_path=own, out=trial)
    (trial / "a.csv").write_text("id,response\n" + "".join(f'{n},"Hm.</think>\n\n  Yes"\n' for n in range(12)))
    model = {"answers": {"terse": "a.csv"}, "think_end": "</think>"}
    edit_trial(trial, lambda fields: fields.update(models={"m": model}, claims={}))
    assert lmtrial.run(trial)["cells"]["m/terse"]["right"] == 12
    edit_trial(trial, lambda fields: fields["tasks"]["terse"]["lm_eval"].update(metric="middle"))
    with pytest.raises(BadInput, match="its middle is no mean"):
        lmtrial.run(trial)


def test_lm_evals_own_logs_import_with_no_key_and_keep_their_scores(own, tmp_path):
    names, trial, logs = [*side.TASKS, *side.OWN_TASKS], tmp_path / "trial", tmp_path / "trial/logs"
    lmtrial.init(tasks=names, shots=1, include_path=own, out=trial)
    side.run_lm_eval(scripted_lm(), names, logs, shots=1, include_path=own)
    result = run_on_logs(trial, names)
    found = side.compare(trial, logs)
    assert differences(found) == {}
    assert [found[name]["score"] for name in ("gsm8k", "aime24", "lambada_openai")] == [3, 6, 6]
    assert 0 < found["nq_open"]["score"] <= 6
    assert not any("other_prompts" in cell["about"] for cell in result["cells"].values())
    edit_trial(trial, lambda fields: fields["tasks"]["gsm8k"]["lm_eval"].update(filter="flexible-extract"))
    flexible = [each["exact_match"] for each in side.samples_of(logs, "gsm8k", "flexible-extract").values()]
    assert lmtrial.run(trial)["cells"]["m/gsm8k"]["right"] == sum(flexible) == 6


def test_the_controls_run_and_the_folder_verifies_with_no_lm_eval(model, tmp_path):
    names, trial = ["hellaswag", "mmlu_miscellaneous", "winogrande"], tmp_path / "trial"
    lmtrial.init(tasks=[*names, "nq_open"], models=[model], out=trial)
    side.set_chat_and_cap(trial, chat=False, cap=CAP)
    controls = {"controls": ["surface", "choices_only"]}
    edit_trial(trial, lambda fields: [fields["tasks"][name].update(controls) for name in names])
    shown = {name: cell["first_prompt"] for name, cell in lmtrial.plan(trial)["cells"].items()}
    assert (shown["tiny/hellaswag/choices_only"], shown["tiny/winogrande/choices_only"]) == ("Scene:", "Sarah")
    assert shown["tiny/mmlu_miscellaneous/choices_only"].endswith(
        "miscellaneous.\n\n\nA. Direct instruction\nB. Literature circle\nC. Guided reading\nD. Read-aloud\nAnswer:"
    )
    lmtrial.lock(trial)
    cells = lmtrial.run(trial)["cells"]
    assert all(cells[f"surface/{name}"]["n"] == cells[f"tiny/{name}/choices_only"]["n"] == 12 for name in names)
    done = subprocess.run([sys.executable, "-c", WITHOUT_LM_EVAL, "verify", trial], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_token_across_the_boundary_is_refused_and_then_allowed_as_lm_eval_scores_it(tmp_path):
    model, trial = write_model(tmp_path / "merging", merges=[(":", "Ġ")]), tmp_path / "trial"
    lmtrial.init(tasks=["arc_challenge"], models=[model], out=trial)
    with pytest.raises(BadInput, match=r'spans the boundary.*allow = \["boundary"\]'):
        lmtrial.plan(trial)
    edit_trial(trial, lambda fields: fields["tasks"]["arc_challenge"].update(allow=["boundary"]))
    lmtrial.run(trial)
    side.run_lm_eval(in_lm_eval(model), ["arc_challenge"], tmp_path / "logs")
    assert differences(side.compare(trial, tmp_path / "logs")) == {}


def test_a_replay_builds_the_table_again_and_runs_an_authors_definition_only_with_rescore(model, own, hub, tmp_path):
    trial, moved = tmp_path / "trial", shutil.copytree(hub, tmp_path / "hub", ignore=shutil.ignore_patterns(".cache"))
    lmtrial.init(tasks=["winogrande", "own_mass"], shots=1, include_path=own, models=[model], out=trial)
    lmtrial.run(trial)
    notes = " ".join(lmtrial.verify(trial, replay=1)["notes"])
    assert "built tables/winogrande.jsonl again, and it is the same" in notes
    assert "own_mass.jsonl was not built again" in notes
    assert "built tables/own_mass.jsonl again" in " ".join(lmtrial.verify(trial, replay=1, rescore=True)["notes"])
    file = moved / "allenai/winogrande/winogrande_xl/validation.jsonl"
    file.write_text(file.read_text().replace("surgeon", "doctor"))
    with side.inside(moved), pytest.raises(CheckFailed, match="differ first in row 1"):
        lmtrial.verify(trial, replay=1)


def test_changed_scoring_code_is_refused_before_any_model_is_asked(model, own, tmp_path):
    lmtrial.init(tasks=["own_mass"], include_path=own, models=[model], out=tmp_path)
    code = tmp_path / "lm_eval_tasks/code.py"
    code.write_text(code.read_text().replace("weights[0]", "weights[1]"))
    with pytest.raises(BadInput, match="files that define own_mass have changed"):
        lmtrial.run(tmp_path)
    assert not (tmp_path / "runs").exists()


def test_a_score_outside_the_drafted_range_stops_the_run_and_loses_no_answer(model, own, tmp_path):
    lmtrial.init(tasks=["own_mass"], include_path=own, models=[model], out=tmp_path)
    edit_trial(tmp_path, lambda fields: fields["tasks"]["own_mass"].pop("range"))
    with pytest.raises(RunFailed, match=r"not 0 or 1\. Set `range`"):
        lmtrial.run(tmp_path)
    edit_trial(tmp_path, lambda fields: fields["tasks"]["own_mass"].update(range=[0, 1]))
    assert lmtrial.plan(tmp_path)["cells"]["tiny/own_mass"]["parts_to_run"] == 0
    assert 0 < lmtrial.run(tmp_path)["cells"]["tiny/own_mass"]["score"] < 1
    lmtrial.export(tmp_path, out=tmp_path / "rows.csv")
    with (tmp_path / "rows.csv").open(newline="", encoding="utf-8-sig") as stream:
        assert len({row["score"] for row in csv.DictReader(stream)}) == 12


def test_init_shows_progress_and_says_what_it_chose(cli, hub, tmp_path):
    for owner in ("openai", "Maxwell-Jia", "EleutherAI"):
        (tmp_path / owner).symlink_to(hub / owner)
    names = ("--task=gsm8k", "--task=aime24", "--task=lambada_openai")
    done = cli("lmtrial", "init", *names, "--shots=3", "--out=trial", "--json")
    assert "Building aime24 (2 of 3)" in done.err
    assert (
        done.json["reading"][0] == "gsm8k: 12 questions, 3-shot, scored by exact_match under the filter strict-match."
    )
    warnings = " ".join(done.json["warnings"])
    assert "aime24 has no shots" in warnings
    assert "of 12 questions are among their own shots" in warnings


@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        ({"tasks": ["piqa"]}, RunFailed, "baber/piqa, the data of piqa: the hub is out of reach"),
        ({"tasks": ["hellaswag", "cola"]}, BadInput, "cola is refused"),
        ({"tasks": ["mmlu_miscellaneous"], "shots": 6}, BadInput, "lm-eval has 5 to draw from"),
        ({"tasks": ["gsm8k"], "filter": "flexible"}, BadInput, "--filter takes flexible-extract, strict-match"),
    ],
)
def test_a_draft_that_fails_says_why_and_writes_nothing(tmp_path, given, error, words):
    with pytest.raises(error, match=words):
        lmtrial.init(out=tmp_path / "trial", **given)
    assert not (tmp_path / "trial").exists()


def test_a_gated_data_set_gets_a_plain_message(tmp_path):
    class Gate(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()

        do_GET = do_HEAD

    with http.server.HTTPServer(("127.0.0.1", 0), Gate) as server:
        threading.Thread(target=server.serve_forever).start()
        changes = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_OFFLINE": "0",
        }
        command = [sys.executable, "-c", "from lmtrial.cli import main; main()", "init", "--task=piqa", "--out=trial"]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | changes, capture_output=True, text=True)
        server.shutdown()
    assert done.returncode == 3
    assert "it is gated. Accept its terms at https://huggingface.co/datasets/baber/piqa" in done.stderr


def test_the_commit_of_a_data_set_from_the_hubs_cache_is_recorded(hub, tmp_path):
    """The cache of the stand-in is renamed to what `datasets` calls that of the hub."""
    lmtrial.init(tasks=["winogrande"], out=tmp_path / "local")
    (built,) = hub.glob(".cache/winogrande/winogrande_xl/*/*/")
    shutil.copytree(built, tmp_path / "empty/.cache/allenai___winogrande/winogrande_xl/0.0.0" / ("ab" * 20))
    with side.inside(tmp_path / "empty"):
        lmtrial.init(tasks=["winogrande"], out=tmp_path / "cached")
    assert f'commit = "{"ab" * 20}"' in (tmp_path / "cached/trial.toml").read_text()
    assert "commit =" not in (tmp_path / "local/trial.toml").read_text()
