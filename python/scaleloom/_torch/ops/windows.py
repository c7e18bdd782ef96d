"""Convolutions and pools."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from scaleloom._torch.importer import Importer, translates
from scaleloom._torch.ir import Unsupported, Value, array, count, is_float, is_static
from scaleloom._torch.ops.dots import check_floats
from scaleloom._torch.ops.elementwise import widen
from scaleloom._torch.ops.indexing import take


def _spread(numbers: Sequence[int], rank: int) -> list[int]:
    return list(numbers) * (rank if len(numbers) == 1 else 1)


def _write_padding(pairs: Sequence[Sequence[int]]) -> str:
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
        _spread(numbers, rank) for numbers in (strides, padding, dilations, output_padding)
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
        f"rhs_dilation = {array(dilations)}, {_write_padding(pairs)}, "
        f"feature_group_count = {groups} : i64, batch_group_count = 1 : i64"
    )
    return _add_bias(g, g.emit("convolution", [x, kernel], g.shape, "f32", attributes), bias)


def _pool(g: Importer, op: str, x: Value, window: Sequence[int], *settings: Sequence[int]) -> Value:
    """Pads the end as far as the result's shape needs, which also implements `ceil_mode`."""
    rank, lead = len(window), x.rank - len(window)
    strides, padding, dilations = (_spread(numbers, rank) for numbers in settings)
    if not is_static(x.shape[lead:]):
        raise Unsupported("along a dynamic dimension")
    shape, pairs = [*x.shape[:lead], *g.shape[-rank:]], [(0, 0)] * lead
    for i, low in enumerate(padding):
        reach = (shape[lead + i] - 1) * strides[i] + (window[i] - 1) * dilations[i] + 1
        pairs.append((low, max(reach - low - x.shape[lead + i], 0)))
    ones = [1] * lead
    attributes = (
        f"window_dimensions = {array([*ones, *window])}, window_strides = {array(ones + strides)}, "
        f"window_dilations = {array(ones + dilations)}, {_write_padding(pairs)}"
    )
    operands, region = [x, g.identity(op, x.element)], g.combiner(op, x.element)
    return g.emit("reduce_window", operands, shape, x.element, attributes, [region])


def _max_pool(rank: int, g: Importer, x: Value, window: Sequence[int], *rest: Any) -> list[Value]:
    strides, padding, dilations, _ = rest
    return [_pool(g, "maximum", x, _spread(window, rank), strides or window, padding, dilations)]


def _average_pool(rank: int, g: Importer, x: Value, window: Sequence[int], *rest: Any) -> Value:
    strides, padding, _, counts_padding, divisor = rest
    if not is_float(x.element):
        raise Unsupported("on integers")
    window, strides, padding = (_spread(n, rank) for n in (window, strides or window, padding))
    x = g.convert(x, widen(x.element))
    sums = _pool(g, "add", x, window, strides, padding, [1])
    if divisor is None:
        counted = x.shape[-rank:]
        if counts_padding:
            counted = tuple(size + 2 * p for size, p in zip(counted, padding, strict=True))
            padding = [0]
        divisor = _pool(g, "add", g.full(counted, 1, x.element), window, strides, padding, [1])
    return g.map("divide", sums, divisor)


@translates("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def _adaptive_pool(g: Importer, x: Value, sizes: Sequence[int]) -> Value:
    whole = x.shape[-len(sizes) :]
    if not is_static([*whole, *sizes]) or any(a % b for a, b in zip(whole, sizes, strict=True)):
        raise Unsupported("with windows of several sizes")
    window = [a // b for a, b in zip(whole, sizes, strict=True)]
    sums = _pool(g, "add", g.convert(x, widen(x.element)), window, window, [0], [1])
    return g.map("divide", sums, count(window))


for _rank in (2, 3):
    translates(f"max_pool{_rank}d_with_indices")(functools.partial(_max_pool, _rank))
    translates(f"avg_pool{_rank}d")(functools.partial(_average_pool, _rank))
