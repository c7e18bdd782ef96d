"""Other processors, under QEMU. test_kernels.py and test_quantize.py run on them too."""

import numpy as np
import pytest
from decoders import Decoder
from harness import (
    BIN,
    EMULATED,
    Processor,
    assert_same,
    assert_within,
    can_emulate,
    expect_error,
    succeed,
)
from test_cases import CASES, Case
from test_models import TINY, open_model

PROCESSORS = list(filter(can_emulate, EMULATED.values()))
pytestmark = pytest.mark.skipif(not PROCESSORS, reason="unsupported: no QEMU")


@pytest.fixture(params=EMULATED)
def processor(request):
    if not can_emulate(EMULATED[request.param]):
        pytest.skip("unsupported: no QEMU for it, or no cross-built runtime")
    return EMULATED[request.param]


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_case(tmp_path, folder):
    case = Case(tmp_path, folder)
    for run in case.program.compile_for(PROCESSORS, weights=case.weights):
        case.check(run())


def test_tiny_llama_picks_the_processors_kernels(tmp_path, processor):
    program = open_model(tmp_path, TINY, np.load(TINY / "tokens.npy"))
    expected = np.load(TINY / "logits.npy")
    (run,) = program.compile_for([processor])
    assert_within(run()[0], expected, 2e-5 * abs(expected).max())
    timed = succeed(processor, program.plan, *program.inputs, "--repeat=1")
    assert f" {processor.kernels} kernels" in timed.stdout
    expect_error(
        "there are no 'avx2' kernels",
        processor,
        program.plan,
        *program.inputs,
        "--repeat=1",
        "--kernels=avx2",
    )


def test_chunks_and_threads_change_no_bit(tmp_path, processor):
    model = Decoder("qwen2", sliding_window=None)
    program = open_model(tmp_path, model.save_gguf(tmp_path / "weights"), model.tokens)
    (run,) = program.compile_for([processor])
    assert_same(run("--chunk=1", "--threads=3")[0], run("--threads=1")[0])


def test_micro_kernel_example(processor):
    *emulator, program = processor.command
    example = Processor(processor.kernels, "", (*emulator, program.with_name("sl-own-packer")))
    assert f"results are right ({processor.kernels} kernels)" in succeed(example).stdout


def test_a_plan_for_avx2_is_refused_and_does_not_crash(tmp_path, processor):
    program = open_model(tmp_path, TINY, np.load(TINY / "tokens.npy"))
    program.compile("--target=x86-64-avx2")
    message = "lacks avx2" if processor.command[-1].parent == BIN else "and this is aarch64"
    expect_error(message, processor, program.plan, *program.inputs, "--repeat=1")
