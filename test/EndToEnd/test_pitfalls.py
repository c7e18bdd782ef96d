"""Faults that other block-scaled kernels have shipped, each with its right value.

Those of checkpoints, of sharding and of cuDNN are with the tests of those.
"""

import numpy as np
import pytest
from checkpoints import probe
from gpu import DOUBLES, HIP_SIMULATOR, compile_for, needs_device
from harness import (
    BIN,
    F32,
    NATIVE,
    assert_same,
    assert_within,
    expect_error,
    succeed,
)
from operands import FORMATS, Format, Operand, swizzle
from test_kernels import dot_program
from test_structure import build

CHIPS = ["sm_90a", "sm_100a", "sm_120a"] * DOUBLES.exists() + ["gfx906"] * HIP_SIMULATOR.exists()


def ones(format, shape, *scales):
    """Every code is 1, and so is every scale that is not given."""
    format = FORMATS.get(format, format)
    operand = Operand.random(np.random.default_rng(0), format, shape)
    for index, part in enumerate((operand.codes, *operand.scales)):
        part[...] = scales[index - 1] if 0 < index <= len(scales) else 1
    return operand


def run_on_each_back_end(program):
    yield program.interpret()[0]
    for run in program.compile_for(NATIVE):
        yield run()[0]
    for chip in CHIPS:
        compile_for(program, chip, "--backend=" + ("rocdl" if chip == "gfx906" else "nvvm"))
        yield program.run("--device=sim")[0]


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    ("shape", "padding", "sums"),
    [
        # Padding that holds NaN, or the largest scale.
        ((1, 4), 0x7F, {0: 92}),
        ((1, 4), 0x7E, {0: 92}),
        ((1, 3), 0x7F, {0: 84}),
        # A missing swizzle gives 92, 108, 116, and a second one 92, 120, 108.
        ((128, 4), None, {0: 92, 1: 60, 2: 120}),
        ((128, 4), 0, {0: 92, 1: 60, 2: 120}),
        # Both layouts have 2048 bytes.
        ((256, 8), None, {0: 208, 128: 176}),
        ((256, 8), 0, {0: 208, 128: 176}),
        ((129, 3), 0x7F, {0: 84, 1: 44, 128: 52}),
    ],
)
def test_scale_layouts(tmp_path, shape, padding, sums, side):
    w = probe(*shape)
    w.swizzled = padding is not None
    operands = [w, ones("nvfp4", (1, 16 * shape[1]))][:: 1 - 2 * side]
    program, _ = dot_program(tmp_path, *operands)
    if w.swizzled:
        np.save(tmp_path / f"in{1 + 3 * side}.npy", swizzle(w.scales[0], padding))
    for y in run_on_each_back_end(program):
        assert {row: y.ravel()[row] for row in sums} == sums


def test_a_swizzled_weight_is_no_row_major_one(tmp_path):
    w = probe(128, 4)
    w.swizzled = True
    program, _ = dot_program(tmp_path, ones("f32", (1, 64)), w)
    start, dot = program.source.read_text().split("sl.dot")
    program.source.write_text(start + "sl.dot" + dot.replace("swizzled_128x4", "row_major"))
    expect_error("expects different type", "sl-compile", program.source, "-o", program.plan)


FP8_TILES = Format("f8E4M3FN", (("f32", 128, 128),))
FP8_TENSOR = Format("f8E4M3FN", (("f32", 1, 128),))
NAN_EXPERT = ones("nvfp4", (2, 3, 256))
NAN_EXPERT.scales[0][0, :, 5] = np.nan
DOTS = {
    "K is three blocks": (ones("mxfp4", (1, 96)), ones("mxfp4", (1, 96), [1, 2, 4]), 224),
    "K is six blocks": (ones("mxfp8", (128, 192)), ones("mxfp8", (3, 192)), 192),
    "a row of scales is 68 bytes": (
        ones("mxfp8", (1, 2176)),
        ones("mxfp8", (2, 2176), [[1], [2]]),
        [2176, 4352],
    ),
    "each tile has its scale": (
        ones(FP8_TILES, (256, 128), [[1], [2]]),
        ones(FP8_TILES, (256, 128), [[4], [8]]),
        np.kron([[512, 1024], [1024, 2048]], np.ones((128, 128))),
    ),
    "experts are apart": (ones("nvfp4", (2, 1, 256)), NAN_EXPERT, [[[np.nan]], [[256]]]),
    "a global scale counts": (ones("nvfp4", (1, 64)), ones("nvfp4", (1, 64), 1, 0.25), 16),
    "E8M0 has no zero": (ones("mxfp4", (1, 32), 2.0**-127), ones("mxfp4", (1, 32), 2.0**127), 32),
    "E8M0 has no infinity": (ones("mxfp4", (1, 32)), ones("mxfp4", (1, 32), np.nan), np.nan),
    "an f32 scale is not rounded": (ones("f32", (1, 128)), ones(FP8_TENSOR, (1, 128), 0.75), 96),
    "bf16 keeps its scale": (ones("bf16", (1, 32)), ones("bf16_scaled", (1, 32), 2), 64),
    "an int8 dot gives floats": (
        ones("int8_channel", (1, 3)),
        ones("int8_channel", (1, 3), 0.5),
        1.5,
    ),
}


@pytest.mark.parametrize("name", DOTS)
def test_dot_of_ones(tmp_path, name):
    lhs, rhs, expected = DOTS[name]
    for y in run_on_each_back_end(dot_program(tmp_path, lhs, rhs)[0]):
        assert_same(y, np.array(expected))


@pytest.mark.parametrize(("a", "b"), [(127, 127), (-128, -1), (-1, -128)])
def test_extreme_int8(tmp_path, a, b):
    lhs, rhs = ones("q8_0", (1, 32)), ones("q8_0", (1, 32))
    lhs.codes[:], rhs.codes[:] = a, b
    for y in run_on_each_back_end(dot_program(tmp_path, lhs, rhs)[0]):
        assert_same(y, 32 * a * b)


def test_padding_keeps_gate_and_up_apart(tmp_path):
    gate, up = ones("mxfp4", (32, 64)), ones("mxfp4", (32, 64), 2)
    zeros = ones("mxfp4", (32, 64))
    zeros.codes[:] = 0
    whole, y = gate.format.type((128, 64), "swizzled_128x4"), "tensor<1x64xf32>"
    body = f"""%both = sl.concat %w0, %w2, %w1, %w2 axis = 0
          : {", ".join([gate.type] * 4)} -> {whole}
      %h = sl.dot %extra, %both acc f32 : {y}, {whole} -> tensor<1x128xf32>
      %g = stablehlo.slice %h [0:1, 0:64] : (tensor<1x128xf32>) -> {y}
      %u = stablehlo.slice %h [0:1, 64:128] : (tensor<1x128xf32>) -> {y}
      %y = stablehlo.multiply %g, %u : {y}"""
    for got in run_on_each_back_end(
        build(tmp_path, [gate, up, zeros], body, y, [np.ones((1, 64), F32)])[0]
    ):
        assert_same(got, np.repeat([8192, 0], 32))


@needs_device
@pytest.mark.parametrize("chip", ["sm_100a", "sm_120a", "sm_121"])
def test_quantizer_and_dot_agree_on_the_layout(tmp_path, chip):
    program, _ = dot_program(
        tmp_path,
        Operand(FORMATS["f32"], 6 * probe(128, 4).values.astype(F32)),
        ones("nvfp4", (1, 64)),
    )
    compile_for(program, chip, "--backend=nvvm", "--activations=nvfp4")
    assert_within(program.run("--device=sim")[0][:3, 0], 6 * np.array([92, 60, 120]), 1e-3)


@needs_device
@pytest.mark.parametrize(
    ("name", "m", "n", "k"), [("nvfp4", 3072, 8, 256), ("mxfp4", 1, 5760, 2880)]
)
def test_large_shapes_on_consumer_blackwell(tmp_path, name, m, n, k):
    """The simulator poisons outputs, and refuses more shared memory than the chip has."""
    program, _ = dot_program(tmp_path, ones(name, (m, k)), ones(name, (n, k)))
    code = tmp_path / "kernels.ptx"
    for chip in ("sm_120a", "sm_121a"):
        succeed(
            "sl-compile",
            program.source,
            f"--target={chip}",
            "--kernel=tensor_core",
            "--emit=asm",
            "-o",
            code,
        )
        assert "mma.sync" in code.read_text() and "tcgen05" not in code.read_text()
    compile_for(program, "sm_120a", "--kernel=tensor_core")
    assert_same(program.run("--device=sim")[0], k)


def test_gfx906_needs_no_rocblas(tmp_path):
    program, _ = dot_program(tmp_path, ones("f32", (4, 64)), ones("f32", (4, 64)))
    program.compile("--target=gfx906")
    for path in (program.plan, BIN / "sl-run"):
        assert b"rocblas" not in path.read_bytes().lower()
