"""Seeded random graphs on every back end, against the interpreter and against JAX.

SCALELOOM_RANDOM_GRAPHS=2000 makes a long run.
"""

import os
import re

import jax.numpy as jnp
import numpy as np
import pytest
from gpu import ALL_CHIPS, DOUBLES, HIP_SIMULATOR
from harness import BF16, F32, NATIVE, Program, assert_within, parameters, tensor_type
from jax import lax
from operands import FORMATS, Operand
from test_embedding import leave

USUAL_SEEDS = 12
# Far above the rounding of a sum in f32, and far below an index fault.
ROUNDING = 2.0**-17


class Graph:
    """Each node is a matrix, known by its name, its values and a bound on their error.

    `by_jax` has what JAX computes for each name, op by op.
    """

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.inputs, self.weights, self.lines, self.nodes = [], [], [], []
        self.by_jax = {}
        self.flags = []
        steps = self.start()
        self.dot(self.nodes[0])
        for _ in range(self.rng.integers(2, 10)):
            self.pick(steps)(self.pick(self.nodes[-3:]))
        self.results = [self.nodes[-1], self.pick(self.nodes[1:-1])]

    def start(self):
        """Adds the first input, and returns the steps to choose from."""
        self.add_input((self.pick([1, 3, 17, 130]), self.pick([32, 96, 256])))
        others = [self.unary, self.binary, self.binary, self.move, self.reduce, self.join]
        return [self.dot] * 4 + [*others, self.scan, self.narrow_mean, self.loop, self.ragged_dot]

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def type_for(self, shape):
        return tensor_type(shape, "f32")

    def type(self, node):
        return self.type_for(node[1].shape)

    def is_static(self, node):
        return "?" not in self.type(node)

    def add_input(self, shape):
        self.inputs.append(self.rng.standard_normal(shape, F32))
        self.nodes.append(
            (f"%a{len(self.inputs) - 1}", self.inputs[-1].astype(float), np.zeros(shape))
        )
        self.by_jax[self.nodes[-1][0]] = jnp.asarray(self.inputs[-1])
        return self.nodes[-1]

    def add(self, text, values, error, twin):
        node = f"%v{len(self.lines)}", values, error + abs(values) * 2.0**-22
        self.lines.append(f"{node[0]} = {text} -> {self.type(node)}")
        self.nodes.append(node)
        self.by_jax[node[0]] = twin
        return node

    def add_op(self, name, operands, attributes, values, error, twin):
        names, types = ", ".join(each[0] for each in operands), ", ".join(map(self.type, operands))
        twin = twin(*(self.by_jax[each[0]] for each in operands))
        return self.add(
            f'"stablehlo.{name}"({names}) {attributes} : ({types})', values, error, twin
        )

    def add_scaled(self, shape, names):
        k = shape[-1]
        format = FORMATS[self.pick([name for name in names if k % FORMATS[name].k_multiple == 0])]
        operand = Operand.random(self.rng, format, shape, swizzled=self.rng.random() < 0.5)
        text, name = operand.assemble(f"%w{len(self.lines)}", len(self.inputs))
        if self.rng.random() < 0.7:
            self.weights += range(len(self.inputs), len(self.inputs) + len(operand.parts))
        self.lines.append(text)
        self.inputs += operand.parts
        self.by_jax[name] = jnp.asarray(operand.values, F32)
        return name, operand

    def dot(self, node):
        name, x, error = node
        size, left, names = abs(x), self.type(node), list(FORMATS)
        if self.rng.random() < 0.3 and x.shape[1] % 32 == 0 and self.is_static(node):
            names = self.pick([["nvfp4"], ["mxfp4", "mxfp8"], ["q8_0", "q4_0", "int8_channel"]])
            name, lhs = self.add_scaled(x.shape, names)
            x, size, error, left = lhs.values, lhs.magnitudes, 0, lhs.type
        right, w = self.add_scaled((self.pick([5, 32, 64, 96, 131, 256]), x.shape[1]), names)
        error = (error + size * ROUNDING) @ w.magnitudes.T
        y = self.add(
            f"sl.dot {name}, {right} acc f32 : {left}, {w.type}",
            x @ w.values.T,
            error,
            self.by_jax[name] @ self.by_jax[right].T,
        )
        self.normalize(y)

    def add_factor(self, shape, value):
        name, *_ = self.add_input(shape)
        self.nodes.pop()
        self.inputs[-1] = self.by_jax[name] = np.full(shape, value, F32)
        return name, self.inputs[-1]

    def normalize(self, y):
        """Keeps a long chain of dots within f32."""
        factor = self.add_factor(y[1].shape, 1 / max(abs(y[1]).max(), 1))
        self.add_op("multiply", [y, factor], "", y[1] * factor[1], y[2] * factor[1], lax.mul)

    def add_integers(self, values):
        self.inputs.append(np.array(values, np.int32))
        return f"%a{len(self.inputs) - 1}"

    def ragged_dot(self, node):
        """Groups may be empty, and the last rows may be in none."""
        name, x, error = node
        groups, columns = self.pick([1, 3, 8]), self.pick([5, 64, 131])
        ends = np.sort(self.rng.integers(0, len(x) + 1, groups))
        sizes = self.add_integers(np.diff(ends, prepend=0))
        right, w = self.add_scaled((groups, columns, x.shape[1]), list(FORMATS))
        owners = np.searchsorted(ends, np.arange(len(x)), "right")[:, None] == np.arange(groups)

        def multiply(rows, matrices, xp=np):
            return (xp.einsum("mk,gnk->mgn", rows, matrices) * owners[:, :, None]).sum(1)

        y = self.add(
            f"sl.ragged_dot {name}, {right} sizes {sizes} acc f32 "
            f": {self.type(node)}, {w.type}, tensor<{groups}xi32>",
            multiply(x, w.values),
            multiply(error + abs(x) * ROUNDING, w.magnitudes),
            multiply(self.by_jax[name], self.by_jax[right], jnp),
        )
        self.normalize(y)

    def loop(self, node):
        """x = tanh(x . w * factor), as many times as a constant or an argument says."""
        name, x, error = node
        trips, k, t, own = self.pick([0, 1, 3]), x.shape[1], self.type(node), f"%l{len(self.lines)}"
        right, w = self.add_scaled((k, k), list(FORMATS))
        # With this factor a trip does not magnify the error of the one before.
        factor, factors = self.add_factor(x.shape, 1 / max(w.magnitudes.sum(1).max(), 1))
        end = self.add_integers(trips) if self.rng.random() < 0.5 else f"{own}_end"
        twin, i32 = self.by_jax[name], "tensor<i32>"
        for _ in range(trips):
            error = (error + abs(x) * ROUNDING) @ w.magnitudes.T * factors + 2.0**-20
            x = np.tanh(x @ w.values.T * factors)
            twin = jnp.tanh(twin @ self.by_jax[right].T * factors)
        self.lines.append(f"""
          {own}_end = arith.constant dense<{trips}> : {i32}
          {own}_zero = arith.constant 0 : i32
          {own}_one = arith.constant 1 : i32
          {own}_trips = tensor.extract {end}[] : {i32}
          {own} = scf.for %i = {own}_zero to {own}_trips step {own}_one
              iter_args(%x = {name}) -> ({t}) : i32 {{
            %sums = sl.dot %x, {right} acc f32 : {t}, {w.type} -> {t}
            %scaled = linalg.mul ins(%sums, {factor} : {t}, {t}) outs(%x : {t}) -> {t}
            %y = linalg.tanh ins(%scaled : {t}) outs(%x : {t}) -> {t}
            scf.yield %y : {t}
          }}""")
        self.nodes.append((own, x, error))
        self.by_jax[own] = twin

    def unary(self, node):
        name, function = self.pick([("tanh", np.tanh), ("negate", np.negative), ("abs", abs)])
        self.add_op(
            name, [node], "", function(node[1]), node[2] + 2.0**-21, getattr(jnp, function.__name__)
        )

    def binary(self, a):
        shape = a[1].shape
        b = self.pick([node for node in self.nodes if node[1].shape == shape])
        if self.rng.random() < 0.5 and self.is_static(a):
            axis = self.pick([0, 1])
            row = self.add_input(shape[axis : axis + 1])
            self.nodes.pop()
            values = np.broadcast_to(np.expand_dims(row[1], 1 - axis), shape)
            b = self.add_op(
                "broadcast_in_dim",
                [row],
                f"{{broadcast_dimensions = array<i64: {axis}>}}",
                values,
                0,
                lambda x: lax.broadcast_in_dim(x, shape, (axis,)),
            )
        name = self.pick(["add", "subtract", "maximum", "multiply"])
        error = a[2] * (abs(b[1]) + b[2]) + b[2] * abs(a[1]) if name == "multiply" else a[2] + b[2]
        self.add_op(name, [a, b], "", getattr(np, name)(a[1], b[1]), error, getattr(jnp, name))

    def move(self, node):
        rows, columns = node[1].shape
        first, step = self.rng.integers(rows), self.pick([1, 2])
        window = (
            f"start_indices = array<i64: {first}, 0>, limit_indices = array<i64: {rows}, {columns}>"
        )
        name, attributes, function = self.pick(
            [
                ("transpose", "{permutation = array<i64: 1, 0>}", lambda x: x.T),
                ("reshape", "", lambda x: x.reshape(columns, rows)),
                (
                    "slice",
                    f"{{{window}, strides = array<i64: 1, {step}>}}",
                    lambda x: x[first:, ::step],
                ),
            ]
        )
        self.add_op(name, [node], attributes, function(node[1]), function(node[2]), function)

    def join(self, a):
        b = self.pick([node for node in self.nodes if len(node[1]) == len(a[1])])
        self.add_op(
            "concatenate",
            [a, b],
            "{dimension = 1 : i64}",
            np.hstack([a[1], b[1]]),
            np.hstack([a[2], b[2]]),
            lambda *parts: jnp.hstack(parts),
        )

    def reduce(self, node):
        name, x, error = node
        zero = f"%zero{len(self.lines)}"
        self.lines.append(f"{zero} = stablehlo.constant dense<0.0> : tensor<f32>")
        text = (
            f"stablehlo.reduce({name} init: {zero}) applies stablehlo.add across dimensions = [1]"
        )
        total = self.add(
            f"{text} : ({self.type(node)}, tensor<f32>)",
            x.sum(1),
            (error + abs(x) * ROUNDING).sum(1),
            self.by_jax[name].sum(1),
        )
        self.nodes.pop()
        spread = [np.broadcast_to(each[:, None], x.shape) for each in total[1:]]
        self.add_op(
            "broadcast_in_dim",
            [total],
            "{broadcast_dimensions = array<i64: 0>}",
            *spread,
            lambda sums: lax.broadcast_in_dim(sums, x.shape, (0,)),
        )

    def scan(self, node):
        name, x, error = node
        axis, zero = self.pick([0, 1]), f"%zero{len(self.lines)}"
        self.lines.append(f"{zero} = stablehlo.constant dense<0.0> : tensor<f32>")
        rows, columns = (size if dim == axis else 1 for dim, size in enumerate(x.shape))
        text = f""""stablehlo.reduce_window"({name}, {zero}) <{{
            window_dimensions = array<i64: {rows}, {columns}>,
            padding = dense<[[{rows - 1}, 0], [{columns - 1}, 0]]> : tensor<2x2xi64>}}> ({{
          ^bb0(%partial: tensor<f32>, %term: tensor<f32>):
            %sum = stablehlo.add %partial, %term : tensor<f32>
            stablehlo.return %sum : tensor<f32>
          }}) : ({self.type(node)}, tensor<f32>)"""
        bound = (error + abs(x) * ROUNDING).cumsum(axis)
        self.add(text, x.cumsum(axis), bound, self.by_jax[name].cumsum(axis))

    def narrow_mean(self, node):
        """Of magnitudes, in bf16: a running sum of that type would stall."""
        name, x, error = node
        step, narrow = f"%s{len(self.lines)}", tensor_type(x.shape, "bf16")
        self.lines.append(f"""
          {step}_abs = stablehlo.abs {name} : {self.type(node)}
          {step}_terms = stablehlo.convert {step}_abs : ({self.type(node)}) -> {narrow}
          {step}_zero = stablehlo.constant dense<0.0> : tensor<bf16>
          {step}_sum = stablehlo.reduce({step}_terms init: {step}_zero) applies stablehlo.add
              across dimensions = [0, 1] : ({narrow}, tensor<bf16>) -> tensor<bf16>
          {step}_wide = stablehlo.convert {step}_sum : (tensor<bf16>) -> tensor<f32>
          {step}_size = stablehlo.constant dense<{x.size}.0> : tensor<f32>
          {step} = stablehlo.divide {step}_wide, {step}_size : tensor<f32>""")
        total = abs(self.by_jax[name]).astype(BF16).sum()
        self.add(
            f"stablehlo.broadcast_in_dim {step}, dims = [] : (tensor<f32>)",
            np.full(x.shape, abs(x).mean()),
            error.mean() + (abs(x) + error).mean() * 2.0**-7,
            jnp.full(x.shape, total.astype(F32) / x.size),
        )

    def spell_parameters(self):
        return parameters(self.inputs)

    def __str__(self):
        names, types = (
            ", ".join(node[0] for node in self.results),
            ", ".join(map(self.type, self.results)),
        )
        body = "\n".join([*self.lines, f"return {names} : {types}"])
        return f"func.func @main({self.spell_parameters()}) -> ({types}) {{\n{body}\n}}"


class DynamicGraph(Graph):
    """Every matrix has `t`, `s` or a sum of them as its rows, which the call's inputs set."""

    def start(self):
        # No two small sums of these are equal, so a number of rows tells its formula.
        t, s = self.pick([(1, 7), (9, 1), (17, 11), (3, 130)])
        self.formulas = {t: "t", s: "s", t + s: "s + t"}
        self.flags = [f"--bounds=t={t + self.pick([0, 1, 40])},s={s + self.pick([0, 200])}"]
        self.dynamic_inputs = {}
        for rows in (t, s):
            self.add_input((rows, self.pick([32, 96, 256])))
        others = [self.unary, self.binary, self.join, self.loop, self.ragged_dot]
        return [self.dot] * 3 + [self.stack_rows, self.attend] * 2 + others

    def type_for(self, shape):
        return tensor_type(("?", *shape[1:]), "f32")

    def add_input(self, shape):
        self.dynamic_inputs[len(self.inputs)] = shape
        return super().add_input(shape)

    def spell_parameters(self):
        texts = re.split(r", (?=%)", parameters(self.inputs))
        for index, shape in self.dynamic_inputs.items():
            extents = f'{{sl.extents = ["{self.formulas[shape[0]]}"]}}'
            texts[index] = f"%a{index}: {self.type_for(shape)} {extents}"
        return ", ".join(texts)

    def add_other(self, node):
        """An input as wide as `node`, with another extent."""
        t, s, _ = self.formulas
        return self.add_input((s if len(node[1]) == t else t, node[1].shape[1]))

    def stack_rows(self, a):
        if len(a[1]) == max(self.formulas):
            return self.attend(a)
        b = self.add_other(a)
        stacked = (np.vstack([a[part], b[part]]) for part in (1, 2))
        attributes = "{dimension = 0 : i64}"
        self.add_op("concatenate", [a, b], attributes, *stacked, lambda *parts: jnp.vstack(parts))

    def attend(self, a):
        """(a . b^T) . b, whose first dot has two extents and whose second sums along one."""
        (name, x, error), (other, keys, _) = a, self.add_other(a)
        scores, t, square = f"%p{len(self.lines)}", self.type(a), "tensor<?x?xf32>"
        self.lines.append(
            f"{scores} = stablehlo.dot_general {name}, {other}, contracting_dims = [1] x [1] "
            f": ({t}, {t}) -> {square}"
        )
        y = self.add(
            f"stablehlo.dot_general {scores}, {other}, contracting_dims = [1] x [0] "
            f": ({square}, {t})",
            x @ keys.T @ keys,
            (error + abs(x) * 2 * ROUNDING) @ abs(keys).T @ abs(keys),
            self.by_jax[name] @ self.by_jax[other].T @ self.by_jax[other],
        )
        self.normalize(y)


def list_gpus(seed):
    """Chips and back ends. Compiling is slow, so NVIDIA's chips take turns in a long run."""
    on_all = seed < USUAL_SEEDS or "SCALELOOM_EVERY_CHIP" in os.environ
    chips = ALL_CHIPS if on_all else [ALL_CHIPS[seed % len(ALL_CHIPS)]]
    nvidia = [(chip, "nvvm") for chip in chips] + [("sm_100a", ""), ("sm_120a", "")]
    return nvidia * DOUBLES.exists() + [("gfx906", "rocdl")] * HIP_SIMULATOR.exists()


@pytest.mark.parametrize("seed", range(int(os.environ.get("SCALELOOM_RANDOM_GRAPHS", USUAL_SEEDS))))
def test_random_graph(tmp_path, seed):
    graph = (DynamicGraph if seed % 3 == 2 else Graph)(seed)
    program = Program(tmp_path, str(graph), graph.inputs, [F32, F32])
    meaning, options = program.interpret(), [flag.removeprefix("--") for flag in graph.flags]

    def check(results):
        for got, expected, (name, _, bound) in zip(results, meaning, graph.results, strict=True):
            assert_within(got, expected, 2 * bound)
            assert_within(got, np.asarray(graph.by_jax[name]), 2 * bound)

    check([node[1] for node in graph.results])
    for run in program.compile_for(NATIVE, *graph.flags, weights=graph.weights):
        check(run())
    for chip, backend in list_gpus(seed):
        if not backend:
            # cuDNN cannot run here, so the interpreter takes what was routed to it.
            check(program.interpret_routed(" ".join([f"target={chip}", *options])))
            continue
        flags = f"--target={chip}", f"--backend={backend}", "--ptxas=none", *graph.flags
        program.compile(*flags, weights=graph.weights)
        check(program.run("--device=sim"))
    program.source.write_text(leave(program, "linalg", "", "--convert-stablehlo-to-sl"))
    check(program.interpret())
