"""Writes StableHLO as text, with sizes that may be symbolic."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import sympy

from scaleloom._arrays import TensorSpec

# An int, or an expanded formula of sympy's.
Size: TypeAlias = Any
Shape: TypeAlias = Sequence[Size]


class Unsupported(Exception):
    """An op that has no translation. The text completes "it is not supported ..."."""


def simplify(size: Size) -> Size:
    if isinstance(size, int):
        return size
    return int(size) if (size := sympy.expand(size)).is_Integer else size


_SIZE_OPS = {
    **{"Add": "add", "Mul": "multiply", "Max": "maximum", "Min": "minimum"},
    **{"FloorDiv": "floordiv", "CleanDiv": "floordiv", "Mod": "mod", "PythonMod": "mod"},
}


def split_size(size: Size) -> tuple[str, Shape]:
    """The outermost operation of a symbolic size, and its operands."""
    if size.is_Pow and size.exp.is_Integer and size.exp > 1:
        return "multiply", [size.base] * int(size.exp)
    if type(size).__name__ not in _SIZE_OPS:
        raise Unsupported(f"with the size {size}")
    return _SIZE_OPS[type(size).__name__], size.args


def write_size(size: Size) -> str:
    """Prints a symbolic size in the syntax of `sl.extents`."""
    if size.is_Symbol or size.is_Integer:
        return str(size) if size.is_Symbol or size >= 0 else f"(0 - {-size})"
    op, operands = split_size(size)
    form = {"add": "({} + {})", "multiply": "{}*{}"}.get(op, op.removesuffix("imum") + "({}, {})")
    return functools.reduce(form.format, map(write_size, operands))


def is_static(shape: Shape) -> bool:
    return all(isinstance(size, int) for size in shape)


def require_fixed(**numbers: Any) -> None:
    """Refuses symbolic numbers, for a translation that branches on their values in Python."""
    for name, number in numbers.items():
        if isinstance(number, sympy.Basic):
            raise Unsupported(f"with a '{name}' that depends on a dynamic size")


def count(shape: Shape) -> Size:
    return simplify(math.prod(shape))


def is_float(element: str) -> bool:
    return "f" in element


def array(numbers: Iterable[int]) -> str:
    text = ", ".join(map(str, numbers))
    return f"array<i64: {text}>" if text else "array<i64>"


def dimensions(shape: Shape) -> str:
    return "".join(f"{size}x" if isinstance(size, int) else "?x" for size in shape)


@dataclasses.dataclass(frozen=True)
class Value:
    name: str
    shape: tuple[Size, ...]
    element: str
    # The number that every element has, if that is known.
    splat: float | None = dataclasses.field(default=None, compare=False)
    # The op that made it and that op's operand, if it was a reshape, a transpose or a trailing pad.
    origin: tuple[str, Value] | None = dataclasses.field(default=None, compare=False, repr=False)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> str:
        return f"tensor<{dimensions(self.shape)}{self.element}>"


@dataclasses.dataclass(frozen=True)
class Region:
    text: str
    # The names from outside it that it reads.
    captures: frozenset[str]


class Builder:
    """Collects the ops of a function. They are pure, so duplicates and unused ones are dropped."""

    def __init__(self, read_extent: Callable[[Size], Value]) -> None:
        self.location = ""
        # The text of each function that an op calls.
        self.functions: set[str] = set()
        self._read_extent = read_extent
        self._names = 0
        self._lines: list[tuple[str, str, set[str]]] = []
        self._known: dict[str, str] = {}

    def declare(self, shape: Shape, element: str) -> Value:
        """An argument of the function or of a region."""
        self._names += 1
        return Value(f"%v{self._names}", tuple(shape), element)

    def write(self, text: str, uses: Iterable[str], results: int = 1) -> str:
        """Appends an op unless an equal one exists, and returns the name of its result."""
        if (name := self._known.get(text)) is None:
            name = self._known[text] = self.declare((), "").name
            head = name if results == 1 else f"{name}:{results}"
            self._lines.append((name, f"{head} = {text}{self.location}", set(uses)))
        return name

    def emit_many(
        self,
        op: str,
        operands: Sequence[Value],
        results: Sequence[tuple[Shape, str]],
        attributes: str = "",
        regions: Sequence[Region] = (),
    ) -> list[Value]:
        values = [Value("", tuple(map(simplify, shape)), element) for shape, element in results]
        bodies = f" ({', '.join(region.text for region in regions)})" if regions else ""
        name = self.write(
            f'"{op if "." in op else "stablehlo." + op}"({", ".join(x.name for x in operands)})'
            f"{bodies} {{{attributes}}} : ({', '.join(x.type for x in operands)})"
            f" -> ({', '.join(x.type for x in values)})",
            {x.name for x in operands}.union(*(region.captures for region in regions)),
            len(values),
        )
        names = [name] if len(values) == 1 else [f"{name}#{i}" for i in range(len(values))]
        return [Value(n, x.shape, x.element) for n, x in zip(names, values, strict=True)]

    def emit(
        self,
        op: str,
        operands: Sequence[Value],
        shape: Shape,
        element: str,
        attributes: str = "",
        regions: Sequence[Region] = (),
    ) -> Value:
        return self.emit_many(op, operands, [(shape, element)], attributes, regions)[0]

    def finish(self, results: Sequence[Value]) -> tuple[list[str], set[str]]:
        """The lines that `results` need, and the names that those read from outside."""
        needed = {x.name.partition("#")[0] for x in results}
        lines = []
        for name, line, uses in reversed(self._lines):
            if name in needed:
                needed.remove(name)
                needed.update(use.partition("#")[0] for use in uses)
                lines.append(line)
        return lines[::-1], needed

    @contextlib.contextmanager
    def _nest(self, is_isolated: bool) -> Iterator[None]:
        outer = self._lines, self._known
        self._lines, self._known = [], {} if is_isolated else dict(self._known)
        try:
            yield
        finally:
            self._lines, self._known = outer

    def region(
        self,
        types: Sequence[tuple[Shape, str]],
        body: Callable[..., Sequence[Value]],
        is_isolated: bool = True,
    ) -> Region:
        with self._nest(is_isolated):
            arguments = [self.declare(*type) for type in types]
            results = body(*arguments)
            lines, needed = self.finish(results)
        head = ", ".join(f"{x.name}: {x.type}" for x in arguments)
        lines.append(
            f'"stablehlo.return"({", ".join(x.name for x in results)})'
            f" : ({', '.join(x.type for x in results)}) -> ()"
        )
        text = "\n    ".join([f"{{ ^bb0({head}):" if head else "{", *lines]) + " }"
        return Region(text, frozenset(needed - {x.name for x in arguments}))

    def combiner(self, op: str, element: str) -> Region:
        return self.region([((), element)] * 2, lambda a, b: [self.map(op, a, b)])

    def constant(self, number: float, element: str) -> Value:
        dtype = TensorSpec(element, ()).dtype
        if element == "i1":
            text = "true" if number else "false"
        elif not is_float(element):
            text = str(np.array(int(number) % 2**64, np.uint64).astype(dtype))
        elif element == "f8E8M0FNU" and number == 0:
            text = "0x00"  # It has no zero, and `torch.zeros` clears the bytes.
        else:
            with np.errstate(over="ignore"):
                text = hex(np.array(float(number)).astype(dtype).view(f"u{dtype.itemsize}"))
        value = self.emit("constant", [], (), element, f"value = dense<{text}> : tensor<{element}>")
        return dataclasses.replace(value, splat=number)

    def full(self, shape: Shape, number: float, element: str) -> Value:
        return self.broadcast(self.constant(number, element), shape)

    def size(self, size: Size, element: str = "i32") -> Value:
        """Computes `size` at run time, as a tensor of rank 0 and of the type `element`."""
        size = simplify(size)
        if isinstance(size, int):
            return self.constant(size, element)
        if size.is_Symbol:
            return self.convert(self._read_extent(size), element)
        op, operands = split_size(size)
        values = [self.size(operand, element) for operand in operands]
        if op not in ("floordiv", "mod"):
            return functools.reduce(functools.partial(self.map, op), values)
        # StableHLO divides towards zero. The compiler recognises this spelling as floor division.
        rest = self.map("remainder", *values)
        differ = self.compare("NE", *(self.map("sign", x) for x in values))
        is_off = self.map("and", differ, self.compare("NE", rest, 0))
        if op == "mod":
            return self.map("select", is_off, self.map("add", rest, values[1]), rest)
        quotient = self.map("divide", *values)
        return self.map("select", is_off, self.map("subtract", quotient, 1), quotient)

    def sizes(self, shape: Shape) -> Value:
        return self.concatenate([self.reshape(self.size(size), [1]) for size in shape], 0)

    def map(self, op: str, *operands: Value | float) -> Value:
        """An elementwise op. Numbers take the tensors' type, and shapes are broadcast."""
        values = self.align(*operands)
        return self.emit(op, values, values[0].shape, values[-1].element)

    def align(self, *operands: Value | float) -> list[Value]:
        element = [x.element for x in operands if isinstance(x, Value)][-1]
        values = [x if isinstance(x, Value) else self.constant(x, element) for x in operands]
        shape: list[Size] = [1] * max(x.rank for x in values)
        for x in values:
            for dim in range(-x.rank, 0):
                if shape[dim] == 1:
                    shape[dim] = x.shape[dim]
        return [self.broadcast(x, shape) for x in values]

    def compare(self, direction: str, a: Value | float, b: Value | float) -> Value:
        values = self.align(a, b)
        attribute = f"comparison_direction = #stablehlo<comparison_direction {direction}>"
        return self.emit("compare", values, values[0].shape, "i1", attribute)

    def convert(self, x: Value, element: str) -> Value:
        if x.element == element:
            return x
        value = self.emit("convert", [x], x.shape, element)
        return dataclasses.replace(value, splat=0) if x.splat == 0 else value

    def bitcast(self, x: Value, element: str, pieces: int = 1) -> Value:
        """Each element becomes `pieces` neighbours, with its low bits first."""
        if pieces == 1:
            return (
                x if x.element == element else self.emit("bitcast_convert", [x], x.shape, element)
            )
        split = self.emit("bitcast_convert", [x], [*x.shape, pieces], element)
        return self.reshape(split, [*x.shape[:-1], x.shape[-1] * pieces])

    def _resize(self, op: str, x: Value, shape: Shape, attributes: str = "") -> Value:
        if is_static([*shape, *x.shape]):
            value = self.emit(op, [x], shape, x.element, attributes)
        else:
            value = self.emit(f"dynamic_{op}", [x, self.sizes(shape)], shape, x.element, attributes)
        return dataclasses.replace(value, splat=x.splat)

    def broadcast(self, x: Value, shape: Shape, dims: Sequence[int] | None = None) -> Value:
        """Without `dims`, the trailing dimensions are aligned, as in NumPy."""
        if x.shape == tuple(shape):
            return x
        dims = range(len(shape) - x.rank, len(shape)) if dims is None else dims
        return self._resize("broadcast_in_dim", x, shape, f"broadcast_dimensions = {array(dims)}")

    def reshape(self, x: Value, shape: Shape) -> Value:
        shape = tuple(map(simplify, shape))
        while x.shape != shape and x.origin and x.origin[0] == "reshape":
            x = x.origin[1]
        if x.shape == shape:
            return x
        return dataclasses.replace(self._resize("reshape", x, shape), origin=("reshape", x))

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return x
        shape = [x.shape[dim] for dim in order]
        value = self.emit("transpose", [x], shape, x.element, f"permutation = {array(order)}")
        return dataclasses.replace(value, origin=(f"transpose {list(order)}", x))

    def iota(self, shape: Shape, dim: int, element: str) -> Value:
        attribute = f"iota_dimension = {dim} : i64"
        if is_static(shape):
            return self.emit("iota", [], shape, element, attribute)
        return self.emit("dynamic_iota", [self.sizes(shape)], shape, element, attribute)

    def slice(self, x: Value, dim: int, start: Size, length: Size, step: int = 1) -> Value:
        start, length = simplify(start), simplify(length)
        if length == x.shape[dim]:
            return x

        def put(others: Shape, size: Size) -> list[Size]:
            return [*others[:dim], size, *others[dim + 1 :]]

        shape = put(x.shape, length)
        if x.splat is not None:
            return self.full(shape, x.splat, x.element)
        starts, steps = put([0] * x.rank, start), put([1] * x.rank, step)
        limits = put(x.shape, start if length == 0 else start + (length - 1) * step + 1)
        if not is_static([*x.shape, start, length]):
            operands = [x, self.sizes(starts), self.sizes(limits), self.sizes(steps)]
            return self.emit("real_dynamic_slice", operands, shape, x.element)
        attributes = (
            f"start_indices = {array(starts)}, limit_indices = {array(limits)}, "
            f"strides = {array(steps)}"
        )
        return self.emit("slice", [x], shape, x.element, attributes)

    def pad(self, x: Value, low: Shape, high: Shape, fill: float) -> Value:
        low, high = list(map(simplify, low)), list(map(simplify, high))
        if all(amount == 0 for amount in [*low, *high]):
            return x
        shape = [a + size + b for a, size, b in zip(low, x.shape, high, strict=True)]
        operands, none = [x, self.constant(fill, x.element)], [0] * x.rank
        if not is_static([*x.shape, *low, *high]):
            amounts = map(self.sizes, (low, high, none))
            value = self.emit("dynamic_pad", [*operands, *amounts], shape, x.element)
        else:
            attributes = (
                f"edge_padding_low = {array(low)}, edge_padding_high = {array(high)}, "
                f"interior_padding = {array(none)}"
            )
            value = self.emit("pad", operands, shape, x.element, attributes)
        return dataclasses.replace(value, origin=("pad", x)) if low == none else value

    def concatenate(self, parts: Sequence[Value], dim: int) -> Value:
        parts = [x for x in parts if x.shape[dim] != 0] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        shape = list(parts[0].shape)
        shape[dim] = sum(x.shape[dim] for x in parts)
        return self.emit("concatenate", parts, shape, parts[0].element, f"dimension = {dim} : i64")

    def identity(self, op: str, element: str) -> Value:
        if op in ("add", "or", "multiply", "and"):
            return self.constant(op in ("multiply", "and"), element)
        if is_float(element):
            return self.constant(-math.inf if op == "maximum" else math.inf, element)
        if element == "i1":
            return self.constant(op == "minimum", element)
        limits = np.iinfo(TensorSpec(element, ()).dtype)
        return self.constant(limits.min if op == "maximum" else limits.max, element)

    def reduce(self, op: str, x: Value, dims: Sequence[int], keep: bool = False) -> Value:
        if not dims:
            return x
        result = self.emit(
            "reduce",
            [x, self.identity(op, x.element)],
            [size for dim, size in enumerate(x.shape) if dim not in dims],
            x.element,
            f"dimensions = {array(sorted(dims))}",
            [self.combiner(op, x.element)],
        )
        kept = [1 if dim in dims else size for dim, size in enumerate(x.shape)]
        return self.reshape(result, kept) if keep else result

    def dot(self, a: Value, b: Value, batch: int, dims: tuple[int, int], element: str) -> Value:
        """Contracts `dims`. The first `batch` dimensions of both are the batch."""
        shape = [size for dim, size in enumerate(a.shape) if dim != dims[0]]
        shape += [size for dim, size in enumerate(b.shape) if dim >= batch and dim != dims[1]]
        shared = list(range(batch))
        numbers = (
            f"lhs_batching_dimensions = {shared}, rhs_batching_dimensions = {shared}, "
            f"lhs_contracting_dimensions = [{dims[0]}], rhs_contracting_dimensions = [{dims[1]}]"
        )
        attribute = f"dot_dimension_numbers = #stablehlo.dot<{numbers}>"
        return self.emit("dot_general", [a, b], shape, element, attribute)
