"""Where the GPU tests run: on every simulated chip, or on this machine's own GPU."""

import itertools
import json
import os
import pathlib
import re
import shutil
import subprocess
import sysconfig

import numpy as np
import pytest
from harness import DOUBLES, HIP_SIMULATOR, succeed, tool

DEVICE = os.environ.get("SCALELOOM_DEVICE", "sim")
ALL_CHIPS = ["sm_90a", "sm_100a", "sm_103a", "sm_120a", "sm_121a"]
AMD_CHIPS = ["gfx906", "gfx908", "gfx90a"]
# requirements/gpu-checks.txt puts nvdisasm and CUTLASS's headers here.
PACKAGES = pathlib.Path(sysconfig.get_path("purelib"))
CUTLASS = PACKAGES / "cutlass_library" / "source" / "include"
CUDA_HOME = os.environ.get("CUDA_HOME", "/usr/local/cuda")
TOOLKIT_PATH = f"{os.environ['PATH']}:{CUDA_HOME}/bin:{PACKAGES}/nvidia/cu13/bin"


def find_own_chip():
    query = ["nvidia-smi", "--id=0", "--query-gpu=compute_cap", "--format=csv,noheader"]
    return "sm_" + subprocess.check_output(query, text=True).strip().replace(".", "") + "a"


CHIPS = [find_own_chip()] if DEVICE == "cuda" else ALL_CHIPS
# One for each tensor-core kernel.
FAMILIES = ["sm_90a", "sm_100a", "sm_120a"] if DEVICE == "sim" else CHIPS


def take_turns(items):
    """Each item on one chip; or on every one, if SCALELOOM_EVERY_CHIP is set."""
    if "SCALELOOM_EVERY_CHIP" in os.environ:
        return list(itertools.product(items, CHIPS))
    return list(zip(items, itertools.cycle(CHIPS)))


needs_device = pytest.mark.skipif(
    not DOUBLES.exists(), reason="unsupported: built without CUDA's headers"
)


needs_hip = pytest.mark.skipif(
    not HIP_SIMULATOR.exists(), reason="unsupported: built without HIP's headers"
)


def find_program(name):
    return shutil.which(name, path=TOOLKIT_PATH) or pytest.skip(f"unsupported: no {name}")


def compile_for(program, chip, *flags, weights=()):
    """The simulator has no use for a cubin."""
    flags += ("--ptxas=none",) if DEVICE == "sim" else ()
    chip = ",".join(AMD_CHIPS) if DEVICE == "hip" else chip
    return program.compile(f"--target={chip}", *flags, weights=weights)


def run(program, *flags, seed=0):
    flags += (f"--seed={seed}",) if DEVICE == "sim" else ()
    return program.run(f"--device={DEVICE}", *flags)


def run_with_fault(program, flags, pattern, replacement):
    """Edits the PTX that `flags` give, and runs it. Returns the process and the output's path."""
    ptx, output = program.folder / "code.ptx", program.folder / "y.npy"
    succeed("sl-compile", program.source, *flags, "--emit=asm", "-o", ptx)
    text, places = re.subn(pattern, replacement, ptx.read_text())
    assert places > 0
    ptx.write_text(text)
    succeed("sl-replace-source", program.plan, ptx)
    result = tool("sl-run", program.plan, *program.inputs, f"--output={output}", "--device=sim")
    return result, output


def count(program):
    """The simulator's counters for each kernel."""
    flags = ("--device=sim", "--counters")
    return json.loads(succeed("sl-run", program.plan, *program.inputs, *flags).stdout)


def multiply(lhs, rhs):
    """The dot of two operands, and a bound that allows for tensor cores, which truncate."""
    with np.errstate(over="ignore", invalid="ignore"):
        exact = (lhs.values @ rhs.values.swapaxes(-1, -2)).astype(np.float32)
        magnitude = lhs.magnitudes @ rhs.magnitudes.swapaxes(-1, -2)
    steps = lhs.codes.shape[-1] // 16 + 8
    return exact, np.nan_to_num(magnitude, posinf=0) * steps * 2.0**-22 + 2.0**-149
