"""The simulator runs kernels that we did not write, and catches faults planted in ours."""

import hashlib
import os
import pathlib
import re
import shutil
import subprocess
import tempfile

import ml_dtypes
import numpy as np
import pytest
from gpu import CUTLASS, compile_for, find_program, multiply, needs_device, run_with_fault
from harness import DOUBLES, LLVM, ROOT, Program, assert_within, bits, succeed
from llvm_ops import DTYPES, draw_operands, list_operations, widen
from operands import FORMATS, Format, Operand, swizzle
from test_blackwell import pin
from test_kernels import dot_program
from test_quantize import pack_nibbles

pytestmark = needs_device
WRONG = "a wrong answer"
NEIGHBOURS_SCALE = r"{ .reg .b32 t; shfl.sync.bfly.b32 t, \2, 1, 31, -1; \1t\3 }"


def flip(mask):
    return lambda match: str(int(match[0]) ^ mask)


# Each has a chip, a shape, and perhaps a tile and splits.
DOTS = {
    "sm_90a": ("sm_90a", (40, 40, 1280), None),
    "sm_100a": ("sm_100a", (40, 40, 2048), (128, 128, 1)),
    "sm_120a": ("sm_120a", (40, 40, 1280), (128, 128, 1)),
    "pair": ("sm_100a", (140, 140, 1536), (256, 256, 1)),
    "narrow": ("sm_100a", (20, 100, 256), (32, 48, 1)),
    "split": ("sm_100a", (20, 160, 768), (128, 32, 3)),
    "staged split": ("sm_120a", (20, 160, 768), (32, 32, 3)),
}
ATOMIC = r"atom.acq_rel.gpu(.add.s32 %r\d+, )\[(%rd\d+)\](, %r\d+;)"
# Every tile uses the first counter, 16 bytes into the DeviceStatus.
ONE_COUNTER = r"{ .reg .b64 c; and.b64 c, \2, -4096; atom.acq_rel.gpu\1[c+16]\3 }"

# The dot, a pattern in its PTX, what replaces that, and what then happens.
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
    "half a commit": ("pair", r"(tcgen05.commit.*\]), %rs\d+", r"\1, 1", "deadlock"),
    "no multicast": ("pair", r"\.multicast::cluster( .*\], .*\]), %rs\d+", r"\1", "deadlock"),
    "wrong block": ("pair", r"(mapa.* %r\d+), 0;", r"\1, 1;", "deadlock"),
    "cluster barrier": ("pair", r"barrier.cluster.*", "", "no initialised|exited|unwritten"),
    "one block's MMA": ("pair", r"mma.cta_group::2", "mma.cta_group::1", "this .cta_group"),
    "moved scales": ("narrow", r"fence.proxy.async.*", "", "no fence.proxy.async"),
    "release": ("split", r"atom.acq_rel", "atom.acquire", "a race"),
    "acquire": ("staged split", r"atom.acq_rel", "atom.release", "a race"),
    "fence's scope": ("split", r"acq_rel.gpu", "acq_rel.cta", "a race"),
    "wrong counter": ("split", ATOMIC, ONE_COUNTER, f"unwritten global|a race|{WRONG}"),
    "early finish": ("staged split", ATOMIC, r"atom.acq_rel.gpu\1[\2], 2;", "unwritten global"),
    "wgmma wait": ("sm_90a", r"wgmma.wait_group.*", "", "a wait is missing"),
    "proxy fence": ("sm_90a", r"fence.proxy.async.*", "", "no fence.proxy.async"),
    "group stride": ("sm_90a", r"\b46116862\d{11}", flip(3 << 37), WRONG),
}


@pytest.mark.parametrize("name", FAULTS)
def test_planted_fault(tmp_path, name):
    dot, pattern, replacement, symptom = FAULTS[name]
    chip, (m, n, k), variant = DOTS[dot]
    rng = np.random.default_rng(0)
    operands = [Operand.random(rng, FORMATS["nvfp4"], (rows, k)) for rows in (m, n)]
    program, _ = dot_program(tmp_path, *operands)
    if variant:
        pin(program, variant)
    compile_for(program, chip, "--backend=nvvm")
    flags = (f"--target={chip}", "--backend=nvvm")
    result, output = run_with_fault(program, flags, pattern, replacement)
    if result.returncode == 0:
        exact, bound = multiply(*operands)
        assert WRONG in symptom and not (abs(np.load(output) - exact) <= bound).all()
    else:
        assert re.search(symptom, result.stderr) and "PTX line" in result.stderr, result.stderr


def run_llvm(name, text, *flags):
    command = [LLVM / name, *flags]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.parametrize("lanes", [1, 2, 4])
@pytest.mark.parametrize(("chip", "ptx"), [("sm_90a", 80), ("sm_120a", 87), ("sm_103a", 88)])
def test_whatever_llvm_selects(tmp_path, chip, ptx, lanes):
    """One thread does each operation in turn. LLVM's constant folder knows the answers."""
    rng, operations = np.random.default_rng(lanes), list(list_operations(lanes))
    # Each operation has a row of the input, and of the output, with 32 bytes for each value.
    inputs, blocks, constants = np.zeros((len(operations), 3, 32), np.int8), [], []
    for index, (source, result, body) in enumerate(operations):
        t, r = widen(source, lanes), widen(result, lanes)
        word = f"i{8 * DTYPES[result].itemsize * lanes}"
        loads, values = [], []
        for place, value in enumerate(draw_operands(rng, source, lanes)):
            inputs[index, place, : value.nbytes] = value.view(np.int8)
            name, number = "abc"[place], int.from_bytes(value.tobytes(), "little")
            values.append(f"%{name} = bitcast i{8 * value.nbytes} u0x{number:X} to {t}")
            pointer, offset = "def"[place], 96 * index + 32 * place
            loads.append(f"%{pointer} = getelementptr i8, ptr %in, i64 {offset}")
            loads.append(f"%{name} = load {t}, ptr %{pointer}, align 32")
        store = f"%o = getelementptr i8, ptr %out, i64 {96 * index}\nstore {r} %r, ptr %o, align 32"
        block = re.sub(r"%(\w)\b", rf"%\g<1>{index}", "\n".join([*loads, body, store]))
        blocks.append(f"br i1 %first, label %op{index}, label %end\nop{index}:\n{block}")
        constants += [f"define {word} @f{index}() {{", *values, body]
        constants.append(f"%w = bitcast {r} %r to {word}\nret {word} %w }}")

    bytes_type = f"tensor<{inputs.size}xi8>"
    text = f"""func.func @main(%x: {bytes_type}) -> {bytes_type} {{
      %y = stablehlo.not %x : {bytes_type}
      return %y : {bytes_type}
    }}"""
    program = Program(tmp_path, text, [inputs.ravel()], [np.uint8])
    compile_for(program, chip)
    symbol = re.search(r"kernel: (\w+)", succeed("sl-compile", "--print-plan", program.plan).stdout)
    # The launch's buffers follow its two tensor maps and three other words.
    kernel = f"""define ptx_kernel void @{symbol[1]}(ptr byval([96 x ptr]) align 64 %launch) {{
      call void @llvm.nvvm.griddepcontrol.wait()
      %buffers = getelementptr ptr, ptr %launch, i64 35
      %in = load ptr, ptr %buffers
      %second = getelementptr ptr, ptr %buffers, i64 1
      %out = load ptr, ptr %second
      %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
      %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
      %either = or i32 %thread, %block
      %first = icmp eq i32 %either, 0
      {chr(10).join(blocks)}
      br label %end
    end:
      ret void
    }}"""
    flags = ("-mtriple=nvptx64-nvidia-cuda", f"-mcpu={chip}", f"-mattr=+ptx{ptx}")
    (tmp_path / "code.ptx").write_text(run_llvm("llc", kernel, *flags))
    succeed("sl-replace-source", program.plan, tmp_path / "code.ptx")
    rows = program.run("--device=sim")[0].reshape(-1, 96)

    folded = run_llvm("opt", "\n".join(constants), "-S", "-passes=instcombine")
    answers = re.findall(r"@f(\d+)\(\) \{\n  ret i(\d+) (-?\d+)", folded)
    assert len(answers) > 0.9 * len(operations)
    for index, width, answer in (map(int, found) for found in answers):
        got = int.from_bytes(rows[index, : width // 8].tobytes(), "little", signed=True)
        assert got == answer, operations[index]


def build_cutlass(cache, source, chip, **macros):
    """The folder of the program and its PTX, which are kept, as nvcc takes half a minute."""
    inputs, nvcc = ROOT / "test" / "Cuda" / "Inputs", find_program("nvcc")
    include = pathlib.Path(os.environ.get("CUTLASS_INCLUDE", CUTLASS)).resolve()
    flags = f"""-std=c++17 -O1 -w -DNDEBUG --expt-relaxed-constexpr
        -DCUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL -DCHIP=Sm{chip}
        -gencode arch=compute_{chip}a,code=compute_{chip}a --keep -lcuda""".split()
    flags += [f"-D{name}={value}" for name, value in macros.items()]
    files = [inputs / source, inputs / "CutlassLaunch.h", include / "cutlass" / "version.h"]
    key = [*flags, *(file.read_text() for file in files), os.stat(nvcc).st_mtime]
    folder = cache.mkdir("cutlass-" + hashlib.sha256(repr(key).encode()).hexdigest()[:16])
    if not (folder / "gemm").exists():
        with tempfile.TemporaryDirectory() as scratch:
            command = [nvcc, files[0], f"-I{include}", f"-L{DOUBLES / 'driver'}", *flags]
            subprocess.run(command, cwd=scratch, check=True)
            shutil.move(f"{scratch}/{files[0].stem}.ptx", folder / "gemm.ptx")
            shutil.move(f"{scratch}/a.out", folder / "gemm")
    return folder


def run_cutlass(folder, tmp_path, chip, seed, shape, inputs, dtype=np.float32):
    for index, part in enumerate(inputs):
        part.tofile(tmp_path / str(index))
    settings = {"LD_LIBRARY_PATH": DOUBLES / "driver", "FAKE_SM": str(chip), "FAKE_SEED": str(seed)}
    arguments = map(str, (*shape, "result", *range(len(inputs))))
    command = [folder / "gemm", folder / "gemm.ptx", *arguments]
    subprocess.run(command, cwd=tmp_path, env=os.environ | settings, check=True)
    return np.fromfile(tmp_path / "result", dtype).reshape(shape[:2])


@pytest.mark.parametrize(
    ("chip", "tile_k", "cluster"), [(100, 256, 1), (100, 256, 2), (120, 128, 1)]
)
def test_cutlass(cache, tmp_path, chip, tile_k, cluster):
    folder = build_cutlass(cache, "CutlassGemm.cu", chip, TILE_K=tile_k, CLUSTER=cluster)
    assert ("mma.cta_group::2" in (folder / "gemm.ptx").read_text()) == (cluster == 2)
    format = Format("f4E2M1FN", FORMATS["nvfp4"].levels[:1])
    for seed, (m, n, k) in enumerate([(128, 128, 256), (256, 384, 2048), (130, 200, 544)]):
        rng = np.random.default_rng(seed)
        operands = [Operand.random(rng, format, (rows, k)) for rows in (m, n)]
        parts = [
            part
            for x in operands
            for part in (pack_nibbles(bits(x.codes)), swizzle(x.scales[0], 0))
        ]
        result = run_cutlass(folder, tmp_path, chip, seed, (m, n, k), parts)
        assert_within(result, *multiply(*operands))


@pytest.mark.parametrize(
    ("left", "right", "cluster", "evidence"),
    [
        ("bf16", "bf16", 2, r"multicast::cluster"),
        ("int8_t", "bf16", 1, r"bf16\.bf16 \{[^}]*\},\s*\{"),
        ("int8_t", "int8_t", 1, r"s32\.s8\.s8"),
    ],
    ids=["shared", "registers", "int8"],
)
def test_cutlass_on_hopper(cache, tmp_path, left, right, cluster, evidence):
    """The operands are small integers, so every sum is exact."""
    dtypes = {"bf16": ml_dtypes.bfloat16, "int8_t": np.int8}
    total, tile_k, dtype = ("float", 64, "f4") if right == "bf16" else ("int32_t", 128, "i4")
    macros = {"TILE_K": tile_k, "CLUSTER": cluster, "LEFT": left, "RIGHT": right, "SUM": total}
    folder = build_cutlass(cache, "CutlassHopperGemm.cu", 90, **macros)
    assert re.search(evidence, (folder / "gemm.ptx").read_text())
    for seed, (m, n, k) in enumerate([(128, 128, 128), (300, 260, 1040)]):
        rng = np.random.default_rng(seed)
        a, b = (rng.integers(-128, 128, (rows, k)) for rows in (m, n))
        inputs = [a.astype(dtypes[left]), b.astype(dtypes[right])]
        result = run_cutlass(folder, tmp_path, 90, seed, (m, n, k), inputs, dtype)
        np.testing.assert_array_equal(result, a @ b.T)
