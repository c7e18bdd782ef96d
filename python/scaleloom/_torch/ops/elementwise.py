"""Elementwise ops. As in PyTorch, narrow floats are computed in f32 and rounded once."""

from __future__ import annotations

import functools
import math
import sys
from typing import Any

import torch

from scaleloom._torch.importer import Importer, translates
from scaleloom._torch.ir import Unsupported, Value, count, is_float
from scaleloom._torch.tensors import get_element

_SAME_MEANING = {
    **{name: name for name in ("abs", "maximum", "minimum", "rsqrt", "sqrt", "tanh", "log")},
    **{name: f"chlo.{name}" for name in ("erf", "erfc", "sinh", "cosh", "lgamma")},
    **{name: f"chlo.{name}" for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    **{f"bitwise_{name}": name for name in ("and", "or", "xor", "not")},
    "atan2": "atan2",
    "bitwise_left_shift": "shift_left",
    "__lshift__": "shift_left",
    "cos": "cosine",
    "erfinv": "chlo.erf_inv",
    "exp": "exponential",
    "expm1": "exponential_minus_one",
    "log1p": "log_plus_one",
    "mul": "multiply",
    "neg": "negate",
    "sigmoid": "logistic",
    "sin": "sine",
    "tan": "tan",
}


def widen(element: str) -> str:
    return "f32" if is_float(element) and element != "f64" else element


def promote(g: Importer, *operands: Any) -> list[Value]:
    """Rounds tensors to the result's type, and then widens all to the type PyTorch computes in."""
    return [
        g.scalar(
            g.convert(x, g.element) if isinstance(x, Value) and x.rank else x, widen(g.element)
        )
        for x in operands
    ]


def _map(op: str, g: Importer, *operands: Any) -> Value:
    return g.map(op, *promote(g, *operands))


def _round(op: str, g: Importer, x: Value) -> Value:
    return _map(op, g, x) if is_float(x.element) else x


def to_common_type(g: Importer, a: Any, b: Any) -> list[Value]:
    """Promotes `a` and `b`, the op's first two arguments, to one type that ignores its result's."""
    fakes = torch.fx.map_arg(g.node.args[:2], lambda node: node.meta["val"])
    examples = {torch.SymInt: 1, torch.SymFloat: 1.0}
    common = get_element(torch.result_type(*(examples.get(type(x), x) for x in fakes)))
    return [g.convert(g.scalar(x, common), widen(common)) for x in (a, b)]


def _compare(direction: str, g: Importer, a: Any, b: Any) -> Value:
    return g.compare(direction, *to_common_type(g, a, b))


def _combine_truths(op: str, g: Importer, *operands: Value) -> Value:
    return g.map(op, *(g.convert(x, "i1") for x in operands))


for _name, _op in _SAME_MEANING.items():
    translates(_name)(functools.partial(_map, _op))
for _name, _op in (("floor",) * 2, ("ceil",) * 2, ("round.default", "round_nearest_even")):
    translates(_name)(functools.partial(_round, _op))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    translates(_name)(functools.partial(_compare, _name.upper()))
for _name in ("and", "or", "xor", "not"):
    translates(f"logical_{_name}")(functools.partial(_combine_truths, _name))


def _add_multiple(op: str, g: Importer, a: Any, b: Any, alpha: Any) -> Value:
    a, b, factor = promote(g, a, b, alpha)
    return g.map(op, a, b if alpha == 1 else g.map("multiply", b, factor))


translates("add")(functools.partial(_add_multiple, "add"))
translates("sub")(functools.partial(_add_multiple, "subtract"))


@translates("trunc")
def _truncate(g: Importer, x: Value) -> Value:
    if not is_float(x.element):
        return x
    return g.map("select", g.compare("LT", x, 0), g.map("ceil", x), g.map("floor", x))


@translates("round.decimals")
def _round_to_decimals(g: Importer, x: Value, decimals: int) -> Value:
    if abs(decimals) > sys.float_info.max_10_exp:
        raise Unsupported(f"with {decimals} decimals")
    there, back = ("multiply", "divide") if decimals >= 0 else ("divide", "multiply")
    (x,), power = promote(g, x), 10.0 ** abs(decimals)
    return g.map(back, g.map("round_nearest_even", g.map(there, x, power)), power)


def _take_remainder(g: Importer, a: Value, b: Value) -> tuple[Value, Value]:
    """The remainder with the sign of `a`, and a mask of where Python's `%` differs from it."""
    if not is_float(b.element) and not b.splat:
        g.require(g.compare("EQ", b, 0), "an integer is divided by zero")
    rest = g.map("remainder", a, b)
    differs = g.compare("NE", g.compare("LT", rest, 0), g.compare("LT", b, 0))
    return rest, g.map("and", differs, g.compare("NE", rest, 0))


@translates("fmod")
def _fmod(g: Importer, a: Any, b: Any) -> Value:
    return _take_remainder(g, *promote(g, a, b))[0]


@translates("remainder")
def _remainder(g: Importer, a: Any, b: Any) -> Value:
    a, b = promote(g, a, b)
    rest, differs = _take_remainder(g, a, b)
    return g.map("select", differs, g.map("add", rest, b), rest)


@translates("div", "true_divide")
def _divide(g: Importer, a: Any, b: Any, mode: str | None = None) -> Value:
    is_by_scalar = not isinstance(b, Value) or count(b.shape) == 1
    a, b = promote(g, a, b)
    quotient = g.map("divide", a, b)
    if mode is None:
        return quotient
    rest, differs = _take_remainder(g, a, b)
    if mode == "trunc":
        # PyTorch rounds a narrow float's quotient first, unless the divisor is a scalar.
        return _truncate(g, quotient if is_by_scalar else g.convert(quotient, g.element))
    if is_float(a.element):
        # Flooring `a / b` would be wrong where the division rounds up to a whole number.
        whole = g.map("round_nearest_even", g.map("divide", g.map("subtract", a, rest), b))
        quotient = g.map("select", g.compare("EQ", b, 0), quotient, whole)
    return g.map("subtract", quotient, g.convert(differs, a.element))


@translates("floor_divide")
def _floor_divide(g: Importer, a: Any, b: Any) -> Value:
    return _divide(g, a, b, "floor")


@translates("reciprocal")
def _reciprocal(g: Importer, x: Value) -> Value:
    return g.map("divide", 1, *promote(g, x))


@translates("pow")
def _power(g: Importer, base: Any, exponent: Any) -> Value:
    x, y = promote(g, base, exponent)
    if isinstance(exponent, (int, float)):
        if exponent in (1, 2, 3) or (exponent in range(4, 64) and not is_float(x.element)):
            return functools.reduce(functools.partial(g.map, "multiply"), [x] * int(exponent))
        if abs(exponent) == 0.5:
            return g.map("sqrt" if exponent > 0 else "rsqrt", x)
    if not is_float(x.element):
        raise Unsupported("on integers, but with a small constant exponent")
    return g.map("power", x, y)


@translates("exp2")
def _exp2(g: Importer, x: Value) -> Value:
    return g.map("power", 2, *promote(g, x))


@translates("log2", "log10")
def _logarithm(g: Importer, x: Value) -> Value:
    """In f64, so that a power of the base gives a whole number."""
    base = 2 if g.node.target is torch.ops.aten.log2.default else 10
    return g.map("divide", g.map("log", g.convert(x, "f64")), math.log(base))


@translates("digamma")
def _digamma(g: Importer, x: Value) -> Value:
    """PyTorch gives -inf at +0 and +inf at -0, where CHLO gives NaN."""
    (x,) = promote(g, x)
    return g.map("select", g.compare("EQ", x, 0), g.map("divide", -1, x), g.map("chlo.digamma", x))


@translates("bitwise_right_shift", "__rshift__")
def _shift_right(g: Importer, a: Any, b: Any) -> Value:
    kind = "logical" if g.element.startswith("u") else "arithmetic"
    return _map(f"shift_right_{kind}", g, a, b)


@translates("sign")
def _sign(g: Importer, x: Value) -> Value:
    """PyTorch's sign of a NaN is 0, where StableHLO's is NaN."""
    above, below = (g.convert(g.compare(way, x, 0), "i8") for way in ("GT", "LT"))
    return g.map("subtract", above, below)


@translates("signbit")
def _has_sign_bit(g: Importer, x: Value) -> Value:
    if is_float(x.element):
        x = g.bitcast(g.convert(x, widen(x.element)), "i64" if x.element == "f64" else "i32")
    return g.compare("LT", x, 0)


@translates("copysign")
def _copy_sign(g: Importer, a: Any, b: Any) -> Value:
    a, b = promote(g, a, b)
    size = g.map("abs", a)
    return g.map("select", _has_sign_bit(g, b), g.map("negate", size), size)


def _skip_nans(op: str, g: Importer, a: Value, b: Value) -> Value:
    a, b = promote(g, a, b)
    return g.map("select", _is_nan(g, a), b, g.map("select", _is_nan(g, b), a, g.map(op, a, b)))


translates("fmax")(functools.partial(_skip_nans, "maximum"))
translates("fmin")(functools.partial(_skip_nans, "minimum"))


@translates("hypot")
def _hypotenuse(g: Importer, a: Value, b: Value) -> Value:
    """Squares the sides' ratio, since their own squares may overflow."""
    a, b = (g.map("abs", x) for x in promote(g, a, b))
    long = g.map("maximum", a, b)
    ratio = g.map(
        "divide", g.map("minimum", a, b), g.map("select", g.compare("EQ", long, 0), 1, long)
    )
    result = g.map(
        "multiply", long, g.map("sqrt", g.map("add", g.map("multiply", ratio, ratio), 1))
    )
    return g.map("select", g.map("or", _is_infinite(g, a), _is_infinite(g, b)), math.inf, result)


@translates("isnan")
def _is_nan(g: Importer, x: Value) -> Value:
    return g.compare("NE", x, x)


@translates("isinf")
def _is_infinite(g: Importer, x: Value) -> Value:
    return g.compare(
        "EQ",
        g.map("abs", g.convert(x, widen(x.element) if is_float(x.element) else "f32")),
        math.inf,
    )


@translates("where.self")
def _where(g: Importer, condition: Value, a: Value, b: Value) -> Value:
    return g.map("select", g.convert(condition, "i1"), *(g.convert(x, g.element) for x in (a, b)))


def _saturate(g: Importer, limit: Any) -> Any:
    """Keeps a number from wrapping around in the result's type, as 300 would in `uint8`."""
    if isinstance(limit, Value) or is_float(g.element) or g.element in ("i1", "i64", "ui64"):
        return limit
    info = torch.iinfo(g.result.dtype)
    return g.map("clamp", info.min, g.scalar(limit, "i64"), info.max)


@translates("clamp", "hardtanh")
def _clamp(g: Importer, x: Value, low: Any, high: Any) -> Value:
    (x,) = promote(g, x)
    for op, limit in (("maximum", low), ("minimum", high)):
        if limit is not None:
            x = g.map(op, x, *promote(g, _saturate(g, limit)))
    return x


@translates("relu")
def _relu(g: Importer, x: Value) -> Value:
    return g.map("maximum", x, 0)


@translates("leaky_relu")
def _leaky_relu(g: Importer, x: Value, slope: float) -> Value:
    x, factor = promote(g, x, slope)
    return g.map("select", g.compare("GT", x, 0), x, g.map("multiply", x, factor))


@translates("elu")
def _elu(g: Importer, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    (x,) = promote(g, x)
    below = g.map("exponential_minus_one", g.map("multiply", x, input_scale))
    result = g.map("select", g.compare("GT", x, 0), x, g.map("multiply", below, alpha))
    return g.map("multiply", result, scale)


@translates("silu")
def _silu(g: Importer, x: Value) -> Value:
    (x,) = promote(g, x)
    return g.map("multiply", x, g.map("logistic", x))


@translates("gelu")
def _gelu(g: Importer, x: Value, approximate: str) -> Value:
    (x,) = promote(g, x)
    if approximate == "tanh":
        cube = g.map("multiply", g.map("multiply", x, x), x)
        inner = g.map("add", x, g.map("multiply", cube, 0.044715))
        curve = g.map("tanh", g.map("multiply", inner, math.sqrt(2 / math.pi)))
    else:
        curve = g.map("chlo.erf", g.map("multiply", x, math.sqrt(0.5)))
    return g.map("multiply", g.map("multiply", x, 0.5), g.map("add", curve, 1))


def cast(g: Importer, x: Value) -> Value:
    """Converts to the result's type as `Tensor.to` does, also where StableHLO would differ."""
    if x.element == g.element:
        return x
    if g.result.dtype == torch.float4_e2m1fn_x2:
        raise Unsupported(f"to {g.result.dtype}")
    if g.element == "f8E8M0FNU":
        # PyTorch drops the sign, and rounds a tie up unless it is subnormal.
        bits = g.map("minimum", g.bitcast(g.map("abs", g.convert(x, "f32")), "i32"), 255 << 23)
        half = g.map("select", g.compare("LT", bits, 1 << 23), g.constant(2**22 - 1, "i32"), 2**22)
        exponent = g.map("shift_right_logical", g.map("add", bits, half), 23)
        return g.bitcast(g.convert(exponent, "ui8"), g.element)
    if g.element == "f8E4M3FN":
        x = g.map("clamp", -448, g.convert(x, "f32"), 448)
    elif is_float(x.element) and g.element in ("i8", "ui8", "i16", "ui16"):
        x = g.convert(x, "i32")  # PyTorch wraps around, where StableHLO saturates.
    return g.convert(x, g.element)


@translates("_to_copy", "prims.convert_element_type")
def _to_copy(g: Importer, x: Value, *_: Any) -> Value:
    if g.node.all_input_nodes[0].meta["val"].device != g.result.device:
        raise Unsupported("between devices")
    return cast(g, x)


@translates("copy")
def _copy(g: Importer, _: Value, source: Value, *__: Any) -> Value:
    return g.broadcast(cast(g, source), g.shape)
