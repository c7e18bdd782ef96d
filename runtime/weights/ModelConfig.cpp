//===- ModelConfig.cpp - A decoder's hyperparameters ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weights/ModelConfig.h"
#include "support/Error.h"
#include "weights/Config.h"

#include <cmath>
#include <numbers>
#include <set>

using namespace scaleloom;

static constexpr WeightNames kTransformersNames = {
    "model.embed_tokens", "model.norm",       "lm_head",
    "model.layers.",      "input_layernorm",  "self_attn.q_proj",
    "self_attn.k_proj",   "self_attn.v_proj", "self_attn.q_norm",
    "self_attn.k_norm",   "self_attn.o_proj", "post_attention_layernorm",
    "mlp.gate_proj",      "mlp.up_proj",      "mlp.down_proj"};
static constexpr WeightNames kGgufNames = {
    "token_embd",  "output_norm", "output",   "blk.",        "attn_norm",
    "attn_q",      "attn_k",      "attn_v",   "attn_q_norm", "attn_k_norm",
    "attn_output", "ffn_norm",    "ffn_gate", "ffn_up",      "ffn_down"};

static constexpr int64_t kMaxLayers = 4096, kMaxHeadSize = 4096;

namespace {
/// The members of an object that start with `prefix`. A null one is absent.
class Settings {
public:
  Settings(const Json &object, std::string prefix, std::string shownPrefix)
      : object(object), prefix(std::move(prefix)),
        shownPrefix(std::move(shownPrefix)) {}

  const Json &get(const std::string &key) {
    seen.insert(prefix + key);
    return lookup(object, prefix + key);
  }

  [[noreturn]] void refuse(const std::string &key,
                           const std::string &advice = "") {
    fail("'", shownPrefix, key, "' is ", dump(get(key)).substr(0, 100),
         ", which is not supported", advice.empty() ? "" : "; ", advice);
  }

  int64_t getCount(const std::string &key,
                   std::optional<int64_t> otherwise = {},
                   int64_t most = kMaxExtent) {
    std::optional<int64_t> count =
        isAbsent(key, otherwise.has_value()) ? otherwise : toInteger(get(key));
    if (!count || *count < 1 || *count > most)
      refuse(key,
             "it must be a whole number from 1 to " + std::to_string(most));
    return *count;
  }

  double getNumber(const std::string &key,
                   std::optional<double> otherwise = {}) {
    if (isAbsent(key, otherwise.has_value()))
      return otherwise.value_or(0);
    if (!get(key).is_number() || get(key) <= 0 ||
        !std::isnormal(get(key).get<float>()))
      refuse(key, "it must be a positive number");
    return get(key);
  }

  bool getFlag(const std::string &key) {
    if (!get(key).is_null() && !get(key).is_boolean())
      refuse(key, "it must be true or false");
    return get(key) == true;
  }

  /// Refuses any value but one that changes nothing.
  void expect(const std::string &key, const Json &neutral) {
    if (!get(key).is_null() && get(key) != neutral)
      refuse(key);
  }

  void refuseUnseen() {
    for (const auto &[key, value] : object.items())
      if (key.starts_with(prefix) && !seen.contains(key) && !value.is_null())
        refuse(key.substr(prefix.size()));
  }

private:
  bool isAbsent(const std::string &key, bool mayBe) {
    if (get(key).is_null() && !mayBe)
      fail("'", shownPrefix, key, "' is missing");
    return get(key).is_null();
  }

  const Json &object;
  std::string prefix, shownPrefix;
  std::set<std::string> seen;
};
} // namespace

static void setFrequencies(ModelConfig &model, double base, double slowdown) {
  if (model.headSize % 2 != 0 || model.heads % model.keyHeads != 0)
    fail("its ", model.heads, " heads of size ", model.headSize,
         " must have an even size, and divide among its ", model.keyHeads,
         " key heads");
  model.ropeBase = base;
  if (slowdown != 1)
    model.ropeScaling = {{"rope_type", "linear"}, {"factor", slowdown}};
  for (int64_t at = 0; at < model.headSize; at += 2)
    model.ropeFrequencies.push_back(
        float(std::pow(base, -double(at) / double(model.headSize)) / slowdown));
}

/// Slows the long waves by `factor`, keeps the short ones, and blends between.
static void scaleAsLlama3(ModelConfig &model, Settings &rope) {
  const double factor = rope.getNumber("factor"),
               low = rope.getNumber("low_freq_factor"),
               high = rope.getNumber("high_freq_factor");
  const double trained = rope.getNumber("original_max_position_embeddings");
  if (high < low)
    rope.refuse("high_freq_factor", "it must not be below 'low_freq_factor'");
  model.ropeScaling = {{"rope_type", "llama3"},
                       {"factor", factor},
                       {"low_freq_factor", low},
                       {"high_freq_factor", high},
                       {"original_max_position_embeddings", trained}};
  for (float &frequency : model.ropeFrequencies) {
    double turns = trained * frequency / (2 * std::numbers::pi);
    double kept = turns >= high  ? 1
                  : turns <= low ? 0
                                 : (turns - low) / (high - low);
    frequency = float(frequency * (kept + (1 - kept) / factor));
  }
}

static void readRope(ModelConfig &model, Settings &config) {
  std::string key =
      config.get("rope_scaling").empty() ? "rope_parameters" : "rope_scaling";
  if (!config.get(key).is_null() && !config.get(key).is_object())
    config.refuse(key);
  Settings rope(config.get(key), "", key + ".");
  const char *typeKey = rope.get("rope_type").is_null() ? "type" : "rope_type";
  const Json type = rope.get(typeKey);
  if (!type.is_null() && type != "default" && type != "linear" &&
      type != "llama3")
    rope.refuse(typeKey, "RoPE may be 'default', 'linear' or 'llama3'");
  rope.get("type");
  rope.expect("partial_rotary_factor", 1);
  setFrequencies(
      model,
      rope.getNumber("rope_theta", config.getNumber("rope_theta", 10000)),
      type == "linear" ? rope.getNumber("factor") : 1);
  if (type == "llama3")
    scaleAsLlama3(model, rope);
  rope.refuseUnseen();
}

static void readWindows(ModelConfig &model, Settings &config,
                        const Json &object, const std::string &family) {
  int64_t window = 0, firstLayer = 0;
  if (family == "llama" ||
      (family != "mistral" && !config.getFlag("use_sliding_window"))) {
    // Llama has no window in transformers, and has this one in other engines.
    if (family == "llama" &&
        config.getCount("sliding_window", model.context) < model.context)
      config.refuse("sliding_window");
  } else if (!object.contains("sliding_window") ||
             !config.get("sliding_window").is_null()) {
    window = config.getCount("sliding_window", 4096);
    firstLayer = family == "mistral" || config.get("max_window_layers") == 0
                     ? 0
                     : config.getCount("max_window_layers", 28);
  }
  const Json &types = config.get("layer_types");
  if (!types.is_null() &&
      (!types.is_array() || std::ssize(types) != model.layers))
    config.refuse("layer_types", "it needs one entry for each layer");
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    bool slides = types.is_null() ? layer >= firstLayer
                                  : types[layer] == "sliding_attention";
    if (!types.is_null() &&
        (slides ? window == 0 : types[layer] != "full_attention"))
      config.refuse("layer_types");
    model.windows.push_back(slides ? window : 0);
  }
}

/// Settings with which related architectures compute something else.
static void refuseForeignSettings(Settings &config) {
  for (const char *key :
       {"attn_logit_softcapping", "final_logit_softcapping", "clip_qkv",
        "attention_multiplier", "query_pre_attn_scalar", "attention_chunk_size",
        "dual_chunk_attention_config", "llama_4_scaling", "no_rope_layers",
        "kv_lora_rank", "scale_depth", "dim_model_base"})
    config.expect(key, nullptr);
  for (const char *key :
       {"partial_rotary_factor", "rotary_pct", "embedding_multiplier",
        "residual_multiplier", "logits_scaling", "logit_scale", "scale_emb"})
    config.expect(key, 1);
  for (const char *key :
       {"num_local_experts", "num_experts", "n_routed_experts"})
    config.expect(key, 0);
  for (const char *key : {"rope_interleaved", "rope_traditional", "alibi",
                          "use_mrope", "use_qk_norm", "use_parallel_residual",
                          "add_cross_attention", "use_bidirectional_attention"})
    config.expect(key, false);
  config.expect("is_causal", true);
  if (config.get("hidden_act") != "swish")
    config.expect("hidden_act", "silu");
}

static ModelConfig readConfigJson(const Json &object) {
  Settings config(object, "", "");
  const std::string family = toText(config.get("model_type"));
  if (family != "llama" && family != "mistral" && family != "qwen2" &&
      family != "qwen3")
    config.refuse("model_type",
                  "the architectures are llama, mistral, qwen2 and qwen3");
  for (const Json &name : config.get("architectures"))
    if (!toText(name).ends_with("ForCausalLM"))
      config.refuse("architectures",
                    "only a causal language model is imported");
  refuseForeignSettings(config);

  ModelConfig model;
  model.family = family;
  model.names = &kTransformersNames;
  model.layers = config.getCount("num_hidden_layers", {}, kMaxLayers);
  model.hiddenSize = config.getCount("hidden_size");
  model.mlpSize = config.getCount("intermediate_size");
  model.heads = config.getCount("num_attention_heads");
  model.keyHeads = config.getCount("num_key_value_heads", model.heads);
  model.headSize = config.getCount(
      "head_dim", family == "qwen3" ? 128 : model.hiddenSize / model.heads,
      kMaxHeadSize);
  model.vocabulary = config.getCount("vocab_size");
  model.hasOutputBias = (family == "llama" || family == "qwen3") &&
                        config.getFlag("attention_bias");
  model.hasQkvBias = family == "qwen2" || model.hasOutputBias == true;
  model.hasMlpBias = family == "llama" && config.getFlag("mlp_bias");
  model.mayTieEmbeddings = config.getFlag("tie_word_embeddings");
  model.normalizesHeads = family == "qwen3";
  model.epsilon = float(config.getNumber("rms_norm_eps", 1e-6));
  model.context = config.getCount("max_position_embeddings", 2048);
  readRope(model, config);
  readWindows(model, config, object, family);

  if (!lookup(object, "quantization_config", "kv_cache_scheme").is_null() ||
      !lookup(object, "quantization_config", "kv_cache_quant_algo").is_null() ||
      !lookup(object, "hf_quant_config", "quantization", "kv_cache_quant_algo")
           .is_null())
    model.warnings.emplace_back(
        "the config allows a quantized KV cache ('kv_cache_scheme' or "
        "'kv_cache_quant_algo'); it is kept in f32");
  return model;
}

static ModelConfig readMetadata(const Json &metadata) {
  Settings general(metadata, "general.", "general.");
  const std::string family = toText(general.get("architecture"));
  if (family != "llama" && family != "qwen2" && family != "qwen3")
    general.refuse("architecture", "the architectures are llama (which "
                                   "includes Mistral), qwen2 and qwen3");
  Settings keys(metadata, family + ".", family + ".");

  ModelConfig model;
  model.family = family;
  model.names = &kGgufNames;
  model.layers = keys.getCount("block_count", {}, kMaxLayers);
  model.hiddenSize = keys.getCount("embedding_length");
  model.mlpSize = keys.getCount("feed_forward_length");
  model.heads = keys.getCount("attention.head_count");
  model.keyHeads = keys.getCount("attention.head_count_kv", model.heads);
  model.headSize = keys.getCount("attention.key_length",
                                 model.hiddenSize / model.heads, kMaxHeadSize);
  model.normalizesHeads = family == "qwen3";
  model.epsilon = float(keys.getNumber("attention.layer_norm_rms_epsilon"));
  model.context = keys.getCount("context_length");
  model.windows.assign(
      model.layers, keys.getCount("attention.sliding_window", model.context));
  if (model.windows[0] >= model.context)
    model.windows.assign(model.layers, 0);
  // The converter reorders the rows of Llama's q and k to suit.
  model.isRopeInterleaved = family == "llama";

  if (keys.get("rope.scaling.type") != "linear")
    keys.expect("rope.scaling.type", "none");
  double slowdown = keys.getNumber("rope.scaling.factor",
                                   keys.getNumber("rope.scale_linear", 1));
  setFrequencies(model, keys.getNumber("rope.freq_base", 10000),
                 keys.get("rope.scaling.type") == "none" ? 1 : slowdown);

  keys.expect("attention.value_length", model.headSize);
  keys.expect("rope.dimension_count", model.headSize);
  keys.expect("attention.causal", true);
  for (const char *key : {"expert_count", "expert_used_count", "pooling_type"})
    keys.expect(key, 0);
  for (const char *key :
       {"vocab_size", "tensor_data_layout",
        "rope.scaling.original_context_length", "rope.scaling.finetuned"})
    keys.get(key);
  keys.refuseUnseen();
  return model;
}

bool ModelConfig::isIn(const Checkpoint &checkpoint) {
  return !checkpoint.gguf.is_null() ||
         checkpoint.config.size() >
             checkpoint.config.count("hf_quant_config") +
                 checkpoint.config.count("quantization_config");
}

ModelConfig ModelConfig::read(const Checkpoint &checkpoint) {
  try {
    if (checkpoint.gguf.is_null() && !checkpoint.config.contains("model_type"))
      fail("there is no config.json with a 'model_type'; pass the model's "
           "folder");
    return checkpoint.gguf.is_null() ? readConfigJson(checkpoint.config)
                                     : readMetadata(checkpoint.gguf);
  } catch (const Error &error) {
    fail("'", checkpoint.path, "': ", error.what());
  }
}

std::pair<std::string, std::string>
ModelConfig::findEnds(const Checkpoint &checkpoint) const {
  const std::string embedding = names->embedding, output = names->output;
  if (mayTieEmbeddings && !checkpoint.find(output + ".weight"))
    return {embedding, embedding};
  // GGUF does not say whether they are tied, and keeps the embedding.
  if (mayTieEmbeddings && checkpoint.gguf.is_null() &&
      !checkpoint.find(embedding + ".weight"))
    return {output, output};
  return {embedding, output};
}

/// GGUF's formats are made for int8 activations; for the others the config
/// says.
std::string_view scaleloom::getImpliedActivations(const Checkpoint &checkpoint,
                                                  const Weight &weight) {
  const Format &format = weight.get().getFormat();
  if (!checkpoint.gguf.is_null() || format == lookupFormat("q4_0") ||
      format == lookupFormat("q8_0"))
    return "int8";
  if (!quantizesActivations(checkpoint.config, weight))
    return "exact";
  if (!isFloat(format.element))
    return "int8";
  return !format.levels.empty() && format.levels[0].type == ElementType::E4M3
             ? "nvfp4"
             : "mxfp8";
}

bool scaleloom::isAuxiliary(std::string_view name) {
  for (const std::string subject :
       {".act", ".activation", ".input", ".k", ".kv", ".output", ".prob",
        ".prob_output", ".q", ".v"})
    for (const char *part : {"_scale", "_global_scale", "_zero_point"})
      if (name.ends_with(subject + part))
        return true;
  for (const char *suffix :
       {"._amax", "._global_amax", ".input_scale_ub",
        ".kv_cache_scaling_factor", ".k_proj.k_bias", ".v_proj.v_bias",
        "_bmm_quantizer._bias_value", ".inv_freq", ".original_inv_freq",
        ".cos_cached", ".sin_cached"})
    if (name.ends_with(suffix))
      return true;
  return false;
}
