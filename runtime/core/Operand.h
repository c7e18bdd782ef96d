//===- Operand.h - A command's tensor or scaled value -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_OPERAND_H
#define SCALELOOM_RUNTIME_CORE_OPERAND_H

#include "core/Frame.h"
#include "cpu/ScaledMatrix.h"
#include "scaleloom/Layout/Signature.h"

namespace scaleloom {

/// Throws "the plan is invalid" if there is a fault.
void requireValid(const std::optional<std::string> &fault);

/// Throws unless its sizes and strides are far from overflow, at any extent.
void requireValidShape(std::span<const int64_t> shape);

/// Throws unless a shape can be rounded up to whole tiles without overflow.
void requireValidTile(std::span<const int64_t> tile);

template <typename Enum> Enum toEnum(uint8_t number, Enum last) {
  if (number > uint8_t(last))
    requireValid("it names an unknown type, rule or kernel");
  return Enum(number);
}

inline ElementType toElementType(uint8_t number) {
  return toEnum(number, ElementType(kNumElementTypes - 1));
}

class Operand {
public:
  /// Throws if `stored` is invalid. It must outlive the operand.
  explicit Operand(const plan::OperandT &stored);

  const Format &getFormat() const { return format; }
  std::span<const plan::Buffer> getBuffers() const { return stored.buffers; }

  /// A matrix with this operand's format and shape, and null pointers.
  cpu::ScaledMatrix getShape(int64_t extent) const;
  cpu::ScaledMatrix bind(const Frame &frame) const;

private:
  const plan::OperandT &stored;
  Format format;
  Layout layout;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_OPERAND_H
