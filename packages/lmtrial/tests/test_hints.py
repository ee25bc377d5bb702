"""A wrong key's hint is a key that means something like it, or there is none."""

import pytest

from custody import BadInput
from lmtrial.tasks import hints
from lmtrial.tasks.trialfile import parse_trial

TRIAL = """
schema = "trial_v1"
models.small.id = "a/b"
tasks.quiz.file = "quiz.csv"
tasks.quiz.prompt = "{{ question }}"
"""


def refusal(line):
    with pytest.raises(BadInput) as caught:
        parse_trial(TRIAL + line)
    return str(caught.value)


@pytest.mark.parametrize(
    ("key", "ending"),
    [
        ("tasks.quiz.num_fewshot", "with `shots`."),
        ("tasks.quiz.num-fewshot", "with `shots`."),
        ("tasks.quiz.limit", "with `sample`."),
        ("tasks.quiz.until", "with `stop`."),
        ("tasks.quiz.epochs", "with `repeats`."),
        ("tasks.quiz.max_new_tokens", "with `max_tokens`."),
        ("tasks.quiz.scorer", "with `answer`."),  # and not `score`
        ("tasks.quiz.choices", "with `options`."),  # and not `choice`
        ("seeds", "with `replicates`."),  # and not `seed`
        ("models.small.base_url", "with `url`."),
        ("models.small.max_completion_tokens", "with `max_tokens`, in a task."),
        ("models.small.temperature", "It belongs in a task."),
        ("tasks.quiz.chat", "It belongs in a model."),
        ("tasks.quiz.seed", "at the top of the file, before any table."),
        ("tasks.quiz.smaple", "is `sample`."),
        ("tasks.quiz.Prompt", "is `prompt`."),
        ("tasks.quiz.temprature", "is `temperature`."),
    ],
)
def test_a_key_of_another_tool_or_table_or_a_slip_leads_to_ours(key, ending):
    assert refusal(f"{key} = 1").endswith(ending)


@pytest.mark.parametrize("key", ["min_p", "min_tokens", "repetition_penalty", "batch_size", "logprobs", "num_beams"])
def test_a_key_that_we_have_nothing_like_gets_no_hint(key):
    assert refusal(f"tasks.quiz.{key} = 1").endswith(f"the key `{key}` is unknown.")


def test_each_hint_names_a_key_that_exists():
    for table, names in hints._OTHER_NAMES.items():
        assert names.keys() <= set(table.__struct_encode_fields__), table
        assert not set(" ".join(names.values()).split()) & set(table.__struct_encode_fields__), table


@pytest.mark.parametrize(
    ("over", "ending"),
    [
        ("smal/quiz", "the nearest is 'small/quiz'."),
        ("Chance", "the nearest is 'chance'."),
        ("0.5", "a number takes no quotes."),
        ("llama/quiz", "The models are small, and the tasks are quiz."),
        ("small", "The models are small, and the tasks are quiz."),
    ],
)
def test_an_unknown_cell_gets_a_name_like_it_or_else_the_names_that_exist(over, ending):
    assert refusal(f'claims.c = {{ of = "small/quiz", over = "{over}" }}').endswith(ending)


@pytest.mark.parametrize(
    ("member", "ending"), [("qiuz", "The nearest is 'quiz'."), ("mmlu", "The trial has quiz, all.")]
)
def test_so_does_an_unknown_member_of_a_group(member, ending):
    assert refusal(f'suites.all.tasks = ["quiz", "{member}"]').endswith(ending)
