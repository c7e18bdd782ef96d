"""Cuts a graph into the parts that we compile, and the ops between them that PyTorch runs."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import fx

from scaleloom._torch.importer import is_number


def _is_view(node: fx.Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.all_input_nodes[0])
    return bool(getattr(node.target, "is_view", False))


def _is_repeatable(node: fx.Node) -> bool:
    """Whether `node` is copied into each part that uses it, instead of being passed between them.

    A view must alias its base, and a quantized matrix must not cross a cut as floats.
    """
    is_quantized = getattr(node.target, "namespace", "") == "scaleloom"
    return node.op == "get_attr" or _is_view(node) or is_number(node) or is_quantized


def _assign_stages(graph: fx.Graph, refused: Collection[fx.Node]) -> dict[fx.Node, int]:
    """Puts each op in the earliest stage that it can run in.

    We compile the even stages, and PyTorch runs the odd ones, with their ops in the original order.
    """
    earliest: dict[fx.Node, int] = {}
    stages, last = {}, -1
    for node in graph.nodes:
        stage = max((earliest[x] for x in node.all_input_nodes), default=-1)
        if node.op == "call_function":
            source = node.all_input_nodes[0] if node.target is operator.getitem else None
            if source in stages:
                stages[node] = stage
            elif node in refused:
                stage = last = stages[node] = max(stage | 1, last)
            elif not _is_repeatable(node):
                stage = stages[node] = stage + stage % 2
        earliest[node] = stage
    return stages


class _Copier:
    """Copies nodes into a new graph, with the repeatable ones that they need."""

    def __init__(self, is_repeated: Callable[[fx.Node], bool]) -> None:
        self.graph = fx.Graph()
        self.copies: dict[fx.Node, fx.Node] = {}
        self.inputs: list[fx.Node] = []
        self._is_repeated = is_repeated

    def get(self, node: fx.Node) -> fx.Node:
        if node not in self.copies:
            self.copy(node) if self._is_repeated(node) else self.declare(node)
        return self.copies[node]

    def copy(self, node: fx.Node) -> None:
        self.copies[node] = self.graph.node_copy(node, self.get)

    def declare(self, node: fx.Node) -> None:
        last = self.copies[self.inputs[-1]] if self.inputs else None
        with self.graph.inserting_after(last) if last else self.graph.inserting_before():
            self.copies[node] = self.graph.placeholder(node.name)
        self.copies[node].meta = dict(node.meta)
        self.inputs.append(node)


def partition(
    module: fx.GraphModule,
    refused: Collection[fx.Node],
    compile_part: Callable[[fx.GraphModule, list[fx.Node]], Callable[..., Any]],
) -> fx.GraphModule:
    """`compile_part` gets each part, and the nodes of `module` that are its inputs."""
    stages = _assign_stages(module.graph, refused)
    members = collections.defaultdict(list)
    for node, stage in stages.items():
        members[stage].append(node)

    def is_repeated(node: fx.Node) -> bool:
        return node.op != "placeholder" and node not in stages

    def leaves(node: fx.Node, stage: int) -> bool:
        return any(
            user.op == "output"
            or (leaves(user, stage) if is_repeated(user) else stages[user] != stage)
            for user in node.users
        )

    outer = _Copier(is_repeated)
    placeholders = module.graph.find_nodes(op="placeholder")
    for node in placeholders:
        outer.declare(node)
    for stage, nodes in sorted(members.items()):
        results = [node for node in nodes if leaves(node, stage)]
        if stage % 2 or not results:
            for node in nodes:
                outer.copy(node)
            continue
        part = _Copier(is_repeated)
        for node in filter(is_number, placeholders):
            part.declare(node)
        for node in nodes:
            part.copy(node)
        part.graph.output(tuple(map(part.get, results)))
        run = compile_part(fx.GraphModule(module, part.graph), part.inputs)
        call = outer.graph.call_function(run, tuple(map(outer.get, part.inputs)))
        for index, node in enumerate(results):
            outer.copies[node] = outer.graph.call_function(operator.getitem, (call, index))
    outer.copy(module.graph.output_node())
    for node in outer.graph.find_nodes(op="call_function", target=torch.ops.aten.view.default):
        node.target = torch.ops.aten.reshape.default  # Our strides may differ where a size is 1.
    return fx.GraphModule(module, outer.graph)
