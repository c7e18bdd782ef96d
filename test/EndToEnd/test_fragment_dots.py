"""NVIDIA's dots on weights in fragments, against NumPy."""

import json

import numpy as np
import pytest
from gpu import CHIPS, FAMILIES, compile_for, multiply, needs_device, run
from harness import (
    F32,
    TYPES,
    Program,
    assert_same,
    assert_within,
    bits,
    expect_error,
    parameters,
    succeed,
    type_of,
)
from operands import FORMATS, Format, Operand
from test_cuda import Linear
from test_kernels import dot_program

pytestmark = [pytest.mark.cuda, needs_device]
THIN, WGMMA, MMA = "small_m_mma_dot", "wgmma_fragment_dot", "mma_fragment_dot"
ALL_FORMATS = FORMATS | {
    "bf16_to_f16": Format("bf16", rounding="f16"),
    "bf16_offset": Format("bf16", (("f32", 1, 16),) * 2, offsets=1),
    "fp8_channel": Format("f8E5M2", (("f32", 1, "*"),)),
    "uint4_channel": Format("ui4", (("f16", 1, "*"),), zero=3),
    "nvfp4_to_bf16": Format("f4E2M1FN", FORMATS["nvfp4"].levels, rounding="bf16"),
    "int8_g256": Format("si8", (("f32", 1, 256),)),
    "int8_g32": Format("si8", (("f32", 1, 32),)),
}
# These keep the kernels that read weights as they are stored.
UNPACKED = ["uint4_g48", "fp8_shared_rows", "int4_g6", "int8_to_f16", "f32", "f16"]
UNPACKED += ["bf16_to_f16", "bf16_offset"]
WEIGHTS = [name for name in ALL_FORMATS if name not in UNPACKED]
INTEGERS = [name for name in WEIGHTS if "i" in ALL_FORMATS[name].element]


def make_operands(seed, pair, m, n, k, batch=()):
    rng = np.random.default_rng([seed, *str(pair).encode()])
    lhs, rhs = (ALL_FORMATS[name] for name in pair)
    step = np.lcm.reduce([lhs.k_multiple, rhs.k_multiple, 16])
    k = -(-k // step) * step
    return (
        Operand.random(rng, lhs, (*batch, m, k), swizzled=rng.random() < 0.5),
        Operand.random(rng, rhs, (*batch * rng.integers(2), n, k), swizzled=rng.random() < 0.5),
    )


def pin(program, **pins):
    text = ", ".join(f"sl.{name} = {value!r}" for name, value in pins.items()).replace("'", '"')
    program.source.write_text(
        program.source.read_text().replace(" acc f32", f" acc f32 {{{text}}}")
    )


def check(folder, chip, lhs, rhs, seed=0, **pins):
    """Returns the last launch."""
    program, weights = dot_program(folder, lhs, rhs)
    pin(program, **pins)
    report = compile_for(program, chip, "--backend=nvvm", weights=weights)
    assert_within(run(program, seed=seed)[0], *multiply(lhs, rhs))
    return report["launches"][-1]


def pick_chip(seed):
    return FAMILIES[seed % len(FAMILIES)]


@pytest.mark.parametrize("is_thin", [True, False], ids=["thin", "tiled"])
@pytest.mark.parametrize(
    ("seed", "pair"),
    [
        (i, (["bf16", "f32", "f16", "nvfp4", "uint6_channel"][i % 5], w))
        for i, w in enumerate(WEIGHTS)
    ]
    + [
        (i, (["q8_0", "int8_g32", "int8_g16", "int8_channel", "int8_g256"][i % 5], w))
        for i, w in enumerate(INTEGERS)
    ],
    ids=str,
)
def test_every_format(tmp_path, seed, pair, is_thin):
    rng = np.random.default_rng([seed, is_thin])
    m = rng.integers(1, 17) if is_thin else rng.integers(17, 70)
    shape = (m, rng.integers(1, 80), rng.integers(16, 1400 if is_thin else 500))
    operands = make_operands(seed, pair, *shape, batch=(2,) * (seed % 4 == 3))
    launch = check(tmp_path, pick_chip(seed), *operands, seed)
    assert launch["kernel"] in ([THIN] if is_thin else [WGMMA, MMA])


@pytest.mark.parametrize(
    ("kernel", "tile", "splits", "pair"),
    [
        (THIN, [1, 32], 1, ("f32", "nvfp4")),
        (THIN, [5, 64], 2, ("q8_0", "q4_k")),
        (THIN, [8, 128], 3, ("bf16", "mxfp4")),
        (THIN, [16, 256], 1, ("f32", "q4_0")),
        (WGMMA, [32, 128], 3, ("f32", "nvfp4")),
        (WGMMA, [64, 256], 2, ("bf16", "mxfp8")),
        (WGMMA, [128, 256], 1, ("bf16", "nvfp4")),
        (MMA, [16, 128], 4, ("bf16", "int4_g128")),
        (MMA, [32, 256], 1, ("f16", "q4_1")),
        (MMA, [64, 128], 2, ("int8_g32", "q6_k")),
        (MMA, [64, 256], 1, ("q8_0", "q4_0")),
        (MMA, [128, 256], 1, ("int8_channel", "int4_channel")),
    ],
    ids=str,
)
def test_every_tile(tmp_path, kernel, tile, splits, pair):
    """M and N reach past a tile, and K round the ring of stages."""
    if kernel == WGMMA and "sm_90a" not in CHIPS:
        pytest.skip("unsupported: no wgmma")
    k = 6000 if tile[1] < 128 else 1200
    operands = make_operands(0, pair, tile[0] + 3, tile[1] + 8 * splits + splits % 2, k)
    launch = check(tmp_path, CHIPS[0], *operands, splits, kernel=kernel, tile=tile, splits=splits)
    assert (launch["kernel"], launch["tile"]) == (kernel, tile)
    assert launch["grid"] == -(-(tile[0] + 3) // tile[0]) * 2 * splits


@pytest.mark.parametrize(
    ("seed", "shape", "pins"),
    [
        (0, (1, 40, 96), {}),
        (1, (7, 150, 1184), {"tile": [7, 128], "splits": 1}),
        (2, (16, 300, 1120), {"tile": [16, 256], "splits": 2}),
        (3, (11, 128, 4096), {"tile": [8, 128], "splits": 1}),
    ],
    ids=str,
)
def test_swizzled_nvfp4(tmp_path, seed, shape, pins):
    """The weights are read as they are given, with NaN for padding."""
    chips = [chip for chip in CHIPS if chip != "sm_90a"] or pytest.skip("unsupported: no FP4")
    x, w = make_operands(seed, ("nvfp4", "nvfp4"), *shape, batch=(2,) * (seed == 1))
    w.swizzled = True
    bits(w.scales[0])[..., :4, 1] = [0x85, 0, 1, 0x7F]
    program, _ = dot_program(tmp_path, x, w)
    pin(program, **pins)
    report = compile_for(program, chips[seed % len(chips)], "--kernel=small_m")
    assert [launch["kernel"] for launch in report["launches"]] == ["small_m_fp4_dot"]
    assert_within(run(program, seed=seed)[0], *multiply(x, w))


@pytest.mark.parametrize("m", [3, 20])
def test_a_rounded_left_operand_is_no_plain_bf16(tmp_path, m):
    x, w = make_operands(0, ("bf16_to_f16", "nvfp4"), m, 8, 256)
    x.codes *= 2.0**-20
    check(tmp_path, CHIPS[0], x, w)


def test_records_too_large_for_the_chip_are_not_used(tmp_path):
    launch = check(tmp_path, CHIPS[-1], *make_operands(0, ("f32", "bf16_offset"), 20, 8, 64))
    assert (launch["kernel"] == "decoded_mma_dot") == CHIPS[-1].startswith("sm_12")


def test_a_split_sum_has_the_same_bits_in_any_order(tmp_path):
    program, weights = dot_program(tmp_path, *make_operands(0, ("f32", "nvfp4"), 3, 40, 1024))
    pin(program, splits=7)
    compile_for(program, CHIPS[0], weights=weights)
    first, *others = (run(program, "--repeat=2", seed=seed)[0] for seed in range(3))
    for other in others:
        assert_same(other, first)


@pytest.mark.parametrize(("seed", "m"), list(enumerate([3, 21, 21])))
@pytest.mark.parametrize("name", ["mxfp4", "mxfp8", "mxfp8_e5m2"])
def test_extreme_scales_and_codes(tmp_path, name, seed, m):
    x, w = make_operands(seed, ("bf16", name), m, 9, 96)
    x.codes[1] *= 2.0**-60
    bits(w.scales[0])[:6] = [
        [0, 0, 0],
        [47, 48, 49],
        [48, 48, 48],
        [144, 143, 127],
        [145, 200, 127],
        [127, 255, 127],
    ]
    bits(w.codes)[6, 40] = {"mxfp4": 7, "mxfp8": 0x7F, "mxfp8_e5m2": 0x7C}[name]
    x.codes[2] *= 2.0**60
    check(tmp_path, pick_chip(seed + 2), x, w)


@pytest.mark.parametrize("m", [2, 20])
def test_every_nvfp4_scale(tmp_path, m):
    """Negative, zero, subnormal and NaN ones too."""
    x, w = make_operands(0, ("bf16", "nvfp4"), m, 256, 16)
    bits(w.scales[0])[:, 0] = np.arange(256)
    check(tmp_path, CHIPS[0], x, w)


@pytest.mark.parametrize("kernel", ["small_m", "tensor_core"])
def test_f32_is_never_narrowed(tmp_path, kernel):
    values = np.float32([1 + 2**-23, 2**-126 * (1 + 2**-23), 2**-126, 3e38, np.inf])
    x = Operand(FORMATS["f32"], np.pad(values[:, None], ((0, 0), (0, 31))))
    w = Operand(FORMATS["mxfp4"], np.ones((1, 32), TYPES["f4E2M1FN"]))
    w.scales = [np.ones((1, 1), TYPES["f8E8M0FNU"])]
    program, weights = dot_program(tmp_path, x, w)
    compile_for(program, CHIPS[0], f"--kernel={kernel}", weights=weights)
    assert_same(run(program)[0], values[:, None])


@pytest.mark.parametrize(("m", "is_weight"), [(3, True), (3, False), (40, True), (40, False)])
def test_integer_sums_are_exact(tmp_path, m, is_weight):
    rng = np.random.default_rng(m)
    a, b = (Operand.random(rng, Format("si8"), (2, rows, 1296)) for rows in (m, 35))
    a.codes[:, 0], b.codes[:, 0] = -128, -128
    a.codes[:, 0, 0], b.codes[:, 0, 0] = 1, 1
    program, weights = dot_program(tmp_path, a, b, "i32")
    report = compile_for(program, CHIPS[-1], weights=weights if is_weight else ())
    assert [launch["kernel"] for launch in report["launches"]] == ["pack_fragments"] * (
        not is_weight
    ) + [THIN if m <= 16 else MMA]
    assert_same(run(program)[0], a.values @ b.values.swapaxes(-1, -2))


@pytest.mark.runtime
@pytest.mark.parametrize(("seed", "shape"), list(enumerate([(5, 24, 96), (37, 40, 96)] * 2)))
def test_fused_epilogue(tmp_path, seed, shape):
    linear = Linear(tmp_path, seed, [("bf16", "nvfp4"), ("bf16", "mxfp8")][seed // 2], shape=shape)
    report = compile_for(linear.program, pick_chip(seed), "--backend=nvvm", weights=linear.weights)
    assert report["launches"][-1]["kernel"] in (THIN, WGMMA, MMA)
    assert_within(run(linear.program)[0], linear.expected, 4 * linear.bound)


@pytest.mark.parametrize(
    ("seed", "pair"),
    list(enumerate([("f32", "nvfp4"), ("bf16", "mxfp8"), ("q8_0", "q4_0")])),
    ids=str,
)
def test_one_plan_serves_every_m(tmp_path, seed, pair):
    x, w = make_operands(0, pair, 131, 19, 1024)
    x.swizzled = False
    program, weights = dot_program(tmp_path, x, w)
    program.source.write_text(program.source.read_text().replace("<131x", "<?x"))
    report = compile_for(program, pick_chip(seed), "--max-m=131", weights=weights)
    assert report["dots"] == [{"backend": "nvvm", "kernel": "tensor_core", "fallback": False}]
    exact, bound = multiply(x, w)
    for m in (0, 1, 8, 9, 16, 17, 65, 131):
        program.set_inputs([part[:m] for part in x.parts] + w.parts)
        assert_within(run(program)[0], exact[:m].astype(F32), bound[:m])


@pytest.mark.parametrize("name", ["nvfp4", "q4_k", "bf16"])
def test_a_tied_table_is_stored_once(tmp_path, name):
    x, w = make_operands(0, ("f32", name), 3, 70, 256)
    if name == "nvfp4":
        bits(w.scales[0])[5, :3] = [0x85, 0, 1]
    rows = np.int32([5, 69, 0])
    inputs = [rows, x.codes, *w.parts]
    table = w.format.type((70, 256), "swizzled_128x4" if w.swizzled else "row_major")
    parts = ", ".join(f"%a{index + 2}" for index in range(len(w.parts)))
    text = f"""func.func @main({parameters(inputs)}) -> (tensor<3x256xf32>, tensor<3x70xf32>) {{
      %w = sl.assemble {parts} : {", ".join(map(type_of, w.parts))} -> {table}
      %r = sl.gather %w[%a0] : {table}, tensor<3xi32> -> {w.format.type((3, 256))}
      %e = sl.dequantize %r : {w.format.type((3, 256))} -> tensor<3x256xf32>
      %y = sl.dot %a1, %w acc f32 : tensor<3x256xf32>, {table} -> tensor<3x70xf32>
      return %e, %y : tensor<3x256xf32>, tensor<3x70xf32>
    }}"""
    program = Program(tmp_path, text, inputs, [F32, F32])
    compile_for(program, CHIPS[0], weights=range(2, len(inputs)))
    assert succeed("sl-compile", "--print-plan", program.plan).stdout.count("upload") == 1
    embedded, logits = run(program)
    assert_same(embedded, w.values[rows].astype(F32))
    assert_within(logits, *multiply(x, w))


def test_a_code_is_where_the_manual_puts_it():
    """By the PTX ISA, lane 4 * (r % 8) + c / 2 % 4 has (r, c) of a bf16 tile, in register
    r / 8 + 2 * (c / 8). A record has 2,048 bytes of codes, and 256 of scales."""

    def ask(format, layout):
        flags = (f"--format={format}", "--shape=40,256", f"--layout={layout}", "--element=27,157")
        return json.loads(succeed("sl-weights", "layout", *flags, "--json").stdout)

    # The second record's second tile, lane 14, the second step's high half, register 3.
    facts = ask("nvfp4", "fragments")
    assert facts["total_bytes"] == 2 * (2 * 2304 + 32 * 4 + 32)
    assert facts["codes_offset"] == 2304 + 1024 + 14 * 16 + 4 + 2
    assert facts["codes_bits"] == [13, 14, 10, 11]
    # Of bytes, lane 4 * (r % 8) + c / 4 % 4 has four neighbours in register r / 8 + 2 * (c / 16).
    assert ask("q8_0", "fragments_i8")["codes_offset"] == 4352 + 2048 + 15 * 16 + 3 * 4 + 1


def test_a_pin_that_cannot_hold_is_an_error(tmp_path):
    for message, pins, flags in (
        ("its right operand is no weight", {"kernel": THIN}, []),
        ("can split this K 2 ways at most", {"splits": 3}, ["--weight-args=1,2"]),
        ("from 32 to 256 columns", {"tile": [4, 48]}, ["--weight-args=1,2"]),
    ):
        program, _ = dot_program(tmp_path, *make_operands(0, ("bf16", "mxfp4"), 4, 8, 256))
        pin(program, **pins)
        flags += ["--target=sm_90a", "-o", program.plan]
        expect_error(message, "sl-compile", program.source, *flags)
