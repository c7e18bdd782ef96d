//===- ShardMap.cpp - Inlining shard_map ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SourceOp.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;
using namespace mlir::sl;

namespace {
/// An `sdy.mesh`, whose devices are numbered in row-major order.
struct Mesh {
  /// The ranks that differ only along `along`, ordered with the first slowest.
  DenseIntElementsAttr getGroups(MLIRContext *context,
                                 ArrayRef<std::string> along) const;

  SmallVector<std::string> names;
  SmallVector<int64_t> sizes;
};

/// For each dimension of a tensor, the manual axes that cut it.
using ManualSharding = SmallVector<SmallVector<std::string>>;

class ShardMapInliner {
public:
  explicit ShardMapInliner(Operation *op) : op(op), builder(op) {}

  LogicalResult run(ModuleOp module);

private:
  std::string getText(StringRef attribute) const {
    const Attribute value = getSourceAttr(op, attribute);
    return value ? llvm::to_string(value) : "";
  }
  LogicalResult readMesh(ModuleOp module);
  FailureOr<SmallVector<ManualSharding>> readShardings(StringRef attribute,
                                                       TypeRange types);
  FailureOr<Value> convert(Value value, const ManualSharding &sharding,
                           Type wanted, bool isResult);

  Operation *op;
  OpBuilder builder;
  Mesh mesh;
};
} // namespace

/// The text within each pair of these marks.
static SmallVector<StringRef> findEnclosed(StringRef text, char open,
                                           char close) {
  SmallVector<StringRef> found;
  while (text.contains(open))
    std::tie(found.emplace_back(), text) = text.split(open).second.split(close);
  return found;
}

DenseIntElementsAttr Mesh::getGroups(MLIRContext *context,
                                     ArrayRef<std::string> along) const {
  SmallVector<std::string> order = llvm::filter_to_vector(
      names, [&](StringRef name) { return !llvm::is_contained(along, name); });
  llvm::append_range(order, along);
  SmallVector<int64_t> ranks = {0};
  int64_t size = 1;
  for (StringRef name : order) {
    const size_t axis = llvm::find(names, name) - names.begin();
    const int64_t stride =
        llvm::product_of(ArrayRef(sizes).drop_front(axis + 1));
    for (int64_t rank : std::exchange(ranks, {}))
      for (int64_t step : llvm::seq(sizes[axis]))
        ranks.push_back(rank + step * stride);
    size *= llvm::is_contained(along, name) ? sizes[axis] : 1;
  }
  return DenseIntElementsAttr::get(
      RankedTensorType::get({std::ssize(ranks) / size, size},
                            IntegerType::get(context, 64)),
      ranks);
}

LogicalResult ShardMapInliner::readMesh(ModuleOp module) {
  const std::string shardings =
      getText("in_shardings") + getText("out_shardings");
  const StringRef symbol =
      StringRef(shardings).split('@').second.split(',').first;
  std::string text;
  for (Operation &other : module)
    if (other.getName().getStringRef() == "sdy.mesh" &&
        getSourceAttr(&other, "sym_name") == builder.getStringAttr(symbol) &&
        getSourceAttr(&other, "mesh"))
      text = llvm::to_string(getSourceAttr(&other, "mesh"));
  if (text.empty() || StringRef(text).contains("device_ids"))
    return op->emitOpError(
        "needs to name an sdy.mesh of the module, whose devices are in order");
  int64_t ranks = 1;
  for (StringRef axis :
       llvm::split(StringRef(text).split('[').second.split(']').first, ',')) {
    const auto [name, number] = axis.rsplit('=');
    int64_t size = 0;
    if (number.trim().getAsInteger(10, size) || size < 1 ||
        size > kMaxRanks / ranks ||
        llvm::is_contained(mesh.names, name.trim(" \"")))
      return op->emitOpError("needs a mesh of distinct axes, with at most ")
             << kMaxRanks << " devices";
    mesh.names.push_back(name.trim(" \"").str());
    mesh.sizes.push_back(size);
    ranks *= size;
  }
  if (module->hasAttr(SLDialect::kRanksAttr) && getNumRanks(module) != ranks)
    return op->emitOpError("has a mesh of ")
           << ranks << " devices, but the program has " << getNumRanks(module);
  module->setAttr(SLDialect::kRanksAttr, builder.getI64IntegerAttr(ranks));
  return success();
}

FailureOr<SmallVector<ManualSharding>>
ShardMapInliner::readShardings(StringRef attribute, TypeRange types) {
  const std::string text = getText(attribute), manual = getText("manual_axes");
  const SmallVector<StringRef> manualAxes = findEnclosed(manual, '"', '"');
  SmallVector<ManualSharding> shardings;
  // Each is `<@mesh, [{"a", "b"}, {}]>`, perhaps with more after its list.
  for (StringRef item : findEnclosed(text, '@', '>')) {
    if (item.contains("unreduced") || item.contains(":("))
      return op->emitOpError(
          "is not supported with sub-axes, or with unreduced ones");
    ManualSharding &sharding = shardings.emplace_back();
    llvm::StringSet<> seen;
    for (StringRef dim : findEnclosed(item.split(']').first, '{', '}')) {
      sharding.emplace_back();
      for (StringRef axis : findEnclosed(dim, '"', '"')) {
        if (!llvm::is_contained(mesh.names, axis) || !seen.insert(axis).second)
          return op->emitOpError("names the axis '")
                 << axis << "' twice, or its mesh lacks it";
        if (llvm::is_contained(manualAxes, axis))
          sharding.back().push_back(axis.str());
      }
    }
  }
  if (!std::ranges::equal(shardings, llvm::to_vector(types),
                          [](const ManualSharding &sharding, Type type) {
                            auto tensor = dyn_cast<RankedTensorType>(type);
                            return tensor &&
                                   tensor.getRank() == std::ssize(sharding);
                          }))
    return op->emitOpError("needs '")
           << attribute << "' to describe each dimension of each tensor";
  return shardings;
}

/// From an operand to the body's part of it, or from a part to a result.
FailureOr<Value> ShardMapInliner::convert(Value value,
                                          const ManualSharding &sharding,
                                          Type wanted, bool isResult) {
  for (auto [dim, axes] : llvm::enumerate(sharding)) {
    const DenseIntElementsAttr groups = mesh.getGroups(op->getContext(), axes);
    const int64_t count = groups.getType().getDimSize(1);
    if (count == 1)
      continue;
    auto type = cast<RankedTensorType>(value.getType());
    SmallVector<int64_t> shape(type.getShape());
    if (ShapedType::isDynamic(shape[dim]))
      return op->emitOpError(
          "is supported beside a dynamic dimension, but not along it");
    shape[dim] = isResult ? std::min(shape[dim], kMaxExtent) * count
                          : shape[dim] / count;
    value = builder
                .create(op->getLoc(),
                        builder.getStringAttr(isResult ? "stablehlo.all_gather"
                                                       : "sdy.own_part"),
                        value, type.clone(shape),
                        {{"all_gather_dim",
                          builder.getI64IntegerAttr(int64_t(dim))},
                         {"replica_groups", groups}})
                ->getResult(0);
  }
  if (value.getType() != wanted)
    return op->emitOpError("has shardings that give ")
           << value.getType() << ", and not " << wanted;
  return value;
}

LogicalResult ShardMapInliner::run(ModuleOp module) {
  Block *body = op->getNumRegions() == 1 && op->getRegion(0).hasOneBlock()
                    ? &op->getRegion(0).front()
                    : nullptr;
  if (!body || body->empty() ||
      body->back().getName().getStringRef() != "sdy.return" ||
      body->getNumArguments() != op->getNumOperands() ||
      body->back().getNumOperands() != op->getNumResults())
    return op->emitOpError("needs one block, that takes a part of each operand "
                           "and returns a part of each result");
  Operation *terminator = &body->back();
  FailureOr<SmallVector<ManualSharding>> in, out;
  if (failed(readMesh(module)) ||
      failed(in = readShardings("in_shardings", op->getOperandTypes())) ||
      failed(out =
                 readShardings("out_shardings", terminator->getOperandTypes())))
    return failure();
  for (auto [whole, own, sharding] :
       llvm::zip_equal(op->getOperands(), body->getArguments(), *in)) {
    FailureOr<Value> part =
        convert(whole, sharding, own.getType(), /*isResult=*/false);
    if (failed(part))
      return failure();
    Value(own).replaceAllUsesWith(*part);
  }
  op->getBlock()->getOperations().splice(op->getIterator(),
                                         body->getOperations(), body->begin(),
                                         terminator->getIterator());
  for (auto [own, result, sharding] :
       llvm::zip_equal(terminator->getOperands(), op->getResults(), *out)) {
    FailureOr<Value> whole =
        convert(own, sharding, result.getType(), /*isResult=*/true);
    if (failed(whole))
      return failure();
    Value(result).replaceAllUsesWith(*whole);
  }
  op->erase();
  return success();
}

static bool isShardMap(Operation *op) {
  return op->getName().getStringRef() == "sdy.manual_computation";
}

LogicalResult sl::inlineShardMaps(ModuleOp module) {
  SmallVector<Operation *> maps, constraints;
  WalkResult walk = module.walk([&](Operation *op) -> WalkResult {
    if (isShardMap(op))
      maps.push_back(op);
    if (!isSourceOp(op))
      return success();
    // A collective's region takes only arithmetic.
    if (op->getName().stripDialect() == "sharding_constraint" &&
        lookupCollective(op->getParentOp()->getName().stripDialect()) &&
        op->getNumOperands() == 1 &&
        llvm::equal(op->getOperandTypes(), op->getResultTypes()))
      constraints.push_back(op);
    Operation *outer = op;
    while (outer && !isShardMap(outer))
      outer = outer->getParentOp();
    if (!outer && lookupCollective(op->getName().stripDialect()))
      return op->emitOpError("is supported only inside a shard_map");
    return success();
  });
  if (walk.wasInterrupted())
    return failure();
  for (Operation *constraint : constraints) {
    constraint->replaceAllUsesWith(constraint->getOperands());
    constraint->erase();
  }
  for (Operation *op : maps) {
    module.getContext()->loadDialect<SLDialect>();
    if (failed(ShardMapInliner(op).run(module)))
      return failure();
  }
  return success();
}
