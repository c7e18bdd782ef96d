//===- Run.cpp - Running a dot, or tiles of it ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/microkernel/MicroKernel.h"
#include "cpu/microkernel/PostOps.h"
#include "support/Error.h"
#include "support/FloatEnvironment.h"

#include <memory>

using namespace scaleloom;
using cpu::Block;
using cpu::kPanelRows;

static std::span<const SlDotOffsets> getBatch(const SlDotCall &call) {
  static constexpr SlDotOffsets alone = {0, 0};
  return call.batch ? std::span(call.batch, call.batchSize)
                    : std::span(&alone, 1);
}

/// The caller's scratch, or else new memory that `owner` holds.
static uint8_t *provide(uint8_t *scratch, int64_t bytes,
                        std::unique_ptr<uint8_t[]> &owner) {
  if (!scratch)
    owner = std::make_unique_for_overwrite<uint8_t[]>(bytes);
  return scratch ? scratch : owner.get();
}

void MicroKernel::check(const SlDotCall &call) const {
  checkExtent("M", call.m, 0);
  if (call.m == 0)
    return;
  checkPacked("a", call.a);
  checkPacked("b", call.b);
  if (!call.c || reinterpret_cast<uintptr_t>(call.c) % getStorageBytes(c) != 0)
    fail("'c' is null, or is not aligned for its type");
  if (call.rowStride != 0 && (call.rowStride < n || call.rowStride >> 40))
    fail("the row stride of C must be 0, or from N = ", n, " to 2^40, not ",
         call.rowStride);

  if (call.batch ? call.batchSize == 0 : call.batchSize > 1)
    fail(call.batch ? "the batch is empty" : "'batch' is null");
  for (const SlDotOffsets &offsets : getBatch(call))
    if (offsets.a % 8 != 0 || offsets.b % 8 != 0)
      fail("the offsets ", offsets.a, " and ", offsets.b,
           " are not both multiples of 8 bytes");
  if (c == ElementType::I32 &&
      !sumFitsInt32(a, b, k * std::ssize(getBatch(call))))
    fail("a sum of ", call.batchSize, " x ", k,
         " products can overflow an i32 result");

  if (call.numPostOps > 0 && !call.postOps)
    fail("'postOps' is null");
  if (call.numPostOps > 0 && c == ElementType::I32)
    fail("post-ops give floats, which an i32 result cannot hold");
  for (size_t index = 0; index < call.numPostOps; ++index) {
    const SlPostOp &op = call.postOps[index];
    if (unsigned(op.kind) > SL_POST_GELU_TANH)
      fail("post-op ", index, " is of an unknown kind");
    if (op.kind == SL_POST_BIAS && !op.data && !storesBias)
      fail("post-op ", index, " has no bias, and the dot stores none");
    if (op.kind != SL_POST_BIAS && takesOperand(op.kind) && !op.data)
      fail("post-op ", index, " has no data");
  }
}

template <typename Sum> static void accumulate(const Block &term, float *sums) {
  for (int64_t at = 0; at < term.rows * term.getStride(); ++at)
    sums[at] = std::bit_cast<float>(std::bit_cast<Sum>(sums[at]) +
                                    std::bit_cast<Sum>(term.sums[at]));
}

void MicroKernel::runBlock(const SlDotCall &call, Tile tile,
                           uint8_t *scratch) const {
  const int64_t padding =
      int64_t(-reinterpret_cast<uintptr_t>(scratch) % PanelLayout::kAlignment);
  auto *const sums = reinterpret_cast<float *>(scratch + padding);
  const auto *weights = static_cast<const uint8_t *>(call.b);
  Block block = {.firstRow = tile.m,
                 .rows = tile.rows,
                 .firstPanel = tile.n / kPanelRows,
                 .panels = divideCeil(tile.columns, kPanelRows),
                 .isLast = roundUp(tile.n + tile.columns, kPanelRows) >= n,
                 .weights = nullptr,
                 .sums = sums};
  for (const SlDotOffsets &offsets : getBatch(call)) {
    block.weights = weights + offsets.b;
    blocks.multiply(
        viewA(call.m, static_cast<const uint8_t *>(call.a) + offsets.a), block);
    if (block.sums != sums)
      (c == ElementType::I32 ? accumulate<int32_t> : accumulate<float>)(block,
                                                                        sums);
    constexpr size_t sumsPerBlock = Block::kSumsBytes / sizeof(float);
    block.sums = sums + sumsPerBlock;
  }

  std::array<float, kTileSteps.columns> storedBias;
  const PanelLayout &layout = blocks.getLayout();
  for (int64_t panel = 0; storesBias && panel < block.panels; ++panel)
    std::memcpy(&storedBias[panel * kPanelRows],
                weights + getBatch(call)[0].b +
                    (block.firstPanel + panel) * layout.getPanelBytes() +
                    layout.getBiasStart(),
                kPanelRows * sizeof(float));

  for (int64_t row = tile.m; row < tile.m + tile.rows; ++row) {
    const std::span values(sums + (row - tile.m) * block.getStride(),
                           size_t(tile.columns));
    for (const SlPostOp &op : std::span(call.postOps, call.numPostOps)) {
      if (op.kind == SL_POST_BIAS)
        applyPostOp(op.kind, op.data ? op.data + tile.n : storedBias.data(), 1,
                    values);
      else
        applyPostOp(op.kind,
                    takesOperand(op.kind) ? op.data + row * op.rowStride +
                                                tile.n * op.columnStride
                                          : nullptr,
                    op.columnStride, values);
    }
    storeResults(values, c,
                 static_cast<uint8_t *>(call.c) +
                     (row * (call.rowStride ? call.rowStride : n) + tile.n) *
                         getStorageBytes(c));
  }
}

void MicroKernel::run(const SlDotCall &call, ThreadPool &pool,
                      uint8_t *scratch) const {
  check(call);
  if (call.m == 0)
    return;
  std::unique_ptr<uint8_t[]> owner;
  scratch = provide(scratch, pool.getNumThreads() * kScratchBytes, owner);
  const FloatEnvironment environment;
  const cpu::BlockShape shape(call.m, divideCeil(n, kPanelRows), k,
                              pool.getNumThreads());
  const int64_t columns = shape.panels * kPanelRows,
                across = divideCeil(n, columns);
  pool.forEachInRuns(
      divideCeil(call.m, shape.rows) * across, [&](int64_t task, int thread) {
        const int64_t row = task / across * shape.rows,
                      column = task % across * columns;
        runBlock(call,
                 {row, column, std::min(shape.rows, call.m - row),
                  std::min(columns, n - column)},
                 scratch + thread * kScratchBytes);
      });
}

void MicroKernel::runTile(const SlDotCall &call, Tile tile,
                          uint8_t *scratch) const {
  check(call);
  if (tile.m < 0 || tile.m >= call.m || tile.n < 0 || tile.n >= n)
    fail("the tile at (", tile.m, ", ", tile.n, ") is outside a result of ",
         call.m, " x ", n);
  if (tile.n % kTileSteps.n != 0)
    fail("a tile starts at a multiple of ", kTileSteps.n, " columns, not at ",
         tile.n);
  if (tile.rows < 0 || tile.columns < 0)
    fail("a tile cannot be ", tile.rows, " x ", tile.columns);
  std::unique_ptr<uint8_t[]> owner;
  scratch = provide(scratch, kScratchBytes, owner);
  const FloatEnvironment environment;
  const int64_t endRow = tile.m + std::min(tile.rows, call.m - tile.m),
                endColumn = tile.n + std::min(tile.columns, n - tile.n);
  for (int64_t row = tile.m; row < endRow; row += kTileSteps.rows)
    for (int64_t column = tile.n; column < endColumn;
         column += kTileSteps.columns)
      runBlock(call,
               {row, column, std::min(kTileSteps.rows, endRow - row),
                std::min(kTileSteps.columns, endColumn - column)},
               scratch);
}
