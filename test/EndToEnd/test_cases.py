"""Stored JAX exports, with the outputs that JAX or float64 gave."""

import json
import pathlib

import numpy as np
import pytest
from harness import BF16, Program, assert_within

FOLDER = pathlib.Path(__file__).parent / "cases"
CASES = sorted(FOLDER.iterdir())
TARGETS = ["x86-64", "aarch64", "sm_90a", "sm_100a", "sm_120a", "gfx906"]


class Case:
    def __init__(self, scratch, folder, form="pretty"):
        case = json.loads((folder / "case.json").read_text())
        (output,) = case["outputs"]
        self.expected = np.load(folder / output["file"])
        if output["dtype"] == "bfloat16":
            self.expected = self.expected.view(BF16)
        inputs = [np.load(folder / entry["file"]) for entry in case["inputs"]]
        text = (folder / f"{form}.mlir").read_text()
        self.program = Program(scratch, text, inputs, [self.expected.dtype])
        self.bound = case["tolerance"] * abs(self.expected.astype(np.float64)).max()
        self.weights = case["weight_args"]
        self.options = "weight-args=" + ",".join(map(str, self.weights)) if self.weights else ""

    def check(self, results):
        (result,) = results
        assert_within(result, self.expected, self.bound)


@pytest.mark.runtime
@pytest.mark.parametrize("form", ["pretty", "generic"])
@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_case(tmp_path, folder, form):
    case = Case(tmp_path, folder, form)
    case.check(case.program.interpret())
    for fixed in ((), case.weights):
        report = case.program.compile(weights=fixed)
        assert report["dots"] or "swizzle" in folder.name
        assert not any(dot["fallback"] for dot in report["dots"])
        case.check(case.program.run())


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_routed_for_every_target(tmp_path, folder):
    case = Case(tmp_path, folder)
    for target in TARGETS:
        case.check(case.program.interpret_routed(f"target={target} {case.options}"))
        # Those for GPUs are compiled, and run, elsewhere.
        if target in TARGETS[:2]:
            assert (
                case.program.compile(f"--target={target}", weights=case.weights)["target"] == target
            )

    # IR that was routed for one chip can be routed again for another.
    for target in ("sm_100a", "host"):
        case.check(case.program.interpret_routed(f"target={target} {case.options}"))
        case.program.source.write_text((tmp_path / "routed.mlir").read_text())
        assert "fallback" not in case.program.source.read_text()
    case.program.compile()
    case.check(case.program.run())


@pytest.mark.parametrize("pattern", ["llama_layer_*", "swiglu_mlp_*", "scaled_dot_general_*"])
def test_blocks_move_no_scales_per_call(tmp_path, pattern):
    cases = (Case(tmp_path, folder) for folder in FOLDER.glob(pattern))
    reports = [
        case.program.compile("--target=sm_100a", "--ptxas=none", weights=case.weights)
        for case in cases
    ]
    assert {report["scale_relayouts"]["per_call"] for report in reports} == {0}
