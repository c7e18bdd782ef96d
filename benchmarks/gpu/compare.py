"""Compares a result with the expected one, with no NumPy."""

import array
import ast
import math
import pathlib
import struct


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


def find_fault(output: pathlib.Path, folder: pathlib.Path) -> str | None:
    """`folder` has `expected.npy`, and in `bound.npy` how far each element may be from it."""
    got, expected = read_npy(output), read_npy(folder / "expected.npy")
    bounds = read_npy(folder / "bound.npy")
    wrong = [
        (index, a, b)
        for index, (a, b) in enumerate(zip(got, expected, strict=True))
        if not (
            a == b or abs(a - b) <= bounds[index % len(bounds)] or (math.isnan(a) and math.isnan(b))
        )
    ]
    return "{} wrong; element {} is {}, not {}".format(len(wrong), *wrong[0]) if wrong else None
