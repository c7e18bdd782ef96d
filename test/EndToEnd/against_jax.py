"""Runs a function of JAX's on every back end."""

import jax
import numpy as np
from harness import NATIVE, Program, bits


def lower(folder, function, *inputs, platform="cpu"):
    traced = jax.jit(function, keep_unused=True).trace(*inputs)
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    return Program(folder, text, inputs, [leaf.dtype for leaf in jax.tree.leaves(traced.out_info)])


def run_everywhere(folder, function, *inputs, platform="cpu"):
    """The results of the interpreter, of a simulated GPU and of this processor."""
    return lower(folder, function, *inputs, platform=platform).everywhere(processors=NATIVE[-1:])


def assert_same_bits(results, expected):
    for index, (got, want) in enumerate(zip(results, jax.tree.leaves(expected), strict=True)):
        np.testing.assert_array_equal(bits(got), bits(np.asarray(want)), f"result {index}")


def check_bits(folder, function, *inputs, platform="cpu"):
    expected = jax.jit(function)(*inputs)
    for results in run_everywhere(folder, function, *inputs, platform=platform):
        assert_same_bits(results, expected)
