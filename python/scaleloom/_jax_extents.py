"""Tells the compiler which symbolic dimensions a lowered JAX function's arguments have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


def state_extents(lowered: Any, text: str, kept: Sequence[int]) -> str:
    """Adds `sl.extents` to `text`, the IR of `lowered`. `kept` lists the leaves the IR takes.

    An export needs no such help, since its IR asserts the shapes. A lowering's IR only takes each
    dimension's value as an argument.
    """
    # JAX is optional, but whoever has a lowering has it.
    import jax
    from jax.extend.mlir import ir

    leaves = jax.tree.leaves(lowered.in_avals)
    formulas = [
        [str(size) for size in leaves[leaf].shape if jax.export.is_symbolic_dim(size)]
        for leaf in kept
    ]
    if not any(formulas):
        return text
    with lowered.compiler_ir().context:
        module = ir.Module.parse(text)
        main: Any = ir.SymbolTable(module.operation)["main"]
        attributes = [{item.name: item.attr for item in own} for own in main.arg_attrs]
        for own, sizes in zip(attributes[-len(formulas) :], formulas, strict=True):
            if sizes:
                own["sl.extents"] = ir.ArrayAttr.get([ir.StringAttr.get(size) for size in sizes])
        main.arg_attrs = ir.ArrayAttr.get([ir.DictAttr.get(own) for own in attributes])
        return str(module.operation.get_asm(enable_debug_info=False))
