"""sl-weights on mixtures of experts, and on names that are on Hugging Face."""

import gguf
import numpy as np
import pytest
from checkpoints import dequantize, inspect, load, random_blocks, save, save_folder, save_gguf
from harness import BF16, E4M3, RUNTIME_BIN, assert_same, expect_error, succeed, tool

E, H, WIDTH = 3, 128, 64
# The names of gate and up, and of down; whether they are [E, K, N]; whether gate and up alternate.
STACKS = {
    "granitemoe": ("moe.input_linear.weight", "moe.output_linear.weight", False, False),
    "qwen3_moe": ("mlp.experts.gate_up_proj", "mlp.experts.down_proj", False, False),
    "qwen3_vl_moe": ("mlp.experts.gate_up_proj", "mlp.experts.down_proj", True, False),
    "gpt_oss": ("mlp.experts.gate_up_proj", "mlp.experts.down_proj", True, True),
}


def draw(*shape):
    """Each expert is 16 times as large as the one before."""
    values = np.random.default_rng(shape).standard_normal(shape)
    return (values * 16.0 ** np.arange(shape[0])[:, None, None]).astype(BF16)


def save_stacks(folder, family):
    """Returns the weights as [E, N, K]."""
    up, down, is_transposed, _ = STACKS[family]
    weights = {up: draw(E, 2 * WIDTH, H), down: draw(E, H, WIDTH)}
    stored = {name: w.swapaxes(1, 2) if is_transposed else w for name, w in weights.items()}
    save_folder(folder, stored, {"model_type": family})
    return weights


def quantize(source, format, out, *flags):
    return succeed("sl-weights", "quantize", source, f"--format={format}", "-o", out, *flags).stdout


def check_split(scratch, source, family, target, is_transposed=False):
    """The ranks' experts add up to the whole one."""
    up, down, _, alternates = STACKS[family]
    packed = scratch / "packed"
    succeed("sl-weights", "lint", source, "--tp=2")
    succeed("sl-weights", "pack", source, f"--target={target}", "--tp=2", "-o", packed)
    x = np.random.default_rng(0).standard_normal((E, H, 1))

    def apply(path, *flags):
        first, second = (dequantize(scratch, path, name, *flags) for name in (up, down))
        if is_transposed:
            first, second = first.swapaxes(1, 2), second.swapaxes(1, 2)
        y = first @ x
        gate, linear = (y[:, ::2], y[:, 1::2]) if alternates else np.split(y, 2, 1)
        return second @ (np.maximum(gate, 0) * linear)

    whole = apply(source)
    assert_same(apply(packed), whole)
    np.testing.assert_allclose(apply(packed, "--rank=0") + apply(packed, "--rank=1"), whole, 1e-9)


@pytest.mark.parametrize(
    ("family", "format", "target"),
    [
        ("granitemoe", "nvfp4", "host"),
        ("granitemoe", "q4_0", "gfx906"),
        ("qwen3_moe", "nvfp4", "sm_100a"),
        ("qwen3_moe", "int8", "host"),
        ("qwen3_vl_moe", "mxfp8", "sm_120a"),
        ("gpt_oss", "mxfp4", "host"),
    ],
)
def test_a_stack_is_quantized_as_its_experts_would_be(tmp_path, family, format, target):
    weights = save_stacks(tmp_path / "in", family)
    quantize(tmp_path / "in", format, tmp_path / "out")
    assert sorted(inspect(tmp_path / "out")) == sorted(weights)
    apart = {f"{i}.{e}.weight": w[e] for i, w in enumerate(weights.values()) for e in range(E)}
    quantize(save(tmp_path / "apart.safetensors", apart), format, tmp_path / "alone")
    for i, (name, w) in enumerate(weights.items()):
        got = dequantize(tmp_path, tmp_path / "out", name)
        for e, expert in enumerate(w.astype(float)):
            assert_same(got[e], dequantize(tmp_path, tmp_path / "alone", f"{i}.{e}.weight"))
            assert np.linalg.norm(got[e] - expert) < 0.15 * np.linalg.norm(expert)
    check_split(tmp_path, tmp_path / "out", family, target)


@pytest.mark.parametrize("family", STACKS)
def test_float_stacks_are_split(tmp_path, family):
    save_stacks(tmp_path / "in", family)
    check_split(tmp_path, tmp_path / "in", family, "host", is_transposed=STACKS[family][2])


def test_published_blocks_are_split_between_pairs(tmp_path):
    rng, tensors = np.random.default_rng(0), {}
    for name, n, k in (("gate_up_proj", 2 * WIDTH, H), ("down_proj", H, WIDTH)):
        tensors[f"mlp.experts.{name}_blocks"] = rng.integers(0, 256, (E, n, k // 32, 16), np.uint8)
        tensors[f"mlp.experts.{name}_scales"] = rng.integers(120, 130, (E, n, k // 32), np.uint8)
    check_split(tmp_path, save_folder(tmp_path / "in", tensors), "gpt_oss", "sm_100a")
    errors = tool("sl-weights", "lint", tmp_path / "in", "--tp=128").stderr
    assert "64 pairs of gate and up do not split into 128" in errors


def test_gguf_experts_are_split_and_their_biases_are_not(tmp_path):
    blocks, kind = random_blocks(np.random.default_rng(0), "Q4_0", 4 * 32, 64)
    bias = np.arange(128, dtype=np.float32).reshape(4, 32)
    name, packed = "blk.0.ffn_gate_exps", tmp_path / "packed"
    tensors = {f"{name}.weight": (blocks.reshape(4, 32, -1), kind), f"{name}.bias": bias}
    source = save_gguf(tmp_path / "m.gguf", tensors)
    succeed("sl-weights", "pack", source, "--target=host", "--tp=2", "-o", packed)
    whole = dequantize(tmp_path, source, f"{name}.weight")
    assert_same(dequantize(tmp_path, packed, f"{name}.weight", "--rank=1"), whole[:, 16:])
    assert_same(dequantize(tmp_path, packed, f"{name}.bias", "--rank=1"), bias)


def test_only_projections_are_quantized(tmp_path):
    quantized = ["moe.experts.0.w1", "mlp.experts.1.gate_proj", "mlp.shared_expert.up_proj"]
    kept = ["moe.gate", "moe.router.layer", "mlp.shared_expert_gate", "attn.q_norm"]
    kept += ["blk.0.ssm_conv1d", "model.visual.blocks.0.attn.qkv", "vision_tower.mlp.up_proj"]
    tensors = {f"{name}.weight": np.ones((32, 32), BF16) for name in quantized + kept}
    tensors |= {"attn.conv1d.weight": draw(2, 1, 32), "blk.0.attn_k_b.weight": draw(2, 4, 32)}
    tensors["mlp.experts.down_proj_bias"] = np.ones((4, 32), BF16)
    source = save(tmp_path / "m.safetensors", tensors)
    for out, flags, more in (("a", [], []), ("b", ["--include=visual"], [kept[5]])):
        quantize(source, "mxfp4", tmp_path / out, *flags)
        changed = {name for name, w in inspect(tmp_path / out).items() if w["format"] != "bf16"}
        assert changed == {f"{name}.weight" for name in quantized + more}
        succeed("sl-weights", "lint", tmp_path / out)


def test_each_expert_has_a_global_scale_that_gate_and_up_share(tmp_path):
    gate, up = (f"blk.0.ffn_{name}_exps.weight" for name in ("gate", "up"))
    w = draw(E, 16, 32)
    quantize(save(tmp_path / "m.safetensors", {gate: w, up: w / 4}), "nvfp4", tmp_path / "out")
    tensors = load(tmp_path / "out" / "model.safetensors")
    for name in (gate, up):
        expected = 2688 / abs(w.astype(float)).max((1, 2))
        np.testing.assert_allclose(tensors[f"{name}_global_scale"], expected, 1e-6)
    assert succeed("sl-weights", "lint", tmp_path / "out").stderr == ""

    tensors[f"{up}_global_scale"] = tensors[f"{up}_global_scale"] * np.float32([1, 2, -1])
    errors = tool("sl-weights", "lint", save(tmp_path / "bad.safetensors", tensors)).stderr
    assert "negative global scale at index [0, 0] of matrix 2\n" in errors
    assert "unequal global scales" in errors
    assert "in expert 1" in errors


@pytest.mark.parametrize("producer", ["modelopt", "compressed-tensors", "gguf"])
def test_a_stack_takes_the_largest_input_scale_of_its_experts(tmp_path, producer):
    codes, scales = np.zeros((E, 4, 32), np.uint8), np.ones((E, 4, 4), E4M3)
    ones, calibrated = np.ones(E, np.float32), np.float32([0.25, 2, 0.5])
    if producer == "gguf":
        blocks = np.zeros((E, 4, 36), np.uint8), gguf.GGMLQuantizationType.NVFP4
        parts = {"l.weight": blocks, "l.scale": ones, "l.input_scale": calibrated}
        path = save_gguf(tmp_path / "m.gguf", parts)
    else:
        parts = (
            {"l.weight": codes, "l.weight_scale_2": ones, "l.input_scale": calibrated}
            if producer == "modelopt"
            else {
                "l.weight_packed": codes,
                "l.weight_global_scale": ones,
                "l.input_global_scale": 1 / calibrated,
            }
        )
        path = save(tmp_path / "m.safetensors", parts | {"l.weight_scale": scales})
    assert inspect(path)["l.weight"]["input_scale"] == 2


def test_a_split_that_cuts_a_block_of_gate(tmp_path):
    codes = np.zeros((256, 128), E4M3)
    tensors = {"gate_up_proj.weight": codes, "gate_up_proj.weight_scale_inv": np.ones((2, 1), BF16)}
    source = save(tmp_path / "m.safetensors", tensors)
    expect_error("gate and up are each split", "sl-weights", "lint", source, "--tp=2")


def test_a_name_on_hugging_face(tmp_path, monkeypatch):
    repository, commit = tmp_path / "hub" / "models--owner--model", "0" * 40
    weights = save_stacks(repository / "snapshots" / commit, "granitemoe")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)
    if not (RUNTIME_BIN / "scaleloom").exists():
        pytest.skip("unsupported: built without the Python package")
    assert sorted(inspect("owner/model")) == sorted(weights)
    result = tool("sl-weights", "inspect", "owner/other")
    assert result.returncode == 1
    assert "'owner/other' is no file or folder, and cannot be downloaded" in result.stderr
