"""The tuner, on the simulator: its times mean nothing, but all else is as on a GPU."""

import json

import numpy as np
import pytest
import scaleloom
from gpu import multiply, needs_device
from harness import Program, assert_within, expect_error, succeed
from operands import FORMATS, Operand
from scaleloom import _tuner
from test_models import TINY

pytestmark = [needs_device, pytest.mark.filterwarnings("ignore:.*simulator")]

DOT = {"activations": "bf16", "weights": "nvfp4", "m": 4, "n": 48, "k": 1024}
SOURCE = """!w = !sl.scaled<48x1024, #sl.format<nvfp4>, scales = #sl.layout<row_major>>
func.func @main(%x: tensor<?x1024xbf16>, %c: tensor<48x1024xf4E2M1FN> {sl.weight},
                %s: tensor<48x64xf8E4M3FN> {sl.weight}, %g: tensor<f32> {sl.weight})
    -> tensor<?x48xf32> attributes {sl.max_m = 20} {
  %w = sl.assemble %c, %s, %g : tensor<48x1024xf4E2M1FN>, tensor<48x64xf8E4M3FN>, tensor<f32> -> !w
  %y = sl.dot %x, %w acc f32 : tensor<?x1024xbf16>, !w -> tensor<?x48xf32>
  return %y : tensor<?x48xf32>
}"""


def make_program(folder, rows):
    rng = np.random.default_rng(rows)
    x = Operand.random(rng, FORMATS["bf16"], (rows, 1024))
    w = Operand.random(rng, FORMATS["nvfp4"], (48, 1024))
    return Program(folder, SOURCE, [*x.parts, *w.parts]), multiply(x, w)


def test_the_command_end_to_end(tmp_path):
    (program, expected), file = make_program(tmp_path, 3), tmp_path / "tuning.json"
    other = {**DOT, "chip": "gfx906", "kernel": "dl_fma"}
    old = {**DOT, "chip": "sm_90a", "kernel": "retired"}
    file.write_text(json.dumps({"scaleloom_tuning": 1, "entries": [other, old]}))
    flags = ("--target=sm_90a", "--device=sim", "--rows=3", "--rounds=1", "--variants=4")
    result = succeed("scaleloom", "tune", program.source, "-o", file, *flags)
    assert "the simulator's times mean nothing" in result.stderr
    assert "bf16 x nvfp4, m = 4, n = 48, k = 1024" in result.stdout
    assert result.stdout.count(" us, ") >= 3 and "dequantize_matmul" in result.stdout
    kept, *winners = json.loads(file.read_text())["entries"]
    assert kept["chip"] == "gfx906" and "retired" not in file.read_text()
    assert all(w["us"] <= 0.97 * w["default_us"] and w["simulated"] for w in winners)

    flags = ("--target=sm_90a", "--ptxas=none", f"--tuning={file}")
    warnings = succeed("sl-compile", program.source, "-o", program.plan, *flags).stderr
    assert "stale" not in warnings
    assert_within(program.run("--device=sim")[0], *expected)
    expect_error("would overwrite an input", "sl-compile", program.source, "-o", file, *flags)


def test_python_compiles_a_branch_for_the_winner(tmp_path, monkeypatch):
    (program, _), file = make_program(tmp_path, 1), tmp_path / "tuning.json"
    default, *others = _tuner.list_trials(DOT, "sm_90a", 8)
    trial = [t for t in others if t.kernel == default.kernel or not default.tile][-1]

    def race(trials, device, rounds):
        return [{"status": "ok", "us": 5 if some == trial else 10} for some in trials]

    monkeypatch.setattr(_tuner, "_race", race)
    (winner,) = scaleloom.tune(SOURCE, file, device="sim:sm_90a", rows=[4])
    assert (winner["kernel"], winner["default"]) == (trial.kernel, default.name)
    with pytest.warns(UserWarning, match="timed on the simulator"):
        plan = scaleloom.compile(SOURCE, device="sim:sm_90a", tuning=file)
    launch = [some for some in plan.report["launches"] if some.get("extents") == [3, 4]][-1]
    assert launch["kernel"] == trial.kernel and trial.tile in ([], launch["tile"])
    plan.save(program.plan)
    for rows in (2, 3, 5):
        program, expected = make_program(tmp_path, rows)
        assert_within(program.run("--device=sim")[0], *expected)


@pytest.mark.parametrize("rows", ["?", "20"])
def test_a_tile_and_its_splits_reach_the_launch(tmp_path, rows):
    source, file = SOURCE.replace("?", rows), tmp_path / "tuning.json"
    dot = {**DOT, "activations": "nvfp4", "m": 20}
    trials = _tuner.list_trials(dot, "sm_120a")
    trial = [t for t in trials if t.kernel == "warp_mma_dot" and t.splits > 1][-1]
    choice = {"kernel": trial.kernel, "tile": trial.tile, "splits": trial.splits}
    _tuner._write_entries(file, [{**dot, "m": 32, "chip": "sm_120a", **choice}])
    options = {"device": "sim:sm_120a", "activations": "nvfp4"}
    tuned = scaleloom.compile(source, tuning=file, **options)
    launch = [some for some in tuned.report["launches"] if some["kernel"] == trial.kernel][-1]
    tiles = -(-20 // trial.tile[0]) * -(-48 // trial.tile[1])
    assert (launch["tile"], launch["grid"]) == (trial.tile, tiles * trial.splits)

    rng = np.random.default_rng(0)
    x = Operand.random(rng, FORMATS["bf16"], (20, 1024))
    w = Operand.random(rng, FORMATS["nvfp4"], (48, 1024))
    expected = scaleloom.compile(source, **options)(*x.parts, *w.parts)
    assert_within(tuned(*x.parts, *w.parts), expected, 1e-4 * abs(expected).max())


def test_siblings_are_tuned_only_where_they_run_alone():
    plan = scaleloom.compile(TINY, target="sm_90a", max_m=20)
    shapes = {1: [], 20: []}
    for problem in _tuner._list_problems(plan, [1, 20]):
        shapes[problem["m"]].append((problem["n"], problem["k"]))
    assert shapes[20] == [(128, 128), (64, 128), (352, 128), (128, 352), (256, 128)]
    assert shapes[1] == [(128, 128), *shapes[20][2:]]


def test_a_winner_needs_three_percent_and_the_right_result():
    trials = [_tuner.Trial(name, [], 0, name == "a", None, "", "") for name in "abcdd"]
    results = [{"status": "ok", "us": us} for us in (100, 97.5, 1, 97, 96)]
    results[2] = {"status": "wrong"}
    assert [(w["kernel"], w["us"]) for w in _tuner.choose_winners(trials, results)] == [("d", 96)]


def test_a_race_finds_a_wrong_plan(tmp_path):
    default = _tuner.list_trials({**DOT, "k": 64}, "sm_90a", rounds_result=True)[0]
    doubling = "%twice = arith.addf %sum, %sum : f32\n%rounded = arith.truncf %twice"
    sources = [default.source.replace("%rounded = arith.truncf %sum", doubling), SOURCE]
    paths = [str(tmp_path / f"{index}.slp") for index in range(3)]
    for source, path in zip([default.source, *sources], paths, strict=True):
        scaleloom.compile(source, target="sm_90a").save(path)
    race = json.loads(scaleloom.open_device("sim:sm_90a")._handle.race(paths, 1))
    assert [entrant["status"] for entrant in race["entrants"]] == ["ok", "wrong", "unsupported"]
    assert race["entrants"][0]["copies"] == 2


def test_what_cannot_be_tuned(tmp_path):
    file = tmp_path / "notes.txt"
    file.write_text("mine")
    for source, path, options, message in [
        (SOURCE, file, {}, "is no tuning file of this release, and is left as it is"),
        (SOURCE, tmp_path / "a", {"device": "cpu"}, "only a GPU's kernels"),
        (SOURCE, tmp_path / "a", {"target": "sm_100a"}, "but the simulator is sm_90a"),
        (SOURCE.replace("{sl.weight}", ""), tmp_path / "a", {}, "there is no dot to tune"),
    ]:
        with pytest.raises(scaleloom.Error, match=message):
            scaleloom.tune(source, path, **{"device": "sim:sm_90a", **options})
    assert file.read_text() == "mine" and not (tmp_path / "a").exists()
