//===- AsyncCopy.cpp - cp.async, bulk copies and TMA ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A copy reserves its target when it is issued, and moves the data only when a
// thread waits for it. That is the latest that hardware could do it, so a
// kernel that omits a wait fails every time.
//
//===----------------------------------------------------------------------===//

#include "ptx/Decoder.h"
#include "ptx/LoadStore.h"
#include "ptx/TensorMap.h"

#include <cstring>

using namespace scaleloom;
using namespace scaleloom::sim;

using Groups = std::array<CopyGroups, kLanes> Warp::*;

static Handler decodeGroupControl(Decoder &decoder, Groups groups) {
  const std::string_view action =
      decoder.takeAny({"commit_group", "wait_group", "wait_all"});
  if (action.empty())
    return nullptr;
  decoder.take("read");
  const Operand *allowed = action == "wait_group" ? &decoder.value(0) : nullptr;
  return [=](Warp &warp) {
    forEachLane(warp.active, [&](int lane) {
      CopyGroups &copies = (warp.*groups)[lane];
      if (!allowed)
        copies.commit();
      if (action != "commit_group")
        copies.wait(warp.block, allowed ? warp[*allowed][lane] : 0);
    });
  };
}

static Handler decodeThreadCopy(Decoder &decoder) {
  const std::string_view cache = decoder.takeAny({"ca", "cg"});
  if (cache.empty() || decoder.takeSpace() != Space::Shared ||
      decoder.takeSpace() != Space::Global)
    decoder.refuse();
  const bool hasPolicy = decoder.take("L2::cache_hint");
  decoder.takeCacheHints();
  return [cache, &target = decoder.address(0), &source = decoder.address(1),
          &size = decoder.value(2),
          &valid = decoder.value(decoder.size() - 1 - hasPolicy)](Warp &warp) {
    const int bytes = int(warp[size][0]);
    if (bytes != 16 && (cache == "cg" || (bytes != 4 && bytes != 8)))
      fail("it cannot copy ", bytes, " bytes");
    std::array<uint32_t, kLanes> targets;
    forEachLane(warp.active, [&](int lane) {
      const uint64_t to = targets[lane] = uint32_t(
                         warp.block.getOffset(warp.getAddress(target, lane))),
                     from = warp.getAddress(source, lane);
      const int64_t count = uint32_t(warp[valid][lane]);
      checkAlignment(to | from, bytes);
      if (count > bytes)
        fail("its source is larger than its target");
      warp.block.log.read(warp.accessor, from, count);
      warp.block.shared.reserve(to, bytes);
      warp.copies[lane].open.push_back(
          {warp.statement, [=, &warp] {
             uint8_t *data = warp.block.shared.write(to, bytes, warp.index);
             std::fill_n(data, bytes, 0);
             if (count > 0)
               std::copy_n(warp.block.global.read(from, count), count, data);
           }});
    });
    countConflicts(warp, targets, warp.active, bytes);
  };
}

namespace {
/// Where a bulk load lands, and which mbarriers it signals.
struct Delivery {
  Delivery(Decoder &decoder, size_t barrierIndex)
      : target(decoder.address(0)), barrier(decoder.address(barrierIndex)),
        ranks(decoder.take("multicast::cluster")
                  ? &decoder.value(barrierIndex + 1)
                  : nullptr) {
    const std::string_view group =
        decoder.takeAny({"cta_group::1", "cta_group::2"});
    if (!group.empty())
      decoder.requireFeature(feature::kTcgen05);
    isPaired = group == "cta_group::2";
  }

  /// Arranges for `copy(block, offset, isFirst)` to run for each block that
  /// receives the data, and then to signal an mbarrier. That mbarrier is in the
  /// receiving block. With `.cta_group::2` it is in the block of the receiver's
  /// pair whose rank has the same parity as the mbarrier operand's block. The
  /// mbarrier counts `bytes`, but not the `padding` between them.
  void issue(Warp &warp, int lane, int64_t bytes, auto copy,
             int64_t padding = 0) const {
    const SharedPlace to = warp.block.locate(warp.getAddress(target, lane)),
                      at = warp.block.locate(warp.getAddress(barrier, lane));
    if (!ranks && (to.block.rank ^ at.block.rank) > uint32_t(isPaired))
      fail("its mbarrier is not in the block that it copies to");
    const uint16_t mask = ranks ? warp[*ranks][lane] : 1 << to.block.rank;
    Cluster &cluster = warp.block.cluster;
    cluster.forEachBlock(mask, [&](Block &block) {
      Block &signalled =
          isPaired ? cluster.getBlock((block.rank & ~1U) | (at.block.rank & 1))
                   : block;
      const bool isFirst = int(block.rank) == std::countr_zero(mask);
      block.shared.reserve(to.offset, bytes + padding);
      signalled.defer(at.offset, {warp.statement, [=, &block, &signalled] {
                                    copy(block, to.offset, isFirst);
                                    signalled.arrive(at.offset, 0, -bytes);
                                  }});
    });
  }

  const Operand &target, &barrier, *ranks;
  bool isPaired;
};
} // namespace

/// Only the first receiver of a multicast counts as reading global memory.
static const uint8_t *readSource(Block &block, uint64_t address, int64_t bytes,
                                 bool isFirst) {
  return isFirst ? block.global.read(address, bytes)
                 : block.global.peek(address, bytes);
}

static Handler decodeBulkLoad(Decoder &decoder) {
  return [delivery = Delivery(decoder, 3), &source = decoder.address(1),
          &size = decoder.value(2)](Warp &warp) {
    forEachLane(warp.active, [&](int lane) {
      const uint64_t from = warp.getAddress(source, lane);
      const int64_t bytes = uint32_t(warp[size][lane]);
      checkAlignment(warp.getAddress(delivery.target, lane) | from | bytes, 16);
      warp.block.log.read(warp.accessor, from, bytes);
      delivery.issue(warp, lane, bytes,
                     [=](Block &block, uint64_t to, bool isFirst) {
                       std::copy_n(readSource(block, from, bytes, isFirst),
                                   bytes, block.shared.write(to, bytes, {}));
                     });
    });
  };
}

static Handler decodeBulkStore(Decoder &decoder) {
  return [&target = decoder.address(0), &source = decoder.address(1),
          &size = decoder.value(2)](Warp &warp) {
    forEachLane(warp.active, [&](int lane) {
      Block &block = warp.block;
      const uint64_t to = warp.getAddress(target, lane),
                     from = block.getOffset(warp.getAddress(source, lane));
      const int64_t bytes = uint32_t(warp[size][lane]);
      checkAlignment(to | from | bytes, 16);
      block.log.write(warp.accessor, to, bytes);
      warp.bulkStores[lane].open.push_back(
          {warp.statement, [=, &block] {
             std::copy_n(block.shared.read(from, bytes, Proxy::Async), bytes,
                         block.global.write(to, bytes));
           }});
    });
  };
}

namespace {
/// A box of a tensor, and its place in shared memory.
struct Tile {
  Tile(Warp &warp, int lane, const Operand &tensor, const Operand &place)
      : shared(warp.block.locate(warp.getAddress(place, lane)).offset) {
    checkAlignment(warp.getAddress(tensor, lane), 64);
    std::memcpy(&map,
                readMemory(warp, lane, Space::Generic,
                           warp.getAddress(tensor, lane), sizeof map),
                sizeof map);
    if (map.magic != TensorMap::kMagic || map.rank != tensor.items.size())
      fail("its operand is not a tensor map of rank ", tensor.items.size());
    uint64_t span = uint64_t(map.sizes[0]) * map.elementBits / 8;
    for (int dim = 0; dim < map.rank; ++dim) {
      start[dim] = int32_t(warp[tensor.items[dim]][lane]);
      rows *= dim > 0 ? map.box[dim] : 1;
      span += dim > 0 ? (map.sizes[dim] - 1) * map.strides[dim] : 0;
    }
    if (map.flags & TensorMap::kIsLarge && span < TensorMap::kLargeBytes)
      fail("its map has bit 85 set, for a tensor of only ", span, " bytes");
    checkAlignment(shared, 128);
    checkAlignment(start[0] * map.elementBits / 8, 16);
    if (map.isPadded && start[0] % 128 != 0)
      fail("a box of padded elements does not start at a multiple of 128");
  }

  int64_t getRowBytes() const {
    return int64_t(map.box[0]) * map.elementBits / 8;
  }
  int64_t getBytes() const { return rows * getRowBytes(); }
  /// How many of each 16 bytes of shared memory hold elements.
  int64_t getChunkBytes() const {
    return map.isPadded ? 2 * map.elementBits : 16;
  }
  int64_t getPadding() const {
    return getBytes() / getChunkBytes() * (16 - getChunkBytes());
  }

  /// Calls `visit(shared, global, bytes)` for each 16-byte chunk of the box in
  /// shared memory. `bytes` counts only those that are inside the tensor.
  void forEachChunk(auto visit) const {
    const int64_t limit = int64_t(map.sizes[0]) * map.elementBits / 8;
    for (int64_t row = 0; row < rows; ++row) {
      uint64_t address = map.address;
      bool isInside = true;
      for (int64_t dim = 1, rest = row; dim < map.rank;
           rest /= map.box[dim++]) {
        int64_t index = start[dim] + rest % map.box[dim];
        isInside &= index >= 0 && index < map.sizes[dim];
        address += index * map.strides[dim];
      }
      for (int64_t byte = 0; byte < getRowBytes(); byte += getChunkBytes()) {
        int64_t at = start[0] * map.elementBits / 8 + byte;
        visit(swizzle(shared +
                          (row * getRowBytes() + byte) / getChunkBytes() * 16,
                      map.swizzle),
              address + at,
              isInside && at >= 0
                  ? std::clamp<int64_t>(limit - at, 0, getChunkBytes())
                  : 0);
      }
    }
  }

  TensorMap map;
  uint64_t shared;
  std::array<int64_t, TensorMap::kMaxRank> start = {};
  int64_t rows = 1;
};
} // namespace

static Handler decodeTensorLoad(Decoder &decoder) {
  return [delivery = Delivery(decoder, 2),
          &tensor = decoder.address(1)](Warp &warp) {
    forEachLane(warp.active, [&](int lane) {
      const Tile tile(warp, lane, tensor, delivery.target);
      tile.forEachChunk([&](uint64_t, uint64_t from, int64_t bytes) {
        warp.block.log.read(warp.accessor, from, bytes);
      });
      auto copy = [tile](Block &block, uint64_t, bool isFirst) {
        tile.forEachChunk([&](uint64_t to, uint64_t from, int64_t bytes) {
          uint8_t *data = block.shared.write(to, 16, {});
          // The padding is undefined.
          std::fill_n(data, 16, 0xFF);
          std::fill_n(data, tile.getChunkBytes(), 0);
          if (bytes > 0)
            std::copy_n(readSource(block, from, bytes, isFirst), bytes, data);
        });
      };
      delivery.issue(warp, lane, tile.getBytes(), copy, tile.getPadding());
    });
  };
}

static Handler decodeTensorStore(Decoder &decoder) {
  return [&tensor = decoder.address(0),
          &source = decoder.address(1)](Warp &warp) {
    forEachLane(warp.active, [&](int lane) {
      const Tile tile(warp, lane, tensor, source);
      if (tile.map.isPadded)
        fail("a store of padded elements is not simulated");
      tile.forEachChunk([&](uint64_t, uint64_t to, int64_t bytes) {
        warp.block.log.write(warp.accessor, to, bytes);
      });
      warp.bulkStores[lane].open.push_back(
          {warp.statement, [tile, &block = warp.block] {
             tile.forEachChunk([&](uint64_t from, uint64_t to, int64_t bytes) {
               if (bytes > 0)
                 std::copy_n(block.shared.read(from, bytes, Proxy::Async),
                             bytes, block.global.write(to, bytes));
             });
           }});
    });
  };
}

Handler sim::decodeAsyncCopy(Decoder &decoder) {
  if (decoder.name != "cp")
    return nullptr;
  decoder.require({"async"});
  const bool isBulk = decoder.take("bulk");
  if (Handler control = decodeGroupControl(decoder, isBulk ? &Warp::bulkStores
                                                           : &Warp::copies))
    return control;
  if (!isBulk)
    return decodeThreadCopy(decoder);

  decoder.take("L2::cache_hint");
  if (decoder.take("prefetch")) {
    decoder.require({"L2", "global"});
    if (decoder.take("tensor")) {
      decoder.take("tile");
      decoder.require({std::to_string(decoder.address(0).items.size()) + "d"});
    }
    return [](Warp &) {};
  }
  if (decoder.takeSpace() != Space::Shared ||
      decoder.takeSpace() != Space::Global)
    decoder.refuse();
  const bool isLoad = decoder.take("mbarrier::complete_tx::bytes");
  if (!isLoad)
    decoder.require({"bulk_group"});
  if (!decoder.take("tensor"))
    return isLoad ? decodeBulkLoad(decoder) : decodeBulkStore(decoder);
  decoder.take("tile");
  decoder.require({std::to_string(decoder.address(isLoad).items.size()) + "d"});
  return isLoad ? decodeTensorLoad(decoder) : decodeTensorStore(decoder);
}
