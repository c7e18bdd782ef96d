"""GPTQ, AWQ, activation order, MLX's widths, torchao's integers and ggml's smallest blocks."""

import functools
import json
import pathlib

import gguf
import numpy as np
import pytest
from checkpoints import (
    dequantize,
    inspect,
    linear,
    load,
    parameter_type,
    random_blocks,
    save,
    save_gguf,
)
from gpu import FAMILIES, compile_for, needs_device, needs_hip, run
from harness import Program, assert_same, assert_within, expect_error, get_every_processor, succeed
from packings import awq, compressed_in_order_of_activations, gptq, mlx, torchao_bytes, torchao_int4
from test_checkpoints import check_weight
from test_models import open_model

PACKINGS = {
    "gptq": gptq(),
    "gptq_symmetric": gptq(sym=True),
    "gptq_v2": gptq(version=2),
    "gptq_2_bits": gptq(2),
    "gptq_3_bits": gptq(3, group=-1),
    "gptq_8_bits": gptq(8, group=128),
    "awq": awq(),
    **{f"mlx_{width}_bits": mlx(width) for width in (2, 3, 5, 6)},
    "torchao_int8": torchao_bytes(8, 160),
    "torchao_intx": torchao_bytes(4, 32),
    **{
        kind: torchao_int4(kind)
        for kind in ("Int4Tensor", "Int4PlainInt32Tensor", "Int4TilePackedTo4dTensor")
    },
}
ORDERED = {
    "gptq": gptq(shuffled=True),
    "gptq_short_last_group": gptq(8, 2, sym=True, group=64, shuffled=True),
    "compressed_tensors": compressed_in_order_of_activations(),
}
MODELS = pathlib.Path(__file__).parent / "models"


def assert_decodes_to(got, values):
    assert_within(got, values, 2**-23 * abs(values))


@pytest.mark.runtime
@pytest.mark.parametrize("name", PACKINGS)
def test_packing(tmp_path, name):
    folder = PACKINGS[name].save(tmp_path / "model")
    assert list(inspect(folder)) == ["l.weight"]
    check_weight(tmp_path, folder, PACKINGS[name].values)
    succeed("sl-weights", "lint", folder)
    succeed("sl-weights", "pack", folder, "--target=gfx906", "-o", tmp_path / "packed")
    assert_decodes_to(dequantize(tmp_path, tmp_path / "packed"), PACKINGS[name].values)


GGML = ["IQ4_NL", "IQ4_XS", "Q2_K", "Q3_K"]
ON_GPUS = [*GGML, "gptq", "gptq_8_bits", "mlx_5_bits", "torchao_int8", "Int4Tensor"]


def make_dot(scratch, name, rows):
    """The program, the flag for its weights, and a check of its result."""
    if name in GGML:
        entry = random_blocks(np.random.default_rng(0), name, 37, 256)
        path = save_gguf(scratch / "w.gguf", {"l.weight": entry})
        values = gguf.quants.dequantize(*entry).astype(float)
    else:
        path, values = PACKINGS[name].save(scratch / "model"), PACKINGS[name].values
    # Rows of int8 are exact under --activations=int8.
    x = np.random.default_rng(1).integers(-127, 128, (rows, values.shape[1])).astype(float)
    x[:, ::16] = 127
    x[0], x[-1, 1::2] = 127, -127
    bound = 2**-19 * abs(x).sum(1, keepdims=True) * abs(values).max(1)
    check = functools.partial(assert_within, expected=x @ values.T, bound=bound)
    return linear(scratch, path, x), f"--weights={path}", check


@pytest.mark.parametrize(("name", "rows"), [("IQ4_XS", 2), ("mlx_6_bits", 2), ("mlx_6_bits", 9)])
def test_codes_too_large_for_narrow_sums(tmp_path, name, rows):
    program, weights, check = make_dot(tmp_path, name, rows)
    for run_plan in program.compile_for(get_every_processor(), weights, "--activations=int8"):
        assert [dot["kernel"] for dot in program.report["dots"]] == ["int8"]
        check(run_plan()[0])


def check_on_gpu(scratch, name, chip, rows, activations):
    program, weights, check = make_dot(scratch, name, rows)
    report = compile_for(program, chip, weights, f"--activations={activations}")
    assert not any(dot["fallback"] or dot["kernel"] == "naive" for dot in report["dots"])
    check(run(program)[0])
    return " ".join(launch["kernel"] for launch in report["launches"])


@needs_device
@pytest.mark.cuda
@pytest.mark.parametrize(("seed", "name"), list(enumerate(ON_GPUS)))
def test_nvidia_kernels(tmp_path, seed, name):
    chip, activations = FAMILIES[seed % len(FAMILIES)], ["exact", "int8"][seed // 2 % 2]
    kernels = check_on_gpu(tmp_path, name, chip, [3, 21][seed % 2], activations)
    assert "small_m_mma_dot" in kernels or "fragment" in kernels


@needs_hip
@pytest.mark.hip
@pytest.mark.parametrize(
    ("name", "rows", "activations", "kernel"),
    [
        ("IQ4_NL", 2, "int8", "small_m_dot4"),
        ("IQ4_XS", 19, "int8", "dl_dot4"),
        ("IQ4_XS", 1, "exact", "small_m_fma"),
        ("Q2_K", 1, "int8", "small_m_dot4"),
        ("Q3_K", 19, "exact", "dl_"),
        ("awq", 19, "int8", "dl_dot4"),
    ],
)
def test_amd_kernels(tmp_path, name, rows, activations, kernel):
    assert kernel in check_on_gpu(tmp_path, name, "gfx906", rows, activations)


@pytest.mark.runtime
@pytest.mark.parametrize(
    "model",
    [
        "llama_gguf_iq4/model.gguf",
        "llama_gguf_q3_k/model.gguf",
        "llama_mlx_mixed",
        "llama_torchao_int8",
        "qwen2_gptq",
    ],
)
def test_logits_of_other_engines(tmp_path, model):
    folder = MODELS / model.partition("/")[0]
    program = open_model(tmp_path, MODELS / model, np.load(folder / "tokens.npy"))
    assert not any(dot["fallback"] for dot in program.compile("--activations=exact")["dots"])
    expected = np.load(folder / "logits.npy")
    assert_within(program.run()[0], expected, 1e-4 * abs(expected).max())


@pytest.mark.parametrize("name", ORDERED)
def test_activation_order(tmp_path, name):
    packing, packed = ORDERED[name], tmp_path / "packed"
    folder = packing.save(tmp_path / "model")
    succeed("sl-weights", "pack", folder, "--target=host", "-o", packed)
    (n, k), x = packing.values.shape, np.random.default_rng(0).standard_normal((3, 160), np.float32)
    for path in (folder, packed):
        (entry,) = inspect(path).values()
        assert entry["input_order"] == "l.input_order"
        assert_decodes_to(dequantize(tmp_path, path), packing.values)
        w, lhs, y = parameter_type(entry), f"tensor<3x{k}xf32>", f"tensor<3x{n}xf32>"
        text = f"""func.func @main(%x: {lhs}) -> {y} {{
          %w = sl.parameter "l.weight" : {w}
          %order = sl.parameter "l.input_order" : tensor<{k}xi32>
          %sorted = "stablehlo.gather"(%x, %order) {{
            dimension_numbers = #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [1],
              start_index_map = [1], index_vector_dim = 1>, slice_sizes = array<i64: 3, 1>
          }} : ({lhs}, tensor<{k}xi32>) -> {lhs}
          %y = sl.dot %sorted, %w acc f32 : {lhs}, {w} -> {y}
          return %y : {y}
        }}"""
        program = Program(tmp_path, text, [x])
        assert not any(dot["fallback"] for dot in program.compile(f"--weights={path}")["dots"])
        assert_within(program.run()[0], x @ packing.values.T, 1e-5 * abs(x) @ abs(packing.values.T))


def test_each_expert_has_its_own_order(tmp_path):
    packing = ORDERED["gptq"]
    folder = packing.save(tmp_path / "model")
    tensors = {
        f"experts.{expert}.up{name[1:]}": np.roll(part, expert) if "g_idx" in name else part
        for name, part in packing.tensors.items()
        for expert in (0, 1)
    }
    save(folder / "model.safetensors", tensors)
    first, second = dequantize(tmp_path, folder, "experts.*.up.weight")
    assert_decodes_to(first, packing.values)
    assert_same(second, dequantize(tmp_path, folder, "experts.1.up.weight"))
    assert (first != second).any()


def test_an_order_is_never_ignored(tmp_path):
    packing = ORDERED["gptq"]
    folder = packing.save(tmp_path / "model")
    program = linear(tmp_path, folder, np.ones((1, 160)))
    flags = (program.source, f"--weights={folder}", "-o", program.plan)
    expect_error("the graph never reads 'l.input_order'", "sl-compile", *flags)

    x = np.random.default_rng(0).standard_normal((2, 160), np.float32)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", np.float32(x @ packing.values.T))
    flags = ("--tensor=l.weight", f"--input={tmp_path}/x.npy", f"--output={tmp_path}/y.npy")
    assert "no mistake" in succeed("sl-weights", "diagnose", folder, *flags).stdout

    pack = ("sl-weights", "pack", folder, "--target=host", "--tp=2", "-o", tmp_path / "packed")
    for layer in ("down_proj", "up_proj"):
        tensors = {layer + name[1:]: part for name, part in packing.tensors.items()}
        save(folder / "model.safetensors", tensors)
        if layer == "down_proj":
            expect_error("it has an activation order", *pack)
    succeed(*pack)
    half = dequantize(tmp_path, tmp_path / "packed", "up_proj.weight", "--rank=1")
    assert_decodes_to(half, packing.values[48:])

    file = tmp_path / "packed" / "model.safetensors"
    order = load(file)["up_proj.weight.input_order"]
    file.write_bytes(file.read_bytes().replace(order.tobytes(), (order // 2).tobytes()))
    expect_error("does not name each column once", "sl-weights", "inspect", file)


def test_what_a_gptq_folder_may_leave_out(tmp_path):
    plain = PACKINGS["gptq_symmetric"]
    (entry,) = inspect(plain.save(tmp_path / "m")).values()
    assert entry["format"] == "q4_0"
    assert "input_order" not in entry
    # A layer of its own size, and symmetric zero points of the other version.
    for settings in (
        {"bits": 8, "group_size": 128, "dynamic": {"+:l": {"bits": 4, "group_size": 32}}},
        {"quant_method": "auto-round"},
    ):
        changed = plain.change({"l.qzeros": plain.tensors["l.qzeros"] + 0x11111111}, **settings)
        assert_same(dequantize(tmp_path, changed.save(tmp_path / "m")), plain.values)
    second = PACKINGS["gptq_v2"]
    folder = second.change({"l.g_idx": None}).save(tmp_path / "m")
    (folder / "config.json").write_text("{}")
    (folder / "quantize_config.json").write_text(json.dumps(second.config["quantization_config"]))
    assert_decodes_to(dequantize(tmp_path, folder), second.values)


def damage(name, part, change):
    packing = PACKINGS[name]
    return packing.change({part: change(packing.tensors.get(part))})


DAMAGED = {
    "its part 'l.qzeros' is missing": damage("gptq", "l.qzeros", lambda _: None),
    "its part 'l.qweight' is missing": damage("awq", "l.qweight", lambda _: None),
    "which is not a zero point of 2, 3, 4 or 8": damage("gptq", "l.qzeros", lambda z: z[1:]),
    "neither GPTQ's packing nor AWQ's": damage("gptq", "l.qweight", lambda q: q[:, 1:]),
    "in group 5, but the scales have 5": damage("gptq", "l.g_idx", lambda g: g + 1),
    "more than 32 columns in group 0": damage("gptq", "l.g_idx", lambda g: g // 2),
    "'l.g_idx' is missing": ORDERED["gptq"].change({"l.g_idx": None}),
    "the config says groups of 64": PACKINGS["gptq"].change(group_size=64),
    "have 4 bits, but the config says 8": PACKINGS["gptq"].change(bits=8),
    "the packing 'marlin'": PACKINGS["gptq"].change(checkpoint_format="marlin"),
    "holds zero points less one": PACKINGS["gptq"].change(quant_method="other"),
    "AWQ's version 'gemv'": PACKINGS["awq"].change(version="gemv"),
    "no whole number of codes of 5 bits": damage("mlx_5_bits", "l.weight", lambda w: w[:, 1:]),
    "'l.g_idx' is not supported": damage("mlx_3_bits", "l.g_idx", lambda _: np.int32([0])),
    "rescales the layer's input": damage("Int4Tensor", "l._weight_act_pre_scale", lambda _: 2),
    "need the shape [5, 37]": damage("Int4Tensor", "l._weight_scale", np.transpose),
    "_zero_point' is missing": damage("torchao_int8", "l._weight_zero_point", lambda _: None),
    "outside its 'target_dtype'": damage("torchao_intx", "l._weight_qdata", lambda q: q * 2),
    "does not hold its 'shape'": damage(
        "Int4TilePackedTo4dTensor", "l._weight_qdata", lambda q: q[1:]
    ),
}


@pytest.mark.parametrize("message", DAMAGED)
def test_damage_is_named(tmp_path, message):
    folder = DAMAGED[message].save(tmp_path / "m")
    flags = ("--tensor=l.weight", "-o", tmp_path / "y.npy")
    expect_error(message, "sl-weights", "dequantize", folder, *flags)
