"""The checkpoint that is quantized, and what any output of it does."""

from __future__ import annotations

import pathlib
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from scaleloom import _core
from scaleloom._quantize.gptq import Floats


class Source:
    """A checkpoint of floats. A stack of experts has the shape `[experts, N, K]`."""

    def __init__(
        self,
        path: pathlib.Path,
        format: str,
        include: Sequence[str],
        exclude: Sequence[str],
        column_multiple: int,
        untied: str,
        threads: int,
    ) -> None:
        self.path, self.format = path, format
        self.handle = _core.Quantization(
            str(path), format, "search", include, exclude, column_multiple, untied, threads
        )
        weights = self.handle.list()
        self.shapes = {name: shape for name, shape, _ in weights}
        self.chosen = [name for name, _, reason in weights if reason is None]
        self.kept = {name: reason for name, _, reason in weights if reason is not None}

    def read(self, name: str) -> Floats:
        values = np.empty(self.shapes[name], np.float32)
        self.handle.read(name, values)
        return values


class Output(Protocol):
    """Nothing has its final name before `commit`, and `close` removes whatever is not whole."""

    def begin(self, calibrated: set[str]) -> None: ...
    def write(self, name: str, rounded: _core.RoundedWeight, input_amax: float | None) -> None: ...
    def commit(self) -> None: ...
    def close(self) -> None: ...


class SafetensorsOutput:
    """Writes a folder or a safetensors file, in compressed-tensors' conventions."""

    def __init__(self, source: Source, path: pathlib.Path, quantizes_inputs: bool) -> None:
        self._source, self._path, self._quantizes_inputs = source, path, quantizes_inputs
        self._handle, self._has_input_scales = source.handle, source.format == "nvfp4"

    def begin(self, calibrated: set[str]) -> None:
        scaled = calibrated if self._has_input_scales else set()
        self._handle.begin(str(self._path), scaled, self._quantizes_inputs)

    def write(self, name: str, rounded: _core.RoundedWeight, input_amax: float | None) -> None:
        self._handle.write(name, rounded)
        if self._has_input_scales and input_amax is not None:
            self._handle.write_input_scale(name, input_amax)

    def commit(self) -> None:
        for name in self._source.kept:
            self._handle.write_dense(name)
        self._handle.commit()

    def close(self) -> None:
        self._handle.abandon()
