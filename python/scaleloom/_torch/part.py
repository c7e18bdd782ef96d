"""One part of a graph under `torch.compile`, and the plans that its calls have needed."""

from __future__ import annotations

import functools
import logging
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import fx

from scaleloom._compile import compile
from scaleloom._core import Error
from scaleloom._plan import Session
from scaleloom._torch.importer import Importer
from scaleloom._torch.ir import Size, Unsupported
from scaleloom._torch.runner import CheckError, Runner
from scaleloom._torch.sizes import Symbols

_logger = logging.getLogger("scaleloom")
# A weight that has changed this often is being trained, or is state. We then stop packing it, and
# pass it as a plain argument.
_MOST_CHANGES = 2
# The number of plans is limited because each has its own copy of the weights.
_MOST_PLANS = 8


class Part:
    """It compiles at its first call, since the weights' values and the sizes shape the plan."""

    def __init__(self, module: fx.GraphModule, weights: set[int], options: Mapping[str, Any]):
        self._module, self._weights, self._options = module, weights, dict(options)
        self._on_plan = self._options.pop("on_plan", None)
        inputs = module.graph.find_nodes(op="placeholder")
        self._symbols = Symbols([node.meta.get("val") for node in inputs])
        self._runners: dict[tuple[Size, ...], Runner | None] = {}
        self._is_dynamic = bool(self._symbols)
        self._is_full = False
        self._lock = threading.Lock()

    def _rename(self, sizes: dict[Size, int]) -> dict[Size, Size]:
        """Merges the symbols that are equal in this call, and fixes those that cannot be dynamic.

        PyTorch gives each layer's KV cache its own symbol, and the plan needs only one extent.
        """
        first: dict[int, Size] = {}
        renamed: dict[Size, Size] = {}
        for symbol, size in sizes.items():
            if not self._is_dynamic or size < 1:
                renamed[symbol] = size
            elif symbol in self._symbols.in_shapes:
                renamed[symbol] = first.setdefault(size, symbol)
        return renamed

    def _compile(
        self, inputs: Sequence[Any], sizes: dict[Size, int], renamed: dict[Size, Size]
    ) -> Runner:
        # Bounds leave room to grow without a recompile, but not much: memory is planned for them.
        least = self._options.get("max_m") or (16 if len(set(renamed.values())) > 1 else 256)
        most = {s: max(least, 2 << (size - 1).bit_length()) for s, size in sizes.items()}
        if outgrown := self._runners.get(tuple(renamed.items())):
            most |= {s: max(most[s], bound) for s, bound in outgrown.program.bounds.items()}
        weights = {index: inputs[index] for index in self._weights}
        importer = Importer(self._module, self._options, renamed, weights)
        program = importer.write_program(most, keeps_strides=True)
        plan = compile(program.text, **self._options)
        load = functools.partial(plan.load, threads=torch.get_num_threads())
        if self._on_plan:
            self._on_plan(plan)
        _logger.info("compiled a plan with %d scaled dots", len(plan.report["dots"]))
        return Runner(program, set(weights), load)

    def _prepare(
        self, inputs: Sequence[Any], sizes: dict[Size, int]
    ) -> tuple[Runner, Session] | None:
        renamed = self._rename(sizes)
        key = tuple(renamed.items())
        if key in self._runners:
            if (runner := self._runners[key]) is None:
                return None
            restless = {i for i, changes in runner.changes.items() if changes >= _MOST_CHANGES}
            self._weights -= restless
            fits = all(sizes[s] <= most for s, most in runner.program.bounds.items())
            if fits and not restless and (session := runner.pack(inputs)):
                return runner, session
        elif len(self._runners) >= _MOST_PLANS:
            if not self._is_full:
                _logger.warning("a graph has %d plans; other sizes stay with PyTorch", _MOST_PLANS)
            self._is_full = True
            return None
        try:
            self._runners[key] = self._compile(inputs, sizes, renamed)
        except (Error, Unsupported) as error:
            if self._is_dynamic:
                _logger.warning("compiling a graph for each of its sizes: %s", error)
                self._is_dynamic, self._runners = False, {}
            else:
                _logger.warning("a part of the graph stays with PyTorch: %s", error)
                self._runners[key] = None
        return self._prepare(inputs, sizes)

    def run(self, *inputs: Any) -> Sequence[Any]:
        sizes = self._symbols.read(inputs)
        with self._lock:
            prepared = self._prepare(inputs, sizes)
        if prepared is not None:
            runner, session = prepared
            try:
                return runner.run(session, inputs, sizes)
            except CheckError:
                raise
            except Error as error:
                # A plan may refuse sizes that PyTorch allows, such as a slice past the end.
                _logger.warning("a call stays with PyTorch: %s", error)
        return tuple(self._module(*inputs))
