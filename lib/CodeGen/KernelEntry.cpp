//===- KernelEntry.cpp - The function that a driver launches --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "KernelEntry.h"

#include "abi/Launch.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/AMDGPUAddrSpace.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::JointLaunch;
using scaleloom::plan::LaunchArguments;

/// `grid_constant` keeps the parameter in constant memory, where TMA needs the
/// tensor maps to be.
static void markNvptxEntry(llvm::Function &entry, llvm::Type *arguments,
                           const std::string &threads) {
  entry.setCallingConv(llvm::CallingConv::PTX_Kernel);
  entry.addFnAttr("nvvm.maxntid", threads);
  entry.addParamAttrs(0, llvm::AttrBuilder(entry.getContext())
                             .addByValAttr(arguments)
                             .addAlignmentAttr(alignof(LaunchArguments))
                             .addAttribute("nvvm.grid_constant"));
}

static void markAmdgcnEntry(llvm::Function &entry, llvm::Type *arguments,
                            const std::string &threads) {
  entry.setCallingConv(llvm::CallingConv::AMDGPU_KERNEL);
  entry.setVisibility(llvm::GlobalValue::ProtectedVisibility);
  entry.addFnAttr("amdgpu-flat-work-group-size", threads + "," + threads);
  // Two waves must fit a SIMD, so that one can run while the other waits for
  // memory. On gfx906 that limits a thread to 128 vector registers.
  entry.addFnAttr("amdgpu-waves-per-eu", "2");
  // The hidden arguments differ between versions of the code object.
  entry.addFnAttr("amdgpu-no-implicitarg-ptr");
  entry.addParamAttrs(0, llvm::AttrBuilder(entry.getContext())
                             .addByRefAttr(arguments)
                             .addAlignmentAttr(16));
}

static llvm::Type *getArgumentsType(llvm::IRBuilder<> &builder) {
  return llvm::ArrayType::get(builder.getInt8Ty(), sizeof(LaunchArguments));
}

static llvm::Value *locateField(llvm::IRBuilder<> &builder,
                                llvm::Value *arguments, size_t offset) {
  return builder.CreateConstInBoundsGEP1_64(builder.getInt8Ty(), arguments,
                                            offset);
}

static llvm::FunctionCallee declareMember(llvm::IRBuilder<> &builder,
                                          llvm::Module &code, size_t index) {
  return code.getOrInsertFunction("sl_member_" + std::to_string(index),
                                  builder.getVoidTy(), builder.getPtrTy(),
                                  builder.getInt32Ty());
}

static void callSpecialization(llvm::IRBuilder<> &builder,
                               const Specialization &source,
                               llvm::Value *arguments, DeviceKind device) {
  // A launch may start before the previous one ends, so it must wait for that
  // one's results.
  if (device == DeviceKind::Cuda && !source.waitsItself)
    builder.CreateIntrinsic(llvm::Intrinsic::nvvm_griddepcontrol_wait, {});
  builder.CreateCall(builder.GetInsertBlock()->getModule()->getOrInsertFunction(
                         source.entry, builder.getVoidTy(), builder.getPtrTy()),
                     arguments);
  builder.CreateRetVoid();
}

/// Sends each thread block to its member of a joint launch. The members have
/// consecutive ranges of the grid, and each is told where its range starts.
static void callMembers(llvm::IRBuilder<> &builder, const JointLaunch &launch,
                        llvm::Value *arguments, DeviceKind device) {
  llvm::Function *entry = builder.GetInsertBlock()->getParent();
  llvm::Value *block = builder.CreateIntrinsic(
      device == DeviceKind::Hip
          ? llvm::Intrinsic::ID(llvm::Intrinsic::amdgcn_workgroup_id_x)
          : llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x,
      {});
  llvm::Value *rowBlocks = builder.getInt32(1), *first = builder.getInt32(0);
  if (const auto step = uint32_t(launch.rowsPerBlock)) {
    llvm::Value *extent = builder.CreateLoad(
        builder.getInt64Ty(),
        locateField(builder, arguments, offsetof(LaunchArguments, extent)));
    rowBlocks = builder.CreateUDiv(
        builder.CreateAdd(builder.CreateTrunc(extent, builder.getInt32Ty()),
                          builder.getInt32(step - 1)),
        builder.getInt32(step));
  }
  for (auto [index, member] : llvm::enumerate(launch.members)) {
    llvm::Value *end = builder.CreateAdd(
        first, builder.CreateMul(rowBlocks, builder.getInt32(member.blocks)));
    llvm::BasicBlock *later = nullptr;
    if (index + 1 < launch.members.size()) {
      auto *own = llvm::BasicBlock::Create(builder.getContext(), "", entry);
      later = llvm::BasicBlock::Create(builder.getContext(), "", entry);
      builder.CreateCondBr(builder.CreateICmpULT(block, end), own, later);
      builder.SetInsertPoint(own);
    }
    builder.CreateCall(declareMember(builder, *entry->getParent(), index),
                       {arguments, first});
    builder.CreateRetVoid();
    if (later)
      builder.SetInsertPoint(later);
    first = end;
  }
}

void sl::defineEntry(llvm::Module &code, StringRef symbol,
                     const JointLaunch &launch, DeviceKind device) {
  llvm::IRBuilder<> builder(code.getContext());
  const bool isAmd = device == DeviceKind::Hip;
  llvm::Type *pointer =
      builder.getPtrTy(isAmd ? unsigned(llvm::AMDGPUAS::CONSTANT_ADDRESS) : 0);
  auto *entry = llvm::Function::Create(
      llvm::FunctionType::get(builder.getVoidTy(), pointer, false),
      llvm::Function::ExternalLinkage, symbol, code);
  (isAmd ? markAmdgcnEntry
         : markNvptxEntry)(*entry, getArgumentsType(builder),
                           std::to_string(launch.geometry.threads));
  // Lower a switch to compares and branches, and not to an indirect jump such
  // as PTX's `brx.idx`. Results do not depend on this, and it has not been
  // timed on a GPU.
  entry->addFnAttr("no-jump-tables", "true");
  const Specialization &source = launch.members.front().code;
  int resident = source.residentBlocks;
  for (const JointLaunch::Member &member : launch.members)
    resident = std::min(resident, member.code.residentBlocks);
  // Without this, ptxas spills to reach an occupancy of its own choosing.
  if (!isAmd)
    entry->addFnAttr("nvvm.minctasm", std::to_string(resident));
  if (source.cluster > 1)
    entry->addFnAttr("nvvm.cluster_dim",
                     std::to_string(source.cluster) + ",1,1");

  builder.SetInsertPoint(
      llvm::BasicBlock::Create(code.getContext(), "", entry));
  if (!isAmd)
    builder.CreateIntrinsic(
        llvm::Intrinsic::nvvm_griddepcontrol_launch_dependents, {});
  llvm::Value *arguments =
      builder.CreateAddrSpaceCast(entry->getArg(0), builder.getPtrTy());
  if (launch.members.size() == 1)
    callSpecialization(builder, source, arguments, device);
  else
    callMembers(builder, launch, arguments, device);
}

llvm::Function &sl::defineMember(llvm::Module &code, size_t index,
                                 const JointLaunch::Member &member,
                                 DeviceKind device) {
  llvm::IRBuilder<> builder(code.getContext());
  auto *function =
      cast<llvm::Function>(declareMember(builder, code, index).getCallee());
  builder.SetInsertPoint(
      llvm::BasicBlock::Create(code.getContext(), "", function));
  // LLVM removes this copy once the kernel's buffer indices have folded to
  // constants.
  llvm::AllocaInst *copy = builder.CreateAlloca(getArgumentsType(builder));
  copy->setAlignment(llvm::Align(alignof(LaunchArguments)));
  auto pass = [&](llvm::Type *type, size_t from, size_t to) {
    builder.CreateStore(
        builder.CreateLoad(type,
                           locateField(builder, function->getArg(0), from)),
        locateField(builder, copy, to));
  };
  for (const size_t offset :
       {offsetof(LaunchArguments, extent), offsetof(LaunchArguments, command)})
    pass(builder.getInt64Ty(), offset, offset);
  pass(builder.getPtrTy(), offsetof(LaunchArguments, status),
       offsetof(LaunchArguments, status));
  auto locateBuffer = [](int64_t number) {
    return offsetof(LaunchArguments, buffers) + number * sizeof(uint8_t *);
  };
  for (int64_t number = member.firstBuffer;
       number < LaunchArguments::kMaxBuffers; ++number)
    pass(builder.getPtrTy(), locateBuffer(number),
         locateBuffer(number - member.firstBuffer));
  callSpecialization(builder, member.code,
                     builder.CreateAddrSpaceCast(copy, builder.getPtrTy()),
                     device);
  return *function;
}

void sl::rebaseBlocks(llvm::Function &member) {
  for (llvm::Instruction &instruction :
       llvm::make_early_inc_range(llvm::instructions(member))) {
    auto *block = dyn_cast<llvm::IntrinsicInst>(&instruction);
    if (!block ||
        (block->getIntrinsicID() != llvm::Intrinsic::amdgcn_workgroup_id_x &&
         block->getIntrinsicID() !=
             llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x))
      continue;
    llvm::Value *own = llvm::IRBuilder<>(block->getNextNode())
                           .CreateNUWSub(block, member.getArg(1));
    block->replaceUsesWithIf(
        own, [&](llvm::Use &use) { return use.getUser() != own; });
  }
}
