//===- ExtentInference.h - Which size each `?` is ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// StableHLO's types do not say which `?` are equal. That follows from the ops,
// and from the assertions that `jax.export` writes.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_EXTENTINFERENCE_H
#define SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_EXTENTINFERENCE_H

#include "ExtentEquations.h"
#include "ShapeTensors.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::sl {

/// JAX's attribute on an argument that holds the value of a symbolic dimension.
inline constexpr StringLiteral kGlobalConstantAttr = "jax.global_constant";

/// Keeps the names of the dimensions that an export passes to its inner
/// function, which inlining would lose.
void markSymbolicDimensions(ModuleOp module);

class ExtentInference {
public:
  explicit ExtentInference(func::FuncOp function);
  ExtentInference(const ExtentInference &) = delete;
  ExtentInference &operator=(const ExtentInference &) = delete;

  /// Unless one extent describes the function, it gets `sl.bounds`, and its
  /// arguments `sl.extents`.
  LogicalResult run();

  /// The shape of a value of the original function, with a formula for each
  /// `?`.
  Extents getShape(Value value);
  /// An element of a shape tensor.
  std::optional<Extent> readSize(Value sizes, int64_t index = 0);
  /// The arguments that only hold a dimension's value, and that a plan lacks.
  ArrayRef<BlockArgument> getSizeArguments() const { return sizeArguments; }

  // For the rules of each op.
  /// Sizes of which one is static are left to the op's translation.
  LogicalResult equate(Operation *op, ArrayRef<Extent> a, ArrayRef<Extent> b);
  LogicalResult require(Operation *op, const Extent &a, const Extent &b);
  /// Makes the function name its extents, because an op cannot be translated by
  /// taking every `?` for the same size.
  void requireNames() { needsNames = true; }

private:
  LogicalResult addArguments();
  LogicalResult visit(Block &block);
  LogicalResult visit(Operation *op);
  LogicalResult visitControlFlow(Operation *op);
  LogicalResult addAssertion(Operation *op);
  LogicalResult setShape(Value result, const std::optional<Extents> &shape);
  void forward(Value to, Value from);
  /// One shape for a tensor, and one for each element of a tuple.
  SmallVector<Extents> getShapes(Value value);

  using Names =
      SetVector<std::string, std::vector<std::string>, std::set<std::string>>;
  /// The unknowns in the shapes of the arguments, or of all values, in order.
  /// Those that are only part of a formula come last.
  Names getNames(bool ofArguments);
  /// The unknowns that the function uses but no argument's shape has, and that
  /// a call therefore could not determine.
  Names getLooseNames();
  void guessSymbolicDimensions();
  bool hasOneExtent();
  /// Names the unknowns that are left, and writes the function's attributes.
  void stateNames();
  /// Fails if a size's formula is too long to be written in `sl.extents`.
  LogicalResult checkFormulaLengths();

  func::FuncOp function;
  ExtentEquations equations;
  ShapeTensorReader sizes;
  /// The shapes of each value with a `?`, in program order.
  llvm::MapVector<Value, SmallVector<Extents, 1>> shapes;
  SmallVector<BlockArgument> sizeArguments;
  /// The names that the program gave.
  std::set<std::string> givenNames;
  bool needsNames = false;
};

/// The shape of each result of a StableHLO op, as far as its operands and
/// attributes give it. It also equates what the op needs to be equal.
FailureOr<SmallVector<Extents>> applyShapeRule(Operation *op,
                                               ExtentInference &inference);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_EXTENTINFERENCE_H
