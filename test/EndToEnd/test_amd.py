"""The DL GEMMs, and whole plans, on AMD's chips."""

import re

import numpy as np
import pytest
from gpu import DEVICE, compile_for, multiply, needs_hip, run
from harness import (
    BF16,
    F16,
    F32,
    Program,
    assert_same,
    assert_within,
    bits,
    expect_error,
    parameters,
    tensor_type,
    type_of,
)
from operands import FORMATS, Format, Operand
from test_cases import CASES, Case
from test_kernels import dot_program
from test_models import TINY, needs_stories, open_model, open_stories

pytestmark = [pytest.mark.hip, needs_hip]
DOTS = [
    *(
        ("dot4", "q8_0", name)
        for name in ("q4_0", "q8_0", "q4_1", "q5_0", "q5_k", "q6_k", "mxfp4", "nvfp4")
    ),
    *(
        ("dot4", "int8_channel", name)
        for name in ("int8_channel", "int4_channel", "int4_g128", "fp4_offset")
    ),
    *(("dot4", name, name) for name in ("nvfp4", "mxfp4", "fp4_unscaled")),
    *(("dot2", "mxfp8", name) for name in ("mxfp8_e5m2", "mxfp4")),
    *(("dot2", "f16", name) for name in ("nvfp4", "uint8_zero", "f16")),
    *(("fma", "f32", name) for name in ("nvfp4", "q5_k", "int4_to_bf16")),
    ("fma", "bf16", "mxfp8"),
    *(("small_m", "f32", name) for name in ("nvfp4", "mxfp8", "q6_k")),
    ("naive", "f32", "int4_g6"),
]
# The most of M, N and K: large tiles, and a skinny dot whose K is split.
LIMITS = [(200, 200, 100), (40, 70, 2200)]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("kernel", "left", "right"), DOTS)
def test_ragged_dot(tmp_path, kernel, left, right, seed):
    rng = np.random.default_rng([seed, *f"{left} {right}".encode()])
    formats = FORMATS[left], FORMATS[right]
    step = np.lcm.reduce(
        [format.k_multiple for format in formats] + [1 if kernel in ("dot4", "naive") else 16]
    )
    m, n, k = (rng.integers(limit // 2, limit) for limit in LIMITS[seed])
    m, k, batch = m % 8 + 1 if kernel == "small_m" else m, -(-k // step) * step, (2,) * seed
    lhs = Operand.random(rng, formats[0], (*batch, m, k), swizzled=rng.random() < 0.3)
    rhs = Operand.random(
        rng, formats[1], (*batch * rng.integers(2), n, k), swizzled=rng.random() < 0.5
    )
    program, weights = dot_program(tmp_path, lhs, rhs)
    report = compile_for(program, "gfx906", weights=weights)
    assert DEVICE == "hip" or all(dot["kernel"] == kernel for dot in report["dots"])
    assert_within(run(program, seed=seed)[0], *multiply(lhs, rhs))


@pytest.mark.parametrize("chip", ["gfx908", "gfx90a"])
def test_nearby_chips(tmp_path, chip):
    rng = np.random.default_rng(0)
    operands = [Operand.random(rng, FORMATS["mxfp8_e5m2"], (rows, 64)) for rows in (9, 5)]
    bits(operands[0].scales[0])[0], bits(operands[1].scales[0])[:2] = [254, 0], [[0, 254], [255, 1]]
    program, _ = dot_program(tmp_path, *operands)
    (dot,) = compile_for(program, chip)["dots"]
    assert DEVICE == "hip" or dot["kernel"] == ("dot2" if chip == "gfx908" else "fma")
    assert_within(run(program)[0], *multiply(*operands))


ENDINGS = {
    F32: "sl.yield %3 : f32",
    F16: "%4 = arith.truncf %3 : f32 to f16 sl.yield %4 : f16",
    BF16: "%4 = arith.truncf %3 : f32 to bf16 sl.yield %4 : bf16",
    np.int32: "%4 = arith.fptosi %3 : f32 to i32 sl.yield %4 : i32",
    np.int8: """%low = arith.constant -128.0 : f32 %high = arith.constant 127.0 : f32
        %4 = arith.maximumf %3, %low : f32 %5 = arith.minimumf %4, %high : f32
        %6 = arith.fptosi %5 : f32 to i8 sl.yield %6 : i8""",
}


def write_int8_gemm(folder, inputs, dtype, is_k_by_n):
    """Gives the fused result, the sums, and the result of a loop over those sums."""
    a, b, *extras = inputs
    (m, k), n = a.shape, extras[1].size
    x, w = (Format("si8").type(shape) for shape in ((m, k), (n, k)))
    codes, sums, result = (
        tensor_type((n, k), "i8"),
        tensor_type((m, n), "i32"),
        type_of(np.empty((m, n), dtype)),
    )
    turn = f"""%empty = tensor.empty() : {codes}
      %b = linalg.transpose ins(%a1 : {type_of(b)}) outs(%empty : {codes}) permutation = [1, 0]"""
    body = f"""%0 = arith.sitofp %sum : i32 to f32 %1 = arith.mulf %0, %row : f32
      %2 = arith.mulf %1, %column : f32 %3 = arith.addf %2, %full : f32 {ENDINGS[dtype]}"""
    operands = f"%a2, %a3, %a4 : {', '.join(map(type_of, extras))}"
    maps = ", ".join(
        f"affine_map<(i, j) -> ({index})>" for index in ("i, j", "i, 0", "0, j", "i, j", "i, j")
    )
    arguments, element = (
        "%sum: i32, %row: f32, %column: f32, %full: f32",
        result[:-1].split("x")[-1],
    )

    def write(types, lines):
        return f"""func.func @main({parameters(inputs)}) -> ({types}) {{
          {turn * is_k_by_n}
          %x = sl.assemble %a0 : {type_of(a)} -> {x}
          %w = sl.assemble {"%b" if is_k_by_n else "%a1"} : {codes} -> {w}
          {lines} : {types}
        }}"""

    fused = f"""%y = sl.dot %x, %w acc i32 : {x}, {w} -> {result}
      epilogue ({operands}) {{ ^bb0({arguments}): {body} }} return %y"""
    apart = f"""%sums = sl.dot %x, %w acc i32 : {x}, {w} -> {sums}
      %out = tensor.empty() : {result}
      %y = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel"]}}
        ins(%sums, {operands.replace(": ", f": {sums}, ")}) outs(%out : {result})
        {{ ^bb0({arguments}, %unused: {element}):
          {body.replace("sl.yield", "linalg.yield")} }} -> {result}
      return %sums, %y"""
    for text, types in (
        (write(result, fused), [dtype]),
        (write(f"{sums}, {result}", apart), [np.int32, dtype]),
    ):
        program = Program(folder, text, inputs, types)
        compile_for(program, "gfx906")
        launches = set(
            re.findall(rb"sl_(?:loop|dl_dot|finish_split_dot)_\d", program.plan.read_bytes())
        )
        assert len(launches) == len(types) + (k >= 1024)
        yield from run(program)


@pytest.mark.parametrize(
    ("dtype", "shape", "is_k_by_n"),
    [
        (F32, (130, 150, 96), False),
        (F32, (1, 70, 2053), True),
        (F16, (33, 17, 75), True),
        (BF16, (20, 129, 1024), False),
        (np.int32, (64, 64, 1), False),
        (np.int8, (129, 65, 130), True),
    ],
)
def test_fused_equals_two_kernels(tmp_path, dtype, shape, is_k_by_n):
    rng, (m, n, k) = np.random.default_rng(0), shape
    a, b = rng.integers(-128, 128, (m, k), np.int8), rng.integers(-128, 128, (n, k), np.int8)
    a[0], b[0] = -128, -128
    is_integer = np.issubdtype(dtype, np.integer)
    row, column = (rng.uniform(0.5, 1, size).astype(F32) for size in ((m, 1), (1, n)))
    row *= F32(1e-2 if is_integer else 1e-6)
    full = rng.uniform(-0.1, 0.1, (m, n)).astype(F32)
    inputs = [a, np.ascontiguousarray(b.T) if is_k_by_n else b, row, column, full]
    fused, sums, apart = write_int8_gemm(tmp_path, inputs, dtype, is_k_by_n and k > 1)

    assert_same(sums, a.astype(np.int64) @ b.T.astype(np.int64))
    expected = sums.astype(F32) * row * column + full
    assert is_integer or np.median(abs(expected)) < 1
    expected = (expected.clip(-128, 127) if dtype is np.int8 else expected).astype(dtype)
    np.testing.assert_array_equal(bits(fused), bits(apart))
    np.testing.assert_array_equal(bits(fused), bits(expected))


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_case(tmp_path, folder):
    case = Case(tmp_path, folder)
    report = compile_for(case.program, "gfx906", weights=case.weights)
    assert not any(dot["fallback"] for dot in report["dots"])
    case.check(run(case.program))


def test_logits_of_transformers(tmp_path):
    program = open_model(tmp_path, TINY, np.load(TINY / "tokens.npy"))
    expected = np.load(TINY / "logits.npy")
    compile_for(program, "gfx906", "--max-m=17")
    for flags in ((), ("--chunk=5",)):
        assert_within(run(program, *flags)[0], expected, 2e-5 * abs(expected).max())
    program.set_inputs([np.int32([1, -1])])
    expect_error(
        "the token -1 is outside",
        "sl-run",
        program.plan,
        *program.inputs,
        f"--device={DEVICE}",
        "--repeat=1",
    )


@needs_stories
@pytest.mark.parametrize("kind", ["Q4_0", "Q8_0"])
def test_trained_gguf(tmp_path, kind):
    program, expected = open_stories(tmp_path, kind)
    compile_for(program, "gfx906", "--activations=exact")
    assert_within(run(program)[0], expected, 2e-5 * abs(expected).max())
    assert {dot["kernel"] for dot in compile_for(program, "gfx906")["dots"]} == {"dot4"}
    assert (run(program)[0].argmax(1) == expected.argmax(1)).mean() >= 0.9


@pytest.mark.parametrize("splits", [2, 3])
def test_pinned_split(tmp_path, splits):
    rng = np.random.default_rng(splits)
    x, w = (rng.integers(-8, 8, (rows, 208)).astype(np.float16) for rows in (20, 70))
    text = f"""func.func @main(%x: tensor<20x208xf16>, %w: tensor<70x208xf16>)
        -> tensor<20x70xf32> {{
      %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [1]
          {{sl.kernel = "dl_dot2", sl.splits = {splits}}}
          : (tensor<20x208xf16>, tensor<70x208xf16>) -> tensor<20x70xf32>
      %z = stablehlo.negate %y : tensor<20x70xf32>
      return %z : tensor<20x70xf32>
    }}"""
    program = Program(tmp_path, text, [x, w])
    launches = compile_for(program, "gfx906")["launches"]
    assert [launch["kernel"] for launch in launches] == ["dl_dot2", "finish_split_dot"]
    assert np.array_equal(run(program)[0], -(np.float32(x) @ np.float32(w).T))
