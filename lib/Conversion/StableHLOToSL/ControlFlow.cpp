//===- ControlFlow.cpp - while, case and if, as scf -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ControlFlow.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::sl;

bool sl::isControlFlow(StringRef name) {
  return llvm::is_contained({"case", "if", "while"}, name);
}

/// Whether `region` is one block that takes and returns these types.
static bool hasSignature(Region &region, TypeRange takes, TypeRange returns) {
  if (!region.hasOneBlock() || region.front().empty())
    return false;
  Operation &last = region.front().back();
  return isStableHLOOp(&last, "return") && last.getNumResults() == 0 &&
         llvm::equal(region.getArgumentTypes(), takes) &&
         llvm::equal(last.getOperandTypes(), returns);
}

static Type getScalarTensor(MLIRContext *context, unsigned bits) {
  return RankedTensorType::get({}, IntegerType::get(context, bits));
}

static bool isWellFormedLoop(Operation *op) {
  const TypeRange types = op->getOperandTypes();
  return op->getNumRegions() == 2 && llvm::equal(op->getResultTypes(), types) &&
         hasSignature(op->getRegion(0), types,
                      getScalarTensor(op->getContext(), 1)) &&
         hasSignature(op->getRegion(1), types, types);
}

void sl::bypassLoops(Operation *root) {
  // Inner loops come first, as a value may pass through several.
  root->walk([](Operation *op) {
    if (!isStableHLOOp(op, "while") || !isWellFormedLoop(op))
      return;
    Block &body = op->getRegion(1).front();
    for (auto [index, start] : llvm::enumerate(op->getOperands())) {
      if (body.back().getOperand(index) != body.getArgument(index))
        continue;
      op->getResult(index).replaceAllUsesWith(start);
      for (Region &region : op->getRegions())
        region.getArgument(index).replaceAllUsesWith(start);
    }
  });
}

namespace {
class ControlFlowImporter {
public:
  ControlFlowImporter(Operation *op, const ImportScope &scope)
      : op(op), scope(scope), builder(scope.builder), location(op->getLoc()) {}

  LogicalResult importLoop();
  LogicalResult importBranches();

private:
  /// The types that stand for `types`. A tensor of size 0 holds nothing, so no
  /// `scf` op gives one.
  FailureOr<SmallVector<Type>> getCarriedTypes(TypeRange types) const;
  FailureOr<SmallVector<Value>> getCarried(ValueRange originals) const;
  /// The inverse of `getCarried`.
  void bind(ValueRange originals, ValueRange carried) const;

  /// Gives what the region returns.
  FailureOr<SmallVector<Value>> importRegion(Region &region) const;
  LogicalResult importInner(Operation *inner) const;
  /// Lets later passes run `inner` in place, if it is an update inside a loop,
  /// so that an iteration costs only the elements that it changes.
  void allowInPlace(Operation *inner) const;
  /// Finds branch `index` among `branches` by halving. The first is number
  /// `first`, and the last also takes any index that is out of range.
  FailureOr<SmallVector<Value>> importCases(Value index,
                                            MutableArrayRef<Region> branches,
                                            int64_t first,
                                            TypeRange types) const;
  using BranchBuilder = function_ref<FailureOr<SmallVector<Value>>(bool)>;
  FailureOr<SmallVector<Value>> createIf(Value condition, TypeRange types,
                                         BranchBuilder buildBranch) const;

  Operation *op;
  const ImportScope &scope;
  OpBuilder &builder;
  Location location;
};
} // namespace

static SmallVector<Type> flattenTuple(Type type) {
  SmallVector<Type> types;
  if (auto tuple = dyn_cast<TupleType>(type))
    tuple.getFlattenedTypes(types);
  else
    types.push_back(type);
  return types;
}

FailureOr<SmallVector<Type>>
ControlFlowImporter::getCarriedTypes(TypeRange types) const {
  SmallVector<Type> carried;
  for (Type whole : types)
    for (Type type : flattenTuple(whole)) {
      if (failed(scope.checkType(op, type)))
        return failure();
      if (!hasNoElements(type))
        carried.push_back(translateType(type));
    }
  return carried;
}

FailureOr<SmallVector<Value>>
ControlFlowImporter::getCarried(ValueRange originals) const {
  SmallVector<Value> carried;
  for (Value original : originals) {
    const auto found = scope.translations.find(original);
    if (found == scope.translations.end() && isa<TupleType>(original.getType()))
      return op->emitOpError("is supported for tuples that other ops make");
    for (Value value : found == scope.translations.end()
                           ? ArrayRef(original)
                           : ArrayRef(found->second)) {
      // An op of another dialect may have given an unsigned tensor.
      if (const Type type = translateType(value.getType());
          type != value.getType())
        value =
            UnrealizedConversionCastOp::create(builder, location, type, value)
                .getResult(0);
      if (!hasNoElements(value.getType()))
        carried.push_back(value);
    }
  }
  return carried;
}

void ControlFlowImporter::bind(ValueRange originals, ValueRange carried) const {
  auto next = carried.begin();
  for (Value original : originals)
    scope.translations[original] = llvm::map_to_vector(
        flattenTuple(original.getType()), [&](Type type) -> Value {
          if (!hasNoElements(type))
            return *next++;
          return createEmpty(builder, location, getShape(type),
                             getElementTypeOrSelf(translateType(type)));
        });
}

void ControlFlowImporter::allowInPlace(Operation *inner) const {
  const StringRef name = inner->getName().stripDialect();
  if ((name != "scatter" && name != "dynamic_update_slice") ||
      llvm::any_of(inner->getOperandTypes(), hasNoElements) ||
      llvm::any_of(inner->getResultTypes(), hasNoElements))
    return;
  if (name == "scatter") {
    auto isUnique =
        dyn_cast_or_null<BoolAttr>(getSourceAttr(inner, "unique_indices"));
    // `inner` has just been imported, so its scatter is the block's last.
    if (isUnique && isUnique.getValue())
      llvm::to_vector(builder.getInsertionBlock()->getOps<ScatterOp>())
          .back()
          .setUnique(true);
    return;
  }
  SourceOp source = {
      inner, name, *getCarried(inner->getOperands()), {}, builder};
  if (Value updated = createUpdateAsScatter(source))
    scope.translations[inner->getResult(0)] = {updated};
}

LogicalResult ControlFlowImporter::importInner(Operation *inner) const {
  // MLIR does not check the order of the ops in a region that it does not know.
  for (Value operand : inner->getOperands())
    if (Operation *source = operand.getDefiningOp();
        (source ? isSourceOp(source)
                : isSourceOp(operand.getParentBlock()->getParentOp())) &&
        !scope.translations.contains(operand))
      return inner->emitOpError("uses a value before it is defined");
  if (inner == &inner->getBlock()->back())
    return success();
  if (!isSourceOp(inner))
    return inner->emitOpError("is not supported inside '")
           << op->getName() << "'";
  return scope.importOp(inner);
}

FailureOr<SmallVector<Value>>
ControlFlowImporter::importRegion(Region &region) const {
  Operation *built = builder.getInsertionBlock()->getParentOp();
  const bool isRepeated =
      isa<scf::WhileOp>(built) || built->getParentOfType<scf::WhileOp>();
  for (Operation &inner : region.front()) {
    if (failed(importInner(&inner)))
      return failure();
    if (isRepeated)
      allowInPlace(&inner);
  }
  return getCarried(region.front().back().getOperands());
}

LogicalResult ControlFlowImporter::importLoop() {
  if (!isWellFormedLoop(op))
    return op->emitOpError(
        "needs a condition that returns a tensor<i1>, and a body; both take "
        "the types of its operands, and it and the body give those");
  // Drop the carried values that nothing uses, as after `bypassLoops`.
  SmallVector<unsigned> used;
  for (unsigned index : llvm::seq(op->getNumOperands()))
    if (!op->getResult(index).use_empty() ||
        !op->getRegion(0).getArgument(index).use_empty() ||
        !op->getRegion(1).getArgument(index).use_empty())
      used.push_back(index);
  auto keep = [&](ValueRange all) {
    return llvm::map_to_vector(used, [&](unsigned at) { return all[at]; });
  };

  const SmallVector<Value> operands = keep(op->getOperands());
  FailureOr<SmallVector<Type>> types;
  FailureOr<SmallVector<Value>> values;
  if (failed(getCarriedTypes(op->getOperandTypes())) ||
      failed(types = getCarriedTypes(ValueRange(operands).getTypes())) ||
      failed(values = getCarried(operands)))
    return failure();
  auto loop = scf::WhileOp::create(builder, location, *types, *values);
  for (auto [from, to] :
       llvm::zip_equal(op->getRegions(), loop->getRegions())) {
    const OpBuilder::InsertionGuard guard(builder);
    Block *block = builder.createBlock(
        &to, {}, *types, SmallVector<Location>(types->size(), location));
    bind(keep(from.getArguments()), block->getArguments());
    if (failed(values = importRegion(from)))
      return failure();
    if (&to == &loop.getBefore())
      scf::ConditionOp::create(
          builder, location,
          tensor::ExtractOp::create(builder, location, values->front()),
          block->getArguments());
    else
      scf::YieldOp::create(
          builder, location,
          *getCarried(keep(from.front().back().getOperands())));
  }
  bind(keep(op->getResults()), loop.getResults());
  return success();
}

FailureOr<SmallVector<Value>>
ControlFlowImporter::createIf(Value condition, TypeRange types,
                              BranchBuilder buildBranch) const {
  auto choice = scf::IfOp::create(builder, location, types, condition,
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  const OpBuilder::InsertionGuard guard(builder);
  for (bool isThen : {true, false}) {
    builder.setInsertionPointToEnd(isThen ? choice.thenBlock()
                                          : choice.elseBlock());
    FailureOr<SmallVector<Value>> values = buildBranch(isThen);
    if (failed(values))
      return failure();
    scf::YieldOp::create(builder, location, *values);
  }
  return SmallVector<Value>(choice.getResults());
}

FailureOr<SmallVector<Value>>
ControlFlowImporter::importCases(Value index, MutableArrayRef<Region> branches,
                                 int64_t first, TypeRange types) const {
  if (branches.size() == 1)
    return importRegion(branches.front());
  const int64_t half = std::ssize(branches) / 2;
  // As an unsigned number, a negative index is past the last branch.
  Value isEarly = arith::CmpIOp::create(
      builder, location, arith::CmpIPredicate::ult, index,
      arith::ConstantIntOp::create(builder, location, first + half, 32));
  return createIf(isEarly, types, [&](bool isThen) {
    return isThen ? importCases(index, branches.take_front(half), first, types)
                  : importCases(index, branches.drop_front(half), first + half,
                                types);
  });
}

LogicalResult ControlFlowImporter::importBranches() {
  const bool isCase = op->getName().stripDialect() == "case";
  const Type chooser = getScalarTensor(op->getContext(), isCase ? 32 : 1);
  if (!llvm::equal(op->getOperandTypes(), ArrayRef(chooser)) ||
      (isCase ? op->getNumRegions() == 0 : op->getNumRegions() != 2) ||
      !llvm::all_of(op->getRegions(), [&](Region &region) {
        return hasSignature(region, {}, op->getResultTypes());
      }))
    return op->emitOpError("needs a ")
           << chooser << ", and " << (isCase ? "one or more" : "two")
           << " branches that take nothing and return the types of its results";
  const FailureOr<SmallVector<Type>> types =
      getCarriedTypes(op->getResultTypes());
  if (failed(types))
    return failure();
  Value choice = tensor::ExtractOp::create(
      builder, location, getCarried(op->getOperands())->front());
  FailureOr<SmallVector<Value>> results =
      isCase ? importCases(choice, op->getRegions(), 0, *types)
             : createIf(choice, *types, [&](bool isThen) {
                 return importRegion(op->getRegion(isThen ? 0 : 1));
               });
  if (succeeded(results))
    bind(op->getResults(), *results);
  return results;
}

LogicalResult sl::importControlFlow(Operation *op, const ImportScope &scope) {
  ControlFlowImporter importer(op, scope);
  return op->getName().stripDialect() == "while" ? importer.importLoop()
                                                 : importer.importBranches();
}
