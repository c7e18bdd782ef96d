"""Finding cuDNN, and what a default plan does where that fails."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from gpu import multiply, needs_device
from harness import DOUBLES, assert_within, expect_error, succeed
from operands import FORMATS, Operand
from test_kernels import dot_program

pytestmark = needs_device
WARNING = "falling back from cuDNN to our own kernels: "


class Dot:
    """With a dynamic M if `is_dynamic`, which is then 40 at most, and 20 in the inputs."""

    def __init__(self, folder, lhs="nvfp4", rhs="nvfp4", n=128, k=128, is_dynamic=False):
        rng = np.random.default_rng(0)
        x, w = (Operand.random(rng, FORMATS[f], (rows, k)) for f, rows in ((lhs, 20), (rhs, n)))
        self.program, self.weights = dot_program(folder, x, w)
        self.exact, self.bound = multiply(x, w)
        self.flags = ["--ptxas=none", *["--max-m=40"] * is_dynamic]
        if is_dynamic:
            self.program.source.write_text(self.program.source.read_text().replace("<20x", "<?x"))

    def compile(self, *flags, chip=100):
        target = f"--target=sm_{chip}"
        return self.program.compile(target, *self.flags, *flags, weights=self.weights)

    def run(self):
        """Checks the result of the last of three calls, and gives the standard error."""
        output = self.program.folder / "y.npy"
        flags = (*self.program.inputs, f"--output={output}", "--repeat=3")
        done = succeed("sl-run", self.program.plan, *flags)
        assert_within(np.load(output), self.exact, self.bound)
        return done.stderr


@pytest.fixture
def with_cudnn(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{DOUBLES}/driver:{DOUBLES}/cudnn")


@pytest.fixture
def without_cudnn(tmp_path, monkeypatch):
    """The loader stops at the first file of that name, so this hides the system's."""
    for name in ("libcudnn.so.9", "libcudnn.so.8"):
        (tmp_path / name).write_bytes(b"")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{DOUBLES}/driver:{tmp_path}")
    for name in ("PATH", "HOME", "VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.setenv(name, str(tmp_path))


def install_as_pip_does(packages):
    (packages / "nvidia/cudnn/lib").mkdir(parents=True)
    shutil.copy(DOUBLES / "cudnn/libcudnn.so.9", packages / "nvidia/cudnn/lib")


@pytest.mark.parametrize(
    ("chip", "dot", "flags", "reason"),
    [
        (100, ("mxfp8", "mxfp8", 96, 128), [], "wrong results for MXFP8 with N or K below 128"),
        (120, ("mxfp8", "mxfp8_e5m2", 128, 96), [], "MXFP8 with N or K below 128"),
        (100, ("mxfp8", "mxfp8"), [], None),
        (100, ("bf16", "nvfp4"), [], "FP4 needs cuDNN 9.23.1, and the plan is for 9.19"),
        (121, ("mxfp4", "bf16"), ["--cudnn-version=9.23"], "FP4 needs cuDNN 9.23.1"),
        (90, ("f16", "nvfp4"), ["--cudnn-version=9.29"], "known to work only on Blackwell"),
        (100, ("bf16", "nvfp4"), ["--cudnn-version=9.23.1"], None),
        (120, ("mxfp4", "mxfp4"), ["--cudnn-version=9.13"], "MXFP4 on this chip needs cuDNN 9.14"),
        (120, ("mxfp4", "mxfp4"), ["--cudnn-version=9.14"], None),
        (100, ("mxfp4", "mxfp4"), ["--cudnn-version=9.13"], None),
        (90, ("mxfp8", "mxfp8", 128, 128, True), [], "at each new value of the dynamic extent"),
        (90, ("mxfp8", "mxfp8"), [], None),
    ],
    ids=str,
)
def test_routes_that_are_not_the_default(tmp_path, chip, dot, flags, reason):
    dot = Dot(tmp_path, *dot)
    (chosen,) = dot.compile(*flags, chip=chip)["dots"]
    assert chosen.keys() == {"backend", "kernel", "fallback"}
    assert chosen["backend"] == ("nvvm" if reason else "cudnn")
    flags = [*flags, *dot.flags, f"--target=sm_{chip}", "--explain", "-o", os.devnull]
    assert (reason or "backup: ") in succeed("sl-compile", dot.program.source, *flags).stdout
    asked = succeed("sl-compile", dot.program.source, *flags, "--backend=cudnn").stdout
    assert "(cudnn)" in asked and "backup" not in asked


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("setting", "value", "reason"),
    [
        ("CUDNN_VERSION", 91900, None),
        ("CUDNN_VERSION", 91200, "needs cuDNN 9.19 for row-major scales, and found 9.12"),
        ("DRIVER_VERSION", 12080, "this cuDNN needs an NVIDIA driver for CUDA 13"),
        ("GOOD_PLANS", 0, "cuDNN has no engine for"),
        ("GOOD_PLANS", 1, "cuDNN has no engine for f4E2M1FN [1, 20, 128]"),
        ("STATIC_ONLY", 1, "with dynamic shapes on this GPU"),
        ("BAD_RUNS", 99, "the last one gave a fake refusal"),
    ],
)
def test_backup_runs_and_says_so_once(tmp_path, with_cudnn, monkeypatch, setting, value, reason):
    dot = Dot(tmp_path, is_dynamic=True)
    dot.compile()
    monkeypatch.setenv(f"FAKE_{setting}", str(value))
    message = dot.run()
    assert message.count(f"sl-run: warning: {WARNING}") == message.count("\n") == bool(reason)
    assert (reason or "") in message


@pytest.mark.parametrize("flag", ["--backend=cudnn", "--max-m=20"])
def test_engine_for_one_shape(tmp_path, with_cudnn, monkeypatch, flag):
    """It serves a dot that has no backup, and the largest extent, which is built at load."""
    dot = Dot(tmp_path, is_dynamic=True)
    dot.flags = [flag, "--ptxas=none", *["--max-m=40"] * ("backend" in flag)]
    dot.compile()
    monkeypatch.setenv("FAKE_STATIC_ONLY", "1")
    assert dot.run() == ""


@pytest.mark.parametrize(
    ("chip", "pair", "version"), [(100, ("bf16", "nvfp4"), 92300), (120, ("mxfp4",) * 2, 91300)]
)
def test_cudnn_that_is_too_old_to_trust(tmp_path, with_cudnn, monkeypatch, chip, pair, version):
    dot = Dot(tmp_path, *pair)
    dot.compile("--cudnn-version=9.23.1" if chip == 100 else "--cudnn-version=9.14", chip=chip)
    monkeypatch.setenv("FAKE_SM", str(chip))
    monkeypatch.setenv("FAKE_CUDNN_VERSION", str(version))
    assert WARNING in dot.run()
    monkeypatch.setenv("FAKE_CUDNN_VERSION", str(version + 100))
    assert dot.run() == ""


@pytest.mark.parametrize("chip", [90, 100, 103, 120])
def test_no_cudnn(tmp_path, without_cudnn, monkeypatch, chip):
    monkeypatch.setenv("FAKE_SM", str(chip))
    dot = Dot(tmp_path)
    dot.compile(chip=chip)
    assert "and found none" in dot.run()


@pytest.mark.parametrize("how", ["--backend=cudnn", "--kernel=block_scaled_matmul", "pin"])
def test_cudnn_that_was_asked_for(tmp_path, without_cudnn, how):
    dot = Dot(tmp_path)
    source, plan = dot.program.source, dot.program.plan
    dot.compile()
    assert plan.read_bytes()[8] >= 2
    if how == "pin":
        pin = 'acc f32 {sl.kernel = "block_scaled_matmul"}'
        source.write_text(source.read_text().replace("acc f32", pin))
    dot.compile(*[how] * (how != "pin"))
    # With no backup, it has the format version that older runtimes read.
    assert plan.read_bytes()[8] == 1
    expect_error("and found none", "sl-run", plan, *dot.program.inputs, "--repeat=1")


@pytest.mark.parametrize(
    ("variable", "folder", "packages"),
    [
        ("VIRTUAL_ENV", "env", "env/lib/python3.12/site-packages"),
        ("CONDA_PREFIX", "env", "env/lib/python3.11/site-packages"),
        ("HOME", "me", "me/.local/lib/python3.13/site-packages"),
        ("PATH", "usr/bin", "usr/lib/python3.11/dist-packages"),
        ("PYTHONPATH", "target", "target"),
    ],
)
def test_pips_cudnn_is_found(tmp_path, without_cudnn, monkeypatch, variable, folder, packages):
    dot = Dot(tmp_path)
    dot.compile("--backend=cudnn")
    install_as_pip_does(tmp_path / packages)
    (tmp_path / folder).mkdir(exist_ok=True)
    monkeypatch.setenv(variable, str(tmp_path / folder))
    assert dot.run() == ""


@pytest.mark.parametrize("is_installed", [False, True])
def test_from_python(tmp_path, without_cudnn, is_installed):
    dot = Dot(tmp_path)
    dot.compile()
    if is_installed:
        install_as_pip_does(tmp_path / "packages")
    script = """if True:
        import sys, numpy
        from scaleloom import open_plan
        sys.path[:] = ["packages", *(path for path in sys.path if "-packages" not in path)]
        plan = open_plan("plan.slp")
        arguments = [numpy.load(f"in{i}.npy").view(s.dtype) for i, s in enumerate(plan.arguments)]
        session = plan.load(*arguments[3:])
        for _ in range(2):
            numpy.save("y.npy", session(*arguments[:3]))
    """
    done = subprocess.run(
        [sys.executable, "-Walways", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(DOUBLES.parent / "python")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count(f"RuntimeWarning: {WARNING}") == (not is_installed)
    assert_within(np.load(tmp_path / "y.npy"), dot.exact, dot.bound)
