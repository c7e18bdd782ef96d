//===- Conversions.cpp - Quantize, dequantize and relayout ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/Conversions.h"
#include "cpu/Panel.h"
#include "support/Error.h"

#include <atomic>

using namespace scaleloom;
using namespace scaleloom::cpu;

void cpu::clearScalePadding(const ScaledMatrix &matrix) {
  if (!matrix.format->levels.empty() && !matrix.scaleLayout->isRowMajor())
    std::memset(matrix.scales[0], 0, matrix.getScaleBytes(0));
}

/// Room for one row as floats, then for the codes of its scales.
ScratchSize cpu::getQuantizeScratchSize(const ScaledMatrix &input) {
  return {0, input.columns * int64_t(sizeof(float) + sizeof(uint32_t))};
}

static std::span<const float> readRow(const ScaledMatrix &input, int64_t row,
                                      uint8_t *scratch) {
  if (input.format->element == ElementType::F32)
    return {reinterpret_cast<const float *>(input.getCodes(row)),
            size_t(input.columns)};
  auto *values = reinterpret_cast<float *>(scratch);
  input.widenRow(row, values);
  return {values, size_t(input.columns)};
}

static float findFiniteMax(const ScaledMatrix &input,
                           const Workspace &workspace) {
  std::atomic<float> largest = 0;
  auto scan = [&](int64_t begin, int64_t end, int thread) {
    for (int64_t row = begin; row < end; ++row) {
      float value = workspace.kernels.findFiniteMax(
          readRow(input, row, workspace.getPrivate(thread)));
      float seen = largest.load();
      while (value > seen && !largest.compare_exchange_weak(seen, value)) {
      }
    }
  };
  workspace.forEachRowRange(input.getTotalRows(), input.columns, scan);
  return largest;
}

void cpu::quantize(const ScaledMatrix &input, QuantizeRule rule,
                   const uint8_t *givenGlobal, const ScaledMatrix &output,
                   const Workspace &workspace) {
  const Format &format = *output.format;
  Quantizer quantizer(format, rule, input.format->element);
  float global = 1;
  if (format.levels.size() > 1) {
    if (givenGlobal)
      std::memcpy(&global, givenGlobal, sizeof global);
    else
      global = quantizer.chooseGlobalScale(findFiniteMax(input, workspace));
    for (int64_t row = 0; row < (output.scaleStride ? output.rows : 1); ++row)
      std::memcpy(output.scales[1] + row * output.scaleStride, &global,
                  sizeof global);
  }
  clearScalePadding(output);

  const int64_t size = format.levels[0].getBlockColumns(input.columns);
  // The vector kernel does not handle NaN quotients, which a global scale
  // outside this range can produce.
  const bool isGlobalOrdinary = global >= 0x1p-117F && global <= 0x1p117F;
  const bool useKernel = quantizer.dividesByScale() && isGlobalOrdinary &&
                         size % kQuantizeMultiple == 0;
  auto quantizeRows = [&](int64_t begin, int64_t end, int thread) {
    uint8_t *scratch = workspace.getPrivate(thread);
    auto *scaleCodes = reinterpret_cast<uint32_t *>(scratch) + input.columns;
    for (int64_t row = begin; row < end; ++row) {
      std::span<const float> values = readRow(input, row, scratch);
      uint8_t *codes = output.getCodes(row);
      ScaleRow scales = output.getScales(0, row);
      if (useKernel)
        workspace.kernels.quantizeRow(
            {&quantizer, &format, values, size, global, codes, scaleCodes});
      else
        for (int64_t block = 0; block < scales.size(); ++block)
          scaleCodes[block] = quantizer.quantizeBlock(
              values.subspan(block * size, size), global, codes + block * size);
      scales.setCodes(scaleCodes);
    }
  };
  workspace.forEachRowRange(input.getTotalRows(), input.columns, quantizeRows);
}

void cpu::dequantize(const ScaledMatrix &input, const ScaledMatrix &output,
                     const Workspace &workspace) {
  const ElementType type = output.format->element;
  const int bytes = getStorageBytes(type);
  auto decodeRows = [&](int64_t begin, int64_t end, int) {
    std::array<double, 256> values;
    for (int64_t row = begin; row < end; ++row) {
      uint8_t *codes = output.getCodes(row);
      for (int64_t k = 0; k < input.columns; k += std::ssize(values)) {
        int64_t count = std::min(std::ssize(values), input.columns - k);
        input.decodeRow(row, k, std::span(values).first(count));
        for (int64_t index = 0; index < count; ++index)
          storeCode(codes, k + index, bytes,
                    type == ElementType::F32
                        ? std::bit_cast<uint32_t>(float(values[index]))
                        : encode(type, values[index]));
      }
    }
  };
  workspace.forEachRowRange(input.getTotalRows(), input.columns, decodeRows);
}

void cpu::relayoutScales(const ScaledMatrix &input, const ScaledMatrix &output,
                         const Workspace &workspace) {
  clearScalePadding(output);
  const ScaleLevel &level = input.format->levels[0];
  const int64_t blockRows =
      level.rows == ScaleLevel::kAll ? input.rows : level.rows;
  auto copyRows = [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      if (row % input.rows % blockRows != 0)
        continue;
      ScaleRow from = input.getScales(0, row), to = output.getScales(0, row);
      for (int64_t block = 0; block < from.size(); ++block)
        to.setCode(block, from.getCode(block));
    }
  };
  workspace.forEachRowRange(input.getTotalRows(),
                            level.getScaleColumns(input.columns), copyRows);
}

static double getIndex(const ScaledMatrix &indices, int64_t at) {
  const ElementType type = indices.format->element;
  return decode(type, loadCode(indices.codes, at, getStorageBytes(type)));
}

void cpu::checkIndices(const ScaledMatrix &indices, int64_t rows,
                       std::string_view indexName) {
  for (int64_t at = 0; at < indices.getTotalRows() * indices.columns; ++at)
    if (double index = getIndex(indices, at);
        index < 0 || index >= double(rows))
      fail("the ", indexName, " ", int64_t(std::min(index, 0x1p62)),
           " is outside the ", indexName == "token" ? "vocabulary" : "table",
           ", which runs from 0 to ", rows - 1);
}

void cpu::gatherRows(const ScaledMatrix &table, bool inPanels,
                     const ScaledMatrix &indices, std::string_view indexName,
                     const ScaledMatrix &output, const Workspace &workspace) {
  checkIndices(indices, table.rows, indexName);
  clearScalePadding(output);
  const PanelLayout layout(*table.format, table.rows, table.columns);
  workspace.forEachRowRange(
      output.getTotalRows(), table.columns,
      [&](int64_t begin, int64_t end, int) {
        for (int64_t row = begin; row < end; ++row) {
          if (inPanels)
            unpackRow(*table.format, layout, table.codes,
                      int64_t(getIndex(indices, row)), output, row);
          else
            table.copyRow(int64_t(getIndex(indices, row)), output, row);
        }
      });
}
