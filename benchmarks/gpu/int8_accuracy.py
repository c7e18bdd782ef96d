"""Prints the cosine similarity of gfx906's fused int8 GEMM to f32, on Qwen2.5-7B's shapes.

Usage: int8_accuracy.py TOOLS [DEVICE]
"""

import pathlib
import subprocess
import sys
import tempfile

import numpy as np
from numpy.typing import NDArray

M, SHAPES = 128, [(3584, 3584), (18944, 3584), (3584, 18944)]
PROGRAM = """
!x = !sl.scaled<{m}x{k}, #sl.format<si8>>
!w = !sl.scaled<{n}x{k}, #sl.format<si8>>
func.func @main(%a: tensor<{m}x{k}xi8>, %rows: tensor<{m}x1xf32>, %b: tensor<{n}x{k}xi8>,
                %columns: tensor<1x{n}xf32>) -> tensor<{m}x{n}xf32> {{
  %x = sl.assemble %a : tensor<{m}x{k}xi8> -> !x
  %w = sl.assemble %b : tensor<{n}x{k}xi8> -> !w
  %y = sl.dot %x, %w acc i32 : !x, !w -> tensor<{m}x{n}xf32>
    epilogue (%rows, %columns : tensor<{m}x1xf32>, tensor<1x{n}xf32>) {{
  ^bb0(%sum: i32, %row: f32, %column: f32):
    %0 = arith.sitofp %sum : i32 to f32
    %1 = arith.mulf %0, %row : f32
    %2 = arith.mulf %1, %column : f32
    sl.yield %2 : f32
  }}
  return %y : tensor<{m}x{n}xf32>
}}"""


def quantize_rows(values: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    scales = abs(values).max(1, keepdims=True) / 127
    return (values / scales).round().astype(np.int8), scales


def main(tools: pathlib.Path, device: str, folder: pathlib.Path) -> None:
    rng = np.random.default_rng(0)
    source, plan, output = folder / "gemm.mlir", folder / "gemm.slp", folder / "y.npy"
    for n, k in SHAPES:
        x = rng.uniform(-1, 1, (M, k)).astype(np.float32)
        w = rng.normal(0, 0.1, (n, k)).astype(np.float32)
        (a, rows), (b, columns) = quantize_rows(x), quantize_rows(w)
        flags = [f"--device={device}", f"--output={output}"]
        for index, array in enumerate([a, rows, b, columns.T]):
            np.save(folder / f"{index}.npy", np.asarray(array))
            flags.append(f"--input={folder}/{index}.npy")
        source.write_text(PROGRAM.format(m=M, n=n, k=k))
        subprocess.run([tools / "sl-compile", source, "--target=gfx906", "-o", plan], check=True)
        subprocess.run([tools / "sl-run", plan, *flags], check=True)
        got, exact = np.load(output).astype(float).ravel(), (x @ w.T).astype(float).ravel()
        print(
            f"{n}x{k}: {got @ exact / np.linalg.norm(got) / np.linalg.norm(exact):.6f}", flush=True
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(
            pathlib.Path(sys.argv[1]), sys.argv[2] if sys.argv[2:] else "sim", pathlib.Path(scratch)
        )
