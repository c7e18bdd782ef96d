//===- Runner.h - A contestant in the benchmark ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_BENCHMARKS_CPU_RUNNER_H
#define SCALELOOM_BENCHMARKS_CPU_RUNNER_H

#include "Problem.h"

#include "support/Timing.h"

#include <memory>

namespace scaleloom::bench {

/// Multiplies activations by a weight. It rotates through enough copies of the
/// weight that each call reads it from memory, and not from a cache.
class Runner {
public:
  static constexpr double kSecondsPerTurn = 0.04;

  virtual ~Runner() = default;

  /// Sets up calls of `m` rows; this is not timed.
  virtual void prepare(int64_t m, std::span<const float> x) = 0;
  /// Makes calls for `kSecondsPerTurn`, and returns their median time in
  /// seconds. The runner's threads are asleep when it returns.
  virtual double takeTurn() = 0;
  virtual std::vector<float> getOutput() = 0;

protected:
  /// Times `run(copy)` for a turn.
  template <typename Run> double timeCalls(size_t copies, Run run) {
    std::vector<double> calls;
    double total = 0;
    while (total < kSecondsPerTurn)
      total +=
          calls.emplace_back(measureSeconds([&] { run(nextCopy++ % copies); }));
    return getMedian(calls);
  }

private:
  size_t nextCopy = 0;
};

struct ScaleloomOptions {
  /// A value of `--activations`, or "si8" to pass int8 codes as the input.
  std::string activations;
  int64_t maxM;
  int threads = kThreads;
  /// StableHLO that takes x and the weight's parts. By default, one `sl.dot`.
  std::string graph = {};
};
std::unique_ptr<Runner> createScaleloomRunner(const Problem &problem,
                                              const ScaleloomOptions &options);

/// Null if ggml has no such kernel.
std::unique_ptr<Runner> createGgmlRunner(const Problem &problem, bool repack);
std::string describeGgml();

/// Multiplies int8 codes as integers, and any other weight as f32.
std::unique_ptr<Runner> createOneDnnRunner(const Problem &problem);
std::string describeOneDnn();

/// `peer` is "onnxruntime" or "xla". For XLA, `graph` is set to the StableHLO
/// that it runs, so that we can compile the same.
std::unique_ptr<Runner> createPythonRunner(const Problem &problem,
                                           std::string_view peer,
                                           std::string &graph);

/// Whether every contestant is held to AVX2.
bool isHeldToAvx2();

/// Only reads as many bytes as the weight has, and gives no output.
std::unique_ptr<Runner> createReader(const Problem &problem);
/// The machine's peak rate of exact byte products on kThreads threads, in
/// GOP/s.
double measureInt8GigaOps();

} // namespace scaleloom::bench

#endif // SCALELOOM_BENCHMARKS_CPU_RUNNER_H
