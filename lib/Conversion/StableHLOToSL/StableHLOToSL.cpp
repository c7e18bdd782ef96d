//===- StableHLOToSL.cpp - The import pass --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// We do not link StableHLO, so its ops are read by name, through `SourceOp`,
// and each translation verifies its own op. The pass has three stages:
//
// 1. Calls, composites and `shard_map`s are respelled or inlined.
// 2. `ExtentInference` finds a formula for each `?` of a function.
// 3. Each op is translated, in order; see `lookupTranslation`.
//
//===----------------------------------------------------------------------===//

#include "ControlFlow.h"
#include "ExtentInference.h"
#include "RaggedDot.h"
#include "Scan.h"
#include "SourceOp.h"
#include "scaleloom/Conversion/Passes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/ScopedPrinter.h"

namespace mlir::sl {
#define GEN_PASS_DEF_CONVERTSTABLEHLOTOSL
#include "scaleloom/Conversion/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

static bool isUnsigned(Type type) {
  return getElementTypeOrSelf(type).isUnsignedInteger();
}

Type sl::translateType(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return type;
  Type element = tensor.getElementType();
  if (element.isInteger())
    element =
        IntegerType::get(type.getContext(), element.getIntOrFloatBitWidth());
  Attribute encoding = tensor.getEncoding();
  if (encoding && encoding.getDialect().getNamespace() == "stablehlo")
    encoding = {};
  if (auto opaque = dyn_cast_or_null<OpaqueAttr>(encoding))
    encoding =
        opaque.getDialectNamespace() == "stablehlo" ? Attribute() : encoding;
  return RankedTensorType::get(tensor.getShape(), element, encoding);
}

Translation sl::lookupTranslation(StringRef name) {
  for (auto lookup :
       {lookupCollective, lookupElementwise, lookupIndexing, lookupMovement})
    if (Translation translate = lookup(name))
      return translate;
  return llvm::StringSwitch<Translation>(name)
      .Cases({"convolution", "dynamic_conv"}, translateConvolution)
      .Case("custom_call", translateCustomCall)
      .Cases({"dot", "dot_general"}, translateDotGeneral)
      .Case("ragged_dot", translateRaggedDot)
      .Case("reduce", translateReduce)
      .Case("reduce_window", translateReduceWindow)
      .Case("rng_bit_generator", translateBitGenerator)
      .Case("select_and_scatter", translateSelectAndScatter)
      .Case("sort", translateSort)
      .Case("top_k", translateTopK)
      .Default(nullptr);
}

bool sl::isSupportedStableHLOOp(StringRef name) {
  return lookupTranslation(name) || isControlFlow(name) ||
         llvm::is_contained({"composite", "get_tuple_element",
                             "manual_computation", "mesh", "return", "tuple"},
                            name);
}

namespace {
/// Builds each op's translation in front of it. The originals are erased last,
/// because only their types say which integers are unsigned.
class FunctionImporter {
public:
  FunctionImporter(func::FuncOp function, bool raisesRaggedDots,
                   ArrayRef<unsigned> weightArgs)
      : function(function), builder(function.getContext()), extents(function),
        weightArgs(weightArgs), raisesRaggedDots(raisesRaggedDots) {}

  LogicalResult run();

private:
  void importArguments();
  LogicalResult importOp(Operation *op);
  /// Gives `source` a result if it spells a ragged dot.
  LogicalResult raiseRaggedDot(SourceOp &source);
  LogicalResult importTupleOp(Operation *op);
  LogicalResult checkType(Operation *op, Type type) const;
  void importReturn(func::ReturnOp op);
  LogicalResult keepForeignOp(Operation *op);

  /// Several values, for a tuple.
  SmallVector<Value> lookup(Value value) const {
    auto found = translations.find(value);
    return found != translations.end() ? found->second
                                       : SmallVector<Value>{value};
  }
  Value cast(Value value, Type type) {
    if (value.getType() == type)
      return value;
    return UnrealizedConversionCastOp::create(builder, value.getLoc(), type,
                                              value)
        .getResult(0);
  }

  func::FuncOp function;
  OpBuilder builder;
  ExtentInference extents;
  DenseMap<Value, SmallVector<Value>> translations;
  /// The arguments that are weights, numbered as in the plan: without those
  /// that only hold a size.
  ArrayRef<unsigned> weightArgs;
  bool raisesRaggedDots, hasRaised = false;
  bool isDynamic = false;
};
} // namespace

/// Makes the arguments signless. The original ops keep seeing the old types,
/// through a cast.
void FunctionImporter::importArguments() {
  builder.setInsertionPointToStart(&function.front());
  for (BlockArgument argument : function.getArguments()) {
    Type original = argument.getType();
    if (auto tensor = dyn_cast<RankedTensorType>(original))
      isDynamic |= !tensor.hasStaticShape();
    if (translateType(original) == original)
      continue;
    if (isUnsigned(original))
      function.setArgAttr(argument.getArgNumber(), SLDialect::kUnsignedAttr,
                          builder.getUnitAttr());
    argument.setType(translateType(original));
    Value standIn = cast(argument, original);
    argument.replaceAllUsesExcept(standIn, standIn.getDefiningOp());
    translations[standIn] = {argument};
  }
}

LogicalResult FunctionImporter::checkType(Operation *op, Type type) const {
  auto tensor = dyn_cast<RankedTensorType>(translateType(type));
  if (!tensor || tensor.getEncoding() ||
      !lookupElementType(tensor.getElementType()))
    return op->emitOpError("is not supported on ") << type;
  if (!tensor.hasStaticShape() && !isDynamic)
    return op->emitOpError("has a dynamic dimension that no argument has");
  SmallVector<int64_t> shape(tensor.getShape());
  llvm::replace(shape, int64_t(0), int64_t(1));
  return checkTensorShape(
      [&] { return op->emitOpError() << "on " << type << ": "; }, shape);
}

LogicalResult FunctionImporter::importTupleOp(Operation *op) {
  SmallVector<Value> values;
  SmallVector<Type> types;
  for (Value operand : op->getOperands()) {
    values.append(lookup(operand));
    if (auto tuple = dyn_cast<TupleType>(operand.getType()))
      llvm::append_range(types, tuple.getTypes());
    else
      types.push_back(operand.getType());
  }
  Type expected = builder.getTupleType(types);
  if (auto index = dyn_cast_or_null<IntegerAttr>(getSourceAttr(op, "index"));
      index && index.getValue().ult(std::min(values.size(), types.size()))) {
    values = {values[index.getValue().getZExtValue()]};
    expected = types[index.getValue().getZExtValue()];
  }
  if (op->getNumResults() != 1 || op->getResult(0).getType() != expected ||
      llvm::any_of(values,
                   [](Value value) { return isa<TupleType>(value.getType()); }))
    return op->emitOpError("is supported for flat tuples that other ops make, "
                           "with matching types");
  translations[op->getResult(0)] = values;
  return success();
}

/// The `?` of each result and then of each operand, for those that have any.
static SmallVector<Extents> listDynamicExtents(Operation *op,
                                               ExtentInference &extents) {
  SmallVector<Extents> lists;
  for (Value value : llvm::concat<Value>(op->getResults(), op->getOperands()))
    if (isa<RankedTensorType>(value.getType()))
      if (Extents own = getDynamicExtents(extents.getShape(value));
          !own.empty())
        lists.push_back(own);
  return lists;
}

/// Only some translations tell one `?` from another. For any other, all of the
/// op's tensors must have the same ones.
static bool keepsExtentsApart(StringRef name, ArrayRef<Extents> lists) {
  return lookupIndexing(name) || lookupMovement(name) ||
         llvm::is_contained(
             {"dot", "dot_general", "ragged_dot", "reduce", "top_k"}, name) ||
         llvm::all_equal(lists);
}

LogicalResult FunctionImporter::raiseRaggedDot(SourceOp &source) {
  if (!raisesRaggedDots || source.name != "dot_general" ||
      source.operands.size() != 2 || source.resultTypes.size() != 1)
    return success();
  auto translate = [&](Value value) {
    return cast(lookup(value).front(), translateType(value.getType()));
  };
  auto import = [&](Operation *op) { return importOp(op); };
  auto isInput = [&](BlockArgument argument) {
    const unsigned number = argument.getArgNumber();
    const auto numSizes = unsigned(
        llvm::count_if(extents.getSizeArguments(), [&](BlockArgument size) {
          return size.getArgNumber() < number;
        }));
    return argument.getOwner() == &function.front() &&
           !function.getArgAttr(number, SLDialect::kWeightAttr) &&
           !llvm::is_contained(weightArgs, number - numSizes);
  };
  for (auto raise : {raiseMaskedDot, raiseGatheredDot})
    if (source.results.empty() &&
        failed(raise(source, {translate, import, isInput})))
      return failure();
  hasRaised |= !source.results.empty();
  return success();
}

LogicalResult FunctionImporter::importOp(Operation *op) {
  StringRef name = op->getName().stripDialect();
  if (name == "tuple" || name == "get_tuple_element")
    return importTupleOp(op);
  if (isControlFlow(name))
    return importControlFlow(
        op,
        {builder, translations,
         [&](Operation *inner) { return importOp(inner); },
         [&](Operation *user, Type type) { return checkType(user, type); }});
  Translation translate = lookupTranslation(name);
  if (!translate)
    return op->emitOpError("is not supported");

  // A translation's new tensors have the `?` of its result, unless it says
  // otherwise.
  const SmallVector<Extents> lists = listDynamicExtents(op, extents);
  ExtentBuilder sized(builder, lists.empty() ? Extents() : lists.front());
  SourceOp source = {op, name, {}, {}, sized};
  source.extents = &extents;
  for (Value operand : op->getOperands()) {
    if (failed(checkType(op, operand.getType())))
      return failure();
    source.operands.push_back(
        cast(lookup(operand).front(), translateType(operand.getType())));
  }
  auto tuple = op->getNumResults() == 1 && name == "custom_call"
                   ? dyn_cast<TupleType>(op->getResult(0).getType())
                   : TupleType();
  for (Type type :
       tuple ? TypeRange(tuple.getTypes()) : TypeRange(op->getResults())) {
    if (failed(checkType(op, type)))
      return failure();
    source.resultTypes.push_back(llvm::cast<RankedTensorType>(type));
  }
  const bool hasEmpty = llvm::any_of(op->getOperandTypes(), hasNoElements) ||
                        llvm::any_of(source.resultTypes, hasNoElements);
  if (!keepsExtentsApart(name, lists))
    return op->emitOpError("is not supported with these several extents");
  if (failed(hasEmpty ? translateWithEmpty(source, translate)
                      : raiseRaggedDot(source)) ||
      (!hasEmpty && source.results.empty() && failed(translate(source))))
    return failure();

  if (tuple)
    translations[op->getResult(0)] = source.results;
  else
    for (auto [result, value] :
         llvm::zip_equal(op->getResults(), source.results))
      translations[result] = {value};
  return success();
}

/// A returned tuple becomes several results.
void FunctionImporter::importReturn(func::ReturnOp op) {
  SmallVector<Value> values;
  SmallVector<DictionaryAttr> attributes;
  for (auto [index, operand] : llvm::enumerate(op.getOperands())) {
    SmallVector<Type> types = {operand.getType()};
    auto tuple = dyn_cast<TupleType>(operand.getType());
    if (tuple && translations.contains(operand))
      types = llvm::to_vector(tuple.getTypes());
    for (auto [value, type] : llvm::zip_equal(lookup(operand), types)) {
      values.push_back(cast(value, translateType(type)));
      NamedAttrList list(function.getResultAttrDict(index));
      if (isUnsigned(type))
        list.set(SLDialect::kUnsignedAttr, builder.getUnitAttr());
      attributes.push_back(list.getDictionary(builder.getContext()));
    }
  }
  op->setOperands(values);
  function.setFunctionType(builder.getFunctionType(
      function.front().getArgumentTypes(), op.getOperandTypes()));
  function.setAllResultAttrs(attributes);
}

LogicalResult FunctionImporter::keepForeignOp(Operation *op) {
  WalkResult walk = op->walk([&](Operation *nested) -> WalkResult {
    if (isSourceOp(nested))
      return nested->emitOpError("is not supported inside '")
             << op->getName() << "'";
    for (OpOperand &use : nested->getOpOperands()) {
      if (isa<TupleType>(use.get().getType()) &&
          translations.contains(use.get()))
        return nested->emitOpError("cannot take a StableHLO tuple");
      use.set(cast(lookup(use.get()).front(), use.get().getType()));
    }
    return success();
  });
  return failure(walk.wasInterrupted());
}

LogicalResult FunctionImporter::run() {
  if (!function.getBody().hasOneBlock() ||
      !isa<func::ReturnOp>(function.front().back()))
    return function.emitError("a function must be one block that ends with "
                              "'return'");
  auto originals = llvm::to_vector(llvm::make_pointer_range(function.front()));
  if (failed(extents.run()))
    return failure();
  importArguments();
  for (BlockArgument argument : extents.getSizeArguments())
    if (!argument.use_empty())
      translations[argument] = {createSizeTensor(
          builder, argument.getLoc(), *extents.readSize(argument),
          getElementTypeOrSelf(argument))};
  for (Operation *op : originals) {
    builder.setInsertionPoint(op);
    if (auto terminator = dyn_cast<func::ReturnOp>(op))
      importReturn(terminator);
    else if (failed(isSourceOp(op) ? importOp(op) : keepForeignOp(op)))
      return failure();
  }
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (isSourceOp(&op) ||
        (isa<tensor::EmptyOp, UnrealizedConversionCastOp>(op) &&
         op.use_empty()))
      op.erase();
  // The gathered or masked tensors that a ragged dot replaced are now dead, and
  // may exceed the size limits that later passes check.
  if (hasRaised)
    eraseDeadKnownOps(function);
  BitVector isSize(function.getNumArguments());
  for (BlockArgument argument : extents.getSizeArguments())
    isSize.set(argument.getArgNumber());
  return isSize.any() ? function.eraseArguments(isSize) : success();
}

/// Outside a `shard_map` each rank has every value whole.
static void dropShardings(ModuleOp module) {
  for (Operation &op : llvm::make_early_inc_range(module))
    if (op.getName().getStringRef() == "sdy.mesh")
      op.erase();
  const auto name = StringAttr::get(module.getContext(), "sdy.sharding");
  for (auto function : module.getOps<func::FuncOp>()) {
    for (unsigned index = 0; index < function.getNumArguments(); ++index)
      function.removeArgAttr(index, name);
    for (unsigned index = 0; index < function.getNumResults(); ++index)
      function.removeResultAttr(index, name);
  }
}

/// Whether `module` has StableHLO ops, and nothing else that computes.
static bool isStableHLOThroughout(ModuleOp module) {
  bool hasSource = false, hasOther = false;
  module.walk([&](Operation *op) {
    hasSource |= isSourceOp(op);
    hasOther |= !isSourceOp(op) && !isa<ModuleOp>(op) &&
                !isa_and_nonnull<func::FuncDialect>(op->getDialect());
  });
  return hasSource && !hasOther;
}

static void warnOfDots(ModuleOp module) {
  module.walk([](Operation *op) {
    StringRef name = op->getName().stripDialect();
    if (!isSourceOp(op) ||
        !(name == "dot" || name == "dot_general" || name == "ragged_dot" ||
          name == "composite" || getCallTarget(op) == "__op$block_scaled_dot"))
      return WalkResult::advance();
    op->emitWarning("StableHLO among other dialects stays as it is, and so do "
                    "its dots; run convert-stablehlo-to-sl first, or use "
                    "exit=stablehlo");
    return WalkResult::interrupt();
  });
}

namespace {
struct ConvertStableHLOToSLPass
    : sl::impl::ConvertStableHLOToSLBase<ConvertStableHLOToSLPass> {
  using Base::Base;

  void runOnOperation() override {
    if (unlessMixed && !isStableHLOThroughout(getOperation()))
      return warnOfDots(getOperation());
    markSymbolicDimensions(getOperation());
    respellDynamicWindows(getOperation());
    respellCalls(getOperation());
    if (failed(inlineCalls(getOperation())) ||
        failed(inlineShardMaps(getOperation())))
      return signalPassFailure();
    bypassLoops(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isExternal() &&
          failed(FunctionImporter(function, raiseRaggedDots, weightArgs).run()))
        return signalPassFailure();
    dropShardings(getOperation());
  }
};
} // namespace
