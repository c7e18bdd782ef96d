"""From a lowered JAX function, IR text or a checkpoint to a plan."""

from __future__ import annotations

import functools
import importlib.util
import itertools
import json
import os
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

from scaleloom import _core
from scaleloom._convention import Convention
from scaleloom._device import Device, open_device
from scaleloom._jax_extents import state_extents
from scaleloom._jax_platforms import fix_platform
from scaleloom._jax_values import find_key_types
from scaleloom._plan import Plan
from scaleloom._plan_cache import CacheEntry
from scaleloom._ranks import choose_own_device
from scaleloom._stamps import CheckpointStamp, stamp_checkpoint, stamp_file

if TYPE_CHECKING:
    from scaleloom._compiler import Compilation
else:
    Compilation = Any


@functools.cache
def _stamp_compiler() -> object:
    """Stamps the compiler only once: an upgrade replaces its file, but not the loaded code."""
    spec = importlib.util.find_spec("scaleloom._compiler")
    if not spec:
        raise _core.Error(
            "scaleloom-runtime only runs plans; to compile, install scaleloom in its place"
        )
    return stamp_file(spec.origin)


def import_compiler() -> ModuleType:
    """Imports the compiler on first use, since it loads LLVM, which running does not need."""
    _stamp_compiler()
    return importlib.import_module("scaleloom._compiler")


def _warn_of(diagnostics: str, stacklevel: int) -> None:
    if diagnostics:
        # Each layer of a model repeats the remarks of the first.
        text = "".join(dict.fromkeys(diagnostics.splitlines(keepends=True)))
        warnings.warn(re.sub("^warning: ", "", text, flags=re.M), stacklevel=stacklevel)


class CompiledPlan(Plan):
    """A plan that also has its compiler's report, and can be saved."""

    def __init__(
        self,
        compilation: Compilation,
        inputs: list[str],
        convention: Convention | None,
        device: str | Device = "",
    ) -> None:
        super().__init__(device)
        self._compilation, self._inputs = compilation, inputs + compilation.weight_files()
        self._warn()
        if convention is not None:
            self._convention = convention

    def _warn(self) -> None:
        _warn_of(self._compilation.take_diagnostics(), stacklevel=5)

    @functools.cached_property
    def _emitted(self) -> _core.Plan:
        # With no folder, the plan records an absolute checkpoint path, which survives a chdir.
        return _core.Plan.parse(self._compilation.emit(""))

    @property
    def _handle(self) -> _core.Plan:
        return self._emitted

    @property
    def report(self) -> dict[str, Any]:
        """The kernels, scale relayouts and launches, as `sl-compile --report` writes them."""
        return dict(json.loads(self._compilation.report()))

    def explain(self) -> str:
        return self._compilation.explain()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a plan that takes flat arguments, and finds its checkpoint by a relative path."""
        data = self._compilation.emit(os.path.dirname(os.path.abspath(path)))
        self._warn()
        _core.write_file(os.fspath(path), data, self._inputs)


class _CachedPlan(CompiledPlan):
    """A plan from the plan cache. On a hit, the compiler runs only for a report or `save`."""

    def __init__(
        self,
        entry: CacheEntry,
        stamp: CheckpointStamp | None,
        run_compiler: Callable[[], Compilation],
        inputs: list[str],
        device: str | Device,
    ) -> None:
        Plan.__init__(self, device)
        self._unused_stamp = stamp
        self._run_compiler, self._sources = run_compiler, inputs
        self._diagnostics = ""
        if kept := entry.read():
            self._emitted, self._diagnostics = kept
        else:
            data = self._compilation.emit("")
            self._emitted = _core.Plan.parse(data)
            # A warning from `emit` may have a temporary cause, such as a failed ptxas, so such a
            # plan is not cached.
            if late := self._compilation.take_diagnostics():
                self._diagnostics = f"{self._diagnostics}\n{late}".strip()
            else:
                entry.write(data, self._diagnostics)
        _warn_of(self._diagnostics, stacklevel=4)

    @functools.cached_property
    def _compilation(self) -> Compilation:  # type: ignore[override]
        compilation = self._run_compiler()
        self._diagnostics = compilation.take_diagnostics()
        return compilation

    @functools.cached_property
    def _inputs(self) -> list[str]:  # type: ignore[override]
        return self._sources + self._compilation.weight_files()


def _read_jax(source: Any, weight_args: Sequence[int]) -> tuple[str, Convention, list[int]]:
    """The IR, the convention, and the weights' numbers among the IR's arguments."""
    positional, keywords = source.in_tree.children()
    if keywords.num_leaves:
        raise _core.Error("keyword arguments are not supported; lower with positional ones")
    trees = positional.children()
    for index in weight_args:
        if not 0 <= index < len(trees):
            raise _core.Error(
                f"weight_args names argument {index}, but the function has {len(trees)}"
            )
    # JAX leaves the arguments that a function does not use out of its IR.
    if hasattr(source, "mlir_module"):
        text, used = fix_platform(source), source.module_kept_var_idx
    else:
        options = getattr(getattr(source, "_lowering", None), "compile_args", {})
        text, used = source.as_text(), options.get("kept_var_idx", range(positional.num_leaves))
        text = state_extents(source, text, sorted(used))
    starts = itertools.accumulate((tree.num_leaves for tree in trees), initial=0)
    kept = [
        [leaf for leaf in range(tree.num_leaves) if start + leaf in used]
        for tree, start in zip(trees, starts, strict=False)
    ]
    owners = [index for index, leaves in enumerate(kept) for _ in leaves]
    flat_weights = [flat for flat, owner in enumerate(owners) if owner in weight_args]
    weights, keys = sorted(set(weight_args)), find_key_types(source)
    return text, Convention(trees, kept, weights, source.out_tree, keys), flat_weights


def choose_target(target: str, device: str | Device) -> str:
    if target == "host" and device not in ("", "cpu"):
        return (open_device(device) if isinstance(device, str) else device).target
    return target


def compile(
    source: Any,
    *,
    target: str = "host",
    backend: str = "",
    kernel: str = "",
    activations: str = "",
    weight_args: Sequence[int] = (),
    weights: str | os.PathLike[str] = "",
    scale_layout: str = "",
    nibble_order: str = "",
    max_m: int = 0,
    bounds: Mapping[str, int] | None = None,
    max_context: int = 0,
    kv_cache: str = "",
    max_sequences: int = 0,
    cache_tokens: int = 0,
    tp: int = 0,
    tuning: str | os.PathLike[str] = "",
    device: str | Device = "",
    plan_cache: bool = False,
) -> CompiledPlan:
    """Compiles `jax.jit(f).lower(...)`, a `jax.export` or `torch.export`, IR text, or a path.

    The path is that of IR or of a model. Each option is as in `sl-compile`. For JAX and PyTorch,
    `weight_args` numbers the function's own arguments, each of which may be a tree of arrays.
    `device` is where the plan is loaded, and `target` defaults to its chip. With `plan_cache`, a
    checkpoint's plan is kept for later processes.
    """
    if tp > 1 and isinstance(device, str):
        target = choose_target(target, choose_own_device(device))
    target = choose_target(target, device)
    if hasattr(source, "graph_signature"):
        from scaleloom._torch.exported import ExportedPlan

        if tp > 1:
            raise _core.Error("tp shares out a language model, and not an exported program")
        if bounds:
            raise _core.Error("an exported program states its bounds by Dim(name, max=...)")
        options = {"target": target, "backend": backend, "kernel": kernel, "device": device}
        others = {"activations": activations, "max_m": max_m, "tuning": tuning}
        return ExportedPlan(source, weight_args, options | others)
    convention, inputs = None, []
    if hasattr(source, "in_tree"):
        source, convention, weight_args = _read_jax(source, weight_args)
    elif not isinstance(source, (str, os.PathLike)):
        raise TypeError(
            f"cannot compile a {type(source).__name__}; pass jax.jit(f).lower(*arguments) "
            "or torch.export.export(module, arguments)"
        )
    is_text = (
        isinstance(source, str)
        and "func" in source
        and "{" in source
        and not os.path.exists(source)
    )
    if not is_text:
        source = os.path.abspath(source)
        inputs.append(source)
    if tuning:
        inputs.append(os.path.abspath(tuning))
    arguments = (
        source,
        is_text,
        target,
        backend,
        kernel,
        activations,
        list(weight_args),
        os.path.abspath(weights) if weights else "",
        scale_layout,
        nibble_order,
        max_m,
        max_context,
        kv_cache,
        inputs[-1] if tuning and plan_cache else os.fspath(tuning),
        [f"{name}={bound}" for name, bound in (bounds or {}).items()],
        max_sequences,
        cache_tokens,
        tp,
    )

    stamp = stamp_checkpoint(source) if plan_cache and not is_text and not weights else None
    entry = stamp and CacheEntry.locate(source, (stamp, arguments, _stamp_compiler()), inputs[1:])

    def run_compiler() -> Compilation:
        compilation: Compilation = import_compiler().Compilation(*arguments)
        if entry and stamp_checkpoint(source) != stamp:
            raise _core.Error(f"'{source}' has changed since this plan was made; compile it again")
        return compilation

    if entry:
        return _CachedPlan(entry, stamp, run_compiler, inputs, device)
    return CompiledPlan(run_compiler(), inputs, convention, device)
