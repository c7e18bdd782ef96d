"""Stacked weights stay quantized, are packed at load, and are read in place."""

import re
import zlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scaleloom
from control import GPUS, Traced, dequant, quantized
from gpu import needs_device
from harness import F32, assert_within, succeed
from jax import lax

K = 64
I32 = np.int32


def make_inputs(name, layers=4, index=2):
    rng = np.random.default_rng(layers)
    x, bias = (rng.standard_normal(shape).astype(F32) for shape in [(3, K), (layers, K)])
    factors = rng.uniform(0.5, 2, layers).astype(F32)
    return [I32(index), x, *quantized(rng, name, layers, K, K), factors, bias]


def layer(x, w, bias):
    return x + jnp.tanh(x @ w.T + bias)


def scan(n, x, q, s, g, b, **options):
    def step(x, weights):
        q, s, g, b = weights
        x = layer(x, dequant(q, s) * g, b)
        return x, x[:, :5]

    return lax.scan(step, x, (q, s, g, b), **options)


def scan_of_floats(n, x, q, s, g, b):
    stack = dequant(q, s) * g[:, None, None]
    return lax.scan(lambda x, p: (layer(x, *p), None), x, (stack, b))[0]


def scan_of_scans(n, x, q, s, g, b):
    def block(x, weights):
        return lax.scan(lambda x, p: (layer(x, *p), None), x, weights)

    return lax.scan(block, x, (dequant(q, s).reshape(2, 2, K, K), b.reshape(2, 2, K)))[0]


def decode(n, x, *weights):
    first = scan(n, x, *weights)[0]
    return lax.while_loop(
        lambda state: (state[0] < n) & (state[1].sum() < 1e4),
        lambda state: (state[0] + 1, scan(n, state[1], *weights)[0]),
        (0, first),
    )


def shared_layers(n, x, q, s, g, b):
    return lax.fori_loop(0, 5, lambda i, x: layer(x, dequant(q[i * 3 % 4], s[i * 3 % 4]), b[0]), x)


def layers_in_the_middle(n, x, q, s, g, b):
    q, s = q.reshape(K, 4, K), s.reshape(K, 4, -1)
    return lax.fori_loop(0, 4, lambda i, x: layer(x, dequant(q, s)[:, i], 0), x)


# name: (function, format)
SPELLINGS = {
    "scan": (scan, "nvfp4"),
    "reversed": (lambda *inputs: scan(*inputs, reverse=True), "mxfp4"),
    "unrolled_twice": (lambda *inputs: scan(*inputs, unroll=2), "mxfp8"),
    "scan_of_floats": (scan_of_floats, "nvfp4"),
    "scan_of_scans": (scan_of_scans, "mxfp4"),
    "decode": (decode, "nvfp4"),
    "shared_layers": (shared_layers, "mxfp8"),
    "layers_in_the_middle": (layers_in_the_middle, "mxfp4"),
    "index_after": (lambda n, x, q, s, g, b: layer(x, dequant(q, s)[n], b[n]), "mxfp4"),
    "index_before": (lambda n, x, q, s, g, b: x @ (dequant(q[n], s[n]) * g[n]).T, "nvfp4"),
    "gathered": (lambda n, x, q, s, g, b: x @ dequant(q, s)[n[None]][0].T, "mxfp8"),
    "in_a_branch": (
        lambda n, x, q, s, g, b: lax.cond(n > 0, lambda: x @ dequant(q[n], s[n]).T, lambda: x),
        "nvfp4",
    ),
}


def get_calls(traced, target):
    """The plan IR of what each call runs."""
    flags = (f"--target={target}", "--weight-args=2,3,4,5", "--emit=plan-ir", "-o", "-")
    text = succeed("sl-compile", traced.program.source, *flags).stdout
    return text[text.index("plan.call") : text.index("func.func private")]


@pytest.mark.parametrize("name", SPELLINGS)
def test_spelling(tmp_path, name):
    function, format_name = SPELLINGS[name]
    traced = Traced(tmp_path, function, make_inputs(format_name), weights=(2, 3, 4, 5))
    traced.check(traced.program.interpret_routed("weight-args=2,3,4,5"))
    turn = zlib.crc32(name.encode()) % max(len(GPUS), 1)
    for target in ["host", *GPUS[turn : turn + 1]]:
        report = traced.compile(target)
        assert report["dots"] and not any(dot["fallback"] for dot in report["dots"])
        assert report["scale_relayouts"]["per_call"] == 0
        # Nothing writes a layer's worth of codes.
        calls = get_calls(traced, target)
        assert not re.search(rf"tensor<(\d+x)*{K}x{K}x|pack_", calls)
        for index in (2, -1, 9) if target == "host" else (1,):
            traced.set_inputs(make_inputs(format_name, index=index))
            traced.run()


def test_stacks_that_are_given_with_each_call(tmp_path):
    for function in (scan_of_floats, SPELLINGS["index_after"][0]):
        traced = Traced(tmp_path, function, make_inputs("nvfp4"))
        for target in ["host", *GPUS[1:2]]:
            assert [dot["fallback"] for dot in traced.compile(target)["dots"]] == [False]
            traced.run()


@pytest.mark.parametrize("target", GPUS[1::2])
def test_an_index_that_only_the_gpu_has_needs_no_wait(tmp_path, target):
    function, name = SPELLINGS["index_before"]
    traced = Traced(tmp_path, function, make_inputs(name, index=9), weights=(2, 3, 4, 5))
    traced.compile(target)
    traced.run()
    assert "plan.read" not in get_calls(traced, target)


def test_a_stack_of_one(tmp_path):
    traced = Traced(tmp_path, scan, make_inputs("nvfp4", layers=1), weights=(2, 3, 4, 5))
    assert traced.compile("host")["scale_relayouts"]["per_call"] == 0
    traced.run()


def test_floats_that_a_scan_keeps_for_its_gradient_are_reported(tmp_path):
    def function(n, x, *weights):
        return jax.grad(lambda x: scan(n, x, *weights)[0].sum())(x)

    traced = Traced(tmp_path, function, make_inputs("nvfp4"), weights=(2, 3, 4, 5))
    assert [dot["fallback"] for dot in traced.compile("host")["dots"]] == [False, True]
    traced.run()


def test_routed_ir_can_be_routed_again(tmp_path):
    traced = Traced(tmp_path, scan, make_inputs("nvfp4"))
    traced.check(traced.program.interpret_routed("target=sm_90a weight-args=2,3,4,5"))
    traced.program.source.write_text((tmp_path / "routed.mlir").read_text())
    assert traced.compile("host")["scale_relayouts"]["per_call"] == 0
    traced.run()


def test_more_layers_make_no_more_code(tmp_path):
    sizes = set()
    for layers in (40, 400):
        traced = Traced(tmp_path, decode, make_inputs("nvfp4", layers))
        sizes.add(get_calls(traced, "host").count("\n"))
    assert len(sizes) == 1


def test_two_scans_share_what_they_pack():
    inputs = make_inputs("nvfp4")
    once, twice = (
        scaleloom.compile(
            jax.jit(function, keep_unused=True).lower(*inputs).as_text(), weight_args=[2, 3, 4, 5]
        ).memory_use.weights
        for function in (scan, decode)
    )
    assert twice < 1.1 * once


@needs_device
def test_a_scan_is_a_graph():
    n, x, *weights = inputs = make_inputs("nvfp4")
    device = scaleloom.open_device("sim:sm_121a")
    text = jax.jit(scan, keep_unused=True).lower(*inputs).as_text()
    session = scaleloom.compile(text, weight_args=[2, 3, 4, 5], device=device).load(*weights)
    before = sum(kernel["graph_launches"] for kernel in device.counters)
    for factor in (1, 2, 3):
        for got, expected in zip(
            session(n, factor * x), scan(n, factor * x, *weights), strict=True
        ):
            assert_within(got, np.asarray(expected), 1e-4)
    assert sum(kernel["graph_launches"] for kernel in device.counters) > before
