"""Prints linear.mlir. Needs JAX, but no GPU."""

import jax
import jax.numpy as jnp
from demo import BLOCK, K, M, N


def linear(
    x: jax.Array,
    w: jax.Array,
    x_scales: jax.Array,
    w_scales: jax.Array,
    global_scale: jax.Array,
    bias: jax.Array,
) -> jax.Array:
    y: jax.Array = jax.nn.relu(jax.nn.scaled_matmul(x, w, x_scales, w_scales) * global_scale + bias)
    return y


if __name__ == "__main__":
    traced = jax.jit(linear).trace(
        jnp.zeros((1, M, K), jnp.float4_e2m1fn),
        jnp.zeros((1, N, K), jnp.float4_e2m1fn),
        jnp.zeros((1, M, K // BLOCK), jnp.float8_e4m3fn),
        jnp.zeros((1, N, K // BLOCK), jnp.float8_e4m3fn),
        jnp.zeros((), jnp.float32),
        jnp.zeros(N, jnp.float32),
    )
    # JAX lowers scaled_matmul only for GPUs, but lowering to text needs no GPU.
    print(traced.lower(lowering_platforms=("cuda",)).as_text(), end="")
