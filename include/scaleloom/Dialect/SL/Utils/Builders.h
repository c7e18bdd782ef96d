//===- Builders.h - Building tensor ops -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A builder takes the size of each `?` from its input. Where it has none, as
// for a splat, that is the function's one extent; in a host's function, or one
// that names its extents, build with an ExtentBuilder.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_UTILS_BUILDERS_H
#define SCALELOOM_DIALECT_SL_UTILS_BUILDERS_H

#include "scaleloom/Dialect/SL/Utils/Extents.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

namespace mlir::sl {

using BodyBuilder = function_ref<Value(OpBuilder &, Location, ValueRange)>;

/// Unless the function has `sl.max_m`, takes the size of each `?` from a
/// tensor. A shape gets that tensor's extents in order, or else its only one.
class ExtentBuilder : public OpBuilder {
public:
  struct Source : Listener {
    Source(Listener *next, Value tensor) : next(next), tensor(tensor) {}
    void notifyOperationInserted(Operation *op, InsertPoint previous) override {
      if (next)
        next->notifyOperationInserted(op, previous);
    }

    Listener *next;
    Value tensor;
    /// Used if `tensor` is null.
    Extents extents = {};
  };

  /// Inserts where `outer` does, and tells its listener.
  ExtentBuilder(const OpBuilder &outer, Value tensor)
      : OpBuilder(outer), source(outer.getListener(), tensor) {
    setListener(&source);
  }
  /// Takes the extents from `shape`. This does not work in a host's function,
  /// which names none.
  ExtentBuilder(const OpBuilder &outer, ArrayRef<Extent> shape)
      : ExtentBuilder(outer, Value()) {
    source.extents = getDynamicExtents(shape);
  }
  ExtentBuilder(const ExtentBuilder &) = delete;
  ExtentBuilder &operator=(const ExtentBuilder &) = delete;

private:
  Source source;
};

/// The sizes of the dynamic dimensions of `shape`.
SmallVector<Value> createDynamicSizes(OpBuilder &builder, Location location,
                                      ArrayRef<int64_t> shape);
Value createEmpty(OpBuilder &builder, Location location,
                  ArrayRef<int64_t> shape, Type element);
Value createSplat(OpBuilder &builder, Location location,
                  ArrayRef<int64_t> shape, TypedAttr scalar);
/// The value of every element, if that is one constant; or else null.
TypedAttr getSplat(Value tensor);

/// The shapes must pass `canReshape`.
Value createReshape(OpBuilder &builder, Location location, Value input,
                    ArrayRef<int64_t> shape);
/// Between any two shapes with as many elements. It looks through the reshapes
/// that give `input`.
Value createGeneralReshape(OpBuilder &builder, Location location, Value input,
                           ArrayRef<Extent> shape);

/// The tensor that `value` is a reshape of, or null.
Value getReshapeSource(Value value);

Value createTranspose(OpBuilder &builder, Location location, Value input,
                      ArrayRef<int64_t> permutation);
/// Of a static tensor. Without `steps`, every step is 1.
Value createSlice(OpBuilder &builder, Location location, Value input,
                  ArrayRef<int64_t> starts, ArrayRef<int64_t> shape,
                  ArrayRef<int64_t> steps = {});

/// Places a static tensor at `low` within `shape`.
Value createPad(OpBuilder &builder, Location location, Value input,
                ArrayRef<int64_t> low, ArrayRef<int64_t> shape, TypedAttr fill);

/// Dimension `i` of the input, unless it is 1, becomes dimension `targets[i]`.
Value createBroadcast(OpBuilder &builder, Location location, Value input,
                      ArrayRef<int64_t> shape, ArrayRef<int64_t> targets);

/// Inputs have the given shape or rank 0. A splat reaches `body` as a constant.
Value createElementwise(OpBuilder &builder, Location location,
                        ValueRange inputs, ArrayRef<int64_t> shape,
                        Type element, BodyBuilder body);

/// Arithmetic on indices that are never negative.
struct IndexBuilder {
  Value get(int64_t value);
  Value add(Value a, Value b);
  Value add(Value a, int64_t b) { return add(a, get(b)); }
  Value multiply(Value a, int64_t b);
  Value divide(Value a, int64_t b);
  Value remainder(Value a, int64_t b);
  Value isBelow(Value a, Value b);
  Value isBelow(Value a, int64_t b);
  Value extract(Value tensor, ValueRange index);

  template <typename Op, typename... Args> Value make(Args... args) {
    return builder.createOrFold<Op>(location, args...);
  }

  OpBuilder &builder;
  Location location;
};

/// A tensor whose every element `body` computes from its position.
Value createGenerated(OpBuilder &builder, Location location,
                      RankedTensorType type,
                      function_ref<Value(IndexBuilder &, ValueRange)> body);

/// Updates each element of `init` once for every index of `steps`, in order.
/// `body` gets the element's position, that index, and the value so far.
Value createFold(
    OpBuilder &builder, Location location, Value init, ArrayRef<int64_t> steps,
    function_ref<Value(IndexBuilder &, ValueRange, ValueRange, Value)> body);

/// Converts a scalar from one float type to another.
Value createFloatCast(OpBuilder &builder, Location location, Value scalar,
                      Type type);

/// Copies the scalar ops of `block`, and the constants that they use, with the
/// given arguments. Returns the value that it yields.
Value cloneBody(OpBuilder &builder, Block &block, ValueRange arguments);

} // namespace mlir::sl

#endif // SCALELOOM_DIALECT_SL_UTILS_BUILDERS_H
