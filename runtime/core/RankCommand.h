//===- RankCommand.h - Collectives and a rank's number ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_RANKCOMMAND_H
#define SCALELOOM_RUNTIME_CORE_RANKCOMMAND_H

#include "core/Command.h"

namespace scaleloom {

/// Creates the CPU's command for a collective, or for the routine `rank`.
/// Returns null for any other action.
std::unique_ptr<Command> createRankCommand(const plan::ActionUnion &action);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_RANKCOMMAND_H
