"""Plans, and sessions that run them."""

from __future__ import annotations

import collections
import copy
import functools
import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scaleloom import _core
from scaleloom._arrays import TensorSpec
from scaleloom._convention import Convention
from scaleloom._cudnn import offer_installed_cudnn, warn_of_backup
from scaleloom._device import Device, DeviceArray, choose_device, is_on_gpu
from scaleloom._gpu_calls import GpuCalls
from scaleloom._jax_values import has_tracer
from scaleloom._ranks import choose_own_device
from scaleloom._stamps import CheckpointStamp, stamp_checkpoint

if TYPE_CHECKING:
    from scaleloom._jax_call import Callee

_TOKENS = TensorSpec("i32", (None,))
# In the order of SlLogits.
_LOGITS = ("none", "last", "all")


class MemoryUse(NamedTuple):
    """In bytes: the packed weights, and each session's arena and KV cache."""

    weights: int
    arena: int
    cache: int


class Plan:
    """A compiled function. Call it with all of its arguments, or `load` its weights once."""

    def __init__(self, device: str | Device = "") -> None:
        self._device = device
        self._loading = threading.Lock()
        # Weights stay packed while a session has them.
        self._models = weakref.WeakValueDictionary[tuple[object, ...], _core.Model]()
        # The latest stamp of each checkpoint that has been loaded, by its real path.
        self._stamps: dict[str, CheckpointStamp | None] = {}
        # The stamp of the plan's own checkpoint, if `compile` took one and no load has used it.
        self._unused_stamp: CheckpointStamp | None = None
        # Sessions that `__call__` has finished with, and will use again.
        self._idle = collections.deque[Session]()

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

    @functools.cached_property
    def _callee(self) -> Callee:
        """What JAX calls when the weights are tracers too."""
        from scaleloom._jax_call import Callee  # It imports JAX.

        device = self._choose_device(self._device)
        offer_installed_cudnn()
        return Callee(self._handle, None, _core.Pool(0), device)

    def _pack(
        self,
        weights: Sequence[Any],
        pool: _core.Pool,
        kernels: str,
        checkpoint: str,
        device: Device | None,
    ) -> _core.Model:
        """Packs the weights, or finds those that a live session has packed from the same files."""
        gpu = device._handle if device else None
        if weights:
            return _core.Model(self._handle, weights, pool, kernels, checkpoint, gpu)
        with self._loading:
            path = checkpoint or self._handle.weights_path()
            real_path = path and os.path.realpath(path)
            stamp = None
            if not checkpoint:
                stamp, self._unused_stamp = self._unused_stamp, None
            if stamp and stamp.is_current():
                self._stamps[real_path] = stamp
            # If the files have been deleted, the old stamp stays, and finds the loaded weights.
            elif real_path not in self._stamps or os.path.exists(path):
                self._stamps[real_path] = stamp_checkpoint(path)
            key = (kernels, real_path, self._stamps[real_path], device and device._place)
            if (model := self._models.get(key)) is None:
                model = _core.Model(self._handle, [], pool, kernels, checkpoint, gpu)
                self._models[key] = model
            return model

    @property
    def arguments(self) -> list[TensorSpec]:
        return [TensorSpec.read(*spec) for spec in self._handle.arguments()]

    @property
    def results(self) -> list[TensorSpec]:
        return [TensorSpec.read(*spec) for spec in self._handle.results()]

    @property
    def bounds(self) -> dict[str, int]:
        """The bound of each named extent. Empty if every `None` in its shapes is the same size."""
        return dict(self._handle.bounds())

    @property
    def max_context(self) -> int:
        """The tokens that a language model's context holds; 0 for any other plan."""
        return self._handle.max_context()

    @property
    def max_sequences(self) -> int:
        """How many sequences a session can `advance`; 0 if compiled without `max_sequences`."""
        return self._handle.max_sequences()

    @property
    def ranks(self) -> int:
        """How many processes run it together, under `mpirun`."""
        return self._handle.ranks()

    def _choose_device(self, given: str | Device) -> Device | None:
        kind = self._handle.device_kind()
        if self.ranks > 1 and isinstance(given, str):
            given = choose_own_device(given or kind)
        return choose_device(given, kind, self._handle.targets()[0])

    @property
    def memory_use(self) -> MemoryUse:
        return MemoryUse(*self._handle.memory_use())

    def load(
        self,
        *weights: Any,
        threads: int = 0,
        kernels: str = "",
        checkpoint: str | os.PathLike[str] = "",
        device: str | Device = "",
    ) -> Session:
        """Packs the weight arguments and the checkpoint. 0 threads is one for each core.

        With no weight arguments, sessions on the same checkpoint and kernels share its weights.
        `device` is as for `sl-run`. By default it is the plan's, or else the first of its kind.
        """
        return Session(self, weights, threads, kernels, os.fspath(checkpoint), device)

    def __call__(self, *arguments: Any) -> Any:
        """Weight arguments are packed anew, and a language model starts a new sequence."""
        fixed = self._convention.weights
        if len(arguments) != len(self._convention.trees):
            raise _core.Error(
                f"the plan takes {len(self._convention.trees)} arguments, but got {len(arguments)}"
            )
        inputs = [value for i, value in enumerate(arguments) if i not in fixed]
        weights = [arguments[i] for i in sorted(fixed)]
        flat_inputs = self._convention.flatten(inputs, weights=False)
        flat_weights = self._convention.flatten(weights, weights=True)
        if has_tracer(flat_weights):
            marks = self._handle.are_weights()
            values = [(flat_weights if is_weight else flat_inputs).pop(0) for is_weight in marks]
            return self._convention.unflatten(self._callee(values))
        if has_tracer(flat_inputs):
            session = self.load(*weights) if fixed else self._session
            return self._convention.unflatten(session._callee(flat_inputs))
        if fixed:
            return self.load(*weights)(*inputs)
        try:
            session = self._idle.pop()
        except IndexError:
            session = self._session.spawn()
        try:
            for sequence in range(self.max_sequences or 1):
                session.rewind(sequence=sequence)
            return session(*inputs)
        finally:
            self._idle.append(session)


class _OpenedPlan(Plan):
    def __init__(self, handle: _core.Plan, device: str | Device) -> None:
        super().__init__(device)
        self._opened = handle

    @property
    def _handle(self) -> _core.Plan:
        return self._opened


def open_plan(path: str | os.PathLike[str], *, device: str | Device = "") -> Plan:
    """Opens what `sl-compile` or `save` wrote. Trust a plan as you would a shared library."""
    return _OpenedPlan(_core.Plan.open(os.fspath(path)), device)


class Session:
    """A plan with its weights packed, and the memory for one call at a time."""

    def __init__(
        self,
        plan: Plan,
        weights: Sequence[Any],
        threads: int,
        kernels: str,
        checkpoint: str,
        device: str | Device = "",
    ) -> None:
        # None on the CPU.
        self.device = plan._choose_device(device or plan._device)
        self._plan, self._convention, self._results = plan._handle, plan._convention, plan.results
        marked = list(enumerate(zip(plan.arguments, plan._handle.are_weights(), strict=True)))
        # The names and specs of the weights under True, and of the other inputs under False.
        self._specs = {
            role: [(f"argument {i}", spec) for i, (spec, mark) in marked if mark == role]
            for role in (False, True)
        }
        offer_installed_cudnn()
        self._pool = _core.Pool(threads)
        tensors = self._describe(self._convention.flatten(weights, weights=True), weights=True)
        self._model = plan._pack(tensors, self._pool, kernels, checkpoint, self.device)
        self._context: _core.Session | None = None
        self._gpu_calls: GpuCalls | None = None
        self._creating = threading.Lock()
        warn_of_backup(self._model)

    @property
    def _handle(self) -> _core.Session:
        """Created on first use, since a session that only spawns needs no arena or KV cache."""
        with self._creating:
            if self._context is None:
                self._context = _core.Session(self._model, self._pool)
            return self._context

    @property
    def _gpu(self) -> GpuCalls:
        if self.device is None:
            raise _core.Error("a CPU plan has no stream")
        context = self._handle
        with self._creating:
            if self._gpu_calls is None:
                self._gpu_calls = GpuCalls(self._plan, context, self.device)
            return self._gpu_calls

    @functools.cached_property
    def _callee(self) -> Callee:
        """What JAX calls when an input is a tracer."""
        from scaleloom._jax_call import Callee  # It imports JAX.

        return Callee(self._plan, self._model, self._pool, self.device)

    def spawn(self) -> Session:
        """Another session on the same weights and threads, whose sequence is empty."""
        other = copy.copy(self)
        other._context, other._gpu_calls, other._creating = None, None, threading.Lock()
        return other

    def _describe(self, values: Sequence[Any], *, weights: bool) -> list[Any]:
        """Converts flat arguments to the tensors in host memory that the bindings take."""
        pairs = zip(self._specs[weights], values, strict=True)
        return [
            spec.describe(spec.convert(self._download(value, name), name))
            for (name, spec), value in pairs
        ]

    def _download(self, value: Any, name: str) -> Any:
        """Copies a GPU array to the host, where weights are packed and tokens are batched."""
        if self.device is None or not is_on_gpu(value):
            return value
        return DeviceArray.view(value, self.device, 0, name).numpy()

    def __call__(self, *inputs: Any, out: Any = None) -> Any:
        """Takes the arguments that are not weights. A language model continues its sequence.

        If an argument is on the GPU then so are the results, and the call only queues its work
        on `stream`. The same holds with `out`, which gives GPU arrays for the results.
        Inside `jax.jit` the call becomes a part of JAX's program.
        """
        values = self._convention.flatten(inputs, weights=False)
        if has_tracer(values):
            if self._plan.max_context():
                raise _core.Error(
                    "JAX cannot trace a language model's session, which keeps a sequence; "
                    "call the plan itself, which starts a new one"
                )
            if out is not None:
                raise _core.Error("out= cannot be used while JAX traces")
            return self._convention.unflatten(self._callee(values))
        if self.device is None:
            if out is not None:
                raise _core.Error("out= is for plans on a GPU")
            results = self._run_on_cpu(values)
        else:
            given = None if out is None else self._convention.flatten_results(out)
            if given is not None and len(given) != len(self._results):
                raise _core.Error(
                    f"the plan has {len(self._results)} results, but out= has {len(given)}"
                )
            results = self._gpu.run(self._specs[False], values, self._results, given)
        warn_of_backup(self._model)
        return self._convention.unflatten(results)

    def _run_on_cpu(self, values: Sequence[Any]) -> list[Any]:
        tensors = self._describe(values, weights=False)
        shapes = self._plan.result_shapes([tensor[:2] for tensor in tensors])
        results = [
            np.empty(shape, spec.dtype) for spec, shape in zip(self._results, shapes, strict=True)
        ]
        self._handle.run(
            tensors,
            [spec.describe(array) for spec, array in zip(self._results, results, strict=True)],
        )
        return results

    def feed(self, *inputs: Any) -> None:
        """Adds tokens to a language model's sequence, and computes no logits for them."""
        values = self._convention.flatten(inputs, weights=False)
        if self.device is None:
            self._handle.run(self._describe(values, weights=False), None)
        else:
            self._gpu.run(self._specs[False], values, None, None)
        warn_of_backup(self._model)

    def advance(
        self, tokens: Mapping[int, Any], logits: str | Mapping[int, str] = "last"
    ) -> dict[int, NDArray[Any]]:
        """Gives each named sequence its next tokens, in one pass over the weights.

        `logits` is "last" for a vector, "all" for a row for each token, or "none"; or one of
        those for each sequence. An error leaves every sequence as it was.
        """
        steps, places, rows = [], dict[int, int | slice](), 0
        for sequence, given in tokens.items():
            name = f"the tokens of sequence {sequence}"
            array = _TOKENS.convert(self._download(given, name), name)
            if array.ndim != 1:
                raise _core.Error(f"{name} have the shape {array.shape}, but must be a list")
            wanted = logits if isinstance(logits, str) else logits.get(sequence, "last")
            if wanted not in _LOGITS:
                raise _core.Error(f"logits= takes 'none', 'last' or 'all', not {wanted!r}")
            steps.append((sequence, array, _LOGITS.index(wanted)))
            if wanted != "none":
                places[sequence] = rows if wanted == "last" else slice(rows, rows + len(array))
                rows += 1 if wanted == "last" else len(array)
        spec = self._results[0]
        if self.device is None:
            result = spec.allocate(rows)
            self._handle.advance(steps, [spec.describe(result)])
        else:
            result = self._gpu.advance(steps, spec, rows)
        warn_of_backup(self._model)
        return {sequence: result[place] for sequence, place in places.items()}

    def fork(self, source: int, target: int) -> None:
        """Replaces the sequence `target` by a copy of `source`, which shares that one's pages."""
        self._handle.fork(source, target)

    def interrupt(self) -> None:
        """From another thread, stops a call that is in a loop. That call raises an Error."""
        self._handle.interrupt()

    def wait(self) -> None:
        """Waits for the queued calls, and raises if one met a token or an index out of range."""
        if self.device is not None:
            self._gpu.wait()

    @property
    def stream(self) -> int:
        """The handle of a CUDA or HIP stream; at first 0, the default one.

        A stream of PyTorch or CuPy may be assigned too. It then waits for the earlier calls.
        """
        return self._gpu.stream

    @stream.setter
    def stream(self, stream: Any) -> None:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
        if not isinstance(handle, int) or not 0 <= handle < 2**64:
            raise TypeError(f"{stream!r} is neither a stream nor the handle of one")
        self._gpu.set_stream(handle)

    def rewind(self, position: int = 0, *, sequence: int = 0) -> None:
        """Forgets the tokens from `position` on. With 0, the sequence gives back its pages."""
        if sequence == 0:
            self._handle.rewind(position)
        else:
            self._handle.rewind_sequence(sequence, position)

    @property
    def position(self) -> int:
        """The tokens that sequence 0 holds."""
        return self._handle.position()

    @property
    def positions(self) -> list[int]:
        """The tokens that each sequence holds."""
        count = self._plan.max_sequences()
        return list(map(self._handle.sequence_position, range(count))) or [self.position]

    @property
    def free_tokens(self) -> int:
        """How many tokens fit in the KV cache's free pages. It needs `max_sequences`."""
        return self._handle.free_tokens()

    @property
    def kernels(self) -> str:
        return self._model.kernels()
