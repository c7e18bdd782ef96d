"""Kernel IR and plan IR on sl-compile's command line: printing them, going on, and pins."""

import itertools
import json
import os
import re

import numpy as np
import pytest
from gpu import ALL_CHIPS, AMD_CHIPS, needs_device, needs_hip
from harness import F32, Program, assert_within, expect_error, succeed, tool
from test_cases import CASES, FOLDER, Case
from test_models import TINY

EVERY_TARGET = ["x86-64-avx2", "x86-64", "aarch64", *ALL_CHIPS, *AMD_CHIPS]
LAYER = FOLDER / "swiglu_mlp_scaled_matmul"


def emit(source, level, output, *flags):
    succeed("sl-compile", source, f"--emit={level}", "-o", output, "--ptxas=none", *flags)
    return output.read_bytes()


def check_going_on(folder, source, target, flags, compares_plans):
    """Both levels, as printed and after sl-opt, give the source's plan and report."""
    kernels, commands, again = (folder / f"{name}.mlir" for name in ("kernel", "plan", "again"))
    report, chip = folder / "report.json", f"--target={target}"
    assert b"sl.dot" not in emit(source, "kernel-ir", kernels, chip, *flags)
    expected = emit(source, "plan-ir", commands, chip, *flags, f"--report={report}")
    facts = json.loads(report.read_text())
    plan = compares_plans and emit(source, "plan", folder / "direct.slp", chip, *flags)
    for printed in (kernels, commands):
        succeed("sl-opt", printed, "-o", again)
        assert (
            emit(again, "plan-ir", again.with_suffix(".out"), chip, f"--report={report}")
            == expected
        )
        assert json.loads(report.read_text()) == facts
        if compares_plans:
            assert emit(printed, "plan", folder / "later.slp", chip) == plan


@pytest.mark.parametrize(
    ("folder", "turn"),
    list(zip(CASES, itertools.cycle(EVERY_TARGET))),
    ids=[folder.name for folder in CASES],
)
def test_going_on(tmp_path, folder, turn):
    """Each export meets half of the targets, of which one compares whole plans, as that is slow."""
    case = Case(tmp_path, folder)
    flags = [f"--{case.options}"] * bool(case.options)
    is_thorough = "SCALELOOM_EVERY_CHIP" in os.environ
    for target in EVERY_TARGET if is_thorough else EVERY_TARGET[EVERY_TARGET.index(turn) % 2 :: 2]:
        compares_plans = target == turn or is_thorough
        check_going_on(tmp_path, case.program.source, target, flags, compares_plans)


@pytest.mark.parametrize("target", ["host", "sm_100a", "gfx906"])
def test_going_on_with_a_model(tmp_path, target):
    check_going_on(tmp_path, TINY, target, ["--max-context=32"], compares_plans=True)


def test_lowered_ir_knows_its_target(tmp_path):
    source, kernels = FOLDER / "scaled_matmul_nvfp4" / "pretty.mlir", tmp_path / "kernel.mlir"
    flags = ["--target=sm_100a", "--cudnn-version=9.13"]
    emit(source, "kernel-ir", kernels, *flags)
    plan = emit(source, "plan", tmp_path / "a.slp", *flags)
    assert emit(kernels, "plan", tmp_path / "b.slp") == plan

    again = ["sl-compile", kernels, "-o", tmp_path / "c.slp", "--ptxas=none"]
    expect_error("is lowered for sm_100a, not sm_120a", *again, "--target=sm_120a")
    expect_error("is lowered for cuDNN 9.13, not 9.19", *again, "--cudnn-version=9.19")
    expect_error("scales are laid out again on every call", *again, "--require-no-relayout")
    assert not (tmp_path / "c.slp").exists()
    assert "--backend has no effect" in succeed(*again, "--backend=cudnn").stderr

    emit(kernels, "plan-ir", kernels.with_suffix(".plan"))
    back = [kernels.with_suffix(".plan"), "--emit=kernel-ir", "-o", "-"]
    expect_error("comes after kernel IR", "sl-compile", *back)


def test_relayouts_of_edited_ir(tmp_path):
    kernels = tmp_path / "kernel.mlir"
    flags = ["--target=sm_100a", "--backend=nvvm"]
    text = emit(
        FOLDER / "scaled_matmul_nvfp4" / "pretty.mlir", "kernel-ir", kernels, *flags
    ).decode()
    kernels.write_text(re.sub(r"kernel.scale_relayouts = \{.*?\}, ", "", text))
    expect_error("on every call", "sl-compile", kernels, "--require-no-relayout", "-o", os.devnull)


def test_scalar_read_from_a_weight(tmp_path):
    """The loop at load and the loop of each call both need it."""
    text = """
    !v = tensor<4xf32>
    func.func @main(%x: !v, %w: !v {sl.weight}) -> (!v, !v) {
      %one = arith.constant 1 : index
      %0 = tensor.extract %w[%one] : !v
      %scale = arith.addf %0, %0 : f32
      %filled = linalg.fill ins(%scale : f32) outs(%w : !v) -> !v
      %y = linalg.map ins(%x : !v) outs(%x : !v) (%a: f32, %unused: f32) {
        %1 = arith.mulf %a, %scale : f32
        linalg.yield %1 : f32
      }
      return %y, %filled : !v, !v
    }"""
    x, w = np.arange(4, dtype=F32), np.array([2, 3, 5, 7], F32)
    for y, filled in Program(tmp_path, text, [x, w], [F32, F32]).everywhere():
        assert y.tolist() == [0, 6, 12, 18] and filled.tolist() == [6] * 4


def test_mlir_flags(tmp_path):
    compile_layer = ["sl-compile", LAYER / "pretty.mlir", "-o", tmp_path / "plan.slp"]
    printed = succeed(*compile_layer, "--mlir-print-ir-after=sl-route-dots,plan-assign-offsets")
    routed, placed = printed.stderr.split("IR Dump After")[1:]
    assert "sl.dot" in routed and "plan.program" in placed
    timed = succeed(*compile_layer, "--mlir-timing").stderr
    assert timed.count("Execution time report") == 1
    assert all(
        part in timed
        for part in ("RouteDots", "ConvertSLToCPU", "AssignOffsets", "Code generation")
    )


def test_emitted_ir_keeps_its_constants(tmp_path):
    flags = ["--max-context=4", "--mlir-elide-elementsattrs-if-larger=1"]
    assert b"elided" not in emit(TINY, "plan-ir", tmp_path / "plan.mlir", *flags)


def test_print_plan(tmp_path):
    case = Case(tmp_path, LAYER)
    report = case.program.compile("--target=sm_90a,sm_120a", "--ptxas=none", weights=case.weights)
    first, second = succeed("sl-compile", "--print-plan", case.program.plan).stdout.split("\n\n")
    assert first.startswith("target: sm_90a") and second.startswith("target: sm_120a")
    assert first.count("a weight\n") == len(case.weights)
    # What the file holds is what the report said.
    launches = re.findall(r"(\d+) threads, (\d+) bytes of shared", first)
    assert launches == [(str(x["threads"]), str(x["shared_bytes"])) for x in report["launches"]]

    expect_error("not a Scaleloom plan", "sl-compile", "--print-plan", case.program.source)
    expect_error(
        "overwrite", "sl-compile", "--print-plan", *[case.program.plan, "-o", case.program.plan]
    )


def make_int8_dot(folder, pins):
    """In StableHLO, with a scale for each column. No size fills a tile."""
    random = np.random.default_rng(0)
    x, w = (random.integers(-127, 128, (size, 1056), np.int8) for size in (100, 200))
    scales = random.uniform(0.5, 2, 200).astype(F32)
    y = "tensor<100x200xf32>"
    text = f"""
    func.func @main(%x: tensor<100x1056xi8>, %w: tensor<200x1056xi8>, %s: tensor<200xf32>) -> {y} {{
      %a = stablehlo.convert %x : (tensor<100x1056xi8>) -> tensor<100x1056xf32>
      %b = stablehlo.convert %w : (tensor<200x1056xi8>) -> tensor<200x1056xf32>
      %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [1] {pins}
          : (tensor<100x1056xf32>, tensor<200x1056xf32>) -> {y}
      %1 = stablehlo.broadcast_in_dim %s, dims = [1] : (tensor<200xf32>) -> {y}
      %2 = stablehlo.multiply %0, %1 : {y}
      return %2 : {y}
    }}"""
    exact = x.astype(np.float64) @ w.T * scales
    bound = abs(x).astype(np.float64) @ abs(w).T * scales * 2.0**-20
    return Program(folder, text, [x, w, scales]), exact, bound


DL_TILES = [[rows, columns] for rows in (16, 32, 64, 128) for columns in (64, 128)]
AMD_PINS = [
    *(("dl_dot4", tile) for tile in DL_TILES),
    ("dl_dot2", [128, 128]),
    ("dl_fma", [64, 128]),
    ("small_m_dot", [3, 16]),
]
NVIDIA_PINS = [("decoded_mma_dot", [128, 128]), ("wgmma_dot", [128, 128]), ("naive_dot", [6, 16])]


@pytest.mark.parametrize(
    ("chip", "kernel", "tile"),
    [pytest.param("gfx906", *pin, marks=needs_hip) for pin in AMD_PINS]
    + [pytest.param("sm_90a", *pin, marks=needs_device) for pin in NVIDIA_PINS],
    ids=str,
)
def test_pinned(tmp_path, chip, kernel, tile):
    pins = f'{{sl.kernel = "{kernel}", sl.tile = {tile}}}'
    program, exact, bound = make_int8_dot(tmp_path, pins)
    launch = program.compile(f"--target={chip}", "--ptxas=none")["launches"][0]
    assert (launch["kernel"], launch["tile"]) == (kernel, tile)
    tiles = -(-100 // tile[0]) * -(-200 // tile[1])
    assert launch["grid"] in (tiles, 2 * tiles)
    assert_within(program.run("--device=sim")[0], exact, bound)


@pytest.mark.parametrize(
    ("chip", "pins", "message"),
    [
        ("gfx906", 'sl.kernel = "wgmma_dot"', "unknown kernel 'wgmma_dot'; for gfx906 use"),
        ("sm_120a", 'sl.kernel = "wgmma_dot"', "sm_120a has no wgmma"),
        ("gfx906", "sl.tile = [48, 64]", "it takes 16, 32, 64 or 128 rows"),
        ("gfx906", 'sl.kernel = "fma", sl.tile = [128, 128]', "and gfx906 has 65536"),
        ("host", "sl.tile = [16, 64]", "the CPU's runtime chooses its own tiles"),
        ("host", "sl.tile = 64", "sl.tile = [ROWS, COLUMNS]"),
    ],
)
def test_pin_that_cannot_hold(tmp_path, chip, pins, message):
    program, _, _ = make_int8_dot(tmp_path, f"{{{pins}}}")
    expect_error(message, "sl-compile", program.source, f"--target={chip}", "-o", program.plan)
    assert not program.plan.exists()


def test_launches_of_a_dynamic_dot(tmp_path):
    flags = ["--target=sm_90a", "--ptxas=none", "--max-context=256", "--max-m=200", "--explain"]
    report = tmp_path / "report.json"
    done = tool(
        "sl-compile", TINY, *flags, "--emit=kernel-ir", "-o", os.devnull, f"--report={report}"
    )
    launches = json.loads(report.read_text())["launches"]
    dots = [launch for launch in launches if "0.self_attn.q_proj" in launch["label"]]
    assert [(dot["kernel"], dot["extents"]) for dot in dots] == [
        ("small_m_mma_dot", [1, 2]),
        ("small_m_mma_dot", [3, 16]),
        ("wgmma_fragment_dot", [17, 64]),
        ("wgmma_fragment_dot", [65, 200]),
    ]
    many = dots[-1]
    columns = int(re.search(r"\[\?, (\d+)\]", many["label"])[1])
    assert many["grid"] == -(-200 // many["tile"][0]) * -(-columns // many["tile"][1])
    assert done.stdout.count("\nlaunch ") == len(launches)
    assert f"tile {many['tile']}, grid of {many['grid']}, {many['threads']} threads" in done.stdout
