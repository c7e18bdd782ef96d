"""sort, top_k, and reductions with several results."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_jax import assert_same_bits, check_bits, lower, run_everywhere
from harness import BF16, E4M3, F32, NATIVE, Program, assert_within
from jax import export, lax


def make_keys(shape, dtype=F32, seed=0):
    """With many ties, both zeros, both infinities and both NaNs."""
    rng = np.random.default_rng(seed)
    keys = np.round(rng.normal(size=shape) * 6) / 2
    odd = rng.choice([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan], shape)
    return np.where(rng.random(shape) < 0.1, odd, keys).astype(dtype)


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"), [((3, 64), 1, BF16), ((65, 3), 0, F32), ((2, 333, 2), 1, E4M3)]
)
def test_sort_is_stable(tmp_path, shape, axis, dtype):
    def function(x):
        return lax.sort((x, lax.broadcasted_iota(np.int32, shape, axis)), axis, num_keys=1)

    x = make_keys(shape, dtype)
    order = np.argsort(x.astype(F32), axis, kind="stable").astype(np.int32)
    for results in run_everywhere(tmp_path, function, x):
        assert_same_bits(results, [np.take_along_axis(x, order, axis), order])


def test_sort_by_several_keys(tmp_path):
    rng = np.random.default_rng(0)
    inputs = rng.random(97) < 0.5, rng.integers(250, 256, 97, np.uint8), make_keys(97)
    check_bits(tmp_path, lambda *x: lax.sort(x, num_keys=2), *inputs)


@pytest.mark.parametrize("direction", ["LT", "GE"])
def test_a_bare_comparison_loses_no_element_to_nan(tmp_path, direction):
    text = f"""
    func.func @main(%x: tensor<90xf32>) -> tensor<90xf32> {{
      %0 = "stablehlo.sort"(%x) ({{
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %1 = stablehlo.compare {direction}, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %1 : tensor<i1>
      }}) : (tensor<90xf32>) -> tensor<90xf32>
      return %0 : tensor<90xf32>
    }}"""
    x = make_keys(90)
    (got,) = Program(tmp_path, text, [x]).interpret()
    np.testing.assert_array_equal(got, np.sort(x)[:: 1 if direction == "LT" else -1])


def test_a_vocabulary(tmp_path):
    x = make_keys((2, 128_256)) * np.random.default_rng(1).random(128_256, F32)

    def function(x):
        return jnp.argsort(x, descending=True), lax.top_k(x, 50)

    program = lower(tmp_path, function, x)
    program.compile()
    assert program.plan.stat().st_size < 500_000
    assert_same_bits(program.run(), function(x))


@pytest.mark.parametrize(
    ("length", "k", "dtype"),
    [(8, 8, BF16), (1001, 3, F32), (1300, 70, np.int8), (150, 20, np.float64), (77, 1, np.uint32)],
)
def test_top_k(tmp_path, length, k, dtype):
    x = make_keys((2, length))
    x = x.astype(dtype) if np.dtype(dtype).kind not in "iu" else x.view(np.int32) >> 22
    with jax.enable_x64():
        check_bits(tmp_path, lambda x: lax.top_k(x, k), x.astype(dtype))


def test_approximate_top_k_is_exact(tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 3)).astype(F32)
    check_bits(tmp_path, lambda x: (lax.approx_max_k(x, 4, 0), lax.approx_min_k(x.T, 2)), x)


@pytest.mark.parametrize("shape", ["m, 150", "3, m"])
def test_beside_and_along_a_dynamic_dimension(tmp_path, shape):
    def function(x):
        return jnp.argsort(x), lax.top_k(x, 2), x.argmax(1), x.astype(float).argmin(1)

    x = make_keys((3, 150))
    with jax.enable_x64():
        spec = jax.ShapeDtypeStruct(export.symbolic_shape(shape, constraints=["m >= 2"]), F32)
        text = export.export(jax.jit(function))(spec).mlir_module()
        expected = jax.tree.leaves(function(x))
    program = Program(tmp_path, text, [x], [leaf.dtype for leaf in expected])
    for results in program.everywhere("--max-m=200", processors=NATIVE[-1:]):
        assert_same_bits(results, expected)


def test_argmax_with_i64(tmp_path):
    x = make_keys((5, 70))
    x[:3] = np.nan_to_num(x[:3])
    with jax.enable_x64():
        check_bits(
            tmp_path, lambda x, y: (x.argmax(1), y.argmin(1), y.argmax()), x, x.astype(float)
        )


def test_reduce_with_results_that_depend_on_each_other(tmp_path):
    def merge(a, b):
        """The count, the mean and the sum of squared deviations of two samples."""
        count, step = a[0] + b[0], b[1] - a[1]
        share = b[0] / jnp.maximum(count, 1)
        return count, a[1] + step * share, a[2] + b[2] + step * step * a[0] * share

    def function(x):
        return lax.reduce((jnp.ones_like(x), x, 0 * x), (F32(0),) * 3, merge, (2, 0))

    x = np.random.default_rng(0).normal(3, 2, (9, 4, 67)).astype(F32)
    expected = 9 * 67, x.mean((0, 2), float), 9 * 67 * x.var((0, 2), float)
    for results in run_everywhere(tmp_path, function, x):
        for got, want in zip(results, expected, strict=True):
            assert_within(got, np.broadcast_to(want, 4), 1e-5 * want)


def test_derivatives_of_a_pooling(tmp_path):
    def pool(x):
        return lax.reduce_window(
            x, -np.inf, lax.max, (1, 3, 2), (1, 2, 1), ((0, 0), (2, 1), (0, 1))
        )

    def function(x, tangent):
        y, along = jax.jvp(pool, [x], [tangent])
        return along, jax.vjp(pool, x)[1](y)

    rng = np.random.default_rng(0)
    x = rng.permutation(2 * 9 * 5).reshape(2, 9, 5).astype(float)
    with jax.enable_x64():
        check_bits(tmp_path, function, x, rng.normal(size=x.shape))
