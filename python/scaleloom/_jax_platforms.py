"""Makes a `jax.export` for several platforms into one for a single platform."""

from __future__ import annotations

from typing import Any


def fix_platform(exported: Any) -> str:
    """The IR of `exported`, for its first platform.

    An export for several takes the platform's index before the function's own arguments. All of
    them compute the same function, so we replace that argument with 0.
    """
    text: str = exported.mlir_module()
    if len(exported.platforms) == 1:
        return text
    # JAX is optional, but whoever has an export has it.
    from jax.extend.mlir import ir
    from jax.extend.mlir.dialects import stablehlo
    from jax.interpreters import mlir

    with mlir.make_ir_context(), ir.Location.unknown():
        module = ir.Module.parse(text)
        main: Any = ir.SymbolTable(module.operation)["main"]
        body = main.entry_block
        index = body.arguments[0]
        with ir.InsertionPoint.at_block_begin(body):
            zero = ir.IntegerAttr.get(index.type.element_type, 0)
            index.replace_all_uses_with(
                stablehlo.constant(ir.DenseElementsAttr.get_splat(index.type, zero))
            )
        body.erase_argument(0)
        signature = ir.FunctionType.get(main.type.inputs[1:], main.type.results)
        main.function_type = ir.TypeAttr.get(signature)
        main.arg_attrs = ir.ArrayAttr.get(list(main.arg_attrs)[1:])
        return str(module.operation.get_asm(enable_debug_info=True))
