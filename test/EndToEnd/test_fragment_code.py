"""What keeps the dots on fragments fast: counts of their machine code, bytes and blocks.

Run as a script, it prints the counts that docs/nvidia-dots.md gives.
"""

import json
import pathlib
import re
import tempfile

import numpy as np
import pytest
from gpu import compile_for, count, multiply, needs_device, run_with_fault
from harness import succeed, tensor_type
from machine_code import MMA, compile_kernels
from machine_code import count as count_opcodes
from test_fragment_dots import ALL_FORMATS, THIN, make_operands, pin
from test_kernels import dot_program

CHIPS = ["sm_90a", "sm_100a", "sm_120a"]
MULTIPROCESSORS = {"sm_90a": 132, "sm_100a": 148, "sm_120a": 170, "sm_121a": 48}
LLAMA_8B = [(4096, 4096), (1024, 4096), (14336, 4096), (4096, 14336), (128256, 4096)]
# A lane's weights in one trip of any of these loops: its share of 32 rows by 128 columns.
WEIGHTS_PER_TRIP = 128
FOUR_BIT = ["nvfp4", "mxfp4", "int4_channel", "int4_to_bf16", "int4_g128"]
EIGHT_BIT = ["mxfp8", "mxfp8_e5m2", "int8_channel", "fp8_tiles", "q8_0"]
GGUF = ["q4_0", "q4_1", "q5_0", "q8_0", "q4_k", "q5_k", "q6_k"]


# Few rows take at most 4.5 instructions for each byte of weights, but for these at 16 rows.
# sm_120a pads its MMAs with NOPs, which count.
COSTLIER = {
    ("bf16", "nvfp4"): 4.6,
    ("bf16", "mxfp4"): 4.6,
    ("bf16", "q4_0"): 5,
    ("bf16", "q4_k"): 7.3,
    ("f32", "nvfp4"): 8,
    ("int8_g32", "q4_1"): 5,
    ("int8_g32", "q4_k"): 6,
}


def get_bits(element):
    return int(re.search(r"\d+", element)[0])


def write_dots(folder, pair, shapes):
    """A dot for each M, N and K. Returns the source, and the flag that names its weights."""
    arguments, lines, results, weights = [], [], [], []

    def add_operand(name, rows, k, is_weight):
        format = ALL_FORMATS[name]
        grids = [(format.element, (rows, k))]
        for element, r, c in format.levels:
            grid = (1 if r == "*" else -(-rows // r), 1 if c == "*" else k // c)
            grids.append((element, () if (r, c) == ("*", "*") else grid))
        types = [tensor_type(grid, re.sub("^[su]i", "i", element)) for element, grid in grids]
        names = [f"%a{len(arguments) + index}" for index in range(len(types))]
        weights.extend(range(len(arguments), len(arguments) + len(types) * is_weight))
        arguments.extend(f"{name}: {type}" for name, type in zip(names, types, strict=True))
        if format.is_plain:
            return names[0], types[0]
        value, type = f"%v{len(lines)}", format.type((rows, k))
        lines.append(f"{value} = sl.assemble {', '.join(names)} : {', '.join(types)} -> {type}")
        return value, type

    for m, n, k in shapes:
        (x, left), (w, right) = add_operand(pair[0], m, k, False), add_operand(pair[1], n, k, True)
        results.append(tensor_type((m, n), "f32"))
        lines.append(
            f"%y{len(results)} = sl.dot {x}, {w} acc f32 : {left}, {right} -> {results[-1]}"
        )
    values, types = ", ".join(f"%y{at + 1}" for at in range(len(results))), ", ".join(results)
    lines.append(f"return {values} : {types}")
    source = folder / "dots.mlir"
    source.write_text(
        "\n".join([f"func.func @main({', '.join(arguments)}) -> ({types}) {{", *lines, "}"])
    )
    return source, "--weight-args=" + ",".join(map(str, weights))


def find_loop(folder, chip, pair, m):
    source, weights = write_dots(folder, pair, [(m, 4096, 4096)])
    kernels = compile_kernels(source, folder, chip, "--backend=nvvm", weights)
    assert [kernel.spills for kernel in kernels] == [0] * len(kernels)
    # setmaxnreg hands out all of a multiprocessor's registers, and waits if they are fewer.
    if "setmaxnreg" in (folder / "kernels.s").read_text():
        assert max(kernel.registers for kernel in kernels) == 168
    return next(kernel.loops[0] for kernel in kernels if kernel.loops)


def count_per_byte(loop, name):
    """For the weights as the chip stores them: codes of 5 and 6 bits take a byte."""
    format = ALL_FORMATS[name]
    bits = get_bits(format.element)
    bits = 8 if 4 < bits < 8 else bits
    bits += sum(get_bits(element) / min(c, 128) for element, _, c in format.levels if c != "*")
    return len(loop) / (WEIGHTS_PER_TRIP * bits / 8)


def rotate(cases):
    return [(CHIPS[index % len(CHIPS)], *case) for index, case in enumerate(cases)]


@pytest.mark.parametrize(
    ("chip", "lhs", "rhs", "m"),
    rotate(
        [("bf16", name, 16) for name in FOUR_BIT + EIGHT_BIT]
        + [("int8_g32", name, 8 if name in ("q4_1", "q4_k") else 16) for name in GGUF]
        + [(*pair, 16) for pair in COSTLIER]
        + [("f32", name, 1) for name in ("nvfp4", "mxfp4", "q4_0", "q6_k")]
        + [("nvfp4", "nvfp4", 8), ("bf16", "nvfp4", 1), ("bf16", "q4_0", 8)]
    ),
)
def test_few_rows_take_few_instructions(tmp_path, chip, lhs, rhs, m):
    loop = find_loop(tmp_path, chip, (lhs, rhs), m)
    assert count_per_byte(loop, rhs) <= (COSTLIER.get((lhs, rhs), 4.5) if m > 8 else 4.5)
    assert count_opcodes(loop, "UBLKCP") == 1 and count_opcodes(loop, "LDG|CALL") == 0


@pytest.mark.parametrize(
    ("chip", "lhs", "rhs"),
    rotate([("int8_g32", name) for name in GGUF] + [("int8_channel", "int8_channel")]),
)
def test_integers_get_integer_mmas(tmp_path, chip, lhs, rhs):
    loop = find_loop(tmp_path, chip, (lhs, rhs), 4096)
    assert count_opcodes(loop, "IMMA") == count_opcodes(loop, MMA) >= 32


@pytest.mark.parametrize(
    ("chip", "rhs"), rotate([(name,) for name in ("nvfp4", "q4_k", "int4_g128")])
)
def test_floats_get_mmas(tmp_path, chip, rhs):
    assert count_opcodes(find_loop(tmp_path, chip, ("f32", rhs), 4096), "HG?MMA") >= 48


@pytest.mark.parametrize("name", ["nvfp4", "mxfp4", "mxfp8", "int8_channel"])
def test_hopper_decodes_in_registers(tmp_path, name):
    loop = find_loop(tmp_path, "sm_90a", ("bf16", name), 4096)
    assert len(loop) <= 32 * count_opcodes(loop, r"HGMMA\.64x128x16")
    assert count_opcodes(loop, "STS|LDG") == 0


def test_a_split_keeps_wgmma_asynchronous(tmp_path):
    """Otherwise ptxas reports a loss of performance, which compile_kernels refuses."""
    assert count_opcodes(find_loop(tmp_path, "sm_90a", ("f32", "mxfp8"), 48), "HGMMA") == 48


@pytest.mark.parametrize(
    "pair", [("bf16", "nvfp4"), ("f32", "mxfp8"), ("int8_g32", "q4_k")], ids=str
)
@pytest.mark.parametrize("chip", MULTIPROCESSORS)
def test_blocks_fill_the_chip(tmp_path, chip, pair):
    shapes = [(m, *shape) for m in (1, 16, 17, 40, 128, 512, 4096) for shape in LLAMA_8B]
    source, weights = write_dots(tmp_path, pair, shapes)
    flags = (f"--target={chip}", "--backend=nvvm", weights, "--emit=kernel-ir")
    text = succeed("sl-compile", source, *flags, "-o", "-").stdout
    grids = re.findall(r"_dot\(.* grid <([\dx]+) by ([\dx]+)>", text)
    for (m, n, k), grid in zip(shapes, grids, strict=True):
        sizes, tile = (np.int64(part.split("x")) for part in grid)
        blocks, room = np.prod(-(-sizes // tile)), MULTIPROCESSORS[chip]
        assert blocks / (-(-blocks // room) * room) >= 0.85, (m, n, k)
        assert -(-m // tile[-2]) * tile[-2] < 2 * m


@needs_device
@pytest.mark.parametrize(("chip", "name", "m"), rotate([("nvfp4", 1), ("q4_k", 16), ("mxfp8", 9)]))
def test_each_weight_is_read_once(tmp_path, chip, name, m):
    program, weights = dot_program(tmp_path, *make_operands(0, ("bf16", name), m, 96, 2048))
    pin(program, splits=2)
    compile_for(program, chip, weights=weights)
    (dot,) = count(program)
    layout = ("layout", f"--format={name}", "--shape=96,2048", "--layout=fragments", "--json")
    size = json.loads(succeed("sl-weights", *layout).stdout)["total_bytes"]
    read = max(
        entry["read"] for entry in dot["global_bytes"] if 0 <= entry["allocation"] - size < 64
    )
    # Each block reads its rows' flags and global scales, which are not in records.
    assert 0.98 * size <= read <= 1.03 * size


@needs_device
def test_tiny_activations_take_no_slow_path(tmp_path):
    x, w = make_operands(0, ("f32", "nvfp4"), 1, 32, 512)
    counts = []
    for value in (1, 2.0**-149):
        x.codes[0, 7] = value
        program, weights = dot_program(tmp_path, x, w)
        compile_for(program, "sm_90a", weights=weights)
        counts.append(count(program)[0]["instructions"])
    assert counts[0] == counts[1]


FAULTS = {
    "wait for a record": (THIN, r"@!p bra WAIT;", ""),
    "barrier after the window": (THIN, r"bar\.sync 0;", ""),
    "wait for earlier launches": (THIN, r"griddepcontrol\.wait;", ""),
    "release of a split sum": (THIN, r"atom\.acq_rel", "atom.relaxed"),
    "row of a scale": (THIN, r"\{high, high\}", "{low, low}"),
    "wait for wgmma": ("wgmma_fragment_dot", r"wgmma\.wait_group.* 0;", ""),
    "release of a stage": ("mma_fragment_dot", r"mbarrier\.arrive\.shared.*", ""),
}


@needs_device
@pytest.mark.parametrize("name", FAULTS)
def test_planted_fault(tmp_path, name):
    kernel, pattern, replacement = FAULTS[name]
    operands = make_operands(0, ("bf16", "nvfp4"), 5, 40, 2560)
    program, weights = dot_program(tmp_path, *operands)
    pin(program, kernel=kernel, splits=2)
    compile_for(program, "sm_90a", weights=weights)
    flags = ("--target=sm_90a", "--weight-args=1,2,3")
    result, output = run_with_fault(program, flags, pattern, replacement)
    if result.returncode == 0:
        exact, bound = multiply(*operands)
        assert not (abs(np.load(output) - exact) <= bound).all()
    else:
        assert "PTX line" in result.stderr, result.stderr


def print_counts(folder):
    pairs = [("bf16", name) for name in (*FOUR_BIT, *EIGHT_BIT, "q4_0", "q4_k")]
    pairs += [("f32", "nvfp4"), *(("int8_g32", name) for name in GGUF)]
    for pair in pairs:
        counts = [
            max(count_per_byte(find_loop(folder, chip, pair, m), pair[1]) for chip in CHIPS)
            for m in (1, 8, 16)
        ]
        tiled = find_loop(folder, "sm_90a", pair, 4096)
        per_mma = len(tiled) / count_opcodes(tiled, MMA)
        print(*pair, *(f"{value:.2f}" for value in counts), f"{per_mma:.1f}", sep=" | ")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_counts(pathlib.Path(scratch))
