"""jax.random gives JAX's own numbers."""

import jax
import numpy as np
import pytest
from against_jax import assert_same_bits, check_bits, run_everywhere
from harness import F32, assert_within
from jax import lax, random


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_sampling(tmp_path, platform):
    def function(data, logits):
        key = random.fold_in(random.wrap_key_data(data), 7)
        exact = [
            random.key_data(key),
            random.bits(key, (3, 11)),
            random.uniform(key, (3, 11)),
            random.categorical(key, logits),
            random.permutation(key, 33),
        ]
        return *exact, random.normal(key, (3, 11))

    inputs = np.uint32([5, 2**31 + 9]), np.random.default_rng(0).normal(size=(3, 11)).astype(F32)
    *exact, normal = jax.jit(function)(*inputs)
    for *results, got in run_everywhere(tmp_path, function, *inputs, platform=platform):
        assert_same_bits(results, exact)
        assert_within(got, np.asarray(normal), abs(normal) * 2.0**-21)


@pytest.mark.parametrize("algorithm", list(lax.RandomAlgorithm))
def test_bit_generator(tmp_path, algorithm):
    def function(state):
        cases = [((), "u4"), ((3, 6, 4), "u4"), ((3, 7, 5), "u1"), ((3, 3), "u8")]
        return [lax.rng_bit_generator(state, shape, dtype, algorithm) for shape, dtype in cases]

    # The counter carries out of its low half.
    with jax.enable_x64():
        check_bits(tmp_path, function, np.uint64([0x123456789ABCDEF, 2**64 - 3]))
