//===- StandIn.cpp - Reading StableHLO text -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/StableHLO/StandIn.h"
#include "OpReader.h"

#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/OpImplementation.h"

using namespace mlir;

/// An op with a syntax of its own fails somewhere in the middle. That is
/// reported as one error, which names the op first.
static ParseResult parseOp(OpAsmParser &parser, OperationState &state,
                           sl::OpNameTest isSupported) {
  std::string detail;
  {
    ScopedDiagnosticHandler capture(
        parser.getContext(), [&](Diagnostic &error) {
          detail = detail.empty() ? error.str() : detail;
        });
    if (succeeded(sl::readStandInOp(parser, state)))
      return success();
  }
  if (isSupported && !isSupported(state.name.stripDialect()))
    return emitError(state.location)
           << "'" << state.name << "' op is not supported";
  StringRef reason = detail;
  reason.consume_front(
      ("custom op '" + state.name.getStringRef() + "' ").str());
  return emitError(state.location)
         << "'" << state.name << "' is not supported in this form: " << reason;
}

namespace {
struct StandInDialect : Dialect {
  StandInDialect(StringRef name, MLIRContext *context, TypeID id,
                 sl::OpNameTest isSupported)
      : Dialect(name, context, id), isSupported(isSupported) {
    allowUnknownOperations();
    allowUnknownTypes();
  }

  std::optional<ParseOpHook> getParseOperationHook(StringRef) const override {
    return ParseOpHook(*this);
  }
  /// The hook is only a reference, so the dialect is its own callable.
  ParseResult operator()(OpAsmParser &parser, OperationState &state) const {
    return parseOp(parser, state, isSupported);
  }
  Attribute parseAttribute(DialectAsmParser &parser, Type) const override {
    return OpaqueAttr::get(StringAttr::get(getContext(), getNamespace()),
                           parser.getFullSymbolSpec(),
                           NoneType::get(getContext()));
  }

  sl::OpNameTest isSupported;
};

struct StableHLODialect : StandInDialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StableHLODialect)
  StableHLODialect(MLIRContext *context, sl::OpNameTest isSupported)
      : StandInDialect(getDialectNamespace(), context, resolveTypeID(),
                       isSupported) {}
  static StringLiteral getDialectNamespace() { return "stablehlo"; }
};

struct CHLODialect : StandInDialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(CHLODialect)
  CHLODialect(MLIRContext *context, sl::OpNameTest isSupported)
      : StandInDialect(getDialectNamespace(), context, resolveTypeID(),
                       isSupported) {}
  static StringLiteral getDialectNamespace() { return "chlo"; }
};

struct ShardyDialect : StandInDialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ShardyDialect)
  ShardyDialect(MLIRContext *context, sl::OpNameTest isSupported)
      : StandInDialect(getDialectNamespace(), context, resolveTypeID(),
                       isSupported) {}
  static StringLiteral getDialectNamespace() { return "sdy"; }
};
} // namespace

template <typename StandIn>
static void registerStandIn(DialectRegistry &registry,
                            sl::OpNameTest isSupported) {
  const StringRef name = StandIn::getDialectNamespace();
  if (registry.getDialectAllocator(name))
    return;
  registry.insert(TypeID::get<StandIn>(), name, [=](MLIRContext *context) {
    return context->getOrLoadDialect(name, TypeID::get<StandIn>(), [&] {
      return std::make_unique<StandIn>(context, isSupported);
    });
  });
}

void sl::registerStableHLOStandIns(DialectRegistry &registry,
                                   OpNameTest isSupported) {
  registerStandIn<StableHLODialect>(registry, isSupported);
  registerStandIn<CHLODialect>(registry, isSupported);
  registerStandIn<ShardyDialect>(registry, isSupported);
}

void sl::registerStableHLOStandIns(DialectRegistry &registry) {
  registerStableHLOStandIns(registry, nullptr);
}
