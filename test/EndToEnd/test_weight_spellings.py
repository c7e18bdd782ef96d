"""A weight stays quantized however it is spelled. Each program is checked against JAX itself."""

import os
import re

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from harness import BF16, E2M1, E4M3, E8M0, F16, F32, Program, assert_within, succeed
from jax import lax

I4, U4, I8, U8, I32 = ml_dtypes.int4, ml_dtypes.uint4, np.int8, np.uint8, np.int32
FP4 = np.arange(16, dtype=U8).view(E2M1).astype(F32)
# From QLoRA, arXiv:2305.14314, appendix E.
NF4 = np.array(
    [-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453]
    + [-0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0]
    + [0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224]
    + [0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0],
    F32,
)


class Draw:
    """Draws arguments. Each method gives a function that picks its own from all of them."""

    def __init__(self, seed):
        self.rng, self.arrays = np.random.default_rng(seed), []

    def add(self, array):
        self.arrays.append(array)
        index = len(self.arrays) - 1
        return lambda arguments: arguments[index]

    def integers(self, low, high, dtype, *shape):
        return self.add(self.rng.integers(low, high, shape).astype(dtype))

    def normal(self, dtype, *shape):
        return self.add(self.rng.standard_normal(shape).astype(dtype))

    def scales(self, dtype, *shape):
        return self.add(np.asarray(2.0 ** self.rng.uniform(-4, 1, shape)).astype(dtype))

    def pick(self, *options):
        return options[self.rng.integers(len(options))]


def blocks(values, scales):
    return (values.reshape(*scales.shape, -1) * scales[..., None]).reshape(values.shape)


def nibbles(packed):
    return jnp.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:-1], -1)


def interleave(even, odd):
    both = jnp.zeros((*even.shape[:-1], 2 * even.shape[-1]), even.dtype)
    return both.at[..., 0::2].set(even).at[..., 1::2].set(odd)


def decode_by_bits(codes):
    codes = codes.astype(I32)
    normal = lax.bitcast_convert_type(((codes & 7) + 252) << 22, F32)
    size = jnp.where(codes & 6, normal, (codes & 1) * 0.5)
    return jnp.where(codes & 8, -size, size)


LOOKUPS = {
    "index": lambda table, packed: table[nibbles(packed)],
    "signed_index": lambda table, packed: table[nibbles(packed.astype(I32))],
    "take": lambda table, packed: jnp.take(table, nibbles(packed)),
    "take_clip": lambda table, packed: jnp.take(table, nibbles(packed).astype(I32), mode="clip"),
    "scattered_codes": lambda table, packed: table[interleave(packed % 16, packed // 16)],
    "scattered_values": lambda table, packed: interleave(table[packed & 15], table[packed >> 4]),
    "stacked_values": lambda table, packed: jnp.stack(
        [table[packed >> 4], table[packed & 15]], -1
    ).reshape(*packed.shape[:-1], -1),
    "both_nibbles": lambda table, packed: jnp.asarray(
        np.stack([np.tile(FP4, 16), np.repeat(FP4, 16)], -1)
    )[packed].reshape(*packed.shape[:-1], -1),
    "sign_apart": lambda table, packed: table[nibbles(packed) & 7]
    * jnp.where(nibbles(packed) & 8, -1.0, 1.0),
    "shifts": lambda table, packed: table[packed[..., None] >> jnp.array([0, 4], U8) & 15].reshape(
        *packed.shape[:-1], -1
    ),
}
POWERS = {
    "exp2": lambda values, e: blocks(values, jnp.exp2(e.astype(F32) - 127)),
    "power": lambda values, e: blocks(values, 2.0 ** (e.astype(F32) - 127)),
    "shift": lambda values, e: blocks(values, lax.bitcast_convert_type(e.astype(I32) << 23, F32)),
    "ldexp": lambda values, e: jnp.ldexp(
        values.reshape(*e.shape, -1), e.astype(I32)[..., None] - 127
    ).reshape(values.shape),
    "ldexp_of_one": lambda values, e: blocks(values, jnp.ldexp(1.0, e.astype(I32) - 127)),
}
SPREADS = {
    "repeat": lambda s, block, k: jnp.repeat(s, block, -1)[..., :k],
    "index": lambda s, block, k: s[..., jnp.arange(k) // block],
    "constant_index": lambda s, block, k: s[..., np.arange(k) // block],
    "take": lambda s, block, k: jnp.take(s, jnp.arange(k) // block, axis=-1),
    "total_length": lambda s, block, k: jnp.repeat(
        s, np.full(s.shape[-1], block), -1, total_repeat_length=k
    ),
}


def plain(draw, shape, code=E2M1, scale=E8M0, block=32, dtype=F32):
    q = draw.integers(-7, 8, code, *shape)
    s = draw.scales(scale, *shape[:-1], shape[-1] // block)
    return lambda a: blocks(q(a).astype(dtype), s(a).astype(dtype))


def nvfp4(draw, shape):
    weight, scale = plain(draw, shape, scale=E4M3, block=16), draw.scales(F32)
    return lambda a: weight(a) * scale(a)


def by_table(draw, shape, lookup="index", power="exp2", table=FP4):
    packed = draw.integers(0, 256, U8, *shape[:-1], shape[-1] // 2)
    e = draw.integers(120, 130, U8, *shape[:-1], shape[-1] // 32)
    return lambda a: POWERS[power](LOOKUPS[lookup](jnp.asarray(table), packed(a)), e(a))


def nf4(draw, shape, dtype=F32):
    q, s = draw.integers(0, 16, U4, *shape), draw.scales(dtype, np.prod(shape) // 32)
    return lambda a: (
        jnp.asarray(NF4)[q(a).ravel()].astype(dtype).reshape(-1, 32) * s(a)[:, None]
    ).reshape(shape)


def partial(draw, shape, spread="repeat", block=32):
    q = draw.integers(-100, 100, I8, *shape)
    s = draw.scales(F16, *shape[:-1], -(-shape[-1] // block))
    return lambda a: SPREADS[spread](s(a).astype(F32), block, shape[-1]) * q(a).astype(F32)


def asymmetric(draw, shape, code=U4, zero=U4, block=32, dtype=F32, between=F32):
    top, groups = 16 if code is U4 else 256, (*shape[:-1], -(-shape[-1] // block))
    q, s = draw.integers(0, top, code, *shape), draw.scales(dtype, *groups)
    z = draw.add(draw.rng.uniform(0, top - 1, groups).astype(zero))

    def spread(part):
        return SPREADS["repeat"](part, block, shape[-1])

    return lambda a: (q(a).astype(between) - spread(z(a).astype(between))).astype(dtype) * spread(
        s(a)
    )


def gptq(draw, shape):
    (n, k), shifts = shape, np.arange(0, 32, 4, dtype=I32)
    q = draw.integers(-(2**31), 2**31, I32, k // 8, n)
    z, s = draw.integers(-(2**31), 2**31, I32, k // 32, n // 8), draw.scales(F16, k // 32, n)

    def weight(a):
        codes = (q(a)[:, None] >> shifts[:, None] & 15).reshape(k, n)
        zeros = (z(a)[..., None] >> shifts & 15).reshape(-1, n) + 1
        groups = np.arange(k) // 32
        return ((codes - zeros[groups]) * s(a).astype(F32)[groups]).T

    return weight


def with_minimum(draw, shape):
    weight, low = plain(draw, shape, I4, F16), draw.normal(F16, *shape[:-1], shape[-1] // 32)
    return lambda a: weight(a) + jnp.repeat(low(a), 32, -1).astype(F32)


def then(make, change, shape=(24, 64), **options):
    def changed(draw):
        weight = make(draw, shape, **options)
        return lambda a: change(weight(a))

    return changed


def just(make, shape=(24, 64), **options):
    return then(make, lambda w: w, shape, **options)


def join(combine, *makers):
    def joined(draw):
        weights = [make(draw) for make in makers]
        return lambda a: combine([weight(a) for weight in weights])

    return joined


def run_in_jax(function, arrays):
    """With every rounding that the program states."""
    options = {"xla_allow_excess_precision": False, "xla_backend_optimization_level": 0}
    return np.asarray(jax.jit(function, compiler_options=options)(*arrays))


def check(folder, function, arrays, weights, expected, bound, is_fallback=False):
    """Returns a run of sl-compile, whose output shows the formats and any remarks."""
    program = Program(folder, jax.jit(function, keep_unused=True).lower(*arrays).as_text(), arrays)
    runs = program.simulate(weights=weights)
    assert {dot["fallback"] for dot in program.compile(weights=weights)["dots"]} == {is_fallback}
    for (result,) in [*runs, program.run()]:
        assert_within(result, expected, bound)
    flags = ["--weight-args=" + ",".join(map(str, weights))] if weights else []
    return succeed("sl-compile", program.source, "--emit=kernel-ir", "-o", "-", *flags)


def check_weight(folder, draw, weight, rows=5, is_fixed=True, **options):
    """Multiplies by the weight. Each sum is held to the sizes of its own terms."""
    values = run_in_jax(weight, [draw.arrays])
    weights = range(len(draw.arrays)) if is_fixed else ()
    x = draw.normal(values.dtype, rows, values.shape[-1])

    def function(*a):
        return jnp.einsum("mk,nk->mn", x(a), weight(a), preferred_element_type=F32)

    lhs, rhs = x(draw.arrays).astype(float), values.astype(float).T
    bound = 4e-6 * abs(lhs) @ abs(np.nan_to_num(rhs))
    return check(folder, function, draw.arrays, weights, lhs @ rhs, bound, **options)


MXFP4, NVFP4, MXFP8 = just(plain), just(nvfp4), just(plain, code=E4M3)
ROUNDED = {"code": I4, "scale": BF16, "dtype": BF16}

# name: (the weight, a part of the format that it must get)
KINDS = {
    "of_a_stack": (then(plain, lambda w: w[1], (3, 8, 64)), "mxfp4"),
    "taken_from_a_stack": (then(nvfp4, lambda w: jnp.take(w, 2, 0), (3, 8, 64)), "#nvfp4"),
    "odd_rows": (then(nvfp4, lambda w: w[1::2]), "#nvfp4"),
    "cut_through_blocks": (then(plain, lambda w: w[3:20, 5:90], (24, 96)), "mxfp4"),
    "odd_columns": (then(plain, lambda w: w[:, 1::2], (24, 128)), "f8E8M0FNU per [1, 16]"),
    "flipped": (then(plain, lambda w: w[::-1, ::-1]), "mxfp4"),
    "padded": (then(plain, lambda w: jnp.pad(w, ((1, 7), (0, 32)))), "mxfp4"),
    "masked": (then(plain, lambda w: jnp.where(jnp.arange(64) < 32, w, 0)), "mxfp4"),
    "joined": (join(jnp.vstack, NVFP4, NVFP4), "f32 per [24, *]"),
    "joined_along_k": (join(jnp.hstack, MXFP4, MXFP4), "mxfp4"),
    "joined_formats": (join(jnp.vstack, MXFP4, MXFP8), "mxfp8"),
    "joined_to_bytes": (join(jnp.vstack, MXFP8, just(plain, code=I8, scale=F32)), "mxfp8"),
    "joined_to_floats": (join(jnp.hstack, MXFP4, lambda draw: draw.normal(F32, 24, 5)), "mxfp4"),
    "interleaved": (join(lambda w: jnp.stack(w, 1).reshape(48, 64), MXFP4, MXFP4), "mxfp4"),
    "interleaved_along_k": (join(lambda w: jnp.stack(w, 2).reshape(24, -1), MXFP4, MXFP4), "mxfp4"),
    "interleaved_by_scatter": (
        join(lambda w: jnp.zeros((48, 64)).at[::2].set(w[0]).at[1::2].set(w[1]), MXFP4, MXFP4),
        "mxfp4",
    ),
    "rows_end_in_blocks": (then(plain, lambda w: w.reshape(32, 48)), "f8E8M0FNU per [1, 16]"),
    "negated": (then(plain, jnp.negative), "f4E2M1FN"),
    "rounded_then_cut": (then(plain, lambda w: w[2:, 32:], **ROUNDED), "round = bf16"),
    **{f"table_{name}": (just(by_table, lookup=name), "mxfp4") for name in LOOKUPS},
    **{f"table_{name}": (just(by_table, power=name), "mxfp4") for name in POWERS},
    "table_as_gpt_oss": (
        then(by_table, lambda w: w.astype(BF16)[::2], lookup="scattered_values", power="ldexp"),
        "mxfp4",
    ),
    "table_permuted": (just(by_table, table=np.sort(FP4) * F32(0.37)), "f4E2M1FN"),
    "table_of_integers": (just(by_table, table=np.arange(-3, 13, dtype=F32)), "ui4, zero = 3"),
    "nf4": (just(nf4), "nf4"),
    "nf4_in_bf16": (just(nf4, dtype=BF16), "nf4_bf16"),
    **{
        f"partial_{name}": (just(partial, (24, 70), spread=name), "per [1, 32]") for name in SPREADS
    },
    "zero_points": (just(asymmetric), "si4"),
    "zero_points_in_floats": (just(asymmetric, zero=F16), "si4"),
    "zero_points_by_channel": (just(asymmetric, code=U8, zero=U8, block=64, between=I32), "si8"),
    "zero_points_partial": (just(asymmetric, (24, 75)), "si4"),
    "zero_points_rounded": (just(asymmetric, dtype=BF16, between=BF16), "si4"),
    "zero_points_of_8_bits_rounded": (just(asymmetric, code=U8, zero=U8, dtype=BF16), "si8"),
    "zero_points_then_rounded": (then(asymmetric, lambda w: w.astype(BF16)), "ui5"),
    "zero_points_packed": (just(gptq), "si4"),
    "minimum": (just(with_minimum), "offset = [f16 per [1, 32]]"),
    "transposed": (then(nvfp4, jnp.transpose), "f8E4M3FN per [16, 1]"),
    "transposed_and_cut": (then(plain, lambda w: w[:, 5:90].T, (24, 96)), "<f4E2M1FN"),
    "transposed_zero_points": (then(asymmetric, jnp.transpose), "<si4>"),
    "transposed_rounded": (then(plain, jnp.transpose, **ROUNDED), "bf16 per [32, 1]"),
}


@pytest.mark.parametrize("name", KINDS)
def test_kind(tmp_path, name):
    make, wanted = KINDS[name]
    draw = Draw(0)
    assert wanted in check_weight(tmp_path, draw, make(draw)).stdout


def draw_weight(draw, shape):
    if shape[-1] % 32:
        return draw.pick(partial, asymmetric)(draw, shape)
    make, options = draw.pick(
        (plain, {}),
        (plain, {"code": I8, "scale": F32, "block": shape[-1]}),
        (nvfp4, {}),
        (by_table, {"lookup": draw.pick(*LOOKUPS), "power": draw.pick(*POWERS)}),
        (partial, {"spread": draw.pick(*SPREADS), "block": draw.pick(16, 48)}),
        (asymmetric, {"zero": draw.pick(U4, F32)}),
        (with_minimum, {}),
    )
    return make(draw, shape, **options)


def draw_move(draw, shape, make):
    """One more step on a weight of `shape`. `make` draws another of its kind."""
    n, k = shape
    start, other = int(draw.rng.integers(1, 8)), make()
    return draw.pick(
        lambda a, w: w[start % n :: 1 + start % 3],
        lambda a, w: w[:, start * 4 % k :],
        lambda a, w: w[:, : k - start % k],
        lambda a, w: w.T[:, ::-1].T,
        lambda a, w: jnp.split(w.reshape(-1), [k * (n // 2)])[1].reshape(-1, k),
        lambda a, w: jnp.stack([other(a), w])[1],
        lambda a, w: jnp.concatenate([w, other(a)]),
        lambda a, w: jnp.concatenate([w.T, other(a).T]).T,
        lambda a, w: jnp.stack([w, other(a)], 1).reshape(-1, k),
        lambda a, w: w * 0.75,
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("SCALELOOM_RANDOM_GRAPHS", "16"))))
def test_composition(tmp_path, seed):
    draw = Draw(seed)
    first, state = (draw.pick(9, 24), draw.pick(64, 96, 128, 77)), draw.rng.bit_generator.state

    def make(steps):
        # The same choices each time, on new arguments.
        later, draw.rng.bit_generator.state = draw.rng.bit_generator.state, state
        begin, weight = len(draw.arrays), draw_weight(draw, first)
        draw.rng.bit_generator.state = later
        for index, array in enumerate(draw.arrays[begin:], begin):
            draw.arrays[index] = draw.rng.permutation(array.ravel()).reshape(array.shape)
        for move in steps:
            weight = (lambda before, move: lambda a: move(a, before(a)))(weight, move)
        return weight

    steps = []
    for _ in range(draw.pick(1, 2, 3)):
        shape = jax.eval_shape(make(steps), draw.arrays).shape
        steps = [*steps, draw_move(draw, shape, lambda steps=steps: make(steps))]
    check_weight(tmp_path, draw, make(steps), draw.pick(1, 5, 20), draw.pick(True, True, False))


NEAR_MISSES = {
    "wrong_table": just(by_table, table=np.where(FP4 == 3, F32(3.1), FP4)),
    "wrong_ldexp": just(by_table, power="ldexp", table=FP4**3),
    "columns_shuffled": then(plain, lambda w: w[:, np.arange(64) * 27 % 64]),
    "two_roundings": just(asymmetric, zero=BF16, dtype=BF16, between=BF16),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_miss(tmp_path, name):
    draw = Draw(0)
    result = check_weight(tmp_path, draw, NEAR_MISSES[name](draw), is_fallback=True)
    assert "remark: falling back" in result.stderr


def test_an_adapter_of_each_call_is_reported(tmp_path):
    draw = Draw(0)
    weight, x, a = plain(draw, (24, 64)), draw.normal(F32, 5, 64), draw.normal(F32, 2, 64)

    def function(*arrays):
        return x(arrays) @ (weight(arrays) + a(arrays)[:, :24].T @ a(arrays)).T

    expected = run_in_jax(function, draw.arrays)
    check(tmp_path, function, draw.arrays, (0, 1), expected, 1e-4, is_fallback=True)


def test_a_tied_embedding_is_never_floats(tmp_path):
    draw = Draw(0)
    table, tokens = plain(draw, (40, 64)), draw.integers(0, 40, I32, 5)

    def function(*a):
        return jnp.tanh(table(a)[tokens(a)]) @ table(a).T

    expected = run_in_jax(function, draw.arrays)
    assert "40x64xf32" not in check(tmp_path, function, draw.arrays, (0, 1), expected, 1e-4).stdout


@pytest.mark.parametrize("dtype", [I32, F32])
def test_an_embedding_of_computed_tokens_is_no_fallback(tmp_path, dtype):
    draw = Draw(0)
    table, tokens = plain(draw, (40, 64)), draw.integers(0, 40, dtype, 5, 3)

    def function(*a):
        return table(a)[tokens(a)[:, -1].astype(I32)] @ table(a).T

    check(tmp_path, function, draw.arrays, (0, 1), run_in_jax(function, draw.arrays), 1e-4)


def test_decoder_with_no_table(tmp_path):
    draw = Draw(0)
    packed, e = draw.integers(0, 256, U8, 24, 32), draw.integers(120, 130, U8, 24, 2)
    # A shift gives 0 for this exponent, where E8M0 has 2^-127.
    draw.arrays[1][::2] = 0

    def weight(a):
        return POWERS["shift"](decode_by_bits(nibbles(packed(a))), e(a))

    assert "mxfp4" in check_weight(tmp_path, draw, weight).stdout


def test_index_outside_its_table_is_nan(tmp_path):
    draw = Draw(0)
    q, s = draw.integers(0, 16, U8, 24, 64), draw.scales(F32, 24, 2)
    draw.arrays[0][3, 40] = 16
    check_weight(tmp_path, draw, lambda a: blocks(jnp.take(FP4, q(a)), s(a)))


@pytest.mark.parametrize("zero", [U8, F32])
def test_codes_near_their_zero_point_lose_nothing(tmp_path, zero):
    draw = Draw(0)
    points = draw.rng.integers(2, 254, (24, 2, 1))
    steps = draw.rng.integers(-1, 2, (24, 2, 32)) * (np.arange(24) % 2)[:, None, None]
    q, s = draw.add((points + steps).astype(U8)), draw.scales(F32, 24, 2, 1)
    z = draw.add((points + 2.0**-10).astype(zero))
    check_weight(
        tmp_path, draw, lambda a: ((q(a).astype(F32) - z(a).astype(F32)) * s(a)).reshape(24, 64)
    )


@pytest.mark.parametrize("rows", [3, 20])
def test_backward_pass(tmp_path, rows):
    draw = Draw(0)
    weight, x = plain(draw, (40, 96)), draw.normal(F32, rows, 96)

    def function(*a):
        gate, up = jnp.split(weight(a), 2)
        return jax.grad(lambda x: (jnp.tanh(x @ gate.T / 32) * (x @ up.T)).sum())(x(a))

    result = check(tmp_path, function, draw.arrays, (0, 1), run_in_jax(function, draw.arrays), 2e-4)
    assert ("reads one for each element" in result.stderr) == (rows == 20)


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("spec", ["bhqt,bhtd->bhqd", "bhqt,bhtd->bhdq"])
def test_int8_cache(tmp_path, spec, groups):
    draw = Draw(0)
    p, v = draw.scales(F32, 2, 4, 3, 37), draw.integers(-128, 128, I8, 2, 2, 37, 32)
    z, s = draw.integers(-9, 9, I8, 2, 2, 37, groups), draw.scales(F32, 2, 2, 37, groups)

    def function(*a):
        values = v(a).astype(F32) - (jnp.repeat(z(a), 16, -1) if groups == 2 else 0)
        return jnp.einsum(spec, p(a), jnp.repeat(blocks(values, s(a)), 2, 1))

    check(tmp_path, function, draw.arrays, (), run_in_jax(function, draw.arrays), 1e-3)


@pytest.mark.parametrize("heads", [1, 2])
def test_int8_cache_of_any_length(tmp_path, heads):
    def function(p, v, s):
        if heads == 1:
            return jnp.einsum("bqt,btd->bqd", p[:, 0], v[:, 0].astype(F32) * s[:, 0])
        return jnp.einsum("bhqt,bhtd->bhqd", p, v.astype(F32) * s)

    b, t = jax.export.symbolic_shape("b, t")
    shapes = [((b, 2, 3, t), F32), ((b, 2, t, 16), I8), ((b, 2, t, 1), F32)]
    exported = jax.export.export(jax.jit(function))(*(jax.ShapeDtypeStruct(*s) for s in shapes))
    draw = Draw(0)
    draw.scales(F32, 3, 2, 3, 7), draw.integers(-128, 128, I8, 3, 2, 7, 16)
    draw.scales(F32, 3, 2, 7, 1)
    program = Program(tmp_path, exported.mlir_module(), draw.arrays)
    for (result,) in program.everywhere("--max-m=9"):
        assert_within(result, run_in_jax(function, draw.arrays), 1e-3)
    routed = succeed("sl-opt", program.source, "--sl-pipeline=max-m=9").stdout
    assert not re.search(r"\?x16xf32|16x\?xf32", routed)
    assert program.report["dots"] == []


def test_a_loop_on_floats_that_were_codes_is_reported(tmp_path):
    def function(x, experts, q, s):
        return jnp.einsum("btk,btenk->bten", x, blocks(q.astype(F32), s)[experts])

    b, t = jax.export.symbolic_shape("b, t")
    # Too many experts for a ragged dot.
    shapes = [((b, t, 64), F32), ((b, t, 2), I32), ((5000, 8, 64), I8), ((5000, 8, 2), F32)]
    exported = jax.export.export(jax.jit(function))(*(jax.ShapeDtypeStruct(*s) for s in shapes))
    report = Program(tmp_path, exported.mlir_module(), []).compile("--max-m=9")
    assert [dot["fallback"] for dot in report["dots"]] == [True]


@pytest.mark.parametrize(
    "name",
    ["zero_points_partial", "joined_to_floats", "joined_to_bytes", "transposed_zero_points"],
)
def test_any_number_of_rows(tmp_path, name):
    draw = Draw(0)
    weight = KINDS[name][0](draw)
    values, parts = run_in_jax(weight, [draw.arrays]), list(draw.arrays)
    rows = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("m"), values.shape[1]), F32)
    exported = jax.export.export(jax.jit(lambda x, *a: x @ weight(a).T))(rows, *parts)
    x = draw.rng.standard_normal((3, values.shape[1]), F32)
    program = Program(tmp_path, exported.mlir_module(), [x, *parts])
    for (result,) in program.everywhere("--max-m=9", weights=range(1, len(parts) + 1)):
        assert_within(result, x @ values.T.astype(float), 4e-6 * abs(x) @ abs(values.T))
    assert {dot["fallback"] for dot in program.report["dots"]} == {False}


@pytest.mark.parametrize("name", ["table_as_gpt_oss", "table_scattered_values", "zero_points"])
def test_layer_of_each_call(tmp_path, name):
    draws = [Draw(seed) for seed in range(3)]
    weight, *_ = [KINDS[name][0](draw) for draw in draws]
    stacks = [np.stack(parts) for parts in zip(*(draw.arrays for draw in draws), strict=True)]
    values = run_in_jax(weight, [draws[2].arrays])
    x = draws[0].rng.standard_normal((2, 64)).astype(values.dtype)

    def function(x, index, *a):
        return jnp.einsum("mk,nk->mn", x, jax.vmap(weight)(a)[index], preferred_element_type=F32)

    arrays, expected = [x, I32(2), *stacks], x.astype(float) @ values.astype(float).T
    result = check(tmp_path, function, arrays, range(2, len(arrays)), expected, 1e-4)
    assert "per_call = 0" in result.stdout
