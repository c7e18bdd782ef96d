//===- DeltaNet.cpp - Linear attention by the gated delta rule ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DeltaNet.h"
#include "Linear.h"
#include "scaleloom/Dialect/NN/IR/NNOps.h"

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::models;

/// Two layers, which GGUF may store as one.
static LinearList findPair(Model &model, Name first, Name second,
                           const char *fused, ArrayRef<int64_t> widths) {
  if (model.has({nullptr, fused}))
    return findLinear(model, {nullptr, fused}, widths[0] + widths[1])
        .split(widths);
  return {findLinear(model, first, widths[0]),
          findLinear(model, second, widths[1])};
}

/// The logarithm of what each head's state is multiplied by.
static Value computeDecay(Model &model, Value step, int64_t heads) {
  Value bias = model.getFloats(
      model.locate({"linear_attn.dt_bias", "ssm_dt.bias"}, ""), heads);
  Value speed =
      model.getFloats(model.locate({"linear_attn.A_log", "ssm_a"}, ""), heads);
  if (!model.settings.isGguf())
    speed = model.map([](Scalar x) { return -exponential(x); }, speed);
  return model.map([](Scalar x, Scalar bias,
                      Scalar speed) { return softplus(x + bias) * speed; },
                   step, bias, speed);
}

Value models::applyDeltaNet(Model &model, Value input) {
  Settings &settings = model.settings;
  constexpr int64_t kMaxSize = nn::DeltaRuleOp::kMaxHeadSize;
  const Name headsKey = {"linear_num_value_heads", "ssm.time_step_rank"};
  const int64_t heads = settings.getCount(headsKey);
  const int64_t keyHeads =
      settings.getCount({"linear_num_key_heads", "ssm.group_count"});
  const int64_t keySize = settings.getCount(
      {"linear_key_head_dim", "ssm.state_size"}, {}, 1, kMaxSize);
  const int64_t valueSize =
      settings.isGguf()
          ? settings.getCount({nullptr, "ssm.inner_size"}, {}, heads,
                              heads * kMaxSize) /
                heads
          : settings.getCount({"linear_value_head_dim"}, {}, 1, kMaxSize);
  const int64_t taps =
      settings.getCount({"linear_conv_kernel_dim", "ssm.conv_kernel"}, {}, 2,
                        nn::CausalConvOp::kMaxTaps);
  if (heads % keyHeads != 0)
    settings.refuse(headsKey, "it must be a multiple of the " +
                                  Twine(keyHeads) + " key heads");

  const int64_t width = heads * valueSize,
                channels = 2 * keyHeads * keySize + width;
  LinearList layers = findPair(model, {"linear_attn.in_proj_qkv", "attn_qkv"},
                               {"linear_attn.in_proj_z", "attn_gate"},
                               "attn_qkv_gate", {channels, width});
  layers.append(findPair(model, {"linear_attn.in_proj_b", "ssm_beta"},
                         {"linear_attn.in_proj_a", "ssm_alpha"},
                         "ssm_beta_alpha", {heads, heads}));
  SmallVector<Value> projected = project(model, input, layers);
  Value rate = model.map([](Scalar x) { return gateBy(x.constant(1), x); },
                         projected[2]);
  Value decay = computeDecay(model, projected[3], heads);

  Value filter = model.getFloats(
      model.locate({"linear_attn.conv1d", "ssm_conv1d"}), {channels, taps});
  Value qkv =
      nn::CausalConvOp::create(model.builder, model.location,
                               projected[0].getType(), projected[0], filter);
  model.nameOps(model.prefix + "delta_rule");
  // GGUF's converter reorders the value heads, so that they are tiled.
  Value mixed = nn::DeltaRuleOp::create(
      model.builder, model.location,
      model.getFloatsType({kTokens, heads, valueSize}), qkv, decay, rate,
      keyHeads, /*tiled=*/settings.isGguf());

  // This norm multiplies by its weight, even if the others take 1 + weight.
  Value weight = model.getFloats(model.locate({"linear_attn.norm", "ssm_norm"}),
                                 valueSize);
  mixed = model.reshape(model.normalize(mixed, weight), {kTokens, width});
  mixed = model.map([](Scalar x, Scalar gate) { return x * silu(gate); }, mixed,
                    projected[1]);
  return project(model, mixed, {"linear_attn.out_proj", "ssm_out"},
                 model.hiddenSize);
}
