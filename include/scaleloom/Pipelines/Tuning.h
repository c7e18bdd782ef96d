//===- Tuning.h - The dots and variants that the tuner times ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_PIPELINES_TUNING_H
#define SCALELOOM_PIPELINES_TUNING_H

#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Target/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"
#include "llvm/Support/JSON.h"

namespace mlir::sl {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "scaleloom/Pipelines/Passes.h.inc"

/// A dot of activations `[batch.., m, k]` and weights `[n, k]`.
struct DotProblem {
  /// As `Format::toString` writes them.
  std::string activations, weights;
  /// "f32" or "i32".
  std::string acc;
  std::vector<int64_t> batch;
  int64_t m = 0, n = 0, k = 0;

  bool operator==(const DotProblem &) const = default;
};
llvm::json::Value toJSON(const DotProblem &problem);
bool fromJSON(const llvm::json::Value &value, DotProblem &problem,
              llvm::json::Path path);

struct TunableDot {
  DotOp dot;
  /// If the rows are dynamic, `m` is their bound.
  DotProblem problem;
  bool isDynamic;
  /// The fewest rows that are worth tuning. With fewer, the dot shares a launch
  /// with its siblings, so timing it alone says nothing.
  int64_t leastRows;
};

/// In IR that is about to be routed, the dots with no pin whose right operand
/// is one matrix that is fixed at load.
SmallVector<TunableDot> findTunableDots(func::FuncOp function);

/// The kernel, tile and splits of K that a dot is pinned to. `tile` is empty
/// for a kernel that has no variants, and `splits` is 0 for that and for one
/// that cannot split K.
struct DotChoice {
  std::string kernel;
  std::vector<int64_t> tile = {};
  int64_t splits = 0;

  bool operator==(const DotChoice &) const = default;
};

/// A function of one dot, to time.
struct Trial {
  DotChoice choice;
  /// Whether the compiler makes this choice by itself.
  bool isDefault;
  /// What the kernel's cost model expects, if it has one.
  std::optional<double> microseconds;
  /// Why routing would skip the kernel, if it would.
  std::optional<std::string> drawback;
  std::string source;
};

struct Trials {
  /// Grouped by kernel, with each kernel's best first.
  std::vector<Trial> all;
  /// A hash of the chip's kernels, by which a stale tuning file is recognised.
  std::string fingerprint;
};

/// Every way in which `target` can run `problem`, but for hopeless ones. The
/// sources share a signature, whose result is bf16 if `roundsResult`.
llvm::Expected<Trials> listTrials(const DotProblem &problem,
                                  const Target &target,
                                  bool roundsResult = false);

} // namespace mlir::sl

#endif // SCALELOOM_PIPELINES_TUNING_H
