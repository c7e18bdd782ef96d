//===- SLDialect.cpp - The sl dialect -------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Layout/Extent.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Transforms/InliningUtils.h"

using namespace mlir;
using namespace mlir::sl;

#include "scaleloom/Dialect/SL/IR/SLDialect.cpp.inc"

namespace {
/// Prints a well-known format as `#nvfp4` and the like.
struct AliasNames : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream &os) const override {
    auto format = dyn_cast<FormatAttr>(attribute);
    if (!format)
      return AliasResult::NoAlias;
    for (const scaleloom::NamedFormat &named : scaleloom::getNamedFormats()) {
      if (named.format != format.getValue())
        continue;
      os << named.name;
      return AliasResult::FinalAlias;
    }
    return AliasResult::NoAlias;
  }
};

/// Lets `--inline` bring a chain and its dot into one function.
struct Inliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *op, Region *, bool,
                       IRMapping &) const override {
    return !isa<AtLoadOp>(op);
  }
};
} // namespace

void SLDialect::initialize() {
  registerAttributes();
  registerTypes();
  addOperations<
#define GET_OP_LIST
#include "scaleloom/Dialect/SL/IR/SLOps.cpp.inc"
      >();
  addInterfaces<AliasNames, Inliner>();
}

static LogicalResult verifyPin(Operation *op, NamedAttribute pin) {
  auto isSize = [](Attribute size) {
    auto integer = dyn_cast<IntegerAttr>(size);
    return integer && integer.getValue().sgt(0) &&
           integer.getValue().sle(kMaxExtent);
  };
  auto name = dyn_cast<StringAttr>(pin.getValue());
  auto tile = dyn_cast<ArrayAttr>(pin.getValue());
  const bool isValid =
      pin.getName() == SLDialect::kKernelAttr
          ? name && !name.empty()
          : tile && tile.size() == 2 && llvm::all_of(tile, isSize);
  if (!isValid || op->getNumResults() == 0)
    return op->emitError("a dot is pinned by sl.kernel = \"NAME\", and by "
                         "sl.tile = [ROWS, COLUMNS]");
  return success();
}

/// `Formula` is an Extent or an ExtentCondition.
template <typename Formula>
static LogicalResult verifyFormulas(Operation *op, NamedAttribute attribute,
                                    StringRef example) {
  auto list = dyn_cast<ArrayAttr>(attribute.getValue());
  if (list && llvm::all_of(list, [](Attribute item) {
        auto text = dyn_cast<StringAttr>(item);
        return text && Formula::parse(text.getValue());
      }))
    return success();
  return op->emitError()
         << attribute.getName()
         << " must be a list of formulas of up to 512 characters, as in "
         << example;
}

static LogicalResult verifyExtentList(Operation *op, NamedAttribute attribute) {
  return verifyFormulas<scaleloom::Extent>(op, attribute,
                                           R"(["b", "2*t + 1"])");
}

static bool isValidBound(Attribute attribute) {
  auto bound = dyn_cast<IntegerAttr>(attribute);
  return bound && bound.getValue().sge(1) &&
         bound.getValue().sle(kMaxDynamicExtent);
}

bool SLDialect::hasPin(Operation *op) {
  return llvm::any_of(kPins, [&](StringRef pin) { return op->hasAttr(pin); });
}

LogicalResult SLDialect::verifyOperationAttribute(Operation *op,
                                                  NamedAttribute attribute) {
  if (attribute.getName() == kKernelAttr || attribute.getName() == kTileAttr)
    return verifyPin(op, attribute);
  if (attribute.getName() == kSplitsAttr) {
    auto count = dyn_cast<IntegerAttr>(attribute.getValue());
    if (count && count.getType().isSignlessInteger(64) && count.getInt() > 0)
      return success();
    return op->emitError("'") << kSplitsAttr << "' must be a positive i64";
  }
  if (attribute.getName() == kRanksAttr) {
    auto count = dyn_cast<IntegerAttr>(attribute.getValue());
    if (isa<ModuleOp>(op) && count && count.getType().isSignlessInteger(64) &&
        count.getInt() > 0 && count.getInt() <= kMaxRanks)
      return success();
    return op->emitError("'")
           << kRanksAttr << "' is a module's, and an i64 from 1 to "
           << kMaxRanks;
  }
  if (attribute.getName() == kTunedAttr) {
    auto entries = dyn_cast<ArrayAttr>(attribute.getValue());
    if (entries && llvm::all_of(entries, llvm::IsaPred<DictionaryAttr>))
      return success();
    return op->emitError("'")
           << kTunedAttr << "' must be a list of dictionaries";
  }
  if (attribute.getName() == kWeightsAttr) {
    auto fields = dyn_cast<DictionaryAttr>(attribute.getValue());
    auto isText = [](NamedAttribute field) {
      return isa<StringAttr>(field.getValue());
    };
    if (!fields || !fields.get("path") ||
        !llvm::all_of(fields, [&](NamedAttribute field) {
          if (auto settings = dyn_cast<DictionaryAttr>(field.getValue()))
            return field.getName() == "config" &&
                   llvm::all_of(settings, isText);
          return isText(field) &&
                 llvm::is_contained(
                     {"path", "scale_layout", "nibble_order", "rank"},
                     field.getName().getValue());
        }))
      return op->emitError(
          "write sl.weights = {path = \"...\"}, perhaps with the strings "
          "'scale_layout', 'nibble_order' and 'rank', and a dictionary of "
          "strings, 'config'");
    return success();
  }
  if (attribute.getName() == kExtentsAttr)
    return verifyExtentList(op, attribute);
  if (attribute.getName() == kConditionsAttr)
    return verifyFormulas<scaleloom::ExtentCondition>(op, attribute,
                                                      R"(["t >= 4"])");
  if (attribute.getName() == kBoundsAttr) {
    auto bounds = dyn_cast<DictionaryAttr>(attribute.getValue());
    if (bounds && llvm::all_of(bounds, [](NamedAttribute bound) {
          return isValidBound(bound.getValue());
        }))
      return success();
    return op->emitError("'")
           << kBoundsAttr << "' must give names an integer from 1 to "
           << kMaxDynamicExtent << ", as in {b = 8, t = 512}";
  }
  if (attribute.getName() != kMaxMAttr || !isa<FunctionOpInterface>(op))
    return op->emitError() << "unknown attribute " << attribute.getName()
                           << "; a function takes '" << kMaxMAttr << "'";
  if (!isValidBound(attribute.getValue()))
    return op->emitError() << "'" << kMaxMAttr
                           << "' must be an integer from 1 to "
                           << kMaxDynamicExtent;
  return success();
}

static LogicalResult verifyMark(Operation *op, NamedAttribute attribute,
                                bool isArgument, unsigned index) {
  bool isWeight = isArgument && attribute.getName() == SLDialect::kWeightAttr;
  auto function = dyn_cast<FunctionOpInterface>(op);
  if (!function || !isa<UnitAttr>(attribute.getValue()) ||
      (!isWeight && attribute.getName() != SLDialect::kUnsignedAttr))
    return op->emitError()
           << "unknown attribute " << attribute.getName()
           << "; write {sl.weight} on an argument, or {sl.unsigned}, with no "
              "value";
  // A host may have turned the tensor into a buffer, or into LLVM's pointers.
  if (!isa<func::FuncOp>(op))
    return success();
  auto type =
      dyn_cast<ShapedType>((isArgument ? function.getArgumentTypes()
                                       : function.getResultTypes())[index]);
  if (isWeight && type && !type.hasStaticShape())
    return op->emitError() << "argument " << index << " has a dynamic shape, "
                           << "so it cannot be a weight; give it a static one";
  if (!isWeight && !(type && type.getElementType().isSignlessInteger()))
    return op->emitError("'sl.unsigned' is for tensors of signless integers; "
                         "remove it");
  return success();
}

LogicalResult SLDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                  unsigned argIndex,
                                                  NamedAttribute attribute) {
  if (attribute.getName() == kExtentsAttr)
    return verifyExtentList(op, attribute);
  return verifyMark(op, attribute, /*isArgument=*/true, argIndex);
}

LogicalResult SLDialect::verifyRegionResultAttribute(Operation *op, unsigned,
                                                     unsigned resultIndex,
                                                     NamedAttribute attribute) {
  return verifyMark(op, attribute, /*isArgument=*/false, resultIndex);
}

bool sl::isWeightArgument(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument || !argument.getOwner()->isEntryBlock())
    return false;
  auto function =
      dyn_cast<FunctionOpInterface>(argument.getOwner()->getParentOp());
  return function &&
         function.getArgAttr(argument.getArgNumber(), SLDialect::kWeightAttr);
}
