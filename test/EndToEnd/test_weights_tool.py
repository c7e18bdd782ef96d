"""sl-weights: lint, quantize, pack, diagnose and layout."""

import json

import gguf
import numpy as np
import pytest
import safetensors
from checkpoints import (
    dequantize,
    inspect,
    linear,
    load,
    modelopt,
    nvfp4,
    probe,
    random_blocks,
    save,
    save_folder,
    save_gguf,
)
from harness import BF16, assert_same, assert_within, bits, expect_error, succeed, tool
from operands import Operand, swizzle
from test_checkpoints import CONVENTIONS

pytestmark = pytest.mark.runtime


def lint(path, *flags):
    result = tool("sl-weights", "lint", path, *flags)
    return result.returncode, result.stderr


@pytest.mark.parametrize(("code", "message"), [(0x7F, "NaN scale"), (0xB8, "negative scale")])
def test_lint_names_a_bad_scale(tmp_path, code, message):
    w = probe(20, 4)
    bits(w.scales[0])[17:, 2] = code
    status, text = lint(save(tmp_path / "w.safetensors", modelopt(w)))
    assert status == 1 and f"'l.weight': {message} at index [17, 2], and 2 more" in text


def test_lint_only_warns_of_what_is_valid(tmp_path):
    dirty = nvfp4(np.random.default_rng(0), swizzled=True)
    tensors = modelopt(dirty, "m.gate_proj") | modelopt(probe(2, 4, 0.5), "m.up_proj")
    status, text = lint(save(tmp_path / "w.safetensors", tensors))
    assert status == 0 and "dirty padding: 1268 bytes" in text and "unequal global scales" in text


def test_lint_checks_exclusions_by_fused_and_prefixed_names(tmp_path):
    tensors = modelopt(probe(2, 4), "model.attn.o_proj") | {
        "model.attn.q_proj.weight": np.ones((2, 64), BF16)
    }
    for ignore, status in (
        [["attn.qkv_proj"], 0],
        [["re:.*q_proj$"], 0],
        [[], 1],
        [["model.attn*"], 1],
    ):
        config = {"quantization_config": {"quant_algo": "NVFP4", "ignore": ignore}}
        assert lint(save_folder(tmp_path, tensors, config))[0] == status
        assert inspect(tmp_path)["model.attn.q_proj.weight"]["format"] == "bf16"


def test_a_split_through_a_block_is_a_fault(tmp_path):
    path = save(
        tmp_path / "w.safetensors",
        modelopt(probe(8, 6), "m.down_proj") | modelopt(probe(8, 6), "m.up_proj"),
    )
    assert lint(path, "--tp=2") == (0, "")
    expect_error(
        "'m.down_proj.weight': --tp=4: splitting K = 96 4 ways cuts a block of 16 at K = 24",
        "sl-weights",
        "lint",
        path,
        "--tp=4",
    )
    expect_error(
        "at K = 24", "sl-weights", "pack", path, "--tp=4", "--target=host", "-o", tmp_path / "out"
    )
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["w.safetensors"]


@pytest.mark.parametrize(
    ("format", "limit"),
    [
        ("nvfp4", 0.11),
        ("mxfp4", 0.13),
        ("mxfp8", 0.03),
        ("q4_0", 0.1),
        ("q8_0", 0.006),
        ("int8", 0.008),
    ],
)
def test_quantize(tmp_path, format, limit):
    rng = np.random.default_rng(0)
    names = ["m.gate_proj.weight", "m.up_proj.weight", "m.embed_tokens.weight"]
    tensors = {
        name: (rng.standard_normal((40, 96)) * (index + 1)).astype(BF16)
        for index, name in enumerate(names)
    }
    source = save_folder(
        tmp_path / "source", tensors | {"norm.weight": np.ones(96, BF16)}, {"vocab_size": 40}
    )
    (source / "tokenizer.json").write_text("{}")
    out = tmp_path / "out"
    report = succeed("sl-weights", "quantize", source, f"--format={format}", "-o", out).stdout

    assert lint(out) == (0, "") and (out / "tokenizer.json").exists()
    assert json.loads((out / "config.json").read_text())["vocab_size"] == 40
    assert safetensors.deserialize((out / "model.safetensors").read_bytes())
    assert_same(dequantize(tmp_path, out, names[2]), tensors[names[2]])
    for name in names[:2]:
        values, original = dequantize(tmp_path, out, name), tensors[name].astype(np.float32)
        error = np.linalg.norm(values - original) / np.linalg.norm(original)
        assert error < limit
        assert float(report.split(f"{name}: relative RMS error ")[1].split()[0]) == pytest.approx(
            error, 1e-3
        )
        if format.startswith("q"):
            kind = gguf.GGMLQuantizationType[format.upper()]
            assert (
                values != gguf.quants.dequantize(gguf.quants.quantize(original, kind), kind)
            ).mean() < 1e-3

    before = (source / "model.safetensors").read_bytes()
    for target in (source, source / "model.safetensors"):
        expect_error(
            "would overwrite an input",
            "sl-weights",
            "quantize",
            source,
            f"--format={format}",
            "-o",
            target,
        )
    assert (source / "model.safetensors").read_bytes() == before
    expect_error(
        "is already quantized",
        "sl-weights",
        "quantize",
        out,
        "--format=int8",
        "-o",
        tmp_path / "again",
    )


def test_quantize_clamps_an_outlier_and_refuses_nan(tmp_path):
    w = np.ones((2, 32), np.float32)
    w[1, 20] = 6000
    command = (
        "sl-weights",
        "quantize",
        tmp_path / "w",
        "--format=nvfp4",
        "-o",
        tmp_path / "q.safetensors",
    )
    save(tmp_path / "w", {"l.weight": w})
    succeed(*command)
    assert bits(load(tmp_path / "q.safetensors")["l.weight_scale"]).max() == 0x7E
    w[0, 0] = np.nan
    save(tmp_path / "w", {"l.weight": w})
    expect_error("'l.weight' holds a NaN", *command)


@pytest.mark.parametrize("target", ["host", "sm_100a", "sm_90a"])
@pytest.mark.parametrize(
    "name", ["modelopt_swizzled", "ct_nvfp4", "gpt_oss", "ct_int4_zero_points", "deepseek", "Q6_K"]
)
def test_pack_is_lossless_and_needs_no_relayout(tmp_path, target, name):
    if name in CONVENTIONS:
        source = save(tmp_path / "source", CONVENTIONS[name][0])
    else:
        source = save_gguf(
            tmp_path / "source",
            {"l.weight": random_blocks(np.random.default_rng(0), name, 20, 256)},
        )
    once, twice = tmp_path / "once.safetensors", tmp_path / "twice.safetensors"
    succeed("sl-weights", "pack", source, f"--target={target}", "-o", once)
    succeed("sl-weights", "pack", once, f"--target={target}", "-o", twice)
    assert once.read_bytes() == twice.read_bytes()
    values = dequantize(tmp_path, source)
    assert_same(dequantize(tmp_path, once), values)
    assert lint(once) == (0, "")

    program = linear(tmp_path, once, np.eye(values.shape[1]))
    flags = (f"--weights={once}", f"--target={target}")
    # A weight-only dot on a GPU reads fragments, which no file holds.
    repacks = int(target != "host")
    assert program.compile(*flags)["scale_relayouts"] == {"per_call": 0, "load_time": repacks}
    if target == "sm_100a" and name in ("modelopt_swizzled", "ct_nvfp4"):
        for rows in (1, 20):
            narrow = linear(tmp_path, once, np.eye(values.shape[1])[:rows])
            report = narrow.compile(*flags, "--activations=nvfp4")
            assert report["scale_relayouts"] == {"per_call": 0, "load_time": 0}
        program = linear(tmp_path, once, np.eye(values.shape[1]))
    program.compile(f"--weights={once}")
    assert_within(program.run()[0], values.T, 1e-6 * abs(values).max(1))


@pytest.mark.parametrize("target", ["host", "sm_120a"])
def test_pack_for_tensor_parallelism(tmp_path, target):
    w = probe(256, 8, 0.5)
    source = save(tmp_path / "source", modelopt(w, "m.o_proj") | modelopt(w, "m.q_proj"))
    packed, again = tmp_path / "packed", tmp_path / "again"
    succeed("sl-weights", "pack", source, f"--target={target}", "--tp=2", "-o", packed)
    succeed("sl-weights", "pack", packed, f"--target={target}", "--tp=2", "-o", again)
    assert (packed / "model.safetensors").read_bytes() == (again / "model.safetensors").read_bytes()
    for name, axis in (("m.o_proj.weight", 1), ("m.q_proj.weight", 0)):
        assert_same(dequantize(tmp_path, packed, name), w.values)
        for rank, part in enumerate(np.split(w.values, 2, axis)):
            assert_same(dequantize(tmp_path, packed, name, f"--rank={rank}"), part)


@pytest.mark.parametrize("target", ["host", "sm_100a"])
def test_pack_splits_float_experts(tmp_path, target):
    name = "blk.0.ffn_up_exps.weight"
    w = np.random.default_rng(0).standard_normal((3, 40, 64), np.float32)
    source, packed = save(tmp_path / "source", {name: w}), tmp_path / "packed"
    succeed("sl-weights", "pack", source, f"--target={target}", "--tp=2", "-o", packed)
    assert_same(dequantize(tmp_path, packed, name), w)
    for rank, part in enumerate(np.split(w, 2, axis=1)):
        np.testing.assert_array_equal(dequantize(tmp_path, packed, name, f"--rank={rank}"), part)


@pytest.mark.parametrize(
    ("mistake", "phrases"),
    [
        ("none", ["no mistake"]),
        ("noise", ["no known mistake"]),
        ("missing", ["missing swizzle"]),
        ("doubled", ["doubled swizzle"]),
        ("nibbles", ["swapped nibbles"]),
        ("doubled nibbles", ["doubled swizzle", "swapped nibbles"]),
        ("inverted", ["inverted global"]),
        ("merged", ["merged global scale: that of 'm.k_proj.weight'"]),
        ("permuted", ["Q/K permutation for heads of 64"]),
    ],
)
def test_diagnose(tmp_path, mistake, phrases):
    rng = np.random.default_rng(0)
    w = nvfp4(rng, (256, 128))
    path = save(
        tmp_path / "w",
        modelopt(w, "m.q_proj") | modelopt(probe(2, 8, w.scales[1] * 1.2), "m.k_proj"),
    )
    codes, (scales, factor) = w.codes, w.scales
    if "missing" in mistake:
        scales = scales.reshape(2, 2, 32, 4, 4).transpose(0, 3, 2, 1, 4).reshape(256, 8)
    if "doubled" in mistake:
        scales = swizzle(scales, 0)
    if "nibbles" in mistake:
        codes = codes.reshape(256, -1, 2)[..., ::-1].reshape(256, -1)
    factor = {"inverted": 1 / factor, "merged": factor * 1.2}.get(mistake, factor)
    values = Operand(w.format, codes, [scales, np.asarray(factor)]).values
    if mistake == "permuted":
        values = values.reshape(4, 2, 32, 128).swapaxes(1, 2).reshape(256, 128)
    x = rng.standard_normal((3, 128))
    y = x @ values.T * (rng.uniform(0.5, 1.5, 256) if mistake == "noise" else 1)
    np.save(tmp_path / "x.npy", np.asfortranarray(x.astype(">f4")))
    np.save(tmp_path / "y.npy", y.astype(BF16))
    files = (f"--input={tmp_path}/x.npy", f"--output={tmp_path}/y.npy")
    lines = succeed(
        "sl-weights", "diagnose", path, "--tensor=m.q_proj.weight", *files
    ).stdout.splitlines()
    assert len(lines) == len(phrases) + (mistake not in ("none", "noise"))
    assert all(line.startswith(phrase) for line, phrase in zip(lines, phrases, strict=False))


@pytest.mark.parametrize(
    ("flags", "facts"),
    [
        ("--format=mxfp8 --shape=256,4096,6144", {"code_bytes": 6_442_450_944}),
        ("--format=nvfp4 --shape=576x2048 --layout=swizzled_128x4", {"scale_bytes": 81_920}),
        (
            "--format=nvfp4 --shape=256,128 --layout=scale_vec_1x --element=161,81",
            {"scale_offset": 3 * 512 + 16 + 4 + 1, "code_offset": 161 * 64 + 40, "code_bit": 4},
        ),
        ("--format=mxfp8 --shape=3,1048576,1024 --element=2,0,5", {"code_offset": 2**31 + 5}),
        (
            "--format=q4_0 --shape=17,32 --layout=panels --element=16,0",
            {"total_bytes": 640, "code_offset": 384},
        ),
    ],
)
def test_layout(flags, facts):
    assert (
        facts.items()
        <= json.loads(succeed("sl-weights", "layout", *flags.split(), "--json").stdout).items()
    )
