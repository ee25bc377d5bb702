"""What a caller may check before it records a run, though only loading or decoding would meet it."""

from collections.abc import Mapping, Sequence

from lmscore.engine.calls import Device
from lmscore.models.tokenizer import Tokenizer


def require_device(devices: Sequence[Device]) -> None:
    """This imports torch."""
    from lmscore.engine.device import choose_device

    choose_device(devices)


def require_constrainable(tokenizer: Tokenizer, schema: Mapping[str, object]) -> None:
    from lmscore.engine import constrain

    text, size = tokenizer.vocabulary.to_str(), tokenizer.model_vocab_size
    constrain.compile_schema(schema, constrain.read_vocabulary(text, vocab_size=size, eos_ids=tokenizer.eos_ids))


def schema_grammar(schema: Mapping[str, object], *, spaced: bool) -> str:
    """For another engine that decodes by llguidance, so that it allows the very texts that ours does."""
    from lmscore.engine import constrain

    return constrain.lark_grammar(schema, spaced=spaced)
