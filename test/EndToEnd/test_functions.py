"""Special functions, ops on bits, rare types, and products that have no kernel."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from against_jax import check_bits, lower, run_everywhere
from harness import BF16, F16, F32, NATIVE, Program, assert_same, assert_within, bits, expect_error
from jax import lax
from scipy import special

FUNCTIONS = {
    lax.acos: np.arccos,
    lax.acosh: np.arccosh,
    lax.asin: np.arcsin,
    lax.asinh: np.arcsinh,
    lax.atan: np.arctan,
    lax.atanh: np.arctanh,
    lax.bessel_i1e: special.i1e,
    lax.cbrt: np.cbrt,
    lax.cosh: np.cosh,
    lax.sinh: np.sinh,
    lax.tan: np.tan,
}
# A GPU has its own versions of these in f64.
ONLY_F64 = {
    lax.cos: np.cos,
    lax.erf: special.erf,
    lax.erf_inv: special.erfinv,
    lax.exp: np.exp,
    lax.expm1: np.expm1,
    lax.log: np.log,
    lax.log1p: np.log1p,
    lax.sin: np.sin,
    lax.tanh: np.tanh,
}


def make_arguments(dtype, seed=0):
    rng = np.random.default_rng(seed)
    info = np.finfo(dtype)
    corners = [0, 1, 2, 0.5, 1 - info.epsneg, 1 + info.eps, 1e-30, 20, 89, 710, np.inf, np.nan]
    sizes = [*corners, *rng.random(40), *(1 - 2 ** rng.uniform(-50, 0, 20)), *np.exp2(range(-9, 9))]
    sizes += list(np.exp(rng.normal(1, 2, 40)))
    return rng.permutation(np.concatenate([sizes, np.negative(sizes)])).astype(dtype)


def check_close(tmp_path, function, inputs, expected, units, floor=0):
    """Each element is within `units` in the last place of itself, or of `floor`."""
    info = np.finfo(inputs[0].dtype)
    with jax.enable_x64():
        runs = run_everywhere(tmp_path, function, *inputs)
    for results in runs:
        for got, want in zip(results, expected, strict=True):
            size = np.maximum(np.nan_to_num(abs(want), posinf=0), floor)
            assert_within(got, want.astype(got.dtype), units * (info.eps * size + info.tiny))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [F32, np.float64])
def test_elementary_functions(tmp_path, dtype):
    functions = FUNCTIONS | (ONLY_F64 if dtype != F32 else {})
    x, y = make_arguments(dtype), make_arguments(dtype, 1)
    a, b = x.astype(float), y.astype(float)
    check_close(
        tmp_path,
        lambda x, y: [*(f(x) for f in functions), lax.atan2(x, y), lax.pow(x, y), lax.rem(x, y)],
        [x, y],
        [*(f(a) for f in functions.values()), np.arctan2(a, b), a**b, np.fmod(a, b)],
        units=2 if dtype == F32 else 8,
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [F32, np.float64])
def test_gamma_functions(tmp_path, dtype):
    x = make_arguments(dtype)
    a, n = x.astype(float), np.arange(len(x)) % 4 + 1.0
    # Beside a negative pole, SciPy is less exact than we are.
    safe = np.where((abs(a) < 1000) & (abs(a - np.round(a)) > 0.01), a, 0.7)
    beside = special.digamma(1 - a) - np.pi / np.tan(np.pi * (a - np.round(a)))
    expected = [
        np.where(np.isinf(a), np.inf, special.gammaln(a)),
        np.where(a > 0, special.digamma(a), np.where(a == np.floor(a), np.nan, beside)),
        special.zeta(n + 1, safe),
        special.polygamma(n, safe),
    ]

    def function(x, n, safe):
        return lax.lgamma(x), lax.digamma(x), lax.zeta(n + 1, safe), lax.polygamma(n, safe)

    inputs = [x, n.astype(dtype), safe.astype(dtype)]
    check_close(tmp_path, function, inputs, expected, *((1, 1e-6) if dtype == F32 else (64, 32)))


def test_erf_inv_is_jaxs(tmp_path):
    x = make_arguments(F32)
    check_close(tmp_path, lambda x: [lax.erf_inv(x)], [x], [np.asarray(lax.erf_inv(x))], units=4)


def test_bits_of_floats(tmp_path):
    def function(x, h, y):
        formats = [(5, 10), (8, 7), (4, 3), (2, 1), (8, 23), (3, 20)]
        return [
            [lax.reduce_precision(a, *form) for form in formats for a in (x, h)],
            lax.nextafter(x, y),
            lax.bitcast_convert_type(h.reshape(-1, 2), np.uint32),
        ]

    # XLA's own code flushes subnormals, and chooses its own NaN.
    rng = np.random.default_rng(0)
    x = (rng.integers(-4096, 4096, 500) * np.exp2(rng.integers(-30, 8, 500))).astype(F32)
    x[:4] = np.inf, -np.inf, np.finfo(F32).max, -0.0
    y = np.where(rng.random(500) < 0.2, x, rng.permutation(x))
    y[x == 0] = 0
    check_bits(tmp_path, function, x, x.clip(-65504, 65504).astype(F16), y)


def test_bits_of_integers(tmp_path):
    def function(*arrays):
        return [[lax.clz(x), lax.population_count(x), lax.mulhi(x, x[::-1])] for x in arrays]

    rng = np.random.default_rng(0)
    codes = rng.integers(0, 2**64, 100, np.uint64) >> rng.choice([0, 0, 9, 40, 63], 100).astype(
        "u8"
    )
    arrays = [codes.astype(dtype) for dtype in ("i1", "u2", "i4", "i8", "u8")]
    with jax.enable_x64():
        check_bits(tmp_path, function, *arrays)


def test_integer_power_and_total_order(tmp_path):
    text = """
    func.func @main(%a: tensor<7xi32>, %b: tensor<7xi32>, %x: tensor<7xbf16>, %y: tensor<7xbf16>)
        -> (tensor<7xi32>, tensor<7xi1>) {
      %0 = stablehlo.power %a, %b : tensor<7xi32>
      %1 = stablehlo.compare LT, %x, %y, TOTALORDER : (tensor<7xbf16>, tensor<7xbf16>) -> tensor<7xi1>
      return %0, %1 : tensor<7xi32>, tensor<7xi1>
    }"""  # noqa: E501
    a, b = np.int32([[0, -3, 3, -1, 2, 0, 1], [0, 5, 1000, -3, -1, -1, -9]])
    order = np.array([-np.nan, -np.inf, -1, -0.0, 0, 1, np.inf, np.nan], BF16)
    program = Program(tmp_path, text, [a, b, order[:-1], order[1:]], [np.int32, np.bool_])
    for power, is_less in program.everywhere(processors=NATIVE[-1:]):
        assert_same(power, np.array([1, -243, pow(3, 1000, 2**32), -1, 0, 0, 1]).astype(np.int32))
        assert is_less.all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_rare_floats(tmp_path):
    names = ["e4m3fnuz", "e5m2fnuz", "e4m3b11fnuz", "e3m4", "e4m3"]
    types = [getattr(ml_dtypes, "float8_" + name) for name in names]
    codes = [np.arange(256, dtype=np.uint8).view(dtype) for dtype in types]
    x = np.arange(0, 2**16, 5, dtype=np.uint16).view(BF16).astype(F32)
    w = np.random.default_rng(0).integers(-4, 5, (5, 32)).astype(F32)

    def function(x, w, *codes):
        return [
            [
                x.astype(c.dtype),
                c.astype(F32),
                -c * c,
                jnp.dot(w.astype(c.dtype), w.T.astype(c.dtype), preferred_element_type=F32),
            ]
            for c in codes
        ]

    expected = [y for c in codes for y in (x.astype(c.dtype), c.astype(F32), -c * c, w @ w.T)]
    for results in run_everywhere(tmp_path, function, x, w, *codes):
        for got, want in zip(results, expected, strict=True):
            assert_same(got, want)
            assert (bits(got) == bits(want))[want == 0].all()


def test_dot_algorithms(tmp_path):
    def to_tf32(x):
        return np.asarray(lax.reduce_precision(x, 8, 10))

    roundings = {
        "BF16_BF16_F32": lambda x: x.astype(BF16),
        "F16_F16_F32": lambda x: x.astype(F16),
        "TF32_TF32_F32": to_tf32,
        "BF16_BF16_F32_X6": lambda x: x,
        "TF32_TF32_F32_X3": lambda x: x,
        "F32_F32_F32": lambda x: x,
    }
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(5, 32)).astype(F32), rng.normal(size=(32, 7)).astype(F32)

    def function(x, w):
        return [lax.dot(x, w, precision=lax.DotAlgorithmPreset[name]) for name in roundings]

    for results in run_everywhere(tmp_path, function, x, w, platform="cuda"):
        for got, rounding in zip(results, roundings.values(), strict=True):
            expected = rounding(x).astype(float) @ rounding(w).astype(float)
            assert_within(got, expected, abs(x) @ abs(w) * 2.0**-20)


def test_products_without_a_kernel(tmp_path):
    def function(x, w):
        def convolve(x, w, **groups):
            padding, order = [(2, -1), (0, 1)], ("NHWC", "OIHW", "CNWH")
            return lax.conv_general_dilated(x, w, (2, 1), padding, (1, 2), (2, 1), order, **groups)

        return [
            jnp.einsum("abcd,daec->bea", x, x.transpose(3, 0, 1, 2) * 2**40),
            jnp.einsum("abcd,ebc->dea", x.astype(float), x[..., 0] + 2.0**-30),
            jnp.dot(x[0, 0] > 5, x[1, 0].T > 5),
            convolve(x, w[:, :2], feature_group_count=2),
            convolve(x.astype(F32), w.astype(F32), batch_group_count=2),
        ]

    rng = np.random.default_rng(0)
    x, w = rng.integers(-9, 10, (4, 7, 5, 4)), rng.integers(-9, 10, (6, 4, 2, 3))
    with jax.enable_x64():
        expected = function(x, w)
        program = lower(tmp_path, function, x, w)
    for results in program.everywhere(processors=NATIVE[-1:]):
        for got, want in zip(results, expected, strict=True):
            np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('"other.thing"() {a = "b"} : () -> ()', "'other.thing' op is not supported"),
        (
            "%0 = stablehlo.convert %x : (tensor<f32>) -> tensor<!quant.uniform<i8:f32, 2.0>>",
            "the type !quant.uniform<i8:f32, 2.0> is not supported",
        ),
        (
            "%0 = stablehlo.convert %x : (tensor<f32>) -> tensor<complex<f32>>",
            "'stablehlo.convert' op is not supported on 'tensor<complex<f32>>'",
        ),
        (
            "%0 = stablehlo.cholesky %x, lower = true : tensor<f32>",
            "'stablehlo.cholesky' op is not supported",
        ),
    ],
)
def test_what_we_lack_is_named(tmp_path, line, message):
    program = Program(tmp_path, f"func.func @main(%x: tensor<f32>) {{\n{line}\nreturn\n}}", [])
    expect_error(message, "sl-compile", program.source, "-o", program.plan)
