"""What a user may have meant by an unknown key or name. Where nothing is like it, there is no hint."""

import difflib
from collections.abc import Collection

from lmtrial.core.trial import AnswerTable, ClaimTable, ModelTable, SubsetTable, Table, TaskTable, Trial

# For each kind of table, our keys with what lm-eval, inspect, transformers and OpenAI call them, or what people guess.
_OTHER_NAMES: dict[type[Table], dict[str, str]] = {
    TaskTable: {
        "file": "path data dataset data_files",
        "hub": "dataset_path",
        "prompt": "doc_to_text template prompt_template input question",
        "system": "system_instruction system_message system_prompt",
        "preamble": "description",
        "shots": "num_fewshot fewshot few_shot n_shot n_shots num_shots nshot k_shot",
        "shots_file": "fewshot_split",
        "sample": "limit num_questions sample_size",
        "options": "doc_to_choice choices",
        "metric": "metric_list",
        "answer": "scorer filter_list process_results",
        "target": "doc_to_target reference",
        "stop": "until stop_seqs stop_sequences stop_strings",
        "max_tokens": "max_new_tokens max_gen_toks max_completion_tokens max_output_tokens max_new",
        "temperature": "do_sample temp",
        "repeats": "epochs num_choices num_return_sequences",
    },
    ModelTable: {
        "id": "model pretrained model_id repo repo_id",
        "name": "model_name",
        "url": "base_url api_base model_base_url endpoint",
        "key_env": "key api_key",
        "chat": "apply_chat_template fewshot_as_multiturn",
        "add_bos": "add_bos_token",
        "template_variables": "chat_template_kwargs chat_template_args enable_thinking",
        "think_end": "think_end_token",
        "dtype": "torch_dtype precision",
        "adapter": "peft lora",
        "engine_args": "tensor_parallel_size data_parallel_size gpu_memory_utilization max_model_len",
        "concurrency": "num_concurrent max_connections",
        "retries": "max_retries",
        "request": "extra_body reasoning_effort",
    },
    ClaimTable: {"over": "baseline against versus vs", "measure": "metric"},
    AnswerTable: {"regex": "pattern regex_pattern"},
    SubsetTable: {"where": "filter"},
    Trial: {"title": "name", "alpha": "significance", "replicates": "seeds", "suites": "groups"},
}
_PLACES: dict[type[Table], str] = {
    TaskTable: "in a task",
    ModelTable: "in a model",
    ClaimTable: "in a claim",
    AnswerTable: "in a task's `answer`",
    Trial: "at the top of the file, before any table",
}
# What these words mean depends on the table that holds them, so they never lead to another table.
_VAGUE = {"data", "date", "description", "id", "key", "model", "models", "name", "path", "tasks", "test", "text", "url"}
_LEAST_LIKENESS = 0.85  # `shot` passes for `shots`, and `min_tokens` does not pass for `max_tokens`


def misspelling_of(word: str, known: Collection[str]) -> str | None:
    """The known word that differs from this one only by a slip in typing."""
    plain = {_plain(each): each for each in known}
    word = _plain(word)
    swapped = (word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(len(word) - 1))
    found = [each for each in (word, *swapped) if each in plain]
    found += difflib.get_close_matches(word, plain, n=1, cutoff=_LEAST_LIKENESS)
    return plain[found[0]] if found else None


def unknown_key(key: str, kind: type[Table]) -> str:
    """The refusal of a key that this kind of table does not take."""
    refusal, plain = f"the key `{key}` is unknown", _plain(key)
    if ours := _our_name(plain, kind):
        return f"{refusal}. Here that is set with `{ours}`."
    if meant := misspelling_of(key, kind.__struct_encode_fields__):
        return f"{refusal}. The nearest known one is `{meant}`."
    if plain in _VAGUE:
        return f"{refusal}."
    if places := [place for other, place in _PLACES.items() if plain in other.__struct_encode_fields__]:
        return f"{refusal} here. It belongs {' or '.join(places)}."
    for other, place in _PLACES.items():
        if ours := _our_name(plain, other):
            return f"{refusal}. That is set with `{ours}`, {place}."
    return f"{refusal}."


def _our_name(key: str, kind: type[Table]) -> str | None:
    names = next((names for table, names in _OTHER_NAMES.items() if issubclass(kind, table)), {})
    return next((ours for ours, others in names.items() if key in others.split()), None)


def _plain(word: str) -> str:
    return word.lower().replace("-", "_")
