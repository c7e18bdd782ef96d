"""The quantize rules and casts, bit for bit."""

import json

import numpy as np
import pytest
from checkpoints import DATA, needs_data
from harness import (
    BF16,
    E2M1,
    E4M3,
    E5M2,
    E8M0,
    F16,
    F32,
    NAMES,
    TYPES,
    Program,
    assert_same,
    bits,
    get_every_processor,
    parameters,
    type_of,
)
from operands import FORMATS, Format, Operand, swizzle

pytestmark = pytest.mark.runtime
# The Arm processors share their quantizers.
EVERY = [each for each in get_every_processor() if each.kernels not in ("i8mm", "dotprod")]


def read_tensors(name):
    """Every tensor of a safetensors file; narrow ones as bytes."""
    data = (DATA / f"{name}.safetensors").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    wide = {"F32": F32, "BF16": BF16, "I32": np.int32}
    return {
        key: np.frombuffer(
            data[start:][slice(*entry["data_offsets"])], wide.get(entry["dtype"], "u1")
        ).reshape(entry["shape"])
        for key, entry in header.items()
    }


def quantize(folder, x, format, rule, swizzled=False, global_scale=None):
    """The parts as the interpreter writes them, once the kernels have agreed."""
    result = Operand.random(np.random.default_rng(0), format, x.shape, swizzled)
    inputs = [x] if global_scale is None else [x, np.asarray(global_scale, F32)]
    types = ", ".join(map(type_of, result.parts))
    text = f"""func.func @main({parameters(inputs)}) -> ({types}) {{
      %q = sl.quantize %a0 {"global %a1" * (len(inputs) - 1)} rule = {rule}
          : {", ".join(map(type_of, inputs))} -> {result.type}
      %p:{len(result.parts)} = sl.disassemble %q : {result.type} -> {types}
      return {", ".join(f"%p#{i}" for i in range(len(result.parts)))} : {types}
    }}"""
    codes = [f"u{part.itemsize}" for part in result.parts]
    meaning, *others = Program(folder, text, inputs, codes).everywhere(processors=EVERY)
    for parts in others:
        for got, expected in zip(parts, meaning, strict=True):
            np.testing.assert_array_equal(got, expected)
    return meaning


def cast(folder, x, *targets):
    types = [type_of(np.empty(x.shape, target)) for target in targets]
    lines = [f"%r{i} = stablehlo.convert %a0 : ({type_of(x)}) -> {t}" for i, t in enumerate(types)]
    text = f"""func.func @main(%a0: {type_of(x)}) -> ({", ".join(types)}) {{
      {" ".join(lines)}
      return {", ".join(f"%r{i}" for i in range(len(types)))} : {", ".join(types)}
    }}"""
    return Program(folder, text, [x], targets).everywhere()


def pack_nibbles(codes):
    return codes[..., ::2] | codes[..., 1::2] << 4


@pytest.mark.parametrize("dtype", [F32, BF16, F16])
@pytest.mark.parametrize(
    ("name", "rule"),
    [
        *(
            (name, rule)
            for name in ("mxfp4", "mxfp8", "mxfp8_e5m2")
            for rule in ("floor", "round_up", "xla")
        ),
        *(
            (name, "nearest")
            for name in ("nvfp4", "q4_0", "q8_0", "int8_channel", "int4_g6", "int4_g128")
        ),
        ("q4_0", "ggml"),
        ("q8_0", "ggml"),
    ],
)
def test_kernels_write_the_interpreters_bytes(tmp_path, name, rule, dtype):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, 67, 384)) * 2.0 ** rng.integers(-12, 8, (2, 67, 1))
    x[0, 1], x[0, 2], x[0, 3] = 0, x[0, 2] * 2.0**-130, rng.integers(-24, 25, 384) / 4
    x[1, 0, 5], x[1, 1, 40] = np.nan, -np.inf
    format = FORMATS[name]
    codes, scales, *rest = quantize(tmp_path, x.astype(dtype), format, rule)

    parts = zip([scales, *rest], format.levels, strict=True)
    scale_values = [part.view(TYPES[level[0]]) for part, level in parts]
    values = Operand(format, codes.view(TYPES[format.element]), scale_values).values
    assert np.isnan(values[1, 0, 5]) and np.isnan(values[1, 1, 40])
    assert (np.isnan(values[0, 1]) if rule == "xla" else values[0, 1] == 0).all()
    # XLA's rule divides in the input's type, where a small f16 scale underflows.
    large = abs(x[0]).max(-1) > 1
    assert np.linalg.norm((values - x)[0, large]) < 0.15 * np.linalg.norm(x[0, large])


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("floor", [126, 127, 127, 127, 127]), ("round_up", [126, 127, 127, 128, 128])],
)
def test_mxfp4_scale_of_a_constant_block(tmp_path, rule, expected):
    x = np.repeat(F32([[3, 4, 6, 6.5, 7]]), 32, 1)
    assert list(quantize(tmp_path, x, FORMATS["mxfp4"], rule)[1][0]) == expected


def test_nvfp4_scales_saturate_under_a_given_global(tmp_path):
    x = np.full((1, 16), 6000, F32)
    codes, scales, _ = quantize(tmp_path, x, FORMATS["nvfp4"], "nearest", global_scale=1)
    assert (scales == 0x7E).all() and (codes == 7).all()


@pytest.mark.parametrize("m", [1, 127, 129])
def test_swizzled_scales_have_zero_padding(tmp_path, m):
    x = np.random.default_rng(m).standard_normal((2, m, 48), F32)
    plain = quantize(tmp_path, x, FORMATS["nvfp4"], "nearest")[1]
    swizzled = quantize(tmp_path, x, FORMATS["nvfp4"], "nearest", swizzled=True)[1]
    np.testing.assert_array_equal(swizzled, swizzle(plain, 0))


@pytest.mark.parametrize("format", [FORMATS["nvfp4"], Format("si4", (("f32", 2, 16),))], ids=str)
def test_relayout_cleans_padding_and_keeps_values(tmp_path, format):
    dirty = Operand.random(np.random.default_rng(0), format, (2, 131, 48), swizzled=True)
    types = ", ".join(map(type_of, dirty.parts))
    values, scales = type_of(dirty.values.astype(BF16)), type_of(dirty.parts[1])
    text = f"""func.func @main({parameters(dirty.parts)}) -> ({values}, {scales}) {{
      {dirty.assemble("%w", 0)[0]}
      %clean = sl.relayout %w : {dirty.type} -> {dirty.type}
      %p:{len(dirty.parts)} = sl.disassemble %clean : {dirty.type} -> {types}
      %v = sl.dequantize %clean : {dirty.type} -> {values}
      return %v, %p#1 : {values}, {scales}
    }}"""
    program = Program(tmp_path, text, dirty.parts, [BF16, dirty.parts[1].dtype])
    for got_values, got_scales in program.everywhere(weights=[0]):
        assert_same(got_values, dirty.values.astype(BF16))
        assert_same(got_scales, swizzle(dirty.scales[0], 0))


NARROW = [E2M1, E4M3, E5M2, E8M0, F16, BF16]


@pytest.mark.parametrize("dtype", NARROW)
def test_every_code_decodes_as_in_ml_dtypes(tmp_path, dtype):
    size = np.dtype(dtype).itemsize
    x = np.arange(16 if dtype is E2M1 else 256**size, dtype=f"u{size}").view(dtype)
    for (result,) in cast(tmp_path, x, F32):
        assert_same(result, x.astype(F32))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_tie_rounds_as_in_ml_dtypes(tmp_path):
    halves = np.arange(0, 1 << 32, 1 << 12, dtype=np.uint32)[::3]
    x = np.concatenate([halves[::5] - 1, halves, halves[::7] + 1]).view(F32)
    for results in cast(tmp_path, x, *NARROW):
        for result in results:
            assert_same(result, x.astype(result.dtype))


@needs_data
@pytest.mark.parametrize("dtype", [E2M1, E4M3, E5M2, E8M0])
def test_decode_tables(tmp_path, dtype):
    table = json.loads((DATA / "ml_dtypes_decode_tables.json").read_text())[np.dtype(dtype).name]
    for (result,) in cast(tmp_path, np.arange(len(table), dtype="u1").view(dtype), F32):
        assert_same(result, np.array(table, np.float64))


def read_onnx(name):
    case = json.loads((DATA / "onnx" / "all_cases.json").read_text())[f"test_{name}"]
    return {
        key: np.array(entry["values"], np.float64).astype(entry["dtype"]).reshape(entry["shape"])
        for key, entry in case.items()
        if key != "attrs"
    }


@needs_data
@pytest.mark.parametrize(
    "name",
    [
        *(
            "FLOAT16_to_FLOAT4E2M1",
            "FLOAT_to_FLOAT4E2M1",
            "FLOAT4E2M1_to_FLOAT",
            "FLOAT4E2M1_to_FLOAT16",
        ),
        *("FLOAT_to_FLOAT8E4M3FN", "FLOAT_to_FLOAT8E5M2"),
        *("e8m0_FLOAT8E8M0_to_FLOAT", "e8m0_FLOAT8E8M0_to_FLOAT16"),
    ],
)
def test_onnx_casts(tmp_path, name):
    x, expected = read_onnx(f"cast_{name}").values()
    # ONNX saturates, and a StableHLO convert does not.
    limit = {E4M3: 448, E5M2: 57344}.get(expected.dtype.type)
    for (result,) in cast(tmp_path, np.clip(x, -limit, limit) if limit else x, expected.dtype):
        np.testing.assert_array_equal(bits(result), bits(expected))


@needs_data
@pytest.mark.parametrize("name", ["FLOAT", "FLOAT16"])
def test_onnx_rounds_scales_up(tmp_path, name):
    x, expected = read_onnx(f"cast_e8m0_{name}_to_FLOAT8E8M0").values()
    blocks = np.repeat(x.astype(F32) * 6, 32, 1)
    scales = quantize(tmp_path, blocks, FORMATS["mxfp4"], "round_up")[1]
    np.testing.assert_array_equal(scales, bits(expected))


@needs_data
@pytest.mark.parametrize("name", ["e4m3fn", "e5m2", "float4e2m1"])
def test_onnx_quantize_linear(tmp_path, name):
    x, scale, _, expected = read_onnx(f"quantizelinear_{name}").values()
    x = np.atleast_2d(x / scale.reshape(-1, 1))
    # A global of 2^-20 saturates the block scale at 448, which these inputs undo.
    block = np.concatenate([x, np.full((len(x), 16 - x.shape[1]), 1e6)], 1) * 448 * 2.0**-20
    format = Format(NAMES[expected.dtype], FORMATS["nvfp4"].levels)
    codes = quantize(tmp_path, block.astype(F32), format, "nearest", global_scale=2.0**-20)[0]
    assert_same(codes[:, : x.shape[1]].view(expected.dtype), expected)


@needs_data
@pytest.mark.parametrize(
    "name", ["e4m3fn", "e4m3fn_float16", "e5m2", "float4e2m1", "int4", "uint4"]
)
def test_onnx_dequantize_linear(tmp_path, name):
    codes, scale, *zero, expected = read_onnx(f"dequantizelinear_{name}").values()
    levels = ((NAMES[scale.dtype], "*", "*"),)
    w = Operand(
        Format(NAMES[codes.dtype], levels, int(zero[0][0]) if zero else 0), codes[None], [scale]
    )
    result = type_of(expected[None])
    text = f"""func.func @main({parameters(w.parts)}) -> {result} {{
      {w.assemble("%w", 0)[0]}
      %v = sl.dequantize %w : {w.type} -> {result}
      return %v : {result}
    }}"""
    for (values,) in Program(tmp_path, text, w.parts, [expected.dtype]).everywhere():
        assert_same(values, expected)


RULES = {"floor": "floor", "rceil": "round_up"}


@needs_data
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_torchao_corner_cases(tmp_path, dtype, rule):
    file, key = read_tensors("torchao_cases/mxfp8_corner_cases"), f"{dtype}.{rule}"
    codes, scales = quantize(tmp_path, file[f"{key}.input"], FORMATS["mxfp8"], RULES[rule])
    np.testing.assert_array_equal(scales, file[f"{key}.scale"])
    np.testing.assert_array_equal(codes, file[f"{key}.data"])


@needs_data
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("name", "element"), [("mxfp4", "e2m1"), ("mxfp8", "e4m3")])
def test_torchao_mx(tmp_path, name, element, rule):
    file, key = read_tensors("producer_runs/torchao_mx"), f"{element}.{rule}"
    x = read_tensors("producer_runs/source")["weight"]
    codes, scales = quantize(tmp_path, x, FORMATS[name], RULES[rule])
    np.testing.assert_array_equal(scales, file[f"{key}.scale"])
    stored = pack_nibbles(codes) if name == "mxfp4" else codes
    np.testing.assert_array_equal(stored, file[f"{key}.qdata"])


@needs_data
def test_model_optimizer(tmp_path):
    x = read_tensors("producer_runs/source")["weight"]
    file = read_tensors("producer_runs/modelopt_nvfp4")
    codes, scales, global_scale = quantize(tmp_path, x, FORMATS["nvfp4"], "nearest")
    assert global_scale.view(F32) == file["l.weight_scale_2"]
    np.testing.assert_array_equal(scales, file["l.weight_scale"])
    np.testing.assert_array_equal(pack_nibbles(codes), file["l.weight"])

    file = read_tensors("producer_runs/modelopt_mxfp8")
    codes, scales = quantize(tmp_path, x, FORMATS["mxfp8"], "round_up")
    np.testing.assert_array_equal(scales, file["l.weight_scale"])
    np.testing.assert_array_equal(codes, file["l.weight"])


@needs_data
@pytest.mark.parametrize("name", ["q4_0", "q8_0"])
def test_ggml(tmp_path, name):
    file = read_tensors("producer_runs/ggml_blocks")
    codes, scales = quantize(tmp_path, file["input"], FORMATS[name], "ggml")
    codes = codes.reshape(*scales.shape, 32)
    stored = codes[..., :16] | codes[..., 16:] << 4 if name == "q4_0" else codes
    blocks = np.concatenate([scales[..., None].view("u1"), stored], -1)
    np.testing.assert_array_equal(blocks.reshape(len(blocks), -1), file[f"{name}.blocks"])
