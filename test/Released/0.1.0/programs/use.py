"""The Python API of release 0.1.0. It writes linear.slp in the working folder."""

import pathlib

import numpy as np
import scaleloom

source = pathlib.Path(__file__).with_name("linear.mlir")
plan = scaleloom.compile(source, kernel="fma", activations="exact", max_m=4)
assert plan.report["dots"] == [{"backend": "cpu", "kernel": "fma", "fallback": False}]
assert plan.report["scale_relayouts"] == {"per_call": 0, "load_time": 1}
assert "kernel: fma" in plan.explain()

x = np.arange(32, dtype=np.float32)[None]
codes = np.array([[2] * 32, range(0, -32, -1)], np.int8)
scales = np.array([[0.5], [3]], np.float32)
plan.save("linear.slp")
session = scaleloom.open_plan("linear.slp").load(codes, scales)
assert (plan(x, codes, scales) == session(x)).all()
try:
    session(np.zeros((5, 32), np.float32))
except scaleloom.Error:
    print(*(f"{value:g}" for value in session(x)[0]))
