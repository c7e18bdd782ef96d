"""Plans inside jax.jit, through XLA's FFI."""

import concurrent.futures
import ctypes
import gc
import os
import re
import subprocess
import sys
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scaleloom
from gpu import needs_device
from harness import BIN, DOUBLES, E2M1, E8M0, F32, assert_same, assert_within
from jax import export, lax
from test_models import TINY
from xla_double import Executable

RNG = np.random.default_rng(0)
WEIGHT = {
    "codes": RNG.uniform(-6, 6, (64, 64)).astype(E2M1),
    "scales": (2.0 ** RNG.integers(-7, -3, (64, 2))).astype(E8M0),
}
X = RNG.normal(size=(3, 5, 64)).astype(F32)


def layer(weight, x):
    values = weight["codes"].astype(F32) * jnp.repeat(weight["scales"].astype(F32), 32, 1)
    y = jnp.tanh(x @ values.T)
    return {"y": y, "best": y.argmax(1)}


def compile_layer(**options):
    x = jax.ShapeDtypeStruct(export.symbolic_shape("m, 64"), F32)
    exported = export.export(jax.jit(layer))(WEIGHT, x)
    return scaleloom.compile(exported, weight_args=[0], max_m=8, **options)


@pytest.fixture(scope="module")
def plan():
    return compile_layer()


def check(got, x):
    expected = layer(WEIGHT, x)
    assert_within(np.asarray(got["y"]), np.asarray(expected["y"]), 1e-5)
    assert_same(np.asarray(got["best"]), expected["best"])


def test_a_session_is_one_custom_call(plan):
    session = plan.load(WEIGHT)
    function = jax.jit(lambda x: session(x + 1))
    text = function.lower(X[0]).as_text()
    assert text.count("custom_call") == text.count("custom_call @scaleloom_plan") == 1
    for x in X[0], X[1, :2]:
        check(function(x), x + 1)
    # XLA lays out an operand as it likes, unless the call says otherwise.
    check(jax.jit(lambda x: session(x.T))(X[0].T), X[0])


def test_weights_may_be_constant_or_traced(plan):
    check(jax.jit(lambda x: plan(WEIGHT, x))(X[0]), X[0])
    check(jax.jit(plan)(WEIGHT, X[0]), X[0])


def test_scan_and_vmap(plan):
    session = plan.load(WEIGHT)

    def repeat(step, x):
        return lax.scan(lambda x, _: (step(x)["y"], x.sum()), x, length=3)[0]

    got = jax.jit(lambda x: repeat(session, x))(X[0])
    assert_within(np.asarray(got), np.asarray(repeat(lambda x: layer(WEIGHT, x), X[0])), 1e-4)
    results = jax.vmap(session, in_axes=1)(X)
    for index in range(X.shape[1]):
        check({name: value[index] for name, value in results.items()}, X[:, index])
    with jax.disable_jit():
        check(jax.tree.map(lambda y: y[1], jax.vmap(session)(X)), X[1])


def test_keys_and_narrow_types():
    def function(key, codes, step):
        return jax.random.split(key)[1], (codes.astype(F32) * step).astype(jnp.int4)

    arguments = jax.random.key(3), WEIGHT["codes"][:3, :5], 0.5
    plan = scaleloom.compile(
        jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",))
    )
    expected = function(*arguments)
    for key, codes in plan(*arguments), jax.jit(plan)(*arguments):
        assert key == expected[0]
        assert_same(np.asarray(codes), np.asarray(expected[1]))


def test_the_executable_owns_the_plan(plan):
    session = plan.load(WEIGHT)
    lowered = jax.jit(session).lower(X[0])
    handle = weakref.ref(session._callee._handle)
    del session
    jax.clear_caches()
    gc.collect()
    executable = lowered.compile().runtime_executable()
    del lowered
    jax.clear_caches()
    gc.collect()
    assert handle() is None
    best, y = executable.execute([jnp.asarray(X[0])])
    check({"y": y, "best": best}, X[0])


def test_threads_share_a_function(plan):
    function = jax.jit(plan.load(WEIGHT))
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda i: jax.block_until_ready(function(X[i % 3])), range(30)))
    for index, got in enumerate(results):
        check(got, X[index % 3])


def test_errors_while_tracing(plan):
    session = plan.load(WEIGHT)
    for message, action in {
        "has the type float16, but must have float32": lambda: jax.jit(session)(X[0].astype("f2")),
        "at most 8|bound": lambda: jax.jit(session)(np.zeros((9, 64), F32)),
        "has no derivative": lambda: jax.grad(lambda x: session(x)["y"].sum())(X[0]),
        "for cuda, but the plan is on the CPU": lambda: (
            jax.jit(session).trace(X[0]).lower(lowering_platforms=("cuda",))
        ),
    }.items():
        with pytest.raises(scaleloom.Error, match=message):
            action()


def test_a_language_model_and_an_error_while_running():
    plan, tokens = scaleloom.compile(TINY), np.load(TINY / "tokens.npy")[:4]
    function = jax.jit(plan)
    with pytest.raises(jax.errors.JaxRuntimeError, match="scaleloom: .*token"):
        function(tokens + 10**6).block_until_ready()
    for _ in range(2):
        assert_same(np.asarray(function(tokens)), plan(tokens))
    with pytest.raises(scaleloom.Error, match="call the plan itself"):
        jax.jit(plan.load())(tokens)


def test_every_sequence_starts_anew_in_each_call():
    plan, tokens = scaleloom.compile(TINY, max_sequences=2), np.int32([[1, 2, 3], [4, 5, 6]])
    function = jax.jit(plan)
    for _ in range(2):
        assert_same(np.asarray(function(tokens)), plan(tokens))


@needs_device
def test_a_gpus_plan_from_jaxs_cpu():
    session = compile_layer(target="sm_90a", backend="nvvm", device="sim").load(WEIGHT)
    check(jax.jit(session)(X[0]), X[0])


def check_xlas_stream():
    """Runs in a process whose libcuda is the double."""
    x, source = X[0], jax.jit(lambda x: 2 * x + 1).lower(X[0])
    session = scaleloom.compile(source, device="cuda", backend="nvvm").load()
    text = jax.jit(session).trace(x).lower(lowering_platforms=("cuda",)).as_text()
    attributes = {name: int(value) for name, value in re.findall(r"(\w+) = (\d+) : i64", text)}
    executable = Executable(attributes)
    inputs, outputs = [session.device.upload(x)], [session.device.upload(0 * x)]
    executable.execute(inputs, outputs, stream=64)

    cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    cuda.cuCtxPushCurrent_v2(context)
    assert cuda.cuStreamSynchronize(ctypes.c_void_p(64)) == 0
    assert_same(outputs[0].numpy(), 2 * x + 1)
    with pytest.raises(RuntimeError, match="loaded on GPU 0, but JAX calls it on GPU 1"):
        executable.execute(inputs, outputs, stream=64, ordinal=1)
    with pytest.raises(RuntimeError, match="not loaded in this process"):
        Executable(attributes | {"key": 1})


@needs_device
def test_a_call_on_xlas_stream():
    environment = {"LD_LIBRARY_PATH": f"{DOUBLES}/driver", "PYTHONPATH": str(BIN.parent / "python")}
    command = [sys.executable, "-c", "import test_jax_calls as test; test.check_xlas_stream()"]
    subprocess.run(command, cwd=os.path.dirname(__file__), env=os.environ | environment, check=True)


def test_jax_is_optional():
    script = "import scaleloom, sys; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=BIN.parent / "python", check=True)
