"""Our own GPU dots against NumPy."""

import itertools

import numpy as np
import pytest
from gpu import CHIPS, FAMILIES, compile_for, multiply, needs_device, run
from harness import F32, TYPES, assert_same, assert_within, bits
from operands import FORMATS, Format, Operand
from test_cuda import PAIRS, Linear
from test_kernels import dot_program

pytestmark = [pytest.mark.cuda, needs_device]
KERNELS = ["tensor_core", "small_m", "naive"]
SCALED = [
    ("nvfp4", "nvfp4"),
    ("mxfp4", "mxfp4"),
    ("mxfp8", "mxfp8"),
    ("mxfp8_e5m2", "mxfp8"),
    ("mxfp8", "mxfp8_e5m2"),
]


def check_dot(folder, chip, kernel, lhs, rhs, seed=0):
    program, weights = dot_program(folder, lhs, rhs)
    flags = ("--backend=nvvm", f"--kernel={kernel}")
    report = compile_for(program, chip, *flags, weights=weights if seed % 2 else ())
    assert all(dot["kernel"] == kernel for dot in report["dots"])
    assert_within(run(program, seed=seed)[0], *multiply(lhs, rhs))


def make_ragged(seed, pair, kernel):
    """For tensor cores, M and N reach past a tile, and K twice round the ring of stages."""
    rng = np.random.default_rng([seed, *f"{pair} {kernel}".encode()])
    lhs, rhs = (FORMATS[name] for name in pair)
    step = np.lcm.reduce([lhs.k_multiple, rhs.k_multiple, 1 if kernel == "naive" else 16])
    limits = {
        "tensor_core": [(200, 200, 200), (40, 40, 1900), (20, 140, 500)][seed % 3],
        "small_m": (10, 40, 1300),
        "naive": (20, 50, 100),
    }[kernel]
    m, n, k = (rng.integers(1 + limit * (kernel == "tensor_core") // 2, limit) for limit in limits)
    k = -(-k // step) * step
    batch = [(), (), (2, 1)][seed % 3]
    return (
        Operand.random(rng, lhs, (*batch, m, k), swizzled=rng.random() < 0.5),
        Operand.random(rng, rhs, (*batch * rng.integers(2), n, k), swizzled=rng.random() < 0.5),
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("pair", SCALED, ids="-".join)
@pytest.mark.parametrize("chip", FAMILIES)
def test_tensor_cores_on_ragged_shapes(tmp_path, chip, pair, seed):
    check_dot(tmp_path, chip, "tensor_core", *make_ragged(seed, pair, "tensor_core"), seed)


@pytest.mark.runtime
@pytest.mark.parametrize(("seed", "pair"), list(enumerate(SCALED[:3])), ids=str)
@pytest.mark.parametrize("kernel", ["small_m", "naive"])
@pytest.mark.parametrize("chip", FAMILIES[:2])
def test_cuda_cores_on_ragged_shapes(tmp_path, chip, kernel, seed, pair):
    check_dot(tmp_path, chip, kernel, *make_ragged(seed, pair, kernel), seed)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("seed", "name"), list(enumerate(FORMATS)), ids=str)
def test_every_format(tmp_path, kernel, seed, name):
    if kernel != "naive" and any(c != "*" and c % 16 for _, _, c in FORMATS[name].levels):
        kernel = "naive"
    pair = (["f32", "bf16", "f16", "q8_0"][seed % 4], name)[:: -1 if seed % 5 == 4 else 1]
    operands = make_ragged(seed, pair, "naive" if kernel == "naive" else "small_m")
    check_dot(tmp_path, FAMILIES[seed % len(FAMILIES)], kernel, *operands, seed)


@pytest.mark.parametrize("name", ["nvfp4", "mxfp4", "mxfp8"])
@pytest.mark.parametrize("chip", CHIPS)
def test_all_ones_give_k(tmp_path, chip, name):
    ones = Operand.random(np.random.default_rng(0), FORMATS[name], (256, 512))
    for part in (ones.codes, *ones.scales):
        part[...] = 1
    program, _ = dot_program(tmp_path, ones, ones)
    compile_for(program, chip, "--kernel=tensor_core")
    assert_same(run(program)[0], 512)


@pytest.mark.runtime
@pytest.mark.parametrize(("seed", "kernel"), list(enumerate(KERNELS + ["tensor_core"] * 2)))
@pytest.mark.parametrize("chip", FAMILIES)
def test_fused_epilogue(tmp_path, chip, seed, kernel):
    linear = Linear(tmp_path, seed, PAIRS[seed], shape=(5, 24, 96))
    compile_for(linear.program, chip, f"--kernel={kernel}", weights=linear.weights)
    assert_within(run(linear.program)[0], linear.expected, 4 * linear.bound)


@pytest.mark.parametrize("kernel", KERNELS[:2])
@pytest.mark.parametrize("name", ["mxfp4", "mxfp8_e5m2"])
@pytest.mark.parametrize("chip", FAMILIES)
def test_extreme_and_nan_scales(tmp_path, chip, name, kernel):
    rng = np.random.default_rng(0)
    a, b = (Operand.random(rng, FORMATS[name], (rows, 96)) for rows in (3, 21))
    bits(a.scales[0])[0] = [254, 0, 200]
    bits(b.scales[0])[:4] = [[0, 254, 54], [0, 127, 0], [127, 255, 127], [0, 0, 0]]
    check_dot(tmp_path, chip, kernel, a, b)


@pytest.mark.parametrize("chip", FAMILIES)
def test_f32_is_never_narrowed(tmp_path, chip):
    values = np.float32([1 + 2**-23, 2**-126 * (1 + 2**-23), 3e38, np.inf])
    x = Operand(FORMATS["f32"], np.pad(values[:, None], ((0, 0), (0, 31))))
    w = Operand(FORMATS["mxfp4"], np.ones((1, 32), TYPES["f4E2M1FN"]))
    w.scales = [np.ones((1, 1), TYPES["f8E8M0FNU"])]
    for rows in (1, 4):
        program, _ = dot_program(tmp_path, Operand(x.format, x.codes[:rows]), w)
        compile_for(program, chip, "--kernel=tensor_core")
        assert_same(run(program)[0], values[:rows, None])


@pytest.mark.parametrize(("chip", "side"), list(itertools.product(FAMILIES, [0, 1])))
def test_negative_nvfp4_scale_keeps_its_sign(tmp_path, chip, side):
    rng = np.random.default_rng(0)
    operands = [Operand.random(rng, FORMATS["nvfp4"], (rows, 160)) for rows in (3, 5)]
    operands[side].scales[0][2, 9] = -4
    check_dot(tmp_path, chip, "tensor_core", *operands)


def test_integer_sums_are_exact(tmp_path):
    rng = np.random.default_rng(0)
    a, b = (Operand.random(rng, Format(name), (3, 1101)) for name in ("si8", "ui8"))
    a.codes[0], b.codes[0] = -128, 255
    program, _ = dot_program(tmp_path, a, b, "i32")
    compile_for(program, CHIPS[0])
    assert_same(run(program)[0], a.values @ b.values.T)


@pytest.mark.runtime
@pytest.mark.parametrize("backend", ["", "nvvm"])
@pytest.mark.parametrize("chip", FAMILIES)
def test_one_plan_serves_every_m(tmp_path, chip, backend):
    rng = np.random.default_rng(0)
    x, w = (Operand.random(rng, FORMATS["mxfp4"], (rows, 64)) for rows in (131, 19))
    program, weights = dot_program(tmp_path, x, w)
    program.source.write_text(program.source.read_text().replace("<131x", "<?x"))
    report = compile_for(program, chip, "--max-m=131", f"--backend={backend}", weights=weights)
    assert report["dots"][0]["backend"] == ("nvvm" if chip == "sm_90a" else backend or "cudnn")
    exact, bound = multiply(x, w)
    for m in (0, 1, 8, 9, 131):
        program.set_inputs([part[:m] for part in x.parts] + w.parts)
        assert_within(run(program)[0], exact[:m].astype(F32), bound[:m])
