//===- InlineResources.cpp - Constants from dense_resource ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/DialectResourceBlobManager.h"

namespace mlir::sl {
#define GEN_PASS_DEF_INLINERESOURCES
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

static LogicalResult inlineResource(arith::ConstantOp op,
                                    DenseResourceElementsAttr resource) {
  const ShapedType type = resource.getType();
  const StringRef name = resource.getRawHandle().getKey();
  if (!resource.getRawHandle().getBlob())
    return op.emitError("the resource '")
           << name << "' has no data; an elided constant cannot be compiled";
  // In a resource, even the narrowest element has a byte to itself.
  const ArrayRef<char> data = resource.getData();
  const int64_t bytes = type.getNumElements() *
                        scaleloom::divideCeil(type.getElementTypeBitWidth(), 8);
  if (std::ssize(data) != bytes)
    return op.emitError("the resource '")
           << name << "' has " << data.size() << " bytes, but " << type
           << " needs " << bytes;
  op.setValueAttr(type.getElementType().isInteger(1)
                      ? DenseElementsAttr::get(
                            type, SmallVector<bool>(data.begin(), data.end()))
                      : DenseElementsAttr::getFromRawBuffer(type, data));
  return success();
}

namespace {
struct InlineResourcesPass
    : sl::impl::InlineResourcesBase<InlineResourcesPass> {
  void runOnOperation() override {
    for (arith::ConstantOp op : collectOps<arith::ConstantOp>(getOperation()))
      if (auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue());
          resource && isSupportedTensor(op.getType()) &&
          failed(inlineResource(op, resource)))
        return signalPassFailure();
  }
};
} // namespace
