"""ATen's ops against eager mode. They go through export, where nothing can stay with PyTorch."""

import doors
import pytest
import scaleloom
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional as F


def compute_elementwise(x, y, n):
    return (
        *(x + y, torch.sub(x, y, alpha=3), 2 - x, x * 0.1, x / y, x**2, y.abs() ** -0.5, 2**x),
        *(x.exp(), x.expm1(), y.abs().log(), y.abs().log2(), y.abs().log1p(), x.sin(), x.cos()),
        *(
            x.tanh(),
            x.sigmoid(),
            x.erf(),
            x.floor(),
            x.round(),
            x.trunc(),
            x.sign(),
            y.reciprocal(),
        ),
        *(F.silu(x), F.gelu(x), F.gelu(x, approximate="tanh"), F.relu(x), F.leaky_relu(x)),
        *(F.elu(x), F.softplus(x), F.hardswish(x), F.relu6(x), x.clamp(min=y), x.maximum(y)),
        *(x % y, x.fmod(y), x // y, x > y, x <= 0.5, x.isnan(), (x / 0).isinf(), x.bool()),
        *(torch.where(x > 0, x, 1.5), x.masked_fill(n > 0, -torch.inf), x * n, x + y[0]),
    )


def compute_integers(x, y, n):
    m = n.to(torch.int8)
    return (
        *(n // 3, n % -3, n.fmod(3), n / 2, n * 0.5, n**3, -n, n.abs(), n.sign(), n > 0.5, ~n),
        *(n & 6, n | 1, n ^ n[0], n << 2, n >> 1, m.to(torch.uint8) >> 1, m * 100, m + n, m.sum()),
        *((n > 0) + (n > 2), (n > 0) * 3, (n > 0).logical_and(x), (n > 0).sum(1), (x * 9).long()),
        *(n.div(4, rounding_mode="trunc"), n.clamp(-1, 2), n.sqrt().nan_to_num(), n.cumsum(1)),
        *(
            (x * 300).to(torch.float8_e4m3fn).float(),
            x.view(torch.uint8),
            x.view(torch.int64),
            x.to(torch.float8_e8m0fnu).float(),
            (x * 9).to(torch.uint8),
        ),
    )


def move(x, y, n):
    z = x.clone()
    z[1:3, ::2] = 7
    z[0] = y
    z[n > 3] = -1
    return (
        *(z, x.t().reshape(-1), x[1:, -7:-1:2], x[-1], x[:, None].expand(-1, 2, -1), x[3:1]),
        *(torch.cat([x, n, torch.empty(0)], 1), torch.stack([x, x]), *x.chunk(3, 1), x.flip(0)),
        *(F.pad(x, (2, -1, 0, 1), value=3), x.repeat(2, 1, 2), x.roll(2, 1), x.tril(1)),
        *(torch.arange(2, 9, 3), torch.arange(0, 1, 0.1), torch.ones_like(n), torch.eye(3)),
        *(x + torch.tensor([[1.0], [2], [3], [4], [5]]), F.pad(x[None], (2, 2), mode="reflect")),
    )


def index(x, y, n):
    rows, places = n[0, :4] % 5, n.abs()
    return (
        *(F.embedding(places % 5, x), x[rows], x[:, n[0]], x[rows, n[1, :4]], x.gather(1, places)),
        *(x.view(5, 4, 6)[rows, :, n[1, :4] % 6], x.index_select(1, places[0]), F.one_hot(rows, 5)),
        *(x.scatter(1, places[:, :1], 2.0), n.scatter_add(1, places, n)),
        *(n.index_put((rows,), n[0], accumulate=True), x.index_copy(0, rows[:1], y[None])),
    )


def scatter(x, y, n):
    places, z = n.abs(), x.clone()
    z[:, y > 0] = 9
    z.diagonal(2).zero_()
    return (
        *(
            t.scatter_reduce(1, places, t, kind, include_self=keeps)
            for t in (x, n)
            for kind in ("sum", "prod", "mean", "amax", "amin")
            for keeps in (True, False)
        ),
        *(z, x.index_reduce(1, places[0], x, "amax"), x.masked_scatter(y > 0, x * 2)),
        *(x.histc(7, -2, 3), places.float().histc(9, 0, 8), x.diagonal(-1), x.diagonal(30)),
        *(x.view(-1, 4, 6).diagonal(1, 2, 0), x.unfold(0, 2, 1), x.unfold(-1, 5, 3)),
    )


def order(x, y, n):
    """With NaNs, and with ties where PyTorch defines their indices."""
    holed, edges = x.masked_fill(n == 7, torch.nan), y.sort().values
    repeats = F.one_hot(n[0].abs(), 9).sum(0)
    return (
        *(*holed.cummax(1), *n.cummin(0), *x.kthvalue(3), *holed.median(1), n[:2].median()),
        *(torch.bucketize(holed, edges), torch.bucketize(n, edges.round(), right=True)),
        *(torch.searchsorted(n.sort().values, n, side=side) for side in ("left", "right")),
        y[:9].repeat_interleave(repeats, output_size=24),
        *(holed.fmax(y), y.fmin(holed), (x * 0).signbit(), y.copysign(x * 0)),
        *((holed * 1e30).hypot(y * 1e30), (x / 0).hypot(holed), (x * 0).hypot(y * 0)),
        *(x.round(decimals=1), (x * 99).round(decimals=-1)),
    )


def pool(x, y, n):
    images, holed = x.view(-1, 4, 6), n.masked_fill(n == 7, 0).div(n != 7).view(-1, 1, 4, 6)
    return (
        *(F.adaptive_avg_pool2d(images, (3, 4)), F.adaptive_avg_pool1d(x, 31)),
        *F.adaptive_max_pool2d(holed, (3, 4), return_indices=True),
        *F.max_pool2d(holed, 3, 2, 1, (1, 2), ceil_mode=True, return_indices=True),
        *F.max_pool3d(x.view(-1, 2, 3, 4), 2, 1, return_indices=True),
    )


def reduce(x, y, n):
    return (
        *(x.sum(), x.sum(0, keepdim=True), x.mean(-1), x.amax((0, 1)), x.min(), *n.max(1)),
        *(
            n.argmax(),
            n.argmin(0),
            x.var(1),
            x.std(),
            (n > 6).any(1),
            (n > -7).all(),
            x[:, :3].prod(1),
        ),
        *(x.softmax(-1), x.log_softmax(0), x.logsumexp(1), x.cumsum(1), x.float().norm(dim=1)),
        *(F.layer_norm(x, [24], y, y), F.rms_norm(x, [24], y), F.group_norm(x[..., None], 3, y, y)),
    )


def multiply(x, y, n):
    q, k = x.view(1, 4, 5, 6), x[:4].view(1, 2, 8, 6)
    attend, mask = F.scaled_dot_product_attention, n[:, :8] > 0
    return (
        *(x @ y, x @ x.t(), F.linear(x, x, y[:5]), torch.einsum("abcd,abed->abce", q, q)),
        *(torch.addmm(y[:5], x, x.t(), beta=2, alpha=0.5), attend(q, q, q, is_causal=True)),
        attend(q, k, k, mask & (torch.arange(5)[:, None] != 2), enable_gqa=True, scale=0.3),
    )


def make_inputs(dtype):
    return (
        (2 * torch.randn(5, 24)).to(dtype),
        torch.randn(24).to(dtype),
        torch.randint(-8, 8, (5, 24)),
    )


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        *((f, torch.float32) for f in (compute_elementwise, compute_integers, move, index)),
        *((f, dtype) for f in (reduce, multiply) for dtype in (torch.float32, torch.bfloat16)),
        (compute_elementwise, torch.bfloat16),
    ],
)
def test_ops(function, dtype):
    inputs = make_inputs(dtype)
    limits = (
        {"rtol": 1e-5, "atol": 1e-5} if dtype == torch.float32 else {"rtol": 2**-7, "atol": 0.02}
    )
    got = doors.export(function, *inputs)(*inputs)
    torch.testing.assert_close(got, function(*inputs), **limits)


@pytest.mark.filterwarnings("ignore:index_reduce")
@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("function", [scatter, order, pool])
def test_ops_made_of_gathers_and_scatters(function, is_dynamic):
    rows = {0: Dim.AUTO}
    shapes = (rows, None, rows) if is_dynamic else None
    plan = doors.export(function, *make_inputs(torch.float32), shapes=shapes, max_m=8)
    x, y, n = make_inputs(torch.float32)
    inputs = (x[:4], y, n[:4]) if is_dynamic else (x, y, n)
    torch.testing.assert_close(
        plan(*inputs), function(*inputs), rtol=1e-5, atol=1e-5, equal_nan=True
    )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda n: n.masked_scatter(n > 0, n[:2]), "selects more elements than the source has"),
        (lambda n: n.repeat_interleave(n, output_size=3), "do not add up to output_size"),
        (lambda n: n.repeat_interleave(n - 2, output_size=1), "repeats is negative"),
        (lambda n: n.scatter_reduce(0, n, n, "amax"), "out of range"),
    ],
)
def test_what_eager_mode_refuses(function, message):
    n = torch.tensor([1, 2, 4])
    with pytest.raises(IndexError, match=message):
        doors.export(function, n)(n)


def test_narrow_floats_are_rounded_where_pytorch_rounds_them():
    def function(x, y, n):
        return x * 0.1 + y, torch.add(x, y, alpha=4), x * n, F.silu(x) * y, x == 0.1

    inputs = make_inputs(torch.bfloat16)
    inputs[0][0, 0] = 0.1
    got = doors.export(function, *inputs)(*inputs)
    torch.testing.assert_close(got, function(*inputs), rtol=0, atol=0)


def test_values_at_the_edge_of_a_type():
    def function(u, zeros, a, b):
        i = u.to(torch.int8)
        return (
            *(u.clamp(-1, 100), u.clamp(0, 300), i.clamp(min=-200), F.hardtanh(u)),
            *(zeros.digamma(), a.div(b, rounding_mode="trunc"), a.div(7, rounding_mode="trunc")),
            *(torch.linspace(*ends, 50, dtype=torch.int64) for ends in [(4.3, 1), (0, 7)]),
        )

    a, b = (100 * torch.randn(999)).bfloat16(), torch.randn(999).bfloat16()
    inputs = torch.tensor([0, 1, 200, 255], dtype=torch.uint8), torch.tensor([0.0, -0.0]), a, b
    got = doors.export(function, *inputs)(*inputs)
    torch.testing.assert_close(got, function(*inputs), rtol=0, atol=0)


def test_a_dynamic_size_as_the_limit_of_a_clamp():
    x = torch.arange(300).to(torch.uint8)
    plan = doors.export(lambda x: x.clamp(max=x.shape[0]), x[:9], shapes=({0: Dim("n", max=300)},))
    assert torch.equal(plan(x), x)
    assert plan(x[4:9]).tolist() == [4, 5, 5, 5, 5]


def test_floats_that_depend_on_dynamic_sizes():
    def function(x):
        factor = torch.sym_sqrt(x.shape[2]) / x.shape[3]
        resized = F.interpolate(x, (3, 5), mode="bilinear")
        return x * factor, x > factor, x.clamp(max=factor), resized, factor

    shapes = ({2: Dim.AUTO, 3: Dim.AUTO},)
    plan = doors.export(function, torch.ones(1, 2, 4, 6), shapes=shapes, max_m=16)
    x = torch.randn(1, 2, 7, 9)
    torch.testing.assert_close(plan(x), function(x))
    compiled, plans = doors.compile(function, dynamic=True)
    for each in (x, x[..., :5, :8].contiguous()):
        torch.testing.assert_close(compiled(each), function(each))
    assert len(plans) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.norm(p=x.shape[0] / 4),
        lambda x: torch.addmm(x * torch.nan, x, x, beta=(x.shape[0] - 9) / 2),
        lambda x: x.histc(4, 0, x.shape[0] - 9),
    ],
)
def test_a_symbolic_number_that_decides_the_meaning_stays_with_pytorch(function, caplog):
    x = torch.randn(9, 9)
    torch.testing.assert_close(doors.compile(function, dynamic=True)[0](x), function(x))
    assert "that depends on a dynamic size" in caplog.text


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: F.max_pool2d(x, 2, 1, 1, 2, return_indices=True), "all of its results"),
        (lambda x: x.round(decimals=400), "400 decimals"),
    ],
)
def test_settings_that_have_no_defined_result(function, message):
    with pytest.raises(scaleloom.Error, match=message):
        doors.export(function, torch.ones(1, 1, 1, 3))


def test_sizes_that_the_bounds_decide():
    """MPT slices its position bias this way."""

    def function(x, bias):
        rows, columns = (torch.sym_max(0, size - x.shape[0]) for size in bias.shape)
        return x + bias[rows:, columns:]

    bias, shapes = torch.randn(1, 64), ({0: Dim.AUTO, 1: Dim.AUTO}, None)
    plan = doors.export(function, torch.ones(5, 5), bias, shapes=shapes, max_m=16)
    x = torch.randn(9, 9)
    assert torch.equal(plan(x, bias), x + bias[:, -9:])

    # The first plan may take the size for 300, although it never reads `x`.
    compiled, _ = doors.compile(
        lambda x: torch.arange(torch.sym_max(x.shape[0], 300)), dynamic=True
    )
    for length, expected in [(9, 300), (400, 400)]:
        assert torch.equal(compiled(torch.ones(length)), torch.arange(expected))


def test_sorts_and_special_functions():
    def function(x, y, n):
        ordered = (*x.sort(), *n.sort(dim=0, descending=True, stable=True), *x.topk(3))
        return *ordered, x.atan2(y), x.tanh().mul(0.9).erfinv(), x.tan(), x.asinh(), x.cosh()

    inputs = make_inputs(torch.float32)
    inputs[0][1, 2] = torch.nan
    got = doors.export(function, *inputs)(*inputs)
    torch.testing.assert_close(got, function(*inputs), rtol=1e-5, atol=1e-5, equal_nan=True)


def test_convolutional_network():
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU()),
        *(nn.MaxPool2d(3, 2, 1, ceil_mode=True), nn.Conv2d(8, 8, 3, groups=4, dilation=2)),
        nn.ConvTranspose2d(8, 6, 3, stride=2, padding=1, output_padding=1, groups=2),
        *(nn.AvgPool2d(3, 2, 1, ceil_mode=True), nn.Upsample(scale_factor=2)),
        *(nn.AvgPool2d(3, 1, 1, count_include_pad=False), nn.AdaptiveAvgPool2d(2)),
        *(nn.Flatten(2), nn.Conv1d(6, 4, 2), nn.Flatten(), nn.Dropout(), nn.Linear(12, 5)),
    ).eval()
    model[1].running_mean.normal_()
    model[1].running_var.uniform_(0.5, 2)
    x = torch.randn(2, 3, 18, 14)
    doors.assert_near(doors.export(model, x)(x), model(x), 1e-5)


def test_convolutions_of_dynamic_shapes():
    model = nn.Sequential(nn.Conv2d(4, 6, 3, 2, 1, groups=2), nn.Conv2d(6, 5, (1, 2), dilation=2))
    shapes = ({0: Dim("batch", max=4), 3: Dim.DYNAMIC},)
    plan = doors.export(model, torch.ones(2, 4, 9, 12), shapes=shapes, max_m=32)
    x = torch.randn(3, 4, 9, 17)
    doors.assert_near(plan(x), model(x), 1e-5)


def test_cond_and_while_loop():
    def function(x, n):
        y = torch.cond(x.sum() > 0, lambda x: x.cos(), lambda x: x[n] * 2, (x,))
        start = torch.zeros((), dtype=torch.int64), y
        return torch.while_loop(lambda i, y: i < n[0], lambda i, y: (i + 1, y * 2 + x), start)

    x, n = torch.rand(3, 4), torch.tensor([2, 0, 1])
    plan = doors.export(function, x, n)
    for sign in (1, -1):
        y = x.cos() if sign > 0 else -2 * x[n]
        torch.testing.assert_close(plan(sign * x, n), (n[0], 4 * y + 3 * sign * x))
    with pytest.raises(IndexError, match="out of range"):
        plan(-x, n + 1)
