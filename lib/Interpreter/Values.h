//===- Values.h - What the interpreter computes on ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_INTERPRETER_VALUES_H
#define SCALELOOM_LIB_INTERPRETER_VALUES_H

#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Dialect/SL/Utils/Extents.h"
#include "scaleloom/Dialect/SL/Utils/WeightSource.h"

#include <vector>

namespace mlir::sl::interpreter {

/// The bit pattern of each element of a tensor, in row-major order. A scalar
/// has one, or one for each point at which its region is being evaluated.
using Codes = std::vector<uint64_t>;
using Shape = SmallVector<int64_t>;

class Mailboxes;

/// One of a module's `sl.ranks`, and its way to the others.
struct Rank {
  int64_t number = 0;
  Mailboxes *mailboxes = nullptr;
};

/// The values computed so far. A tensor has one part. A scaled value has its
/// codes and then its scales, in the order in which they are stored.
class State {
public:
  explicit State(scaleloom::ExtentValues extents)
      : extents(std::move(extents)) {}

  /// The shape of `value`, with the dynamic sizes filled in.
  Shape getShape(Value value) const {
    return llvm::map_to_vector(getExtents(value), [&](const Extent &extent) {
      return extent.evaluate(extents);
    });
  }
  /// The extent of a function that has only one.
  int64_t getExtent() const { return extents.at(kOnlyExtent.str()); }

  const std::vector<Codes> &getParts(Value value) const {
    return values.at(value);
  }
  const Codes &get(Value value) const { return getParts(value).front(); }
  void setParts(Value value, std::vector<Codes> parts) {
    values[value] = std::move(parts);
  }
  void set(Value value, Codes codes) {
    std::vector<Codes> parts(1);
    parts[0] = std::move(codes);
    setParts(value, std::move(parts));
  }
  void forget(Value value) { values.erase(value); }

  /// Null if the module names no checkpoint.
  std::shared_ptr<const scaleloom::Checkpoint> checkpoint;
  Rank rank;

private:
  scaleloom::ExtentValues extents;
  DenseMap<Value, std::vector<Codes>> values;
};

/// Calls `visit` with every index of `shape`, in row-major order.
inline void forEachIndex(ArrayRef<int64_t> shape,
                         function_ref<void(ArrayRef<int64_t>)> visit) {
  Shape index(shape.size());
  for (int64_t left = llvm::product_of(shape); left > 0; --left) {
    visit(index);
    for (size_t dim = shape.size(); dim-- > 0; index[dim] = 0)
      if (++index[dim] < shape[dim])
        break;
  }
}

inline int64_t flatten(ArrayRef<int64_t> index, ArrayRef<int64_t> shape) {
  int64_t position = 0;
  for (size_t dim = 0; dim < shape.size(); ++dim)
    position = position * shape[dim] + index[dim];
  return position;
}

/// Each reports an error for an op that it does not know.
LogicalResult evaluateModelOp(Operation *op, State &state);
LogicalResult evaluateScalarOp(Operation *op, State &state);
LogicalResult evaluateTensorOp(Operation *op, State &state);
LogicalResult evaluateScaledOp(Operation *op, State &state);
LogicalResult evaluateStructureOp(Operation *op, State &state);

/// The numbers that a scaled value or a tensor stands for, in row-major order.
std::vector<double> getValues(Value value, const State &state);

/// Evaluates a scalar region at `count` points at once. Its arguments, and its
/// `linalg.index` ops, have been set.
FailureOr<Codes> evaluateBody(Block &body, int64_t count, State &state);

} // namespace mlir::sl::interpreter

#endif // SCALELOOM_LIB_INTERPRETER_VALUES_H
