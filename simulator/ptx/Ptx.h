//===- Ptx.h - The text of a PTX module, parsed -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The parser knows the syntax of instructions but not their meaning, which is
// the Decoder's job. Each register, special register and constant gets a slot
// in the warp's register file, so that handlers read all operands alike.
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
  /// The slot of a value, or of an address's base. For a label, the index of
  /// the statement that it marks.
  uint32_t slot = 0;
  /// A register's declared width. One of 128 bits takes two slots.
  int bits = 64;
  bool isNegated = false;
  int64_t offset = 0;
  /// The members of `{a, b}` or `a|b`, or the coordinates of `[map, {x, y}]`.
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
/// it is a special register and not a constant. The register's name is this
/// prefix and then the variable's offset.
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
