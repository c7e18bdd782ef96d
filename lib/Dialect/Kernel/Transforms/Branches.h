//===- Branches.h - Two kernels for one dot ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_KERNEL_TRANSFORMS_BRANCHES_H
#define SCALELOOM_LIB_DIALECT_KERNEL_TRANSFORMS_BRANCHES_H

#include "scaleloom/Target/Kernels.h"

namespace mlir::sl::kernel {

/// Puts `choice`, which has two empty regions, in the place of `dot`. The dot
/// and the relayouts that only it reads move into `own`, and a copy for
/// `kernel` fills `other`.
void fillBranches(Operation *choice, Region &own, DotOp dot, Region &other,
                  const Kernel &kernel);

/// Returns a copy of `dot` that is routed to `kernel`, and that takes the calls
/// with up to `limit` rows. If no call has more, `dot` is erased.
DotOp takeCalls(DotOp dot, int64_t limit, const Kernel &kernel);

/// Puts `op`, which has one result, in a dispatch. Returns the copy of it that
/// calls with an extent of up to `limit` run.
Operation *copyForFewRows(Operation *op, int64_t limit);

} // namespace mlir::sl::kernel

#endif // SCALELOOM_LIB_DIALECT_KERNEL_TRANSFORMS_BRANCHES_H
