"""What JAX prints for everyday programs, beyond scaled dots; each is checked against JAX."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import E2M1, E4M3, F32, NATIVE, Program, assert_same, expect_error, succeed, tool
from jax import lax
from test_jax import NT, blocks, check_results, make_inputs, run_eagerly


def check(tmp_path, function, inputs, text=None, flags=()):
    expected = run_eagerly(function, inputs)
    text = text or jax.jit(function).lower(*inputs).as_text()
    program = Program(tmp_path, text, inputs, [result.dtype for result in expected])
    for results in program.everywhere(*flags, processors=NATIVE[-1:]):
        for got, wanted in zip(results, expected, strict=True):
            assert got.shape == wanted.shape
            if wanted.size:
                check_results([got], [wanted])
    return program


def random(*shape):
    return np.random.default_rng(0).standard_normal(shape, F32)


SHARDED = """
import jax, numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_use_shardy_partitioner", {shardy})
mesh = jax.make_mesh((2, 2), ("a", "b"), (AxisType.{kind},) * 2)
x = np.zeros((4, 8), "f4")
note = jax.lax.with_sharding_constraint if "{kind}" == "Auto" else jax.sharding.reshard
def function(x):
    return note(x * 2, NamedSharding(mesh, P(None, ("b", "a")))) + 1
lowered = jax.jit(function).lower(jax.device_put(x, NamedSharding(mesh, P("a", "b"))))
print(lowered.as_text(debug_info=True))
print("// ---")
print(lowered.compiler_ir().operation.get_asm(print_generic_op_form=True))
"""


@pytest.mark.parametrize(("shardy", "kind"), [(True, "Auto"), (True, "Explicit"), (False, "Auto")])
def test_shardings_change_nothing(tmp_path, shardy, kind):
    script = SHARDED.format(shardy=shardy, kind=kind)
    for text in subprocess.check_output([sys.executable, "-c", script], text=True).split("// ---"):
        assert "harding" in text
        check(tmp_path, lambda x: x * 2 + 1, [random(4, 8)], text)


def test_an_input_placed_on_a_device(tmp_path):
    text = jax.jit(jnp.tanh).lower(jax.device_put(random(3), jax.devices()[0])).as_text()
    assert "sdy.mesh" in text
    check(tmp_path, jnp.tanh, [random(3)], text)


EMPTY = {
    "associative_scan": lambda x, e: lax.associative_scan(jnp.add, x + e.sum()),
    "unrolled_scan": lambda x, e: lax.scan(lambda c, r: (c + r, c), e.sum(0), x, unroll=True),
    "concatenate": lambda x, e: lax.concatenate([e, x, e * 2], 0),
    "pad": lambda x, e: lax.pad(e, x[0, 0], ((1, 2, 0), (0, 1, 0))),
    "reduce": lambda x, e: x + jnp.max(e, 0, initial=0.5) + e.prod(),
    "dot": lambda x, e: e.T @ e + x[0],
    "update": lambda x, e: lax.dynamic_update_slice(x, e, (1, 0)),
    "result": lambda x, e: (jnp.exp(e), x[2:2] @ x.T, e, x + 1),
}


@pytest.mark.parametrize("name", EMPTY)
def test_tensors_of_size_zero(tmp_path, name):
    inputs = [random(5, 3), random(0, 3)]
    text = jax.jit(EMPTY[name], keep_unused=True).lower(*inputs).as_text()
    check(tmp_path, EMPTY[name], inputs, text)


@pytest.mark.parametrize("generic", [False, True])
def test_bool_constant(tmp_path, generic):
    mask = random(11, 13) > 0

    def function(x):
        return jnp.where(mask, x, 0)

    module = jax.jit(function).lower(random(11, 13)).compiler_ir()
    text = module.operation.get_asm(print_generic_op_form=generic)
    assert 'dense<"0x' in text
    program = check(tmp_path, function, [random(11, 13)], text)
    succeed("sl-opt", program.source)


RESOURCES = """
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %w = stablehlo.constant dense_resource<w> : tensor<3xui8>
  %m = stablehlo.constant dense_resource<m> : tensor<3xi1>
  %b = arith.constant dense_resource<b> : tensor<3xf32>
  %f = stablehlo.convert %w : (tensor<3xui8>) -> tensor<3xf32>
  %p = stablehlo.multiply %x, %f : tensor<3xf32>
  %y = stablehlo.select %m, %p, %b : tensor<3xi1>, tensor<3xf32>
  return %y : tensor<3xf32>
}
{-# dialect_resources: { builtin: {
  w: "0x010000000203FF", m: "0x01000000010001", b: "0x04000000000000000000E04000000000"
} } #-}"""


def test_dense_resources(tmp_path):
    program = Program(tmp_path, RESOURCES, [np.array([1, 2, 3], F32)])
    for (got,) in program.everywhere():
        assert_same(got, np.array([2, 7, 765]))
    for old, new, message in [
        ("0203FF", "0203", "'w' has 2 bytes, but 'tensor<3xi8>' needs 3"),
        ("<b>", "<__elided__>", "an elided constant cannot be compiled"),
    ]:
        program.source.write_text(RESOURCES.replace(old, new))
        expect_error(message, "sl-compile", program.source, "-o", program.plan)


@pytest.mark.parametrize("shift", [lambda w: w + 128, lambda w: -3 + w])
def test_zero_point_that_is_added(tmp_path, shift):
    def function(a, b):
        return lax.dot_general(a.astype("i4"), shift(b.astype("i4")), NT)

    program = check(tmp_path, function, make_inputs([(np.int8, 5, 64), (np.int8, 7, 64)]))
    assert [dot["kernel"] for dot in program.report["dots"]] == ["int8"]


BESIDE = {
    "slice": lambda x, i: (x[:, :16], x[:, 3:29:5], x[:, -1], x[:, ::-1]),
    "split_and_join": lambda x, i: jnp.concatenate([-x[:, 16:], x[:, :16], x[:, :1]], 1),
    "lax_split": lambda x, i: jnp.split(x, [5, 20], 1),
    "stack": lambda x, i: jnp.stack([x, x * 2]),
    "argmax": lambda x, i: (x.argmax(1), x.argmin(0)),
    "iota": lambda x, i: (jnp.arange(x.shape[0]), jnp.tril(x), jax.nn.one_hot(i, 32)),
    "pad": lambda x, i: lax.pad(x, 1.5, ((0, 0, 0), (-2, 3, 1))),
    "dynamic_slice": lambda x, i: lax.dynamic_slice_in_dim(x, i.max(), 4, 1),
    "update": lambda x, i: lax.dynamic_update_slice_in_dim(x, -x[:, :3], i.max(), 1),
    "take": lambda x, i: (jnp.take_along_axis(x, i[:, None], 1), x[:, np.array([4, 1, 4])]),
    "set": lambda x, i: (x.at[:, 3].set(2.0), x.at[:, 2:6].add(x[:, :4])),
    "segment_sum": lambda x, i: jax.ops.segment_sum(x, i, 32),
    "cumsum": lambda x, i: (jnp.cumsum(x, 1), lax.cummax(x.T, 0, reverse=True)),
    "pool": lambda x, i: lax.reduce_window(x, -np.inf, lax.max, (1, 3), (1, 2), "SAME"),
    "flip": lambda x, i: jnp.flip(x),
}


def export_with_dynamic_rows(function):
    (m,) = jax.export.symbolic_shape("m")
    specs = jax.ShapeDtypeStruct((m, 32), F32), jax.ShapeDtypeStruct((m,), np.int32)
    return jax.export.export(jax.jit(function, keep_unused=True))(*specs).mlir_module()


@pytest.mark.parametrize("name", BESIDE)
def test_beside_a_dynamic_dimension(tmp_path, name):
    inputs = [random(7, 32), np.array([3, 30, 0, 3, 9, 17, 5], "i4")]
    check(tmp_path, BESIDE[name], inputs, export_with_dynamic_rows(BESIDE[name]), ["--max-m=16"])


@pytest.mark.parametrize(
    "function",
    [lambda x, i: x[1:], lambda x, i: x[::2], lambda x, i: jnp.vstack([x, x]), lambda x, i: x[0]],
)
def test_along_a_dynamic_dimension(tmp_path, function):
    inputs = [random(7, 32), np.zeros(7, "i4")]
    check(tmp_path, function, inputs, export_with_dynamic_rows(function), ["--max-m=16"])


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("stablehlo.fft", lambda x: jnp.fft.rfft(x).real),
        ("stablehlo.complex", lambda x: abs(lax.complex(x, x))),
    ],
)
def test_an_op_that_we_lack_is_named(tmp_path, name, function):
    program = Program(tmp_path, jax.jit(function).lower(random(8)).as_text(), [])
    expect_error(f"'{name}' op is not supported\n", "sl-compile", program.source, "-o", os.devnull)


@pytest.mark.parametrize("form", ["HLO text", "StableHLO bytecode", "portable"])
def test_other_forms_come_with_the_line_that_converts_them(tmp_path, form):
    function, inputs = jax.jit(lambda x: x * 2 + 1), [random(3)]
    path = tmp_path / "module"
    if form == "HLO text":
        path.write_text(function.lower(*inputs).as_text("hlo"))
    elif form == "portable":
        path.write_bytes(jax.export.export(function)(*inputs).mlir_module_serialized)
    else:
        with path.open("wb") as file:
            function.lower(*inputs).compiler_ir().operation.write_bytecode(file)
    for name in "sl-opt", "sl-compile":
        result = tool(name, path, "-o", tmp_path / "out")
        assert result.returncode == 1
        assert "is " + form.replace("portable", "StableHLO bytecode") in result.stderr
    script = f"path = {str(path)!r}; {result.stderr.splitlines()[1].strip()}"
    text = subprocess.check_output([sys.executable, "-c", script], text=True)
    check(tmp_path, function, inputs, text)


TABLE = np.linspace(-1, 1, 16, dtype=F32) ** 3
PAIR = [(E2M1, 24, 96), (E4M3, 24, 6)]
NIBBLES = [(np.uint8, 24, 48), (F32, 24, 1)]

# name: (the weight, its inputs)
EXPANDED = {
    "reordered": (lambda w, s: blocks(w, s)[:, np.arange(96) * 5 % 96], PAIR),
    "patched": (lambda w, s: blocks(w, s).at[2, 3].set(1), PAIR),
    "adapted": (lambda w, s, a: blocks(w, s) + a[:, :24].T @ a, [*PAIR, (F32, 2, 96)]),
    "by_table": (
        lambda w, s: jnp.asarray(TABLE)[jnp.stack([w & 15, w >> 4], -1).reshape(24, 96)] * s,
        NIBBLES,
    ),
    "by_take": (lambda w, s: jnp.take(TABLE, jnp.tile(w, 2) % 16) * s, NIBBLES),
    "by_table_from_int32": (
        lambda w, s: jnp.asarray(TABLE)[w[..., None] >> jnp.arange(0, 32, 4) & 15].reshape(24, 96),
        [(np.int32, 24, 12), (F32, 1)],
    ),
}


@pytest.mark.parametrize("name", EXPANDED)
def test_a_weight_that_is_expanded_is_reported(tmp_path, name):
    weight, specs = EXPANDED[name]

    def function(x, *parts):
        return x @ weight(*parts).T

    inputs = make_inputs([(F32, 5, 96), *specs])
    text = jax.jit(function, keep_unused=True).lower(*inputs).as_text()
    program, weights = check(tmp_path, function, inputs, text), range(1, len(inputs))
    (dot,) = program.compile(weights=weights)["dots"]
    assert dot["kernel"] == "dequantize_then_dot"
    flags = program.source, "-o", program.plan, f"--weight-args={','.join(map(str, weights))}"
    assert "remark: falling back" in succeed("sl-compile", *flags).stderr
    expect_error(
        "cannot take this dot", "sl-compile", *flags, "--target=sm_100a", "--backend=cudnn"
    )


def test_activations_are_no_fallback(tmp_path):
    def function(tokens, x, table, scales, mask, w):
        embedded = blocks(table, scales)[tokens % 24]
        return embedded @ w, (x * scales[0, 0].astype(F32)) @ w, jnp.where(mask > 0, x, 0) @ w

    specs = [(np.int32, 5), (F32, 5, 96), *PAIR, (np.int8, 5, 96), (F32, 96, 8)]
    program = check(tmp_path, function, make_inputs(specs))
    assert program.compile(weights=(2, 3, 5))["dots"] == []
