"""The symbols in a graph's shapes, and their values in a call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import sympy
import torch
from torch.utils._sympy.functions import Max, Min
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from scaleloom._torch.ir import Size, Unsupported


def get_expression(size: int | torch.SymInt) -> Size:
    return size if isinstance(size, int) else size.node.expr


def list_sizes(value: Any) -> Iterator[tuple[int | None, Size]]:
    """Each dimension of a fake tensor with its size, or a symbolic int with no dimension."""
    if isinstance(value, torch.Tensor):
        yield from enumerate(map(get_expression, value.shape))
    elif isinstance(value, torch.SymInt):
        yield None, get_expression(value)


def substitute(number: Size, values: dict[Size, int]) -> Size:
    return number.xreplace({name: sympy.Integer(values[name]) for name in number.free_symbols})


def evaluate(size: Size, values: dict[Size, int]) -> int:
    if isinstance(size, int):
        return size
    if size in values:
        return values[size]
    result = substitute(size, values)
    return int(bool(result) if result.is_Boolean else result)


def read_number(number: Any, values: dict[Size, int]) -> Any:
    """A Python number for one of PyTorch's symbolic ones. Anything else is returned as it is."""
    kind = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}.get(type(number))
    return kind(substitute(number.node.expr, values)) if kind else number


def decide_extremes(size: Size, most: dict[Size, int]) -> Size:
    """Replaces each `min` or `max` by the operand that wins for all symbols from 1 to `most`.

    PyTorch leaves sizes such as `64 - max(64 - s, 0)`, and only asserts that they equal `s`.
    """
    ranges = {symbol: ValueRanges(1, max(bound, 1)) for symbol, bound in most.items()}

    def decide(extreme: Size) -> Size:
        sign = 1 if isinstance(extreme, Max) else -1
        for winner in extreme.args:
            if all(bound_sympy(sign * (winner - x), ranges).lower >= 0 for x in extreme.args):
                return winner
        return extreme

    return size.replace(
        lambda x: isinstance(x, (Min, Max)) and x.free_symbols <= most.keys(), decide
    )


class Symbols:
    """Reads each symbol off the first input that has it, alone or as `a * symbol + b`."""

    def __init__(self, inputs: Sequence[Any]) -> None:
        self._places: dict[Size, tuple[int, int | None, int, int]] = {}
        # The symbols that are in some input's shape. The others are numbers, such as offsets.
        self.in_shapes: set[Size] = set()
        for index, value in enumerate(inputs):
            for dim, size in list_sizes(value):
                symbols: set[Size] = getattr(size, "free_symbols", set())
                if dim is not None:
                    self.in_shapes.update(symbols)
                if len(symbols) == 1:
                    (symbol,) = symbols
                    offset, term = size.as_coeff_Add()
                    factor, rest = term.as_coeff_Mul()
                    if rest == symbol:
                        self._places.setdefault(symbol, (index, dim, int(factor), int(offset)))

    def __len__(self) -> int:
        return len(self._places)

    def check(self, size: Size) -> None:
        if not size.free_symbols <= self._places.keys():
            raise Unsupported("with a size that depends on the data")

    def read(self, inputs: Sequence[Any]) -> dict[Size, int]:
        return {
            symbol: ((inputs[index] if dim is None else inputs[index].shape[dim]) - offset)
            // factor
            for symbol, (index, dim, factor, offset) in self._places.items()
        }
