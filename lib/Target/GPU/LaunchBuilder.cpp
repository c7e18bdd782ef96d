//===- LaunchBuilder.cpp - One launch of a GPU kernel ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LaunchBuilder.h"

#include "../../CodeGen/ElementBuilder.h"
#include "../../CodeGen/DeviceFunction.h"
#include "abi/Launch.h"
#include "scaleloom/Backend/GPU/Rules.h"

using namespace mlir;
using namespace mlir::sl;

static constexpr int kDefaultThreads = 256;
/// Several for each multiprocessor of the largest chip.
static constexpr int kMaxSharingBlocks = 4096;

static_assert(gpu::MatrixConfig::kMaxLevels == Format::kMaxLevels &&
              gpu::MatrixConfig::kMaxDigits == Layout::kMaxDigits);

LaunchBuilder::LaunchBuilder(PlanBuilder &builder) : builder(builder) {
  config.threads = kDefaultThreads;
  config.convertsFp4 = builder.target.has(feature::kFp4Conversion);
}

static gpu::Element describeElement(ElementType type) {
  const scaleloom::ElementInfo &info = getInfo(type);
  return {int32_t(type),          info.bits,        info.getMantissaBits(),
          info.minExponent,       info.maxExponent, uint32_t(info.maxCode),
          uint32_t(info.nanCode), isFloat(type),    float(getLowest(type)),
          float(getMax(type))};
}

static gpu::Size multiply(ArrayRef<int64_t> sizes) {
  gpu::Size product;
  for (int64_t size : sizes)
    if (ShapedType::isDynamic(size))
      product.isDynamic = true;
    else
      product.factor *= size;
  return product;
}

gpu::MatrixConfig LaunchBuilder::pass(Type type, ArrayRef<Extent> parts) {
  const Format format = getFormat(type);
  ArrayRef<int64_t> shape = getShape(type),
                    outer = shape.drop_back(!shape.empty());
  gpu::MatrixConfig matrix = {};
  matrix.batch = multiply(outer.drop_back(!outer.empty()));
  matrix.rows = multiply(outer.take_back());
  matrix.columns = multiply(shape.take_back());
  matrix.element = describeElement(format.element);
  if (format.rounding)
    matrix.rounding = describeElement(*format.rounding);
  matrix.zero = format.zero;
  matrix.numInnerLevels = int32_t(format.getNumInnerLevels());
  matrix.pieces = rules::countBf16Pieces(format);
  for (const ScaleLevel &level : format.levels)
    matrix.levels[matrix.numLevels++] = {
        describeElement(level.type), int32_t(level.rows),
        int32_t(level.columns), level.isOffset};
  auto scaled = dyn_cast<ScaledType>(type);
  for (Layout layout = scaled ? scaled.getLayout() : Layout();
       const scaleloom::Digit &digit : layout.getDigits())
    matrix.digits[matrix.numDigits++] = {digit.axis == scaleloom::Axis::Row,
                                         digit.divisor, digit.modulus};
  matrix.firstBuffer = int32_t(buffers.size());
  llvm::append_range(buffers, parts);
  return matrix;
}

LogicalResult LaunchBuilder::generate(Operation *op) {
  config.firstGenerated = int32_t(buffers.size());
  for (Value tensor : getTileInputs(op))
    buffers.push_back(builder.read(tensor).front());
  if (buffers.size() > plan::LaunchArguments::kMaxBuffers)
    return op->emitOpError("uses more than the ")
           << plan::LaunchArguments::kMaxBuffers
           << " tensors that a GPU kernel takes";
  generated = buildElementFunction(op);
  return success(bool(generated));
}

void LaunchBuilder::coverTiles(ArrayRef<int64_t> shape, int rows, int columns) {
  launch.shape = toRuntimeShape(shape);
  launch.tile.assign(shape.size() - 2, 1);
  launch.tile.push_back(config.tileRows = rows);
  launch.tile.push_back(config.tileColumns = columns);
}

void LaunchBuilder::coverItems(ArrayRef<int64_t> shape, double threads,
                               int64_t multiple) {
  const gpu::Size size = multiply(shape);
  launch.shape = {
      size.isDynamic ? plan::kDynamic : 1,
      int64_t(std::ceil(double(size.factor * (size.isDynamic ? multiple : 1)) *
                        threads))};
  launch.tile = {multiple, config.threads};
  launch.max_blocks = kMaxSharingBlocks;
}

void LaunchBuilder::append(StringLiteral entry) {
  launch.symbol = builder.kernels.add(entry, config, std::move(generated));
  launch.threads = config.threads;
  launch.buffers.resize(buffers.size());
  for (auto [extent, buffer] : llvm::zip_equal(buffers, launch.buffers))
    builder.refer(extent, buffer);
  builder.append(std::move(launch));
}
