//===- ControlWriter.h - Loops and branches, as jumps -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_SERIALIZER_CONTROLWRITER_H
#define SCALELOOM_LIB_SERIALIZER_CONTROLWRITER_H

#include "PlanWriter.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::sl {

/// Writes the commands of one list that the host runs itself. Each scalar and
/// each picked address has a register of its own.
class ControlWriter {
public:
  /// Adds a command to the list, under the conditions of the current block.
  using Appender = function_ref<schema::CommandT &()>;
  using BlockWriter = function_ref<LogicalResult(Block &)>;

  ControlWriter(PlanWriter &writer, schema::CommandListT &list, Appender append,
                BlockWriter writeBlock)
      : writer(writer), list(list), append(append), writeBlock(writeBlock) {}

  static bool takes(Operation *op);
  LogicalResult write(Operation *op);

private:
  void writeArithmetic(Operation *op);
  void writeExtent(plan::ExtentOp op);
  void writePick(plan::PickOp op);
  void writeStore(plan::WriteOp op);
  /// Returns the register that it loads. A null `position` means element 0.
  int32_t writeLoad(Value buffer, Value position);
  LogicalResult writeLoop(scf::WhileOp op);
  LogicalResult writeLoop(plan::WhileOp op);
  LogicalResult writeBranch(Operation *op, int32_t flag);

  template <typename Action> Action &add(StringRef label);
  schema::ComputeT &compute(schema::Operator op, int32_t result);
  /// Adds a jump that is taken unless the register `unless` is nonzero, or
  /// always if there is none. The caller sets its target.
  schema::JumpT &jump(std::optional<int32_t> unless = std::nullopt);
  int32_t getEnd() const { return int32_t(list.commands.size()); }
  int32_t getRegister(Value scalar);
  /// Reads all of `from` before it sets any of `to`.
  void moveAll(ValueRange from, ValueRange to);

  PlanWriter &writer;
  schema::CommandListT &list;
  Appender append;
  BlockWriter writeBlock;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_SERIALIZER_CONTROLWRITER_H
