//===- Storage.cpp - Where each value of a plan lives ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Storage.h"

#include "scaleloom/Layout/Format.h"

using namespace mlir;
using namespace mlir::sl;
using namespace scaleloom;
using plan::Space;

Storage *StorageTable::addArgument(size_t index, Phase phase) {
  return &storages.emplace_back(
      Storage{Space::Argument, phase, {0, 0, 0}, int32_t(index)});
}

Storage *StorageTable::addConstant(ArrayRef<uint8_t> bytes) {
  int64_t offset = roundUp(std::ssize(constants), plan::kBufferAlignment);
  constants.resize(offset);
  llvm::append_range(constants, bytes);
  return &storages.emplace_back(
      Storage{Space::Constant, Phase::Load, {std::ssize(bytes), 0, 0, offset}});
}

Storage *StorageTable::addTemporary(int64_t bytes, Phase phase) {
  return &storages.emplace_back(Storage{Space::Arena, phase, {bytes, 0, 0}});
}

Storage *StorageTable::addState(int64_t bytes) {
  return &storages.emplace_back(
      Storage{Space::State, Phase::Call, {bytes, 0, 0}});
}

void StorageTable::use(Extent extent, Phase phase, int64_t command,
                       plan::Buffer *reference) {
  Storage *storage = extent.storage;
  *reference = {extent.offset, 0, storage->space};
  if (storage->references.empty()) {
    storage->allocation.first = command;
    inOrderOfUse.push_back(storage);
  }
  storage->allocation.last = command;
  storage->references.push_back(reference);
  if (storage->space == Space::Arena && storage->phase != phase)
    storage->space = Space::Weights;
}

void StorageTable::finish(plan::PlanT &plan) {
  std::vector<Allocation *> load, call;
  for (Storage *storage : inOrderOfUse) {
    Allocation &allocation = storage->allocation;
    if (storage->space == Space::Arena) {
      (storage->phase == Phase::Load ? load : call).push_back(&allocation);
    } else if (storage->space == Space::Weights ||
               storage->space == Space::State) {
      int64_t &size = storage->space == Space::Weights ? plan.weights_bytes
                                                       : plan.state_bytes;
      allocation.offset = roundUp(size, plan::kBufferAlignment);
      size = allocation.offset + allocation.bytes;
    }
  }
  plan.load->arena_bytes = planMemory(load, plan::kBufferAlignment);
  plan.call->arena_bytes = planMemory(call, plan::kBufferAlignment);
  plan.constants = std::move(constants);
  for (const Storage *storage : inOrderOfUse)
    for (plan::Buffer *reference : storage->references)
      *reference = {storage->allocation.offset + reference->offset(),
                    storage->index, storage->space};
}
