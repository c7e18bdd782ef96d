"""Compiles linear.mlir, runs it, checks it against the interpreter and prints its speed."""

import pathlib
import re
import subprocess
import sys
import tempfile

import numpy as np

GRAPH = pathlib.Path(__file__).with_name("linear.mlir")
M, N, K = 64, 2048, 2048
BLOCK = 16


def write_inputs(folder: pathlib.Path) -> list[str]:
    """FP4 and FP8 travel as uint8, one code per element."""
    rng = np.random.default_rng(0)
    arrays = {
        "x": rng.integers(0, 16, (1, M, K), np.uint8),
        "w": rng.integers(0, 16, (1, N, K), np.uint8),
        "x_scales": rng.integers(0x28, 0x48, (1, M, K // BLOCK), np.uint8),
        "w_scales": rng.integers(0x28, 0x48, (1, N, K // BLOCK), np.uint8),
        "global_scale": np.array(1e-3, np.float32),
        "bias": rng.standard_normal(N, np.float32),
    }
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", np.asarray(array))
    return [f"--input={name}.npy" for name in arrays]


def main(tools: pathlib.Path, folder: pathlib.Path) -> int:
    def run(tool: str, *arguments: str) -> str:
        print(f"\n$ {tool} {' '.join(arguments)}", flush=True)
        output = subprocess.check_output([str(tools / tool), *arguments], cwd=folder, text=True)
        print(output, end="")
        return output

    inputs = write_inputs(folder)
    (folder / GRAPH.name).write_text(GRAPH.read_text())
    print(f"relu(x @ w.T * global_scale + bias) in NVFP4, with M={M}, N={N} and K={K}")
    run("sl-compile", GRAPH.name, "-o", "linear.slp", "--weight-args=1,3,4,5", "--explain")
    timing = run("sl-run", "linear.slp", *inputs, "--output=y.npy", "--repeat=200")
    run("sl-interpret", GRAPH.name, *inputs, "--output=expected.npy")

    expected = np.load(folder / "expected.npy")
    error = float(abs(np.load(folder / "y.npy") - expected).max() / abs(expected).max())
    milliseconds = float(re.findall(r"median (\S+) ms", timing)[0])
    agrees = error <= 2e-5
    print(f"\nThe plan {'agrees' if agrees else 'DISAGREES'} with the interpreter", end=": ")
    print(f"the largest difference is {error:.1e} of the largest value.")
    print(f"A call takes {milliseconds:.2f} ms: {2 * M * N * K / milliseconds / 1e6:.0f} GOP/s.")
    return 0 if agrees else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(pathlib.Path(sys.argv[1]).resolve(), pathlib.Path(scratch)))
