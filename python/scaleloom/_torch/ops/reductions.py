"""Reductions and scans, and the norms and softmaxes that are made of them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from scaleloom._torch.importer import Importer, translates
from scaleloom._torch.ir import Size, Value, array, count, is_static, require_fixed
from scaleloom._torch.ops.elementwise import widen


def _read_dims(x: Value, dims: int | Sequence[int] | None) -> list[int]:
    """No dimensions means all of them."""
    dims = [dims] if isinstance(dims, int) else dims
    return sorted(dim % x.rank for dim in dims) if dims and x.rank else list(range(x.rank))


def _widen(g: Importer, x: Value) -> Value:
    return g.convert(x, widen(x.element))


def _reduce(op: str, g: Importer, x: Value, dims: Any = None, *_: Any) -> Value:
    dims = dims if isinstance(dims, (int, Sequence)) else None  # An overload has its dtype here.
    return g.reduce(op, _widen(g, g.convert(x, g.element)), _read_dims(x, dims))


translates("sum")(functools.partial(_reduce, "add"))
translates("prod")(functools.partial(_reduce, "multiply"))
translates("amax", "max.default")(functools.partial(_reduce, "maximum"))
translates("amin", "min.default")(functools.partial(_reduce, "minimum"))


@translates("any")
def _any(g: Importer, x: Value, dims: Any = None, *_: Any) -> Value:
    return g.reduce("or", g.convert(x, "i1"), [] if dims == [] else _read_dims(x, dims))


def _average(g: Importer, x: Value, dims: Sequence[int], correction: float = 0) -> Value:
    terms = g.scalar(count([x.shape[dim] for dim in dims]), x.element)
    if correction:
        terms = g.map("maximum", g.map("subtract", terms, correction), 0)
    return g.map("divide", g.reduce("add", x, dims, keep=True), terms)


@translates("mean")
def _mean(g: Importer, x: Value, dims: Any = None, *_: Any) -> Value:
    dims = dims if isinstance(dims, Sequence) else None
    return _average(g, g.convert(x, widen(g.element)), _read_dims(x, dims))


def _find_moments(
    g: Importer, x: Value, dims: Sequence[int], correction: float = 0
) -> tuple[Value, Value]:
    mean = _average(g, x, dims)
    centred = g.map("subtract", x, mean)
    return _average(g, g.map("multiply", centred, centred), dims, correction), mean


@translates("var_mean.correction")
def _var_mean(g: Importer, x: Value, dims: Any, correction: Any, _: bool) -> tuple[Value, Value]:
    correction = 1 if correction is None else correction
    return _find_moments(g, _widen(g, x), _read_dims(x, dims), correction)


@translates("var.correction")
def _var(g: Importer, *arguments: Any) -> Value:
    return _var_mean(g, *arguments)[0]


@translates("linalg_vector_norm")
def _vector_norm(g: Importer, x: Value, order: float, dims: Any, *_: Any) -> Value:
    require_fixed(ord=order)
    x, dims = g.map("abs", g.convert(x, widen(g.element))), _read_dims(x, dims)
    if math.isinf(order):
        return g.reduce("maximum" if order > 0 else "minimum", x, dims)
    if order == 0:
        return g.reduce("add", g.convert(g.compare("NE", x, 0), x.element), dims)
    if order == 2:
        return g.map("sqrt", g.reduce("add", g.map("multiply", x, x), dims))
    return g.map("power", g.reduce("add", g.map("power", x, order), dims), 1 / order)


def _normalize(g: Importer, x: Value, dims: Sequence[int], epsilon: float) -> list[Value]:
    """The result, the mean and the reciprocal of the deviation."""
    variance, mean = _find_moments(g, x, dims)
    factor = g.map("rsqrt", g.map("add", variance, epsilon))
    return [g.map("multiply", g.map("subtract", x, mean), factor), mean, factor]


def _apply(g: Importer, x: Value, dims: Sequence[int], **operands: Value | None) -> Value:
    """Applies each op with its operand, whose dimensions are `dims` of `x`."""
    for op, operand in operands.items():
        if operand is not None:
            x = g.map(op, x, g.broadcast(g.convert(operand, x.element), x.shape, dims))
    return x


@translates("native_layer_norm")
def _layer_norm(
    g: Importer, x: Value, shape: Sequence[Size], weight: Any, bias: Any, epsilon: float
) -> list[Value]:
    dims = range(x.rank - len(shape), x.rank)
    result, *moments = _normalize(g, _widen(g, x), dims, epsilon)
    return [_apply(g, result, dims, multiply=weight, add=bias), *moments]


@translates("native_group_norm")
def _group_norm(g: Importer, x: Value, weight: Any, bias: Any, *rest: Any) -> list[Value]:
    batch, channels, pixels, groups, epsilon = rest
    grouped = g.reshape(_widen(g, x), [batch, groups, channels // groups * pixels])
    result, *moments = _normalize(g, grouped, [2], epsilon)
    return [_apply(g, g.reshape(result, x.shape), [1], multiply=weight, add=bias), *moments]


@translates("_native_batch_norm_legit_no_training")
def _batch_norm(g: Importer, x: Value, weight: Any, bias: Any, *rest: Any) -> list[Value]:
    mean, variance, _, epsilon = rest
    factor = g.map("rsqrt", g.map("add", _widen(g, variance), epsilon))
    factor = _apply(g, factor, [0], multiply=weight)
    empty = g.full([0], 0, "f32")
    return [_apply(g, _widen(g, x), [1], subtract=mean, multiply=factor, add=bias), empty, empty]


def exponentiate(g: Importer, x: Value, dims: Sequence[int]) -> tuple[Value, Value, Value]:
    """`exp(x - max)`, its sum and the maximum."""
    top = g.reduce("maximum", x, dims, keep=True)
    powers = g.map("exponential", g.map("subtract", x, top))
    return powers, g.reduce("add", powers, dims, keep=True), top


@translates("_softmax")
def _softmax(g: Importer, x: Value, dim: int, _: bool) -> Value:
    powers, total, _top = exponentiate(g, _widen(g, x), _read_dims(x, dim))
    return g.map("divide", powers, total)


@translates("_log_softmax")
def _log_softmax(g: Importer, x: Value, dim: int, _: bool) -> Value:
    x = _widen(g, x)
    _powers, total, top = exponentiate(g, x, _read_dims(x, dim))
    return g.map("subtract", g.map("subtract", x, top), g.map("log", total))


def _find_extreme(op: str, g: Importer, x: Value, dim: int | None, *_: Any) -> list[Value]:
    """The extreme and its first index. A NaN counts as the extreme."""
    if dim is None or not x.rank:
        x, dim = g.reshape(x, [count(x.shape)]), 0
    x, dim = _widen(g, x), dim % x.rank
    best = g.reduce(op, x, [dim], keep=True)
    is_best = g.map("or", g.compare("EQ", x, best), g.compare("NE", x, x))
    places = g.map("select", is_best, g.iota(x.shape, dim, "i32"), 2**31 - 1)
    return [best, g.reduce("minimum", places, [dim])]


def _find_index(op: str, g: Importer, x: Value, dim: int | None, _: bool) -> Value:
    return _find_extreme(op, g, x, dim)[1]


for _name, _op in (("max", "maximum"), ("min", "minimum")):
    translates(f"{_name}.dim")(functools.partial(_find_extreme, _op))
    translates(f"arg{_name}")(functools.partial(_find_index, _op))


def scan(g: Importer, op: str, x: Value, dim: int) -> Value:
    if not x.rank:
        return x
    dim %= x.rank
    window = [x.shape[dim] or 1 if d == dim else 1 for d in range(x.rank)]
    operands = [x, g.identity(op, x.element)]
    if not is_static(window):
        ones, type = g.sizes([1] * x.rank), operands[1].type
        pads = g.reshape(g.sizes([n for size in window for n in (size - 1, 0)]), [x.rank, 2])
        g.functions.add(
            f"func.func private @{op}_{x.element}(%a: {type}, %b: {type}) -> {type} {{\n"
            f"  %0 = stablehlo.{op} %a, %b : {type}\n  return %0 : {type}\n}}\n"
        )
        attributes = (
            'call_target_name = "stablehlo.dynamic_reduce_window", '
            f"called_computations = [@{op}_{x.element}]"
        )
        operands += [g.sizes(window), ones, ones, ones, pads]
        return g.emit("custom_call", operands, x.shape, x.element, attributes)
    padding = f"dense<{[[size - 1, 0] for size in window]}> : tensor<{x.rank}x2xi64>"
    attributes = f"window_dimensions = {array(window)}, padding = {padding}"
    region = g.combiner(op, x.element)
    return g.emit("reduce_window", operands, x.shape, x.element, attributes, [region])


def _accumulate(op: str, g: Importer, x: Value, dim: int, _: Any) -> Value:
    return scan(g, op, _widen(g, g.convert(x, g.element)), dim)


def _scan_extremes(op: str, g: Importer, x: Value, dim: int) -> list[Value]:
    """The extreme so far, and its last index."""
    x = _widen(g, g.reshape(x, x.shape or [1]))
    best = scan(g, op, x, dim)
    is_best = g.map("or", g.compare("EQ", x, best), g.compare("NE", x, x))
    places = g.map("select", is_best, g.iota(x.shape, dim % x.rank, "i32"), 0)
    return [best, scan(g, "maximum", places, dim)]


translates("cumsum")(functools.partial(_accumulate, "add"))
translates("cumprod")(functools.partial(_accumulate, "multiply"))
translates("cummax")(functools.partial(_scan_extremes, "maximum"))
translates("cummin")(functools.partial(_scan_extremes, "minimum"))
