//===- SourceOp.cpp - A StableHLO op being translated ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SourceOp.h"

#include "ExtentInference.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;
using namespace mlir::sl;

bool sl::isSourceOp(Operation *op) {
  StringRef dialect = op->getName().getDialectNamespace();
  return dialect == "stablehlo" || dialect == "chlo" || dialect == "sdy";
}

bool sl::isStableHLOOp(Operation *op, StringRef name) {
  return op && op->getName().getDialectNamespace() == "stablehlo" &&
         op->getName().stripDialect() == name;
}

Attribute sl::getSourceAttr(Operation *op, StringRef name) {
  if (Attribute attribute = op->getAttr(name))
    return attribute;
  auto properties =
      dyn_cast_or_null<DictionaryAttr>(op->getPropertiesAsAttribute());
  return properties ? properties.get(name) : Attribute();
}

StringRef sl::getCallTarget(Operation *op) {
  auto target =
      dyn_cast_or_null<StringAttr>(getSourceAttr(op, "call_target_name"));
  return target ? target.getValue() : "";
}

std::optional<StringRef> sl::findField(StringRef text, StringRef key) {
  for (size_t at = text.find(key); at != StringRef::npos;
       at = text.find(key, at + 1)) {
    StringRef rest = text.drop_front(at + key.size()).ltrim("\"' \t\r\n");
    bool startsWord =
        at == 0 || (!llvm::isAlnum(text[at - 1]) && text[at - 1] != '_');
    if (!startsWord || !(rest.consume_front("=") || rest.consume_front(":")))
      continue;
    rest = rest.ltrim();
    StringRef separators = rest.consume_front("[") ? "]" : ",}>:";
    return rest.take_front(rest.find_first_of(separators)).trim("\"' \t\r\n");
  }
  return std::nullopt;
}

Value sl::clampIndex(IndexBuilder &at, Value index, Value most) {
  return at.make<arith::MaxSIOp>(at.make<arith::MinSIOp>(index, most),
                                 at.get(0));
}

static Extents getOriginalExtents(const SourceOp &source, Value value) {
  return source.extents ? source.extents->getShape(value) : getExtents(value);
}

Extents SourceOp::getOperandExtents(size_t index) const {
  return getOriginalExtents(*this, op->getOperand(index));
}

Extents SourceOp::getExtents() const {
  return getOriginalExtents(*this, op->getResult(0));
}

Extents SourceOp::getDistinctExtents() const {
  Extents distinct;
  for (Value value : llvm::concat<Value>(op->getResults(), op->getOperands()))
    if (isa<RankedTensorType>(value.getType()))
      for (const Extent &size :
           getDynamicExtents(getOriginalExtents(*this, value)))
        if (!llvm::is_contained(distinct, size))
          distinct.push_back(size);
  return distinct;
}

std::optional<Extent> SourceOp::readSize(Value sizes, size_t index) const {
  if (extents)
    return extents->readSize(sizes, int64_t(index));
  return ShapeTensorReader([](Value value) { return sl::getExtents(value); })
      .read(sizes, int64_t(index));
}

Value SourceOp::getSize(IndexBuilder &at, const Extent &size) const {
  if (const std::optional<int64_t> constant = size.getConstant())
    return at.get(*constant);
  // `at` may be building a region that is in no function yet.
  OpBuilder outside(op);
  return createSize(outside, getLoc(), size);
}

LogicalResult SourceOp::expectExtents(Value sizes,
                                      ArrayRef<int64_t> shape) const {
  if (sl::getShape(sizes.getType()) != ArrayRef(std::ssize(shape)))
    return error() << "needs one size for each dimension";
  return success();
}

LogicalResult SourceOp::expectCounts(size_t numOperands,
                                     size_t numResults) const {
  if (operands.size() == numOperands && resultTypes.size() == numResults)
    return success();
  return error() << "needs " << numOperands << " operands and " << numResults
                 << " results, but has " << operands.size() << " and "
                 << resultTypes.size();
}

LogicalResult SourceOp::expectStatic() const {
  for (size_t index = 0; index < operands.size(); ++index)
    if (ShapedType::isDynamicShape(getOperandShape(index)))
      return error() << "is not supported on dynamic shapes";
  return success();
}

LogicalResult SourceOp::expectResult(ArrayRef<int64_t> shape,
                                     ElementType type) const {
  if (getType() != type)
    return error() << "needs a result of " << StringRef(getName(type))
                   << ", not " << resultTypes[0];
  if (getShape() != shape)
    return error() << "needs the result type " << resultTypes[0].clone(shape)
                   << ", not " << resultTypes[0];
  return success();
}

std::string SourceOp::getText(StringRef attribute) const {
  Attribute value = getSourceAttr(op, attribute);
  if (auto string = dyn_cast_or_null<StringAttr>(value))
    return string.str();
  return value ? llvm::to_string(value) : "";
}

static FailureOr<SmallVector<int64_t>> readIntegers(const SourceOp &source,
                                                    StringRef attribute) {
  Attribute value = getSourceAttr(source.op, attribute);
  SmallVector<int64_t> values;
  if (auto array = dyn_cast_or_null<DenseI64ArrayAttr>(value))
    llvm::append_range(values, array.asArrayRef());
  else if (auto flags = dyn_cast_or_null<DenseBoolArrayAttr>(value))
    llvm::append_range(values, flags.asArrayRef());
  else if (auto dense = dyn_cast_or_null<DenseIntElementsAttr>(value);
           dense && dense.size() <= 2 * kMaxRank)
    for (const APInt &element : dense)
      values.push_back(element.trySExtValue().value_or(INT64_MAX));
  else if (auto integer = dyn_cast_or_null<IntegerAttr>(value))
    values.push_back(integer.getValue().trySExtValue().value_or(INT64_MAX));
  else
    return source.error() << "needs integers in its attribute '" << attribute
                          << "'";
  for (int64_t number : values)
    if (number < -kMaxExtent || number > kMaxExtent)
      return source.error() << "has the out-of-range value " << number
                            << " in '" << attribute << "'";
  return values;
}

FailureOr<SmallVector<int64_t>> SourceOp::getIntegers(StringRef attribute,
                                                      size_t count) const {
  FailureOr<SmallVector<int64_t>> values = readIntegers(*this, attribute);
  if (succeeded(values) && values->size() != count)
    return error() << "needs " << count << " values in '" << attribute
                   << "', but has " << values->size();
  return values;
}

LogicalResult SourceOp::checkDimensions(ArrayRef<int64_t> dims,
                                        size_t rank) const {
  for (auto [index, dim] : llvm::enumerate(dims)) {
    if (dim < 0 || dim >= int64_t(rank))
      return error() << "names dimension " << dim << " of a tensor of rank "
                     << rank;
    if (llvm::is_contained(dims.take_front(index), dim))
      return error() << "names dimension " << dim << " twice";
  }
  return success();
}

FailureOr<SmallVector<int64_t>> SourceOp::getDimensions(StringRef attribute,
                                                        size_t rank) const {
  FailureOr<SmallVector<int64_t>> dims = readIntegers(*this, attribute);
  if (failed(dims) || failed(checkDimensions(*dims, rank)))
    return failure();
  return dims;
}

FailureOr<SmallVector<int64_t>>
SourceOp::getField(StringRef attribute, StringRef key, size_t rank) const {
  std::string text = getText(attribute);
  SmallVector<StringRef> items;
  findField(text, key).value_or("").split(items, ',', -1, /*KeepEmpty=*/false);
  SmallVector<int64_t> dims;
  for (StringRef item : items)
    if (item.trim().getAsInteger(10, dims.emplace_back()))
      return error() << "needs integers in '" << key << "'";
  if (failed(checkDimensions(dims, rank)))
    return failure();
  return dims;
}
