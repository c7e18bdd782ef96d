//===- Conventions.h - Grouping tensors into weights ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHTS_CONVENTIONS_H
#define SCALELOOM_RUNTIME_WEIGHTS_CONVENTIONS_H

#include "support/Error.h"
#include "weights/Checkpoint.h"

namespace scaleloom {

/// Groups raw tensors into weights, by their names, types and shapes. The
/// config is asked only for what those leave open.
std::map<std::string, Weight> readWeights(const Container &container,
                                          const Json &config,
                                          const ReadOptions &options);

/// Has `read` fill in a new weight. What it throws becomes that weight's fault.
template <typename Read>
void addWeight(std::map<std::string, Weight> &weights, const std::string &name,
               const std::string &file, Read read) {
  Weight &weight = weights[name];
  weight.name = name;
  weight.file = file;
  try {
    read(weight);
  } catch (const Error &error) {
    weight.tensor.reset();
    weight.fault = error.what();
  }
}

/// A raw tensor as it stands. Throws if we cannot read its type.
Tensor readDense(const RawTensor &raw);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_WEIGHTS_CONVENTIONS_H
