//===- Signature.cpp - Checking tensors against a signature ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/Signature.h"
#include "support/Error.h"

#include <algorithm>

using namespace scaleloom;

int64_t TensorSpec::getBytes(int64_t extent) const {
  int64_t bytes = getStorageBytes(type);
  for (int64_t size : shape)
    bytes *= size == kDynamic ? extent : size;
  return bytes;
}

std::vector<int64_t> TensorSpec::getShape(int64_t extent) const {
  std::vector<int64_t> sizes = shape;
  std::ranges::replace(sizes, kDynamic, extent);
  return sizes;
}

MatrixShape::MatrixShape(std::span<const int64_t> shape, int64_t extent) {
  for (int64_t size : shape) {
    batch *= rows;
    rows = columns;
    columns = size == TensorSpec::kDynamic ? extent : size;
  }
}

void scaleloom::checkLimits(std::span<const int64_t> shape) {
  if (std::ssize(shape) > kMaxRank)
    fail("it has ", shape.size(), " dimensions, and the limit is ", kMaxRank);
  int64_t elements = 1;
  for (int64_t size : shape) {
    if (size < 0 || size > kMaxExtent || size > kMaxElements / elements)
      fail("the shape ", formatShape(shape),
           " is past the limits of 2^30 for a dimension and 2^40 elements");
    elements *= std::max<int64_t>(size, 1);
  }
}

std::string scaleloom::formatShape(std::span<const int64_t> shape) {
  std::string text;
  for (int64_t size : shape) {
    text += text.empty() ? "" : ", ";
    text += size == TensorSpec::kDynamic ? "?" : std::to_string(size);
  }
  return "[" + text + "]";
}

void ShapeChecker::check(std::span<const int64_t> expected,
                         std::span<const int64_t> actual) {
  const bool hasTokens =
      !expected.empty() && expected[0] == TensorSpec::kDynamic;
  if (hasTokens && maxSequences > 0 && !extent &&
      actual.size() == expected.size() + 1) {
    if (actual[0] < 1 || actual[0] > maxSequences)
      fail("has ", actual[0], " sequences, but must have 1 to ", maxSequences,
           "; compile with a larger --max-sequences");
    sequences = actual[0];
  }
  if (hasTokens && sequences > 0) {
    if (actual.size() != expected.size() + 1 || actual[0] != sequences)
      fail("has shape ", formatShape(actual), ", but must have ", sequences,
           " sequences of shape ", formatShape(expected));
    actual = actual.subspan(1);
  }
  auto matches = [](int64_t wanted, int64_t size) {
    return size >= 0 && (wanted == TensorSpec::kDynamic || wanted == size);
  };
  if (!std::ranges::equal(expected, actual, matches))
    fail("has shape ", formatShape(actual), ", but must have shape ",
         formatShape(expected));
  if (maxExtent == kAnyExtents)
    return checkLimits(actual);
  for (size_t dim = 0; dim < expected.size(); ++dim) {
    if (expected[dim] != TensorSpec::kDynamic)
      continue;
    if (actual[dim] > maxExtent && countsTokens)
      fail("has ", actual[dim], " tokens, which do not fit the context of ",
           maxExtent, "; compile with a larger --max-context");
    if (actual[dim] > maxExtent)
      fail("has shape ", formatShape(actual),
           ", but its dynamic extent may be at most ", maxExtent,
           "; compile with a larger --max-m");
    if (extent.value_or(actual[dim]) != actual[dim])
      fail("has shape ", formatShape(actual),
           ", but an earlier tensor set the dynamic extent to ", getExtent());
    extent = actual[dim];
  }
}
