"""Converts between a caller's arrays and the tensors of a plan's signature."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from scaleloom import _core

_TYPES: dict[str, Any] = {
    "i1": np.bool_,
    "i2": ml_dtypes.int2,
    "ui2": ml_dtypes.uint2,
    "i4": ml_dtypes.int4,
    "ui4": ml_dtypes.uint4,
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "ui5": np.uint8,
    "ui6": np.uint8,
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
    "f6E2M3FN": ml_dtypes.float6_e2m3fn,
    "f6E3M2FN": ml_dtypes.float6_e3m2fn,
    "f8E3M4": ml_dtypes.float8_e3m4,
    "f8E4M3": ml_dtypes.float8_e4m3,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E4M3B11FNUZ": ml_dtypes.float8_e4m3b11fnuz,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
    "bf16": ml_dtypes.bfloat16,
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
}
# The largest code of each type that NumPy lacks. These come as uint8, which could hold more.
_LARGEST = {"ui5": 31, "ui6": 63}
# Our element type for each of DLPack's type codes. `{}` stands for the number of bits.
_DLPACK_TYPES = {
    0: "i{}",
    1: "ui{}",
    2: "f{}",
    4: "bf{}",
    6: "i1",
    7: "f8E3M4",
    8: "f8E4M3",
    9: "f8E4M3B11FNUZ",
    10: "f8E4M3FN",
    11: "f8E4M3FNUZ",
    12: "f8E5M2",
    13: "f8E5M2FNUZ",
    14: "f8E8M0FNU",
}
_DLPACK_FP4 = 17


@dataclasses.dataclass(frozen=True)
class TensorSpec:
    """An argument or a result. `None` in its shape is a size that each call chooses."""

    element: str
    shape: tuple[int | None, ...]

    @staticmethod
    def read(element: str, shape: Sequence[int]) -> TensorSpec:
        return TensorSpec(element, tuple(None if size < 0 else size for size in shape))

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = np.dtype(_TYPES[self.element])
        return dtype

    def get_shape(self, extent: int) -> list[int]:
        """The shape, with `extent` for every dynamic size."""
        return [extent if size is None else size for size in self.shape]

    def allocate(self, extent: int) -> NDArray[Any]:
        return np.empty(self.get_shape(extent), self.dtype)

    def describe(self, array: NDArray[Any]) -> tuple[str, Sequence[int], NDArray[np.uint8]]:
        """`array` as the bindings take it: its element type, its shape and a view of its bytes."""
        return self.element, array.shape, array.reshape(-1).view(np.uint8)

    def convert(self, value: Any, name: str) -> NDArray[Any]:
        """`value` as a dense array of this type. `name` is what an error calls it.

        Python numbers are rounded to a float type, but an array never is. An array that is already
        dense, aligned and of this type is not copied.
        """
        if isinstance(value, (int, float, list, tuple, range)) and not isinstance(
            value, np.generic
        ):
            value = self._convert_numbers(value, name)
        array = value if isinstance(value, np.ndarray) else _import(value, name)
        if (
            array.dtype.kind in "iu"
            and np.issubdtype(self.dtype, np.integer)
            and array.itemsize > self.dtype.itemsize
        ):
            array = self._convert_numbers(array, name)
        if array.dtype.newbyteorder("=") != self.dtype and array.dtype != self.dtype:
            raise _core.Error(f"{name} has the type {array.dtype}, but must have {self.dtype}")
        if self.element in _LARGEST and (most := array.max(initial=0)) > _LARGEST[self.element]:
            raise _core.Error(f"{name} holds {most}, which is no {self.element} code")
        return np.require(array, self.dtype, ["C", "A"])

    def _convert_numbers(self, value: Any, name: str) -> NDArray[Any]:
        given = np.asarray(value)
        if "f" in self.element:
            if given.dtype.kind not in "biuf":
                raise _core.Error(f"{name} holds something other than real numbers")
            array = given.astype(self.dtype)
            # FP4 and FP6 have no NaN or infinity, and would turn them into ordinary numbers.
            is_changed = ~np.isfinite(given) & np.isfinite(array)
        else:
            # NumPy reads [2**63, 1] as floats, which would drop the low bits.
            if given.dtype.kind == "f" and self.dtype.itemsize == 8:
                given = np.asarray(value, object)
            try:
                with np.errstate(invalid="ignore"):
                    array = given.astype(self.dtype)
            except (OverflowError, TypeError, ValueError):
                raise _core.Error(f"{name} holds a value that does not fit {self.dtype}") from None
            is_changed = array != given
        if (changed := given[is_changed]).size:
            raise _core.Error(f"{name} holds {changed[0]}, which does not fit {self.dtype}")
        return array


def find_element(dtype: np.dtype[Any]) -> str:
    for element, known in _TYPES.items():
        if dtype == known:
            return element
    raise _core.Error(f"no tensor has the type {dtype}")


def from_dlpack_type(
    dl_type: tuple[int, int, int], shape: Sequence[int], name: str
) -> tuple[str, list[int]]:
    """The element and shape of a tensor on a GPU. PyTorch exports FP4 as pairs of lanes."""
    code, bits, lanes = dl_type
    element = "f4E2M1FN" if code == _DLPACK_FP4 else _DLPACK_TYPES.get(code, "").format(bits)
    if element not in _TYPES or (lanes != 1 and (bits, lanes) != (4, 2)):
        raise _core.Error(f"{name} has DLPack's type {code}, with {lanes} x {bits} bits")
    return element, [*shape[:-1], *(size * lanes for size in shape[-1:])]


def to_dlpack_type(element: str, shape: Sequence[int]) -> tuple[tuple[int, int, int], list[int]]:
    if element == "f4E2M1FN" and shape and shape[-1] % 2 == 0:
        return (_DLPACK_FP4, 4, 2), [*shape[:-1], shape[-1] // 2]
    dtype = TensorSpec(element, ()).dtype
    for code, pattern in _DLPACK_TYPES.items():
        if pattern.format(8 * dtype.itemsize) == find_element(dtype):
            return (code, 8 * dtype.itemsize, 1), list(shape)
    raise BufferError(f"DLPack cannot hold {dtype} in the shape {tuple(shape)}")


def _import(value: Any, name: str) -> NDArray[Any]:
    """Views another library's host array as a NumPy array."""
    if hasattr(value, "__dlpack__"):
        try:
            code, bits, shape, data = _core.view_dlpack(value)
            return data.view(TensorSpec(_DLPACK_TYPES[code].format(bits), ()).dtype).reshape(shape)
        except (KeyError, TypeError):
            pass  # DLPack lacks some types, which `__array__` may still be able to give.
    if not hasattr(value, "__array__"):
        raise _core.Error(f"{name} is a {type(value).__name__}, and not an array in host memory")
    return np.asarray(value)
