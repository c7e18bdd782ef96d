//===- Movement.cpp - One transpose, broadcast, slice or pad --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/Chain.h"

using namespace scaleloom;

using Dimension = Movement::Dimension;

static bool hasPadding(const Dimension &dimension) {
  return dimension.begin != 0 || dimension.end != dimension.size;
}

/// Entry `i + 1` is the stride of dimension `i`, and entry 0 is the size.
static std::vector<int64_t> getStrides(Movement::Sizes shape) {
  std::vector<int64_t> strides(shape.size() + 1, 1);
  for (size_t dim = shape.size(); dim-- > 0;)
    strides[dim] = strides[dim + 1] * shape[dim];
  return strides;
}

/// Merges `inner` with the dimension before it where it can, since a digit
/// would otherwise have to be split at a boundary that moves nothing.
static void append(Movement &movement, const Dimension &inner) {
  if (inner.size == 1 && !hasPadding(inner))
    return;
  std::vector<Dimension> &dimensions = movement.dimensions;
  if (dimensions.empty() || hasPadding(inner) ||
      dimensions.back().stride != inner.size * inner.stride) {
    dimensions.push_back(inner);
    return;
  }
  Dimension &outer = dimensions.back();
  outer = {outer.size * inner.size, inner.stride, outer.begin * inner.size,
           outer.end * inner.size};
}

Movement Movement::broadcast(Sizes source, Sizes result, Sizes targets) {
  std::vector<int64_t> strides = getStrides(source), moved(result.size());
  for (size_t dim = 0; dim < source.size(); ++dim)
    if (source[dim] != 1)
      moved[targets[dim]] = strides[dim + 1];
  Movement movement = {strides[0]};
  for (size_t dim = 0; dim < result.size(); ++dim)
    append(movement, {result[dim], moved[dim]});
  return movement;
}

Movement Movement::slice(Sizes source, Sizes result, Sizes starts,
                         Sizes steps) {
  std::vector<int64_t> strides = getStrides(source);
  Movement movement = {strides[0]};
  for (size_t dim = 0; dim < source.size(); ++dim) {
    movement.offset += starts[dim] * strides[dim + 1];
    if (result[dim] != 1)
      append(movement, {result[dim], steps[dim] * strides[dim + 1]});
  }
  return movement;
}

Movement Movement::pad(Sizes source, Sizes result, Sizes low) {
  std::vector<int64_t> strides = getStrides(source);
  Movement movement = {strides[0]};
  for (size_t dim = 0; dim < source.size(); ++dim) {
    movement.offset -= low[dim] * strides[dim + 1];
    append(movement,
           {result[dim], strides[dim + 1], low[dim], low[dim] + source[dim]});
  }
  return movement;
}

int64_t Movement::getResultSize() const {
  int64_t size = 1;
  for (const Dimension &dimension : dimensions)
    size *= dimension.size;
  return size;
}

bool Movement::isContiguous() const {
  return dimensions.empty() ||
         (dimensions.size() == 1 && dimensions[0].stride == 1 &&
          !hasPadding(dimensions[0]));
}
