//===- Outliner.cpp - Epilogues and loops as functions --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/Kernel/Utils/Outliner.h"
#include "scaleloom/Dialect/Kernel/Utils/Loops.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::KernelDialect;
using kernel::Outliner;

static size_t hashFunction(func::FuncOp function) {
  llvm::hash_code hash = hash_value(function.getFunctionType());
  function.getBody().walk([&](Operation *op) {
    hash = llvm::hash_combine(hash, op->getName(), op->hashProperties());
  });
  return hash;
}

Outliner::Outliner(ModuleOp module) : symbols(module) {
  for (auto function : module.getOps<func::FuncOp>())
    if (function->hasAttr(KernelDialect::kOutlinedAttr))
      functions.emplace(hashFunction(function), function);
}

FlatSymbolRefAttr Outliner::add(OwningOpRef<func::FuncOp> function,
                                StringRef prefix) {
  const size_t hash = hashFunction(*function);
  for (auto [key, other] : llvm::make_range(functions.equal_range(hash)))
    if (other.getArgAttrsAttr() == function->getArgAttrsAttr() &&
        OperationEquivalence::isRegionEquivalentTo(
            &other.getBody(), &function->getBody(),
            OperationEquivalence::IgnoreLocations))
      return FlatSymbolRefAttr::get(other);

  std::string name;
  do
    name = (prefix + Twine(nextNumbers[prefix]++)).str();
  while (symbols.lookup(name));
  func::FuncOp added = function.release();
  added.setName(name);
  added.setPrivate();
  added->setAttr(KernelDialect::kOutlinedAttr,
                 UnitAttr::get(added.getContext()));
  symbols.insert(added);
  functions.emplace(hash, added);
  return FlatSymbolRefAttr::get(added);
}

static OwningOpRef<func::FuncOp>
createFunction(Location location, TypeRange arguments, Type result) {
  OwningOpRef<func::FuncOp> function = func::FuncOp::create(
      location, "", FunctionType::get(result.getContext(), arguments, result));
  function->addEntryBlock();
  return function;
}

FlatSymbolRefAttr Outliner::outlineEpilogue(Region &epilogue) {
  if (epilogue.empty())
    return nullptr;
  Block &body = epilogue.front();
  Value result = body.getTerminator()->getOperand(0);
  OwningOpRef<func::FuncOp> function = createFunction(
      epilogue.getLoc(), llvm::to_vector(body.getArgumentTypes()),
      result.getType());
  OpBuilder builder = OpBuilder::atBlockEnd(&function->front());
  IRMapping mapping;
  mapping.map(body.getArguments(), function->getArguments());
  for (Operation &op : body.without_terminator())
    builder.clone(op, mapping);
  func::ReturnOp::create(builder, epilogue.getLoc(), mapping.lookup(result));
  return add(std::move(function), "epilogue_");
}

namespace {
/// Copies an op, after whatever it uses that is not mapped yet.
struct DeepCloner {
  LogicalResult clone(Operation *op) {
    const SetVector<Value> used = getEverythingUsed(op);
    for (Value value : used)
      if (!mapping.contains(value) && failed(provide(value)))
        return failure();
    builder.clone(*op, mapping);
    return success();
  }

  LogicalResult provide(Value value) {
    const Location location = value.getLoc();
    const bool isNamed = namesExtents(value.getParentBlock()->getParentOp());
    auto createExtent = [&](const Extent &extent) -> Value {
      auto op = kernel::ExtentOp::create(builder, location);
      if (isNamed)
        op->setAttr(SLDialect::kExtentsAttr,
                    getExtentsAttr(op.getContext(), extent));
      return op;
    };
    // The loop never reads a tensor that is not an input: it takes its shape.
    if (auto type = dyn_cast<RankedTensorType>(value.getType())) {
      const auto sizes =
          llvm::map_to_vector(getDynamicExtents(value), createExtent);
      mapping.map(
          value,
          tensor::EmptyOp::create(builder, location, type, sizes).getResult());
      return success();
    }
    if (const std::optional<Extent> size = evaluateSize(value);
        isNamed && size && !size->getConstant()) {
      mapping.map(value, createExtent(*size));
      return success();
    }
    Operation *source = value.getDefiningOp();
    return source && !isa<AtLoadOp>(source) ? clone(source) : failure();
  }

  OpBuilder builder;
  IRMapping mapping = {};
};
} // namespace

FailureOr<Outliner::Loop> Outliner::outlineLoop(Operation *op) {
  SmallVector<Value> inputs = getLoopInputs(op);
  OwningOpRef<func::FuncOp> function = createFunction(
      op->getLoc(), ValueRange(inputs).getTypes(), op->getResult(0).getType());
  DeepCloner cloner = {OpBuilder::atBlockEnd(&function->front())};
  cloner.mapping.map(inputs, function->getArguments());
  if (failed(cloner.clone(op)))
    return failure();
  func::ReturnOp::create(cloner.builder, op->getLoc(),
                         cloner.mapping.lookup(op->getResult(0)));
  if (namesExtents(op)) {
    for (auto [index, input] : llvm::enumerate(inputs))
      if (const Extents extents = getDynamicExtents(input); !extents.empty())
        function->setArgAttr(index, SLDialect::kExtentsAttr,
                             getExtentsAttr(op->getContext(), extents));
    if (!kernel::getPassedSizes(*function).empty())
      (*function)->setAttr(SLDialect::kBoundsAttr,
                           DictionaryAttr::get(op->getContext()));
  }
  return Loop{add(std::move(function), "loop_"), inputs};
}
