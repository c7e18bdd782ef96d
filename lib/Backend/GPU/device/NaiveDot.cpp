//===- NaiveDot.cpp - Any dot, on CUDA cores ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dot.h"

using namespace scaleloom::gpu;

extern "C" void slNaiveDot(const Arguments &arguments) {
  DotTile(arguments).finish(getThread() / dot.tileColumns,
                            getThread() % dot.tileColumns, 0,
                            /*isWrong=*/true);
}
