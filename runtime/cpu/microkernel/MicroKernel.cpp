//===- MicroKernel.cpp - Describing a dot ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/microkernel/MicroKernel.h"
#include "cpu/RecordReader.h"
#include "support/Error.h"

using namespace scaleloom;

void MicroKernel::checkExtent(const char *name, int64_t extent, int64_t least) {
  if (extent < least || extent > kMaxExtent)
    fail(name, " must be from ", least, " to ", kMaxExtent, ", not ", extent);
}

void MicroKernel::checkPacked(const char *name, const void *packed) {
  if (!packed)
    fail("'", name, "' is null");
  if (reinterpret_cast<uintptr_t>(packed) % 8 != 0)
    fail("'", name, "' is not aligned to 8 bytes");
}

static Format readFormat(const char *name, const char *text, int64_t k) {
  if (!text)
    fail("the format of ", name, " is null");
  std::string error;
  std::optional<Format> format = Format::parse(text, error);
  if (!format)
    fail("the format of ", name, " is invalid: ", error);
  for (const ScaleLevel &level : format->levels)
    if (level.variesAlongK() && k % level.columns != 0)
      fail("K = ", k, " is not a whole number of ", name, "'s blocks of ",
           level.columns);
  return std::move(*format);
}

static ElementType readResultType(SlElementType type) {
  if (type != SL_F32 && type != SL_BF16 && type != SL_F16 && type != SL_I32)
    fail("the type of C must be SL_F32, SL_BF16, SL_F16 or SL_I32");
  return ElementType(type);
}

DotKernel MicroKernel::chooseKernel() const {
  checkExtent("N", n, 1);
  checkExtent("K", k, 1);
  if (c == ElementType::I32) {
    for (const Format *format : {&a, &b})
      if (isFloat(format->element) || !format->levels.empty() ||
          format->rounding)
        fail("an i32 result needs integers with no scales, not ",
             format->toString());
    if (!sumFitsInt32(a, b, k))
      fail("a sum of ", k, " products can overflow an i32 result");
  }
  std::optional<std::string> obstacle;
  for (DotKernel kernel : {DotKernel::Int4, DotKernel::Int8, DotKernel::Fma})
    if (!(obstacle = findKernelObstacle(kernel, a, b, getAccumulator())))
      return kernel;
  fail("no kernel multiplies ", a.toString(), " by ", b.toString(), ": ",
       *obstacle);
}

MicroKernel::MicroKernel(const SlDotDescription &description,
                         const cpu::KernelSet &kernels)
    : n(description.n), k(description.k), a(readFormat("A", description.a, k)),
      b(readFormat("B", description.b, k)), c(readResultType(description.c)),
      storesBias(description.storesBias), kernels(kernels),
      blocks(chooseKernel(), getAccumulator(), a, b, k, kernels, storesBias),
      layoutOfB(PanelLayout::spell(b, storesBias)) {
  getRecordBytes(parseRecordLayout(layoutOfB), n, k);

  // A row keeps its codes and scales, for the sums that need f64.
  std::string row =
      "codes " +
      (getBitWidth(a.element) < 8 ? "ui8" : getSignedName(a.element));
  for (const ScaleLevel &level : a.levels)
    row += "; align 4; " + spellScalesField(level);
  row += "; align 64; " + cpu::spellStagedRow(blocks.getRecipe());

  const RecordLayout parsed = parseRecordLayout(row);
  size_t level = 0;
  for (const RecordLayout::Placement &each : parsed.place(1, k)) {
    if (each.getField().name == "scales")
      scalesStart[level++] = each.getAddress(0, 0) / 8;
    if (each.getField().name == "values")
      stagedStart = each.getAddress(0, 0) / 8;
  }
  const int64_t bytes = getRecordBytes(parsed, 1, k);
  strideOfA = cpu::getRowStride(bytes);
  layoutOfA = "repeat r/1 { " + row + "; pad " +
              std::to_string(strideOfA - bytes) + " }";
}

cpu::StagedMatrix MicroKernel::viewA(int64_t m, const uint8_t *packed) const {
  auto *data = const_cast<uint8_t *>(packed);
  cpu::ScaledMatrix source = {&a,   &rowMajor, 1,         m,        k,
                              data, {},        strideOfA, strideOfA};
  for (size_t level = 0; level < a.levels.size(); ++level)
    source.scales[level] = data + scalesStart[level];
  return {source, data + stagedStart, strideOfA};
}
