//===- LayoutQuery.cpp - A buffer's size, and an element's place ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/RecordReader.h"
#include "scaleloom/Layout/FragmentCodes.h"
#include "scaleloom/Layout/FragmentLayout.h"
#include "scaleloom/Layout/PanelLayout.h"
#include "support/Error.h"
#include "weight_tools/Tools.h"
#include "weights/PlanarStorage.h"

using namespace scaleloom;

static void addPlace(Json &facts, const std::string &name, int64_t bit) {
  facts[name + "_offset"] = bit / 8;
  if (name.starts_with("code"))
    facts[name + "_bit"] = bit % 8;
}

static std::string nameLevel(size_t index) {
  return index == 0 ? "scale" : "level" + std::to_string(index);
}

static void checkQuery(std::span<const int64_t> shape,
                       std::span<const int64_t> element) {
  checkLimits(shape);
  if (shape.size() < 2 || std::ranges::count(shape, 0))
    fail("the shape ", formatShape(shape), " is no matrix, or batch of them");
  if (!element.empty() && !std::ranges::equal(element, shape, std::less()))
    fail("the element ", formatShape(element), " is outside the shape ",
         formatShape(shape));
}

Json weights::queryRecords(const std::string &text,
                           std::span<const int64_t> shape,
                           std::span<const int64_t> element) {
  checkQuery(shape, element);
  if (shape.size() != 2)
    fail("records hold one matrix, not ", formatShape(shape));
  const RecordLayout layout = parseRecordLayout(text);
  Json facts = {{"layout", layout.toString()},
                {"total_bytes", getRecordBytes(layout, shape[0], shape[1])}};
  std::map<std::string, int> seen;
  if (!element.empty())
    for (const RecordLayout::Placement &each :
         layout.place(shape[0], shape[1])) {
      std::string name = each.getField().name;
      if (int earlier = seen[name]++)
        name += std::to_string(earlier);
      const int64_t bit = each.getAddress(element[0], element[1]);
      facts[name + "_offset"] = bit / 8;
      if (each.getField().getBits() < 8)
        facts[name + "_bit"] = bit % 8;
    }
  return facts;
}

static Json queryFragments(const Format &format, MmaType mma,
                           std::span<const int64_t> shape,
                           std::span<const int64_t> element) {
  if (std::optional<std::string> fault = FragmentLayout::findFault(format, mma))
    fail("this format has no fragments<", getName(mma), ">: ", *fault);
  Json facts = weights::queryRecords(FragmentLayout(format, mma).spell(), shape,
                                     element);
  if (element.empty() || format.element != ElementType::E2M1)
    return facts;
  // An E2M1 code's four bits are scattered over a 16-bit word. List their
  // positions, from the mantissa's to the sign's.
  const int64_t byte = facts["codes_offset"], bit = facts["codes_bit"];
  facts["codes_offset"] = byte / 2 * 2;
  facts.erase("codes_bit");
  facts["codes_bits"] = fragments::kE2M1Bits[byte % 2 * 2 + bit / 4];
  return facts;
}

Json weights::queryLayout(const Format &format, std::span<const int64_t> shape,
                          const std::string &layoutName,
                          std::span<const int64_t> element) {
  checkQuery(shape, element);
  const MatrixShape matrix(shape, 0);
  for (const ScaleLevel &level : format.levels)
    if (level.variesAlongK() && matrix.columns % level.columns != 0)
      fail("K = ", matrix.columns, " is not a whole number of blocks of ",
           level.columns);
  if (layoutName == "fragments" || layoutName == "fragments_i8")
    return queryFragments(
        format, layoutName == "fragments" ? MmaType::BF16 : MmaType::I8, shape,
        element);
  int64_t position = 0;
  for (size_t dim = 0; dim < element.size(); ++dim)
    position = position * shape[dim] + element[dim];
  const int64_t column = position % matrix.columns,
                row = position / matrix.columns % matrix.rows;
  const int64_t batch = position / matrix.columns / matrix.rows;

  Json sizes, places = Json::object();
  if (layoutName == "panels") {
    const PanelLayout panels(format, matrix.rows, matrix.columns);
    const int64_t start = batch * panels.getBytes() * 8;
    sizes["total_bytes"] = matrix.batch * panels.getBytes();
    addPlace(places, "code", start + panels.getCodeAddress(row, column));
    if (PanelLayout::getCodeBits(format.element) == 6)
      addPlace(places, "code_high",
               start + panels.getHighBitsAddress(row, column));
    for (size_t index = 0; index < format.levels.size(); ++index)
      addPlace(places, nameLevel(index),
               start + panels.getScaleAddress(
                           index, row,
                           column / format.levels[index].getBlockColumns(
                                        matrix.columns)));
  } else {
    ReadOptions options;
    options.setScaleLayout(layoutName);
    const int64_t rowBytes = getDeviceBytes(format.element, matrix.columns);
    int64_t total = sizes["code_bytes"] = matrix.getTotalRows() * rowBytes;
    addPlace(places, "code",
             position / matrix.columns * rowBytes * 8 +
                 column * getDeviceBits(format.element));
    for (size_t index = 0; index < format.levels.size(); ++index) {
      const ScaleLevel &level = format.levels[index];
      const Layout layout =
          index == 0 ? options.scaleLayout.value_or(Layout()) : Layout();
      const int64_t rows = level.getScaleRows(matrix.rows),
                    columns = level.getScaleColumns(matrix.columns);
      checkLimits(std::array{matrix.batch,
                             layout.getPaddedExtent(Axis::Row, rows),
                             layout.getPaddedExtent(Axis::Column, columns)});
      const int64_t size = layout.getSize(rows, columns),
                    bytes = getStorageBytes(level.type);
      total +=
          int64_t(sizes[nameLevel(index) + "_bytes"] =
                      size * bytes * (level.isGlobal() ? 1 : matrix.batch));
      int64_t offset =
          Addressing(layout, rows, columns)
              .getOffset(level.rows == ScaleLevel::kAll ? 0 : row / level.rows,
                         column / level.getBlockColumns(matrix.columns));
      addPlace(places, nameLevel(index),
               level.isGlobal() ? 0 : (batch * size + offset) * bytes * 8);
    }
    sizes["total_bytes"] = total;
  }
  if (!element.empty())
    sizes.update(places);
  return sizes;
}

bool weights::isStoredAsQueried(const Tensor &tensor) {
  const Format &format = tensor.getFormat();
  auto interleavesRows = [](const PlanarStorage::Scales &level) {
    return level.encoding == PlanarStorage::Encoding::ZeroPoints4 ||
           level.encoding == PlanarStorage::Encoding::ZeroPoints8;
  };
  if (const auto *planar = tensor.getStorageAs<PlanarStorage>()) {
    const PlanarStorage::Codes &codes = planar->getCodes();
    const bool swapsNibbles = getBitWidth(format.element) == 4 &&
                              codes.order != NibbleOrder::LowFirst;
    if (swapsNibbles || !codes.sources.empty() ||
        std::ranges::any_of(planar->getScales(), interleavesRows))
      return false;
  }
  const Json sizes = queryLayout(format, tensor.getShape(),
                                 tensor.getStorage().getLayoutName(), {});
  return sizes["total_bytes"] == tensor.getStoredBytes();
}
