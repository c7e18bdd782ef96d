//===- Npy.h - The path that release 0.1.0 installed ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DETAIL_SUPPORT_NPY_H
#define SCALELOOM_DETAIL_SUPPORT_NPY_H

#include "scaleloom/Layout/Npy.h"

#endif // SCALELOOM_DETAIL_SUPPORT_NPY_H
