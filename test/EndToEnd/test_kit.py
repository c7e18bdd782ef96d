"""The folder for a machine with a GPU, on the simulators and the double of the driver."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from gpu import needs_device, needs_hip
from harness import DOUBLES, HIP_SIMULATOR
from kit import INT8, Kit
from test_cases import FOLDER

pytestmark = needs_device

SMALL_MODEL = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "vocab_size": 128,
}


@pytest.fixture
def kit(tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{DOUBLES}/driver:{DOUBLES}/cudnn", prepend=":")
    return Kit(tmp_path / "kit", "sm_90a,sm_100a")


def check(folder, *flags):
    """With no packages, as on the other machine."""
    command = [sys.executable, "-S", folder / "check.py", *flags]
    result = subprocess.run(command, capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


def read_results(folder):
    lines = (folder / "results.jsonl").read_text().splitlines()
    return {result["case"]: result for result in map(json.loads, lines)}


def test_a_moved_kit_finds_a_wrong_answer(tmp_path, kit):
    kit.add_case(FOLDER / "scaled_matmul_ragged_batched_bf16")
    kit.add_ragged(0, ("mxfp8", "mxfp8"), "small_m")
    kit.finish()
    moved = kit.folder.rename(tmp_path / "moved")
    for flags in [(), ("--device=sim",)]:
        status, output = check(moved, *flags)
        assert status == 0 and output.endswith("3 passed, 0 failed, 0 unsupported\n"), output

    (expected,) = moved.glob("checks/small_m*/expected.npy")
    np.save(expected, np.load(expected) * np.float32(1.01))
    status, output = check(moved, "--again")
    assert status == 1 and "2 passed, 1 failed" in output
    assert len(list(moved.glob("failures/small_m*.npy"))) == 1
    assert "2 left" in check(moved, "--again", "--minutes=0.0001")[1]


def test_a_tiny_kit_has_every_part(kit):
    kit.add_variants("sm_90a", (INT8, "q4_0"), 3, 24, 256, limit=2)
    kit.add_bandwidth("sm_90a", 1024)
    kit.add_bench("sm_90a", ("bf16", "nvfp4"), 1, 16, 256, limit=3)
    kit.add_attention("sm_90a", [(1, 3)], heads=2, key_heads=1, size=32)
    kit.add_random_model("sm_90a", SMALL_MODEL, [(1, 2)])
    kit.finish()
    status, output = check(kit.folder, "--device=sim")
    assert status == 0 and "its times mean nothing" in output and "tokens/s" in output, output
    results = read_results(kit.folder)
    parts = list(dict.fromkeys(result["part"] for result in results.values()))
    assert parts == ["check", "dots", "attention", "model", "sanitizer"]
    for result in results.values():
        is_skipped = result["part"] == "sanitizer" or "PyTorch" in result["case"]
        assert result["status"] == ("unsupported" if is_skipped else "ok")
    *ours, cublas_lt, cublas = results["bf16-nvfp4-1-16-256"]["entrants"]
    assert len(ours) == 3 and all(entrant["us"] > 0 for entrant in ours)
    assert (cublas_lt["name"], cublas["status"]) == ("cuBLASLt", "unsupported")
    assert results["model-1-after-2"]["entrants"][0]["predicted_us"] > 0


def test_a_kit_goes_on_where_it_stopped(kit):
    kit.add_bandwidth("sm_100a", 1024)
    kit.add_ragged(0, ("mxfp8", "mxfp8"), "small_m")
    kit.list_torch("dots", "dot", "sm_100a", "dot", [(1, 16, 64)])
    kit.finish()
    (kit.folder / "sl-run").write_text("#!/bin/sh\nsleep 100\n")
    status, output = check(kit.folder, "--minutes=0.01")
    assert status == 1 and "did not end" in output and "2 left" in output, output

    os.truncate(kit.folder / "results.jsonl", 20)
    assert check(kit.folder, "--bench")[0] == 0
    lines = (kit.folder / "results.jsonl").read_text().splitlines()
    assert len(lines) == 3 and "PyTorch" in json.loads(lines[2])["reason"]
    status, output = check(kit.folder, "--bench")
    assert status == 0 and output.splitlines()[1:] == ["1 passed, 0 failed, 1 unsupported"]


@needs_hip
def test_a_kit_for_amd(tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(HIP_SIMULATOR.parent), prepend=":")
    kit = Kit(tmp_path / "kit", "gfx906")
    kit.add_ragged(0, ("nvfp4", "nvfp4"), "dot4")
    kit.add_bench("gfx906", (INT8, "q4_0"), 9, 16, 64, limit=2)
    kit.finish()
    status, output = check(kit.folder, "--device=sim")
    assert status == 0 and output.endswith("2 passed, 0 failed, 0 unsupported\n"), output
    assert output.count("TFLOPS") == 2
