"""Inputs with which a fuzzer once made a parser crash, hang or misbehave."""

import pytest
from harness import ROOT, succeed

FINDINGS = sorted((ROOT / "test" / "Fuzz" / "Findings").glob("*/*"))


@pytest.mark.parametrize("path", FINDINGS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_finding(path):
    """sl-fuzz succeeds if the input is taken, or refused with an error."""
    succeed("sl-fuzz", f"--{path.parent.name}", path)
