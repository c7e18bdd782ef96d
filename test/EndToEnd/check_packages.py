"""Packages and builds from scratch, too slow for every run of the tests: `./dev packages`."""

import os
import pathlib
import platform
import shutil
import sys

import numpy as np
import pytest
from harness import PTX_SIMULATOR, ROOT, assert_within
from test_docs import BLOCK
from test_install import build_project, check_tools, run
from test_models import TINY

USE = """
import numpy, scaleloom
plan = scaleloom.compile("model")
numpy.save("logits.npy", plan.load()(numpy.load("model/tokens.npy")))
"""
USE_JAX = """
import jax, jax.numpy as jnp
def layer(x, codes, scales):
    return jnp.tanh(x @ (codes.astype("float32") * jnp.repeat(scales, 32, 1)).T)
rng = numpy.random.default_rng(0)
x, scales = rng.normal(size=(3, 64)).astype("float32"), rng.random((5, 2), "float32") / 999
inputs = x, rng.integers(-127, 127, (5, 64), "int8"), scales
plan = scaleloom.compile(jax.export.export(jax.jit(layer))(*inputs))
assert [dot["fallback"] for dot in plan.report["dots"]] == [False]
for call in (plan, jax.jit(lambda *inputs: plan(*inputs))):
    numpy.testing.assert_allclose(call(*inputs), layer(*inputs), atol=1e-5)
"""
USE_PLANS = """
import numpy, scaleloom
tokens = numpy.load("few.npy")
numpy.save("on_cpu.npy", scaleloom.open_plan("host.slp")(tokens))
numpy.save("simulated.npy", scaleloom.open_plan("sm_120a.slp", device="sim")(tokens))
try:
    scaleloom.compile("model")
except scaleloom.Error as error:
    print(error)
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


def find_wheel(name):
    """`./dev packages` has just written it."""
    return max(ROOT.glob(f"build/dist/{name}-*manylinux*.whl"), key=os.path.getmtime)


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    """A root that has Python, and no compiler, linker or LLVM."""
    if os.geteuid() != 0 or not shutil.which("debootstrap"):
        pytest.skip("unsupported: a bare Debian needs root and debootstrap")
    root = tmp_path_factory.mktemp("debian")
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    run("debootstrap", "--variant=minbase", "--include=python3-venv", release, root)
    assert not [*root.glob("usr/bin/ld.[bgl]*"), *root.glob("usr/lib/*/libLLVM*")]
    shutil.copytree(TINY, root / "model")
    yield root
    shutil.rmtree(root)


def run_in(root, script):
    """With a /proc of its own, which goes away with the command."""
    isolate = ["unshare", "--mount", f"--mount-proc={root}/proc", "chroot", root]
    return run(*isolate, "env", "-i", "HOME=/root", "PATH=/usr/bin", "sh", "-ec", script)


def install(root, name, requirement):
    """The root has no network, so it is given the wheel and those of its dependencies."""
    run(sys.executable, "-m", "pip", "download", "-q", "-d", root / f"{name}-wheels", requirement)
    wheels = f"--no-index --no-compile /{name}-wheels/*.whl"
    run_in(root, f"python3 -m venv /{name} && /{name}/bin/pip install -q {wheels}")


def check_logits(path, tolerance=2e-5):
    logits = np.load(path)
    expected = np.load(TINY / "logits.npy")
    assert_within(logits, expected[: len(logits)], tolerance * abs(expected).max())


@pytest.mark.parametrize("name", ["scaleloom", "scaleloom_runtime"])
def test_wheel_is_small_and_needs_nothing_else(name):
    wheel = find_wheel(name)
    assert wheel.stat().st_size < (100e6 if name == "scaleloom" else 15e6)
    report = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert 'consistent with the following platform tag: "manylinux' in report


def test_wheels_in_a_bare_debian(debian):
    install(debian, "full", f"{find_wheel('scaleloom')}[jax]")
    (debian / "use.py").write_text(USE + USE_JAX)
    np.save(debian / "few.npy", np.load(TINY / "tokens.npy")[:2])
    run_in(
        debian,
        """PATH=/full/bin:$PATH
        python use.py
        scaleloom generate --help
        sl-weights lint model
        sl-compile model --emit=mlir -o - | sl-opt --canonicalize
        for target in host sm_120a gfx906; do
          sl-compile model --target=$target --max-m=2 -o $target.slp
          device=$([ $target = host ] && echo cpu || echo sim)
          sl-run $target.slp --device=$device --input=few.npy --output=$target.npy
        done
        sl-interpret model --input=few.npy --output=meaning.npy""",
    )
    for name in ("logits", "host", "sm_120a", "gfx906", "meaning"):
        check_logits(debian / f"{name}.npy", 2e-4)

    install(debian, "small", find_wheel("scaleloom_runtime"))
    (debian / "use.py").write_text(USE_PLANS)
    script = "python use.py && sl-run host.slp --input=few.npy --output=by_tool.npy"
    assert "only runs plans" in run_in(debian, f"PATH=/small/bin && {script}")
    for name in ("on_cpu", "simulated", "by_tool"):
        check_logits(debian / f"{name}.npy", 2e-4)


def test_plugin_for_the_wheel(tmp_path):
    """The tutorial's, and a C program on the runtime."""
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "-t", site, find_wheel("scaleloom"))
    source = shutil.copytree(ROOT / "examples/micro_kernel", tmp_path / "user")
    page = (ROOT / "docs" / "tutorials" / "test-a-rewrite.md").read_text()
    files = {name: text for name, _, text in BLOCK.findall(page) if name}
    files["CMakeLists.txt"] += """
        add_executable(packer own_packer.c)
        target_link_libraries(packer PRIVATE Scaleloom::Runtime m)"""
    for name, text in files.items():
        (source / name).write_text(text)
    built = build_project(source, tmp_path / "built", site / "scaleloom")
    flags = [f"--load-pass-plugin={built}/libSquareTiles.so", "-p", "builtin.module(square-tiles)"]
    printed = run(site / "scaleloom/bin/sl-opt", source / "tiles.mlir", *flags)
    assert printed.count("sl.tile = [64, 64]") == 1
    assert "results are right" in run(built / "packer")


def test_pip_from_git(tmp_path):
    clone, tools = tmp_path / "clone", tmp_path / "venv" / "bin"
    run("git", "clone", "-q", ROOT, clone)
    run(sys.executable, "-m", "venv", tools.parent)
    run(tools / "pip", "install", f"git+file://{clone}", env=CLEAN)
    shutil.rmtree(clone)

    check_tools(tools, tmp_path)
    run(tools / "scaleloom", "--help", env=CLEAN)
    if PTX_SIMULATOR.exists():
        plan = min(ROOT.glob("test/Released/0.1.0/gpu/llama.*sm_*.slp"))
        np.save(tmp_path / "few.npy", np.load(TINY / "tokens.npy")[:2])
        flags = ("--device=sim", "--input=few.npy", "--output=y.npy")
        run(tools / "sl-run", plan, *flags, cwd=tmp_path, env=CLEAN)
    run(tools / "python", "-c", USE, cwd=tmp_path, env=CLEAN, timeout=300)
    check_logits(tmp_path / "logits.npy")
    # No other test sees the passes as g++ compiles them.
    (package,) = tools.parent.glob("lib/python3*/site-packages/scaleloom")
    run(pathlib.Path(sys.executable).with_name("lit"), "-q", f"-Dbuild={package}", ROOT / "test")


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
    check_logits(tmp_path / "y.npy")
