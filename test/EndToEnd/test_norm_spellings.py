"""Which of the ways to write a norm in JAX join the dot behind them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gpu import CHIPS, compile_for, needs_device, run
from harness import BF16, F32, Program, assert_within
from jax import lax

pytestmark = [pytest.mark.cuda, needs_device]


def mean(x):
    return jnp.mean(x, -1, keepdims=True)


def rms(x, gamma):
    return x * lax.rsqrt(mean(x * x) + 1e-6) * gamma


def through_f32(x, gamma):
    wide = x.astype(F32)
    return (wide * lax.rsqrt(mean(wide**2) + 1e-6)).astype(x.dtype) * (1 + gamma)


def layer_norm(x, gamma):
    return rms(x - mean(x), gamma)


def along_columns(x, gamma):
    return x * lax.rsqrt(jnp.sum(x * x, 0) + 1e-6) * gamma


# The norm, the type and shape of its input, and whether the dot is then the only launch.
SPELLINGS = {
    "rsqrt": (rms, F32, (3, 64), True),
    "one row": (rms, F32, (1, 64), True),
    "a batch": (rms, F32, (2, 3, 64), True),
    "a mean taken off": (lambda x, gamma: (x - mean(x)) * gamma, F32, (3, 64), True),
    "a bias": (lambda x, gamma: rms(x, gamma) + gamma**2, F32, (3, 64), True),
    "a division": (lambda x, gamma: gamma * (x / jnp.sqrt(mean(x**2))), F32, (3, 64), True),
    "bf16 through f32": (through_f32, BF16, (3, 64), True),
    "two sums": (layer_norm, F32, (3, 64), False),
    "two sums of one row": (layer_norm, F32, (1, 64), False),
    "a maximum": (lambda x, g: x / jnp.max(abs(x), -1, keepdims=True) * g, F32, (3, 64), False),
    "along columns": (along_columns, F32, (16, 16), False),
    "another's sums": (lambda x, g: jnp.sin(x) / mean(x * x) * g, F32, (3, 64), False),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spelling(tmp_path, name):
    norm, dtype, shape, is_fused = SPELLINGS[name]
    rng, k = np.random.default_rng(0), shape[-1]
    inputs = [rng.normal(0.5, 1, size).astype(dtype) for size in (shape, k, (20, k))]

    def function(x, gamma, w):
        return jnp.einsum("...k,nk->...n", norm(x, gamma), w, preferred_element_type=F32)

    program = Program(tmp_path, jax.jit(function).lower(*inputs).as_text(), inputs)
    report = compile_for(program, CHIPS[0], "--backend=nvvm", weights=(1, 2))
    assert (len(report["launches"]) == 1) == is_fused, report["launches"]
    (expected,) = program.interpret()
    assert_within(run(program)[0], expected, 1e-5 * abs(expected).max())
