//===- KernelToPlan.cpp - From values to buffers --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bufferizer.h"
#include "scaleloom/Conversion/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/Extents.h"
#include "scaleloom/Target/ModuleTarget.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::sl {
#define GEN_PASS_DEF_CONVERTKERNELTOPLAN
#include "scaleloom/Conversion/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;
using kernel::StepOpInterface;

Parts Bufferizer::lookup(Value value) {
  if (auto found = values.find(value); found != values.end())
    return found->second;
  if (auto constant = value.getDefiningOp<arith::ConstantOp>())
    return {program.getConstant(cast<ElementsAttr>(constant.getValue()),
                                constant.getLoc())};
  // An empty tensor holds nothing, so its readers need not agree on a place.
  return program.allocate(value, value.getLoc());
}

void Bufferizer::convertStep(StepOpInterface step) {
  const auto readable = llvm::map_to_vector(step.getInputs(), [&](Value input) {
    return prologues.contains(input) ? Parts() : read(input);
  });
  // Block-scaled tensor cores ignore the sign of an E4M3 scale.
  if (auto matmul = dyn_cast<kernel::CudnnMatmulOp>(*step);
      matmul && matmul.usesBlockScaledMma())
    for (size_t side : {0, 1})
      if (getFormat(matmul.getInputTypes()[side]).levels[0].type ==
          ElementType::E4M3)
        program.refuseNegatives(readable[side][1]);

  SmallVector<Value> inputs, outputs;
  for (auto [input, parts] : llvm::zip_equal(step.getInputs(), readable))
    inputs.push_back(prologues.contains(input) ? prologues[input]
                                               : view(input, parts));
  for (Value state : step.getOutputs())
    outputs.push_back(view(state, lookup(state)));
  for (Value result : step->getResults()) {
    // `placeResult` may have given the result its memory already.
    Parts &parts = values[result];
    if (step.writesOnlyScales()) {
      parts = readable.front();
      parts[1] = program.allocatePart(result, 1, step.getLoc());
    } else if (parts.empty()) {
      parts = program.allocate(result, step.getLoc());
    }
    outputs.push_back(view(result, parts));
    if (kernel::findInPlaceScatter(step)) {
      program.copy(result, readable.front().front(), parts.front(),
                   step.getLoc(), "copy of what is updated");
      inputs.front() = outputs.back();
    }
  }
  // The views state the extents.
  NamedAttrList attributes(step->getAttrDictionary());
  attributes.erase(SLDialect::kExtentsAttr);
  program.append(step->getName().getStringRef(), step.getLoc(), inputs, outputs,
                 attributes.getAttrs());
}

void Bufferizer::convertPrologue(kernel::PrologueOp op) {
  IRMapping buffers;
  for (Value input : op->getOperands())
    buffers.map(input, view(input, read(input)));
  prologues[op] = program.getBuilder().clone(*op, buffers)->getResult(0);
}

LogicalResult Bufferizer::convertAtLoad(AtLoadOp op) {
  const ProgramBuilder::LoadScope atLoad(program);
  Block &body = op.getBody().front();
  if (failed(convertBlock(body)))
    return failure();
  forward(op.getResults(), body.getTerminator()->getOperands());
  return success();
}

LogicalResult Bufferizer::convertSiblings(kernel::SiblingsOp op) {
  OpBuilder &builder = program.getBuilder();
  auto siblings = kernel::SiblingsOp::create(builder, op.getLoc(), TypeRange());
  const OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(&siblings.getBody());
  builder.setInsertionPoint(kernel::YieldOp::create(builder, op.getLoc()));
  Block &body = op.getBody().front();
  if (failed(convertBlock(body)))
    return failure();
  forward(op.getResults(), body.getTerminator()->getOperands());
  return success();
}

/// Makes the step of `block` that computes `value` write it straight to
/// `place`. Returns false if no step can, and the caller must copy it.
bool Bufferizer::placeResult(Value value, Block &block, const Parts &place) {
  auto result = dyn_cast<OpResult>(value);
  if (!result || result.getParentBlock() != &block)
    return false;
  if (auto siblings = dyn_cast<kernel::SiblingsOp>(result.getOwner())) {
    Block &body = siblings.getBody().front();
    return placeResult(
        body.getTerminator()->getOperand(result.getResultNumber()), body,
        place);
  }
  return isa<StepOpInterface, kernel::DispatchOp, kernel::TryOp>(
             result.getOwner()) &&
         values.try_emplace(value, place).second;
}

LogicalResult Bufferizer::convertBranch(Region &from, Region &to,
                                        ArrayRef<Parts> results) {
  const OpBuilder::InsertionGuard guard(program.getBuilder());
  program.getBuilder().createBlock(&to);
  SmallVector<std::pair<Value, Part>> copies;
  for (auto [yielded, place] :
       llvm::zip_equal(from.front().getTerminator()->getOperands(), results))
    if (!placeResult(yielded, from.front(), place))
      copies.emplace_back(yielded, place.front());
  if (failed(convertBlock(from.front())))
    return failure();
  for (auto [yielded, place] : copies)
    program.copy(yielded, read(yielded).front(), place, yielded.getLoc(),
                 "copy of a branch's result");
  return success();
}

template <typename PlanOp>
LogicalResult Bufferizer::convertChoice(Operation *op,
                                        const auto &...attributes) {
  SmallVector<Parts> results;
  for (Value result : op->getResults()) {
    // A result that an enclosing choice yields has its memory already.
    Parts &place = values[result];
    if (place.empty())
      place = program.allocate(result, op->getLoc());
    results.push_back(place);
  }
  auto choice =
      PlanOp::create(program.getBuilder(), op->getLoc(), attributes...);
  for (auto [from, to] :
       llvm::zip_equal(op->getRegions(), choice->getRegions()))
    if (failed(convertBranch(from, to, results)))
      return failure();
  return success();
}

/// Each result takes as many of the input's parts as it needs.
void Bufferizer::spreadParts(Value input, ValueRange results) {
  const Parts parts = lookup(input);
  ArrayRef<Part> rest = parts;
  for (Value result : results) {
    const size_t count = 1 + getFormat(result.getType()).levels.size();
    values[result] = Parts(rest.take_front(count));
    rest = rest.drop_front(count);
  }
}

LogicalResult Bufferizer::reportUnlowered(Operation *op) {
  if (isa<RaggedDotOp>(op))
    return op->emitOpError(
        "is not lowered; run sl-route-dots and sl-kernel-pipeline first");
  auto dot = dyn_cast<DotOp>(op);
  if (!dot)
    return op->emitOpError(program.isOnDevice()
                               ? "is not supported on a GPU"
                               : "is not supported on the CPU");
  if (!dot.getBackend())
    return dot.emitOpError("is not routed; run sl-route-dots first");
  if (!isOwnBackend(*dot.getBackend()))
    return dot.emitError("a plan cannot hold a dot for the back end '")
           << *dot.getBackend() << "'; its host lowers it";
  return dot.emitOpError("is not lowered; run convert-sl-to-")
         << *dot.getBackend() << " first";
}

LogicalResult Bufferizer::convertOp(Operation *op) {
  if (op->getNumResults() == 1 && !isa<scf::IfOp, scf::WhileOp>(op) &&
      op->getResult(0).getType().isIntOrIndexOrFloat())
    return convertScalar(op);
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<kernel::ReinterpretOp, PickOp, scf::IfOp, scf::WhileOp, StackOp,
            tensor::FromElementsOp>(
          [&](auto typed) { return convertControl(typed); })
      .Case([&](tensor::EmptyOp) { return success(); })
      .Case([&](arith::ConstantOp constant) -> LogicalResult {
        if (isa<DenseElementsAttr>(constant.getValue()))
          return success();
        return op->emitOpError("is supported for dense values; pass large "
                               "weights as arguments");
      })
      .Case([&](AssembleOp assemble) {
        const auto parts = llvm::map_to_vector<3>(
            assemble.getParts(), [&](Value part) { return lookup(part)[0]; });
        values[assemble] = parts;
        return success();
      })
      .Case<DisassembleOp, kernel::SplitGlobalOp>([&](auto split) {
        spreadParts(split.getInput(), op->getResults());
        return success();
      })
      .Case([&](kernel::ViewOp view) {
        const Part part =
            program.advance(lookup(view.getInput()).front(),
                            view.getType().getElementType(), view.getOffset());
        values[view] = {part};
        return success();
      })
      .Case([&](kernel::StateOp state) {
        values[state] = program.allocateState(state);
        return success();
      })
      .Case([&](kernel::PrologueOp prologue) {
        convertPrologue(prologue);
        return success();
      })
      .Case([&](AtLoadOp atLoad) { return convertAtLoad(atLoad); })
      .Case([&](kernel::SiblingsOp group) { return convertSiblings(group); })
      .Case([&](kernel::DispatchOp choice) {
        const Extents extents = getDistinctExtents(choice);
        return convertChoice<plan::IfExtentOp>(
            choice,
            extents.empty() ? kOnlyExtent.str() : extents.front().toString(),
            choice.getAtMost());
      })
      .Case([&](kernel::TryOp) { return convertChoice<plan::TryOp>(op); })
      .Case([&](StepOpInterface step) {
        convertStep(step);
        return success();
      })
      .Default([&](Operation *other) { return reportUnlowered(other); });
}

LogicalResult Bufferizer::convertBlock(Block &block) {
  return success(llvm::all_of(block.without_terminator(), [&](Operation &op) {
    return succeeded(convertOp(&op));
  }));
}

LogicalResult Bufferizer::run() {
  findHostScalars();
  for (BlockArgument argument : function.getArguments())
    values[argument] = {program.getArgument(argument.getArgNumber())};
  if (failed(convertBlock(function.front())))
    return failure();
  program.finish(
      llvm::map_to_vector(function.front().getTerminator()->getOperands(),
                          [&](Value result) { return read(result).front(); }));
  return success();
}

static LogicalResult bufferizeEntry(ModuleOp module) {
  FailureOr<Target> target = getModuleTarget(module);
  if (failed(target))
    return failure();
  FailureOr<func::FuncOp> entry = findEntry(module);
  // A state has a type of the kernel dialect, which verifies it.
  if (failed(entry) ||
      failed(checkEntry(*entry, llvm::IsaPred<kernel::StateOp>)))
    return failure();
  for (const auto &[name, bound] : getNamedExtents(*entry).bounds)
    if (!getStatedBounds(*entry).contains(name))
      return entry->emitError("the extent ")
             << name << " needs a bound in 'sl.bounds'";
  if (!namesExtents(*entry) && Signature(*entry).maxExtent == 0 &&
      llvm::any_of(entry->getArgumentTypes(), [](Type type) {
        return ShapedType::isDynamicShape(getShape(type));
      }))
    return entry->emitError("a dynamic dimension needs a bound; give the "
                            "function the attribute 'sl.max_m'");
  if (failed(Bufferizer(*entry, target->device != DeviceKind::Cpu).run()))
    return failure();
  entry->erase();
  return success();
}

namespace {
struct ConvertKernelToPlanPass
    : sl::impl::ConvertKernelToPlanBase<ConvertKernelToPlanPass> {
  void runOnOperation() override {
    if (!getOperation().getOps<plan::ProgramOp>().empty())
      markAllAnalysesPreserved();
    else if (failed(bufferizeEntry(getOperation())))
      signalPassFailure();
  }
};
} // namespace
