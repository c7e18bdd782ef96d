"""The folder for a machine with a GPU, on the double of the driver."""

import subprocess
import sys

import numpy as np
import pytest
from gpu import needs_device, needs_hip
from harness import BIN, DOUBLES, HIP_SIMULATOR, succeed
from kit import Kit
from test_cases import FOLDER

pytestmark = needs_device


@pytest.fixture
def kit(tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{DOUBLES}/driver:{DOUBLES}/cudnn", prepend=":")
    return Kit(tmp_path / "kit", "sm_90a,sm_100a")


def check(folder, *flags):
    result = subprocess.run(
        [sys.executable, folder / "check.py", *flags], capture_output=True, text=True
    )
    return result.returncode, result.stdout + result.stderr


def test_a_moved_kit_finds_a_wrong_answer(tmp_path, kit):
    kit.add_case(FOLDER / "scaled_matmul_ragged_batched_bf16")
    kit.add_ragged(0, ("mxfp8", "mxfp8"), "small_m")
    moved = kit.folder.rename(tmp_path / "moved")
    status, output = check(moved)
    assert status == 0 and output.endswith("3 passed, 0 failed, 0 unsupported\n"), output
    assert check(moved, "--device=sim") == (0, output)

    (expected,) = moved.glob("checks/small_m*/expected.npy")
    np.save(expected, np.load(expected) * np.float32(1.01))
    status, output = check(moved)
    assert status == 1 and "2 passed, 1 failed" in output


@pytest.mark.skipif(not (BIN / "sl-gpu-bench").exists(), reason="unsupported: no cuBLAS")
def test_the_benchmark_runs_both_plans(kit):
    kit.add_bench("bf16", "nvfp4", 1, 16, 64)
    status, output = check(kit.folder, "--bench")
    assert status == 0 and output.count("times ours") == 2, output


@needs_hip
def test_a_kit_for_amd(tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(HIP_SIMULATOR.parent), prepend=":")
    kit = Kit(tmp_path / "kit", "gfx906")
    kit.add_ragged(0, ("nvfp4", "nvfp4"), "dot4")
    kit.add_bench("int8_channel", "int8_channel", 9, 16, 32)
    assert check(kit.folder, "--device=sim") == (
        0,
        "dot4-nvfp4-nvfp4 rocdl: ok\n1 passed, 0 failed, 0 unsupported\n",
    )
    assert "TOPS" in succeed("sl-plan-bench", "--sim", *kit.folder.glob("bench/*.slp")).stdout
