//===- Linear.cpp - Linear layers, and those of experts -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Linear.h"
#include "scaleloom/Dialect/SL/Utils/Activations.h"
#include "support/Error.h"
#include "weights/Layers.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::models;
using scaleloom::Weight;

LinearList Linear::split(ArrayRef<int64_t> widths) const {
  const int64_t period = llvm::sum_of(widths);
  LinearList parts;
  int64_t start = 0;
  for (int64_t width : widths) {
    parts.emplace_back(*this).slices.push_back({start, start + width, period});
    start += width;
  }
  return parts;
}

std::string Linear::getView() const {
  std::string view = weight;
  for (const scaleloom::RowSlice &slice : slices)
    view += slice.toString();
  return view;
}

int64_t Linear::getRows() const {
  int64_t rows = storedRows;
  for (auto [start, stop, period] : slices)
    rows = rows / period * (stop - start);
  return rows;
}

/// Stacked experts are parameters of their own, with no ".weight".
Linear models::findLinear(Model &model, Name name, int64_t rows, bool hasBias) {
  const bool isBare = !model.has(name) && model.has(name, "");
  const std::string weight = model.locate(name, isBare ? "" : ".weight");
  const std::string bias =
      isBare ? weight + "_bias" : weight.substr(0, weight.rfind('.')) + ".bias";
  // AutoGPTQ saves a bias, of zeros, for a layer that has none.
  if (const Weight *stored = model.checkpoint.find(weight);
      model.settings.isGguf() || (stored && stored->convention == "gptq"))
    hasBias = model.checkpoint.find(bias);
  return {weight, hasBias ? bias : "", rows};
}

static Value readIndex(IndexBuilder &at, Value tensor, ValueRange position) {
  return at.make<arith::IndexCastOp>(at.builder.getIndexType(),
                                     at.extract(tensor, position));
}

void Routing::scaleBy(Model &model, Value factors) {
  weights = model.generate(
      getShape(ids.getType()), [&](IndexBuilder &at, ValueRange position) {
        Value factor = at.extract(factors, readIndex(at, ids, position));
        return at.make<arith::MulFOp>(at.extract(weights, position), factor);
      });
}

static SmallVector<int64_t> prependExperts(const Routing &routing,
                                           ArrayRef<int64_t> shape) {
  SmallVector<int64_t> result(routing.ids ? 1 : 0, routing.experts);
  llvm::append_range(result, shape);
  return result;
}

static Value getMatrix(Model &model, const Linear &layer, int64_t columns,
                       const Routing &routing) {
  // GGUF drops the first axis of a single row.
  if (layer.storedRows == 1 && !routing.ids)
    return model.getFloats(layer.weight, {1, columns});
  // An error should name the stored tensor, and not a slice of it.
  Value whole = model.getParameter(
      layer.weight, prependExperts(routing, {layer.storedRows, columns}));
  if (layer.slices.empty())
    return whole;
  whole.getDefiningOp()->erase();
  return model.getParameter(
      layer.getView(), prependExperts(routing, {layer.getRows(), columns}));
}

static Value getBias(Model &model, const Linear &layer,
                     const Routing &routing) {
  if (layer.bias.empty())
    return {};
  Value bias =
      model.getFloats(layer.bias, prependExperts(routing, layer.storedRows));
  if (layer.slices.empty())
    return bias;
  return model.generate(
      prependExperts(routing, layer.getRows()),
      [&](IndexBuilder &at, ValueRange position) {
        SmallVector<Value> index(position);
        Value &row = index.back();
        for (auto [start, stop, period] : llvm::reverse(layer.slices)) {
          Value first = at.multiply(at.divide(row, stop - start), period);
          row = at.add(at.add(first, at.remainder(row, stop - start)), start);
        }
        return at.extract(bias, index);
      });
}

/// With an activation order, a weight's columns are sorted by their group, so
/// the input's must be too. Each expert has an order of its own.
static Value sortColumns(Model &model, Value input, const Weight &weight,
                         const Routing &routing) {
  if (weight.inputOrder.empty())
    return input;
  ArrayRef<int64_t> stored = getShape(input.getType());
  const std::string name = weight.getInputOrderName();
  const bool isShared = model.checkpoint.get(name).get().getShape().size() == 1;
  Value order = model.getParameter(
      name, prependExperts(isShared ? Routing() : routing, stored.back()));
  SmallVector<int64_t> shape(isShared ? stored.drop_back()
                                      : getShape(routing.ids.getType()));
  shape.push_back(stored.back());
  return model.generate(shape, [&](IndexBuilder &at, ValueRange position) {
    SmallVector<Value> entry = {position.back()};
    if (!isShared)
      entry.insert(entry.begin(),
                   readIndex(at, routing.ids, position.drop_back()));
    SmallVector<Value> index(position.take_front(stored.size() - 1));
    index.push_back(readIndex(at, order, entry));
    return at.extract(input, index);
  });
}

/// Quantizes a layer's input. Siblings get equal ops, which CSE then merges.
static Value narrowInput(Model &model, Value input, const Weight &weight,
                         ArrayRef<Linear> siblings) {
  if (!weight.get().getFormat().isQuantized())
    return input;
  StringRef mode =
      model.options.activations.empty()
          ? StringRef(getImpliedActivations(model.checkpoint, weight))
          : StringRef(model.options.activations);
  // With the largest of their calibrated scales, no sibling's input saturates.
  Value global;
  llvm::StringSet<> seen;
  for (const Linear &sibling : siblings)
    if (const Weight &other = model.checkpoint.get(sibling.weight);
        mode == "nvfp4" && other.inputScale &&
        seen.insert(sibling.weight).second) {
      Value scale = model.getParameter(other.getInputScaleName(), {});
      global = !global ? scale
                       : createElementwise(
                             model.builder, model.location, {global, scale}, {},
                             model.builder.getF32Type(),
                             [](OpBuilder &inner, Location at, ValueRange x) {
                               return arith::MaximumFOp::create(inner, at, x[0],
                                                                x[1]);
                             });
    }
  llvm::Expected<Value> narrowed =
      narrowActivations(model.builder, model.location, input, mode, global,
                        model.options.scalesSuperBlocks &&
                            weight.get().getFormat().hasSuperBlocks());
  if (!narrowed)
    scaleloom::fail("'", weight.name, "': ", toString(narrowed.takeError()));
  return *narrowed;
}

SmallVector<Value> models::project(Model &model, Value input,
                                   ArrayRef<Linear> siblings,
                                   const Routing &routing) {
  Type f32 = model.builder.getF32Type();
  SmallVector<Value> results;
  for (const Linear &layer : siblings) {
    Value matrix =
        getMatrix(model, layer, getShape(input.getType()).back(), routing);
    const Location location = model.location;
    const Weight &weight = model.checkpoint.get(layer.weight);
    Value lhs = narrowInput(model, sortColumns(model, input, weight, routing),
                            weight, siblings);
    Value bias = getBias(model, layer, routing);
    model.location = location;
    if (routing.ids) {
      results.push_back(RaggedDotOp::create(model.builder, location, lhs,
                                            matrix, routing.ids,
                                            /*byId=*/true, f32, bias));
      continue;
    }
    Value sums = DotOp::create(model.builder, location,
                               model.getFloatsType({kTokens, layer.getRows()}),
                               lhs, matrix, f32);
    results.push_back(bias ? model.add(sums, bias) : sums);
  }
  return results;
}

Value models::project(Model &model, Value input, Name name, int64_t rows,
                      bool hasBias) {
  return project(model, input, findLinear(model, name, rows, hasBias))[0];
}
