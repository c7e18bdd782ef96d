"""Functions with several dynamic extents, each checked against JAX at several sizes."""

import itertools

import gpu
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scaleloom
from harness import (
    BF16,
    E2M1,
    E4M3,
    F32,
    HIP_SIMULATOR,
    Program,
    assert_within,
    expect_error,
    succeed,
)
from jax import export, lax
from operands import random_codes

pytestmark = pytest.mark.filterwarnings("ignore:.*remark")

I32 = np.int32
CHIPS = gpu.FAMILIES + ["gfx906"] * HIP_SIMULATOR.exists()
BOUNDS = {"b": 4, "t": 40, "s": 9}
SIZES = [{"b": 3, "t": 7, "s": 5}, {"b": 1, "t": 3, "s": 1}, {"b": 4, "t": 40, "s": 9}]
X = (F32, "b, t, 32")
WEIGHT = [(E2M1, "96, 32"), (E4M3, "96, 2")]


def dequantize(q, s):
    return (q.astype(F32).reshape(*s.shape, -1) * s.astype(F32)[..., None]).reshape(q.shape)


def attention(x, q, s):
    parts = jnp.split(x @ dequantize(q, s).T, 3, -1)
    heads = [part.reshape(*part.shape[:2], 2, -1) for part in parts]
    return jax.nn.dot_product_attention(*heads, is_causal=True).reshape(x.shape) + x


def cross_attention(x, memory, mask):
    scores = jnp.where(mask[:, None] > 0, jnp.einsum("btd,bsd->bts", x, memory) / 6, -1e9)
    return jax.nn.softmax(scores) @ memory


def mlp(x, q, s):
    normed = x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5)
    return jax.nn.silu(normed @ dequantize(q, s).T + jnp.arange(96.0) / 96)


def rope(x):
    angles = jnp.arange(x.shape[1])[:, None] * 0.9 ** jnp.arange(16)
    low, high = x[..., :16], x[..., 16:]
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], -1)


def pairs_of_tokens(x):
    even = x[:, : x.shape[1] // 2 * 2]
    return even.reshape(x.shape[0], -1, 2, 32).sum(2)


CASES = {
    "attention": (attention, [X, *WEIGHT]),
    "cross_attention": (cross_attention, [X, (F32, "b, s, 32"), (F32, "b, s")]),
    "mlp": (mlp, [X, *WEIGHT]),
    "merged_rows": (lambda x, q, s: x.reshape(-1, 32) @ dequantize(q, s).T, [X, *WEIGHT]),
    "weight_on_the_left": (
        lambda x, q, s: jnp.einsum("nk,btk->ntb", dequantize(q, s), x),
        [X, *WEIGHT],
    ),
    "dot_for_each_head": (
        lambda x, w: jnp.einsum("bthk,hkn->bthn", x, w),
        [(F32, "b, t, 2, 16"), (F32, "2, 16, 5")],
    ),
    "quantized_activations": (
        lambda a, sa, q, s: dequantize(a, sa) @ dequantize(q, s).T,
        [(E2M1, "b, t, 32"), (E4M3, "b, t, 2"), *WEIGHT],
    ),
    "independent_rows": (lambda x, y: (x * 2, y.sum(0) + y), [(F32, "b, 8"), (F32, "t, 8")]),
    "outer_product": (lambda x, y: jnp.outer(x, y), [(F32, "b"), (F32, "t")]),
    "gram_of_one_extent": (lambda x: x @ x.T, [(BF16, "t, 8")]),
    "rope": (rope, [X]),
    "reductions": (lambda x: (x.mean(1), x.max((0, 2)), x.sum(), x.argmax(1)), [X]),
    "reshapes": (
        lambda x: (x.ravel(), x.reshape(x.shape[1], -1), x.reshape(4, x.shape[0], -1).sum(-1)),
        [X],
    ),
    "slices": (lambda x: (x[:, -1], x[:, 1:], x[:, :-1, ::2], x[0], x[:, ::2], x[:, :3]), [X]),
    "empty_slice": (lambda x: jnp.concatenate([x[1:], x[:1]]), [X]),
    "pairs_of_tokens": (pairs_of_tokens, [X]),
    "joined_cache": (lambda x, past: jnp.concatenate([past, x], 1), [X, (F32, "b, s, 32")]),
    "mask_of_both": (
        lambda x, past, mask: jnp.concatenate([past, x], 1) * mask[..., None],
        [X, (F32, "b, s, 32"), (F32, "b, s + t")],
    ),
    "padded_and_reversed": (lambda x: jnp.pad(x, ((0, 1), (2, 0), (0, 0)))[:, ::-1], [X]),
    "padded_to_a_constant": (lambda x: jnp.pad(x, ((0, 0), (0, 40 - x.shape[1]), (0, 0))), [X]),
    "update": (
        lambda x, at: lax.dynamic_update_slice(jnp.ones((4, 50, 32)), x, (0, at, 0)),
        [X, (I32, "")],
    ),
    "window": (lambda x, at: lax.dynamic_slice_in_dim(x, at, 2, 1), [X, (I32, "")]),
    "embedding": (lambda ids, table: table[ids], [(I32, "b, t"), (F32, "20, 8")]),
    "pick_for_each_row": (lambda x, at: x[jnp.arange(x.shape[0]), at], [X, (I32, "b")]),
    "scatter_along_time": (
        lambda x, at: x.at[jnp.arange(x.shape[0]), at].add(1.0, mode="drop"),
        [X, (I32, "b")],
    ),
    "positions": (
        lambda x: (jnp.cumsum(x > 0, 1), lax.cummax(x, 1, reverse=True)),
        [(F32, "b, t")],
    ),
    "best_of_each_token": (lambda x: (*lax.top_k(x, 3), jnp.sort(x)), [X]),
    "best_tokens": (lambda x: (*lax.top_k(x, 2), jnp.argsort(x)), [(F32, "b, t")]),
    "noise": (lambda x: x + jax.random.uniform(jax.random.key(3), x.shape), [(F32, "b, t")]),
    "differences": (lambda x: x[:, 1:] - x[:, :-1], [X]),
    "time_major": (lambda x: jnp.tanh(x.reshape(-1, 32)).reshape(x.shape), [(F32, "t, b, 32")]),
    "twice_a_name": (lambda x: x.reshape(-1, 2, 8).sum(1), [(F32, "2*t, 8")]),
    "sizes_as_values": (lambda x: x / x.shape[0] + x.shape[1], [(F32, "b, t")]),
}
CONSTRAINTS = {"slices": ["t >= 3"], "window": ["t >= 2"], "pairs_of_tokens": ["t >= 2"]}
CONSTRAINTS |= {"best_tokens": ["t >= 2"], "differences": ["t >= 2"]}
CONSTRAINTS |= {"padded_to_a_constant": ["t <= 40"], "update": ["b <= 4", "t <= 50"]}


def make_symbolic(specs, constraints=()):
    scope = export.SymbolicScope(constraints)
    return [
        jax.ShapeDtypeStruct(export.symbolic_shape(shape, scope=scope), dtype)
        for dtype, shape in specs
    ]


def make_arrays(specs, sizes):
    rng = np.random.default_rng(sum(sizes.values()))
    arrays = []
    for dtype, text in specs:
        shape = eval(f"[{text}]", {}, sizes)
        if dtype is E2M1:
            arrays.append(random_codes(rng, "f4E2M1FN", shape))
        elif dtype is E4M3:
            arrays.append((2.0 ** rng.uniform(-5, -2, shape)).astype(dtype))
        elif dtype is I32:
            arrays.append(rng.integers(0, 3, shape, I32))
        else:
            arrays.append(rng.standard_normal(shape).astype(dtype))
    return arrays


def export_case(name):
    function, specs = CASES[name]
    return export.export(jax.jit(function))(*make_symbolic(specs, CONSTRAINTS.get(name, ())))


def find_bounds(specs):
    return {name: BOUNDS[name] for name in BOUNDS if any(name in shape for _, shape in specs)}


def assert_close(got, expected):
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        wanted = np.asarray(theirs).astype(np.float64)
        tolerance = 2**-7 if theirs.dtype == BF16 else 2e-5
        assert_within(
            ours, wanted, tolerance * (abs(wanted) + abs(wanted).sum() / max(wanted.size, 1) + 1)
        )


@pytest.mark.parametrize(("name", "chip"), list(zip(CASES, itertools.cycle(CHIPS))))
def test_one_plan_serves_every_size(tmp_path, name, chip):
    function, specs = CASES[name]
    exported, bounds = export_case(name), find_bounds(specs)
    weights = [index for index, spec in enumerate(specs) if spec in WEIGHT]
    plans = [
        scaleloom.compile(exported, bounds=bounds, weight_args=weights, **options)
        for options in ({}, {"device": f"sim:{chip}"})
    ]
    for plan in plans:
        assert not any(dot["fallback"] for dot in plan.report["dots"])
        assert len(plan.report["dots"]) >= bool(weights)
    for sizes in SIZES:
        arrays = make_arrays(specs, sizes)
        expected = exported.call(*arrays)
        for plan in plans:
            assert_close(plan(*arrays), expected)
    types = [result.dtype for result in jax.tree.leaves(expected)]
    program = Program(tmp_path, exported.mlir_module(), arrays, types)
    assert_close(program.interpret(), expected)


@pytest.mark.parametrize("device", ["cpu", *(f"sim:{chip}" for chip in CHIPS)])
def test_an_empty_tensor_is_not_read(device):
    """Joins, pads and gathers clamp their indices, and an empty tensor on a GPU has no address."""
    t = "tensor<?xf32>"
    text = f"""func.func @main(%past: {t} {{sl.extents = ["t - 1"]}},
        %x: {t} {{sl.extents = ["t"]}}) -> ({t}, {t}) {{
      %fill = stablehlo.constant dense<7.0> : tensor<f32>
      %joined = stablehlo.concatenate %past, %x, dim = 0 : ({t}, {t}) -> {t}
      %padded = stablehlo.pad %past, %fill, low = [1], high = [2], interior = [0]
          : ({t}, tensor<f32>) -> {t}
      return %joined, %padded : {t}, {t}
    }}"""
    plan = scaleloom.compile(text, max_m=8, device=device)
    assert [y.tolist() for y in plan(F32([]), F32([2]))] == [[2], [7, 7, 7]]
    assert [y.tolist() for y in plan(F32([1]), F32([2, 3]))] == [[1, 2, 3], [7, 1, 7, 7]]

    # With one extent, that may itself be 0. The index is then far outside any memory.
    text = f"""func.func @main(%x: {t}, %at: tensor<i32>) -> tensor<f32> {{
      %empty = tensor.empty() : tensor<f32>
      %y = linalg.generic {{indexing_maps = [affine_map<() -> ()>], iterator_types = []}}
          outs(%empty : tensor<f32>) {{
      ^bb0(%unused: f32):
        %stored = tensor.extract %at[] : tensor<i32>
        %index = arith.index_cast %stored : i32 to index
        %element = tensor.extract %x[%index] : {t}
        linalg.yield %element : f32
      }} -> tensor<f32>
      return %y : tensor<f32>
    }}"""
    plan = scaleloom.compile(text, max_m=8, device=device)
    assert [plan(F32(x), 2**30).item() for x in ([], [4, 5])] == [0, 5]


@pytest.mark.parametrize("name", ["attention", "merged_rows", "mask_of_both", "twice_a_name"])
def test_a_lowering_needs_no_export(name):
    function, specs = CASES[name]
    lowered = jax.jit(function).trace(*make_symbolic(specs)).lower()
    arrays = make_arrays(specs, SIZES[0])
    assert_close(scaleloom.compile(lowered, max_m=8)(*arrays), function(*arrays))


@pytest.mark.parametrize(
    ("name", "is_guessed"),
    [
        ("mlp", False),
        ("cross_attention", False),
        ("slices", True),
        ("differences", True),
        ("time_major", False),
    ],
)
def test_the_text_of_a_lowering(tmp_path, name, is_guessed):
    """It does not say which sizes are b and t, and the plan does not take their values."""
    function, specs = CASES[name]
    text = jax.jit(function).trace(*make_symbolic(specs, ["t >= 3"])).lower().as_text()
    arrays = make_arrays(specs, SIZES[0])
    expected = jax.tree.leaves(function(*arrays))
    program = Program(tmp_path, text, arrays, [F32] * len(expected))
    said = succeed("sl-compile", program.source, "--max-m=8", "-o", program.plan).stderr
    assert ("taking dimension 1 of argument 0 to be t" in said) == is_guessed
    assert_close(program.run(), expected)


def test_one_unused_dimension_is_an_argument_unless_the_weights_say_otherwise(tmp_path):
    specs = [(F32, "t, 32"), *WEIGHT]
    function = jax.jit(lambda x, q, s: x @ dequantize(q, s).T)
    arrays = make_arrays(specs, SIZES[0])
    text = function.trace(*make_symbolic(specs)).lower().as_text()
    for inputs, weights in ((arrays, [1, 2]), ([I32(7), *arrays], [2, 3])):
        program = Program(tmp_path, text, inputs)
        program.compile("--max-m=8", weights=weights)
        assert_close(program.run(), function(*arrays))


@pytest.mark.parametrize("level", ["kernel-ir", "plan-ir"])
@pytest.mark.parametrize("target", ["host", "sm_90a"])
def test_lowered_ir_gives_the_same_plan(tmp_path, level, target):
    program = Program(tmp_path, export_case("attention").mlir_module(), [])
    flags = [f"--target={target}", "--ptxas=none"][: 1 + (target != "host")]
    program.compile(*flags, "--bounds=b=4,t=40", weights=[1, 2])
    lowered, again = tmp_path / "lowered.mlir", tmp_path / "again.slp"
    first = [program.source, "--bounds=b=4,t=40", "--weight-args=1,2", f"--emit={level}"]
    succeed("sl-compile", *first, *flags, "-o", lowered)
    succeed("sl-compile", lowered, *flags, "-o", again)
    assert again.read_bytes() == program.plan.read_bytes()


def test_merged_rows_need_no_more_launches_than_plain_ones():
    def count(shape):
        exported = export.export(jax.jit(mlp))(*make_symbolic([(F32, shape), *WEIGHT]))
        bounds = {"b": 2, "t": 4} if "b" in shape else {"t": 8}
        plan = scaleloom.compile(exported, target="sm_90a", bounds=bounds, weight_args=[1, 2])
        return [launch["kernel"] for launch in plan.report["launches"]]

    assert count("b, t, 32") == count("t, 32")


@pytest.mark.parametrize(
    ("name", "shapes", "message"),
    [
        ("rope", [(5, 3, 32)], r"shape \[5, 3, 32\], but the extent b may be at most 4"),
        ("rope", [(2, 0, 32)], "dimension 1 must be t, with t at least 1"),
        ("rope", [(2, 3, 31)], r"must have shape \[\?, \?, 32\]"),
        ("joined_cache", [(2, 3, 32), (3, 3, 32)], "must be b, and argument 0 sets b to 2"),
        ("mask_of_both", [(2, 3, 32), (2, 4, 32), (2, 8)], r"dimension 1 must be s \+ t"),
        ("slices", [(2, 2, 32)], "the program needs t >= 3, but argument 0 sets t to 2"),
        ("twice_a_name", [(7, 8)], r"dimension 0 must be 2\*t"),
    ],
)
def test_bad_extents_are_refused_before_anything_is_written(tmp_path, name, shapes, message):
    exported, arrays = export_case(name), [np.ones(shape, F32) for shape in shapes]
    plan = scaleloom.compile(exported, bounds=find_bounds(CASES[name][1]))
    with pytest.raises(scaleloom.Error, match=message):
        plan(*arrays)
    program = Program(tmp_path, exported.mlir_module(), arrays)
    plan.save(program.plan)
    outputs = [tmp_path / f"out{index}.npy" for index in range(len(plan.results))]
    flags = [*program.inputs, *(f"--output={path}" for path in outputs)]
    expect_error("", "sl-run", program.plan, *flags)
    assert not any(path.exists() for path in outputs)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--bounds=b=4"], "the extent t needs a bound"),
        (["--bounds=b=4,n=3"], "there is a bound for 'n', but the extents are b, t"),
        (["--bounds=b=0,t=3"], "cannot read the bound 'b=0'"),
        (["--max-m=2048"], "give each extent a bound of its own with --bounds"),
    ],
)
def test_bad_bounds(tmp_path, flags, message):
    program = Program(tmp_path, export_case("mlp").mlir_module(), [])
    expect_error(message, "sl-compile", program.source, "-o", program.plan, *flags)


def test_max_m_bounds_only_the_extents_that_have_none():
    plan = scaleloom.compile(export_case("rope"), bounds={"b": 2}, max_m=9)
    assert plan.bounds == {"b": 2, "t": 9}
