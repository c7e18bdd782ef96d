//===- Pack.cpp - Packing the operands of a dot ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/Conversions.h"
#include "cpu/RecordReader.h"
#include "cpu/microkernel/MicroKernel.h"
#include "support/Error.h"
#include "support/FloatEnvironment.h"

using namespace scaleloom;

namespace {
/// A caller's matrix, checked against the format that it will be packed in.
class Source {
public:
  Source(const char *name, const SlMatrix &given, const Format &format,
         int64_t rows, int64_t columns);
  Source(const Source &) = delete;
  Source &operator=(const Source &) = delete;

  bool holdsCodes() const { return matrix.format == &format; }
  /// Writes the codes and scales of every row.
  void writeTo(const cpu::ScaledMatrix &output,
               const cpu::KernelSet &kernels) const;

  const Format &format;
  Format plain = {ElementType::F32};
  Layout layout;
  cpu::ScaledMatrix matrix;
};

/// Owns a temporary row-major matrix in which each row has its own scales.
struct Rows {
  Rows(const Format &format, int64_t rows, int64_t columns)
      : matrix{&format, &rowMajor, 1, rows, columns, nullptr} {
    std::vector<int64_t> ends = {
        roundUp(columns * getStorageBytes(format.element), 4)};
    for (const ScaleLevel &level : format.levels)
      ends.push_back(ends.back() + roundUp(level.getScaleColumns(columns) *
                                               getStorageBytes(level.type),
                                           4));
    bytes.resize(std::max<int64_t>(rows, 1) * ends.back());
    matrix.codes = bytes.data();
    matrix.codeStride = matrix.scaleStride = ends.back();
    for (size_t level = 0; level < format.levels.size(); ++level)
      matrix.scales[level] = bytes.data() + ends[level];
  }

  Layout rowMajor;
  std::vector<uint8_t> bytes;
  cpu::ScaledMatrix matrix;
};
} // namespace

static uint8_t *toBytes(const void *data) {
  return static_cast<uint8_t *>(const_cast<void *>(data));
}

Source::Source(const char *name, const SlMatrix &given, const Format &format,
               int64_t rows, int64_t columns)
    : format(format),
      matrix{&format, &layout, 1, rows, columns, toBytes(given.data)} {
  const bool isValues =
      given.type == SL_F32 || given.type == SL_BF16 || given.type == SL_F16;
  if (!isValues && int(given.type) != int(format.element))
    fail(name, " must hold ", getName(format.element),
         " codes, or f32, bf16 or f16 values");
  const auto type = ElementType(given.type);
  if (!given.data ||
      reinterpret_cast<uintptr_t>(given.data) % getStorageBytes(type) != 0)
    fail("the data of ", name, " is null, or is not aligned for its type");
  if (given.rowStride != 0 &&
      (given.rowStride < columns || given.rowStride >> 40))
    fail("the row stride of ", name, " must be 0, or from K = ", columns,
         " to 2^40, not ", given.rowStride);
  matrix.codeStride = given.rowStride * getStorageBytes(type);
  for (size_t level = 0; level < format.levels.size(); ++level)
    matrix.scales[level] = toBytes(given.scales[level]);

  if (type != format.element) {
    if (auto fault = format.isQuantized()
                         ? findQuantizeFault(format, getUsualRule(format))
                         : std::nullopt)
      fail(name, " cannot be quantized to ", format.toString(), ": ", *fault);
    plain.element = type;
    matrix.format = &plain;
    return;
  }
  for (size_t level = 0; level < format.levels.size(); ++level)
    if (!given.scales[level])
      fail(name, " lacks scales[", level, "], which ", format.toString(),
           " has");
  if (given.scaleLayout) {
    std::string error;
    std::optional<Layout> parsed = Layout::parse(given.scaleLayout, error);
    if (!parsed)
      fail("the scale layout of ", name, " is invalid: ", error);
    layout = *parsed;
  }
}

void Source::writeTo(const cpu::ScaledMatrix &output,
                     const cpu::KernelSet &kernels) const {
  if (holdsCodes()) {
    for (int64_t row = 0; row < matrix.rows; ++row)
      matrix.copyRow(row, output, row);
    return;
  }
  ThreadPool callerAlone(1);
  const cpu::ScratchSize size = cpu::getQuantizeScratchSize(matrix);
  const auto scratch =
      std::make_unique_for_overwrite<uint8_t[]>(size.getTotal(1));
  const cpu::Workspace workspace = {callerAlone, kernels, size, scratch.get()};
  if (format.isQuantized())
    cpu::quantize(matrix, getUsualRule(format), matrix.scales[1], output,
                  workspace);
  else
    cpu::dequantize(matrix, output, workspace);
}

void MicroKernel::packA(int64_t m, const SlMatrix &given,
                        uint8_t *packed) const {
  checkExtent("M", m, 0);
  if (m == 0)
    return;
  const Source source("A", given, a, m, k);
  checkPacked("packed", packed);
  const FloatEnvironment environment;
  const cpu::StagedMatrix rows = viewA(m, packed);
  std::fill_n(packed, m * strideOfA, 0);
  source.writeTo(rows.source, kernels);
  for (int64_t row = 0; row < m; ++row)
    cpu::stageRow(blocks.getRecipe(), rows.source, row, rows.getRow(row));
}

void MicroKernel::clearB(uint8_t *packed) const {
  checkPacked("packed", packed);
  std::fill_n(
      packed,
      divideCeil(n, cpu::kPanelRows) * blocks.getLayout().getPanelBytes(), 0);
}

void MicroKernel::packRowOfB(const cpu::ScaledMatrix &source, int64_t sourceRow,
                             int64_t row, float bias, uint8_t *packed) const {
  const PanelLayout &layout = blocks.getLayout();
  uint8_t *panel = packed + row / cpu::kPanelRows * layout.getPanelBytes();
  const int lane = int(row % cpu::kPanelRows);
  cpu::packRow(source, layout, sourceRow, lane, panel);
  if (storesBias)
    storeCode(panel + layout.getBiasStart(), lane, sizeof bias,
              std::bit_cast<uint32_t>(bias));
}

void MicroKernel::packB(const SlMatrix &given, const float *bias,
                        uint8_t *packed) const {
  const Source source("B", given, b, n, k);
  if (storesBias != (bias != nullptr))
    fail(storesBias ? "the dot stores a bias, and none is given"
                    : "a bias is given, and the dot stores none; set "
                      "'storesBias', or give it to SL_POST_BIAS");
  const FloatEnvironment environment;
  const Rows converted(b, source.holdsCodes() ? 0 : n, k);
  if (!source.holdsCodes())
    source.writeTo(converted.matrix, kernels);
  clearB(packed);
  for (int64_t row = 0; row < n; ++row)
    packRowOfB(source.holdsCodes() ? source.matrix : converted.matrix, row, row,
               bias ? bias[row] : 0, packed);
}

void MicroKernel::repackB(const RecordLayout &layout,
                          std::span<const uint8_t> source,
                          uint8_t *packed) const {
  const int64_t bytes = getRecordBytes(layout, n, k);
  if (std::ssize(source) != bytes)
    fail("a matrix of ", n, " x ", k, " takes ", bytes,
         " bytes in that layout, not ", source.size());
  const RecordReader reader(b, layout, n, k);
  if (storesBias && !reader.hasBias())
    fail("the dot stores a bias, and the layout has none");
  const FloatEnvironment environment;
  // Some layouts always have a bias field, and hold zeros there for no bias.
  for (int64_t row = 0; !storesBias && reader.hasBias() && row < n; ++row)
    if (reader.readBias(source.data(), row) != 0)
      fail("row ", row, " has a bias, which would be lost; set 'storesBias'");
  const Rows one(b, 1, k);
  clearB(packed);
  for (int64_t row = 0; row < n; ++row) {
    reader.readRow(source.data(), row, {one.matrix.codes, one.matrix.scales});
    packRowOfB(one.matrix, 0, row,
               storesBias ? reader.readBias(source.data(), row) : 0, packed);
  }
}
