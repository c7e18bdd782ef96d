//===- ProgramBuilder.cpp - A program's memory and commands ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ProgramBuilder.h"
#include "scaleloom/Dialect/NN/IR/Cache.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/Extents.h"

using namespace mlir;
using namespace mlir::sl;
using plan::AllocOp;
using plan::Space;

SizedType::SizedType(Value value)
    : type(kernel::getValueType(value.getType())) {
  if (const Extents own = getDynamicExtents(value);
      !own.empty() && namesExtents(value.getParentBlock()->getParentOp()))
    extents = getExtentsAttr(type.getContext(), own);
}

static SizedType getSizedType(plan::ResultOp result) {
  SizedType sized = result.getTensorType();
  sized.extents = result.getExtentsAttr();
  return sized;
}

ProgramBuilder::ProgramBuilder(func::FuncOp function, bool hasDevice)
    : builder(function) {
  const Location location = function.getLoc();
  const Signature signature(function);
  program = plan::ProgramOp::create(builder, location, function.getName(),
                                    hasDevice, /*extents=*/nullptr);
  if (namesExtents(function)) {
    NamedAttrList bounds;
    for (const auto &[name, bound] : getNamedExtents(function).bounds)
      bounds.set(name, builder.getI64IntegerAttr(bound));
    program.setExtentsAttr(bounds.getDictionary(builder.getContext()));
    const Attribute conditions = function->getAttr(SLDialect::kConditionsAttr);
    program->setAttr(SLDialect::kConditionsAttr,
                     conditions ? conditions : builder.getArrayAttr({}));
  } else if (signature.maxExtent)
    program.setExtentsAttr(builder.getDictionaryAttr(
        {{kOnlyExtent, builder.getI64IntegerAttr(signature.maxExtent)}}));
  nn::copySequenceAttrs(function, program);

  builder.createBlock(&program.getRegion());
  for (auto [index, argument] : llvm::enumerate(function.getArguments()))
    arguments.push_back(plan::ArgumentOp::create(
        builder, argument.getLoc(), index,
        cast<RankedTensorType>(argument.getType()),
        bool(function.getArgAttr(index, SLDialect::kUnsignedAttr)),
        SizedType(argument).extents, isWeightArgument(argument)));
  for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
    results.push_back(plan::ResultOp::create(
        builder, location, index, cast<RankedTensorType>(type),
        bool(function.getResultAttr(index, SLDialect::kUnsignedAttr)),
        SizedType(function.front().getTerminator()->getOperand(index))
            .extents));
  load = plan::LoadOp::create(builder, location);
  call = plan::CallOp::create(builder, location);
  builder.createBlock(&load.getRegion());
  builder.createBlock(&call.getRegion());
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

OpBuilder ProgramBuilder::getListBuilder(ArrayRef<Part> parts) {
  OpBuilder list = builder;
  while (!isa<plan::CallOp, plan::LoadOp, scf::IfOp, scf::WhileOp>(
             list.getInsertionBlock()->getParentOp()) &&
         llvm::none_of(parts, [&](Part part) {
           return part.memory.getParentBlock() == list.getInsertionBlock();
         }))
    list.setInsertionPoint(list.getInsertionBlock()->getParentOp());
  return list;
}

SmallVector<RankedTensorType> ProgramBuilder::getPartTypes(SizedType type) {
  if (!type.extents)
    return plan::getStoredTypes(type.type, program.getBound(kOnlyExtent));
  return plan::getStoredTypes(
      type.type, llvm::map_to_vector(type.extents.getAsValueRange<StringAttr>(),
                                     [&](StringRef extent) {
                                       return program.getBound(extent);
                                     }));
}

Part ProgramBuilder::getConstant(ElementsAttr value, Location location) {
  Value &memory = constants[value];
  if (OpBuilder declarations(load); !memory)
    memory = plan::ConstantOp::create(declarations, location, value);
  return {memory};
}

Part ProgramBuilder::allocatePart(SizedType type, size_t part,
                                  Location location) {
  OpBuilder list = getListBuilder();
  // Even a result of size 0 has an address.
  return {AllocOp::create(
      list, location, Space::Arena,
      std::max<int64_t>(
          plan::getStoredBytes(getPartTypes(type)[part], isOnDevice()), 1),
      /*offset=*/nullptr)};
}

Parts ProgramBuilder::allocate(SizedType type, Location location) {
  Parts parts;
  for (size_t part : llvm::seq(getPartTypes(type).size()))
    parts.push_back(allocatePart(type, part, location));
  return parts;
}

Parts ProgramBuilder::allocateState(kernel::StateOp state) {
  OpBuilder declarations(load);
  Parts parts;
  for (RankedTensorType type : getPartTypes(state.getType().getValueType()))
    parts.push_back(
        {AllocOp::create(declarations, state.getLoc(), Space::State,
                         plan::getStoredBytes(type, program.getOnDevice()),
                         /*offset=*/nullptr)});
  return parts;
}

Value ProgramBuilder::createWeights(int64_t bytes, Location location) {
  OpBuilder declarations(load);
  return AllocOp::create(declarations, location, Space::Weights, bytes,
                         /*offset=*/nullptr);
}

void ProgramBuilder::fillWeights(RankedTensorType type, Part from, Part to) {
  const Location location = to.memory.getLoc();
  if (!program.getOnDevice())
    return copy(type, from, to, location, "copy of a weight");
  const Value input = view(type, from), output = view(type, to);
  uploads[plan::getWholeMemory(to.memory)] = cast<plan::UploadOp>(
      append(plan::UploadOp::getOperationName(), location, input, output,
             {{"label", builder.getStringAttr("upload of a weight")}}));
}

Part ProgramBuilder::pick(Part stack, Value index, int64_t count,
                          int64_t stride) {
  return {plan::PickOp::create(builder, stack.memory.getLoc(), stack.memory,
                               index, count, stride, stack.offset)};
}

int64_t ProgramBuilder::getStackStride(RankedTensorType layer) {
  return scaleloom::roundUp(plan::getStoredBytes(layer, program.getOnDevice()),
                            AllocOp::kAlignment);
}

Part ProgramBuilder::keepLayer(Part layer, RankedTensorType type, Value index,
                               int64_t count) {
  const int64_t stride = getStackStride(type);
  const Part stack = {createWeights(count * stride, layer.memory.getLoc())};
  fillWeights(type, layer, pick(stack, index, count, stride));
  return stack;
}

bool ProgramBuilder::isFilledAtLoad(Value memory) {
  Operation *op = plan::getWholeMemory(memory).getDefiningOp();
  auto argument = dyn_cast<plan::ArgumentOp>(op);
  return argument ? argument.getIsWeight()
                  : isa<plan::ConstantOp>(op) || load->isAncestor(op);
}

Part ProgramBuilder::advance(Part part, Type element, int64_t count) {
  part.offset += plan::getStoredBytes(
      element, count, program.getOnDevice() && !isFilledAtLoad(part.memory));
  return part;
}

Part ProgramBuilder::makePartReadable(Part part, RankedTensorType type) {
  if (isAtLoad() || !isFilledAtLoad(part.memory))
    return part;
  if (!program.getOnDevice() &&
      !part.memory.getDefiningOp<plan::ArgumentOp>()) {
    // On a CPU nothing is copied: memory that loading filled moves from the
    // arena to the weights, which outlive loading.
    if (auto alloc = part.memory.getDefiningOp<AllocOp>()) {
      alloc.setSpace(Space::Weights);
      alloc->moveBefore(load);
    }
    return part;
  }

  Value &weights =
      kept[{part.getKey(), plan::getStoredBytes(type, /*isOnDevice=*/false)}];
  if (weights)
    return {weights};
  weights = createWeights(plan::getStoredBytes(type, program.getOnDevice()),
                          part.memory.getLoc());
  const LoadScope atLoad(*this);
  fillWeights(type, part, {weights});
  return {weights};
}

Parts ProgramBuilder::makeReadable(Parts parts, SizedType type) {
  for (auto [part, stored] : llvm::zip_equal(parts, getPartTypes(type)))
    part = makePartReadable(part, stored);
  return parts;
}

void ProgramBuilder::refuseNegatives(Part part) {
  if (plan::UploadOp upload = uploads.lookup(plan::getWholeMemory(part.memory)))
    upload.setRefusesNegatives(true);
}

//===----------------------------------------------------------------------===//
// Commands
//===----------------------------------------------------------------------===//

Value ProgramBuilder::view(SizedType type, ArrayRef<Part> parts) {
  std::vector<Key> keys;
  SmallVector<Value> memories;
  SmallVector<int64_t> offsets;
  for (const Part &part : parts) {
    keys.push_back(part.getKey());
    memories.push_back(part.memory);
    offsets.push_back(part.offset);
  }
  OpBuilder list = getListBuilder(parts);
  Value &buffer =
      views[{list.getInsertionBlock(), type.type.getAsOpaquePointer(),
             type.extents.getAsOpaquePointer(), keys}];
  if (buffer)
    return buffer;
  const bool hasOffsets = llvm::any_of(offsets, llvm::identity());
  buffer = plan::ViewOp::create(
      list, memories.front().getLoc(),
      plan::BufferType::get(list.getContext(), type.type), memories,
      hasOffsets ? list.getDenseI64ArrayAttr(offsets) : nullptr, type.extents);
  return buffer;
}

Operation *ProgramBuilder::append(StringRef name, Location location,
                                  ValueRange inputs, ValueRange outputs,
                                  ArrayRef<NamedAttribute> attributes) {
  Operation *step = kernel::createStep(builder, location, name, inputs, outputs,
                                       /*results=*/{}, attributes);
  auto launch = dyn_cast<kernel::LaunchOp>(step);
  bool writesState = launch && launch.getEndsState();
  for (Value output : outputs)
    for (Value memory : output.getDefiningOp<plan::ViewOp>().getMemories()) {
      auto alloc = memory.getDefiningOp<AllocOp>();
      writesState |= alloc && alloc.getSpace() == Space::State;
      written.insert(memory);
    }
  if (writesState && !isAtLoad())
    lastWriterOfState = call.getBody()->findAncestorOpInBlock(*step);
  return step;
}

void ProgramBuilder::copy(SizedType type, Part from, Part to, Location location,
                          StringRef label) {
  const Value input = view(type, from), output = view(type, to);
  append(plan::CopyOp::getOperationName(), location, input, output,
         {{"label", builder.getStringAttr(label)}});
}

/// Whether the commands can write `part` straight into the caller's result. It
/// must be a whole allocation of the call, and come after `endOfState`, since a
/// call that wants no results runs up to there.
bool ProgramBuilder::canBeResult(Part part, plan::ResultOp result,
                                 Operation *endOfState) {
  auto alloc = part.memory.getDefiningOp<AllocOp>();
  return alloc && alloc->getParentOp() == call && written.contains(alloc) &&
         (!endOfState || endOfState->isBeforeInBlock(alloc)) &&
         int64_t(alloc.getBytes()) ==
             plan::getStoredBytes(getPartTypes(getSizedType(result)).front(),
                                  program.getOnDevice());
}

void ProgramBuilder::finish(ArrayRef<Part> returned) {
  Operation *endOfState = nullptr;
  if (lastWriterOfState) {
    const OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointAfter(lastWriterOfState);
    endOfState =
        plan::EndOfStateOp::create(builder, lastWriterOfState->getLoc());
  }
  llvm::MapVector<Value, Value> inPlace;
  for (auto [part, result] : llvm::zip_equal(returned, results))
    if (!canBeResult(part, result, endOfState) ||
        !inPlace.try_emplace(part.memory, result).second)
      copy(getSizedType(result), part, {result}, result.getLoc(),
           "copy of a result");
  for (auto [memory, result] : inPlace) {
    memory.replaceAllUsesWith(result);
    memory.getDefiningOp()->erase();
  }
}
