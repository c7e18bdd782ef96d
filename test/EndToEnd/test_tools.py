"""The command lines: their flags, and one clear error for each kind of bad input."""

import io
import re
import subprocess

import numpy as np
import pytest
from harness import ROOT, RUNTIME_BIN, Program, assert_same, expect_error, succeed, tool

CASE = ROOT / "test" / "EndToEnd" / "cases" / "dequant_repeat_dot_global_scale"
TINY = ROOT / "test" / "EndToEnd" / "models" / "llama_modelopt_nvfp4"
TEXT = (CASE / "pretty.mlir").read_text()
INPUTS = [np.load(CASE / f"in{index}.npy") for index in range(4)]


@pytest.fixture
def program(tmp_path):
    program = Program(tmp_path, TEXT, INPUTS)
    program.compile(weights=(1, 2, 3))
    return program


def expect_refusal(program, message, name="sl-run", inputs=None):
    output = program.folder / "kept.npy"
    output.write_text("what was there")
    before = set(program.folder.iterdir())
    source = program.plan if name == "sl-run" else program.source
    expect_error(message, name, source, *(inputs or program.inputs), f"--output={output}")
    assert output.read_text() == "what was there"
    assert set(program.folder.iterdir()) == before


def npy(array, **options):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, **options)
    return file.getvalue()


@pytest.mark.runtime
@pytest.mark.parametrize("name", ["sl-run", "sl-interpret"])
@pytest.mark.parametrize(
    ("index", "content", "message"),
    [
        (0, npy(INPUTS[0].T), "has shape [128, 4], but must have shape [4, 128]"),
        (0, npy(INPUTS[0].astype("f8")), "has element type float64, but must hold float32"),
        (0, npy(INPUTS[0].view("i4")), "has element type int32"),
        (1, npy(INPUTS[1].astype("f4")), "must hold uint8 codes of f4E2M1FN"),
        (1, npy(INPUTS[1] | 0x20), "no f4E2M1FN code; store one code per element"),
        (0, npy(np.zeros(3, "i4, f4")), "structured element type"),
        (0, npy(INPUTS[0])[:-1], "is truncated"),
        (0, npy(INPUTS[0])[:40], "is truncated"),
        (0, npy(INPUTS[0]) + b"x", "is too long"),
        (0, npy(INPUTS[0]).replace(b"shape", b"shame"), "damaged .npy header"),
        (0, b"", "is empty"),
        (0, b"1.0, 2.0\n", "is not an .npy file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_npy(program, name, index, content, message):
    (program.folder / f"in{index}.npy").write_bytes(content)
    expect_refusal(program, message, name)


@pytest.mark.runtime
@pytest.mark.parametrize("name", ["sl-run", "sl-interpret"])
def test_missing_input(program, name):
    expect_refusal(program, "takes 4 arguments, but 3 were given", name, program.inputs[:3])
    (program.folder / "in2.npy").unlink()
    expect_refusal(program, "in2.npy': No such file", name)


@pytest.mark.runtime
@pytest.mark.parametrize(
    "content",
    [
        npy(np.asfortranarray(INPUTS[0])),
        npy(INPUTS[0].astype(">f4")),
        npy(INPUTS[0], version=(3, 0)),
    ],
    ids=["fortran", "big-endian", "version 3"],
)
def test_npy_as_numpy_may_save_it(program, content):
    (expected,) = program.run()
    (program.folder / "in0.npy").write_bytes(content)
    assert_same(program.run()[0], expected)


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda plan: b"", "is empty"),
        (lambda plan: plan[:20], "is truncated"),
        (lambda plan: plan[:-1], "is truncated"),
        (lambda plan: plan + b"\0", "is damaged"),
        (lambda plan: plan[:500] + bytes([plan[500] ^ 1]) + plan[501:], "checksum does not match"),
        (lambda plan: plan[:8] + b"\x63" + plan[9:], "format version 99, newer than"),
        (lambda plan: TEXT.encode(), "not a Scaleloom plan"),
    ],
)
def test_bad_plan(program, damage, message):
    program.plan.write_bytes(damage(program.plan.read_bytes()))
    expect_refusal(program, message)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a function named @main"),
        (TEXT[: len(TEXT) // 2], "in.mlir:"),
        (
            TEXT.replace("stablehlo.multiply %5", "stablehlo.cholesky %5"),
            ":10:10: error: 'stablehlo.cholesky' op is not",
        ),
        (TEXT.replace("[1] x [1]", "[1] x [7]"), "names dimension 7"),
        ("module attributes {a = " + "[" * 100000, "nests brackets"),
        ("ML\xefR\0", "is not UTF-8 text"),
    ],
    ids=["empty", "truncated", "unknown op", "bad attribute", "deep", "binary"],
)
def test_malformed_ir(program, text, message):
    program.source.write_text(text)
    before = program.plan.read_bytes()
    expect_error(message, "sl-compile", program.source, "-o", program.plan)
    assert program.plan.read_bytes() == before
    expect_refusal(program, message, "sl-interpret")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--target=z80", "unknown target 'z80'; the targets are host, "),
        ("--backend=cudnn", "has no back end 'cudnn'"),
        ("--kernel=fast", "unknown kernel 'fast'; for x86-64"),
        ("--kernel=int4", "the kernel 'int4' cannot take this dot"),
        ("--activations=int3", "unknown activations 'int3'"),
        ("--weight-args=1,4", "names argument 4, but the function has 4"),
        ("--max-m=2000000", "max-m must be from 1 to "),
        ("--weight-args=one", "takes argument numbers"),
        ("--require-no-relayout", "laid out again on every call"),
        ("--report=/nonexistent/report.json", "cannot write"),
    ],
)
def test_bad_compile_flag(program, flag, message):
    program.plan.unlink()
    expect_error(message, "sl-compile", program.source, "-o", program.plan, flag)
    assert not list(program.folder.glob("plan*"))


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--threads=0", "positive whole number"),
        ("--threads=5000", "number of threads"),
        ("--repeat=x", "positive whole number"),
        ("--device=cuda", "'cuda' cannot run this plan; use --device=cpu"),
        ("--kernels=mmx", "no 'mmx' kernels"),
        ("--fast", "unknown option"),
        ("--counters=false", "--counters takes no value"),
        ("--output=/dev/null", "1 results, but 2 outputs"),
    ],
)
def test_bad_run_flag(program, flag, message):
    expect_refusal(program, message, inputs=[*program.inputs, flag])


def test_flags_that_would_do_nothing(program):
    flags = ("--emit=mlir", "--require-no-relayout", "-o", "-")
    assert "runs no pass" in succeed("sl-compile", program.source, *flags).stderr


def test_tolerance_with_a_suffix():
    flags = ("--tensor=w", "--input=x.npy", "--output=y.npy", "--tolerance=2%")
    expect_error("takes a positive number, not '2%'", "sl-weights", "diagnose", "model", *flags)


def test_outputs_that_cannot_be_written(program):
    arguments = "sl-run", program.plan, *program.inputs
    expect_error("would overwrite an input", *arguments, f"--output={program.folder}/./in0.npy")
    expect_error("No space left", *arguments, "--output=/dev/full")


def test_weights_are_packed_at_load(program):
    assert program.compile()["scale_relayouts"] == {"per_call": 1, "load_time": 0}
    report = program.compile("--require-no-relayout", weights=(1, 2))
    assert report["scale_relayouts"] == {"per_call": 0, "load_time": 1}


def test_every_argument_may_be_a_weight(program):
    (expected,) = program.run()
    program.compile(weights=range(4))
    assert_same(program.run("--repeat=2")[0], expected)


def test_plans_are_reproducible_and_routed_ir_compiles_again(program):
    (expected,), first = program.run(), program.plan.read_bytes()
    program.compile(weights=(1, 2, 3))
    assert program.plan.read_bytes() == first
    program.source.write_text(
        succeed("sl-opt", program.source, "--sl-pipeline=weight-args=1,2,3").stdout
    )
    assert program.compile("--target=x86-64")["scale_relayouts"]["per_call"] == 0
    assert_same(program.run()[0], expected)


def test_repeat_prints_the_median(program):
    result = tool("sl-run", program.plan, *program.inputs, "--repeat=3", "--threads=2")
    assert result.stdout.startswith("median ") and "3 calls, 2 threads" in result.stdout


def test_the_runtime_links_no_llvm():
    libraries = subprocess.check_output(["ldd", RUNTIME_BIN / "sl-run"], text=True)
    assert "libc.so" in libraries and "LLVM" not in libraries and "MLIR" not in libraries


@pytest.mark.parametrize(
    ("command", "meant"),
    [
        ("sl-compile in.mlir --taget=host", "--target"),
        ("sl-compile in.mlir -o out --target=sm100a", "sm_100a"),
        ("sl-compile in.mlir -o out --emit=kernel_ir", "kernel-ir"),
        ("sl-interpret in.mlir -inptu x.npy", "--input"),
        ("sl-run plan.slp --thraeds=2", "--threads"),
        ("sl-weights inspect model --jsno", "--json"),
        ("sl-weights inspekt model", "inspect"),
        ("sl-weights layout --shape=4,32 --format=MXPF4", "mxfp4"),
        ("sl-weights quantize {tiny} -o out --format=nvpf4", "nvfp4"),
        ("sl-weights pack {tiny} -o out --target=gfx960", "gfx906"),
        ("scaleloom generate model --prompt=a --temprature=1", "--temperature"),
        ("scaleloom genrate", "generate"),
    ],
)
def test_suggestion(command, meant):
    expect_error(f"did you mean '{meant}'?", *command.format(tiny=TINY).split())


@pytest.mark.parametrize(
    "name", ["sl-compile", "sl-interpret", "sl-run", "sl-weights", "scaleloom"]
)
def test_one_style_of_help(name):
    help = succeed(name, "-h").stdout
    assert re.match(rf"OVERVIEW: .*\n\nUSAGE: {name} ", help) and "\nOPTIONS:\n" in help
    command = ["locate", "model"] * (name == "scaleloom")
    expect_error("unknown option '--zzzzzz'; see --help", name, *command, "--zzzzzz")


def test_ways_to_write_a_flag(program):
    assert "USAGE" in succeed("sl-run", "--bogus", "--help").stdout
    (expected,) = program.run()
    for flags in (["--threads", "1"], ["-threads=1"], ["--thr=1"], ["--threads=2", "--threads=1"]):
        assert_same(program.run(*flags)[0], expected)


def test_diagnostics_of_a_model_name_the_tool_and_the_layer(tmp_path):
    command = "sl-compile", TINY, "-o", tmp_path / "plan"
    assert tool(*command, "--max-context=-1").stderr.startswith("sl-compile: error: --max-context")
    remarks = succeed(*command, "--kernel=dequantize_then_dot").stderr
    assert remarks.startswith("sl-compile: remark: model.layers.0.self_attn.q_proj: falling back")
