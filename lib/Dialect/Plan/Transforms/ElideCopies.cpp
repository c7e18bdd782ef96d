//===- ElideCopies.cpp - Gives a copy's two ends one memory ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// This is a register allocator's coalescing, on whole allocations: two become
// one unless either is written while the other holds what is still needed.
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/Plan/IR/Lifetimes.h"
#include "scaleloom/Dialect/Plan/Transforms/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/IntEqClasses.h"

namespace mlir::sl::plan {
#define GEN_PASS_DEF_ELIDECOPIES
#include "scaleloom/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::sl::plan

using namespace mlir;
using namespace mlir::sl;
using kernel::StepOpInterface;
using llvm::BitVector;

static bool isLoopOrBranch(Operation *op) {
  return isa<scf::IfOp, scf::WhileOp>(op);
}

static int countLoopsAround(Operation *op) {
  int count = 0;
  while ((op = op->getParentOfType<scf::WhileOp>()))
    ++count;
  return count;
}

namespace {
/// Numbers each memory that a copy reads or writes, so that liveness is a bit
/// vector.
class CopyElider {
public:
  explicit CopyElider(plan::ProgramOp program) : program(program) {}

  void run();

private:
  /// The memory that `buffer` is the whole of, if it could be given up or
  /// shared. Otherwise null.
  Value getWhole(Value buffer);
  bool coversMemory(plan::ViewOp view);
  std::optional<unsigned> getNumber(Value memory) const {
    const auto found = numbers.find(memory);
    return found == numbers.end() ? std::nullopt : std::optional(found->second);
  }
  void addMemories(Value operand, BitVector &set) const;

  /// Each turns what is needed after its ops into what is needed before them,
  /// and notes their conflicts.
  void visit(Block &block, BitVector &live);
  void visit(Operation *op, BitVector &live);
  void visitLoop(scf::WhileOp loop, BitVector &live);
  /// The steps run as one command.
  void visitSteps(ArrayRef<StepOpInterface> steps, BitVector &live);

  /// Has the users of `alloc` use `kept`.
  static void merge(Value kept, plan::AllocOp alloc);
  void eraseIdleOps(ArrayRef<plan::CopyOp> copies);

  plan::ProgramOp program;
  llvm::MapVector<Value, unsigned> numbers;
  /// For each memory, those that are needed while it is written.
  SmallVector<BitVector, 0> conflicts;
  /// What each loop needs at the start of a round, as far as is known.
  DenseMap<Operation *, BitVector> loopHeads;
};
} // namespace

bool CopyElider::coversMemory(plan::ViewOp view) {
  auto getBytes = [&](Type type, ArrayAttr extents) {
    SmallVector<int64_t> sizes;
    for (size_t index :
         llvm::seq(llvm::count_if(getShape(type), ShapedType::isDynamic)))
      sizes.push_back(program.getBound(
          extents ? cast<StringAttr>(extents[index])
                  : program.getAllExtents().front().getName()));
    return plan::getStoredBytes(plan::getStoredTypes(type, sizes).front(),
                                program.getOnDevice());
  };
  Value memory = view.getMemories().front();
  auto result = memory.getDefiningOp<plan::ResultOp>();
  return getBytes(view.getType().getValueType(), view.getExtentsAttr()) ==
         (result ? getBytes(result.getTensorType(), result.getExtentsAttr())
                 : int64_t(memory.getDefiningOp<plan::AllocOp>().getBytes()));
}

Value CopyElider::getWhole(Value buffer) {
  auto view = buffer.getDefiningOp<plan::ViewOp>();
  if (!view || view.getMemories().size() != 1 || view.getOffset(0) != 0)
    return {};
  Value memory = view.getMemories().front();
  auto alloc = memory.getDefiningOp<plan::AllocOp>();
  // A call that stops at the end of its state has no results.
  const bool mayBeShared =
      alloc ? alloc.getSpace() == plan::Space::Arena && !alloc.getOffset()
            : memory.getDefiningOp<plan::ResultOp>() &&
                  program.getCall().getOps<plan::EndOfStateOp>().empty();
  return mayBeShared && coversMemory(view) ? memory : Value();
}

void CopyElider::addMemories(Value operand, BitVector &set) const {
  plan::forEachMemory(operand, [&](Value memory) {
    if (std::optional<unsigned> number = getNumber(memory))
      set.set(*number);
  });
}

void CopyElider::visitSteps(ArrayRef<StepOpInterface> steps, BitVector &live) {
  BitVector read(live.size()), written(live.size()), replaced(live.size());
  for (StepOpInterface step : steps) {
    for (Value input : step.getInputs())
      addMemories(input, read);
    for (Value output : step.getOutputs()) {
      addMemories(output, written);
      if (std::optional<unsigned> whole = getNumber(getWhole(output)))
        replaced.set(*whole);
    }
  }
  BitVector needed = live;
  needed |= read;
  needed |= written;
  // The ends of a copy hold equal bytes, until one is written again.
  if (auto copy = dyn_cast<plan::CopyOp>(*StepOpInterface(steps.front()));
      copy && replaced.any() && getWhole(copy.getInputs().front()))
    needed.reset(read);
  for (unsigned memory : written.set_bits())
    conflicts[memory] |= needed;
  live.reset(replaced);
  live |= read;
}

void CopyElider::visitLoop(scf::WhileOp loop, BitVector &live) {
  // Sets only grow, so an inner loop goes on from what it found last time.
  BitVector head = loopHeads.lookup(loop), earlier;
  head.resize(live.size());
  do {
    earlier = head;
    visit(*loop.getAfterBody(), head);
    head |= live;
    visit(*loop.getBeforeBody(), head);
    head |= earlier;
  } while (head != earlier);
  live = loopHeads[loop] = head;
}

void CopyElider::visit(Operation *op, BitVector &live) {
  if (auto step = dyn_cast<StepOpInterface>(op))
    return visitSteps(step, live);
  if (auto siblings = dyn_cast<kernel::SiblingsOp>(op))
    return visitSteps(
        llvm::to_vector(siblings.getBody().getOps<StepOpInterface>()), live);
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return visitLoop(loop, live);
  if (auto read = dyn_cast<plan::ReadOp>(op))
    return addMemories(read.getBuffer(), live);
  if (auto write = dyn_cast<plan::WriteOp>(op)) {
    BitVector written(live.size());
    addMemories(write.getBuffer(), written);
    for (unsigned memory : written.set_bits())
      conflicts[memory] |= live;
    if (std::optional<unsigned> whole = getNumber(getWhole(write.getBuffer())))
      live.reset(*whole);
    return;
  }
  if (auto alloc = dyn_cast<plan::AllocOp>(op)) {
    if (std::optional<unsigned> number = getNumber(alloc))
      live.reset(*number);
    return;
  }
  if (op->getNumRegions() != 2)
    return;
  BitVector second = live;
  for (Block &block : op->getRegion(1))
    visit(block, second);
  // A backup may follow any part of what it stands in for.
  if (isa<plan::TryOp>(op))
    live |= second;
  visit(op->getRegion(0).front(), live);
  live |= second;
}

void CopyElider::visit(Block &block, BitVector &live) {
  for (Operation &op : llvm::reverse(block))
    visit(&op, live);
}

void CopyElider::merge(Value kept, plan::AllocOp alloc) {
  if (auto other = kept.getDefiningOp<plan::AllocOp>()) {
    // It is declared in the innermost block that holds both, before either.
    Operation *first = other;
    while (!first->getBlock()->findAncestorOpInBlock(*alloc))
      first = first->getParentOp();
    Operation *second = first->getBlock()->findAncestorOpInBlock(*alloc);
    if (Operation *place = second->isBeforeInBlock(first) ? second : first;
        place != other)
      other->moveBefore(place);
  }
  alloc.replaceAllUsesWith(kept);
  alloc.erase();
}

void CopyElider::eraseIdleOps(ArrayRef<plan::CopyOp> copies) {
  for (plan::CopyOp copy : copies)
    if (getWhole(copy.getInputs().front()) ==
        getWhole(copy.getOutputs().front()))
      copy.erase();
  program.getCall().walk([](plan::ViewOp view) {
    if (view.use_empty())
      view.erase();
  });
}

void CopyElider::run() {
  SmallVector<plan::CopyOp> copies;
  bool hasControl = false, hasFlags = false;
  program.getCall().walk([&](Operation *op) {
    hasControl |= isLoopOrBranch(op);
    hasFlags |= isa<plan::IfOp, plan::WhileOp>(op);
    auto copy = dyn_cast<plan::CopyOp>(op);
    if (!copy || !getWhole(copy.getInputs().front()) ||
        !getWhole(copy.getOutputs().front()))
      return;
    copies.push_back(copy);
    for (Value end : op->getOperands())
      numbers.try_emplace(getWhole(end), numbers.size());
  });
  // Only loops and branches leave needless copies. `plan.if` and `plan.while`
  // come only from hand-written IR, and the liveness here does not model them.
  if (!hasControl || hasFlags)
    return;

  BitVector live(numbers.size());
  conflicts.assign(numbers.size(), live);
  SmallVector<Value> memories(llvm::make_first_range(numbers));
  for (auto [number, memory] : llvm::enumerate(memories))
    live[number] = bool(memory.getDefiningOp<plan::ResultOp>());
  visit(*program.getCall().getBody(), live);

  // Copies in the innermost loops cost the most, so they are tried first.
  SmallVector<std::tuple<int, unsigned, unsigned>> candidates;
  for (plan::CopyOp copy : copies)
    candidates.emplace_back(-countLoopsAround(copy),
                            *getNumber(getWhole(copy.getInputs().front())),
                            *getNumber(getWhole(copy.getOutputs().front())));
  llvm::sort(candidates);

  // Each class is named by its lowest number, which has its members' conflicts.
  llvm::IntEqClasses classes(numbers.size());
  SmallVector<BitVector, 0> members(numbers.size(), BitVector(numbers.size()));
  for (auto [number, set] : llvm::enumerate(members))
    set.set(number);
  for (auto [depth, from, to] : candidates) {
    const auto [low, high] = std::minmax<unsigned>(
        {classes.findLeader(from), classes.findLeader(to)});
    Value kept = memories[low], other = memories[high];
    if (!other.getDefiningOp<plan::AllocOp>())
      std::swap(kept, other);
    auto alloc = other.getDefiningOp<plan::AllocOp>();
    if (low == high || !alloc || conflicts[low].anyCommon(members[high]) ||
        conflicts[high].anyCommon(members[low]))
      continue;
    merge(kept, alloc);
    classes.join(low, high);
    memories[low] = kept;
    members[low] |= members[high];
    conflicts[low] |= conflicts[high];
  }
  eraseIdleOps(copies);
}

namespace {
struct ElideCopiesPass : plan::impl::ElideCopiesBase<ElideCopiesPass> {
  void runOnOperation() override {
    for (auto program : getOperation().getOps<plan::ProgramOp>())
      CopyElider(program).run();
  }
};
} // namespace
