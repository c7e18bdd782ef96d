"""The ops of transformer blocks, as JAX prints them, against JAX itself."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import BF16, E2M1, E4M3, E8M0, F32, Program, assert_within, succeed
from jax import lax

pytestmark = pytest.mark.runtime

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, F32)


X, CACHE, IMAGE = normal(5, 48), normal(2, 3, 9, 4), normal(2, 7, 6, 4)
TIES = np.where(RNG.random((5, 48)) < 0.02, np.nan, X.round()).astype(F32)
INDICES = np.int32([3, -1, 0, 7, -9, 3])


def convolve(numbers, strides, padding, **options):
    return lambda x, w: lax.conv_general_dilated(
        x, w, strides, padding, dimension_numbers=numbers, **options
    )


def gpt_block(tokens, table, qkv, up):
    x = jax.nn.standardize(table[tokens])
    q, k, v = (part.reshape(1, -1, 4, 12) for part in jnp.split(x @ qkv, 3, -1))
    x += jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
    x += jax.nn.gelu(x @ up, approximate=False) @ up.T / 8
    return jax.nn.log_softmax(30 * jnp.tanh(x @ table.T / 30))


def decode_step(cache, new, position):
    cache = lax.dynamic_update_slice_in_dim(cache, new, position, 2)
    scores = jnp.where(
        jnp.arange(9) <= position, jnp.einsum("bhqd,bhkd->bhqk", new, cache), -jnp.inf
    )
    return jax.nn.softmax(scores) @ cache, cache


def quantized_convolution(x, codes, scales):
    kernel = (codes.astype(F32) * jnp.repeat(scales.astype(F32), 16, 1)).reshape(6, 2, 4, 4)
    return lax.conv_general_dilated(
        x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "OHWI", "NHWC")
    )


BLOCKS = {
    "activations": (
        lambda x: (
            jnp.tanh(x),
            jax.nn.gelu(x),
            lax.erf(x),
            lax.erfc(x),
            jax.nn.softplus(x),
            lax.clamp(-1.0, x, 0.5),
        ),
        3 * X,
    ),
    "norms": (lambda x: (x.var(0), x.mean(), jax.nn.logsumexp(x, 1), (x > 0).any(1)), X),
    "rows": (lambda x, i: (x[i], jnp.take(x, i, 0), x[:, i], x[i, i]), X, INDICES),
    "along_axis": (
        lambda x, i: jnp.take_along_axis(x, i, 1),
        X,
        RNG.integers(-3, 50, (5, 2), np.int32),
    ),
    "windows": (
        jax.vmap(lambda x, i: lax.dynamic_slice(x, (i, 1, i), (2, 3, 2))),
        CACHE,
        np.int32([1, 7]),
    ),
    "dynamic_slice": (
        lambda x, i, j: lax.dynamic_slice(x, (i, j), (2, 5)),
        X,
        np.uint8(200),
        np.uint8(130),
    ),
    "update_past_the_end": (
        lambda x, i: lax.dynamic_update_slice(x, -x[:2, :7], (i, i)),
        X,
        np.int32(4),
    ),
    "scatter": (
        lambda x, i: (x.at[i].add(x[0]), x.at[:, i[3]].set(x[:, 0]), x.at[i, i].max(1.0)),
        X,
        INDICES,
    ),
    "argmax": (lambda x: (x.argmax(1), x.argmin(0), x.astype(BF16).argmax()), TIES),
    "two_results": (
        lambda x: lax.reduce(
            (x, x), (0.0, -9.0), lambda a, b: (a[0] + b[0], lax.max(a[1], b[1])), (1,)
        ),
        X,
    ),
    "long_region": (
        lambda x: lax.reduce(
            x, 0.0, lambda a, b: jnp.minimum(jnp.maximum(abs(a), abs(b)), 2.0), (0,)
        ),
        X,
    ),
    "reduce_window": (
        lambda x: (
            x.cumsum(1),
            lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 2, 1), (1, 2, 2, 1), "SAME"),
        ),
        IMAGE,
    ),
    "reverse": (lambda x: jnp.flip(x, (1, 3)), IMAGE),
    "wide_rows": (lambda x: (x * x[:, :1], x.sum(1), x.reshape(-1) + 1), normal(3, 40001)),
    "conv_grouped": (
        convolve(("NHWC", "HWIO", "NHWC"), (2, 1), "SAME", feature_group_count=2),
        IMAGE,
        normal(3, 2, 2, 6),
    ),
    "conv_dilated": (
        convolve(
            ("NCHW", "OIHW", "NHWC"),
            (1, 1),
            [(2, -1), (1, 3)],
            lhs_dilation=(2, 1),
            rhs_dilation=(1, 2),
        ),
        IMAGE,
        normal(5, 7, 2, 3),
    ),
    "conv_causal": (
        convolve(("NWC", "WIO", "NWC"), (1,), [(3, 0)], feature_group_count=48),
        X[None],
        normal(4, 1, 48),
    ),
    "conv_quantized": (
        quantized_convolution,
        IMAGE,
        normal(6, 32).astype(E2M1),
        abs(normal(6, 2)).astype(E4M3),
    ),
    "gpt_block": (gpt_block, INDICES[:3], X, normal(48, 144) / 7, normal(48, 64) / 7),
    "decode_step": (decode_step, CACHE, normal(2, 3, 1, 4), np.int32(5)),
}


def export(scratch, function, inputs, form="pretty"):
    lowered = jax.jit(function).lower(*inputs)
    text = (
        lowered.as_text(debug_info=True)
        if form == "pretty"
        else lowered.compiler_ir().operation.get_asm(print_generic_op_form=True)
    )
    expected = [np.asarray(value) for value in jax.tree.leaves(lowered.compile()(*inputs))]
    return Program(scratch, text, inputs, [value.dtype for value in expected]), expected


@pytest.mark.parametrize("form", ["pretty", "generic"])
@pytest.mark.parametrize("name", BLOCKS)
def test_block(tmp_path, name, form):
    function, *inputs = BLOCKS[name]
    program, expected = export(tmp_path, function, inputs, form)
    report = program.compile()
    assert [dot["fallback"] for dot in report["dots"]] == [False] * ("quantized" in name)
    for results in (
        program.everywhere() if form == "pretty" else (program.interpret(), program.run())
    ):
        for got, value in zip(results, expected, strict=True):
            assert_within(got, value, 2e-5 * np.nanmax(abs(value.astype(float))))


@pytest.mark.parametrize(("function", "reference"), [(jnp.exp, np.exp), (jnp.tanh, np.tanh)])
def test_polynomials_are_accurate_everywhere(tmp_path, function, reference):
    x = np.float32(
        [*np.linspace(-100, 100, 4001), *np.geomspace(1e-30, 1, 999), np.inf, -np.inf, np.nan]
    )
    program, _ = export(tmp_path, function, [x])
    program.compile()
    with np.errstate(over="ignore"):
        expected = reference(x.astype(float)).astype(F32)
    assert_within(
        program.run()[0], expected, np.nan_to_num(abs(expected), posinf=0) * 2.0**-21 + 2.0**-125
    )


@pytest.mark.parametrize("shape", [(5, 96), (2, 130, 160)])
def test_plain_quantizer_writes_swizzled_scales(tmp_path, shape):
    def function(x, w, w_scales):
        blocks = x.reshape(*shape[:-1], -1, 32)
        exponents = lax.bitcast_convert_type(abs(blocks).max(-1), np.int32) >> 23
        scales = lax.bitcast_convert_type((exponents - 7).astype(np.uint8), E8M0)
        codes = (blocks / scales.astype(F32)[..., None]).astype(E4M3)
        x = (codes.astype(F32) * scales.astype(F32)[..., None]).reshape(shape)
        return x @ (w.astype(F32) * jnp.repeat(w_scales.astype(F32), 32, 1)).T

    x = normal(*shape) * 2 ** RNG.uniform(-4, 4, shape).astype(F32)
    program, (expected,) = export(
        tmp_path,
        function,
        [x, normal(7, shape[-1]).astype(E4M3), (2 ** normal(7, shape[-1] // 32)).astype(E8M0)],
    )
    report = program.compile("--target=sm_100a", "--kernel=tensor_core", weights=[1, 2])
    assert report["scale_relayouts"] == {"per_call": 0, "load_time": 1}
    assert_within(
        program.interpret_routed("target=sm_100a weight-args=1,2")[0],
        expected,
        1e-5 * abs(expected).max(),
    )


@pytest.mark.parametrize("rows", [1, 150])
def test_siblings_share_a_command_and_keep_their_globals(tmp_path, rows):
    def function(x, *parts):
        weights = [
            codes.astype(F32) * jnp.repeat(scales.astype(F32), 16, 1) * factor
            for codes, scales, factor in zip(*[iter(parts)] * 3, strict=True)
        ]
        q, gate, up, k, v = (x @ w.T for w in weights)
        return q + 1, jnp.maximum(gate, 0) * up, k, v

    inputs = [RNG.integers(-127, 128, (rows, 64)).astype(F32)]
    inputs[0][:, ::32] = 127
    for index, n in enumerate([300, 530, 530, 17, 40]):
        inputs += [
            normal(n, 64).astype(E2M1),
            abs(normal(n, 4)).astype(E4M3),
            np.float32(index + 0.5),
        ]
    program, expected = export(tmp_path, function, inputs)
    program.compile("--activations=int8", weights=range(1, 16))
    for got, value in zip(program.run(), expected, strict=True):
        assert_within(got, value, 1e-6 * abs(value).max())
    table = succeed("sl-run", program.plan, *program.inputs, "--profile").stdout
    assert (table.count("quantize ["), table.count("dot [")) == (1, 2)
