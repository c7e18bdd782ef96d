//===- TableMatcher.cpp - Codes and scales behind a table -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TableMatcher.h"
#include "Tabulation.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cfloat>
#include <set>

using namespace mlir;
using namespace mlir::sl;

/// JAX computes `exp2(x)` as `exp(x * ln 2)`, which is off by up to this much.
static constexpr double kExp2Error = 1e-5;
/// The codes of 1 and of NaN in E8M0.
static constexpr uint8_t kUnitExponent = 127, kNaNExponent = 255;

namespace {
/// A table as `(codes - zero) * factor`.
struct TableFit {
  ElementType element;
  int64_t zero;
  double factor;
  SmallVector<uint8_t> codes;
  /// Whether the table has a NaN that the element type lacks.
  bool dropsNaN;
};
} // namespace

static std::optional<TableFit> fitTable(ArrayRef<double> table,
                                        ElementType element, double factor) {
  TableFit fit = {element, 0, factor, {}, false};
  if (getInfo(element).kind == scaleloom::ElementInfo::Kind::Unsigned)
    for (double value : table)
      if (value / factor >= -getMax(element))
        fit.zero = std::max(fit.zero, -int64_t(std::llround(value / factor)));
  for (double value : table) {
    uint64_t code = encode(element, value / factor + double(fit.zero));
    // Adding a zero point of 0 would lose the sign of -0.
    if (fit.zero == 0)
      code = encode(element, value / factor);
    const double decoded = (decode(element, code) - double(fit.zero)) * factor;
    const double slack = factor == 1 ? 0 : std::abs(value) * FLT_EPSILON;
    if (std::isnan(value))
      fit.dropsNaN |= !std::isnan(decoded);
    else if (decoded != value &&
             !(std::isfinite(value) && std::abs(decoded - value) <= slack))
      return std::nullopt;
    fit.codes.push_back(uint8_t(code));
  }
  return fit;
}

/// Finds the narrowest element type whose values, times one factor, are the
/// table's. A table of up to 16 values must fit 4 bits. One of two values is a
/// mask, and is refused.
static std::optional<TableFit> fitTable(ArrayRef<double> table,
                                        bool isInteger) {
  std::set<double> distinct;
  double largest = 0;
  for (double value : table)
    if (std::isfinite(value)) {
      distinct.insert(value);
      largest = std::max(largest, std::abs(value));
    }
  if (distinct.size() <= 2)
    return std::nullopt;
  SmallVector<ElementType> elements;
  for (int index = 0; index < scaleloom::kNumElementTypes; ++index)
    if (const auto element = ElementType(index);
        !Format{element}.findFault() && !(isInteger && isFloat(element)) &&
        getBitWidth(element) <= (distinct.size() <= 16 ? 4 : 8))
      elements.push_back(element);
  llvm::sort(elements, [](ElementType a, ElementType b) {
    return std::pair(getBitWidth(a), a) < std::pair(getBitWidth(b), b);
  });

  for (ElementType element : elements)
    if (std::optional<TableFit> fit = fitTable(table, element, 1))
      return fit;
  if (isInteger)
    return std::nullopt;
  for (ElementType element : elements)
    for (uint64_t code = 0; code < 1U << getBitWidth(element); ++code)
      if (const auto factor = float(largest / std::abs(decode(element, code)));
          std::isnormal(factor))
        if (std::optional<TableFit> fit = fitTable(table, element, factor))
          return fit;
  return std::nullopt;
}

/// The E8M0 code of a scale that is nearly a power of two. 2^128 is NaN, as in
/// the MX formats.
static std::optional<uint8_t> encodeExponent(double scale) {
  if (!(scale > 0))
    return std::nullopt;
  const double exponent = std::isinf(scale) ? kNaNExponent - kUnitExponent
                                            : std::round(std::log2(scale));
  if (exponent < -kUnitExponent || exponent > kNaNExponent - kUnitExponent ||
      (std::isfinite(scale) &&
       std::abs(scale / std::exp2(exponent) - 1) > kExp2Error))
    return std::nullopt;
  return uint8_t(exponent + kUnitExponent);
}

static Dequantization createCodes(OpBuilder &builder,
                                  const Tabulation &tabulation, Value variable,
                                  ArrayRef<double> table, const TableFit &fit) {
  MLIRContext *context = builder.getContext();
  Dequantization match = {
      TensorView(tabulation.recode(builder, variable, fit.codes,
                                   getScalarType(context, fit.element))),
      fit.element, fit.zero};
  if (fit.dropsNaN)
    match.validity = {TensorView(tabulation.recode(
        builder, variable,
        llvm::map_to_vector(table,
                            [](double value) {
                              return std::isnan(value) ? kNaNExponent
                                                       : kUnitExponent;
                            }),
        getScalarType(context, ElementType::E8M0)))};
  return match;
}

/// The scale by which `row` is a multiple of `steps`. Values outside f32's
/// normal range need to agree only roughly.
static std::optional<double> findCommonScale(ArrayRef<double> row,
                                             ArrayRef<double> steps) {
  auto isNormal = [](double value) {
    return std::abs(value) >= FLT_MIN && std::abs(value) <= FLT_MAX;
  };
  double scale = 0;
  for (auto [value, step] : llvm::zip_equal(row, steps))
    if (isNormal(step) &&
        (isNormal(value) || (scale == 0 && !std::isnan(value))))
      scale = value / step;
  for (auto [value, step] : llvm::zip_equal(row, steps)) {
    const double expected = scale * step;
    const bool agrees =
        isNormal(value)     ? std::abs(expected / value - 1) <= kExp2Error
        : std::isnan(value) ? std::isnan(expected)
        : std::isinf(value) ? std::abs(expected) > FLT_MAX / 2
                            : step == 0 || std::abs(expected) < 2 * FLT_MIN;
    if (!agrees)
      return std::nullopt;
  }
  return scale;
}

/// Matches `ldexp(codes, exponents)`, where the codes are the variable
/// numbered `side`.
static std::optional<Dequantization>
matchLoadedExponents(OpBuilder &builder, const Tabulation &tabulation,
                     ArrayRef<double> table, size_t side) {
  Value codes = tabulation.getVariables()[side],
        exponents = tabulation.getVariables()[1 - side];
  const size_t numCodes = tabulation.getDomain(codes).size(),
               numExponents = tabulation.getDomain(exponents).size();
  // The row that is nearest to 1 neither overflows nor underflows.
  SmallVector<SmallVector<double>> rows(numExponents);
  size_t middle = 0;
  double nearest = INFINITY;
  for (auto [exponent, row] : llvm::enumerate(rows)) {
    double largest = 0;
    for (size_t code = 0; code < numCodes; ++code) {
      row.push_back(table[side == 0 ? code * numExponents + exponent
                                    : exponent * numCodes + code]);
      largest = std::fmax(largest, std::isinf(row.back()) ? 0 : row.back());
    }
    if (const double distance = std::abs(std::log2(largest));
        distance < nearest)
      std::tie(middle, nearest) = std::pair(exponent, distance);
  }
  std::optional<TableFit> fit = fitTable(rows[middle], /*isInteger=*/false);
  if (!fit)
    return std::nullopt;
  auto steps = llvm::map_to_vector(
      rows[middle], [&](double value) { return value / fit->factor; });

  SmallVector<uint8_t> bytes;
  SmallVector<double> scales;
  for (ArrayRef<double> row : rows) {
    std::optional<double> scale = findCommonScale(row, steps);
    if (!scale)
      return std::nullopt;
    scales.push_back(*scale);
  }
  // With i8 exponents the least is 2^-128, which XLA flushes.
  for (double scale : scales) {
    std::optional<uint8_t> byte =
        encodeExponent(scale == 0x1p-128 ? 0x1p-127 : scale);
    if (!byte)
      return std::nullopt;
    bytes.push_back(*byte);
  }
  if (llvm::count(bytes, kNaNExponent) > 1)
    return std::nullopt;
  Dequantization match =
      createCodes(builder, tabulation, codes, rows[middle], *fit);
  match.scales.push_back({TensorView(tabulation.recode(
      builder, exponents, bytes,
      getScalarType(builder.getContext(), ElementType::E8M0)))});
  return match;
}

std::optional<Dequantization> sl::matchTable(OpBuilder &builder, Value tensor) {
  const bool isInteger = getElementTypeOrSelf(tensor).isInteger();
  const Tabulation tabulation(tensor);
  const ArrayRef<Value> variables = tabulation.getVariables();
  std::optional<std::vector<double>> table =
      isInteger && variables.size() > 1 ? std::nullopt : tabulation.getTable();
  if (!table)
    return std::nullopt;
  if (variables.size() > 1) {
    std::optional<Dequantization> match =
        matchLoadedExponents(builder, tabulation, *table, 0);
    return match ? match : matchLoadedExponents(builder, tabulation, *table, 1);
  }

  std::optional<TableFit> fit = fitTable(*table, isInteger);
  if (!fit)
    return std::nullopt;
  Dequantization match =
      createCodes(builder, tabulation, variables[0], *table, *fit);
  if (fit->factor != 1) {
    const bool isExact = roundTo(ElementType::E8M0, fit->factor) == fit->factor;
    match.isRegrouped = !isExact;
    match.scales.push_back(MatchedScale::getConstant(
        builder, tensor.getLoc(), getShape(tensor.getType()),
        isExact ? ElementType::E8M0 : ElementType::F32, fit->factor));
  }
  return match;
}

void sl::narrowToExponents(OpBuilder &builder, MatchedScale &scale,
                           Dequantization &match) {
  const MatchedScale applied = scale.withStepsApplied(builder);
  const Tabulation tabulation(applied.view.source);
  std::optional<std::vector<double>> table =
      tabulation.getVariables().size() == 1 ? tabulation.getTable()
                                            : std::nullopt;
  if (!table)
    return;
  // Zeros and subnormals become the least scale. Only a zero needs more.
  SmallVector<uint8_t> bytes, isZero;
  for (double value : *table) {
    const bool isTiny = value >= 0 && value < FLT_MIN;
    std::optional<uint8_t> byte = isTiny              ? 0
                                  : std::isnan(value) ? kNaNExponent
                                                      : encodeExponent(value);
    if (!byte)
      return;
    bytes.push_back(*byte);
    isZero.push_back(isTiny && encodeExponent(value) != 0);
  }
  const bool hasZeros = llvm::is_contained(isZero, 1);
  if (llvm::count_if(*table, [](double value) { return value > FLT_MAX; }) >
          1 ||
      (hasZeros && (match.zeros || match.offset)))
    return;

  MLIRContext *context = builder.getContext();
  Value variable = tabulation.getVariables().front();
  scale = applied;
  scale.view.source = tabulation.recode(
      builder, variable, bytes, getScalarType(context, ElementType::E8M0));
  if (!hasZeros)
    return;
  const Location location = scale.view.source.getLoc();
  TensorView flags = scale.view;
  flags.source =
      tabulation.recode(builder, variable, isZero, builder.getI1Type());
  const TypedAttr zero =
      getScalarAttr(context, match.element, double(match.zero));
  match.codes = TensorView(createInlined(
      builder, location,
      createElementwise(builder, location,
                        {flags.materialize(builder, location),
                         match.codes.materialize(builder, location)},
                        flags.getShape(), zero.getType(),
                        [&](OpBuilder &inner, Location, ValueRange x) -> Value {
                          return arith::SelectOp::create(
                              inner, location, x[0],
                              arith::ConstantOp::create(inner, location, zero),
                              x[1]);
                        })));
}

void sl::narrowToNibbles(OpBuilder &builder, Dequantization &match) {
  Value source = match.codes.source;
  if (!getElementTypeOrSelf(source).isInteger(8) || !source.getDefiningOp())
    return;
  const ConstantIntRanges range = Tabulation(source).getRange();
  const bool isUnsigned = range.umax().ule(15);
  const Format narrow = {
      isUnsigned ? ElementType::U4 : ElementType::I4, {}, int32_t(match.zero)};
  if (narrow.findFault() ||
      !(isUnsigned || (match.element == ElementType::I8 &&
                       range.smin().sge(-8) && range.smax().sle(7))))
    return;
  match.element = narrow.element;
  ExtentBuilder sized(builder, source);
  match.codes.source = createElementwise(
      sized, source.getLoc(), source, getShape(source.getType()),
      builder.getI4Type(),
      [](OpBuilder &inner, Location location, ValueRange x) -> Value {
        return arith::TruncIOp::create(inner, location, inner.getI4Type(),
                                       x[0]);
      });
}

std::optional<scaleloom::IntegerRange> sl::findIntegerRange(Value tensor) {
  constexpr double limit = 1 << 16;
  std::optional<std::vector<double>> table = Tabulation(tensor).getTable();
  if (!table || !llvm::all_of(*table, [](double value) {
        return value == std::trunc(value) && std::abs(value) <= limit;
      }))
    return std::nullopt;
  auto [min, max] = std::ranges::minmax(*table);
  return scaleloom::IntegerRange{int64_t(min), int64_t(max)};
}
