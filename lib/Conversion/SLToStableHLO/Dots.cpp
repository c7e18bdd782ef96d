//===- Dots.cpp - Dots, as XLA's call of cuDNN ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "StableHLOBuilder.h"
#include "scaleloom/Backend/Cudnn/Rules.h"
#include "scaleloom/Conversion/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/Epilogue.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::sl {
#define GEN_PASS_DEF_CONVERTSLDOTSTOSTABLEHLO
#include "scaleloom/Conversion/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

static constexpr int64_t kTileRows = 128;

static SmallVector<int64_t> withRows(ArrayRef<int64_t> shape, int64_t rows) {
  SmallVector<int64_t> changed(shape);
  changed.end()[-2] = rows;
  return changed;
}

namespace {
/// One operand as the call takes it: `[B, rows, K]` or `[rows, K]`, in whole
/// tiles.
struct CudnnOperand {
  /// With `joinsBatch` the matrices are stacked into one. Their swizzled scales
  /// stay valid, as each matrix is padded to whole tiles of rows.
  CudnnOperand(OpBuilder &builder, Value value, bool joinsBatch) {
    const Location location = value.getLoc();
    const ScaledType type = cast<ScaledType>(value.getType())
                                .withLayout(Layout::getSwizzled128x4())
                                .withZeroPadding();
    const ValueRange parts =
        DisassembleOp::create(
            builder, location,
            RelayoutOp::create(builder, location, type, value))
            .getParts();
    paddedRows = scaleloom::roundUp(type.getRows(), kTileRows);
    const int64_t batch = llvm::product_of(type.getShape().drop_back(2));
    auto flatten = [&](Value part) {
      const int64_t columns = getShape(part.getType()).back();
      return joinsBatch ? createReshape(builder, location, part,
                                        {batch * paddedRows, columns})
                        : createReshape(builder, location, part,
                                        {batch, paddedRows, columns});
    };
    codes =
        flatten(createPad(builder, location, parts[0],
                          SmallVector<int64_t>(type.getShape().size()),
                          withRows(type.getShape(), paddedRows),
                          builder.getZeroAttr(getElementTypeOrSelf(parts[0]))));
    scales = flatten(parts[1]);
    globals = parts.drop_front(2);
  }

  int64_t paddedRows;
  Value codes, scales;
  SmallVector<Value> globals;
};
} // namespace

/// The type to which the epilogue rounds, if that is all that it does.
static Type getOnlyRounding(DotOp dot) {
  Block *body =
      dot.getEpilogue().empty() ? nullptr : &dot.getEpilogue().front();
  auto rounding = body ? body->getTerminator()
                             ->getOperand(0)
                             .getDefiningOp<arith::TruncFOp>()
                       : nullptr;
  return rounding && rounding.getIn() == body->getArgument(0) &&
                 !rounding.getRoundingmode() &&
                 isa<BFloat16Type, Float16Type>(rounding.getType())
             ? rounding.getType()
             : Type();
}

static Value createCudnnCall(OpBuilder &builder, DotOp dot) {
  const Location location = dot.getLoc();
  const bool joinsBatch = getShape(dot.getRhs().getType()).size() == 2;
  const CudnnOperand lhs(builder, dot.getLhs(), joinsBatch),
      rhs(builder, dot.getRhs(), joinsBatch);
  const Type rounded = lhs.globals.empty() && rhs.globals.empty()
                           ? getOnlyRounding(dot)
                           : Type();
  const Type f32 = builder.getF32Type();

  SmallVector<int64_t> shape(getShape(lhs.codes.getType()));
  shape.back() = rhs.paddedRows;
  // XLA sizes the second result, cuDNN's workspace, itself.
  const Type results[] = {
      RankedTensorType::get(shape, rounded ? rounded : f32),
      RankedTensorType::get({0},
                            builder.getIntegerType(8, /*isSigned=*/false))};
  Value sums =
      createStableHLO(
          builder, location, "custom_call", results,
          {lhs.codes, rhs.codes, lhs.scales, rhs.scales},
          builder.getNamedAttr("call_target_name",
                               builder.getStringAttr("__cudnn$blockScaledDot")))
          ->getResult(0);
  shape = withRows(dot.getType().getShape(), lhs.paddedRows);
  shape.back() = rhs.paddedRows;
  sums = createSlice(
      builder, location, createReshape(builder, location, sums, shape),
      SmallVector<int64_t>(shape.size()), dot.getType().getShape());

  // Before 9.13, cuDNN would leave a global scale out silently.
  for (Value global : llvm::concat<const Value>(lhs.globals, rhs.globals))
    sums = createElementwise(
        builder, location, {sums, global}, dot.getType().getShape(), f32,
        [&](OpBuilder &inner, Location, ValueRange x) -> Value {
          return arith::MulFOp::create(
              inner, location, x[0],
              createFloatCast(inner, location, x[1], f32));
        });
  return rounded ? sums : createEpilogueLoop(builder, dot, sums);
}

static Value createDotGeneral(OpBuilder &builder, DotOp dot) {
  const Location location = dot.getLoc();
  SmallVector<Value> operands;
  SmallVector<int64_t> last;
  for (Value operand : {dot.getLhs(), dot.getRhs()}) {
    auto wide =
        RankedTensorType::get(getShape(operand.getType()), dot.getAcc());
    operands.push_back(
        isa<ScaledType>(operand.getType())
            ? Value(DequantizeOp::create(builder, location, wide, operand))
            : createStableHLO(builder, location, "convert", wide, operand)
                  ->getResult(0));
    last.push_back(wide.getRank() - 1);
  }
  const std::string batch = llvm::join(
      llvm::map_range(llvm::seq(last[1] - 1),
                      [](int64_t dim) { return std::to_string(dim); }),
      ", ");
  auto parse = [&](StringRef name, const std::string &text) {
    return builder.getNamedAttr(name,
                                parseAttribute(text, builder.getContext()));
  };
  // By default, XLA would round f32 operands to TF32.
  const NamedAttribute attributes[] = {
      parse("dot_dimension_numbers",
            llvm::formatv("#stablehlo.dot<lhs_batching_dimensions = [{0}], "
                          "rhs_batching_dimensions = [{0}], "
                          "lhs_contracting_dimensions = [{1}], "
                          "rhs_contracting_dimensions = [{2}]>",
                          batch, last[0], last[1])),
      parse("precision_config",
            "[#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]")};
  return createEpilogueLoop(builder, dot,
                            createStableHLO(builder, location, "dot_general",
                                            dot.getType().clone(dot.getAcc()),
                                            operands, attributes)
                                ->getResult(0));
}

namespace {
struct ConvertSLDotsToStableHLOPass
    : sl::impl::ConvertSLDotsToStableHLOBase<ConvertSLDotsToStableHLOPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(loadStableHLO(module)))
      return signalPassFailure();
    if (auto ragged = collectOps<RaggedDotOp>(module); !ragged.empty()) {
      ragged.front().emitOpError(
          "has no StableHLO form here; leave it as chlo.ragged_dot, "
          "or take the exit to linalg");
      return signalPassFailure();
    }
    undoHoisting(module);
    replaceScaledTypes(module, [](ScaledType type) {
      return type.getPacked() ? type.withLayout({}) : type;
    });
    for (DotOp dot : collectOps<DotOp>(module)) {
      if (!dot.getType().hasStaticShape() || !dot.getAcc().isF32()) {
        dot.emitOpError(
            "becomes StableHLO only with static shapes and an f32 sum");
        return signalPassFailure();
      }
      IRRewriter rewriter(dot);
      std::optional<std::string> obstacle = cudnn::findXlaObstacle(dot);
      if (obstacle)
        dot.emitRemark("falling back to dequantize, then dot: ") << *obstacle;
      rewriter.replaceOp(dot, obstacle ? createDotGeneral(rewriter, dot)
                                       : createCudnnCall(rewriter, dot));
    }
  }
};
} // namespace
