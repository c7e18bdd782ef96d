"""Whole graphs and language models on a GPU."""

import numpy as np
import pytest
from decoders import CONFIGS, Decoder
from gpu import CHIPS, DEVICE, FAMILIES, compile_for, needs_device, run, take_turns
from harness import assert_within, expect_error
from test_cases import CASES, FOLDER, Case
from test_models import TINY, open_model

pytestmark = [pytest.mark.cuda, needs_device]
# Their dots have an f32 or an integer operand.
NOT_FOR_CUDNN = [
    "fault_int8_small_float_outputs",
    "dequant_repeat_dot_global_scale",
    "llama_layer_nvfp4_weight_only",
]


RUNS = [f"{case.name} {backend}" for backend in ("nvvm", "cudnn") for case in CASES]


@pytest.mark.parametrize(("name", "chip"), take_turns(RUNS))
def test_case(tmp_path, name, chip):
    folder, backend = FOLDER / name.split()[0], name.split()[1]
    case = Case(tmp_path, folder)
    program = case.program
    if backend == "cudnn" and folder.name in NOT_FOR_CUDNN:
        flags = ("-o", program.plan, f"--target={chip}", "--backend=cudnn")
        return expect_error("cuDNN cannot take this dot", "sl-compile", program.source, *flags)
    report = compile_for(program, chip, f"--backend={backend}", weights=case.weights)
    assert all(dot["backend"] == backend and not dot["fallback"] for dot in report["dots"])
    case.check(run(program))


@pytest.mark.parametrize(("chunk", "chip"), take_turns([17, 8]))
def test_logits_of_transformers(tmp_path, chunk, chip):
    program = open_model(tmp_path, TINY, np.load(TINY / "tokens.npy"))
    expected = np.load(TINY / "logits.npy")
    compile_for(program, chip, "--backend=nvvm", f"--max-m={chunk}")
    assert_within(run(program)[0], expected, 5e-5 * abs(expected).max())


@pytest.mark.parametrize(("seed", "name"), list(enumerate(CONFIGS)))
def test_family_in_chunks(tmp_path, seed, name):
    model = Decoder(name)
    program = open_model(tmp_path, model.save(tmp_path / "model"), model.tokens)
    expected = model.get_logits()
    compile_for(program, FAMILIES[seed % len(FAMILIES)])
    assert_within(run(program, f"--chunk={2 * seed + 1}")[0], expected, 5e-5 * abs(expected).max())


@pytest.mark.runtime
def test_token_outside_the_vocabulary(tmp_path):
    program = open_model(tmp_path, TINY, np.int32([1, 256]))
    compile_for(program, CHIPS[0], "--max-m=8")
    flags = (f"--device={DEVICE}", f"--output={tmp_path}/y.npy")
    message = "the token 256 is outside the vocabulary, which runs from 0 to 255"
    expect_error(message, "sl-run", program.plan, *program.inputs, *flags)
    assert not (tmp_path / "y.npy").exists()
