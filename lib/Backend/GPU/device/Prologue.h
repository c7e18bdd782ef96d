//===- Prologue.h - An operand that is computed as it is read ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A kernel reads its left operand through a Prologue. If the launch has a
// `kernel.prologue`, the operand is not in memory: its rows are normalized,
// converted and quantized on their way to registers. Otherwise it is loaded.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_DEVICE_PROLOGUE_H
#define SCALELOOM_LIB_BACKEND_GPU_DEVICE_PROLOGUE_H

#include "PrologueConfig.h"
#include "Quantizer.h"
#include "Run.h"

// The prologue's generated functions, on the bits of their scalars.
// NOLINTBEGIN(readability-identifier-naming): the compiler defines them.
extern "C" uint32_t sl_term(const uint32_t *scalars);
extern "C" uint32_t sl_factor(const uint32_t *scalars);
extern "C" uint32_t sl_value(const uint32_t *scalars);
// NOLINTEND(readability-identifier-naming)

namespace scaleloom::gpu {

SL_CONFIG(PrologueConfig, prologue);

class Prologue {
public:
  static constexpr int kPart = Run::kPart;

  /// `shared` is the address of the prologue's shared memory. Nothing else may
  /// write that while the prologue is in use.
  Prologue(const Matrix &operand, const Arguments &arguments, uint32_t shared)
      : operand(operand), arguments(arguments), shared(shared) {}

  /// Computes the norm's factor for up to `count` rows from `first` on, and any
  /// global scale. It is called once, by each thread of `warps` whole warps,
  /// which `warp` numbers from 0 and for which `barrier()` waits. Other threads
  /// need a barrier of their own before they use the prologue.
  void prepare(Row first, uint32_t count, uint32_t warp, uint32_t warps,
               auto barrier) const {
    // A global scale depends on every row, and a group may have any.
    const Rows rows =
        findsGlobal() || operand.isGrouped()
            ? Rows{0, uint32_t(operand.batch * operand.storedRows), warp, warps}
            : Rows{operand.getNumber(first),
                   uint32_t(min<uint64_t>(count, operand.rows - first.index)),
                   warp, warps};
    if (prologue.hasFactor)
      findFactors(rows, barrier);
    if (findsGlobal())
      findGlobal(rows, barrier);
  }

  /// Gives a new `run` the 16 elements from `k` on, which are inside the
  /// operand. All of a warp's lanes call it together. The lanes whose runs make
  /// up one block of a quantizer are aligned neighbours, in order.
  void load(ScaledRun &run, Row row, uint64_t k) const {
    if (!prologue.isPresent)
      return run.load(operand, row, k, kPart);
    const uint32_t scale = computeCodes(run.getCodes(), row, k);
    if (quantizes())
      run.setScale(0, 0, decode(operand.format.levels[0].element, scale));
  }

  /// As `load`, for a launch that has a prologue. It returns the code of the
  /// run's scale.
  uint32_t computeCodes(Run &codes, Row row, uint64_t k) const {
    uint32_t values[kPart];
    computeValues(operand.getNumber(row), k, values);
    if (!quantizes()) {
      SL_UNROLL
      for (int at = 0; at < kPart; ++at)
        codes.setCode(operand, at, values[at]);
      return 0;
    }
    Extreme extreme;
    SL_UNROLL
    for (int at = 0; at < kPart; ++at)
      extreme.include(decode(prologue.value, values[at]),
                      uint32_t(k) % getBlockSize() + at);
    const BlockQuantizer block = quantizeBlock(extreme, getBlockSize() / kPart);
    SL_UNROLL
    for (int at = 0; at < kPart; ++at)
      codes.setCode(operand, at,
                    block.quantize(decode(prologue.value, values[at])));
    return block.code;
  }

  /// The global scale, or 1 if the operand has none. For a launch that has a
  /// prologue.
  float getGlobal() const {
    if (operand.format.numLevels < 2)
      return 1;
    if (findsGlobal())
      return atShared<float>(shared + PrologueConfig::kGlobalOffset);
    return *reinterpret_cast<const float *>(
        arguments.buffers[prologue.globalBuffer]);
  }

  // These two are as in Matrix. Unlike `load`, one thread can call them alone.
  float scaleSum(Row row, float sum) const {
    return prologue.isPresent ? sum * getGlobal() : operand.scaleSum(row, sum);
  }

  double getValue(Row row, uint64_t k) const {
    if (!prologue.isPresent)
      return operand.getValue(row, k);
    const uint64_t number = operand.getNumber(row);
    if (!quantizes())
      return computeOne(number, k);
    Extreme extreme;
    SL_NO_UNROLL
    for (uint32_t at = 0; at < getBlockSize(); ++at)
      extreme.include(computeOne(number, k - k % getBlockSize() + at), at);
    const BlockQuantizer block = quantizeBlock(extreme, /*lanes=*/1);
    return double(operand.getStep(block.quantize(computeOne(number, k)))) *
           decode(operand.format.levels[0].element, block.code) * getGlobal();
  }

private:
  /// Some rows, by their numbers, and the warps that share them.
  struct Rows {
    uint64_t first;
    uint32_t count, warp, warps;
  };

  bool quantizes() const { return operand.format.numLevels > 0; }
  bool findsGlobal() const {
    return prologue.isPresent && operand.format.numLevels > 1 &&
           !prologue.globalBuffer;
  }
  uint32_t getBlockSize() const { return operand.format.levels[0].columns; }
  BlockQuantizer quantizeBlock(const Extreme &extreme, uint32_t lanes) const {
    const auto rule = QuantizeRule(prologue.rule);
    return {prologue.value, operand.format, rule, extreme.share(lanes, rule),
            getGlobal()};
  }

  uint32_t countSegments() const {
    return uint32_t(divideCeil(operand.columns, PrologueConfig::kSegment));
  }
  uint32_t locateFactor(uint64_t number) const {
    return shared + uint32_t(number) % PrologueConfig::kMaxRows * 4;
  }
  uint32_t locatePartial(uint32_t item) const {
    return shared + PrologueConfig::kPartialsOffset + item * 4;
  }

  /// The source has the index 0, and the vectors follow it.
  Matrix getInput(int index) const {
    return {index == 0 ? prologue.source : prologue.vectors[index - 1],
            arguments};
  }
  static void forEachInput(auto visit) {
    // With no loop, the formats fold before LLVM unrolls what `visit` does.
    static_assert(PrologueConfig::kMaxVectors == 2);
    visit(0);
    if (prologue.numVectors >= 1)
      visit(1);
    if (prologue.numVectors >= 2)
      visit(2);
  }

  /// `sl_value` takes the factor, if there is one, just after the source.
  using Scalars = uint32_t[2 + PrologueConfig::kMaxVectors];
  static int placeScalar(int index) {
    return index == 0 ? 0 : index + prologue.hasFactor;
  }
  uint32_t applyValue(uint64_t number, Scalars &scalars) const {
    if (prologue.hasFactor)
      scalars[1] = atShared<uint32_t>(locateFactor(number));
    return prologue.hasValue ? sl_value(scalars) : scalars[0];
  }

  void computeValues(uint64_t number, uint64_t k,
                     uint32_t (&values)[kPart]) const {
    Scalars scalars[kPart];
    forEachInput([&](int index) {
      const Matrix input = getInput(index);
      Run run;
      run.load(input, {0, index == 0 ? number : 0}, k, kPart);
      SL_UNROLL
      for (int at = 0; at < kPart; ++at)
        scalars[at][placeScalar(index)] = run.getCode(input, at);
    });
    SL_UNROLL
    for (int at = 0; at < kPart; ++at)
      values[at] = applyValue(number, scalars[at]);
  }

  float computeOne(uint64_t number, uint64_t k) const {
    Scalars scalars;
    forEachInput([&](int index) {
      scalars[placeScalar(index)] =
          getInput(index).getCode({0, index == 0 ? number : 0}, k);
    });
    return decode(prologue.value, applyValue(number, scalars));
  }

  /// Stores `reduce(row number, k, whether k is inside)` as each segment's
  /// partial result. The segments do not depend on the number of warps, so
  /// every kernel rounds a sum in the same way.
  void reduceSegments(const Rows &rows, auto reduce) const {
    SL_NO_UNROLL
    for (uint32_t item = rows.warp; item < rows.count * countSegments();
         item += rows.warps) {
      const uint32_t k = item % countSegments() * PrologueConfig::kSegment +
                         getLane() * kPart,
                     last = uint32_t(operand.columns) - kPart;
      const uint32_t partial =
          reduce(rows.first + item / countSegments(), min(k, last), k <= last);
      if (getLane() == 0)
        atShared<uint32_t>(locatePartial(item)) = partial;
    }
  }

  void findFactors(const Rows &rows, auto barrier) const {
    const Matrix source(prologue.source, arguments);
    reduceSegments(rows, [&](uint64_t number, uint32_t k, bool isInside) {
      Run run;
      run.load(source, {0, number}, k, kPart);
      float sum = 0;
      SL_UNROLL
      for (int at = 0; at < kPart; ++at) {
        const uint32_t code = run.getCode(source, at);
        sum += toFloat(sl_term(&code));
      }
      return toBits(sumWarp(isInside ? sum : 0));
    });
    barrier();
    SL_NO_UNROLL
    for (uint32_t row = rows.warp; row < rows.count; row += rows.warps) {
      float sum = 0;
      for (uint32_t segment = getLane(); segment < countSegments();
           segment += kWarpSize)
        sum += atShared<float>(locatePartial(row * countSegments() + segment));
      const uint32_t bits = toBits(sumWarp(sum)), factor = sl_factor(&bits);
      if (getLane() == 0)
        atShared<uint32_t>(locateFactor(rows.first + row)) = factor;
    }
    barrier();
  }

  void findGlobal(const Rows &rows, auto barrier) const {
    reduceSegments(rows, [&](uint64_t number, uint32_t k, bool) {
      uint32_t values[kPart], largest = 0;
      computeValues(number, k, values);
      SL_UNROLL
      for (const uint32_t value : values)
        largest =
            max(largest, getFiniteMagnitude(decode(prologue.value, value)));
      return reduceLanes(largest, kWarpSize, getLarger);
    });
    barrier();
    if (rows.warp == 0) {
      uint32_t largest = 0;
      for (uint32_t first = 0, count = rows.count * countSegments();
           first < count; first += kWarpSize)
        largest = getLarger(largest, atShared<uint32_t>(locatePartial(
                                         min(first + getLane(), count - 1))));
      largest = reduceLanes(largest, kWarpSize, getLarger);
      if (getLane() == 0)
        atShared<float>(shared + PrologueConfig::kGlobalOffset) =
            chooseGlobalScale(operand.format, toFloat(largest));
    }
    barrier();
  }

  const Matrix operand;
  const Arguments &arguments;
  const uint32_t shared;
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_GPU_DEVICE_PROLOGUE_H
