//===- Loops.cpp - Moves and elementwise ops, as StableHLO ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "StableHLOBuilder.h"
#include "scaleloom/Conversion/Passes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Dialect/SL/Utils/TensorView.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringSwitch.h"

namespace mlir::sl {
#define GEN_PASS_DEF_CONVERTLINALGTOSTABLEHLO
#include "scaleloom/Conversion/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// Empty if StableHLO has no op that means the same.
static StringRef lookupElementwiseName(Operation *op) {
  if (auto rounding = dyn_cast<arith::TruncFOp>(op);
      rounding && rounding.getRoundingmode())
    return {};
  return llvm::StringSwitch<StringRef>(op->getName().getStringRef())
      .Cases({"arith.addf", "arith.addi"}, "add")
      .Cases({"arith.subf", "arith.subi"}, "subtract")
      .Cases({"arith.mulf", "arith.muli"}, "multiply")
      .Case("arith.divf", "divide")
      .Case("arith.negf", "negate")
      .Case("arith.maximumf", "maximum")
      .Case("arith.minimumf", "minimum")
      .Cases({"arith.extf", "arith.truncf", "arith.sitofp", "arith.uitofp",
              "arith.extsi", "arith.extui"},
             "convert")
      .Case("arith.bitcast", "bitcast_convert")
      .Case("math.absf", "abs")
      .Case("math.exp", "exponential")
      .Case("math.log", "log")
      .Case("math.rsqrt", "rsqrt")
      .Case("math.sqrt", "sqrt")
      .Case("math.tanh", "tanh")
      .Default({});
}

namespace {
/// Each `translate` returns null for a form that it does not take.
class Exporter {
public:
  explicit Exporter(Operation *op)
      : builder(op), location(op->getLoc()),
        type(cast<RankedTensorType>(op->getResult(0).getType())) {}

  Value translate(Operation *op) {
    return TypeSwitch<Operation *, Value>(op)
        .Case<arith::ConstantOp, linalg::FillOp, tensor::ExtractSliceOp,
              tensor::PadOp>([&](auto typed) { return translate(typed); })
        .Case<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
            [&](auto reshape) {
              return create("reshape", type, reshape.getSrc());
            })
        .Case([&](tensor::ConcatOp concat) {
          return create("concatenate", type, concat.getInputs(),
                        builder.getNamedAttr("dimension", concat.getDimAttr()));
        })
        .Case([&](UnrealizedConversionCastOp sign) {
          return create("bitcast_convert", type, sign.getInputs());
        })
        .Default([&](Operation *) {
          linalg::LinalgOp pointwise = asPointwise(op);
          return pointwise ? translatePointwise(pointwise) : Value();
        });
  }

private:
  Value create(StringRef name, Type result, ValueRange operands,
               ArrayRef<NamedAttribute> attributes = {}) {
    return createStableHLO(builder, location, name, result, operands,
                           attributes)
        ->getResult(0);
  }
  NamedAttribute getList(StringRef name, ArrayRef<int64_t> values) {
    return builder.getNamedAttr(name, builder.getDenseI64ArrayAttr(values));
  }
  Value createConstant(Value scalar, ArrayRef<int64_t> shape) {
    Attribute value;
    if (!scalar || !matchPattern(scalar, m_Constant(&value)))
      return {};
    auto tensor = RankedTensorType::get(shape, scalar.getType());
    return create(
        "constant", tensor, {},
        builder.getNamedAttr("value", DenseElementsAttr::get(tensor, value)));
  }

  Value translate(arith::ConstantOp op) {
    return create("constant", type, {},
                  builder.getNamedAttr("value", op.getValue()));
  }
  Value translate(linalg::FillOp op) {
    return op.value().getType() == type.getElementType()
               ? createConstant(op.value(), type.getShape())
               : Value();
  }

  Value translate(tensor::ExtractSliceOp op) {
    if (op->getNumOperands() != 1)
      return {};
    SmallVector<int64_t> limits;
    for (auto [start, size, step] : llvm::zip_equal(
             op.getStaticOffsets(), op.getStaticSizes(), op.getStaticStrides()))
      limits.push_back(start + (size - 1) * step + 1);
    Value slice =
        create("slice", type.clone(op.getStaticSizes()), op.getSource(),
               {getList("start_indices", op.getStaticOffsets()),
                getList("limit_indices", limits),
                getList("strides", op.getStaticStrides())});
    return slice.getType() == type ? slice : create("reshape", type, slice);
  }

  Value translate(tensor::PadOp op) {
    Value fill = op->getNumOperands() == 1
                     ? createConstant(op.getConstantPaddingValue(), {})
                     : Value();
    return fill ? create("pad", type, {op.getSource(), fill},
                         {getList("edge_padding_low", op.getStaticLow()),
                          getList("edge_padding_high", op.getStaticHigh()),
                          getList("interior_padding",
                                  SmallVector<int64_t>(type.getRank()))})
                : Value();
  }

  /// An input, in the shape of the result.
  Value spread(OpOperand &input) {
    auto from = cast<RankedTensorType>(input.get().getType());
    SmallVector<int64_t> shape, targets;
    for (auto [size, target] :
         llvm::zip_equal(from.getShape(), getTargets(input)))
      if (size != 1) {
        shape.push_back(size);
        targets.push_back(target);
      }
    const RankedTensorType to = type.clone(from.getElementType());
    if (from == to && llvm::is_sorted(targets) &&
        llvm::all_of(llvm::zip(shape, targets), [&](auto each) {
          return from.getDimSize(std::get<1>(each)) == std::get<0>(each);
        }))
      return input.get();
    if (from.getNumElements() == to.getNumElements() &&
        from.getRank() == to.getRank() &&
        isPermutationVector(getTargets(input)))
      return create(
          "transpose", to, input.get(),
          getList("permutation", invertPermutationVector(getTargets(input))));
    Value squeezed = shape == from.getShape()
                         ? input.get()
                         : create("reshape", from.clone(shape), input.get());
    return create("broadcast_in_dim", to, squeezed,
                  getList("broadcast_dimensions", targets));
  }

  Value translatePointwise(linalg::LinalgOp op) {
    DenseMap<Value, Value> tensors;
    for (OpOperand *input : op.getDpsInputOperands())
      tensors[op.getMatchingBlockArgument(input)] = spread(*input);
    auto lookup = [&](Value scalar) {
      return tensors.contains(scalar) ? tensors.lookup(scalar)
                                      : createConstant(scalar, type.getShape());
    };
    for (Operation &step : op.getBlock()->without_terminator()) {
      if (isa<arith::ConstantOp>(step))
        continue;
      const StringRef name = lookupElementwiseName(&step);
      if (name.empty() || step.getOperand(0).getType().isInteger(1))
        return {};
      SmallVector<Value> operands =
          llvm::map_to_vector(step.getOperands(), lookup);
      // StableHLO's signless integers are signed.
      if (isa<arith::ExtUIOp, arith::UIToFPOp>(step))
        operands[0] = create(
            "bitcast_convert",
            type.clone(builder.getIntegerType(
                step.getOperand(0).getType().getIntOrFloatBitWidth(), false)),
            operands);
      tensors[step.getResult(0)] =
          create(name, type.clone(step.getResult(0).getType()), operands);
    }
    return lookup(op.getBlock()->getTerminator()->getOperand(0));
  }

  OpBuilder builder;
  Location location;
  RankedTensorType type;
};
} // namespace

/// `sl.unsigned` stays, as it is all that says how to read those integers.
static void dropHints(func::FuncOp function) {
  function->removeAttr(SLDialect::kMaxMAttr);
  for (unsigned index = 0; index < function.getNumArguments(); ++index)
    function.removeArgAttr(index, SLDialect::kWeightAttr);
}

namespace {
struct ConvertLinalgToStableHLOPass
    : sl::impl::ConvertLinalgToStableHLOBase<ConvertLinalgToStableHLOPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(loadStableHLO(module)))
      return signalPassFailure();
    SmallVector<Operation *> ops;
    module.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!isKnownOp(op) && !isa<UnrealizedConversionCastOp>(op))
        return WalkResult::advance();
      ops.push_back(op);
      return WalkResult::skip();
    });
    // Users come first, so that the empty tensors and scalars that only they
    // need are dead by their own turn.
    for (Operation *op : llvm::reverse(ops)) {
      if (!isOpTriviallyDead(op)) {
        auto type = op->getNumResults() == 1
                        ? dyn_cast<RankedTensorType>(op->getResult(0).getType())
                        : nullptr;
        Value exported = type && type.hasStaticShape()
                             ? Exporter(op).translate(op)
                             : Value();
        if (!exported) {
          op->emitOpError("has no StableHLO form here: only static moves and "
                          "elementwise arithmetic do");
          return signalPassFailure();
        }
        op->getResult(0).replaceAllUsesWith(exported);
      }
      op->erase();
    }
    module.walk(dropHints);
  }
};
} // namespace
