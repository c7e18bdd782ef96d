"""A plan inside a function that JAX traces, as a custom call of XLA's FFI.

Only a call with a tracer imports this module, so JAX stays optional.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from scaleloom import _core
from scaleloom._arrays import TensorSpec
from scaleloom._device import Device

_TARGET = "scaleloom_plan"
# JAX's name for each kind of GPU, in a lowering and in a registration.
_PLATFORMS = {"cuda": "cuda", "hip": "rocm"}
_registered: set[str] = set()
_registering = threading.Lock()


def _register(platform: str) -> None:
    with _registering:
        if platform in _registered:
            return
        # Start JAX's backends. Until then it defers registrations, and would later make them in
        # the wrong order: the handlers before their type.
        jax.devices()
        state, handlers = _core.list_xla_capsules(platform != "cpu")
        name = platform if platform == "cpu" else platform.upper()
        jax.ffi.register_ffi_type(_TARGET, state, name)  # type: ignore[arg-type]
        jax.ffi.register_ffi_target(_TARGET, handlers, name)
        _registered.add(platform)


def _count_bits(dtype: np.dtype[Any]) -> int:
    return 8 if dtype == np.bool_ else int(jax.dtypes.itemsize_bits(dtype))


def _to_bytes(array: jax.Array) -> jax.Array:
    """Widens elements narrower than a byte: XLA packs them, but a plan takes one in each byte."""
    if (bits := _count_bits(array.dtype)) >= 8:
        return array
    return lax.bitcast_convert_type(array, jnp.dtype(f"uint{bits}")).astype(np.uint8)


def _from_bytes(array: jax.Array, dtype: np.dtype[Any]) -> jax.Array:
    if (bits := _count_bits(dtype)) >= 8:
        return array
    return lax.bitcast_convert_type(array.astype(jnp.dtype(f"uint{bits}")), dtype)


def _convert(value: Any, spec: TensorSpec, name: str) -> jax.Array:
    if not isinstance(value, jax.Array):
        value = spec.convert(value, name)
    elif value.weak_type and jnp.result_type(value, spec.dtype) == spec.dtype:
        value = value.astype(spec.dtype)
    elif value.dtype != spec.dtype:
        raise _core.Error(f"{name} has the type {value.dtype}, but must have {spec.dtype}")
    return jnp.asarray(value)


class Callee:
    """A plan that JAX can call. With no `model`, each call takes the weights, and packs them."""

    def __init__(
        self, plan: _core.Plan, model: _core.Model | None, pool: _core.Pool, device: Device | None
    ) -> None:
        if not hasattr(_core, "XlaCallee"):
            raise _core.Error("this build cannot be called from JAX, as it had no jaxlib's headers")
        self._plan, self._device, self._is_loaded = plan, device, model is not None
        self._handle = _core.XlaCallee(plan, model, pool, device._handle if device else None)
        self._results = [TensorSpec.read(*spec) for spec in plan.results()]
        self._arguments = [
            (f"argument {index}", TensorSpec.read(*spec), is_weight)
            for index, (spec, is_weight) in enumerate(
                zip(plan.arguments(), plan.are_weights(), strict=True)
            )
            if model is None or not is_weight
        ]

    def __repr__(self) -> str:
        return f"<plan for {self._plan.targets()[0]}>"

    def __call__(self, values: Sequence[Any]) -> list[jax.Array]:
        """Takes the flat arguments, in the plan's order."""
        for spec in [spec for _, spec, _ in self._arguments] + self._results:
            if jax.dtypes.canonicalize_dtype(spec.dtype) != spec.dtype:
                raise _core.Error(f"the plan has a tensor of {spec.dtype}; set jax_enable_x64")
        arrays, inputs = [], []
        for (name, spec, is_weight), value in zip(self._arguments, values, strict=True):
            arrays.append(_convert(value, spec, name))
            if not is_weight:
                inputs.append((spec.element, arrays[-1].shape))
        shapes = tuple(map(tuple, self._plan.result_shapes(inputs)))
        return list(_call.bind(*arrays, callee=self, shapes=shapes))

    def describe_results(self, shapes: Sequence[tuple[int, ...]]) -> list[jax.core.ShapedArray]:
        pairs = zip(shapes, self._results, strict=True)
        return [jax.core.ShapedArray(shape, spec.dtype) for shape, spec in pairs]

    def _check_gpu(self, platform: str) -> Device:
        device = self._device
        if device is None or device.is_simulated or _PLATFORMS[device._handle.kind()] != platform:
            place = "the CPU" if device is None else device.name
            raise _core.Error(
                f"JAX compiles this function for {platform}, but the plan is on {place}; "
                "compile the plan for that GPU, or run the function on JAX's CPU"
            )
        if not self._is_loaded:
            raise _core.Error("on a GPU a plan's weights cannot be traced; call plan.load first")
        for spec in [spec for _, spec, _ in self._arguments] + self._results:
            if _count_bits(spec.dtype) < 8:
                raise _core.Error(f"on a GPU, JAX cannot pass {spec.dtype} to or from a plan")
        return device

    def call_handler(
        self, platform: str, shapes: Sequence[tuple[int, ...]], *arrays: jax.Array
    ) -> list[jax.Array]:
        attributes = {"key": np.int64(self._handle.key)}
        if platform != "cpu":
            attributes["device"] = np.int64(self._check_gpu(platform)._place[1])
        _register(platform)
        types = [
            jax.core.ShapedArray(shape, spec.dtype if _count_bits(spec.dtype) >= 8 else np.uint8)
            for shape, spec in zip(shapes, self._results, strict=True)
        ]
        outputs = jax.ffi.ffi_call(_TARGET, types)(*map(_to_bytes, arrays), **attributes)
        pairs = zip(outputs, self._results, strict=True)
        return [_from_bytes(output, spec.dtype) for output, spec in pairs]


# Our own primitive keeps the callee alive. A bare `ffi_call` would hold only its key, so the plan
# could be freed before XLA had compiled the function.
_call: Any = Primitive("scaleloom_call")
_call.multiple_results = True
_call.def_abstract_eval(lambda *_, callee, shapes: callee.describe_results(shapes))


def _run_alone(*arrays: jax.Array, **parameters: Any) -> Any:
    """The rule for eager evaluation, such as under a `vmap` with no `jit`."""
    with jax.disable_jit(False):
        return jax.jit(functools.partial(_call.bind, **parameters))(*arrays)


def _lower(platform: str, context: Any, *operands: Any, callee: Callee, shapes: Any) -> Any:
    context.module_context.add_keepalive(callee)
    function = functools.partial(callee.call_handler, platform, shapes)
    return mlir.lower_fun(function, multiple_results=True)(context, *operands)


def _batch(arrays: Sequence[jax.Array], axes: Sequence[int | None], **parameters: Any) -> Any:
    """The rule for `vmap`: one call for each item, since a plan's rows may depend on each other."""
    mapped = {
        i: jnp.moveaxis(arrays[i], axis, 0) for i, axis in enumerate(axes) if axis is not None
    }

    def call_once(item: dict[int, jax.Array]) -> Any:
        return _call.bind(*(item.get(i, array) for i, array in enumerate(arrays)), **parameters)

    results = lax.map(call_once, mapped)
    return results, [0] * len(results)


def _refuse_derivative(*_: Any, **__: Any) -> Any:
    raise _core.Error(
        "a plan has no derivative; compile the backward pass too, and use jax.custom_vjp"
    )


_call.def_impl(_run_alone)
batching.primitive_batchers[_call] = _batch
ad.primitive_jvps[_call] = _refuse_derivative
for _platform in "cpu", *_PLATFORMS.values():
    mlir.register_lowering(_call, functools.partial(_lower, _platform), platform=_platform)
