//===- ShapeTensors.cpp - The sizes that dynamic ops are given ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SourceOp.h"

using namespace mlir;
using namespace mlir::sl;

static bool isNamed(Operation *op, StringRef name) {
  return op && op->getName().getStringRef() == ("stablehlo." + name).str();
}

static int64_t countElements(Value tensor) {
  return llvm::product_of(getShape(tensor.getType()));
}

std::optional<int64_t> sl::readSize(Value sizes, size_t index) {
  auto at = int64_t(index);
  for (Operation *op = sizes.getDefiningOp();; op = sizes.getDefiningOp()) {
    ArrayRef<int64_t> shape = getShape(sizes.getType());
    if (shape.size() > 1 || ShapedType::isDynamicShape(shape) ||
        at >= countElements(sizes))
      return std::nullopt;
    if (isNamed(op, "concatenate")) {
      auto part = op->operand_begin();
      for (; at >= countElements(*part); ++part)
        at -= countElements(*part);
      sizes = *part;
    } else if (isNamed(op, "reshape") || isNamed(op, "broadcast_in_dim") ||
               (isNamed(op, "convert") &&
                getBitWidth(getElementType(sizes.getType())) >= 32)) {
      sizes = op->getOperand(0);
      at = countElements(sizes) == 1 ? 0 : at;
    } else if (isNamed(op, "get_dimension_size")) {
      auto dim = dyn_cast<IntegerAttr>(getSourceAttr(op, "dimension"));
      if (!dim)
        return std::nullopt;
      return getShape(
          op->getOperand(0).getType())[dim.getValue().getSExtValue()];
    } else {
      auto values = dyn_cast_or_null<DenseIntElementsAttr>(
          isNamed(op, "constant") ? getSourceAttr(op, "value") : Attribute());
      const int64_t value =
          values ? values.getValues<APInt>()[at].getSExtValue() : INT64_MAX;
      if (value < -kMaxExtent || value > kMaxExtent)
        return std::nullopt;
      return value;
    }
  }
}

LogicalResult SourceOp::expectExtents(Value sizes,
                                      ArrayRef<int64_t> shape) const {
  if (sl::getShape(sizes.getType()) != ArrayRef(std::ssize(shape)))
    return error() << "needs one size for each dimension";
  for (auto [dim, size] : llvm::enumerate(shape))
    if (ShapedType::isDynamic(size) && readSize(sizes, dim) != size)
      return error() << "computes a new dynamic size; every dynamic dimension "
                        "must be the extent of the arguments";
  return success();
}
