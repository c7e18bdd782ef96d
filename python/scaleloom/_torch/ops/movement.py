"""Ops that make tensors, or only move their elements."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import sympy

from scaleloom._torch.importer import Importer, translates
from scaleloom._torch.ir import Size, Unsupported, Value, array, is_float, simplify
from scaleloom._torch.ops.elementwise import widen
from scaleloom._torch.scaled import Scaled


@translates("full", "full_like", "fill")
def _full(g: Importer, _: Any, number: Any, *__: Any) -> Value:
    return g.broadcast(g.scalar(number, g.element), g.shape)


@translates("scalar_tensor", "prims.scalar_tensor")
def _scalar_tensor(g: Importer, number: Any, *_: Any) -> Value:
    return g.scalar(number, g.element)


@translates("empty", "empty_like", "empty_strided", "empty_permuted")
def _empty(g: Importer, *_: Any) -> Value:
    return g.full(g.shape, 0, g.element)


@translates("arange.start_step")
def _arange(g: Importer, start: Any, _: Any, step: Any, *__: Any) -> Value:
    element = "f64" if is_float(g.element) else g.element
    result = g.iota(g.shape, 0, element)
    if step != 1:
        result = g.map("multiply", result, g.scalar(step, element))
    if start != 0:
        result = g.map("add", result, g.scalar(start, element))
    return g.convert(result, widen(g.element))


@translates(
    *("alias", "clone", "detach", "lift_fresh_copy"),
    *("view.default", "_unsafe_view", "reshape", "squeeze", "unsqueeze"),
    takes_scaled=True,
)
def _reshape(g: Importer, x: Value | Scaled, *_: Any) -> Value | Scaled:
    if isinstance(x, Scaled) and list(x.shape[:: -1 if x.is_transposed else 1]) != g.shape:
        return x.dequantize(g)
    return x


@translates("view.dtype")
def _view_as_type(g: Importer, x: Value, _: Any) -> Value:
    old, new = g.node.args[0].meta["val"].dtype.itemsize, g.result.dtype.itemsize
    if x.element != g.element and "i1" in (x.element, g.element):
        raise Unsupported("with bool")
    if new > old:
        return g.emit("bitcast_convert", [g.reshape(x, [*g.shape, new // old])], g.shape, g.element)
    return g.bitcast(x, g.element, old // new)


@translates("expand")
def _expand(g: Importer, x: Value, *_: Any) -> Value:
    return g.broadcast(x, g.shape)


@translates("permute", takes_scaled=True)
def _permute(g: Importer, x: Value | Scaled, dims: Sequence[int]) -> Value | Scaled:
    order = [dim % len(dims) for dim in dims]
    if isinstance(x, Scaled):
        return dataclasses.replace(x, is_transposed=x.is_transposed != (order == [1, 0]))
    return g.transpose(x, order)


def _find_start(g: Importer, start: Size | None, size: Size) -> Size:
    """Where Python's `[start:]` begins."""
    if start is None:
        return 0
    if isinstance(start, int) and isinstance(size, int):
        return slice(start, None).indices(size)[0]
    if not g.is_negative(start):
        return start
    return size + start if start == -1 else sympy.Max(size + start, 0)


@translates("slice")
def _slice(g: Importer, x: Value, dim: int, start: Size | None, end: Size, step: int) -> Value:
    dim %= x.rank
    if not isinstance(step, int):
        raise Unsupported("with a symbolic step")
    size, length = x.shape[dim], g.shape[dim]
    is_to_end = step == 1 and (end is None or end == 2**63 - 1)
    return g.slice(
        x, dim, size - length if is_to_end else _find_start(g, start, size), length, step
    )


@translates("select")
def _select(g: Importer, x: Value, dim: int, index: Size) -> Value:
    dim %= x.rank
    return g.slice(x, dim, index + x.shape[dim] if g.is_negative(index) else index, 1)


@translates("split_with_sizes")
def _split(g: Importer, x: Value, sizes: Sequence[Size], dim: int) -> list[Value]:
    return [g.slice(x, dim % x.rank, sum(sizes[:i]), size) for i, size in enumerate(sizes)]


@translates("cat")
def _concatenate(g: Importer, parts: Sequence[Value], dim: int) -> Value:
    # PyTorch lets a tensor of the shape [0] be joined to tensors of any rank, and ignores it.
    parts = [g.convert(x, g.element) for x in parts if x.shape != (0,)]
    return g.concatenate(parts, dim % len(g.shape)) if parts else _empty(g)


@translates("slice_scatter")
def _slice_scatter(
    g: Importer, x: Value, update: Value, dim: int, start: Size | None, _: Any, step: int
) -> Value:
    dim %= x.rank
    update, start = g.convert(update, x.element), _find_start(g, start, x.shape[dim])
    if step != 1:
        return _scatter_with_step(g, x, update, dim, start, step)
    end = simplify(start + update.shape[dim])
    after = x.shape[dim] - end
    if x.splat is not None:
        # torchao's `to_blocked` pads scales this way. `sl-absorb-chains` can absorb a pad.
        low, high = ([n if d == dim else 0 for d in range(x.rank)] for n in (start, after))
        return g.pad(update, low, high, x.splat)
    return g.concatenate([g.slice(x, dim, 0, start), update, g.slice(x, dim, end, after)], dim)


def _scatter_with_step(
    g: Importer, x: Value, update: Value, dim: int, start: Size, step: int
) -> Value:
    def spread(values: Value) -> Value:
        before, length, after = values.shape[:dim], values.shape[dim], values.shape[dim + 1 :]
        apart = g.reshape(values, [*before, length, 1, *after])
        gaps = [step - 1 if d == dim + 1 else 0 for d in range(apart.rank)]
        joined = g.reshape(
            g.pad(apart, [0] * apart.rank, gaps, 0), [*before, length * step, *after]
        )
        ends = (start, x.shape[dim] - start - length * step)
        low, high = ([n if d == dim else 0 for d in range(x.rank)] for n in ends)
        return g.pad(joined, low, high, 0)

    return g.map("select", spread(g.full(update.shape, 1, "i1")), spread(update), x)


@translates("select_scatter")
def _select_scatter(g: Importer, x: Value, update: Value, dim: int, index: Size) -> Value:
    dim %= x.rank
    update = g.reshape(update, [*x.shape[:dim], 1, *x.shape[dim + 1 :]])
    return _slice_scatter(g, x, update, dim, index, None, 1)


@translates("constant_pad_nd")
def _pad(g: Importer, x: Value, amounts: Sequence[Size], fill: float) -> Value:
    amounts = [*amounts, *[0] * (2 * x.rank - len(amounts))]
    return g.pad(x, amounts[::2][::-1], amounts[1::2][::-1], fill)


@translates("repeat")
def _repeat(g: Importer, x: Value, counts: Sequence[Size]) -> Value:
    x = g.reshape(x, [*[1] * (len(counts) - x.rank), *x.shape])
    shape = [size for pair in zip(counts, x.shape, strict=True) for size in pair]
    return g.broadcast(x, shape, range(1, len(shape), 2))


@translates("flip")
def _flip(g: Importer, x: Value, dims: Sequence[int]) -> Value:
    attribute = f"dimensions = {array(sorted(dim % x.rank for dim in dims if x.rank))}"
    return g.emit("reverse", [x], x.shape, x.element, attribute)
