//===- GraphVerifier.cpp - The graphs that cuDNN computes rightly ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Builtin.h"
#include "scaleloom/Backend/Cudnn/Rules.h"
#include "scaleloom/Dialect/Kernel/Utils/Checks.h"
#include "support/Version.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::CudnnMatmulOp;

cudnn::Requirement cudnn::getRequirement(CudnnMatmulOp op) {
  if (op.isGrouped())
    return {kGroupedMatmulVersion, "ragged dots"};
  for (Type factor : llvm::to_vector(op.getInputs().take_front(2).getTypes()))
    if (auto scaled = dyn_cast<ScaledType>(kernel::getValueType(factor));
        scaled && scaled.getLayoutAttr() && scaled.getLayout().isRowMajor())
      return {kRowMajorScalesVersion, "row-major scales"};
  if (!op.getNodes().empty())
    return {kEpilogueVersion, "a global scale or a bias"};
  return {kBlockScaledMatmulVersion, "block-scaled dots"};
}

cudnn::Requirement cudnn::chooseRequirement(CudnnMatmulOp op,
                                            const Target &target) {
  const SmallVector<Type> inputs = op.getInputTypes();
  const Requirement needed = getRequirement(op),
                    trusted = getTrustedVersion(inputs[0], inputs[1], target);
  return needed.version < trusted.version &&
                 trusted.version <= target.cudnnVersion
             ? trusted
             : needed;
}

cudnn::Requirement cudnn::getStatedRequirement(CudnnMatmulOp op,
                                               const Target &target) {
  const Requirement chosen = chooseRequirement(op, target);
  return op.getMinVersion() == scaleloom::formatCudnnVersion(chosen.version)
             ? chosen
             : getRequirement(op);
}

static bool isWideFloats(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor &&
         isa<Float16Type, BFloat16Type, Float32Type>(tensor.getElementType());
}

static bool fitsResult(ArrayRef<int64_t> shape, ArrayRef<int64_t> result) {
  auto fits = [](int64_t size, int64_t full) {
    return size == 1 || size == full;
  };
  return shape.empty() || (std::ranges::equal(shape, result, fits) &&
                           cudnn::fitsOneBatch(shape, result));
}

static LogicalResult verifyNodes(CudnnMatmulOp op) {
  const SmallVector<Type> inputs = op.getInputTypes();
  for (auto [index, node] : llvm::enumerate(op.getNodes())) {
    if (!llvm::is_contained({"mul", "add"}, cast<StringAttr>(node).getValue()))
      return op.emitOpError("has the pointwise node ")
             << node << "; write \"mul\" or \"add\", or use a loop";
    if (const Type type = inputs[2 + index];
        !isWideFloats(type) ||
        !fitsResult(getShape(type), getShape(op.getOutputTypes().front())))
      return op.emitOpError("needs the operand of node ")
             << index
             << " to be f16, bf16 or f32, and of rank 0 or else broadcast to "
                "the result, over the whole batch or none of it";
  }
  return success();
}

/// Checks the layouts of the scales. Both graphs read row-major scales, and
/// only the block-scaled one reads swizzled scales.
static LogicalResult verifyFactors(CudnnMatmulOp op) {
  for (Type factor : ArrayRef(op.getInputTypes()).take_front(2).vec()) {
    auto scaled = dyn_cast<ScaledType>(factor);
    if (!scaled)
      continue;
    if (scaled.getFormat().levels.size() > 1)
      return op.emitOpError("takes factors with one level of scales; make a "
                            "global scale a node, with kernel.split_global");
    const bool isSwizzled = op.usesBlockScaledMma() && scaled.isClean() &&
                            scaled.getLayout() == Layout::getSwizzled128x4();
    if (scaled.getPacked() || !(scaled.getLayout().isRowMajor() || isSwizzled))
      return op.emitOpError("@")
             << op.getKernel() << " reads scales in row_major"
             << (op.usesBlockScaledMma()
                     ? ", or in swizzled_128x4 with zero padding"
                     : "")
             << "; relayout " << scaled;
  }
  return success();
}

static LogicalResult verifyVersion(CudnnMatmulOp op, const Target &target) {
  const cudnn::Requirement needed = cudnn::getStatedRequirement(op, target);
  const std::string version = scaleloom::formatCudnnVersion(needed.version);
  if (op.getMinVersion() != version)
    return op.emitOpError("needs min_version \"")
           << version << "\", for " << needed.reason;
  if (needed.version > target.cudnnVersion)
    return op.emitOpError("needs cuDNN ")
           << version << " for " << needed.reason << ", and the plan is for "
           << scaleloom::formatCudnnVersion(target.cudnnVersion);
  return success();
}

LogicalResult cudnn::verifyGraph(CudnnMatmulOp op, const Target &target) {
  ArrayRef<Kernel> graphs = getCudnnBackend().getKernels();
  const auto *graph = llvm::find_if(
      graphs, [&](const Kernel &some) { return some.name == op.getKernel(); });
  if (graph == graphs.end())
    return op.emitOpError("names @")
           << op.getKernel() << ", but cuDNN has only "
           << CudnnMatmulOp::kBlockScaled << " and "
           << CudnnMatmulOp::kDequantize;
  const size_t inputs = 2 + op.getNodes().size() + op.isGrouped();
  if (failed(kernel::verifyArity(
          op, inputs, inputs, 1,
          "(lhs, rhs, one for each pointwise node) -> result")))
    return failure();
  const Type result = op.getOutputTypes().front();
  if (!isWideFloats(result))
    return op.emitOpError("gives f16, bf16 or f32; convert it with a loop");

  const Type f32 = Float32Type::get(op.getContext());
  SmallVector<Type> operands = op.getInputTypes();
  operands.truncate(2 + op.isGrouped());
  // An sl.ragged_dot has its left scales as they were before @pad_rows.
  if (auto rows = dyn_cast<ScaledType>(operands[0]); rows && op.isGrouped())
    operands[0] = rows.withLayout({});
  kernel::StandIn standIn(op, operands);
  const auto sums = cast<RankedTensorType>(result).clone(f32);
  FailureOr<DotOp> dot =
      op.isGrouped()
          ? standIn.verifyAsRaggedDot(/*byId=*/false, f32, sums, nullptr)
          : standIn.verifyAsDot(f32, sums, /*epilogue=*/nullptr);
  if (failed(dot) || failed(verifyFactors(op)) || failed(verifyNodes(op)))
    return failure();
  if (std::optional<std::string> obstacle = graph->findObstacle(*dot, target))
    return op.emitOpError("@")
           << op.getKernel() << " cannot take this dot: " << *obstacle;
  const Type wide = getScalarType(
      op.getContext(), getDequantizedType(*dot, op.usesBlockScaledMma()));
  if (op.getDequantized() != wide)
    return op.emitOpError("needs 'dequantized ") << wide << "'";
  return verifyVersion(op, target);
}
