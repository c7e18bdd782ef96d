"""Blackwell's kind::mxf8f6f4, which multiplies any two of MXFP4, MXFP6 and MXFP8."""

import itertools

import machine_code
import pytest
from gpu import compile_for, multiply, needs_device, run, run_with_fault
from harness import assert_within
from test_blackwell import BLACKWELLS, OURS, pin
from test_kernels import dot_program
from test_narrow_formats import make_pair

pytestmark = [pytest.mark.cuda, needs_device]
NAMES = ["mxfp8", "mxfp4", "mxfp6_e2m3", "mxfp8_e5m2", "mxfp6_e3m2"]
# Each type is on each side, and meets each width.
PAIRS = [
    *itertools.pairwise([*NAMES, "mxfp8"]),
    ("mxfp4", "mxfp8_e5m2"),
    ("mxfp6_e3m2", "mxfp6_e2m3"),
    ("mxfp6_e2m3", "mxfp4"),
]
KERNELS = {"sm_10": "tcgen05_dot", "sm_12": "warp_mma_dot"}
VARIANTS = {
    "sm_10": [(256, 96, 1), (128, 112, 2), (32, 48, 1), (64, 64, 3)],
    "sm_12": [(128, 48, 1), (64, 96, 2), (16, 64, 1), (32, 32, 3)],
}


@pytest.mark.parametrize(("seed", "pair"), list(enumerate(PAIRS)), ids=str)
@pytest.mark.parametrize("chip", BLACKWELLS)
def test_ragged_shapes(tmp_path, chip, seed, pair):
    variant = VARIANTS[chip[:5]][seed % 4]
    k = 384 if chip.startswith("sm_10") else 352
    operands = make_pair(seed, pair, variant[0] + 5, variant[1] + 11, k)
    program, weights = dot_program(tmp_path, *operands)
    pin(program, variant)
    report = compile_for(program, chip, *OURS, weights=weights if seed % 2 else ())
    assert report["launches"][-1]["kernel"] == KERNELS[chip[:5]]
    assert_within(run(program, seed=seed)[0], *multiply(*operands))


@pytest.mark.parametrize("chip", BLACKWELLS)
@pytest.mark.parametrize("k", [256, 288])
def test_weights_go_there_by_default(tmp_path, chip, k):
    """TMA pads only whole boxes, so another K leaves sm_100a its fragments."""
    operands = make_pair(0, ("mxfp8", "mxfp4"), 40, 24, k)
    program, weights = dot_program(tmp_path, *operands)
    kernel = compile_for(program, chip, weights=weights)["launches"][-1]["kernel"]
    assert kernel == ("mma_fragment_dot" if (chip[:5], k) == ("sm_10", 288) else KERNELS[chip[:5]])
    assert_within(run(program)[0], *multiply(*operands))


@pytest.mark.parametrize("pair", [("mxfp8", "mxfp4"), ("mxfp6_e3m2", "mxfp6_e2m3")], ids="-".join)
@pytest.mark.parametrize("chip", ["sm_100a", "sm_120a"])
def test_ptxas_takes_the_code(tmp_path, chip, pair):
    program, _ = dot_program(tmp_path, *make_pair(0, pair, 256, 256, 2048))
    pin(program, (128, 128, 1))
    kernels = machine_code.compile_kernels(program.source, tmp_path, chip, *OURS)
    kernel = next(kernel for kernel in kernels if "_dot" in kernel.name)
    mmas = machine_code.count(kernel.loops[0], r"UTCQMMA|QMMA\.SF")
    assert (kernel.spills, mmas) == (0, 4 if chip == "sm_100a" else 32)


def test_the_simulator_wants_fp4_in_the_middle_of_its_byte(tmp_path):
    program, _ = dot_program(tmp_path, *make_pair(0, ("mxfp8", "mxfp4"), 16, 16, 64))
    flags = ("--target=sm_120a", "--ptxas=none", *OURS)
    program.compile(*flags)
    result, _ = run_with_fault(program, flags, "b4x16_p64", "b6x16_p32")
    assert result.returncode == 1, result.stderr
