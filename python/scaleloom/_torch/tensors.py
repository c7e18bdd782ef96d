"""Between PyTorch's tensors and NumPy's arrays, with no copy."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from scaleloom._arrays import TensorSpec
from scaleloom._torch.ir import Unsupported

_ELEMENTS = {
    torch.bool: "i1",
    **{getattr(torch, f"int{bits}"): f"i{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(torch, f"uint{bits}"): f"ui{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(torch, f"float{bits}"): f"f{bits}" for bits in (16, 32, 64)},
    torch.bfloat16: "bf16",
    torch.float8_e4m3fn: "f8E4M3FN",
    torch.float8_e4m3fnuz: "f8E4M3FNUZ",
    torch.float8_e5m2: "f8E5M2",
    torch.float8_e5m2fnuz: "f8E5M2FNUZ",
    torch.float8_e8m0fnu: "f8E8M0FNU",
    # Pairs of FP4 stay bytes until a dot reads them.
    torch.float4_e2m1fn_x2: "ui8",
}
_NUMPY_TYPES = {dtype: TensorSpec(element, ()).dtype for dtype, element in _ELEMENTS.items()}


def get_element(dtype: torch.dtype) -> str:
    if dtype not in _ELEMENTS:
        raise Unsupported(f"on {dtype}")
    return _ELEMENTS[dtype]


def view_memory(address: int, size: int) -> NDArray[np.uint8]:
    return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)), np.uint8)


def to_array(tensor: torch.Tensor) -> NDArray[Any]:
    """A view of a contiguous tensor, which the caller keeps alive.

    `Tensor.numpy` and DLPack would clear the copy-on-write mark that `watch` relies on, and the
    first also makes the tensor's storage permanently unresizable.
    """
    memory = view_memory(tensor.const_data_ptr(), tensor.nbytes)
    return memory.view(_NUMPY_TYPES[tensor.dtype]).reshape(tensor.shape)


def to_tensor(array: NDArray[Any], dtype: torch.dtype) -> torch.Tensor:
    return torch.from_numpy(array.view(f"u{array.itemsize}")).view(dtype)
