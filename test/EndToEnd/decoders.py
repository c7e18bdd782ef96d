"""Tiny decoders with random weights, and their logits by NumPy alone."""

import gguf
import numpy as np
from checkpoints import save_folder, save_gguf

BASE = {
    "vocab_size": 50,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "rms_norm_eps": 1e-3,
    "rope_theta": 300.0,
}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
CONFIGS = {
    "llama": {"model_type": "llama", "num_key_value_heads": 4},
    "llama3": {"model_type": "llama", "rope_scaling": LLAMA3, "tie_word_embeddings": True},
    "llama_biased": {
        "model_type": "llama",
        "attention_bias": True,
        "mlp_bias": True,
        "head_dim": 24,
        "rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 300.0},
    },
    "mistral": {"model_type": "mistral", "sliding_window": 19, "num_key_value_heads": 1},
    "qwen2": {
        "model_type": "qwen2",
        "use_sliding_window": True,
        "sliding_window": 2,
        "max_window_layers": 1,
    },
    "qwen3": {
        "model_type": "qwen3",
        "head_dim": 32,
        "tie_word_embeddings": True,
        "sliding_window": 3,
    },
}


class Decoder:
    def __init__(self, name, **changes):
        c = self.config = BASE | CONFIGS[name] | changes
        self.family, width, mlp = c["model_type"], c["hidden_size"], c["intermediate_size"]
        size = self.size = c.get("head_dim", width // c["num_attention_heads"])
        q, kv = size * c["num_attention_heads"], size * c["num_key_value_heads"]
        layer = {"input_layernorm.weight": [width], "post_attention_layernorm.weight": [width]}
        linears = {
            "self_attn.q": [q, width],
            "self_attn.k": [kv, width],
            "self_attn.v": [kv, width],
            "self_attn.o": [width, q],
        }
        for linear, shape in (
            linears | {"mlp.gate": [mlp, width], "mlp.up": [mlp, width], "mlp.down": [width, mlp]}
        ).items():
            layer[f"{linear}_proj.weight"] = shape
            if c.get("attention_bias") or (
                self.family == "qwen2" and linear[-2:] in (".q", ".k", ".v")
            ):
                layer[f"{linear}_proj.bias"] = shape[:1]
        if self.family == "qwen3":
            layer |= {"self_attn.q_norm.weight": [size], "self_attn.k_norm.weight": [size]}
        shapes = {
            "model.embed_tokens.weight": [c["vocab_size"], width],
            "model.norm.weight": [width],
        }
        if not c.get("tie_word_embeddings"):
            shapes["lm_head.weight"] = [c["vocab_size"], width]
        for index in range(c["num_hidden_layers"]):
            shapes |= {f"model.layers.{index}.{part}": shape for part, shape in layer.items()}
        rng = np.random.default_rng(0)
        self.weights = {
            key: (0.2 * rng.standard_normal(shape) + ("norm" in key)).astype(np.float32)
            for key, shape in shapes.items()
        }
        self.tokens = rng.integers(0, c["vocab_size"], 45, np.int32)

    def save(self, folder):
        return save_folder(folder, self.weights, self.config)

    def save_gguf(self, path, fill=lambda writer: None):
        """In Q8_0 but for the down projections, and the weights become what that stores."""
        c, family = self.config, self.family.replace("mistral", "llama")
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], c["num_hidden_layers"])
        tensors, kind = {}, gguf.GGMLQuantizationType.Q8_0
        for key, values in self.weights.items():
            is_quantized = values.ndim == 2 and "down" not in key
            if is_quantized:
                values = gguf.quants.quantize(values, kind)
                self.weights[key] = gguf.quants.dequantize(values, kind)
            if family == "llama" and ("q_proj" in key or "k_proj" in key):
                values = (
                    values.reshape(-1, 2, self.size // 2, *values.shape[1:])
                    .swapaxes(1, 2)
                    .reshape(values.shape)
                )
            tensors[names.get_name(key, [".weight", ".bias"])] = (
                (values, kind) if is_quantized else values
            )
        if "rope_scaling" in c:
            tensors["rope_freqs.weight"] = self.get_slowdown().astype(np.float32)

        def describe(writer):
            writer.add_block_count(c["num_hidden_layers"])
            writer.add_context_length(c["max_position_embeddings"])
            writer.add_embedding_length(c["hidden_size"])
            writer.add_feed_forward_length(c["intermediate_size"])
            writer.add_head_count(c["num_attention_heads"])
            writer.add_head_count_kv(c["num_key_value_heads"])
            writer.add_key_length(self.size)
            writer.add_layer_norm_rms_eps(c["rms_norm_eps"])
            writer.add_rope_freq_base(c["rope_theta"])
            if "rope_parameters" in c:
                writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
                writer.add_rope_scaling_factor(c["rope_parameters"]["factor"])
            fill(writer)

        return save_gguf(path, tensors, family, describe)

    def get_frequencies(self):
        return self.config["rope_theta"] ** -(np.arange(0, self.size, 2) / self.size)

    def get_slowdown(self):
        if "rope_scaling" not in self.config:
            return self.config.get("rope_parameters", {}).get("factor", 1)
        kept = np.clip((64 * self.get_frequencies() / (2 * np.pi) - 1) / 3, 0, 1)
        return 1 / (kept + (1 - kept) / 8)

    def get_logits(self):
        c, w, count = self.config, self.weights, len(self.tokens)
        turns = np.exp(
            1j * np.arange(count)[:, None, None] * self.get_frequencies() / self.get_slowdown()
        )
        distance = np.arange(count)[:, None] - np.arange(count)

        def norm(x, name):
            return (
                x
                / np.sqrt((x * x).mean(-1, keepdims=True) + c["rms_norm_eps"])
                * w[f"{name}.weight"]
            )

        def linear(x, name):
            return x @ w[f"{name}_proj.weight"].T + w.get(f"{name}_proj.bias", 0)

        def heads(x, name):
            x = linear(x, name).reshape(count, -1, self.size)
            x = np.repeat(x, c["num_attention_heads"] // x.shape[1], 1)
            if name.endswith("v"):
                return x
            real, imaginary = np.split(
                norm(x, f"{name}_norm") if self.family == "qwen3" else x, 2, -1
            )
            turned = (real + 1j * imaginary) * turns
            return np.concatenate([turned.real, turned.imag], -1)

        x = w["model.embed_tokens.weight"][self.tokens].astype(float)
        for index in range(c["num_hidden_layers"]):
            layer = f"model.layers.{index}."
            q, k, v = (
                heads(norm(x, layer + "input_layernorm"), layer + "self_attn." + name)
                for name in "qkv"
            )
            slides = self.family == "mistral" or (
                c.get("use_sliding_window") and index >= c["max_window_layers"]
            )
            is_seen = (distance >= 0) & (distance < (slides and c["sliding_window"] or count))
            scores = np.exp(np.einsum("qhd,khd->hqk", q, k) / np.sqrt(self.size)) * is_seen
            mixed = np.einsum("hqk,khd->qhd", scores / scores.sum(-1, keepdims=True), v)
            x = x + linear(mixed.reshape(count, -1), layer + "self_attn.o")
            gate, up = (
                linear(norm(x, layer + "post_attention_layernorm"), layer + name)
                for name in ("mlp.gate", "mlp.up")
            )
            x = x + linear(gate / (1 + np.exp(-gate)) * up, layer + "mlp.down")
        return norm(x, "model.norm") @ w.get("lm_head.weight", w["model.embed_tokens.weight"]).T
