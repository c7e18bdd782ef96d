//===- PrologueOp.cpp - The rules of kernel.prologue ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/Kernel/IR/KernelOps.h"
#include "scaleloom/Layout/Quantize.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::PrologueOp;

bool PrologueOp::takesElement(Type type) {
  return isa<BFloat16Type, Float16Type, Float32Type>(type);
}

bool PrologueOp::takesColumns(int64_t columns) {
  return columns > 0 && columns <= kMaxColumns && columns % kRun == 0;
}

bool PrologueOp::takesBlocks(const Format &format) {
  // Every kernel gives this many neighbouring lanes neighbouring runs.
  constexpr int64_t lanes = 8;
  const int64_t block = format.levels.front().columns;
  return block >= kRun && block <= kRun * lanes && llvm::isPowerOf2_64(block);
}

bool PrologueOp::findsGlobal() {
  return !getGlobal() && getFormat(getType()).levels.size() > 1;
}

Type PrologueOp::getValueElement() {
  func::FuncOp function = lookupFunction(*this, getValueAttr());
  return function ? function.getResultTypes().front()
                  : getElementTypeOrSelf(getValueType(getSource().getType()));
}

/// Null unless `value` is a tensor of floats that a prologue reads, or a buffer
/// of one.
static RankedTensorType getPrologueFloats(Value value) {
  auto type = dyn_cast<RankedTensorType>(kernel::getValueType(value.getType()));
  return type && PrologueOp::takesElement(type.getElementType()) ? type
                                                                 : nullptr;
}

static LogicalResult verifyPrologueQuantizer(PrologueOp op) {
  auto type = dyn_cast<ScaledType>(op.getType());
  if (!type) {
    if (op.getRule() || op.getGlobal())
      return op.emitOpError(
          "has a 'rule' or a 'global', so it must give a scaled value");
    return success();
  }
  const std::optional<Rule> rule = symbolizeRule(op.getRule().value_or(""));
  if (!rule)
    return op.emitOpError(
        "needs one of the rules floor, round_up, nearest, ggml and xla");
  const Format &format = type.getFormat();
  if (std::optional<std::string> fault =
          findQuantizeFault(format, QuantizeRule(*rule)))
    return op.emitOpError("cannot produce this format by its rule: ") << *fault;
  if (type.getPacked() || !PrologueOp::takesBlocks(format))
    return op.emitOpError("gives only unpacked values, whose blocks are a "
                          "power of two from 16 to 128; launch @quantize");
  if (op.getGlobal() &&
      (format.levels.size() < 2 ||
       kernel::getValueType(op.getGlobal().getType()) !=
           RankedTensorType::get({}, Float32Type::get(op.getContext()))))
    return op.emitOpError(
        "takes a 'global' only as a tensor<f32>, for a format that has one");
  return success();
}

LogicalResult PrologueOp::verify() {
  const RankedTensorType source = getPrologueFloats(getSource());
  if (!source || source.getRank() == 0 ||
      !takesColumns(source.getShape().back()))
    return emitOpError("needs a source of f16, bf16 or f32, whose rows have a "
                       "multiple of ")
           << kRun << " elements, up to " << kMaxColumns;
  if (!isa<RankedTensorType, ScaledType>(getType()) ||
      getShape(getType()) != source.getShape())
    return emitOpError("needs a result with the shape of its source");
  auto isVector = [&](Value vector) {
    const RankedTensorType type = getPrologueFloats(vector);
    return type && type.getShape() == source.getShape().take_back();
  };
  if (getVectors().size() > kMaxVectors ||
      !llvm::all_of(getVectors(), isVector))
    return emitOpError("takes up to ")
           << kMaxVectors
           << " vectors of f16, bf16 or f32, each as long as a row";
  if (getTerm().has_value() != getFactor().has_value() ||
      (!getValue() && (getFactor() || !getVectors().empty())))
    return emitOpError("needs a 'term' and a 'factor' together, and a 'value' "
                       "to use the factor and the vectors");
  for (OpOperand &use : getResult().getUses())
    if (!isa<LaunchOp>(use.getOwner()) || use.getOperandNumber() != 0 ||
        cast<LaunchOp>(use.getOwner()).getInputs().empty())
      return emitOpError("is not in memory, so it can only be the first input "
                         "of a launch; launch @store_rows to store it");
  return verifyPrologueQuantizer(*this);
}

/// The type that it returns. Null after an error.
static Type verifyScalarFunction(PrologueOp op, SymbolTableCollection &symbols,
                                 FlatSymbolRefAttr name,
                                 ArrayRef<Type> arguments) {
  auto isScalarOp = [](Operation &inner) {
    return inner.getNumRegions() == 0 && isMemoryEffectFree(&inner) &&
           llvm::all_of(inner.getResultTypes(),
                        [](Type type) { return type.isIntOrFloat(); });
  };
  auto function = symbols.lookupNearestSymbolFrom<func::FuncOp>(op, name);
  if (function && function->hasAttr(kernel::KernelDialect::kOutlinedAttr) &&
      function.getBody().hasOneBlock() &&
      function.getArgumentTypes() == arguments &&
      function.getNumResults() == 1 &&
      PrologueOp::takesElement(function.getResultTypes()[0]) &&
      llvm::all_of(function.front(), isScalarOp))
    return function.getResultTypes()[0];
  op.emitOpError("needs ")
      << name << " to be an outlined function of scalar ops, from ("
      << arguments << ") to f16, bf16 or f32";
  return nullptr;
}

LogicalResult PrologueOp::verifySymbolUses(SymbolTableCollection &symbols) {
  SmallVector<Type> scalars = {getPrologueFloats(getSource()).getElementType()};
  if (getTerm()) {
    const Type term =
        verifyScalarFunction(*this, symbols, getTermAttr(), scalars);
    if (term && !term.isF32())
      return emitOpError("sums in f32, so its 'term' must give that");
    scalars.push_back(
        term ? verifyScalarFunction(*this, symbols, getFactorAttr(), term)
             : nullptr);
    if (!scalars.back())
      return failure();
  }
  for (Value vector : getVectors())
    scalars.push_back(getPrologueFloats(vector).getElementType());
  const Type value =
      getValue() ? verifyScalarFunction(*this, symbols, getValueAttr(), scalars)
                 : scalars.front();
  if (auto tensor = dyn_cast<RankedTensorType>(getType());
      value && tensor && tensor.getElementType() != value)
    return emitOpError("needs a result whose elements are ") << value;
  return success(value != nullptr);
}
