"""Reshapes, slices, joins, pads, gathers and convolutions of scaled values, against NumPy."""

import dataclasses
import math

import numpy as np
import pytest
from checkpoints import probe
from harness import (
    Program,
    assert_same,
    assert_within,
    expect_error,
    parameters,
    tensor_type,
    type_of,
)
from operands import ALL, FORMATS, Operand

pytestmark = pytest.mark.runtime

NAMES = ["nvfp4", "mxfp8", "q4_0", "q4_1", "int8_channel", "fp8_tiles"]
each_format = pytest.mark.parametrize("name", NAMES)
each_layout = pytest.mark.parametrize("layout", ["row_major", "swizzled_128x4"])


def build(folder, operands, body, result, extras=()):
    """`body` reads %w0, %w1.. and gives %y."""
    inputs, lines = [], []
    for index, operand in enumerate(operands):
        lines.append(operand.assemble(f"%w{index}", len(inputs))[0])
        inputs += operand.parts
    body = body.replace("%extra", f"%a{len(inputs)}")
    text = "\n".join(
        [
            f"func.func @main({parameters([*inputs, *extras])}) -> {result} {{",
            *lines,
            body,
            f"return %y : {result} }}",
        ]
    )
    return Program(folder, text, [*inputs, *extras]), range(len(inputs))


def check(folder, operands, op, result, expected, extras=()):
    """`op` gives %r. A dot with the identity shows it, and nothing may move per call."""
    *batch, rows, k = expected.shape
    eye = np.broadcast_to(np.eye(k, dtype=np.float32), (*batch, k, k))
    y = tensor_type((*batch, k, rows), "f32")
    first = sum(len(operand.parts) for operand in operands)
    body = (
        f"{op}\n%y = sl.dot %a{first + len(extras)}, %r acc f32 : {type_of(eye)}, {result} -> {y}"
    )
    program, _ = build(folder, operands, body, y, [*extras, eye])
    expected = expected.swapaxes(-1, -2)
    for (got,) in program.everywhere("--require-no-relayout", weights=range(first + len(extras))):
        assert_within(got, expected, 2**-22 * abs(expected).max())
    assert_within(
        program.interpret_routed("target=sm_100a")[0], expected, 2**-22 * abs(expected).max()
    )


def make(name, shape, layout, seed=0):
    return Operand.random(np.random.default_rng(seed), FORMATS[name], shape, layout != "row_major")


@each_format
@each_layout
@pytest.mark.parametrize(
    "shapes", [[(144,), (2, 72)], [(2, 1, 40), (80,)], [(24,), (1, 1, 24)]], ids=str
)
def test_reshape(tmp_path, name, layout, shapes):
    w = make(name, (*shapes[0], 64), layout)
    result = w.format.type((*shapes[1], 64), layout)
    check(
        tmp_path,
        [w],
        f"%r = sl.reshape %w0 : {w.type} -> {result}",
        result,
        w.values.reshape(*shapes[1], 64),
    )


@each_format
@each_layout
def test_slice(tmp_path, name, layout):
    w = make(name, (3, 150, 192), layout)
    result = w.format.type((2, 134, 64), layout)
    check(
        tmp_path,
        [w],
        f"%r = sl.slice %w0 [1, 16, 64] : {w.type} -> {result}",
        result,
        w.values[1:, 16:, 64:128],
    )


@each_format
@each_layout
@pytest.mark.parametrize("axis", range(3))
def test_concat_keeps_each_global(tmp_path, name, layout, axis):
    shape = [2, 16, 64]
    a = make(name, shape, layout, 1)
    shape[axis] *= 2
    b = make(name, shape, "row_major", 2)
    levels = [
        (t, r, 64 if c == ALL else c) if axis == 2 else (t, 1 if r == ALL else r, c)
        for t, r, c in a.format.levels
    ]
    expected = np.concatenate([a.values, b.values], axis)
    result = dataclasses.replace(a.format, levels=tuple(levels)).type(expected.shape, layout)
    check(
        tmp_path,
        [a, b],
        f"%r = sl.concat %w0, %w1 axis = {axis} : {a.type}, {b.type} -> {result}",
        result,
        expected,
    )


@each_format
@each_layout
def test_pad(tmp_path, name, layout):
    w = make(name, (13, 64), layout)
    result = w.format.type((13, 192), layout)
    check(
        tmp_path,
        [w],
        f"%r = sl.pad %w0 : {w.type} -> {result}",
        result,
        np.pad(w.values, ((0, 0), (0, 128))),
    )


@pytest.mark.parametrize("name", [*NAMES, "q6_k"])
@each_layout
@pytest.mark.parametrize("fixed", [False, True])
def test_gather(tmp_path, name, layout, fixed):
    w, indices = make(name, (140, 256), layout), np.int32([[139, 0, 17], [17, 128, 3]])
    levels = tuple((t, r if (r, c) == (ALL, ALL) else 1, c) for t, r, c in w.format.levels)
    rows, y = (
        dataclasses.replace(w.format, levels=levels).type((2, 3, 256), layout),
        "tensor<2x3x256xf32>",
    )
    body = f"""%r = sl.gather %w0[%extra] : {w.type}, tensor<2x3xi32> -> {rows}
      %y = sl.dequantize %r : {rows} -> {y}"""
    program, weights = build(tmp_path, [w], body, y, [indices])
    for (got,) in program.everywhere(weights=weights if fixed else ()):
        assert_same(got, w.values[indices].astype(np.float32))
    program.set_inputs([*w.parts, indices + 1])
    expect_error(
        "the row 140 is outside the table", "sl-run", program.plan, *program.inputs, "--repeat=1"
    )


def test_splitting_swizzled_scales(tmp_path):
    w = probe(256, 8)
    w.swizzled = True
    half, quarter = (
        w.format.type((256, 64), "swizzled_128x4"),
        w.format.type((64, 64), "swizzled_128x4"),
    )
    ones, y = np.ones((1, 64), np.float32), "tensor<1x256xf32>"
    for side, sums in enumerate([(92, 116), (116, 60)]):
        body = f"""%h:2 = sl.split %w0 axis = 1 : {w.type} -> {half}, {half}
          %q:4 = sl.split %h#{side} axis = 0 : {half} -> {", ".join([quarter] * 4)}
          %r = sl.concat %q#0, %q#1, %q#2, %q#3 axis = 0 : {", ".join([quarter] * 4)} -> !joined
          %y = sl.dot %extra, %r acc f32 : tensor<1x64xf32>, !joined -> {y}"""
        joined = dataclasses.replace(w.format, levels=(w.format.levels[0], ("f32", 1, ALL)))
        program, _ = build(
            tmp_path, [w], body.replace("!joined", joined.type((256, 64))), y, [ones]
        )
        for (got,) in program.everywhere():
            assert (got[0, 0], got[0, 128]) == sums
            assert side == 1 or got[0, 64] == 108


@pytest.mark.parametrize(
    ("rows", "size", "order", "sums"),
    [
        # GGUF's order of a head's rows moves the scales too.
        (4, 1, [0, 2, 1, 3], [92, 120, 60, 116]),
        # The boundary of gate and up is at row 32, whatever each is padded to.
        (64, 32, [1, 0], [120, 92]),
    ],
)
def test_reordering_swizzled_rows(tmp_path, rows, size, order, sums):
    w = probe(rows, 4)
    w.swizzled = True
    parts = ", ".join([w.format.type((size, 64), "swizzled_128x4")] * len(order))
    joined = dataclasses.replace(w.format, levels=(w.format.levels[0], ("f32", 1, ALL)))
    joined, y = joined.type((rows, 64)), f"tensor<1x{rows}xf32>"
    body = f"""%p:{len(order)} = sl.split %w0 axis = 0 : {w.type} -> {parts}
      %r = sl.concat {", ".join(f"%p#{i}" for i in order)} axis = 0 : {parts} -> {joined}
      %y = sl.dot %extra, %r acc f32 : tensor<1x64xf32>, {joined} -> {y}"""
    program, _ = build(tmp_path, [w], body, y, [np.ones((1, 64), np.float32)])
    for (got,) in program.everywhere():
        assert list(got[0, ::size]) == sums


def convolve(x, w, window, stride, dilation, pad, groups):
    """Channels last."""
    x = np.pad(x, [(0, 0), *[pad] * len(window), (0, 0)])
    spans = [(size - 1) * dilation + 1 for size in window]
    views = np.lib.stride_tricks.sliding_window_view(x, spans, range(1, 1 + len(window)))
    views = views[
        (
            ...,
            *[slice(None, None, stride)] * len(window),
            slice(None),
            *[slice(None, None, dilation)] * len(window),
        )
    ]
    views = views.reshape(*views.shape[: 1 + len(window)], groups, -1, math.prod(window))
    y = np.einsum(
        "...gct,gotc->...go", views, w.reshape(groups, -1, math.prod(window), views.shape[-2])
    )
    return y.reshape(*y.shape[:-2], -1)


@pytest.mark.parametrize("name", ["nvfp4", "q4_0"])
@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize(
    ("window", "stride", "dilation", "pad", "groups"),
    [
        ([3], 1, 1, (1, 1), 1),
        ([2], 2, 3, (0, 2), 2),
        ([3, 2], 2, 1, (1, 0), 1),
        ([2, 2], 1, 2, (1, 1), 3),
    ],
    ids=str,
)
def test_convolution(tmp_path, name, first, window, stride, dilation, pad, groups):
    x = np.random.default_rng(0).standard_normal((2, *[7] * len(window), 32 * groups), np.float32)
    w = make(name, (6, 32 * math.prod(window)), "swizzled_128x4")
    values = w.values.reshape(6, 32, -1).swapaxes(1, 2) if first else w.values
    expected = convolve(x, values, window, stride, dilation, pad, groups)
    bound = 2**-20 * convolve(abs(x), abs(values), window, stride, dilation, pad, groups)
    if first:
        x, expected, bound = (np.moveaxis(array, -1, 1) for array in (x, expected, bound))
    y, rank = tensor_type(expected.shape, "f32"), len(window)
    body = f"""%y = sl.conv %extra, %w0 window {window} strides {[stride] * rank}
      dilations {[dilation] * rank} padding {[pad[0]] * rank} {[pad[1]] * rank}
      {{groups = {groups}{", channels_first" * first}}} : {type_of(x)}, {w.type} -> {y}"""
    program, weights = build(tmp_path, [w], body, y, [x])
    for (got,) in program.everywhere("--require-no-relayout", weights=weights):
        assert_within(got, expected, bound)
    assert program.compile()["dots"] == [{"backend": "cpu", "kernel": "fma", "fallback": False}]
