"""Plans, and sessions that run them."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from scaleloom import _core
from scaleloom._arrays import TensorSpec


class MemoryUse(NamedTuple):
    """In bytes: the packed weights, and each session's arena and KV cache."""

    weights: int
    arena: int
    cache: int


@dataclasses.dataclass(frozen=True)
class Convention:
    """How a caller's arguments, which may be nested, become a plan's flat ones."""

    # For each of the caller's arguments: its tree, and which of its leaves the plan takes.
    trees: Sequence[Any]
    kept: Sequence[Sequence[int]]
    weights: Sequence[int]
    result_tree: Any = None

    def flatten(self, values: Sequence[Any], *, weights: bool) -> list[Any]:
        indices = [i for i in range(len(self.trees)) if (i in self.weights) == weights]
        if len(values) != len(indices):
            role = "weights" if weights else "inputs beside its weights"
            raise _core.Error(f"the plan takes {len(indices)} {role}, but got {len(values)}")
        flat = []
        for index, value in zip(indices, values, strict=True):
            leaves = (
                [value] if self.trees[index] is None else self.trees[index].flatten_up_to(value)
            )
            flat += [leaves[leaf] for leaf in self.kept[index]]
        return flat

    def unflatten(self, results: list[NDArray[Any]]) -> Any:
        if self.result_tree is not None:
            return self.result_tree.unflatten(results)
        return results[0] if len(results) == 1 else tuple(results)


class Plan:
    """A compiled function. Call it with all of its arguments, or `load` its weights once."""

    @property
    def _handle(self) -> _core.Plan:
        raise NotImplementedError

    @functools.cached_property
    def _convention(self) -> Convention:
        marks = self._handle.are_weights()
        return Convention(
            [None] * len(marks), [[0]] * len(marks), [i for i, mark in enumerate(marks) if mark]
        )

    @functools.cached_property
    def _session(self) -> Session:
        return self.load()

    @property
    def arguments(self) -> list[TensorSpec]:
        return [TensorSpec.read(*spec) for spec in self._handle.arguments()]

    @property
    def results(self) -> list[TensorSpec]:
        return [TensorSpec.read(*spec) for spec in self._handle.results()]

    @property
    def max_context(self) -> int:
        """The tokens that a language model's context holds; 0 for any other plan."""
        return self._handle.max_context()

    @property
    def memory_use(self) -> MemoryUse:
        return MemoryUse(*self._handle.memory_use())

    def load(
        self,
        *weights: Any,
        threads: int = 0,
        kernels: str = "",
        checkpoint: str | os.PathLike[str] = "",
    ) -> Session:
        """Packs the weight arguments and the checkpoint. 0 threads is one for each core."""
        return Session(self, weights, threads, kernels, os.fspath(checkpoint))

    def __call__(self, *arguments: Any) -> Any:
        """Weight arguments are packed anew, and a language model starts a new sequence."""
        fixed = self._convention.weights
        if len(arguments) != len(self._convention.trees):
            raise _core.Error(
                f"the plan takes {len(self._convention.trees)} arguments, but got {len(arguments)}"
            )
        session = self.load(*(arguments[i] for i in sorted(fixed))) if fixed else self._session
        session.rewind()
        return session(*(value for i, value in enumerate(arguments) if i not in fixed))


class _OpenedPlan(Plan):
    def __init__(self, handle: _core.Plan) -> None:
        self._opened = handle

    @property
    def _handle(self) -> _core.Plan:
        return self._opened


def open_plan(path: str | os.PathLike[str]) -> Plan:
    """Opens what `sl-compile` or `save` wrote. Trust a plan as you would a shared library."""
    return _OpenedPlan(_core.Plan.open(os.fspath(path)))


class Session:
    """A plan with its weights packed, and the memory for one call at a time."""

    def __init__(
        self, plan: Plan, weights: Sequence[Any], threads: int, kernels: str, checkpoint: str
    ) -> None:
        self._convention, self._results = plan._convention, plan.results
        marked = list(enumerate(zip(plan.arguments, plan._handle.are_weights(), strict=True)))
        self._specs = {
            role: [(f"argument {i}", spec) for i, (spec, mark) in marked if mark == role]
            for role in (False, True)
        }
        self._handle = _core.Session(
            plan._handle, self._describe(weights, weights=True), threads, kernels, checkpoint
        )

    def _describe(self, values: Sequence[Any], *, weights: bool) -> list[Any]:
        pairs = zip(
            self._specs[weights], self._convention.flatten(values, weights=weights), strict=True
        )
        return [spec.describe(spec.convert(value, name)) for (name, spec), value in pairs]

    def __call__(self, *inputs: Any) -> Any:
        """Takes the arguments that are not weights. A language model continues its sequence."""
        tensors = self._describe(inputs, weights=False)
        extent = 0
        for (_, spec), (_, shape, _) in zip(self._specs[False], tensors, strict=True):
            if None in spec.shape and len(shape) == len(spec.shape):
                extent = shape[spec.shape.index(None)]
        results = [spec.allocate(extent) for spec in self._results]
        self._handle.run(
            tensors,
            [spec.describe(array) for spec, array in zip(self._results, results, strict=True)],
        )
        return self._convention.unflatten(results)

    def feed(self, *inputs: Any) -> None:
        """Adds tokens to a language model's sequence, and computes no logits for them."""
        self._handle.run(self._describe(inputs, weights=False), None)

    def rewind(self, position: int = 0) -> None:
        """Forgets the tokens from `position` on."""
        self._handle.rewind(position)

    @property
    def position(self) -> int:
        return self._handle.position()

    @property
    def kernels(self) -> str:
        return self._handle.kernels()
