//===- Storage.h - Where each value of a plan lives -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_TARGET_CPU_STORAGE_H
#define SCALELOOM_LIB_TARGET_CPU_STORAGE_H

#include "MemoryPlanner.h"

#include "plan/PlanFile.h"

#include <deque>

namespace mlir::sl {

enum class Phase : uint8_t { Load, Call };

/// The bytes of one tensor. Reshapes, assemble and disassemble share them.
struct Storage {
  scaleloom::plan::Space space;
  /// In which it is written; for an argument, in which it is given.
  Phase phase;
  /// The offset is an index for an argument or a result.
  Allocation allocation;
  /// The places in the plan that name it, to be filled in by `finish`.
  std::vector<scaleloom::plan::Buffer *> references = {};
};

class StorageTable {
public:
  Storage *addArgument(size_t index, Phase phase);
  Storage *addConstant(ArrayRef<uint8_t> bytes);
  Storage *addTemporary(int64_t bytes, Phase phase);

  /// Notes that `command` of `phase` names `storage` in `reference`, which must
  /// not move. What a call uses of the load's work is kept with the model.
  void use(Storage *storage, Phase phase, int64_t command,
           scaleloom::plan::Buffer *reference);

  /// Places everything, and writes the sizes, constants and references.
  void finish(scaleloom::plan::PlanT &plan);

private:
  std::deque<Storage> storages;
  std::vector<Storage *> inOrderOfUse;
  std::vector<uint8_t> constants;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_TARGET_CPU_STORAGE_H
