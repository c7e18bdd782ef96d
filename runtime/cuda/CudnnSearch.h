//===- CudnnSearch.h - Finding cuDNN ----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CUDA_CUDNNSEARCH_H
#define SCALELOOM_RUNTIME_CUDA_CUDNNSEARCH_H

#include "support/SharedLibrary.h"

namespace scaleloom::cuda {

/// Opens the first cuDNN 9 of these: one that is already loaded, one on
/// LD_LIBRARY_PATH, one in an added folder, pip's, and the system's. A loaded
/// one must win, because cuDNN's libraries find each other by name, so a
/// process cannot hold two versions.
SharedLibrary findCudnn();

void addCudnnFolder(std::string folder);

} // namespace scaleloom::cuda

#endif // SCALELOOM_RUNTIME_CUDA_CUDNNSEARCH_H
