//===- NVVMBackend.cpp - Our own kernels for NVIDIA's GPUs ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Builtin.h"
#include "../GPU/GpuBackend.h"
#include "Kernels.h"
#include "device/FragmentConfig.h"
#include "scaleloom/Backend/GPU/Rules.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Layout/FragmentLayout.h"

using namespace mlir;
using namespace mlir::sl;

/// One of the family `tensor_core`, for the chips with `feature`.
static Kernel describeTensorCore(const DeviceKernel &kernel, GpuKernel id,
                                 const StringRef &feature) {
  const bool decodes = id == GpuKernel::DecodedMma;
  return {.name = "tensor_core",
          .backend = "nvvm",
          .features = feature,
          .storage = id == GpuKernel::Tcgen05 ? OperandStorage::Swizzled
                                              : OperandStorage::Either,
          .check = decodes ? rules::checkRunsOfAnyBlocks
                           : rules::checkBlockScaledMma,
          .gpuId = id,
          .findDrawback = decodes ? rules::checkFewPieces : nullptr,
          .rank = TiledRank,
          .launch = kernel.getName(),
          .takesGroups = true};
}

/// The wgmma kernel cannot scale the sum of each block, so it takes only
/// weights whose scales can be applied before the MMA.
static std::optional<std::string> checkWgmmaFragments(DotOp dot,
                                                      const Target &target) {
  if (std::optional<std::string> obstacle = rules::checkFragments(dot, target))
    return obstacle;
  const scaleloom::MmaType mma = chooseFragments(dot);
  if (mma == scaleloom::MmaType::I8 ||
      scaleloom::FragmentLayout(getFormat(dot.getRhs().getType()), mma)
              .getScaling() == scaleloom::FragmentScaling::PerBlock)
    return "it needs weights that one bf16 holds, scales included";
  return std::nullopt;
}

static Kernel describeTiledFragments(const DeviceKernel &kernel,
                                     const StringRef &feature,
                                     Kernel::Check check) {
  return {.name = "tensor_core",
          .backend = "nvvm",
          .features = feature,
          .storage = OperandStorage::Fragments,
          .check = check,
          .gpuId = GpuKernel::FragmentMma,
          .rank = TiledRank,
          .launch = kernel.getName(),
          .takesGroups = true};
}

static std::optional<std::string> checkSwizzledNvfp4(DotOp dot,
                                                     const Target &) {
  for (OpOperand *operand : dot.getFactors())
    if (const Format format = getFormat(operand->get().getType());
        format.element != ElementType::E2M1 || format.rounding ||
        format.getNumInnerLevels() != 1 ||
        format.levels[0] != ScaleLevel{ElementType::E4M3, 1, 16})
      return "it needs two NVFP4 operands";
  auto weights = cast<ScaledType>(dot.getRhs().getType());
  auto relayout = dot.getRhs().getDefiningOp<RelayoutOp>();
  // Routing gives a parameter the layout that its file has.
  auto parameter = dot.getRhs().getDefiningOp<ParameterOp>();
  const bool isSwizzled =
      weights.getLayout() == Layout::getSwizzled128x4() ||
      (parameter && !dot.getBackend() && !weights.getPacked() &&
       parameter.getStored() == "swizzled_128x4");
  if (!isSwizzled || (relayout && !isKnownAtLoad(relayout)))
    return "its right operand's scales are not stored swizzled";
  if (weights.getColumns() % 32 != 0 ||
      ShapedType::isDynamicShape(weights.getShape()))
    return "it needs a static right operand, whose K is a multiple of 32";
  return std::nullopt;
}

static std::optional<std::string> checkThinRows(DotOp dot,
                                                const Target &target) {
  // Block-scaled MMAs have tiles of 16 rows too, and need nothing decoded.
  const int64_t limit =
      target.hasBlockScaledMma() && !rules::checkBlockScaledMma(dot, target)
          ? rules::kSmallM
          : device::small_m_mma::kMaxRows;
  const int64_t rows = dot.getType().getShape().end()[-2];
  if ((ShapedType::isDynamic(rows) ? getMaxExtent(dot) : rows) <= limit)
    return std::nullopt;
  return "it is for up to " + std::to_string(limit) + " rows";
}

static Kernel describeSmallMMma(const DeviceKernel &kernel,
                                const StringRef &feature,
                                OperandStorage storage, Kernel::Check check) {
  return {.name = "small_m",
          .backend = "nvvm",
          .features = feature,
          .storage = storage,
          .check = check,
          .gpuId = GpuKernel::SmallMMma,
          .findDrawback = storage == OperandStorage::Fragments
                              ? checkThinRows
                              : rules::checkFewRows,
          .rank = FewRowsRank,
          .launch = kernel.getName(),
          .maxRows = device::small_m_mma::kMaxRows,
          .takesGroups = true};
}

namespace {
struct NVVMBackend final : GpuBackend {
  using GpuBackend::GpuBackend;

  void populatePatterns(RewritePatternSet &patterns,
                        const LoweringContext &context) const override {
    GpuBackend::populatePatterns(patterns, context);
    populateFragmentPatterns(patterns);
  }
};
} // namespace

const Backend &sl::getNVVMBackend() {
  const DeviceKernel &tcgen05 = getTcgen05Kernel(),
                     &warpMma = getWarpMmaKernel(), &wgmma = getWgmmaKernel(),
                     &decodedMma = getDecodedMmaKernel();
  static constexpr StringRef hasTcgen05 = feature::kTcgen05,
                             hasWarpMma = feature::kBlockScaledWarpMma,
                             hasWgmma = feature::kWgmma,
                             hasMma16 = feature::kMma16,
                             convertsFp4 = feature::kFp4Conversion;
  static const Kernel kernels[] = {
      describeSmallMMma(getSmallMFp4Kernel(), convertsFp4,
                        OperandStorage::Either, checkSwizzledNvfp4),
      describeSmallMMma(getSmallMMmaKernel(), hasMma16,
                        OperandStorage::Fragments, rules::checkFragments),
      describeSmallM("nvvm", OperandStorage::Either),
      describeTensorCore(tcgen05, GpuKernel::Tcgen05, hasTcgen05),
      describeTensorCore(warpMma, GpuKernel::WarpMma, hasWarpMma),
      describeTiledFragments(getWgmmaFragmentKernel(), hasWgmma,
                             checkWgmmaFragments),
      describeTiledFragments(getMmaFragmentKernel(), hasMma16,
                             rules::checkFragments),
      describeTensorCore(wgmma, GpuKernel::DecodedMma, hasWgmma),
      describeTensorCore(decodedMma, GpuKernel::DecodedMma, hasMma16),
      describeNaive("nvvm", OperandStorage::Either)};
  static const NVVMBackend backend(
      "nvvm", DeviceKind::Cuda, kernels,
      llvm::to_vector(llvm::concat<const DeviceKernel *const>(
          SmallVector<const DeviceKernel *>{
              &tcgen05, &warpMma, &wgmma, &decodedMma, &getSmallMMmaKernel(),
              &getSmallMFp4Kernel(), &getWgmmaFragmentKernel(),
              &getMmaFragmentKernel()},
          getFragmentOperandKernels())));
  return backend;
}
