"""AMD's simulator finds races between the workgroups that share a sum."""

import re

import pytest
from attention import Attention
from gpu import DEVICE, needs_hip, run
from harness import succeed

pytestmark = [needs_hip, pytest.mark.skipif(DEVICE != "sim", reason="unsupported: not simulated")]


@pytest.mark.parametrize(
    ("weaker", "complaint"),
    [
        ('"agent") acquire', "did not release"),
        ('"agent") release', "did not acquire"),
        ('"workgroup") acq_rel', "did not release"),
    ],
)
def test_weakened_arrival(tmp_path, weaker, complaint):
    case = Attention(2, 1, 16, "f16")
    program = case.open(tmp_path, case.make_inputs(301))
    program.compile("--target=gfx906", "--max-m=100")
    original = re.search(rb"; ModuleID[^\0]*", program.plan.read_bytes())[0].decode()
    source = tmp_path / "code.ll"
    source.write_text(original.replace('"agent") acq_rel', weaker))
    succeed("sl-replace-source", program.plan, source)
    with pytest.raises(AssertionError, match=f"races with another workgroup.*{complaint}"):
        run(program)
