//===- GeneratedFunction.h - Code, with its buffers -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_GENERATEDFUNCTION_H
#define SCALELOOM_RUNTIME_CORE_GENERATEDFUNCTION_H

#include "core/CodeLibrary.h"
#include "core/Operand.h"
#include "cpu/Dot.h"

namespace scaleloom {

class GeneratedFunction {
public:
  GeneratedFunction(const plan::FunctionT &stored, const CodeLibrary &code)
      : buffers(stored.buffers), function(code.lookup(stored.symbol)) {
    if (buffers.size() > plan::kMaxTileBuffers)
      requireValid("a generated function takes too many buffers");
  }

  /// Functions that are bound at one time each need a `slot` of their own.
  cpu::Epilogue bind(const Frame &frame, size_t slot = 0) const {
    uint8_t **pointers = &frame.pointers[slot * plan::kMaxTileBuffers];
    for (size_t index = 0; index < buffers.size(); ++index)
      pointers[index] = frame.resolve(buffers[index]);
    return {function, pointers, frame.extent};
  }

private:
  std::span<const plan::Buffer> buffers;
  plan::TileFunction function;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_GENERATEDFUNCTION_H
