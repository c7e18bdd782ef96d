"""The checks of includes catch planted faults, and the runtime holds no simulator."""

import shutil
import subprocess
import sys

import pytest
from gpu import needs_device
from harness import BIN, LLVM, PTX_SIMULATOR, ROOT
from test_cases import FOLDER, Case
from test_released import RELEASED

# A file, and what it must not include.
VIOLATIONS = [
    ("runtime/support/File.cpp", '"scaleloom/Layout/Format.h"'),
    ("runtime/layout/Layout.cpp", '"abi/Plan_generated.h"'),
    ("runtime/cpu/Dot.cpp", '"../weights/Tensor.h"'),
    ("runtime/hip/HipDevice.cpp", '"cuda/Driver.h"'),
    ("runtime/cuda/Driver.cpp", '"ptx/Gpu.h"'),
    ("runtime/capi/Runtime.cpp", "<scaleloom/Pipelines/Driver.h>"),
    ("runtime/core/Model.cpp", '"llvm/ADT/StringRef.h"'),
    ("simulator/ptx/Gpu.cpp", '"cuda/CudaDevice.h"'),
    ("lib/Pipelines/Driver.cpp", '"cpu/Dot.h"'),
    ("lib/Dialect/SL/IR/SLOps.cpp", '"support/Error.h"'),
    ("include/scaleloom/Dialect/SL/IR/SLOps.h", '"scaleloom/Pipelines/Driver.h"'),
]


def check(*arguments):
    command = [sys.executable, ROOT / "utils" / "check_includes.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == bool(done.stderr), done.stderr
    return done.stderr


def test_includes_point_one_way(tmp_path):
    for part in ("include", "lib", "runtime", "simulator"):
        shutil.copytree(ROOT / part, tmp_path / part)
    assert check("direction", tmp_path) == ""

    for name, header in VIOLATIONS:
        (tmp_path / name).write_text(f"#include {header}\n")
    (tmp_path / "lib/Stray").mkdir()
    (tmp_path / "lib/Stray/Stray.cpp").touch()
    problems = dict(line.split(": ", 1) for line in check("direction", tmp_path).splitlines())
    assert "in no layer" in problems.pop("lib/Stray/Stray.cpp")
    assert set(problems) == {f"{name}:1" for name, _ in VIOLATIONS}
    assert problems["runtime/cpu/Dot.cpp:1"].endswith("may not include runtime/weights/Tensor.h")


def test_headers_compile_alone(tmp_path):
    flags = ("headers", tmp_path, f"--compiler={LLVM}/clang")
    assert "holds no headers" in check(*flags)
    (tmp_path / "Good.h").write_text("#include <cstdint>\nint64_t get();\n")
    assert check(*flags) == ""

    (tmp_path / "Bare.h").write_text("int64_t get();\n")
    (tmp_path / "Private.h").write_text('#include "support/Error.h"\n')
    failed = [line.split()[0] for line in check(*flags).splitlines() if "compile alone" in line]
    assert failed == ["Bare.h", "Private.h"]


@needs_device
def test_the_runtime_holds_no_simulator():
    def list_simulator_symbols(path):
        command = [LLVM / "llvm-nm", "--demangle", path]
        lines = subprocess.check_output(command, text=True).splitlines()
        return [line for line in lines if "scaleloom::sim::" in line]

    assert list_simulator_symbols(PTX_SIMULATOR)
    for path in (BIN.parent / "lib" / "libscaleloom.so", BIN / "sl-run"):
        assert not list_simulator_symbols(path), path


@needs_device
@pytest.mark.parametrize("folder", ["bin", "lib", "on_the_path", "current"])
def test_where_the_simulator_is_found(tmp_path, folder):
    case = Case(tmp_path, FOLDER / "scaled_matmul_nvfp4")
    for name in ("bin", "lib", "on_the_path", "current"):
        (tmp_path / name).mkdir()
    shutil.copy(BIN / "sl-run", tmp_path / "bin")
    shutil.copy(PTX_SIMULATOR, tmp_path / folder)
    plan = min(RELEASED.glob("0.1.0/gpu/matmul.*sm_*.slp"))
    done = subprocess.run(
        ["sl-run", plan, "--device=sim", "--output=y.npy", *case.program.inputs],
        cwd=tmp_path / "current",
        env={"PATH": str(tmp_path / "bin"), "LD_LIBRARY_PATH": str(tmp_path / "on_the_path")},
        capture_output=True,
        text=True,
    )
    if folder == "current":
        assert done.returncode == 1
        assert "put libScaleloomPtxSimulator.so beside the runtime" in done.stderr
    else:
        assert done.returncode == 0, done.stderr
