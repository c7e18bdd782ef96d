"""Graphs, dependent launch and profiles, on the simulators."""

import json

import numpy as np
import pytest
from gpu import needs_device, needs_hip
from harness import DOUBLES, ROOT, assert_same, succeed
from test_cases import FOLDER, Case
from test_models import TINY, open_model

pytestmark = needs_device

BOTH_MAKERS = pytest.mark.parametrize("chip", ["sm_90a", pytest.param("gfx906", marks=needs_hip)])


def open_tiny(folder, chip=None, tokens=3):
    program = open_model(folder, TINY, np.load(TINY / "tokens.npy")[:tokens])
    if chip:
        program.compile(f"--target={chip}", "--ptxas=none", "--max-m=4", "--max-context=8")
    return program


def count(program, *flags):
    flags = ("--device=sim", "--counters", *flags)
    text = succeed("sl-run", program.plan, *program.inputs, *flags).stdout
    return json.loads(text.partition("median")[0])


def test_a_token_is_one_graph_of_dependent_launches(tmp_path, monkeypatch):
    program = open_tiny(tmp_path, "sm_90a")
    for kernel in count(program, "--chunk=1"):
        assert kernel["graph_launches"] == 3
        assert kernel["dependent_launches"] == kernel["launches"]
    monkeypatch.setenv("SCALELOOM_GRAPHS", "0")
    monkeypatch.setenv("SCALELOOM_DEPENDENT_LAUNCH", "0")
    for kernel in count(program, "--chunk=1"):
        assert kernel["graph_launches"] == kernel["dependent_launches"] == 0


def test_released_kernels_do_not_start_early(tmp_path):
    program = open_tiny(tmp_path, tokens=2)
    program.plan = sorted(ROOT.glob("test/Released/*/gpu/llama.sm_*.slp"))[0]
    for kernel in count(program, "--chunk=1"):
        assert (kernel["graph_launches"], kernel["dependent_launches"]) == (2, 0)


@BOTH_MAKERS
def test_graphs_change_no_bit(tmp_path, monkeypatch, chip):
    program = open_tiny(tmp_path, chip)
    (replayed,) = program.run("--device=sim", "--chunk=1", "--repeat=2")
    monkeypatch.setenv("SCALELOOM_GRAPHS", "0")
    assert_same(replayed, program.run("--device=sim", "--chunk=1")[0])


def test_cudnn_is_captured_after_its_first_call(tmp_path, monkeypatch):
    case = Case(tmp_path, FOLDER / "swiglu_mlp_scaled_matmul")
    flags = ("--target=sm_100a", "--backend=cudnn", "--ptxas=none")
    case.program.compile(*flags, weights=case.weights)
    assert {kernel["graph_launches"] for kernel in count(case.program, "--repeat=3")} == {2}
    case.check(case.program.run("--device=sim", "--repeat=3"))
    # Its first engine refuses to run.
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{DOUBLES}/driver:{DOUBLES}/cudnn")
    monkeypatch.setenv("FAKE_BAD_RUNS", "1")
    case.check(case.program.run("--device=cuda", "--repeat=3"))


@BOTH_MAKERS
def test_profile(tmp_path, chip):
    program, trace = open_tiny(tmp_path, chip, tokens=2), tmp_path / "trace.json"
    flags = ("--device=sim", "--chunk=1", f"--profile={trace}")
    table = succeed("sl-run", program.plan, *program.inputs, *flags).stdout
    assert "attention" in table and "lm_head" in table
    events = json.loads(trace.read_text())["traceEvents"]
    commands = [event["args"]["command"] for event in events]
    assert commands == 2 * sorted(set(commands))
    assert all(event["dur"] > 0 for event in events)
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)
