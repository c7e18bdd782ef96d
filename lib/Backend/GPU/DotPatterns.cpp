//===- DotPatterns.cpp - From a routed dot to its launch ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Patterns.h"
#include "DotKernels.h"
#include "GpuBackend.h"
#include "scaleloom/Backend/GPU/Rules.h"
#include "scaleloom/Dialect/SL/Utils/Moves.h"

using namespace mlir;
using namespace mlir::sl;

/// Whether `move` swaps the last two axes of a whole tensor, into `type`'s.
static bool isWholeTranspose(const Move &move, ScaledType type) {
  const scaleloom::Movement &movement = move.movement;
  if (!move.keepsBits || move.isFree() || movement.offset != 0 ||
      movement.sourceSize != movement.getResultSize())
    return false;
  const int64_t n = type.getRows(), k = type.getColumns();
  ArrayRef<scaleloom::Movement::Dimension> dimensions = movement.dimensions;
  auto is = [&](size_t fromEnd, int64_t size, int64_t stride) {
    const scaleloom::Movement::Dimension &dimension =
        dimensions[dimensions.size() - fromEnd];
    return dimension.size == size && dimension.stride == stride &&
           dimension.begin == 0 && dimension.end == size;
  };
  return (dimensions.size() == 2 ||
          (dimensions.size() == 3 && is(3, dimensions[0].size, n * k))) &&
         is(2, n, 1) && is(1, k, n);
}

/// Whether `use` is the right operand of a dot whose kernel can also read
/// transposed codes. That is dl_dot4, or the few-rows kernel that replaces it
/// in small calls.
static bool readsEitherWayRound(OpOperand &use, const Target &target) {
  auto dot = dyn_cast<DotOp>(use.getOwner());
  const Kernel *kernel =
      dot && &use == &dot.getRhsMutable() ? lookupKernel(dot, target) : nullptr;
  if (kernel && kernel->gpuId == GpuKernel::SmallM)
    return ShapedType::isDynamic(dot.getType().getShape().end()[-2]) &&
           target.has(feature::kDot4) && !rules::checkDot4(dot, target);
  return kernel && kernel->gpuId == GpuKernel::Dot4;
}

/// If the codes of `assemble` are a transpose that only such dots use, returns
/// the input of the transpose. Otherwise null.
static Value findTransposedCodes(AssembleOp assemble, const Target &target) {
  Value codes = assemble.getParts().front();
  if (!codes.hasOneUse() ||
      !llvm::all_of(assemble->getUses(), [&](OpOperand &use) {
        return readsEitherWayRound(use, target);
      }))
    return nullptr;
  std::optional<Move> move = Move::match(codes);
  return move && isWholeTranspose(*move, assemble.getType()) ? move->source
                                                             : nullptr;
}

const GpuDotKernel &sl::getGpuDotKernel(const Kernel &kernel,
                                        MLIRContext *context) {
  return *static_cast<const GpuDotKernel *>(
      *llvm::find_if(getBackend(kernel.backend, context).getDeviceKernels(),
                     [&](const DeviceKernel *own) {
                       return own->getName() == kernel.launch;
                     }));
}

kernel::LaunchOp sl::createDotLaunch(OpBuilder &builder, Operation *dot,
                                     StringRef kernel, ValueRange inputs,
                                     SmallVector<NamedAttribute> config,
                                     const LoweringContext &context) {
  if (Attribute splits = dot->getAttr(SLDialect::kSplitsAttr))
    config.emplace_back("splits", splits);
  auto launch = createStepFor<kernel::LaunchOp>(
      builder, dot, inputs, dot->getResultTypes(),
      nameKernel(builder, kernel, config));
  launch.setEpilogueAttr(context.outliner.outlineEpilogue(dot->getRegion(0)));
  launch.setFallbackAttr(dot->getAttrOfType<StringAttr>("fallback"));
  if (auto tile = dot->getAttrOfType<ArrayAttr>(SLDialect::kTileAttr))
    launch.setTile(ArrayRef(llvm::map_to_vector(
        tile.getAsRange<IntegerAttr>(),
        [](IntegerAttr size) { return size.getValue().getSExtValue(); })));
  return launch;
}

static LogicalResult launchDot(DotOp dot, PatternRewriter &rewriter,
                               const LoweringContext &context) {
  const Kernel *kernel = matchRoutedDot(dot, rewriter, context.target);
  if (!kernel)
    return failure();
  if (sharesBytes(dot.getType()))
    return notifyNotRouted(dot, rewriter, context.target);

  SmallVector<Value> inputs = dot->getOperands();
  SmallVector<NamedAttribute> config = {{"acc", dot.getAccAttr()}};
  auto assemble = dot.getRhs().getDefiningOp<AssembleOp>();
  if (Value stored =
          assemble ? findTransposedCodes(assemble, context.target) : nullptr) {
    SmallVector<Value> parts = assemble.getParts();
    parts[0] = kernel::ViewOp::create(rewriter, dot.getLoc(),
                                      parts[0].getType(), stored);
    inputs[1] =
        AssembleOp::create(rewriter, dot.getLoc(), assemble.getType(), parts);
    config.emplace_back("rhs_transposed", rewriter.getUnitAttr());
  }

  getGpuDotKernel(*kernel, dot.getContext())
      .prepareInputs(rewriter, dot, inputs);
  rewriter.replaceOp(dot, createDotLaunch(rewriter, dot, kernel->launch, inputs,
                                          config, context));
  return success();
}

void sl::populateGpuDotPatterns(RewritePatternSet &patterns,
                                const LoweringContext &context) {
  addLowering(patterns, context, launchDot);
}
