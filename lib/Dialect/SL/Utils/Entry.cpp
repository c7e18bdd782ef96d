//===- Entry.cpp - The function that a plan runs --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/NN/IR/NNOps.h"
#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"

using namespace mlir;
using namespace mlir::sl;

FailureOr<func::FuncOp> sl::findEntry(ModuleOp module) {
  SmallVector<func::FuncOp> candidates;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    if (function.getName() == "main")
      return function;
    if (function.isPublic())
      candidates.push_back(function);
  }
  if (candidates.size() == 1)
    return candidates.front();
  return module.emitError("expected a function named @main, or a single public "
                          "function, but found ")
         << candidates.size();
}

LogicalResult sl::markWeights(func::FuncOp function,
                              ArrayRef<unsigned> indices) {
  for (unsigned index : indices) {
    if (index >= function.getNumArguments())
      return function.emitError("weight-args names argument ")
             << index << ", but the function has " << function.getNumArguments()
             << " arguments, numbered from 0";
    function.setArgAttr(index, SLDialect::kWeightAttr,
                        UnitAttr::get(function.getContext()));
  }
  return success();
}

void sl::eraseOtherFunctions(func::FuncOp entry) {
  auto module = entry->getParentOfType<ModuleOp>();
  const SymbolTable symbols(module);
  SetVector<Operation *> reached;
  reached.insert(entry);
  for (size_t index = 0; index < reached.size(); ++index) {
    // An op that MLIR does not know may name any function.
    auto uses = SymbolTable::getSymbolUses(reached[index]);
    if (!uses)
      return;
    for (const SymbolTable::SymbolUse &use : *uses)
      if (Operation *used =
              symbols.lookup(use.getSymbolRef().getRootReference()))
        reached.insert(used);
  }
  for (auto function :
       llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
    if (!reached.contains(function))
      function.erase();
}

std::vector<int64_t> sl::toRuntimeShape(ArrayRef<int64_t> shape) {
  std::vector<int64_t> sizes = shape.vec();
  llvm::replace(sizes, ShapedType::kDynamic, scaleloom::TensorSpec::kDynamic);
  return sizes;
}

static scaleloom::TensorSpec getSpec(Type type, Attribute isUnsigned) {
  ElementType element = getElementType(type);
  return {isUnsigned ? makeUnsigned(element) : element,
          toRuntimeShape(getShape(type))};
}

Signature::Signature(func::FuncOp function) {
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    arguments.push_back(
        getSpec(type, function.getArgAttr(index, SLDialect::kUnsignedAttr)));
  for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
    results.push_back(
        getSpec(type, function.getResultAttr(index, SLDialect::kUnsignedAttr)));
  if (auto bound = function->getAttrOfType<IntegerAttr>(SLDialect::kMaxMAttr))
    maxExtent = bound.getValue().getSExtValue();
  maxContext = nn::getContextSize(function);
}
