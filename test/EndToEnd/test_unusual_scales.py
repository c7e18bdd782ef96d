"""Offsets that are rounded with each weight, and blocks that run down the rows."""

import numpy as np
import pytest
from gpu import FAMILIES, needs_device, needs_hip
from harness import F32, TYPES
from operands import ALL, FORMATS, Format, Operand
from test_kernels import check_dot
from test_narrow_formats import check_on_gpu

GROUPS, ROWS = ("bf16", 1, 32), ("f16", 1, ALL)
UNUSUAL = {
    "zero_points_to_bf16": Format(
        "si8", (GROUPS, ("si8", 1, 32), GROUPS), rounding="bf16", offsets=2
    ),
    "offset_to_f16": Format(
        "ui4", (ROWS, ("f32", ALL, ALL), ("f16", 1, 16)), rounding="f16", offsets=1
    ),
    "down_the_rows": Format("f4E2M1FN", (("f8E4M3FN", 16, 1), ("f32", ALL, ALL))),
    "down_the_rows_to_bf16": Format("si8", (("bf16", ALL, 1),), rounding="bf16"),
}
CASES = list(enumerate(UNUSUAL))


class RoundedOperand(Operand):
    def get_terms(self):
        if not (self.format.rounding and self.format.offsets):
            return super().get_terms()
        shape, first = self.codes.shape, len(self.scales) - self.format.offsets
        products = [self.codes.astype(F32), F32(1)]
        for index, scale in enumerate(map(np.atleast_2d, self.scales)):
            whole = np.repeat(scale.astype(F32), shape[1] // scale.shape[1], 1)
            products[index >= first] = products[index >= first] * whole
        return sum(products).astype(TYPES[self.format.rounding]).astype(np.float64), 0


def make_operands(name, m, is_left=False):
    rng = np.random.default_rng([m, *name.encode()])
    formats = [FORMATS["bf16" if m % 2 else "f32"], UNUSUAL[name]][:: -1 if is_left else 1]
    return [
        RoundedOperand.random(rng, f, (rows, 352)) for f, rows in zip(formats, (m, 37), strict=True)
    ]


@pytest.mark.runtime
@pytest.mark.parametrize(("m", "is_left"), [(1, False), (6, False), (3, True)])
@pytest.mark.parametrize("name", UNUSUAL)
def test_cpu_kernels(tmp_path, name, m, is_left):
    report = check_dot(tmp_path, *make_operands(name, m, is_left))
    assert not report["dots"][0]["fallback"]


@needs_device
@pytest.mark.cuda
@pytest.mark.parametrize(("m", "is_left"), [(2, False), (21, False), (5, True)])
@pytest.mark.parametrize(("seed", "name"), CASES, ids=str)
def test_nvidia_kernels(tmp_path, seed, name, m, is_left):
    check_on_gpu(tmp_path, FAMILIES[seed % len(FAMILIES)], *make_operands(name, m, is_left))


@needs_hip
@pytest.mark.hip
@pytest.mark.parametrize("m", [2, 21])
@pytest.mark.parametrize("name", UNUSUAL)
def test_amd_kernels(tmp_path, name, m):
    check_on_gpu(tmp_path, "gfx906", *make_operands(name, m))
