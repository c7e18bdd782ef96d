//===- ProgramVerifier.cpp - The rules of a whole program -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// In a program that passes these checks, no command overwrites bytes that
// another still needs.
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/Plan/IR/Lifetimes.h"
#include "scaleloom/Layout/Chain.h"
#include "scaleloom/Layout/Extent.h"

#include "llvm/ADT/TypeSwitch.h"

#include <map>

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::plan;
using kernel::StepOpInterface;

namespace {
/// Some bytes of one memory.
struct ByteRange {
  bool overlaps(const ByteRange &other) const {
    return memory == other.memory && begin < other.end && other.begin < end;
  }
  bool operator==(const ByteRange &) const = default;

  Operation *memory;
  int64_t begin, end;
};

class ProgramVerifier {
public:
  explicit ProgramVerifier(ProgramOp program) : program(program) {}

  LogicalResult run();

private:
  /// Of an argument, a result or a view.
  LogicalResult verifyExtents(Operation *op, Type type);
  /// Each `?` when every extent is at its bound, or is 1.
  SmallVector<int64_t> getSizes(Operation *op, Type type, bool atSmallest);
  template <typename Op> LogicalResult verifyParameters();
  bool isOnDevice(Operation *memory);
  int64_t getCapacity(Operation *memory, bool atSmallest);

  LogicalResult verifyPick(plan::PickOp pick);
  LogicalResult verifyView(ViewOp view);
  LogicalResult verifyControl(Operation *op, bool isCall);
  LogicalResult verifyList(Block &block, bool isCall);
  LogicalResult verifyStep(StepOpInterface step, bool isCall);
  LogicalResult verifyRead(Operation *op, Operation *memory, bool isCall);
  LogicalResult verifyWrite(Operation *op, Operation *memory, bool isCall);
  FailureOr<SmallVector<ByteRange>> getWritten(StepOpInterface step);
  LogicalResult verifyNoAliasing(ArrayRef<StepOpInterface> steps);

  ProgramOp program;
  /// The bytes of each view when the extents are at their bounds, and the bytes
  /// that each prologue reads.
  DenseMap<Value, SmallVector<ByteRange>> ranges;
  DenseSet<Operation *> written;
  /// Whether a `plan.end_of_state` is still to come.
  bool isBeforeEndOfState = false;
};
} // namespace

LogicalResult ProgramVerifier::verifyExtents(Operation *op, Type type) {
  const size_t count = llvm::count_if(getShape(type), ShapedType::isDynamic);
  auto extents = op->getAttrOfType<ArrayAttr>("extents");
  if (extents ? extents.size() != count ||
                    !llvm::all_of(extents.getAsValueRange<StringAttr>(),
                                  [&](StringRef formula) {
                                    return program.getBound(formula) > 0;
                                  })
              : count > 0 &&
                    (program.getAllExtents().empty() || program.namesExtents()))
    return op->emitOpError("needs an extent of the program for each '?', as in "
                           "extents [\"m\"]");
  const SmallVector<int64_t> sizes = getSizes(op, type, /*atSmallest=*/false);
  ArrayRef<int64_t> rest = sizes;
  int64_t elements = 1;
  for (int64_t size : getShape(type)) {
    size = ShapedType::isDynamic(size) ? rest.consume_front() : size;
    if (llvm::MulOverflow(elements, size, elements) ||
        elements > kMaxExtent * kMaxDynamicExtent)
      return op->emitOpError("is too large at the bounds of its extents");
  }
  return success();
}

SmallVector<int64_t> ProgramVerifier::getSizes(Operation *op, Type type,
                                               bool atSmallest) {
  scaleloom::ExtentValues values;
  for (NamedAttribute extent : program.getAllExtents())
    values[extent.getName().str()] =
        atSmallest ? 1 : program.getBound(extent.getName());
  if (!program.namesExtents())
    return SmallVector<int64_t>(
        llvm::count_if(getShape(type), ShapedType::isDynamic),
        values.empty() ? 0 : values.begin()->second);
  SmallVector<int64_t> sizes;
  if (auto extents = op->getAttrOfType<ArrayAttr>("extents"))
    for (StringRef formula : extents.getAsValueRange<StringAttr>())
      sizes.push_back(std::max<int64_t>(
          values.contains(std::string_view(formula))
              ? values.find(std::string_view(formula))->second
              : scaleloom::Extent::parse(formula)->evaluate(values),
          0));
  return sizes;
}

template <typename Op> LogicalResult ProgramVerifier::verifyParameters() {
  for (auto [index, op] : llvm::enumerate(program.getOps<Op>())) {
    const Type type = op.getTensorType();
    if (op.getIndex() != index)
      return op.emitOpError("must be numbered in order; write ") << index;
    if (failed(BufferType::verify([&] { return op.emitOpError(); }, type)))
      return failure();
    if (op.getIsUnsigned() &&
        !cast<ShapedType>(type).getElementType().isSignlessInteger())
      return op.emitOpError("can be 'unsigned' only with signless integers");
    if (failed(verifyExtents(op, type)))
      return failure();
  }
  return success();
}

bool ProgramVerifier::isOnDevice(Operation *memory) {
  memory = getWholeMemory(memory->getResult(0)).getDefiningOp();
  auto argument = dyn_cast<ArgumentOp>(memory);
  return program.getOnDevice() && !isa<ConstantOp>(memory) &&
         !(argument && argument.getIsWeight()) &&
         !memory->getParentOfType<LoadOp>();
}

/// An argument or a result is only as large as the call's extents make it.
int64_t ProgramVerifier::getCapacity(Operation *memory, bool atSmallest) {
  return TypeSwitch<Operation *, int64_t>(memory)
      .Case([](AllocOp alloc) { return int64_t(alloc.getBytes()); })
      .Case([](plan::PickOp pick) { return int64_t(pick.getStride()); })
      .Case([](ConstantOp constant) {
        return getStoredBytes(
            cast<RankedTensorType>(constant.getValue().getType()),
            /*isOnDevice=*/false);
      })
      .Case<ArgumentOp, ResultOp>([&](auto parameter) {
        const SmallVector<int64_t> sizes =
            getSizes(memory, parameter.getTensorType(), atSmallest);
        return getStoredBytes(
            getStoredTypes(parameter.getTensorType(), sizes).front(),
            isOnDevice(memory));
      });
}

LogicalResult ProgramVerifier::verifyPick(plan::PickOp pick) {
  const auto offset = int64_t(pick.getOffset()),
             stride = int64_t(pick.getStride());
  const int64_t capacity =
      getCapacity(pick.getStack().getDefiningOp(), /*atSmallest=*/true);
  if (int64_t(pick.getCount()) > (capacity - offset) / stride)
    return pick.emitOpError("reaches past the ")
           << capacity << " bytes of its stack";
  if (isOnDevice(pick) &&
      (offset | stride) % scaleloom::Window::kAlignment != 0)
    return pick.emitOpError(
               "needs an offset and a stride that are multiples of ")
           << scaleloom::Window::kAlignment;
  return success();
}

LogicalResult ProgramVerifier::verifyView(ViewOp view) {
  const Type type = view.getType().getValueType();
  if (failed(verifyExtents(view, type)))
    return failure();
  if (ShapedType::isDynamicShape(getShape(type)) &&
      view->getParentOfType<LoadOp>())
    return view.emitOpError("has a '?' at load, where no extent has a value; "
                            "give it a static shape");
  // A size such as `t - 1` may be 0, which no scaled type can have.
  std::array<bool, 2> isEmpty = {};
  auto getTypes = [&](bool atSmallest) {
    SmallVector<int64_t> sizes = getSizes(view, type, atSmallest);
    isEmpty[atSmallest] = llvm::is_contained(sizes, 0);
    llvm::replace(sizes, int64_t(0), int64_t(1));
    return getStoredTypes(type, sizes);
  };
  const SmallVector<RankedTensorType> largest = getTypes(false),
                                      smallest = getTypes(true);
  if (view.getMemories().size() != largest.size() ||
      (view.getOffsets() && view.getOffsets()->size() != largest.size()))
    return view.emitOpError("needs a memory and an offset for each of its ")
           << largest.size() << " parts";

  for (auto [part, value] : llvm::enumerate(view.getMemories())) {
    Operation *memory = value.getDefiningOp();
    const int64_t offset = view.getOffset(part);
    if (offset < 0 || offset % scaleloom::Window::kAlignment != 0)
      return view.emitOpError("needs offsets that are multiples of ")
             << scaleloom::Window::kAlignment;
    for (bool atSmallest : {false, true}) {
      const int64_t capacity = getCapacity(memory, atSmallest),
                    bytes =
                        getStoredBytes((atSmallest ? smallest : largest)[part],
                                       isOnDevice(memory));
      if (!isEmpty[atSmallest] && offset > capacity - bytes)
        return view.emitOpError("needs ")
               << bytes << " bytes from offset " << offset << " for part "
               << part << ", but that memory has " << capacity;
    }
    // A picked layer may be any of its stack's.
    Operation *whole = getWholeMemory(value).getDefiningOp();
    ranges[view].push_back(
        whole != memory
            ? ByteRange{whole, 0, getCapacity(whole, /*atSmallest=*/false)}
            : ByteRange{memory, offset,
                        offset +
                            getStoredBytes(largest[part], isOnDevice(memory))});
  }
  return success();
}

LogicalResult ProgramVerifier::verifyRead(Operation *op, Operation *memory,
                                          bool isCall) {
  auto argument = dyn_cast<ArgumentOp>(memory);
  auto alloc = dyn_cast<AllocOp>(memory);
  if (isCall && argument && argument.getIsWeight())
    return op->emitOpError("reads a weight argument, which is gone after "
                           "loading; copy it to 'plan.alloc weights' at load");
  if (!isCall &&
      (isa<ResultOp>(memory) || (argument && !argument.getIsWeight()) ||
       (alloc && alloc.getSpace() == Space::State)))
    return op->emitOpError(
        "runs at load, and uses memory that only a call has; move it to "
        "plan.call");
  if (isOnDevice(memory) != (isCall && program.getOnDevice()))
    return op->emitOpError(isCall ? "runs on the device, and uses the host's "
                                    "memory; plan.upload it at load"
                                  : "runs on the host, and uses the device's "
                                    "memory; use the arena of plan.load");
  return success();
}

LogicalResult ProgramVerifier::verifyWrite(Operation *op, Operation *memory,
                                           bool isCall) {
  auto alloc = dyn_cast<AllocOp>(memory);
  const bool isWeights = alloc && alloc.getSpace() == Space::Weights;
  written.insert(memory);
  if (isa<ArgumentOp, ConstantOp>(memory) || (isCall && isWeights))
    return op->emitOpError("writes memory that is only to be read; give it a "
                           "plan.alloc of the arena");
  if (isa<UploadOp>(op)) {
    if (!isWeights || !program.getOnDevice())
      return op->emitOpError("must write the weights of a program that is "
                             "'on_device'");
    return success();
  }
  if (isCall && isBeforeEndOfState && isa<ResultOp>(memory))
    return op->emitOpError("writes a result before plan.end_of_state; write "
                           "the arena, and copy it afterwards");
  if (isCall && !isBeforeEndOfState && alloc &&
      alloc.getSpace() == Space::State)
    return op->emitOpError("writes state, so plan.end_of_state must follow it");
  return verifyRead(op, memory, isCall);
}

FailureOr<SmallVector<ByteRange>>
ProgramVerifier::getWritten(StepOpInterface step) {
  SmallVector<ByteRange> all;
  for (Value output : step.getOutputs())
    all.append(ranges[output]);
  if (!step.writesOnlyScales())
    return all;
  SmallVector<ByteRange> shared;
  if (!step.getInputs().empty())
    shared = ranges[step.getInputs().front()];
  if (all.size() >= 2 && shared.size() == all.size())
    shared[1] = all[1];
  if (all.size() < 2 || shared != all)
    return step->emitOpError("writes only scales, so its output must view the "
                             "input's other parts");
  return SmallVector<ByteRange>{all[1]};
}

/// The steps run as one command.
LogicalResult
ProgramVerifier::verifyNoAliasing(ArrayRef<StepOpInterface> steps) {
  SmallVector<ByteRange> writes;
  auto isWritten = [&](const ByteRange &range) {
    return llvm::any_of(
        writes, [&](const ByteRange &other) { return range.overlaps(other); });
  };
  for (StepOpInterface step : steps) {
    const SmallVector<ByteRange> own = *getWritten(step);
    for (const ByteRange &range : own) {
      if (isWritten(range))
        return step->emitOpError("writes buffers that overlap; give each its "
                                 "own memory");
      writes.push_back(range);
    }
  }
  for (auto [index, step] : llvm::enumerate(steps))
    for (Value input : StepOpInterface(step).getInputs()) {
      const bool isPreviousProduct =
          index > 0 && !StepOpInterface(step).runsOnDevice() &&
          llvm::is_contained(StepOpInterface(steps[index - 1]).getOutputs(),
                             input);
      const bool isUpdated =
          input == StepOpInterface(step).getInputs().front() &&
          kernel::findInPlaceScatter(step);
      if (isUpdated && ranges[input] != writes)
        return step->emitOpError(
            "works in place, so its output must view its first input");
      if (!isPreviousProduct && !isUpdated &&
          llvm::any_of(ranges[input], isWritten))
        return step->emitOpError("writes a buffer that overlaps one that it "
                                 "reads; give each its own memory");
    }
  return success();
}

LogicalResult ProgramVerifier::verifyStep(StepOpInterface step, bool isCall) {
  if (step->getNumResults() > 0)
    return step->emitOpError("gives no results in a plan; write 'into' a "
                             "buffer");
  const bool isOnDevice = isCall && program.getOnDevice();
  if (!isCall && isa<kernel::CollectiveOp>(step))
    return step->emitOpError("belongs in plan.call, as each rank loads alone");
  if (!isa<CopyOp, LibraryCallOp, kernel::CollectiveOp>(step) &&
      step.runsOnDevice() != isOnDevice)
    return step->emitOpError(
        isOnDevice ? "runs on the host, so it belongs in plan.load"
                   : "runs on a GPU, so it belongs in the plan.call of a "
                     "program that is 'on_device'");
  for (Value input : step.getInputs())
    for (const ByteRange &range : ranges[input])
      if (failed(verifyRead(step, range.memory, isCall)))
        return failure();
  FailureOr<SmallVector<ByteRange>> writes = getWritten(step);
  if (failed(writes))
    return failure();
  for (const ByteRange &range : *writes)
    if (failed(verifyWrite(step, range.memory, isCall)))
      return failure();
  if (auto launch = dyn_cast<kernel::LaunchOp>(*step);
      launch && launch.getEndsState() && !isBeforeEndOfState)
    return step->emitOpError("writes state, so plan.end_of_state must follow "
                             "it");
  return verifyNoAliasing(step);
}

/// Checks an op that the host runs to choose the next command: a loop, a
/// branch, a pick or scalar arithmetic.
LogicalResult ProgramVerifier::verifyControl(Operation *op, bool isCall) {
  if (auto pick = dyn_cast<plan::PickOp>(op))
    return verifyPick(pick);
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults())) {
    if (value.getType().isIntOrIndex())
      continue;
    if (!isa<plan::ReadOp, plan::WriteOp>(op) || !ranges.contains(value))
      return op->emitOpError("works on integers in a plan; lower it with "
                             "convert-kernel-to-plan");
    Operation *memory = ranges[value].front().memory;
    if (isa<plan::WriteOp>(op))
      return verifyWrite(op, memory, isCall);
    if (!isa<ConstantOp>(memory))
      return verifyRead(op, memory, isCall);
  }
  for (Region &region : op->getRegions())
    for (Block &block : region)
      if (failed(verifyList(block, isCall)))
        return failure();
  return success();
}

LogicalResult ProgramVerifier::verifyList(Block &block, bool isCall) {
  for (Operation &op : block) {
    if (auto view = dyn_cast<ViewOp>(op)) {
      if (failed(verifyView(view)))
        return failure();
      continue;
    }
    if (isa<plan::ExtentOp, plan::PickOp, plan::ReadOp, plan::WriteOp,
            scf::ConditionOp, scf::IfOp, scf::WhileOp, scf::YieldOp>(op) ||
        isa_and_nonnull<arith::ArithDialect>(op.getDialect())) {
      if (failed(verifyControl(&op, isCall)))
        return failure();
      continue;
    }
    if (!llvm::all_of(op.getOperands(),
                      [&](Value buffer) { return ranges.contains(buffer); }) ||
        !isa<StepOpInterface, AllocOp, EndOfStateOp, IfExtentOp, IfOp, WhileOp,
             plan::TryOp, kernel::PrologueOp, kernel::SiblingsOp,
             kernel::YieldOp>(op))
      return op.emitOpError("is no command on views of memory; lower it with "
                            "convert-kernel-to-plan");
    if (auto prologue = dyn_cast<kernel::PrologueOp>(op)) {
      SmallVector<ByteRange> read;
      for (Value buffer : op.getOperands())
        read.append(ranges[buffer]);
      ranges[prologue] = read;
    }
    if (isa<EndOfStateOp>(op) && !std::exchange(isBeforeEndOfState, false))
      return op.emitOpError("stands twice; remove one");
    if (auto step = dyn_cast<StepOpInterface>(op);
        step && failed(verifyStep(step, isCall)))
      return failure();
    if (isa<IfOp, WhileOp>(op) &&
        failed(verifyRead(&op, ranges[op.getOperand(0)][0].memory, isCall)))
      return failure();
    for (Region &region : op.getRegions())
      if (failed(verifyList(region.front(), isCall)))
        return failure();
    if (auto siblings = dyn_cast<kernel::SiblingsOp>(op);
        siblings && failed(verifyNoAliasing(llvm::to_vector(
                        siblings.getBody().getOps<StepOpInterface>()))))
      return failure();
  }
  return success();
}

static LogicalResult verifyOffsets(const SharedSpace &space) {
  // By offset. They never overlap one another.
  std::map<uint64_t, Lifetime> live;
  for (Lifetime next : space) {
    if (!next.alloc.getOffset())
      continue;
    const uint64_t begin = *next.alloc.getOffset(),
                   end = begin + next.alloc.getBytes();
    // Walk back through the allocations that start before `end`, until one ends
    // before `begin`.
    for (auto after = live.lower_bound(end); after != live.begin();) {
      auto [otherBegin, other] = *std::prev(after);
      const uint64_t otherEnd = otherBegin + other.alloc.getBytes();
      if (otherEnd <= begin)
        break;
      if (other.last >= next.first) {
        InFlightDiagnostic error =
            next.alloc.emitOpError("overlaps memory that is in use at the same "
                                   "time; move it, or remove the offsets and "
                                   "run plan-assign-offsets");
        error.attachNote(other.alloc.getLoc())
            << "this has the bytes from " << otherBegin << " to " << otherEnd;
        return error;
      }
      live.erase(std::prev(after));
    }
    live.emplace(begin, next);
  }
  return success();
}

LogicalResult ProgramVerifier::run() {
  if (failed(verifyParameters<ArgumentOp>()) ||
      failed(verifyParameters<ResultOp>()) ||
      failed(verifyList(*program.getLoad().getBody(), /*isCall=*/false)))
    return failure();
  isBeforeEndOfState = !program.getCall().getOps<EndOfStateOp>().empty();
  if (failed(verifyList(*program.getCall().getBody(), /*isCall=*/true)))
    return failure();
  for (auto result : program.getOps<ResultOp>())
    if (!written.contains(result))
      return result.emitOpError("is never written; name it in an 'into'");
  for (const SharedSpace &space : findLifetimes(program))
    if (failed(verifyOffsets(space)))
      return failure();
  return success();
}

LogicalResult ProgramOp::verifyRegions() {
  return ProgramVerifier(*this).run();
}
