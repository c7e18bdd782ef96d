"""The drawings of layouts and of graphs."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from harness import ROOT, expect_error, succeed
from operands import swizzle

LAYER = ROOT / "examples" / "swizzle_elision" / "layer.mlir"
GRAPHS = [
    ROOT / "test/EndToEnd/loops/scan_layers/pretty.mlir",
    ROOT / "test/EndToEnd/models/families/mixtral",
]


def read_cells(*flags):
    """The number in each coloured cell, in the order of rows; and those that are marked."""
    shapes = list(ElementTree.fromstring(succeed("sl-weights", "layout", *flags).stdout))
    cells = [
        pair for pair in zip(shapes, shapes[1:], strict=False) if "hsl" in pair[0].get("fill", "")
    ]
    marked = [int(text.text) for rectangle, text in cells if rectangle.get("stroke")]
    return np.array([int(text.text) for _, text in cells]), marked


def test_swizzled_scales():
    flags = "--format=mxfp8", "--shape=256,256", "--layout=swizzled_128x4", "--element=165,200"
    offsets, marked = read_cells(*flags, "--svg")
    scales = np.arange(256 * 8).reshape(256, 8)
    assert np.array_equal(swizzle(scales, 0).ravel()[offsets], scales.ravel())
    assert marked == [offsets[165 * 8 + 6]]


def test_codes_of_a_batch_and_of_records():
    offsets, _ = read_cells("--format=q4_0", "--shape=2,3,32", "--element=1,0,0", "--svg=code")
    assert np.array_equal(offsets.reshape(3, 8), 48 + 16 * np.arange(3)[:, None] + np.arange(8))
    offsets, _ = read_cells("--layout=repeat r/2 { codes f32 [c, r] }", "--shape=2,3", "--svg")
    assert offsets.tolist() == [0, 8, 16, 4, 12, 20]


def test_unknown_field():
    flags = "--format=q4_0", "--shape=4,32", "--svg=bias"
    expect_error("no field 'bias'; it has code, scale", "sl-weights", "layout", *flags)


@pytest.mark.parametrize(
    ("flags", "per_call", "at_load"),
    [
        (["--target=sm_100a", "--keep-relayouts"], 3, 0),
        (["--target=sm_100a"], 0, 0),
        (["--target=x86-64", "--weight-args=1,2"], 0, 1),
    ],
)
def test_relayouts_are_marked(flags, per_call, at_load):
    graph = succeed("sl-compile", LAYER, *flags, "--emit=dot", "-o", "-").stdout
    assert (graph.count("on each call"), graph.count("at load")) == (per_call, at_load)


@pytest.mark.parametrize("source", [LAYER, *GRAPHS], ids=lambda path: path.parent.name)
def test_every_node_leads_to_a_result(source):
    graph = succeed("sl-compile", source, "--emit=dot", "-o", "-").stdout
    labels, edges = (
        dict(re.findall(r'(n\d+) \[label="(\S+)', graph)),
        re.findall(r"(n\d+) -> ", graph),
    )
    assert {node for node, label in labels.items() if label != "result"} == set(edges)
    if shutil.which("dot"):
        subprocess.run(["dot", "-Tsvg"], input=graph, text=True, check=True, capture_output=True)
