//===- SplitPrepare.cpp - Work on weights, as its own function ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::sl {
#define GEN_PASS_DEF_SPLITPREPARE
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// The ops that lay weights out. Any other work on them stays where the host
/// put it, as it might make them larger.
static SetVector<Operation *> findPreparation(func::FuncOp function) {
  const DenseSet<Value> loadTime = findLoadTimeValues(function);
  SmallVector<Value> pending;
  function.walk([&](Operation *op) {
    const bool isLibraryCall =
        op->getName().getStringRef() == "stablehlo.custom_call";
    for (Value operand : op->getOperands())
      if (loadTime.contains(operand) &&
          (isLibraryCall || isa<ScaledType>(operand.getType())))
        pending.push_back(operand);
  });
  DenseSet<Operation *> needed;
  while (!pending.empty())
    if (Operation *op = pending.pop_back_val().getDefiningOp();
        op && needed.insert(op).second) {
      llvm::append_range(pending, op->getOperands());
      visitUsedValuesDefinedAbove(op->getRegions(), [&](OpOperand *use) {
        pending.push_back(use->get());
      });
    }
  SetVector<Operation *> ordered;
  for (Operation &op : function.front())
    if (needed.contains(&op))
      ordered.insert(&op);
  return ordered;
}

namespace {
class Splitter {
public:
  explicit Splitter(func::FuncOp function)
      : function(function), location(function.getLoc()),
        moved(findPreparation(function)) {
    for (BlockArgument argument : function.getArguments())
      (isWeightArgument(argument) ? weights : inputs).push_back(argument);
    auto isNeededLater = [&](Value value) {
      return llvm::any_of(value.getUsers(), [&](Operation *user) {
        return !moved.contains(function.front().findAncestorOpInBlock(*user));
      });
    };
    llvm::append_range(state, llvm::make_filter_range(weights, isNeededLater));
    // Both sides have their own copy of a constant.
    for (Operation *op : moved)
      if (op->getNumOperands() > 0)
        llvm::append_range(
            state, llvm::make_filter_range(op->getResults(), isNeededLater));
  }

  LogicalResult run(SymbolTable &symbols) {
    for (StringRef role : {"prepare", "run"})
      if (symbols.lookup(getName(role)))
        return function.emitError("cannot be split: the name @")
               << getName(role) << " is taken";
    func::FuncOp prepare = createPrepare(), rest = createRun();
    for (func::FuncOp part : {prepare, rest})
      symbols.insert(part, function->getIterator());
    if (function.symbolKnownUseEmpty(symbols.getOp()))
      symbols.erase(function);
    else
      callBoth(prepare, rest);
    return success();
  }

private:
  std::string getName(StringRef role) {
    return function.getName() == "main"
               ? role.str()
               : (function.getName() + "_" + role).str();
  }

  /// Its arguments stand for `values`, and keep the attributes of any that were
  /// arguments.
  func::FuncOp createPart(StringRef role, ArrayRef<Value> values,
                          TypeRange results, IRMapping &mapping) {
    auto part = func::FuncOp::create(
        location, getName(role),
        FunctionType::get(function.getContext(), ValueRange(values).getTypes(),
                          results));
    mapping.map(values, part.addEntryBlock()->getArguments());
    for (auto [index, value] : llvm::enumerate(values))
      if (auto argument = dyn_cast<BlockArgument>(value))
        part.setArgAttrs(index,
                         function.getArgAttrDict(argument.getArgNumber()));
    part->setDiscardableAttrs(function->getDiscardableAttrDictionary());
    return part;
  }

  func::FuncOp createPrepare() {
    IRMapping mapping;
    func::FuncOp part =
        createPart("prepare", weights, ValueRange(state).getTypes(), mapping);
    OpBuilder builder = OpBuilder::atBlockEnd(&part.front());
    for (Operation *op : moved)
      builder.clone(*op, mapping);
    func::ReturnOp::create(builder, location,
                           llvm::map_to_vector(state, [&](Value value) {
                             return mapping.lookup(value);
                           }));
    return part;
  }

  func::FuncOp createRun() {
    IRMapping mapping;
    func::FuncOp part =
        createPart("run", llvm::to_vector(llvm::concat<Value>(inputs, state)),
                   function.getResultTypes(), mapping);
    part.setResAttrsAttr(function.getResAttrsAttr());
    OpBuilder builder = OpBuilder::atBlockEnd(&part.front());
    for (Operation &op : function.front())
      if (!moved.contains(&op) || op.getNumOperands() == 0)
        builder.clone(op, mapping);
    return part;
  }

  void callBoth(func::FuncOp prepare, func::FuncOp rest) {
    Block &body = function.front();
    while (!body.empty())
      body.back().erase();
    OpBuilder builder = OpBuilder::atBlockEnd(&body);
    llvm::append_range(
        inputs,
        func::CallOp::create(builder, location, prepare, weights).getResults());
    func::ReturnOp::create(
        builder, location,
        func::CallOp::create(builder, location, rest, inputs).getResults());
  }

  func::FuncOp function;
  Location location;
  SetVector<Operation *> moved;
  SmallVector<Value> weights, inputs, state;
};

struct SplitPreparePass : sl::impl::SplitPrepareBase<SplitPreparePass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto function :
         llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (function.isExternal() || !function.isPublic() ||
          llvm::none_of(function.getArguments(), isWeightArgument))
        continue;
      if (!function.getBody().hasOneBlock()) {
        function.emitError("cannot be split, as it has branches; use scf");
        return signalPassFailure();
      }
      undoHoisting(function);
      if (failed(Splitter(function).run(symbols)))
        return signalPassFailure();
    }
  }
};
} // namespace
