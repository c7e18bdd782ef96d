//===- Tcgen05.cpp - Tensor memory, and its block-scaled MMA --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Copies and MMAs are asynchronous, so issuing one only queues it. The queue
// runs, in order, when a thread waits on the mbarrier of a later
// tcgen05.commit. A kernel that omits that wait therefore fails every time.
//
// With .cta_group::2, one thread's operation runs in both blocks of a pair, on
// the same addresses in each.
//
// Titles in quotes are sections of NVIDIA's PTX ISA manual. What it calls a
// lane of tensor memory is a row here, since a warp has lanes too.
//
//===----------------------------------------------------------------------===//

#include "ptx/BitField.h"
#include "ptx/Decoder.h"
#include "ptx/TensorCore.h"

using namespace scaleloom;
using namespace scaleloom::sim;

static constexpr int kRows = TensorMemory::kRows,
                     kColumns = TensorMemory::kColumns;

/// Each warp of a warpgroup reaches its own quarter of the rows ("Access
/// restrictions").
static constexpr int kQuarters = 4, kQuarterRows = kRows / kQuarters;

/// "Tensor Memory Addressing".
namespace tensor_address {
constexpr BitField kColumn = {0, 15}, kRow = {16, 31};
/// Not in the manual. In an address of scales, a kernel may repeat here the
/// instruction descriptor's choice of byte, so these bits are ignored.
constexpr BitField kScaleByte = {30, 31};
} // namespace tensor_address

/// "Instruction descriptor", in the tables for the block-scaled kinds.
namespace instruction_descriptor {
/// Which byte of a 32-bit cell holds the first scale of a row ("Scale Factor A
/// ID").
constexpr BitField kScaleByteA = {29, 30}, kScaleByteB = {4, 5};
constexpr BitField kTypeA = {7, 9}, kTypeB = {10, 12};
/// What those two stand for: with kind::mxf8f6f4, and with the FP4 kinds.
using Types = std::array<std::optional<ElementType>, 8>;
constexpr Types kMixedTypes = {ElementType::E4M3, ElementType::E5M2,
                               std::nullopt,      ElementType::E2M3,
                               ElementType::E3M2, ElementType::E2M1},
                kFp4Types = {std::nullopt, ElementType::E2M1};
/// These count units of kUnitM rows and of kUnitN columns.
constexpr BitField kM = {27, 28}, kN = {17, 22};
constexpr int kUnitM = 128, kUnitN = 8, kMaxN = 256;
/// If clear, the scales are unsigned E4M3.
constexpr BitField kScalesAreE8M0 = {23, 23};

/// The other bits are reserved, or ask for sparsity, negation, transposition or
/// a longer K.
constexpr uint64_t kSimulatedBits =
    kScaleByteA.getMask() | kScaleByteB.getMask() | kTypeA.getMask() |
    kTypeB.getMask() | kM.getMask() | kN.getMask() | kScalesAreE8M0.getMask();
} // namespace instruction_descriptor

/// The index of the cell that is `row` rows and `column` columns past
/// `address`.
static size_t locate(const TensorMemory &memory, uint32_t address, int row,
                     int column) {
  row += int(tensor_address::kRow.read(address));
  column += int(tensor_address::kColumn.read(address));
  if (row >= kRows || column >= kColumns || !memory.isAllocated[column])
    fail("row ", row, ", column ", column,
         " is out of bounds of the tensor memory that was allocated");
  return size_t(row) * kColumns + column;
}

static uint32_t readCell(const TensorMemory &memory, uint32_t address, int row,
                         int column) {
  const size_t cell = locate(memory, address, row, column);
  if (!memory.isWritten[cell])
    fail("it reads unwritten tensor memory, at row ", cell / kColumns,
         ", column ", cell % kColumns);
  return memory.cells[cell];
}

static void writeCell(TensorMemory &memory, uint32_t address, int row,
                      int column, uint32_t value) {
  const size_t cell = locate(memory, address, row, column);
  memory.cells[cell] = value;
  memory.isWritten[cell] = true;
}

/// The blocks in which an operation of `.cta_group::group` runs ("CTA Pair").
static std::vector<Block *> getGroup(Warp &warp, int group) {
  std::vector<Block *> blocks;
  for (int index = 0; index < group; ++index) {
    blocks.push_back(
        &warp.block.cluster.getBlock(warp.block.rank / group * group + index));
    if (blocks.back()->tensor.group != group)
      fail("tensor memory was not allocated with this .cta_group");
  }
  return blocks;
}

/// Queues work that writes `columns` columns from `address` on, in each of
/// `blocks`. Until it has run, reading or freeing them is an error.
static void enqueue(Warp &warp, const std::vector<Block *> &blocks,
                    uint32_t address, int columns,
                    const std::function<void(Block &)> &work) {
  auto count = [=](int change) {
    for (Block *block : blocks)
      for (int column = 0; column < columns; ++column)
        block->tensor
            .writers[locate(block->tensor, address, 0, column) % kColumns] +=
            change;
  };
  count(1);
  warp.block.tensor.queue.push_back({warp.statement, [=] {
                                       for (Block *block : blocks)
                                         work(*block);
                                       count(-1);
                                     }});
  ++warp.block.tensor.numIssued;
}

/// "Tensor Memory Allocation".
static Handler decodeAllocate(Decoder &decoder, int group) {
  decoder.require({"sync", "aligned", "b32"});
  decoder.takeSpace();
  return [group, &result = decoder.address(0),
          &size = decoder.value(1)](Warp &warp) {
    if (!warp.converge())
      return;
    TensorMemory &memory = warp.block.tensor;
    const uint32_t columns = uint32_t(warp[size][0]);
    if (columns < 32 || !std::has_single_bit(columns) || !memory.mayAllocate)
      fail("it needs the permit, and a power of two from 32 to 512 columns");
    auto *first = std::search_n(memory.isAllocated.begin(),
                                memory.isAllocated.end(), columns, false);
    if (first == memory.isAllocated.end())
      fail("deadlock: tensor memory has no ", columns, " free columns");
    if (warp.block.cluster.blocks.size() % group != 0)
      fail("a pair of blocks needs a cluster of an even size");
    std::fill_n(first, columns, true);
    memory.group = group;
    memory.cells.resize(size_t(kRows) * kColumns);
    memory.isWritten.resize(memory.cells.size());
    storeCode(
        warp.block.shared.write(
            warp.block.getOffset(warp.getAddress(result, 0)), 4, warp.index),
        0, 4, first - memory.isAllocated.begin());
  };
}

static Handler decodeDeallocate(Decoder &decoder, int) {
  decoder.require({"sync", "aligned", "b32"});
  return [&address = decoder.value(0), &size = decoder.value(1)](Warp &warp) {
    TensorMemory &memory = warp.block.tensor;
    for (int at = 0, columns = warp.converge() ? int(warp[size][0]) : 0;
         at < columns; ++at) {
      const size_t column =
          locate(memory, uint32_t(warp[address][0]), 0, at) % kColumns;
      if (memory.writers[column])
        fail("it frees column ", column,
             " while it may still be written; a wait is missing");
      memory.isAllocated[column] = false;
      // Whoever gets the column next must write it before reading it.
      for (size_t cell = column; cell < memory.isWritten.size();
           cell += kColumns)
        memory.isWritten[cell] = false;
    }
  };
}

/// tcgen05.cp.32x128b.warpx4 reads 32 rows of 16 bytes from shared memory, and
/// writes a copy of them to each quarter of tensor memory.
static Handler decodeCopy(Decoder &decoder, int group) {
  decoder.require({"32x128b", "warpx4"});
  return [group, &target = decoder.address(0),
          &source = decoder.value(1)](Warp &warp) {
    forEachLane(warp.active, [&](int lane) {
      const auto address = uint32_t(warp.getAddress(target, lane));
      enqueue(
          warp, getGroup(warp, group), address, 4,
          [address, matrix = MatrixDescriptor::forTcgen05(warp[source][lane])](
              Block &block) {
            for (int row = 0; row < kRows; ++row) {
              const uint8_t *bytes = block.shared.read(
                  matrix.getAddress(row % kQuarterRows, 0), 16, Proxy::Async);
              for (int column = 0; column < 4; ++column)
                writeCell(block.tensor, address, row, column,
                          uint32_t(loadCode(bytes, column, 4)));
            }
          });
    });
  };
}

namespace {
/// One tcgen05.mma, of A (`left`) by B (`right`).
struct ScaledMma {
  struct Side {
    MatrixDescriptor matrix;
    /// An address in tensor memory.
    uint32_t scales;
    ElementType type = ElementType::E2M1;
    int firstByte = 0;
  };

  void readDescriptor(uint32_t bits) {
    using namespace instruction_descriptor;
    columns = int(kN.read(bits)) * kUnitN;
    scaleType =
        kScalesAreE8M0.read(bits) ? ElementType::E8M0 : ElementType::E4M3;
    const int group = int(blocks.size());
    // Only the FP4 kinds have more than one scale in a row's 32 bytes.
    const bool isFp4 = scalesPerRow > 1;
    packing = isFp4 ? MmaRow::Packing::Dense : MmaRow::Packing::PaddedGroups;
    bool isValid = !(bits & ~kSimulatedBits) &&
                   int(kM.read(bits)) * kUnitM == kRows * group &&
                   columns >= kUnitN && columns % (kUnitN * group) == 0 &&
                   columns <= kMaxN &&
                   (scaleType == ElementType::E4M3) == (scalesPerRow == 4);
    for (auto [side, type, byte] :
         {std::tuple(&left, kTypeA.read(bits), kScaleByteA.read(bits)),
          std::tuple(&right, kTypeB.read(bits), kScaleByteB.read(bits))}) {
      const std::optional<ElementType> known =
          (isFp4 ? kFp4Types : kMixedTypes)[type];
      isValid &= known.has_value();
      side->type = known.value_or(side->type);
      side->firstByte = int(byte);
    }
    if (!isValid)
      fail("the instruction descriptor 0x", std::hex, bits,
           " is not valid for this kind, or is not simulated");
  }

  /// Scales a row of an operand, as the sums in `quarter` see it. Each quarter
  /// has its own copy of the scales, in which the operand's rows run down the
  /// quarter and then on to the next column.
  MmaRow scale(MmaRow values, Block &block, const Side &side, int row,
               int quarter) const {
    values.scale(scaleType,
                 readCell(block.tensor, side.scales,
                          quarter * kQuarterRows + row % kQuarterRows,
                          row / kQuarterRows),
                 side.firstByte, scalesPerRow);
    return values;
  }

  /// Each block of a pair has its own 128 rows of A and of the sums, half of B,
  /// and all of B's scales.
  void run(Block &block) const {
    std::vector<MmaRow> codes, b(columns);
    for (Block *owner : blocks)
      for (int row = 0; row < columns / std::ssize(blocks); ++row)
        codes.push_back(
            right.matrix.read(owner->shared, right.type, row, packing));
    for (int row = 0; row < kRows; ++row) {
      const int quarter = row / kQuarterRows;
      if (row % kQuarterRows == 0)
        for (int column = 0; column < columns; ++column)
          b[column] = scale(codes[column], block, right, column, quarter);
      const MmaRow a =
          scale(left.matrix.read(block.shared, left.type, row, packing), block,
                left, row, quarter);
      for (int column = 0; column < columns; ++column) {
        const float sum = accumulates ? std::bit_cast<float>(readCell(
                                            block.tensor, sums, row, column))
                                      : 0;
        writeCell(block.tensor, sums, row, column,
                  std::bit_cast<uint32_t>(a.multiplyAdd(b[column], sum)));
      }
    }
    block.counters.mmas += &block == blocks[0];
  }

  std::vector<Block *> blocks;
  /// An address in tensor memory.
  uint32_t sums;
  Side left, right;
  bool accumulates;
  int scalesPerRow;
  int columns = 0;
  ElementType scaleType = ElementType::E8M0;
  MmaRow::Packing packing = MmaRow::Packing::Dense;
};
} // namespace

static Handler decodeTensorMemoryMma(Decoder &decoder, int group) {
  decoder.require({"block_scale"});
  const std::string_view kind =
      decoder.takeAny({"kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"});
  const int count =
      kind == "kind::mxf8f6f4" ? 1
      : kind == "kind::mxf4nvf4" &&
              !decoder.takeAny({"block16", "scale_vec::4X"}).empty()
          ? 4
          : 2;
  decoder.takeAny({"block32", count == 1 ? "scale_vec::1X" : "scale_vec::2X"});
  if (kind.empty())
    decoder.refuse();
  return [count, group, &sums = decoder.address(0), &left = decoder.value(1),
          &right = decoder.value(2), &descriptor = decoder.value(3),
          &leftScales = decoder.address(4), &rightScales = decoder.address(5),
          &accumulates = decoder.value(6)](Warp &warp) {
    forEachLane(warp.active, [&](int lane) {
      auto getSide = [&](const Operand &matrix, const Operand &scales) {
        return ScaledMma::Side{MatrixDescriptor::forTcgen05(warp[matrix][lane]),
                               uint32_t(warp.getAddress(scales, lane) &
                                        ~tensor_address::kScaleByte.getMask())};
      };
      ScaledMma mma = {
          getGroup(warp, group),        uint32_t(warp.getAddress(sums, lane)),
          getSide(left, leftScales),    getSide(right, rightScales),
          warp.test(accumulates, lane), count};
      mma.readDescriptor(uint32_t(warp[descriptor][lane]));
      enqueue(warp, mma.blocks, mma.sums, mma.columns,
              [mma](Block &block) { mma.run(block); });
    });
  };
}

/// When the mbarrier is awaited, runs the work that was issued before the
/// commit, and then arrives on it.
static Handler decodeCommit(Decoder &decoder, int) {
  decoder.require({"mbarrier::arrive::one", "shared::cluster", "b64"});
  const Operand *ranks =
      decoder.take("multicast::cluster") ? &decoder.value(1) : nullptr;
  return [ranks, &barrier = decoder.address(0)](Warp &warp) {
    forEachLane(warp.active, [&](int lane) {
      const SharedPlace at = warp.block.locate(warp.getAddress(barrier, lane));
      TensorMemory &memory = warp.block.tensor;
      warp.block.cluster.forEachBlock(
          ranks ? warp[*ranks][lane] : 1 << at.block.rank, [&](Block &block) {
            auto complete = [at, issued = memory.numIssued, &memory, &block] {
              for (; memory.numIssued - std::ssize(memory.queue) < issued;
                   memory.queue.pop_front())
                block.cluster.complete(memory.queue.front());
              block.arrive(at.offset, 1, 0);
            };
            block.defer(at.offset, {warp.statement, complete});
          });
    });
  };
}

static Handler decodeLoad(Decoder &decoder) {
  const std::span<const Operand> results = decoder.list(0, 0);
  decoder.require({"sync", "aligned", "32x32b", "b32",
                   "x" + std::to_string(results.size())});
  return [results, &source = decoder.address(1)](Warp &warp) {
    if (!warp.converge())
      return;
    const TensorMemory &memory = warp.block.tensor;
    const auto address = uint32_t(warp.getAddress(source, 0));
    const int firstRow = warp.index % kQuarters * kQuarterRows;
    if (int(tensor_address::kRow.read(address)) != firstRow)
      fail("warp ", warp.index, " may read only the rows from ", firstRow);
    for (int column = 0; column < std::ssize(results); ++column) {
      if (memory.writers[locate(memory, address, 0, column) % kColumns])
        fail("it reads tensor memory while an MMA or a copy may still write "
             "it; a wait is missing");
      for (int lane = 0; lane < kLanes; ++lane)
        warp[results[column]][lane] = readCell(memory, address, lane, column);
    }
  };
}

Handler sim::decodeTcgen05(Decoder &decoder) {
  if (decoder.name != "tcgen05")
    return nullptr;
  decoder.requireFeature(feature::kTcgen05);
  const std::string_view action = decoder.takeNext();
  if (action == "fence::before_thread_sync" ||
      action == "fence::after_thread_sync")
    return [](Warp &) {};
  if (action == "ld")
    return decodeLoad(decoder);
  if (action == "wait::ld") {
    decoder.require({"sync", "aligned"});
    return [](Warp &warp) { warp.converge(); };
  }
  const int group = decoder.take("cta_group::2") ? 2 : 1;
  if (group == 1)
    decoder.require({"cta_group::1"});
  static const std::map<std::string_view, Handler (*)(Decoder &, int)>
      decoders = {{"alloc", decodeAllocate},
                  {"commit", decodeCommit},
                  {"cp", decodeCopy},
                  {"dealloc", decodeDeallocate},
                  {"mma", decodeTensorMemoryMma}};
  if (auto found = decoders.find(action); found != decoders.end())
    return found->second(decoder, group);
  if (action != "relinquish_alloc_permit")
    decoder.refuse();
  decoder.require({"sync", "aligned"});
  return [](Warp &warp) {
    if (warp.converge())
      warp.block.tensor.mayAllocate = false;
  };
}
