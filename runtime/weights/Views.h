//===- Views.h - Tensors made of other tensors' rows ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Checkpoints fuse and split weights in their own ways: a tensor for each
// expert or one for all, q, k and v apart or together. A view presents them as
// a graph wants them. It copies nothing: its rows are read as the weight is
// loaded.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHTS_VIEWS_H
#define SCALELOOM_RUNTIME_WEIGHTS_VIEWS_H

#include "weights/Share.h"
#include "weights/Tensor.h"

namespace scaleloom {

/// Rows `start` up to `stop` of every `period` rows of each matrix.
struct RowSlice {
  /// Takes `[start:stop%period]` off the end of `name`, if it is there.
  static std::optional<RowSlice> consume(std::string_view &name);
  std::string toString() const;

  int64_t start, stop, period;
};

/// Adds a first axis. The tensors must have one shape and format. Each keeps
/// its own global scale.
Tensor stackTensors(std::span<const Tensor> tensors);

Tensor sliceRows(const Tensor &tensor, RowSlice slice);

/// What `rank` takes of each matrix. Rows of padding repeat their section's
/// last, and columns of padding are zeros.
Tensor takeShare(const Tensor &tensor, Axis axis, const Share &share,
                 int64_t rank);

/// One matrix with the rows of all.
Tensor joinMatrices(const Tensor &tensor);

/// Transposes each matrix. Blocks must run along K, so a quantized tensor is
/// dequantized to f32.
Tensor transposeMatrices(const Tensor &tensor);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_WEIGHTS_VIEWS_H
