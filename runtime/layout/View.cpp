//===- View.cpp - Chains of reshapes, transposes and broadcasts -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/View.h"

#include <algorithm>

using namespace scaleloom;

View::View(std::span<const int64_t> shape) : dimensions(shape.size()) {
  int64_t stride = 1;
  for (size_t dim = shape.size(); dim-- > 0; stride *= shape[dim])
    if (shape[dim] != 1)
      dimensions[dim] = {{shape[dim], stride}};
}

std::optional<View> View::reshape(std::span<const int64_t> shape) const {
  Dimension flat;
  for (const Dimension &dimension : dimensions)
    for (const Run &run : dimension) {
      if (!flat.empty() && flat.back().stride == run.size * run.stride)
        flat.back() = {flat.back().size * run.size, run.stride};
      else
        flat.push_back(run);
    }

  View result;
  auto next = flat.begin();
  for (int64_t left : shape) {
    Dimension &dimension = result.dimensions.emplace_back();
    while (left > 1) {
      if (next == flat.end())
        return std::nullopt;
      if (left % next->size == 0) {
        left /= next->size;
        dimension.push_back(*next++);
      } else if (next->size % left == 0) {
        next->size /= left;
        dimension.push_back({left, next->size * next->stride});
        left = 1;
      } else {
        return std::nullopt;
      }
    }
  }
  return next == flat.end() ? std::optional(result) : std::nullopt;
}

View View::broadcast(std::span<const int64_t> shape,
                     std::span<const int64_t> targets) const {
  View result;
  for (int64_t size : shape)
    result.dimensions.push_back(size == 1 ? Dimension() : Dimension{{size, 0}});
  for (size_t dim = 0; dim < dimensions.size(); ++dim)
    if (!dimensions[dim].empty())
      result.dimensions[targets[dim]] = dimensions[dim];
  return result;
}

int64_t View::getRepeat(size_t dim) const {
  const Dimension &runs = dimensions[dim];
  return !runs.empty() && runs.back().isBroadcast() ? runs.back().size : 1;
}

View View::dropRepeat(size_t dim) const {
  View result = *this;
  if (getRepeat(dim) > 1)
    result.dimensions[dim].pop_back();
  return result;
}

bool View::hasBroadcast(size_t dim) const {
  return std::ranges::any_of(dimensions[dim], &Run::isBroadcast);
}

bool View::hasBroadcast() const {
  for (size_t dim = 0; dim < dimensions.size(); ++dim)
    if (hasBroadcast(dim))
      return true;
  return false;
}

std::vector<int64_t> View::getShape() const {
  std::vector<int64_t> shape;
  for (const Dimension &dimension : dimensions) {
    int64_t &size = shape.emplace_back(1);
    for (const Run &run : dimension)
      size *= run.size;
  }
  return shape;
}
