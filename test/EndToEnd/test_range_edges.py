"""Dots whose true results are ordinary, although a kernel's intermediate values need not be."""

import numpy as np
import pytest
from gpu import FAMILIES, compile_for, multiply, needs_device, needs_hip, run
from harness import assert_within
from operands import ALL, FORMATS, Format, Operand
from test_kernels import check_dot, dot_program


def fill(format, shape, code, *scales):
    operand = Operand.random(np.random.default_rng(0), format, shape)
    operand.codes[:] = code
    for array, scale in zip(operand.scales, scales, strict=True):
        array[...] = scale
    return operand


def ones(m, k):
    return fill(FORMATS["f32"], (m, k), 1)


def six_bits_above_their_zero(m):
    """Eight products of 32 and -128 reach the end of i16."""
    weights = Format("ui6", (("f32", 1, ALL),), zero=31)
    return fill(FORMATS["int8_channel"], (m, 64), -128, 1), fill(weights, (19, 64), 63, 1)


def padding_that_rounds_to_infinity(m):
    """A code of 0, as in the padding after K, is worth -128,000, which f16 cannot hold."""
    weights = Format("ui8", (("f32", 1, ALL),), zero=128, rounding="f16")
    return ones(m, 36), fill(weights, (19, 36), 129, 1000)


def two_levels(m, exponent):
    weights = Format("f32", (("f32", 1, 16), ("f32", 1, 32)))
    return ones(m, 64), fill(weights, (19, 64), 2.0**-exponent, 2.0**exponent, 2.0**exponent)


CASES = {
    "six_bits_above_their_zero": six_bits_above_their_zero,
    "padding_that_rounds_to_infinity": padding_that_rounds_to_infinity,
    "scales_whose_product_underflows": lambda m: two_levels(m, -90),
    "scales_whose_product_overflows": lambda m: two_levels(m, 90),
}


@pytest.mark.runtime
@pytest.mark.parametrize("m", [1, 21])
@pytest.mark.parametrize("name", CASES)
def test_cpu_kernels(tmp_path, name, m):
    check_dot(tmp_path, *CASES[name](m))


def check_on_gpu(folder, chip, lhs, rhs):
    program, weights = dot_program(folder, lhs, rhs)
    compile_for(program, chip, weights=weights)
    assert_within(run(program)[0], *multiply(lhs, rhs))


@needs_device
@pytest.mark.cuda
@pytest.mark.parametrize("m", [1, 21])
@pytest.mark.parametrize("chip", FAMILIES)
@pytest.mark.parametrize("name", CASES)
def test_nvidia_kernels(tmp_path, name, chip, m):
    check_on_gpu(tmp_path, chip, *CASES[name](m))


@needs_hip
@pytest.mark.hip
@pytest.mark.parametrize("m", [1, 21])
@pytest.mark.parametrize("name", CASES)
def test_amd_kernels(tmp_path, name, m):
    check_on_gpu(tmp_path, "gfx906", *CASES[name](m))
