//===- PlanWriter.h - Plan IR as the tables of Plan.fbs ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_SERIALIZER_PLANWRITER_H
#define SCALELOOM_LIB_SERIALIZER_PLANWRITER_H

#include "../CodeGen/KernelLibrary.h"
#include "../CodeGen/TileLibrary.h"
#include "abi/PlanFile.h"
#include "scaleloom/Dialect/Plan/IR/PlanOps.h"

namespace mlir::sl {

namespace schema = scaleloom::plan;

/// Fills in everything of a plan but its machine code, and collects the
/// functions and kernels that the commands name.
class PlanWriter {
public:
  PlanWriter(plan::ProgramOp program, const Target &target);

  LogicalResult write();

  /// Where each part of a `plan.view` is.
  std::vector<schema::Buffer> locate(Value view) const;
  std::unique_ptr<schema::Buffer> locateOne(Value view) const {
    return std::make_unique<schema::Buffer>(locate(view).front());
  }
  std::unique_ptr<schema::OperandT> describe(Value view) const;

  /// The number of `extent` among the plan's sizes. It is added if it is new.
  int32_t numberSize(const Extent &extent);
  /// The number of each `?` of a view. Empty unless the program names its
  /// extents.
  std::vector<int32_t> numberSizes(Attribute extents);
  /// The sizes that the generated code of `function` takes after its buffers.
  std::vector<schema::Buffer> locateSizes(Operation *function);

  const Target &target;
  const Target host;
  schema::PlanT result;
  TileLibrary functions;
  KernelLibrary kernels;

private:
  friend class ControlWriter;

  /// When a command runs.
  struct Conditions {
    /// The extent that must be from `min` to `max`.
    StringRef extent = {};
    int64_t min = 0;
    std::optional<int64_t> max = std::nullopt;
    int32_t attempt = 0;
    bool isBackup = false;
  };

  LogicalResult writeSignature();
  /// Describes a plan's sequences and pools. Call it after the commands are
  /// written.
  void writeBatch();
  void writeExtents();
  LogicalResult writeSizes(Operation *op, schema::CommandT &command);
  LogicalResult writeConstant(plan::ConstantOp op);
  LogicalResult place(plan::AllocOp op, int64_t &spaceBytes);
  LogicalResult writeCommands(Block &block, schema::CommandListT &list,
                              Conditions when);
  LogicalResult writeBranches(plan::IfExtentOp op, schema::CommandListT &list,
                              Conditions when);
  LogicalResult writeAttempt(plan::TryOp op, schema::CommandListT &list,
                             Conditions when);

  plan::ProgramOp program;
  /// Where each memory starts.
  DenseMap<Value, schema::Buffer> starts;
  /// The register of each scalar and each picked layer, within its list.
  DenseMap<Value, int32_t> registers;
  int32_t numAttempts = 0;
};

/// Gives `command` the action and the label of a step, or of
/// `kernel.siblings`.
LogicalResult writeAction(PlanWriter &writer, Operation *op,
                          schema::CommandT &command);

/// Reports that the dialect allows `op`, but the file format cannot hold it.
LogicalResult refuseInFormat(Operation *op, StringRef what);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_SERIALIZER_PLANWRITER_H
