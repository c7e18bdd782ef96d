//===- CallShapes.h - Checks the tensors of a call --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_CALLSHAPES_H
#define SCALELOOM_RUNTIME_CORE_CALLSHAPES_H

#include "core/Program.h"
#include "scaleloom/Runtime.h"

namespace scaleloom {

/// Throws an error that begins with the tensor's `role` and `index`.
void checkTypeAndShape(const char *role, size_t index, ElementType type,
                       std::span<const int64_t> shape, const SlTensor &tensor,
                       ShapeChecker &checker);

/// Infers a call's extents from its inputs, and from those the shapes of its
/// results. Only the constructor and errors allocate.
class CallShapes {
public:
  /// At load, the inputs are the weights. `program` must outlive it.
  CallShapes(const Program &program, bool isAtLoad);

  /// The position in the signature of each input.
  std::span<const size_t> getInputIndices() const { return inputIndices; }

  /// Throws unless the types and shapes fit the signature and one another.
  void setInputs(std::span<const SlTensor> inputs);
  /// Throws unless the outputs fit the inputs that were last set.
  void checkOutputs(std::span<const SlTensor> outputs);
  /// `shape` has room for the result's rank, and for any axis of sequences.
  void getResultShape(size_t result, int64_t *shape) const;

  /// B, if the tokens are `[B, T]`; otherwise 0.
  int64_t getSequences() const { return checker.getSequences(); }
  /// The values for Frame::extent and Frame::sizes.
  int64_t getExtent() const { return checker.getExtent(); }
  std::span<const int64_t> getSizes() const { return sizes; }

private:
  const Program &program;
  bool isAtLoad;
  std::vector<size_t> inputIndices;
  ShapeChecker checker{0};
  /// Only for the calls of a plan that names its extents.
  std::optional<ExtentSolver> solver;
  std::vector<int64_t> sizes;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_CALLSHAPES_H
