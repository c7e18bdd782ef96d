//===- Storage.h - Where each value of a plan lives -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_TARGET_PLAN_STORAGE_H
#define SCALELOOM_LIB_TARGET_PLAN_STORAGE_H

#include "MemoryPlanner.h"

#include "abi/PlanFile.h"

#include <deque>

namespace mlir::sl {

enum class Phase : uint8_t { Load, Call };

/// Bytes that are placed as one. Free moves, assemble and disassemble share
/// them.
struct Storage {
  scaleloom::plan::Space space;
  /// In which it is written; for an argument, in which it is given.
  Phase phase;
  Allocation allocation;
  /// Of an argument or a result.
  int32_t index = 0;
  /// The places in the plan that name it, to be completed by `finish`.
  std::vector<scaleloom::plan::Buffer *> references = {};
};

/// A tensor's bytes within a storage.
struct Extent {
  Storage *storage;
  int64_t offset = 0;
};

class StorageTable {
public:
  Storage *addArgument(size_t index, Phase phase);
  Storage *addConstant(ArrayRef<uint8_t> bytes);
  Storage *addTemporary(int64_t bytes, Phase phase);
  Storage *addState(int64_t bytes);

  /// Notes that `command` of `phase` names `extent` in `reference`, which must
  /// not move. What a call uses of the load's work is kept with the model.
  void use(Extent extent, Phase phase, int64_t command,
           scaleloom::plan::Buffer *reference);

  /// Places everything, and writes the sizes, constants and references.
  void finish(scaleloom::plan::PlanT &plan);

private:
  std::deque<Storage> storages;
  std::vector<Storage *> inOrderOfUse;
  std::vector<uint8_t> constants;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_TARGET_PLAN_STORAGE_H
