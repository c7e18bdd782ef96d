"""AMD's dots of a few rows: their results, and the counts of their loops."""

import re

import numpy as np
import pytest
from gpu import compile_for, multiply, needs_hip, run
from harness import Program, assert_same, assert_within, bits, parameters
from machine_code import compile_kernels, count
from operands import ALL, FORMATS, Operand
from test_kernels import dot_program
from test_launches import Norm

WEIGHTS = [
    name
    for name, format in FORMATS.items()
    if all(columns == "*" or columns % 16 == 0 for _, _, columns in format.levels)
]
ACTIVATIONS = ["q8_0", "f32", "nvfp4", "int8_g16", "bf16", "mxfp8", "q4_1"]


def check(folder, lhs, rhs, seed=0):
    program, weights = dot_program(folder, lhs, rhs)
    report = compile_for(program, "gfx906", "--kernel=small_m", weights=weights)
    assert_within(run(program, seed=seed)[0], *multiply(lhs, rhs))
    return report["launches"][-1]["kernel"]


@pytest.mark.hip
@needs_hip
@pytest.mark.parametrize(
    ("left", "right"),
    [
        *((ACTIVATIONS[at % len(ACTIVATIONS)], name) for at, name in enumerate(WEIGHTS)),
        *(("q8_0", name) for name in ("q4_0", "q4_k", "q6_k", "int4_g128", "mxfp8", "uint8_zero")),
        *(("f32", name) for name in ("nvfp4", "q4_k", "int4_g128")),
        ("nvfp4", "fp4_offset"),
    ],
)
def test_ragged_shapes(tmp_path, left, right):
    """K ends inside a trip, and with many rows it takes several stages."""
    rng = np.random.default_rng([*f"{left} {right}".encode()])
    formats = FORMATS[left], FORMATS[right]
    step = np.lcm.reduce([16] + [format.k_multiple for format in formats])
    m, n, k = rng.integers(1, 11), rng.integers(1, 40), step * rng.integers(1, 5000 // step)
    batch = (2,) * (rng.random() < 0.3)
    lhs = Operand.random(rng, formats[0], (*batch, m, k))
    rhs = Operand.random(rng, formats[1], (*batch * rng.integers(2), n, k))
    assert re.fullmatch("small_m_(dot4|dot2|fma)", check(tmp_path, lhs, rhs, seed=m))


@pytest.mark.hip
@needs_hip
@pytest.mark.parametrize(("left", "right"), [("q8_0", "mxfp8"), ("f32", "mxfp8_e5m2")])
def test_every_code_of_a_byte(tmp_path, left, right):
    """Each row of weights has one code, which may be NaN or an infinity."""
    rng = np.random.default_rng(0)
    lhs = Operand.random(rng, FORMATS[left], (1, 32))
    rhs = Operand.random(rng, FORMATS[right], (256, 32))
    bits(rhs.codes)[:] = 0
    bits(rhs.codes)[np.arange(256), np.arange(256) % 32] = np.arange(256)
    check(tmp_path, lhs, rhs)


@pytest.mark.hip
@needs_hip
@pytest.mark.parametrize(("rows", "columns"), [(1, 48), (2, 40), (3, 32), (8, 24), (5, 16)])
def test_tiles(tmp_path, rows, columns):
    rng = np.random.default_rng(columns)
    lhs = Operand.random(rng, FORMATS["q8_0"], (rows + 1, 2080))
    rhs = Operand.random(rng, FORMATS["q4_1"], (columns + 11, 2080))
    program, _ = dot_program(tmp_path, lhs, rhs)
    pins = f'{{sl.kernel = "small_m_dot4", sl.tile = [{rows}, {columns}]}}'
    program.source.write_text(program.source.read_text().replace("acc f32", f"acc f32 {pins}"))
    assert compile_for(program, "gfx906")["launches"][0]["tile"] == [rows, columns]
    assert_within(run(program)[0], *multiply(lhs, rhs))


@pytest.mark.hip
@needs_hip
def test_codes_stored_as_k_by_n(tmp_path):
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-128, 128, shape, np.int8) for shape in ((3, 1040), (1040, 21)))
    left, right = (f"!sl.scaled<{rows}x1040, #sl.format<si8>>" for rows in ("?", 21))
    text = f"""func.func @main(%x: tensor<?x1040xi8>, %w: tensor<1040x21xi8>) -> tensor<?x21xf32> {{
      %empty = tensor.empty() : tensor<21x1040xi8>
      %codes = linalg.transpose ins(%w : tensor<1040x21xi8>) outs(%empty : tensor<21x1040xi8>)
          permutation = [1, 0]
      %lhs = sl.assemble %x : tensor<?x1040xi8> -> {left}
      %rhs = sl.assemble %codes : tensor<21x1040xi8> -> {right}
      %y = sl.dot %lhs, %rhs acc f32 : {left}, {right} -> tensor<?x21xf32>
      return %y : tensor<?x21xf32>
    }}"""
    program = Program(tmp_path, text, [x, w])
    report = compile_for(program, "gfx906", "--max-m=4")
    assert {launch["kernel"] for launch in report["launches"]} == {"small_m_dot4"}
    assert_same(run(program)[0], x.astype(np.int64) @ w)
    kernels = compile_kernels(program.source, tmp_path, "gfx906", "--max-m=4")
    assert all(kernel.spills == 0 for kernel in kernels)


def make_shaped(name, rows, k):
    """An operand of which only the type matters: each array repeats one element."""
    one = Operand.random(np.random.default_rng(0), FORMATS[name], (1, 256))
    scales = [
        np.broadcast_to(
            scale.flat[:1], (1 if r == ALL else -(-rows // r), 1 if c == ALL else k // c)
        )
        if scale.ndim
        else scale
        for scale, (_, r, c) in zip(one.scales, one.format.levels, strict=True)
    ]
    return Operand(one.format, np.broadcast_to(one.codes[:, :1], (rows, k)), scales)


def compile_dot(folder, left, right, m):
    n, k = 4096, 14336
    lhs, rhs = make_shaped(left, m, k), make_shaped(right, n, k)
    (make_lhs, a), (make_rhs, b) = lhs.assemble("%lhs", 0), rhs.assemble("%rhs", len(lhs.parts))
    source, result = folder / "dot.mlir", f"tensor<{m}x{n}xf32>"
    source.write_text(f"""func.func @main({parameters(lhs.parts + rhs.parts)}) -> {result} {{
      {make_lhs}
      {make_rhs}
      %y = sl.dot {a}, {b} acc f32 : {lhs.type}, {rhs.type} -> {result}
      return %y : {result}
    }}""")
    (kernel,) = compile_kernels(source, folder, "gfx906")
    return kernel, (folder / "kernels.s").read_text()


def find_trip(listing):
    """The one block that loads weights, reads activations, and branches back to its own start."""
    blocks = re.findall(r"\n(\.LBB\w+):((?:(?!\n\.LBB).)*?\ts_c?branch[^\n]*)", listing, re.S)
    (trip,) = (
        re.findall(r"^\t([a-z]+_\w+.*)", body, re.M)
        for label, body in blocks
        if body.endswith(label) and "global_load_dwordx" in body and "ds_read_b128" in body
    )
    return trip


# The most vector instructions for each byte of weights. E2M1 and E4M3 take more to decode.
LIMITS = {
    **{("q8_0", name): 2.5 for name in ("q4_0", "q4_1", "q4_k", "q5_0", "q5_k", "q6_k", "q8_0")},
    **{("q8_0", name): 2.5 for name in ("int4_g128", "int8_channel", "uint8_zero", "mxfp8_e5m2")},
    ("q8_0", "mxfp8"): 2.8,
    ("q8_0", "mxfp4"): 3.8,
    ("q8_0", "nvfp4"): 4.3,
    **{("f32", name): 5 for name in ("q4_0", "q4_k", "q6_k", "q8_0", "mxfp8", "bf16")},
    ("f32", "mxfp4"): 5.1,
    ("bf16", "nvfp4"): 5.4,
}


@pytest.mark.parametrize(("left", "right"), LIMITS)
def test_loop_of_one_row(tmp_path, left, right):
    kernel, listing = compile_dot(tmp_path, left, right, 1)
    trip = find_trip(listing)
    per_byte = count(trip, "v_") / (16 * count(trip, "global_load_dwordx4"))
    print(f"{left} x {right}: {per_byte:.2f} for each byte, {kernel.registers} registers")
    assert per_byte <= LIMITS[left, right] and kernel.registers <= 64 and kernel.spills == 0
    first_wait = next(at for at, line in enumerate(trip) if "vmcnt" in line)
    assert count(trip[first_wait:], "global_load") == 0
    assert "ds_bpermute" not in listing and "row_bcast:31" in listing


@pytest.mark.parametrize(
    ("seed", "right"), list(enumerate(name for name in WEIGHTS if FORMATS[name].k_multiple != 48))
)
def test_more_rows_do_not_spill(tmp_path, seed, right):
    left, m = ["bf16", "q8_0", "f32"][seed % 3], [4, 8, 2, 7][seed % 4]
    kernel, _ = compile_dot(tmp_path, left, right, m)
    assert kernel.spills == 0 and kernel.registers <= 64


@pytest.mark.parametrize(
    ("mode", "names"), [("int8", ("q4_k", "q6_k")), ("bf16", ("nvfp4", "mxfp8"))]
)
def test_joined_dots_with_a_norm(tmp_path, mode, names):
    """Llama-8B's query and value projections."""
    weights = [make_shaped(name, n, 4096) for name, n in zip(names, (4096, 1024), strict=True)]
    program, _ = Norm(np.random.default_rng(0), mode, 1, 4096).make_dots(tmp_path, weights)
    (kernel,) = compile_kernels(program.source, tmp_path, "gfx906", "--max-m=1")
    assert kernel.spills == 0 and kernel.registers <= 64


@pytest.mark.parametrize("n", [1024, 4096, 14336])
def test_grid(tmp_path, n):
    """One tile has all the rows, so each weight is read once; and the 60 units all have work."""
    operands = make_shaped("q8_0", 1, 256), make_shaped("q4_0", n, 256)
    program, _ = dot_program(tmp_path, *operands)
    program.source.write_text(re.sub(r"<1x", "<?x", program.source.read_text()))
    launches = program.compile("--target=gfx906", "--max-m=8", "--emit=kernel-ir")["launches"]
    assert [launch["extents"] for launch in launches] == [[1, 1], [2, 4], [5, 8]]
    for launch in launches:
        assert launch["tile"][0] == launch["extents"][1]
        rounds = -(-launch["grid"] // 60)
        assert launch["grid"] >= (60 if n == 1024 else 0.85 * 60 * rounds)
