//===- Evaluation.cpp - Interpreting ops at compile time ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Evaluation.h"
#include "ElementFormula.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Interpreter/Interpreter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <thread>

using namespace mlir;
using namespace mlir::sl;

/// Adds the ops that compute `value` to `ops`, each after its operands.
static bool collectConstantOps(Value value, SetVector<Operation *> &ops,
                               int &budget) {
  constexpr int64_t maxElements = 1 << 20;
  Operation *op = value.getDefiningOp();
  if (ops.contains(op))
    return true;
  auto type = dyn_cast<ShapedType>(value.getType());
  if (!op || --budget < 0 || !isKnownOp(op) ||
      (isa<SLDialect>(op->getDialect()) && !isa<ScatterOp>(op)) ||
      (type && (!isSupportedTensor(type) || !type.hasStaticShape() ||
                type.getNumElements() > maxElements)))
    return false;
  const SetVector<Value> used = getEverythingUsed(op);
  return llvm::all_of(used,
                      [&](Value operand) {
                        return collectConstantOps(operand, ops, budget);
                      }) &&
         ops.insert(op);
}

static bool collectConstantOps(Value value, SetVector<Operation *> &ops) {
  int budget = 512;
  return collectConstantOps(value, ops, budget);
}

bool sl::isCompileTimeConstant(Value value) {
  SetVector<Operation *> ops;
  return collectConstantOps(value, ops);
}

/// Interprets a function of `arguments` whose result `build` makes, after
/// `constants` have been copied to it.
static std::optional<BitPatterns>
interpretCopy(Location location, ArrayRef<Operation *> constants,
              ArrayRef<scaleloom::HostTensor> arguments,
              function_ref<Value(OpBuilder &, IRMapping &, ValueRange)> build) {
  MLIRContext *context = location.getContext();
  OwningOpRef<ModuleOp> module = ModuleOp::create(location);
  OpBuilder builder = OpBuilder::atBlockEnd(module->getBody());
  auto types = llvm::map_to_vector(
      arguments, [&](const scaleloom::HostTensor &tensor) -> Type {
        return RankedTensorType::get(tensor.shape,
                                     getScalarType(context, tensor.type));
      });
  auto function = func::FuncOp::create(builder, location, "main",
                                       builder.getFunctionType(types, {}));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  IRMapping mapping;
  for (Operation *op : constants)
    builder.clone(*op, mapping);
  Value result = build(builder, mapping, function.getArguments());
  func::ReturnOp::create(builder, location, result);
  function.setType(builder.getFunctionType(types, result.getType()));

  // An op that the interpreter lacks is no error here.
  const ScopedDiagnosticHandler silence(
      context, [thread = std::this_thread::get_id()](Diagnostic &) {
        return success(std::this_thread::get_id() == thread);
      });
  auto results = interpret(function, arguments, /*extent=*/0);
  if (failed(results))
    return std::nullopt;
  const scaleloom::HostTensor &tensor = results->front();
  BitPatterns bits(llvm::product_of(tensor.shape));
  for (auto [index, code] : llvm::enumerate(bits))
    code = scaleloom::loadCode(tensor.data.data(), int64_t(index),
                               getStorageBytes(tensor.type));
  return bits;
}

std::optional<BitPatterns> sl::evaluateTensor(Value tensor) {
  SetVector<Operation *> constants;
  if (!collectConstantOps(tensor, constants))
    return std::nullopt;
  return interpretCopy(tensor.getLoc(), constants.getArrayRef(), {},
                       [&](OpBuilder &, IRMapping &mapping, ValueRange) {
                         return mapping.lookup(tensor);
                       });
}

std::optional<BitPatterns> sl::evaluateScalar(Value scalar,
                                              ValueRange variables,
                                              ArrayRef<BitPatterns> values) {
  for (auto [variable, bits] : llvm::zip_equal(variables, values))
    if (variable == scalar)
      return bits;
  if (!scalar.getDefiningOp())
    return std::nullopt;
  // A tensor holds an index as an i64.
  auto getStoredType = [](Value value) {
    return value.getType().isIndex() ? IntegerType::get(value.getContext(), 64)
                                     : value.getType();
  };
  const SmallVector<Operation *> ops = findNeededOps(scalar, variables);
  SetVector<Operation *> constants;
  for (Operation *op : ops) {
    if (!lookupElementType(getStoredType(op->getResult(0))))
      return std::nullopt;
    for (Value operand : op->getOperands())
      if (!llvm::is_contained(variables, operand) &&
          (operand.getParentBlock() == op->getBlock()
               ? isa<BlockArgument>(operand)
               : !collectConstantOps(operand, constants)))
        return std::nullopt;
  }

  const int64_t count = values.empty() ? 1 : std::ssize(values.front());
  SmallVector<scaleloom::HostTensor> arguments;
  for (auto [variable, bits] : llvm::zip_equal(variables, values)) {
    const ElementType type = getElementType(getStoredType(variable));
    const int bytes = getStorageBytes(type);
    arguments.push_back({type, {count}, std::vector<uint8_t>(count * bytes)});
    for (auto [index, code] : llvm::enumerate(bits))
      scaleloom::storeCode(arguments.back().data.data(), int64_t(index), bytes,
                           code);
  }
  const Location location = scalar.getLoc();
  auto castTo = [&](OpBuilder &builder, Value value, Type type) -> Value {
    if (value.getType() == type)
      return value;
    return arith::IndexCastOp::create(builder, location, type, value);
  };
  return interpretCopy(
      location, constants.getArrayRef(), arguments,
      [&](OpBuilder &builder, IRMapping &mapping, ValueRange tensors) {
        return createElementwise(
            builder, location, tensors, count, getStoredType(scalar),
            [&](OpBuilder &inner, Location, ValueRange x) {
              for (auto [variable, value] : llvm::zip_equal(variables, x))
                mapping.map(variable, castTo(inner, value, variable.getType()));
              for (Operation *op : ops)
                inner.clone(*op, mapping);
              return castTo(inner, mapping.lookup(scalar),
                            getStoredType(scalar));
            });
      });
}
