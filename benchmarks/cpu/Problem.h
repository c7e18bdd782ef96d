//===- Problem.h - One weight, for Scaleloom and for its peers ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_BENCHMARKS_CPU_PROBLEM_H
#define SCALELOOM_BENCHMARKS_CPU_PROBLEM_H

#include "cpu/ScaledMatrix.h"
#include "scaleloom/Layout/Npy.h"
#include "weights/GgmlStorage.h"

namespace scaleloom::bench {

inline constexpr int kThreads = 2;

/// Gaussian weights, quantized once so that every side holds the same values.
struct Problem {
  Problem(std::string_view formatName, int64_t n, int64_t k);

  /// How many copies of a weight of this size it takes to outgrow any cache.
  static int countCopies(int64_t bytes);
  int getNumCopies() const { return countCopies(format.getStoredBytes(n, k)); }

  cpu::ScaledMatrix getMatrix() const;

  /// The relative error of `y` against float64, on a sample of the outputs.
  double measureError(std::span<const float> x, std::span<const float> y) const;

  std::string_view formatName;
  Format format;
  int64_t n, k;
  /// The codes, then the scales of each level.
  std::vector<HostTensor> parts;
  /// The same weight in ggml's blocks, if ggml has the format.
  const GgmlType *ggmlType = nullptr;
  std::vector<uint8_t> blocks;
};

/// Gaussian, in steps of `kActivationStep`, so that int8 holds them exactly.
inline constexpr float kActivationStep = 1.0F / 32;
std::vector<float> makeActivations(int64_t count);

} // namespace scaleloom::bench

#endif // SCALELOOM_BENCHMARKS_CPU_PROBLEM_H
