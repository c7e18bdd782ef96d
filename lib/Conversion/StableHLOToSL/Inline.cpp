//===- Inline.cpp - Inlining calls and composites -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A composite means what its decomposition does, `xla.scaled_dot` included.
// Inlining it keeps every rounding that it spells; the scaled dot is then found
// like any other. MLIR's inliner cannot do this job: it needs interfaces that
// unregistered StableHLO ops lack.
//
//===----------------------------------------------------------------------===//

#include "SourceOp.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::sl;

static constexpr size_t kMaxCallDepth = 256;

static bool isCall(Operation *op) {
  return isa<func::CallOp>(op) || isStableHLOOp(op, "composite");
}

namespace {
class Inliner {
public:
  explicit Inliner(ModuleOp module) : symbols(module) {}

  LogicalResult flatten(func::FuncOp function) {
    if (flattened.contains(function))
      return success();
    if (!active.insert(function) || active.size() > kMaxCallDepth)
      return function.emitError("recursive or very deep calls are not "
                                "supported; the limit is ")
             << kMaxCallDepth;
    WalkResult walk = function.walk([&](Operation *op) -> WalkResult {
      return isCall(op) ? inlineCall(op) : success();
    });
    active.pop_back();
    flattened.insert(function);
    return failure(walk.wasInterrupted());
  }

  SetVector<Operation *> called;

private:
  LogicalResult inlineCall(Operation *call) {
    auto name = dyn_cast_or_null<FlatSymbolRefAttr>(getSourceAttr(
        call, isa<func::CallOp>(call) ? "callee" : "decomposition"));
    auto callee = name ? symbols.lookup<func::FuncOp>(name.getAttr()) : nullptr;
    if (!callee || !callee.getBody().hasOneBlock() ||
        !isa<func::ReturnOp>(callee.front().back()))
      return call->emitOpError("must name a function of this module whose body "
                               "is one block");
    if (!llvm::equal(callee.getArgumentTypes(), call->getOperandTypes()) ||
        !llvm::equal(callee.getResultTypes(), call->getResultTypes()))
      return call->emitOpError("does not have the type of ")
             << name << ", " << callee.getFunctionType();
    if (failed(flatten(callee)))
      return failure();

    OpBuilder builder(call);
    IRMapping mapping;
    mapping.map(callee.getArguments(), call->getOperands());
    for (Operation &op : callee.front().without_terminator()) {
      op.walk([&](Operation *) { ++numInlined; });
      if (numInlined > kMaxOps)
        return call->emitOpError("inlines to more than ") << kMaxOps << " ops";
      builder.clone(op, mapping);
    }
    for (auto [result, value] : llvm::zip_equal(
             call->getResults(), callee.front().back().getOperands()))
      result.replaceAllUsesWith(mapping.lookup(value));
    call->erase();
    called.insert(callee);
    return success();
  }

  SymbolTable symbols;
  SetVector<Operation *> active;
  DenseSet<Operation *> flattened;
  int64_t numInlined = 0;
};
} // namespace

LogicalResult sl::inlineCalls(ModuleOp module) {
  Inliner inliner(module);
  for (auto function : module.getOps<func::FuncOp>())
    if (failed(inliner.flatten(function)))
      return failure();
  for (Operation *callee : inliner.called)
    if (cast<func::FuncOp>(callee).isPrivate())
      callee->erase();
  return success();
}
