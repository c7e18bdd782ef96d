"""Custom ops that keep a quantized matrix as codes and scales through tracing.

`ops.quantized` translates each to `sl`. The bodies here define their meaning, and run only where a
graph falls back to PyTorch.
"""

from __future__ import annotations

import torch

MX_FORMATS = {
    torch.float4_e2m1fn_x2: "f4E2M1FN",
    torch.float8_e4m3fn: "f8E4M3FN",
    torch.float8_e5m2: "f8E5M2",
    "fp6_e2m3": "f6E2M3FN",
    "fp6_e3m2": "f6E3M2FN",
}
_MX_TYPES = {name: dtype for dtype, name in MX_FORMATS.items()}


@torch.library.custom_op("scaleloom::dequantize_floats", mutates_args=())
def dequantize_floats(
    codes: torch.Tensor,
    scales: torch.Tensor,
    global_scale: torch.Tensor | None,
    element: str,
    block: int,
    is_swizzled: bool,
    dtype: torch.dtype,
) -> torch.Tensor:
    """The values of an NVFP4 or MX matrix, from the tensors that torchao keeps."""
    from torchao.prototype.mx_formats import kernels, utils

    if element == "f4E2M1FN":
        values = kernels.f4_unpacked_to_f32(kernels.unpack_uint4(codes.contiguous()))
    elif element.startswith("f6"):
        values = getattr(kernels, f"f6_{element[2:6].lower()}_unpacked_to_f32")(codes)
    else:
        values = codes.float()
    rows, columns = values.shape
    if is_swizzled:
        scales = utils.from_blocked(scales.contiguous(), rows, columns // block)
    factors = scales.float() if global_scale is None else scales.float() * global_scale
    values = values.reshape(rows, -1, block) * factors.reshape(rows, -1, 1)
    return values.reshape(rows, columns).to(dtype)


@dequantize_floats.register_fake
def _(codes, scales, global_scale, element, block, is_swizzled, dtype):  # type: ignore[no-untyped-def]
    rows, columns = codes.shape
    return codes.new_empty(rows, columns * (2 if element == "f4E2M1FN" else 1), dtype=dtype)


@torch.library.custom_op("scaleloom::dequantize_integers", mutates_args=())
def dequantize_integers(
    codes: torch.Tensor,
    scales: torch.Tensor,
    zero_points: torch.Tensor | None,
    bits: int,
    dtype: torch.dtype,
) -> torch.Tensor:
    """`(codes - zero_points) * scales`, by blocks. The codes are int8 and fit `bits`."""
    rows, columns = scales.shape
    values = codes.reshape(rows, -1, columns, codes.shape[1] // columns).float()
    if zero_points is not None:
        values = values - zero_points[:, None, :, None]
    values = values * scales[:, None, :, None]
    return values.reshape(codes.shape).to(dtype)


@dequantize_integers.register_fake
def _(codes, scales, zero_points, bits, dtype):  # type: ignore[no-untyped-def]
    return codes.new_empty(codes.shape, dtype=dtype)


@torch.library.custom_op("scaleloom::round_to_nvfp4", mutates_args=())
def round_to_nvfp4(x: torch.Tensor, global_scale: torch.Tensor | None) -> torch.Tensor:
    """Codes times block scales, in f32. torchao applies the global scale after the dot."""
    from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize

    scales, codes = nvfp4_quantize(x.contiguous(), 16, global_scale)
    return dequantize_floats(codes, scales, None, "f4E2M1FN", 16, False, torch.float32)


@torch.library.custom_op("scaleloom::round_to_mx", mutates_args=())
def round_to_mx(x: torch.Tensor, element: str, block: int, rule: str) -> torch.Tensor:
    """The values of `x` in an MX format, in f32. The rule is `floor` or `round_up`."""
    from torchao.prototype.mx_formats.mx_tensor import ScaleCalculationMode, to_mx

    mode = ScaleCalculationMode.FLOOR if rule == "floor" else ScaleCalculationMode.RCEIL
    scales, codes = to_mx(x.contiguous(), _MX_TYPES[element], block, mode)
    return dequantize_floats(codes, scales, None, element, block, False, torch.float32)


for _op in (round_to_nvfp4, round_to_mx):
    _op.register_fake(lambda x, *_: x.new_empty(x.shape, dtype=torch.float32))
