//===- LowerConvolutions.cpp - A convolution is a dot with patches --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"

namespace mlir::sl {
#define GEN_PASS_DEF_LOWERCONVOLUTIONS
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// `[groups, batch, positions.., K..]`, with K split as the kernel orders it.
static Value createPatches(OpBuilder &builder, ConvOp op) {
  const size_t rank = op.getWindow().size();
  const auto groups = int64_t(op.getGroups());
  RankedTensorType type = op.getInput().getType();
  const int64_t channels = type.getDimSize(op.getChannelDim()) / groups;

  SmallVector<int64_t> padded(type.getShape()), low(padded.size()),
      shape = {groups, padded[0]};
  for (size_t index = 0; index < rank; ++index) {
    size_t dim = op.getSpatialDim(index);
    low[dim] = op.getLow()[index];
    padded[dim] += low[dim] + op.getHigh()[index];
    shape.push_back(op.getType().getDimSize(dim));
  }
  Value input = createPad(builder, op.getLoc(), op.getInput(), low, padded,
                          builder.getZeroAttr(type.getElementType()));
  const size_t channelAt = op.getChannelsFirst() ? rank + 2 : 2 * rank + 2;
  const size_t windowAt = rank + 2 + op.getChannelsFirst();
  llvm::append_range(shape, op.getWindow());
  shape.insert(shape.begin() + channelAt, channels);

  return createGenerated(
      builder, op.getLoc(), type.clone(shape),
      [&](IndexBuilder &at, ValueRange position) {
        SmallVector<Value> source(padded.size(), position[1]);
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

static Value lower(ConvOp op) {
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

namespace {
struct LowerConvolutionsPass
    : sl::impl::LowerConvolutionsBase<LowerConvolutionsPass> {
  void runOnOperation() override {
    getOperation().walk([](ConvOp op) {
      op.replaceAllUsesWith(lower(op));
      op.erase();
    });
  }
};
} // namespace
