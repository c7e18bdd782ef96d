"""Convolutions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from scaleloom._torch.importer import Importer, translates
from scaleloom._torch.ir import Unsupported, Value, array, count, is_static
from scaleloom._torch.ops.dots import check_floats
from scaleloom._torch.ops.indexing import take


def spread(numbers: Sequence[int], rank: int) -> list[int]:
    return list(numbers) * (rank if len(numbers) == 1 else 1)


def write_padding(pairs: Sequence[Sequence[int]]) -> str:
    return f"padding = dense<{[list(pair) for pair in pairs]}> : tensor<{len(pairs)}x2xi64>"


def _add_bias(g: Importer, x: Value, bias: Value | None) -> Value:
    return x if bias is None else g.map("add", x, g.broadcast(g.convert(bias, "f32"), x.shape, [1]))


def _multiply_patches(g: Importer, x: Value, kernel: Value, *settings: Sequence[int]) -> Value:
    """A convolution as one dot, since StableHLO's is imported only for static shapes."""
    strides, padding, dilations = settings
    (batch, outputs, *space), (_, inputs, *window) = g.shape, kernel.shape
    rank, groups, grid = len(space), x.shape[1] // inputs, [*space, *window]
    places = {
        2 + d: g.map(
            "add",
            g.map("multiply", g.iota(grid, d, "i32"), strides[d]),
            g.map("multiply", g.iota(grid, rank + d, "i32"), dilations[d]),
        )
        for d in range(rank)
    }
    patches = take(g, g.pad(x, [0, 0, *padding], [0, 0, *padding], 0), places)
    patches = g.reshape(patches, [batch, groups, inputs, *grid])
    patches = g.transpose(patches, [1, 0, *range(3, 3 + rank), 2, *range(3 + rank, patches.rank)])
    k = count([inputs, *window])
    rows = g.reshape(patches, [groups, count([batch, *space]), k])
    sums = g.dot(rows, g.reshape(kernel, [groups, outputs // groups, k]), 1, (2, 2), "f32")
    sums = g.reshape(sums, [groups, batch, count(space), outputs // groups])
    return g.reshape(g.transpose(sums, [1, 0, 3, 2]), g.shape)


@translates("convolution")
def _convolution(g: Importer, x: Value, kernel: Value, bias: Value | None, *rest: Any) -> Value:
    strides, padding, dilations, is_transposed, output_padding, groups = rest
    rank = x.rank - 2
    strides, padding, dilations, output_padding = (
        spread(numbers, rank) for numbers in (strides, padding, dilations, output_padding)
    )
    check_floats(x.element)
    if not is_static(kernel.shape) or (is_transposed and not is_static(x.shape)):
        raise Unsupported("with a dynamic kernel, or transposed on dynamic shapes")
    if not is_static(x.shape):
        return _add_bias(g, _multiply_patches(g, x, kernel, strides, padding, dilations), bias)
    pairs, gaps = [(amount, amount) for amount in padding], [1] * rank
    if is_transposed:
        inputs, outputs, *window = kernel.shape
        kernel = g.reshape(kernel, [groups, inputs // groups, outputs, *window])
        kernel = g.transpose(kernel, [0, 2, 1, *range(3, rank + 3)])
        kernel = g.reshape(kernel, [groups * outputs, inputs // groups, *window])
        flipped = f"dimensions = {array(range(2, rank + 2))}"
        kernel = g.emit("reverse", [kernel], kernel.shape, kernel.element, flipped)
        reaches = [
            (size - 1) * d - p for size, d, p in zip(window, dilations, padding, strict=True)
        ]
        pairs = [(reach, reach + more) for reach, more in zip(reaches, output_padding, strict=True)]
        strides, gaps = gaps, strides
    space = ", ".join(map(str, range(rank)))
    attributes = (
        f"dimension_numbers = #stablehlo.conv<[b, f, {space}]x[o, i, {space}]->[b, f, {space}]>, "
        f"window_strides = {array(strides)}, lhs_dilation = {array(gaps)}, "
        f"rhs_dilation = {array(dilations)}, {write_padding(pairs)}, "
        f"feature_group_count = {groups} : i64, batch_group_count = 1 : i64"
    )
    return _add_bias(g, g.emit("convolution", [x, kernel], g.shape, "f32", attributes), bias)
