//===- RaggedPatterns.cpp - From experts to their launches ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Patterns.h"
#include "DotKernels.h"
#include "GpuBackend.h"
#include "Groups.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;

static constexpr StringLiteral kGroupRows = "group_rows";

ValueRange sl::findOrLaunchTable(PatternRewriter &rewriter, RaggedDotOp dot) {
  Operation *anchor = dot;
  while (isa<kernel::DispatchOp>(anchor->getParentOp()) &&
         !anchor->getParentOp()->isAncestor(
             dot.getGroups().getParentBlock()->getParentOp()))
    anchor = anchor->getParentOp();
  const SmallVector<Type> types = {
      getRunsType(dot.getContext(), dot.getNumGroups()),
      RankedTensorType::get(dot.getType().getShape().drop_back(),
                            rewriter.getI32Type())};
  for (Operation *user : dot.getGroups().getUsers())
    if (auto earlier = dyn_cast<LaunchOp>(user);
        earlier && earlier.getKernel() == kGroupRows &&
        llvm::equal(earlier.getResultTypes(), types) &&
        kernel::Config(earlier).has("by_id") == dot.getById() &&
        getDynamicExtents(earlier.getResult(1)) ==
            getDynamicExtents(dot.getResult()) &&
        earlier->getBlock() == anchor->getBlock() &&
        earlier->isBeforeInBlock(anchor))
      return earlier.getResults();

  const OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(anchor);
  SmallVector<NamedAttribute> config;
  if (dot.getById())
    config.emplace_back("by_id", rewriter.getUnitAttr());
  auto launch =
      createStepFor<LaunchOp>(rewriter, dot, dot.getGroups(), types,
                              nameKernel(rewriter, kGroupRows, config));
  launch.setLabel(getShapeLabel("group", types[1]));
  stateExtents(launch, dot);
  return launch.getResults();
}

static LogicalResult launchRaggedDot(RaggedDotOp dot, PatternRewriter &rewriter,
                                     const LoweringContext &context) {
  const Kernel *kernel =
      matchRoutedDot(GroupDot(dot), rewriter, context.target);
  if (!kernel)
    return failure();
  const GpuDotKernel &own = getGpuDotKernel(*kernel, dot.getContext());
  const ValueRange table = findOrLaunchTable(rewriter, dot);
  SmallVector<Value> inputs = {dot.getLhs(), dot.getRhs(), table[0], table[1]};
  if (own.readsSortedRows())
    inputs[0] =
        launchSort(rewriter, dot, table, "sort_rows",
                   getSortedType(dot, table[1].getType(),
                                 cast<ScaledType>(dot.getLhs().getType()),
                                 dot.getNumGroups()));
  for (Value input :
       {Value(dot.getBias()), own.prepareRaggedInput(rewriter, dot, table)})
    if (input)
      inputs.push_back(input);
  llvm::append_range(inputs, dot.getExtras());

  LaunchOp launch = createDotLaunch(rewriter, dot, kernel->launch, inputs,
                                    {{"acc", dot.getAccAttr()}}, context);
  launch.setRagged(own.readsSortedRows() ? "sorted" : "gathered");
  launch.setBiased(bool(dot.getBias()));
  rewriter.replaceOp(dot, launch);
  return success();
}

/// Dots are lowered first, so any `group_rows` launch for these ids exists by
/// now. `choose_experts` writes that table too, and replaces the launch.
static LogicalResult launchChooseExperts(nn::ChooseExpertsOp op,
                                         PatternRewriter &rewriter,
                                         const LoweringContext &) {
  LaunchOp table;
  for (Operation *user : op.getIds().getUsers())
    if (auto launch = dyn_cast<LaunchOp>(user);
        launch && launch.getKernel() == kGroupRows &&
        countGroups(launch.getResult(0).getType()) ==
            op.getLogits().getType().getDimSize(1))
      table = launch;
  SmallVector<Type> types(op->getResultTypes());
  if (table)
    llvm::append_range(types, table.getResultTypes());
  auto launch = createStepFor<LaunchOp>(rewriter, op, op->getOperands(), types,
                                        nameKernelAfter(op));
  if (table)
    rewriter.replaceOp(table, launch.getResults().drop_front(2));
  rewriter.replaceOp(op, launch.getResults().take_front(2));
  return success();
}

void sl::populateGpuRaggedPatterns(RewritePatternSet &patterns,
                                   const LoweringContext &context) {
  addLowering(patterns, context, launchChooseExperts);
  addLowering(patterns, context, launchRaggedDot);
}
