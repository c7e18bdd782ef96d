"""The simulator runs kernels that we did not write, and catches faults planted in ours."""

import os
import pathlib
import re
import subprocess

import numpy as np
import pytest
from gpu import CUTLASS, compile_for, find_program, multiply, needs_device
from harness import DOUBLES, ROOT, assert_within, bits, succeed, tool
from operands import FORMATS, Format, Operand, swizzle
from test_kernels import dot_program
from test_quantize import pack_nibbles

pytestmark = needs_device
WRONG = "a wrong answer"
NEIGHBOURS_SCALE = r"{ .reg .b32 t; shfl.sync.bfly.b32 t, \2, 1, 31, -1; \1t\3 }"


def flip(mask):
    return lambda match: str(int(match[0]) ^ mask)


# The chip, a pattern in its PTX, what replaces that, and what then happens.
FAULTS = {
    "scale lane": ("sm_120a", r"(mma.sync.*, )(%r\d+)(, \{0, 0\}, %r.*)", NEIGHBOURS_SCALE, WRONG),
    "scale byte": ("sm_120a", r"\{0, 0\};", "{1, 0};", "byte 1 is not legal"),
    "copy wait": ("sm_120a", r"cp.async.wait_group 2;", "", "a wait is missing"),
    "late copy wait": ("sm_120a", r"wait_group 2;", "wait_group 3;", "a wait is missing"),
    "barrier": ("sm_120a", r"bar.sync 0;", "", "a wait is missing|unwritten shared memory"),
    "mbarrier wait": ("sm_100a", r"\{ .reg .pred p; WAIT.*", "", "a wait is missing|unwritten"),
    "commit": ("sm_100a", r"tcgen05.commit.*", "", "deadlock"),
    "scale copy": ("sm_100a", r"tcgen05.cp.*", "", "unwritten tensor memory"),
    "swizzle mode": ("sm_100a", r"\b46117566\d{11}", flip(3 << 62), WRONG),
    "constant field": ("sm_100a", r"\b46117566\d{11}", flip(1 << 46), "lacks its constant"),
    "scale type": ("sm_100a", r"\b136316032\b", flip(1 << 23), "descriptor 0x.* is not valid"),
    "deallocation": ("sm_100a", r"tcgen05.dealloc.*", "", "still allocated"),
    "wgmma wait": ("sm_90a", r"wgmma.wait_group.*", "", "a wait is missing"),
    "proxy fence": ("sm_90a", r"fence.proxy.async.*", "", "no fence.proxy.async"),
    "group stride": ("sm_90a", r"\b46116862\d{11}", flip(3 << 37), WRONG),
}


@pytest.mark.parametrize("name", FAULTS)
def test_planted_fault(tmp_path, name):
    chip, pattern, replacement, symptom = FAULTS[name]
    rng = np.random.default_rng(0)
    operands = [Operand.random(rng, FORMATS["nvfp4"], (rows, 1280)) for rows in (40, 40)]
    program, _ = dot_program(tmp_path, *operands)
    ptx, output = tmp_path / "code.ptx", tmp_path / "y.npy"
    compile_for(program, chip, "--backend=nvvm")
    succeed(
        "sl-compile", program.source, f"--target={chip}", "--backend=nvvm", "--emit=asm", "-o", ptx
    )
    text, places = re.subn(pattern, replacement, ptx.read_text())
    assert places > 0
    ptx.write_text(text)
    succeed("sl-replace-source", program.plan, ptx)

    result = tool("sl-run", program.plan, *program.inputs, f"--output={output}", "--device=sim")
    if result.returncode == 0:
        exact, bound = multiply(*operands)
        assert WRONG in symptom and not (abs(np.load(output) - exact) <= bound).all()
    else:
        assert re.search(symptom, result.stderr) and "PTX line" in result.stderr, result.stderr


@pytest.mark.parametrize(("chip", "tile_k"), [(100, 256), (120, 128)])
def test_cutlass(tmp_path, chip, tile_k):
    program, driver = tmp_path / "gemm", DOUBLES / "driver"
    build = f"""-std=c++17 -O1 -w -DNDEBUG --expt-relaxed-constexpr
        -DCUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL -DCHIP=Sm{chip} -DTILE_K={tile_k}
        -gencode arch=compute_{chip}a,code=compute_{chip}a --keep -lcuda""".split()
    source = ROOT / "test" / "Cuda" / "Inputs" / "CutlassGemm.cu"
    include = pathlib.Path(os.environ.get("CUTLASS_INCLUDE", CUTLASS)).resolve()
    subprocess.run(
        [find_program("nvcc"), source, f"-I{include}", f"-L{driver}", "-o", program, *build],
        cwd=tmp_path,
        check=True,
    )

    format = Format("f4E2M1FN", FORMATS["nvfp4"].levels[:1])
    for seed, (m, n, k) in enumerate([(128, 128, 256), (256, 384, 2048), (130, 200, 544)]):
        rng = np.random.default_rng(seed)
        operands = [Operand.random(rng, format, (rows, k)) for rows in (m, n)]
        parts = [
            part
            for x in operands
            for part in (pack_nibbles(bits(x.codes)), swizzle(x.scales[0], 0))
        ]
        for index, part in enumerate(parts):
            part.tofile(tmp_path / str(index))
        settings = {"LD_LIBRARY_PATH": str(driver), "FAKE_SM": str(chip), "FAKE_SEED": str(seed)}
        command = [program, "CutlassGemm.ptx", *map(str, (m, n, k, 0, 1, 2, 3, "result"))]
        subprocess.run(command, cwd=tmp_path, env=os.environ | settings, check=True)
        assert_within(
            np.fromfile(tmp_path / "result", np.float32).reshape(m, n), *multiply(*operands)
        )
