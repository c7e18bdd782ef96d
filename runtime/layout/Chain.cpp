//===- Chain.cpp - Finding a layout behind transposes and slices ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/Chain.h"
#include "scaleloom/Layout/Format.h"

#include <algorithm>
#include <functional>

using namespace scaleloom;

std::string_view scaleloom::describe(ChainObstacle obstacle) {
  switch (obstacle) {
  case ChainObstacle::NoDigits:
    return "it cuts across rows or columns, so no list of index digits gives "
           "its order";
  case ChainObstacle::ReadsPadding:
    return "the value that it pads with becomes a real scale";
  case ChainObstacle::Repeats:
    return "it repeats scales, and a layout stores each one once";
  case ChainObstacle::InterleavesBatch:
    return "it interleaves the matrices of the batch";
  case ChainObstacle::Misaligned:
    return "its first scale is not on a multiple of 16 elements";
  case ChainObstacle::Overruns:
    break;
  }
  return "whole rows or tiles would run past the end of its source";
}

namespace {

/// One digit of an index, and how far a step of it moves in a tensor.
struct Run {
  int64_t size, stride;
  bool operator==(const Run &) const = default;
};

/// An index below `extent`, as runs from the fastest to the slowest. They may
/// cover more than the extent: 130 rows can be runs of size 128 and 2.
struct Index {
  int64_t extent;
  std::vector<Run> runs = {};

  /// Makes the runs canonical, so that indices with equal addresses compare
  /// equal.
  void normalize() {
    std::vector<Run> merged;
    int64_t covered = 1;
    for (Run run : runs) {
      run.size = std::min(run.size, divideCeil(extent, covered));
      covered *= run.size;
      if (run.size == 1)
        continue;
      if (!merged.empty() &&
          run.stride == merged.back().size * merged.back().stride)
        merged.back().size *= run.size;
      else
        merged.push_back(run);
    }
    runs = std::move(merged);
    if (!runs.empty())
      runs.back().size = divideCeil(extent, covered / runs.back().size);
  }

  /// Cuts the runs that step across `boundary`, where that is exact.
  void split(int64_t boundary) {
    for (size_t at = 0; at < runs.size(); ++at) {
      auto [size, stride] = runs[at];
      if (stride == 0 || boundary % stride != 0)
        continue;
      int64_t low = boundary / stride;
      if (low == 1 || low >= size || (size % low != 0 && at + 1 < runs.size()))
        continue;
      runs[at].size = low;
      runs.insert(runs.begin() + at + 1, {divideCeil(size, low), boundary});
    }
  }

  /// The largest sum, over all indices, of each digit times `weigh(stride)`.
  int64_t getMax(const std::function<int64_t(int64_t)> &weigh) const {
    // The largest sum of the digits so far: `free` if they may have any values,
    // and `bounded` if they may not exceed those of the last index.
    int64_t free = 0, bounded = 0, last = extent - 1;
    for (const Run &run : runs) {
      int64_t digit = last % run.size, weight = weigh(run.stride);
      last /= run.size;
      if (digit > 0)
        bounded =
            std::max(digit * weight + bounded, (digit - 1) * weight + free);
      free += (run.size - 1) * weight;
    }
    return bounded;
  }

  bool operator==(const Index &) const = default;
};

/// The address of scale (b, r, c): `offset`, plus a term for each index.
struct Placement {
  Placement(const Layout &layout, ScaleShape shape);

  /// Moves from the result of `movement` to its source.
  std::optional<ChainObstacle> undo(const Movement &movement);

  Absorption findWindow(int64_t tensorSize) const;

  ScaleShape getShape() const {
    return {batch.extent, rows.extent, columns.extent};
  }

  Index batch, rows, columns;
  int64_t offset = 0;
};

} // namespace

Placement::Placement(const Layout &layout, ScaleShape shape)
    : batch{shape.batch,
            {{shape.batch, layout.getSize(shape.rows, shape.columns)}}},
      rows{shape.rows}, columns{shape.columns} {
  Addressing addressing(layout, shape.rows, shape.columns);
  std::vector<Digit> digits(layout.getDigits().begin(),
                            layout.getDigits().end());
  std::ranges::sort(digits, {}, &Digit::divisor);
  for (const Digit &digit : digits) {
    Index &index = digit.axis == Axis::Row ? rows : columns;
    index.runs.push_back(
        {digit.modulus == Digit::kNoModulus ? index.extent : digit.modulus,
         addressing.getOffset(digit.axis, digit.divisor)});
  }
  for (Index *index : {&batch, &rows, &columns})
    index->normalize();
}

std::optional<ChainObstacle> Placement::undo(const Movement &movement) {
  const std::array indices = {&batch, &rows, &columns};
  int64_t boundary = movement.getResultSize();
  for (const Movement::Dimension &dimension : movement.dimensions) {
    boundary /= dimension.size;
    for (Index *index : indices)
      index->split(boundary);
  }

  // Each stride can be mapped to the source on its own only if adding them up
  // never overflows one dimension of the result into the next.
  bool readsPadding = false;
  boundary = movement.getResultSize();
  for (const Movement::Dimension &dimension : movement.dimensions) {
    boundary /= dimension.size;
    auto getCoordinate = [&](int64_t at) {
      return at / boundary % dimension.size;
    };
    int64_t first = getCoordinate(offset), last = first;
    for (const Index *index : indices)
      last += index->getMax(getCoordinate);
    if (last >= dimension.size)
      return ChainObstacle::NoDigits;
    readsPadding |= first < dimension.begin || last >= dimension.end;
  }
  if (readsPadding)
    return ChainObstacle::ReadsPadding;

  auto toSource = [&](int64_t at) {
    int64_t moved = 0;
    for (size_t dim = movement.dimensions.size(); dim-- > 0;) {
      const Movement::Dimension &dimension = movement.dimensions[dim];
      moved += at % dimension.size * dimension.stride;
      at /= dimension.size;
    }
    return moved;
  };
  offset = movement.offset + toSource(offset);
  for (Index *index : indices) {
    for (Run &run : index->runs)
      run.stride = toSource(run.stride);
    index->normalize();
  }
  return std::nullopt;
}

namespace {
struct PlacedDigit {
  Digit digit;
  int64_t stride;
  /// The slowest digit of an axis may be padded to any size.
  bool isSlowest;
};
} // namespace

/// From the fastest to the slowest.
static std::vector<PlacedDigit> sortByStride(const Placement &placement) {
  std::vector<PlacedDigit> digits;
  for (Axis axis : {Axis::Row, Axis::Column}) {
    const Index &index = axis == Axis::Row ? placement.rows : placement.columns;
    int64_t divisor = 1;
    for (const Run &run : index.runs) {
      digits.push_back(
          {{axis, divisor, run.size}, run.stride, &run == &index.runs.back()});
      divisor *= run.size;
    }
  }
  std::ranges::sort(digits, {}, &PlacedDigit::stride);
  return digits;
}

/// Adds the digit that counts whole tiles. If the axis has no padding beyond
/// its slowest digit, that digit is the one.
static void finishAxis(std::vector<Digit> &digits, Axis axis, int64_t extent) {
  Digit *slowest = nullptr;
  for (Digit &digit : digits)
    if (digit.axis == axis && (!slowest || digit.divisor > slowest->divisor))
      slowest = &digit;
  if (slowest && slowest->modulus == divideCeil(extent, slowest->divisor))
    slowest->modulus = Digit::kNoModulus;
  else
    digits.push_back({axis, slowest ? slowest->divisor * slowest->modulus : 1});
}

/// The layout whose matrices have these digits and take `size` elements. What
/// lies between the scales becomes padding.
static std::optional<Layout> buildLayout(std::span<const PlacedDigit> placed,
                                         ScaleShape shape, int64_t size) {
  constexpr int64_t unassigned = 0;
  std::vector<Digit> digits;
  int64_t covered = 1, paddedColumns = 1;
  for (size_t at = 0; at <= placed.size(); ++at) {
    int64_t stride = at < placed.size() ? placed[at].stride : size;
    if (stride % covered != 0)
      return std::nullopt;
    if (stride > covered)
      digits.push_back({Axis::Column, unassigned, stride / covered});
    if (at == placed.size())
      break;
    Digit digit = placed[at].digit;
    int64_t next = at + 1 < placed.size() ? placed[at + 1].stride : size;
    if (placed[at].isSlowest)
      digit.modulus = std::max(digit.modulus, next / stride);
    digits.push_back(digit);
    covered = stride * digit.modulus;
    paddedColumns *= digit.axis == Axis::Column ? digit.modulus : 1;
  }
  // A gap is a digit of the column that is 0 for every real scale.
  for (Digit &gap : digits) {
    if (gap.divisor != unassigned)
      continue;
    gap.divisor = paddedColumns;
    paddedColumns *= gap.modulus;
  }
  finishAxis(digits, Axis::Column, shape.columns);
  finishAxis(digits, Axis::Row, shape.rows);
  std::ranges::reverse(digits);
  std::string error;
  return Layout::get(digits, error);
}

Absorption Placement::findWindow(int64_t tensorSize) const {
  for (const Index *index : {&batch, &rows, &columns})
    if (std::ranges::count(index->runs, 0, &Run::stride))
      return ChainObstacle::Repeats;
  if (offset % Window::kAlignment != 0)
    return ChainObstacle::Misaligned;

  // A small matrix fits several layouts; kernels want one that has a name.
  const ScaleShape shape = getShape();
  for (const Layout &layout : {Layout(), Layout::getSwizzled128x4()}) {
    Placement other(layout, shape);
    int64_t size = shape.batch * layout.getSize(shape.rows, shape.columns);
    if (other.batch == batch && other.rows == rows &&
        other.columns == columns && offset + size <= tensorSize)
      return Window{layout, offset, size};
  }

  std::vector<PlacedDigit> digits = sortByStride(*this);
  int64_t size =
      digits.empty() ? 1 : digits.back().stride * digits.back().digit.modulus;
  if (!batch.runs.empty()) {
    if (batch.runs.size() > 1 ||
        (!digits.empty() && batch.runs[0].stride < digits.back().stride))
      return ChainObstacle::InterleavesBatch;
    size = batch.runs[0].stride;
  }
  std::optional<Layout> layout = buildLayout(digits, shape, size);
  if (!layout)
    return ChainObstacle::NoDigits;
  if (offset + shape.batch * size > tensorSize)
    return ChainObstacle::Overruns;
  return Window{*layout, offset, shape.batch * size};
}

/// Whether `second` gives back the source of `first`.
static bool undoes(const Movement &second, const Movement &first) {
  if (second.getResultSize() != first.sourceSize)
    return false;
  const Placement inOrder(Layout(), {1, 1, first.sourceSize});
  Placement placement = inOrder;
  return !placement.undo(second) && !placement.undo(first) &&
         placement.offset == 0 && placement.columns == inOrder.columns;
}

std::vector<Absorption>
scaleloom::absorbChain(const Layout &layout, ScaleShape shape,
                       std::span<const Movement> chain) {
  // Movements that undo each other come off the stack, so a shuffle that has no
  // digits is still seen through when its inverse follows it.
  struct Entry {
    const Movement *movement;
    Placement placement;
    std::optional<ChainObstacle> obstacle;
  };
  std::vector<Entry> stack = {{nullptr, {layout, shape}, std::nullopt}};

  std::vector<Absorption> absorptions;
  for (const Movement &movement : chain) {
    Entry top = stack.back();
    if (top.movement && undoes(*top.movement, movement)) {
      stack.pop_back();
    } else if (!movement.isIdentity()) {
      top.movement = &movement;
      if (!top.obstacle)
        top.obstacle = top.placement.undo(movement);
      stack.push_back(top);
    }
    const Entry &entry = stack.back();
    absorptions.push_back(
        entry.obstacle ? *entry.obstacle
                       : entry.placement.findWindow(movement.sourceSize));
  }
  return absorptions;
}
