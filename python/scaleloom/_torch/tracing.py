"""How a captured graph is traced down to the ATen ops that the importer takes."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import fx
from torch._decomp import core_aten_decompositions, decomposition_table, get_decompositions

from scaleloom._torch import ops, subclasses  # noqa: F401

aten = torch.ops.aten


def respell_graph(module: fx.GraphModule) -> fx.GraphModule:
    """Changes `module` so that products with torchao's tensors will stay whole."""
    for node in module.graph.nodes:
        if node.op in ("call_function", "call_method") and (new := subclasses.respell(node.target)):
            node.op, node.target = "call_function", new
    module.recompile()
    return module


def _linspace(start: float, end: float, steps: int, **options: Any) -> Any:
    """Integers as in eager mode, which truncates both ends first and then computes in f64."""
    decomposed, dtype = decomposition_table[aten.linspace.default], options.get("dtype")
    if not dtype or dtype.is_floating_point or dtype.is_complex:
        return decomposed(start, end, steps, **options)
    options["dtype"] = torch.float64
    return decomposed(torch.sym_int(start), torch.sym_int(end), steps, **options).to(dtype)


@functools.cache
def list_decompositions() -> dict[Any, Any]:
    """PyTorch's decompositions to core ATen and a few more, less the ops we translate whole.

    Do not add `grid_sampler_2d`: at ties, its decomposition picks other pixels than eager mode.
    """
    table = dict(core_aten_decompositions())
    table |= get_decompositions(
        [
            aten._batch_norm_with_update_functional,
            aten._native_batch_norm_legit,
            aten._native_batch_norm_legit_functional,
            aten.addmv,
            aten.clamp_max,
            aten.clamp_min,
            aten.dist,
            aten.native_layer_norm_backward,
            aten.reflection_pad1d,
            aten.reflection_pad2d,
            aten.replication_pad1d,
            aten.replication_pad2d,
            aten.upsample_bilinear2d,
            aten.upsample_nearest1d,
            aten.upsample_nearest2d,
        ]
    )
    table[aten.linspace.default] = _linspace
    whole = {
        aten._scaled_dot_product_flash_attention_for_cpu,
        aten._weight_int8pack_mm,
        aten.elu,
        aten.floor_divide,
        aten.leaky_relu,
        aten.linalg_vector_norm,
        aten.native_group_norm,
        aten.silu,
    }
    return {op: f for op, f in table.items() if getattr(op, "overloadpacket", op) not in whole}
