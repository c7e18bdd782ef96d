"""AMD's layout of scales, which PyTorch calls SWIZZLE_32_8."""

import json

import numpy as np
import pytest
from checkpoints import dequantize, nibbles, save
from gpu import multiply
from harness import Program, assert_same, assert_within, bits, expect_error, succeed, type_of
from operands import FORMATS, Operand


def swizzle_32x8(scales, fill):
    rows, columns = -(-np.array(scales.shape) // (32, 8)) * (32, 8)
    padded = np.full((rows, columns), fill, np.uint8)
    padded[: scales.shape[0], : scales.shape[1]] = bits(scales)
    tiles = padded.reshape(rows // 32, 2, 16, columns // 8, 2, 4).transpose(0, 3, 5, 2, 4, 1)
    return tiles.reshape(rows, columns).view(scales.dtype)


def relayout(folder, scales):
    """The bytes that we write for E8M0 scales."""
    rows, columns = scales.shape
    w = Operand.random(np.random.default_rng(0), FORMATS["mxfp8"], (rows, 32 * columns))
    swizzled = w.format.type(w.codes.shape, "swizzled_32x8")
    codes, padded = type_of(w.codes), type_of(swizzle_32x8(w.scales[0], 0))
    text = f"""func.func @main(%a0: {codes}, %a1: {type_of(w.scales[0])}) -> {padded} {{
      {w.assemble("%w", 0)[0]}
      %s = sl.relayout %w : {w.type} -> {swizzled}
      %p:2 = sl.disassemble %s : {swizzled} -> {codes}, {padded}
      return %p#1 : {padded}
    }}"""
    return Program(folder, text, [w.codes, scales], [np.uint8]).everywhere()


SCALES = np.random.default_rng(0).integers(1, 255, (70, 11), np.uint8)


def test_a_relayout(tmp_path):
    for (result,) in relayout(tmp_path, SCALES):
        assert_same(result, swizzle_32x8(SCALES, 0))


# Where PyTorch 2.16's `to_blocked(scales, swizzle_32_8=True)` puts some of 70 x 11 scales.
PYTORCH = {
    (0, 1): 64, (0, 4): 2, (1, 0): 4, (16, 0): 1, (15, 7): 254, (0, 8): 256, (32, 0): 512,
    (53, 6): 663, (69, 10): 1428,
}  # fmt: skip


def test_offsets_that_pytorch_gave():
    for (row, column), offset in PYTORCH.items():
        flags = ("--format=mxfp4", "--shape=70,352", f"--element={row},{32 * column}", "--json")
        facts = json.loads(succeed("sl-weights", "layout", "--layout=swizzled_32x8", *flags).stdout)
        assert facts["scale_offset"] == offset


def test_an_unswizzle_is_absorbed(tmp_path):
    rng = np.random.default_rng(0)
    x, w = (
        Operand.random(rng, FORMATS["f32"], (3, 352)),
        Operand.random(rng, FORMATS["mxfp4"], (70, 352)),
    )
    e = "f8E8M0FNU"
    text = f"""func.func @main(%x: tensor<3x352xf32>, %c: {type_of(w.codes)}, %s: tensor<1536x{e}>)
        -> tensor<3x70xf32> {{
      %0 = stablehlo.reshape %s : (tensor<1536x{e}>) -> tensor<3x2x4x16x2x2x{e}>
      %1 = stablehlo.transpose %0, dims = [0, 5, 3, 1, 4, 2]
          : (tensor<3x2x4x16x2x2x{e}>) -> tensor<3x2x16x2x2x4x{e}>
      %2 = stablehlo.reshape %1 : (tensor<3x2x16x2x2x4x{e}>) -> tensor<96x16x{e}>
      %3 = stablehlo.slice %2 [0:70, 0:11] : (tensor<96x16x{e}>) -> tensor<70x11x{e}>
      %4 = stablehlo.convert %3 : (tensor<70x11x{e}>) -> tensor<70x11xf32>
      %5 = stablehlo.broadcast_in_dim %4, dims = [0, 1]
          : (tensor<70x11xf32>) -> tensor<70x11x32xf32>
      %6 = stablehlo.reshape %5 : (tensor<70x11x32xf32>) -> tensor<70x352xf32>
      %7 = stablehlo.convert %c : ({type_of(w.codes)}) -> tensor<70x352xf32>
      %w = stablehlo.multiply %7, %6 : tensor<70x352xf32>
      %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [1]
          : (tensor<3x352xf32>, tensor<70x352xf32>) -> tensor<3x70xf32>
      return %y : tensor<3x70xf32>
    }}"""
    program = Program(tmp_path, text, [x.codes, w.codes, swizzle_32x8(w.scales[0], 0xFF).ravel()])
    routed = succeed("sl-opt", program.source, "--sl-pipeline").stdout
    assert "#sl.layout<swizzled_32x8>" in routed and "linalg" not in routed
    for (result,) in program.everywhere():
        assert_within(result, *multiply(x, w))


@pytest.mark.runtime
def test_a_checkpoint(tmp_path):
    w = Operand.random(np.random.default_rng(0), FORMATS["mxfp4"], (70, 352))
    parts = {"l.weight": nibbles(w.codes), "l.weight_scale": swizzle_32x8(w.scales[0], 0xFF)}
    path, flag = save(tmp_path / "w", parts), "--scale-layout=swizzled_32x8"
    assert_same(dequantize(tmp_path, path, "l.weight", flag), w.values)
    query = ("layout", path, flag, "--tensor=l.weight", "--element=53,200", "--json")
    facts = json.loads(succeed("sl-weights", *query).stdout)
    # The third tile, of 256 bytes. In it, row 16 + 5 and column 4 + 2.
    assert (facts["scale_bytes"], facts["scale_offset"]) == (1536, 512 + 2 * 64 + 5 * 4 + 2 + 1)
    save(path, parts | {"l.weight_scale": w.scales[0]})
    expect_error(
        "needs the shape [96, 16]",
        "sl-weights",
        "dequantize",
        path,
        flag,
        "--tensor=l.weight",
        "-o",
        tmp_path / "y.npy",
    )
