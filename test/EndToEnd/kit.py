"""Writes a folder with which a machine that has a GPU, and no LLVM, checks itself."""

import argparse
import pathlib
import shutil

import numpy as np
from gpu import ALL_CHIPS, multiply
from harness import BIN, PTX_SIMULATOR, ROOT, succeed
from operands import FORMATS
from test_cases import CASES, Case
from test_gpu_dots import KERNELS, SCALED, make_ragged
from test_gpu_graphs import NOT_FOR_CUDNN
from test_kernels import dot_program
from test_models import TINY, open_model

BENCH = [
    *(("bf16", name, 1, 8192, 8192) for name in ("nvfp4", "mxfp4", "mxfp8", "q4_0")),
    *(
        (name, name, m, n, n)
        for name in ("nvfp4", "mxfp4", "mxfp8")
        for m, n in ((128, 8192), (4096, 4096))
    ),
]


# The shapes of Qwen2.5-7B.
AMD_BENCH = [
    (*pair, m, n, k)
    for pair, m in ((("int8_channel",) * 2, 128), (("q8_0", "q4_0"), 128), (("f32", "q4_0"), 1))
    for n, k in ((3584, 3584), (18944, 3584), (3584, 18944))
]


class Kit:
    def __init__(self, folder, targets):
        self.folder, self.target = folder, f"--target={targets}"
        self.own = "rocdl" if targets.startswith("gfx") else "nvvm"
        self.backends = ["rocdl"] if self.own == "rocdl" else ["nvvm", "cudnn"]
        bench = "sl-plan-bench" if self.own == "rocdl" else "sl-gpu-bench"
        self.make_folder("bench")
        programs = [BIN / "sl-run", BIN / bench, ROOT / "benchmarks/gpu/check.py"]
        for path in programs + [PTX_SIMULATOR] * (self.own == "nvvm"):
            if path.exists():
                shutil.copy(path, folder)

    def make_folder(self, name):
        (self.folder / name).mkdir(parents=True)
        return self.folder / name

    def add(self, program, expected, bound, plans, weights=()):
        np.save(
            program.folder / "expected.npy",
            expected.astype(np.float64 if expected.itemsize == 2 else expected.dtype),
        )
        np.save(program.folder / "bound.npy", np.float64(bound))
        for name, flags in plans.items():
            program.plan = program.folder / f"{name}.slp"
            program.compile(self.target, *flags, weights=weights)

    def add_case(self, source):
        case = Case(self.make_folder(f"checks/{source.name}"), source)
        backends = [self.own] if source.name in NOT_FOR_CUDNN else self.backends
        plans = {name: [f"--backend={name}"] for name in backends}
        self.add(case.program, case.expected, case.bound, plans, case.weights)

    def add_ragged(self, seed, pair, kernel):
        operands = make_ragged(seed, pair, "tensor_core" if kernel not in KERNELS else kernel)
        program, _ = dot_program(self.make_folder(f"checks/{kernel}-{'-'.join(pair)}"), *operands)
        self.add(program, *multiply(*operands), {self.own: [f"--kernel={kernel}"]})

    def add_model(self):
        folder, logits = self.make_folder("checks/llama"), np.load(TINY / "logits.npy")
        weights = shutil.copytree(TINY, folder / "weights")
        program = open_model(folder, weights, np.load(TINY / "tokens.npy"))
        plans = {
            f"chunks-of-{size}": [f"--backend={self.own}", f"--max-m={size}"] for size in (1, 17)
        }
        self.add(program, logits, 5e-5 * abs(logits).max(), plans)

    def add_bench(self, activations, weights, m, n, k):
        """Block-scaled activations come swizzled, as a quantize would write them."""
        stem = self.folder / "bench" / f"{activations}-{weights}-{m}-{n}-{k}"
        source = stem.with_suffix(".mlir")
        source.write_text(write_dot(FORMATS[activations], FORMATS[weights], m, n, k))
        for backend in [self.own] if weights == "q4_0" else self.backends:
            succeed(
                "sl-compile",
                source,
                self.target,
                f"--backend={backend}",
                "-o",
                f"{stem}.{backend}.slp",
            )


def write_dot(lhs, rhs, m, n, k):
    parameters, lines, operands, types = [], [], [], []
    for name, format, rows, mark in (("x", lhs, m, ""), ("w", rhs, n, " {sl.weight}")):
        parts = [f"tensor<{rows}x{k}x{format.element.lstrip('su')}>"]
        for element, block_rows, columns in format.levels:
            blocks = 1 if columns == "*" else k // columns
            parts.append(
                f"tensor<{element}>" if block_rows == "*" else f"tensor<{rows}x{blocks}x{element}>"
            )
        names = [f"%{name}{index}" for index in range(len(parts))]
        parameters += [f"{value}: {part}{mark}" for value, part in zip(names, parts, strict=True)]
        layout = "swizzled_128x4" if lhs.element.startswith(("f4", "f8")) else "row_major"
        types.append(parts[0] if format.is_plain else format.type((rows, k), layout))
        operands.append(names[0] if format.is_plain else f"%{name}")
        if not format.is_plain:
            lines.append(
                f"%{name} = sl.assemble {', '.join(names)} : {', '.join(parts)} -> {types[-1]}"
            )
    result = f"tensor<{m}x{n}xbf16>"
    return f"""func.func @main({", ".join(parameters)}) -> {result} {{
      {" ".join(lines)}
      %y = sl.dot {", ".join(operands)} acc f32 : {", ".join(types)} -> {result} epilogue () {{
      ^bb0(%sum: f32):
        %0 = arith.truncf %sum : f32 to bf16
        sl.yield %0 : bf16
      }}
      return %y : {result}
    }}"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=pathlib.Path, help="it must not exist yet")
    parser.add_argument("--target", default=",".join(ALL_CHIPS))
    parser.add_argument("--only-bench", action="store_true")
    flags = parser.parse_args()
    if flags.folder.exists():
        parser.error(f"{flags.folder} exists already")
    kit = Kit(flags.folder, flags.target)
    for problem in AMD_BENCH if kit.own == "rocdl" else BENCH:
        kit.add_bench(*problem)
    if flags.only_bench:
        return
    for case in CASES:
        kit.add_case(case)
    for seed, pair in enumerate(SCALED):
        dl = ["dot4" if "4" in pair[0][-1] else "dot2", "fma", "small_m"]
        for kernel in dl if kit.own == "rocdl" else KERNELS:
            kit.add_ragged(seed, pair, kernel)
    kit.add_model()
    print(f"Copy {flags.folder} to the machine with the GPU, and run its check.py")


if __name__ == "__main__":
    main()
