"""Sums, scans, scatters and depthwise convolutions: their accuracy, and their cost."""

import re

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from harness import BF16, E4M3, F16, F32, NATIVE, Program, assert_same, assert_within, succeed
from jax import lax
from test_jax import run_eagerly


def lower(tmp_path, function, *inputs):
    types = [leaf.dtype for leaf in jax.tree.leaves(jax.eval_shape(function, *inputs))]
    return Program(
        tmp_path, jax.jit(function, keep_unused=True).lower(*inputs).as_text(), inputs, types
    )


def add_up(x, axes):
    """jnp.sum would convert to f32 first."""
    return lax.reduce(x, np.zeros((), x.dtype), lax.add, axes)


def three_sums(x):
    zeros = [np.zeros((), x.dtype)] * 3
    return lax.reduce([-x, x, x * x], zeros, lambda a, b: list(map(lax.add, a, b)), (0,))[1]


def pool(x):
    return lax.reduce_window(x, np.zeros((), x.dtype), lax.add, (len(x), 1), (1, 1), "VALID")[0]


NARROW_SUMS = {
    "down": lambda x: add_up(x, (0,)),
    "along": lambda x: add_up(x.T, (1,)),
    "bias_gradient": lambda x: jax.vjp(lambda b: x + b, x[0])[1](x)[0],
    "cumsum": lambda x: lax.cumsum(x, 0)[-1],
    "reverse_cumsum": lambda x: lax.cumsum(x, 0, reverse=True)[0],
    "segment_sum": lambda x: jax.ops.segment_sum(x, jnp.ones(len(x), int), 2)[1],
    "three_at_once": three_sums,
    "pool": pool,
}


@pytest.mark.parametrize("dtype", [BF16, F16])
@pytest.mark.parametrize("name", NARROW_SUMS)
def test_narrow_floats_accumulate_in_f32(tmp_path, name, dtype):
    # Every partial sum is exact in f32, and far from it in 11 bits.
    x = np.random.default_rng(0).integers(1, 4, (4099, 3)).astype(dtype)
    for (got,) in lower(tmp_path, NARROW_SUMS[name], x).everywhere(processors=NATIVE[-1:]):
        assert_same(got, x.astype(float).sum(0).astype(dtype))


def test_narrow_product(tmp_path):
    x = np.full(2000, 1 + 2.0**-7, BF16)
    program = lower(tmp_path, lambda x: lax.reduce(x, np.ones((), BF16), lax.mul, (0,)), x)
    for (got,) in program.everywhere():
        assert_within(got, x.astype(float).prod(), x.astype(float).prod() * 2.0**-8)


def test_narrow_linalg_accumulates_in_f32(tmp_path):
    text = """
    func.func @main(%x: tensor<2x1024xbf16>, %w: tensor<1024x2xbf16>)
        -> (tensor<2xbf16>, tensor<2x2xbf16>) {
      %row = arith.constant dense<8.0> : tensor<2xbf16>
      %square = arith.constant dense<0.0> : tensor<2x2xbf16>
      %s = linalg.reduce {arith.addf} ins(%x : tensor<2x1024xbf16>)
          outs(%row : tensor<2xbf16>) dimensions = [1]
      %p = linalg.matmul ins(%x, %w : tensor<2x1024xbf16>, tensor<1024x2xbf16>)
          outs(%square : tensor<2x2xbf16>) -> tensor<2x2xbf16>
      return %s, %p : tensor<2xbf16>, tensor<2x2xbf16>
    }"""
    ones = np.ones((2, 1024), BF16)
    for total, product in Program(tmp_path, text, [ones, ones.T.copy()], [BF16] * 2).everywhere():
        assert_same(total, 1032)
        assert_same(product, 1024)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((3, 2**20 + 7), (1,)), ((2**20 + 7, 3), (0,)), ((130, 129, 131), (0, 1, 2))],
)
def test_long_sums_are_formed_in_blocks(tmp_path, shape, axes):
    # Equal terms round the same way each time, so one running sum is off by 1%.
    x = np.full(shape, 0.1, F32)
    exact = x.astype(float).sum(axes)
    program = lower(tmp_path, lambda x: x.sum(axes), x)
    for (got,) in [program.interpret(), *(run() for run in program.compile_for(NATIVE))]:
        assert_within(got, exact, exact * 1e-5)


@pytest.mark.parametrize("axis", [0, 1])
def test_long_sum_on_a_gpu_and_along_a_dynamic_dimension(tmp_path, axis):
    shape = [2, 2]
    shape[axis] = 70001
    x = np.full(shape, 0.1, F32)
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape(["m, 2", "2, m"][axis]), F32)
    text = jax.export.export(jax.jit(lambda x: x.sum(axis)))(spec).mlir_module()
    for (got,) in Program(tmp_path, text, [x]).everywhere("--max-m=80000"):
        assert_within(got, x.astype(float).sum(axis), 7000 * 1e-5)


def test_long_sums_in_one_reduce_and_in_a_dot(tmp_path):
    def function(x):
        zeros = [np.zeros((), F32)] * 2
        sums = lax.reduce([x, x * x], zeros, lambda a, b: list(map(lax.add, a, b)), (0,))
        return *sums, x @ x

    x = np.full(70001, 0.1, F32)
    exact = [x.astype(float).sum(), *[(x.astype(float) ** 2).sum()] * 2]
    for results in lower(tmp_path, function, x).everywhere():
        for got, wanted in zip(results, exact, strict=True):
            assert_within(got, wanted, wanted * 2e-5)


def test_long_scatter_sum(tmp_path):
    x = np.full(2**20, 0.1, F32)
    program = lower(tmp_path, lambda x, at: jnp.zeros(2).at[at].add(x), x, np.ones(len(x), "i4"))
    program.compile()
    assert_within(program.run()[0], np.array([0, x.astype(float).sum()]), 0.01)


@pytest.mark.parametrize("length", [2, 16, 17, 256, 300])
def test_scans(tmp_path, length):
    def function(x, n):
        scans = lax.cumsum, lax.cummax, lax.cummin, lax.cumlogsumexp
        floats = [scan(x, 1, reverse=back) for scan in scans for back in (False, True)]
        return *floats, lax.cumprod(1 + x / 16, 1), lax.cumsum(n, 0), lax.cummax(n, 0, reverse=True)

    rng = np.random.default_rng(length)
    inputs = rng.standard_normal((2, length, 3), F32), rng.integers(-99, 99, (length, 2), "i4")
    expected = jax.jit(function)(*inputs)
    for results in lower(tmp_path, function, *inputs).everywhere(processors=NATIVE[-1:]):
        for got, wanted in zip(results, expected, strict=True):
            assert_within(got, np.asarray(wanted), 2e-5)


def test_a_window_sum_from_a_start_that_is_not_zero_is_no_scan(tmp_path):
    text = """
    func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
      %c = stablehlo.constant dense<10.0> : tensor<f32>
      %y = "stablehlo.reduce_window"(%x, %c) <{window_dimensions = array<i64: 3>,
          padding = dense<[[2, 0]]> : tensor<1x2xi64>}> ({
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %s = stablehlo.add %a, %b : tensor<f32>
        stablehlo.return %s : tensor<f32>
      }) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
      return %y : tensor<3xf32>
    }"""
    for (got,) in Program(tmp_path, text, [np.array([1, 2, 3], F32)]).everywhere():
        assert_same(got, np.array([31, 23, 16]))


def scatter_windows(x, at, updates):
    numbers = lax.ScatterDimensionNumbers((0, 2), (), (0, 1))
    return lax.scatter_add(
        x, jnp.stack([at, at // 2], 1), updates[:, :6].reshape(2, -1, 3), numbers
    )


SCATTERS = {
    "rows": lambda x, at, u: x.at[at].add(u),
    "columns": lambda x, at, u: x.T.at[:, at].max(u.T),
    "elements": lambda x, at, u: x.at[at, at * 7 % 300].min(u[:, 0]),
    "part_of_each_row": lambda x, at, u: x.at[at, 5:9].add(u[:, :4]),
    "set": lambda x, at, u: x.at[jnp.arange(0, 40, 2)].set(u[:20]),
    "batched": lambda x, at, u: jax.vmap(lambda row, i, v: row.at[i].add(v))(x, at[:41], u[:41, 0]),
    "overlapping_windows": scatter_windows,
    "one_scalar": lambda x, at, u: x.at[3, 4].set(7),
}


@pytest.mark.parametrize("name", SCATTERS)
def test_scatter(tmp_path, name):
    # Indices repeat, and some are outside. Small whole numbers add up in any order.
    rng = np.random.default_rng(0)
    x, updates = (rng.integers(-9, 9, (rows, 300)).astype(F32) for rows in (41, 70))
    inputs = x, rng.integers(-50, 50, 70, "i4"), updates
    (expected,) = run_eagerly(SCATTERS[name], inputs)
    program = lower(tmp_path, SCATTERS[name], *inputs)
    for (got,) in program.everywhere(processors=NATIVE[-1:]):
        assert_same(got, expected)
    program.compile(weights=(0, 1, 2))
    assert_same(program.run()[0], expected)
    # As a fold over 21,000 single elements, this would take the interpreter a minute.
    if name == "columns":
        return
    flags = "--convert-stablehlo-to-sl", "--convert-sl-to-linalg"
    program.source.write_text(succeed("sl-opt", program.source, *flags).stdout)
    assert_same(program.interpret()[0], expected)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.float4_e2m1fn, E4M3, np.int8])
def test_scatter_of_codes(tmp_path, dtype):
    x = (np.arange(35).reshape(7, 5) % 4).astype(dtype)
    expected = x.copy()
    expected[[5, 0]] = x[2:4]
    program = lower(tmp_path, lambda x, at: x.at[at].set(x[2:4]), x, np.array([5, 0], "i4"))
    for (got,) in program.everywhere():
        assert_same(got, expected)


def test_scans_and_scatters_of_millions_finish(tmp_path):
    """In quadratic time these would take days."""
    size = 2**22
    at = np.random.default_rng(0).permutation(size).astype("i4")
    program = lower(tmp_path, lambda at: (jnp.cumsum(at & 7), at.at[at].set(at // 2)), at)
    program.compile()
    scanned, scattered = program.run()
    assert (scanned == np.cumsum(at & 7)).all()
    assert (scattered == np.arange(size) // 2).all()


@pytest.mark.parametrize(
    ("layout", "multiplier", "stride"),
    [(("NHWC", "HWIO", "NHWC"), 1, 1), (("NCHW", "OIHW", "NCHW"), 2, 2)],
)
def test_depthwise_convolution(tmp_path, layout, multiplier, stride):
    def function(x, w):
        return lax.conv_general_dilated(
            x, w, (stride, 1), "SAME", None, (1, 2), layout, feature_group_count=16
        )

    rng = np.random.default_rng(0)
    sizes = {"N": 1, "H": 362, "W": 363, "C": 16}
    x = rng.standard_normal([sizes[axis] for axis in layout[0]], F32)
    sizes = {"H": 7, "W": 5, "I": 1, "O": 16 * multiplier}
    w = rng.standard_normal([sizes[axis] for axis in layout[1]], F32)
    program = lower(tmp_path, function, x, w)
    program.compile(weights=[1])
    bound = np.asarray(function(abs(x), abs(w))) * 2.0**-20
    assert_within(program.run()[0], np.asarray(function(x, w)), bound)
    # The patches of a dot would be 35 times the input.
    plan = succeed("sl-compile", program.source, "--emit=plan-ir", "-o", "-").stdout
    assert (
        x.nbytes < sum(map(int, re.findall(r"plan.alloc arena bytes (\d+)", plan))) < 4 * x.nbytes
    )
