"""The forms of XLA's block-scaling calls that JAX does not emit itself."""

import numpy as np
import pytest
from harness import (
    BF16,
    E2M1,
    E4M3,
    E8M0,
    F16,
    F32,
    Program,
    assert_same,
    assert_within,
    parameters,
    type_of,
)
from operands import FORMATS, Format, Operand

pytestmark = pytest.mark.runtime
NVFP4 = Format("f4E2M1FN", (("f8E4M3FN", 1, 16),))


def custom_call(folder, target, inputs, expected, config=""):
    config = config.replace('"', "\\22")
    result = type_of(expected)
    text = f"""func.func @main({parameters(inputs)}) -> {result} {{
      %y = stablehlo.custom_call @__op${target}({", ".join(f"%a{i}" for i in range(len(inputs)))})
          {{backend_config = "{config}"}} : ({", ".join(map(type_of, inputs))}) -> {result}
      return %y : {result}
    }}"""
    return Program(folder, text, inputs, [expected.dtype])


def check_dot(folder, inputs, exact, config="", dtype=F32):
    program = custom_call(folder, "block_scaled_dot", inputs, exact.astype(dtype), config)
    for (result,) in program.everywhere(weights=[1]):
        assert_within(result, exact, abs(exact).max() * (1e-6 if dtype is F32 else 2.0**-8))


def operands(lhs, rhs, batch=(), **options):
    rng = np.random.default_rng(0)
    a = Operand.random(rng, lhs, (*batch, 5, 96))
    b = Operand.random(rng, rhs, (*batch, 131, 96), **options)
    return a, b, a.values @ np.swapaxes(b.values, -1, -2)


@pytest.mark.parametrize("rhs", ["bf16", "f32", "fp4_unscaled"])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_three_operands(tmp_path, batch, rhs):
    a, b, exact = operands(FORMATS["mxfp8"], FORMATS[rhs], batch)
    check_dot(tmp_path, [a.codes, b.codes, *a.scales], exact)


@pytest.mark.parametrize("dtype", [F32, F16, BF16])
def test_global_scale(tmp_path, dtype):
    a, b, exact = operands(NVFP4, NVFP4)
    inputs = [a.codes, b.codes, *a.scales, *b.scales, np.asarray(0.375, dtype)]
    check_dot(tmp_path, inputs, exact * 0.375, dtype=dtype)


@pytest.mark.parametrize("key", ["block_size", '"block_size"'])
def test_explicit_block_size_ignores_padding(tmp_path, key):
    a, b, exact = operands(FORMATS["mxfp8"], FORMATS["mxfp8_e5m2"])
    padded = [np.pad(x.scales[0].view("u1"), ((0, 3), (0, 1)), constant_values=255) for x in (a, b)]
    config = f'{{"block_scaled_dot_backend_config":{{{key}:32}}}}'
    check_dot(tmp_path, [a.codes, b.codes, *(x.view(E8M0) for x in padded)], exact, config)


def test_pre_swizzled_scales(tmp_path):
    a, b, exact = operands(NVFP4, NVFP4, (2,), swizzled=True)
    config = '{"block_size": 16, "lhs_scale_pre_swizzled": false, "rhs_scale_pre_swizzled": true}'
    check_dot(tmp_path, [a.codes, b.codes, a.parts[1], b.parts[1]], exact, config)


@pytest.mark.parametrize("dtype", [F32, F16, BF16])
def test_dequantize_multiplies_in_the_results_type(tmp_path, dtype):
    w = Operand.random(np.random.default_rng(0), FORMATS["int8_g16"], (3, 64))
    expected = w.codes.astype(dtype) * np.repeat(w.scales[0].astype(dtype), 16, 1)
    for (result,) in custom_call(tmp_path, "dequantize", w.parts, expected).everywhere():
        assert_same(result, expected)


@pytest.mark.parametrize(
    ("element", "scale", "block", "top"), [(E4M3, E8M0, 32, 256), (E2M1, E4M3, 16, 4)]
)
@pytest.mark.parametrize("dtype", [F32, BF16])
def test_quantize_then_dequantize_then_dot(tmp_path, dtype, element, scale, block, top):
    x = np.random.default_rng(0).standard_normal((7, 64)).astype(dtype)
    scales = (abs(x).reshape(7, -1, block).max(-1) / dtype(top)).astype(scale)
    wide = np.repeat(scales.astype(dtype), block, 1)
    codes = (x / wide).astype(element)
    values = (codes.astype(dtype) * wide).astype(np.float64)
    t, q, s, y = type_of(x), type_of(codes), type_of(scales), "tensor<7x7xf32>"
    text = f"""func.func @main(%x: {t}) -> tuple<{q}, {s}, {y}> {{
      %pair = stablehlo.custom_call @__op$quantize(%x) : ({t}) -> tuple<{q}, {s}>
      %q = stablehlo.get_tuple_element %pair[0] : (tuple<{q}, {s}>) -> {q}
      %s = stablehlo.get_tuple_element %pair[1] : (tuple<{q}, {s}>) -> {s}
      %v = stablehlo.custom_call @__op$dequantize(%q, %s) : ({q}, {s}) -> {t}
      %vt = stablehlo.transpose %v, dims = [1, 0] : ({t}) -> {type_of(x.T)}
      %y = stablehlo.dot %v, %vt : ({t}, {type_of(x.T)}) -> {y}
      %all = stablehlo.tuple %q, %s, %y : tuple<{q}, {s}, {y}>
      return %all : tuple<{q}, {s}, {y}>
    }}"""
    program = Program(tmp_path, text, [x], [element, scale, F32])
    assert [dot["fallback"] for dot in program.compile()["dots"]] == [False]
    for got_codes, got_scales, product in program.everywhere():
        assert_same(got_codes, codes)
        assert_same(got_scales, scales)
        assert_within(product, values @ values.T, 1e-4)
