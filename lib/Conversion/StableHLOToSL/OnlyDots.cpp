//===- OnlyDots.cpp - Scaled dots, among StableHLO that stays -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// For a host that hands the program back to XLA. Only the scaled dots, and the
// chains of moves and conversions that feed them, are translated. Every other
// op stays StableHLO.
//
//===----------------------------------------------------------------------===//

#include "Products.h"
#include "scaleloom/Backend/Cudnn/Rules.h"
#include "scaleloom/Conversion/Passes.h"
#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Dialect/SL/Utils/TensorView.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Iterators.h"

namespace mlir::sl {
#define GEN_PASS_DEF_CONVERTSTABLEHLODOTSTOSL
#include "scaleloom/Conversion/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// Longer chains than this are no dequantization, and no swizzle.
static constexpr int kMaxChainLength = 64;

static bool hasName(Operation *op, ArrayRef<StringRef> names) {
  StringRef name = op->getName().getStringRef();
  return name.consume_front("stablehlo.") && llvm::is_contained(names, name);
}

/// Whether `op` can be part of a swizzle or a dequantization, and can be
/// exported to StableHLO again.
static bool isChainOp(Operation *op) {
  if (op->getNumResults() != 1)
    return false;
  if (hasName(op, {"convert", "divide", "multiply"}))
    return getElementTypeOrSelf(op->getResult(0)).isFloat() &&
           llvm::none_of(op->getOperandTypes(), [](Type type) {
             return getElementTypeOrSelf(type).isInteger(1);
           });
  return hasName(op, {"bitcast_convert", "broadcast_in_dim", "constant", "pad",
                      "reshape", "slice", "transpose"});
}

static bool isScaledDotCall(Operation *op) {
  return isStableHLOOp(op, "custom_call") &&
         getCallTarget(op) == "__op$block_scaled_dot";
}

static bool hasPlainTypes(Operation *op) {
  auto isPlain = [](Type type) {
    return isSupportedTensor(type) &&
           !ShapedType::isDynamicShape(getShape(type));
  };
  return op->getNumResults() == 1 &&
         llvm::all_of(op->getOperandTypes(), isPlain) &&
         isPlain(op->getResult(0).getType());
}

namespace {
/// Builds translations beside their originals. Those that no dot takes are
/// dead.
class ChainImporter : OpBuilder::Listener {
public:
  /// Null if it has no translation.
  Value translate(Operation *op, int depth = 0) {
    OpBuilder builder(op, this);
    SourceOp source = {op,
                       op->getName().stripDialect(),
                       {},
                       {cast<RankedTensorType>(op->getResult(0).getType())},
                       builder};
    // A dot whose `algorithm` rounds its operands is left to the host's
    // compiler.
    if (op->getNumOperands() == 2 && roundsOperands(source))
      return {};
    for (Value operand : op->getOperands())
      source.operands.push_back(lookup(operand, depth + 1));
    built.clear();
    return succeeded(lookupTranslation(source.name)(source))
               ? source.results.front()
               : Value();
  }

  /// The dot among the ops that the last translation built. Null if it became a
  /// loop.
  DotOp getDot() const {
    const auto *dot = llvm::find_if(built, llvm::IsaPred<DotOp>);
    return dot == built.end() ? DotOp() : cast<DotOp>(*dot);
  }

private:
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    built.push_back(op);
  }

  Value lookup(Value value, int depth) {
    if (Value known = translations.lookup(value))
      return known;
    Value translated;
    if (Operation *op = value.getDefiningOp();
        op && depth < kMaxChainLength && isChainOp(op) && hasPlainTypes(op)) {
      const ScopedDiagnosticHandler silence(op->getContext(),
                                            [](Diagnostic &) {});
      translated = translate(op, depth);
      // A loop that reads at computed positions cannot be exported again.
      if (llvm::any_of(built,
                       llvm::IsaPred<linalg::IndexOp, tensor::ExtractOp>))
        translated = {};
    }
    if (Type signless = translateType(value.getType());
        !translated && signless != value.getType()) {
      OpBuilder builder(value.getContext());
      builder.setInsertionPointAfterValue(value);
      translated = UnrealizedConversionCastOp::create(builder, value.getLoc(),
                                                      signless, value)
                       .getResult(0);
    }
    return translations[value] = translated ? translated : value;
  }

  DenseMap<Value, Value> translations;
  SmallVector<Operation *> built;
};

struct ConvertStableHLODotsToSLPass
    : sl::impl::ConvertStableHLODotsToSLBase<ConvertStableHLODotsToSLPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(inlineCalls(module)))
      return signalPassFailure();
    SmallVector<Operation *> dots;
    module.walk([&](Operation *op) {
      if (isScaledDotCall(op) || hasName(op, {"dot", "dot_general"}))
        dots.push_back(op);
    });

    ChainImporter importer;
    DenseSet<Operation *> replaced;
    for (Operation *op : dots) {
      // XLA would ignore a flag that says that scales are swizzled, so every
      // such call must go.
      const bool isCall = isScaledDotCall(op);
      if (isCall && !hasPlainTypes(op)) {
        op->emitOpError("is supported here only with static shapes");
        return signalPassFailure();
      }
      const ScopedDiagnosticHandler silence(
          &getContext(), [&](Diagnostic &) { return success(!isCall); });
      Value result = hasPlainTypes(op) ? importer.translate(op) : Value();
      if (!result && isCall)
        return signalPassFailure();
      if (!result || !importer.getDot())
        continue;
      raiseDequantizedOperands(importer.getDot(), /*knowsExtent=*/false);
      if (isCall || (result.getType() == op->getResult(0).getType() &&
                     !cudnn::findXlaObstacle(importer.getDot()))) {
        op->getResult(0).replaceAllUsesWith(result);
        replaced.insert(op);
      }
    }

    module.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
      const bool isOurs = isKnownOp(op) || isa<UnrealizedConversionCastOp>(op);
      if (isOurs ? isOpTriviallyDead(op)
                 : op->use_empty() && (replaced.contains(op) || isChainOp(op)))
        op->erase();
    });
  }
};
} // namespace
