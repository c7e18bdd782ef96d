//===- Tabulation.h - Tensors that take few values --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A decoder of codes has so few inputs that it can be run on all of them. So a
// lookup, a tree of selects and a trick with bits all give the same table.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_TABULATION_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_TABULATION_H

#include "ElementFormula.h"
#include "Evaluation.h"
#include "scaleloom/Dialect/SL/IR/SLTypes.h"

#include "mlir/Interfaces/InferIntRangeInterface.h"

#include <map>

namespace mlir::sl {

/// Expresses a tensor's elements as a function of at most two variables:
/// scalars of its formula that take at most 256 values each.
class Tabulation {
public:
  /// From a scalar's bits to a byte.
  using Recoding = std::map<uint64_t, uint8_t>;

  explicit Tabulation(Value tensor);

  /// The tensors whose elements `op` copies, if it is a pick or a scatter that
  /// overwrites. No formula sees through those, but a tabulation does.
  static SmallVector<Value, 2> getCopiedTensors(Operation *op);

  /// Empty if there are too many, or if anything else matters.
  ArrayRef<Value> getVariables() const;
  const BitPatterns &getDomain(Value variable) const {
    return domains.at(variable);
  }
  /// The element for each combination of the variables' values, the last
  /// variable running fastest.
  std::optional<std::vector<double>> getTable() const;
  /// Of an integer tensor, with or without variables.
  ConstantIntRanges getRange() const { return getRange(formula.getResult()); }

  /// A tensor of this one's shape and of at most 8 bits, whose elements have
  /// the bits `codes[i]` where `variable` has the `i`th value of its domain.
  Value recode(OpBuilder &builder, Value variable, ArrayRef<uint8_t> codes,
               Type type) const;

private:
  using Variables = SmallVector<Value, 2>;

  Tabulation(Value tensor, int depth);
  void visit(Operation *op, int depth);
  /// Makes `op`'s result a variable, if it takes few values.
  void tryVariable(Operation *op);
  ConstantIntRanges getRange(Value scalar) const;
  std::optional<BitPatterns> evaluate(Value scalar) const;
  /// The values of a scalar that has at most one variable.
  std::optional<BitPatterns> getValues(Value scalar) const;

  Value recodeTensor(OpBuilder &builder, Value scalar, const Recoding &recoding,
                     Type type) const;
  /// Gives an i8. Tensors that it needs are built by `outer`.
  Value recodeScalar(OpBuilder &outer, IndexBuilder &at, ValueRange position,
                     Value scalar, const Recoding &recoding) const;

  Value tensor;
  ElementFormula formula;
  DenseMap<Value, Variables> variables;
  DenseMap<Value, BitPatterns> domains;
  DenseMap<Value, ConstantIntRanges> ranges;
  /// The scalars that depend on a tensor's elements.
  DenseSet<Value> data;
  /// For each read of a copy, the tensors that it was copied from.
  DenseMap<Value, SmallVector<std::unique_ptr<Tabulation>, 2>> copies;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_TABULATION_H
