//===- Views.cpp - Tensors made of other tensors' rows --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weights/Views.h"
#include "support/Error.h"
#include "weights/Load.h"

#include <bit>
#include <mutex>
#include <numeric>
#include <regex>

using namespace scaleloom;

std::optional<RowSlice> RowSlice::consume(std::string_view &name) {
  static const std::regex syntax(R"(\[(\d{1,10}):(\d{1,10})%(\d{1,10})\])");
  const size_t open = name.rfind('[');
  std::cmatch match;
  if (open == std::string_view::npos ||
      !std::regex_match(name.data() + open, name.data() + name.size(), match,
                        syntax))
    return std::nullopt;
  name = name.substr(0, open);
  return RowSlice{std::stoll(match[1]), std::stoll(match[2]),
                  std::stoll(match[3])};
}

std::string RowSlice::toString() const {
  return "[" + std::to_string(start) + ":" + std::to_string(stop) + "%" +
         std::to_string(period) + "]";
}

namespace {
/// The base of the views. Its sources all have one shape, and its parts are
/// theirs.
class ViewStorage : public Storage {
public:
  ViewStorage(std::vector<Tensor> sources, Format format, std::string settings)
      : sources(std::move(sources)), format(std::move(format)),
        settings(std::move(settings)) {}

  const Format &getFormat() const override { return format; }
  std::string getLayoutName() const override {
    return sources[0].getStorage().getLayoutName();
  }
  std::string getSettings() const override {
    return settings + formatShape(sources[0].getShape()) +
           sources[0].getStorage().getSettings();
  }
  std::vector<Bytes> getParts() const override {
    std::vector<Bytes> parts;
    for (const Tensor &source : sources)
      std::ranges::move(source.getStorage().getParts(),
                        std::back_inserter(parts));
    return parts;
  }
  std::vector<int64_t> getPartSizes(MatrixShape) const override {
    std::vector<int64_t> sizes;
    for (const Bytes &part : getParts())
      sizes.push_back(part.size());
    return sizes;
  }

protected:
  void setParts(std::span<const Bytes> parts) {
    // A reader reads one source at a time, so the sources can share buffers.
    std::vector<Bytes> buffers;
    for (Tensor &source : sources) {
      const size_t count = source.getStorage().getParts().size();
      std::vector<Bytes> own(parts.begin(), parts.begin() + ptrdiff_t(count));
      for (size_t index = 0; index < count; ++index)
        if (index < buffers.size())
          own[index].shareBufferOf(buffers[index]);
        else
          buffers.push_back(own[index]);
      source = Tensor({source.getShape().begin(), source.getShape().end()},
                      source.getStorage().withParts(own));
      parts = parts.subspan(count);
    }
  }

  std::vector<Tensor> sources;
  Format format;
  std::string settings;
};

/// Concatenates its sources' rows, and keeps those within a slice.
class RowsStorage final : public ViewStorage {
public:
  RowsStorage(std::vector<Tensor> sources, Format format,
              RowSlice slice = {0, 1, 1})
      : ViewStorage(std::move(sources), std::move(format), slice.toString()),
        slice(slice), stored(this->sources[0].getMatrixShape()) {}

  std::shared_ptr<const Storage>
  withParts(std::span<const Bytes> parts) const override {
    auto copy = std::make_shared<RowsStorage>(*this);
    copy->setParts(parts);
    return copy;
  }
  void readRow(MatrixShape shape, int64_t row,
               const RowBytes &out) const override {
    readColumns(shape, row, 0, shape.columns, out);
  }
  void readColumns(MatrixShape, int64_t row, int64_t begin, int64_t end,
                   const RowBytes &out) const override {
    const int64_t width = slice.stop - slice.start,
                  each = stored.getTotalRows();
    row = row / width * slice.period + slice.start + row % width;
    sources[row / each].getStorage().readColumns(stored, row % each, begin, end,
                                                 out);
  }

private:
  RowSlice slice;
  MatrixShape stored;
};

/// One rank's rows or columns.
class ShareStorage final : public ViewStorage {
public:
  ShareStorage(const Tensor &source, Axis axis, const Share &share,
               int64_t rank)
      : ViewStorage({source}, share.cut(source.getFormat(), axis),
                    share.toString(axis) + std::to_string(rank)),
        axis(axis), stored(source.getMatrixShape()) {
    int64_t start = 0;
    for (auto [part, size] : share.sections) {
      const int64_t begin = std::min(rank / share.replicas * part, size);
      runs.push_back({start + begin, std::min(part, size - begin), part});
      start += size;
    }
  }

  std::shared_ptr<const Storage>
  withParts(std::span<const Bytes> parts) const override {
    auto copy = std::make_shared<ShareStorage>(*this);
    copy->setParts(parts);
    return copy;
  }
  void readRow(MatrixShape shape, int64_t row,
               const RowBytes &out) const override {
    if (axis == Axis::Column)
      return cutRow(row, out);
    const Run *run = runs.data();
    int64_t within = row % shape.rows;
    for (; within >= run->padded; ++run)
      within -= run->padded;
    sources[0].getStorage().readRow(stored,
                                    row / shape.rows * stored.rows +
                                        run->begin +
                                        std::min(within, run->count - 1),
                                    out);
  }

  bool isPadded() const {
    return std::ranges::any_of(
        runs, [](const Run &run) { return run.count < run.padded; });
  }

private:
  struct Run {
    int64_t begin, count, padded;
  };

  void cutRow(int64_t row, const RowBytes &out) const {
    // The codes are a level with a block for each element.
    std::vector<ScaleLevel> levels = {{format.element, 1, 1}};
    levels.insert(levels.end(), format.levels.begin(), format.levels.end());
    std::vector<int64_t> starts = {0};
    for (const ScaleLevel &level : levels)
      starts.push_back(starts.back() +
                       roundUp(level.getScaleColumns(stored.columns) *
                                   getStorageBytes(level.type),
                               8));
    std::vector<uint8_t> bytes(starts.back());
    RowBytes whole = {bytes.data()};
    for (size_t index = 1; index < levels.size(); ++index)
      whole.scales[index - 1] = &bytes[starts[index]];
    sources[0].getStorage().readColumns(stored, row, runs.front().begin,
                                        runs.back().begin + runs.back().count,
                                        whole);
    cutLevel(levels[0], whole.codes, format.zero, out.codes);
    for (size_t index = 0; index < format.levels.size(); ++index)
      cutLevel(format.levels[index], whole.scales[index],
               format.levels[index].type == ElementType::E8M0 ? 1 : 0,
               out.scales[index]);
  }

  void cutLevel(const ScaleLevel &level, const uint8_t *from, double padding,
                uint8_t *to) const {
    const int bytes = getStorageBytes(level.type);
    if (!level.variesAlongK()) {
      std::copy_n(from, bytes, to);
      return;
    }
    for (auto [begin, count, padded] : runs) {
      std::copy_n(from + begin / level.columns * bytes,
                  count / level.columns * bytes, to);
      const uint64_t code = count < padded ? encode(level.type, padding) : 0;
      for (int64_t at = count / level.columns; at < padded / level.columns;
           ++at)
        storeCode(to, at, bytes, code);
      to += padded / level.columns * bytes;
    }
  }

  Axis axis;
  MatrixShape stored;
  std::vector<Run> runs;
};

class TransposedStorage final : public ViewStorage {
public:
  explicit TransposedStorage(const Tensor &source)
      : ViewStorage({source},
                    source.getFormat().isQuantized() ? Format{ElementType::F32}
                                                     : source.getFormat(),
                    "transposed") {}

  std::shared_ptr<const Storage>
  withParts(std::span<const Bytes> parts) const override {
    auto copy = std::make_shared<TransposedStorage>(sources[0]);
    copy->setParts(parts);
    return copy;
  }
  void readRow(MatrixShape shape, int64_t row,
               const RowBytes &out) const override {
    const std::scoped_lock lock(mutex);
    if (held != row / shape.rows) {
      held = -1;
      transpose(shape, row / shape.rows);
      held = row / shape.rows;
    }
    const int64_t size = shape.columns * getStorageBytes(format.element);
    std::copy_n(&matrix[row % shape.rows * size], size, out.codes);
  }

private:
  void transpose(MatrixShape shape, int64_t index) const {
    const int size = getStorageBytes(format.element);
    matrix.resize(shape.rows * shape.columns * size);
    RowReader reader(sources[0]);
    for (int64_t column = 0; column < shape.columns; ++column) {
      const int64_t stored = index * shape.columns + column;
      auto scatter = [&](auto getCode) {
        for (int64_t row = 0; row < shape.rows; ++row)
          storeCode(matrix.data(), row * shape.columns + column, size,
                    getCode(row));
      };
      if (sources[0].getFormat().isQuantized())
        scatter([values = reader.readValues(stored)](int64_t row) {
          return std::bit_cast<uint32_t>(float(values[row]));
        });
      else
        scatter([size, codes = reader.read(stored).codes](int64_t row) {
          return loadCode(codes, row, size);
        });
    }
  }

  /// The matrix that was last read from.
  mutable std::mutex mutex;
  mutable int64_t held = -1;
  mutable std::vector<uint8_t> matrix;
};
} // namespace

static std::vector<int64_t> getShapeOfMatrices(const Tensor &tensor) {
  if (tensor.getShape().size() < 2 || std::ranges::count(tensor.getShape(), 0))
    fail("the shape ", formatShape(tensor.getShape()), " has no matrix");
  return {tensor.getShape().begin(), tensor.getShape().end()};
}

Tensor scaleloom::stackTensors(std::span<const Tensor> tensors) {
  std::vector<int64_t> shape = {std::ssize(tensors)};
  std::ranges::copy(tensors[0].getShape(), std::back_inserter(shape));
  Format format = tensors[0].getFormat();
  for (ScaleLevel &level : format.levels)
    if (level.isGlobal())
      level.rows = tensors[0].getMatrixShape().rows;
  return {std::move(shape),
          std::make_shared<RowsStorage>(
              std::vector(tensors.begin(), tensors.end()), format)};
}

/// Gives each row a copy of those scales whose blocks a cut at a multiple of
/// `step` may split.
static Format spreadCutScales(Format format, int64_t step) {
  for (ScaleLevel &level : format.levels)
    if (!level.isGlobal() &&
        (level.rows == ScaleLevel::kAll || step % level.rows != 0))
      level.rows = 1;
  return format;
}

Tensor scaleloom::sliceRows(const Tensor &tensor, RowSlice slice) {
  std::vector<int64_t> shape = getShapeOfMatrices(tensor);
  int64_t &rows = shape[shape.size() - 2];
  const auto [start, stop, period] = slice;
  if (start >= stop || stop > period || rows % period != 0)
    fail(slice.toString(), " is no slice of ", rows, " rows");
  const int64_t step =
      period == rows ? start : std::gcd(std::gcd(start, stop), period);
  Format format = spreadCutScales(tensor.getFormat(), step);
  // A scale for the whole matrix becomes one for the whole slice.
  for (size_t index = 0; index < format.levels.size(); ++index)
    if (tensor.getFormat().levels[index].rows == rows)
      format.levels[index].rows = rows / period * (stop - start);
  rows = rows / period * (stop - start);
  return {shape,
          std::make_shared<RowsStorage>(std::vector{tensor}, format, slice)};
}

Tensor scaleloom::takeShare(const Tensor &tensor, Axis axis, const Share &share,
                            int64_t rank) {
  std::vector<int64_t> shape = getShapeOfMatrices(tensor);
  int64_t &size = shape.end()[axis == Axis::Row ? -2 : -1];
  if (size != share.getWholeSize())
    fail(share.toString(axis), " is no share of the shape ",
         formatShape(shape));
  if (std::optional<std::string> fault =
          share.findFault(tensor.getFormat(), axis))
    fail(*fault);
  size = share.getSize();
  auto storage = std::make_shared<ShareStorage>(tensor, axis, share, rank);
  if (axis == Axis::Column && storage->isPadded() &&
      !canPadColumns(tensor.getFormat()))
    fail(tensor.getFormat().toString(), " has no zero to pad a share with");
  return {shape, storage};
}

Tensor scaleloom::joinMatrices(const Tensor &tensor) {
  const int64_t columns = getShapeOfMatrices(tensor).back();
  const MatrixShape shape = tensor.getMatrixShape();
  return {{shape.getTotalRows(), columns},
          std::make_shared<RowsStorage>(
              std::vector{tensor},
              spreadCutScales(tensor.getFormat(), shape.rows))};
}

Tensor scaleloom::transposeMatrices(const Tensor &tensor) {
  std::vector<int64_t> shape = getShapeOfMatrices(tensor);
  std::swap(shape.back(), shape[shape.size() - 2]);
  return {shape, std::make_shared<TransposedStorage>(tensor)};
}
