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

/// Read off routed, hoisted IR, which must outlive it.
class Report {
public:
  Report(ModuleOp module, const Target &target);

  std::string toJSON() const;
  /// The first of these objects, with any others as its `alternatives`.
  static std::string toJSON(llvm::json::Array reports);
  llvm::json::Object toObject() const;
  /// Each dot's kernel and why the others lost, and each scale relayout.
  std::string explain() const;
  /// Reports an error at each scale relayout that is left per call.
  LogicalResult requireNoRelayout() const;

private:
  /// A pass over a tensor of scales that only moves its bytes.
  struct ScaleRelayout {
    Operation *op;
    bool isPerCall;
    /// Written, at the largest dynamic extent.
    int64_t bytes;
  };

  Target target;
  SmallVector<DotOp> dots;
  SmallVector<ScaleRelayout> relayouts;
};

} // namespace mlir::sl

#endif // SCALELOOM_PIPELINES_REPORT_H
