//===- Dequantize.cpp - One tensor as float32 -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/Npy.h"
#include "support/Error.h"
#include "support/File.h"
#include "weight_tools/Progress.h"
#include "weight_tools/Tools.h"
#include "weights/Load.h"

#include <cmath>

using namespace scaleloom;

int64_t weights::dequantize(const Weight &weight, const std::string &path,
                            ThreadPool &pool) {
  constexpr size_t valuesPerWrite = 1 << 20;
  const Tensor &tensor = weight.get();
  try {
    refuseNegativeScales(tensor, pool);
  } catch (const Error &error) {
    fail("'", weight.file, "': '", weight.name, "': ", error.what());
  }
  const MatrixShape shape = tensor.getMatrixShape();
  // Each member of a stack has an activation order of its own.
  const int64_t members = std::max<int64_t>(std::ssize(weight.sources), 1);
  const bool hasOrder = !weight.inputOrder.empty();
  if (hasOrder && (std::ssize(weight.inputOrder) != members * shape.columns ||
                   shape.batch % members != 0))
    fail("'", weight.name,
         "' cuts across an activation order (g_idx); dequantize the whole "
         "weight");
  OutputFile file(path);
  file.append(getNpyHeader(ElementType::F32, tensor.getShape()));

  const int64_t rows = shape.columns ? shape.getTotalRows() : 0;
  Progress progress("dequantizing", rows * shape.columns);
  RowReader reader(tensor);
  std::vector<float> values;
  int64_t numNaNs = 0;
  for (int64_t row = 0; row < rows; ++row) {
    const size_t start = values.size();
    values.resize(start + shape.columns);
    const int32_t *order =
        hasOrder ? &weight.inputOrder[row / (rows / members) * shape.columns]
                 : nullptr;
    for (int32_t column = 0; double value : reader.readValues(row)) {
      values[start + (order ? order[column] : column)] = float(value);
      ++column;
      numNaNs += std::isnan(value);
    }
    if (values.size() < valuesPerWrite && row + 1 < rows)
      continue;
    file.append({reinterpret_cast<const uint8_t *>(values.data()),
                 values.size() * sizeof(float)});
    progress.advance(std::ssize(values));
    values.clear();
    tensor.evict();
  }
  file.commit();
  return numNaNs;
}
