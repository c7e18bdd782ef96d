//===- ControlWriter.cpp - Loops and branches, as jumps -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ControlWriter.h"
#include "scaleloom/Dialect/SL/Utils/HostScalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::sl;
using schema::Operator;

bool ControlWriter::takes(Operation *op) {
  return isHostArithmetic(op) ||
         isa<plan::ExtentOp, plan::IfOp, plan::PickOp, plan::ReadOp,
             plan::WhileOp, plan::WriteOp, scf::ConditionOp, scf::IfOp,
             scf::WhileOp, scf::YieldOp>(op);
}

template <typename Action> Action &ControlWriter::add(StringRef label) {
  schema::CommandT &command = append();
  command.label = label;
  command.action.Set(Action());
  return *static_cast<Action *>(command.action.value);
}

schema::ComputeT &ControlWriter::compute(Operator op, int32_t result) {
  auto &step = add<schema::ComputeT>("compute");
  step.op = op;
  step.result = result;
  return step;
}

schema::JumpT &ControlWriter::jump(std::optional<int32_t> unless) {
  auto &step = add<schema::JumpT>("jump");
  step.unless = unless;
  return step;
}

int32_t ControlWriter::getRegister(Value scalar) {
  const auto [found, isNew] = writer.registers.try_emplace(scalar);
  if (isNew)
    found->second = list.registers++;
  return found->second;
}

void ControlWriter::moveAll(ValueRange from, ValueRange to) {
  auto sources = llvm::map_to_vector(from, [&](Value source) {
    const int32_t number = getRegister(source);
    if (from.size() == 1 || source.getDefiningOp<arith::ConstantOp>())
      return number;
    schema::ComputeT &spare = compute(Operator::Move, list.registers++);
    spare.a = number;
    return spare.result;
  });
  for (auto [source, target] : llvm::zip_equal(sources, to))
    compute(Operator::Move, getRegister(target)).a = source;
}

static uint8_t getRegisterBits(Value scalar) {
  return scalar.getType().isIndex() ? 64
                                    : scalar.getType().getIntOrFloatBitWidth();
}

/// The operator, and whether it takes the operands in the other order.
static std::pair<Operator, bool> getComparison(arith::CmpIPredicate predicate) {
  using enum arith::CmpIPredicate;
  const bool isSwapped = llvm::is_contained({sgt, sge, ugt, uge}, predicate);
  switch (predicate) {
  case eq:
    return {Operator::Equal, isSwapped};
  case ne:
    return {Operator::NotEqual, isSwapped};
  case slt:
  case sgt:
    return {Operator::Less, isSwapped};
  case sle:
  case sge:
    return {Operator::AtMost, isSwapped};
  case ult:
  case ugt:
    return {Operator::LessUnsigned, isSwapped};
  case ule:
  case uge:
    break;
  }
  return {Operator::AtMostUnsigned, isSwapped};
}

static Operator getOperator(Operation *op) {
  using namespace arith;
  auto is = [](Operator result) { return [=](Operation *) { return result; }; };
  return TypeSwitch<Operation *, Operator>(op)
      .Case<AddIOp>(is(Operator::Add))
      .Case<AndIOp>(is(Operator::And))
      .Case<arith::ConstantOp>(is(Operator::Constant))
      .Case<DivSIOp>(is(Operator::Divide))
      .Case<DivUIOp>(is(Operator::DivideUnsigned))
      .Case<ExtSIOp, IndexCastOp>(is(Operator::SignExtend))
      .Case<ExtUIOp, IndexCastUIOp, TruncIOp>(is(Operator::Move))
      .Case<MaxSIOp>(is(Operator::Max))
      .Case<MaxUIOp>(is(Operator::MaxUnsigned))
      .Case<MinSIOp>(is(Operator::Min))
      .Case<MinUIOp>(is(Operator::MinUnsigned))
      .Case<MulIOp>(is(Operator::Multiply))
      .Case<OrIOp>(is(Operator::Or))
      .Case<RemSIOp>(is(Operator::Remainder))
      .Case<RemUIOp>(is(Operator::RemainderUnsigned))
      .Case<SelectOp>(is(Operator::Select))
      .Case<ShLIOp>(is(Operator::ShiftLeft))
      .Case<ShRSIOp>(is(Operator::ShiftRight))
      .Case<ShRUIOp>(is(Operator::ShiftRightUnsigned))
      .Case<SubIOp>(is(Operator::Subtract))
      .Case<XOrIOp>(is(Operator::Xor))
      .Case([](CmpIOp compare) {
        return getComparison(compare.getPredicate()).first;
      });
}

void ControlWriter::writeArithmetic(Operation *op) {
  schema::ComputeT &step =
      compute(getOperator(op), getRegister(op->getResult(0)));
  step.result_bits = getRegisterBits(op->getResult(0));
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    step.constant =
        cast<IntegerAttr>(constant.getValue()).getValue().getSExtValue();
    return;
  }
  step.bits = getRegisterBits(op->getOperands().back());
  for (auto [operand, field] :
       llvm::zip(op->getOperands(), std::array{&step.a, &step.b, &step.c}))
    *field = getRegister(operand);
  if (auto compare = dyn_cast<arith::CmpIOp>(op);
      compare && getComparison(compare.getPredicate()).second)
    std::swap(step.a, step.b);
}

void ControlWriter::writeExtent(plan::ExtentOp op) {
  compute(Operator::Size, getRegister(op));
  if (op->getParentOfType<plan::ProgramOp>().namesExtents())
    list.commands.back()->size =
        writer.numberSize(*Extent::parse(op.getExtent()));
}

void ControlWriter::writePick(plan::PickOp op) {
  auto &pick = add<schema::PickT>("pick");
  const schema::Buffer start = writer.starts.at(op.getStack());
  pick.stack = std::make_unique<schema::Buffer>(
      start.offset() + int64_t(op.getOffset()), start.index(), start.space());
  pick.index = getRegister(op.getIndex());
  pick.count = int64_t(op.getCount());
  pick.stride = int64_t(op.getStride());
  pick.result = getRegister(op);
  writer.starts[op] = {0, pick.result, schema::Space::Picked};
}

void ControlWriter::writeStore(plan::WriteOp op) {
  auto &store = add<schema::WriteT>("write");
  store.output = writer.locateOne(op.getBuffer());
  store.value = getRegister(op.getValue());
  store.words = getRegisterBits(op.getValue()) / 32;
}

int32_t ControlWriter::writeLoad(Value buffer, Value position) {
  const int32_t at = position
                         ? getRegister(position)
                         : compute(Operator::Constant, list.registers++).result;
  auto &load = add<schema::ReadT>("read");
  load.input = writer.locateOne(buffer);
  load.element =
      uint8_t(getElementType(kernel::getValueType(buffer.getType())));
  load.position = at;
  return load.result = list.registers++;
}

LogicalResult ControlWriter::writeLoop(scf::WhileOp op) {
  moveAll(op.getInits(), op.getBeforeArguments());
  const int32_t start = getEnd();
  if (failed(writeBlock(*op.getBeforeBody())))
    return failure();
  for (auto [passed, argument, result] :
       llvm::zip_equal(op.getConditionOp().getArgs(), op.getAfterArguments(),
                       op.getResults())) {
    const int32_t number = getRegister(passed);
    writer.registers[argument] = number;
    writer.registers[result] = number;
  }
  schema::JumpT &leave = jump(getRegister(op.getConditionOp().getCondition()));
  if (failed(writeBlock(*op.getAfterBody())))
    return failure();
  moveAll(op.getYieldOp().getOperands(), op.getBeforeArguments());
  jump().target = start;
  leave.target = getEnd();
  return success();
}

LogicalResult ControlWriter::writeLoop(plan::WhileOp op) {
  const int32_t start = getEnd();
  schema::JumpT &leave = jump(writeLoad(op.getFlag(), /*position=*/{}));
  if (failed(writeBlock(*op.getBody())))
    return failure();
  jump().target = start;
  leave.target = getEnd();
  return success();
}

LogicalResult ControlWriter::writeBranch(Operation *op, int32_t flag) {
  schema::JumpT *pending = &jump(flag);
  for (Region &region : op->getRegions()) {
    if (region.empty())
      continue;
    if (region.getRegionNumber() == 1) {
      schema::JumpT *skip = std::exchange(pending, &jump());
      skip->target = getEnd();
    }
    if (failed(writeBlock(region.front())))
      return failure();
    if (op->getNumResults() > 0)
      moveAll(region.front().back().getOperands(), op->getResults());
  }
  pending->target = getEnd();
  return success();
}

LogicalResult ControlWriter::write(Operation *op) {
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return writeLoop(loop);
  if (auto loop = dyn_cast<plan::WhileOp>(op))
    return writeLoop(loop);
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return writeBranch(op, getRegister(branch.getCondition()));
  if (auto branch = dyn_cast<plan::IfOp>(op))
    return writeBranch(op, writeLoad(branch.getFlag(), /*position=*/{}));
  if (auto extent = dyn_cast<plan::ExtentOp>(op)) {
    writeExtent(extent);
  } else if (auto pick = dyn_cast<plan::PickOp>(op)) {
    writePick(pick);
  } else if (auto store = dyn_cast<plan::WriteOp>(op)) {
    writeStore(store);
  } else if (auto load = dyn_cast<plan::ReadOp>(op)) {
    const int32_t number = writeLoad(load.getBuffer(), load.getPosition());
    writer.registers[load] = number;
  } else if (isHostArithmetic(op)) {
    writeArithmetic(op);
  }
  return success();
}
