//===- ExtentSolver.cpp - From a call's shapes to its extents -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/ExtentSolver.h"

#include "support/Error.h"

#include <algorithm>

using namespace scaleloom;

/// Calls `visit(argument, dim, extent)` for each `?`.
static void forEachDynamicSize(const NamedExtents &extents,
                               std::span<const TensorSpec> specs, auto visit) {
  for (size_t argument = 0; argument < specs.size(); ++argument)
    for (size_t dim = 0, next = 0; dim < specs[argument].shape.size(); ++dim)
      if (specs[argument].shape[dim] == TensorSpec::kDynamic)
        visit(argument, dim, extents.arguments.at(argument).at(next++));
}

ExtentSolver::ExtentSolver(const NamedExtents &extents,
                           std::span<const TensorSpec> arguments)
    : extents(extents), specs(arguments), shapes(arguments.size()) {
  forEachDynamicSize(
      extents, specs, [&](size_t argument, size_t dim, const Extent &extent) {
        if (const std::optional<Extent::Line> line = extent.getLine();
            line && values.try_emplace(line->name).second)
          sources.push_back({*line, argument, dim});
      });
  for (const auto &[name, bound] : extents.bounds)
    if (!values.contains(name))
      fail("no argument has a size from which the extent ", name, " follows");
}

std::string ExtentSolver::describe(const std::set<std::string> &names) const {
  std::string text;
  for (const Source &source : sources)
    if (const std::string &name = source.line.name; names.contains(name))
      text += (text.empty() ? "" : ", and ") + std::string("argument ") +
              std::to_string(source.argument) + " sets " + name + " to " +
              std::to_string(values.at(name));
  return text;
}

void ExtentSolver::read(const Source &source) {
  const auto &[name, factor, offset] = source.line;
  const std::span<const int64_t> shape = shapes[source.argument];
  auto refuse = [&](const auto &...reason) {
    fail("argument ", source.argument, " has shape ", formatShape(shape),
         ", but ", reason...);
  };
  const int64_t multiple = std::min(shape[source.dim], kMaxElements) - offset,
                bound = extents.bounds.at(name);
  if (multiple < factor || multiple % factor != 0)
    refuse("dimension ", source.dim, " must be ",
           (Extent::get(name) * factor + offset).toString(), ", with ", name,
           " at least 1");
  if (multiple / factor > bound)
    refuse("the extent ", name, " may be at most ", bound,
           "; compile with a larger bound, as in --bounds=", name, "=",
           multiple / factor);
  values.find(name)->second = multiple / factor;
}

void ExtentSolver::solve() {
  for (const Source &source : sources)
    read(source);
  forEachDynamicSize(extents, specs,
                     [&](size_t argument, size_t dim, const Extent &extent) {
                       if (shapes[argument][dim] != extent.evaluate(values))
                         fail("argument ", argument, " has shape ",
                              formatShape(shapes[argument]), ", but dimension ",
                              dim, " must be ", extent.toString(), ", and ",
                              describe(extent.getNames()));
                     });
  for (const ExtentCondition &condition : extents.conditions)
    if (!condition.holds(values))
      fail("the program needs ", condition.toString(), ", but ",
           describe((condition.lhs - condition.rhs).getNames()));
}

void ExtentSolver::resolve(size_t result, std::span<int64_t> shape) const {
  size_t next = 0;
  for (int64_t &size : shape)
    if (size == TensorSpec::kDynamic)
      size = extents.results.at(result).at(next++).evaluate(values);
}
