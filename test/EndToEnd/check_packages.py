"""Builds from scratch, which are too slow for every run of the tests: `./dev packages`."""

import os
import shutil
import sys

import numpy as np
import pytest
from harness import PTX_SIMULATOR, ROOT, assert_within
from test_install import check_tools, run
from test_models import TINY

USE = """
import numpy, scaleloom
plan = scaleloom.compile("model")
numpy.save("logits.npy", plan.load()(numpy.load("model/tokens.npy")))
"""
CLEAN = {key: value for key, value in os.environ.items() if key not in ("CC", "CXX", "PYTHONPATH")}
GCC = CLEAN | {"CC": "gcc", "CXX": "g++"}
USE_RUNTIME = """
cmake_minimum_required(VERSION 3.25)
project(UseRuntime LANGUAGES C CXX)
find_package(Scaleloom 0.1 REQUIRED COMPONENTS Runtime)
foreach(runtime Runtime RuntimeStatic)
  add_executable(${runtime} own_packer.c)
  target_link_libraries(${runtime} PRIVATE Scaleloom::${runtime} m)
endforeach()
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip(tmp_path, source):
    clone, tools = tmp_path / "clone", tmp_path / "venv" / "bin"
    run("git", "clone", "-q", ROOT, clone)
    run(sys.executable, "-m", "venv", tools.parent)
    requirement = f"git+file://{clone}"
    if source == "wheel":
        run(tools / "pip", "wheel", "--no-deps", clone, "-w", tmp_path, env=CLEAN)
        (requirement,) = tmp_path.glob("*.whl")
    run(tools / "pip", "install", requirement, env=CLEAN)
    shutil.rmtree(clone)

    check_tools(tools, tmp_path)
    run(tools / "scaleloom", "--help", env=CLEAN)
    if PTX_SIMULATOR.exists():
        plan = min(ROOT.glob("test/Released/0.1.0/gpu/llama.*sm_*.slp"))
        np.save(tmp_path / "few.npy", np.load(TINY / "tokens.npy")[:2])
        flags = ("--device=sim", "--input=few.npy", "--output=y.npy")
        run(tools / "sl-run", plan, *flags, cwd=tmp_path, env=CLEAN)
    run(tools / "python", "-c", USE, cwd=tmp_path, env=CLEAN)
    expected = np.load(TINY / "logits.npy")
    assert_within(np.load(tmp_path / "logits.npy"), expected, 2e-5 * abs(expected).max())


def test_runtime_alone(tmp_path):
    """From a copy of its folder, so that it can use nothing else of ours."""
    source, prefix = shutil.copytree(ROOT / "runtime", tmp_path / "runtime"), tmp_path / "prefix"
    run("cmake", "-GNinja", "-S", source, "-B", source / "x", "-DCMAKE_UNITY_BUILD=ON", env=GCC)
    run("cmake", "--build", source / "x")
    run("cmake", "--install", source / "x", "--prefix", prefix)
    shutil.rmtree(source)
    assert "LLVM" not in run("ldd", prefix / "lib/libscaleloom.so")

    user = shutil.copytree(ROOT / "examples/micro_kernel", tmp_path / "user")
    (user / "CMakeLists.txt").write_text(USE_RUNTIME)
    run("cmake", "-GNinja", "-S", user, "-B", user / "x", f"-DCMAKE_PREFIX_PATH={prefix}", env=GCC)
    run("cmake", "--build", user / "x")
    for runtime in ("Runtime", "RuntimeStatic"):
        assert "results are right" in run(user / "x" / runtime)


def test_sl_run_with_gcc(tmp_path):
    folder, prefix = tmp_path / "build", tmp_path / "prefix"
    run("cmake", "--preset=runtime", "-B", folder, cwd=ROOT, env=GCC)
    run("cmake", "--build", folder)
    run("cmake", "--install", folder, "--prefix", prefix)
    shutil.rmtree(folder)

    assert "LLVM" not in run("ldd", prefix / "bin/sl-run", prefix / "lib/libscaleloom.so")
    plan = ROOT / "test/Released/0.1.0/llama.slp"
    run(prefix / "bin/sl-run", plan, f"--input={TINY}/tokens.npy", "--output=y.npy", cwd=tmp_path)
    expected = np.load(TINY / "logits.npy")
    assert_within(np.load(tmp_path / "y.npy"), expected, 2e-5 * abs(expected).max())
