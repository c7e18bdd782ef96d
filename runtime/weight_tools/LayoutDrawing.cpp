//===- LayoutDrawing.cpp - A layout as an SVG -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The matrix is drawn as its user sees it, and each cell shows where it is
// stored. Cells of one colour are neighbours in memory.
//
//===----------------------------------------------------------------------===//

#include "support/Error.h"
#include "weight_tools/Tools.h"

#include <algorithm>

using namespace scaleloom;

/// How much of a large matrix is drawn.
static constexpr int64_t kMaxDrawnRows = 256, kMaxDrawnColumns = 4096;
static constexpr size_t kMaxCellsPerRow = 8;
/// Rows continue in another strip to the right after this many.
static constexpr int64_t kStripRows = 32, kStripsPerBand = 4;
/// In pixels.
static constexpr int64_t kCellWidth = 34, kCellHeight = 14, kLabelWidth = 34,
                         kTitleHeight = 24;
/// Bytes within a run of this many have the same colour.
static constexpr int64_t kRunBytes = 16;

namespace {
/// The offsets of one field in the first matrix of a batch, or in the one that
/// holds the marked element.
class FieldOffsets {
public:
  FieldOffsets(const weights::LayoutQuery &query, std::vector<int64_t> origin,
               std::string field)
      : query(query), element(std::move(origin)), field(std::move(field)) {
    const Json facts = query(element);
    std::vector<std::string> names;
    for (const auto &item : facts.items())
      if (const std::string &key = item.key(); key.ends_with(kSuffix))
        names.push_back(key.substr(0, key.size() - kSuffix.size()));
    for (const char *preferred : {"scale", "scales", "code", "codes"})
      if (this->field.empty() && std::ranges::count(names, preferred))
        this->field = preferred;
    if (std::ranges::count(names, this->field))
      return;
    std::string list;
    for (const std::string &name : names)
      list += (list.empty() ? "" : ", ") + name;
    fail("the layout has no field '", this->field, "'; it has ", list);
  }

  const std::string &getField() const { return field; }
  int64_t get(int64_t row, int64_t column) {
    element.end()[-2] = row;
    element.back() = column;
    return query(element)[field + std::string(kSuffix)];
  }

private:
  static constexpr std::string_view kSuffix = "_offset";

  const weights::LayoutQuery &query;
  std::vector<int64_t> element;
  std::string field;
};
} // namespace

/// The first column of each cell, and the end of the last. Neighbours with the
/// same offset, such as the elements of a block, make one cell.
static std::vector<int64_t> findCellEdges(FieldOffsets &offsets,
                                          int64_t columns) {
  std::vector<int64_t> edges = {0};
  const int64_t end = std::min(columns, kMaxDrawnColumns);
  for (int64_t column = 1; edges.size() <= kMaxCellsPerRow && column <= end;
       ++column)
    if (column == end || offsets.get(0, column) != offsets.get(0, column - 1))
      edges.push_back(column);
  return edges;
}

static void drawText(std::ostream &out, int64_t x, int64_t y, const auto &text,
                     const char *style = "") {
  out << "<text x='" << x << "' y='" << y << "'" << style << ">" << text
      << "</text>\n";
}

void weights::drawLayout(const LayoutQuery &query,
                         std::span<const int64_t> shape, std::string field,
                         std::span<const int64_t> marked, std::ostream &out) {
  std::vector<int64_t> origin(marked.begin(), marked.end());
  origin.resize(shape.size());
  FieldOffsets offsets(query, origin, std::move(field));
  const std::vector<int64_t> edges = findCellEdges(offsets, shape.back());
  const int64_t rows = std::min(shape.end()[-2], kMaxDrawnRows),
                cells = std::ssize(edges) - 1,
                strips = divideCeil(rows, kStripRows),
                stripWidth = kLabelWidth + cells * kCellWidth,
                bandHeight = (std::min(rows, kStripRows) + 2) * kCellHeight;
  const std::string title =
      "Byte offsets of '" + offsets.getField() + "', for rows 0 to " +
      std::to_string(rows - 1) + " and columns 0 to " +
      std::to_string(edges.back() - 1) + " of " + formatShape(shape) +
      ". Each " + std::to_string(kRunBytes) + " bytes have one colour.";
  // A character of the title is about 7 pixels wide.
  const int64_t width = std::max(std::min(strips, kStripsPerBand) * stripWidth,
                                 7 * std::ssize(title)) +
                        8;
  out << "<svg xmlns='http://www.w3.org/2000/svg' width='" << width
      << "' height='"
      << kTitleHeight + divideCeil(strips, kStripsPerBand) * bandHeight
      << "' font-family='sans-serif' font-size='10' text-anchor='end'>\n"
      << "<rect width='100%' height='100%' fill='white'/>\n";
  drawText(out, 8, 16, title, " text-anchor='start' font-size='12'");

  for (int64_t row = 0; row < rows; ++row) {
    const int64_t strip = row / kStripRows,
                  left = strip % kStripsPerBand * stripWidth + kLabelWidth,
                  top = kTitleHeight + strip / kStripsPerBand * bandHeight +
                        (row % kStripRows + 1) * kCellHeight,
                  baseline = top + kCellHeight - 3;
    drawText(out, left - 3, baseline, row, " fill='gray'");
    for (int64_t cell = 0; cell < cells; ++cell) {
      const int64_t x = left + cell * kCellWidth,
                    offset = offsets.get(row, edges[cell]);
      if (row % kStripRows == 0)
        drawText(out, x + kCellWidth - 3, baseline - kCellHeight, edges[cell],
                 " fill='gray'");
      const bool isMarked = !marked.empty() && marked.end()[-2] == row &&
                            marked.back() >= edges[cell] &&
                            marked.back() < edges[cell + 1];
      // A step near the golden angle keeps neighbouring runs' hues apart.
      out << "<rect x='" << x << "' y='" << top << "' width='" << kCellWidth - 1
          << "' height='" << kCellHeight - 1 << "' fill='hsl("
          << offset / kRunBytes % 360 * 137 % 360 << ",70%,85%)'"
          << (isMarked ? " stroke='black' stroke-width='2'" : "") << "/>";
      drawText(out, x + kCellWidth - 3, baseline, offset);
    }
  }
  out << "</svg>\n";
}
