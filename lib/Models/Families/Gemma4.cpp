//===- Gemma4.cpp - Gemma 4, dense and MoE --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Gemma.h"

#include <cmath>

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::models;

static constexpr Name kSharedLayers = {"num_kv_shared_layers",
                                       "attention.shared_kv_layers"};

static Attention readGemma4Attention(Model &model, bool isSliding) {
  Settings &settings = model.settings;
  const Name sizeKey = isSliding
                           ? Name{"head_dim", "attention.key_length_swa"}
                           : Name{"global_head_dim", "attention.key_length"};
  int64_t size = settings.getCount(sizeKey),
          keyHeads = settings.getCount(kKeyHeads);
  settings.expect({nullptr, isSliding ? "attention.value_length_swa"
                                      : "attention.value_length"},
                  size);
  if (!isSliding && settings.getFlag({"attention_k_eq_v"}))
    keyHeads = settings.getCount({"num_global_key_value_heads"}, keyHeads);
  // Newer configs list what differs in each layer, in place of the global keys.
  const Json overrides = settings.get({"per_layer_config"});
  if (!overrides.is_null()) {
    size = settings.getCount({"head_dim"});
    keyHeads = settings.getCount(kKeyHeads);
  }
  for (const auto &[layer, members] : overrides.items())
    if (int64_t index = 0;
        !StringRef(layer).getAsInteger(10, index) && index == settings.layer) {
      const std::string path = "per_layer_config." + layer;
      size = settings.getCount({(path + ".head_dim").c_str()}, size);
      keyHeads = settings.getCount({(path + ".num_key_value_heads").c_str()},
                                   keyHeads);
      settings.refuseUnread(path);
    }

  Attention attention =
      Attention::get(model, settings.getCount(kHeads), keyHeads, size,
                     {isSliding ? RopeSource::Sliding : RopeSource::Full});
  attention.window = isSliding ? settings.getCount(kWindow) : 0;
  attention.scale = 1;
  attention.normalizesHeads = true;
  attention.hasQkvBias = attention.hasOutputBias =
      settings.getFlag({"attention_bias"});
  return attention;
}

namespace {
/// The last layers have no keys and values of their own. They reuse those of
/// the latest layer of the same type, sliding or full.
struct SharedHeads {
  Value keys, values;
};
} // namespace

static Value applyGemma4Attention(Model &model, Value input, bool isSliding,
                                  bool isShared, SharedHeads &latest) {
  Settings &settings = model.settings;
  const Attention attention = readGemma4Attention(model, isSliding);
  LinearList layers = attention.findProjections(model);
  if (isShared) {
    if (!latest.keys)
      settings.refuse(kSharedLayers, "no earlier layer has the same type");
    for (Name unused : {kKey, kValue, kKeyNorm})
      model.skip(model.locate(unused));
    layers.truncate(1);
  } else if (settings.isGguf()
                 ? !model.checkpoint.find(layers[2].weight)
                 : !isSliding && settings.getFlag({"attention_k_eq_v"})) {
    layers.truncate(2);
  }
  SmallVector<Value> rows = project(model, input, layers);
  Value queries = attention.makeQueries(model, rows[0]);
  if (!isShared)
    latest = {attention.makeKeys(model, rows[1]),
              model.normalize(attention.splitHeads(model, rows.back()))};
  return attention.projectOutput(
      model, attention.attend(model, queries, latest.keys, latest.values));
}

static constexpr MlpNames kGemma4ExpertNames = {
    {"experts.*.gate_proj|moe.experts.*.gate_proj", "ffn_gate_exps"},
    {"experts.*.up_proj|moe.experts.*.up_proj", "ffn_up_exps"},
    {"experts.gate_up_proj", "ffn_gate_up_exps"},
    {"experts.down_proj|experts.*.down_proj|moe.experts.*.down_proj",
     "ffn_down_exps"}};

/// The experts work beside the MLP. GGUF has their factors as a global scale.
static Value applyGemma4Experts(Model &model, Value x) {
  Settings &settings = model.settings;
  Router router = {settings.getCount(kExperts),
                   settings.getCount({"top_k_experts", "expert_used_count"}),
                   {"router.proj", "ffn_gate_inp"}};
  Value weight =
      model.getFloats(model.locate({"router.scale", "ffn_gate_inp.scale"}, ""),
                      model.hiddenSize);
  Routing routing = router.apply(
      model,
      model.normalize(x, model.scale(weight, 1 / std::sqrt(model.hiddenSize))));
  if (const Name name = {"router.per_expert_scale", "ffn_down_exps.scale"};
      !settings.isGguf() || model.has(name, ""))
    routing.scaleBy(model,
                    model.getFloats(model.locate(name, ""), router.experts));
  Value input =
      model.normalize(x, Name{"pre_feedforward_layernorm_2", "pre_ffw_norm_2"});
  Value y = Mlp::find(model, kGemma4ExpertNames, settings.getCount(kExpertSize),
                      gemma::activate)
                .addMixture(model, Value(), input, routing);
  return model.normalize(
      y, Name{"post_feedforward_layernorm_2", "post_ffw_norm_2"});
}

/// The small models give each layer an embedding of its own, `[tokens, layers,
/// size]`: a table's, mixed with a projection of the main one.
static Value embedPerLayer(Model &model, Value embedding, int64_t size) {
  const SmallVector<int64_t> shape = {kTokens, model.layers, size};
  const std::string table =
      model.locate({"embed_tokens_per_layer", "per_layer_token_embd"});
  const int64_t vocabulary = model.settings.getCount(
      {"vocab_size_per_layer_input"},
      model.checkpoint.get(table).get().getMatrixShape().rows);
  Value own = model.reshape(
      lookUpTokens(model, table, vocabulary, model.layers * size), shape);
  Value projected = model.scale(
      project(model, embedding,
              {"per_layer_model_projection", "per_layer_model_proj"},
              model.layers * size),
      1 / std::sqrt(model.hiddenSize));
  projected =
      model.normalize(model.reshape(projected, shape),
                      Name{"per_layer_projection_norm", "per_layer_proj_norm"});
  return model.scale(model.add(projected, own, std::sqrt(size)),
                     std::sqrt(0.5));
}

static Value addPerLayerInput(Model &model, Value x, Value embeddings) {
  const int64_t size = getShape(embeddings.getType()).back();
  Value own =
      model.generate({kTokens, size}, [&](IndexBuilder &at, ValueRange index) {
        return at.extract(embeddings,
                          {index[0], at.get(model.settings.layer), index[1]});
      });
  Value gate = project(model, x, {"per_layer_input_gate", "inp_gate"}, size);
  Value y = project(model, model.map(gemma::activate, gate, own),
                    {"per_layer_projection", "proj"}, model.hiddenSize);
  return model.add(
      x, model.normalize(y, Name{"post_per_layer_input_norm", "post_norm"}));
}

static Value addGemma4Mlp(Model &model, Value x, bool isShared) {
  Settings &settings = model.settings;
  const bool isWide = isShared && settings.getFlag({"use_double_wide_mlp"});
  Value y =
      Mlp::find(model, kMlpNames,
                settings.getCount(kMlpSize) * (isWide ? 2 : 1), gemma::activate)
          .apply(model, model.normalize(x, gemma::kBeforeMlp));
  settings.ignore({"num_experts"});
  if (settings.getFlag({"enable_moe_block"},
                       model.has({nullptr, "ffn_gate_inp"}))) {
    y = model.normalize(
        y, Name{"post_feedforward_layernorm_1", "post_ffw_norm_1"});
    y = model.add(y, applyGemma4Experts(model, x));
  }
  return model.add(x, model.normalize(y, gemma::kAfterMlp));
}

static void buildGemma4(Model &model) {
  Settings &settings = model.settings;
  gemma::setCommonDefaults(settings);
  settings.setDefaults({{"vocab_size", 262144},
                        {"num_hidden_layers", 30},
                        {"global_head_dim", 512},
                        {"hidden_size_per_layer_input", 256},
                        {"sliding_window", 512}});
  if (settings.peek({"rope_parameters"}).empty())
    settings.setDefaults(
        {{"rope_parameters.full_attention.rope_type", "proportional"},
         {"rope_parameters.full_attention.partial_rotary_factor", 0.25}});
  // With "vision", only an image's tokens look ahead, so text is still causal.
  if (settings.get({"use_bidirectional_attention"}, false) != "vision")
    settings.expect({"use_bidirectional_attention"}, false);
  model.start();
  const int64_t ownLayers =
      model.layers - settings.getCount(kSharedLayers, 0, 0, model.layers);
  const int64_t inputSize = settings.getCountOrNone(
      {"hidden_size_per_layer_input", "embedding_length_per_layer_input"});

  Value hidden = model.scale(embed(model), std::sqrt(model.hiddenSize));
  Value perLayer =
      inputSize ? embedPerLayer(model, hidden, inputSize) : Value();
  std::array<SharedHeads, 2> latest;
  hidden = applyLayers(model, hidden, [&](Value x) {
    const bool isShared = settings.layer >= ownLayers;
    // transformers makes the last layer a full one, whatever the config says.
    const bool isSliding =
        isSlidingLayer(model, 6) && settings.layer + 1 < model.layers;
    Value y = applyGemma4Attention(model, model.normalize(x, kAttentionNorm),
                                   isSliding, isShared, latest[isSliding]);
    x = model.add(x, model.normalize(y, gemma::kAfterAttention));
    x = addGemma4Mlp(model, x, isShared);
    if (perLayer)
      x = addPerLayerInput(model, x, perLayer);
    const Name factor = {"layer_scalar", "layer_output_scale.weight"};
    if (settings.isGguf() && !model.has(factor, ""))
      return x;
    return model.map([](Scalar x, Scalar by) { return x * by; }, x,
                     model.getFloats(model.locate(factor, ""), {}));
  });
  model.finish(gemma::computeCappedLogits(model, hidden));
}

const Family models::kGemma4 = {{"gemma4|gemma4_text", "gemma4"}, buildGemma4};
