"""cuDNN plans: run on doubles of the driver and cuDNN, and planned by the real cuDNN."""

import ctypes.util
import itertools

import numpy as np
import pytest
from harness import (
    DOUBLES,
    TYPES,
    Program,
    assert_same,
    assert_within,
    bits,
    expect_error,
    parameters,
    succeed,
    tensor_type,
    type_of,
)
from operands import FORMATS, Format, Operand

pytestmark = pytest.mark.skipif(
    not DOUBLES.exists(), reason="unsupported: built without CUDA's headers"
)
needs_cudnn = pytest.mark.skipif(
    not ctypes.util.find_library("cudnn"), reason="unsupported: cuDNN is not installed"
)

CHIPS = [90, 100, 120, 121]
PAIRS = [
    ("nvfp4", "nvfp4"),
    ("mxfp4", "mxfp4"),
    ("mxfp8", "mxfp8_e5m2"),
    ("bf16", "nvfp4"),
    ("f16", "nvfp4"),
    ("mxfp8_e5m2", "bf16"),
]


@pytest.fixture
def fake_gpu(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{DOUBLES}/driver:{DOUBLES}/cudnn")
    return lambda name, value: monkeypatch.setenv(f"FAKE_{name}", str(value))


@pytest.fixture
def plan_with_cudnn(monkeypatch):
    """Gives the workspace of each dot."""
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{DOUBLES}/driver", prepend=":")
    return lambda program: list(map(int, succeed("sl-cudnn-check", program.plan).stdout.split()))


class Linear:
    """(x @ w.T) * 0.25 + bias, with the weight's padding poisoned."""

    def __init__(self, folder, seed, pair, swizzled=(False, True), shape=None):
        rng = np.random.default_rng(seed)
        m, n, k = shape or (rng.choice([1, 5, 129]), rng.choice([1, 24, 130]), rng.choice([32, 96]))
        batch = [(), (2,), (2, 1, 2)][seed % 3]
        x = Operand.random(rng, FORMATS[pair[0]], (*batch, m, k), swizzled[0])
        w = Operand.random(rng, FORMATS[pair[1]], (*batch * (seed % 2), n, k), swizzled[1])
        out, bias_type = ["f32", "bf16", "f16"][seed // 2 % 3], ["f32", "bf16"][seed // 3 % 2]
        bias = rng.standard_normal((1,) * len(batch) + (1, n)).astype(TYPES[bias_type])
        inputs = [*x.parts, *w.parts, bias]
        (make_x, lhs), (make_w, rhs) = x.assemble("%x", 0), w.assemble("%w", len(x.parts))
        result = tensor_type((*batch, m, n), out)
        widen = "%b = arith.extf %e : bf16 to f32" if bias_type == "bf16" else ""
        narrow = f"%2 = arith.truncf %1 : f32 to {out}" if out != "f32" else ""
        text = f"""func.func @main({parameters(inputs)}) -> {result} {{
          {make_x}
          {make_w}
          %y = sl.dot {lhs}, {rhs} acc f32 : {x.type}, {w.type} -> {result}
            epilogue (%a{len(inputs) - 1} : {type_of(bias)}) {{
          ^bb0(%sum: f32, %e: {bias_type}):
            %c = arith.constant 0.25 : f32
            %0 = arith.mulf %sum, %c : f32
            {widen}
            %1 = arith.addf %0, {"%b" if widen else "%e"} : f32
            {narrow}
            sl.yield {"%2" if narrow else "%1"} : {out}
          }}
          return %y : {result}
        }}"""
        self.program = Program(folder, text, inputs, [TYPES[out]])
        self.x, self.w, self.inputs = x, w, inputs
        self.weights = range(len(x.parts), len(inputs))
        with np.errstate(over="ignore"):
            exact = x.values @ w.values.swapaxes(-1, -2) / 4 + bias.astype(np.float64)
            self.expected = exact.astype(TYPES[out])
        magnitude = abs(x.values) @ abs(w.values).swapaxes(-1, -2) + abs(bias.astype(np.float64))
        self.bound = 2**-21 * magnitude + (2**-7 * abs(exact) + 2**-24 if narrow else 0)

    def compile(self, chip, *flags):
        return self.program.compile(
            f"--target=sm_{chip}", "--backend=cudnn", *flags, weights=self.weights
        )

    def check(self):
        assert_within(self.program.run()[0], self.expected, self.bound)


GRAPHS = [(seed, *graph) for seed, graph in enumerate(itertools.product(CHIPS, PAIRS))]


@pytest.mark.runtime
@pytest.mark.parametrize("round", range(3))
@pytest.mark.parametrize(("seed", "chip", "pair"), GRAPHS, ids=str)
def test_graph_computes_the_dot(tmp_path, fake_gpu, round, seed, chip, pair):
    fake_gpu("SM", chip)
    linear = Linear(tmp_path, seed + 25 * round + seed // 6, pair)
    linear.compile(chip)
    linear.check()


@needs_cudnn
@pytest.mark.parametrize(("seed", "chip", "pair"), GRAPHS, ids=str)
def test_real_cudnn_plans_the_graph(tmp_path, plan_with_cudnn, seed, chip, pair):
    linear = Linear(tmp_path, seed + seed // 6, pair)
    report = linear.compile(chip)
    (workspace,) = plan_with_cudnn(linear.program)
    # The workspace is where cuDNN swizzles the activation's scales.
    assert (workspace > 0) == (report["scale_relayouts"]["per_call"] == 1)


@needs_cudnn
@pytest.mark.parametrize("chip", [100, 103, 120, 121])
@pytest.mark.parametrize("pair", PAIRS[:3], ids=str)
def test_swizzled_scales_need_no_workspace(tmp_path, plan_with_cudnn, chip, pair):
    linear = Linear(tmp_path, 0, pair, (True, True), (128, 256, 128))
    assert linear.compile(chip)["scale_relayouts"] == {"per_call": 0, "load_time": 0}
    assert plan_with_cudnn(linear.program) == [0]


@needs_cudnn
@pytest.mark.parametrize(
    ("fault", "message"),
    [("wrong-k", "cuDNN cannot"), ("wrong-block", "cuDNN has no engine for f4E2M1FN")],
)
def test_real_cudnn_refuses_a_wrong_descriptor(tmp_path, plan_with_cudnn, fault, message):
    linear = Linear(tmp_path, 0, PAIRS[0], shape=(128, 128, 96))
    linear.compile(100)
    assert len(plan_with_cudnn(linear.program)) == 1
    expect_error(message, "sl-cudnn-check", linear.program.plan, fault)


@needs_cudnn
@pytest.mark.parametrize("chip", [100, 120])
def test_real_cudnn_compiles_once_for_every_m(tmp_path, plan_with_cudnn, chip):
    linear = Linear(tmp_path, 0, PAIRS[0], (False, True), (131, 256, 256))
    source = linear.program.source
    source.write_text(source.read_text().replace("<131x", "<?x"))
    linear.program.compile(f"--target=sm_{chip}", "--max-m=131", weights=linear.weights)
    words = succeed(
        "sl-cudnn-check", linear.program.plan, "extents", 9, 50, 77, 128, 130
    ).stdout.split()
    # Either it reuses a kernel, or the backup runs.
    first, *others = map(float, words[1::2])
    assert words[0] == "cudnn" and np.median(others) < first / 5


def test_weights_alone_and_results_that_are_copies(tmp_path, fake_gpu):
    rng = np.random.default_rng(0)
    w = Operand.random(rng, Format("f4E2M1FN", (("f8E4M3FN", 1, 16),)), (6, 32))
    make_w, _ = w.assemble("%w", 0)
    y, codes = "tensor<6x6xf32>", type_of(w.codes)
    text = f"""func.func @main({parameters(w.parts)}) -> ({y}, {y}, tensor<2x6xf32>, {codes}) {{
      {make_w}
      %y = sl.dot %w, %w acc f32 : {w.type}, {w.type} -> {y}
      %rows = tensor.extract_slice %y[2, 0] [2, 6] [1, 1] : {y} to tensor<2x6xf32>
      return %y, %y, %rows, %a0 : {y}, {y}, tensor<2x6xf32>, {codes}
    }}"""
    program = Program(tmp_path, text, w.parts, [np.float32] * 3 + [w.codes.dtype])
    program.compile("--target=sm_100a", "--backend=cudnn", weights=(0, 1))
    for got, expected in zip(program.run(), program.interpret(), strict=True):
        assert_same(got, expected)


@pytest.mark.runtime
@pytest.mark.parametrize("setting", ["BAD_PLANS", "BAD_RUNS"])
def test_engines_are_tried_in_order(tmp_path, fake_gpu, setting):
    linear = Linear(tmp_path, 0, PAIRS[0])
    linear.compile(100)
    fake_gpu(setting, 2)
    linear.check()
    fake_gpu(setting, 3)
    expect_error(
        "a fake refusal", "sl-run", linear.program.plan, *linear.program.inputs, "--repeat=1"
    )


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("SM", 90, "compiled for sm_100a, but the GPU, Fake GPU, is sm_90"),
        ("CUDNN_VERSION", 91201, "needs cuDNN 9.13 for a global scale or a bias, and found 9.12.1"),
        ("DRIVER_VERSION", 12080, "driver for CUDA 13, and the driver is for CUDA 12.8"),
        ("INIT_ERROR", 100, "cannot start the NVIDIA driver: a fake failure (CUDA error 100)"),
    ],
)
def test_what_is_found_and_what_is_needed(tmp_path, fake_gpu, setting, value, message):
    linear = Linear(tmp_path, 0, PAIRS[1], (True, True), (128, 128, 128))
    linear.compile(100)
    fake_gpu(setting, value)
    expect_error(message, "sl-run", linear.program.plan, *linear.program.inputs, "--repeat=1")


def test_missing_driver_or_gpu(tmp_path, fake_gpu, monkeypatch):
    linear = Linear(tmp_path, 0, PAIRS[0])
    linear.compile(100)
    run = ("sl-run", linear.program.plan, *linear.program.inputs, "--repeat=1")
    expect_error("there is no GPU 1: the driver found 1", *run, "--device=cuda:1")
    expect_error("the device 'cpu' cannot run this plan; use --device=cuda", *run, "--device=cpu")
    # The loader stops at the first file of that name, so this hides any real driver.
    (tmp_path / "libcuda.so.1").write_bytes(b"")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    expect_error("needs an NVIDIA driver, and none was found", *run)


@pytest.mark.parametrize(
    ("chip", "ptx", "driver"), [(100, "8.7", 12070), (120, "8.7", 12070), (103, "8.8", 12080)]
)
def test_oldest_driver_for_the_kernels(tmp_path, fake_gpu, chip, ptx, driver):
    """These drivers also mark a small tensor's map as large."""
    linear = Linear(tmp_path, 0, PAIRS[0])
    program = linear.program
    program.compile(f"--target=sm_{chip}", "--backend=nvvm", "--kernel=tensor_core", "--ptxas=none")
    fake_gpu("SM", chip)
    fake_gpu("DRIVER_VERSION", driver)
    message = f"in PTX {ptx}, which this NVIDIA driver, for CUDA 12.{driver // 10 % 10}, cannot"
    expect_error(message, "sl-run", program.plan, *program.inputs, "--repeat=1")
    fake_gpu("DRIVER_VERSION", driver + 10)
    linear.check()


def test_negative_nvfp4_scale_is_refused(tmp_path, fake_gpu):
    linear = Linear(tmp_path, 0, PAIRS[0])
    bits(linear.inputs[4]).flat[0] = 0xB8
    linear.program.set_inputs(linear.inputs)
    linear.compile(100)
    run = ("sl-run", linear.program.plan, *linear.program.inputs, "--repeat=1")
    expect_error("negative NVFP4 block scale -1", *run)
