"""`_scaled_mm` and its kin, and the ops that stand for torchao's tensors."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.nn.functional import ScalingType, SwizzleType

from scaleloom._torch import scaled
from scaleloom._torch.importer import Importer, translates
from scaleloom._torch.ir import Size, Unsupported, Value, count, is_static, simplify
from scaleloom._torch.ops.dots import add_product
from scaleloom._torch.ops.elementwise import cast
from scaleloom._torch.scaled import Level, Scaled

# The rows and columns of each layout's tiles.
_TILES = {
    "row_major": (1, 1),
    "swizzled_128x4": (128, 4),
    "swizzled_32x8": (32, 8),
    '"c/4, r/4, r%4, c%4"': (4, 4),
    '"c/4, r, c%4"': (1, 4),
    '"c/8, r, c%8"': (1, 8),
}
# Indexed by the value of a `SwizzleType`. SWIZZLE_128 groups the scales of 128 codes, so it has two
# entries: 4 scales for blocks of 32, and then 8 for blocks of 16.
_LAYOUTS = list(_TILES)


def round_up(size: Size, multiple: int) -> Size:
    return size if multiple == 1 else simplify((size + multiple - 1) // multiple * multiple)


def _pad_to_tiles(codes: Value, block: int, layout: str) -> list[Size]:
    rows, columns = _TILES[layout]
    *batch, height, k = codes.shape
    return [*batch, round_up(height, rows), round_up(k // block, columns)]


def require_whole_blocks(codes: Value, block: int) -> None:
    if not isinstance(codes.shape[-1], int) or codes.shape[-1] % block:
        raise Unsupported(f"unless K is a fixed multiple of {block}")


def read_blocks(g: Importer, codes: Value, scales: Value, block: int, layout: str) -> Level:
    """Reads `scales` as one for each `block` codes along K, padded to the tiles of `layout`."""
    require_whole_blocks(codes, block)
    shape = _pad_to_tiles(codes, block, layout)
    if is_static([*shape, *scales.shape]) and count(shape) != count(scales.shape):
        raise Unsupported(
            f"with {count(scales.shape)} scales for {' x '.join(map(str, codes.shape))} codes, "
            f"where {layout} has {count(shape)}"
        )
    return Level(g.reshape(scales, shape), 1, block)


def _undo_to_blocked(scales: Value, columns: int) -> Value | None:
    """The matrix that torchao's `to_blocked` made `scales` of, if its rows are dynamic.

    `sl-absorb-chains` cannot follow a dimension that is padded by a dynamic amount.
    """

    def skip(x: Value, move: str) -> Value:
        while x.origin and x.origin[0] == move:
            x = x.origin[1]
        return x

    for tile in ((4, 32, 4), (128, (columns + 3) // 4, 4)):
        move, scales = skip(scales, "reshape").origin or ("", scales)
        if move != "transpose [0, 2, 1, 3]" or scales.shape[1:] != tile:
            return None
    padded = skip(scales, "reshape")
    matrix = skip(padded, "pad")
    is_whole = padded.shape[1:] == (round_up(columns, 4),) and matrix.shape[1:] == (columns,)
    return matrix if is_whole and not is_static(matrix.shape) else None


def unpack(g: Importer, codes: Value) -> Value:
    return g.bitcast(codes, "f4E2M1FN", 2) if codes.element == "ui8" else codes


def _rounds(g: Importer) -> bool:
    """Whether dequantized values must be rounded to their float type, as eager mode rounds them.

    A user who asks for quantized activations has already chosen speed over that exactness.
    """
    return g.element != "f32" and g.options.get("activations", "") in ("", "exact")


@translates("scaleloom.dequantize_floats")
def _dequantize_floats(g: Importer, codes: Value, scales: Value, *rest: Any) -> Scaled:
    global_scale, element, block, is_swizzled, _ = rest
    if element.startswith("f6"):
        codes = g.bitcast(g.convert(codes, "ui6"), element)
    codes, layout = unpack(g, codes), "swizzled_128x4" if is_swizzled else "row_major"
    levels = [read_blocks(g, codes, scales, block, layout)]
    if global_scale is not None:
        levels.append(Level(g.reshape(global_scale, ()), 0, 0))
    # A code times one block scale is exact in bf16, so that needs no rounding.
    rounds = _rounds(g) and (global_scale is not None or g.element == "f16")
    return scaled.assemble(g, codes, levels, g.element, layout, rounds=rounds)


@translates("scaleloom.dequantize_integers")
def _dequantize_integers(g: Importer, codes: Value, scales: Value, *rest: Any) -> Scaled:
    zero_points, bits, _ = rest
    pairs = zip(codes.shape, scales.shape, strict=True)
    rows, columns = (0 if blocks == 1 else simplify(size // blocks) for size, blocks in pairs)
    if not is_static([codes.shape[1], rows, columns]):
        raise Unsupported("with a dynamic K, or dynamic blocks")

    def level(values: Value) -> Level:
        return Level(values if rows or columns else g.reshape(values, ()), rows, columns)

    offset = []
    if zero_points is not None and not g.is_zero(zero_points):
        product = g.map("multiply", g.convert(zero_points, "f32"), g.convert(scales, "f32"))
        offset = [level(g.map("negate", product))]
    codes = g.convert(codes, "i4" if bits <= 4 else "i8")
    return scaled.assemble(g, codes, [level(scales)], g.element, offset=offset, rounds=_rounds(g))


@translates("scaleloom.round_to_mx")
def _round_to_mx(g: Importer, x: Value, element: str, block: int, rule: str) -> Scaled:
    return scaled.quantize(g, x, f"{element}, scales = [f8E8M0FNU per [1, {block}]]", rule)


@translates("scaleloom.round_to_nvfp4")
def _round_to_nvfp4(g: Importer, x: Value, global_scale: Value | None) -> Scaled:
    x = g.convert(x, "f32")
    if global_scale is not None and g.options.get("target", "").startswith("sm_"):
        # `sl.quantize` writes the tensor cores' layout for any number of rows.
        return scaled.quantize(g, g.map("divide", x, global_scale), "nvfp4_no_global", "nearest")
    # No rule of `sl.quantize` breaks ties as torchao does, which multiplies by reciprocals.
    blocks = g.reshape(x, [x.shape[0], x.shape[1] // 16, 16])
    ideal = g.map("divide", g.reduce("maximum", g.map("abs", blocks), [2]), 6)
    inverse: Value | float = 1
    if global_scale is not None:
        ideal, inverse = g.map("divide", ideal, global_scale), g.map("divide", 1, global_scale)
    scales = g.convert(g.map("clamp", 2**-6, ideal, 448), "f8E4M3FN")
    factors = g.broadcast(g.map("divide", inverse, g.convert(scales, "f32")), blocks.shape, [0, 1])
    codes = g.convert(g.map("clamp", -6, g.map("multiply", blocks, factors), 6), "f4E2M1FN")
    return scaled.assemble(g, g.reshape(codes, x.shape), [Level(scales, 1, 16)], "f32")


def _read_side(
    g: Importer,
    codes: Value,
    scales: Sequence[Value],
    recipes: Sequence[str],
    layout: str,
    is_transposed: bool,
) -> Scaled:
    """`codes` are `[rows, K]`. `is_transposed` says that f32 block scales have K first."""
    rows, k = codes.shape
    levels = []
    for values, recipe in zip(scales, recipes, strict=True):
        if recipe == "TensorWise":
            levels.append(Level(g.reshape(values, ()), 0, 0))
        elif recipe == "RowWise":
            levels.append(Level(g.reshape(values, [rows, 1]), 1, 0))
        elif values.element != "f32":
            block = int(recipe.partition("x")[2])
            if layout == "swizzled_128x4" and (plain := _undo_to_blocked(values, k // block)):
                values, layout = plain, "row_major"
            levels.append(read_blocks(g, codes, values, block, layout))
        elif values.rank == 2 and isinstance(k, int) and k % 128 == 0:
            height = 1 if recipe == "BlockWise1x128" else 128
            if is_transposed:
                values = g.transpose(values, [1, 0])
            if values.shape[0] != simplify((rows + height - 1) // height):
                raise Unsupported(f"with {recipe} scales of the shape {list(values.shape)}")
            levels.append(Level(g.slice(values, 1, 0, k // 128), height, 128))
        else:
            raise Unsupported(f"with {recipe} scales, unless K is a fixed multiple of 128")
    is_blocked = scales[0].element != "f32"
    return scaled.assemble(g, codes, levels, "f32", layout if is_blocked else "row_major")


def _read_codes(g: Importer, a: Value, b: Value) -> tuple[Value, Value]:
    if not is_static(b.shape):
        raise Unsupported("with a dynamic right operand")
    return unpack(g, a), unpack(g, g.transpose(b, [1, 0]))


def _infer_recipe(codes: Value, scales: Value, is_right: bool) -> tuple[str, str]:
    """`_scaled_mm` states neither the blocks nor their layout, so infer them from the scales."""
    rows = codes.shape[0]
    if scales.element != "f32":
        block = 32 if scales.element == "f8E8M0FNU" else 16
        plain, padded = (count(_pad_to_tiles(codes, block, name)) for name in _LAYOUTS[:2])
        is_plain = count(scales.shape) == plain != padded
        return f"BlockWise1x{block}", "row_major" if is_plain else "swizzled_128x4"
    if count(scales.shape) == 1:
        return "TensorWise", "row_major"
    if count(scales.shape) == rows:
        return "RowWise", "row_major"
    is_by_row = scales.rank == 2 and scales.shape[is_right] == rows
    return "BlockWise1x128" if is_by_row else "BlockWise128x128", "row_major"


def _finish(g: Importer, product: Value, bias: Value | None) -> Value:
    return cast(g, product if bias is None else add_product(g, bias, product, 1, 1))


@translates("_scaled_mm")
def _scaled_mm(g: Importer, a: Value, b: Value, *rest: Any) -> Value:
    scales, (bias, result_scale) = rest[:2], rest[2:4]
    if result_scale is not None and g.element.startswith("f8"):
        raise Unsupported("with scale_result")
    sides = []
    for is_right, codes in enumerate(_read_codes(g, a, b)):
        recipe, layout = _infer_recipe(codes, scales[is_right], bool(is_right))
        sides.append(_read_side(g, codes, [scales[is_right]], [recipe], layout, bool(is_right)))
    return _finish(g, scaled.dot(g, *sides), bias)


def name_layout(swizzles: Sequence[int], recipe: str) -> str:
    swizzle = SwizzleType(swizzles[0] if swizzles else 0)
    if swizzle.value > 4:
        raise Unsupported(f"with {swizzle.name}")
    return _LAYOUTS[swizzle.value + (swizzle.value == 4 and recipe == "BlockWise1x16")]


def _multiply_by_recipes(
    g: Importer, a: Value, b: Value, settings: Sequence[Any], dims: Any
) -> Value:
    """`settings` are the scales, recipes and swizzles of `a`, and then those of `b`."""
    if dims and [dim % 2 for dim in dims] != [1, 0]:
        raise Unsupported("with a contraction_dim")
    sides = []
    for codes, (scales, numbers, swizzles) in zip(
        _read_codes(g, a, b), (settings[:3], settings[3:6]), strict=True
    ):
        recipes = [ScalingType(number).name for number in numbers]
        layout = name_layout(swizzles, recipes[0])
        is_transposed = recipes[0] == "BlockWise128x128"
        sides.append(_read_side(g, codes, scales, recipes, layout, is_transposed))
    return scaled.dot(g, *sides)


@translates("_scaled_mm_v2")
def _scaled_mm_v2(g: Importer, a: Value, b: Value, *rest: Any) -> Value:
    settings, (bias, _out_dtype, dims) = rest[:6], rest[6:9]
    return _finish(g, _multiply_by_recipes(g, a, b, settings, dims), bias)


@translates("_scaled_addmm")
def _scaled_addmm(g: Importer, bias: Value, a: Value, b: Value, *rest: Any) -> Value:
    settings, (dims, beta, alpha) = rest[:6], rest[6:9]
    return add_product(g, bias, _multiply_by_recipes(g, a, b, settings, dims), beta, alpha)


@translates("_weight_int8pack_mm")
def _weight_int8_mm(g: Importer, x: Value, codes: Value, scales: Value) -> Value:
    level = Level(g.reshape(scales, [codes.shape[0], 1]), 1, 0)
    return scaled.dot(g, x, scaled.assemble(g, codes, [level], "f32"))


@functools.cache
def _find_int4_partner() -> int:
    """The row that shares its bytes with row 0 in PyTorch's packing, which varies by processor."""
    with unset_fake_temporarily():
        # Column `k` holds the digit `k` of each row's number, in base 8.
        digits = torch.arange(64, dtype=torch.int32)[:, None] // torch.tensor([1, 8]).int() % 8
        firsts = [
            int(torch.ops.aten._convert_weight_to_int4pack_for_cpu(column, 1).flatten()[0]) >> 4
            for column in (digits[:, k, None].expand(64, 32).contiguous() for k in (0, 1))
        ]
    return firsts[0] + 8 * firsts[1]


@translates("_weight_int4pack_mm_for_cpu")
def _weight_int4_mm(g: Importer, x: Value, packed: Value, group: int, factors: Value) -> Value:
    """Undoes the packing of PyTorch's CPU kernel, and multiplies.

    It stores blocks of rows, each with K as its slowest axis. Depending on the processor, a byte
    holds two adjacent rows, or one row from each half of the block.
    """
    rows, k, partner = packed.shape[0], x.shape[1], _find_int4_partner()
    if not is_static([rows, k, group]):
        raise Unsupported("with a dynamic weight")
    nibbles = g.reshape(g.bitcast(packed, "ui4", 2), [rows * k])
    block = max(2 * partner, 32)
    whole, parts = rows // block * block, []
    for start, length, height in ((0, whole, block), (whole, rows - whole, rows - whole)):
        if length:
            part = g.slice(nibbles, 0, start * k, length * k)
            part = g.reshape(part, [length // height, k, height // 2, 2])
            order = [0, 3, 2, 1] if height == 2 * partner > 2 else [0, 2, 3, 1]
            parts.append(g.reshape(g.transpose(part, order), [length, k]))
    codes = g.convert(g.map("subtract", g.convert(g.concatenate(parts, 0), "i8"), 8), "i4")
    scales, offsets = (
        Level(
            g.transpose(g.reshape(g.slice(factors, 2, i, 1), [k // group, rows]), [1, 0]), 1, group
        )
        for i in (0, 1)
    )
    return scaled.dot(g, x, scaled.assemble(g, codes, [scales], "f32", offset=[offsets]))


@translates("mslk.bf16i4bf16_rowwise")
def _multiply_by_int4(g: Importer, x: Value, packed: Value, *factors: Value) -> Value:
    """`Int4Tensor`'s product: signed nibbles, and scales and offsets of the shape `[groups, N]`."""
    codes = g.bitcast(packed, "i4", 2)
    if not is_static([*codes.shape, *factors[0].shape]):
        raise Unsupported("with a dynamic weight")
    scales, offsets = (
        Level(g.transpose(values, [1, 0]), 1, codes.shape[1] // values.shape[0])
        for values in factors[:2]
    )
    return scaled.dot(g, x, scaled.assemble(g, codes, [scales], "f32", offset=[offsets]))
