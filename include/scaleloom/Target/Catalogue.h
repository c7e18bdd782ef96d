//===- Catalogue.h - A host's own chips and kernels -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TARGET_CATALOGUE_H
#define SCALELOOM_TARGET_CATALOGUE_H

#include "scaleloom/Target/Kernels.h"

#include "mlir/IR/DialectInterface.h"

#include <deque>

namespace mlir::sl {

/// What a host has added to one context. Add to it before any pass runs. The
/// names and features that it is given must outlive the context.
class Catalogue : public DialectInterface::Base<Catalogue> {
public:
  explicit Catalogue(Dialect *dialect) : Base(dialect) {}

  static Catalogue &get(MLIRContext *context);
  /// Null if nothing has been added.
  static const Catalogue *lookup(MLIRContext *context);

  // Each reports an error, and adds nothing, if a name is taken.

  /// The kernels of its kind of device serve it too.
  LogicalResult addChip(const scaleloom::Chip &chip);
  /// `digits` are as in "r/4, c, r%4".
  LogicalResult addLayout(StringRef name, StringRef digits);
  /// It ranks before ours, on the chips that have one of its features. Its back
  /// end must be the host's own, which lowers the dots that are routed to it.
  LogicalResult addKernel(const Kernel &kernel);

  const std::deque<scaleloom::Chip> &getChips() const { return chips; }
  const std::deque<Kernel> &getKernels() const { return kernels; }

private:
  InFlightDiagnostic emitError() const;

  std::deque<scaleloom::Chip> chips;
  std::deque<Kernel> kernels;
};

} // namespace mlir::sl

#endif // SCALELOOM_TARGET_CATALOGUE_H
