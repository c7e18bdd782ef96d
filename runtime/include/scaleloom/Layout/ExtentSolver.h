//===- ExtentSolver.h - From a call's shapes to its extents -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_INCLUDE_SCALELOOM_LAYOUT_EXTENTSOLVER_H
#define SCALELOOM_RUNTIME_INCLUDE_SCALELOOM_LAYOUT_EXTENTSOLVER_H

#include "scaleloom/Layout/Extent.h"
#include "scaleloom/Layout/Signature.h"

namespace scaleloom {

/// The dynamic sizes of a function that names its extents.
struct NamedExtents {
  bool empty() const { return bounds.empty(); }

  /// The upper bound of every name. The lower bound is always 1.
  ExtentValues bounds;
  std::vector<ExtentCondition> conditions;
  /// For each tensor, the formula of each `?` in its shape.
  std::vector<std::vector<Extent>> arguments, results;
};

/// Finds the value of each name, and checks a call against them all.
class ExtentSolver {
public:
  /// Keeps references to both. Throws unless every name can be found: some
  /// argument must have a size such as `t` or `2*t + 1`.
  ExtentSolver(const NamedExtents &extents,
               std::span<const TensorSpec> arguments);

  /// `shape` must match the argument's static sizes, and live until `solve`.
  void setShape(size_t argument, std::span<const int64_t> shape) {
    shapes[argument] = shape;
  }
  /// Throws an Error that names the argument or the condition at fault.
  /// Allocates nothing otherwise.
  void solve();

  const ExtentValues &getValues() const { return values; }
  /// Replaces each dynamic size of a result's `shape`.
  void resolve(size_t result, std::span<int64_t> shape) const;

private:
  /// The dimension that a name is read from.
  struct Source {
    Extent::Line line;
    size_t argument, dim;
  };

  void read(const Source &source);
  /// As in "argument 0 sets b to 2".
  std::string describe(const std::set<std::string> &names) const;

  const NamedExtents &extents;
  std::span<const TensorSpec> specs;
  std::vector<Source> sources;
  std::vector<std::span<const int64_t>> shapes;
  ExtentValues values;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_INCLUDE_SCALELOOM_LAYOUT_EXTENTSOLVER_H
