"""Input beyond the stated limits, and a machine that runs out of something."""

import json
import shutil
import signal
import subprocess

import numpy as np
import pytest
import scaleloom
from harness import BIN, Program, assert_same, assert_within, tensor_type
from test_models import TINY


def start(name, *arguments, file_bytes="unlimited"):
    """With 2 GB of memory, and a minute. A write past `file_bytes` fails, as on a full disk."""
    limits = ["prlimit", f"--as={2 << 30}", "--cpu=60", f"--fsize={file_bytes}"]
    command = [*limits, "env", "--ignore-signal=XFSZ", BIN / name, *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def list_files(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def expect_refusal(folder, message, *command, **limits):
    before = list_files(folder)
    process = start(*command, **limits)
    error = process.communicate()[1]
    assert process.returncode == 1 and message in error, error[:2000]
    assert list_files(folder) == before


def negate(shape):
    t = tensor_type(shape, "f32")
    return f"func.func @main(%x: {t}) -> {t} {{ %y = stablehlo.negate %x : {t}\n return %y : {t} }}"


def nest_calls(depth, width):
    t = "tensor<4xf32>"
    text = negate([4]).replace("@main", "private @f0")
    for level in range(1, depth + 1):
        calls = "".join(
            f"%x{i + 1} = call @f{level - 1}(%x{i}) : ({t}) -> {t}\n" for i in range(width)
        )
        name = "@main" if level == depth else f"private @f{level}"
        text = f"func.func {name}(%x0: {t}) -> {t} {{ {calls} return %x{width} : {t} }}\n{text}"
    return text


def join_extents(count):
    """The result's size is the sum of that many names of eight letters."""
    t = "tensor<?xf32>"
    arguments = [f'%x{i}: {t} {{sl.extents = ["extent{i:02}"]}}' for i in range(count)]
    names = ", ".join(f"%x{i}" for i in range(count))
    return f"""func.func @main({", ".join(arguments)}) -> {t} {{
      %y = stablehlo.concatenate {names}, dim = 0 : ({", ".join([t] * count)}) -> {t}
      return %y : {t}
    }}"""


def multiply_groups(count):
    types = ["tensor<3x8xf32>", f"tensor<{count}x2x8xf32>", "tensor<3xi32>"]
    return f"""func.func @main({", ".join(f"%a{i}: {t}" for i, t in enumerate(types))})
        -> tensor<3x2xf32> {{
      %y = sl.ragged_dot %a0, %a1 ids %a2 acc f32 : {", ".join(types)} -> tensor<3x2xf32>
      return %y : tensor<3x2xf32>
    }}"""


BEYOND = {
    "groups": (multiply_groups(4097), "4096 groups"),
    "ranks": ("module attributes {sl.ranks = 1025} {}", "1024"),
    "rank": (negate([1] * 33), "at most 32 dimensions"),
    "dimension": (negate([2**30 + 1]), "the limits are 2^30"),
    "elements": (negate([2**30] * 3), "2^40 elements"),
    "brackets": ("module attributes {a.b = " + "[" * 10**6 + "]" * 10**6 + "} {}", "200"),
    "regions": ("module {" * 10**5 + "}" * 10**5, "200"),
    "call depth": (nest_calls(3000, 1), "256"),
    "ops": (nest_calls(60, 2), "1000000"),
    "recursion": (nest_calls(1, 1).replace("call @f0", "call @main"), "recurs"),
}


@pytest.mark.parametrize("name", BEYOND)
def test_graph_beyond_a_limit(tmp_path, name):
    text, message = BEYOND[name]
    program = Program(tmp_path, text, [])
    expect_refusal(tmp_path, message, "sl-compile", program.source, "-o", program.plan)
    expect_refusal(tmp_path, message, "sl-interpret", program.source, f"--output={program.plan}")
    expect_refusal(tmp_path, message, "sl-opt", program.source, "--sl-pipeline", "-o", program.plan)


def test_graph_at_the_limits(tmp_path):
    x = np.arange(2, dtype=np.float32).reshape([1] * 31 + [2])
    for (y,) in Program(tmp_path, negate(x.shape), [x]).everywhere():
        assert_same(y, -x)
    for (y,) in Program(tmp_path, nest_calls(250, 1), [np.ones(4, np.float32)]).everywhere():
        assert_same(y, -1)
    # The compiler holds no tensor, however large.
    program = Program(tmp_path, negate([2**30, 2**10]), [])
    assert start("sl-compile", program.source, "-o", program.plan).wait() == 0


def test_longest_formula(tmp_path):
    parts = [np.full(1 + index % 3, index, np.float32) for index in range(46)]
    program = Program(tmp_path, join_extents(len(parts)), parts)
    program.compile("--max-m=3")
    assert_same(program.run()[0], np.concatenate(parts))
    command = "sl-compile", program.source, "--max-m=3", "-o", program.plan
    for count, length in [(47, 514), (400, 4697)]:
        program.source.write_text(join_extents(count))
        expect_refusal(tmp_path, f"has {length} characters, and the limit is 512", *command)


def test_largest_extent(tmp_path):
    x = np.arange(2**20, dtype=np.float32)
    program = Program(tmp_path, join_extents(1), [x])
    command = "sl-compile", program.source, "-o", program.plan
    expect_refusal(tmp_path, "1048576", *command, f"--bounds=extent00={2**20 + 1}")
    program.compile(f"--bounds=extent00={2**20}")
    assert_same(program.run()[0], x)


def test_most_groups(tmp_path):
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-9, 9, shape).astype(np.float32) for shape in [(3, 8), (4096, 2, 8)])
    ids = np.int32([4095, 0, 2048])
    for (y,) in Program(tmp_path, multiply_groups(4096), [x, w, ids]).everywhere():
        assert_same(y, np.einsum("mk,mnk->mn", x, w[ids]))


def test_most_sequences(tmp_path):
    tokens, expected = np.load(TINY / "tokens.npy")[:2], np.load(TINY / "logits.npy")[:2]
    session = scaleloom.compile(TINY, max_sequences=4096, max_context=16).load()
    for logits in session.advance(dict.fromkeys(range(4096), tokens)).values():
        assert_within(logits, expected[1], 2e-5 * abs(expected).max())


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        ({}, [f"--max-context={2**24 + 1}"], "16777216"),
        ({}, [f"--max-m={2**20 + 1}"], "1048576"),
        ({}, ["--max-sequences=4097"], "4096"),
        ({}, ["--max-sequences=4096", f"--max-context={2**20}"], "--cache-tokens"),
        ({}, ["--tp=1025"], "1024"),
        (
            {"model_type": "mixtral", "num_local_experts": 1025, "num_experts_per_tok": 2},
            [],
            "1024 experts",
        ),
        ({"num_hidden_layers": 10**9}, [], "num_hidden_layers"),
        ({"head_dim": 2**40}, [], "head_dim"),
        ({"notes": json.loads("[" * 100 + "]" * 100)}, [], "64"),
    ],
)
def test_model_beyond_a_limit(tmp_path, change, flags, message):
    config = shutil.copytree(TINY, tmp_path / "model") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    expect_refusal(tmp_path, message, "sl-compile", config.parent, *flags, "-o", tmp_path / "plan")


def broadcast(size):
    t = tensor_type([size], "f32")
    return f"""func.func @main(%x: tensor<f32>) -> {t} {{
      %y = stablehlo.broadcast_in_dim %x, dims = [] : (tensor<f32>) -> {t}
      return %y : {t}
    }}"""


def test_failed_allocation(tmp_path):
    program = Program(tmp_path, broadcast(2**30), [np.float32(1)])
    program.compile()
    files = *program.inputs, f"--output={tmp_path}/y.npy"
    expect_refusal(tmp_path, "memory", "sl-run", program.plan, *files)
    expect_refusal(tmp_path, "memory", "sl-interpret", program.source, *files)


def test_full_disk(tmp_path):
    program = Program(tmp_path, broadcast(10**6), [np.float32(1)])
    program.compile()
    old, new = tmp_path / "old", tmp_path / "new"
    old.write_text("what was there")
    for command in (
        ("sl-compile", TINY, "--emit=mlir", "-o", old),
        ("sl-opt", TINY.parents[1] / "cases/llama_layer_scaled_dot/pretty.mlir", "-o", old),
        ("sl-interpret", program.source, *program.inputs, f"--output={old}"),
        ("sl-weights", "pack", TINY, "--target=host", "-o", new),
    ):
        expect_refusal(tmp_path, "File too large", *command, file_bytes=2000)
    flags = *program.inputs, f"--output={old}"
    expect_refusal(tmp_path, "File too large", "sl-run", program.plan, *flags, file_bytes=10**5)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_interrupt(tmp_path, number):
    """The signal comes while the output is open. It is then the old file, or the whole new one."""
    program = Program(tmp_path, broadcast(5 * 10**7), [np.float32(1)])
    program.compile()
    folder = tmp_path / "out"
    folder.mkdir()
    (folder / "y.npy").write_text("what was there")
    process = start("sl-run", program.plan, *program.inputs, f"--output={folder}/y.npy")
    listing = ["ls", "-l", f"/proc/{process.pid}/fd"]
    while process.poll() is None:
        if str(folder) in subprocess.run(listing, capture_output=True, text=True).stdout:
            process.send_signal(number)
    (path,) = folder.iterdir()
    assert path.stat().st_size > 2 * 10**8 or path.read_text() == "what was there"
