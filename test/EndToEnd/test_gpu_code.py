"""What ptxas makes of our kernels, and what the simulator counts of them."""

import re
import subprocess

import numpy as np
import pytest
from gpu import ALL_CHIPS, compile_for, count, find_program, multiply, needs_device
from harness import assert_within, expect_error, succeed
from operands import FORMATS, Operand
from test_blackwell import pin
from test_kernels import dot_program
from test_models import TINY

INSTRUCTIONS = {
    "sm_90a": r"HGMMA\.64x128x16\.F32\.BF16",
    "sm_10": r"UTC[OQ]MMA",
    "sm_12": r"[OQ]MMA\.SF",
}
FAMILIES = ["sm_90a", "sm_100a", "sm_120a"]


def make_dot(folder, pair, m, n, k):
    rng = np.random.default_rng(0)
    operands = [
        Operand.random(rng, FORMATS[name], (rows, k))
        for name, rows in zip(pair, (m, n), strict=True)
    ]
    return *dot_program(folder, *operands), operands


def assemble(folder, source, chip, *flags):
    ptx, cubin = folder / "code.ptx", folder / "code.cubin"
    succeed(
        "sl-compile", source, f"--target={chip}", "--backend=nvvm", "--emit=asm", "-o", ptx, *flags
    )
    command = [find_program("ptxas"), "-v", f"-arch={chip}", ptx, "-o", cubin]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (
        result.returncode == 0 and "arning" not in result.stderr and "Loss" not in result.stderr
    ), result.stderr
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", result.stderr)) == {"0"}, result.stderr
    assert "tcgen05" not in ptx.read_text() or chip.startswith("sm_10")
    return cubin


@pytest.mark.parametrize("name", ["nvfp4", "mxfp4", "mxfp8"])
@pytest.mark.parametrize("chip", ALL_CHIPS)
def test_tensor_core_instruction(tmp_path, chip, name):
    program, _, _ = make_dot(tmp_path, (name, name), 200, 300, 4096)
    cubin = assemble(tmp_path, program.source, chip)
    listing = subprocess.check_output([find_program("nvdisasm"), cubin], text=True)
    (instruction,) = (text for prefix, text in INSTRUCTIONS.items() if chip.startswith(prefix))
    assert re.search(instruction, listing)


@pytest.mark.parametrize("kernel", ["small_m", "tensor_core", "naive"])
@pytest.mark.parametrize(
    ("seed", "pair"),
    list(
        enumerate(
            [
                ("f32", "q6_k"),
                ("bf16", "nvfp4"),
                ("f32", "f32"),
                ("q8_0", "q5_k"),
                ("f16", "int4_g128"),
            ]
        )
    ),
    ids=str,
)
def test_dots_do_not_spill(tmp_path, seed, pair, kernel):
    program, _, _ = make_dot(tmp_path, pair, [4, 1][seed % 2], 64, 2048)
    assemble(tmp_path, program.source, ALL_CHIPS[seed], f"--kernel={kernel}")


@pytest.mark.parametrize("chip", FAMILIES)
def test_models_do_not_spill(tmp_path, chip):
    assemble(tmp_path, TINY, chip, "--activations=nvfp4")


@needs_device
@pytest.mark.parametrize("name", ["nvfp4", "mxfp4", "mxfp8"])
@pytest.mark.parametrize("chip", FAMILIES)
def test_no_bank_conflicts(tmp_path, chip, name):
    program, _, _ = make_dot(tmp_path, (name, name), 128, 128, 512)
    if chip != "sm_90a":
        pin(program, (128, 128, 1))
    compile_for(program, chip, "--backend=nvvm")
    dot = count(program)[-1]
    k = 16 if chip == "sm_90a" else 32 if name == "mxfp8" else 64
    outputs = {"sm_90a": 64 * 128, "sm_100a": 128 * 128, "sm_120a": 16 * 8}[chip]
    assert (dot["bank_conflicts"], dot["mmas"]) == (0, 128 * 128 * 512 // (outputs * k))


@needs_device
@pytest.mark.parametrize("name", ["nvfp4", "mxfp4", "mxfp8", "q4_0", "q8_0", "int4_g128"])
def test_one_row_reads_each_weight_once(tmp_path, name):
    program, _, (_, w) = make_dot(tmp_path, ("bf16", name), 1, 37, 1280)
    compile_for(program, "sm_120a")
    (dot,) = count(program)
    read = {entry["allocation"]: entry["read"] for entry in dot["global_bytes"]}
    codes = w.codes.size // (2 if "4" in name else 1)
    assert "small_m" in dot["kernel"] and read[codes] == codes
    # Four lanes share each scale of a group of 128, in one request.
    assert read[w.scales[0].nbytes] == w.scales[0].nbytes * (4 if name == "int4_g128" else 1)


@needs_device
@pytest.mark.runtime
def test_one_plan_for_several_chips(tmp_path):
    program, weights, operands = make_dot(tmp_path, ("nvfp4", "nvfp4"), 9, 5, 64)
    report = program.compile("--target=sm_90a,sm_100,sm_121a", "--backend=nvvm", weights=weights)
    assert [entry["target"] for entry in report["alternatives"]] == ["sm_100a", "sm_121a"]
    for device in ("sim", "sim:sm_100a", "sim:sm_121"):
        assert_within(program.run(f"--device={device}")[0], *multiply(*operands))
    run = ("sl-run", program.plan, *program.inputs, "--repeat=1")
    expect_error(
        "compiled for sm_90a, sm_100a, sm_121a, but the GPU, the simulator, is sm_120a",
        *run,
        "--device=sim:sm_120a",
    )
    expect_error("the simulator has no chip 'sm_80'; it has sm_90a", *run, "--device=sim:sm_80")


def test_the_cubin_is_optional(tmp_path):
    program, _, _ = make_dot(tmp_path, ("nvfp4", "nvfp4"), 1, 5, 64)
    find_program("ptxas")
    for flags, has_cubin in (((), True), (("--ptxas=none",), False)):
        program.compile("--target=sm_120a", *flags)
        assert (b"\x7fELF" in program.plan.read_bytes()) == has_cubin
        assert b".target sm_120a" in program.plan.read_bytes()
    flags = ("-o", program.plan, "--target=sm_120a", f"--ptxas={tmp_path}/missing")
    expect_error("missing failed", "sl-compile", program.source, *flags)
