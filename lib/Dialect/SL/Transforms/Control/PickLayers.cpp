//===- PickLayers.cpp - Dynamic slices as picks ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LayerSlicer.h"
#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/Codes.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Dialect/SL/Utils/HostScalars.h"
#include "scaleloom/Dialect/SL/Utils/LoadTime.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

namespace mlir::sl {
#define GEN_PASS_DEF_PICKLAYERS
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// Small layers are padded at load so that each is aligned. With more layers
/// than this, the padding costs too much memory.
static constexpr int64_t kMaxPaddedLayers = 4096;

/// Whether a start has been clamped to 0, as it is for a whole dimension.
static bool isClampedToZero(Value start) {
  auto raised = start.getDefiningOp<arith::MaxSIOp>();
  auto lowered =
      raised ? raised.getLhs().getDefiningOp<arith::MinSIOp>() : nullptr;
  return matchPattern(start, m_Zero()) ||
         (lowered && matchPattern(raised.getRhs(), m_Zero()) &&
          matchPattern(lowered.getRhs(), m_Zero()));
}

/// Whether `scalar` is the same for every element of `loop`.
static bool isUniform(Value scalar, linalg::GenericOp loop) {
  SetVector<Value> needed;
  needed.insert(scalar);
  for (size_t next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    Operation *op = value.getDefiningOp();
    if (value.getParentBlock() != loop.getBody())
      continue;
    if (!op || !(isHostArithmetic(op) || isa<tensor::ExtractOp>(op)))
      return false;
    needed.insert_range(op->getOperands());
  }
  return true;
}

namespace {
/// A loop that copies one layer of a tensor: along each dimension it takes one
/// index, or all in order.
struct LayerRead {
  static std::optional<LayerRead> match(linalg::GenericOp loop);

  linalg::GenericOp loop;
  Value stack;
  /// The dimensions along which it takes one index, and those indices.
  SmallVector<std::pair<int64_t, Value>, 1> choices = {};
};
} // namespace

std::optional<LayerRead> LayerRead::match(linalg::GenericOp loop) {
  auto read = loop.getBody()
                  ->getTerminator()
                  ->getOperand(0)
                  .getDefiningOp<tensor::ExtractOp>();
  if (!read || loop.hasDynamicShape() || loop->getNumResults() != 1 ||
      !loop.getIndexingMapsArray().back().isIdentity() ||
      !read.getTensor().getType().hasStaticShape())
    return std::nullopt;
  const ArrayRef<int64_t> shape = getShape(loop.getType(0));
  LayerRead layer = {loop, read.getTensor()};
  int64_t last = -1, elements = 1;
  for (auto [dim, size, at] :
       llvm::enumerate(read.getTensor().getType().getShape(),
                       llvm::to_vector(read.getIndices()))) {
    if (size == 1)
      continue;
    if (isUniform(at, loop)) {
      layer.choices.emplace_back(dim, at);
      continue;
    }
    if (auto sum = at.getDefiningOp<arith::AddIOp>())
      at = isClampedToZero(sum.getRhs())   ? sum.getLhs()
           : isClampedToZero(sum.getLhs()) ? sum.getRhs()
                                           : at;
    auto position = at.getDefiningOp<linalg::IndexOp>();
    if (!position || int64_t(position.getDim()) <= last ||
        shape[position.getDim()] != size)
      return std::nullopt;
    last = int64_t(position.getDim());
    elements *= size;
  }
  if (elements != llvm::product_of(shape) ||
      (!layer.choices.empty() &&
       llvm::all_of(layer.choices, [](const auto &choice) {
         return matchPattern(choice.second, m_Constant());
       })))
    return std::nullopt;
  return layer;
}

/// Copies what `scalar` needs of the body of `loop` to where `builder` is.
static Value hoistScalar(OpBuilder &builder, Value scalar,
                         linalg::GenericOp loop, IRMapping &mapping) {
  if (mapping.contains(scalar) || scalar.getParentBlock() != loop.getBody())
    return mapping.lookupOrDefault(scalar);
  for (Value operand : scalar.getDefiningOp()->getOperands())
    hoistScalar(builder, operand, loop, mapping);
  return builder.clone(*scalar.getDefiningOp(), mapping)->getResult(0);
}

namespace {
class LayerPicker {
public:
  explicit LayerPicker(func::FuncOp function)
      : function(function), tracer(function),
        loadTime(findLoadTimeValues(function)) {}

  void run();

private:
  /// If only weights and layers of stacks make the matrix `factor`, and it is
  /// quantized, adds those layers to `weightLayers`.
  void findWeightLayers(Value factor);
  void rewrite(const LayerRead &read);
  Value takeLayer(OpBuilder &builder, Value tensor, LayerAxis axis,
                  int64_t count, Value index, bool isWeight);

  func::FuncOp function;
  CodeTracer tracer;
  DenseSet<Value> loadTime;
  llvm::MapVector<Operation *, LayerRead> reads;
  /// The reads that give a quantized dot its weight. They become picks even if
  /// the host must wait for the index.
  DenseSet<Operation *> weightLayers;
};
} // namespace

void LayerPicker::findWeightLayers(Value factor) {
  if (getShape(factor.getType()).end()[-2] == 1 ||
      !(isa<ScaledType>(factor.getType()) ||
        tracer.isExpandedFromCodes(factor, /*isWeight=*/true)))
    return;
  SmallVector<Operation *> found;
  SetVector<Value> needed;
  needed.insert(factor);
  for (size_t next = 0; next < needed.size(); ++next) {
    Operation *op = needed[next].getDefiningOp();
    if (loadTime.contains(needed[next]))
      continue;
    if (!op || !isKnownOp(op))
      return;
    if (reads.contains(op)) {
      found.push_back(op);
      continue;
    }
    needed.insert_range(getEverythingUsed(op));
  }
  weightLayers.insert_range(found);
}

Value LayerPicker::takeLayer(OpBuilder &builder, Value tensor, LayerAxis axis,
                             int64_t count, Value index, bool isWeight) {
  const Location location = tensor.getLoc();
  IndexBuilder at = {builder, location};
  const ArrayRef<int64_t> shape = getShape(tensor.getType());
  const int64_t before =
      llvm::product_of(shape.take_front(axis.dim)) * axis.outer;
  // A stack of stacks is one stack, so that loading can pack all its layers.
  if (auto outer = tensor.getDefiningOp<PickOp>();
      outer && before == 1 && outer.getCount() * count <= kMaxExtent &&
      isa<RankedTensorType>(outer.getStack().getType())) {
    SmallVector<int64_t> merged(shape.drop_front(axis.dim));
    merged.front() *= outer.getCount();
    if (merged.front() <= kMaxExtent)
      return takeLayer(
          builder, createReshape(builder, location, outer.getStack(), merged),
          {0, 1, axis.inner}, outer.getCount() * count,
          at.add(at.multiply(outer.getIndex(), count), index), isWeight);
  }

  SmallVector<int64_t> split(shape.take_front(axis.dim));
  if (axis.outer > 1)
    split.push_back(axis.outer);
  const auto dim = std::ssize(split);
  split.push_back(count);
  if (axis.inner > 1)
    split.push_back(axis.inner);
  llvm::append_range(split, shape.drop_front(axis.dim + 1));
  Value stack = createReshape(builder, location, tensor, split);

  const bool isFixed = isFixedAtLoad(tensor);
  if (!isFixedAtLoad(index) &&
      (isKnownToHost(index) || (isWeight && isFixed)) &&
      (before == 1 || isFixed)) {
    auto order = llvm::to_vector(llvm::seq(std::ssize(split)));
    std::rotate(order.begin(), &order[dim], &order[dim] + 1);
    auto pick =
        PickOp::create(builder, location,
                       createTranspose(builder, location, stack, order), index);
    if (pick.isAligned() ||
        (isFixed && (isWeight || count <= kMaxPaddedLayers)))
      return pick;
    pick.erase();
  }
  split.erase(&split[dim]);
  return createGenerated(builder, location,
                         cast<RankedTensorType>(stack.getType()).clone(split),
                         [&](IndexBuilder &inner, ValueRange position) {
                           SmallVector<Value> from(position);
                           from.insert(from.begin() + dim, index);
                           return inner.extract(stack, from);
                         });
}

void LayerPicker::rewrite(const LayerRead &read) {
  linalg::GenericOp loop = read.loop;
  // An earlier rewrite may have replaced the stack.
  Value layer = loop.getBody()
                    ->getTerminator()
                    ->getOperand(0)
                    .getDefiningOp()
                    ->getOperand(0);
  const bool isWeight = weightLayers.contains(loop),
             isExpanded =
                 getBitWidth(getElementType(layer.getType())) > 8 &&
                 tracer.isExpandedFromCodes(read.stack, /*isWeight=*/true);
  OpBuilder builder(loop);
  IndexBuilder at = {builder, loop.getLoc()};
  IRMapping mapping;
  SmallVector<Value> indices;
  for (auto [dim, scalar] : read.choices)
    indices.push_back(hoistScalar(builder, scalar, loop, mapping));
  // With no choice, it reads the only layer of a stack of one.
  if (!isWeight && !isExpanded && !indices.empty() &&
      (!llvm::all_of(indices, isKnownToHost) ||
       llvm::all_of(indices, isFixedAtLoad)))
    return;

  for (auto [choice, unclamped] : llvm::zip_equal(read.choices, indices)) {
    const LayerAxis axis = {choice.first, 1, 1};
    const int64_t count = getShape(layer.getType())[axis.dim];
    // Clamp the index, as generated code does when it reads a tensor.
    Value index = at.make<arith::MinUIOp>(unclamped, at.get(count - 1));
    auto takeLeaf = [&](Value tensor, LayerAxis along) {
      return takeLayer(builder, tensor, along, count, index, isWeight);
    };
    layer =
        LayerSlicer(builder, count, takeLeaf, isExpanded).slice(layer, axis);
  }
  loop->getResult(0).replaceAllUsesWith(
      createReshape(builder, loop.getLoc(), layer, getShape(loop.getType(0))));
}

void LayerPicker::run() {
  for (auto loop : collectOps<linalg::GenericOp>(function))
    if (std::optional<LayerRead> read = LayerRead::match(loop))
      reads.insert({loop, *read});
  if (reads.empty())
    return;
  for (DotOp dot : collectOps<DotOp>(function))
    for (OpOperand *factor : dot.getFactors())
      findWeightLayers(factor->get());
  for (RaggedDotOp dot : collectOps<RaggedDotOp>(function))
    findWeightLayers(dot.getRhs());
  for (const LayerRead &read : llvm::make_second_range(reads))
    rewrite(read);
  eraseDeadKnownOps(function);
}

namespace {
struct PickLayersPass : sl::impl::PickLayersBase<PickLayersPass> {
  void runOnOperation() override { LayerPicker(getOperation()).run(); }
};
} // namespace
