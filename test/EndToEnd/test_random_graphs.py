"""Seeded random graphs on every back end, against the interpreter.

SCALELOOM_RANDOM_GRAPHS=2000 makes a long run.
"""

import os

import numpy as np
import pytest
from gpu import ALL_CHIPS, DOUBLES, HIP_SIMULATOR
from harness import F32, NATIVE, Program, assert_within, parameters, tensor_type
from operands import FORMATS, Operand
from test_embedding import leave

GPUS = [(chip, "nvvm") for chip in ALL_CHIPS if DOUBLES.exists()]
GPUS += [("sm_100a", ""), ("sm_120a", "")] * DOUBLES.exists()
GPUS += [("gfx906", "rocdl")] * HIP_SIMULATOR.exists()
# Far above the rounding of a sum in f32, and far below an index fault.
ROUNDING = 2.0**-17


class Graph:
    """Each node is a matrix, known by its name, its values and a bound on their error."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.inputs, self.weights, self.lines, self.nodes = [], [], [], []
        self.add_input((self.pick([1, 3, 17, 130]), self.pick([32, 96, 256])))
        steps = [self.dot] * 4 + [
            self.unary,
            self.binary,
            self.binary,
            self.move,
            self.reduce,
            self.join,
        ]
        self.dot(self.nodes[0])
        for _ in range(self.rng.integers(2, 10)):
            self.pick(steps)(self.pick(self.nodes[-3:]))
        self.results = [self.nodes[-1], self.pick(self.nodes[1:-1])]

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    @staticmethod
    def type(node):
        return tensor_type(node[1].shape, "f32")

    def add_input(self, shape):
        self.inputs.append(self.rng.standard_normal(shape, F32))
        self.nodes.append(
            (f"%a{len(self.inputs) - 1}", self.inputs[-1].astype(float), np.zeros(shape))
        )
        return self.nodes[-1]

    def add(self, text, values, error):
        node = f"%v{len(self.lines)}", values, error + abs(values) * 2.0**-22
        self.lines.append(f"{node[0]} = {text} -> {self.type(node)}")
        self.nodes.append(node)
        return node

    def add_op(self, name, operands, attributes, values, error):
        names, types = ", ".join(each[0] for each in operands), ", ".join(map(self.type, operands))
        return self.add(f'"stablehlo.{name}"({names}) {attributes} : ({types})', values, error)

    def add_scaled(self, rows, k, names):
        format = FORMATS[self.pick([name for name in names if k % FORMATS[name].k_multiple == 0])]
        operand = Operand.random(self.rng, format, (rows, k), swizzled=self.rng.random() < 0.5)
        text, name = operand.assemble(f"%w{len(self.lines)}", len(self.inputs))
        if self.rng.random() < 0.7:
            self.weights += range(len(self.inputs), len(self.inputs) + len(operand.parts))
        self.lines.append(text)
        self.inputs += operand.parts
        return name, operand

    def dot(self, node):
        name, x, error = node
        size, left, names = abs(x), self.type(node), list(FORMATS)
        if self.rng.random() < 0.3 and x.shape[1] % 32 == 0:
            names = self.pick([["nvfp4"], ["mxfp4", "mxfp8"], ["q8_0", "q4_0", "int8_channel"]])
            name, lhs = self.add_scaled(*x.shape, names)
            x, size, error, left = lhs.values, lhs.magnitudes, 0, lhs.type
        right, w = self.add_scaled(self.pick([5, 32, 64, 96, 131, 256]), x.shape[1], names)
        error = (error + size * ROUNDING) @ w.magnitudes.T
        y = self.add(f"sl.dot {name}, {right} acc f32 : {left}, {w.type}", x @ w.values.T, error)
        # Keeps a long chain of dots within f32.
        self.inputs.append(np.full(error.shape, 1 / max(abs(y[1]).max(), 1), F32))
        factor = f"%a{len(self.inputs) - 1}", self.inputs[-1]
        self.add_op("multiply", [y, factor], "", y[1] * factor[1], y[2] * factor[1])

    def unary(self, node):
        name, function = self.pick([("tanh", np.tanh), ("negate", np.negative), ("abs", abs)])
        self.add_op(name, [node], "", function(node[1]), node[2] + 2.0**-21)

    def binary(self, a):
        shape = a[1].shape
        b = self.pick([node for node in self.nodes if node[1].shape == shape])
        if self.rng.random() < 0.5:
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
            )
        name = self.pick(["add", "subtract", "maximum", "multiply"])
        error = a[2] * (abs(b[1]) + b[2]) + b[2] * abs(a[1]) if name == "multiply" else a[2] + b[2]
        self.add_op(name, [a, b], "", getattr(np, name)(a[1], b[1]), error)

    def move(self, node):
        rows, columns = node[1].shape
        first, step = self.rng.integers(rows), self.pick([1, 2])
        window = (
            f"start_indices = array<i64: {first}, 0>, limit_indices = array<i64: {rows}, {columns}>"
        )
        name, attributes, function = self.pick(
            [
                ("transpose", "{permutation = array<i64: 1, 0>}", np.transpose),
                ("reshape", "", lambda x: x.reshape(columns, rows)),
                (
                    "slice",
                    f"{{{window}, strides = array<i64: 1, {step}>}}",
                    lambda x: x[first:, ::step],
                ),
            ]
        )
        self.add_op(name, [node], attributes, function(node[1]), function(node[2]))

    def join(self, a):
        b = self.pick([node for node in self.nodes if len(node[1]) == len(a[1])])
        self.add_op(
            "concatenate",
            [a, b],
            "{dimension = 1 : i64}",
            np.hstack([a[1], b[1]]),
            np.hstack([a[2], b[2]]),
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
        )
        self.nodes.pop()
        spread = [np.broadcast_to(each[:, None], x.shape) for each in total[1:]]
        self.add_op("broadcast_in_dim", [total], "{broadcast_dimensions = array<i64: 0>}", *spread)

    def __str__(self):
        names, types = (
            ", ".join(node[0] for node in self.results),
            ", ".join(map(self.type, self.results)),
        )
        body = "\n".join([*self.lines, f"return {names} : {types}"])
        return f"func.func @main({parameters(self.inputs)}) -> ({types}) {{\n{body}\n}}"


@pytest.mark.parametrize("seed", range(int(os.environ.get("SCALELOOM_RANDOM_GRAPHS", 12))))
def test_random_graph(tmp_path, seed):
    graph = Graph(seed)
    program = Program(tmp_path, str(graph), graph.inputs, [F32, F32])
    meaning = program.interpret()

    def check(results):
        for got, expected, (_, _, bound) in zip(results, meaning, graph.results, strict=True):
            assert_within(got, expected, 2 * bound)

    check([node[1] for node in graph.results])
    for run in program.compile_for(NATIVE, weights=graph.weights):
        check(run())
    for chip, backend in GPUS:
        if not backend:
            # cuDNN cannot run here, so the interpreter takes what was routed to it.
            check(program.interpret_routed(f"target={chip}"))
            continue
        program.compile(
            f"--target={chip}", f"--backend={backend}", "--ptxas=none", weights=graph.weights
        )
        check(program.run("--device=sim"))
    program.source.write_text(leave(program, "linalg", "", "--convert-stablehlo-to-sl"))
    check(program.interpret())
