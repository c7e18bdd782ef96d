"""`torch.cond`, `torch.while_loop` and assertions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import fx

from scaleloom._torch.importer import Importer, translates
from scaleloom._torch.ir import Unsupported, Value


def _run(g: Importer, module: fx.GraphModule, inputs: Sequence[Any]) -> tuple[list[Value], Value]:
    """Translates a region. Returns its results, and a flag for whether one of its checks failed.

    The flag is computed inside the region, so the caller must yield it as one more result.
    """
    outer, g.faults = g.faults, []
    try:
        results = g.run(module, inputs)
    except Unsupported as reason:
        raise Unsupported(f"around this: {reason}") from None
    finally:
        inner, g.faults = g.faults, outer
    if not all(isinstance(result, Value) for result in results):
        raise Unsupported("with results that are not tensors")
    has_failed = g.constant(False, "i1")
    for _, flag in inner:
        has_failed = g.map("or", has_failed, flag)
    return results, has_failed


_FAULT = "an index is out of range, or another check failed, in a branch or a loop"


@translates("cond")
def _cond(
    g: Importer, condition: Any, first: fx.GraphModule, second: fx.GraphModule, inputs: Any
) -> list[Value]:
    types = [*((x.shape, x.element) for x in g.declare_like(g.result)), ((), "i1")]
    flags = []

    def write(module: fx.GraphModule) -> list[Value]:
        results, flag = _run(g, module, inputs)
        flags.append(flag)
        return [*results, flag]

    condition = g.reshape(g.scalar(condition, "i1"), ())
    regions = [g.region([], lambda m=m: write(m), is_isolated=False) for m in (first, second)]
    *results, has_failed = g.emit_many("if", [condition], types, regions=regions)
    if any(flag.splat is None for flag in flags):
        g.require(has_failed, _FAULT)
    return results


@translates("while_loop")
def _while_loop(
    g: Importer, test: fx.GraphModule, body: fx.GraphModule, carried: Any, inputs: Any
) -> list[Value]:
    if not all(isinstance(x, Value) for x in carried):
        raise Unsupported("with carried values that are not tensors")
    operands = [*carried, g.constant(False, "i1")]
    types = [(x.shape, x.element) for x in operands]
    flags = []

    def write_test(*state: Value) -> list[Value]:
        (goes_on,), flag = _run(g, test, [*state[:-1], *inputs])
        if flag.splat is None:
            raise Unsupported("with a condition that indexes a tensor or divides integers")
        return [g.map("and", g.reshape(g.convert(goes_on, "i1"), ()), g.map("not", state[-1]))]

    def write_body(*state: Value) -> list[Value]:
        results, flag = _run(g, body, [*state[:-1], *inputs])
        flags.append(flag)
        return [*results, flag]

    regions = [g.region(types, write, is_isolated=False) for write in (write_test, write_body)]
    *results, has_failed = g.emit_many("while", operands, types, regions=regions)
    if flags[0].splat is None:
        g.require(has_failed, _FAULT)
    return results


@translates("_assert_async", "_assert_scalar")
def _assert(g: Importer, holds: Any, message: str = "an assertion failed") -> None:
    g.require(g.map("not", g.scalar(holds, "i1")), message)


@translates("_assert_tensor_metadata", takes_scaled=True)
def _ignore(*_: Any) -> None:
    """Tracing has checked it."""
