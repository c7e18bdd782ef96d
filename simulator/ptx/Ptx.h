//===- Ptx.h - The text of a PTX module, parsed -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The parser knows no instruction. Each operand becomes a slot of the warp's
// register file: a register, a special register, or a constant.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_PTX_PTX_H
#define SCALELOOM_SIMULATOR_PTX_PTX_H

#include "common/Memory.h"

#include <array>
#include <map>

namespace scaleloom::sim {

using Dim3 = std::array<uint32_t, 3>;

struct Operand {
  enum class Kind : uint8_t { Value, Address, List, Label };

  Kind kind = Kind::Value;
  /// Of a value, or of an address's base. A label's is its instruction.
  uint32_t slot = 0;
  /// A register's declared width. One of 128 bits takes two slots.
  int bits = 64;
  bool isNegated = false;
  int64_t offset = 0;
  /// Of `{a, b}` and `a|b`, and the coordinates of `[map, {x, y}]`.
  std::vector<Operand> items = {};
};

struct Statement {
  int line;
  std::string opcode;
  std::optional<Operand> guard;
  std::vector<Operand> operands;
};

struct KernelText {
  struct Parameter {
    int64_t offset, bytes;
  };

  std::string name;
  int line = 0;
  std::vector<Parameter> parameters;
  int64_t maxThreads = 1024, minBlocks = 1, maxRegisters = 255, localBytes = 0;
  /// From `.reqnctapercluster`, or zeros.
  Dim3 cluster = {};
  /// Where dynamic shared memory starts, after the static variables.
  int64_t dynamicShared = SharedMemory::kStart;

  uint32_t numSlots = 0;
  std::map<uint64_t, uint32_t> constants;
  std::map<std::string, uint32_t, std::less<>> specials;
  std::vector<Statement> statements;
};

/// A shared variable's address depends on the block's rank in its cluster, so
/// it is a special register: this, and then its offset.
inline constexpr std::string_view kStaticShared = "%static_smem+";

struct ModuleText {
  /// Throws an Error that names the line. Global variables go in `memory`.
  ModuleText(std::string_view text, GlobalMemory &memory);

  std::string target;
  std::vector<KernelText> kernels;
  std::vector<uint64_t> allocations;
};

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_PTX_PTX_H
