"""The tiles and splits of tcgen05_dot and warp_mma_dot: their answers, and their gates."""

import itertools
import math
import re

import machine_code
import numpy as np
import pytest
from gpu import FAMILIES, compile_for, count, multiply, needs_device, run
from harness import TYPES, assert_same, assert_within, expect_error, parameters, succeed
from operands import FORMATS, Operand
from test_cuda import Linear
from test_gpu_dots import SCALED
from test_kernels import dot_program

OURS = ("--backend=nvvm", "--kernel=tensor_core")
MULTIPROCESSORS = {"sm_100a": 148, "sm_120a": 170, "sm_121a": 48}
# Rows, columns and splits.
VARIANTS = {
    "sm_10": [
        (256, 256, 1), (256, 224, 1), (256, 96, 1), (128, 256, 1), (128, 256, 2), (128, 128, 1),
        (128, 128, 3), (128, 112, 5), (128, 192, 1), (128, 32, 2), (64, 128, 1), (64, 112, 2),
        (32, 128, 4), (32, 48, 1), (16, 96, 3),
    ],
    "sm_12": [
        (128, 128, 1), (128, 128, 3), (128, 112, 1), (128, 32, 2), (64, 128, 5), (64, 48, 1),
        (64, 96, 2), (32, 128, 1), (32, 96, 4), (32, 32, 1), (16, 128, 2), (16, 64, 1),
    ],
}  # fmt: skip
BLACKWELLS = [chip for chip in FAMILIES if chip[:5] in VARIANTS]
CASES = [(chip, variant) for chip in BLACKWELLS for variant in VARIANTS[chip[:5]]]


def pin(program, variant):
    rows, columns, splits = variant
    pins = f"acc f32 {{sl.tile = [{rows}, {columns}], sl.splits = {splits}}}"
    program.source.write_text(program.source.read_text().replace("acc f32", pins))


def make_operands(seed, pair, m, n, k, batch=()):
    rng = np.random.default_rng(seed)
    return (
        Operand.random(rng, FORMATS[pair[0]], (*batch, m, k), swizzled=rng.random() < 0.5),
        Operand.random(rng, FORMATS[pair[1]], (*batch * (seed % 2), n, k), rng.random() < 0.5),
    )


def make_pinned(folder, chip, variant, operands):
    program, _ = dot_program(folder, *operands)
    pin(program, variant)
    compile_for(program, chip, *OURS)
    return program


def write_dot(folder, name, m, n, k, pins=""):
    """A dot with a bf16 result, whose operands take no memory here."""
    format, inputs, lines, types = FORMATS[name], [], [], []
    for index, rows in enumerate((m, n)):
        shapes = [(rows, k), (rows, k // format.k_multiple), ()]
        elements = [format.element, *(level[0] for level in format.levels)]
        codes, *scales = (
            np.broadcast_to(TYPES[element](1), shape)
            for element, shape in zip(elements, shapes, strict=False)
        )
        operand = Operand(format, codes, scales)
        lines.append(operand.assemble(f"%x{index}", len(inputs))[0])
        inputs += operand.parts
        types.append(operand.type)
    y = f"tensor<{m}x{n}xbf16>"
    (folder / "dot.mlir").write_text(f"""func.func @main({parameters(inputs)}) -> {y} {{
      {lines[0]}
      {lines[1]}
      %y = sl.dot %x0, %x1 acc f32 {{{pins}}} : {", ".join(types)} -> {y} epilogue () {{
      ^bb0(%sum: f32):
        %0 = arith.truncf %sum : f32 to bf16
        sl.yield %0 : bf16
      }}
      return %y : {y}
    }}""")
    return folder / "dot.mlir"


def emit_kernel_ir(source, chip):
    flags = (f"--target={chip}", *OURS, "--emit=kernel-ir", "-o", "-")
    return succeed("sl-compile", source, *flags).stdout


@needs_device
@pytest.mark.cuda
@pytest.mark.parametrize(("seed", "case"), list(enumerate(CASES)), ids=str)
def test_each_variant_on_a_ragged_shape(tmp_path, seed, case):
    chip, (rows, columns, splits) = case
    rng, pair = np.random.default_rng(seed), SCALED[[0, 1, 0, 2, 0, 3, 4][seed % 7]]
    m, n = rng.integers(rows + 1, 1.5 * rows), rng.integers(2 * columns + 1, 2.5 * columns)
    k = 32 * rng.integers(8 * splits + 1, 8 * splits + 12)
    batch = (2,) if rows < 128 else ()
    operands = make_operands(seed, pair, m, -(-n // 8) * 8 if seed % 3 else n, k, batch)
    program = make_pinned(tmp_path, *case, operands)
    (result,) = run(program, seed=seed)
    assert_within(result, *multiply(*operands))
    if splits > 1:
        assert_same(run(program, "--repeat=2", seed=seed + 1)[0], result)


@needs_device
@pytest.mark.cuda
@pytest.mark.parametrize(
    ("variant", "tiles", "k"),
    [((256, 256, 1), 150, 32), ((128, 32, 1), 450, 64), ((32, 32, 2), 230, 320)],
    ids=str,
)
@pytest.mark.parametrize("chip", [chip for chip in BLACKWELLS if chip.startswith("sm_10")])
def test_a_block_takes_several_tiles(tmp_path, chip, variant, tiles, k):
    """Some blocks get three turns. One tile has a negative scale, which its successors lack."""
    operands = make_operands(0, ("nvfp4", "nvfp4"), 3, variant[1] * tiles, k)
    operands[1].scales[0][variant[1] * (tiles // 2) + 5, 1] = -4
    program = make_pinned(tmp_path, chip, variant, operands)
    assert_within(run(program)[0], *multiply(*operands))


@needs_device
@pytest.mark.cuda
@pytest.mark.parametrize(
    "variant", [(256, 256, 1), (128, 112, 1), (128, 128, 2), (64, 96, 1), (32, 128, 2)], ids=str
)
@pytest.mark.parametrize("chip", BLACKWELLS)
def test_negative_scales(tmp_path, chip, variant):
    variant = (128, 128, 1) if variant[0] == 256 and chip.startswith("sm_12") else variant
    # Each is in a tile's second block, second group of scales or second part of K.
    for side, shape in enumerate([(131, 2), (2, 131)]):
        operands = make_operands(0, ("nvfp4", "nvfp4"), *shape, 256 * variant[2] - 224)
        operands[side].scales[0][130, -1] = -4
        program = make_pinned(tmp_path, chip, variant, operands)
        assert_within(run(program)[0], *multiply(*operands))


@needs_device
@pytest.mark.cuda
@pytest.mark.parametrize(("seed", "variant"), [(2, (128, 64, 1)), (4, (128, 48, 2))], ids=str)
@pytest.mark.parametrize("chip", BLACKWELLS)
def test_epilogue(tmp_path, chip, seed, variant):
    linear = Linear(tmp_path, seed, SCALED[0], shape=(70, 72, 288))
    pin(linear.program, variant)
    compile_for(linear.program, chip, *OURS, weights=linear.weights)
    assert_within(run(linear.program)[0], linear.expected, 8 * linear.bound)


@needs_device
@pytest.mark.cuda
@pytest.mark.parametrize("chip", BLACKWELLS)
def test_each_range_of_dynamic_rows(tmp_path, chip):
    x, w = make_operands(0, ("nvfp4", "nvfp4"), 600, 40, 1024)
    x.swizzled = False
    program, weights = dot_program(tmp_path, x, w)
    program.source.write_text(program.source.read_text().replace("<600x", "<?x"))
    compile_for(program, chip, *OURS, "--max-m=100000", weights=weights)
    exact, bound = multiply(x, w)
    for m in (17, 33, 128, 129, 300, 600):
        program.set_inputs([x.codes[:m], x.scales[0][:m], x.scales[1], *w.parts])
        assert_within(run(program)[0], exact[:m], bound[:m])


@pytest.mark.parametrize(
    ("chip", "pins", "message"),
    [
        ("sm_100a", "sl.tile = [256, 256], sl.splits = 2", "cannot split K 2 ways"),
        ("sm_100a", "sl.splits = 5", "parts of at least one stage"),
        ("sm_100a", "sl.tile = [64, 256]", "64 rows by 32 to 128 columns"),
        ("sm_120a", "sl.tile = [32, 48]", "of 32 for 32 rows"),
    ],
)
def test_a_variant_that_does_not_exist(tmp_path, chip, pins, message):
    source = write_dot(tmp_path, "nvfp4", 256, 256, 1024, pins=pins)
    expect_error(message, "sl-compile", source, f"--target={chip}", *OURS, "-o", tmp_path / "plan")


def choose(folder, chip, m, n, k):
    """The rows, columns and splits that the cost model picks, and the shared memory."""
    source = write_dot(folder, "nvfp4", m, n, k)
    text = emit_kernel_ir(source, chip)
    pattern = r"_dot\(.*?(?:splits = (\d+)[^}]*)?\} tile \[(\d+), (\d+)\].* shared_bytes (\d+)"
    splits, rows, columns, shared = re.search(pattern, text).groups("1")
    return int(rows), int(columns), int(splits), int(shared)


# N and K of Llama-8B's projections, apart and joined.
LLAMA = [(4096, 4096), (1024, 4096), (6144, 4096), (14336, 4096), (28672, 4096), (4096, 14336)]


@pytest.mark.parametrize("chip", MULTIPROCESSORS)
def test_blocks_fill_the_chip(tmp_path, chip):
    for m, (n, k) in itertools.product([17, 33, 128, 200, 512, 4096], LLAMA):
        rows, columns, splits, _ = choose(tmp_path, chip, m, n, k)
        blocks = math.ceil(m / rows) * math.ceil(n / columns) * splits * math.ceil(rows / 128)
        slots = math.ceil(blocks / MULTIPROCESSORS[chip]) * MULTIPROCESSORS[chip]
        assert math.ceil(m / rows) * rows < 2 * m and blocks / slots >= 0.85, (m, n, k)


@needs_device
def test_a_pair_reads_each_byte_once_for_a_tile(tmp_path):
    *variant, shared = choose(tmp_path, "sm_100a", 4096, 8192, 8192)
    stage = 2 * 128 * 128 + 3 * 128 * 16
    assert variant == [256, 256, 1] and shared // stage == 5 == 232448 // stage
    operands = make_operands(0, ("nvfp4", "nvfp4"), 256, 256, 1024)
    dot = count(make_pinned(tmp_path, "sm_100a", variant, operands))[-1]
    # Every thread reads the two global scales, from L1.
    read = sum(entry["read"] for entry in dot["global_bytes"] if entry["allocation"] > 4)
    assert read == 2 * 256 * (1024 // 2 + 1024 // 16) and 2 * 256 * 256 * 1024 / read > 400
    assert (dot["bank_conflicts"], dot["mmas"]) == (0, 1024 // 64)


def compile_dot(folder, chip, name, variant):
    pins = "sl.tile = [{}, {}], sl.splits = {}".format(*variant)
    source = write_dot(folder, name, 512, 4096, 4096, pins)
    kernels = machine_code.compile_kernels(source, folder, chip, *OURS)
    return next(kernel for kernel in kernels if "_dot" in kernel.name)


@pytest.mark.parametrize(
    ("chip", "name", "variant"),
    [
        ("sm_100a", "nvfp4", (256, 256, 1)),
        ("sm_103a", "mxfp8", (256, 224, 1)),
        ("sm_100a", "mxfp4", (128, 96, 5)),
        ("sm_103a", "nvfp4", (64, 112, 4)),
        ("sm_120a", "nvfp4", (128, 128, 1)),
        ("sm_121a", "mxfp8", (128, 112, 2)),
        ("sm_120a", "mxfp4", (32, 96, 5)),
    ],
    ids=str,
)
def test_main_loop(tmp_path, chip, name, variant):
    kernel = compile_dot(tmp_path, chip, name, variant)
    loop = kernel.loops[0]
    mmas = machine_code.count(loop, machine_code.MMA)
    assert kernel.spills == 0 and not machine_code.count(loop, r"LDG\.")
    if chip.startswith("sm_10"):
        assert mmas == 4 and len(loop) <= 100 and machine_code.count(loop, "ELECT") == 1
    else:
        assert mmas == variant[0] * variant[1] // 512 and len(loop) <= 80 + 3 * mmas


@pytest.mark.parametrize(
    ("chip", "variant", "staging"),
    [
        ("sm_100a", (256, 256, 1), 0),
        ("sm_100a", (256, 224, 1), 0),
        ("sm_100a", (64, 112, 1), 1),
        ("sm_120a", (128, 128, 1), 0.5),
        ("sm_121a", (128, 112, 1), 0.5),
    ],
    ids=str,
)
def test_epilogue_instructions(tmp_path, monkeypatch, chip, variant, staging):
    """`staging` is the stores to shared memory for each result, which come before the loop."""
    monkeypatch.setattr(machine_code, "MMA", re.compile(r"STG\.E\.128"))
    loop = compile_dot(tmp_path, chip, "nvfp4", variant).loops[0]
    stores = machine_code.count(loop, "STG")
    assert stores == machine_code.count(loop, machine_code.MMA)
    assert len(loop) / (8 * stores) + staging < 4 and not machine_code.count(loop, "LDG")
