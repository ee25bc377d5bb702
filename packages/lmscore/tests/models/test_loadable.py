"""A model that no run here could load is refused by its plan."""

import pytest
from toys import write_llama

import lmscore
from custody import BadInput

pytest.importorskip("transformers")
UNLOADABLE = {
    "mistral3": ({"model_type": "mistral3"}, "model_type 'mistral3', which transformers"),
    "gptq": ({"quantization_config": {"quant_method": "gptq", "bits": 4}}, "gptq has quantized.*pip install"),
    "awq": ({"quantization_config": {"quant_method": "awq", "bits": 4}}, "awq has quantized.*pip install"),
    "bitsandbytes": ({"quantization_config": {"load_in_4bit": True}}, "bitsandbytes has quantized.*pip install"),
    "unknown method": ({"quantization_config": {"quant_method": "novel"}}, "does not know that method"),
    "in the text model": (
        {"model_type": "gemma3", "text_config": {"quantization_config": {"quant_method": "awq"}}},
        "awq has quantized",
    ),
}


@pytest.mark.parametrize(("config", "message"), UNLOADABLE.values(), ids=UNLOADABLE)
def test_plan_refuses_and_says_what_would_run_it(tmp_path, config, message):
    with pytest.raises(BadInput, match=f'{message}.*engine = "vllm"'):
        lmscore.plan(model=write_llama(tmp_path, config=config))
