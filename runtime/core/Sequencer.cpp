//===- Sequencer.cpp - Finds the next command to run ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/Sequencer.h"
#include "core/Interrupts.h"
#include "core/Operand.h"

#include <algorithm>
#include <cstring>

using namespace scaleloom;
using plan::Operator;

bool scaleloom::isControl(const plan::CommandT &command) {
  return plan::isControl(command.action.type);
}

bool scaleloom::readsDevice(const plan::CommandT &command) {
  const plan::ReadT *read = command.action.AsRead();
  return read && read->input->space() != plan::Space::Constant;
}

void scaleloom::checkControl(const plan::CommandListT &list) {
  auto exist = [&](auto... numbers) {
    return ((numbers >= 0 && numbers < list.registers) && ...);
  };
  auto isWidth = [](int bits) { return bits >= 1 && bits <= 64; };
  // Each register has a command that sets it.
  bool isValid = size_t(list.registers) <= list.commands.size();
  for (const auto &command : list.commands) {
    const plan::ActionUnion &action = command->action;
    if (const plan::ComputeT *step = action.AsCompute())
      isValid &= exist(step->result, step->a, step->b, step->c) &&
                 step->op <= Operator::MAX && isWidth(step->bits) &&
                 isWidth(step->result_bits);
    else if (const plan::JumpT *jump = action.AsJump())
      isValid &= size_t(jump->target) <= list.commands.size() &&
                 (!jump->unless || exist(*jump->unless));
    else if (const plan::PickT *pick = action.AsPick())
      isValid &= exist(pick->result, pick->index) && pick->count > 0;
    else if (const plan::ReadT *read = action.AsRead())
      isValid &= exist(read->result, read->position) &&
                 read->element < kNumElementTypes;
    else if (const plan::WriteT *write = action.AsWrite())
      isValid &=
          exist(write->value) && (write->words == 1 || write->words == 2);
  }
  if (!isValid)
    requireValid("a jump, a register or an operator is out of range");
}

/// Registers hold their values zero-extended. `arith` leaves division by zero
/// and too long a shift undefined, and we give the interpreter's results for
/// those.
static uint64_t compute(const plan::ComputeT &step, const Frame &frame) {
  const int spare = 64 - step.bits;
  const uint64_t a = frame.registers[step.a], b = frame.registers[step.b];
  const int64_t signedA = int64_t(a << spare) >> spare,
                signedB = int64_t(b << spare) >> spare;
  switch (step.op) {
  case Operator::Constant:
    return step.constant;
  case Operator::Size:
    return frame.extent;
  case Operator::Move:
    return a;
  case Operator::SignExtend:
    return signedA;
  case Operator::Select:
    return a ? b : frame.registers[step.c];
  case Operator::Add:
    return a + b;
  case Operator::Subtract:
    return a - b;
  case Operator::Multiply:
    return a * b;
  case Operator::Divide:
    return b == 0 ? a : signedB == -1 ? 0 - a : signedA / signedB;
  case Operator::DivideUnsigned:
    return b == 0 ? a : a / b;
  case Operator::Remainder:
    return b == 0 ? a : signedB == -1 ? 0 : signedA % signedB;
  case Operator::RemainderUnsigned:
    return b == 0 ? a : a % b;
  case Operator::Min:
    return std::min(signedA, signedB);
  case Operator::MinUnsigned:
    return std::min(a, b);
  case Operator::Max:
    return std::max(signedA, signedB);
  case Operator::MaxUnsigned:
    return std::max(a, b);
  case Operator::And:
    return a & b;
  case Operator::Or:
    return a | b;
  case Operator::Xor:
    return a ^ b;
  case Operator::ShiftLeft:
    return b < 64 ? a << b : 0;
  case Operator::ShiftRight:
    return signedA >> std::min<uint64_t>(b, 63);
  case Operator::ShiftRightUnsigned:
    return b < 64 ? a >> b : 0;
  case Operator::Equal:
    return a == b;
  case Operator::NotEqual:
    return a != b;
  case Operator::Less:
    return signedA < signedB;
  case Operator::LessUnsigned:
    return a < b;
  case Operator::AtMost:
    return signedA <= signedB;
  case Operator::AtMostUnsigned:
    break;
  }
  return a <= b;
}

static uint64_t keepLowBits(uint64_t value, int bits) {
  return value & ~uint64_t(0) >> (64 - bits);
}

uint64_t Sequencer::read(const uint8_t *tensor, uint8_t element,
                         uint64_t position) {
  return loadCode(tensor, int64_t(position),
                  getStorageBytes(ElementType(element)));
}

void Sequencer::write(uint8_t *target, uint64_t value, int words) {
  storeCode(target, 0, 4 * words, value);
}

bool Sequencer::mayRepeat() {
  if (frame.interrupts && frame.interrupts->shouldStop())
    throw Interrupted();
  return true;
}

void Sequencer::run(const plan::CommandT &command) {
  const plan::ActionUnion &action = command.action;
  const std::span<uint64_t> registers = frame.registers;
  if (const plan::ComputeT *step = action.AsCompute()) {
    registers[step->result] =
        keepLowBits(compute(*step, frame.at(command)), step->result_bits);
  } else if (const plan::JumpT *jump = action.AsJump()) {
    if (!jump->unless || registers[*jump->unless] == 0)
      next = size_t(jump->target) >= next || mayRepeat() ? jump->target : end;
  } else if (const plan::PickT *pick = action.AsPick()) {
    registers[pick->result] = reinterpret_cast<uintptr_t>(
        frame.resolve(*pick->stack) +
        pick->stride * std::clamp<int64_t>(int64_t(registers[pick->index]), 0,
                                           pick->count - 1));
  } else if (const plan::ReadT *from = action.AsRead()) {
    const uint8_t *tensor = frame.resolve(*from->input);
    const uint64_t position = registers[from->position];
    registers[from->result] = keepLowBits(
        readsDevice(command) ? read(tensor, from->element, position)
                             : Sequencer::read(tensor, from->element, position),
        getBitWidth(ElementType(from->element)));
  } else if (const plan::WriteT *to = action.AsWrite()) {
    write(frame.resolve(*to->output), registers[to->value], to->words);
  }
}

std::optional<size_t> Sequencer::advance() {
  while (next < end) {
    const plan::CommandT &command = *list.commands[next++];
    if (!isChosen(command))
      continue;
    if (!isControl(command))
      return next - 1;
    run(command);
  }
  return std::nullopt;
}
