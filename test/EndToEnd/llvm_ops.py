"""LLVM's generic operations, on each type that our kernels and loops can hold."""

import itertools
from collections.abc import Iterator

import ml_dtypes
import numpy as np

INTEGERS = {"i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8"}
FLOATS = {"half": np.float16, "bfloat": ml_dtypes.bfloat16, "float": "f4", "double": "f8"}
DTYPES = {name: np.dtype(dtype) for name, dtype in (INTEGERS | FLOATS).items()}
INTEGER_OPS = "add sub mul sdiv udiv srem urem shl lshr ashr and or xor"
INTEGER_CALLS = {
    1: "ctpop bitreverse",
    2: "smin smax umin umax sadd.sat uadd.sat ssub.sat usub.sat",
    3: "fshl fshr",
}
FLOAT_OPS = "fadd fsub fmul fdiv"
FLOAT_CALLS = {
    1: "fabs sqrt floor ceil trunc rint round roundeven",
    2: "minnum maxnum minimum maximum copysign",
    3: "fma",
}
INTEGER_TESTS = "eq ne slt sle ugt uge"
FLOAT_TESTS = "oeq one olt oge ord uno ueq une ult uge"


def list_casts(source: str, result: str) -> list[str]:
    growth = DTYPES[result].itemsize - DTYPES[source].itemsize
    grows, shrinks = growth > 0, growth < 0
    if source in INTEGERS and result in INTEGERS:
        return ["sext", "zext"] * grows + ["trunc"] * shrinks
    if source in FLOATS and result in FLOATS:
        return ["fpext"] * grows + ["fptrunc"] * shrinks
    return ["sitofp", "uitofp"] if source in INTEGERS else ["fptosi", "fptoui"]


def widen(scalar: str, lanes: int) -> str:
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def list_operations(lanes: int) -> Iterator[tuple[str, str, str]]:
    """The element of %a, %b and %c, that of %r, and the instructions between them."""
    for s in DTYPES:
        t, flag, is_float = widen(s, lanes), widen("i1", lanes), s in FLOATS
        for op in (FLOAT_OPS if is_float else INTEGER_OPS).split():
            yield s, s, f"%r = {op} {t} %a, %b"
        for arity, names in (FLOAT_CALLS if is_float else INTEGER_CALLS).items():
            operands = ", ".join(f"{t} %{name}" for name in "abc"[:arity])
            for name in names.split():
                yield s, s, f"%r = call {t} @llvm.{name}({operands})"
        for test in (FLOAT_TESTS if is_float else INTEGER_TESTS).split():
            compare = f"%p = {'f' if is_float else 'i'}cmp {test} {t} %a, %b"
            yield s, s, f"{compare}\n%r = select {flag} %p, {t} %b, {t} %c"
        if is_float:
            yield s, s, f"%r = fneg {t} %a"
            product = f"%p = call nnan {t} @llvm.fma({t} %a, {t} %b, {t} %c)"
            yield (
                s,
                s,
                f"{product}\n%r = call nnan nsz {t} @llvm.maxnum({t} %p, {t} zeroinitializer)",
            )
            continue
        for name in ("abs", "ctlz", "cttz"):
            yield s, s, f"%r = call {t} @llvm.{name}({t} %a, i1 false)"
        least = f"%p = call {t} @llvm.smin({t} %a, {t} %c)"
        yield s, s, f"{least}\n%r = call {t} @llvm.smax({t} %p, {t} zeroinitializer)"
    for source, result in itertools.permutations(DTYPES, 2):
        for cast in list_casts(source, result):
            yield source, result, f"%r = {cast} {widen(source, lanes)} %a to {widen(result, lanes)}"
    if lanes == 1:
        for op in ("add", "sub", "mul"):
            wide = f"%p = sext i64 %a to i128\n%q = zext i64 %c to i128\n%s = {op} i128 %p, %q"
            yield "i64", "i64", f"{wide}\n%t = lshr i128 %s, 9\n%r = trunc i128 %t to i64"


def draw_operands(rng: np.random.Generator, scalar: str, lanes: int) -> np.ndarray:
    """Values of %a, %b and %c for which every operation is defined, and gives no NaN."""
    if scalar in FLOATS:
        signs = [[1] * lanes, *rng.choice([-1, 1], (2, lanes))]
        return (rng.uniform(0.5, 60, (3, lanes)) * signs).astype(DTYPES[scalar])
    limit = min(np.iinfo(DTYPES[scalar]).max, 2**62)
    values = rng.integers(-limit, limit, (3, lanes)).astype(DTYPES[scalar])
    values[1] = rng.integers(1, 8, lanes)
    return values
