//===- WeightBuilder.cpp - Putting one weight together from its parts -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weights/WeightBuilder.h"
#include "support/Error.h"

#include <cmath>
#include <numeric>

using namespace scaleloom;
using enum ElementType;

static constexpr int64_t kAll = ScaleLevel::kAll;

std::string scaleloom::quote(const RawTensor &raw) {
  return "'" + raw.name + "' is " + raw.describe();
}

bool scaleloom::isWideFloat(const RawTensor &raw) {
  return raw.type == F32 || raw.type == F16 || raw.type == BF16;
}

bool scaleloom::isAllZeros(const RawTensor &raw) {
  const Bytes copy = raw.bytes.copyTo(nullptr);
  return std::count(copy.data(), copy.data() + copy.size(), 0) == copy.size();
}

std::vector<double> scaleloom::readNumbers(const RawTensor &raw) {
  const Bytes copy = raw.bytes.copyTo(nullptr);
  std::vector<double> numbers(raw.getNumElements());
  for (int64_t at = 0; at < std::ssize(numbers); ++at)
    numbers[at] = decode(*raw.type,
                         loadCode(copy.data(), at, getStorageBytes(*raw.type)));
  return numbers;
}

RawTensor scaleloom::describeAs(RawTensor raw, ElementType type,
                                std::vector<int64_t> shape) {
  raw.type = type;
  raw.typeName = getSafetensorsName(type);
  raw.shape = std::move(shape);
  return raw;
}

const RawTensor *WeightBuilder::find(const std::string &name) {
  const RawTensor *raw = container.find(name);
  if (raw)
    used.insert(name);
  return raw;
}

const RawTensor &WeightBuilder::require(const std::string &name) {
  const RawTensor *raw = find(name);
  if (!raw)
    fail("its part '", name, "' is missing");
  return *raw;
}

void WeightBuilder::setCodes(const RawTensor &raw, ElementType element,
                             int32_t zero, std::optional<int64_t> columns) {
  if (raw.shape.size() < 2 || raw.getNumElements() == 0)
    fail(quote(raw), ", which is no matrix of codes");
  int64_t perWord = getBitWidth(*raw.type) / getBitWidth(element);
  shape = raw.shape;
  shape.back() = columns.value_or(raw.shape.back() * perWord);
  if (divideCeil(shape.back(), perWord) != raw.shape.back())
    fail(quote(raw), ", which does not hold rows of ", shape.back(), " codes");
  format = {element, {}, zero};
  partNames = {raw.name};
  codes = {raw.bytes, options.nibbleOrder, getStorageBytes(*raw.type),
           /*isWidened=*/raw.type == U8 && getBitWidth(element) == 6};
  weight.evidence.format = quote(raw);
  weight.evidence.shape =
      quote(raw) + (perWord > 1
                        ? ", with " + std::to_string(perWord) + " codes in each"
                        : "");
}

void WeightBuilder::setCodeStream(const RawTensor &raw, int bits,
                                  int32_t zero) {
  const ElementType element = bits <= 4   ? U4
                              : bits == 5 ? U5
                              : bits == 6 ? U6
                                          : U8;
  setCodes(raw, element, zero);
  if (bits == 4 || bits == 8)
    return;
  const int64_t rowBits = raw.shape.back() * getBitWidth(*raw.type);
  if (rowBits % bits != 0)
    fail(quote(raw), ", whose rows are no whole number of codes of ", bits,
         " bits");
  shape.back() = rowBits / bits;
  codes.streamBits = bits;
  weight.evidence.shape =
      quote(raw) + ", with codes of " + std::to_string(bits) + " bits";
}

std::vector<int64_t> WeightBuilder::getGridShape(int64_t rows,
                                                 int64_t columns) const {
  std::vector<int64_t> grid(shape.begin(), shape.end() - 2);
  grid.insert(grid.end(), {rows, columns});
  return grid;
}

void WeightBuilder::addLevel(const RawTensor &raw, ScaleLevel level,
                             PlanarStorage::Scales stored) {
  format.levels.push_back(level);
  partNames.push_back(raw.name);
  scales.push_back(std::move(stored));
  if (weight.evidence.format.find("'" + raw.name + "'") == std::string::npos)
    weight.evidence.format += "; " + quote(raw);
}

void WeightBuilder::addBlockScales(const RawTensor &raw, ElementType type,
                                   int64_t block,
                                   std::optional<bool> isSwizzled) {
  if (getColumns() % block != 0)
    fail("K = ", getColumns(), " is not a whole number of blocks of ", block);
  const Layout swizzled = Layout::getSwizzled128x4();
  const int64_t rows = getRows(), columns = getColumns() / block;
  const int64_t paddedRows = roundUp(rows, 128),
                paddedColumns = roundUp(columns, 4);
  const int64_t batch = MatrixShape(shape, 0).batch;

  // The count of elements is often the same in both layouts, and says nothing.
  std::optional<Layout> layout;
  std::string &why = weight.evidence.layout;
  if (options.scaleLayout) {
    layout = options.scaleLayout;
    why = "--scale-layout";
  } else if (isSwizzled) {
    layout = *isSwizzled ? swizzled : Layout();
    why = "the file's is_swizzled_scales";
  } else if (raw.shape == getGridShape(rows, columns)) {
    layout = Layout();
    why = rows == paddedRows && columns == paddedColumns
              ? std::string(kAssumed) + ": swizzled scales would have the same "
                                        "shape, and need --scale-layout"
              : quote(raw) + ", with no padding";
  } else if (raw.shape == getGridShape(paddedRows, paddedColumns) ||
             raw.shape == getGridShape(paddedRows / 4, paddedColumns * 4)) {
    layout = swizzled;
    why = quote(raw) + kWholeTiles;
  } else if (raw.shape.size() == 1 &&
             raw.shape[0] == batch * paddedRows * paddedColumns) {
    if (rows == paddedRows && columns == paddedColumns)
      fail(quote(raw),
           ", which fits either layout; state it with --scale-layout");
    layout = swizzled;
    why = quote(raw) + kWholeTiles;
  }

  // Row-major scales may have been padded for a kernel.
  if (layout && layout->isRowMajor() && raw.shape.size() == shape.size() &&
      raw.shape != getGridShape(rows, columns)) {
    int64_t storedRows = raw.shape.end()[-2], storedColumns = raw.shape.back();
    std::string error;
    layout = storedRows < rows || storedColumns < columns
                 ? std::nullopt
                 : Layout::get(
                       std::array<Digit, 4>{{{Axis::Row, storedRows},
                                             {Axis::Column, storedColumns},
                                             {Axis::Row, 1, storedRows},
                                             {Axis::Column, 1, storedColumns}}},
                       error);
  }
  if (layout && !layout->isRowMajor() && layout != swizzled &&
      layout == options.scaleLayout &&
      raw.getNumElements() != batch * layout->getSize(rows, columns))
    fail(quote(raw), ", but the layout of --scale-layout needs the shape ",
         formatShape(
             getGridShape(layout->getPaddedExtent(Axis::Row, rows),
                          layout->getPaddedExtent(Axis::Column, columns))));
  if (!layout || raw.getNumElements() != batch * layout->getSize(rows, columns))
    fail(quote(raw), ", but blocks of ", block, " need the shape ",
         formatShape(getGridShape(rows, columns)), ", or ",
         formatShape(getGridShape(paddedRows, paddedColumns)),
         " if they are swizzled");
  addLevel(raw, {type, 1, block}, {raw.bytes, *layout});
}

void WeightBuilder::addFloatScales(const RawTensor &raw,
                                   std::optional<int64_t> groupColumns,
                                   std::optional<int64_t> tileRows) {
  if (!isWideFloat(raw) && raw.type != E8M0)
    fail(quote(raw), ", which is no scale for codes of ",
         getName(format.element));
  weight.evidence.layout = "scales of this kind are never swizzled";
  const int64_t rows = getRows(), columns = getColumns();
  if (raw.getNumElements() == 1)
    return addLevel(raw, {*raw.type, kAll, kAll}, {raw.bytes});
  if (raw.shape == getGridShape(rows, 1) ||
      std::ranges::equal(raw.shape, std::span(shape).first(shape.size() - 1)))
    return addLevel(raw, {*raw.type, 1, kAll}, {raw.bytes});
  if (raw.shape.size() != shape.size() || raw.getNumElements() == 0)
    fail(quote(raw), ", which does not fit codes of shape ",
         formatShape(shape));

  bool isTiled = raw.shape.end()[-2] != rows;
  int64_t blockRows = isTiled ? tileRows.value_or(128) : 1;
  int64_t block =
      groupColumns.value_or(isTiled ? 128 : columns / raw.shape.back());
  if (blockRows < 1 || block < 1 || blockRows > kMaxExtent ||
      block > kMaxExtent ||
      raw.shape != getGridShape(divideCeil(rows, blockRows),
                                divideCeil(columns, block)) ||
      (!groupColumns && !isTiled && columns % raw.shape.back() != 0))
    fail(quote(raw), ", which is not one scale for each block of ", blockRows,
         "x", block, " of the shape ", formatShape(shape));
  // With a partial last block, the format has smaller blocks that repeat a
  // scale.
  int64_t whole = std::gcd(block, columns);
  addLevel(raw, {*raw.type, blockRows, whole},
           {raw.bytes, {}, Encoding::Itself, block / whole});
}

void WeightBuilder::addGlobal(const RawTensor &raw, Encoding encoding) {
  int64_t count = raw.getNumElements();
  const MatrixShape matrix(shape, 0);
  if (!isWideFloat(raw) || (count != 1 && count != matrix.batch))
    fail(quote(raw),
         ", but a global scale is one float, or one for each matrix");
  // The few values are widened, so that a reciprocal keeps its precision.
  const std::vector<double> values = readNumbers(raw);
  std::vector<uint8_t> widened(count * 4);
  for (int64_t at = 0; at < count; ++at)
    storeCode(widened.data(), at, 4, encode(F32, values[at]));
  addLevel(raw, {F32, count == 1 ? kAll : matrix.rows, kAll},
           {Bytes(std::move(widened)), {}, encoding});
  weight.global = encoding == Encoding::Reciprocal ? "divisor"
                  : encoding == Encoding::Amax     ? "amax"
                                                   : "multiplier";
  weight.evidence.global = "the name '" + raw.name + "'";
}

void WeightBuilder::setInputScale(const RawTensor *raw, Encoding encoding) {
  if (!raw || !isWideFloat(*raw))
    return;
  const int64_t count = raw->getNumElements();
  if (count != 1 && count != MatrixShape(shape, 0).batch)
    return;
  for (const double stored : readNumbers(*raw)) {
    const auto scale =
        float(encoding == Encoding::Reciprocal ? 1 / stored : stored);
    if (!weight.inputScale || scale > *weight.inputScale || std::isnan(scale))
      weight.inputScale = scale;
  }
}

void WeightBuilder::addZeroPoints(const RawTensor &raw) {
  if (format.levels[0].type == E8M0 || (raw.type != I32 && raw.type != I8))
    fail(
        quote(raw),
        ", but zero points are I8, or packed in I32, and go with float scales");
  // -zero * scale, with the scales read a second time.
  ScaleLevel level = format.levels[0];
  level.isOffset = true;
  PlanarStorage::Scales negated = scales[0], points = scales[0];
  negated.encoding = Encoding::Negated;
  points.bytes = raw.bytes;
  if (raw.type == I32)
    points.encoding = getBitWidth(format.element) == 4 ? Encoding::ZeroPoints4
                                                       : Encoding::ZeroPoints8;
  int64_t rows =
      divideCeil(level.getScaleRows(getRows()),
                 raw.type == I8 ? 1 : 32 / getBitWidth(format.element));
  std::vector<int64_t> needed = getGridShape(
      rows, divideCeil(level.getScaleColumns(getColumns()), points.repeat));
  if (raw.shape != needed &&
      (needed.back() != 1 ||
       raw.getNumElements() != MatrixShape(needed, 0).getTotalRows()))
    fail(quote(raw), ", but the scales need zero points of shape ",
         formatShape(needed));
  addLevel(raw, {I8, level.rows, level.columns, true}, points);
  addLevel(raw, level, negated);
  partNames.back() = partNames[1];
}

void WeightBuilder::addBiases(const RawTensor &raw) {
  ScaleLevel level = format.levels[0];
  if (raw.type != level.type || raw.bytes.size() != scales[0].bytes.size())
    fail(quote(raw), ", but biases have the type and shape of the scales");
  level.isOffset = true;
  addLevel(raw, level, {raw.bytes, {}, Encoding::Itself, scales[0].repeat});
}

void WeightBuilder::sortColumnsByGroup(const RawTensor &raw) {
  const int64_t columns = getColumns();
  if ((raw.type != I32 && raw.type != I64) || raw.shape != std::vector{columns})
    fail(quote(raw), ", and not one integer for each of the ", columns,
         " columns");
  const std::vector<double> groups = readNumbers(raw);
  // compressed-tensors saves all -1 if it has not reordered the columns.
  if (std::ranges::count(groups, -1.0) == columns)
    return;

  const int64_t size =
      format.levels[0].getBlockColumns(columns) * scales[0].repeat;
  const int64_t numGroups = divideCeil(columns, size);
  std::vector<int32_t> order(columns);
  std::vector<int64_t> filled(numGroups);
  for (int64_t column = 0; column < columns; ++column) {
    if (groups[column] < 0 || groups[column] >= double(numGroups))
      fail("'", raw.name, "' puts column ", column, " in group ",
           groups[column], ", but the scales have ", numGroups, " groups");
    const auto group = int64_t(groups[column]);
    const int64_t room = std::min(size, columns - group * size);
    if (filled[group] == room)
      fail("'", raw.name, "' puts more than ", room, " columns in group ",
           group, "; groups of unequal size are not supported");
    order[group * size + filled[group]++] = int32_t(column);
  }
  if (!std::ranges::is_sorted(order))
    weight.inputOrder = codes.sources = std::move(order);
}

void WeightBuilder::convert(const RawTensor &raw,
                            ConvertedStorage::Converter converter) {
  converters[raw.name] = std::move(converter);
}

void WeightBuilder::finish(std::string_view convention,
                           const std::string &layoutName) {
  weight.convention = convention;
  std::shared_ptr<const Storage> storage =
      std::make_shared<PlanarStorage>(format, codes, scales);
  if (!converters.empty()) {
    ConvertedStorage::Recipe recipe = {layoutName, {shape, 0}, {}};
    for (const std::string &name : partNames)
      recipe.converters.push_back(converters[name]);
    storage = std::make_shared<ConvertedStorage>(storage, std::move(recipe));
  }
  weight.tensor = Tensor(shape, storage);
}
