//===- Loops.cpp - The ops that become generated code ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/Kernel/Utils/Loops.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/Reductions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::ElementFunction;

bool kernel::isLoop(Operation *op) {
  return op->getNumResults() == 1 &&
         isa<linalg::LinalgOp, tensor::ExtractSliceOp, tensor::PadOp,
             tensor::ConcatOp, ScatterOp>(op);
}

/// The tensors that `op`'s scalars are read from, inside its region or above
/// it.
static void findExtracted(Operation *op, SetVector<Value> &tensors) {
  SetVector<Operation *> pending;
  op->walk([&](Operation *inner) { pending.insert(inner); });
  for (size_t index = 0; index < pending.size(); ++index) {
    if (auto extract = dyn_cast<tensor::ExtractOp>(pending[index]))
      tensors.insert(extract.getTensor());
    for (Value operand : pending[index]->getOperands())
      if (operand.getDefiningOp() && !isa<RankedTensorType>(operand.getType()))
        pending.insert(operand.getDefiningOp());
  }
}

SmallVector<Value> kernel::getLoopInputs(Operation *op) {
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  SetVector<Value> inputs;
  for (OpOperand &operand : op->getOpOperands())
    if (isa<RankedTensorType>(operand.get().getType()) &&
        (!linalgOp || linalgOp.payloadUsesValueFromOperand(&operand)))
      inputs.insert(operand.get());
  findExtracted(op, inputs);
  return llvm::to_vector(inputs);
}

Operation *kernel::getLoopRoot(func::FuncOp body) {
  return body.front().getTerminator()->getOperand(0).getDefiningOp();
}

Extents kernel::getPassedSizes(Operation *function) {
  Extents sizes;
  auto add = [&](Attribute list) {
    for (const Extent &extent : parseExtents(list))
      if (!llvm::is_contained(sizes, extent))
        sizes.push_back(extent);
  };
  if (auto body = dyn_cast_or_null<func::FuncOp>(function)) {
    for (unsigned index : llvm::seq(body.getNumArguments()))
      add(body.getArgAttr(index, SLDialect::kExtentsAttr));
    body.walk([&](ExtentOp op) { add(op->getAttr(SLDialect::kExtentsAttr)); });
  }
  return sizes;
}

/// Generated code takes the size of every `?` from the call.
static bool hasSizesOfTheCall(tensor::EmptyOp empty) {
  return llvm::all_of(empty.getDynamicSizes(), [](Value size) {
    return size.getDefiningOp<kernel::ExtentOp>();
  });
}

LogicalResult kernel::verifyLoop(StepOpInterface step, func::FuncOp body) {
  const auto type = FunctionType::get(step->getContext(), step.getInputTypes(),
                                      step.getOutputTypes());
  if (type.getNumResults() != 1 || body.getFunctionType() != type)
    return step->emitOpError("needs one result, and a body of type ") << type;
  if (!getPassedSizes(body).empty()) {
    SmallVector<Value> given(step->getOperands()), own(body.getArguments());
    llvm::append_range(given, step->getResults());
    llvm::append_range(own, body.front().getTerminator()->getOperands());
    for (auto [outside, inside] : llvm::zip_equal(given, own))
      if (getDynamicExtents(outside) != getDynamicExtents(inside))
        return step->emitOpError("needs the same extents as its body");
  }
  Operation *root = getLoopRoot(body);
  if (!root || !isLoop(root) ||
      !llvm::all_of(getLoopInputs(root), [&](Value input) {
        return llvm::is_contained(body.getArguments(), input);
      }))
    return body.emitError("an outlined loop must return one linalg op, slice, "
                          "pad, concatenation or scatter of its arguments; "
                          "give any other a step of its own");
  if (auto scatter = dyn_cast<ScatterOp>(root);
      scatter && scatter.getInPlace() && findInPlaceScatter(step) != scatter)
    return body.emitError("a scatter that is 'in_place' must be on the first "
                          "of three or more arguments");
  return failure(body.getBody()
                     .walk([](Operation *op) -> WalkResult {
                       auto empty = dyn_cast<tensor::EmptyOp>(op);
                       return empty && hasSizesOfTheCall(empty)
                                  ? success()
                                  : checkSupportedOp(op);
                     })
                     .wasInterrupted());
}

Operation *kernel::findSharedCombiner(Operation *op, int64_t lanes) {
  auto loops = dyn_cast<linalg::LinalgOp>(op);
  SmallVector<unsigned> reduced;
  if (loops)
    loops.getReductionDims(reduced);
  if (reduced.size() != 1)
    return nullptr;
  const int64_t size = loops.getStaticLoopRanges()[reduced[0]];
  const bool isAlongRows =
      llvm::any_of(loops.getIndexingMapsArray(), [&](AffineMap map) {
        return map.getNumResults() > 0 &&
               map.getResults().back().isFunctionOfDim(reduced[0]);
      });
  Operation *last = findCombiner(loops);
  return isAlongRows && (ShapedType::isDynamic(size) || size >= lanes) &&
                 last && last->getResult(0).getType().isF32() &&
                 isa<arith::AddFOp, arith::MaximumFOp, arith::MinimumFOp,
                     arith::MaxNumFOp, arith::MinNumFOp>(last)
             ? last
             : nullptr;
}

ElementFunction ElementFunction::forLoop(StepOpInterface step,
                                         FlatSymbolRefAttr body) {
  return forEpilogue(step, body, /*sum=*/nullptr, /*firstInput=*/0);
}

ElementFunction ElementFunction::forEpilogue(StepOpInterface step,
                                             FlatSymbolRefAttr epilogue,
                                             Type sum, size_t firstInput) {
  return {lookupFunction(step, epilogue), sum,
          getValueTypes(step.getInputs().drop_front(firstInput).getTypes()),
          cast<RankedTensorType>(step.getOutputTypes().front())};
}
