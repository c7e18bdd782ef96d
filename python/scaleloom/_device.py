"""GPUs, and arrays in their memory."""

from __future__ import annotations

import itertools
import json
import math
import re
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from scaleloom import _core
from scaleloom._arrays import TensorSpec, find_element, from_dlpack_type, to_dlpack_type

# DLPack's device types. A simulator is `kDLExtDev`, so that no library mistakes it for a GPU.
_CUDA, _ROCM, _EXTENSION, _CUDA_MANAGED = 2, 10, 12, 13
_NO_STREAM = -1


class Device:
    """A GPU or a simulated one, from `open_device`."""

    def __init__(self, handle: _core.Gpu, place: tuple[int, int]) -> None:
        # `_place` is DLPack's device type and number.
        self._handle, self._place = handle, place

    @property
    def name(self) -> str:
        return self._handle.name()

    @property
    def target(self) -> str:
        """What to compile for, such as `sm_90a`."""
        return self._handle.target()

    @property
    def is_simulated(self) -> bool:
        return self._place[0] == _EXTENSION

    @property
    def counters(self) -> list[dict[str, Any]]:
        """What the simulator of NVIDIA's chips has counted, as `sl-run --counters` prints it."""
        return list(json.loads(self._handle.counters()))

    def empty(self, shape: Sequence[int], dtype: DTypeLike) -> DeviceArray:
        return DeviceArray.allocate(self, find_element(np.dtype(dtype)), shape)

    def upload(self, value: Any) -> DeviceArray:
        """A copy of an array in host memory."""
        host = np.asarray(value)
        array = self.empty(host.shape, host.dtype)
        array.write(host)
        return array

    def __repr__(self) -> str:
        return f"<scaleloom.Device {self.name}, {self.target}>"


_opened = weakref.WeakValueDictionary[tuple[str, object], Device]()
_opening = threading.Lock()
_simulator_numbers = itertools.count()


def open_device(name: str, target: str = "") -> Device:
    """`cuda`, `hip`, `cuda:N` for GPU N, or `sim:TARGET`; `sim` simulates `target`.

    A name gives the same device for as long as that is in use.
    """
    kind, _, detail = name.partition(":")
    if not (kind == "sim" or re.fullmatch(r"(cuda|hip)(:[0-9]{1,9})?", name)):
        raise _core.Error(f"'{name}' is no GPU; use cuda, hip, cuda:N, sim or sim:TARGET")
    with _opening:
        if kind != "sim":
            index = int(detail or 0)
            if (device := _opened.get((kind, index))) is None:
                place = (_CUDA if kind == "cuda" else _ROCM, index)
                device = _opened[kind, index] = Device(_core.Gpu.open(kind, index), place)
            return device
        if (detail or target) in ("", "host"):
            raise _core.Error("the simulator needs a chip; give a target, or write sim:sm_90a")
        handle = _core.Gpu.simulate(detail or target)
        return _opened.setdefault(
            (kind, handle.target()), Device(handle, (_EXTENSION, next(_simulator_numbers)))
        )


def choose_device(given: str | Device, kind: str, target: str) -> Device | None:
    """The device on which to run a plan of this kind and target; None for the CPU."""
    name = given if isinstance(given, str) else given._handle.kind()
    family = (name or kind).partition(":")[0]
    if family != kind and (family != "sim" or kind == "cpu"):
        raise _core.Error(
            f"the device '{name}' cannot run a plan for {target}; use {kind}"
            + ("" if kind == "cpu" else " or sim")
        )
    if isinstance(given, Device):
        return given
    return None if (name or kind) == "cpu" else open_device(name or kind, target)


def is_on_gpu(value: Any) -> bool:
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack_device__"):
        return False
    return int(value.__dlpack_device__()[0]) in (_CUDA, _ROCM, _EXTENSION, _CUDA_MANAGED)


class DeviceArray:
    """A dense array on a GPU. Other libraries take it with their `from_dlpack`."""

    def __init__(
        self, device: Device, element: str, shape: Sequence[int], address: int, owner: object
    ) -> None:
        self.device, self.element, self.shape = device, element, tuple(shape)
        self.address, self._owner = address, owner
        # An event that is recorded after the call that writes the array.
        self._written: _core.Event | None = None

    @staticmethod
    def allocate(device: Device, element: str, shape: Sequence[int]) -> DeviceArray:
        count = math.prod(shape)
        if min(shape, default=0) < 0 or count >> 53:
            raise _core.Error(f"an array cannot have the shape {tuple(shape)}")
        memory = _core.Memory(device._handle, _core.count_device_bytes(element, count))
        return DeviceArray(device, element, shape, memory.address(), memory)

    @staticmethod
    def view(value: Any, device: Device, stream: int | None, name: str) -> DeviceArray:
        """Wraps `value` without a copy, and makes `stream` wait for whatever writes it."""
        kind, index = map(int, value.__dlpack_device__())
        if (_CUDA if kind == _CUDA_MANAGED else kind, index) != device._place:
            raise _core.Error(f"{name} is on another device than the session's, {device.name}")
        if isinstance(value, DeviceArray):
            if value._written and stream is not None:
                value._written.hold_back(stream)
            return value
        # For CUDA, DLPack calls the default stream 1.
        wanted = _NO_STREAM if stream is None else stream or int(device._place[0] == _CUDA)
        try:
            tensor = _core.ImportedTensor(value.__dlpack__(stream=wanted))
        except (BufferError, RuntimeError, TypeError) as error:
            raise _core.Error(f"{name} cannot be read through DLPack: {error}") from None
        dl_type, dl_shape, address, is_dense = tensor.describe()
        if not is_dense:
            raise _core.Error(f"{name} is strided, and on a GPU must be dense and row-major")
        return DeviceArray(device, *from_dlpack_type(dl_type, dl_shape, name), address, tensor)

    @property
    def dtype(self) -> np.dtype[Any]:
        return TensorSpec(self.element, ()).dtype

    def write(self, value: Any) -> None:
        """Copies from host memory, and waits. No queued call may still be using the array."""
        spec = TensorSpec(self.element, self.shape)
        host = spec.convert(value, "the value")
        if host.shape != self.shape:
            raise _core.Error(f"the value has the shape {host.shape}, but must have {self.shape}")
        self.device._handle.upload(self.element, spec.describe(host)[2], self.address)

    def numpy(self) -> NDArray[Any]:
        """A copy in host memory. It waits for the call that writes the array."""
        if self._written:
            self._written.wait()
        spec = TensorSpec(self.element, self.shape)
        host = spec.allocate(0)
        self.device._handle.download(self.element, spec.describe(host)[2], self.address)
        return host

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device._place

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        if self._written and stream != _NO_STREAM:
            self._written.hold_back(stream or 0)
        dl_type, shape = to_dlpack_type(self.element, self.shape)
        tensor = _core.export_tensor(dl_type, shape, self.address, self.device._place, self)
        return tensor.__dlpack__(**options)

    def __repr__(self) -> str:
        return f"<scaleloom.DeviceArray {self.dtype}{list(self.shape)} on {self.device.name}>"
