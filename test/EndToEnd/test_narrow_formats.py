"""MXFP6, NF4 and the rarer FP8 types, from a checkpoint to each kernel."""

import dataclasses
import json
import re

import numpy as np
import pytest
import safetensors
from checkpoints import dequantize, inspect, linear, save
from gpu import FAMILIES, compile_for, multiply, needs_device, needs_hip, run
from harness import (
    BF16,
    E8M0,
    F16,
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
from machine_code import compile_kernels
from operands import ALL, FORMATS, Format, Operand
from test_embedding import leave
from test_kernels import check_dot, dot_program
from test_quantize import quantize

MX = (("f8E8M0FNU", 1, 32),)
NARROW = {
    "mxfp6_e2m3": Format("f6E2M3FN", MX),
    "mxfp6_e3m2": Format("f6E3M2FN", MX),
    "fp6_g16_to_bf16": Format("f6E3M2FN", (("bf16", 1, 16),), rounding="bf16"),
    "fp6_channel": Format("f6E2M3FN", (("f32", 1, ALL),)),
    "nf4_g64": Format("nf4", (("f32", 1, 64),)),
    "nf4_to_bf16": Format("nf4", (("f32", 1, 64),), rounding="bf16"),
    "nf4_bf16": Format("nf4_bf16", (("bf16", 1, 32),), rounding="bf16"),
    "nf4_bf16_mx": Format("nf4_bf16", MX),
    "nf4_f16": Format("nf4_f16", (("f16", 1, 16),)),
    "e4m3fnuz_tiles": Format("f8E4M3FNUZ", (("f32", 8, 64),)),
    "e5m2fnuz_mx": Format("f8E5M2FNUZ", MX),
    "b11_channel": Format("f8E4M3B11FNUZ", (("f32", 1, ALL),)),
    "e3m4_mx": Format("f8E3M4", MX),
    "e4m3_g32": Format("f8E4M3", (("f16", 1, 32),)),
}
# QLoRA, appendix E.
NF4 = np.array([
    -1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635,
    -0.18477343022823334, -0.09105003625154495, 0.0, 0.07958029955625534, 0.16093020141124725,
    0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941,
    0.7229568362236023, 1.0,
], F32)  # fmt: skip
TABLES = {"nf4": NF4, "nf4_bf16": NF4.astype(BF16), "nf4_f16": NF4.astype(F16)}


class TableOperand(Operand):
    def get_terms(self):
        values = TABLES[self.format.element][bits(self.codes)]
        return Operand(self.format, values, self.scales).get_terms()


def make_operand(rng, name, shape):
    format, swizzled = (FORMATS | NARROW)[name], rng.random() < 0.5
    if format.element not in TABLES:
        return Operand.random(rng, format, shape, swizzled)
    plain = Operand.random(rng, dataclasses.replace(format, element="ui4"), shape)
    return TableOperand(format, plain.codes, plain.scales, swizzled)


def make_pair(seed, pair, m, n, k):
    rng = np.random.default_rng([seed, *str(pair).encode()])
    step = np.lcm.reduce([16] + [(FORMATS | NARROW)[name].k_multiple for name in pair])
    k, batch = -(-k // step) * step, (2,) * (seed % 4 == 3)
    return [
        make_operand(rng, name, (*batch, rows, k)) for name, rows in zip(pair, (m, n), strict=True)
    ]


def check_on_gpu(folder, chip, lhs, rhs, *flags):
    """Returns the dot's launch."""
    program, weights = dot_program(folder, lhs, rhs)
    report = compile_for(program, chip, *flags, weights=weights)
    assert not any(dot["fallback"] or dot["kernel"] == "naive" for dot in report["dots"])
    assert_within(run(program)[0], *multiply(lhs, rhs))
    return program, report["launches"][-1]["kernel"]


CASES = list(enumerate(NARROW))
LEFT = ["f32", "mxfp8", "bf16", "q8_0", "f16"]


@pytest.mark.runtime
@pytest.mark.parametrize(("seed", "name"), CASES, ids=str)
def test_cpu_kernels(tmp_path, seed, name):
    """One row takes the weights in registers, and more through the cache."""
    for pair, m in (((LEFT[seed % 2], name), 1), ((name if seed % 2 else "mxfp8", name), 7)):
        report = check_dot(tmp_path, *make_pair(seed, pair, m, 37, 330))
        assert [(dot["kernel"], dot["fallback"]) for dot in report["dots"]] == [("fma", False)]


@needs_device
@pytest.mark.cuda
@pytest.mark.parametrize("m", [3, 21])
@pytest.mark.parametrize(("seed", "name"), CASES, ids=str)
def test_nvidia_kernels(tmp_path, seed, name, m):
    pair = (["bf16", "f32", "q8_0"][seed % 3], name)
    chip = FAMILIES[(seed + (m > 16)) % len(FAMILIES)]
    _, kernel = check_on_gpu(tmp_path, chip, *make_pair(seed, pair, m, 43, 330), "--backend=nvvm")
    # bf16 holds neither of those tables.
    assert (kernel == "small_m_mma_dot" or "fragment" in kernel) == (
        name not in ("nf4_g64", "nf4_f16")
    )


@needs_hip
@pytest.mark.hip
@pytest.mark.parametrize("m", [2, 19])
@pytest.mark.parametrize(("seed", "name"), CASES, ids=str)
def test_amd_kernels(tmp_path, seed, name, m):
    pair = (name if m > 8 and seed % 2 else LEFT[seed % 5], name)
    _, kernel = check_on_gpu(tmp_path, "gfx906", *make_pair(seed, pair, m, 21, 1100 // m))
    assert kernel.startswith("small_m_" if m <= 8 else "dl_") or "split" in kernel


CHIPS = [
    *(pytest.param(chip, marks=[needs_device, pytest.mark.cuda]) for chip in FAMILIES[:1]),
    pytest.param("gfx906", marks=[needs_hip, pytest.mark.hip]),
]


@pytest.mark.parametrize("name", ["e4m3fnuz_tiles", "e5m2fnuz_mx", "e3m4_mx"])
def test_codes_that_are_not_finite(tmp_path, name):
    lhs, rhs = make_pair(0, ("bf16", name), 2, 20, 128)
    rhs.codes[3, 70], rhs.codes[17, 5] = np.nan, -np.inf
    check_dot(tmp_path, lhs, rhs)
    for chip, mark in ((FAMILIES[0], needs_device), ("gfx906", needs_hip)):
        if not mark.args[0]:
            check_on_gpu(tmp_path, chip, lhs, rhs)


@pytest.mark.parametrize("chip", ["sm_90a", "gfx906"])
@pytest.mark.parametrize(("name", "width"), [("mxfp6_e3m2", 6.25), ("nf4_g64", 4.5)])
def test_a_gpu_holds_no_more_bits_than_the_format_has(tmp_path, name, width, chip):
    program, weights = dot_program(tmp_path, *make_pair(0, ("bf16", name), 1, 128, 2048))
    program.compile(f"--target={chip}", "--ptxas=none", weights=weights)
    plan = succeed("sl-compile", "--print-plan", program.plan).stdout
    assert 1 <= int(re.search(r"(\d+) of weights", plan)[1]) * 8 / (128 * 2048) / width < 1.01


@pytest.mark.parametrize("chip", ["sm_90a", "gfx906"])
@pytest.mark.parametrize("name", ["mxfp6_e2m3", "nf4_g64", "nf4_bf16"])
def test_one_row_does_not_spill(tmp_path, chip, name):
    program, weights = dot_program(tmp_path, *make_pair(0, ("bf16", name), 1, 256, 2048))
    flags = ("--weight-args=" + ",".join(map(str, weights)),)
    kernels = compile_kernels(program.source, tmp_path, chip, *flags)
    assert kernels and not any(kernel.spills for kernel in kernels)


@pytest.mark.runtime
@pytest.mark.parametrize("rule", ["floor", "round_up"])
@pytest.mark.parametrize("name", ["mxfp6_e2m3", "mxfp6_e3m2", "e5m2fnuz_mx"])
def test_quantize(tmp_path, name, rule):
    rng, dtype = np.random.default_rng(0), TYPES[NARROW[name].element]
    x = (rng.standard_normal((5, 3, 32)) * 2.0 ** rng.integers(-20, 20, (5, 3, 1))).astype(F32)
    x[0, 0, 1] = -1e-20
    codes, scales = quantize(tmp_path, x.reshape(5, 96), NARROW[name], rule)
    largest = np.nanmax(
        np.arange(2 ** int(NARROW[name].element[1]), dtype="u1").view(dtype).astype(F32)
    )
    amax = abs(x).max(-1, keepdims=True).astype(np.float64)
    exponents = (
        np.floor(np.log2(amax)) - np.floor(np.log2(largest))
        if rule == "floor"
        else np.ceil(np.log2(amax / largest))
    )
    assert_same(scales, exponents[..., 0] + 127)
    expected = np.clip(x / 2.0**exponents, -largest, largest).astype(dtype)
    assert_same(codes, bits(expected).reshape(5, 96))


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("name", ["mxfp6_e2m3", "nf4_bf16"])
def test_a_tied_embedding(tmp_path, name, chip):
    x, w = make_pair(0, ("f32", name), 3, 70, 320)
    inputs = [np.array([69, 0, 42], np.int32), x.codes, *w.parts]
    make, _ = w.assemble("%w", 2)
    rows = w.format.type((3, 320))
    text = f"""func.func @main({parameters(inputs)}) -> (tensor<3x320xf32>, tensor<3x70xf32>) {{
      {make}
      %r = sl.gather %w[%a0] : {w.type}, tensor<3xi32> -> {rows}
      %e = sl.dequantize %r : {rows} -> tensor<3x320xf32>
      %y = sl.dot %a1, %w acc f32 : tensor<3x320xf32>, {w.type} -> tensor<3x70xf32>
      return %e, %y : tensor<3x320xf32>, tensor<3x70xf32>
    }}"""
    program = Program(tmp_path, text, inputs, [F32, F32])
    compile_for(program, chip, weights=range(2, len(inputs)))
    embedded, logits = run(program)
    assert_same(embedded, w.values[inputs[0]].astype(F32))
    assert_within(logits, *multiply(x, w))


@pytest.mark.parametrize("chip", CHIPS)
def test_fp6_tensors_are_packed_on_a_gpu(tmp_path, chip):
    """Neither size is a multiple of the four codes that share three bytes."""
    rng, fp6 = np.random.default_rng(0), TYPES["f6E3M2FN"]
    x, w = (rng.integers(-2, 3, shape).astype(fp6) for shape in ((3, 7), (7, 5)))
    text = f"""func.func @main(%x: {type_of(x)}, %w: {type_of(w)})
        -> (tensor<7x3xf6E3M2FN>, tensor<3x5xf6E3M2FN>) {{
      %t = stablehlo.transpose %x, dims = [1, 0] : ({type_of(x)}) -> tensor<7x3xf6E3M2FN>
      %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
          : ({type_of(x)}, {type_of(w)}) -> tensor<3x5xf32>
      %n = stablehlo.convert %y : (tensor<3x5xf32>) -> tensor<3x5xf6E3M2FN>
      return %t, %n : tensor<7x3xf6E3M2FN>, tensor<3x5xf6E3M2FN>
    }}"""
    program = Program(tmp_path, text, [x, w], [fp6, fp6])
    compile_for(program, chip)
    transposed, product = run(program)
    assert_same(transposed, x.T)
    assert_same(product, (x.astype(F32) @ w.astype(F32)).astype(fp6))


@pytest.mark.parametrize("name", ["mxfp6_e3m2", "nf4_to_bf16"])
def test_as_linalg(tmp_path, name):
    lhs, rhs = make_pair(0, ("f32", name), 3, 5, 64)
    program, _ = dot_program(tmp_path, lhs, rhs)
    program.source.write_text(leave(program, "linalg"))
    assert_within(program.interpret()[0], *multiply(lhs, rhs))


@pytest.mark.runtime
@pytest.mark.parametrize("name", ["mxfp6_e2m3", "mxfp6_e3m2"])
def test_a_checkpoint_in_six_bits(tmp_path, name):
    w = np.random.default_rng(0).standard_normal((40, 96)).astype(F32)
    source, out = save(tmp_path / "w", {"l.weight": w}), tmp_path / "q.safetensors"
    succeed("sl-weights", "quantize", source, f"--format={name}", "-o", out)
    stored = dict(safetensors.deserialize(out.read_bytes()))
    assert stored["l.weight"]["dtype"] == "F6_" + name[-4:].upper()
    assert inspect(out)["l.weight"]["format"] == name

    stream = np.unpackbits(np.frombuffer(stored["l.weight"]["data"], "u1"), bitorder="little")
    codes = np.packbits(stream.reshape(40, 96, 6), -1, bitorder="little")[..., 0]
    scales = np.frombuffer(stored["l.weight_scale"]["data"], E8M0).reshape(40, 3)
    values = Operand(NARROW[name], codes.view(TYPES[NARROW[name].element]), [scales]).values
    assert np.linalg.norm(values - w) < 0.06 * np.linalg.norm(w)
    facts = {"_type": "MXTensor", "_data": {"elem_dtype": "fp6_" + name[-4:]}}
    parts = {"l._weight_qdata": codes, "l._weight_scale": scales}
    paths = [out, save(tmp_path / "torchao", parts, {"l.weight": json.dumps(facts)})]
    for target in ("host", "sm_100a"):
        paths.append(tmp_path / f"{target}.safetensors")
        succeed("sl-weights", "pack", paths[1], f"--target={target}", "-o", paths[-1])
    for path in paths:
        assert_same(dequantize(tmp_path, path), values)
    program = linear(tmp_path, out, np.eye(96))
    program.compile(f"--weights={out}")
    assert_same(program.run()[0], values.T)


@pytest.mark.parametrize(
    ("format", "rule", "message"),
    [
        (NARROW["nf4_g64"], "nearest", "no rule picks the codes of a table"),
        (Format("f6E2M3FN", (("f32", 1, 2),)), "nearest", "as two would share a byte"),
    ],
    ids=["table", "short_blocks"],
)
def test_what_cannot_be_quantized(tmp_path, format, rule, message):
    (
        tmp_path / "in.mlir"
    ).write_text(f"""func.func @main(%x: tensor<2x64xf32>) -> tensor<2x2xf32> {{
      %q = sl.quantize %x rule = {rule} : tensor<2x64xf32> -> {format.type((2, 64))}
      %y = sl.dot %x, %q acc f32 : tensor<2x64xf32>, {format.type((2, 64))} -> tensor<2x2xf32>
      return %y : tensor<2x2xf32>
    }}""")
    expect_error(
        message, "sl-compile", tmp_path / "in.mlir", "--target=sm_90a", "-o", tmp_path / "p"
    )


@pytest.mark.parametrize(
    ("element", "wide"),
    [("f6E2M3FN", "f32"), ("f6E3M2FN", "bf16"), ("f8E4M3FNUZ", "bf16"), ("f8E5M2FNUZ", "f32")],
)
def test_a_dequantized_weight_stays_quantized(tmp_path, element, wide):
    rng = np.random.default_rng(0)
    x, w = (
        Operand.random(rng, f, (rows, 64))
        for f, rows in ((FORMATS[wide], 5), (Format(element, MX), 24))
    )
    values, scales, blocks = (f"tensor<24x{shape}x{wide}>" for shape in ("64", "2", "2x32"))
    inputs = [x.codes, *w.parts]
    text = f"""func.func @main({parameters(inputs)}) -> tensor<5x24xf32> {{
      %0 = stablehlo.convert %a1 : ({type_of(w.codes)}) -> {values}
      %1 = stablehlo.convert %a2 : ({type_of(w.scales[0])}) -> {scales}
      %2 = stablehlo.broadcast_in_dim %1, dims = [0, 1] : ({scales}) -> {blocks}
      %3 = stablehlo.reshape %2 : ({blocks}) -> {values}
      %w = stablehlo.multiply %0, %3 : {values}
      %y = stablehlo.dot_general %a0, %w, contracting_dims = [1] x [1]
          : ({type_of(x.codes)}, {values}) -> tensor<5x24xf32>
      return %y : tensor<5x24xf32>
    }}"""
    program = Program(tmp_path, text, inputs)
    for (result,) in program.everywhere(weights=[1, 2]):
        assert_within(result, *multiply(x, w))
    assert (
        f"input: {element}[24, 64] with"
        in succeed("sl-compile", "--print-plan", program.plan).stdout
    )
