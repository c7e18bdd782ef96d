//===- Checks.h - What back ends check of their steps -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A step must obey the rules of the op that it computes. Rather than state them
// again, these checks rebuild that op, and ask its own verifier.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_KERNEL_UTILS_CHECKS_H
#define SCALELOOM_DIALECT_KERNEL_UTILS_CHECKS_H

#include "scaleloom/Dialect/Kernel/IR/KernelOps.h"
#include "scaleloom/Dialect/NN/IR/Cache.h"
#include "scaleloom/Dialect/SL/Utils/GroupDot.h"

namespace mlir::sl::kernel {

/// One entry of a step's `config`.
struct ConfigField {
  enum Kind : uint8_t { Count, Float, String, ScalarType, Flag };

  StringLiteral name;
  /// A `Count` is an i64 from 1 to INT32_MAX, and a `Float` is an f32.
  Kind kind;
  bool isOptional = false;
};

/// The `config` of a launch or a CPU call. It is empty if there is none.
class Config {
public:
  explicit Config(Operation *step);

  /// Checks that it has these fields, and no others.
  LogicalResult verify(ArrayRef<ConfigField> fields) const;

  bool has(StringRef name) const { return entries.contains(name); }
  /// 0 if it is missing.
  int64_t getCount(StringRef name) const;
  float getFloat(StringRef name) const;
  StringRef getString(StringRef name) const;
  Type getType(StringRef name) const;

  ArrayRef<NamedAttribute> getEntries() const { return entries.getValue(); }
  /// The same entries, and one more.
  DictionaryAttr with(StringRef name, Attribute value) const;

private:
  Operation *step;
  DictionaryAttr entries;
};

/// Checks how many inputs and outputs `step` has. `signature` names them for
/// the message, as in "(table, indices) -> rows".
LogicalResult verifyArity(StepOpInterface step, size_t minInputs,
                          size_t maxInputs, size_t outputs,
                          StringRef signature);

/// A function outside any module, in which to rebuild what a step computes.
class StandIn {
public:
  /// Its arguments have the types `inputs`.
  StandIn(Operation *step, TypeRange inputs);

  /// Builds an op of all the arguments, and verifies it.
  LogicalResult verifyAs(StringRef name, Type result,
                         ArrayRef<NamedAttribute> attributes = {}) {
    return verifyWithResults(name, result, attributes);
  }
  /// The op that it last built.
  Operation *getOp() { return &function->front().back(); }
  LogicalResult verifyWithResults(StringRef name, TypeRange results,
                                  ArrayRef<NamedAttribute> attributes);

  /// The arguments are the two factors, and then the extra operands of
  /// `epilogue`, which may be null. The dot has no epilogue of its own.
  FailureOr<DotOp> verifyAsDot(Type acc, Type result, func::FuncOp epilogue);
  /// The same, with the groups after the factors, and then a bias if the step
  /// is `biased`. It gives one group's dot.
  FailureOr<DotOp> verifyAsRaggedDot(bool byId, Type acc, Type result,
                                     func::FuncOp epilogue);

private:
  Operation *step;
  OwningOpRef<func::FuncOp> function;
  std::optional<GroupDot> group;
};

// The routines that both a CPU and a GPU have.

/// `inputs` are the values, and perhaps the global scale.
LogicalResult verifyQuantize(StepOpInterface step, TypeRange inputs);
LogicalResult verifyDequantize(StepOpInterface step);
LogicalResult verifyRelayout(StepOpInterface step);
LogicalResult verifyGather(StepOpInterface step);
LogicalResult verifyPositions(StepOpInterface step);
/// `inputs` are the queries, keys and values, and any sinks. `fields` are those
/// of the config beside the ones for attending.
LogicalResult verifyAttention(StepOpInterface step, TypeRange inputs,
                              SmallVector<ConfigField> fields = {});
/// The config fields for the scales of the cache in the step's first `into`
/// operand.
SmallVector<ConfigField> getCacheScaleFields(StepOpInterface step);
/// What `nn.attention` calls `key_scale` and `value_scale`; 0 for none.
std::pair<float, float> getCacheScales(StepOpInterface step);
/// Checks the first two outputs, the ids and the weights.
LogicalResult verifyChooseExperts(StepOpInterface step);
/// For `causal_conv` and `delta_rule`, whose first output is their state.
LogicalResult verifyRecurrence(StepOpInterface step);

/// Whether `step` keeps a state from which no token can be taken back.
bool isRecurrence(StepOpInterface step);
/// What an `nn.causal_conv` or an `nn.delta_rule` keeps. With `nn.batch`, the
/// shape starts with `[1, sequences]`.
RankedTensorType getRecurrentStateType(Operation *op);

/// Checks that the first of `operands` is memory that holds a `type`.
LogicalResult verifyCache(StepOpInterface step, ValueRange operands, Type type);
/// What the first of `operands` holds, if that is a KV cache; otherwise f32.
nn::CacheType guessCacheType(ValueRange operands);

/// The `rule` of a quantizer that has been verified.
QuantizeRule getQuantizeRule(StepOpInterface step);

} // namespace mlir::sl::kernel

#endif // SCALELOOM_DIALECT_KERNEL_UTILS_CHECKS_H
