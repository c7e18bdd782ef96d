"""Sorts, the ops that pick elements by their order, and searches of what is sorted."""

from __future__ import annotations

from typing import Any

from scaleloom._torch.importer import Importer, translates
from scaleloom._torch.ir import Size, Unsupported, Value, count, is_float, is_static
from scaleloom._torch.ops.elementwise import to_common_type
from scaleloom._torch.ops.indexing import take
from scaleloom._torch.ops.reductions import scan


def _sort(g: Importer, x: Value, dim: int, is_descending: bool) -> list[Value]:
    x = g.reshape(x, x.shape or [1])

    def goes_first(a: Value, b: Value, *_: Value) -> list[Value]:
        low, high = (b, a) if is_descending else (a, b)
        is_less = g.compare("LT", low, high)
        if not is_float(x.element):
            return [is_less]
        # A NaN is above every number.
        is_below_nan = g.map("and", g.compare("EQ", low, low), g.compare("NE", high, high))
        return [g.map("or", is_less, is_below_nan)]

    order = g.region([((), x.element)] * 2 + [((), "i32")] * 2, goes_first)
    return g.emit_many(
        "sort",
        [x, g.iota(x.shape, dim % x.rank, "i32")],
        [(x.shape, x.element), (x.shape, "i32")],
        f"dimension = {dim % x.rank} : i64, is_stable = true",
        [order],
    )


@translates("sort.default", "sort.stable")
def _sort_all(g: Importer, x: Value, *arguments: Any) -> list[Value]:
    return _sort(g, x, *arguments[-2:])


@translates("topk")
def _top_k(g: Importer, x: Value, k: Size, dim: int, largest: bool, _: bool) -> list[Value]:
    return [g.slice(result, dim % result.rank, 0, k) for result in _sort(g, x, dim, largest)]


@translates("kthvalue")
def _kth_value(g: Importer, x: Value, k: Size, dim: int, _: bool) -> list[Value]:
    return [g.slice(result, dim % result.rank, k - 1, 1) for result in _sort(g, x, dim, False)]


@translates("median")
def _median(g: Importer, x: Value, dim: int | None = None, _: bool = False) -> Value | list[Value]:
    """The middle element, or the lower of two. If there is a NaN, it is the first NaN instead."""
    if dim is None or not x.rank:
        x = g.reshape(x, [count(x.shape)])
    axis = (dim or 0) % x.rank
    if not is_static([length := x.shape[axis]]) or length == 0:
        raise Unsupported("along an empty or dynamic dimension")
    is_nan = g.compare("NE", x, x)
    nan_places = g.map("select", is_nan, g.iota(x.shape, axis, "i32"), length)
    first_nan = g.reduce("minimum", nan_places, [axis], keep=True)
    values, places = _sort(g, x, axis, False)
    last, middle = (g.slice(values, axis, at, 1) for at in (length - 1, (length - 1) // 2))
    has_nan = g.compare("LT", first_nan, length)
    value = g.map("select", has_nan, last, middle)
    place = g.map("select", has_nan, first_nan, g.slice(places, axis, (length - 1) // 2, 1))
    return value if dim is None else [value, place]


def _search(g: Importer, ordered: Value, keys: Value, is_right: bool) -> Value:
    """An unrolled binary search along the last dimension. It compares NaNs as PyTorch's does."""
    *batch, length = ordered.shape
    if not is_static([length]):
        raise Unsupported("along a dynamic dimension")
    rows = {dim: g.iota(keys.shape, dim, "i64") for dim in range(len(batch))}
    low, high = (g.full(keys.shape, end, "i64") for end in (0, length))
    for _ in range(length.bit_length()):
        middle = g.map("shift_right_logical", g.map("add", low, high), 1)
        found = take(g, ordered, rows | {len(batch): middle})
        is_done = g.compare("EQ", low, high)
        goes_left = g.map("or", is_done, g.compare("GT" if is_right else "GE", found, keys))
        low = g.map("select", goes_left, low, g.map("add", middle, 1))
        high = g.map("select", goes_left, middle, high)
    return low


@translates("searchsorted")
def _search_sorted(g: Importer, ordered: Value, keys: Any, *options: Any) -> Value:
    _, is_right, side, sorter = options
    if sorter is not None:
        raise Unsupported("with a sorter")
    ordered, keys = to_common_type(g, ordered, keys)
    return _search(g, ordered, keys, is_right or side == "right")


@translates("bucketize")
def _bucketize(g: Importer, keys: Any, boundaries: Value, _: bool, is_right: bool) -> Value:
    keys, boundaries = to_common_type(g, keys, boundaries)
    return _search(g, boundaries, keys, is_right)


@translates("repeat_interleave.Tensor")
def _repeat_indices(g: Importer, repeats: Value, total: Size | None) -> Value:
    """Each index of `repeats`, as many times as it says."""
    if total is None:
        raise Unsupported("without output_size")
    repeats = g.convert(repeats, "i64")
    g.require(g.compare("LT", repeats, 0), "a number of repeats is negative")
    is_other = g.compare("NE", g.reduce("add", repeats, [0]), g.scalar(total, "i64"))
    g.require(is_other, "the repeats do not add up to output_size")
    return _search(g, scan(g, "add", repeats, 0), g.iota([total], 0, "i64"), is_right=True)
