"""`_grouped_mm` and `_scaled_grouped_mm`, as ragged dots."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch.nn.functional import ScalingType

from scaleloom._torch import scaled
from scaleloom._torch.importer import Importer, translates
from scaleloom._torch.ir import Size, Unsupported, Value, count, is_static
from scaleloom._torch.ops.indexing import take
from scaleloom._torch.ops.quantized import (
    name_layout,
    read_blocks,
    require_whole_blocks,
    round_up,
    unpack,
)
from scaleloom._torch.scaled import Level, Scaled

_MN_K4 = '"c/4, r/4, r%4, c%4"'


def _read_sizes(g: Importer, offsets: Value | None, length: Size) -> Value:
    """The size of each group, from `offsets`, which are their ends along an axis of `length`."""
    if offsets is None or offsets.rank != 1 or offsets.element != "i32":
        raise Unsupported("unless offs is a vector of int32")
    if not is_static(offsets.shape):
        raise Unsupported("with a dynamic number of groups")
    starts = g.slice(g.pad(offsets, [1], [0], 0), 0, 0, offsets.shape[0])
    is_wrong = g.map(
        "or", g.compare("LT", offsets, starts), g.compare("GT", offsets, g.size(length))
    )
    g.require(is_wrong, "offs must not be negative, decrease or pass the end of their dimension")
    # The check is reported only after the plan has run, so bad offsets must give harmless sizes.
    return g.map("select", g.reduce("or", is_wrong, [0]), 0, g.map("subtract", offsets, starts))


def _multiply_ragged(g: Importer, a: Value, b: Value, dim: int, offsets: Value | None) -> Value:
    """`[M, K]` in groups along `dim`, by `[groups, K, N]` if that is 0, and else by `[K, N]`."""
    sizes = _read_sizes(g, offsets, a.shape[dim])
    numbers = (
        "ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [1], "
        f"rhs_contracting_dimensions = [{b.rank - 2}], lhs_ragged_dimensions = [{dim}], "
        f"rhs_group_dimensions = {[0] * (b.rank - 2)}>"
    )
    shape = [*sizes.shape[:dim], a.shape[0], b.shape[-1]]
    return g.emit("chlo.ragged_dot", [a, b, sizes], shape, "f32", numbers)


def _swap(g: Importer, x: Value) -> Value:
    return g.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


@translates("_grouped_mm")
def _grouped_mm(
    g: Importer, a: Value, b: Value, offsets: Value | None, bias: Value | None, *_: Any
) -> Value:
    if bias is not None:
        raise Unsupported("with a bias")
    if a.rank == 2:
        return _multiply_ragged(g, a, b, int(b.rank == 2), offsets)
    if b.rank == 3:
        return g.dot(a, b, 1, (2, 1), "f32")
    return _swap(g, _multiply_ragged(g, _swap(g, b), _swap(g, a), 0, offsets))


@translates("transformers.grouped_mm_fallback")
def _multiply_experts(g: Importer, rows: Value, experts: Value, offsets: Value) -> Value:
    """What transformers traces in place of `_grouped_mm`, for experts that are not bf16."""
    return _multiply_ragged(g, rows, experts, 0, g.convert(offsets, "i32"))


class _Groups:
    """The groups into which the rows of a matrix are sorted."""

    def __init__(self, g: Importer, offsets: Value | None, rows: Size) -> None:
        self.g, self.rows = g, rows
        self.sizes = _read_sizes(g, offsets, rows)
        self.count = self.sizes.shape[0]

    def _sum_earlier(self, lengths: Value) -> Value:
        g, square = self.g, [self.count] * 2
        is_earlier = g.compare("LT", g.iota(square, 1, "i32"), g.iota(square, 0, "i32"))
        return g.reduce("add", g.map("select", is_earlier, lengths, 0), [1])

    def spread(self, values: Value) -> Value:
        """Gives each row its group's value, as `[rows, 1]`. Rows left over get the last one's."""
        g = self.g
        ends = g.map("add", self._sum_earlier(self.sizes), self.sizes)
        is_past = g.compare("GE", g.iota([self.rows, self.count], 0, "i32"), ends)
        numbers = g.reduce("add", g.convert(is_past, "i32"), [1], keep=True)
        return take(g, values, {0: numbers})

    def read_scales(self, scales: Value, columns: int, packing: str) -> Value:
        """`[rows, columns]`, from a buffer in which each group's scales are packed apart."""
        g, padded = self.g, round_up(columns, 4)

        def times(x: Value, factor: Value | int) -> Value:
            return g.map("multiply", x, factor)

        def count_tiles(x: Value, size: int) -> Value:
            return g.map("divide", g.map("add", x, size - 1), size)

        def digit(x: Value, unit: int, base: int = 0) -> Value:
            x = g.map("divide", x, unit)
            return g.map("remainder", x, base) if base else x

        first = self.spread(self._sum_earlier(self.sizes))
        r = g.map("subtract", g.iota([self.rows, 1], 0, "i32"), first)
        c = g.iota([1, columns], 1, "i32")
        if packing == "swizzled_128x4":
            lengths = times(count_tiles(self.sizes, 128), 128 * padded)
            terms = [times(digit(r, 128), 128 * padded), times(digit(r, 1, 32), 16)]
            terms += [times(digit(r, 32, 4), 4), times(digit(c, 4), 512), digit(c, 1, 4)]
        elif packing == _MN_K4:
            quads = count_tiles(self.sizes, 4)
            lengths = times(quads, 4 * padded)
            terms = [times(r, 4), times(digit(c, 4), self.spread(times(quads, 16))), digit(c, 1, 4)]
        elif packing == "BlockWise1x128":
            lengths, terms = times(self.sizes, columns), [r, times(c, self.spread(self.sizes))]
        elif packing == "BlockWise128x128":
            lengths = times(count_tiles(self.sizes, 128), padded)
            terms = [times(digit(r, 128), padded), c]
        else:
            raise Unsupported(f"with the scales of a 2-D operand in the layout {packing}")
        length = count(scales.shape)
        is_short = g.compare("GT", g.reduce("add", lengths, [0]), g.size(length))
        g.require(is_short, "there are too few scales for these groups, each padded on its own")
        index = self.spread(self._sum_earlier(lengths))
        for term in terms:
            index = g.map("add", index, term)
        return take(g, g.reshape(scales, [length]), {0: index})


class _Operand(NamedTuple):
    """Codes with K last, and one recipe for each tensor of scales."""

    codes: Value
    scales: Sequence[Value]
    recipes: Sequence[str]
    layout: str


def _shape_scales(g: Importer, scales: Value, shape: Sequence[Size], recipe: str) -> Value:
    if count(scales.shape) != count(shape):
        raise Unsupported(f"with {count(scales.shape)} {recipe} scales, in place of {count(shape)}")
    return g.reshape(scales, shape)


def _read_block(codes: Value, recipe: str) -> int:
    block = int(recipe.partition("x")[2])
    require_whole_blocks(codes, block)
    return block


def _read_stack(g: Importer, operand: _Operand) -> Scaled:
    """Assembles a 3-D operand, whose codes are `[groups, rows, K]`."""
    codes, layout, levels = operand.codes, "row_major", []
    if not is_static(codes.shape):
        raise Unsupported("with a dynamic 3-D operand")
    groups, rows, k = codes.shape
    for values, recipe in zip(operand.scales, operand.recipes, strict=True):
        if recipe == "TensorWise" and count(values.shape) == 1:
            levels.append(Level(g.reshape(values, ()), 0, 0))
        elif recipe == "TensorWise":
            levels.append(Level(_shape_scales(g, values, [groups, 1, 1], recipe), rows, 0))
        elif recipe == "RowWise":
            levels.append(Level(_shape_scales(g, values, [groups, rows, 1], recipe), 1, 0))
        elif values.element != "f32":
            layout = operand.layout
            levels.append(read_blocks(g, codes, values, _read_block(codes, recipe), layout))
        elif recipe == "BlockWise128x128":
            columns = k // _read_block(codes, recipe)
            shape = [groups, (rows + 127) // 128, round_up(columns, 4)]
            values = g.slice(_shape_scales(g, values, shape, recipe), 2, 0, columns)
            levels.append(Level(values, 128, 128))
        else:
            block = _read_block(codes, recipe)
            values = _shape_scales(g, values, [groups, k // block, rows], recipe)
            levels.append(Level(_swap(g, values), 1, block))
    return scaled.assemble(g, codes, levels, "f32", layout)


def _multiply_rows(g: Importer, rows: _Operand, stack: _Operand, offsets: Value | None) -> Value:
    codes, levels, factors = rows.codes, [], []
    groups = _Groups(g, offsets, codes.shape[0])
    if groups.count != stack.codes.shape[0]:
        raise Unsupported(f"with {groups.count} offs for {stack.codes.shape[0]} matrices")
    for values, recipe in zip(rows.scales, rows.recipes, strict=True):
        if recipe == "TensorWise" and count(values.shape) == 1:
            levels.append(Level(g.reshape(values, ()), 0, 0))
        elif recipe == "TensorWise":
            # Tensor cores take one global scale, so one for each group is applied after the dot.
            factors.append(groups.spread(_shape_scales(g, values, [groups.count], recipe)))
        elif recipe == "RowWise":
            levels.append(Level(_shape_scales(g, values, [groups.rows, 1], recipe), 1, 0))
        else:
            block = _read_block(codes, recipe)
            packing = recipe if values.element == "f32" else rows.layout
            if packing == "row_major":
                levels.append(read_blocks(g, codes, values, block, packing))
            else:
                values = groups.read_scales(values, codes.shape[1] // block, packing)
                levels.append(Level(values, 1, block))
    lhs = scaled.assemble(g, codes, levels, "f32")
    product = scaled.ragged_dot(g, lhs, _read_stack(g, stack), groups.sizes)
    for factor in factors:
        product = g.map("multiply", product, factor)
    return product


def _multiply_scaled(
    g: Importer, a: _Operand, b: _Operand, offsets: Value | None, bias: Value | None
) -> Value:
    if bias is not None:
        raise Unsupported("with a bias")
    if a.codes.shape[-1] != b.codes.shape[-1]:
        raise Unsupported("on operands that differ in K")
    if a.codes.rank == b.codes.rank == 2:
        raise Unsupported("with groups along K")
    if a.codes.rank == 2:
        return _multiply_rows(g, a, b, offsets)
    if b.codes.rank == 2:
        return _swap(g, _multiply_rows(g, b, a, offsets))
    return scaled.dot(g, _read_stack(g, a), _read_stack(g, b))


def _read_codes(g: Importer, a: Value, b: Value) -> list[Value]:
    return [unpack(g, a), unpack(g, _swap(g, b))]


@translates("_scaled_grouped_mm")
def _scaled_grouped_mm(g: Importer, a: Value, b: Value, *rest: Any) -> Value:
    """It takes f32 scales by row, or MXFP8's in the 128x4 layout."""
    both_scales, (offsets, bias) = rest[:2], rest[2:4]
    operands = [
        _Operand(codes, [scales], ["RowWise"], "row_major")
        if scales.element == "f32"
        else _Operand(codes, [scales], ["BlockWise1x32"], "swizzled_128x4")
        for codes, scales in zip(_read_codes(g, a, b), both_scales, strict=True)
    ]
    return _multiply_scaled(g, operands[0], operands[1], offsets, bias)


@translates("_scaled_grouped_mm_v2")
def _scaled_grouped_mm_v2(g: Importer, a: Value, b: Value, *rest: Any) -> Value:
    offsets, bias, _out_dtype, dims = rest[6:10]
    if dims and [dims[0] % a.rank, dims[1] % b.rank] != [a.rank - 1, b.rank - 2]:
        raise Unsupported("with a contraction_dim")
    operands = []
    for codes, (scales, numbers, swizzles) in zip(
        _read_codes(g, a, b), (rest[:3], rest[3:6]), strict=True
    ):
        recipes = [ScalingType(number).name for number in numbers]
        operands.append(_Operand(codes, scales, recipes, name_layout(swizzles, recipes[0])))
    return _multiply_scaled(g, operands[0], operands[1], offsets, bias)
