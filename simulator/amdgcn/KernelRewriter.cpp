//===- KernelRewriter.cpp - An AMD kernel as a host coroutine -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "amdgcn/KernelRewriter.h"

#include "amdgcn/Lanes.h"
#include "support/Error.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/Support/AMDGPUAddrSpace.h"

using namespace llvm;
using scaleloom::fail;
using namespace scaleloom::sim;

/// Wraps a method of Workgroup in a plain function that JIT-compiled code can
/// call.
template <auto Member, typename Result, typename... Parameters>
static auto getThunk(Result (Workgroup::*)(Parameters...)) {
  return +[](Workgroup *workgroup, Parameters... arguments) {
    return (workgroup->*Member)(arguments...);
  };
}

/// Matches `asm("" : "+v"(x))`, which only hides a value from the optimizer.
static bool isOpaqueCopy(const Instruction &instruction) {
  const auto *call = dyn_cast<CallInst>(&instruction);
  const auto *assembly =
      call ? dyn_cast<InlineAsm>(call->getCalledOperand()) : nullptr;
  return assembly && assembly->getAsmString().empty() &&
         assembly->getConstraintString() == "=v,0";
}

namespace {

/// Turns a kernel into a coroutine for one thread, with its memory checked.
class Rewriter {
public:
  Rewriter(Function &kernel, Workgroup &workgroup)
      : kernel(kernel), workgroup(workgroup), builder(kernel.getContext()) {}

  void run() {
    for (Instruction *instruction :
         to_vector(make_pointer_range(instructions(kernel)))) {
      builder.SetInsertPoint(instruction);
      rewrite(*instruction);
    }
    if (!exit)
      return;
    for (BasicBlock &block : kernel)
      if (&block != exit && isa<ReturnInst>(block.getTerminator())) {
        block.getTerminator()->eraseFromParent();
        BranchInst::Create(exit, &block);
      }
  }

private:
  Value *getPointer(auto *address) {
    return builder.CreateIntToPtr(
        builder.getInt64(reinterpret_cast<uint64_t>(address)),
        builder.getPtrTy());
  }

  template <auto Member>
  Value *call(Type *result, SmallVector<Value *> arguments = {}) {
    arguments.insert(arguments.begin(), getPointer(&workgroup));
    auto types = map_to_vector(
        arguments, [](Value *argument) { return argument->getType(); });
    return builder.CreateCall(FunctionType::get(result, types, false),
                              getPointer(getThunk<Member>(Member)), arguments);
  }

  /// If `instruction` is a fence or an atomic whose scope covers other
  /// workgroups, reports its release and its acquire.
  void synchronize(Instruction &instruction) {
    const std::optional<SyncScope::ID> scope =
        getAtomicSyncScopeID(&instruction);
    const StringRef name =
        scope ? *kernel.getContext().getSyncScopeName(*scope) : "";
    // The system's scope has no name.
    if (!scope ||
        !(name.empty() || name == "one-as" || name.starts_with("agent")))
      return;
    const AtomicOrdering ordering =
        TypeSwitch<Instruction *, AtomicOrdering>(&instruction)
            .Case<LoadInst, StoreInst, AtomicRMWInst, FenceInst>(
                [](auto *op) { return op->getOrdering(); })
            .Case([](AtomicCmpXchgInst *swap) {
              return swap->getSuccessOrdering();
            });
    if (isReleaseOrStronger(ordering))
      call<&Workgroup::release>(builder.getVoidTy());
    if (isAcquireOrStronger(ordering))
      call<&Workgroup::acquire>(builder.getVoidTy());
  }

  void rewrite(Instruction &instruction) {
    synchronize(instruction);
    if (auto *load = dyn_cast<LoadInst>(&instruction))
      return check(load->getOperandUse(0), load->getType(), load->getAlign(),
                   false);
    if (auto *store = dyn_cast<StoreInst>(&instruction))
      return check(store->getOperandUse(1), store->getValueOperand()->getType(),
                   store->getAlign(), true);
    if (auto *swap = dyn_cast<AtomicCmpXchgInst>(&instruction))
      return checkUpdate(swap->getOperandUse(0),
                         swap->getNewValOperand()->getType(), swap->getAlign());
    if (auto *update = dyn_cast<AtomicRMWInst>(&instruction))
      return checkUpdate(update->getOperandUse(0), update->getType(),
                         update->getAlign());
    if (isa<FenceInst>(instruction))
      return void(instruction.eraseFromParent());

    if (isOpaqueCopy(instruction)) {
      instruction.replaceAllUsesWith(instruction.getOperand(0));
      return void(instruction.eraseFromParent());
    }

    auto *intrinsic = dyn_cast<IntrinsicInst>(&instruction);
    if (intrinsic && intrinsic->getCalledFunction()->isTargetIntrinsic()) {
      if (Value *result = replace(*intrinsic))
        intrinsic->replaceAllUsesWith(result);
      intrinsic->eraseFromParent();
    } else if (isa<AllocaInst>(instruction) ||
               (intrinsic ? isa<MemIntrinsic>(intrinsic)
                          : isa<CallBase>(instruction) ||
                                instruction.mayReadOrWriteMemory())) {
      fail(kernel.getName().str(), " has a '", instruction.getOpcodeName(),
           "' that is not simulated");
    }
  }

  /// Replaces `pointer` by a call that checks the access and returns the host's
  /// address for it.
  void check(Use &pointer, Type *type, Align alignment, bool isWrite) {
    const unsigned space = pointer->getType()->getPointerAddressSpace();
    if (space == AMDGPUAS::CONSTANT_ADDRESS && !isWrite)
      return;
    SmallVector<Value *> arguments = {
        builder.CreatePtrToInt(pointer, builder.getInt64Ty()),
        builder.getInt32(kernel.getDataLayout().getTypeStoreSize(type)),
        builder.getInt32(alignment.value()), builder.getInt32(isWrite)};
    pointer =
        space == AMDGPUAS::LOCAL_ADDRESS
            ? call<&Workgroup::accessShared>(builder.getPtrTy(), arguments)
        : cast<Instruction>(pointer.getUser())->isAtomic()
            ? call<&Workgroup::accessAtomically>(builder.getPtrTy(), arguments)
            : call<&Workgroup::accessGlobal>(builder.getPtrTy(), arguments);
  }

  /// An atomic operation reads what it then writes.
  void checkUpdate(Use &pointer, Type *type, Align alignment) {
    Value *address = pointer;
    check(pointer, type, alignment, false);
    pointer = address;
    check(pointer, type, alignment, true);
  }

  Value *getLane() {
    return builder.CreateAnd(call<&Workgroup::getThread>(builder.getInt32Ty()),
                             Workgroup::kWaveSize - 1);
  }

  /// Emits a read of `value` from the lane `source`. The thread suspends at
  /// `at` until the other lanes have offered their values.
  Value *exchange(IntrinsicInst &at, Value *value, Value *source) {
    Type *word = builder.getInt32Ty();
    if (value->getType()->getPrimitiveSizeInBits() != 32)
      refuse(at);
    call<&Workgroup::offer>(builder.getVoidTy(),
                            {builder.getInt32(++sites), source,
                             builder.CreateBitCast(value, word)});
    suspend(at);
    return builder.CreateBitCast(call<&Workgroup::receive>(word),
                                 value->getType());
  }

  Value *findSource(int32_t (*rule)(uint32_t, uint32_t), Value *control) {
    Type *word = builder.getInt32Ty();
    return builder.CreateCall(FunctionType::get(word, {word, word}, false),
                              getPointer(rule), {control, getLane()});
  }

  /// Emulates llvm.amdgcn.update.dpp. A lane keeps its old value if the row or
  /// bank mask leaves it out, or if it has no source lane and `bound_ctrl` does
  /// not ask for 0.
  Value *moveByDpp(IntrinsicInst &move) {
    auto field = [&](unsigned index) {
      return uint32_t(
          cast<ConstantInt>(move.getArgOperand(index))->getZExtValue());
    };
    const uint32_t control = field(2), rowMask = field(3), bankMask = field(4),
                   boundControl = field(5);
    if (!isSimulatedDpp(control))
      refuse(move);
    uint64_t enabled = 0;
    for (uint32_t lane = 0; lane < Workgroup::kWaveSize; ++lane)
      enabled |= uint64_t(rowMask >> lane / 16 & bankMask >> lane / 4 % 4 & 1)
                 << lane;
    Value *lane = getLane(), *old = move.getArgOperand(0),
          *source = findSource(getDppSource, move.getArgOperand(2));
    Value *isEnabled = builder.CreateTrunc(
        builder.CreateLShr(builder.getInt64(enabled),
                           builder.CreateZExt(lane, builder.getInt64Ty())),
        builder.getInt1Ty());
    Value *reads = builder.CreateAnd(isEnabled, builder.CreateIsNotNeg(source));
    Value *moved = exchange(move, move.getArgOperand(1),
                            builder.CreateSelect(reads, source, lane));
    if (boundControl)
      old = builder.CreateSelect(isEnabled,
                                 Constant::getNullValue(old->getType()), old);
    return builder.CreateSelect(reads, moved, old);
  }

  [[noreturn]] void refuse(IntrinsicInst &intrinsic) {
    fail(kernel.getName().str(), " calls ",
         intrinsic.getCalledFunction()->getName().str(),
         ", which is not simulated");
  }

  Value *replace(IntrinsicInst &intrinsic) {
    auto operand = [&](unsigned index) {
      return intrinsic.getArgOperand(index);
    };
    Type *type = intrinsic.getType();
    switch (intrinsic.getIntrinsicID()) {
    case Intrinsic::amdgcn_workitem_id_x:
      return call<&Workgroup::getThread>(type);
    case Intrinsic::amdgcn_workgroup_id_x:
      return call<&Workgroup::getGroup>(type);
    case Intrinsic::amdgcn_dispatch_ptr:
      return call<&Workgroup::getDispatchPacket>(type);
    case Intrinsic::amdgcn_s_barrier:
      call<&Workgroup::arrive>(type, {builder.getInt32(++sites)});
      suspend(intrinsic);
      return nullptr;
    case Intrinsic::amdgcn_ds_bpermute:
      return exchange(intrinsic, operand(1), builder.CreateLShr(operand(0), 2));
    case Intrinsic::amdgcn_ds_swizzle:
      if (!isSimulatedSwizzle(cast<ConstantInt>(operand(1))->getZExtValue()))
        refuse(intrinsic);
      return exchange(intrinsic, operand(0),
                      findSource(getSwizzleSource, operand(1)));
    case Intrinsic::amdgcn_update_dpp:
      return moveByDpp(intrinsic);
    case Intrinsic::amdgcn_readlane:
      return exchange(intrinsic, operand(0), operand(1));
    case Intrinsic::amdgcn_readfirstlane:
      return exchange(intrinsic, operand(0),
                      builder.getInt32(Workgroup::kFirstActiveLane));
    case Intrinsic::amdgcn_sched_barrier:
    case Intrinsic::amdgcn_s_waitcnt:
      return nullptr;
    case Intrinsic::amdgcn_exp2: // It flushes subnormal results.
      return builder.CreateSelect(
          builder.CreateFCmpOLT(operand(0), ConstantFP::get(type, -126)),
          ConstantFP::getZero(type),
          builder.CreateUnaryIntrinsic(Intrinsic::exp2, operand(0)));
    case Intrinsic::amdgcn_perm:
      return builder.CreateCall(intrinsic.getFunctionType(),
                                getPointer(permuteBytes),
                                {operand(0), operand(1), operand(2)});
    case Intrinsic::amdgcn_sdot4:
    case Intrinsic::amdgcn_fdot2:
      if (cast<Constant>(operand(3))->isNullValue())
        return multiplyAdd(operand(0), operand(1), operand(2));
      [[fallthrough]];
    default:
      refuse(intrinsic);
    }
  }

  /// v_perm_b32. A selector of 0 to 7 picks a byte, 8 to 11 spreads the sign of
  /// a 16-bit half, 12 gives 0x00, and any higher one gives 0xFF.
  static uint32_t permuteBytes(uint32_t high, uint32_t low,
                               uint32_t selectors) {
    const uint64_t bytes = uint64_t(high) << 32 | low;
    uint32_t result = 0;
    for (int place = 0; place < 32; place += 8) {
      const uint32_t selector = selectors >> place & 0xFF;
      const uint64_t byte = selector < 8 ? bytes >> 8 * selector
                            : selector < 12
                                ? -(bytes >> (16 * (selector - 8) + 15) & 1)
                                : -uint64_t(selector > 12);
      result |= uint32_t(byte & 0xFF) << place;
    }
    return result;
  }

  /// Adds to `sum` the dot product of four signed bytes (sdot4), or of two f16
  /// values (fdot2).
  Value *multiplyAdd(Value *a, Value *b, Value *sum) {
    const bool isFloat = sum->getType()->isFloatTy();
    for (uint64_t part = 0; part < (isFloat ? 2 : 4); ++part) {
      auto extract = [&](Value *word) {
        return isFloat ? builder.CreateFPExt(
                             builder.CreateExtractElement(word, part),
                             sum->getType())
                       : builder.CreateAShr(
                             builder.CreateShl(word, 24 - 8 * part), 24);
      };
      Value *left = extract(a), *right = extract(b);
      sum = isFloat ? builder.CreateFAdd(sum, builder.CreateFMul(left, right))
                    : builder.CreateAdd(sum, builder.CreateMul(left, right));
    }
    return sum;
  }

  void beginCoroutine() {
    IRBuilderBase::InsertPointGuard guard(builder);
    BasicBlock *first = &kernel.getEntryBlock();
    builder.SetInsertPoint(
        BasicBlock::Create(kernel.getContext(), "", &kernel, first));
    Value *null = ConstantPointerNull::get(builder.getPtrTy());
    Value *id = builder.CreateIntrinsic(
        Intrinsic::coro_id, {builder.getInt32(0), null, null, null});
    Value *frame = call<&Workgroup::allocateFrame>(
        builder.getPtrTy(),
        {builder.CreateIntrinsic(Intrinsic::coro_size, {builder.getInt64Ty()},
                                 {})});
    Value *handle = builder.CreateIntrinsic(Intrinsic::coro_begin, {id, frame});
    builder.CreateBr(first);

    builder.SetInsertPoint(
        exit = BasicBlock::Create(kernel.getContext(), "", &kernel));
    builder.CreateIntrinsic(Intrinsic::coro_end,
                            {handle, builder.getFalse(),
                             ConstantTokenNone::get(kernel.getContext())});
    builder.CreateRetVoid();
    kernel.setPresplitCoroutine();
  }

  /// Returns to the workgroup, which resumes the thread at `next`.
  void suspend(Instruction &next) {
    if (!exit)
      beginCoroutine();
    BasicBlock *before = next.getParent(),
               *after = before->splitBasicBlock(&next);
    before->getTerminator()->eraseFromParent();
    builder.SetInsertPoint(before);
    Value *reason = builder.CreateIntrinsic(
        Intrinsic::coro_suspend,
        {ConstantTokenNone::get(kernel.getContext()), builder.getFalse()});
    builder.CreateSwitch(reason, exit)->addCase(builder.getInt8(0), after);
    builder.SetInsertPoint(&next);
  }

  Function &kernel;
  Workgroup &workgroup;
  IRBuilder<> builder;
  /// The coroutine's exit block. Null if the kernel never suspends.
  BasicBlock *exit = nullptr;
  /// Numbers the barriers and exchanges, to check that threads meet at the same
  /// one.
  uint32_t sites = 0;
};

} // namespace

void scaleloom::sim::rewriteForHost(Function &kernel, Workgroup &workgroup) {
  Rewriter(kernel, workgroup).run();
}
