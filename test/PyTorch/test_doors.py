"""What `torch.compile` and `scaleloom.compile` promise around the ops."""

import subprocess
import sys

import doors
import pytest
import scaleloom
import torch
from torch import nn
from torch.export import Dim


def make_mlp():
    return nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 8))


def test_importing_scaleloom_leaves_torch_alone():
    subprocess.run(
        [sys.executable, "-c", "import scaleloom, sys; assert 'torch' not in sys.modules"],
        check=True,
    )


def solve(x):
    return torch.linalg.inv(x @ x.t() + 1).t().exp() + torch.rand(1) * 0


def test_compile_leaves_an_unknown_op_to_pytorch(caplog):
    x = torch.randn(4, 9)
    compiled, plans = doors.compile(solve)
    torch.testing.assert_close(compiled(x), solve(x))
    assert len(plans) == 2
    line = solve.__code__.co_firstlineno + 1
    assert f"test_doors.py:{line}: 'aten.linalg_inv_ex.default' is not supported" in caplog.text


def test_export_names_an_unknown_op_and_its_line():
    class Solver(nn.Module):
        def forward(self, x):
            return torch.linalg.inv(x)

    line = Solver.forward.__code__.co_firstlineno + 1
    with pytest.raises(scaleloom.Error, match=f"test_doors.py:{line}: 'aten.linalg_inv_ex"):
        doors.export(Solver(), torch.randn(4, 4))


def test_sizes_that_depend_on_data_stay_with_pytorch():
    def function(x):
        return (x * 2)[x > 0].sum() + x.exp()

    x = torch.randn(9)
    got = torch.compile(function, backend="scaleloom", fullgraph=True)(x)
    torch.testing.assert_close(got, function(x))


@pytest.mark.parametrize("door", ["compile", "export"])
def test_weights_are_packed_once_and_never_stale(door, monkeypatch):
    model, x = make_mlp(), torch.randn(3, 16)
    shared = torch.randn(8, 32).numpy()
    model[2].weight = nn.Parameter(torch.from_numpy(shared))
    loads, load = [], scaleloom.Plan.load
    monkeypatch.setattr(scaleloom.Plan, "load", lambda *a, **k: loads.append(1) or load(*a, **k))
    run = doors.compile(model)[0] if door == "compile" else doors.export(model, x)
    for _ in range(3):
        torch.testing.assert_close(run(x), model(x))
        model[0].weight.data_ptr()
    assert len(loads) == 1
    for change in (
        lambda: model[0].weight.data[3, 4].add_(1),
        lambda: shared.__setitem__((1, 2), 5),
        lambda: shared.__setitem__([0, 1], shared[[1, 0]]),
        lambda: model[2].bias.mul_(2),
        lambda: setattr(model[0].weight, "data", torch.randn(32, 16)),
        lambda: model.load_state_dict(make_mlp().state_dict()),
        lambda: model.load_state_dict(make_mlp().state_dict()),
    ):
        change()
        torch.testing.assert_close(run(x), model(x))


@pytest.mark.parametrize("option", ["activations", "activation"])
def test_a_wrong_option_is_an_error(option):
    with pytest.raises(Exception, match="'int9'|unknown option 'activation'"):
        doors.compile(make_mlp(), **{option: "int9"})[0](torch.ones(16))


def test_modules_of_one_class_share_a_plan():
    models, x = [make_mlp(), make_mlp()], torch.randn(3, 16)
    compiled, plans = doors.compile(lambda model, x: model(x))
    for model in models * 2:
        torch.testing.assert_close(compiled(model, x), model(x))
    assert len(plans) == 1


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(4, 4))

    def forward(self, x, *, scale):
        self.total += x
        x[0] = 0
        return {"y": x @ self.total * scale, "rows": x.shape[0], "nothing": None}


@pytest.mark.parametrize("door", ["compile", "export", "functional"])
def test_buffers_and_inputs_are_mutated(door):
    model, twin = Counter(), Counter()
    if door == "compile":
        run = doors.compile(model)[0]
    else:
        program = torch.export.export(model, (torch.ones(4, 4),), {"scale": 2})
        run = scaleloom.compile(program if door == "export" else program.run_decompositions())
    for _ in range(3):
        x = torch.randn(4, 4)
        y = x.clone()
        torch.testing.assert_close(run(x, scale=2), twin(y, scale=2))
        torch.testing.assert_close((x, model.total), (y, twin.total))


def test_views_alias_and_strides_are_eager_modes():
    def function(x):
        y = x.t().exp()
        return x[1], y, y[2:]

    x = torch.randn(6, 4)
    got = doors.compile(function)[0](x)
    torch.testing.assert_close(got, function(x), check_stride=True)
    assert got[0].data_ptr() == x[1].data_ptr() and got[2].data_ptr() == got[1][2:].data_ptr()


def test_training_follows_eager_mode():
    model, twin = make_mlp(), make_mlp()
    twin.load_state_dict(model.state_dict())
    x = torch.randn(5, 16)
    for run, module in ((doors.compile(model)[0], model), (twin, twin)):
        optimizer = torch.optim.SGD(module.parameters(), 0.1)
        for _ in range(5):
            with torch.enable_grad():
                run(x).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def test_export_refuses_to_lose_a_gradient():
    x = torch.randn(3, requires_grad=True)
    plan = doors.export(torch.exp, x)
    with torch.enable_grad(), pytest.raises(scaleloom.Error, match="no gradients"):
        plan(x)


def test_an_index_out_of_range_is_an_error():
    compiled = doors.compile(nn.Embedding(7, 4))[0]
    for index in (7, -1):
        with pytest.raises(IndexError, match="out of range"):
            compiled(torch.tensor([2, index]))


def test_compile_grows_its_bounds(caplog):
    model = make_mlp()
    compiled, plans = doors.compile(model, dynamic=True)
    for batch, length in ((2, 5), (3, 7), (4, 2), (5, 900)):
        x = torch.randn(batch, length, 16)
        torch.testing.assert_close(compiled(x), model(x))
    assert len(plans) == 2 and not caplog.text


def test_export_has_several_extents_and_checks_them():
    def function(x, y):
        z = torch.cat([x, y], 1)
        scores = (x @ z.transpose(1, 2)).softmax(-1) + torch.arange(z.shape[1]) / x.shape[1]
        return (scores @ z)[:, -1], z[:, 1:].flatten(0, 1), z.mean(1), z.cumsum(1)

    batch = Dim("b", max=4)
    shapes = ({0: batch, 1: Dim("s", max=20)}, {0: batch, 1: Dim("t", min=2, max=30)})
    plan = doors.export(function, torch.ones(2, 5, 8), torch.ones(2, 3, 8), shapes=shapes)
    for b, s, t in ((1, 1, 2), (4, 20, 30), (3, 7, 7)):
        x, y = torch.randn(b, s, 8), torch.randn(b, t, 8)
        torch.testing.assert_close(plan(x, y), function(x, y), rtol=1e-4, atol=1e-4)
    with pytest.raises(scaleloom.Error, match="is 21, which is past its bound of 20"):
        plan(torch.ones(2, 21, 8), torch.ones(2, 3, 8))
    with pytest.raises(scaleloom.Error, match="dimension 0 of .* is 3, but must be 2"):
        plan(torch.ones(2, 5, 8), torch.ones(3, 3, 8))


def test_export_needs_a_bound_and_the_exported_types(tmp_path):
    model, x = make_mlp(), torch.randn(3, 16)
    with pytest.raises(scaleloom.Error, match="dimension 0 of 'input' has no bound"):
        doors.export(model, x, shapes=({0: Dim.DYNAMIC},))
    plan = doors.export(model, x, shapes=({0: Dim.DYNAMIC},), max_m=9)
    session, x = plan.load(threads=1), torch.randn(9, 16)
    torch.testing.assert_close(session(x), model(x))
    with pytest.raises(scaleloom.Error, match="is torch.float64 of rank 2, but must be"):
        plan(x.double())
    plan.save(tmp_path / "mlp.slp")
    saved = scaleloom.open_plan(tmp_path / "mlp.slp")(*model.state_dict().values(), x)
    torch.testing.assert_close(torch.from_numpy(saved), model(x))


def test_symbolic_integers_of_either_sign(caplog):
    def function(x, n):
        return x[n : n + 2] * n, x[-n:] + 1, x[:n].sum(), x[n] * 2

    compiled, x = doors.compile(function, dynamic=True)[0], torch.randn(20, 3)
    for n in (3, 5, -4, 0):
        torch.testing.assert_close(compiled(x, n), function(x, n))
    assert not caplog.text


def test_export_checks_what_tracing_assumed():
    def function(x):
        return x * 2 if x.shape[0] % 2 == 0 else x * 3

    plan = doors.export(function, torch.ones(4), shapes=({0: Dim.AUTO},), max_m=9)
    assert plan(torch.ones(6)).tolist() == [2] * 6
    with pytest.raises(scaleloom.Error):
        plan(torch.ones(5))


def test_arithmetic_on_sizes_has_64_bits():
    compiled = doors.compile(lambda x: x + x.shape[0] ** 2, dynamic=True)[0]
    assert compiled(torch.zeros(50000, dtype=torch.int64))[0] == 50000**2


def test_a_slice_past_the_end_is_empty():
    compiled = doors.compile(lambda x, n: x[:, n : n + 2] * 2, dynamic=True)[0]
    assert compiled(torch.ones(2, 7), 3).shape == (2, 2)
    assert compiled(torch.ones(2, 2), 5).shape == (2, 0)
