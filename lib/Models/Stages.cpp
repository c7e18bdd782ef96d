//===- Stages.cpp - A language model, one layer at a time -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Models/Stages.h"
#include "scaleloom/Dialect/NN/IR/NNOps.h"
#include "scaleloom/Dialect/SL/IR/SLOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace mlir::sl;

/// Whether a later stage takes the value as an argument, or else recomputes it.
static bool isHandedOn(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && !type.hasStaticShape() &&
         !isa_and_present<tensor::EmptyOp, nn::PositionsOp>(
             value.getDefiningOp());
}

namespace {
class StageSplitter {
public:
  explicit StageSplitter(ModuleOp model);

  /// Call it from the last stage to the first, since a stage must return the
  /// values that later ones take.
  Stage build(int64_t stage);

  int64_t numStages = 1;

private:
  int64_t getNumber(Value value) {
    return numbers.try_emplace(value, numbers.size()).first->second;
  }
  /// Adds the taps, and the values that they need, of the dots of `stage`.
  void findTaps(int64_t stage, SmallVectorImpl<Stage::Tap> &taps,
                SetVector<Value> &results);

  ModuleOp model;
  func::FuncOp function;
  DenseMap<Operation *, int64_t> stages;
  DenseMap<Value, int64_t> numbers;
  /// The arguments of the stages that have been built.
  SetVector<Value> needed;
};
} // namespace

StageSplitter::StageSplitter(ModuleOp model)
    : model(model), function(*model.getOps<func::FuncOp>().begin()) {
  getNumber(function.getArgument(0));
  const llvm::Regex layer(R"((layers|blk)\.([0-9]+)\.)");
  int64_t latest = 0;
  for (Operation &op : function.front()) {
    auto parameter = dyn_cast<ParameterOp>(op);
    int64_t number = 0;
    if (SmallVector<StringRef> groups;
        parameter && layer.match(parameter.getName(), &groups) &&
        llvm::to_integer(groups[2], number) && number > latest) {
      latest = number;
      ++numStages;
    }
    stages[&op] = numStages - 1;
  }
}

void StageSplitter::findTaps(int64_t stage, SmallVectorImpl<Stage::Tap> &taps,
                             SetVector<Value> &results) {
  for (Operation &op : function.front()) {
    if (stages[&op] != stage || !isa<DotOp, RaggedDotOp>(op))
      continue;
    auto weight = op.getOperand(1).getDefiningOp<ParameterOp>();
    if (!weight)
      continue;
    Stage::Tap tap = {{}, getNumber(op.getOperand(0)), std::nullopt};
    results.insert(op.getOperand(0));
    if (isa<RaggedDotOp>(op)) {
      tap.ids = getNumber(op.getOperand(2));
      results.insert(op.getOperand(2));
    }
    auto *same = llvm::find_if(taps, [&](const Stage::Tap &other) {
      return other.input == tap.input && other.ids == tap.ids;
    });
    (same == taps.end() ? taps.emplace_back(tap) : *same)
        .weights.push_back(weight.getName().str());
  }
}

Stage StageSplitter::build(int64_t stage) {
  Stage result;
  SetVector<Value> results, arguments;
  findTaps(stage, result.taps, results);
  for (Value value : needed)
    if (value.getDefiningOp() && stages[value.getDefiningOp()] == stage)
      results.insert(value);

  arguments.insert(function.getArgument(0));
  DenseSet<Operation *> kept;
  for (SmallVector<Value> work = llvm::to_vector(results); !work.empty();) {
    const Value value = work.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (!op || !stages.contains(op))
      continue;
    if (stages[op] < stage && isHandedOn(value))
      arguments.insert(value);
    else if (kept.insert(op).second)
      op->walk([&](Operation *inner) {
        llvm::append_range(work, inner->getOperands());
      });
  }
  needed.insert_range(arguments);

  result.module = model.cloneWithoutRegions();
  OpBuilder builder(model.getContext());
  builder.createBlock(&result.module->getBodyRegion());
  func::FuncOp copy = builder.cloneWithoutRegions(function);
  copy.setType(
      builder.getFunctionType(ValueRange(arguments.getArrayRef()).getTypes(),
                              ValueRange(results.getArrayRef()).getTypes()));
  builder.setInsertionPointToStart(copy.addEntryBlock());
  IRMapping values;
  values.map(arguments, copy.getArguments());
  for (Operation &op : function.front())
    if (kept.contains(&op))
      builder.clone(op, values);
  func::ReturnOp::create(builder, function.getLoc(),
                         llvm::map_to_vector(results, [&](Value value) {
                           return values.lookup(value);
                         }));

  auto number = [&](Value value) { return getNumber(value); };
  result.arguments = llvm::map_to_vector(arguments, number);
  result.results = llvm::map_to_vector(results, number);
  return result;
}

std::vector<Stage> sl::splitIntoStages(ModuleOp model) {
  StageSplitter splitter(model);
  std::vector<Stage> stages(splitter.numStages);
  for (int64_t stage : llvm::reverse(llvm::seq(splitter.numStages)))
    stages[stage] = splitter.build(stage);
  return stages;
}
