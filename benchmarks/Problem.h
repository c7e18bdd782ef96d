//===- Problem.h - One weight, for Scaleloom and for its peer -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_BENCHMARKS_PROBLEM_H
#define SCALELOOM_BENCHMARKS_PROBLEM_H

#include "scaleloom/Layout/Format.h"
#include "support/Npy.h"

#include <memory>

namespace scaleloom::bench {

inline constexpr int kThreads = 2;

/// Gaussian weights, quantized once so that both sides hold the same values.
struct Problem {
  Problem(std::string_view formatName, int64_t n, int64_t k);

  /// How many copies of the weight it takes to outgrow any cache.
  int getNumCopies() const;

  std::string_view formatName;
  Format format;
  int64_t n, k;
  /// The codes, then the scales of each level.
  std::vector<HostTensor> parts;
};

std::vector<float> makeGaussian(int64_t count, unsigned seed);

/// Multiplies f32 activations by one of the copies of a weight.
class Runner {
public:
  virtual ~Runner() = default;

  virtual std::string getName() const = 0;
  /// The memory that one packed copy takes.
  virtual int64_t getWeightBytes() const = 0;
  /// Sets up calls of `m` rows; this is not timed.
  virtual void prepare(int64_t m, std::span<const float> x) = 0;
  virtual void run(int copy) = 0;
  virtual std::span<const float> getOutput() const = 0;
  /// Called after a turn, so that idle threads do not spin through the next.
  virtual void rest() {}
};

std::unique_ptr<Runner> createScaleloomRunner(const Problem &problem,
                                              const std::string &activations,
                                              int64_t maxM);
/// Null if ggml has no such kernel.
std::unique_ptr<Runner> createGgmlRunner(const Problem &problem, bool repack);
std::string describeGgml();
/// Ours for the instruction set that ggml was built for.
const char *getComparableKernels();

/// What this machine can do, on kThreads threads.
struct Limits {
  double int8GigaOps, readGigabytes;
};
Limits measureLimits();

} // namespace scaleloom::bench

#endif // SCALELOOM_BENCHMARKS_PROBLEM_H
