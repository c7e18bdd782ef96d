//===- LowerConvolutions.cpp - A convolution is a dot with patches --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/Codes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::sl {
#define GEN_PASS_DEF_LOWERCONVOLUTIONS
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

static Value padInput(OpBuilder &builder, ConvOp op) {
  RankedTensorType type = op.getInput().getType();
  SmallVector<int64_t> padded(type.getShape()), low(padded.size());
  for (size_t index = 0; index < op.getWindow().size(); ++index) {
    size_t dim = op.getSpatialDim(index);
    low[dim] = op.getLow()[index];
    padded[dim] += low[dim] + op.getHigh()[index];
  }
  return createPad(builder, op.getLoc(), op.getInput(), low, padded,
                   builder.getZeroAttr(type.getElementType()));
}

/// `[groups, batch, positions.., K..]`, with K split as the kernel orders it.
static Value createPatches(OpBuilder &builder, ConvOp op) {
  const size_t rank = op.getWindow().size();
  const auto groups = int64_t(op.getGroups());
  RankedTensorType type = op.getInput().getType();
  const int64_t channels = type.getDimSize(op.getChannelDim()) / groups;

  SmallVector<int64_t> shape = {groups, type.getDimSize(0)};
  for (size_t index = 0; index < rank; ++index)
    shape.push_back(op.getType().getDimSize(op.getSpatialDim(index)));
  Value input = padInput(builder, op);
  const size_t channelAt = op.getChannelsFirst() ? rank + 2 : 2 * rank + 2;
  const size_t windowAt = rank + 2 + op.getChannelsFirst();
  llvm::append_range(shape, op.getWindow());
  shape.insert(shape.begin() + channelAt, channels);

  return createGenerated(
      builder, op.getLoc(), type.clone(shape),
      [&](IndexBuilder &at, ValueRange position) {
        SmallVector<Value> source(rank + 2, position[1]);
        source[op.getChannelDim()] =
            at.add(at.multiply(position[0], channels), position[channelAt]);
        for (size_t index = 0; index < rank; ++index)
          source[op.getSpatialDim(index)] =
              at.add(at.multiply(position[2 + index], op.getStrides()[index]),
                     at.multiply(position[windowAt + index],
                                 op.getDilations()[index]));
        return at.extract(input, source);
      });
}

static Value lowerToDot(ConvOp op) {
  OpBuilder builder(op);
  Location location = op.getLoc();
  const auto groups = int64_t(op.getGroups());
  const int64_t outputs = getShape(op.getKernel().getType())[0] / groups;
  const int64_t k = getShape(op.getKernel().getType())[1];
  const int64_t positions = op.getType().getNumElements() / groups / outputs;

  Value kernel = op.getKernel();
  auto scaled = dyn_cast<ScaledType>(kernel.getType());
  if (groups > 1 && scaled)
    kernel = ReshapeOp::create(builder, location,
                               ScaledType::getUnpacked(op.getContext(),
                                                       {groups, outputs, k},
                                                       scaled.getFormat()),
                               kernel);
  else if (groups > 1)
    kernel = createReshape(builder, location, kernel, {groups, outputs, k});

  Value patches = createPatches(builder, op);
  const size_t rank = op.getWindow().size();
  SmallVector<int64_t> shape(getShape(patches.getType()).take_front(rank + 2));
  shape.push_back(outputs);
  auto dot = DotOp::create(
      builder, location, op.getType().clone({groups, positions, outputs}),
      createReshape(builder, location, patches, {groups, positions, k}), kernel,
      builder.getF32Type());
  dot.inheritPins(op);
  Value sums = dot;

  // From [groups, batch, positions.., outputs].
  auto order = llvm::to_vector(llvm::seq<int64_t>(1, int64_t(rank) + 2));
  order.insert(order.begin() + op.getChannelDim(), {0, int64_t(rank) + 2});
  return createReshape(
      builder, location,
      createTranspose(builder, location,
                      createReshape(builder, location, sums, shape), order),
      op.getType().getShape());
}

/// Whether a loop beats a dot: the patches would be large, and too few outputs
/// would read them to repay the copy.
static bool shouldReadInPlace(ConvOp op) {
  constexpr int64_t fewOutputs = 4, manyElements = 1 << 18;
  ArrayRef<int64_t> kernel = getShape(op.getKernel().getType());
  const int64_t outputs = kernel[0] / int64_t(op.getGroups());
  return outputs <= fewOutputs && llvm::product_of(op.getWindow()) > 1 &&
         op.getType().getNumElements() / outputs > manyElements / kernel[1] &&
         !SLDialect::hasPin(op);
}

static Value lowerToLoop(ConvOp op) {
  OpBuilder builder(op);
  const Location location = op.getLoc();
  const Type f32 = builder.getF32Type();
  const auto groups = int64_t(op.getGroups());
  const size_t channelDim = op.getChannelDim();
  const int64_t channels =
                    op.getInput().getType().getDimSize(channelDim) / groups,
                outputs = op.getType().getDimSize(channelDim);

  Value kernel = op.getKernel();
  if (auto scaled = dyn_cast<ScaledType>(kernel.getType()))
    kernel = DequantizeOp::create(builder, location,
                                  RankedTensorType::get(scaled.getShape(), f32),
                                  kernel);
  // With the outputs last, neighbouring channels read neighbouring weights.
  SmallVector<int64_t> steps(op.getWindow());
  steps.insert(steps.begin() + channelDim - 1, channels);
  SmallVector<int64_t> split = steps;
  split.push_back(outputs);
  kernel =
      createReshape(builder, location,
                    createTranspose(builder, location, kernel, {1, 0}), split);

  Value input = padInput(builder, op);
  auto addProduct = [&](IndexBuilder &at, ValueRange position, ValueRange step,
                        Value sum) {
    SmallVector<Value> source(position), weight(step);
    weight.push_back(position[channelDim]);
    source[channelDim] =
        at.add(at.multiply(at.divide(position[channelDim], outputs / groups),
                           channels),
               step[channelDim - 1]);
    for (size_t index = 0; index < op.getWindow().size(); ++index) {
      const size_t dim = op.getSpatialDim(index);
      source[dim] =
          at.add(at.multiply(position[dim], op.getStrides()[index]),
                 at.multiply(step[dim - 1], op.getDilations()[index]));
    }
    Value a = createFloatCast(at.builder, location, at.extract(input, source),
                              f32),
          b = createFloatCast(at.builder, location, at.extract(kernel, weight),
                              f32);
    return at.make<arith::AddFOp>(sum, at.make<arith::MulFOp>(a, b));
  };
  return createFold(builder, location,
                    createSplat(builder, location, op.getType().getShape(),
                                builder.getZeroAttr(f32)),
                    steps, addProduct);
}

namespace {
struct LowerConvolutionsPass
    : sl::impl::LowerConvolutionsBase<LowerConvolutionsPass> {
  void runOnOperation() override {
    const SmallVector<ConvOp> ops = collectOps<ConvOp>(getOperation());
    if (ops.empty())
      return;
    CodeTracer tracer(getOperation());
    for (ConvOp op : ops)
      if (shouldReadInPlace(op) &&
          (isa<ScaledType>(op.getKernel().getType()) ||
           tracer.isExpandedFromCodes(op.getKernel(), /*isWeight=*/true)))
        op.emitRemark("dequantizing the kernel: each group has too few outputs "
                      "for a dot");
    for (ConvOp op : ops) {
      op.replaceAllUsesWith(shouldReadInPlace(op) ? lowerToLoop(op)
                                                  : lowerToDot(op));
      op.erase();
    }
  }
};
} // namespace
