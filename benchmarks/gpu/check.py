#!/usr/bin/env python3
"""Runs each plan of this folder on the GPU, and compares its result with the expected one.

It needs only Python, and NVIDIA's driver or HIP's runtime. On NVIDIA's chips, the cuDNN plans
also need cuDNN, and --bench needs cuBLAS.
"""

import argparse
import array
import ast
import math
import pathlib
import struct
import subprocess
import sys
import tempfile

KIT = pathlib.Path(__file__).resolve().parent


def read_npy(path: pathlib.Path) -> list[float]:
    data = path.read_bytes()
    start = 10 + int.from_bytes(data[8:10], "little")
    kind, body = ast.literal_eval(data[10:start].decode())["descr"][1:], data[start:]
    if kind == "u2":  # bf16
        kind, body = (
            "f4",
            array.array("I", (bits << 16 for bits in array.array("H", body))).tobytes(),
        )
    return [
        value
        for (value,) in struct.iter_unpack(
            {"f2": "<e", "f4": "<f", "f8": "<d"}.get(kind, "<B"), body
        )
    ]


def check(plan: pathlib.Path, device: str, output: pathlib.Path) -> str:
    inputs = sorted(plan.parent.glob("in*.npy"), key=lambda path: int(path.stem[2:]))
    flags = [f"--device={device}", f"--output={output}", *(f"--input={path}" for path in inputs)]
    result = subprocess.run([KIT / "sl-run", plan, *flags], capture_output=True, text=True)
    if result.returncode != 0:
        verdict = "unsupported" if "the plan needs cuDNN" in result.stderr else "FAILED"
        return f"{verdict}: {result.stderr.strip()}"
    got, expected = read_npy(output), read_npy(plan.with_name("expected.npy"))
    bounds = read_npy(plan.with_name("bound.npy"))
    wrong = [
        (index, a, b)
        for index, (a, b) in enumerate(zip(got, expected, strict=True))
        if not (
            a == b or abs(a - b) <= bounds[index % len(bounds)] or (math.isnan(a) and math.isnan(b))
        )
    ]
    return (
        "FAILED: {} wrong; element {} is {}, not {}".format(len(wrong), *wrong[0])
        if wrong
        else "ok"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="", help="as for sl-run")
    parser.add_argument("--bench", action="store_true", help="time the dots instead")
    flags = parser.parse_args()
    if flags.bench and (plans := sorted(KIT.glob("bench/*.rocdl.slp"))):
        return subprocess.run([KIT / "sl-plan-bench", *plans]).returncode
    if flags.bench:
        stems = sorted(str(plan).removesuffix(".nvvm.slp") for plan in KIT.glob("bench/*.nvvm.slp"))
        return subprocess.run([KIT / "sl-gpu-bench", *stems]).returncode

    verdicts = []
    with tempfile.TemporaryDirectory() as scratch:
        for plan in sorted(KIT.glob("checks/*/*.slp")):
            verdicts.append(check(plan, flags.device, pathlib.Path(scratch, "result.npy")))
            print(f"{plan.parent.name} {plan.stem}: {verdicts[-1]}", flush=True)
    passed, failed = verdicts.count("ok"), sum(text.startswith("FAILED") for text in verdicts)
    print(f"{passed} passed, {failed} failed, {len(verdicts) - passed - failed} unsupported")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
