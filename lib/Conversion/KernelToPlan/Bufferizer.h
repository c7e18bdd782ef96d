//===- Bufferizer.h - From kernel IR to plan IR -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_KERNELTOPLAN_BUFFERIZER_H
#define SCALELOOM_LIB_CONVERSION_KERNELTOPLAN_BUFFERIZER_H

#include "ProgramBuilder.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::sl {

/// Walks a function of kernel IR, and keeps track of where each value is.
class Bufferizer {
public:
  Bufferizer(func::FuncOp function, bool isOnDevice)
      : function(function), program(function, isOnDevice) {}

  /// Builds the program in front of the function.
  LogicalResult run();

private:
  /// Where `value` is stored.
  Parts lookup(Value value);
  /// Where the next command can read `value`, which may need a copy at load.
  Parts read(Value value) { return program.makeReadable(lookup(value), value); }
  Value view(Value value, ArrayRef<Part> parts) {
    return program.view(value, parts);
  }
  /// Gives each tensor of `to` the storage of its counterpart in `from`.
  void forward(ValueRange to, ValueRange from) {
    for (auto [result, source] : llvm::zip_equal(to, from))
      if (!result.getType().isIntOrIndexOrFloat())
        values.try_emplace(result, lookup(source));
  }

  LogicalResult convertBlock(Block &block);
  LogicalResult convertOp(Operation *op);
  LogicalResult reportUnlowered(Operation *op);
  void convertStep(kernel::StepOpInterface step);
  void convertPrologue(kernel::PrologueOp op);
  LogicalResult convertAtLoad(AtLoadOp op);
  LogicalResult convertSiblings(kernel::SiblingsOp op);
  /// For `kernel.dispatch` and `kernel.try`, whose regions are alternative ways
  /// to compute the same results.
  template <typename PlanOp>
  LogicalResult convertChoice(Operation *op, const auto &...attributes);
  bool placeResult(Value value, Block &block, const Parts &place);
  LogicalResult convertBranch(Region &from, Region &to,
                              ArrayRef<Parts> results);
  void spreadParts(Value input, ValueRange results);

  // These are in ControlFlow.cpp.
  void findHostScalars();
  Value getScalar(Value value);
  /// These two skip the tensors among `values`.
  SmallVector<Value> getScalars(ValueRange values);
  void setScalars(ValueRange values, ValueRange converted);
  LogicalResult convertScalar(Operation *op);
  LogicalResult convertRead(tensor::ExtractOp op);
  /// These two skip scalars. `copyAll` reads every tensor before it writes any.
  void allocateAll(ValueRange tensors);
  void copyAll(ValueRange from, ValueRange to, StringRef label);
  void openBlock(Region &region, ValueRange arguments);
  LogicalResult convertControl(tensor::FromElementsOp op);
  LogicalResult convertControl(scf::WhileOp op);
  LogicalResult convertControl(scf::IfOp op);
  LogicalResult convertControl(PickOp op);
  LogicalResult convertControl(kernel::ReinterpretOp op);
  LogicalResult convertControl(StackOp op);

  func::FuncOp function;
  ProgramBuilder program;
  DenseMap<Value, Parts> values;
  /// Each prologue of the function, and its copy in the program.
  DenseMap<Value, Value> prologues;
  /// The scalars that the host must compute, and the program's copy of each one
  /// that has been converted.
  SetVector<Value> hostScalars;
  DenseMap<Value, Value> scalars;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_KERNELTOPLAN_BUFFERIZER_H
