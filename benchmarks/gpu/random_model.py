"""A Llama with random NVFP4 weights, written from a seed with no NumPy."""

import json
import math
import pathlib
import random
import struct
from collections.abc import Iterator, Mapping
from typing import Any

LLAMA_8B = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 128256,
}
_SETTINGS = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000.0,
    "tie_word_embeddings": False,
    "quantization_config": {
        "quant_method": "modelopt",
        "quant_algo": "W4A16_NVFP4",
        "ignore": ["lm_head"],
    },
}
_WIDTHS = {"U8": 1, "F8_E4M3": 1, "BF16": 2, "F32": 4}
# Random bytes repeat after this many, which no row's length divides.
_PERIOD = 2 * 1000003

# Its name, type and shape, and bytes that are repeated to fill it.
_Tensor = tuple[str, str, list[int], bytes]


def _list_tensors(sizes: Mapping[str, int], seed: int) -> Iterator[_Tensor]:
    codes = random.Random(seed).randbytes(_PERIOD)
    # From 0.5 to 2 in E4M3.
    scales = codes.translate(bytes(0x30 | byte & 0xF for byte in range(256)))
    # Of either sign, from 2^-7 to 2^-3 in bf16.
    floats = bytearray(codes)
    floats[1::2] = codes[1::2].translate(bytes(0x3C | byte & 0x81 for byte in range(256)))
    hidden, inner, one = sizes["hidden_size"], sizes["intermediate_size"], b"\x80\x3f"
    queries, keys = (
        sizes["head_dim"] * sizes[f"num_{kind}_heads"] for kind in ("attention", "key_value")
    )
    for name in ("model.embed_tokens", "lm_head"):
        yield f"{name}.weight", "BF16", [sizes["vocab_size"], hidden], bytes(floats)
    yield "model.norm.weight", "BF16", [hidden], one
    for index in range(sizes["num_hidden_layers"]):
        layer = f"model.layers.{index}"
        for name in ("input_layernorm", "post_attention_layernorm"):
            yield f"{layer}.{name}.weight", "BF16", [hidden], one
        for name, n, k in (
            ("self_attn.q_proj", queries, hidden),
            ("self_attn.k_proj", keys, hidden),
            ("self_attn.v_proj", keys, hidden),
            ("self_attn.o_proj", hidden, queries),
            ("mlp.gate_proj", inner, hidden),
            ("mlp.up_proj", inner, hidden),
            ("mlp.down_proj", hidden, inner),
        ):
            yield f"{layer}.{name}.weight", "U8", [n, k // 2], codes
            yield f"{layer}.{name}.weight_scale", "F8_E4M3", [n, k // 16], scales
            # With this global scale, a dot's output has about the magnitude of its input.
            yield f"{layer}.{name}.weight_scale_2", "F32", [], struct.pack("<f", 0.3 / k**0.5)


def write_model(
    folder: pathlib.Path, sizes: Mapping[str, int], seed: int = 0, *, is_hollow: bool = False
) -> int:
    """Writes the checkpoint, and returns how many bytes of weights one token reads.

    With `is_hollow` the file is sparse and its weights are zeros, which is enough to compile it.
    """
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps({**_SETTINGS, **sizes}))
    tensors = list(_list_tensors(sizes, seed))
    header: dict[str, Any] = {}
    end = 0
    for name, kind, shape, _ in tensors:
        begin, end = end, end + math.prod(shape) * _WIDTHS[kind]
        header[name] = {"dtype": kind, "shape": shape, "data_offsets": [begin, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for name, _, _, pattern in tensors:
            begin, stop = header[name]["data_offsets"]
            if is_hollow and stop - begin > 4:
                file.seek(stop - begin, 1)
                continue
            whole, rest = divmod(stop - begin, len(pattern))
            file.writelines([pattern] * whole + [pattern[:rest]])
        file.truncate(8 + len(text) + end)
    return end - 2 * sizes["vocab_size"] * sizes["hidden_size"]
