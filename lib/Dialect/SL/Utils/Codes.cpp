//===- Codes.cpp - Floats that were narrow codes --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Utils/Codes.h"
#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"

#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::sl;

bool sl::hasStoredElements(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding() &&
         lookupElementType(tensor.getElementType());
}

/// Sizes are only compared, so any large number will do for a `?`.
static int64_t countElements(Value value) {
  constexpr int64_t extent = 1024;
  double count = 1;
  for (int64_t size : getShape(value.getType()))
    count *= double(ShapedType::isDynamic(size) ? extent : size);
  return int64_t(std::min(count, double(kMaxElements)));
}

/// Whether `op` leaves 2 to 8 bits of a wider integer.
static bool keepsFewBits(Operation &op) {
  APInt constant;
  if (op.getNumOperands() != 2 ||
      !(matchPattern(op.getOperand(1), m_ConstantInt(&constant)) ||
        (isa<arith::AndIOp>(op) &&
         matchPattern(op.getOperand(0), m_ConstantInt(&constant)))))
    return false;
  const unsigned bits = constant.getBitWidth();
  if (isa<arith::ShRSIOp, arith::ShRUIOp>(op))
    return bits > 8 && constant.uge(bits - 8) && constant.ult(bits - 1);
  if (isa<arith::RemSIOp, arith::RemUIOp>(op))
    --constant;
  else if (!isa<arith::AndIOp>(op))
    return false;
  return constant.isMask() && constant.ugt(1) && constant.ule(255);
}

/// Whether `value` holds codes that were cut out of wider integers.
static bool isUnpacked(Value value) {
  auto op = value.getDefiningOp<linalg::GenericOp>();
  Operation *last =
      op ? op.getBody()->getTerminator()->getOperand(0).getDefiningOp()
         : nullptr;
  return last && keepsFewBits(*last);
}

/// Whether `op` may add two tensors, as it would an adapter to a weight.
static bool mayAdd(Operation *op) {
  auto loops = dyn_cast<linalg::GenericOp>(op);
  return isa<DotOp>(op) ||
         (loops &&
          isa_and_nonnull<arith::AddFOp, arith::SubFOp>(
              loops.getBody()->getTerminator()->getOperand(0).getDefiningOp()));
}

static bool isCodes(Value value) {
  const int bits = getBitWidth(getElementType(value.getType()));
  return !getSplat(value) && ((bits > 1 && bits <= 8) || isUnpacked(value) ||
                              value.getDefiningOp<DequantizeOp>());
}

/// The tensors that each element of `value` is moved or computed from. Nothing
/// if it is new data: an argument, a constant, or what a call reduces.
static std::optional<SmallVector<Value>> getInputs(Value value, bool isFixed) {
  Operation *op = value.getDefiningOp();
  if (getSplat(value))
    return SmallVector<Value>();
  SmallVector<Value> inputs;
  if (auto loops = dyn_cast_or_null<linalg::LinalgOp>(op)) {
    if (loops.getNumReductionLoops() > 0 && !isFixed)
      return std::nullopt;
    if (op->hasAttr(CodeTracer::kAppliesScalesAttr))
      return SmallVector<Value>{op->getOperand(0)};
    for (OpOperand &operand : op->getOpOperands())
      if (loops.payloadUsesValueFromOperand(&operand))
        inputs.push_back(operand.get());
    SmallVector<Value> reads;
    op->walk(
        [&](tensor::ExtractOp read) { reads.push_back(read.getTensor()); });
    // Wide integers that are read beside codes are their indices.
    const bool readsCodes = llvm::any_of(reads, [](Value read) {
      return hasStoredElements(read.getType()) && isCodes(read);
    });
    llvm::copy_if(reads, std::back_inserter(inputs), [&](Value read) {
      const Type element = getElementTypeOrSelf(read);
      return !readsCodes || !(element.isInteger(32) || element.isInteger(64)) ||
             isCodes(read);
    });
  } else if (auto dot = dyn_cast_or_null<DotOp>(op)) {
    inputs = dot.getExtras();
  } else if (auto ragged = dyn_cast_or_null<RaggedDotOp>(op)) {
    inputs = ragged.getExtras();
  } else if (auto scatter = dyn_cast_or_null<ScatterOp>(op)) {
    inputs = {scatter.getInput(), scatter.getUpdates()};
  } else if (auto pick = dyn_cast_or_null<PickOp>(op)) {
    inputs = {pick->getOperand(0)};
  } else if (auto loop = dyn_cast_or_null<scf::WhileOp>(op)) {
    // A scan's stacked outputs are what its last round yields.
    auto carried = dyn_cast<BlockArgument>(
        loop.getConditionOp()
            .getArgs()[cast<OpResult>(value).getResultNumber()]);
    if (!carried || carried.getOwner() != loop.getBeforeBody())
      return std::nullopt;
    inputs = {loop.getYieldOp().getOperand(carried.getArgNumber())};
  } else if (isa_and_nonnull<scf::IfOp, scf::IndexSwitchOp>(op)) {
    for (Region &branch : op->getRegions())
      inputs.push_back(branch.front().getTerminator()->getOperand(
          cast<OpResult>(value).getResultNumber()));
  } else if (isa_and_nonnull<AllGatherOp, AllToAllOp, ShardOp,
                             tensor::CollapseShapeOp, tensor::ConcatOp,
                             tensor::ExpandShapeOp, tensor::ExtractSliceOp,
                             tensor::PadOp>(op)) {
    inputs = op->getOperands();
  } else {
    return std::nullopt;
  }
  llvm::erase_if(
      inputs, [](Value input) { return !hasStoredElements(input.getType()); });
  return inputs;
}

/// Whether `read` fetches one element for each row of a loop nest's result, and
/// that element takes part in the index of another read.
static bool picksRows(tensor::ExtractOp read, ArrayRef<int64_t> shape) {
  Operation *loops = read->getParentOp();
  if (!isa<linalg::GenericOp>(loops))
    return false;
  const BackwardSliceOptions inBody(
      [&](Operation *op) { return op->getParentOp() == loops; });
  SetVector<Operation *> before, after;
  (void)getBackwardSlice(read.getOperation(), &before, inBody);
  getForwardSlice(read.getOperation(), &after);
  SmallVector<bool> varies(shape.size());
  for (Operation *op : before)
    if (auto index = dyn_cast<linalg::IndexOp>(op);
        index && index.getDim() < shape.size())
      varies[index.getDim()] = true;
  for (auto [size, isRead] : llvm::zip(shape.drop_back(), varies))
    if (size != 1 && !isRead)
      return false;
  return !varies.back() &&
         llvm::any_of(after, llvm::IsaPred<tensor::ExtractOp>);
}

CodeTracer::CodeTracer(func::FuncOp function)
    : loadTime(findLoadTimeValues(function)) {}

/// The sources of a value that is computed from no other. A mask counts for
/// nothing. A tensor that is fixed at load counts for a quarter, so that a
/// merged adapter does not outweigh codes that are packed two to a byte.
CodeTracer::Sources CodeTracer::getNewData(Value value) const {
  if (getElementTypeOrSelf(value).isInteger(1))
    return {};
  return {0, countElements(value) / (loadTime.contains(value) ? 4 : 1)};
}

CodeTracer::Sources CodeTracer::combine(Value value,
                                        ArrayRef<Value> inputs) const {
  const int64_t size = countElements(value);
  Operation *op = value.getDefiningOp();
  // A dot's sums are new data, which its epilogue joins to the inputs.
  Sources all = isa<DotOp, RaggedDotOp>(op) ? getNewData(value) : Sources();
  for (Value input : inputs) {
    const Sources sources = known.at(input);
    // A join keeps each part whole, so no part outweighs another.
    if (isa<ScatterOp, scf::IfOp, scf::IndexSwitchOp, tensor::ConcatOp>(op) &&
        sources.isMostlyCodes())
      return {size, 0, sources.isLookedUp};
    if (sources.codes > all.codes)
      std::tie(all.codes, all.isLookedUp) =
          std::tie(sources.codes, sources.isLookedUp);
    all.wide = std::max(all.wide, sources.wide);
    all.addsCodes |= countElements(input) >= size &&
                     (sources.addsCodes ||
                      (mayAdd(op) && !isCodes(input) && sources.codes == size &&
                       sources.isMostlyCodes()));
  }

  // It is a lookup of rows if the call supplies one index for each row.
  ArrayRef<int64_t> shape = getShape(value.getType());
  op->walk([&](tensor::ExtractOp read) {
    Value indices = read.getTensor();
    if (shape.empty() || loadTime.contains(indices))
      return;
    all.isLookedUp |= (read.getType().isInteger() &&
                       countElements(indices) * shape.back() == size) ||
                      picksRows(read, shape);
  });

  // A slice keeps its share of each source.
  if (const int64_t largest = std::max(all.codes, all.wide); largest > size)
    for (int64_t *count : {&all.codes, &all.wide})
      *count = int64_t(double(*count) / double(largest) * double(size));
  return all;
}

CodeTracer::Sources CodeTracer::trace(Value root) {
  // A chain of ops may be far deeper than the stack.
  for (SmallVector<Value> pending = {root}; !pending.empty();) {
    Value value = pending.back();
    if (known.contains(value)) {
      pending.pop_back();
      continue;
    }
    const int64_t size = countElements(value);
    if (isCodes(value)) {
      auto dequantize = value.getDefiningOp<DequantizeOp>();
      known[value] = {size, 0,
                      dequantize &&
                          dequantize.getInput().getDefiningOp<GatherOp>()};
      continue;
    }
    const std::optional<SmallVector<Value>> inputs =
        getInputs(value, loadTime.contains(value));
    if (!inputs) {
      known[value] = getNewData(value);
      continue;
    }
    const size_t depth = pending.size();
    llvm::copy_if(*inputs, std::back_inserter(pending),
                  [&](Value input) { return !known.contains(input); });
    if (pending.size() == depth) {
      const Sources sources = combine(value, *inputs);
      known[value] = sources;
    }
  }
  return known.at(root);
}

bool CodeTracer::isExpandedFromCodes(Value operand, bool isWeight) {
  if (!hasStoredElements(operand.getType()))
    return false;
  const Sources sources = trace(operand);
  return isWeight ? sources.isMostlyCodes() || sources.addsCodes
                  : sources.isMostlyCodes() && !sources.isLookedUp;
}
