//===- Granite.cpp - Granite and Granite MoE ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Decoder.h"

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::models;

static constexpr MlpNames kGraniteExpertNames = {
    {"block_sparse_moe.experts.*.gate_proj", "ffn_gate_exps"},
    {"block_sparse_moe.experts.*.up_proj", "ffn_up_exps"},
    {"block_sparse_moe.input_linear|block_sparse_moe.experts.gate_up_proj"},
    {"block_sparse_moe.output_linear|block_sparse_moe.experts.down_proj|"
     "block_sparse_moe.experts.*.down_proj",
     "ffn_down_exps"}};

/// Llama, with four constant factors.
static void buildGranite(Model &model) {
  Settings &settings = model.settings;
  const bool isMoe = settings.getType() == "granitemoe";
  settings.setDefaults({{"attention_multiplier", 1}});
  if (isMoe)
    settings.setDefaults(
        {{"num_local_experts", 8}, {"num_experts_per_tok", 2}});
  model.start();
  // GGUF writes 0 for a factor that it leaves out.
  auto readFactor = [&](Name key, double otherwise = 1) {
    const double factor = settings.getNumberOrNone(key);
    if (factor == 0 && settings.peek({key.transformers}) == 0)
      settings.refuse(key, "it must be a positive number");
    return factor != 0 ? factor : otherwise;
  };
  // In Granite's GGUF files, false here means that the model has no RoPE.
  settings.expect({nullptr, "rope.scaling.finetuned"}, true);
  settings.expect({nullptr, "expert_shared_feed_forward_length"}, 0);

  Attention attention =
      Attention::read(model, {.isInterleaved = settings.isGguf()});
  attention.scale =
      readFactor({"attention_multiplier", "attention.scale"}, attention.scale);
  attention.hasQkvBias = attention.hasOutputBias =
      settings.getFlag({"attention_bias"});
  const double share = readFactor({"residual_multiplier", "residual_scale"});

  Value hidden = model.scale(
      embed(model), readFactor({"embedding_multiplier", "embedding_scale"}));
  hidden = applyLayers(model, hidden, [&](Value x) {
    x = model.add(x, attention.apply(model, model.normalize(x, kAttentionNorm)),
                  share);

    Value input = model.normalize(x, kMlpNorm);
    const Mlp mlp = Mlp::find(model, isMoe ? kGraniteExpertNames : kMlpNames,
                              settings.getCount(kMlpSize), readSilu(model),
                              !isMoe && settings.getFlag({"mlp_bias"}));
    if (!isMoe)
      return model.add(x, mlp.apply(model, input), share);
    Router router = Router::read(model);
    router.name = {"block_sparse_moe.router.layer|block_sparse_moe.router",
                   "ffn_gate_inp"};
    return mlp.addMixture(model, x, input, router.apply(model, input), share);
  });
  const double divisor = readFactor({"logits_scaling", "logit_scale"});
  model.finish(model.scale(computeLogits(model, hidden), 1 / divisor));
}

const Family models::kGranite = {{"granite|granitemoe", "granite|granitemoe"},
                                 buildGranite};
