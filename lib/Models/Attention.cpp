//===- Attention.cpp - The attention block of a decoder -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Attention.h"
#include "scaleloom/Dialect/NN/IR/NNOps.h"
#include "support/Error.h"
#include "weights/Load.h"

#include <cmath>

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::models;

static constexpr int64_t kMaxHeadSize = 4096;
static constexpr Name kFusedQkv = {"self_attn.qkv_proj", "attn_qkv"};

Attention Attention::read(Model &model, RopeSource source) {
  Settings &settings = model.settings;
  const int64_t heads = settings.getCount(kHeads);
  const int64_t size = settings.getCount(kHeadSize, model.hiddenSize / heads);
  settings.expect({nullptr, "attention.value_length"}, size);
  return get(model, heads, settings.getCount(kKeyHeads, heads), size, source);
}

Attention Attention::get(Model &model, int64_t heads, int64_t keyHeads,
                         int64_t headSize, RopeSource source) {
  if (headSize % 2 != 0 || headSize > kMaxHeadSize || heads % keyHeads != 0)
    scaleloom::fail("'", model.checkpoint.path, "': its ", heads,
                    " heads of size ", headSize,
                    " must have an even size up to ", kMaxHeadSize,
                    ", and divide among its ", keyHeads, " key heads");
  return {heads, keyHeads, headSize, readRope(model, headSize, source),
          1 / std::sqrt(double(headSize))};
}

LinearList Attention::findProjections(Model &model, int64_t queryRows) const {
  const SmallVector<int64_t> widths = {queryRows ? queryRows : heads * headSize,
                                       keyHeads * headSize,
                                       keyHeads * headSize};
  if (model.has(kFusedQkv))
    return findLinear(model, kFusedQkv, llvm::sum_of(widths), hasQkvBias)
        .split(widths);
  return {findLinear(model, kQuery, widths[0], hasQkvBias),
          findLinear(model, kKey, widths[1], hasQkvBias),
          findLinear(model, kValue, widths[2], hasQkvBias)};
}

Value Attention::splitHeads(Model &model, Value rows) const {
  return model.reshape(
      rows, {kTokens, getShape(rows.getType())[1] / headSize, headSize});
}

Value Attention::makeQueries(Model &model, Value rows) const {
  Value queries = splitHeads(model, rows);
  return rope.apply(
      model, normalizesHeads ? model.normalize(queries, kQueryNorm) : queries);
}

Value Attention::makeKeys(Model &model, Value rows) const {
  Value keys = splitHeads(model, rows);
  return rope.apply(model,
                    normalizesHeads ? model.normalize(keys, kKeyNorm) : keys);
}

/// The checkpoint's calibrated scale for an FP8 KV cache, or null. If there is
/// one for each head, this is the largest.
static FloatAttr readCacheScale(Model &model, Name name) {
  // Latent attention caches other tensors than those that were calibrated.
  if (!model.has(name, "") || !(model.has(kKey) || model.has(kFusedQkv)))
    return nullptr;
  const scaleloom::Weight &weight =
      model.checkpoint.get(model.locate(name, ""));
  scaleloom::RowReader reader(weight.get());
  float largest = 0;
  for (int64_t row = 0; row < weight.get().getMatrixShape().getTotalRows();
       ++row)
    for (double scale : reader.readValues(row))
      largest = std::max(largest, float(scale));
  // Some writers leave 0 or -1 where they have not calibrated.
  return std::isnormal(largest) ? model.builder.getF32FloatAttr(largest)
                                : nullptr;
}

Value Attention::attend(Model &model, Value queries, Value keys,
                        Value values) const {
  Value sinks;
  if (hasSinks)
    sinks = model.getFloats(
        model.locate({"self_attn.sinks", "attn_sinks.weight"}, ""), heads);
  model.nameOps(model.prefix + "attention");
  // RoPE's magnitude scales the rotated elements of both q and k. If those are
  // the whole head, its square folds into the attention's scale.
  const double square = rope.magnitude * rope.magnitude;
  const bool isUniform = rope.size == headSize || square == 1;
  if (!isUniform) {
    std::vector<float> factors(rope.size, float(square));
    factors.resize(headSize, 1);
    queries = model.map([](Scalar x, Scalar factor) { return x * factor; },
                        queries, model.getConstant(factors));
  }
  Value attended = nn::AttentionOp::create(
      model.builder, model.location, queries.getType(), queries, keys, values,
      sinks, APFloat(float(isUniform ? scale * square : scale)),
      readCacheScale(
          model,
          {"self_attn.k_scale|self_attn.k_proj.k_scale|self_attn.kv_scale"}),
      readCacheScale(
          model,
          {"self_attn.v_scale|self_attn.v_proj.v_scale|self_attn.kv_scale"}),
      window ? model.builder.getI64IntegerAttr(window) : IntegerAttr());
  return model.reshape(attended, {kTokens, heads * headSize});
}

Value Attention::projectOutput(Model &model, Value attended) const {
  return project(model, attended, kAttentionOutput, model.hiddenSize,
                 hasOutputBias);
}

Value Attention::apply(Model &model, Value input) const {
  SmallVector<Value> qkv = project(model, input, findProjections(model));
  Value values = splitHeads(model, qkv[2]);
  Value queries = makeQueries(model, qkv[0]);
  Value keys = makeKeys(model, qkv[1]);
  return projectOutput(model, attend(model, queries, keys, values));
}

std::optional<bool> models::hasLayerType(Model &model, StringRef type) {
  const Name key = {"layer_types", type == "sliding_attention"
                                       ? "attention.sliding_window_pattern"
                                       : "attention.recurrent_layers"};
  const Json types = model.settings.get(key);
  if (types.is_null() || (model.settings.isGguf() && types.is_number()))
    return std::nullopt;
  // GGUF's list may go on to the layers of a multi-token head.
  if (!types.is_array() || std::ssize(types) < model.layers ||
      (std::ssize(types) > model.layers && !model.settings.isGguf()))
    model.settings.refuse(key, "it needs one entry for each layer");
  const Json &entry = types[model.settings.layer];
  if (entry == type.str() || entry == true || entry == 1)
    return true;
  if (entry != "full_attention" && entry != false && entry != 0)
    model.settings.refuse(key);
  return false;
}

bool models::isSlidingLayer(Model &model, int64_t period) {
  if (std::optional<bool> slides = hasLayerType(model, "sliding_attention"))
    return *slides;
  period = model.settings.getCount(
      {nullptr, "attention.sliding_window_pattern"}, period, 0);
  return period == 0 || (model.settings.layer + 1) % period != 0;
}
