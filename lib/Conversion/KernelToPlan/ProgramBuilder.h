//===- ProgramBuilder.h - A program's memory and commands -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_KERNELTOPLAN_PROGRAMBUILDER_H
#define SCALELOOM_LIB_CONVERSION_KERNELTOPLAN_PROGRAMBUILDER_H

#include "scaleloom/Dialect/Plan/IR/PlanOps.h"

#include <map>

namespace mlir::sl {

/// Where one tensor starts.
struct Part {
  Value memory;
  int64_t offset = 0;

  auto getKey() const { return std::pair(memory.getAsOpaquePointer(), offset); }
};
/// The codes and each level's scales; or one tensor, or one buffer of panels.
using Parts = SmallVector<Part, 3>;

/// A tensor or scaled type, with the size of each `?`.
struct SizedType {
  // NOLINTBEGIN(google-explicit-constructor): pass a type or a value.
  /// A bare type must be static, unless the function has only one extent.
  SizedType(Type type) : type(type) {}
  SizedType(RankedTensorType type) : type(type) {}
  SizedType(Value value);
  // NOLINTEND(google-explicit-constructor)

  Type type;
  /// Null unless it has a `?`, and the function names its extents.
  ArrayAttr extents;
};

/// Builds a `plan.program`. Commands go to its list of calls, except within a
/// `LoadScope`.
class ProgramBuilder {
public:
  /// Starts a program in front of `function`, with its signature.
  ProgramBuilder(func::FuncOp function, bool hasDevice);

  class LoadScope {
  public:
    explicit LoadScope(ProgramBuilder &program) : guard(program.builder) {
      program.builder.setInsertionPointToEnd(program.load.getBody());
    }

  private:
    OpBuilder::InsertionGuard guard;
  };

  /// Where the next command goes.
  OpBuilder &getBuilder() { return builder; }
  /// Whether a GPU will run the next command. Loading always runs on the host.
  bool isOnDevice() { return program.getOnDevice() && !isAtLoad(); }

  Part getArgument(size_t index) { return {arguments[index]}; }
  Part getConstant(ElementsAttr value, Location location);
  /// Allocates in the arena, with room for every extent at its bound.
  Parts allocate(SizedType type, Location location);
  Part allocatePart(SizedType type, size_t part, Location location);
  Parts allocateState(kernel::StateOp state);
  /// The place that is `count` elements further on.
  Part advance(Part part, Type element, int64_t count);
  Part pick(Part stack, Value index, int64_t count, int64_t stride);
  /// At load, copies a layer into a new stack that the model keeps.
  Part keepLayer(Part layer, RankedTensorType type, Value index, int64_t count);
  /// The bytes from one layer of such a stack to the next.
  int64_t getStackStride(RankedTensorType layer);

  /// Where the next command finds a value. By the time of a call the caller's
  /// weights are gone, and a device cannot read what the host made, so this may
  /// add a copy or an upload to the end of the loading.
  Parts makeReadable(Parts parts, SizedType type);
  /// Has the runtime check that no element is negative, if it was uploaded.
  void refuseNegatives(Part part);

  Value view(SizedType type, ArrayRef<Part> parts);
  Operation *append(StringRef name, Location location, ValueRange inputs,
                    ValueRange outputs, ArrayRef<NamedAttribute> attributes);
  void copy(SizedType type, Part from, Part to, Location location,
            StringRef label);

  /// Marks where the commands that write state end, and makes `returned` the
  /// program's results: in place if possible, and otherwise by a copy.
  void finish(ArrayRef<Part> returned);

private:
  bool isAtLoad() {
    return load->isAncestor(builder.getInsertionBlock()->getParentOp());
  }
  /// Whether the host fills it before the first call.
  bool isFilledAtLoad(Value memory);
  /// A builder for allocations and views. It inserts in the innermost list,
  /// loop or `scf.if`, in front of any other open region (such as
  /// `kernel.siblings`), unless that region defines one of `parts`.
  OpBuilder getListBuilder(ArrayRef<Part> parts = {});
  SmallVector<RankedTensorType> getPartTypes(SizedType type);
  Value createWeights(int64_t bytes, Location location);
  /// Copies or uploads what the host has at load.
  void fillWeights(RankedTensorType type, Part from, Part to);
  Part makePartReadable(Part part, RankedTensorType type);
  bool canBeResult(Part part, plan::ResultOp result, Operation *endOfState);

  OpBuilder builder;
  plan::ProgramOp program;
  plan::LoadOp load;
  plan::CallOp call;
  SmallVector<Value> arguments;
  SmallVector<plan::ResultOp> results;

  using Key = std::pair<void *, int64_t>;
  DenseMap<Attribute, Value> constants;
  /// The views made so far, by block, type, extents and parts.
  std::map<std::tuple<Block *, const void *, const void *, std::vector<Key>>,
           Value>
      views;
  /// The model's copy of each range of bytes that calls cannot read in place.
  std::map<std::pair<Key, int64_t>, Value> kept;
  DenseMap<Value, plan::UploadOp> uploads;
  DenseSet<Value> written;
  /// The last command of a call that writes state.
  Operation *lastWriterOfState = nullptr;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_KERNELTOPLAN_PROGRAMBUILDER_H
