"""Python and the `scaleloom` command, on a simulated GPU."""

import gc
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import scaleloom
from gpu import needs_device, needs_hip
from harness import BIN, DOUBLES, assert_same, assert_within, expect_error, succeed
from scaleloom._arrays import _TYPES
from scaleloom._greedy import GreedyDecoder
from test_models import TINY
from test_text import save_folder

pytestmark = needs_device

# Two launches, and so a graph.
SOURCE = """func.func @main(%x: tensor<?x32xf32>, %w: tensor<16x32xf32> {sl.weight})
    -> (tensor<?x16xf32>, tensor<?x32xf32>) attributes {sl.max_m = 4} {
  %y = sl.dot %x, %w acc f32 : tensor<?x32xf32>, tensor<16x32xf32> -> tensor<?x16xf32>
  %z = stablehlo.add %x, %x : tensor<?x32xf32>
  return %y, %z : tensor<?x16xf32>, tensor<?x32xf32>
}"""
W = np.arange(512, dtype=np.float32).reshape(16, 32) % 7
X = np.arange(96, dtype=np.float32).reshape(3, 32) % 5


class Foreign:
    """Another library's array, which notes the streams that it is asked to hold back."""

    def __init__(self, array):
        self.array, self.streams = array, []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, stream):
        self.streams.append(stream)
        return self.array.__dlpack__(stream=stream)


@pytest.fixture(scope="module")
def plan():
    return scaleloom.compile(SOURCE, device="sim:sm_90a")


def test_every_type_fits_its_device_array():
    """The simulator refuses any access past the end of an allocation."""
    elements = [name for name in _TYPES if name not in ("ui5", "ui6")]
    types = [f"tensor<7x{element}>" for element in elements]
    lines = [f"%y{i} = stablehlo.reverse %x{i}, dims = [0] : {t}" for i, t in enumerate(types)]
    text = f"""func.func @main({", ".join(f"%x{i}: {t}" for i, t in enumerate(types))})
        -> ({", ".join(types)}) {{ {" ".join(lines)}
      return {", ".join(f"%y{i}" for i in range(len(types)))} : {", ".join(types)}
    }}"""
    session = scaleloom.compile(text, device="sim:sm_90a").load()
    inputs = [np.float32([1, 1, 0, 1, 0, 0, 1]).astype(_TYPES[element]) for element in elements]
    on_device = session(*map(session.device.upload, inputs))
    for x, y, z in zip(inputs, session(*inputs), on_device, strict=True):
        assert y.tobytes() == z.numpy().tobytes() == x[::-1].tobytes(), x.dtype


@pytest.mark.parametrize("chip", ["sm_120a", pytest.param("gfx906", marks=needs_hip)])
def test_host_and_device_arrays(tmp_path, chip):
    scaleloom.compile(SOURCE, target=chip).save(tmp_path / "f.slp")
    device = scaleloom.open_device(f"sim:{chip}")
    session = scaleloom.open_plan(tmp_path / "f.slp", device="sim").load(device.upload(W))
    assert session.device is device and device.target == chip
    for rows in (1, 3, 3, 3, 0, 2):
        y, z = session(X[:rows] + rows)
        assert_same(y, (X[:rows] + rows) @ W.T)
    y, z = session(Foreign(device.upload(X)))
    assert_same(session(Foreign(z))[0].numpy(), 2 * X @ W.T)
    assert_same(y.numpy(), X @ W.T)


def test_calls_into_given_arrays_share_a_graph():
    device = scaleloom.open_device("sim:sm_121a")
    session = scaleloom.compile(SOURCE, device=device).load(W)
    x, y, z = device.upload(X), device.empty([3, 16], np.float32), device.empty([3, 32], "float32")
    out = (Foreign(y), z)
    for factor in range(4):
        x.write(factor * X)
        assert session(x, out=out) == out
        session.wait()
        assert_same(y.numpy(), factor * X @ W.T)
    assert {kernel["graph_launches"] for kernel in device.counters} == {3}


def test_arrays_of_narrow_types_cross_dlpack():
    device = scaleloom.open_device("sim:sm_90a")
    for dtype in (ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn, ml_dtypes.bfloat16, bool):
        host = X.astype(dtype)
        view = scaleloom.DeviceArray.view(Foreign(device.upload(host)), device, 0, "x")
        gc.collect()
        assert view.dtype == dtype
        assert_same(view.numpy(), host)


def test_bad_tensors(plan):
    session = plan.load(W)
    device, other = session.device, scaleloom.open_device("sim:sm_100a")
    x = device.upload(X)
    for call, message in [
        (lambda: session(other.upload(X)), "argument 0 is on another device"),
        (lambda: session(device.upload(X.astype("f2"))), "has the type float16, but must have"),
        (lambda: session(device.upload(W)), "argument 0 has"),
        (lambda: session(x, out=x), "2 results, but out= has 1"),
        (lambda: session(x, out=(X, x)), "result 0 must be in the GPU's memory"),
        (lambda: session(x, out=(device.empty([3, 16], "f4"), x)), "overlaps argument 0"),
        (lambda: plan.load(W, device="hip"), "'hip' cannot run a plan for sm_90a"),
        (lambda: plan.load(W, device=other), "compiled for sm_90a, but"),
        (lambda: scaleloom.compile(SOURCE).load(W, device="sim"), "use cpu"),
        (lambda: scaleloom.compile(SOURCE, device="sim"), "the simulator needs a chip"),
        (lambda: scaleloom.open_device("cuda:x"), "'cuda:x' is no GPU"),
    ]:
        with pytest.raises(scaleloom.Error, match=message):
            call()
    assert_same(session(x)[0].numpy(), X @ W.T)


def check_streams():
    """Runs in a process whose libcuda is the double."""
    import ctypes

    cuda = ctypes.CDLL("libcuda.so.1")
    session = scaleloom.compile(SOURCE, device="cuda", backend="nvvm").load(W)
    device = session.device
    x = Foreign(device.upload(X))
    assert x.__dlpack_device__() == (2, 0)
    out = session(x)
    session.stream = 64
    session(x)
    assert x.streams == [1, 64]

    context, graph, executable = (ctypes.c_void_p() for _ in range(3))
    stream = ctypes.c_void_p(64)
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    cuda.cuCtxPushCurrent_v2(context)
    assert cuda.cuStreamBeginCapture_v2(stream, 0) == 0
    with pytest.raises(scaleloom.Error, match="pass out="):
        session(x)
    session(x, out=out)
    assert cuda.cuStreamEndCapture(stream, ctypes.byref(graph)) == 0
    assert x.streams[-1] == -1
    cuda.cuGraphInstantiateWithFlags(ctypes.byref(executable), graph, ctypes.c_uint64(0))
    x.array.write(3 * X)
    assert cuda.cuGraphLaunch(executable, stream) == 0
    session.wait()
    assert_same(out[0].numpy(), 3 * X @ W.T)


def test_streams_and_a_callers_capture():
    environment = {"LD_LIBRARY_PATH": f"{DOUBLES}/driver", "PYTHONPATH": str(BIN.parent / "python")}
    code = "import test_gpu_python as test; test.check_streams()"
    subprocess.run(
        [sys.executable, "-c", code],
        cwd=os.path.dirname(__file__),
        env=os.environ | environment,
        check=True,
    )


@pytest.mark.parametrize("chip", ["sm_90a", pytest.param("gfx906", marks=needs_hip)])
def test_a_model_and_its_faults(chip):
    tokens, logits = (np.load(TINY / f"{name}.npy")[:3] for name in ("tokens", "logits"))
    model = scaleloom.LanguageModel(TINY, device="sim", target=chip, max_context=4)
    session = model.session
    session.feed(tokens[:1])
    assert_within(session(tokens[1:2]), logits[1:2], 2e-4 * abs(logits).max())
    session(session.device.upload(np.int32([256])))
    with pytest.raises(scaleloom.Error, match="256"):
        session.wait()
    assert session.position == 2
    on_cpu = scaleloom.LanguageModel(TINY, max_context=4)
    assert list(model.generate_tokens(tokens[:2], 2)) == list(on_cpu.generate_tokens(tokens[:2], 2))


def test_greedy_decoding_reads_one_block():
    device, seen = scaleloom.open_device("sim:sm_90a"), []
    logits = np.random.default_rng(0).standard_normal((1, 700), np.float32) - 9

    class Model:
        def __call__(self, last, out):
            out.write(logits)
            return out

        def wait(self):
            pass

    def choose(block):
        seen.append(len(block))
        return scaleloom.Sampler()(block)

    step = GreedyDecoder(device, 700).start(Model(), choose)
    # The first of equals wins, as on the host.
    for token in (699, 300, 299, 0):
        logits[0, token] = -1
        assert step([0]) == token
    assert seen == [188, 256, 256, 256]
    logits[0, 600] = np.nan
    with pytest.raises(scaleloom.Error, match="not finite"):
        step([0])


def test_generate_says_what_it_narrows(tmp_path):
    tokenizer = save_folder(tmp_path / "text") / "tokenizer.json"
    command = ("scaleloom", "generate", TINY, f"--tokenizer={tokenizer}", "--prompt=ab")
    command += ("--max-tokens=2", "--max-context=4")
    gpu = ("--target=sm_90a", "--device=sim")
    note = succeed(*command, *gpu).stderr
    assert "using bf16 activations" in note and "an f16 cache" in note
    exact, on_cpu = (
        succeed(*command, *gpu, "--activations=exact", "--kv-cache=f32"),
        succeed(*command, "--activations=exact", "--kv-cache=f32"),
    )
    assert "note" not in exact.stderr + on_cpu.stderr
    assert exact.stdout == on_cpu.stdout
    expect_error("cannot run a plan for sm_90a", *command, "--target=sm_90a", "--device=cpu")


def test_the_cache_type_reaches_the_ir(tmp_path):
    output = ("-o", tmp_path / "model.mlir")
    succeed("sl-compile", TINY, "--kv-cache=bf16", "--emit=mlir", *output)
    assert output[1].read_text().count("cache bf16") == 2
    routed = succeed("sl-opt", output[1], "--sl-pipeline=target=sm_90a kv-cache=f16").stdout
    assert routed.count("cache f16") == 2
    expect_error("fp4", "sl-compile", TINY, "--kv-cache=fp4", *output)
    with pytest.raises(scaleloom.Error, match="f64"):
        scaleloom.compile(TINY, kv_cache="f64")
