"""Sorts, and the ops that pick elements by their order."""

from __future__ import annotations

from typing import Any

from scaleloom._torch.importer import Importer, translates
from scaleloom._torch.ir import Size, Unsupported, Value, is_float


def _sort(g: Importer, x: Value, dim: int, is_descending: bool) -> list[Value]:
    if not x.rank:
        raise Unsupported("on a scalar")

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
    return [g.slice(result, dim % x.rank, 0, k) for result in _sort(g, x, dim, largest)]
