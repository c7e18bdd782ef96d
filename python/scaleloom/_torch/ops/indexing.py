"""Gathers and scatters. PyTorch raises for a bad index and StableHLO does not, so we check."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from scaleloom._torch.importer import Importer, translates
from scaleloom._torch.ir import Size, Unsupported, Value, array, count, is_static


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


def _put(g: Importer, x: Value, indices: dict[int, Value], update: Value, adds: bool) -> Value:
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
    region = g.combiner("add", x.element) if adds else replace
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
    mask = indices[0]
    if len(indices) == 1 and mask and mask.element == "i1" and count(update.shape) == 1:
        update = g.convert(g.reshape(update, ()), x.element)
        mask = g.broadcast(mask, x.shape, range(mask.rank))
        return g.map("select", mask, g.map("add", x, update) if adds else update, x)
    return _put(g, x, _read_indices(g, x, indices), update, adds)


def _scatter(g: Importer, x: Value, dim: int, index: Value, update: Any, adds: bool) -> Value:
    update = g.scalar(update, x.element)
    for d in range(update.rank):
        update = g.slice(update, d, 0, index.shape[d])
    return _put(g, x, _along(g, x, dim, index), update, adds)


@translates("scatter.src", "scatter.value")
def _scatter_over(g: Importer, x: Value, dim: int, index: Value, update: Any) -> Value:
    return _scatter(g, x, dim, index, update, adds=False)


@translates("scatter_add")
def _scatter_add(g: Importer, x: Value, dim: int, index: Value, update: Value) -> Value:
    return _scatter(g, x, dim, index, update, adds=True)
