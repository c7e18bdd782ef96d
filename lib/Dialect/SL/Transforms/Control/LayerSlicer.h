//===- LayerSlicer.h - One layer of a computed stack ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_CONTROL_LAYERSLICER_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_CONTROL_LAYERSLICER_H

#include "mlir/IR/Builders.h"

namespace mlir::sl {

/// Dimension `dim` of a tensor is read as `[outer, count, inner]`, and a layer
/// is what remains for one index along `count`.
struct LayerAxis {
  int64_t dim, outer, inner;
};

/// Computes one layer of a tensor from that layer of whatever it is made of,
/// so that the index comes before a dequantization.
class LayerSlicer {
public:
  /// Builds a layer, in any shape, of a tensor whose producer cannot be sliced.
  using LeafBuilder = function_ref<Value(Value, LayerAxis)>;

  /// With `repeatsWork` it recomputes the producers for the one layer.
  /// Otherwise it looks only through reshapes.
  LayerSlicer(OpBuilder &builder, int64_t count, LeafBuilder buildLeaf,
              bool repeatsWork)
      : builder(builder), count(count), buildLeaf(buildLeaf),
        repeatsWork(repeatsWork) {}

  /// The layer keeps the rank of `tensor`, which must be static.
  Value slice(Value tensor, LayerAxis axis);

private:
  /// Each gives null if the layer cannot be found from the op's operands.
  Value sliceProducer(Value tensor, LayerAxis axis);
  Value sliceReshape(Value source, Value result, LayerAxis axis);
  Value sliceLoop(Operation *op, LayerAxis axis);
  Value sliceMove(Operation *op, LayerAxis axis);
  Value sliceDequantize(Operation *op, LayerAxis axis);

  OpBuilder &builder;
  int64_t count;
  LeafBuilder buildLeaf;
  bool repeatsWork;
  DenseMap<std::tuple<Value, int64_t, int64_t>, Value> layers;
  /// Bounds the depth of the search.
  int budget = 512;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_CONTROL_LAYERSLICER_H
