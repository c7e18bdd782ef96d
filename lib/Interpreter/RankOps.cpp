//===- RankOps.cpp - Interpreting several ranks ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "RankOps.h"

#include "llvm/ADT/ScopeExit.h"

#include <condition_variable>
#include <deque>
#include <future>
#include <map>

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::interpreter;

/// Passes tensors between the ranks' threads, and reports a deadlock. Only one
/// rank runs at a time: the one that holds `turn`.
class interpreter::Mailboxes {
public:
  explicit Mailboxes(int64_t count) : awaited(count, kRunning) {}

  LogicalResult run(int64_t rank, function_ref<LogicalResult(Rank)> body) {
    const std::scoped_lock lock(turn);
    LogicalResult status = failure();
    const llvm::scope_exit finish([&] {
      awaited[rank] = kDone;
      hasFailed |= failed(status);
      changed.notify_all();
    });
    if (!hasFailed)
      status = body({rank, this});
    return status;
  }

  void send(Operation *op, int64_t from, int64_t to, Codes codes) {
    letters[{from, to}].emplace_back(op, std::move(codes));
    changed.notify_all();
  }

  FailureOr<Codes> receive(Operation *op, int64_t from, int64_t to) {
    auto &box = letters[{from, to}];
    awaited[to] = from;
    changed.wait(turn, [&] { return hasFailed || !box.empty() || isStuck(); });
    awaited[to] = kRunning;
    if (hasFailed)
      return failure();
    if (box.empty() || box.front().first != op)
      return op->emitOpError("is reached by rank ")
             << to << ", and not by rank " << from;
    Codes codes = std::move(box.front().second);
    box.pop_front();
    return codes;
  }

private:
  static constexpr int64_t kRunning = -1, kDone = -2;

  bool isStuck() {
    return llvm::all_of(llvm::seq(std::ssize(awaited)), [&](int64_t rank) {
      return awaited[rank] == kDone || (awaited[rank] != kRunning &&
                                        letters[{awaited[rank], rank}].empty());
    });
  }

  std::mutex turn;
  std::condition_variable_any changed;
  /// By sender and receiver.
  std::map<std::pair<int64_t, int64_t>,
           std::deque<std::pair<Operation *, Codes>>>
      letters;
  /// For each rank, the one that it waits for.
  std::vector<int64_t> awaited;
  bool hasFailed = false;
};

LogicalResult interpreter::runRanks(int64_t count,
                                    function_ref<LogicalResult(Rank)> body) {
  if (count == 1)
    return body({});
  Mailboxes mailboxes(count);
  std::vector<std::future<LogicalResult>> ranks;
  for (int64_t rank : llvm::seq(count))
    ranks.push_back(std::async(
        std::launch::async, [&, rank] { return mailboxes.run(rank, body); }));
  bool isFine = true;
  for (std::future<LogicalResult> &rank : ranks)
    isFine &= succeeded(rank.get());
  return success(isFine);
}

static SmallVector<int64_t> findOwnGroup(Operation *op, int64_t rank) {
  const SmallVector<SmallVector<int64_t>> groups = getRankGroups(op);
  return *llvm::find_if(groups, [&](ArrayRef<int64_t> group) {
    return llvm::is_contained(group, rank);
  });
}

static Codes takeShard(ShardOp op, const State &state) {
  const SmallVector<int64_t> group = findOwnGroup(op, state.rank.number);
  const Shape whole = state.getShape(op.getInput()), own = state.getShape(op);
  const int64_t turn = llvm::find(group, state.rank.number) - group.begin();
  Codes codes;
  forEachIndex(own, [&](ArrayRef<int64_t> position) {
    Shape index(position);
    index[op.getAxis()] += turn * own[op.getAxis()];
    codes.push_back(state.get(op.getInput())[flatten(index, whole)]);
  });
  return codes;
}

/// `parts` has a run of codes from each of `count` ranks.
static Codes addParts(const Codes &parts, size_t count, ElementType type) {
  Codes sums(parts.size() / count);
  for (auto [at, sum] : llvm::enumerate(sums)) {
    double real = -0.0;
    for (size_t index = at; index < parts.size(); index += sums.size()) {
      sum += parts[index];
      real += decode(type, parts[index]);
    }
    sum = isFloat(type)
              ? encode(type, real)
              : sum & llvm::maskTrailingOnes<uint64_t>(getBitWidth(type));
  }
  return sums;
}

static LogicalResult evaluateCollective(Operation *op, State &state) {
  const auto [rank, mailboxes] = state.rank;
  const SmallVector<int64_t> group = findOwnGroup(op, rank);
  const ArrayRef<uint64_t> input = state.get(op->getOperand(0));
  const size_t each = input.size() / group.size();
  for (auto [turn, other] : llvm::enumerate(group))
    mailboxes->send(op, rank, other,
                    isa<AllToAllOp, ReduceScatterOp>(op)
                        ? input.slice(turn * each, each)
                        : input);
  Codes parts;
  for (int64_t other : group) {
    FailureOr<Codes> part = mailboxes->receive(op, other, rank);
    if (failed(part))
      return failure();
    llvm::append_range(parts, *part);
  }
  Value result = op->getResult(0);
  state.set(result, isa<AllReduceOp, ReduceScatterOp>(op)
                        ? addParts(parts, group.size(),
                                   getElementType(result.getType()))
                        : parts);
  return success();
}

std::optional<LogicalResult> interpreter::evaluateRankOp(Operation *op,
                                                         State &state) {
  if (isCollective(op))
    return evaluateCollective(op, state);
  if (auto shard = dyn_cast<ShardOp>(op))
    state.set(shard, takeShard(shard, state));
  else if (auto rank = dyn_cast<RankOp>(op))
    state.set(rank, {uint64_t(state.rank.number)});
  else
    return std::nullopt;
  return success();
}
