"""Stored JAX exports, with the outputs that JAX or float64 gave."""

import json
import pathlib

import numpy as np
import pytest
from harness import BF16, Program, assert_within

CASES = sorted((pathlib.Path(__file__).parent / "cases").iterdir())


@pytest.mark.runtime
@pytest.mark.parametrize("form", ["pretty", "generic"])
@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_case(tmp_path, folder, form):
    case = json.loads((folder / "case.json").read_text())
    (output,) = case["outputs"]
    expected = np.load(folder / output["file"])
    if output["dtype"] == "bfloat16":
        expected = expected.view(BF16)
    inputs = [np.load(folder / entry["file"]) for entry in case["inputs"]]
    program = Program(tmp_path, (folder / f"{form}.mlir").read_text(), inputs, [expected.dtype])
    bound = case["tolerance"] * abs(expected.astype(np.float64)).max()

    weights = case["weight_args"]
    options = "weight-args=" + ",".join(map(str, weights)) if weights else ""
    results = [program.interpret(), program.interpret_routed(options)]
    for fixed in ((), weights):
        report = program.compile(weights=fixed)
        assert report["dots"] or "swizzle" in folder.name
        assert not any(dot["fallback"] for dot in report["dots"])
        results.append(program.run())
    for (result,) in results:
        assert_within(result, expected, bound)
