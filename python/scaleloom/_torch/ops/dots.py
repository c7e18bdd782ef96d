"""Matrix products and attention."""

from __future__ import annotations

import math
from typing import Any

from scaleloom._torch import scaled
from scaleloom._torch.importer import Importer, translates
from scaleloom._torch.ir import Unsupported, Value, is_static, require_fixed
from scaleloom._torch.ops.reductions import exponentiate
from scaleloom._torch.scaled import Scaled


def check_floats(element: str) -> None:
    if element not in ("f32", "f16", "bf16"):
        raise Unsupported(f"on {element}")


@translates("mm", "bmm", takes_scaled=True)
def _multiply(g: Importer, a: Value | Scaled, b: Value | Scaled, *_: Any) -> Value:
    check_floats(a.element)
    # `sl.dot` needs blocks along K, so the left operand must not be transposed and the right must.
    if isinstance(a, Scaled) and a.is_transposed:
        a = a.dequantize(g)
    if isinstance(b, Scaled) and not b.is_transposed:
        b = b.dequantize(g)
    if isinstance(a, Value) and isinstance(b, Value):
        return g.dot(a, b, a.rank - 2, (a.rank - 1, b.rank - 2), "f32")
    return scaled.dot(g, a, g.transpose(b, [1, 0]) if isinstance(b, Value) else b)


def add_product(g: Importer, bias: Value, product: Value, beta: Any, alpha: Any) -> Value:
    def times(x: Value, factor: Any) -> Value:
        return x if factor == 1 else g.map("multiply", x, g.scalar(factor, "f32"))

    require_fixed(beta=beta)
    if beta == 0:
        return times(product, alpha)
    return g.map("add", times(product, alpha), times(g.convert(bias, "f32"), beta))


@translates("addmm.default", takes_scaled=True)
def _addmm(g: Importer, bias: Value | Scaled, a: Any, b: Any, beta: Any, alpha: Any) -> Value:
    bias = bias.dequantize(g) if isinstance(bias, Scaled) else bias
    return add_product(g, bias, _multiply(g, a, b), beta, alpha)


@translates("_int_mm")
def _multiply_integers(g: Importer, a: Value, b: Value) -> Value:
    return g.dot(a, b, 0, (1, 0), "i32")


@translates("_scaled_dot_product_flash_attention_for_cpu")
def _attend(g: Importer, q: Value, k: Value, v: Value, *rest: Any) -> list[Value]:
    dropout, is_causal, mask, scale = rest
    check_floats(q.element)
    batch, heads, rows, size = q.shape
    groups, columns = k.shape[1:3]
    if dropout or not is_static([heads, groups, size]):
        raise Unsupported("with dropout, or with dynamic heads")
    # Query heads that share a key head are stacked as the rows of one product.
    stacked, shape = [batch, groups, heads // groups * rows], [batch, heads, rows, columns]
    scores = g.dot(g.reshape(q, [*stacked, size]), k, 2, (3, 3), "f32")
    scores = g.map("multiply", g.reshape(scores, shape), size**-0.5 if scale is None else scale)
    if mask is not None:
        scores = g.map("add", scores, g.convert(mask, "f32"))
    if is_causal:
        is_seen = g.compare("GE", g.iota(shape, 2, "i32"), g.iota(shape, 3, "i32"))
        scores = g.map("select", is_seen, scores, -math.inf)
    powers, total, top = exponentiate(g, scores, [3])
    sums = g.dot(g.reshape(powers, [*stacked, columns]), g.convert(v, "f32"), 2, (3, 2), "f32")
    result = g.map("divide", g.reshape(sums, g.shape), total)
    # A row whose keys are all masked gives zeros, and not NaN.
    is_blind = g.compare("EQ", top, -math.inf)
    logarithm = g.map("add", top, g.map("log", total))
    return [g.map("select", is_blind, 0, x) for x in (result, logarithm)]
