"""Recognises JAX's tracers and typed keys.

A caller that has one has already imported JAX, so this module never imports it.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any


def has_tracer(values: Iterable[Any]) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and any(isinstance(value, jax.core.Tracer) for value in values)


def _is_key(value: Any) -> bool:
    return str(getattr(getattr(value, "dtype", None), "name", "")).startswith("key<")


def unwrap_key(value: Any) -> Any:
    """The integers of a random key, which are what a plan takes. Other values are unchanged."""
    jax = sys.modules.get("jax")
    if jax is not None and isinstance(value, jax.Array) and _is_key(value):
        return jax.random.key_data(value)
    return value


def find_key_types(source: Any) -> dict[int, Any]:
    """The type of each result of a lowering or an export that is a key."""
    jax = sys.modules["jax"]
    results = source.out_avals if hasattr(source, "out_avals") else jax.tree.leaves(source.out_info)
    return {index: result.dtype for index, result in enumerate(results) if _is_key(result)}


def wrap_key(words: Any, dtype: Any) -> Any:
    return sys.modules["jax"].random.wrap_key_data(words, dtype=dtype)
