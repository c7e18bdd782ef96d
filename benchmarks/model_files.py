"""Writes the GGUF files on which Scaleloom and llama.cpp are compared."""

import json
import math
import pathlib
import subprocess
from collections.abc import Callable, Iterator
from typing import Any, cast

import gguf
import huggingface_hub
import ml_dtypes  # noqa: F401 - teaches NumPy bfloat16, for safetensors
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

Tensors = Iterator[tuple[str, NDArray[Any]]]

LLAMA_1B = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 131072,
    "rope_theta": 500000.0,
    "rms_norm_eps": 1e-5,
}

# A quarter of gpt-oss-20b's layers.
GPT_OSS = {
    "model_type": "gpt-oss",
    "hidden_size": 2880,
    "intermediate_size": 2880,
    "num_hidden_layers": 6,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "head_dim": 64,
    "num_local_experts": 32,
    "num_experts_per_tok": 4,
    "sliding_window": 128,
    "vocab_size": 201088,
    "max_position_embeddings": 131072,
    "rope_theta": 150000.0,
    "rms_norm_eps": 1e-5,
}
REAL_MODELS = {
    "smollm2-135m": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "granite-1b-a400m": "ibm-granite/granite-3.1-1b-a400m-instruct",
}
MODELS = [*REAL_MODELS, "llama-1b-shape", "llama-1b-shape-q4_k_m", "gpt-oss-20b-shape"]


def start_gguf(path: pathlib.Path, config: dict[str, Any]) -> gguf.GGUFWriter:
    """A writer that has the model's settings, and no vocabulary."""
    writer = gguf.GGUFWriter(path, config.get("model_type", "llama"), use_temp_file=True)
    adders: dict[str, list[Callable[[Any], None]]] = {
        "num_hidden_layers": [writer.add_block_count],
        "max_position_embeddings": [writer.add_context_length],
        "hidden_size": [writer.add_embedding_length],
        "intermediate_size": [writer.add_feed_forward_length],
        "num_attention_heads": [writer.add_head_count],
        "num_key_value_heads": [writer.add_head_count_kv],
        "head_dim": [writer.add_key_length, writer.add_value_length],
        "rms_norm_eps": [writer.add_layer_norm_rms_eps],
        "rope_theta": [writer.add_rope_freq_base],
        "vocab_size": [writer.add_vocab_size],
        "sliding_window": [writer.add_sliding_window],
        "num_local_experts": [writer.add_expert_count],
        "num_experts_per_tok": [writer.add_expert_used_count],
        "attention_multiplier": [writer.add_attention_scale],
        "embedding_multiplier": [writer.add_embedding_scale],
        "residual_multiplier": [writer.add_residual_scale],
        "logits_scaling": [writer.add_logit_scale],
    }
    for key in adders.keys() & config.keys():
        for add in adders[key]:
            add(config[key])
    writer.add_tokenizer_model("none")
    return writer


def finish_gguf(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_gguf(path: pathlib.Path, config: dict[str, Any], tensors: Tensors) -> None:
    """Writes the matrices in f16, and the vectors and expert routers in f32."""
    writer = start_gguf(path, config)
    for name, values in tensors:
        is_wide = values.ndim == 1 or "ffn_gate_inp" in name
        writer.add_tensor(name, values.astype(np.float32 if is_wide else np.float16))
    finish_gguf(writer)


def write_real(path: pathlib.Path, repository: str) -> None:
    folder = pathlib.Path(
        huggingface_hub.snapshot_download(repository, allow_patterns=["*.json", "*.safetensors"])
    )
    config = json.loads((folder / "config.json").read_text())
    is_llama = config["model_type"] == "llama"
    architecture = gguf.MODEL_ARCH.LLAMA if is_llama else gguf.MODEL_ARCH.GRANITE_MOE
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    half = config["hidden_size"] // config["num_attention_heads"] // 2

    def convert() -> Tensors:
        for name, values in safetensors.numpy.load_file(folder / "model.safetensors").items():
            # In GGUF, RoPE rotates adjacent pairs of a head's elements, rather than its halves.
            if "q_proj" in name or "k_proj" in name:
                values = (
                    values.reshape(-1, 2, half, values.shape[1])
                    .swapaxes(1, 2)
                    .reshape(values.shape)
                )
            if "input_linear" in name:
                for part, rows in zip(["gate", "up"], np.split(values, 2, 1), strict=True):
                    yield f"blk.{name.split('.')[2]}.ffn_{part}_exps.weight", rows
            else:
                yield str(names.get_name(name, try_suffixes=[".weight"])), values

    write_gguf(path, config, convert())


def write_gpt_oss(path: pathlib.Path) -> None:
    """Random blocks, in the published file's types: MXFP4 for experts, and otherwise Q8_0."""
    rng, config = np.random.default_rng(0), GPT_OSS
    width, experts, vocabulary = (
        cast(int, config[key]) for key in ("hidden_size", "num_local_experts", "vocab_size")
    )
    writer = start_gguf(path, config)
    writer.add_expert_feed_forward_length(width)

    def add_floats(name: str, *shape: int) -> None:
        writer.add_tensor(name, 0.02 * rng.standard_normal(shape, np.float32) + ("norm" in name))

    def add_blocks(name: str, *shape: int) -> None:
        kind = gguf.GGMLQuantizationType["MXFP4" if len(shape) == 3 else "Q8_0"]
        size = gguf.GGML_QUANT_SIZES[kind][1]
        blocks = np.frombuffer(bytearray(rng.bytes(math.prod(shape) // 32 * size)), np.uint8)
        # Small scales keep the residual near its token's embedding, so that different tokens
        # pick different experts.
        step = np.float16(2e-2 if "embd" in name else 1e-4).tobytes()
        scale = bytes([127 - 9]) if len(shape) == 3 else step
        blocks.reshape(-1, size)[:, : len(scale)] = list(scale)
        writer.add_tensor(f"{name}.weight", blocks.reshape(*shape[:-1], -1), raw_dtype=kind)

    add_blocks("token_embd", vocabulary, width)
    add_blocks("output", vocabulary, width)
    add_floats("output_norm.weight", width)
    for index in range(cast(int, config["num_hidden_layers"])):
        layer = f"blk.{index}."
        linears = {
            "q": (4096, width),
            "k": (512, width),
            "v": (512, width),
            "output": (width, 4096),
        }
        shapes: dict[str, tuple[int, ...]] = {f"attn_{key}": linears[key] for key in linears}
        shapes |= {f"ffn_{key}_exps": (experts, width, width) for key in ("gate", "up", "down")}
        for name, shape in shapes.items():
            add_blocks(layer + name, *shape)
            add_floats(f"{layer}{name}.bias", *shape[:-1])
        add_floats(layer + "attn_sinks.weight", 64)
        add_floats(layer + "attn_norm.weight", width)
        add_floats(layer + "post_attention_norm.weight", width)
        add_floats(layer + "ffn_gate_inp.weight", experts, width)
        add_floats(layer + "ffn_gate_inp.bias", experts)
    finish_gguf(writer)


def write_random(path: pathlib.Path, config: dict[str, Any]) -> None:
    rng = np.random.default_rng(0)
    width, mlp = config["hidden_size"], config["intermediate_size"]
    keys = width * config["num_key_value_heads"] // config["num_attention_heads"]
    layer = {
        "attn_norm": (width,),
        "attn_q": (width, width),
        "attn_k": (keys, width),
        "attn_v": (keys, width),
        "attn_output": (width, width),
        "ffn_norm": (width,),
        "ffn_gate": (mlp, width),
        "ffn_up": (mlp, width),
        "ffn_down": (width, mlp),
    }
    shapes = {"token_embd": (config["vocab_size"], width), "output_norm": (width,)}
    for index in range(config["num_hidden_layers"]):
        shapes |= {f"blk.{index}.{name}": shape for name, shape in layer.items()}
    write_gguf(
        path,
        config,
        (
            (f"{name}.weight", 0.02 * rng.standard_normal(shape, np.float32) + (len(shape) == 1))
            for name, shape in shapes.items()
        ),
    )


def make_model(name: str, peer: pathlib.Path) -> pathlib.Path:
    """Returns the model's file, which is kept beside `peer`, the build of llama.cpp.

    Every model except gpt-oss is quantized by llama-quantize, by default to Q4_0.
    """
    folder, kind = peer.parent / "models", "Q4_K_M" if name.endswith("q4_k_m") else "Q4_0"
    path, source, partial = (folder / f"{name}.{suffix}" for suffix in ("gguf", "f16", "part"))
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    if name == "gpt-oss-20b-shape":
        write_gpt_oss(partial)
    else:
        if name in REAL_MODELS:
            write_real(source, REAL_MODELS[name])
        else:
            write_random(source, LLAMA_1B)
        quantizer = peer / "bin" / "llama-quantize"
        subprocess.run([quantizer, source, partial, kind], check=True, capture_output=True)
        source.unlink()
    return partial.rename(path)
