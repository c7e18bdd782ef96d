//===- PlanEmitter.h - The path that release 0.1.0 installed ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TARGET_PLANEMITTER_H
#define SCALELOOM_TARGET_PLANEMITTER_H

#include "scaleloom/Pipelines/Lowering.h"

#endif // SCALELOOM_TARGET_PLANEMITTER_H
