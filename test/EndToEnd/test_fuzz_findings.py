"""Inputs that could make a parser crash, hang or misbehave. A fuzzer found most of them.

`./dev fuzz` starts with the same files, under the sanitizers.
"""

import pytest
from harness import ROOT, Program, expect_error, succeed

FINDINGS = ROOT / "test" / "Fuzz" / "Findings"
REFUSALS = {
    "plan/empty-dot.slp": "a dot has no columns",
    "plan/huge-block.slp": "a tile or a block is too large",
    "plan/huge-rows.slp": "a size is out of range",
    "plan/unaligned-shape.slp": "it names an unknown type, rule or kernel",
    "stablehlo/dot-algorithm-dangling-list.txt": "the same sizes on both sides",
}


@pytest.mark.parametrize(
    "name", sorted(f"{path.parent.name}/{path.name}" for path in FINDINGS.glob("*/*"))
)
def test_finding(name):
    assert REFUSALS[name] in succeed("sl-fuzz", "--" + name.split("/")[0], FINDINGS / name).stderr


@pytest.mark.parametrize("numbers", ["[1,$0]", "[1 0]", "[1,]", "1, 0", f"[1, {2**64}]"])
@pytest.mark.parametrize("op", ["transpose permutation", "broadcast dimensions"])
def test_list_that_would_crash_linalg(tmp_path, op, numbers):
    name, key = op.split()
    t = "tensor<2x2xf32>"
    text = f"""func.func @main(%x: {t}) {{
      %y = linalg.{name} ins(%x : {t}) outs(%x : {t}) {key} = {numbers}
    }}"""
    program = Program(tmp_path, text, [])
    for tool in ("sl-compile", "sl-opt"):
        expect_error("a list of integers", tool, program.source, "-o", program.plan)
