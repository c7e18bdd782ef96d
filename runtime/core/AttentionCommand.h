//===- AttentionCommand.h - Attention, and token positions ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_ATTENTIONCOMMAND_H
#define SCALELOOM_RUNTIME_CORE_ATTENTIONCOMMAND_H

#include "core/Command.h"

namespace scaleloom {

std::unique_ptr<Command> createAttentionCommand(const plan::AttentionT &stored);
std::unique_ptr<Command> createPositionsCommand(const plan::PositionsT &stored);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_ATTENTIONCOMMAND_H
