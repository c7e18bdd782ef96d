//===- Boundaries.cpp - Where values pass between regions -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Boundaries.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::sl;

void Boundary::replaceSlot(size_t slot,
                           function_ref<Value(OpBuilder &, ValueRange)> make) {
  Type type;
  for (MutableArrayRef<OpOperand> source : sources) {
    OpBuilder builder(source[slot].getOwner());
    source[slot].set(make(
        builder,
        llvm::map_to_vector(source, [](OpOperand &use) { return use.get(); })));
    type = source[slot].get().getType();
  }
  for (ValueRange sink : sinks)
    sink[slot].setType(type);
  if (!function)
    return;
  // What the attributes said of the old value need not hold for the new one.
  if (isResults)
    function.setResultAttrs(slot, DictionaryAttr());
  else
    function.setArgAttrs(slot, DictionaryAttr());
  function.setType(FunctionType::get(
      function.getContext(), function.front().getArgumentTypes(),
      isResults ? TypeRange(sinks.front())
                : TypeRange(function.getResultTypes())));
}

static void addBoundaries(func::FuncOp function, ArrayRef<Operation *> users,
                          std::vector<Boundary> &all) {
  auto callsIt = [&](Operation *user) {
    return isa<func::CallOp>(user) &&
           cast<func::CallOp>(user).getCallee() == function.getSymName() &&
           user->getParentWithTrait<OpTrait::SymbolTable>() ==
               function->getParentOp();
  };
  if (!function.isPrivate() || function.isExternal() || users.empty() ||
      !llvm::all_of(users, callsIt))
    return;
  Boundary in = {{}, {function.getArguments()}, function},
           out = {{}, {}, function, true};
  for (Operation *call : users) {
    in.sources.push_back(call->getOpOperands());
    out.sinks.push_back(call->getResults());
  }
  for (func::ReturnOp op : function.getOps<func::ReturnOp>())
    out.sources.push_back(op->getOpOperands());
  all.push_back(in);
  if (!out.sources.empty())
    all.push_back(out);
}

std::vector<Boundary> sl::findBoundaries(ModuleOp module) {
  // SymbolUserMap cannot look inside an op that is not registered.
  DenseMap<StringAttr, SmallVector<Operation *>> users;
  module.walk([&](Operation *op) {
    op->getAttrDictionary().walk([&](SymbolRefAttr name) {
      users[name.getLeafReference()].push_back(op);
    });
  });
  std::vector<Boundary> all;
  auto add = [&](Boundary boundary, bool isLoop) {
    boundary.isLoop = isLoop;
    all.push_back(std::move(boundary));
  };
  module.walk([&](Operation *op) {
    if (auto function = dyn_cast<func::FuncOp>(op))
      addBoundaries(function, users.lookup(function.getSymNameAttr()), all);
    if (auto loop = dyn_cast<scf::ForOp>(op))
      add({{op->getOpOperands().drop_front(loop.getNumControlOperands()),
            loop.getBody()->getTerminator()->getOpOperands()},
           {loop.getRegionIterArgs(), op->getResults()}},
          true);
    if (auto loop = dyn_cast<scf::WhileOp>(op)) {
      add({{loop.getConditionOp()->getOpOperands().drop_front()},
           {loop.getAfterArguments(), op->getResults()}},
          true);
      add({{op->getOpOperands(), loop.getYieldOp()->getOpOperands()},
           {loop.getBeforeArguments()}},
          true);
    }
    if (auto choice = dyn_cast<scf::IfOp>(op);
        choice && op->getNumResults() > 0)
      add({{choice.thenYield()->getOpOperands(),
            choice.elseYield()->getOpOperands()},
           {op->getResults()}},
          false);
  });
  return all;
}

void DeadSlots::add(Boundary &boundary, size_t slot) {
  const Type type = boundary.sinks.front()[slot].getType();
  boundary.replaceSlot(slot, [&](OpBuilder &builder, ValueRange values) {
    placeholders.push_back(UnrealizedConversionCastOp::create(
        builder, values[slot].getLoc(), type, ValueRange()));
    return placeholders.back()->getResult(0);
  });
  auto mark = [](llvm::BitVector &set, size_t size, size_t index) {
    set.resize(size);
    set.set(index);
  };
  for (ValueRange sink : boundary.sinks) {
    if (auto result = dyn_cast<OpResult>(sink[slot]))
      mark(results[result.getOwner()], result.getOwner()->getNumResults(),
           result.getResultNumber());
    else
      arguments.push_back(cast<BlockArgument>(sink[slot]));
  }
  if (boundary.isResults)
    mark(functionResults[boundary.function], boundary.size(), slot);
}

void DeadSlots::erase() {
  for (Operation *placeholder : placeholders) {
    OpOperand &use = *placeholder->use_begin();
    use.getOwner()->eraseOperand(use.getOperandNumber());
    placeholder->erase();
  }
  for (BlockArgument argument : arguments) {
    if (auto function =
            dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp()))
      (void)function.eraseArgument(argument.getArgNumber());
    else
      argument.getOwner()->eraseArgument(argument.getArgNumber());
  }
  for (auto &[function, dead] : functionResults)
    (void)cast<func::FuncOp>(function).eraseResults(dead);
  for (auto &[op, dead] : results)
    IRRewriter(op).eraseOpResults(op, dead);
}
