"""Whether a task of lm-eval's can be registered, and by which of its metrics. Only its definition is read."""

from dataclasses import dataclass
from typing import Any, Literal

from custody import BadInput
from lmtrial.harness.catalogue import Config, Definition, metric_name

Cause = Literal["metric", "media", "code", "class", "repeats", "decoding"]

# What lm-eval computes from log-likelihoods alone, where a task has no scoring code of its own.
_BUILT_IN = {"multiple_choice": ("acc", "acc_norm", "acc_bytes"), "loglikelihood": ("acc",)}
_TEXT_METRICS = ("bits_per_byte", "byte_perplexity", "word_perplexity")
_CAP_KEYS = ("max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens")
_DECODING_KEYS = (*_CAP_KEYS, "until", "do_sample", "temperature", "top_p", "top_k")
_WITHOUT_EFFECT = {"num_beams": 1, "repetition_penalty": 1}


class Refused(BadInput):
    """A task that a trial cannot score as lm-eval does."""

    def __init__(self, task: str, cause: Cause, reason: str) -> None:
        super().__init__(f"{task} is refused: {reason}")
        self.cause = cause


@dataclass(frozen=True)
class Measured:
    """The score of a question. `others` are the task's other metrics that could have been chosen."""

    metric: str
    filter: str
    higher_is_better: bool
    others: tuple[str, ...]
    other_filters: tuple[str, ...]

    @property
    def metrics(self) -> tuple[str, ...]:
        return (self.metric, *self.others)

    @property
    def filters(self) -> tuple[str, ...]:
        return (self.filter, *self.other_filters)


def output_type(config: Config) -> str:
    return str(config.get("output_type") or "generate_until")


def metric_names(config: Config) -> list[str]:
    return list(dict.fromkeys(map(_name, _metrics(config))))


def admit(
    definition: Definition, *, metric: str | None = None, filter: str | None = None, allow_code: bool = False
) -> Measured:
    """`metric` and `filter` are taken if the task has them. Otherwise its main ones are."""
    name, config = definition.name, definition.config
    if "class" in config:
        raise Refused(name, "class", "it is a Python class that makes its own kinds of request")
    if config.get("doc_to_image") or config.get("doc_to_audio"):
        raise Refused(name, "media", "its questions hold images or sound, and a trial asks in text")
    usable = _usable_metrics(name, config)
    if output_type(config) == "generate_until":
        _require_plain_decoding(name, config)
    if config.get("unsafe_code") and not allow_code:
        raise Refused(
            name,
            "code",
            "it scores a response by running the code that the model wrote, with all of your rights. To accept "
            "that, pass --allow-code, and run the trial only in a sandbox.",
        )
    if metric and metric not in usable and metric in metric_names(config):
        raise Refused(name, "metric", f"its {metric} is no mean of the questions' scores. Choose {', '.join(usable)}.")
    chosen = next(each for each in (metric, "acc_norm", *usable) if each and each in usable)
    filters = [str(each["name"]) for each in config.get("filter_list") or [{"name": "none"}]]
    chosen_filter = filter if filter and filter in filters else filters[0]
    return Measured(
        chosen,
        chosen_filter,
        usable[chosen],
        tuple(each for each in usable if each != chosen),
        tuple(each for each in filters if each != chosen_filter),
    )


def decoding_keys(config: Config) -> dict[str, Any]:
    """A task's `generation_kwargs`, as the keys of a trial."""
    from lm_eval.defaults import DEFAULT_MAX_GEN_TOKS

    given = config.get("generation_kwargs") or {}
    until = given.get("until", config.get("fewshot_delimiter", "\n\n"))
    keys: dict[str, Any] = {
        "stop": [text for text in (until if isinstance(until, list) else [until]) if text],
        "max_tokens": int(next((given[key] for key in _CAP_KEYS if given.get(key)), DEFAULT_MAX_GEN_TOKS)),
    }
    if given.get("do_sample") is not False and float(given.get("temperature", 0)) > 0:
        keys["temperature"] = float(given["temperature"])
        keys |= {key: given[key] for key in ("top_k", "top_p") if (given.get(key) or 0) > 0}
    return keys


def _usable_metrics(name: str, config: Config) -> dict[str, bool]:
    """The metrics that are means or ratios of sums, in the task's order, and whether each is better when higher."""
    kind, listed = output_type(config), _metrics(config)
    if kind == "loglikelihood_rolling":
        usable = {"bits_per_byte": False} if any(_name(each) in _TEXT_METRICS for each in listed) else {}
    else:
        means = [each for each in listed if _aggregation(each) == "mean"]
        if kind in _BUILT_IN and not config.get("process_results"):
            means = [each for each in means if _name(each) in _BUILT_IN[kind]]
        elif kind == "loglikelihood":
            raise Refused(name, "metric", "it scores one continuation by code of its own")
        usable = {_name(each): each.get("higher_is_better") is not False for each in means}
    if not usable:
        names = ", ".join(metric_names(config))
        raise Refused(
            name, "metric", f"none of its metrics ({names}) is a mean of scores that a trial gives to single questions"
        )
    return usable


def _require_plain_decoding(name: str, config: Config) -> None:
    if (repeats := config.get("repeats", 1)) > 1:
        raise Refused(name, "repeats", f"its filters make one score out of {repeats} responses to a question")
    for key, value in (config.get("generation_kwargs") or {}).items():
        if key not in _DECODING_KEYS and _WITHOUT_EFFECT.get(key) != value:
            raise Refused(name, "decoding", f"it decodes with {key} = {value}, which a trial cannot do")


def _metrics(config: Config) -> list[Config]:
    from lm_eval.api.registry import DEFAULT_METRIC_REGISTRY

    return config.get("metric_list") or [
        {"metric": name} for name in DEFAULT_METRIC_REGISTRY.get(output_type(config), [])
    ]


def _name(metric: Config) -> str:
    return metric_name(metric.get("metric"))


def _aggregation(metric: Config) -> object:
    """A metric that names none has lm-eval's own for that name."""
    from lm_eval.api.metrics import mean
    from lm_eval.api.registry import METRIC_AGGREGATION_REGISTRY

    if "aggregation" in metric:
        return metric["aggregation"]
    return (
        "mean"
        if _name(metric) in METRIC_AGGREGATION_REGISTRY and METRIC_AGGREGATION_REGISTRY[_name(metric)] is mean
        else None
    )
