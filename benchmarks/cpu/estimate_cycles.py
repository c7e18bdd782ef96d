"""Estimates the cycles of the kernels' inner loops with llvm-mca, for cores that we cannot time."""

import argparse
import pathlib
import re
import subprocess

MULTIPLY = re.compile(r"\s*(sdot|smmla|smlal|smull|vpdpbusd|vpmaddubsw)")
FMA = re.compile(r"\s*(fmla|vfmadd)")
ITERATIONS = 100

# For each kernel set: the layer of its byte kernels, the layer of its other
# kernels, and the rows of a segment tile and of an FMA tile.
SETS = {
    "neon": ("Neon", "Neon", 2, 5),
    "dotprod": ("Dotprod", "Neon", 4, 5),
    "i8mm": ("I8mm", "Neon", 4, 5),
    "avx512bw": ("Avx512Bw", "Avx512Bw", 6, 12),
    "avx512": ("Avx512Vnni", "Avx512Bw", 6, 12),
}
CORES = [
    ("neon", "cortex-a53"),
    ("dotprod", "neoverse-n1"),
    ("i8mm", "neoverse-n2"),
    ("i8mm", "neoverse-v2"),
    ("avx512bw", "skylake-avx512"),
    ("avx512", "icelake-server"),
]


def get_loops(kernels: str) -> dict[str, str]:
    """Each loop's function, as a pattern."""
    layer, base, rows, fma_rows = SETS[kernels]

    panels = 2 if kernels.startswith("avx512") else 1

    def segment(length: int, scaling: int, tile: str, source: str) -> str:
        product = r"(NarrowProduct|Method\)0>|false>)"
        kernel = rf"SegmentKernel<[^,]*::{layer}, .*{product}, {length}, \S*Scaling\){scaling}>"
        return rf"{kernel}::multiplyTile<{tile}, [^,]*{source}"

    tile = f"{rows}, {panels}"
    return {
        "Q4_0, M=1": segment(32, 1, "1, 1", "UnsignedCodes"),
        "Q4_0": segment(32, 1, tile, "Decoded"),
        "NVFP4": segment(16, 1, tile, "Decoded"),
        "Q4_K": segment(32, 2, tile, "Decoded"),
        "f32": rf"FmaKernel<[^,]*::{base}>::multiplyTile<{fma_rows}, {panels}>",
    }


def run(*command: str | pathlib.Path, text: str = "") -> str:
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def read_functions(library: pathlib.Path) -> dict[str, list[str]]:
    flags = ["-dC", "--no-show-raw-insn", "--no-leading-addr", "--symbolize-operands"]
    functions: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in run("llvm-objdump", *flags, library).splitlines():
        if re.fullmatch(r"<(?!L\d+>).*>:", line):
            lines = functions.setdefault(line, [])
        elif line.startswith(("<L", " ")):
            lines.append(re.sub(r"<(L\d+)>", r"\1", line))
    return functions


def find_main_loop(lines: list[str], multiply: re.Pattern[str]) -> list[str]:
    """The shortest run from a label back to it that multiplies."""
    loops = [
        lines[lines.index(label) : end + 1]
        for end, line in enumerate(lines)
        if (label := line.split()[-1] + ":") in lines[:end]
    ]
    return min((loop for loop in loops if any(map(multiply.match, loop))), key=len)


def count_cycles(lines: list[str], triple: str, core: str) -> float:
    flags = [f"-mtriple={triple}", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    report = run("llvm-mca", *flags, text="\n".join(lines))
    return int(re.findall(r"Total Cycles:\s*(\d+)", report)[0]) / ITERATIONS


def count_peak_cycles(lines: list[str], triple: str, core: str) -> float:
    """What the multiplies alone would take, if none waited for another."""
    report = run("llvm-mca", f"-mtriple={triple}", f"-mcpu={core}", text="\n".join(lines))
    return float(re.findall(r"Block RThroughput:\s*(\S+)", report)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("x86_64", type=pathlib.Path, help="the runtime library for x86-64")
    parser.add_argument("aarch64", type=pathlib.Path, help="and for AArch64")
    libraries = {name: read_functions(path) for name, path in vars(parser.parse_args()).items()}

    names = list(get_loops("neon"))
    print("| Kernels | Core | " + " | ".join(names) + " |\n" + "|---" * (len(names) + 2) + "|")
    for kernels, core in CORES:
        triple = "x86_64" if kernels.startswith("avx512") else "aarch64"
        cells = []
        for name, pattern in get_loops(kernels).items():
            multiply = FMA if name == "f32" else MULTIPLY
            functions = libraries[triple].items()
            lines = next(body for symbol, body in functions if re.search(pattern, symbol))
            loop = find_main_loop(lines, multiply)
            cycles = count_cycles(loop, triple, core)
            peak = count_peak_cycles(list(filter(multiply.match, loop)), triple, core)
            cells.append(f"{cycles:.0f} ({peak / cycles:.0%})")
        print(f"| `{kernels}` | {core} | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
