//===- FragmentOperands.cpp - Launches that feed fragment dots ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../GPU/Groups.h"
#include "../Patterns.h"
#include "Kernels.h"
#include "scaleloom/Backend/GPU/Rules.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::Config;
using kernel::LaunchOp;
using scaleloom::MmaType;

static RankedTensorType getSplitType(Type input) {
  SmallVector<int64_t> shape(getShape(input));
  shape.back() = scaleloom::roundUp(shape.back(), device::kRecordColumns) *
                 rules::countBf16Pieces(getFormat(input));
  return RankedTensorType::get(shape, BFloat16Type::get(input.getContext()));
}

RankedTensorType sl::getPiecesType(Type lhs, Type rhs) {
  auto weights = dyn_cast<ScaledType>(rhs);
  if (!weights || weights.getFragments() != MmaType::BF16 ||
      getShape(lhs).empty() || ShapedType::isDynamic(getShape(lhs).back()))
    return nullptr;
  const Format format = getFormat(lhs);
  return format.element == ElementType::BF16 &&
                 format.getNumInnerLevels() == 0 && !format.rounding
             ? nullptr
             : getSplitType(lhs);
}

/// Whether slPackFragments can make a value of `type`.
static bool isPackedOnDevice(ScaledType type) {
  return type.getFragments() == MmaType::I8 &&
         type.getFormat().levels.empty() &&
         getBitWidth(type.getFormat().element) == 8 &&
         type.getColumns() % 4 == 0;
}

namespace {
/// A kernel with one input, one output and no config.
struct OperandKernel : ItemKernel {
  OperandKernel(StringLiteral name, StringLiteral entry,
                double threadsPerElement)
      : ItemKernel(name), entry(entry), threadsPerElement(threadsPerElement) {}

  static LogicalResult verifyForm(LaunchOp launch, StringRef signature) {
    return success(succeeded(verifyExtras(launch)) &&
                   succeeded(Config(launch).verify({})) &&
                   succeeded(kernel::verifyArity(launch, 1, 1, 1, signature)));
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t>) const final {
    return coverItems(launch.getInputTypes().front(), threadsPerElement);
  }

  Specialization specialize(LaunchOp launch, const Target &target) const final {
    return specializeTransfer(launch, target, entry);
  }

  StringLiteral entry;
  double threadsPerElement;
};

struct SplitToBf16Kernel final : OperandKernel {
  SplitToBf16Kernel()
      : OperandKernel("split_to_bf16", "slSplitToBf16", 1.0 / 16) {}

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    if (failed(verifyForm(launch, "(activations) -> pieces")))
      return failure();
    const Type input = launch.getInputTypes().front();
    if (failed(verifyLeftOperand(launch)))
      return failure();
    if (launch.getOutputTypes().front() != getSplitType(input))
      return launch.emitOpError("needs the result type ")
             << getSplitType(input);
    return success();
  }
};

struct SortToBf16Kernel final : ItemKernel {
  SortToBf16Kernel() : ItemKernel("sort_to_bf16") {}

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    if (failed(verifySortForm(launch)))
      return failure();
    const SmallVector<Type> inputs = launch.getInputTypes();
    return verifySortedResult(
        launch, getSortedType(launch, inputs[2], getSplitType(inputs[0])));
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t>) const override {
    const SmallVector<Type> inputs = launch.getInputTypes();
    return coverItems(inputs[2], double(getShape(inputs[0]).back()) / 16);
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    return specializeSort(launch, target, "slSortToBf16",
                          device::Grouping::Gathered)
        .result;
  }
};

struct PackFragmentsKernel final : OperandKernel {
  PackFragmentsKernel()
      : OperandKernel("pack_fragments", "slPackFragments", 1.0 / 4) {}

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    if (failed(verifyForm(launch, "(bytes) -> fragments")))
      return failure();
    const Type result = launch.getOutputTypes().front();
    if (failed(kernel::StandIn(launch, launch.getInputTypes())
                   .verifyAs(RelayoutOp::getOperationName(), result)))
      return failure();
    if (!isPackedOnDevice(cast<ScaledType>(result)))
      return launch.emitOpError("packs only bytes with no scales, into "
                                "fragments<i8>; pack anything else at load");
    return success();
  }
};
} // namespace

ArrayRef<const DeviceKernel *> sl::getFragmentOperandKernels() {
  static const SplitToBf16Kernel split;
  static const SortToBf16Kernel sort;
  static const PackFragmentsKernel pack;
  static const DeviceKernel *const kernels[] = {&split, &sort, &pack};
  return kernels;
}

Value sl::splitToBf16(OpBuilder &builder, DotOp dot) {
  constexpr StringLiteral name = "split_to_bf16";
  Value lhs = dot.getLhs();
  for (Operation *user : lhs.getUsers())
    if (auto earlier = dyn_cast<LaunchOp>(user);
        earlier && earlier.getKernel() == name &&
        earlier->getBlock() == dot->getBlock()) {
      if (dot->isBeforeInBlock(earlier))
        earlier->moveBefore(dot);
      return earlier.getResult(0);
    }
  auto split =
      createStepFor<LaunchOp>(builder, dot, lhs, getSplitType(lhs.getType()),
                              nameKernel(builder, name));
  split.setLabel(getShapeLabel("split", lhs.getType()));
  return split.getResult(0);
}

namespace {
struct LaunchPackFragments : OpRewritePattern<RelayoutOp> {
  explicit LaunchPackFragments(MLIRContext *context)
      : OpRewritePattern(context, /*benefit=*/2) {}

  LogicalResult matchAndRewrite(RelayoutOp op,
                                PatternRewriter &rewriter) const override {
    if (!isPackedOnDevice(op.getType()))
      return failure();
    rewriter.replaceOp(
        op, createStepFor<LaunchOp>(rewriter, op, op.getInput(), op.getType(),
                                    nameKernel(rewriter, "pack_fragments")));
    return success();
  }
};
} // namespace

void sl::populateFragmentPatterns(RewritePatternSet &patterns) {
  patterns.add<LaunchPackFragments>(patterns.getContext());
}
