//===- Respell.cpp - Calls that become ops, and are not inlined -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SourceOp.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace mlir::sl;

static bool hasString(Operation *op, StringRef attribute, StringRef text) {
  auto string = dyn_cast_or_null<StringAttr>(getSourceAttr(op, attribute));
  return string && string == text;
}

/// The function that `op` calls, or else null.
static FlatSymbolRefAttr getNamedFunction(Operation *op) {
  if (auto list =
          dyn_cast_or_null<ArrayAttr>(getSourceAttr(op, "called_computations"));
      list && list.size() == 1)
    return dyn_cast<FlatSymbolRefAttr>(list[0]);
  return dyn_cast_or_null<FlatSymbolRefAttr>(
      getSourceAttr(op, isa<func::CallOp>(op) ? "callee" : "decomposition"));
}

/// `jax.export` wraps top_k in a composite that sorts the whole row.
static void unwrapTopK(Operation *composite) {
  OpBuilder builder(composite);
  composite->replaceAllUsesWith(
      builder.create(composite->getLoc(), builder.getStringAttr("chlo.top_k"),
                     composite->getOperands(), composite->getResultTypes()));
  composite->erase();
}

/// `jax.export` wraps ragged_dot in a composite that has a dense dot for each
/// group. Returns false, and leaves the composite, if its dimension numbers are
/// not in the known form.
static bool unwrapRaggedDot(Operation *composite) {
  static constexpr StringLiteral keys[] = {"lhs_batching",    "rhs_batching",
                                           "lhs_contracting", "rhs_contracting",
                                           "lhs_ragged",      "rhs_group"};
  auto attributes = dyn_cast_or_null<DictionaryAttr>(
      getSourceAttr(composite, "composite_attributes"));
  auto lists =
      attributes ? attributes.getAs<ArrayAttr>(kRaggedNumbersAttr) : nullptr;
  if (!lists || lists.size() != std::size(keys))
    return false;
  std::string text;
  llvm::raw_string_ostream os(text);
  llvm::ListSeparator comma;
  for (auto [key, list] : llvm::zip_equal(keys, lists)) {
    auto dims = dyn_cast<DenseIntElementsAttr>(list);
    if (!dims || !dims.getElementType().isInteger(64))
      return false;
    os << comma << key << "_dimensions = "
       << llvm::interleaved_array(llvm::to_vector(dims.getValues<APInt>()));
  }
  OpBuilder builder(composite);
  Operation *dot = builder.create(
      composite->getLoc(), builder.getStringAttr("chlo.ragged_dot"),
      composite->getOperands(), composite->getResultTypes());
  dot->setDiscardableAttrs(composite->getDiscardableAttrDictionary());
  dot->setAttr(kRaggedNumbersAttr,
               OpaqueAttr::get(builder.getStringAttr("chlo"),
                               "ragged_dot<" + text + ">",
                               builder.getNoneType()));
  composite->replaceAllUsesWith(dot);
  composite->erase();
  return true;
}

/// Returns whether `op` was a composite that stands for a CHLO op.
static bool unwrapComposite(Operation *op) {
  if (!isStableHLOOp(op, "composite"))
    return false;
  if (!hasString(op, "name", "chlo.top_k"))
    return hasString(op, "name", "chlo.ragged_dot") && unwrapRaggedDot(op);
  unwrapTopK(op);
  return true;
}

static void noteDirection(Operation *call, func::FuncOp comparator) {
  if (comparator.isExternal() || comparator.getNumArguments() < 2 ||
      comparator.front().getOperations().size() != 2)
    return;
  Operation *compare = &comparator.front().front();
  const std::string direction = getDirection(compare);
  if (llvm::equal(compare->getOperands(),
                  comparator.getArguments().take_front(2)) &&
      (direction == "gt" || direction == "lt"))
    call->setAttr(kWantsLargestAttr,
                  BoolAttr::get(call->getContext(), direction == "gt"));
}

void sl::respellCalls(ModuleOp module) {
  SymbolTable symbols(module);
  SetVector<Operation *> unneeded;
  DenseSet<Operation *> needed;
  module.walk([&](Operation *op) {
    FlatSymbolRefAttr name = getNamedFunction(op);
    auto function =
        name ? symbols.lookup<func::FuncOp>(name.getAttr()) : nullptr;
    if (!function)
      return;
    if (getCallTarget(op) == "ApproxTopK") {
      noteDirection(op, function);
      unneeded.insert(function);
    } else if (unwrapComposite(op)) {
      if (function.isPrivate())
        unneeded.insert(function);
    } else {
      needed.insert(function);
    }
  });
  for (Operation *function : unneeded)
    if (!needed.contains(function))
      function->erase();
}
