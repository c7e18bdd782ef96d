"""Runs JAX functions that have loops and branches, and checks them against JAX itself."""

import jax
import numpy as np
from gpu import DEVICE, FAMILIES, compile_for, run
from harness import (
    BIN,
    DOUBLES,
    E2M1,
    E4M3,
    E8M0,
    F32,
    HIP_SIMULATOR,
    RUNTIME_BIN,
    Program,
    assert_within,
)

# AMD's simulator is built with the compiler, so a sanitized runtime lacks it.
HAS_AMD = HIP_SIMULATOR.exists() and DEVICE == "sim" and RUNTIME_BIN == BIN
GPUS = [*FAMILIES, *["gfx906"] * HAS_AMD] * DOUBLES.exists()
FORMATS = {"nvfp4": (E2M1, E4M3, 16), "mxfp4": (E2M1, E8M0, 32), "mxfp8": (E4M3, E8M0, 32)}


def quantized(rng, name, *shape):
    """Codes, and scales that differ from block to block."""
    element, scale, block = FORMATS[name]
    scales = 2.0 ** rng.uniform(-6, -3, (*shape[:-1], shape[-1] // block))
    return (1.5 * rng.standard_normal(shape)).astype(element), scales.astype(scale)


def dequant(q, s):
    return (q.astype(F32).reshape(*s.shape, -1) * s.astype(F32)[..., None]).reshape(q.shape)


class Traced:
    def __init__(self, folder, function, inputs, weights=(), shapes=None, flags=()):
        self.function, self.weights, self.flags = (
            jax.jit(function, keep_unused=True),
            weights,
            flags,
        )
        self.program = Program(folder, self.function.lower(*(shapes or inputs)).as_text(), [])
        self.set_inputs(inputs)

    def set_inputs(self, inputs):
        self.expected = [np.asarray(y) for y in jax.tree.leaves(self.function(*inputs))]
        self.program.set_inputs(inputs)
        self.program.result_types = [y.dtype for y in self.expected]

    def check(self, results):
        for got, expected in zip(results, self.expected, strict=True):
            is_exact = expected.dtype.kind in "iub"
            bound = 0 if is_exact else 3e-5 * abs(expected.astype(np.float64)).max(initial=0)
            assert_within(got, expected, bound)

    def compile(self, target):
        """Returns the report."""
        self.target = target
        if target == "host":
            return self.program.compile(*self.flags, weights=self.weights)
        return compile_for(self.program, target, *self.flags, weights=self.weights)

    def run(self):
        self.check(self.program.run() if self.target == "host" else run(self.program))
