"""ONNX Runtime and XLA:CPU as peers. sl-bench starts this, and sends one request a line."""

import itertools
import pathlib
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

Floats = npt.NDArray[np.float32]
Bytes = npt.NDArray[np.uint8]
# Given the activations, one call for each copy of the weight.
Prepare = Callable[[Floats], list[Callable[[], Any]]]


def load_onnxruntime(codes: Bytes, scales: Bytes, copies: int, threads: int) -> Prepare:
    """MatMulNBits on Q4_0's values, with int8 activations."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    n, k = codes.shape
    pairs = (codes[:, 0::2] | codes[:, 1::2] << 4).reshape(n, k // 32, 16)
    attributes: dict[str, Any] = {"K": k, "N": n, "bits": 4, "block_size": 32, "accuracy_level": 4}
    graph = helper.make_graph(
        [
            helper.make_node(
                "MatMulNBits", ["x", "w", "s"], ["y"], domain="com.microsoft", **attributes
            )
        ],
        "dot",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["m", k])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["m", n])],
        [
            numpy_helper.from_array(pairs, "w"),
            numpy_helper.from_array(scales.view(np.float16).astype(np.float32), "s"),
        ],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
    # With a pool each, the idle sessions would spin on the cores of the one that runs.
    onnxruntime.set_global_thread_pool_sizes(threads, 1)
    options = onnxruntime.SessionOptions()
    options.use_per_session_threads = False
    sessions = [onnxruntime.InferenceSession(model, options) for _ in range(copies)]

    def prepare(x: Floats) -> list[Callable[[], Any]]:
        y = np.empty((len(x), n), np.float32)

        def bind(session: Any) -> Callable[[], Any]:
            binding = session.io_binding()
            binding.bind_cpu_input("x", x)
            binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
            return lambda: session.run_with_iobinding(binding) or y

        return [bind(session) for session in sessions]

    return prepare


def load_xla(codes: Bytes, scales: Bytes, graph: pathlib.Path) -> Prepare:
    """Dequantizes NVFP4 and multiplies. It writes the weight out in f32, so one copy is enough."""
    import jax
    import jax.numpy as jnp

    n, k = codes.shape

    def dot(x: jax.Array, codes: jax.Array, scales: jax.Array, scale: jax.Array) -> jax.Array:
        blocks = codes.astype(jnp.float32).reshape(n, -1, 16)
        return x @ (blocks * scales.astype(jnp.float32)[..., None] * scale).reshape(n, k).T

    weight = (
        jnp.asarray(codes.view(jnp.float4_e2m1fn)),
        jnp.asarray(scales.view(jnp.float8_e4m3fn)),
        jnp.float32(1),
    )
    shape = (*jax.export.symbolic_shape("m"), k)
    rows = jax.ShapeDtypeStruct(shape, jnp.float32)  # type: ignore[no-untyped-call]
    exported = jax.export.export(jax.jit(dot))(rows, *weight)
    graph.write_text(exported.mlir_module())
    call = jax.jit(exported.call)

    def prepare(x: Floats) -> list[Callable[[], Any]]:
        held = jnp.asarray(x)
        return [lambda: call(held, *weight).block_until_ready()]

    return prepare


def main() -> None:
    peer, folder = sys.argv[1], pathlib.Path(sys.argv[2])
    n, k, copies, threads = map(int, sys.argv[3:])
    codes, scales = (
        np.fromfile(folder / name, np.uint8).reshape(n, -1) for name in ("codes", "scales")
    )
    if peer == "xla":
        prepare = load_xla(codes, scales, folder / "graph")
    else:
        prepare = load_onnxruntime(codes, scales, copies, threads)

    for line in sys.stdin:
        request, argument = line.split()
        times: list[float] = []
        if request == "prepare":
            calls = itertools.cycle(prepare(np.fromfile(folder / "x", np.float32).reshape(-1, k)))
            next(calls)()
        elif request == "output":
            np.asarray(next(calls)()).tofile(folder / "y")
        while request == "turn" and sum(times) < float(argument):
            call, start = next(calls), time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        # Its threads spin for a while before they sleep.
        time.sleep(0.1)
        print(statistics.median(times or [0]), flush=True)


if __name__ == "__main__":
    main()
