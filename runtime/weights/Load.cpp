//===- Load.cpp - From any storage to the layouts that kernels read -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weights/Load.h"
#include "cpu/Conversions.h"
#include "cpu/Panel.h"
#include "support/Error.h"
#include "weights/PackedStorage.h"

#include <deque>

using namespace scaleloom;
using cpu::kPanelRows;

/// About this much of a file is resident at a time.
static constexpr int64_t kBytesPerBatch = 8 << 20;

static std::shared_ptr<const Storage> addBuffers(const Storage &storage) {
  std::vector<Bytes> parts = storage.getParts();
  if (std::ranges::none_of(parts, &Bytes::needsBuffer))
    return nullptr;
  for (Bytes &part : parts)
    part = part.withBuffer();
  return storage.withParts(parts);
}

RowReader::RowReader(const Tensor &tensor)
    : buffered(addBuffers(tensor.getStorage())),
      storage(buffered ? *buffered : tensor.getStorage()),
      shape(tensor.getMatrixShape()),
      matrix{&tensor.getFormat(), &rowMajor, 1, 1, shape.columns, nullptr} {
  if (tensor.getDevice())
    fail("a tensor on a device cannot be read; copy it to the host");
  const Format &format = tensor.getFormat();
  std::vector<int64_t> ends = {
      roundUp(shape.columns * getStorageBytes(format.element), 8)};
  for (size_t level = 0; level < format.levels.size(); ++level)
    ends.push_back(ends.back() + roundUp(matrix.getScaleBytes(level), 8));
  bytes.resize(ends.back());
  matrix.codes = bytes.data();
  for (size_t level = 0; level < format.levels.size(); ++level)
    matrix.scales[level] = bytes.data() + ends[level];
}

const cpu::ScaledMatrix &RowReader::read(int64_t row) {
  storage.readRow(shape, row, {matrix.codes, matrix.scales});
  return matrix;
}

std::span<const double> RowReader::readValues(int64_t row) {
  values.resize(shape.columns);
  read(row).decodeRow(0, 0, values);
  return values;
}

void scaleloom::forEachRow(
    const Tensor &tensor, ThreadPool &pool,
    const std::function<void(RowReader &, int64_t, int)> &body) {
  const MatrixShape shape = tensor.getMatrixShape();
  if (shape.getTotalRows() * shape.columns == 0)
    return;
  std::deque<RowReader> readers;
  for (int thread = 0; thread < pool.getNumThreads(); ++thread)
    readers.emplace_back(tensor).readValues(0);
  const int64_t perMatrix = divideCeil(shape.rows, kPanelRows),
                runs = shape.batch * perMatrix;
  const int64_t step =
      divideCeil(runs, tensor.getStoredBytes() / kBytesPerBatch + 1);
  std::vector<std::exception_ptr> errors(pool.getNumThreads());
  for (int64_t first = 0; first < runs; first += step) {
    pool.forEach(std::min(step, runs - first), [&](int64_t task, int thread) {
      int64_t matrix = (first + task) / perMatrix,
              begin = (first + task) % perMatrix * kPanelRows;
      try {
        for (int64_t row = begin;
             row < std::min(begin + kPanelRows, shape.rows); ++row)
          body(readers[thread], matrix * shape.rows + row, thread);
      } catch (...) {
        errors[thread] = std::current_exception();
      }
    });
    for (const std::exception_ptr &error : errors)
      if (error)
        std::rethrow_exception(error);
    tensor.evict();
  }
}

namespace {
/// Remembers the first row with a negative NVFP4 block scale.
class SignCheck {
public:
  explicit SignCheck(const Tensor &tensor)
      : tensor(tensor),
        isNeeded(!tensor.getFormat().levels.empty() &&
                 tensor.getFormat().levels[0].type == ElementType::E4M3) {}

  const cpu::ScaledMatrix &inspect(const cpu::ScaledMatrix &scaled,
                                   int64_t row) {
    if (isNeeded && findNegative(scaled) >= 0)
      for (int64_t seen = firstRow;
           row < seen && !firstRow.compare_exchange_weak(seen, row);) {
      }
    // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter)
    return scaled;
  }

  void finish() const {
    if (firstRow != INT64_MAX)
      fail("the block scale at row ", firstRow.load(), ", block ",
           findNegative(RowReader(tensor).read(firstRow)),
           " is negative, and NVFP4's scales are unsigned");
  }

  const Tensor &tensor;
  const bool isNeeded;

private:
  static int64_t findNegative(const cpu::ScaledMatrix &row) {
    std::span scales(row.scales[0], size_t(row.getScaleBytes(0)));
    auto found = std::ranges::find_if(
        scales, [](uint8_t code) { return code > 0x80 && code < 0xFF; });
    return found == scales.end() ? -1 : found - scales.begin();
  }

  std::atomic<int64_t> firstRow = INT64_MAX;
};
} // namespace

void scaleloom::refuseNegativeScales(const Tensor &tensor, ThreadPool &pool) {
  SignCheck signs(tensor);
  if (signs.isNeeded)
    forEachRow(tensor, pool, [&](RowReader &reader, int64_t row, int) {
      signs.inspect(reader.read(row), row);
    });
  signs.finish();
}

void scaleloom::loadUnpacked(const Tensor &tensor,
                             const cpu::ScaledMatrix &output,
                             ThreadPool &pool) {
  cpu::clearScalePadding(output);
  SignCheck signs(tensor);
  forEachRow(tensor, pool, [&](RowReader &reader, int64_t row, int) {
    signs.inspect(reader.read(row), row).copyRow(0, output, row);
  });
  signs.finish();
}

void scaleloom::loadPanels(const Tensor &tensor, uint8_t *panels,
                           ThreadPool &pool) {
  if (const auto *packed = tensor.getStorageAs<PanelStorage>()) {
    packed->getBytes().copyInto(panels);
    return;
  }
  const MatrixShape shape = tensor.getMatrixShape();
  const PanelLayout layout(tensor.getFormat(), shape.rows, shape.columns);
  SignCheck signs(tensor);
  forEachRow(tensor, pool, [&](RowReader &reader, int64_t row, int) {
    int lane = int(row % shape.rows % kPanelRows);
    uint8_t *panel = panels + row / shape.rows * layout.getBytes() +
                     row % shape.rows / kPanelRows * layout.getPanelBytes();
    if (lane == 0)
      std::fill_n(panel, layout.getPanelBytes(), 0);
    cpu::packRow(signs.inspect(reader.read(row), row), layout, 0, lane, panel);
  });
  signs.finish();
}
