"""What a release wrote or exported, which every later one must keep. Never rewrite these files."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from gpu import needs_device, needs_hip
from harness import BIN, LLVM, ROOT, Program, assert_within, succeed
from ranks import needs_mpi, run_on
from test_cases import FOLDER, Case
from test_models import TINY, open_model

RELEASED = ROOT / "test" / "Released"
VERSIONS = sorted(RELEASED.glob("*.*.*"))
ALL_VERSIONS = pytest.mark.parametrize("folder", VERSIONS, ids=lambda f: f.name)
# Those that also have IR, programs and lists of names.
RELEASES = pytest.mark.parametrize(
    "folder", [each for each in VERSIONS if (each / "programs").exists()], ids=lambda f: f.name
)
EXPECTED = np.load(TINY / "logits.npy")
# What each of the programs prints.
LINEAR_RESULT = "496 -31248\n"


def for_each_file(pattern):
    """Those for a GPU need its simulator."""
    needs = {"gfx": needs_hip, "sm_": needs_device, "cudnn": needs_device}
    files = [
        pytest.param(
            path,
            id=str(path.relative_to(RELEASED)),
            marks=[mark for part, mark in needs.items() if part in path.name],
        )
        for path in sorted(RELEASED.glob(f"*.*.*/{pattern}"))
    ]
    assert files
    return pytest.mark.parametrize("path", files)


@pytest.mark.runtime
@ALL_VERSIONS
def test_plan(tmp_path, folder):
    program = open_model(tmp_path, None, np.load(TINY / "tokens.npy"))
    program.plan = folder / "llama.slp"
    assert_within(program.run()[0], EXPECTED, 2e-5 * abs(EXPECTED).max())


@ALL_VERSIONS
def test_packed_checkpoint(tmp_path, folder):
    succeed("sl-weights", "lint", folder / "llama.safetensors")
    program = open_model(tmp_path, folder / "llama.safetensors", np.load(TINY / "tokens.npy"))
    assert program.compile()["scale_relayouts"] == {"per_call": 0, "load_time": 0}
    assert_within(program.run()[0], EXPECTED, 2e-5 * abs(EXPECTED).max())


@for_each_file("gpu/matmul.*.slp")
def test_gpu_plan(tmp_path, path):
    case = Case(tmp_path, FOLDER / "scaled_matmul_nvfp4")
    case.program.plan = path
    case.check(case.program.run("--device=sim"))


@for_each_file("gpu/llama.*.slp")
def test_gpu_plan_of_a_model(tmp_path, path):
    program = open_model(tmp_path, None, np.load(TINY / "tokens.npy")[:10])
    program.plan = path
    (logits,) = program.run("--device=sim", "--chunk=9")
    assert_within(logits, EXPECTED[:10], 2e-4 * abs(EXPECTED).max())


@for_each_file("gpu/llama.*.safetensors")
def test_checkpoint_packed_for_a_gpu(tmp_path, path):
    program = open_model(tmp_path, path, np.load(TINY / "tokens.npy"))
    program.compile()
    assert_within(program.run()[0], EXPECTED, 2e-5 * abs(EXPECTED).max())


@for_each_file("loops/*.slp")
def test_plan_with_a_loop(tmp_path, path):
    folder = FOLDER.parent / "loops" / path.stem
    inputs, outputs = (
        list(map(np.load, sorted(folder.glob(f"{role}?.npy")))) for role in ("in", "out")
    )
    program = Program(tmp_path, "", inputs, [output.dtype for output in outputs])
    program.plan = path
    for got, expected in zip(program.run(), outputs, strict=True):
        assert_within(got, expected, 2e-5 * abs(expected).max())


@needs_mpi
@for_each_file("features/ranks_mlp.slp")
def test_plan_for_two_ranks(tmp_path, path):
    case = Case(tmp_path, FOLDER.parent / path.stem)
    case.program.plan = path
    case.check(run_on(2, case.program))


@for_each_file("features/extents.slp")
def test_plan_with_two_extents(tmp_path, path):
    program = Program(tmp_path, "", [np.float32([1, 2, 3]), np.float32([4])])
    program.plan = path
    assert program.run()[0].tolist() == [1, 2, 3, 4]


@for_each_file("features/mixtral.slp")
def test_plan_with_experts_and_sequences(tmp_path, path):
    """Its cache is f16."""
    model = TINY.parent / "families" / path.stem
    tokens, expected = (np.load(model / f"{name}.npy") for name in ("tokens", "logits"))
    program = open_model(tmp_path, None, np.stack([tokens, tokens]))
    program.plan = path
    assert_within(program.run()[0], np.stack([expected, expected]), 3e-3 * abs(expected).max())


@for_each_file("routed/*.mlir")
def test_routed_ir(tmp_path, path):
    case = Case(tmp_path, FOLDER / "swiglu_mlp_scaled_matmul")
    case.program.source = path
    case.check(case.program.interpret())
    is_cpu = path.stem == "x86-64"
    case.program.compile(*[f"--target={path.stem}", "--ptxas=none"] * (not is_cpu))
    case.check(case.program.run("--device=cpu" if is_cpu else "--device=sim"))


@RELEASES
def test_model_ir(tmp_path, folder):
    program = open_model(tmp_path, folder / "llama.mlir", np.load(TINY / "tokens.npy"))
    program.compile(f"--weights={TINY}")
    assert_within(program.run()[0], EXPECTED, 2e-5 * abs(EXPECTED).max())


@RELEASES
def test_flags(folder):
    helps = {}
    for line in (folder / "flags.txt").read_text().splitlines():
        *command, flag = line.split()
        if command[0] not in helps:
            helps[command[0]] = re.findall(r"--[a-z-]+", succeed(*command, "--help").stdout)
        assert flag in helps[command[0]], line


@RELEASES
def test_passes(folder):
    text = succeed("sl-opt", "--help").stdout
    entries = (
        re.findall(r"^ *--([\w-]+)", entry, re.M) for entry in re.split(r"\n {6}(?=--)", text)
    )
    options = {names[0]: set(names[1:]) for names in entries}
    for name, *released in map(str.split, (folder / "passes.txt").read_text().splitlines()):
        assert set(released) <= options[name], name


@RELEASES
def test_python_program(tmp_path, folder):
    environment = os.environ | {"PYTHONPATH": str(BIN.parent / "python")}
    command = [sys.executable, folder / "programs" / "use.py"]
    assert (
        subprocess.check_output(command, cwd=tmp_path, env=environment, text=True) == LINEAR_RESULT
    )


def list_symbols(library, *flags):
    command = [LLVM / "llvm-nm", "--extern-only", "--defined-only", "--just-symbol-name", *flags]
    return set(subprocess.check_output([*command, BIN.parent / "lib" / library], text=True).split())


def test_c_symbols():
    """A new function is added to the list. None is ever taken off it."""
    added = {"slAddCudnnFolder", "slModelTakeWarning", "slPlanGetResultShapes"}
    added |= {"slPlanGetNumExtents", "slPlanGetExtentName", "slPlanGetExtentBound"}
    added |= {"slContextInterrupt", "slContextSetInterruptPoll"}
    added |= {"slPlanGetMaxSequences", "slContextAdvance", "slContextGetFreeTokens"}
    added |= {"slSequenceFork", "slSequenceGetPosition", "slSequenceRewind"}
    added |= {"slPlanGetNumRanks", "slModelGetRank", "slGetLocalRank"}
    runtime = {name.split("@")[0] for name in list_symbols("libscaleloom.so", "--dynamic")}
    compiler = {name for name in list_symbols("libScaleloomCAPI.a") if name.startswith("mlir")}
    assert runtime | compiler == added | set((RELEASED / "symbols.txt").read_text().split())


@pytest.mark.parametrize(
    "library", sorted(path.name for path in BIN.parent.glob("lib/libScaleloom*.a"))
)
def test_no_library_ends_the_process(library):
    command = [
        LLVM / "llvm-nm",
        "--undefined-only",
        "--just-symbol-name",
        BIN.parent / "lib" / library,
    ]
    called = set(subprocess.check_output(command, text=True).split())
    # Nothing else breaks a wait for a rank that is lost; SCALELOOM_RANK_TIMEOUT=0 turns that off.
    allowed = {"_exit"} if "Collectives" in library else set()
    assert {"exit", "_exit", "_Exit", "quick_exit"} & called == allowed
