//===- Groups.cpp - The table and the sorted rows of a ragged dot ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Groups.h"
#include "../Patterns.h"
#include "DotKernels.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;

RankedTensorType sl::getRunsType(MLIRContext *context, int64_t groups) {
  return RankedTensorType::get(
      {device::GroupsConfig{int32_t(groups), 0}.countWords()},
      IntegerType::get(context, 32));
}

int64_t sl::countGroups(Type runs) {
  const int64_t groups =
      getShape(runs).size() == 1 ? getShape(runs)[0] / 2 - 2 : 0;
  return groups >= 1 && groups <= RaggedDotOp::kMaxGroups &&
                 runs == getRunsType(runs.getContext(), groups)
             ? groups
             : 0;
}

int64_t sl::countGroupTiles(Operation *op, Type order, int64_t groups,
                            int64_t tileRows) {
  const int64_t rows = multiplySizes(getShape(order)).get(getMaxExtent(op));
  // Rows that are left over are one more run.
  return int64_t(
      device::getFirstTile(rows, std::min(rows, groups + 1), tileRows));
}

RankedTensorType sl::getSortedType(Operation *op, Type order, Type rows) {
  return cast<RankedTensorType>(rows).clone(
      {multiplySizes(getShape(order)).get(getMaxExtent(op)),
       getShape(rows).back()});
}

ScaledType sl::getSortedType(Operation *op, Type order, ScaledType rows,
                             int64_t groups) {
  constexpr int64_t step = device::GroupsConfig::kScaleRows;
  return ScaledType::getUnpacked(
             op->getContext(),
             {countGroupTiles(op, order, groups, step) * step,
              rows.getColumns()},
             rows.getFormat(), Layout::getSwizzled128x4())
      .withZeroPadding();
}

bool sl::holdsSortedRows(Type type, Type wanted) {
  auto getLayout = [](Type rows) {
    auto scaled = dyn_cast<ScaledType>(rows);
    return scaled ? scaled.getLayoutAttr() : nullptr;
  };
  return type && getShape(type).size() == 2 &&
         getShape(type)[0] >= getShape(wanted)[0] &&
         getShape(type)[1] == getShape(wanted)[1] &&
         getFormat(type) == getFormat(wanted) &&
         getLayout(type) == getLayout(wanted);
}

RankedTensorType sl::getCodesType(Type type) {
  return RankedTensorType::get(
      getShape(type),
      getScalarType(type.getContext(), getFormat(type).element));
}

device::MatrixConfig sl::describeGrouped(Type lhs, Type order,
                                         device::Grouping grouping) {
  device::MatrixConfig matrix = describeMatrix(lhs, /*firstBuffer=*/0);
  const ArrayRef<int64_t> rows = getShape(lhs).drop_back();
  matrix.batch = {};
  matrix.rows = multiplySizes(rows);
  matrix.grouping = grouping;
  matrix.slots = int32_t(
      rows.size() < getShape(order).size() ? getShape(order).back() : 1);
  return matrix;
}

LogicalResult sl::restoreRaggedOperands(LaunchOp launch, bool isSorted,
                                        SmallVectorImpl<Type> &inputs) {
  if (const StringRef wanted = isSorted ? "sorted" : "gathered";
      launch.getRagged() != wanted)
    return launch.emitOpError("@")
           << launch.getKernel() << " is ragged \"" << wanted << "\"";
  const int64_t groups = countGroups(inputs[2]);
  if (groups == 0 || getShape(inputs[1]).take_front() != ArrayRef(groups))
    return launch.emitOpError(
        "needs the runs that @group_rows writes for its groups");
  inputs.erase(inputs.begin() + 2);
  if (!isSorted)
    return success();
  auto rows = dyn_cast<ScaledType>(inputs[0]);
  if (!rows || getShape(inputs[2]).empty() ||
      !holdsSortedRows(rows, getSortedType(launch, inputs[2], rows, groups)))
    return launch.emitOpError("needs the left operand that @sort_rows writes");
  inputs[0] = ScaledType::getUnpacked(
      launch.getContext(), {getShape(inputs[2])[0], rows.getColumns()},
      rows.getFormat());
  return success();
}

Value sl::launchSort(OpBuilder &builder, RaggedDotOp dot, ValueRange table,
                     StringRef kernel, Type result) {
  const SmallVector<Value> inputs = {dot.getLhs(), table[0], table[1]};
  for (Operation *user : dot.getLhs().getUsers())
    if (auto earlier = dyn_cast<LaunchOp>(user);
        earlier && earlier.getKernel() == kernel &&
        llvm::equal(earlier.getInputs(), inputs) &&
        earlier->getBlock() == dot->getBlock() && earlier->isBeforeInBlock(dot))
      return earlier.getResult(0);
  auto sort = createStepFor<LaunchOp>(builder, dot, inputs, result,
                                      nameKernel(builder, kernel));
  sort.setLabel(getShapeLabel("sort", dot.getLhs().getType()));
  return sort.getResult(0);
}

LogicalResult sl::verifySortForm(LaunchOp launch, size_t outputs) {
  if (failed(verifyExtras(launch)) ||
      failed(kernel::Config(launch).verify({})) ||
      failed(kernel::verifyArity(launch, 3, 3, outputs,
                                 "(rows, runs, order) -> sorted rows")) ||
      failed(verifyLeftOperand(launch)))
    return failure();
  // The rules of the rows are those of a ragged dot's left operand.
  const SmallVector<Type> inputs = launch.getInputTypes();
  const int64_t groups = countGroups(inputs[1]);
  if (groups == 0)
    return launch.emitOpError("needs the runs that @group_rows writes");
  const Type f32 = Builder(launch).getF32Type();
  SmallVector<int64_t> sums(getShape(inputs[2]));
  sums.push_back(1);
  return kernel::StandIn(launch,
                         {inputs[0],
                          RankedTensorType::get(
                              {groups, 1, getShape(inputs[0]).back()}, f32),
                          inputs[2]})
      .verifyAsRaggedDot(/*byId=*/true, f32, RankedTensorType::get(sums, f32),
                         nullptr);
}

LogicalResult sl::verifySortedResult(LaunchOp launch, Type wanted) {
  if (!holdsSortedRows(launch.getOutputTypes().front(), wanted))
    return launch.emitOpError("needs the result type ") << wanted;
  return success();
}

Specializer sl::specializeSort(LaunchOp launch, const Target &target,
                               StringRef entry, device::Grouping input) {
  const SmallVector<Type> inputs = launch.getInputTypes();
  Specializer sort(launch, target, entry);
  device::SortConfig config = {
      describeGrouped(inputs[0], inputs[2], input),
      sort.getOutput(),
      {int32_t(countGroups(inputs[1])), sort.getInput(1).firstBuffer}};
  if (config.result.numLevels > 0)
    config.result.grouping = device::Grouping::Sorted;
  sort.define("SortConfig", config);
  return sort;
}
