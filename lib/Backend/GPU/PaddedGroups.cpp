//===- PaddedGroups.cpp - Around a library's grouped matmul ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Patterns.h"
#include "DotKernels.h"
#include "GpuBackend.h"
#include "Groups.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;

static constexpr StringLiteral kPadRows = "pad_rows",
                               kFinishGroups = "finish_groups";

/// The padded rows, with only their block scales, and the groups' starts.
static SmallVector<Type> getPaddedTypes(Operation *op, ScaledType rows,
                                        Type order, int64_t groups) {
  Format format = rows.getFormat();
  format.levels.resize(1);
  return {getSortedType(op, order,
                        ScaledType::getUnpacked(op->getContext(),
                                                rows.getShape(), format),
                        groups),
          RankedTensorType::get({groups}, Builder(op).getI32Type())};
}

RankedTensorType sl::getPaddedSumsType(Type padded, Type rhs) {
  return RankedTensorType::get({getShape(padded)[0], getShape(rhs).end()[-2]},
                               Float32Type::get(rhs.getContext()));
}

ValueRange sl::launchPadRows(OpBuilder &builder, RaggedDotOp dot,
                             ValueRange table) {
  auto launch = createStepFor<LaunchOp>(
      builder, dot, {dot.getLhs(), table[0], table[1]},
      getPaddedTypes(dot, cast<ScaledType>(dot.getLhs().getType()),
                     table[1].getType(), dot.getNumGroups()),
      nameKernel(builder, kPadRows));
  launch.setLabel(getShapeLabel("pad", dot.getLhs().getType()));
  return launch.getResults();
}

Value sl::launchFinishGroups(OpBuilder &builder, RaggedDotOp dot,
                             ValueRange table, Value sums,
                             const LoweringContext &context) {
  SmallVector<Value> inputs = {dot.getLhs(), dot.getRhs(), table[0], table[1]};
  if (dot.getBias())
    inputs.push_back(dot.getBias());
  inputs.push_back(sums);
  llvm::append_range(inputs, dot.getExtras());
  LaunchOp launch = createDotLaunch(builder, dot, kFinishGroups, inputs,
                                    {{"acc", dot.getAccAttr()}}, context);
  launch.setRagged("gathered");
  launch.setBiased(bool(dot.getBias()));
  return launch.getResult(0);
}

namespace {
struct PadRowsKernel final : ItemKernel {
  PadRowsKernel() : ItemKernel(kPadRows) {}

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    if (failed(verifySortForm(launch, /*outputs=*/2)))
      return failure();
    const SmallVector<Type> inputs = launch.getInputTypes();
    if (!getFormat(inputs[0]).variesAlongK())
      return launch.emitOpError("needs rows with block scales");
    const SmallVector<Type> wanted = getPaddedTypes(
        launch, cast<ScaledType>(inputs[0]), inputs[2], countGroups(inputs[1]));
    if (launch.getOutputTypes() != wanted)
      return launch.emitOpError("needs the result types ") << TypeRange(wanted);
    return success();
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t>) const override {
    return coverItems(launch.getOutputTypes().front(), 1.0 / 16);
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    return specializeSort(launch, target, "slPadRows", device::Grouping::None)
        .result;
  }
};

/// Finishes a ragged dot whose sums a library has computed: applies the outer
/// scales, the bias and the epilogue. A thread takes one sum.
struct FinishGroupsKernel final : GpuDotKernel {
  FinishGroupsKernel() : GpuDotKernel(kFinishGroups) {}

  LogicalResult verify(LaunchOp launch, const Target &target) const override {
    if (failed(verifyForm(launch, kAcc)))
      return failure();
    SmallVector<Type> inputs = launch.getInputTypes();
    const size_t own = kernel::countDotOperands(launch);
    if (!launch.getRagged() || inputs.size() <= own)
      return launch.emitOpError("needs a ragged dot's operands, and its sums");
    const Type sums = inputs[own];
    inputs.erase(inputs.begin() + own);
    if (failed(
            verifyDot(launch, target, inputs, launch.getOutputTypes().front())))
      return failure();
    auto rows = dyn_cast<ScaledType>(inputs[0]);
    if (!rows ||
        sums != getPaddedSumsType(getSortedType(launch, inputs[3], rows,
                                                countGroups(inputs[2])),
                                  inputs[1]))
      return launch.emitOpError("needs f32 sums for the rows of @") << kPadRows;
    return success();
  }

  Tile chooseTile(LaunchOp, int64_t) const override {
    return {4, 2 * device::kWarpSize};
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    return {coverResult(launch, tile), tile[0] * tile[1], /*sharedBytes=*/0};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    return specializeDot(launch, target, "slFinishGroups", /*ownInputs=*/1)
        .result;
  }
};
} // namespace

ArrayRef<const DeviceKernel *> sl::getPaddedGroupKernels() {
  static const PadRowsKernel pad;
  static const FinishGroupsKernel finish;
  static const DeviceKernel *const kernels[] = {&pad, &finish};
  return kernels;
}
