//===- LoadStore.cpp - ld, st, atom and ldmatrix --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/LoadStore.h"
#include "scaleloom/Layout/ElementType.h"

using namespace scaleloom;
using namespace scaleloom::sim;

/// Turns a generic address into a state space and an address within that.
static void resolve(Space &space, uint64_t &address) {
  if (space != Space::Generic)
    return;
  space = Space(address >> kSpaceShift);
  if (space == Space::Shared || space == Space::Parameter ||
      space == Space::Local)
    address -= uint64_t(space) << kSpaceShift;
}

static uint8_t *locateLocal(Warp &warp, int lane, uint64_t address,
                            int64_t bytes) {
  const uint64_t size = warp.local.size() / kLanes;
  if (address > size || address + bytes > size)
    fail("it is out of bounds of the thread's local memory");
  return &warp.local[lane * size + address];
}

const uint8_t *sim::readMemory(Warp &warp, int lane, Space space,
                               uint64_t address, int64_t bytes,
                               Semantics semantics) {
  resolve(space, address);
  if (space == Space::Shared) {
    auto [block, offset] = warp.block.locate(address);
    return block.shared.read(offset, bytes);
  }
  if (space == Space::Local)
    return locateLocal(warp, lane, address, bytes);
  if (space != Space::Parameter) {
    const uint8_t *data = warp.block.global.read(address, bytes);
    warp.block.log.read(warp.accessor, address, bytes, semantics);
    return data;
  }
  const std::vector<uint8_t> &parameters = warp.block.launch.parameters;
  if (address > parameters.size() || address + bytes > parameters.size())
    fail("it is out of bounds of the kernel's parameters");
  return &parameters[address];
}

static uint8_t *writeMemory(Warp &warp, int lane, Space space, uint64_t address,
                            int64_t bytes, Semantics semantics, bool isAtomic) {
  resolve(space, address);
  if (space == Space::Parameter)
    fail("it writes to the kernel's parameters");
  if (space == Space::Shared) {
    auto [block, offset] = warp.block.locate(address);
    return block.shared.write(offset, bytes, warp.index);
  }
  if (space == Space::Local)
    return locateLocal(warp, lane, address, bytes);
  uint8_t *data = warp.block.global.write(address, bytes);
  warp.block.log.write(warp.accessor, address, bytes, semantics, isAtomic);
  return data;
}

/// The banks serve 128 bytes at a time, so a wide access is split into halves
/// or quarters of the warp, and only lanes of the same part can conflict.
void sim::countConflicts(Warp &warp,
                         const std::array<uint32_t, kLanes> &addresses,
                         Mask lanes, int bytes) {
  const int together = kLanes / std::max(bytes / 4, 1);
  for (int first = 0; first < kLanes; first += together) {
    std::array<uint32_t, kLanes> part;
    size_t count = 0;
    for (int lane = first; lane < first + together; ++lane)
      if (lanes >> lane & 1)
        part[count++] = addresses[lane];
    warp.block.counters.bankConflicts +=
        countBankConflicts(std::span(part).first(count), bytes);
  }
}

/// Calls `access(lane, address)` for each active lane, and counts bank
/// conflicts.
static void forEachAccess(Warp &warp, Space space, bool isClusterWide,
                          const Operand &operand, int bytes, auto access) {
  std::array<uint32_t, kLanes> offsets;
  Mask inShared = 0;
  forEachLane(warp.active, [&](int lane) {
    const uint64_t address = warp.getAddress(operand, lane);
    if (address & (bytes - 1))
      checkAlignment(address, bytes);
    offsets[lane] = uint32_t(space == Space::Shared && !isClusterWide
                                 ? warp.block.getOffset(address)
                                 : address);
    inShared |= Mask(space == Space::Shared ||
                     Space(address >> kSpaceShift) == Space::Shared)
                << lane;
    access(lane, address);
  });
  if (inShared)
    countConflicts(warp, offsets, inShared, bytes);
}

static Handler decodeTransfer(Decoder &decoder) {
  const bool isLoad = decoder.name == "ld";
  const Space space = decoder.takeSpace();
  const bool isClusterWide = decoder.isClusterWide;
  const Semantics semantics = decoder.takeSemantics();
  decoder.takeCacheHints();
  const std::string_view vector = decoder.takeAny({"v2", "v4", "v8"});
  Type type = decoder.takeType();
  std::span<const Operand> given =
      decoder.list(isLoad ? 0 : 1, vector.empty() ? 1 : vector[1] - '0');
  std::vector<Operand> values(given.begin(), given.end());
  if (type.bits > 64 && values[0].bits > 64) {
    values.push_back({.slot = values[0].slot + 1});
    type.bits = 64;
  }
  const int width = type.bits / 8, bytes = width * int(values.size());
  if (width < 1 || width > 8 || bytes > 32)
    decoder.refuse();
  return [=, &operand = decoder.address(isLoad ? 1 : 0)](Warp &warp) {
    forEachAccess(
        warp, space, isClusterWide, operand, bytes,
        [&](int lane, uint64_t address) {
          const uint8_t *from =
              isLoad ? readMemory(warp, lane, space, address, bytes, semantics)
                     : nullptr;
          uint8_t *to = isLoad ? nullptr
                               : writeMemory(warp, lane, space, address, bytes,
                                             semantics, /*isAtomic=*/false);
          for (int64_t index = 0; index < std::ssize(values); ++index) {
            if (isLoad)
              warp[values[index]][lane] =
                  type.extend(loadCode(from, index, width));
            else
              storeCode(to, index, width, warp[values[index]][lane]);
          }
        });
  };
}

Combiner sim::takeCombiner(Decoder &decoder) {
  using enum Combiner::Kind;
  static constexpr std::pair<std::string_view, Combiner::Kind> kinds[] = {
      {"add", Add},           {"min", Min},       {"max", Max},
      {"and", And},           {"or", Or},         {"xor", Xor},
      {"inc", Increment},     {"dec", Decrement}, {"exch", Exchange},
      {"cas", CompareAndSwap}};
  const Type type = decoder.takeType();
  for (auto [name, kind] : kinds)
    if ((type.kind == 'f' ? type.bits == 32 && kind == Add
                          : type.bits == 32 || type.bits == 64) &&
        decoder.take(name))
      return {kind, type};
  decoder.refuse();
}

uint64_t Combiner::operator()(uint64_t old, uint64_t given) const {
  old = type.extend(old);
  given = type.extend(given);
  const bool isLess =
      type.kind == 's' ? int64_t(old) < int64_t(given) : old < given;
  switch (kind) {
  case Kind::Add:
    return type.kind == 'f'
               ? std::bit_cast<uint32_t>(std::bit_cast<float>(uint32_t(old)) +
                                         std::bit_cast<float>(uint32_t(given)))
               : old + given;
  case Kind::Min:
    return isLess ? old : given;
  case Kind::Max:
    return isLess ? given : old;
  case Kind::And:
    return old & given;
  case Kind::Or:
    return old | given;
  case Kind::Xor:
    return old ^ given;
  case Kind::Increment:
    return isLess ? old + 1 : 0;
  case Kind::Decrement:
    return old == 0 || old > given ? given : old - 1;
  default:
    return given;
  }
}

/// `red` is `atom` with no result.
static Handler decodeAtomic(Decoder &decoder) {
  const Space space = decoder.takeSpace();
  const Semantics semantics = decoder.takeSemantics();
  const Combiner combine = takeCombiner(decoder);
  const Operand *result = decoder.name == "atom" ? &decoder.value(0) : nullptr,
                *expected = combine.kind == Combiner::Kind::CompareAndSwap
                                ? &decoder.value(2)
                                : nullptr;
  return [=, isClusterWide = decoder.isClusterWide,
          &operand = decoder.address(result ? 1 : 0),
          &given = decoder.value(decoder.size() - 1)](Warp &warp) {
    const int bytes = combine.type.bits / 8;
    auto update = [&](int lane, uint64_t address) {
      const uint64_t old = loadCode(
          readMemory(warp, lane, space, address, bytes, semantics), 0, bytes);
      if (!expected || old == combine.type.truncate(warp[*expected][lane]))
        storeCode(writeMemory(warp, lane, space, address, bytes, semantics,
                              /*isAtomic=*/true),
                  0, bytes, combine(old, warp[given][lane]));
      if (result)
        warp[*result][lane] = old;
    };
    forEachAccess(warp, space, isClusterWide, operand, bytes, update);
  };
}

/// ldmatrix and stmatrix. Eight lanes give the addresses of the rows of each
/// 8x8 matrix. Four lanes hold each row's data, or with `.trans` each column's.
static Handler decodeMatrixTransfer(Decoder &decoder) {
  const bool isLoad = decoder.name == "ldmatrix",
             transposes = decoder.take("trans");
  decoder.require({"sync", "aligned"});
  // The m8n16 forms unpack a row of 16 FP4 or FP6 codes into the low bits of 16
  // bytes.
  int bits = 8;
  if (isLoad && !transposes && decoder.take("m8n16")) {
    decoder.requireFeature(feature::kFp4Conversion);
    decoder.require({"b8x16"});
    bits = decoder.take("b4x16_p64") ? 4 : 6;
    if (bits == 6)
      decoder.require({"b6x16_p32"});
  } else {
    decoder.require({"m8n8", "b16"});
  }
  const std::string_view count = decoder.takeAny({"x1", "x2", "x4"});
  if (count.empty() || decoder.takeSpace() != Space::Shared)
    decoder.refuse();
  return [=, values = decoder.list(isLoad ? 0 : 1, count[1] - '0'),
          &operand = decoder.address(isLoad ? 1 : 0)](Warp &warp) {
    if (!warp.converge())
      return;
    std::array<uint32_t, kLanes> rows;
    for (int lane = 0; lane < kLanes; ++lane)
      rows[lane] = uint32_t(warp.getAddress(operand, lane));
    SharedMemory &shared = warp.block.shared;
    for (int row = 0; row < 8 * std::ssize(values); ++row) {
      const uint64_t offset = warp.block.getOffset(rows[row]);
      checkAlignment(offset, 16);
      const uint8_t *from =
          isLoad ? shared.read(offset, int64_t(2) * bits) : nullptr;
      std::array<uint8_t, 16> widened;
      if (bits < 8) {
        unpackBits(from, bits, widened);
        from = widened.data();
      }
      uint8_t *to = isLoad ? nullptr : shared.write(offset, 16, warp.index);
      for (int column = 0; column < 8; ++column) {
        const int half =
                      transposes ? column * 8 + row % 8 : row % 8 * 8 + column,
                  shift = half % 2 * 16;
        uint64_t &word = warp[values[row / 8]][half / 2];
        if (isLoad)
          word = (word & 0xFFFF0000 >> shift) | loadCode(from, column, 2)
                                                    << shift;
        else
          storeCode(to, column, 2, word >> shift);
      }
    }
    countConflicts(warp, rows, ~Mask(0) >> (kLanes - 8 * values.size()), 16);
  };
}

/// Gives the address of the same offset in another block of the cluster.
static Handler decodeMapAddress(Decoder &decoder) {
  decoder.take("shared::cluster");
  decoder.takeType();
  return [&result = decoder.value(0), &address = decoder.value(1),
          &rank = decoder.value(2)](Warp &warp) {
    constexpr uint64_t rankBits = uint64_t(0xFF) << Block::kRankShift;
    forEachLane(warp.active, [&](int lane) {
      warp[result][lane] = (warp[address][lane] & ~rankBits) |
                           (warp[rank][lane] << Block::kRankShift & rankBits);
    });
  };
}

static Handler decodePrefetch(Decoder &decoder) {
  decoder.takeSpace();
  decoder.takeAny(
      {"tensormap", "L1", "L2", "L2::evict_last", "L2::evict_normal"});
  return [](Warp &) {};
}

static Handler decodeCreatePolicy(Decoder &decoder) {
  decoder.require({"fractional", "b64"});
  decoder.takeCacheHints();
  return [](Warp &) {};
}

Handler sim::decodeLoadStore(Decoder &decoder) {
  static const std::map<std::string_view, Handler (*)(Decoder &)> decoders = {
      {"atom", decodeAtomic},
      {"createpolicy", decodeCreatePolicy},
      {"ld", decodeTransfer},
      {"ldmatrix", decodeMatrixTransfer},
      {"mapa", decodeMapAddress},
      {"prefetch", decodePrefetch},
      {"red", decodeAtomic},
      {"st", decodeTransfer},
      {"stmatrix", decodeMatrixTransfer}};
  auto found = decoders.find(decoder.name);
  return found == decoders.end() ? nullptr : found->second(decoder);
}
