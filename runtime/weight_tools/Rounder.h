//===- Rounder.h - Float weights to codes and scales ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHT_TOOLS_ROUNDER_H
#define SCALELOOM_RUNTIME_WEIGHT_TOOLS_ROUNDER_H

#include "support/ThreadPool.h"
#include "weights/Checkpoint.h"

namespace scaleloom::weights {

struct QuantizeOptions {
  std::string format;
  /// "search"; or for MX formats "floor" or "round_up", which is the default.
  std::string rule;
  /// Shell patterns, matched against any part of a name.
  std::vector<std::string> include, exclude;
  /// What K must be a multiple of, beside the format's block.
  int64_t columnMultiple = 1;
};

/// One of our formats, and how compressed-tensors stores it.
struct Scheme {
  std::string_view name, format;
  QuantizeRule rule;
  const char *compression;
  ElementType codes, scales;
};

/// A stack of matrices, each row of which is in blocks.
struct RoundedWeight {
  /// A byte each.
  std::vector<uint8_t> codes;
  /// As they are stored.
  std::vector<uint8_t> scales;
  /// For each matrix, the reciprocal of its global scale, or else 1.
  std::vector<float> divisors;
  /// The error's norm over the weight's.
  double error = 0;
};

/// Chooses the weights of a checkpoint to quantize, and rounds one at a time.
class Rounder {
public:
  /// Throws if a weight is quantized already. The arguments must outlive the
  /// rounder.
  Rounder(const Checkpoint &checkpoint, const QuantizeOptions &options,
          ThreadPool &pool);

  /// Why the weight is kept as it is, or nothing if it will be quantized.
  std::optional<std::string> findReasonToKeep(const Weight &weight) const;
  /// [N, K] or [E, N, K], however the source has it.
  std::vector<int64_t> getShape(const Weight &weight) const;
  /// The weight in that shape, transposed if need be.
  Tensor orient(const Weight &weight) const;

  /// For a search, `importance` may say what an error in each column of each
  /// matrix costs.
  RoundedWeight round(const Weight &weight,
                      std::span<const float> importance = {});

  const Checkpoint &checkpoint;
  const QuantizeOptions &options;
  const Scheme scheme;
  const Format format;

private:
  bool searches() const { return options.rule == "search"; }
  /// The largest magnitude in each of the weight's matrices.
  const std::vector<float> &findAmaxes(const Weight &weight);
  std::vector<float> chooseDivisors(const Weight &weight);

  ThreadPool &pool;
  std::map<const Weight *, std::vector<float>> amaxes;
};

/// Whether it is a matrix or a stack of them, and not empty.
bool isMatrix(const Tensor &tensor);

} // namespace scaleloom::weights

#endif // SCALELOOM_RUNTIME_WEIGHT_TOOLS_ROUNDER_H
