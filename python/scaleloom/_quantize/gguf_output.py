"""Writing quantized weights as ggml's blocks."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Sequence
from typing import Any

import gguf
import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from scaleloom import _core
from scaleloom._quantize.gguf_conversion import FromFolder, FromGguf
from scaleloom._quantize.outputs import Source

_TYPES = gguf.GGMLQuantizationType
# The columns that share a scale, and those of one of ggml's blocks.
_BLOCKS = {"q4_0": (32, 32), "q8_0": (32, 32), "mxfp4": (32, 32), "nvfp4": (16, 64)}
_FILE_TYPES = {"mxfp4": "MXFP4_MOE"}
# E2M1's largest value, times E4M3's.
_NVFP4_RANGE = 6 * 448


def _pack(format: str, rounded: _core.RoundedWeight, shape: Sequence[int]) -> NDArray[np.uint8]:
    """Each block has its scales and then its codes.

    Of the n 4-bit codes that share a scale, byte j holds codes j and j + n/2.
    """
    run, block = _BLOCKS[format]
    count, codes = rounded.codes.size // block, rounded.codes
    if format != "q8_0":
        halves = codes.reshape(-1, 2, run // 2)
        codes = halves[:, 0] | halves[:, 1] << np.uint8(4)
    blocks = np.hstack([rounded.scales.reshape(count, -1), codes.reshape(count, -1)])
    return blocks.reshape(*shape[:-1], -1)


class GgufOutput:
    def __init__(self, source: Source, path: pathlib.Path, text_path: pathlib.Path) -> None:
        if source.format not in _BLOCKS:
            raise _core.Error(f"GGUF has no {source.format}; use {', '.join(_BLOCKS)}")
        if path.exists() and any(
            os.path.exists(file) and path.samefile(file)
            for file in _core.list_checkpoint_files(str(source.path))
        ):
            raise _core.Error(f"the output '{path}' would overwrite an input")
        self._source, self._path = source, path
        self._partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
        is_gguf = source.path.is_file() and source.path.suffix != ".safetensors"
        self._model = FromGguf(source) if is_gguf else FromFolder(source, text_path)
        names = [self._model.rename(name) for name in source.chosen]
        if source.format == "nvfp4" and not all(name.startswith("blk.") for name in names):
            raise _core.Error(
                "llama.cpp reads no global scale of the output layer, which NVFP4 needs"
            )
        self._writer = gguf.GGUFWriter(self._partial, self._model.architecture, use_temp_file=True)

    def begin(self, calibrated: set[str]) -> None:
        self._partial.touch()
        self._model.describe(self._writer)
        kind = _FILE_TYPES.get(self._source.format, self._source.format.upper())
        self._writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{kind}"])
        self._writer.add_quantization_version(gguf.GGML_QUANT_VERSION)

    def _add(self, name: str, rows: NDArray[Any], kind: gguf.GGMLQuantizationType) -> None:
        ordered = np.ascontiguousarray(self._model.reorder(name, rows)).view(np.uint8)
        self._writer.add_tensor(self._model.rename(name), ordered, raw_dtype=kind)

    def write(self, name: str, rounded: _core.RoundedWeight, input_amax: float | None) -> None:
        format = self._source.format
        kind = gguf.GGMLQuantizationType[format.upper()]
        self._add(name, _pack(format, rounded, self._source.shapes[name]), kind)
        if format != "nvfp4":
            return
        layer = self._model.rename(name).removesuffix("weight")
        self._writer.add_tensor(f"{layer}scale", 1 / rounded.divisors)
        if input_amax:
            scales = np.full_like(rounded.divisors, input_amax / _NVFP4_RANGE)
            self._writer.add_tensor(f"{layer}input_scale", scales)

    def commit(self) -> None:
        for name in filter(self._model.rename, self._source.kept):
            values = self._source.read(name)
            # ggml needs vectors in f32. A matrix is stored in f16 or bf16 if that loses nothing.
            narrow = [(np.float16, _TYPES.F16), (ml_dtypes.bfloat16, _TYPES.BF16)]
            for dtype, kind in [*narrow * self._model.may_narrow(name), (np.float32, _TYPES.F32)]:
                with np.errstate(over="ignore"):
                    stored = values.astype(dtype, copy=False)
                if kind == _TYPES.F32 or (stored == values).all():
                    self._add(name, stored, kind)
                    break
        self._writer.write_header_to_file()
        self._writer.write_kv_data_to_file()
        self._writer.write_tensors_to_file()
        self._writer.close()
        self._partial.replace(self._path)

    def close(self) -> None:
        self._writer.close()
        self._partial.unlink(missing_ok=True)
