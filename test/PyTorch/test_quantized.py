"""torchao's tensors and `scaled_mm`, against eager mode or torchao's own dequantization."""

import doors
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional as F
from torch.testing._internal.common_quantized import to_blocked as to_amd_blocks
from torchao import quantization as ao
from torchao.prototype.mx_formats import NVFP4WeightOnlyConfig
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import MXTensor, QuantizeTensorToMXKwargs
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, QuantizeTensorToNVFP4Kwargs
from torchao.prototype.mx_formats.utils import to_blocked
from torchao.prototype.quantization.int4.int4_opaque_tensor import Int4OpaqueTensor
from torchao.quantization.quantize_.workflows import QuantizeTensorToFloat8Kwargs

E4M3, E2M1 = torch.float8_e4m3fn, torch.float4_e2m1fn_x2
N, K = 144, 160


def make_values(rows, dtype=torch.float32, columns=K):
    """Each block has another scale, so that a misplaced one shows."""
    spread = torch.rand(rows, columns // 16).mul(4).exp2().repeat_interleave(16, 1)
    return (torch.randn(rows, columns) * spread).to(dtype)


def by_config(config):
    def quantize(weight):
        layer = nn.Linear(K, N, bias=False)
        layer.weight = nn.Parameter(weight)
        ao.quantize_(layer, config)
        return layer.weight

    return quantize


def to_nvfp4(is_swizzled, has_global, activations=None):
    return lambda w: NVFP4Tensor.to_nvfp4(
        w,
        per_tensor_scale=w.abs().max().float() / 2688 if has_global else None,
        is_swizzled_scales=is_swizzled,
        act_quant_kwargs=activations,
    )


def to_mx(element, is_swizzled, mode):
    activations = QuantizeTensorToMXKwargs(element, scaling_mode=ScaleCalculationMode[mode])
    return lambda w: MXTensor.to_mx(
        w, element, act_quant_kwargs=activations, is_swizzled_scales=is_swizzled
    )


def to_fp8(granularity):
    activations = QuantizeTensorToFloat8Kwargs(granularity=granularity)
    settings = {"granularity": granularity, "mm_config": ao.Float8MMConfig()}
    return lambda w: ao.Float8Tensor.from_hp(w, act_quant_kwargs=activations, **settings)


GROUPS = ao.PerGroup(32)
ASYMMETRIC = {"mapping_type": ao.MappingType.ASYMMETRIC}
DYNAMIC = QuantizeTensorToNVFP4Kwargs(use_dynamic_per_tensor_scale=True, is_swizzled_scales=True)
WEIGHTS = {
    "nvfp4": by_config(NVFP4WeightOnlyConfig()),
    "nvfp4_row_major": to_nvfp4(False, False),
    "nvfp4_dynamic": to_nvfp4(True, True, DYNAMIC),
    "nvfp4_dynamic_no_global": to_nvfp4(False, False, QuantizeTensorToNVFP4Kwargs()),
    "mxfp8": to_mx(E4M3, True, "RCEIL"),
    "mxfp4": to_mx(E2M1, False, "FLOOR"),
    "mxfp4_even": to_mx(E2M1, True, "EVEN"),
    "mxfp6": to_mx("fp6_e3m2", False, "FLOOR"),
    "fp8": by_config(ao.Float8WeightOnlyConfig()),
    "fp8_dynamic_rows": to_fp8(ao.PerRow()),
    "fp8_dynamic_tensor": to_fp8(ao.PerTensor()),
    "int8": by_config(ao.Int8WeightOnlyConfig()),
    "int8_groups": by_config(ao.Int8WeightOnlyConfig(granularity=GROUPS)),
    "int8_dynamic": by_config(ao.Int8DynamicActivationInt8WeightConfig()),
    "int4": by_config(ao.IntxWeightOnlyConfig(torch.int4, GROUPS)),
    "int4_asymmetric": by_config(ao.IntxWeightOnlyConfig(torch.int4, GROUPS, **ASYMMETRIC)),
    "int4_opaque": lambda w: Int4OpaqueTensor.from_hp(w, [1, 32]),
    "int4_dynamic": by_config(ao.Int8DynamicActivationIntxWeightConfig(torch.int4, GROUPS)),
}


def make_layer(name, dtype):
    layer = nn.Linear(K, N, dtype=dtype)
    layer.weight = nn.Parameter(WEIGHTS[name](make_values(N, dtype) / 32), requires_grad=False)
    return layer


def run_eagerly(layer, x):
    """PyTorch has no product of two NVFP4 matrices on a CPU, so that one is spelled out."""
    w = layer.weight
    if not isinstance(w, NVFP4Tensor) or w.act_quant_kwargs is None:
        return layer(x)
    rounded = to_nvfp4(False, w.per_tensor_scale is not None)(x.view(-1, K))
    y = rounded.dequantize(torch.float32) @ w.dequantize(torch.float32).t() + layer.bias
    return y.view(*x.shape[:-1], N).to(x.dtype)


@pytest.mark.parametrize("name", WEIGHTS)
@pytest.mark.parametrize("door", ["compile", "export"])
def test_linear(name, door, caplog):
    # The doors take turns with the types.
    is_wide = (list(WEIGHTS).index(name) % 2 == 0) == (door == "compile")
    dtype = torch.float32 if is_wide else torch.bfloat16
    layer, x = make_layer(name, dtype), make_values(6, dtype).view(2, 3, K)
    if door == "compile":
        run, plans = doors.compile(layer)
    else:
        plans = [run := doors.export(layer, x)]
    doors.assert_near(run(x), run_eagerly(layer, x), 1e-5 if is_wide else 2**-6)
    assert len(doors.list_kernels(*plans)) == 1
    assert not [record for record in caplog.records if record.name == "scaleloom"]


@pytest.mark.parametrize("name", ["nvfp4", "nvfp4_dynamic", "mxfp8"])
def test_blackwell_has_no_relayout_per_call(name):
    layer, x = make_layer(name, torch.bfloat16), make_values(20, torch.bfloat16)
    shapes = ({0: Dim("m", max=64)},)
    plan = doors.export(layer, x, shapes=shapes, device="sim:sm_100a", backend="nvvm")
    assert doors.list_kernels(plan) and plan.report["scale_relayouts"]["per_call"] == 0
    doors.assert_near(plan(x), run_eagerly(layer, x), 0.02)


def test_int4_for_gpus():
    """Its kernels are in MSLK, which needs a GPU. So the tensor and the op are made by hand."""
    name = "mslk::bf16i4bf16_rowwise"
    torch.library.define(name, "(Tensor x, Tensor w, Tensor scales, Tensor offsets) -> Tensor")
    torch.library.register_fake(name, lambda x, w, *_: x.new_empty(len(x), len(w)))
    codes = torch.randint(-8, 8, (N, K), dtype=torch.int8)
    scales, offsets = torch.rand(2, K // 32, N).bfloat16()
    packed = codes[:, ::2] & 15 | codes[:, 1::2] << 4
    weight = ao.Int4Tensor(packed, scales, offsets, [1, 32], codes.shape)
    values = codes.float().view(N, -1, 32) * scales.t()[..., None] + offsets.t()[..., None]
    x = make_values(3, torch.bfloat16)
    layer = nn.Linear(K, N, bias=False)
    layer.weight = nn.Parameter(weight, requires_grad=False)
    doors.assert_near(
        doors.export(layer, x)(x), (x.float() @ values.view(N, K).t()).bfloat16(), 2**-7
    )


@pytest.mark.parametrize("name", ["nvfp4_dynamic", "int4_dynamic", "int8_dynamic"])
def test_dynamic_activations_of_any_number_of_rows(name):
    layer = make_layer(name, torch.float32)
    compiled, plans = doors.compile(layer, dynamic=True)
    for x in (make_values(5), make_values(9)):
        doors.assert_near(compiled(x), run_eagerly(layer, x), 1e-5)
    assert len(doors.list_kernels(*plans)) == 1


def test_zero_points_may_stop_being_zero():
    layer, x = make_layer("int4", torch.float32), make_values(3)
    compiled = doors.compile(layer)[0]
    for _ in range(2):
        doors.assert_near(compiled(x), layer(x), 1e-5)
        layer.weight.zero_point[5, 1] = 3


def test_gradients_pass_through_a_frozen_weight():
    layer, x = make_layer("nvfp4", torch.float32), make_values(3).requires_grad_()
    with torch.enable_grad():
        got, expected = (
            torch.autograd.grad(y.square().sum(), (x, layer.bias))
            for y in (
                doors.compile(layer)[0](x),
                F.linear(x, layer.weight.dequantize(), layer.bias),
            )
        )
    for pair in zip(got, expected, strict=True):
        doors.assert_near(*pair, 1e-5)


def test_a_part_that_stays_with_pytorch_reads_the_same_weights():
    layer, x = make_layer("nvfp4", torch.float32), make_values(3)
    compiled, plans = doors.compile(layer, kernel="int4")
    doors.assert_near(compiled(x), layer(x), 1e-5)
    assert not plans


def quantize_pair(element, rows):
    """Each side's codes and row-major scales, and their product."""
    sides = [
        NVFP4Tensor.to_nvfp4(x) if element == "nvfp4" else MXTensor.to_mx(x, element)
        for x in (make_values(rows), make_values(N))
    ]
    a, b = (x.qdata if element == E4M3 else x.qdata.view(E2M1) for x in sides)
    product = sides[0].dequantize().double() @ sides[1].dequantize().double().t()
    return (a, sides[0].scale, b, sides[1].scale), product.float()


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("element", ["nvfp4", E4M3])
def test_to_blocked_is_absorbed(element, is_dynamic):
    def function(a, a_scales, b, b_scales):
        scales = to_blocked(a_scales), to_blocked(b_scales)
        return torch._scaled_mm(a, b.t(), *scales, out_dtype=torch.float32)

    inputs, expected = quantize_pair(element, 130)
    rows = {0: Dim.DYNAMIC}
    shapes = (rows, rows, None, None) if is_dynamic else None
    plan = doors.export(function, *inputs, shapes=shapes, weight_args=[2, 3], max_m=300)
    doors.assert_near(plan.load(*inputs[2:])(*inputs[:2]), expected, 1e-5)
    assert doors.list_kernels(plan) and plan.report["scale_relayouts"]["per_call"] == 0


def pack_by_k(rows):
    def pack(scales):
        padding = (0, -scales.shape[1] % 4, 0, -scales.shape[0] % rows)
        padded = F.pad(scales.view(torch.uint8), padding, value=255)
        return padded.unflatten(1, (-1, 4)).transpose(0, 1).flatten().view(scales.dtype)

    return pack


@pytest.mark.parametrize(
    ("element", "swizzle", "pack"),
    [
        ("nvfp4", "SWIZZLE_32_4_4", to_blocked),
        (E2M1, "SWIZZLE_32_8", lambda scales: to_amd_blocks(scales, swizzle_32_8=True)),
        (E4M3, "NO_SWIZZLE", torch.clone),
        (E4M3, "SWIZZLE_MN_K4", pack_by_k(4)),
        (E4M3, "SWIZZLE_128", pack_by_k(1)),
    ],
)
def test_scaled_mm_with_swizzles(element, swizzle, pack):
    (a, a_scales, b, b_scales), expected = quantize_pair(element, 37)
    recipes, swizzles = [F.ScalingType.BlockWise1x32], [getattr(F.SwizzleType, swizzle)]
    scales, bias = [[pack(a_scales)], [pack(b_scales)]], torch.randn(N, dtype=torch.bfloat16)
    if element == "nvfp4":
        recipes = [F.ScalingType.BlockWise1x16, F.ScalingType.TensorWise]
        scales = [[*scales[0], torch.tensor([0.3])], [*scales[1], torch.tensor([0.02])]]
        swizzles, expected = [*swizzles, F.SwizzleType.NO_SWIZZLE], expected * 0.006

    def function(a, b, scales):
        settings = scales[0], recipes, scales[1], recipes, swizzles, swizzles
        return F.scaled_mm(a, b.t(), *settings, bias=bias)

    plan = doors.export(function, a, b, scales, weight_args=[1])
    doors.assert_near(plan(a, b, scales), (expected + bias).bfloat16(), 2**-7)
    assert doors.list_kernels(plan)


def test_scaled_mm_with_tiles_of_128():
    a, b = (make_values(rows, columns=256).to(E4M3) for rows in (16, 256))
    a_scales, b_scales = torch.rand(2, 16).t(), torch.rand(2, 2).t()

    def function(a, b, a_scales, b_scales):
        return torch._scaled_mm(a, b.t(), a_scales, b_scales, out_dtype=torch.float32)

    weight = b.float() * b_scales.t().repeat_interleave(128, 0).repeat_interleave(128, 1)
    expected = a.float() * a_scales.repeat_interleave(128, 1) @ weight.t()
    plan = doors.export(function, a, b, a_scales, b_scales, weight_args=[1, 3])
    doors.assert_near(plan(a, b, a_scales, b_scales), expected, 1e-5)
