"""Small random models whose tokenizers and chat templates are in the style of well-known families."""

import json
from dataclasses import dataclass, field

import tokenizers
import torch
import transformers

SIZES = {"vocab_size": 400, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "head_dim": 8}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 512, "pad_token_id": None}


@dataclass(frozen=True)
class Family:
    """`controls` are the added tokens, and `declared_in` is the only file that has them."""

    tokenizer_class: str
    named: dict
    controls: list
    template: str
    turn_end: str
    declared_in: str = "tokenizer.json"
    adds_bos: bool = False
    indent: str = ""
    variables: dict = field(default_factory=dict)


CHATML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
GEMMA_TURNS = """{% for m in messages if m.role != 'system' %}
<start_of_turn>{{ 'model' if m.role == 'assistant' else 'user' }}
{{ (messages[0].content + '\\n\\n' if loop.first and messages[0].role == 'system' else '') + m.content | trim }}<end_of_turn>
{% endfor %}
{% if add_generation_prompt %}<start_of_turn>model
{% endif %}"""  # noqa: E501
GEMMA_TOKENS = {"bos_token": "<bos>", "eos_token": "<eos>"}, ["<start_of_turn>", "<end_of_turn>"]

FAMILIES = {
    "llama": Family(
        "PreTrainedTokenizerFast",
        {"bos_token": "<|begin_of_text|>", "eos_token": "<|end_of_text|>"},
        ["<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"],
        """{{- bos_token }}
{%- set today = strftime_now('%d %b %Y') if strftime_now is defined else '1 May 2020' %}
{%- for m in messages %}
    {{- '<|start_header_id|>' + m.role + '<|end_header_id|>\\n\\n' }}
    {%- if loop.first %}{{ 'It is ' + today + '.\\n' }}{% endif %}
    {{- m.content | trim + '<|eot_id|>' }}
{%- endfor %}
{{- '<|start_header_id|>assistant<|end_header_id|>\\n\\n' }}""",
        "<|eot_id|>",
        adds_bos=True,
    ),
    "mistral": Family(
        "LlamaTokenizer",
        {"bos_token": "<s>", "eos_token": "</s>"},
        ["[INST]", "[/INST]"],
        """{{- bos_token }}
{%- for m in messages %}
    {%- if m.role == 'user' %}
        {{- '[INST] ' + (messages[0].content + '\\n\\n' if loop.last and messages[0].role == 'system' else '') }}
        {{- m.content + '[/INST]' }}
    {%- elif m.role == 'assistant' %}{{ ' ' + m.content | trim + eos_token }}{% endif %}
{%- endfor %}""",
        "</s>",
        adds_bos=True,
        indent=" ",
    ),
    "qwen2": Family(
        "Qwen2Tokenizer",
        {"bos_token": None, "eos_token": "<|endoftext|>"},
        ["<|im_start|>", "<|im_end|>"],
        "{% if messages[0].role != 'system' %}<|im_start|>system\nBe of use.<|im_end|>\n{% endif %}"
        + CHATML
        + "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}",
        "<|im_end|>",
        declared_in="tokenizer_config.json",
    ),
    "qwen3": Family(
        "Qwen2Tokenizer",
        {"bos_token": None, "eos_token": "<|im_end|>"},
        ["<|im_start|>", "<think>", "</think>"],
        CHATML + "{% if add_generation_prompt %}<|im_start|>assistant\n"
        "{% if enable_thinking is defined and enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}{% endif %}",
        "<|im_end|>",
        variables={"enable_thinking": False},
    ),
    "gemma2": Family(
        "GemmaTokenizer",
        *GEMMA_TOKENS,
        "{{ bos_token }}{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}"
        + GEMMA_TURNS,
        "<end_of_turn>",
        adds_bos=True,
    ),
    "gemma3_text": Family(
        "GemmaTokenizer", *GEMMA_TOKENS, "{{ bos_token }}" + GEMMA_TURNS, "<end_of_turn>", adds_bos=True
    ),
    "phi3": Family(
        "LlamaTokenizer",
        {"bos_token": "<s>", "eos_token": "<|endoftext|>"},
        [{"content": f"<|{word}|>", "rstrip": True} for word in ("system", "user", "assistant", "end")],
        "{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}<|end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|assistant|>\n{% else %}{{ eos_token }}{% endif %}",
        "<|end|>",
        declared_in="tokenizer_config.json",
    ),
    "olmo2": Family(
        "GPT2Tokenizer",
        {"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>"},
        [],
        "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}"
        "{{ eos_token if m.role == 'assistant' }}\n{% endfor %}"
        "{% if add_generation_prompt %}<|assistant|>\n{% endif %}",
        "<|endoftext|>",
        declared_in="special_tokens_map.json",
    ),
    "gpt_neox": Family(
        "GPTNeoXTokenizer",
        {"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>"},
        ["<|system|>", "<|prompter|>", "<|assistant|>"],
        "{% for m in messages %}<|{{ m.role | replace('user', 'prompter') }}|>{{ m.content + eos_token }}{% endfor %}"
        "{% if add_generation_prompt %}<|assistant|>{% endif %}",
        "<|endoftext|>",
        declared_in="added_tokens.json",
    ),
    "smollm3": Family(
        "PreTrainedTokenizerFast",
        {"eos_token": "<|im_end|>"},
        ["<|im_start|>", "<think>", "</think>"],
        """{%- if enable_thinking is not defined %}{% set enable_thinking = true %}{% endif %}
{{- '<|im_start|>system\\nDay: ' + strftime_now('%d %B %Y') + '\\nMode: ' + ('deep' if enable_thinking else 'quick') }}
{%- for m in messages %}
    {%- if m.role == 'system' %}{{ '\\n' + m.content.replace('/no_think', '').rstrip() }}{% continue %}{% endif %}
    {{- '<|im_end|>\\n<|im_start|>' + m.role + '\\n' }}{% generation %}{{ m.content }}{% endgeneration %}
{%- endfor %}
{{- '<|im_end|>\\n' }}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\\n' + ('' if enable_thinking else '<think>\\n\\n</think>\\n') }}
{%- endif %}""",
        "<|im_end|>",
        variables={"enable_thinking": False},
    ),
}


def write_family(folder, kind):
    """Returns transformers' model."""
    family = FAMILIES[kind]
    vocabulary = write_tokenizer(folder, family)
    eos_id = vocabulary.token_to_id(family.named["eos_token"])
    torch.manual_seed(0)
    sizes = {name: size for name, size in SIZES.items() if (kind, name) != ("gpt_neox", "head_dim")}
    config = transformers.AutoConfig.for_model(kind, **sizes, bos_token_id=None, eos_token_id=eos_id)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    with torch.no_grad():  # at their initial values, biases and gains would hide a mistake
        for parameter in model.parameters():
            parameter.add_(0.15 * torch.randn_like(parameter))
    model.save_pretrained(folder)
    return model


def write_tokenizer(folder, family):
    vocabulary = _pipeline(family.tokenizer_class)
    vocabulary.add_special_tokens([token for token in family.named.values() if token])
    if family.adds_bos:
        bos = family.named["bos_token"]
        vocabulary.post_processor = tokenizers.processors.TemplateProcessing(
            single=f"{bos} $A", special_tokens=[(bos, vocabulary.token_to_id(bos))]
        )
    controls = [{"content": each} if isinstance(each, str) else each for each in family.controls]
    numbered = dict(enumerate(controls, vocabulary.get_vocab_size()))
    config = {"tokenizer_class": family.tokenizer_class, "chat_template": family.template}
    files = {"tokenizer_config.json": config}
    if family.declared_in == "tokenizer.json":
        vocabulary.add_special_tokens([each["content"] for each in controls])
        config |= family.named
    elif family.declared_in == "tokenizer_config.json":
        own = {number: {"content": token.content} for number, token in vocabulary.get_added_tokens_decoder().items()}
        decoder = {number: {**each, "special": True} for number, each in (own | numbered).items()}
        config |= {**family.named, "added_tokens_decoder": decoder}
    else:
        files["special_tokens_map.json"] = family.named
        files["added_tokens.json"] = {each["content"]: number for number, each in numbered.items()}
    folder.mkdir(parents=True, exist_ok=True)
    vocabulary.save(str(folder / "tokenizer.json"))
    for name, value in files.items():
        (folder / name).write_text(json.dumps(value))
    return vocabulary


def _pipeline(tokenizer_class):
    """The class's own way to split and to decode a text, over a small vocabulary of ours."""
    if tokenizer_class in ("LlamaTokenizer", "GemmaTokenizer"):
        space = "▁"
        pieces = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), space, *map(chr, range(33, 127))]
    else:
        space = "Ġ"
        pieces = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    merges = [(space, "a"), (space, "B"), ("u", "e"), ("l", "ue"), ("e", "r"), ("o", "u")]
    numbers = {piece: number for number, piece in enumerate([*pieces, *("".join(pair) for pair in merges)])}
    maker = "GPT2Tokenizer" if tokenizer_class == "PreTrainedTokenizerFast" else tokenizer_class
    return getattr(transformers, maker)(vocab=numbers, merges=merges).backend_tokenizer
