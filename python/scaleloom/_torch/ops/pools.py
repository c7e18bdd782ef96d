"""Max and average pools."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from scaleloom._torch.importer import Importer, translates
from scaleloom._torch.ir import Unsupported, Value, array, count, is_float, is_static
from scaleloom._torch.ops.convolutions import spread, write_padding
from scaleloom._torch.ops.elementwise import widen


def _pool(g: Importer, op: str, x: Value, window: Sequence[int], *settings: Sequence[int]) -> Value:
    """Pads the end as far as the result's shape needs, which also implements `ceil_mode`."""
    rank, lead = len(window), x.rank - len(window)
    strides, padding, dilations = (spread(numbers, rank) for numbers in settings)
    if not is_static(x.shape[lead:]):
        raise Unsupported("along a dynamic dimension")
    shape, pairs = [*x.shape[:lead], *g.shape[-rank:]], [(0, 0)] * lead
    for i, low in enumerate(padding):
        reach = (shape[lead + i] - 1) * strides[i] + (window[i] - 1) * dilations[i] + 1
        pairs.append((low, max(reach - low - x.shape[lead + i], 0)))
    ones = [1] * lead
    attributes = (
        f"window_dimensions = {array([*ones, *window])}, window_strides = {array(ones + strides)}, "
        f"window_dilations = {array(ones + dilations)}, {write_padding(pairs)}"
    )
    operands, region = [x, g.identity(op, x.element)], g.combiner(op, x.element)
    return g.emit("reduce_window", operands, shape, x.element, attributes, [region])


def _max_pool(rank: int, g: Importer, x: Value, window: Sequence[int], *rest: Any) -> list[Value]:
    strides, padding, dilations, _ = rest
    return [_pool(g, "maximum", x, spread(window, rank), strides or window, padding, dilations)]


def _average_pool(rank: int, g: Importer, x: Value, window: Sequence[int], *rest: Any) -> Value:
    strides, padding, _, counts_padding, divisor = rest
    if not is_float(x.element):
        raise Unsupported("on integers")
    window, strides, padding = (spread(n, rank) for n in (window, strides or window, padding))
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
