//===- Calls.cpp - Calls of the micro-kernel API --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Calls.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Layout/PanelLayout.h"
#include "scaleloom/MicroKernel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace mlir::sl;

// This file spells out these C structs as LLVM structs. If one changes, so must
// the code below.
static_assert(sizeof(SlDotDescription) == 48 && sizeof(SlMatrix) == 64 &&
              sizeof(SlDotCall) == 80);

static constexpr StringLiteral kPrelude = R"mlir(
!ptr = !llvm.ptr
!call = !llvm.struct<(i64, i64, ptr, ptr, ptr, i64, ptr, i64, ptr, i64)>

llvm.func @slDotCreate(!ptr, !ptr) -> !ptr
llvm.func @slDotDestroy(!ptr)
llvm.func @slDotGetLayoutOfA(!ptr) -> !ptr
llvm.func @slDotPackA(!ptr, i64, !ptr, !ptr) -> !ptr
llvm.func @slDotPackB(!ptr, !ptr, !ptr, !ptr) -> !ptr
llvm.func @slDotRun(!ptr, !ptr, !ptr, !ptr) -> !ptr
llvm.func @slErrorGetMessage(!ptr) -> !ptr
llvm.func @slLayoutGetSize(!ptr, i64, i64, !ptr) -> !ptr
llvm.func @abort()
llvm.func @aligned_alloc(i64, i64) -> !ptr
llvm.func @dprintf(i32, !ptr, ...) -> i32
llvm.func @free(!ptr)

llvm.mlir.global weak @scaleloom_pool() : !ptr {
  %null = llvm.mlir.zero : !ptr
  llvm.return %null : !ptr
}

llvm.mlir.global internal constant @sl_failure("scaleloom: error: %s\0A\00")
llvm.func weak @scaleloom_fail(%error: !ptr) {
  %stderr = llvm.mlir.constant(2 : i32) : i32
  %format = llvm.mlir.addressof @sl_failure : !ptr
  %message = llvm.call @slErrorGetMessage(%error) : (!ptr) -> !ptr
  %0 = llvm.call @dprintf(%stderr, %format, %message) vararg(!llvm.func<i32 (i32, ptr, ...)>)
      : (i32, !ptr, !ptr) -> i32
  llvm.call @abort() : () -> ()
  llvm.unreachable
}

llvm.func internal @sl_check(%error: !ptr) {
  %null = llvm.mlir.zero : !ptr
  %isFine = llvm.icmp "eq" %error, %null : !ptr
  llvm.cond_br %isFine, ^fine, ^failed
^fine:
  llvm.return
^failed:
  llvm.call @scaleloom_fail(%error) : (!ptr) -> ()
  llvm.unreachable
}

// The first call creates the dot. Of threads that race, one keeps its own.
llvm.func internal @sl_get_dot(%slot: !ptr, %description: !ptr) -> !ptr {
  %null = llvm.mlir.zero : !ptr
  %one = llvm.mlir.constant(1 : i64) : i64
  %handle = llvm.alloca %one x !ptr : (i64) -> !ptr
  %known = llvm.load %slot atomic acquire {alignment = 8} : !ptr -> !ptr
  %isNew = llvm.icmp "eq" %known, %null : !ptr
  llvm.cond_br %isNew, ^create, ^done(%known : !ptr)
^create:
  %error = llvm.call @slDotCreate(%description, %handle) : (!ptr, !ptr) -> !ptr
  llvm.call @sl_check(%error) : (!ptr) -> ()
  %own = llvm.load %handle : !ptr -> !ptr
  %race = llvm.cmpxchg %slot, %null, %own acq_rel acquire : !ptr, !ptr
  %winner = llvm.extractvalue %race[0] : !llvm.struct<(ptr, i1)>
  %hasWon = llvm.extractvalue %race[1] : !llvm.struct<(ptr, i1)>
  llvm.cond_br %hasWon, ^done(%own : !ptr), ^lost
^lost:
  llvm.call @slDotDestroy(%own) : (!ptr) -> ()
  llvm.br ^done(%winner : !ptr)
^done(%dot: !ptr):
  llvm.return %dot : !ptr
}

llvm.func internal @sl_pack(%dot: !ptr, %b: !ptr, %packed: !ptr) {
  %null = llvm.mlir.zero : !ptr
  %error = llvm.call @slDotPackB(%dot, %b, %null, %packed) : (!ptr, !ptr, !ptr, !ptr) -> !ptr
  llvm.call @sl_check(%error) : (!ptr) -> ()
  llvm.return
}

// %call lacks only packed A.
llvm.func internal @sl_multiply(%dot: !ptr, %m: i64, %k: i64, %a: !ptr, %call: !ptr) {
  %null = llvm.mlir.zero : !ptr
  %one = llvm.mlir.constant(1 : i64) : i64
  %line = llvm.mlir.constant(64 : i64) : i64
  %size = llvm.alloca %one x i64 : (i64) -> !ptr
  %layout = llvm.call @slDotGetLayoutOfA(%dot) : (!ptr) -> !ptr
  %0 = llvm.call @slLayoutGetSize(%layout, %m, %k, %size) : (!ptr, i64, i64, !ptr) -> !ptr
  llvm.call @sl_check(%0) : (!ptr) -> ()
  %bytes = llvm.load %size : !ptr -> i64
  %packed = llvm.call @aligned_alloc(%line, %bytes) : (i64, i64) -> !ptr
  %1 = llvm.call @slDotPackA(%dot, %m, %a, %packed) : (!ptr, i64, !ptr, !ptr) -> !ptr
  llvm.call @sl_check(%1) : (!ptr) -> ()
  %field = llvm.getelementptr %call[0, 2] : (!ptr) -> !ptr, !call
  llvm.store %packed, %field : !ptr, !ptr
  %global = llvm.mlir.addressof @scaleloom_pool : !ptr
  %pool = llvm.load %global : !ptr -> !ptr
  %2 = llvm.call @slDotRun(%dot, %call, %pool, %null) : (!ptr, !ptr, !ptr, !ptr) -> !ptr
  llvm.call @sl_check(%2) : (!ptr) -> ()
  llvm.call @free(%packed) : (!ptr) -> ()
  llvm.return
}
)mlir";

LogicalResult MicroKernelCalls::addPrelude() {
  OwningOpRef<ModuleOp> prelude =
      parseSourceString<ModuleOp>(kPrelude, module.getContext());
  if (!prelude)
    return failure();
  for (Operation &op : llvm::make_early_inc_range(*prelude->getBody())) {
    Operation *own = symbols.lookup(SymbolTable::getSymbolName(&op));
    if (own && own->getName() != op.getName())
      return own->emitError(
          "this name is needed for the calls of the micro-kernel API");
    if (!own) {
      op.remove();
      symbols.insert(&op);
    }
  }
  return success();
}

/// A function that takes a buffer for each tensor, and then that of the result.
class MicroKernelCalls::Wrapper {
public:
  Wrapper(MicroKernelCalls &calls, OpBuilder &caller, Location location,
          StringRef name, ArrayRef<Value> tensors, RankedTensorType result)
      : calls(calls), caller(caller), builder(caller.getContext()),
        location(location), result(result) {
    auto toMemRef = [](Type type) {
      return MemRefType::get(getShape(type), getElementTypeOrSelf(type));
    };
    for (Value tensor : tensors)
      if (tensor)
        buffers.push_back(bufferization::ToBufferOp::create(
            caller, location, toMemRef(tensor.getType()), tensor,
            /*read_only=*/true));
    buffers.push_back(memref::AllocOp::create(
        caller, location, toMemRef(result),
        createDynamicSizes(caller, location, result.getShape()),
        caller.getI64IntegerAttr(scaleloom::PanelLayout::kAlignment)));
    function = func::FuncOp::create(
        location, name,
        caller.getFunctionType(ValueRange(buffers).getTypes(), {}));
    function.setPrivate();
    calls.symbols.insert(function);
    builder.setInsertionPointToEnd(function.addEntryBlock());
  }

  /// The data of the next buffer.
  Value takePointer() {
    Value address = memref::ExtractAlignedPointerAsIndexOp::create(
        builder, location, function.getArgument(next++));
    return LLVM::IntToPtrOp::create(builder, location, pointer, toI64(address));
  }

  /// The rows of the first buffer, across its batch.
  Value countRows() {
    IndexBuilder at = {builder, location};
    Value rows = at.get(1), first = function.getArgument(0);
    for (int64_t dim = 0; dim + 1 < cast<MemRefType>(first.getType()).getRank();
         ++dim)
      rows = at.make<arith::MulIOp>(rows, at.make<memref::DimOp>(first, dim));
    return toI64(rows);
  }

  Value takeMatrix(const Matrix &matrix) {
    SmallVector<Value> fields = {get(int64_t(matrix.type), 32), takePointer(),
                                 get(0)};
    for (size_t part = 1; part <= Format::kMaxLevels; ++part)
      fields.push_back(part < matrix.tensors.size() && matrix.tensors[part]
                           ? takePointer()
                           : getNull());
    fields.push_back(matrix.layout.isRowMajor()
                         ? getNull()
                         : getString(matrix.layout.toString()));
    return createStruct(fields);
  }

  Value getDot(ScaledType b, const Format &a, ElementType c) {
    auto slot = addGlobal("sl_dot_handle", pointer, /*isConstant=*/false, {});
    OpBuilder initializer(builder.getContext());
    initializer.createBlock(&slot.getInitializerRegion());
    LLVM::ReturnOp::create(
        initializer, location,
        LLVM::ZeroOp::create(initializer, location, pointer));
    Value description = createStruct(
        {get(sizeof(SlDotDescription)), get(b.getRows()), get(b.getColumns()),
         getString(a.toString()), getString(b.getFormat().toString()),
         get(int64_t(c), 32), get(0, 8)});
    return call("sl_get_dot",
                {LLVM::AddressOfOp::create(builder, location, slot),
                 description})
        .getResult();
  }

  Value get(int64_t value, unsigned bits = 64) {
    return LLVM::ConstantOp::create(builder, location,
                                    builder.getIntegerType(bits), value);
  }
  Value getNull() { return LLVM::ZeroOp::create(builder, location, pointer); }

  /// Stores `fields` in a struct on the stack, and returns its address.
  Value createStruct(ValueRange fields) {
    auto type = LLVM::LLVMStructType::getLiteral(
        builder.getContext(), llvm::to_vector(fields.getTypes()));
    Value whole = LLVM::ZeroOp::create(builder, location, type);
    for (auto [index, field] : llvm::enumerate(fields))
      whole = LLVM::InsertValueOp::create(builder, location, whole, field,
                                          ArrayRef<int64_t>{int64_t(index)});
    Value address =
        LLVM::AllocaOp::create(builder, location, pointer, type, get(1));
    LLVM::StoreOp::create(builder, location, whole, address);
    return address;
  }

  LLVM::CallOp call(StringRef name, ValueRange arguments) {
    return LLVM::CallOp::create(builder, location,
                                calls.symbols.lookup<LLVM::LLVMFuncOp>(name),
                                arguments);
  }

  /// Ends the function and calls it.
  Value finish() {
    func::ReturnOp::create(builder, location);
    func::CallOp::create(caller, location, function, buffers);
    return bufferization::ToTensorOp::create(caller, location, result,
                                             buffers.back(), /*restrict=*/true,
                                             /*writable=*/true);
  }

private:
  Value toI64(Value index) {
    return arith::IndexCastOp::create(builder, location, builder.getI64Type(),
                                      index);
  }

  LLVM::GlobalOp addGlobal(StringRef name, Type type, bool isConstant,
                           Attribute value) {
    OpBuilder nowhere(builder.getContext());
    auto global = LLVM::GlobalOp::create(nowhere, location, type, isConstant,
                                         LLVM::Linkage::Internal, name, value);
    calls.symbols.insert(global);
    return global;
  }

  Value getString(const std::string &text) {
    StringAttr &name = calls.strings[text];
    if (!name)
      name = addGlobal(
                 "sl_string",
                 LLVM::LLVMArrayType::get(builder.getI8Type(), text.size() + 1),
                 /*isConstant=*/true, builder.getStringAttr(text + '\0'))
                 .getSymNameAttr();
    return LLVM::AddressOfOp::create(builder, location, pointer, name);
  }

  MicroKernelCalls &calls;
  OpBuilder &caller, builder;
  Location location;
  RankedTensorType result;
  Type pointer = LLVM::LLVMPointerType::get(builder.getContext());
  SmallVector<Value> buffers;
  func::FuncOp function;
  unsigned next = 0;
};

RankedTensorType MicroKernelCalls::getPackedType(ScaledType packed) {
  const scaleloom::PanelLayout layout(packed.getFormat(), packed.getRows(),
                                      packed.getColumns());
  return RankedTensorType::get({layout.getNumPanels(), layout.getPanelBytes()},
                               IntegerType::get(packed.getContext(), 8));
}

Value MicroKernelCalls::createPack(OpBuilder &builder, Location location,
                                   const Matrix &b, ScaledType packed) {
  Wrapper body(*this, builder, location, "sl_pack_weights", b.tensors,
               getPackedType(packed));
  // The packed layout of the weights does not depend on the activations'
  // format, so any format will do here.
  body.call("sl_pack",
            {body.getDot(packed, {ElementType::F32}, ElementType::F32),
             body.takeMatrix(b), body.takePointer()});
  return body.finish();
}

Value MicroKernelCalls::createDot(OpBuilder &outer, DotOp dot,
                                  const Format &formatOfA, const Matrix &a,
                                  Value packed) {
  ExtentBuilder builder(outer, a.tensors[0]);
  SmallVector<Value> tensors = a.tensors;
  tensors.push_back(packed);
  Wrapper body(*this, builder, dot.getLoc(), "sl_dot", tensors,
               dot.getType().clone(dot.getAcc()));
  auto b = cast<ScaledType>(dot.getRhs().getType());
  Value m = body.countRows(), matrix = body.takeMatrix(a),
        null = body.getNull(), zero = body.get(0);
  Value call = body.createStruct({body.get(sizeof(SlDotCall)), m, null,
                                  body.takePointer(), null, zero, null, zero,
                                  body.takePointer(), zero});
  body.call("sl_multiply",
            {body.getDot(b, formatOfA, getElementType(dot.getAcc())), m,
             body.get(b.getColumns()), matrix, call});
  return body.finish();
}
