"""A small Flax transformer that scans over its layers, and decodes in a while loop."""

from __future__ import annotations

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import qwix  # type: ignore[import-untyped]
from jax import Array, lax

VOCABULARY, WIDTH, HEADS, END = 96, 64, 4, 0
Cache = tuple[Array, Array]


def rotate(x: Array, positions: Array) -> Array:
    """RoPE, on `[batch, tokens, heads, size]`."""
    half = x.shape[-1] // 2
    angles = positions[:, None, None] * 100.0 ** (-jnp.arange(half) / half)
    low, high = x[..., :half], x[..., half:]
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], -1)


def linear(features: int, name: str) -> nn.Dense:
    return nn.Dense(features, bias_init=nn.initializers.normal(0.1), name=name)


class Layer(nn.Module):
    @nn.compact
    def __call__(self, x: Array, cache: Cache, start: Array) -> tuple[Array, Cache]:
        positions = start + jnp.arange(x.shape[1])
        normed = nn.RMSNorm()(x)
        query, key, value = (
            nn.DenseGeneral((HEADS, WIDTH // HEADS), use_bias=False, name=name)(normed)
            for name in ("query", "key", "value")
        )
        keys = lax.dynamic_update_slice_in_dim(cache[0], rotate(key, positions), start, 1)
        values = lax.dynamic_update_slice_in_dim(cache[1], value, start, 1)
        mask = jnp.arange(keys.shape[1]) <= positions[:, None]
        heads = nn.dot_product_attention(rotate(query, positions), keys, values, mask=mask)
        x += linear(WIDTH, "out")(heads.reshape(x.shape))

        gate, up = jnp.split(linear(4 * WIDTH, "gate_up")(nn.RMSNorm()(x)), 2, -1)
        return x + linear(WIDTH, "down")(nn.silu(gate) * up), (keys, values)


class Transformer(nn.Module):
    layers: int

    @nn.compact
    def __call__(self, tokens: Array, caches: Cache, start: Array) -> tuple[Array, Cache]:
        """The last token's logits."""
        stack = nn.scan(
            Layer,
            variable_axes={"params": 0},
            split_rngs={"params": True},
            in_axes=(0, nn.broadcast),
            length=self.layers,
        )
        x = nn.Embed(VOCABULARY, WIDTH, embedding_init=nn.initializers.normal(1))(tokens)
        x, caches = stack(name="layers")(x, caches, start)
        return linear(VOCABULARY, "head")(nn.RMSNorm()(x[:, -1])), caches

    def make_caches(self, batch: Any, length: Any) -> Cache:
        empty = jnp.zeros((self.layers, batch, length, HEADS, WIDTH // HEADS))
        return empty, empty


def quantize(layers: int, qtype: Any, tile_size: int | None) -> tuple[Transformer, Any]:
    """A model with random weights, whose linear layers are quantized."""
    plain = Transformer(layers)
    rule = qwix.QuantizationRule(
        module_path=".*(query|key|value|out|gate_up|down|head)",
        weight_qtype=qtype,
        tile_size=tile_size,
    )
    model = qwix.quantize_model(plain, qwix.PtqProvider([rule]))
    inputs = jax.random.key(0), jnp.ones((1, 1), int), plain.make_caches(1, 1), jnp.int32(0)
    return model, jax.jit(model.init)(*inputs)["params"]


def generate(model: Transformer, params: Any, prompts: Array, steps: int) -> Array:
    """Continues each prompt greedily, until every one has ended or has `steps` new tokens."""
    batch, length = prompts.shape

    def predict(tokens: Array, caches: Cache, start: Array) -> tuple[Array, Cache]:
        outputs: Any = model.apply({"params": params}, tokens, caches, start)
        return jnp.argmax(outputs[0], -1), outputs[1]

    def goes_on(state: tuple[Array, Array, Cache, Array]) -> Array:
        step, token, _, _ = state
        return (step < steps) & (token != END).any()

    def advance(state: tuple[Array, Array, Cache, Array]) -> tuple[Array, Array, Cache, Array]:
        step, token, caches, written = state
        following, caches = predict(token[:, None], caches, length + step)
        following = jnp.where(token == END, END, following)
        return step + 1, following, caches, written.at[:, step].set(token)

    first, caches = predict(prompts, model.make_caches(batch, length + steps), jnp.int32(0))
    written = jnp.full((batch, steps), END)
    return lax.while_loop(goes_on, advance, (jnp.int32(0), first, caches, written))[3]
