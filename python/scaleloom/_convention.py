"""Maps a caller's nested arguments and results to the flat ones of a plan."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from scaleloom import _core
from scaleloom._device import DeviceArray
from scaleloom._jax_values import unwrap_key, wrap_key


@dataclasses.dataclass(frozen=True)
class Convention:
    """How a caller's arguments, which may be nested, become a plan's flat ones."""

    # For each of the caller's arguments: its tree, and which of its leaves the plan takes.
    trees: Sequence[Any]
    kept: Sequence[Sequence[int]]
    # The numbers of the caller's arguments that are weights.
    weights: Sequence[int]
    result_tree: Any = None
    # The type of each flat result that is one of JAX's random keys.
    key_types: Mapping[int, Any] = dataclasses.field(default_factory=dict)

    def flatten(self, values: Sequence[Any], *, weights: bool) -> list[Any]:
        """The leaves that the plan takes. `values` is either the weights or the other inputs."""
        indices = [i for i in range(len(self.trees)) if (i in self.weights) == weights]
        if len(values) != len(indices):
            role = "weights" if weights else "inputs beside its weights"
            raise _core.Error(f"the plan takes {len(indices)} {role}, but got {len(values)}")
        flat = []
        for index, value in zip(indices, values, strict=True):
            leaves = (
                [value] if self.trees[index] is None else self.trees[index].flatten_up_to(value)
            )
            flat += [unwrap_key(leaves[leaf]) for leaf in self.kept[index]]
        return flat

    def unflatten(self, results: list[Any]) -> Any:
        for index, dtype in self.key_types.items():
            if not isinstance(results[index], DeviceArray):
                results[index] = wrap_key(results[index], dtype)
        if self.result_tree is not None:
            return self.result_tree.unflatten(results)
        return results[0] if len(results) == 1 else tuple(results)

    def flatten_results(self, value: Any) -> list[Any]:
        if self.result_tree is not None:
            return list(self.result_tree.flatten_up_to(value))
        return list(value) if isinstance(value, (list, tuple)) else [value]
