//===- Report.h - What the pipeline decided -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_PIPELINES_REPORT_H
#define SCALELOOM_PIPELINES_REPORT_H

#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/JSON.h"

namespace mlir::sl {

/// Describes the kernels and scale relayouts of a module, which must outlive
/// the report. From routed IR it can say why each was chosen. From kernel IR or
/// plan IR it knows only each dot's kernel and the number of relayouts.
class Report {
public:
  Report(ModuleOp module, const Target &target);

  /// Adds the launches of the kernel IR or plan IR that the module became.
  void addLaunches(ModuleOp lowered);
  /// Adds each rank's memory and each collective, if the module became plan IR
  /// for several ranks.
  void addRanks(ModuleOp lowered);

  std::string toJSON() const;
  /// The first of these objects, with any others as its `alternatives`.
  static std::string toJSON(llvm::json::Array reports);
  llvm::json::Object toObject() const;
  /// Each dot's kernel and why the others lost, each scale relayout, and any
  /// launches.
  std::string explain() const;
  std::string explainLaunches() const;
  std::string explainRanks() const;
  /// The graph of routed IR in Graphviz's language, with its scale relayouts
  /// marked.
  std::string draw() const;
  /// Reports an error at each scale relayout that is left per call.
  LogicalResult requireNoRelayout() const;

private:
  /// A pass over a tensor of scales that only moves its bytes.
  struct ScaleRelayout {
    Operation *op;
    bool isPerCall;
    /// The bytes that it writes, at the largest dynamic extent.
    int64_t bytes;
  };

  struct LoweredDot {
    const Kernel *kernel;
    bool isFallback, isRagged = false;
  };

  struct Launch {
    llvm::json::Object toObject() const;

    std::string kernel, label;
    SmallVector<int64_t> tile;
    /// `blocks` is at the largest dynamic extent for which it runs.
    int64_t blocks, threads, sharedBytes;
    /// The least and the largest extent for which it runs. Unset if it runs for
    /// all.
    std::optional<std::pair<int64_t, int64_t>> extents;
    /// Whether it runs only if a library, such as cuDNN, fails.
    bool isBackup = false;
  };

  struct Collective {
    std::string kind, label;
    /// One rank's input has `bytes` at the largest extents, and `rowBytes` for
    /// each unit of its dynamic extent.
    int64_t bytes, rowBytes, groupSize;
  };

  struct Ranks {
    llvm::json::Object toObject() const;

    int64_t count, weightBytes = 0, stateBytes = 0, arenaBytes = 0;
    std::vector<Collective> collectives = {};
  };

  /// What a scale relayout does, as in "row_major to panels".
  static std::string describeMove(Operation *op);

  void readLoweredDots(ModuleOp module);
  void readLoweredRelayouts(ModuleOp module);

  ModuleOp root;
  Target target;
  int64_t perCallRelayouts = 0, loadTimeRelayouts = 0;
  /// These are read from routed IR.
  SmallVector<DotOp> dots;
  SmallVector<RaggedDotOp> raggedDots;
  SmallVector<ScaleRelayout> relayouts;
  /// Dots that are no DotOp: steps of kernel IR or plan IR, and loops that
  /// multiply dequantized codes.
  SmallVector<LoweredDot> loweredDots;
  std::optional<std::vector<Launch>> launches;
  std::optional<Ranks> ranks;
};

} // namespace mlir::sl

#endif // SCALELOOM_PIPELINES_REPORT_H
