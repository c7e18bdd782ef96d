"""What a release wrote or exported, which every later one must keep. Never rewrite these files."""

import subprocess

import numpy as np
import pytest
from harness import BIN, LLVM, ROOT, assert_within, succeed
from test_models import TINY, open_model

RELEASED = ROOT / "test" / "Released"
RELEASES = pytest.mark.parametrize("folder", sorted(RELEASED.glob("*.*.*")), ids=lambda f: f.name)
EXPECTED = np.load(TINY / "logits.npy")


@pytest.mark.runtime
@RELEASES
def test_plan(tmp_path, folder):
    program = open_model(tmp_path, None, np.load(TINY / "tokens.npy"))
    program.plan = folder / "llama.slp"
    assert_within(program.run()[0], EXPECTED, 2e-5 * abs(EXPECTED).max())


@RELEASES
def test_packed_checkpoint(tmp_path, folder):
    succeed("sl-weights", "lint", folder / "llama.safetensors")
    program = open_model(tmp_path, folder / "llama.safetensors", np.load(TINY / "tokens.npy"))
    assert program.compile()["scale_relayouts"] == {"per_call": 0, "load_time": 0}
    assert_within(program.run()[0], EXPECTED, 2e-5 * abs(EXPECTED).max())


def list_symbols(library, *flags):
    command = [LLVM / "llvm-nm", "--extern-only", "--defined-only", "--just-symbol-name", *flags]
    return set(subprocess.check_output([*command, BIN.parent / "lib" / library], text=True).split())


def test_c_symbols():
    """A new function is added to the list. None is ever taken off it."""
    runtime = {name.split("@")[0] for name in list_symbols("libscaleloom.so", "--dynamic")}
    compiler = {name for name in list_symbols("libScaleloomCAPI.a") if name.startswith("mlir")}
    assert runtime | compiler == set((RELEASED / "symbols.txt").read_text().split())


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
    assert not {"exit", "_exit", "_Exit", "quick_exit"} & set(
        subprocess.check_output(command, text=True).split()
    )
