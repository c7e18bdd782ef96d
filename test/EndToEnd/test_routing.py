"""What the report says for each chip, and what the compiler refuses."""

import numpy as np
import pytest
from harness import Program, assert_same, expect_error, parameters, tensor_type, type_of
from operands import FORMATS, Format, Operand
from test_cases import FOLDER, Case

FP4 = Format("f4E2M1FN", (("f8E4M3FN", 1, 16),))
BLACKWELLS = ["sm_100a", "sm_120a"]


def count_relayouts(program, target, *flags, weights=()):
    """Per call, and at load."""
    counts = program.compile(f"--target={target}", *flags, weights=weights)["scale_relayouts"]
    return counts["per_call"], counts["load_time"]


def make_custom_call(folder, m, n, k, swizzled):
    rng = np.random.default_rng(0)
    x, w = (
        Operand.random(rng, FP4, (m, k), swizzled[0]),
        Operand.random(rng, FP4, (n, k), swizzled[1]),
    )
    inputs = [x.codes, w.codes, x.parts[1], w.parts[1]]
    flags = "lhs_scale_pre_swizzled:{},rhs_scale_pre_swizzled:{}".format(*swizzled).lower()
    result = tensor_type((m, n), "f32")
    text = f"""func.func @main({parameters(inputs)}) -> {result} {{
      %y = stablehlo.custom_call @__op$block_scaled_dot(%a0, %a1, %a2, %a3)
        {{backend_config = "{{block_size:16,{flags}}}"}}
        : ({", ".join(map(type_of, inputs))}) -> {result}
      return %y : {result}
    }}"""
    return Program(folder, text, inputs)


def make_dot(folder, lhs, rhs, k):
    rng = np.random.default_rng(0)
    x, w = Operand.random(rng, FORMATS[lhs], (9, k)), Operand.random(rng, FORMATS[rhs], (5, k))
    (make_x, left), (make_w, right) = x.assemble("%x", 0), w.assemble("%w", len(x.parts))
    text = f"""func.func @main({parameters(x.parts + w.parts)}) -> tensor<9x5xf32> {{
      {make_x}
      {make_w}
      %y = sl.dot {left}, {right} acc f32 : {x.type}, {w.type} -> tensor<9x5xf32>
      return %y : tensor<9x5xf32>
    }}"""
    return Program(folder, text, x.parts + w.parts)


@pytest.mark.parametrize("target", BLACKWELLS)
@pytest.mark.parametrize(
    ("shape", "swizzled", "weights", "counts"),
    [
        ((128, 256, 64), (True, True), (), (0, 0)),
        ((128, 256, 64), (True, False), (1, 3), (0, 1)),
        ((128, 256, 64), (False, True), (1, 3), (1, 0)),
        ((128, 256, 64), (True, False), (3,), (0, 1)),
        ((128, 130, 64), (True, True), (1, 3), (0, 1)),
        ((128, 256, 96), (True, True), (1, 3), (1, 1)),
        ((3, 130, 64), (False, False), (), (2, 0)),
    ],
    ids=str,
)
def test_pre_swizzled_flags(tmp_path, target, shape, swizzled, weights, counts):
    program = make_custom_call(tmp_path, *shape, swizzled)
    assert count_relayouts(program, target, "--backend=cudnn", weights=weights) == counts
    options = "weight-args=" + ",".join(map(str, weights)) if weights else ""
    assert_same(program.interpret_routed(f"target={target} {options}")[0], program.interpret()[0])


@pytest.mark.parametrize("target", BLACKWELLS)
@pytest.mark.parametrize(
    ("name", "counts", "on_hopper"),
    [
        ("unswizzle_then_scaled_matmul", (1, 0), (0, 1)),
        ("scaled_matmul_nvfp4", (1, 1), (0, 0)),
        ("fault_preswizzled_probe", (1, 0), (0, 1)),
        ("fault_swizzle_is_no_inverse", (1, 1), (0, 1)),
        ("fault_nan_in_padding", (1, 1), (0, 1)),
        ("lax_scaled_dot_weight_only", (0, 0), (0, 0)),
    ],
)
def test_relayouts_of_cases(tmp_path, target, name, counts, on_hopper):
    case = Case(tmp_path, FOLDER / name)
    assert count_relayouts(case.program, target, "--backend=cudnn", weights=case.weights) == counts
    assert (
        count_relayouts(case.program, "sm_90a", "--backend=cudnn", weights=case.weights)
        == on_hopper
    )


@pytest.mark.parametrize("target", BLACKWELLS)
@pytest.mark.parametrize("format", ["nvfp4", "mxfp8"])
def test_quantized_activations_are_written_swizzled(tmp_path, target, format):
    program = make_dot(tmp_path, "f32", format, 96)
    weights = range(1, len(program.inputs))
    flags = (f"--activations={format}", "--backend=cudnn", "--require-no-relayout")
    assert count_relayouts(program, target, *flags, weights=weights) == (0, 1)
    (got,) = program.interpret_routed(f"target={target} activations={format}")
    assert_same(got, program.interpret_routed(f"activations={format}")[0])


@pytest.mark.parametrize(
    ("lhs", "rhs", "k", "reason"),
    [
        ("f32", "nvfp4", 64, "it would narrow the f32 operand"),
        ("nvfp4", "nvfp4", 48, "FP4 needs a K that is a multiple of 32, and K = 48"),
        ("mxfp8", "mxfp4", 64, "both operands must be NVFP4, both MXFP4 or both MXFP8"),
        ("f16", "mxfp8", 64, "f16, which lacks the range of E8M0 scales"),
        ("bf16", "q4_0", 64, "the right operand is not NVFP4, MXFP4 or MXFP8"),
    ],
)
def test_dot_that_cudnn_cannot_take(tmp_path, lhs, rhs, k, reason):
    program = make_dot(tmp_path, lhs, rhs, k)
    assert program.compile("--target=sm_100a")["dots"][0]["backend"] == "nvvm"
    expect_error(
        reason,
        "sl-compile",
        program.source,
        "-o",
        program.plan,
        "--target=sm_100a",
        "--backend=cudnn",
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            ["--target=sm_80"],
            "unknown target 'sm_80'; the targets are host, x86-64-avx2, x86-64, aarch64, sm_90a",
        ),
        (["--target=gfx906", "--backend=cudnn"], "has no back end 'cudnn'; use rocdl"),
        (["--target=sm_90a", "--kernel=block_scaled_matmul"], "sm_90a has no tcgen05 or"),
        (["--target=sm_90a", "--kernel=int4"], "unknown kernel 'int4'; for sm_90a use"),
        (["--target=sm_100a", "--cudnn-version=nine"], "is written as 9.13"),
        (
            ["--target=sm_100a", "--cudnn-version=9.12", "--backend=cudnn"],
            "a global scale needs cuDNN 9.13, and the plan is for 9.12",
        ),
        (["--target=sm_90a,host"], "several targets only if they are GPUs of one maker"),
        (["--target=sm_90a,sm_100a", "--emit=asm"], "several targets need"),
    ],
)
def test_bad_flags(tmp_path, flags, message):
    program = make_dot(tmp_path, "nvfp4", "nvfp4", 64)
    expect_error(message, "sl-compile", program.source, "-o", program.plan, *flags)
    assert not program.plan.exists()
