//===- PlanBuilder.h - Where each value of a plan lives ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_TARGET_PLAN_PLANBUILDER_H
#define SCALELOOM_LIB_TARGET_PLAN_PLANBUILDER_H

#include "../../CodeGen/TileLibrary.h"
#include "../../CodeGen/KernelLibrary.h"
#include "Storage.h"
#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Target/Target.h"

#include <map>

namespace mlir::sl {

namespace plan = scaleloom::plan;

/// Walks a function, and keeps track of its buffers. The ops that take work are
/// left to `emitHostStep` and `emitDeviceStep`.
class PlanBuilder {
public:
  /// The codes and each level's scales; or one tensor, or one buffer of panels.
  using Parts = SmallVector<Extent, 3>;

  PlanBuilder(func::FuncOp function, const Target &target);

  /// Fills in everything but the machine code.
  LogicalResult build();

  template <typename Action> void append(Action action) {
    auto &command =
        getList().commands.emplace_back(std::make_unique<plan::CommandT>());
    command->action.Set(std::move(action));
    command->label = label;
  }

  plan::CommandT &getLastCommand() { return *getList().commands.back(); }

  void allocate(Value value);
  Extent allocateTemporary(RankedTensorType type) {
    return {table.addTemporary(getBytes(type, phase), phase)};
  }
  /// Memory that a context keeps between calls, for the next command to write.
  Extent allocateState(int64_t bytes);
  bool hasBuffers(Value value) const { return values.contains(value); }
  /// Gives the result new scales, and the input's other parts.
  void allocateScales(RelayoutOp op);
  void forward(Value result, Value source) {
    values.insert({result, values.lookup(source)});
  }

  /// Where the next command finds `value`.
  Parts read(Value value);
  Extent readConstant(FloatAttr scalar);
  /// Has the runtime check that no element is negative, if it is a weight.
  void refuseNegatives(Extent extent);

  /// `reference` must not move afterwards.
  void refer(Extent extent, plan::Buffer &reference) {
    table.use(extent, phase, std::ssize(getList().commands), &reference);
  }
  std::unique_ptr<plan::Buffer> describeBuffer(Value value);
  std::unique_ptr<plan::OperandT> describe(Type type, ArrayRef<Extent> parts);
  std::unique_ptr<plan::OperandT> describe(Value value) {
    return describe(value.getType(), read(value));
  }

  const Target &target;
  plan::PlanT result;
  /// What a profile calls the next command.
  std::string label;
  TileLibrary code;
  KernelLibrary kernels;

private:
  plan::CommandListT &getList() {
    return phase == Phase::Load ? *result.load : *result.call;
  }
  bool isOnDevice(Phase when) const {
    return target.device != DeviceKind::Cpu && when == Phase::Call;
  }

  int64_t getBytes(RankedTensorType type, int64_t count, Phase when) const;
  int64_t getBytes(RankedTensorType type, Phase when) const;
  SmallVector<RankedTensorType> getPartTypes(Type type) const;
  Extent makeReadable(Extent extent, RankedTensorType type);

  void emitCopy(Type type, Extent from, Extent to);
  LogicalResult emitBlock(Block &block);
  LogicalResult emitOp(Operation *op);
  LogicalResult emit(arith::ConstantOp op);
  LogicalResult emit(AtLoadOp op);
  void emitResults();

  func::FuncOp function;
  Signature signature;
  Phase phase = Phase::Call;
  StorageTable table;
  DenseMap<Value, Parts> values;
  /// The model's copy of each range of bytes that calls cannot read in place.
  std::map<std::tuple<Storage *, int64_t, int64_t>, Storage *> kept;
  DenseMap<Storage *, plan::UploadT *> uploads;
  int64_t constantBytes = 0;
};

/// Each appends the commands for an op that takes work, and gives its results
/// their buffers.
LogicalResult emitHostStep(PlanBuilder &builder, Operation *op);
LogicalResult emitDeviceStep(PlanBuilder &builder, Operation *op);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_TARGET_PLAN_PLANBUILDER_H
