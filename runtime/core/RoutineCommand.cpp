//===- RoutineCommand.cpp - Routines that a plan calls by name ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/RoutineCommand.h"
#include "core/Operand.h"
#include "cpu/ChooseExperts.h"
#include "cpu/Recurrences.h"
#include "support/Error.h"

using namespace scaleloom;

namespace {
/// The base of the routines. Each reads its sizes in its constructor, and
/// checks those that it relies on.
class RoutineCommand : public Command {
protected:
  RoutineCommand(const plan::RoutineT &stored, size_t minOperands,
                 size_t maxOperands)
      : stored(stored) {
    require(stored.operands.size() >= minOperands &&
            stored.operands.size() <= maxOperands);
    for (const auto &operand : stored.operands)
      operands.emplace_back(*operand);
  }

  void require(bool isValid) const {
    if (!isValid)
      requireValid("the operands or the config of '" + stored.name +
                   "' do not fit it");
  }

  /// A static size of an operand.
  int64_t getSize(size_t operand, size_t dim) const {
    const std::vector<int64_t> &shape = stored.operands[operand]->shape;
    require(dim < shape.size() && shape[dim] > 0);
    return shape[dim];
  }
  double getNumber(std::string_view name, double otherwise = 0) const {
    for (const auto &number : stored.config)
      if (number->name == name)
        return number->value;
    return otherwise;
  }
  /// A positive number from the config, or 1 if it is missing.
  int64_t getCount(std::string_view name) const {
    const double count = getNumber(name, 1);
    require(count >= 1 && count <= INT32_MAX);
    return int64_t(count);
  }

  template <typename T = float>
  T *locate(size_t operand, const Frame &frame) const {
    return reinterpret_cast<T *>(
        frame.resolve(operands[operand].getBuffers()[0]));
  }

  const plan::RoutineT &stored;
  std::vector<Operand> operands;
};

/// Its operands are the logits, an optional bias, the ids and the weights.
class ChooseExpertsCommand final : public RoutineCommand {
public:
  explicit ChooseExpertsCommand(const plan::RoutineT &stored)
      : RoutineCommand(stored, 3, 4), ids(operands.size() - 2) {
    choice.experts = getSize(0, 1);
    choice.slots = getSize(ids, 1);
    choice.groups = getCount("groups");
    choice.topGroups = getCount("top_groups");
    choice.isSigmoid = getNumber("sigmoid") != 0;
    choice.normalizes = getNumber("normalize") != 0;
    choice.scale = float(getNumber("scale", 1));
    const int64_t size = choice.experts / choice.groups;
    require(choice.experts <= cpu::ExpertChoice::kMaxExperts &&
            choice.topGroups <= choice.groups &&
            choice.slots <= choice.topGroups * size &&
            (choice.groups == 1 || size >= 2));
  }

  void run(const Frame &frame, const cpu::Workspace &workspace) const override {
    cpu::ExpertChoice call = choice;
    call.tokens = operands[0].getShape(frame.extent).rows;
    call.logits = locate(0, frame);
    call.bias = ids > 1 ? locate(1, frame) : nullptr;
    call.ids = locate<int32_t>(ids, frame);
    call.weights = locate(ids + 1, frame);
    cpu::chooseExperts(call, workspace);
  }

private:
  size_t ids;
  cpu::ExpertChoice choice = {};
};

/// Its operands are the input, the weight, the state and the result.
class CausalConvCommand final : public RoutineCommand {
public:
  explicit CausalConvCommand(const plan::RoutineT &stored)
      : RoutineCommand(stored, 4, 4), channels(getSize(1, 0)),
        taps(getSize(1, 1)) {}

  void run(const Frame &frame, const cpu::Workspace &workspace) const override {
    cpu::runCausalConv({channels, taps, frame.segments, locate(0, frame),
                        locate(1, frame), locate(2, frame), locate(3, frame)},
                       workspace);
  }

private:
  int64_t channels, taps;
};

/// Its operands are the input, the decay, the rate, the state and the result.
class DeltaRuleCommand final : public RoutineCommand {
public:
  explicit DeltaRuleCommand(const plan::RoutineT &stored)
      : RoutineCommand(stored, 5, 5) {
    rule.keyHeads = getCount("key_heads");
    rule.valueHeads = getSize(4, 1);
    rule.valueSize = getSize(4, 2);
    rule.keySize =
        getSize(3, stored.operands[3]->shape.size() - 1) / rule.valueSize;
    rule.isTiled = getNumber("tiled") != 0;
    require(rule.valueHeads % rule.keyHeads == 0 &&
            std::max(rule.keySize, rule.valueSize) <=
                cpu::DeltaRule::kMaxHeadSize);
  }

  void run(const Frame &frame, const cpu::Workspace &workspace) const override {
    cpu::DeltaRule call = rule;
    call.segments = frame.segments;
    call.input = locate(0, frame);
    call.decay = locate(1, frame);
    call.rate = locate(2, frame);
    call.state = locate(3, frame);
    call.result = locate(4, frame);
    cpu::runDeltaRule(call, workspace);
  }

private:
  cpu::DeltaRule rule = {};
};
} // namespace

std::unique_ptr<Command>
scaleloom::createRoutineCommand(const plan::RoutineT &stored) {
  if (stored.name == "causal_conv")
    return std::make_unique<CausalConvCommand>(stored);
  if (stored.name == "choose_experts")
    return std::make_unique<ChooseExpertsCommand>(stored);
  if (stored.name == "delta_rule")
    return std::make_unique<DeltaRuleCommand>(stored);
  fail("the plan calls '", stored.name,
       "', which this runtime lacks; upgrade it");
}
