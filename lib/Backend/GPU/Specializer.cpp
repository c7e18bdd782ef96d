//===- Specializer.cpp - From a launch to its kernel's constants ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Specializer.h"
#include "GpuBackend.h"
#include "scaleloom/Backend/GPU/Rules.h"
#include "scaleloom/Layout/FragmentLayout.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;

static_assert(device::MatrixConfig::kMaxLevels == Format::kMaxLevels &&
              device::MatrixConfig::kMaxDigits == Layout::kMaxDigits);

static device::Element describeElement(ElementType type) {
  const scaleloom::ElementInfo &info = getInfo(type);
  device::Element element = {int32_t(type),
                             info.bits,
                             info.getMantissaBits(),
                             info.minExponent,
                             info.maxExponent,
                             uint32_t(info.maxCode),
                             uint32_t(info.nanCode),
                             isFloat(type),
                             float(getLowest(type)),
                             float(getMax(type)),
                             getDeviceBits(type),
                             isTable(type),
                             {}};
  for (int code = 0; element.isTable && code < 16; ++code)
    for (int byte = 0; byte < 4; ++byte)
      element.table[byte][code / 4] |=
          (llvm::bit_cast<uint32_t>(getDecodeTable(type)[code]) >> 8 * byte &
           0xFF)
          << code % 4 * 8;
  return element;
}

device::Size sl::multiplySizes(ArrayRef<int64_t> sizes) {
  device::Size product;
  for (int64_t size : sizes)
    if (ShapedType::isDynamic(size))
      product.isDynamic = true;
    else
      product.factor *= size;
  return product;
}

device::MatrixConfig sl::describeMatrix(Type type, int32_t firstBuffer) {
  const Format format = getFormat(type);
  ArrayRef<int64_t> shape = getShape(type),
                    outer = shape.drop_back(!shape.empty());
  device::MatrixConfig matrix = {};
  matrix.batch = multiplySizes(outer.drop_back(!outer.empty()));
  matrix.rows = multiplySizes(outer.take_back());
  matrix.columns = multiplySizes(shape.take_back());
  // The launch's extent is the product of every `?`.
  if (auto tensor = dyn_cast<RankedTensorType>(type);
      tensor && tensor.getNumDynamicDims() > 1) {
    const bool isFlat = kernel::isFlatOnDevice(tensor);
    matrix.batch = {};
    matrix.rows = multiplySizes(isFlat ? shape : outer);
    matrix.columns = isFlat ? device::Size() : matrix.columns;
  }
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
  Layout layout = scaled ? scaled.getLayout() : Layout();
  if (std::optional<scaleloom::MmaType> mma =
          scaled ? scaled.getFragments() : std::nullopt) {
    const scaleloom::FragmentLayout fragments(format, *mma);
    layout = fragments.getCodeOrder();
    matrix.fragments = {int32_t(fragments.getRecordBytes()),
                        int32_t(fragments.getStripBytes(0)),
                        {},
                        *mma,
                        fragments.getScaling(),
                        fragments.hasNormalizedScales(),
                        fragments.getCodeBits()};
    for (int level = 0; level < matrix.numLevels; ++level)
      matrix.fragments.scalesStart[level] =
          int32_t(fragments.getScalesStart(level));
  }
  for (const scaleloom::Digit &digit : layout.getDigits())
    matrix.digits[matrix.numDigits++] = {digit.axis == scaleloom::Axis::Row,
                                         digit.divisor, digit.modulus};
  matrix.firstBuffer = firstBuffer;
  return matrix;
}

Specializer::Specializer(LaunchOp launch, const Target &target, StringRef entry)
    : result{entry, getKernelBitcode(target.device)},
      numInputs(launch.getInputs().size()) {
  int32_t buffer = 0;
  for (Type type :
       llvm::concat<Type>(launch.getInputTypes(), launch.getOutputTypes())) {
    matrices.push_back(describeMatrix(type, buffer));
    buffer += matrices.back().fragments.recordBytes
                  ? 1
                  : 1 + matrices.back().numLevels;
  }
  define("LaunchConfig",
         device::LaunchConfig{int32_t(launch.getThreadsAttr().getInt()),
                              target.has(feature::kFp4Conversion)});
}

Specialization sl::specializeTransfer(LaunchOp launch, const Target &target,
                                      StringRef entry) {
  Specializer kernel(launch, target, entry);
  kernel.define("TransferConfig",
                device::TransferConfig{kernel.getInput(0), kernel.getOutput()});
  return kernel.result;
}

kernel::GridAttr sl::coverTiles(MLIRContext *context, ArrayRef<int64_t> shape,
                                ArrayRef<int64_t> tile) {
  SmallVector<int64_t> steps(shape.size() - tile.size(), 1);
  llvm::append_range(steps, tile);
  return kernel::GridAttr::get(context, shape, steps, /*maxBlocks=*/0);
}

LogicalResult sl::verifyExtras(LaunchOp launch, LaunchExtra own) {
  const std::tuple<LaunchExtra, bool, StringLiteral> extras[] = {
      {LaunchExtra::Epilogue, launch.getEpilogue().has_value(), "epilogue"},
      {LaunchExtra::Body, launch.getBody().has_value(), "body"},
      {LaunchExtra::ScalesOnly, launch.getScalesOnly(), "scales_only"},
      {LaunchExtra::EndsState, launch.getEndsState(), "ends_state"}};
  if (own != LaunchExtra::Epilogue &&
      (launch.getRagged() || launch.getBiased()))
    return launch.emitOpError("@")
           << launch.getKernel()
           << " is no dot, so it is not 'ragged' or 'biased'";
  for (auto [extra, isPresent, name] : extras) {
    if (isPresent && extra != own)
      return launch.emitOpError("@")
             << launch.getKernel() << " takes no '" << name << "'; remove it";
    if (!isPresent && extra == own && own != LaunchExtra::Epilogue)
      return launch.emitOpError("@")
             << launch.getKernel() << " needs '" << name << "'";
  }
  return success();
}

Geometry ItemKernel::getGeometry(LaunchOp launch, ArrayRef<int64_t>) const {
  return coverItems(launch.getOutputTypes().front());
}

Geometry ItemKernel::coverItems(Type type, double threads, int64_t multiple) {
  // Several for each multiprocessor of the largest chip.
  constexpr int64_t maxBlocks = 4096;
  const device::Size size = multiplySizes(getShape(type));
  const int64_t elements = size.factor * (size.isDynamic ? multiple : 1);
  return {
      kernel::GridAttr::get(type.getContext(),
                            {size.isDynamic ? ShapedType::kDynamic : 1,
                             int64_t(std::ceil(double(elements) * threads))},
                            {multiple, kThreads}, maxBlocks),
      kThreads, /*sharedBytes=*/0};
}
