"""lm-eval's definitions: which are found, which are taken, and the requests that are built from them."""

import contextlib
import importlib.util
import random
from collections import Counter

import lm_eval_side
import pytest

from custody import BadInput
from lmtrial.harness.admission import Refused, admit, decoding_keys
from lmtrial.harness.catalogue import Average, Catalogue, groups_in, tasks_in
from lmtrial.harness.converting import build_table
from lmtrial.harness.index import _declaring_files, whole_index
from lmtrial.harness.library import default_seeds, running_lm_eval

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def own(needs, tmp_path_factory):
    needs(importlib.util.find_spec("lm_eval"), "lm-eval")
    return lm_eval_side.write_own_tasks(tmp_path_factory.mktemp("definitions") / "own")


@pytest.fixture(scope="module")
def catalogue(own):
    with running_lm_eval():
        return Catalogue(own)


def test_at_least_85_in_100_of_all_tasks_are_taken_and_the_others_are_refused_by_name(catalogue):
    causes = Counter()
    for name in catalogue.task_names:
        try:
            admit(catalogue.find(name))
            causes["taken"] += 1
        except Refused as refusal:
            causes[refusal.cause] += str(refusal).startswith(f"{name} is refused: ")
    assert causes.total() == len(catalogue.task_names) > 10_000
    assert causes["taken"] >= 0.85 * causes.total()


def test_the_search_for_a_name_finds_the_file_that_lm_evals_whole_index_has(catalogue):
    declared = {name: paths for name, paths in _declaring_files().items() if len(paths) == 1}
    assert len(declared) > 10_000
    assert {name: [whole_index()[name].yaml_path] for name in declared} == declared


@pytest.mark.parametrize(
    ("name", "asked", "metric", "filter"),
    [
        ("hellaswag", {}, "acc_norm", "none"),
        ("hellaswag", {"metric": "acc"}, "acc", "none"),
        ("winogrande", {"metric": "acc_norm"}, "acc", "none"),
        ("lambada_openai", {}, "acc", "none"),
        ("wikitext", {}, "bits_per_byte", "none"),
        ("gsm8k", {}, "exact_match", "strict-match"),
        ("gsm8k", {"filter": "flexible-extract"}, "exact_match", "flexible-extract"),
        ("ifeval", {}, "prompt_level_strict_acc", "none"),
        ("mrpc", {}, "acc", "none"),
    ],
)
def test_the_main_score(catalogue, name, asked, metric, filter):
    measured = admit(catalogue.find(name), **asked)
    assert (measured.metric, measured.filter) == (metric, filter)


@pytest.mark.parametrize(
    ("name", "asked", "words"),
    [
        ("wmt16-de-en", {}, "bleu"),
        ("cola", {}, "mcc"),
        ("mrpc", {"metric": "f1"}, "its f1 is no mean"),
        ("mmmu_val_art", {}, "images"),
        ("humaneval", {}, "--allow-code"),
        ("squadv2", {}, "Python class"),
        ("gsm8k_cot_self_consistency", {}, "64 responses"),
    ],
)
def test_a_refusal_names_the_task_and_the_cause(catalogue, name, asked, words):
    with pytest.raises(Refused, match=f"^{name} is refused: .*{words}"):
        admit(catalogue.find(name), **asked)


def test_a_task_that_samples_keeps_its_temperature():
    config = {"generation_kwargs": {"do_sample": True, "temperature": 0.8, "top_p": 0.95, "max_new_tokens": 9}}
    assert decoding_keys(config) == {"stop": ["\n\n"], "max_tokens": 9, "temperature": 0.8, "top_p": 0.95}
    assert "temperature" not in decoding_keys({"generation_kwargs": {"do_sample": False, "temperature": 1}})


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("helaswag", "nearest names are hellaswag"),
        ("GSM8K", "nearest names are gsm8k"),
        ("piqa,mmlu", "its own --task"),
    ],
)
def test_an_unknown_name_gets_the_nearest(catalogue, name, words):
    with pytest.raises(BadInput, match=words):
        catalogue.find(name)


def test_mmlu_is_57_tasks_that_weigh_by_their_size(catalogue):
    mmlu = catalogue.find("mmlu")
    assert (len(tasks_in(mmlu)), mmlu.averages) == (57, (Average("acc", by_size=True),))


def test_a_group_has_the_tasks_settings_and_subgroups_that_lm_eval_gives_it(catalogue, own, shared_data, tmp_path):
    with lm_eval_side.inside(lm_eval_side.cut_hub(shared_data / "hub", tmp_path, 3)):
        theirs = lm_eval_side.task_manager(own).load("own_group")
    ours = catalogue.find("own_group")
    shots = {name: task.config.num_fewshot for name, task in theirs["tasks"].items()}
    assert {task.name: task.config.get("num_fewshot") for task in tasks_in(ours)} == shots
    assert {group.name for group in groups_in(ours) if not group.is_tag} == set(theirs["groups"])


def test_a_task_that_shuffles_at_random_gets_lm_evals_order_and_leaves_our_generator_alone(own, shared_data, tmp_path):
    from lm_eval.tasks import TaskManager

    theirs, ours = (lm_eval_side.cut_hub(shared_data / "hub", tmp_path / side, 8) for side in "ab")  # a cache each
    with lm_eval_side.inside(theirs), default_seeds():
        task = TaskManager(include_path=own, include_defaults=False).load("own_shuffled")["tasks"]["own_shuffled"]
        task.build_all_requests()
    with lm_eval_side.inside(ours), running_lm_eval():
        before, catalogue = random.getstate(), Catalogue(own)
        table = build_table(
            catalogue, catalogue.find("own_shuffled"), shots=0, progress=lambda *_: contextlib.nullcontext(int)
        )
    assert [(each.prompt, text) for each in table.requests for text in each.choices] == [
        each.args for each in task.instances
    ]
    assert random.getstate() == before
