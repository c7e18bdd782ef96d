//===- RankCommand.cpp - Collectives and a rank's number, on the CPU ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/RankCommand.h"
#include "core/Operand.h"
#include "core/Ranks.h"
#include "support/Error.h"

using namespace scaleloom;

static const Ranks &getRanks(const Frame &frame) {
  if (!frame.ranks)
    fail("the plan is invalid: it has one rank, and a command for several");
  return *frame.ranks;
}

namespace {
class CollectiveCommand final : public Command {
public:
  explicit CollectiveCommand(const plan::CollectiveT &stored)
      : stored(stored) {}

  void run(const Frame &frame, const cpu::Workspace &) const override {
    getRanks(frame).run(stored, frame, /*stream=*/nullptr);
  }

private:
  const plan::CollectiveT &stored;
};

class RankCommand final : public Command {
public:
  explicit RankCommand(const plan::OperandT &stored) : output(stored) {}

  void run(const Frame &frame, const cpu::Workspace &) const override {
    storeCode(output.bind(frame).codes, 0, sizeof(int32_t),
              getRanks(frame).job.getRank());
  }

private:
  Operand output;
};
} // namespace

std::unique_ptr<Command>
scaleloom::createRankCommand(const plan::ActionUnion &action) {
  if (const plan::CollectiveT *collective = action.AsCollective())
    return std::make_unique<CollectiveCommand>(*collective);
  const plan::RoutineT *routine = action.AsRoutine();
  if (routine && routine->name == "rank" && routine->operands.size() == 1)
    return std::make_unique<RankCommand>(*routine->operands[0]);
  return nullptr;
}
