//===- QuantizeActivations.cpp - Narrowing on request ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"

namespace mlir::sl {
#define GEN_PASS_DEF_QUANTIZEACTIVATIONS
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// A scale for each 32 values, as ggml has, if K allows it.
static Format getInt8Format(int64_t k) {
  int64_t block = k % 32 == 0 ? 32 : k % 16 == 0 ? 16 : ScaleLevel::kAll;
  return {ElementType::I8, {{ElementType::F32, 1, block}}};
}

static FailureOr<Value> narrow(DotOp dot, Value operand, StringRef mode) {
  OpBuilder builder(dot);
  Location location = dot.getLoc();
  ArrayRef<int64_t> shape = getShape(operand.getType());
  if (mode == "bf16") {
    Type bf16 = builder.getBF16Type();
    return createElementwise(builder, location, operand, shape, bf16,
                             [&](OpBuilder &inner, Location, ValueRange x) {
                               return createFloatCast(inner, location, x[0],
                                                      bf16);
                             });
  }

  Format format =
      scaleloom::lookupFormat(mode).value_or(getInt8Format(shape.back()));
  int64_t block = format.levels[0].getBlockColumns(shape.back());
  if (shape.back() % block != 0)
    return dot.emitError("cannot quantize activations to ")
           << mode << ": K = " << shape.back() << " is no multiple of " << block
           << "; use --activations=int8";
  auto type = ScaledType::getUnpacked(builder.getContext(), shape, format);
  return Value(
      QuantizeOp::create(builder, location, type, operand, Value(),
                         mode == "mxfp8" ? Rule::RoundUp : Rule::Nearest));
}

namespace {
struct QuantizeActivationsPass
    : sl::impl::QuantizeActivationsBase<QuantizeActivationsPass> {
  using Base::Base;

  void runOnOperation() override {
    StringRef mode = activations;
    if (mode == "exact")
      return;
    if (!llvm::is_contained({"bf16", "int8", "mxfp8", "nvfp4"}, mode)) {
      emitError(UnknownLoc::get(&getContext()), "unknown activations '")
          << mode << "'; use exact, bf16, int8, mxfp8 or nvfp4";
      return signalPassFailure();
    }
    for (DotOp dot : getOperation().getOps<DotOp>()) {
      bool isLhsScaled = getFormat(dot.getLhs().getType()).isQuantized();
      bool isRhsScaled = getFormat(dot.getRhs().getType()).isQuantized();
      OpOperand &plain =
          isLhsScaled ? dot.getRhsMutable() : dot.getLhsMutable();
      if (isLhsScaled == isRhsScaled || isa<ScaledType>(plain.get().getType()))
        continue;
      FailureOr<Value> narrowed = narrow(dot, plain.get(), mode);
      if (failed(narrowed))
        return signalPassFailure();
      plain.set(*narrowed);
    }
  }
};
} // namespace
