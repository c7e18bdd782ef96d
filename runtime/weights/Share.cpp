//===- Share.cpp - What each rank takes of an axis ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weights/Share.h"

#include <algorithm>
#include <numeric>
#include <sstream>

using namespace scaleloom;

std::optional<std::pair<Axis, Share>> Share::consume(std::string_view &name) {
  const size_t open = name.rfind('[');
  if (open == std::string_view::npos)
    return std::nullopt;
  std::istringstream text(std::string(name.substr(open + 1)));
  std::string word;
  text >> word;
  const Axis axis = word == "rows" ? Axis::Row : Axis::Column;
  Share share;
  char mark = '+';
  for (int32_t part = 0, size = 0;
       mark == '+' && text >> part >> mark >> size >> mark;) {
    if (part < 1 || size < part)
      return std::nullopt;
    share.sections.push_back({part, size});
  }
  if (mark == 'x')
    text >> share.replicas;
  // A share has only one spelling, so printing it checks the punctuation.
  if (share.sections.empty() || share.replicas < 1 ||
      share.toString(axis) != name.substr(open))
    return std::nullopt;
  name = name.substr(0, open);
  return std::pair(axis, share);
}

std::string Share::toString(Axis axis) const {
  std::string text = axis == Axis::Row ? "[rows" : "[columns";
  for (const Section &section : sections)
    text += (&section == sections.data() ? " " : "+") +
            std::to_string(section.part) + "/" + std::to_string(section.size);
  return text + (replicas > 1 ? " x" + std::to_string(replicas) : "") + "]";
}

int64_t Share::getSize() const {
  int64_t total = 0;
  for (const Section &section : sections)
    total += section.part;
  return total;
}

int64_t Share::getWholeSize() const {
  int64_t total = 0;
  for (const Section &section : sections)
    total += section.size;
  return total;
}

int64_t scaleloom::getBlockSize(const Format &format, Axis axis, int64_t size) {
  int64_t result = 1;
  for (const ScaleLevel &level : format.levels)
    if (const int64_t block = axis == Axis::Row ? level.rows : level.columns;
        block != ScaleLevel::kAll && (axis == Axis::Column || block != size))
      result = std::lcm(result, block);
  return result;
}

std::optional<std::string> Share::findFault(const Format &format,
                                            Axis axis) const {
  const int64_t block = getBlockSize(format, axis, getWholeSize());
  const char *unit = axis == Axis::Row ? " rows" : " columns";
  for (const Section &section : sections)
    if (section.part % block != 0 ||
        (&section != &sections.back() && section.size % block != 0))
      return "giving each rank " + std::to_string(section.part) + " of " +
             std::to_string(section.size) + unit + " cuts a block of " +
             std::to_string(block);
  return std::nullopt;
}

Format Share::cut(Format format, Axis axis) const {
  // A scale for the whole matrix becomes one for the whole share.
  for (ScaleLevel &level : format.levels)
    if (axis == Axis::Row && level.rows == getWholeSize())
      level.rows = getSize();
  return format;
}

bool scaleloom::canPadColumns(const Format &format) {
  auto canBeZero = [&](bool isOffset) {
    return std::ranges::any_of(format.levels, [&](const ScaleLevel &level) {
      return level.isOffset == isOffset && level.variesAlongK() &&
             level.type != ElementType::E8M0;
    });
  };
  return (roundTo(format.element, format.zero) == format.zero ||
          canBeZero(/*isOffset=*/false)) &&
         (!format.hasOffset() || canBeZero(/*isOffset=*/true));
}
