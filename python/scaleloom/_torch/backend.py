"""The backend of `torch.compile(model, backend="scaleloom")`."""

from __future__ import annotations

import collections
import functools
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func

from scaleloom._compile import choose_target, compile
from scaleloom._torch.importer import Importer, describe_refusal
from scaleloom._torch.part import Part
from scaleloom._torch.partition import partition
from scaleloom._torch.tracing import list_decompositions, respell_graph

_logger = logging.getLogger("scaleloom")
_OPTIONS = ("activations", "backend", "device", "kernel", "max_m", "on_plan", "tuning")
_IDENTITY = "func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }"
# The ops whose fixed operands are worth packing.
_PACKING_OPS = ("mm", "convolution", "dequantize")


def _find_weights(module: fx.GraphModule, fixed: Collection[int]) -> set[int]:
    """Picks the inputs to pack ahead: those of the `fixed` ones that reach a dot.

    The others stay plain arguments, which each call reads in place.
    """
    inputs = module.graph.find_nodes(op="placeholder")
    sources = {node: {i} for i, node in enumerate(inputs) if i in fixed}
    weights: set[int] = set()
    for node in module.graph.nodes:
        found = [sources[x] for x in node.all_input_nodes if x in sources]
        if node.op != "placeholder" and len(found) == len(node.all_input_nodes):
            sources[node] = set().union(*found)
        if node.op == "call_function" and any(op in str(node.target) for op in _PACKING_OPS):
            weights.update(*found)
    return weights


def _compile_aten(
    module: fx.GraphModule, _: Sequence[Any], options: Mapping[str, Any], is_forward: bool
) -> Callable[..., Any]:
    inputs = module.graph.find_nodes(op="placeholder")
    fixed = set()
    context = torch._guards.TracingContext.try_get()
    if is_forward and context and (traced := context.fw_metadata):
        fixed = {inputs[index] for index in traced.static_input_indices}
    refusals = Importer(module, options).find_refusals()
    lines = collections.Counter(
        describe_refusal(node, reason)
        for node, reason in refusals.items()
        if isinstance(node.target, torch._ops.OperatorBase)
    )
    for line in lines:
        _logger.warning("%s, so it stays with PyTorch", line)

    def compile_part(part: fx.GraphModule, sources: list[fx.Node]) -> Callable[..., Any]:
        numbers = {i for i, node in enumerate(sources) if node in fixed}
        is_on_gpu = options["target"] != "host"
        return Part(part, numbers if is_on_gpu else _find_weights(part, numbers), options).run

    return make_boxed_func(partition(module, refusals, compile_part).forward)


def compile_graph(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    **_: Any,
) -> Callable[..., Any]:
    """AOTAutograd handles mutation, aliasing and gradients, so we get pure graphs."""
    options = dict(options or {})
    if unknown := options.keys() - _OPTIONS:
        raise TypeError(f"unknown option '{min(unknown)}'; there are {', '.join(_OPTIONS)}")
    for x in inputs:
        if isinstance(x, torch.Tensor) and x.is_cuda:
            options.setdefault(
                "device", f"{'hip' if torch.version.hip else 'cuda'}:{x.device.index}"
            )
    options["target"] = choose_target("host", options.get("device", ""))
    # Compile a trivial program, so that a bad option raises here. Later it would look like an
    # unsupported op, and only make the graph fall back to PyTorch.
    compile(_IDENTITY, **{name: value for name, value in options.items() if name != "on_plan"})
    compiler = aot_autograd(
        fw_compiler=functools.partial(_compile_aten, options=options, is_forward=True),
        bw_compiler=functools.partial(_compile_aten, options=options, is_forward=False),
        decompositions=list_decompositions(),
    )
    return compiler(respell_graph(module), inputs)
