"""What `plan` says of how a local model is decoded, and of where the model's own generation config differs."""

from collections.abc import Iterator, Mapping
from typing import Any

from lmtrial.core.trial import TaskTable

# Settings of transformers that no task has, each with the value at which it changes nothing.
_OTHER_SETTINGS = {
    "min_p": 0,
    "typical_p": 1,
    "repetition_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "no_repeat_ngram_size": 0,
    "num_beams": 1,
}


def decoding_notes(task: TaskTable, config: Mapping[str, Any]) -> Iterator[str]:
    """`config` is the model's generation_config.json. A value there that is no number is passed over."""
    numbers = {key: value for key, value in config.items() if type(value) in (int, float)}
    sampling = task.sampling
    if sampling:
        yield f"responses are {task.decoding_in_words}."
        ours = {"temperature": sampling.temperature, "top_k": sampling.top_k, "top_p": sampling.top_p}
        differing = [f"{key} = {numbers[key]}" for key, value in ours.items() if numbers.get(key, value) != value]
        differing += ["do_sample = false"] if config.get("do_sample") is False else []
    elif config.get("do_sample") is False:
        differing = []
    else:
        differing = ["do_sample = true"] if config.get("do_sample") is True else []
        differing += (f"{key} = {numbers[key]}" for key in ("temperature", "top_k", "top_p") if key in numbers)
    differing += (f"{key} = {numbers[key]}" for key, off in _OTHER_SETTINGS.items() if numbers.get(key, off) != off)
    if differing:
        yield (
            f"the model's generation config is not used. It has {', '.join(differing)}, and this task's responses are "
            f"{task.decoding_in_words}. A task can set `temperature`, `top_k` and `top_p`."
        )
