//===- MatmulGraph.h - A block-scaled dot as a cuDNN graph ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
//   codes ──┬─ dequantize ─┐
//   scales ─┘              ├─ matmul ─ multiply or add ─ ... ─ result
//   (the right operand) ───┘
//
// cuDNN's matmul is [batch, M, K] x [batch, K, N]. Our right operand is stored
// as [batch, N, K], so we describe it with swapped strides.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CUDA_MATMULGRAPH_H
#define SCALELOOM_RUNTIME_CUDA_MATMULGRAPH_H

#include "core/Operand.h"
#include "cuda/Cudnn.h"

#include <compare>

namespace scaleloom::cuda {

/// Everything that selects a cuDNN plan, so it can be a cache's key. Sizes
/// count elements and not bytes, even for FP4.
struct MatmulGraph {
  struct Tensor {
    ElementType type;
    std::array<int64_t, 3> sizes, strides;
    bool isSwizzled = false;
    auto operator<=>(const Tensor &) const = default;
  };
  /// An operand of the matmul, with one scale for each `block` of codes along
  /// K.
  struct Factor {
    Tensor codes;
    std::optional<Tensor> scales = std::nullopt;
    int32_t block = 0;
    auto operator<=>(const Factor &) const = default;
  };
  /// A step of the epilogue: multiplies by `operand` if `isFactor`, and
  /// otherwise adds it.
  struct Step {
    bool isFactor;
    Tensor operand;
    auto operator<=>(const Step &) const = default;
  };

  MatmulGraph(const plan::CudnnMatmulT &stored, int64_t extent);

  /// Element `i` is the buffer of the tensor whose unique id is `i + 1`.
  static std::vector<plan::Buffer> getBuffers(const plan::CudnnMatmulT &stored);

  /// A finalized operation graph. `handle` may be null. The kernels of a
  /// dynamic one can serve other shapes.
  Descriptor build(const Cudnn &cudnn, cudnnHandle_t handle,
                   bool isDynamic = false) const;

  bool isEmpty() const { return result.sizes[0] * result.sizes[1] == 0; }
  std::string toString() const;
  auto operator<=>(const MatmulGraph &) const = default;

  Factor lhs, rhs;
  ElementType dequantized;
  std::vector<Step> epilogue;
  Tensor result;
  /// Whether it is a grouped matmul, in which each matrix on the right
  /// multiplies its own range of the left's rows. One more tensor then holds
  /// the first row of each range.
  bool isGrouped;
};

} // namespace scaleloom::cuda

#endif // SCALELOOM_RUNTIME_CUDA_MATMULGRAPH_H
