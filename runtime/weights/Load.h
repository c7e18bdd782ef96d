//===- Load.h - From any storage to kernel layouts --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHTS_LOAD_H
#define SCALELOOM_RUNTIME_WEIGHTS_LOAD_H

#include "cpu/ScaledMatrix.h"
#include "support/ThreadPool.h"
#include "weights/Tensor.h"

#include <functional>

namespace scaleloom {

/// Holds one row of a tensor at a time. Use one for each thread.
class RowReader {
public:
  /// `tensor` is on the host, and must outlive the reader.
  explicit RowReader(const Tensor &tensor);
  RowReader(const RowReader &) = delete;
  RowReader &operator=(const RowReader &) = delete;

  /// A matrix whose only row is `row`. It is valid until the next read.
  /// Throws if the tensor's file has changed.
  const cpu::ScaledMatrix &read(int64_t row);
  std::span<const double> readValues(int64_t row);

private:
  /// Null unless the tensor is in a file.
  std::shared_ptr<const Storage> buffered;
  const Storage &storage;
  MatrixShape shape;
  Layout rowMajor;
  std::vector<uint8_t> bytes;
  std::vector<double> values;
  cpu::ScaledMatrix matrix;
};

/// Calls `body(reader, row, thread)` for every row. One thread gets each run of
/// 16 rows of a matrix, in order. Pages of the file are given back as it goes.
/// What `body` throws ends the loop, and is thrown again.
void forEachRow(const Tensor &tensor, ThreadPool &pool,
                const std::function<void(RowReader &, int64_t, int)> &body);

/// Both write every byte of the result, and refuse a negative NVFP4 scale,
/// which other hardware reads as positive.
void loadUnpacked(const Tensor &tensor, const cpu::ScaledMatrix &output,
                  ThreadPool &pool);
void loadPanels(const Tensor &tensor, uint8_t *panels, ThreadPool &pool);

/// Throws for the first such scale.
void refuseNegativeScales(const Tensor &tensor, ThreadPool &pool);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_WEIGHTS_LOAD_H
