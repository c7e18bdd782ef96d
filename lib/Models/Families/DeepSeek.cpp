//===- DeepSeek.cpp - DeepSeek V3, and the models in its shape ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Decoder.h"
#include "LatentAttention.h"

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::models;

static constexpr Name kRoutedExperts = {"n_routed_experts|num_local_experts",
                                        "expert_count"};

static Router readDeepSeekRouter(Model &model) {
  Settings &settings = model.settings;
  Router router = {settings.getCount(kRoutedExperts),
                   settings.getCount(kSlots)};
  settings.expect({"scoring_func"}, "sigmoid");
  settings.expect({"topk_method"}, "noaux_tc");
  settings.expect({"moe_layer_freq"}, 1);
  // GGUF gives V2 and V3 the same name. V2 takes a softmax and has no bias, so
  // if the file does not name its gating function, the bias decides.
  const Name bias = {"mlp.gate.e_score_correction_bias", "exp_probs_b.bias"};
  const bool hasBias = !settings.isGguf() || model.has(bias, "");
  constexpr int64_t kSoftmax = 1, kSigmoid = 2;
  router.usesSigmoid = settings.getCount({nullptr, "expert_gating_func"},
                                         hasBias ? kSigmoid : kSoftmax,
                                         kSoftmax, kSigmoid) == kSigmoid;
  if (hasBias)
    router.choiceBias = model.getFloats(model.locate(bias, ""), router.experts);

  const Name groups = {"n_group", "expert_group_count"};
  router.groups = std::max<int64_t>(settings.getCount(groups, 1, 0), 1);
  router.topGroups = std::max<int64_t>(
      settings.getCount({"topk_group", "expert_group_used_count"}, 1, 0), 1);
  if (!router.usesSigmoid && router.groups > 1)
    settings.refuse(groups, "DeepSeek V2 ranks its groups in another way");
  router.normalizes =
      settings.getFlag({"norm_topk_prob", "expert_weights_norm"});
  router.scale =
      settings.getNumber({"routed_scaling_factor", "expert_weights_scale"}, 1);
  return router;
}

static void buildDeepSeek(Model &model) {
  Settings &settings = model.settings;
  settings.setDefaults({{"max_position_embeddings", 4096},
                        {"num_nextn_predict_layers", 1},
                        {"q_lora_rank", 1536},
                        {"kv_lora_rank", 512},
                        {"qk_rope_head_dim", 64},
                        {"qk_nope_head_dim", 128},
                        {"v_head_dim", 128},
                        {"first_k_dense_replace", 3},
                        {"moe_intermediate_size", 2048},
                        {"n_routed_experts", 256},
                        {"n_shared_experts", 1},
                        {"num_experts_per_tok", 8},
                        {"n_group", 8},
                        {"topk_group", 4},
                        {"norm_topk_prob", true},
                        {"routed_scaling_factor", 2.5}});
  settings.ignore(kRoutedExperts);
  model.start();
  const int64_t denseLayers = settings.getCount(
      {"first_k_dense_replace", "leading_dense_block_count"}, 0, 0);

  Value hidden = applyLayers(model, embed(model), [&](Value x) {
    x = model.add(
        x, applyLatentAttention(model, model.normalize(x, kAttentionNorm)));

    Value input = model.normalize(x, kMlpNorm);
    auto addMlp = [&](const MlpNames &names, int64_t size) {
      return model.add(
          x,
          Mlp::find(model, names, size, readSilu(model)).apply(model, input));
    };
    if (settings.layer < denseLayers)
      return addMlp(kMlpNames, settings.getCount(kMlpSize));
    const int64_t size = settings.getCount(kExpertSize);
    if (const int64_t shared = settings.getCount(
            {"n_shared_experts", "expert_shared_count"}, 0, 0))
      x = addMlp(kSharedExpertNames, shared * size);
    const Routing routing = readDeepSeekRouter(model).apply(model, input);
    return Mlp::find(model, kExpertNames, size, readSilu(model))
        .addMixture(model, x, input, routing);
  });
  model.finish(computeLogits(model, hidden));
}

const Family models::kDeepSeek = {{"deepseek_v3", "deepseek2"}, buildDeepSeek};
