//===- Dialects.cpp - Our dialects, for C ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom-c/Dialects.h"
#include "scaleloom/Dialect/NN/IR/NNOps.h"
#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Pipelines/Pipelines.h"

#include "mlir/CAPI/Registration.h"

using namespace mlir;
using namespace mlir::sl;

// NOLINTBEGIN(readability-identifier-naming)
MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(SL, sl, SLDialect)
MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(NN, nn, nn::NNDialect)
// NOLINTEND(readability-identifier-naming)

void mlirSLRegisterDialects(MlirDialectRegistry registry) {
  registerDialects(*unwrap(registry));
}

template <typename Attr, typename T>
static MlirAttribute wrapOrReport(MLIRContext *context,
                                  const std::optional<T> &value,
                                  const std::string &error) {
  if (!value)
    emitError(UnknownLoc::get(context), error);
  return wrap(value ? Attr::get(context, *value) : Attribute());
}

MlirAttribute mlirSLFormatAttrGet(MlirContext context, MlirStringRef text) {
  unwrap(context)->getOrLoadDialect<SLDialect>();
  std::string error;
  return wrapOrReport<FormatAttr>(unwrap(context),
                                  Format::parse(unwrap(text), error), error);
}

bool mlirAttributeIsASLFormat(MlirAttribute attribute) {
  return isa<FormatAttr>(unwrap(attribute));
}

MlirAttribute mlirSLLayoutAttrGet(MlirContext context, MlirStringRef text) {
  std::string error;
  return wrapOrReport<LayoutAttr>(
      unwrap(context),
      unwrap(context)->getOrLoadDialect<SLDialect>()->parseLayout(unwrap(text),
                                                                  error),
      error);
}

bool mlirAttributeIsASLLayout(MlirAttribute attribute) {
  return isa<LayoutAttr>(unwrap(attribute));
}

MlirLogicalResult mlirSLLayoutAttrAddName(MlirAttribute layout,
                                          MlirStringRef name) {
  auto typed = cast<LayoutAttr>(unwrap(layout));
  return wrap(cast<SLDialect>(typed.getDialect())
                  .addLayoutName(unwrap(name), typed.getValue()));
}

MlirType mlirSLScaledTypeGet(MlirLocation location, intptr_t rank,
                             const int64_t *shape, MlirAttribute format,
                             MlirAttribute layout) {
  auto error = [&] { return emitError(unwrap(location)); };
  if (!isa_and_nonnull<FormatAttr>(unwrap(format)) ||
      (layout.ptr && !mlirAttributeIsASLLayout(layout))) {
    error() << "a scaled type takes an #sl.format, and an #sl.layout or null";
    return {};
  }
  return wrap(Type(ScaledType::getChecked(
      error, unwrap(location).getContext(), ArrayRef(shape, rank),
      cast<FormatAttr>(unwrap(format)),
      cast_or_null<LayoutAttr>(unwrap(layout)), /*packed=*/false,
      /*zeroPadded=*/false)));
}

bool mlirTypeIsASLScaled(MlirType type) {
  return isa<ScaledType>(unwrap(type));
}

static ScaledType unwrapScaled(MlirType type) {
  return cast<ScaledType>(unwrap(type));
}

intptr_t mlirSLScaledTypeGetRank(MlirType type) {
  return std::ssize(unwrapScaled(type).getShape());
}

int64_t mlirSLScaledTypeGetDimSize(MlirType type, intptr_t dim) {
  return unwrapScaled(type).getShape()[dim];
}

MlirAttribute mlirSLScaledTypeGetFormat(MlirType type) {
  return wrap(Attribute(unwrapScaled(type).getFormatAttr()));
}

MlirAttribute mlirSLScaledTypeGetLayout(MlirType type) {
  return wrap(Attribute(unwrapScaled(type).getLayoutAttr()));
}

intptr_t mlirSLScaledTypeGetNumParts(MlirType type) {
  return std::ssize(unwrapScaled(type).getPartTypes());
}

MlirType mlirSLScaledTypeGetPart(MlirType type, intptr_t index) {
  return wrap(Type(unwrapScaled(type).getPartTypes()[index]));
}
