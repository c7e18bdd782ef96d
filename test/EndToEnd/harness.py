"""Runs the tools as a user would, on arrays in .npy files."""

import json
import os
import pathlib
import subprocess
import zlib

import ml_dtypes
import numpy as np

ROOT = pathlib.Path(__file__).parents[2]
BIN = pathlib.Path(os.environ.get("SCALELOOM_BIN", ROOT / "build" / "bin"))
RUNTIME_BIN = pathlib.Path(os.environ.get("SCALELOOM_RUNTIME_BIN", BIN))

DOUBLES = BIN.parent / "doubles"
HIP_SIMULATOR = BIN.parent / "lib" / "libScaleloomHipSimulator.so"

TYPES = {
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
    "bf16": ml_dtypes.bfloat16,
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
    "si4": ml_dtypes.int4,
    "ui4": ml_dtypes.uint4,
    "si8": np.int8,
    "ui8": np.uint8,
    "si32": np.int32,
}
NAMES = {np.dtype(dtype): name for name, dtype in TYPES.items()}
# NumPy has no such types, so their codes are bytes that carry their name.
TYPES |= {name: np.dtype(np.uint8, metadata={"name": name}) for name in ("ui5", "ui6")}
E2M1, E4M3, E5M2, E8M0, BF16, F16, F32 = list(TYPES.values())[:7]

FEATURES = set(pathlib.Path("/proc/cpuinfo").read_text().split())
NEEDS = {
    "portable": set(),
    "avx2": {"avx2", "fma", "f16c"},
    "avx512": {"avx512bw", "avx512dq", "avx512vl", "avx512_vnni"},
}
KERNEL_SETS = [name for name, features in NEEDS.items() if features <= FEATURES]

# Fresh memory is often zero, which hides a read of padding. 0x7F is NaN in E4M3 and f16.
POISON = {
    "MALLOC_PERTURB_": "128",
    "ASAN_OPTIONS": "malloc_fill_byte=127:max_malloc_fill_size=99999999",
}


def bits(array):
    return array.view(f"u{array.itemsize}")


def tensor_type(shape, element):
    return "tensor<" + "".join(f"{size}x" for size in shape) + element + ">"


def type_of(array):
    """As sl IR writes it, with signless integers."""
    name = (array.dtype.metadata or {}).get("name", NAMES[array.dtype])
    return tensor_type(array.shape, name[1:] if name[1] == "i" else name)


def parameters(arrays):
    marks = [" {sl.unsigned}" if NAMES[array.dtype][0] == "u" else "" for array in arrays]
    return ", ".join(f"%a{i}: {type_of(array)}{marks[i]}" for i, array in enumerate(arrays))


def tool(name, *arguments):
    path = (RUNTIME_BIN if name in ("sl-run", "sl-weights") else BIN) / name
    command = [path, *map(str, arguments)]
    environment = os.environ | POISON
    return subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=environment
    )


def succeed(name, *arguments):
    result = tool(name, *arguments)
    assert result.returncode == 0, result.stderr
    return result


def expect_error(message, name, *arguments):
    result = tool(name, *arguments)
    assert result.returncode == 1, result.stderr
    assert result.stderr.count("error:") == 1, result.stderr
    assert message in result.stderr


class Program:
    """IR text, with the types of its results."""

    def __init__(self, folder, text, inputs, result_types=(F32,)):
        self.folder, self.result_types = folder, result_types
        self.source, self.plan = folder / "in.mlir", folder / "plan.slp"
        self.source.write_text(text)
        self.set_inputs(inputs)

    def set_inputs(self, inputs):
        self.inputs = []
        for index, array in enumerate(inputs):
            np.save(self.folder / f"in{index}.npy", array)
            self.inputs.append(f"--input={self.folder}/in{index}.npy")

    def compile(self, *flags, weights=()):
        """Returns the report."""
        report = self.folder / "report.json"
        flags += ("--weight-args=" + ",".join(map(str, weights)),) if weights else ()
        succeed("sl-compile", self.source, "-o", self.plan, f"--report={report}", *flags)
        return json.loads(report.read_text())

    def _call(self, name, program, *flags):
        paths = [self.folder / f"out{index}.npy" for index in range(len(self.result_types))]
        succeed(name, program, *self.inputs, *(f"--output={path}" for path in paths), *flags)
        return [np.load(path).view(t) for path, t in zip(paths, self.result_types, strict=True)]

    def run(self, *flags):
        return self._call("sl-run", self.plan, *flags)

    def interpret(self):
        return self._call("sl-interpret", self.source)

    def interpret_routed(self, options=""):
        routed = self.folder / "routed.mlir"
        succeed("sl-opt", self.source, f"--sl-pipeline={options}", "-o", routed)
        return self._call("sl-interpret", routed)

    def simulate(self, *flags, weights=()):
        """Its results on one simulated chip; nothing with no simulator, or a sanitized one."""
        if not DOUBLES.exists() or RUNTIME_BIN != BIN:
            return []
        chips = ["sm_90a", "sm_100a", "sm_120a", "gfx906"][: 3 + HIP_SIMULATOR.exists()]
        chip = chips[zlib.crc32(self.source.read_bytes()) % len(chips)]
        backend = "rocdl" if chip == "gfx906" else "nvvm"
        self.compile(
            f"--target={chip}", f"--backend={backend}", "--ptxas=none", *flags, weights=weights
        )
        return [self.run("--device=sim")]

    def everywhere(self, *flags, weights=()):
        """The results of the interpreter, of a simulated GPU, and of each set of kernels."""
        simulated = self.simulate(*flags, weights=weights)
        self.compile(*flags, weights=weights)
        return [
            self.interpret(),
            *simulated,
            *(self.run(f"--kernels={name}") for name in KERNEL_SETS),
        ]


def assert_within(got, expected, bound):
    """Each element is within its bound, or is the same infinity, or is NaN in both."""
    assert got.shape == expected.shape
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    with np.errstate(invalid="ignore"):
        good = (abs(got - expected) <= bound) | (got == expected)
    good |= np.isnan(got) & np.isnan(expected)
    first = tuple(np.argwhere(~good)[0]) if not good.all() else None
    assert first is None, f"{(~good).sum()} wrong; at {first}: {got[first]} != {expected[first]}"


def assert_same(got, expected):
    assert_within(got, np.broadcast_to(expected, got.shape), 0)
