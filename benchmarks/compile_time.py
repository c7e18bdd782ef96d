"""Measures how sl-compile's time and memory grow with the size of a graph."""

import os
import pathlib
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator

SIZES = (1_000, 10_000)
X, CODES, SCALES = "tensor<8x64xf32>", "tensor<64x64xf4E2M1FN>", "tensor<64x2xf8E8M0FNU>"
WEIGHT = "!sl.scaled<64x64, #sl.format<mxfp4>, scales = #sl.layout<row_major>>"
# Ops that take %x{step} to %x{step + 1}. A line that starts with `arg` is a weight.
Step = Callable[[int], Iterator[str]]


def layers(step: int) -> Iterator[str]:
    yield f"arg %c{step}: {CODES}"
    yield f"arg %s{step}: {SCALES}"
    yield f"%w{step} = sl.assemble %c{step}, %s{step} : {CODES}, {SCALES} -> {WEIGHT}"
    yield f"%d{step} = sl.dot %x{step}, %w{step} acc f32 : {X}, {WEIGHT} -> {X}"
    yield f"%t{step} = stablehlo.tanh %d{step} : {X}"
    yield f"%x{step + 1} = stablehlo.add %t{step}, %x{step} : {X}"


def elementwise(step: int) -> Iterator[str]:
    yield f"%k{step} = stablehlo.constant dense<{step + 2}.0> : {X}"
    yield f"%x{step + 1} = stablehlo.{('add', 'multiply')[step % 2]} %x{step}, %k{step} : {X}"


def moves(step: int) -> Iterator[str]:
    yield f"%t{step} = stablehlo.transpose %x{step}, dims = [1, 0] : ({X}) -> tensor<64x8xf32>"
    yield f"%x{step + 1} = stablehlo.reshape %t{step} : (tensor<64x8xf32>) -> {X}"


def write_graph(make_step: Step, size: int) -> str:
    arguments, ops, steps = [f"%x0: {X}"], list[str](), 0
    while len(ops) < size:
        for line in make_step(steps):
            if line.startswith("arg "):
                arguments.append(line.removeprefix("arg ") + " {sl.weight}")
            else:
                ops.append(line)
        steps += 1
    body = "\n".join([*ops, f"return %x{steps} : {X}"])
    return f"func.func @main({', '.join(arguments)}) -> {X} {{\n{body}\n}}"


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds of processor time, and peak megabytes."""
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main(tools: pathlib.Path) -> None:
    print("| Graph | Target |", *(f"{size:,} ops |" for size in SIZES))
    with tempfile.TemporaryDirectory() as folder:
        source = pathlib.Path(folder, "graph.mlir")
        for make_step, target in (
            (layers, "host"),
            (layers, "sm_120a"),
            (elementwise, "host"),
            (moves, "host"),
        ):
            print(f"| {make_step.__name__} | `{target}` |", end="")
            for size in SIZES:
                source.write_text(write_graph(make_step, size))
                flags = [f"--target={target}", "--ptxas=none", "-o", f"{folder}/graph.slp"]
                seconds, megabytes = measure([str(tools / "sl-compile"), str(source), *flags])
                print(f" {seconds:.2f} s, {megabytes:.0f} MB |", end="", flush=True)
            print()


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
