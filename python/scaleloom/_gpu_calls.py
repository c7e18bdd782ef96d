"""One session's calls on a GPU."""

from __future__ import annotations

import collections
import contextlib
import math
import threading
from collections.abc import Sequence
from typing import Any

from scaleloom import _core
from scaleloom._arrays import TensorSpec
from scaleloom._device import Device, DeviceArray, is_on_gpu

# The host waits once it is this many calls ahead of the GPU.
_MAX_QUEUED = 16


class GpuCalls:
    """Brings arguments to the device, and keeps them alive while it works on them."""

    def __init__(self, plan: _core.Plan, context: _core.Session, device: Device) -> None:
        self._plan, self._context, self._device = plan, context, device
        self._lock = threading.RLock()
        # For each call that may still be running: an event at its end, and the arrays it uses.
        self._queued = collections.deque[tuple[_core.Event, list[DeviceArray]]]()
        # Device buffers for tensors that are in host memory. They are reused, since calls can
        # share a GPU graph only if their addresses are the same.
        self._staging: dict[str, DeviceArray] = {}
        self.stream = 0

    def __del__(self) -> None:
        if self._queued:
            with contextlib.suppress(_core.Error):
                self._drain(0)

    def _drain(self, left: int) -> None:
        """Waits until at most `left` calls are queued."""
        while len(self._queued) > left:
            self._queued.popleft()[0].wait()

    def _is_capturing(self, stream: int) -> bool:
        return self._device._handle.is_capturing(stream)

    def set_stream(self, stream: int) -> None:
        with self._lock:
            # Calls on both streams use the same arena, so the new one must wait for the old.
            if not (self._is_capturing(stream) or self._is_capturing(self.stream)):
                self._mark([]).hold_back(stream)
            self._context.set_stream(stream)
            self.stream = stream

    def wait(self) -> None:
        with self._lock:
            self._context.wait()
            self._queued.clear()

    def _mark(self, arrays: list[DeviceArray]) -> _core.Event:
        """Records an event after the queued work, and keeps `arrays` alive until then."""
        event = _core.Event(self._device._handle)
        event.record(self.stream)
        self._queued.append((event, arrays))
        self._drain(_MAX_QUEUED)
        return event

    def _borrow(self, name: str, element: str, shape: Sequence[int]) -> DeviceArray:
        """An array in the staging buffer for `name`, which grows if it is too small."""
        size, buffer = _core.count_device_bytes(element, math.prod(shape)), self._staging.get(name)
        if buffer is None or buffer.shape[0] < size:
            buffer = self._staging[name] = DeviceArray.allocate(self._device, "ui8", [size])
        return DeviceArray(self._device, element, shape, buffer.address, buffer)

    def _view(self, value: Any, spec: TensorSpec, name: str, is_capturing: bool) -> DeviceArray:
        if not is_on_gpu(value):
            raise _core.Error(f"{name} must be in the GPU's memory")
        array = DeviceArray.view(value, self._device, None if is_capturing else self.stream, name)
        if array.dtype != spec.dtype:
            raise _core.Error(f"{name} has the type {array.dtype}, but must have {spec.dtype}")
        return array

    def _upload(self, value: Any, spec: TensorSpec, name: str) -> DeviceArray:
        host = spec.convert(value, name)
        # A queued call may still be reading the staging buffer.
        self._drain(0)
        array = self._borrow(name, spec.element, host.shape)
        array.write(host)
        return array

    def run(
        self,
        arguments: Sequence[tuple[str, TensorSpec]],
        values: Sequence[Any],
        results: Sequence[TensorSpec] | None,
        out: Sequence[Any] | None,
    ) -> list[Any]:
        """With `results` None, it only feeds tokens. It waits only if no tensor is on the GPU."""
        with self._lock:
            is_capturing = self._is_capturing(self.stream)
            if is_capturing and results and out is None:
                raise _core.Error("a call that is being captured cannot allocate; pass out=")
            inputs = [
                self._view(value, spec, name, is_capturing)
                if is_capturing or is_on_gpu(value)
                else self._upload(value, spec, name)
                for (name, spec), value in zip(arguments, values, strict=True)
            ]
            stays_on_gpu = out is not None or any(map(is_on_gpu, values))
            specs = [spec for _, spec in arguments]
            tensors = _list_tensors(specs, inputs)
            shapes = self._plan.result_shapes([tensor[:2] for tensor in tensors])
            outputs = []
            for index, spec in enumerate(results or ()):
                name, shape = f"result {index}", shapes[index]
                if out is not None:
                    outputs.append(self._view(out[index], spec, name, is_capturing))
                elif stays_on_gpu:
                    outputs.append(DeviceArray.allocate(self._device, spec.element, shape))
                else:
                    outputs.append(self._borrow(name, spec.element, shape))

            self._context.queue(
                tensors,
                None if results is None else _list_tensors(results, outputs),
            )
            if not stays_on_gpu:
                self.wait()
                return [array.numpy() for array in outputs]
            written = None if is_capturing else self._mark(inputs + outputs)
            for array in outputs:
                array._written = written
            return outputs if out is None else list(out)

    def advance(self, steps: Sequence[Any], spec: TensorSpec, rows: int) -> Any:
        """Runs the steps, waits for them, and returns the logits in host memory."""
        with self._lock:
            logits = self._borrow("result 0", spec.element, spec.get_shape(rows))
            self._context.queue_advance(steps, _list_tensors([spec], [logits]))
            self.wait()
            return logits.numpy()


def _list_tensors(
    specs: Sequence[TensorSpec], arrays: Sequence[DeviceArray]
) -> list[tuple[str, Sequence[int], int]]:
    return [
        (spec.element, array.shape, array.address)
        for spec, array in zip(specs, arrays, strict=True)
    ]
