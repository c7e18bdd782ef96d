//===- Catalogue.h - A host's own chips and back ends ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TARGET_CATALOGUE_H
#define SCALELOOM_TARGET_CATALOGUE_H

#include "scaleloom/Target/Backend.h"

#include "mlir/IR/DialectInterface.h"

#include <deque>

namespace mlir::sl {

/// The chips, layouts, back ends and kernels that a host, a compiler that
/// embeds Scaleloom, has added to one context. Add them before any pass runs.
/// The strings of their names and features must outlive the context.
class Catalogue : public DialectInterface::Base<Catalogue> {
public:
  explicit Catalogue(Dialect *dialect) : Base(dialect) {}

  static Catalogue &get(MLIRContext *context);
  /// Null if nothing has been added.
  static const Catalogue *lookup(MLIRContext *context);

  // Each reports an error, and adds nothing, if a name is taken.

  /// Our kernels for that kind of device serve the new chip too.
  LogicalResult addChip(const scaleloom::Chip &chip);
  /// `digits` are as in "r/4, c, r%4".
  LogicalResult addLayout(StringRef name, StringRef digits);
  /// Its kernels rank before ours, on the chips that it serves and that have
  /// one of their features. `convert-sl-to-backend` applies its patterns.
  LogicalResult addBackend(std::unique_ptr<Backend> backend);
  /// One kernel, for a host that only routes to it, and rewrites those dots by
  /// its own means. The name of its back end must not be one of ours.
  LogicalResult addKernel(const Kernel &kernel);

  const std::deque<scaleloom::Chip> &getChips() const { return chips; }
  const std::deque<Kernel> &getKernels() const { return kernels; }
  ArrayRef<std::unique_ptr<Backend>> getBackends() const { return backends; }

private:
  InFlightDiagnostic emitError() const;

  std::deque<scaleloom::Chip> chips;
  std::deque<Kernel> kernels;
  SmallVector<std::unique_ptr<Backend>> backends;
};

} // namespace mlir::sl

#endif // SCALELOOM_TARGET_CATALOGUE_H
