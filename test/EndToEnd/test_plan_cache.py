"""Plans that are kept between processes."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import scaleloom
from harness import BIN, assert_within
from test_models import TINY

TOKENS, EXPECTED = np.load(TINY / "tokens.npy"), np.load(TINY / "logits.npy")


@pytest.fixture
def plans(tmp_path, monkeypatch):
    monkeypatch.setenv("SCALELOOM_PLAN_CACHE", str(tmp_path / "plans"))
    return tmp_path / "plans"


def check(plan):
    assert_within(plan(TOKENS), EXPECTED, 2e-5 * abs(EXPECTED).max())


def test_second_process_does_not_load_the_compiler(plans, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(BIN.parent / "python"))
    script = (
        "import sys, scaleloom\n"
        "print(scaleloom.compile(sys.argv[1], plan_cache=True)([1, 2]).sum())\n"
        "print('scaleloom._compiler' in sys.modules)"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", script, TINY], text=True).split()
        for _ in range(2)
    )
    assert first[1] == "True" and second == [first[0], "False"]


def test_kept_plan_still_reports_and_saves(plans, tmp_path):
    scaleloom.compile(TINY, plan_cache=True)
    plan = scaleloom.compile(TINY, plan_cache=True)
    check(plan)
    assert plan.report == scaleloom.compile(TINY).report
    plan.save(tmp_path / "saved.slp")
    check(scaleloom.open_plan(tmp_path / "saved.slp"))


def test_changed_option_or_config_compiles_again(plans, tmp_path):
    model = shutil.copytree(TINY, tmp_path / "model")
    check(scaleloom.compile(model, plan_cache=True))
    assert scaleloom.compile(model, max_context=40, plan_cache=True).max_context == 40
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | {"rms_norm_eps": 0.5}))
    changed = scaleloom.compile(model, plan_cache=True)(TOKENS)
    assert np.array_equal(changed, scaleloom.compile(model)(TOKENS))
    assert abs(changed - EXPECTED).max() > 1e-2 and len(list(plans.iterdir())) == 3


def test_remarks_are_repeated(plans):
    for _ in range(2):
        with pytest.warns(UserWarning, match="remark"):
            scaleloom.compile(TINY, kernel="dequantize_then_dot", plan_cache=True)


@pytest.mark.parametrize("kept", [0, 1, 1000])
def test_damaged_entry_is_replaced(plans, kept):
    scaleloom.compile(TINY, plan_cache=True)
    (entry,) = plans.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[:kept])
    check(scaleloom.compile(TINY, plan_cache=True))
    assert entry.read_bytes() == whole


def test_only_old_plans_are_removed(plans):
    plans.mkdir()
    for name in ["notes.plan", *(f"{index:064}.plan" for index in range(70))]:
        (plans / name).touch()
    scaleloom.compile(TINY, plan_cache=True)
    assert len(list(plans.iterdir())) == 65 and (plans / "notes.plan").exists()
    assert sum(path.stat().st_size > 0 for path in plans.iterdir()) == 1


def test_folder_that_cannot_be_written(plans):
    plans.write_text("a file")
    with pytest.warns(UserWarning, match="each run compiles it again"):
        check(scaleloom.compile(TINY, plan_cache=True))


def test_link_to_a_model_that_has_moved(plans, tmp_path):
    link = tmp_path / "current"
    link.symlink_to(shutil.copytree(TINY, tmp_path / "old" / "model"))
    scaleloom.compile(link, plan_cache=True)
    link.unlink()
    link.symlink_to((tmp_path / "old").rename(tmp_path / "new") / "model")
    check(scaleloom.compile(link, plan_cache=True))


def test_kept_plan_is_not_saved_from_a_changed_model(plans, tmp_path):
    model = shutil.copytree(TINY, tmp_path / "model")
    scaleloom.compile(model, plan_cache=True)
    plan = scaleloom.compile(model, plan_cache=True)
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | {"rms_norm_eps": 0.5}))
    with pytest.raises(scaleloom.Error, match="has changed since"):
        plan.save(tmp_path / "saved.slp")


def test_plan_is_not_kept_if_ptxas_fails(plans, tmp_path, monkeypatch):
    (tmp_path / "ptxas").symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    with pytest.warns(UserWarning, match="only PTX"):
        scaleloom.compile(TINY, target="sm_90a", max_m=1, plan_cache=True)
    assert not plans.exists()
