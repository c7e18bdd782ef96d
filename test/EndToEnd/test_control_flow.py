"""Loops and branches: in the interpreter, on the CPU and on a GPU."""

import json
import pathlib
import zlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from control import GPUS, Traced
from harness import BF16, F32, Program, assert_same, assert_within, succeed
from jax import lax

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((2, 3, 5)).astype(F32)
CUBE = RNG.standard_normal((4, 3, 8)).astype(F32)
I32 = np.int32


def rotate(n, x, y):
    """Values swap, pass through, repeat, and are replaced by one from outside."""

    def step(i, state):
        a, b, c, same, _, _ = state
        return b, c.T.reshape(a.shape) + i, a, same, a, x

    return lax.fori_loop(0, n, step, (x, y, x * y, y, x, y))


def nested(n, x, y):
    def outer(i, a):
        b = lax.fori_loop(0, i, lambda j, b: jnp.sin(b) + a * (j - i), y)
        return lax.cond(b.sum() > 0, lambda: b - a, lambda: a)

    return lax.fori_loop(0, n, outer, x)


def switch(n, x, y):
    return lax.switch(n, [lambda: (x, y), lambda: (y, x), lambda: (x + y, x), lambda: (-x, -x)])


def until_large(n, x, y):
    return lax.while_loop(
        lambda s: (abs(s[1]).max() < 40) & (s[0] < 3 * n),
        lambda s: (s[0] + 1, 2 * s[1] + y),
        (0, x),
    )


def count_down(n, x, y):
    """The host carries all three counters, in their own widths."""

    def step(s):
        i, small, flag, a = s
        a = lax.cond((i % 3 == 1) ^ flag, lambda: a * 0.5 + small, lambda: a + y * (i // -2))
        return i - 2, small + np.uint8(100), ~flag, a

    return lax.while_loop(lambda s: s[0] >= -n, step, (I32(4), np.uint8(7), False, x))


def fill_cache(n, x, y):
    """The old cache is read after the update, so it cannot always be overwritten."""

    def step(i, state):
        cache, other, total = state
        new = lax.dynamic_update_slice(cache, (x * i)[None, :, :2] + cache[:1, :, :2], (i, 0, i))
        other = lax.cond(i % 2 == 0, lambda: other.at[i - 1].add(total), lambda: other)
        return new, other, total + (cache * new).sum()

    return lax.fori_loop(0, n, step, (jnp.asarray(CUBE), jnp.zeros((4, 100)), y[0, 0]))


def scan_rows(n, x, y):
    def step(carry, row):
        number, values = row
        carry = lax.cond(number % 2 == 0, jnp.tanh, jnp.cos, carry + values[:, :5] * n)
        return carry, (carry.astype(BF16) > 0.5, values.argmax(), carry)

    return lax.scan(step, x, (jnp.arange(4), jnp.asarray(CUBE) + y[0, 0]), reverse=True)


def with_nothing(n, x, y):
    return lax.fori_loop(0, n, lambda i, s: (s[0] + 1, s[1] + s[0].sum() + 1), (x[:0], y))


@pytest.mark.runtime
@pytest.mark.parametrize(
    "function",
    [rotate, nested, switch, until_large, count_down, fill_cache, scan_rows, with_nothing],
)
def test_against_jax(tmp_path, function):
    traced = Traced(tmp_path, function, [I32(0), X, Y])
    turn = zlib.crc32(function.__name__.encode()) % max(len(GPUS), 1)
    for target in ["host", *GPUS[turn : turn + 1]]:
        traced.compile(target)
        for n in (-5, 1, 2, 5) if target == "host" else (2, 5):
            traced.set_inputs([I32(n), X, Y])
            traced.run()
            if target == "host":
                traced.check(traced.program.interpret())
    traced.check(traced.program.interpret_routed())


def test_carried_values_may_be_dynamic(tmp_path):
    def function(x):
        def step(i, state):
            a, history = state
            a = lax.cond(a.sum() > 0, lambda: a - 1, lambda: jnp.cos(a))
            return a, lax.dynamic_update_slice(history, a[:, None], (0, i, 0))

        return lax.fori_loop(0, 3, step, (x, jnp.zeros((x.shape[0], 4, 5))))

    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("m, 5"), F32)
    traced = Traced(tmp_path, function, [X], shapes=[shape], flags=["--max-m=7"])
    for target in ["host", *GPUS[-1:]]:
        traced.compile(target)
        for rows in (X, Y[:1]):
            traced.set_inputs([rows])
            traced.run()


# What JAX never prints: a tuple, `if`, and an index that nothing has clamped.
SPELLED_OUT = """
func.func @main(%n: tensor<i32>, %x: tensor<2xf32>) -> (tensor<2xf32>, tensor<i32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %start = stablehlo.tuple %zero, %x : !pair
  %end = "stablehlo.while"(%start) ({
  ^bb0(%pair: !pair):
    %i = stablehlo.get_tuple_element %pair[0] : (!pair) -> tensor<i32>
    %more = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  }, {
  ^bb0(%pair: !pair):
    %i = stablehlo.get_tuple_element %pair[0] : (!pair) -> tensor<i32>
    %y = stablehlo.get_tuple_element %pair[1] : (!pair) -> tensor<2xf32>
    %first = stablehlo.compare EQ, %i, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %j = stablehlo.add %i, %one : tensor<i32>
    %next = "stablehlo.if"(%first) ({
      %z = stablehlo.multiply %y, %y : tensor<2xf32>
      %0 = stablehlo.tuple %j, %z : !pair
      stablehlo.return %0 : !pair
    }, {
      %z = stablehlo.add %y, %x : tensor<2xf32>
      %0 = stablehlo.tuple %j, %z : !pair
      stablehlo.return %0 : !pair
    }) : (tensor<i1>) -> !pair
    stablehlo.return %next : !pair
  }) : (!pair) -> !pair
  %y = stablehlo.get_tuple_element %end[1] : (!pair) -> tensor<2xf32>
  %which = "stablehlo.case"(%n) ({
    stablehlo.return %one : tensor<i32>
  }, {
    stablehlo.return %zero : tensor<i32>
  }, {
    %0 = stablehlo.add %n, %n : tensor<i32>
    stablehlo.return %0 : tensor<i32>
  }) : (tensor<i32>) -> tensor<i32>
  return %y, %which : tensor<2xf32>, tensor<i32>
}"""


def test_tuples_if_and_indices_out_of_range(tmp_path):
    x = F32([2, 3])
    text = "!pair = tuple<tensor<i32>, tensor<2xf32>>" + SPELLED_OUT
    program = Program(tmp_path, text, [], [F32, I32])
    program.compile()
    for n, which in {-1: -2, 0: 1, 1: 0, 2: 4, 9: 18}.items():
        program.set_inputs([I32(n), x])
        for y, got in (program.run(), program.interpret()):
            assert_same(y, x * x + (n - 1) * x if n > 0 else x)
            assert got == which


def test_scf_as_it_is_written_by_hand(tmp_path):
    text = """func.func @main(%x: tensor<3xi64>) -> tensor<3xi64> {
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %c9 = arith.constant 9 : index
      %y = scf.for %i = %c1 to %c9 step %c3 iter_args(%a = %x) -> tensor<3xi64> {
        %n = arith.index_cast %i : index to i64
        %b = linalg.map ins(%a : tensor<3xi64>) outs(%a : tensor<3xi64>) (%v: i64, %out: i64) {
          %w = arith.muli %v, %n : i64
          linalg.yield %w : i64
        }
        scf.yield %b : tensor<3xi64>
      }
      return %y : tensor<3xi64>
    }"""
    program = Program(tmp_path, text, [np.int64([1, -2, 2**40])], [np.int64])
    for (y,) in program.everywhere():
        assert list(y) == [28, -56, 28 * 2**40]


def test_a_cache_is_updated_in_place(tmp_path):
    def decode(n, x):
        def step(i, state):
            cache, h = state
            cache = lax.dynamic_update_slice(cache, h[:, None], (0, i, 0))
            return cache, jnp.tanh(cache.sum(1))

        return lax.fori_loop(0, n, step, (jnp.zeros((3, 4096, 5)), x))[1]

    traced = Traced(tmp_path, decode, [I32(3), X])
    for target in ["host", *GPUS[:1]]:
        traced.compile(target)
        traced.run()
        assert traced.program.plan.stat().st_size < 4 * 3 * 4096 * 5
        flags = (f"--target={target}", "--emit=plan-ir", "-o", "-")
        lines = succeed("sl-compile", traced.program.source, *flags).stdout.splitlines()
        assert sum(f"plan.alloc arena bytes {4 * 3 * 4096 * 5}" in line for line in lines) == 1
        assert not any("plan.copy" in line and "4096" in line for line in lines)


@pytest.mark.parametrize("target", ["host", *GPUS])
@pytest.mark.parametrize("name", ["loop_decode", "scan_layers"])
def test_stored_program(tmp_path, name, target):
    folder = pathlib.Path(__file__).parent / "loops" / name
    case = json.loads((folder / "case.json").read_text())
    inputs, outputs = (
        [np.load(folder / entry["file"]) for entry in case[role]] for role in ("inputs", "outputs")
    )
    program = Program(
        tmp_path, (folder / "pretty.mlir").read_text(), inputs, [y.dtype for y in outputs]
    )
    flags = [f"--target={target}", "--ptxas=none"]
    report = program.compile(*flags, weights=case["weight_args"])
    assert [dot["fallback"] for dot in report["dots"]] == [False]
    assert report["scale_relayouts"]["per_call"] == 0
    results = program.run(*["--device=sim"] * (target != "host"))
    for got, expected in zip(results, outputs, strict=True):
        assert_within(got, expected, case["tolerance"] * abs(expected).max())

    if target not in ("host", *GPUS[-1:]):
        return
    # Each level of IR says all that the plan does.
    plan = program.plan.read_bytes()
    for level in ("kernel-ir", "plan-ir"):
        weights = "--weight-args=" + ",".join(map(str, case["weight_args"]))
        lowered = tmp_path / f"{level}.mlir"
        succeed("sl-compile", program.source, *flags, weights, f"--emit={level}", "-o", lowered)
        succeed("sl-compile", lowered, *flags, "-o", program.plan)
        assert program.plan.read_bytes() == plan


def test_flags_in_plan_ir(tmp_path):
    text = """!flag = !plan.buffer<tensor<i1>>
    module attributes {kernel.target = #kernel.target<"host">} {
      plan.program @main {
        %0 = plan.argument 0 : tensor<i1>
        %1 = plan.result 0 : tensor<i1>
        %2 = plan.constant dense<false> : tensor<i1>
        %3 = plan.constant dense<true> : tensor<i1>
        plan.load {}
        plan.call {
          %4 = plan.alloc arena bytes 1
          %given = plan.view %0 : !flag
          %result = plan.view %1 : !flag
          %no = plan.view %2 : !flag
          %yes = plan.view %3 : !flag
          %more = plan.view %4 : !flag
          plan.copy(%no) into(%result) : (!flag, !flag) -> ()
          plan.if %given : !flag {
            plan.copy(%no) into(%more) : (!flag, !flag) -> ()
          } else {
            plan.copy(%yes) into(%more) : (!flag, !flag) -> ()
          }
          plan.while %more : !flag {
            plan.copy(%yes) into(%result) : (!flag, !flag) -> ()
            plan.copy(%no) into(%more) : (!flag, !flag) -> ()
          }
        }
      }
    }"""
    program = Program(tmp_path, text, [], [np.bool_])
    program.compile()
    for flag in (False, True):
        program.set_inputs([np.bool_(flag)])
        assert program.run() == [not flag]
