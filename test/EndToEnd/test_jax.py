"""Ways in which JAX users write a scaled dot, each checked against JAX itself."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from harness import BF16, E2M1, E4M3, E5M2, E8M0, F16, F32, NAMES, Program, assert_within
from jax import lax
from operands import random_codes

I4, U4, I8, U8 = ml_dtypes.int4, ml_dtypes.uint4, np.int8, np.uint8
NT = (((1,), (1,)), ((), ()))
M, N, K = 5, 19, 96
X, W4, S16, S32 = (F32, M, K), (E2M1, N, K), (E4M3, N, K // 16), (E8M0, N, K // 32)
G = (F32,)


def make_inputs(specs):
    """A spec is a type and a shape. Small tensors are scales, and so are positive."""
    rng = np.random.default_rng(0)
    inputs = []
    for dtype, *shape in specs:
        if dtype is np.int32:
            inputs.append(rng.integers(-(2**31), 2**31, shape, dtype))
        elif np.issubdtype(dtype, np.integer) or dtype in (I4, U4, E2M1):
            inputs.append(random_codes(rng, NAMES[np.dtype(dtype)], shape))
        elif K in shape:
            inputs.append(rng.standard_normal(shape).astype(dtype))
        else:
            inputs.append(np.asarray(2.0 ** rng.uniform(-3, 1, shape)).astype(dtype))
    return inputs


def repeat(q, s, dtype=F32, axis=-1):
    return q.astype(dtype) * jnp.repeat(s.astype(dtype), q.shape[axis] // s.shape[axis], axis)


def blocks(q, s, dtype=F32):
    return (q.astype(dtype).reshape(*s.shape, -1) * s.astype(dtype)[..., None]).reshape(q.shape)


def dot(x, w):
    return lax.dot_general(x, w, NT, preferred_element_type=F32)


def scaled_dot(dims=NT, dtype=F32):
    def function(a, b, sa, sb):
        return lax.scaled_dot(
            a, b, lhs_scale=sa, rhs_scale=sb, dimension_numbers=dims, preferred_element_type=dtype
        )

    return function


def unpack_q4_0(x, packed, s):
    pairs = packed.reshape(N, -1, 16)
    return (
        x @ blocks(jnp.concatenate([pairs & 15, pairs >> 4], -1).astype(I8) - 8, s).reshape(N, K).T
    )


def unpack_fp4(x, packed, s):
    codes = lax.bitcast_convert_type(packed, E2M1).reshape(N, K)
    return x @ repeat(codes, lax.bitcast_convert_type((s & 3) + 125, E8M0)).T


def unpack_int32(x, packed, s):
    codes = packed[..., None] >> jnp.arange(0, 32, 4) & 15
    return x @ blocks(codes.reshape(N, K) - 8, s).T


def requantize(a, b, s):
    y = lax.dot_general(a, b, NT, preferred_element_type=jnp.int32) * s / 2048
    return jnp.clip(jnp.round(y), -128, 127).astype(I8)


def swiglu(x, g, gs, u, us):
    return jax.nn.silu(x @ blocks(g, gs).T) * (x @ blocks(u, us).T)


def two_results(x, w, s):
    y = x @ blocks(w, s).T + 1
    return y, jnp.tanh(y / 64), x


CONSTANT = make_inputs([W4, S16])

# name: (function, inputs, kernel)
SPELLINGS = {
    "scale_first": (
        lambda x, w, s: x @ (jnp.repeat(s.astype(F32), 16, 1) * w.astype(F32)).T,
        [X, W4, S16],
        "fma",
    ),
    "convert_after_repeat": (
        lambda x, w, s: dot(x, w.astype(F32) * jnp.repeat(s, 32, 1).astype(F32)),
        [X, W4, S32],
        "fma",
    ),
    "k_by_n": (
        lambda x, w, s: x @ repeat(w, s, axis=0),
        [X, (E4M3, K, N), (E8M0, K // 32, N)],
        "fma",
    ),
    "weight_on_the_left": (
        lambda x, w, s, b: blocks(w, s) @ x.T + b[:, None],
        [X, W4, S16, (F32, N)],
        "fma",
    ),
    "vector": (lambda x, w, s: blocks(w, s) @ x, [(F32, K), W4, S16], "fma"),
    "leading_dimensions": (
        lambda x, w, s, b: x @ blocks(w, s).T + b,
        [(F32, 2, 3, K), W4, S16, (F32, N)],
        "fma",
    ),
    "heads": (
        lambda x, w, s: jnp.einsum("mk,hdk->hmd", x, blocks(w, s)),
        [X, (E2M1, 3, 7, K), (E4M3, 3, 7, 6)],
        "fma",
    ),
    "blocks_never_merged": (
        lambda x, w, s: jnp.einsum(
            "mbk,nbk->mn", x.reshape(M, 3, 32), w.astype(F32) * s.astype(F32)[..., None]
        ),
        [X, (E2M1, N, 3, 32), S32],
        "fma",
    ),
    "experts": (
        lambda x, w, s, g: jnp.einsum("emk,enk->emn", x, blocks(w, s) * g[:, None, None]),
        [(F32, 3, M, K), (E2M1, 3, N, K), (E4M3, 3, N, 6), (F32, 3)],
        "fma",
    ),
    "global_after": (lambda x, w, s, g: dot(x, blocks(w, s) * g), [X, W4, S16, G], "fma"),
    "global_before": (
        lambda x, w, s, g: dot(x, repeat(w.astype(F32) * g, s)),
        [X, W4, S16, G],
        "fma",
    ),
    "global_in_scale": (
        lambda x, w, s, g: dot(x, repeat(w, s.astype(F32) * g)),
        [X, W4, S16, G],
        "fma",
    ),
    "global_divides": (lambda x, w, s, g: dot(x, blocks(w, s) / g), [X, W4, S16, G], "fma"),
    "constant_factor": (lambda x, w, s: dot(x, 0.37 * blocks(w, s)), [X, W4, S16], "fma"),
    "exponent_after_repeat": (
        lambda x, w, s: dot(x, w.astype(F32) * jnp.exp2(jnp.repeat(s, 32, 1).astype(F32) - 3)),
        [X, W4, (U4, N, 3)],
        "fma",
    ),
    "both_in_bf16": (
        lambda a, b, sa, sb: blocks(a, sa, BF16) @ blocks(b, sb, BF16).T,
        [(E2M1, M, K), W4, (E4M3, M, 6), S16],
        "int4",
    ),
    "both_in_f16": (
        lambda a, b, sa, sb: dot(blocks(a, sa, F16), blocks(b, sb, F16)),
        [(E2M1, M, K), W4, (E4M3, M, 6), S16],
        "int4",
    ),
    "mxfp8_in_f16": (
        lambda x, w, s: dot(x, blocks(w, s, F16)),
        [(F16, M, K), (E4M3, N, K), S32],
        "fma",
    ),
    "int4_rounded_to_bf16": (
        lambda x, w, s: dot(x, blocks(w, s, BF16)),
        [(BF16, M, K), (I4, N, K), (BF16, N, 3)],
        "fma",
    ),
    "f32_scale_rounded_to_bf16": (
        lambda x, w, s: dot(x, repeat(w, s, BF16)),
        [(BF16, M, K), (I8, N, K), (F32, N, 3)],
        "fma",
    ),
    "cast_after_global": (
        lambda x, w, s, g: dot(x, (blocks(w, s) * g).astype(BF16)),
        [(BF16, M, K), W4, S16, G],
        "fma",
    ),
    "uint4_zero_point": (
        lambda x, w, s: dot(x, blocks(w.astype(F32) - 8, s)),
        [X, (U4, N, K), (F16, N, 3)],
        "fma",
    ),
    "zero_point_in_int32": (
        lambda x, w, s: dot(x, blocks(w.astype(jnp.int32) - 128, s)),
        [X, (U8, N, K), (F32, N, 2)],
        "fma",
    ),
    "wrapping_zero_point": (
        lambda x, w, s: dot(x, blocks(w - U8(8), s)),
        [X, (U8, N, K), (F32, N, 2)],
        "fma",
    ),
    "zero_points": (
        lambda x, w, z, s: dot(x, blocks(w.astype(F32) - jnp.repeat(z, 32, 1).astype(F32), s)),
        [X, (U4, N, K), (U4, N, 3), (F16, N, 3)],
        "fma",
    ),
    "packed_in_int32": (unpack_int32, [X, (np.int32, N, K // 8), (F16, N, 3)], "fma"),
    "einsum_reorders_k": (
        lambda x, w, s: jnp.einsum("mhd,hdn->mn", x.reshape(M, 3, 32), w.astype(F32) * s),
        [X, (I8, 3, 32, N), (F32, 3, 1, N)],
        "fma",
    ),
    "masked_activations": (
        lambda x, m, w, s: dot(x * m.astype(F32), blocks(w, s)),
        [X, (I8, M, K), W4, S16],
        "fma",
    ),
    "int32_zero_point": (
        lambda a, b: (a.astype(jnp.int32) - 128) @ b.astype(jnp.int32).T,
        [(U8, M, K), (I8, N, K)],
        "int8",
    ),
    "packed_q4_0": (unpack_q4_0, [X, (U8, N, K // 2), (F16, N, 3)], "fma"),
    "packed_fp4": (unpack_fp4, [X, (U8, N, K // 2), (U8, N, 3)], "fma"),
    "tiles": (
        lambda x, w, s: dot(x, repeat(w, jnp.repeat(s, 8, 0))),
        [X, (E4M3, 24, K), (F32, 3, 3)],
        "fma",
    ),
    "tiled_not_repeated": (
        lambda x, w, s: dot(x, w.astype(F32) * jnp.tile(s.astype(F32), (1, 16))),
        [X, W4, S16],
        "dequantize_then_dot",
    ),
    "per_channel": (lambda x, w, s: x @ (w.astype(F32) * s), [X, (I8, K, N), (F32, N)], "fma"),
    "per_channel_after": (lambda x, w, s: x @ w.astype(F32) * s, [X, (I8, K, N), (F32, N)], "fma"),
    "w8a8_dequantized": (
        lambda a, b, sa, sb: dot(a * sa[:, None], b * sb[:, None]),
        [(I8, M, K), (I8, N, K), (F32, M), (F32, N)],
        "int8",
    ),
    "int8_as_int32": (
        lambda a, b: a.astype(jnp.int32) @ b.astype(jnp.int32).T,
        [(I8, M, K), (I8, N, K)],
        "int8",
    ),
    "uint8_by_int8": (
        lambda a, b: lax.dot_general(a, b, NT, preferred_element_type=jnp.int32),
        [(U8, M, K), (I8, N, K)],
        "int8",
    ),
    "int8_wraps": (lambda a, b: a @ b, [(I8, 2, M, K), (I8, 2, K, N)], "int8"),
    "int8_requantized": (requantize, [(I8, M, K), (I8, N, K), (F32, N)], "int8"),
    "fp8_per_tensor": (lambda a, b, g: dot(a, b) * g, [(E4M3, M, K), (E4M3, N, K), G], "fma"),
    "constant_weights": (lambda x: x @ blocks(*map(jnp.asarray, CONSTANT)).T, [X], "fma"),
    "composite_batched": (
        scaled_dot((((2,), (1,)), ((0,), (0,))), BF16),
        [(E4M3, 2, M, K), (E5M2, 2, K, N), (E8M0, 2, M, 3), (E8M0, 2, 3, N)],
        "fma",
    ),
    "composite_k_major": (
        scaled_dot((((0,), (0,)), ((), ()))),
        [(E2M1, K, M), (E2M1, K, N), (E4M3, 6, M), (E8M0, 3, N)],
        "int4",
    ),
    "composite_f32_scales": (
        scaled_dot(),
        [(E4M3, M, K), (E4M3, N, K), (F32, M, 2), (F32, N, 12)],
        "fma",
    ),
    "composite_lhs_only": (
        lambda a, b, s: scaled_dot()(a, b, s, None),
        [W4, (BF16, M, K), S16],
        "fma",
    ),
    "composite_f32_activations": (lambda a, b, s: scaled_dot()(a, b, None, s), [X, W4, S16], "fma"),
    "gelu_and_residual": (
        lambda x, w, s, r: r + jax.nn.gelu(dot(x, blocks(w, s)), approximate=False),
        [X, W4, S16, (F32, M, N)],
        "fma",
    ),
    "reshape_then_bias": (
        lambda x, w, s, b: jax.nn.relu(dot(x, blocks(w, s)).reshape(M, 3, 4) - b),
        [X, (E2M1, 12, K), (E4M3, 12, 6), (F32, 4)],
        "fma",
    ),
    "swiglu": (swiglu, [X, W4, S16, W4, S32], "fma"),
    "two_results": (two_results, [X, W4, S16], "fma"),
}


def check_results(results, expected):
    for got, wanted in zip(results, expected, strict=True):
        tolerance = {BF16: 2.0**-7, F16: 2.0**-10, F32: 3e-6}.get(wanted.dtype.type, 0)
        assert_within(got, wanted, tolerance * abs(wanted.astype(np.float64)).max())


def run_eagerly(function, inputs):
    """Op by op, so that XLA keeps every rounding."""
    with jax.disable_jit():
        return [np.asarray(leaf) for leaf in jax.tree.leaves(function(*map(jnp.asarray, inputs)))]


@pytest.mark.parametrize("name", SPELLINGS)
def test_spelling(tmp_path, name):
    function, specs, kernel = SPELLINGS[name]
    inputs = make_inputs(specs)
    expected = run_eagerly(function, inputs)
    lowered = jax.jit(function).lower(*inputs)
    generic = lowered.compiler_ir().operation.get_asm(print_generic_op_form=True)
    for text, weights in (lowered.as_text(debug_info=True), range(1, len(inputs))), (generic, ()):
        program = Program(tmp_path, text, inputs, [result.dtype for result in expected])
        check_results(program.interpret(), expected)
        report = program.compile(weights=weights)
        assert {dot["kernel"] for dot in report["dots"]} == {kernel}
        check_results(program.run(), expected)
    for results in program.simulate():
        check_results(results, expected)


@pytest.mark.parametrize("name", ["leading_dimensions", "weight_on_the_left", "swiglu"])
def test_symbolic_m(tmp_path, name):
    function, specs, _ = SPELLINGS[name]
    inputs = make_inputs(specs)
    shape = (*jax.export.symbolic_shape("m"), *inputs[0].shape[1:])
    exported = jax.export.export(jax.jit(function))(jax.ShapeDtypeStruct(shape, F32), *inputs[1:])
    program = Program(tmp_path, exported.mlir_module(), inputs)
    program.compile("--max-m=40", weights=range(1, len(inputs)))
    for m in (1, 40):
        inputs[0] = make_inputs([(F32, m, *shape[1:])])[0]
        program.set_inputs(inputs)
        check_results(program.interpret(), run_eagerly(function, inputs))
        check_results(program.run(), run_eagerly(function, inputs))
    for results in program.simulate("--max-m=41"):
        check_results(results, run_eagerly(function, inputs))


@pytest.mark.parametrize(
    ("activations", "error"), [("bf16", 2**-8), ("int8", 2**-7), ("mxfp8", 2**-4), ("nvfp4", 0.2)]
)
def test_activations_are_narrowed_only_on_request(tmp_path, activations, error):
    function, specs, _ = SPELLINGS["global_after"]
    inputs = make_inputs(specs)
    (exact,) = run_eagerly(function, inputs)
    program = Program(tmp_path, jax.jit(function).lower(*inputs).as_text(), inputs)
    program.compile(f"--activations={activations}", weights=(1, 2, 3))
    (narrowed,) = program.run()
    check_results([narrowed], program.interpret_routed(f"activations={activations}"))
    assert error / 20 < np.linalg.norm(narrowed - exact) / np.linalg.norm(exact) < error


FLOAT_OPS = [
    *(jnp.abs, jnp.ceil, jnp.cos, jnp.exp, jnp.expm1, jnp.floor, jnp.log, jnp.log1p, jnp.negative),
    *(jnp.round, jnp.sign, jnp.sin, jnp.sqrt, jnp.square, jnp.tanh, lax.erf, lax.erfc, lax.round),
    lax.rsqrt,
]
BINARY_OPS = [lax.add, lax.div, lax.max, lax.min, lax.mul, lax.rem, lax.sub]
BINARY_OPS += [lax.eq, lax.ge, lax.gt, lax.le, lax.lt, lax.ne]
BIT_OPS = [lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor, lax.shift_left]
BIT_OPS += [lax.shift_right_arithmetic, lax.shift_right_logical]


@pytest.mark.parametrize("dtype", [F32, BF16, I8, U8, np.int32])
def test_elementwise_ops(tmp_path, dtype):
    if np.issubdtype(dtype, np.integer):
        values = np.array([0, 1, -1, 3, -7, 8, 33, 127, np.iinfo(dtype).min]).astype(dtype)
        unary, binary = (
            [jnp.abs, jnp.negative, jnp.invert, jnp.sign, lambda x: x // 7],
            BINARY_OPS + BIT_OPS,
        )
    else:
        values = np.array([0, 1e-9, 0.5, -1.5, 2.5, 7, -300, 3e9, np.inf, np.nan]).astype(dtype)
        unary, binary = FLOAT_OPS, [*BINARY_OPS, lax.pow]
    unary = [*unary, *(lambda x, to=to: x.astype(to) for to in (I8, U8, np.int32, bool, F16))]

    def function(a, b):
        results = [op(a) for op in unary] + [op(a, b) for op in binary]
        return [*results, a.max(0), jnp.pad(a[1::2, :3], 1), jnp.concatenate([a, b.T])]

    inputs = [np.ascontiguousarray(grid) for grid in np.meshgrid(values, values)]
    expected = run_eagerly(function, inputs)
    text = jax.jit(function).lower(*inputs).as_text()
    program = Program(tmp_path, text, inputs, [result.dtype for result in expected])
    for results in program.everywhere():
        for got, wanted in zip(results, expected, strict=True):
            tolerance = {BF16: 2.0**-7, F32: 1e-6}.get(wanted.dtype.type, 0)
            magnitude = np.nan_to_num(abs(wanted.astype(np.float64)), posinf=0)
            assert_within(got, wanted, tolerance * magnitude)
