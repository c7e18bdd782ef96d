//===- CudnnGraph.h - A reference for cuDNN's graphs ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_PTX_CUDNNGRAPH_H
#define SCALELOOM_SIMULATOR_PTX_CUDNNGRAPH_H

#include "common/Memory.h"

#include <cudnn_graph.h>

#include <bit>
#include <map>

namespace scaleloom::sim {

using Name = cudnnBackendAttributeName_t;

/// A descriptor. Every attribute is held as 64-bit words.
struct Node {
  int64_t get(Name name, size_t index = 0) const {
    return attributes.at(name).at(index);
  }
  const Node &follow(Name name, size_t index = 0) const {
    return *std::bit_cast<const Node *>(get(name, index));
  }

  cudnnBackendDescriptorType_t type;
  std::map<Name, std::vector<int64_t>> attributes = {};
  bool isFinal = false;
  /// Set only in an engine configuration: the operation graph that it runs.
  const Node *graph = nullptr;
};

/// Runs an operation graph. `pack` is the variant pack, with the tensors'
/// addresses.
void evaluateGraph(const Node &graph, const Node &pack, GlobalMemory &memory);

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_PTX_CUDNNGRAPH_H
