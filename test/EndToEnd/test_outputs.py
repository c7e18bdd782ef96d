"""What the tools write, and what they must leave as it was."""

import json
import stat
import subprocess

import numpy as np
import pytest
from decoders import Decoder
from harness import BIN, Program, expect_error, succeed
from test_limits import negate
from test_models import TINY, open_model

X = np.float32([1, 2, 3])


def run_into(stdout, name, *arguments):
    return subprocess.run([BIN / name, *arguments], stdout=stdout, stderr=subprocess.PIPE)


@pytest.fixture
def program(tmp_path):
    program = Program(tmp_path, negate([3]), [X])
    program.compile()
    return program


@pytest.mark.parametrize("kind", ["gguf", "folder"])
def test_no_tool_overwrites_a_checkpoint(tmp_path, kind):
    model = Decoder("llama", num_hidden_layers=1)
    save = model.save_gguf if kind == "gguf" else model.save
    path, other, ir = save(tmp_path / "m"), save(tmp_path / "other"), tmp_path / "m.mlir"
    if kind == "folder":
        (path / "tokenizer.json").write_text("{}")
    program = open_model(tmp_path, path, model.tokens)
    program.compile()
    succeed("sl-compile", path, "--emit=mlir", "-o", ir)
    run = ("sl-run", program.plan, *program.inputs)
    for file in [path] if kind == "gguf" else list(path.iterdir()):
        before = file.read_bytes()
        for command in (
            (*run, f"--output={file}"),
            (*run, f"--profile={file}"),
            (*run, f"--weights={other}", f"--output={file}"),
            ("sl-compile", "--print-plan", program.plan, "-o", file),
            ("sl-compile", path, f"--weights={other}", "-o", file),
            ("sl-compile", other, f"--weights={path}", "--emit=mlir", "-o", file),
            ("sl-compile", ir, "-o", program.plan, f"--report={file}"),
            ("sl-interpret", ir, *program.inputs, f"--output={file}"),
            ("sl-opt", ir, "-o", file),
            ("sl-weights", "pack", path, "--target=host", "-o", file),
        ):
            expect_error("would overwrite an input", *command)
        assert file.read_bytes() == before
    given = other if kind == "gguf" else other / "model.safetensors"
    expect_error("would overwrite an input", *run, f"--weights={other}", f"--output={given}")


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "-"])
def test_a_log_is_appended_to(program, name):
    log = program.folder / "log"
    log.write_text("earlier\n")
    with log.open("a") as file:
        done = run_into(file, "sl-compile", program.source, "-o", program.plan, f"--report={name}")
    first, report = log.read_text().split("\n", 1)
    assert (done.returncode, first, json.loads(report)["dots"]) == (0, "earlier", [])


@pytest.mark.parametrize("mode", [0o600, 0o775, 0o444])
def test_a_replaced_file_keeps_its_mode(program, mode):
    program.run()
    files, folder = [program.plan, program.folder / "out0.npy"], program.folder / "packed"
    for file in files:
        file.chmod(mode)
    folder.mkdir(0o700)
    program.compile()
    program.run()
    succeed("sl-weights", "pack", TINY, "--target=host", "-o", folder)
    assert [stat.S_IMODE(path.stat().st_mode) for path in [*files, folder]] == [mode, mode, 0o700]


def test_a_full_standard_output_is_an_error(program):
    for command in (
        ("sl-compile", TINY, "-o", program.folder / "new.slp", "--explain"),
        ("sl-compile", program.source, "-o", "-"),
        ("sl-compile", program.source, "-o", "/dev/null", "--report=-"),
        ("sl-compile", "--print-plan", program.plan),
        ("sl-interpret", program.source, *program.inputs, "--output=-"),
        ("sl-opt", program.source),
        ("sl-run", program.plan, *program.inputs, "--repeat=1"),
        ("sl-run", program.plan, *program.inputs, "--profile"),
        ("sl-weights", "inspect", TINY),
        *((f"sl-{name}", "--help") for name in ("compile", "interpret", "opt", "run", "weights")),
    ):
        with open("/dev/full", "w") as full:
            done = run_into(full, *command)
        assert done.returncode == 1 and done.stderr, command
    assert not (program.folder / "new.slp").exists()


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_nothing_is_printed_into_an_output(tmp_path, name):
    program = open_model(tmp_path, TINY, np.int32([1, 2]))
    done = run_into(subprocess.PIPE, "sl-compile", TINY, "-o", name, "--explain")
    assert done.returncode == 0 and b"fma" in done.stderr
    program.plan.write_bytes(done.stdout)
    weights = f"--weights={TINY}"
    program.run(weights)
    flags = [weights, f"--output={name}", "--repeat=1", "--profile"]
    done = run_into(subprocess.PIPE, "sl-run", program.plan, *program.inputs, *flags)
    assert done.stdout == (tmp_path / "out0.npy").read_bytes() and b"median" in done.stderr
    expect_error("two outputs", "sl-compile", TINY, "-o", name, "--report=-")
