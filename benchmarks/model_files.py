"""Writes the GGUF files that both engines run."""

import json
import pathlib
import subprocess
from collections.abc import Iterator
from typing import Any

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


def write_gguf(path: pathlib.Path, config: dict[str, Any], tensors: Tensors) -> None:
    """In f16, with no vocabulary."""
    writer = gguf.GGUFWriter(path, "llama", use_temp_file=True)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    for name, values in tensors:
        writer.add_tensor(name, values.astype(np.float16 if values.ndim == 2 else np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_smollm(path: pathlib.Path) -> None:
    folder = pathlib.Path(
        huggingface_hub.snapshot_download(
            "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]
        )
    )
    config = json.loads((folder / "config.json").read_text())
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half = config["hidden_size"] // config["num_attention_heads"] // 2

    def convert() -> Tensors:
        for name, values in safetensors.numpy.load_file(folder / "model.safetensors").items():
            # GGUF's Llama turns neighbouring pairs.
            if "q_proj" in name or "k_proj" in name:
                values = (
                    values.reshape(-1, 2, half, values.shape[1])
                    .swapaxes(1, 2)
                    .reshape(values.shape)
                )
            yield str(names.get_name(name, try_suffixes=[".weight"])), values

    write_gguf(path, config, convert())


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


def make_q4_0(name: str, folder: pathlib.Path, quantizer: pathlib.Path) -> pathlib.Path:
    """As llama-quantize makes it, with a finer type for the tied embedding."""
    path, source, partial = (folder / f"{name}.{suffix}" for suffix in ("gguf", "f16", "part"))
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        if name == "smollm2-135m":
            write_smollm(source)
        else:
            write_random(source, LLAMA_1B)
        subprocess.run([quantizer, source, partial, "Q4_0"], check=True, capture_output=True)
        source.unlink()
        partial.rename(path)
    return path
