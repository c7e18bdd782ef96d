"""What ptxas and LLVM make of attention. With -s, it prints the counts of docs/attention.md."""

import re

import pytest
from attention import Attention
from machine_code import compile_kernels, count

# Llama 8B, Qwen3 32B, Qwen2 0.5B, and heads that are larger or that leave lanes idle.
SHAPES = [
    ("sm_90a", Attention(32, 8, 128, "f16", rope="halves"), 256),
    ("sm_90a", Attention(32, 8, 128, "f32", rope="halves"), 256),
    ("sm_100a", Attention(64, 8, 128, "bf16", rope="halves", norms=True), 1024),
    ("sm_103a", Attention(14, 2, 64, "f32", rope="halves"), 2048),
    ("sm_120a", Attention(14, 2, 64, "f16", window=1000, rope="interleaved"), 256),
    ("sm_121a", Attention(8, 4, 256, "bf16", window=1000, rope="halves", norms=True), 256),
    ("sm_121a", Attention(32, 32, 96, "f16", rope="halves"), 256),
    ("gfx906", Attention(32, 8, 128, "f16", rope="halves", norms=True), 256),
    ("gfx906", Attention(32, 8, 128, "f32", rope="halves"), 256),
    ("gfx906", Attention(14, 2, 64, "bf16", window=1000, rope="interleaved"), 256),
]


@pytest.mark.parametrize(("chip", "case", "chunk"), SHAPES, ids=str)
def test_counts(tmp_path, chip, case, chunk):
    source = tmp_path / "in.mlir"
    source.write_text(case.write())
    flags = ("--max-context=4096", f"--max-m={chunk}")
    kernels = compile_kernels(source, tmp_path, chip, *flags)
    assert not [kernel.name for kernel in kernels if kernel.spills]
    (decode,) = [kernel for kernel in kernels if "decode_attention" in kernel.name]
    # Two blocks of 256 threads share a multiprocessor.
    assert decode.registers <= 128
    assembly = (tmp_path / "kernels.s").read_text()
    code = re.search(rf"(entry |\n){decode.name}[(:].*?(\n}}|\.amdhsa_kernel)", assembly, re.S)[0]
    assert re.search(r"cp\.async\.cg.*, 16, |global_load_dwordx4", code)
    if chip != "gfx906":
        (prompt,) = [kernel for kernel in kernels if "mma_attention" in kernel.name]
        (loop,) = prompt.loops
        print(chip, case, len(loop), "for", count(loop, "HMMA"), "HMMA,", prompt.registers)
        assert len(loop) <= 6 * count(loop, "HMMA")
        assert count(loop, r"LDG(STS)?\.") == count(loop, r"LDG.*\.128") > 0
