"""Language models from transformers, quantized by torchao."""

import doors
import huggingface_hub
import pytest
import scaleloom
import torch
import transformers
from torch.export import Dim
from torchao.prototype.mx_formats import NVFP4WeightOnlyConfig
from torchao.quantization import quantize_

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def make_llama(dtype=torch.float32):
    sizes = {"hidden_size": 64, "intermediate_size": 96, "vocab_size": 128, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.2,
        eos_token_id=None,
        **sizes,
    )
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    quantize_(model, NVFP4WeightOnlyConfig())
    return model


def test_generate_compiles_no_plan_for_each_token(caplog):
    model, prompt = make_llama(), torch.randint(128, (1, 7))
    settings = {"max_new_tokens": 12, "output_logits": True, "return_dict_in_generate": True}
    expected = model.generate(prompt, **settings)
    model.forward, plans = doors.compile(model.forward)
    got = model.generate(prompt, **settings)
    doors.assert_near(torch.stack(got.logits), torch.stack(expected.logits), 1e-4)
    # The prompt, the first token, and any number more.
    assert [len(doors.list_kernels(plan)) for plan in plans] == [15] * 3
    assert not [record for record in caplog.records if record.name == "scaleloom"]


def test_export_with_a_dynamic_batch_and_length():
    model, tokens = make_llama(), torch.randint(128, (2, 7))
    shapes = {"input_ids": {0: Dim("b", max=4), 1: Dim("t", max=32)}, "use_cache": None}
    program = torch.export.export(model, (tokens,), {"use_cache": False}, dynamic_shapes=shapes)
    tokens = torch.randint(128, (3, 11))
    got = scaleloom.compile(program)(tokens, use_cache=False)
    doors.assert_near(got.logits, model(tokens).logits, 1e-4)
    report = scaleloom.compile(program, target="sm_100a").report
    assert report["scale_relayouts"]["per_call"] == 0


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 2e-2)])
def test_export_of_a_mixture_of_experts(dtype, tolerance):
    """One layer, so that rounding in an earlier one cannot change which experts are chosen."""
    sizes = {"hidden_size": 64, "intermediate_size": 96, "vocab_size": 128, "num_hidden_layers": 1}
    config = transformers.MixtralConfig(
        num_attention_heads=4, num_key_value_heads=2, use_cache=False, **sizes
    )
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    for weight in model.model.layers[0].mlp.parameters():
        weight.normal_(0, 0.2)
    plan = doors.export(model, torch.randint(128, (2, 7)), shapes=({1: Dim("t", max=32)},))
    tokens = torch.randint(128, (2, 11))
    doors.assert_near(plan(tokens).logits, model(tokens).logits, tolerance)
    assert sum(dot.get("ragged", False) for dot in plan.report["dots"]) == 2


def test_smollm2_gives_eager_modes_logits(caplog):
    try:
        folder = huggingface_hub.snapshot_download(
            SMOL, allow_patterns=["*.json", "model.safetensors"]
        )
    except Exception as error:
        pytest.skip(f"unsupported: cannot download {SMOL}: {type(error).__name__}")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    quantize_(model, NVFP4WeightOnlyConfig())
    tokens = torch.randint(model.config.vocab_size, (1, 12))
    compiled, plans = doors.compile(model)
    doors.assert_near(compiled(tokens).logits, model(tokens).logits, 1e-4)
    assert len(doors.list_kernels(*plans)) == 30 * 7 + 1
    assert not [record for record in caplog.records if record.name == "scaleloom"]
