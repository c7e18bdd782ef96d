"""Gathers and scatters. PyTorch raises for a bad index and StableHLO does not, so we check."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from scaleloom._torch.importer import Importer, translates
from scaleloom._torch.ir import (
    Size,
    Unsupported,
    Value,
    array,
    count,
    is_float,
    is_static,
    require_fixed,
)
from scaleloom._torch.ops.elementwise import widen
from scaleloom._torch.ops.reductions import scan

# The op for each value of a scatter's `reduce`.
_COMBINERS = {
    **{"sum": "add", "add": "add", "mean": "add", "prod": "multiply", "multiply": "multiply"},
    **{"amax": "maximum", "amin": "minimum"},
}


def _check(g: Importer, index: Value, size: Size, wraps: bool = False) -> Value:
    index, limit = g.convert(index, "i64"), g.scalar(size, "i64")
    if wraps:
        index = g.map("select", g.compare("LT", index, 0), g.map("add", index, limit), index)
    is_outside = g.map("or", g.compare("LT", index, 0), g.compare("GE", index, limit))
    g.require(is_outside, "an index is out of range")
    return index


def _stack(g: Importer, indices: dict[int, Value]) -> Value:
    """Broadcasts them, and joins them along a new last dimension."""
    aligned = g.align(*indices.values())
    return g.concatenate([g.reshape(x, [*x.shape, 1]) for x in aligned], aligned[0].rank)


def _lay_out(x: Value, dims: list[int], starts: Value) -> tuple[list[Size], list[int]]:
    """The shape of `x[indices]`, and which of its dimensions are those of `x`.

    As in NumPy, the indices' dimensions replace `dims` if those are adjacent, and else come first.
    """
    first = dims[0] if dims[-1] - dims[0] + 1 == len(dims) else 0
    kept = [size for dim, size in enumerate(x.shape) if dim not in dims]
    shape = [*kept[:first], *starts.shape[:-1], *kept[first:]]
    return shape, [*range(first), *range(first + starts.rank - 1, len(shape))]


def take(g: Importer, x: Value, indices: dict[int, Value]) -> Value:
    dims, starts = list(indices), _stack(g, indices)
    shape, kept = _lay_out(x, dims, starts)
    sizes = [1 if dim in dims else size for dim, size in enumerate(x.shape)]
    numbers = (
        f"dimension_numbers = #stablehlo.gather<offset_dims = {kept}, collapsed_slice_dims = "
        f"{dims}, start_index_map = {dims}, index_vector_dim = {starts.rank - 1}>"
    )
    if not is_static(sizes):
        return g.emit("dynamic_gather", [x, starts, g.sizes(sizes)], shape, x.element, numbers)
    attributes = f"{numbers}, slice_sizes = {array(sizes)}"
    return g.emit("gather", [x, starts], shape, x.element, attributes)


def _put(g: Importer, x: Value, indices: dict[int, Value], update: Value, op: str = "") -> Value:
    """`op` combines an element with its update. Without one, the update replaces it."""
    dims, starts = list(indices), _stack(g, indices)
    shape, kept = _lay_out(x, dims, starts)
    update = g.reshape(update, update.shape[max(update.rank - len(shape), 0) :])
    numbers = (
        f"scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = {kept}, "
        f"inserted_window_dims = {dims}, scatter_dims_to_operand_dims = {dims}, "
        f"index_vector_dim = {starts.rank - 1}>"
    )
    replace = g.region([((), x.element)] * 2, lambda _, new: [new])
    operands = [x, starts, g.broadcast(g.convert(update, x.element), shape)]
    region = g.combiner(op, x.element) if op else replace
    return g.emit("scatter", operands, x.shape, x.element, numbers, [region])


def _read_indices(g: Importer, x: Value, indices: Sequence[Value | None]) -> dict[int, Value]:
    if any(index and index.element in ("i1", "ui8") for index in indices):
        raise Unsupported("with a mask")
    return {
        dim: _check(g, index, x.shape[dim], wraps=True)
        for dim, index in enumerate(indices)
        if index is not None
    }


def _along(g: Importer, x: Value, dim: int, index: Value) -> dict[int, Value]:
    """The indices of `torch.gather`: `index` along `dim`, and an iota along every other one."""
    if not x.rank or not index.rank:
        raise Unsupported("on a scalar")
    return {
        d: _check(g, index, x.shape[d]) if d == dim % x.rank else g.iota(index.shape, d, "i64")
        for d in range(x.rank)
    }


@translates("embedding")
def _embedding(g: Importer, table: Value, index: Value, *_: Any) -> Value:
    return take(g, table, {0: _check(g, index, table.shape[0])})


@translates("index_select")
def _index_select(g: Importer, x: Value, dim: int, index: Value) -> Value:
    x = g.reshape(x, x.shape or [1])
    return take(g, x, {dim % x.rank: _check(g, index, x.shape[dim])})


@translates("index.Tensor", "_unsafe_index")
def _index(g: Importer, x: Value, indices: Sequence[Value | None]) -> Value:
    return take(g, x, _read_indices(g, x, indices))


@translates("gather")
def _gather(g: Importer, x: Value, dim: int, index: Value, _: bool) -> Value:
    return take(g, x, _along(g, x, dim, index))


@translates("index_put", "_unsafe_index_put")
def _index_put(
    g: Importer, x: Value, indices: Sequence[Value | None], update: Value, adds: bool
) -> Value:
    *before, mask = indices
    if not any(before) and mask and mask.element == "i1" and count(update.shape) == 1:
        update = g.convert(g.reshape(update, ()), x.element)
        mask = g.broadcast(mask, x.shape, range(len(before), len(before) + mask.rank))
        return g.map("select", mask, g.map("add", x, update) if adds else update, x)
    return _put(g, x, _read_indices(g, x, indices), update, "add" if adds else "")


def _combine(
    g: Importer, x: Value, indices: dict[int, Value], update: Value, kind: str, keeps_old: bool
) -> Value:
    """A scatter that reduces. Unless it `keeps_old`, an updated element's old value is left out."""
    op, x = _COMBINERS[kind], g.convert(x, widen(x.element))
    if not keeps_old:
        x = _put(g, x, indices, g.identity(op, x.element))
    result = _put(g, x, indices, update, op)
    if kind != "mean":
        return result
    element = x.element if is_float(x.element) else "i64"
    terms = _put(g, g.full(x.shape, keeps_old, element), indices, g.constant(1, element), "add")
    result, terms = g.convert(result, element), g.map("maximum", terms, 1)
    quotient = g.map("divide", result, terms)
    if is_float(element):
        return quotient
    is_rounded_up = g.compare("LT", g.map("remainder", result, terms), 0)
    return g.map("subtract", quotient, g.convert(is_rounded_up, element))


@translates("scatter", "scatter_reduce")
def _scatter(
    g: Importer,
    x: Value,
    dim: int,
    index: Value,
    update: Any,
    kind: str = "",
    keeps_old: bool = True,
) -> Value:
    indices, update = _along(g, x, dim, index), g.scalar(update, x.element)
    for d in range(update.rank):
        update = g.slice(update, d, 0, index.shape[d])
    return _combine(g, x, indices, update, kind, keeps_old) if kind else _put(g, x, indices, update)


@translates("scatter_add")
def _scatter_add(g: Importer, x: Value, dim: int, index: Value, update: Value) -> Value:
    return _scatter(g, x, dim, index, update, "sum")


@translates("index_reduce")
def _index_reduce(g: Importer, x: Value, dim: int, index: Value, *rest: Any) -> Value:
    x, index = g.reshape(x, x.shape or [1]), g.reshape(index, index.shape or [1])
    return _combine(g, x, {dim % x.rank: _check(g, index, x.shape[dim])}, *rest)


@translates("masked_scatter")
def _masked_scatter(g: Importer, x: Value, mask: Value, source: Value) -> Value:
    x, mask = (g.reshape(g.broadcast(v, g.shape), [count(g.shape)]) for v in (x, mask))
    source = g.reshape(source, [count(source.shape)])
    used = scan(g, "add", g.convert(mask, "i64"), 0)
    is_past_end = g.compare("GT", used, g.scalar(source.shape[0], "i64"))
    g.require(is_past_end, "the mask selects more elements than the source has")
    if source.shape == (0,):
        return x
    return g.map("select", mask, take(g, source, {0: g.map("subtract", used, 1)}), x)


@translates("histc")
def _histogram(g: Importer, x: Value, bins: int, low: float, high: float) -> Value:
    require_fixed(bins=bins, min=low, max=high)
    if low == high or x.element not in ("f32", "f64"):
        raise Unsupported("unless it is given a range, and f32 or f64 values")
    x = g.reshape(x, [count(x.shape)])
    first, last = g.scalar(low, x.element), g.scalar(high, x.element)
    offset = g.map("multiply", g.map("subtract", x, first), bins)
    index = g.convert(g.map("divide", offset, g.map("subtract", last, first)), "i64")
    index = g.map("clamp", 0, index, bins - 1)
    is_inside = g.map("and", g.compare("GE", x, first), g.compare("LE", x, last))
    return _put(g, g.full([bins], 0, "i64"), {0: index}, is_inside, "add")


def _find_diagonal(
    g: Importer, x: Value, length: Size, offset: int, rows: int, columns: int
) -> tuple[list[int], dict[int, Value]]:
    """A permutation that moves `rows` and `columns` last, and the diagonal's indices after it."""
    last = [rows % x.rank, columns % x.rank]
    steps = g.iota([length], 0, "i64")
    starts = {x.rank - 2: max(-offset, 0), x.rank - 1: max(offset, 0)}
    order = [dim for dim in range(x.rank) if dim not in last] + last
    return order, {dim: g.map("add", steps, start) for dim, start in starts.items()}


@translates("diagonal.default")
def _diagonal(g: Importer, x: Value, *where: int) -> Value:
    if 0 in g.shape:
        return g.full(g.shape, 0, x.element)
    order, indices = _find_diagonal(g, x, g.shape[-1], *where)
    return take(g, g.transpose(x, order), indices)


@translates("diagonal_scatter")
def _diagonal_scatter(g: Importer, x: Value, update: Value, *where: int) -> Value:
    if 0 in update.shape:
        return x
    order, indices = _find_diagonal(g, x, update.shape[-1], *where)
    result = _put(g, g.transpose(x, order), indices, update)
    return g.transpose(result, [order.index(dim) for dim in range(x.rank)])


@translates("unfold")
def _unfold(g: Importer, x: Value, dim: int, size: Size, step: Size) -> Value:
    if 0 in g.shape:
        return g.full(g.shape, 0, x.element)
    if not x.rank:
        return x
    dim %= x.rank
    grid = [g.shape[dim], size]
    starts = g.map("multiply", g.iota(grid, 0, "i64"), g.scalar(step, "i64"))
    windows = take(g, x, {dim: g.map("add", starts, g.iota(grid, 1, "i64"))})
    return g.transpose(windows, [*range(dim + 1), *range(dim + 2, windows.rank), dim + 1])
