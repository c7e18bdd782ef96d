"""Each producer's convention, from the file to the kernel; and files that are wrong."""

import json
import shutil
import struct

import gguf
import numpy as np
import pytest
from checkpoints import (
    DATA,
    F16_FIELDS,
    dequantize,
    inspect,
    linear,
    load,
    make_conventions,
    modelopt,
    needs_data,
    nibbles,
    nvfp4,
    probe,
    random_blocks,
    save,
    save_folder,
    save_gguf,
    save_raw,
)
from harness import (
    BF16,
    E4M3,
    KERNEL_SETS,
    assert_same,
    assert_within,
    bits,
    expect_error,
    succeed,
    tool,
)
from operands import swizzle

pytestmark = pytest.mark.runtime

CONVENTIONS = {name: rest for name, *rest in make_conventions(np.random.default_rng(0))}
KINDS = gguf.GGMLQuantizationType


def check_weight(scratch, path, values, name="l.weight"):
    """It decodes to `values`, and stays quantized on its way to every kernel."""
    largest = abs(values).max(-1, keepdims=True)
    assert_within(dequantize(scratch, path, name), values, 2**-22 * largest)
    # Rows of int8 are exact under --activations=int8.
    x = np.random.default_rng(1).integers(-127, 128, (5, values.shape[1])).astype(float)
    x[:, ::16] = 127
    program = linear(scratch, path, x, name)
    bound = 2**-20 * abs(x).sum(1, keepdims=True) * largest.T
    assert_within(
        program._call("sl-interpret", program.source, f"--weights={path}")[0], x @ values.T, bound
    )
    for activations in ("exact", "int8"):
        report = program.compile(f"--weights={path}", f"--activations={activations}")
        assert not any(dot["fallback"] for dot in report["dots"])
        for kernels in KERNEL_SETS:
            assert_within(program.run(f"--kernels={kernels}")[0], x @ values.T, bound)


@pytest.mark.parametrize("name", CONVENTIONS)
def test_convention(tmp_path, name):
    tensors, values, config = CONVENTIONS[name]
    folder = save_folder(tmp_path / "model", tensors, config)
    assert list(inspect(folder)) == ["l.weight"]
    check_weight(tmp_path, folder, values)
    succeed("sl-weights", "lint", folder)


@pytest.mark.parametrize("name", [*F16_FIELDS, "MXFP4", "NVFP4", "F32", "F16", "BF16"])
def test_gguf_type_agrees_with_the_gguf_package(tmp_path, name):
    rng = np.random.default_rng(0)
    if name in ("F32", "F16", "BF16"):
        entry = (
            gguf.quants.quantize(rng.standard_normal((19, 512), np.float32), KINDS[name]),
            KINDS[name],
        )
    else:
        entry = random_blocks(rng, name, 19, 512)
    path = save_gguf(tmp_path / "w.gguf", {"l.weight": entry})
    check_weight(tmp_path, path, gguf.quants.dequantize(*entry).astype(float))


def test_gguf_global_scale_for_each_expert(tmp_path):
    blocks, kind = random_blocks(np.random.default_rng(0), "NVFP4", 6, 64)
    tensors = {"e.weight": (blocks.reshape(2, 3, -1), kind), "e.scale": np.float32([2, 0.25])}
    expected = gguf.quants.dequantize(blocks, kind).reshape(2, 3, 64) * [[[2]], [[0.25]]]
    assert_same(dequantize(tmp_path, save_gguf(tmp_path / "w.gguf", tensors), "e.weight"), expected)


@needs_data
@pytest.mark.parametrize(
    ("file", "name", "expected"),
    [
        (file, "l.weight", "expected")
        for file in [
            "ct_int4_asym",
            "ct_int4_sym",
            "ct_int8",
            "ct_nvfp4",
            "modelopt_mxfp8",
            "modelopt_nvfp4",
        ]
    ]
    + [("gptoss_mxfp4", "experts.down_proj", "expected"), ("torchao_nvfp4", "weight", "expected")]
    + [("mlx", f"{mode}.weight", f"{mode}.expected") for mode in ("mxfp4", "mxfp8", "nvfp4")],
)
def test_producers_own_bytes(tmp_path, file, name, expected):
    path = DATA / "producer_runs" / f"{file}.safetensors"
    values = load(path)[expected]
    precision = 2**-8 if values.dtype == BF16 else 2**-22
    assert_within(dequantize(tmp_path, path, name), values, precision * abs(values.astype(float)))


@needs_data
def test_producers_bytes_in_other_containers(tmp_path):
    ggml = load(DATA / "producer_runs" / "ggml_blocks.safetensors")
    for name in ("mxfp4", "nvfp4", "q4_0", "q8_0"):
        path = save_gguf(
            tmp_path / "w.gguf", {"l.weight": (ggml[f"{name}.blocks"], KINDS[name.upper()])}
        )
        assert_same(dequantize(tmp_path, path), ggml[f"{name}.expected"])
    ao = load(DATA / "producer_runs" / "torchao_nvfp4.safetensors")
    path = save(tmp_path / "w.safetensors", ao | {"scale": ao["scale_swizzled"]})
    assert_within(
        dequantize(tmp_path, path, "weight"), ao["expected"], 2**-22 * abs(ao["expected"])
    )
    assert inspect(DATA / "producer_runs" / "dtype_names.safetensors")["f4"]["shape"] == [1, 8]


def test_layout_warns_of_zero_points_that_share_words(tmp_path):
    tensors = {
        "l.weight_packed": np.zeros((8, 16), np.int32),
        "l.weight_shape": np.int64([8, 64]),
        "l.weight_scale": np.ones((8, 2), np.float16),
        "l.weight_zero_point": np.zeros((2, 2), np.int32),
    }
    query = "sl-weights", "layout", save(tmp_path / "w.safetensors", tensors), "--tensor=l.weight"
    assert "in its own way" in succeed(*query).stderr
    assert succeed(*query, "--layout=row_major").stderr == ""


def test_what_a_file_cannot_state(tmp_path):
    w = probe(128, 4)
    w.codes[:, 1::2] = 0
    tensors = modelopt(w) | {
        "l.weight": nibbles(w.codes) << 4,
        "l.weight_scale": swizzle(w.scales[0], 0),
    }
    path = save(tmp_path / "w.safetensors", tensors)
    assert "assumed" in inspect(path)["l.weight"]["inferred_from"]["layout"]
    flags = ["--scale-layout=swizzled_128x4", "--nibble-order=high_first"]
    assert_same(dequantize(tmp_path, path, "l.weight", *flags), w.values)
    program = linear(tmp_path, path, np.tile([[2, 0]], 32))
    program.compile(f"--weights={path}", *flags)
    assert list(program.run()[0][0, :3]) == [92, 60, 120]
    query = "sl-weights", "layout", path, "--tensor=l.weight", "--element=0,0"
    assert succeed(*query, flags[0]).stderr == ""
    assert "orders or pads 'l.weight' in its own way" in succeed(*query, *flags).stderr

    ragged = modelopt(nvfp4(np.random.default_rng(0), swizzled=True), "ragged")
    expect_error(
        "state the layout with --scale-layout",
        "sl-weights",
        "inspect",
        save(path, tensors | ragged),
    )
    facts = {
        "l.weight": json.dumps({"_type": "NVFP4Tensor", "_data": {"is_swizzled_scales": True}})
    }
    save(
        path,
        {"l._weight_qdata": nibbles(w.codes), "l._weight_scale": tensors["l.weight_scale"]},
        facts,
    )
    assert_same(dequantize(tmp_path, path), w.values)


def test_padded_row_major_scales(tmp_path):
    w = probe(3, 3)
    scales = np.pad(bits(w.scales[0]), ((0, 1), (0, 2)), constant_values=0x7F).view(E4M3)
    path = save(tmp_path / "w.safetensors", modelopt(w) | {"l.weight_scale": scales})
    expect_error("need the shape [3, 3], or [128, 4]", "sl-weights", "inspect", path)
    assert_same(dequantize(tmp_path, path, "l.weight", "--scale-layout=row_major"), w.values)


ONES = np.full((1, 32), 0x22, np.uint8)


@pytest.mark.parametrize(
    ("tensors", "x", "expected"),
    [
        # A compressed-tensors global scale divides.
        (
            {
                "l.weight_packed": ONES,
                "l.weight_scale": np.full((1, 4), 448, E4M3),
                "l.weight_global_scale": np.float32([448]),
            },
            [1] * 64,
            64,
        ),
        # The first element is the low nibble.
        (
            {"l.weight_packed": ONES[:, :16] - 1, "l.weight_scale": np.uint8([[127]])},
            [1, 0] * 16,
            8,
        ),
        # E8M0's 0 is 2^-127, and its 255 is NaN.
        ({"l.weight_packed": ONES[:, :16], "l.weight_scale": np.uint8([[0]])}, [2.0**127] * 32, 32),
        ({"l.weight_packed": ONES[:, :16], "l.weight_scale": np.uint8([[255]])}, [1] * 32, np.nan),
        # An f32 scale is not rounded to a power of two.
        (
            {"l.weight": np.ones((1, 128), E4M3), "l.weight_scale_inv": np.float32([[0.75]])},
            [1] * 128,
            96,
        ),
        (
            {"l.weight": np.full((1, 32), -128, np.int8), "l.weight_scale": np.float32([[1]])},
            [-1] * 32,
            4096,
        ),
        (
            {"l.weight": np.full((1, 32), 127, np.int8), "l.weight_scale": np.float32([[1]])},
            [127] * 32,
            516128,
        ),
    ],
)
def test_known_faults_of_other_readers(tmp_path, tensors, x, expected):
    path = save(tmp_path / "w.safetensors", tensors)
    program = linear(tmp_path, path, np.array([x]))
    program.compile(f"--weights={path}")
    assert_within(program.run()[0], np.array([[expected]]), 1e-5)


def test_each_layer_loads_by_its_own_type_and_global(tmp_path):
    tensors = {"q.weight": np.ones((1, 64), BF16)}
    for layer, divisor in (("k", 1), ("v", 2)):
        tensors |= {
            f"{layer}.weight_packed": ONES,
            f"{layer}.weight_scale": np.ones((1, 4), E4M3),
            f"{layer}.weight_global_scale": np.float32([divisor]),
        }
    path = save(tmp_path / "w.safetensors", tensors)
    for layer, expected in (("q", 64), ("k", 64), ("v", 32)):
        program = linear(tmp_path, path, np.ones((1, 64)), f"{layer}.weight")
        program.compile(f"--weights={path}")
        assert_same(program.run()[0], np.float32(expected))


def test_hugging_face_cache_with_shards(tmp_path):
    w = nvfp4(np.random.default_rng(0))
    repo = tmp_path / "mes modèles" / "models--owner--name"
    snapshot = repo / "snapshots" / "abc123"
    snapshot.mkdir(parents=True)
    homes = {}
    for index, (name, array) in enumerate(modelopt(w).items()):
        homes[name] = f"model-0000{index + 1}-of-00003.safetensors"
        save(repo / "blobs" / str(index), {name: np.atleast_1d(array)})
        (snapshot / homes[name]).symlink_to(f"../../blobs/{index}")
    config = {"quantization_config": {"quant_method": "modelopt", "quant_algo": "NVFP4"}}
    for name, document in (("config", config), ("model.safetensors.index", {"weight_map": homes})):
        (snapshot / f"{name}.json").write_text(
            json.dumps(document, indent=1), "utf-8-sig", newline="\r\n"
        )
    for path in (repo, snapshot / "model.safetensors.index.json", snapshot / homes["l.weight"]):
        assert_same(dequantize(tmp_path, path), w.values.astype(np.float32))
    check_weight(tmp_path, snapshot, w.values)

    (repo / "blobs" / "1").unlink()
    expect_error(
        "00002-of-00003.safetensors', which holds the tensor 'l.weight_scale', is missing",
        "sl-weights",
        "inspect",
        repo,
    )


def test_a_plan_moves_with_its_weights_and_checks_them(tmp_path):
    rng, home = np.random.default_rng(0), tmp_path / "here"
    path = save(home / "weights" / "w.safetensors", modelopt(nvfp4(rng)))
    program = linear(home, path, np.eye(96))
    expect_error(
        "needs a checkpoint; pass --weights", "sl-compile", program.source, "-o", program.plan
    )
    expect_error(
        "would overwrite an input", "sl-compile", program.source, "-o", path, f"--weights={path}"
    )
    program.compile(f"--weights={path}")
    moved = shutil.copytree(home, tmp_path / "there")
    path.unlink()
    expect_error(
        "the plan's weights are not at", "sl-run", program.plan, *program.inputs, "--repeat=1"
    )

    # No value is part of the plan, and nor is the producer or the layout.
    other = nvfp4(rng, swizzled=True)
    replaced = save(moved / "weights" / "w.safetensors", modelopt(other))
    assert_within(
        program.run(f"--weights={replaced}")[0], other.values.T, 1e-6 * abs(other.values.T)
    )
    program.plan = moved / program.plan.name
    assert_within(program.run()[0], other.values.T, 1e-6 * abs(other.values.T))

    save(replaced, modelopt(nvfp4(rng, (128, 96))))
    expect_error(
        "'l.weight' is nvfp4 [128, 96], but the plan was compiled for nvfp4 [130, 96]",
        "sl-run",
        program.plan,
        *program.inputs,
        "--repeat=1",
    )
    expect_error(
        "is nvfp4 [128, 96], but the graph has",
        "sl-compile",
        program.source,
        "-o",
        program.plan,
        f"--weights={replaced}",
    )


GOOD = modelopt(probe(2, 4))


def without(name):
    return {key: value for key, value in GOOD.items() if key != name}


@pytest.mark.parametrize(
    ("tensors", "config", "message"),
    [
        (without("l.weight_scale"), None, "its part 'l.weight_scale' is missing"),
        (without("l.weight_scale_2"), None, "its part 'l.weight_scale_2' is missing"),
        (without("l.weight"), None, "its part 'l.weight' is missing"),
        (
            GOOD | {"l.pre_quant_scale": np.ones(64, BF16)},
            None,
            "'l.pre_quant_scale' is not supported",
        ),
        (
            CONVENTIONS["ct_int4"][0] | {"l.weight_g_idx": np.int32([0])},
            None,
            "not one integer for each of the 160 columns",
        ),
        ({"l.qweight": np.int32([[0]])}, None, "its part 'l.qzeros' is missing"),
        (
            {"l.weight": np.ones((1, 32), BF16), "l.weight_scale": np.float32(2)},
            None,
            "no convention that is supported",
        ),
        (GOOD, {"quant_algo": "MXFP8"}, "the config says 'MXFP8'"),
        (GOOD, {"quant_algo": "NVFP4", "group_size": 32}, "the config says group_size 32"),
        (
            GOOD,
            {"quant_method": "compressed-tensors"},
            "the config says quant_method 'compressed-tensors'",
        ),
        (
            CONVENTIONS["ct_int4"][0],
            {"config_groups": {"g": {"weights": {"symmetric": False}}}},
            "'weight_zero_point' is missing",
        ),
    ],
)
def test_weight_that_is_refused(tmp_path, tensors, config, message):
    folder = save_folder(
        tmp_path / "m",
        tensors | {"norm": np.float32([3])},
        config and {"quantization_config": config},
    )
    for command in (
        ["inspect"],
        ["lint"],
        ["dequantize", "--tensor=l.weight", "-o", tmp_path / "y.npy"],
    ):
        expect_error(message, "sl-weights", *command, folder)
    assert "model.safetensors': 'l.weight'" in tool("sl-weights", "lint", folder).stderr
    assert not (tmp_path / "y.npy").exists()
    assert dequantize(tmp_path, folder, "norm") == 3


def entry(shape="[4]", offsets="[0, 4]", name="t"):
    return f'"{name}": {{"dtype": "U8", "shape": {shape}, "data_offsets": {offsets}}}'


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (entry("[8]", "[0, 8]"), "tensor 't': its data ends at byte 8"),
        (entry("[3]"), "U8 [3] does not fill its 4 bytes"),
        (entry(offsets="[4, 0]"), "are not a start and an end"),
        (entry(offsets="[0, 18446744073709551615]"), "not a list of whole numbers"),
        (entry("[1073741824, 1073741824, 16]"), "past the limits"),
        (entry() + "," + entry(name="u"), "'t' and 'u' overlap"),
        (entry() + "," + entry(), "which is already in"),
        ('"t": ' + "[" * 100000, "nested deeper than the limit of 64"),
        ('"t": 3', "its entry is not a JSON object"),
        ('"t', "is not valid UTF-8 JSON"),
    ],
    ids=range(10),
)
def test_damaged_header(tmp_path, header, message):
    expect_error(
        message,
        "sl-weights",
        "inspect",
        save_raw(tmp_path / "w.safetensors", "{" + header + "}", bytes(4)),
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "is a Git LFS pointer"),
        (struct.pack("<Q", 1 << 40) + b"{}", "the limit is 100000000"),
        (b"GGUF" + struct.pack("<IQQ", 3, 1 << 50, 0), "tensors, and the limit is 1048576"),
        (
            b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 0) + struct.pack("<IIQ", 9, 0, 1 << 40),
            "the limit is 4194304",
        ),
        (b"GGUF" + struct.pack(">IQQ", 3, 0, 0), "big-endian"),
    ],
    ids=range(6),
)
def test_not_a_checkpoint(tmp_path, content, message):
    (tmp_path / "w").write_bytes(content)
    expect_error(message, "sl-weights", "inspect", tmp_path / "w")


def test_another_gguf_type(tmp_path):
    path = save_gguf(
        tmp_path / "w.gguf", {"l.weight": random_blocks(np.random.default_rng(0), "IQ3_S", 2, 256)}
    )
    expect_error("'l.weight': the GGUF type IQ3_S is not supported", "sl-weights", "inspect", path)


@pytest.mark.parametrize("container", ["safetensors", "gguf", "packed"])
def test_truncated_or_mutated_files_never_crash(tmp_path, container):
    rng, path = np.random.default_rng(0), tmp_path / "w.safetensors"
    if container == "gguf":
        save_gguf(path, {"l.weight": random_blocks(rng, "Q4_K", 2, 256)})
    else:
        save(tmp_path / "source", GOOD)
        shutil.copy(tmp_path / "source", path)
    if container == "packed":
        succeed("sl-weights", "pack", tmp_path / "source", "--target=host", "-o", path)
    whole = path.read_bytes()
    path.write_bytes(whole[:-1])
    expect_error("truncated", "sl-weights", "lint", path)
    for _ in range(100):
        damaged = bytearray(
            whole[: rng.integers(len(whole)) if rng.random() < 0.1 else None] or b"x"
        )
        damaged[rng.integers(min(len(damaged), 500))] = rng.choice([*b"0123456789", 0, 255])
        path.write_bytes(damaged)
        result = tool("sl-weights", "lint", path)
        assert result.returncode == 0 or (
            result.returncode == 1 and "sl-weights: error: '" in result.stderr
        ), result.stderr
