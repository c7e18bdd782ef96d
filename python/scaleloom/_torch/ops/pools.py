"""Max and average pools."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from scaleloom._torch.importer import Importer, translates
from scaleloom._torch.ir import Unsupported, Value, array, count, is_float, is_static
from scaleloom._torch.ops.convolutions import spread, write_padding
from scaleloom._torch.ops.elementwise import widen
from scaleloom._torch.ops.indexing import take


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


@dataclasses.dataclass(frozen=True)
class _Taps:
    """The places that a pool reads along one dimension. Each tensor has a row for each window."""

    places: Value
    # False in padding, and past the end of a short window.
    is_read: Value


def _find_even_taps(g: Importer, size: int, windows: int, *settings: int) -> _Taps:
    length, stride, padding, dilation = settings
    starts, steps = (g.iota([windows, length], dim, "i64") for dim in (0, 1))
    starts = g.map("subtract", g.map("multiply", starts, stride), padding)
    places = g.map("add", starts, g.map("multiply", steps, dilation))
    return _Taps(places, g.map("and", g.compare("GE", places, 0), g.compare("LT", places, size)))


def _has_empty_window(size: int, windows: int, *settings: int) -> bool:
    """Dilation can put all of a window's taps in the padding. Its maximum then has no index."""
    length, stride, padding, dilation = settings
    return not all(
        any(0 <= i * stride - padding + tap * dilation < size for tap in range(length))
        for i in range(windows)
    )


def _find_adaptive_taps(g: Importer, size: int, windows: int) -> _Taps:
    """Window `i` has each place that overlaps the `i`th equal share of the dimension."""
    longest = max(-(-(i + 1) * size // windows) - i * size // windows for i in range(windows))
    index, steps = (g.iota([windows, longest], dim, "i64") for dim in (0, 1))
    # A share runs from `start / windows` to `(start + size) / windows`, which may be fractions.
    start = g.map("multiply", index, size)
    places = g.map("add", g.map("divide", start, windows), steps)
    return _Taps(
        places, g.compare("LT", g.map("multiply", places, windows), g.map("add", start, size))
    )


class _Windows:
    """A pool's windows, gathered. Unlike `reduce_window`, it gives indices and uneven windows."""

    def __init__(self, g: Importer, x: Value, taps: Sequence[_Taps]) -> None:
        self._g, rank, lead = g, len(taps), x.rank - len(taps)
        grid = [each.places.shape[dim] for dim in (0, 1) for each in taps]
        places = [g.broadcast(each.places, grid, [d, rank + d]) for d, each in enumerate(taps)]
        masks = [g.broadcast(each.is_read, grid, [d, rank + d]) for d, each in enumerate(taps)]
        self._values = take(g, g.convert(x, widen(x.element)), dict(enumerate(places, lead)))
        self._is_read = functools.reduce(functools.partial(g.map, "and"), masks)
        # PyTorch numbers the elements of each image in row-major order.
        self._numbers = places[0]
        for size, place in zip(x.shape[lead + 1 :], places[1:], strict=True):
            self._numbers = g.map("add", g.map("multiply", self._numbers, size), place)
        self._rank = rank

    def _reduce(self, op: str, x: Value, mask: Value) -> Value:
        x = self._g.map("select", mask, x, self._g.identity(op, x.element))
        return self._g.reduce(op, x, range(x.rank - self._rank, x.rank), keep=True)

    def average(self) -> Value:
        ones = self._g.constant(1, self._values.element)
        return self._g.map(
            "divide", *(self._reduce("add", x, self._is_read) for x in (self._values, ones))
        )

    def find_maxima(self) -> list[Value]:
        """Each window's maximum and its index: the first of a tie, but the last of several NaNs."""
        g, x = self._g, self._values
        best = self._reduce("maximum", x, self._is_read)
        is_best = g.map("and", self._is_read, g.compare("EQ", x, best))
        is_nan = g.map("and", self._is_read, g.compare("NE", x, x))
        first = self._reduce("minimum", self._numbers, is_best)
        last_nan = self._reduce("maximum", self._numbers, is_nan)
        return [best, g.map("select", g.compare("EQ", best, best), first, last_nan)]


def _max_pool(rank: int, g: Importer, x: Value, window: Sequence[int], *rest: Any) -> list[Value]:
    strides, padding, dilations, _ = rest
    settings = [spread(n, rank) for n in (window, strides or window, padding, dilations)]
    maxima = _pool(g, "maximum", x, *settings)
    sides = list(zip(x.shape[-rank:], g.shape[-rank:], *settings, strict=True))
    if any(_has_empty_window(*side) for side in sides):
        return [maxima]
    # The gather is dropped unless the indices are used.
    windows = _Windows(g, x, [_find_even_taps(g, *side) for side in sides])
    return [maxima, windows.find_maxima()[1]]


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


def _read_sides(x: Value, sizes: Sequence[int]) -> list[tuple[int, int]]:
    """The size of each dimension that an adaptive pool works along, and its number of windows."""
    whole = x.shape[-len(sizes) :]
    if not is_static([*whole, *sizes]) or 0 in sizes:
        raise Unsupported("along an empty or dynamic dimension")
    return list(zip(whole, sizes, strict=True))


@translates("adaptive_max_pool2d", "adaptive_max_pool3d")
def _adaptive_max_pool(g: Importer, x: Value, sizes: Sequence[int]) -> list[Value]:
    taps = [_find_adaptive_taps(g, *side) for side in _read_sides(x, sizes)]
    return _Windows(g, x, taps).find_maxima()


@translates("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def _adaptive_pool(g: Importer, x: Value, sizes: Sequence[int]) -> Value:
    sides = _read_sides(x, sizes)
    if any(size % windows for size, windows in sides):
        return _Windows(g, x, [_find_adaptive_taps(g, *side) for side in sides]).average()
    window = [size // windows for size, windows in sides]
    sums = _pool(g, "add", g.convert(x, widen(x.element)), window, window, [0], [1])
    return g.map("divide", sums, count(window))


for _rank in (2, 3):
    translates(f"max_pool{_rank}d_with_indices")(functools.partial(_max_pool, _rank))
    translates(f"avg_pool{_rank}d")(functools.partial(_average_pool, _rank))
