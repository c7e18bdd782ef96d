//===- Axis.h - Loops along one dimension -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_AXIS_H
#define SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_AXIS_H

#include "SourceOp.h"

namespace mlir::sl {

/// Builds tensors that differ from `like` only in their length along one
/// dimension. A length of `?` is that of `like`.
class Axis {
public:
  Axis(const SourceOp &source, Value like, size_t dim)
      : source(source), like(like), dim(dim) {}

  /// An element's place in a loop.
  struct Place {
    /// The element of `tensor` at `along` in the same row, or else its last.
    Value read(Value tensor, Value along) const;

    const Axis &axis;
    IndexBuilder &at;
    ValueRange position;
    /// The coordinate of `position` along the axis.
    Value index;
  };

  int64_t getLength(Value tensor) const {
    return getShape(tensor.getType())[dim];
  }

  /// A tensor of `length` along the axis, each element of which `body`
  /// computes.
  Value generate(int64_t length, Type element,
                 function_ref<Value(const Place &)> body) const;
  /// Each element is `start`, updated `steps` times. `body` also gets the step,
  /// and the value so far.
  Value fold(int64_t length, TypedAttr start, int64_t steps,
             function_ref<Value(const Place &, Value, Value)> body) const;

  /// Along a `?` the number of passes is not known, so the host loops over
  /// them. It starts with `counters`, and goes on while the first is below the
  /// axis's length. `pass` updates the counters and the tensors, in place.
  using Pass = function_ref<void(IndexBuilder &, MutableArrayRef<Value>,
                                 MutableArrayRef<Value>)>;
  SmallVector<Value> repeat(ArrayRef<int64_t> counters, ValueRange tensors,
                            Pass pass) const;
  /// The length of `like`, as an index.
  Value getSize(IndexBuilder &at) const;

  const SourceOp &source;

private:
  Extent getExtentOf(int64_t length) const;

  Value like;
  size_t dim;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_AXIS_H
