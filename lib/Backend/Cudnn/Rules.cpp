//===- Rules.cpp - What cuDNN's block-scaled graphs take ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Backend/Cudnn/Rules.h"
#include "scaleloom/Dialect/SL/Utils/GroupDot.h"
#include "scaleloom/Target/Kernels.h"

#include "support/Version.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::sl;
using enum scaleloom::ElementType;

using Obstacle = std::optional<std::string>;

/// The most epilogue ops that become pointwise nodes. Any further ones run as a
/// separate loop.
static constexpr size_t kMaxSteps = 4;

static Obstacle requireVersion(const Target &target, int version,
                               StringRef what) {
  if (target.cudnnVersion >= version)
    return std::nullopt;
  return what.str() + " needs cuDNN " + scaleloom::formatCudnnVersion(version) +
         ", and the plan is for " +
         scaleloom::formatCudnnVersion(target.cudnnVersion);
}

/// Whether `format` is NVFP4, MXFP4 or MXFP8, with any global scales. A ragged
/// dot may have any outer scales that are constant along K, because our own
/// `finish_groups` launch applies them.
static bool isMicroscaled(const Format &format, bool isRagged) {
  if (format.levels.empty() ||
      !llvm::all_of(
          llvm::drop_begin(format.levels), [&](const ScaleLevel &level) {
            return (isRagged ? !level.variesAlongK() : level.isGlobal()) &&
                   !level.isOffset && getBitWidth(level.type) >= 16;
          }))
    return false;
  if (format.levels[0] == ScaleLevel{E4M3, 1, 16})
    return format.element == E2M1;
  return format.levels[0] == ScaleLevel{E8M0, 1, 32} &&
         llvm::is_contained({E2M1, E4M3, E5M2}, format.element);
}

static Obstacle checkScaled(OpOperand &operand, const Target &target) {
  Type type = operand.get().getType();
  Format format = getFormat(type);
  std::string side = operand.getOperandNumber() == 0 ? "the left operand"
                                                     : "the right operand";
  if (!isMicroscaled(format, isGroupDot(cast<DotOp>(operand.getOwner()))))
    return side + " is not NVFP4, MXFP4 or MXFP8";
  if (format.rounding)
    return side + "'s values are rounded to " +
           std::string(getName(*format.rounding)) + " first";
  if (int64_t k = getShape(type).back(); format.element == E2M1 && k % 32 != 0)
    return "FP4 needs a K that is a multiple of 32, and K = " +
           std::to_string(k);
  if (format.levels.size() > 1)
    return requireVersion(target, cudnn::kEpilogueVersion, "a global scale");
  return std::nullopt;
}

static bool isPlain(Value operand) {
  return !getFormat(operand.getType()).isQuantized();
}

Obstacle cudnn::checkBlockScaledMatmul(DotOp dot, const Target &target) {
  for (OpOperand *operand : dot.getFactors())
    if (isPlain(operand->get()))
      return "it needs two scaled operands, and one is plain " +
             std::string(getName(getFormat(operand->get().getType()).element));
  for (OpOperand *operand : dot.getFactors())
    if (Obstacle obstacle = checkScaled(*operand, target))
      return obstacle;
  Format lhs = getFormat(dot.getLhs().getType());
  Format rhs = getFormat(dot.getRhs().getType());
  if (lhs.levels[0] != rhs.levels[0] ||
      getBitWidth(lhs.element) != getBitWidth(rhs.element))
    return "both operands must be NVFP4, both MXFP4 or both MXFP8";
  return isGroupDot(dot)
             ? requireVersion(target, kGroupedMatmulVersion, "a ragged dot")
             : requireVersion(target, kBlockScaledMatmulVersion, "it");
}

Obstacle cudnn::findXlaObstacle(DotOp dot) {
  return checkBlockScaledMatmul(dot, Target(*scaleloom::lookupChip("sm_100a")));
}

ElementType cudnn::getDequantizedType(DotOp dot, bool isBlockScaledMatmul) {
  if (isBlockScaledMatmul)
    return F32;
  for (Value operand : {dot.getLhs(), dot.getRhs()})
    if (isPlain(operand))
      return getFormat(operand.getType()).element;
  return BF16;
}

Obstacle cudnn::checkDequantizeMatmul(DotOp dot, const Target &target) {
  if (!hasQuantizedOperand(dot))
    return "it needs a scaled operand";
  ElementType wide = getDequantizedType(dot, /*isBlockScaledMatmul=*/false);
  if (wide == F32)
    return "it would narrow the f32 operand; --activations=bf16 allows that";
  for (OpOperand *operand : dot.getFactors()) {
    if (isPlain(operand->get()))
      continue;
    if (Obstacle obstacle = checkScaled(*operand, target))
      return obstacle;
    if (wide == F16 &&
        getFormat(operand->get().getType()).levels[0].type == E8M0)
      return "it would dequantize to f16, which lacks the range of E8M0 scales";
  }
  if (!isPlain(dot.getLhs()) && !isPlain(dot.getRhs()) &&
      target.hasBlockScaledMma())
    return "on this chip it is for dots with one plain operand";
  return requireVersion(target, kRowMajorScalesVersion, "it");
}

// None of our GPU code has run on hardware, so the choice of when to trust
// cuDNN follows FlashInfer, which has: see its `gemm_base.py` and
// `gemm_bf16_fp4.py`.

static bool isHalfTimesFp4(const Format &lhs, const Format &rhs) {
  return lhs.isQuantized() != rhs.isQuantized() &&
         (lhs.element == E2M1 || rhs.element == E2M1);
}

cudnn::Requirement cudnn::getTrustedVersion(Type lhs, Type rhs,
                                            const Target &target) {
  const Format left = getFormat(lhs), right = getFormat(rhs);
  if (isHalfTimesFp4(left, right))
    return {92301, "a 16-bit float times FP4"};
  if (left.element == E2M1 && left.levels[0].type == E8M0 &&
      target.has(feature::kBlockScaledWarpMma))
    return {91400, "MXFP4 on this chip"};
  return {0, ""};
}

Obstacle cudnn::findDrawback(DotOp dot, const Target &target) {
  constexpr int64_t minMxfp8Size = 128;
  const Type lhs = dot.getLhs().getType(), rhs = dot.getRhs().getType();
  const Format left = getFormat(lhs), right = getFormat(rhs);
  if (isGroupDot(dot))
    return "a ragged dot would take two more launches, and read idle experts";
  if (!Epilogue(dot, target).isWhole)
    return "it would leave part of the epilogue to a loop";
  if ((getBitWidth(left.element) == 8 || getBitWidth(right.element) == 8) &&
      llvm::min_element(getShape(rhs).take_back(2))[0] < minMxfp8Size)
    return "cuDNN has given wrong results for MXFP8 with N or K below " +
           std::to_string(minMxfp8Size);
  if (!target.hasBlockScaledMma() && isHalfTimesFp4(left, right))
    return "a 16-bit float times FP4 is known to work only on Blackwell";
  if (!target.hasBlockScaledMma() && ShapedType::isDynamicShape(getShape(lhs)))
    return "it would compile a kernel at each new value of the dynamic "
           "extent";
  const Requirement trusted = getTrustedVersion(lhs, rhs, target);
  return requireVersion(target, trusted.version, trusted.reason);
}

bool cudnn::fitsOneBatch(ArrayRef<int64_t> operand, ArrayRef<int64_t> result) {
  ArrayRef<int64_t> batch = operand.drop_back(2);
  return batch == result.drop_back(2) ||
         llvm::all_of(batch, [](int64_t size) { return size == 1; });
}

static std::optional<cudnn::Epilogue::Step> matchStep(DotOp dot, Value input) {
  Operation *op = *input.user_begin();
  if (!isa<arith::MulFOp, arith::AddFOp>(op))
    return std::nullopt;
  cudnn::Epilogue::Step step = {isa<arith::MulFOp>(op), {}, {}};
  Value other = op->getOperand(op->getOperand(0) == input ? 1 : 0);
  if (matchPattern(other, m_Constant(&step.constant)))
    return step;
  if (auto widened = other.getDefiningOp<arith::ExtFOp>())
    other = widened.getIn();
  auto argument = dyn_cast<BlockArgument>(other);
  if (!argument || other.getType().getIntOrFloatBitWidth() < 16)
    return std::nullopt;
  step.tensor = dot.getExtras()[argument.getArgNumber() - 1];
  return cudnn::fitsOneBatch(getShape(step.tensor.getType()),
                             dot.getType().getShape())
             ? std::optional(step)
             : std::nullopt;
}

cudnn::Epilogue::Epilogue(DotOp dot, const Target &target) {
  if (dot.getEpilogue().empty())
    return;
  Block &body = dot.getEpilogue().front();
  last = body.getArgument(0);
  while (last.hasOneUse() && steps.size() < kMaxSteps &&
         target.cudnnVersion >= kEpilogueVersion) {
    std::optional<Step> step = matchStep(dot, last);
    if (!step)
      break;
    steps.push_back(*step);
    last = last.user_begin()->getResult(0);
  }
  if (last.hasOneUse())
    if (auto cast = dyn_cast<arith::TruncFOp>(*last.user_begin());
        cast && cast.getType().getIntOrFloatBitWidth() == 16)
      last = cast;
  isWhole = last == body.getTerminator()->getOperand(0);
}
