"""Settings that vLLM would change without a word, or would refuse only once the run is on record."""

from collections.abc import Iterator

from custody import BadInput
from lmscore.kit import OpenModel, Sampling

_LOWEST_TEMPERATURE, _HIGHEST_TEMPERATURE = 0.01, 2  # vLLM raises a lower one, and refuses a higher one


def require_temperature_kept(sampling: Sampling | None) -> None:
    if sampling and not _LOWEST_TEMPERATURE <= sampling.temperature <= _HIGHEST_TEMPERATURE:
        raise BadInput(
            f"vLLM samples only at a `temperature` from {_LOWEST_TEMPERATURE} to {_HIGHEST_TEMPERATURE}, and this "
            f"task has {sampling.temperature:g}. For greedy decoding, leave it out."
        )


def require_positions_chosen(model: OpenModel, *, has_length: bool, fills_context: bool) -> None:
    """Under LongRoPE, the length that vLLM starts with decides how it encodes the positions of every prompt.

    That length must then be the user's choice. Otherwise one more task could change the answers to all the others.
    """
    short, context = _short_context(model), model.tokenizer.context_length
    if short and context > short and not has_length:
        raise BadInput(
            "this model uses LongRoPE, so on vLLM its answers depend on --max-model-len. Add that flag to "
            f"`engine_args`: {short - 1} gives the answers that transformers gives to prompts that fit in it."
        )
    if context == short and fills_context:
        raise BadInput(
            f"a task that scores a whole text needs one more position than {short:,}, and vLLM would then use this "
            f"model's factors for long contexts (LongRoPE). In `engine_args`, set --max-model-len to {short - 1}."
        )


def position_warnings(model: OpenModel) -> Iterator[str]:
    if (short := _short_context(model)) and model.tokenizer.context_length > short:
        yield (
            f"with --max-model-len above {short:,}, vLLM uses this model's factors for long contexts (LongRoPE) on "
            "every prompt. transformers uses them only on longer ones, so the answers will differ from its."
        )


def _short_context(model: OpenModel) -> int | None:
    """The length up to which a LongRoPE model uses its short factors. None for any other model."""
    config = model.files.json("config.json")
    rope = config.get("rope_parameters") or config.get("rope_scaling")
    if not isinstance(rope, dict) or rope.get("rope_type", rope.get("type")) not in ("longrope", "su"):
        return None
    length = (rope | config).get("original_max_position_embeddings")
    return length if type(length) is int else None
