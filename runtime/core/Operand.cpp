//===- Operand.cpp - A command's tensor or scaled value -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/Operand.h"
#include "support/Error.h"

#include <algorithm>

using namespace scaleloom;

void scaleloom::requireValid(const std::optional<std::string> &fault) {
  if (fault)
    fail("the plan is invalid: ", *fault);
}

/// This is above the limit on a tensor's elements, since a command may flatten
/// or pad a tensor.
static constexpr int64_t kMaxElements = int64_t(1) << 52;

void scaleloom::requireValidShape(std::span<const int64_t> shape) {
  int64_t room = kMaxElements;
  for (int64_t size : shape) {
    size = size == plan::kDynamic ? kMaxDynamicExtent : size;
    if (size < 0 || size > room)
      requireValid("a size is out of range");
    room /= std::max<int64_t>(size, 1);
  }
}

void scaleloom::requireValidTile(std::span<const int64_t> tile) {
  if (std::ranges::any_of(tile, [](int64_t n) { return n > kMaxElements; }))
    requireValid("a tile or a block is too large");
}

Operand::Operand(const plan::OperandT &stored)
    : stored(stored), format{toElementType(stored.element), {}, stored.zero} {
  requireValidShape(stored.shape);
  for (const plan::Level &level : stored.levels) {
    requireValidTile({{level.rows(), level.columns()}});
    format.levels.push_back({toElementType(level.type()), level.rows(),
                             level.columns(), level.is_offset()});
  }
  if (stored.rounding)
    format.rounding = toElementType(*stored.rounding);
  if (!format.levels.empty())
    requireValid(format.findFault());
  if (stored.buffers.empty() ||
      stored.buffers.size() > format.levels.size() + 1)
    requireValid("an operand has the wrong number of buffers");
  std::string error;
  std::optional<Layout> parsed = Layout::parse(stored.scale_layout, error);
  if (!parsed)
    requireValid(error);
  layout = parsed.value_or(Layout());
}

cpu::ScaledMatrix Operand::getShape(int64_t extent) const {
  MatrixShape shape(stored.shape, extent);
  return {&format, &layout, shape.batch, shape.rows, shape.columns, nullptr};
}

cpu::ScaledMatrix Operand::bind(const Frame &frame) const {
  cpu::ScaledMatrix matrix = getShape(frame.extent);
  matrix.codes = frame.resolve(stored.buffers[0]);
  for (size_t index = 1; index < stored.buffers.size(); ++index)
    matrix.scales[index - 1] = frame.resolve(stored.buffers[index]);
  return matrix;
}
