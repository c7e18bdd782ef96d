//===- Kernels.cpp - The catalogue that routing picks from ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Target/Kernels.h"
#include "scaleloom/Backend/Cudnn/Rules.h"
#include "scaleloom/Backend/GPU/Rules.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::sl;
using scaleloom::DotKernel;

template <DotKernel Id>
static std::optional<std::string> checkFormats(DotOp dot, const Target &) {
  return findKernelObstacle(Id, getFormat(dot.getLhs().getType()),
                            getFormat(dot.getRhs().getType()),
                            getElementType(dot.getAcc()));
}

static std::optional<std::string> takeAnything(DotOp, const Target &) {
  return std::nullopt;
}

/// Ours have not been timed on a chip, so cuDNN comes first where it needs no
/// help.
static std::optional<std::string> checkWholeEpilogue(DotOp dot,
                                                     const Target &target) {
  if (cudnn::Epilogue(dot, target).isWhole)
    return std::nullopt;
  return "it would leave part of the epilogue to a loop";
}

static std::optional<std::string> isLastResort(DotOp, const Target &) {
  return "it is slower";
}

static constexpr StringRef kTcgen05[] = {feature::kTcgen05};
static constexpr StringRef kWarpMma[] = {feature::kBlockScaledWarpMma};
static constexpr StringRef kMma16[] = {feature::kMma16};
static constexpr StringRef kDot2[] = {feature::kDot2};
static constexpr StringRef kDot4[] = {feature::kDot4};
static constexpr StringRef kBlockScaledMma[] = {feature::kTcgen05,
                                                feature::kBlockScaledWarpMma};

static constexpr Kernel kKernels[] = {
    {"int4",
     "cpu",
     {},
     OperandStorage::Panels,
     checkFormats<DotKernel::Int4>,
     DotKernel::Int4},
    {"int8",
     "cpu",
     {},
     OperandStorage::Panels,
     checkFormats<DotKernel::Int8>,
     DotKernel::Int8},
    {"fma",
     "cpu",
     {},
     OperandStorage::Panels,
     checkFormats<DotKernel::Fma>,
     DotKernel::Fma},
    {"small_m",
     "nvvm",
     {},
     OperandStorage::Either,
     rules::checkRuns,
     {},
     GpuKernel::SmallM,
     rules::checkFewRows},
    {"block_scaled_matmul",
     "cudnn",
     kBlockScaledMma,
     OperandStorage::Swizzled,
     cudnn::checkBlockScaledMatmul,
     {},
     {},
     checkWholeEpilogue},
    {"dequantize_matmul",
     "cudnn",
     kMma16,
     OperandStorage::RowMajor,
     cudnn::checkDequantizeMatmul,
     {},
     {},
     checkWholeEpilogue},
    {"tensor_core",
     "nvvm",
     kTcgen05,
     OperandStorage::Swizzled,
     rules::checkBlockScaledMma,
     {},
     GpuKernel::Tcgen05},
    {"tensor_core",
     "nvvm",
     kWarpMma,
     OperandStorage::Either,
     rules::checkBlockScaledMma,
     {},
     GpuKernel::WarpMma},
    {"tensor_core",
     "nvvm",
     kMma16,
     OperandStorage::Either,
     rules::checkRuns,
     {},
     GpuKernel::DecodedMma,
     rules::checkFewPieces},
    {"naive",
     "nvvm",
     {},
     OperandStorage::Either,
     takeAnything,
     {},
     GpuKernel::Naive,
     isLastResort},
    {"small_m",
     "rocdl",
     {},
     OperandStorage::RowMajor,
     rules::checkRuns,
     {},
     GpuKernel::SmallM,
     rules::checkFewRows},
    {"dot4",
     "rocdl",
     kDot4,
     OperandStorage::RowMajor,
     rules::checkDot4,
     {},
     GpuKernel::Dot4},
    {"dot2",
     "rocdl",
     kDot2,
     OperandStorage::RowMajor,
     rules::checkDot2,
     {},
     GpuKernel::Dot2},
    {"fma",
     "rocdl",
     {},
     OperandStorage::RowMajor,
     rules::checkRuns,
     {},
     GpuKernel::Fma},
    {"naive",
     "rocdl",
     {},
     OperandStorage::RowMajor,
     takeAnything,
     {},
     GpuKernel::Naive,
     isLastResort},
};

std::optional<std::string> Kernel::findObstacle(DotOp dot,
                                                const Target &target) const {
  if (!features.empty() && llvm::none_of(features, [&](StringRef feature) {
        return target.has(feature);
      }))
    return (target.name + " has no " + llvm::join(features, " or ")).str();
  return check(dot, target);
}

SmallVector<const Kernel *> sl::getKernels(const Target &target) {
  SmallVector<const Kernel *> kernels = target.addedKernels;
  for (const Kernel &kernel : kKernels)
    if (llvm::is_contained(target.getBackends(), kernel.backend))
      kernels.push_back(&kernel);
  return kernels;
}

const Kernel *sl::lookupKernel(DotOp dot, const Target &target) {
  for (const Kernel *kernel : getKernels(target))
    if (dot.getKernel() == kernel->name &&
        dot.getBackend() == kernel->backend &&
        !kernel->findObstacle(dot, target))
      return kernel;
  return nullptr;
}

const Kernel *sl::chooseKernel(ArrayRef<const Kernel *> kernels, DotOp dot,
                               const Target &target) {
  const Kernel *passedOver = nullptr;
  for (const Kernel *kernel : kernels) {
    if (kernel->findObstacle(dot, target))
      continue;
    if (!kernel->findDrawback || !kernel->findDrawback(dot, target))
      return kernel;
    passedOver = passedOver ? passedOver : kernel;
  }
  return passedOver;
}

bool sl::hasQuantizedOperand(DotOp dot) {
  return getFormat(dot.getLhs().getType()).isQuantized() ||
         getFormat(dot.getRhs().getType()).isQuantized();
}
