"""Products with torchao's tensors, respelled so that tracing does not take them apart.

This covers only the tensors that torchao dequantizes by bit manipulation, or with scales by group.
Tracing turns the others, such as FP8 and int8 by row, into products that the compiler recognises.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from scaleloom._torch import custom_ops

_MX_RULES = {"FLOOR": "floor", "RCEIL": "round_up"}


def _dequantize_nvfp4(w: Any, dtype: torch.dtype, global_scale: Any) -> torch.Tensor:
    return custom_ops.dequantize_floats(
        w.qdata, w.scale, global_scale, "f4E2M1FN", w.block_size, w.is_swizzled_scales, dtype
    )


def _dequantize_mx(w: Any, dtype: torch.dtype) -> torch.Tensor:
    element = custom_ops.MX_FORMATS[w.elem_dtype]
    return custom_ops.dequantize_floats(
        w.qdata, w.scale, None, element, w.block_size, w.is_swizzled_scales, dtype
    )


def dequantize_affine(
    codes: torch.Tensor,
    block_size: Any,
    scales: torch.Tensor,
    zero_points: torch.Tensor | None,
    input_dtype: torch.dtype,
    quant_min: int | None = None,
    quant_max: int | None = None,
    output_dtype: torch.dtype = torch.float32,
) -> torch.Tensor:
    """Stands in for torchao's op of this name."""
    if codes.ndim != 2 or codes.dtype != torch.int8:
        arguments = codes, block_size, scales, zero_points, input_dtype, quant_min, quant_max
        return torch.ops.torchao.dequantize_affine(*arguments, output_dtype=output_dtype)
    shape = tuple(size // block for size, block in zip(codes.shape, block_size, strict=True))
    # A reshape would hide from the importer that the zero points are a weight.
    scales, zero_points = (
        x if x is None or x.shape == shape else x.reshape(shape) for x in (scales, zero_points)
    )
    is_narrow = quant_min is not None and quant_max is not None and -8 <= quant_min < quant_max < 8
    bits = 4 if is_narrow else 8
    return custom_ops.dequantize_integers(codes, scales, zero_points, bits, output_dtype)


def _dequantize(w: Any) -> torch.Tensor:
    kind = type(w).__name__
    if kind == "NVFP4Tensor":
        return _dequantize_nvfp4(w, w.dtype, w.per_tensor_scale)
    if kind == "MXTensor":
        return _dequantize_mx(w, w.dtype)
    most = 7 if str(getattr(w, "target_dtype", ""))[-1:] in tuple("1234") else 127
    parts = w.qdata, w.block_size, w.scale, w.zero_point
    return dequantize_affine(*parts, torch.int8, -most - 1, most, output_dtype=w.dtype)


def _multiply_nvfp4(x: Any, w: Any, bias: torch.Tensor | None) -> torch.Tensor:
    """As torchao's `_addmm_nvfp4_dispatch`, which scales and adds after it has rounded."""
    if type(x) is type(w):
        x_scale, rounded = x.per_tensor_scale, _dequantize_nvfp4(x, torch.float32, None)
    else:
        x_scale = w.act_per_tensor_scale
        if w.act_quant_kwargs.use_dynamic_per_tensor_scale:
            x_scale = x.abs().max().float() / (448.0 * 6.0)
        rounded = custom_ops.round_to_nvfp4(x, x_scale)
    result = functional.linear(rounded, _dequantize_nvfp4(w, torch.float32, None))
    factors = [factor for factor in (x_scale, w.per_tensor_scale) if factor is not None]
    if factors:
        factor = factors[0] * factors[1] if len(factors) == 2 else factors[0]
        result = result.to(x.dtype) * factor.to(x.dtype)
    return (result if bias is None else result + bias).to(x.dtype)


def _multiply_mx(x: Any, w: Any, bias: torch.Tensor | None) -> torch.Tensor:
    if type(x) is type(w):
        rounded = _dequantize_mx(x, torch.float32)
    else:
        to = w.act_quant_kwargs
        if rule := _MX_RULES.get(to.scaling_mode.name):
            element = custom_ops.MX_FORMATS[to.elem_dtype]
            rounded = custom_ops.round_to_mx(x, element, to.block_size, rule)
        else:
            quantized = w.to_mx(x.contiguous(), to.elem_dtype, to.block_size, to.scaling_mode)
            rounded = _dequantize_mx(quantized, torch.float32)
    result = functional.linear(rounded, _dequantize_mx(w, torch.float32))
    dtype = x.dtype if w.kernel_preference.name == "EMULATED" else torch.bfloat16
    return (result if bias is None else result + bias).to(dtype)


def _round_rows_to_int8(x: torch.Tensor) -> torch.Tensor:
    """torchao's asymmetric quantization of each token."""
    from torchao import quantization as ao

    block, limits = (1, x.shape[1]), (torch.int8, -128, 127)
    scales, zero_points = ao.choose_qparams_affine(
        x, ao.MappingType.ASYMMETRIC, block, *limits, zero_point_dtype=torch.int8
    )
    codes = ao.quantize_affine(x, block, scales, zero_points, *limits)
    return dequantize_affine(codes, block, scales, zero_points, *limits, x.dtype)


def _multiply(x: Any, w: Any, bias: torch.Tensor | None) -> torch.Tensor:
    """`x` is a matrix."""
    kind, has_activations = type(w).__name__, getattr(w, "act_quant_kwargs", None) is not None
    if kind == "NVFP4Tensor" and has_activations:
        return _multiply_nvfp4(x, w, bias)
    if kind == "MXTensor" and (has_activations or type(x) is type(w)):
        return _multiply_mx(x, w, bias)
    if type(x) is type(w):
        x = _dequantize(x)
    if getattr(w, "activation_quantization", None) is not None:
        x = _round_rows_to_int8(x)
    return functional.linear(x, _dequantize(w), bias)


class _FrozenLinear(torch.autograd.Function):
    """Dequantizes again for the backward pass, so that the forward one saves no floats."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, bias: Any, get_weight: Any) -> torch.Tensor:
        context.get_weight = get_weight
        return _multiply(x, get_weight(), bias)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[Any, Any, None]:
        values = _dequantize(context.get_weight()).to(gradient.dtype)
        return gradient @ values, gradient.sum(0) if context.needs_input_grad[1] else None, None


def _is_known(w: Any) -> bool:
    if not type(w).__module__.startswith("torchao.") or w.ndim != 2 or w.requires_grad:
        return False
    kind = type(w).__name__
    if kind == "Int8Tensor":
        return bool(w.act_quant_kwargs is None and w.block_size[1] < w.shape[1])
    if kind in ("NVFP4Tensor", "MXTensor"):
        return bool(w.qdata.is_contiguous())
    return kind == "IntxUnpackedToInt8Tensor"


def _apply(x: Any, w: Any, bias: torch.Tensor | None) -> torch.Tensor | None:
    is_plain = not hasattr(x, "qdata")
    if not _is_known(w) or not (is_plain or (type(x) is type(w) and _is_known(x))):
        return None
    if getattr(w, "act_pre_scale", None) is not None:
        x = x * w.act_pre_scale
    rows = x.reshape(-1, x.shape[-1]) if is_plain else x
    result = _FrozenLinear.apply(rows, bias, lambda: w) if is_plain else _multiply(x, w, bias)
    return result.reshape(*x.shape[:-1], w.shape[0])


def _transpose(w: Any) -> Any:
    """Only torchao's float formats multiply by a transposed weight."""
    return w.t() if type(w).__name__ in ("NVFP4Tensor", "MXTensor") and w.ndim == 2 else None


def _linear(input: Any, weight: Any, bias: Any = None) -> torch.Tensor | None:
    return _apply(input, weight, bias)


def _mm(a: Any, b: Any, **others: Any) -> torch.Tensor | None:
    return None if others else _apply(a, _transpose(b), None)


def _addmm(bias: Any, a: Any, b: Any, **others: Any) -> torch.Tensor | None:
    return None if others or bias.ndim != 1 else _apply(a, _transpose(b), bias)


_PRODUCTS: dict[str, Callable[..., Any]] = {
    "linear": _linear,
    "mm": _mm,
    "matmul": _mm,
    "addmm": _addmm,
}


def respell(target: Any) -> Callable[..., Any] | None:
    """What to trace in place of a graph's function, or of its method of the name `target`."""
    name = target if isinstance(target, str) else getattr(target, "__name__", "")
    name, namespace = name.removesuffix(".default"), getattr(target, "namespace", None)
    if name == "dequantize_affine" and namespace == "torchao":
        return dequantize_affine
    if name not in _PRODUCTS or namespace not in (None, "aten"):
        return None

    def product(*args: Any, **kwargs: Any) -> Any:
        if any(hasattr(x, "qdata") for x in (*args, *kwargs.values())):
            result = _PRODUCTS[name](*args, **kwargs)
            if result is not None:
                return result
        if isinstance(target, str):
            return getattr(args[0], target)(*args[1:], **kwargs)
        return target(*args, **kwargs)

    return product
