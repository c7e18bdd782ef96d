//===- DotCommand.h - Dots that share their left operand --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_DOTCOMMAND_H
#define SCALELOOM_RUNTIME_CORE_DOTCOMMAND_H

#include "core/Command.h"

namespace scaleloom {

std::unique_ptr<Command> createDotCommand(const plan::DotT &stored,
                                          const CodeLibrary &code);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_DOTCOMMAND_H
