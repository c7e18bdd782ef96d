//===- SLTypes.cpp - The scaled type --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/IR/SLTypes.h"
#include "Parsers.h"
#include "scaleloom/Layout/FragmentLayout.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::sl;
using scaleloom::Axis;
using scaleloom::MmaType;

#define GET_TYPEDEF_CLASSES
#include "scaleloom/Dialect/SL/IR/SLTypes.cpp.inc"

void SLDialect::registerTypes() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "scaleloom/Dialect/SL/IR/SLTypes.cpp.inc"
      >();
}

Type sl::getScalarType(MLIRContext *context, ElementType type) {
  switch (type) {
  case ElementType::E2M1:
    return Float4E2M1FNType::get(context);
  case ElementType::E4M3:
    return Float8E4M3FNType::get(context);
  case ElementType::E5M2:
    return Float8E5M2Type::get(context);
  case ElementType::E2M3:
    return Float6E2M3FNType::get(context);
  case ElementType::E3M2:
    return Float6E3M2FNType::get(context);
  case ElementType::E4M3FNUZ:
    return Float8E4M3FNUZType::get(context);
  case ElementType::E5M2FNUZ:
    return Float8E5M2FNUZType::get(context);
  case ElementType::E4M3B11FNUZ:
    return Float8E4M3B11FNUZType::get(context);
  case ElementType::E3M4:
    return Float8E3M4Type::get(context);
  case ElementType::E4M3IEEE:
    return Float8E4M3Type::get(context);
  case ElementType::E8M0:
    return Float8E8M0FNUType::get(context);
  case ElementType::F16:
    return Float16Type::get(context);
  case ElementType::BF16:
    return BFloat16Type::get(context);
  case ElementType::F32:
    return Float32Type::get(context);
  case ElementType::F64:
    return Float64Type::get(context);
  default:
    return IntegerType::get(context, getBitWidth(type));
  }
}

TypedAttr sl::getScalarAttr(MLIRContext *context, ElementType type,
                            double value) {
  Type scalar = getScalarType(context, type);
  APInt bits(getBitWidth(type), encode(type, value));
  if (auto floatType = dyn_cast<FloatType>(scalar))
    return FloatAttr::get(scalar, APFloat(floatType.getFloatSemantics(), bits));
  return IntegerAttr::get(scalar, bits);
}

ElementType sl::makeUnsigned(ElementType type) {
  // Each signed type is followed by its unsigned twin.
  bool isSigned = getInfo(type).kind == scaleloom::ElementInfo::Kind::Signed;
  return ElementType(int(type) + isSigned);
}

std::optional<ElementType> sl::lookupElementType(Type scalar) {
  auto integer = dyn_cast<IntegerType>(scalar);
  for (int index = 0; index < scaleloom::kNumElementTypes; ++index) {
    auto type = ElementType(index);
    if (isTable(type))
      continue;
    if (integer && !isFloat(type) &&
        getBitWidth(type) == int(integer.getWidth()))
      return integer.isUnsigned() ? makeUnsigned(type) : type;
    if (isFloat(type) && getScalarType(scalar.getContext(), type) == scalar)
      return type;
  }
  return std::nullopt;
}

ElementType sl::getElementType(Type type) {
  std::optional<ElementType> known =
      lookupElementType(getElementTypeOrSelf(type));
  assert(known && "the caller checks the type");
  return *known;
}

ArrayRef<int64_t> sl::getShape(Type type) {
  if (auto scaled = dyn_cast<ScaledType>(type))
    return scaled.getShape();
  return cast<RankedTensorType>(type).getShape();
}

Format sl::getFormat(Type type) {
  if (auto scaled = dyn_cast<ScaledType>(type))
    return scaled.getFormat();
  return {getElementType(type)};
}

LogicalResult sl::checkShape(function_ref<InFlightDiagnostic()> emitError,
                             ArrayRef<int64_t> shape) {
  if (std::ssize(shape) > kMaxRank)
    return emitError() << "a tensor may have at most " << kMaxRank
                       << " dimensions";
  int64_t numDynamic = llvm::count_if(shape, ShapedType::isDynamic);
  if (numDynamic > 1)
    return emitError() << "a tensor may have one dynamic dimension; make the "
                          "others static";
  // What a dynamic dimension multiplies must fit one extent.
  int64_t limit = numDynamic ? kMaxExtent : kMaxElements, elements = 1;
  for (int64_t size : shape) {
    if (ShapedType::isDynamic(size))
      continue;
    if (size < 1)
      return emitError() << "a dimension of size 0 is not supported";
    if (size > kMaxExtent || size > limit / elements)
      return emitError() << "the tensor is too large: the limits are 2^30 for "
                            "a dimension and 2^40 elements";
    elements *= size;
  }
  return success();
}

std::pair<int64_t, int64_t> sl::measure(ArrayRef<int64_t> shape) {
  ArrayRef<int64_t> before = shape.take_until(ShapedType::isDynamic);
  return {llvm::product_of(before),
          before.size() == shape.size()
              ? 0
              : llvm::product_of(shape.drop_front(before.size() + 1))};
}

bool sl::canReshape(ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  return measure(from) == measure(to);
}

/// Padding included. Rows that are dynamic stay so.
static SmallVector<int64_t> getScalesShape(ArrayRef<int64_t> shape,
                                           const ScaleLevel &level,
                                           const Layout &layout) {
  if (level.isGlobal())
    return {};
  SmallVector<int64_t> sizes(shape);
  int64_t &rows = sizes.end()[-2], &columns = sizes.back();
  if (!ShapedType::isDynamic(rows) || level.rows != 1)
    rows = layout.getPaddedExtent(Axis::Row, level.getScaleRows(rows));
  columns =
      layout.getPaddedExtent(Axis::Column, level.getScaleColumns(columns));
  return sizes;
}

LogicalResult ScaledType::verify(function_ref<InFlightDiagnostic()> emitError,
                                 ArrayRef<int64_t> shape, FormatAttr formatAttr,
                                 LayoutAttr layoutAttr, bool packed,
                                 bool zeroPadded,
                                 std::optional<MmaType> fragments) {
  const Format &format = formatAttr.getValue();
  if (shape.size() < 2)
    return emitError() << "a scaled value has rank 2 or more; write a vector "
                          "as 1xK";
  if (failed(checkShape(emitError, shape)))
    return failure();
  int64_t columns = shape.back();
  if (ShapedType::isDynamic(columns))
    return emitError() << "K, the last dimension, must be static";
  if (packed && ShapedType::isDynamicShape(shape))
    return emitError() << "a value in " << (fragments ? "fragments" : "panels")
                       << " must have a static shape";
  if (fragments && !packed)
    return emitError() << "a value in fragments is packed";
  if (std::optional<std::string> fault =
          fragments ? scaleloom::FragmentLayout::findFault(format, *fragments)
                    : std::nullopt)
    return emitError() << "this format has no fragments<" << getName(*fragments)
                       << ">: " << *fault;

  for (const ScaleLevel &level : format.levels) {
    if (level.variesAlongK() && columns % level.columns != 0)
      return emitError() << "K = " << columns
                         << " is not a whole number of blocks of "
                         << level.columns << "; pad K to "
                         << scaleloom::roundUp(columns, level.columns);
    if (ShapedType::isDynamic(shape.drop_back().back()) && level.rows > 1)
      return emitError() << "dynamic rows cannot share scales in blocks of "
                         << level.rows << "; use 1 or '*' rows per block";
  }

  bool needsLayout = !packed && !format.levels.empty();
  if (needsLayout && !layoutAttr)
    return emitError() << "the layout of the scales must be stated; add "
                          "', scales = #sl.layout<row_major>'";
  if (!needsLayout && layoutAttr)
    return emitError() << "there are no separate scales to lay out; remove "
                          "'scales = ...'";
  if (layoutAttr && format.levels[0].isGlobal() &&
      !layoutAttr.getValue().isRowMajor())
    return emitError() << "a global scale is one scalar; write "
                          "'scales = #sl.layout<row_major>'";
  if (zeroPadded && !layoutAttr)
    return emitError() << "there are no separate scales to pad; remove "
                          "'padding = zero'";
  if (!layoutAttr)
    return success();
  return checkShape(emitError, getScalesShape(shape, format.levels[0],
                                              layoutAttr.getValue()));
}

/// Reads the `<bf16>` after `fragments`.
static std::optional<MmaType> parseMmaType(AsmParser &parser) {
  if (parser.parseLess())
    return std::nullopt;
  const bool isInteger = succeeded(parser.parseOptionalKeyword("i8"));
  if ((!isInteger && parser.parseKeyword("bf16", " or 'i8'")) ||
      parser.parseGreater())
    return std::nullopt;
  return isInteger ? MmaType::I8 : MmaType::BF16;
}

Type ScaledType::parse(AsmParser &parser) {
  SMLoc location = parser.getCurrentLocation();
  SmallVector<int64_t> shape;
  FormatAttr format;
  LayoutAttr layout;
  bool packed = false;
  std::optional<MmaType> fragments;
  if (parser.parseLess() ||
      parser.parseDimensionList(shape, /*allowDynamic=*/true,
                                /*withTrailingX=*/false) ||
      parser.parseComma() || parseFormatAttr(parser, format))
    return {};
  bool hasMore = succeeded(parser.parseOptionalComma());
  if (hasMore && succeeded(parser.parseOptionalKeyword("fragments"))) {
    fragments = parseMmaType(parser);
    if (!fragments)
      return {};
    packed = true;
  } else if (hasMore) {
    packed = succeeded(parser.parseOptionalKeyword("panels"));
    if (!packed && (parser.parseKeyword("scales", " or 'panels'") ||
                    parser.parseEqual() || parser.parseAttribute(layout)))
      return {};
  }
  bool zeroPadded = hasMore && succeeded(parser.parseOptionalComma());
  if (zeroPadded && (parser.parseKeyword("padding") || parser.parseEqual() ||
                     parser.parseKeyword("zero", "; leave 'padding' out if it "
                                                 "may hold anything")))
    return {};
  if (parser.parseGreater())
    return {};
  auto type = parser.getChecked<ScaledType>(location, parser.getContext(),
                                            shape, format, layout, packed,
                                            zeroPadded, fragments);
  return type && zeroPadded ? type.withZeroPadding() : type;
}

void ScaledType::print(AsmPrinter &printer) const {
  printer << "<";
  printer.printDimensionList(getShape());
  printer << ", " << Attribute(getFormatAttr());
  if (getLayoutAttr())
    printer << ", scales = " << Attribute(getLayoutAttr());
  if (getZeroPadded())
    printer << ", padding = zero";
  if (std::optional<MmaType> mma = getFragments())
    printer << ", fragments<" << getName(*mma) << ">";
  printer << (isInPanels() ? ", panels>" : ">");
}

ScaledType ScaledType::getUnpacked(MLIRContext *context,
                                   ArrayRef<int64_t> shape,
                                   const Format &format, const Layout &layout) {
  return get(context, shape, FormatAttr::get(context, format),
             format.levels.empty() ? LayoutAttr()
                                   : LayoutAttr::get(context, layout),
             /*packed=*/false, /*zeroPadded=*/false);
}

ScaledType ScaledType::withLayout(const Layout &layout) const {
  return getUnpacked(getContext(), getShape(), getFormat(), layout);
}

ScaledType ScaledType::inPanels() const {
  return get(getContext(), getShape(), getFormatAttr(), {}, /*packed=*/true,
             /*zeroPadded=*/false);
}

ScaledType ScaledType::inFragments(MmaType mma) const {
  return get(getContext(), getShape(), getFormatAttr(), {}, /*packed=*/true,
             /*zeroPadded=*/false, mma);
}

ScaledType ScaledType::withZeroPadding() const {
  return get(getContext(), getShape(), getFormatAttr(), getLayoutAttr(),
             getPacked(), /*zeroPadded=*/hasPadding(), getFragments());
}

bool ScaledType::hasPadding() const {
  if (!getLayoutAttr())
    return false;
  const ScaleLevel &level = getFormat().levels[0];
  return getScalesShape(getShape(), level, getLayout()) !=
             getScalesShape(getShape(), level, Layout()) ||
         (ShapedType::isDynamic(getRows()) &&
          getLayout().getPaddedExtent(Axis::Row, 1) > 1);
}

Layout ScaledType::getLayout() const {
  return getLayoutAttr() ? getLayoutAttr().getValue() : Layout();
}

SmallVector<RankedTensorType> ScaledType::getPartTypes() const {
  const Format &format = getFormat();
  SmallVector<RankedTensorType> types = {RankedTensorType::get(
      getShape(), getScalarType(getContext(), format.element))};
  for (auto [index, level] : llvm::enumerate(format.levels))
    types.push_back(RankedTensorType::get(
        getScalesShape(getShape(), level, index == 0 ? getLayout() : Layout()),
        getScalarType(getContext(), level.type)));
  return types;
}
