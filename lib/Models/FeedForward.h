//===- FeedForward.h - Gated MLPs, and mixtures of them ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_MODELS_FEEDFORWARD_H
#define SCALELOOM_LIB_MODELS_FEEDFORWARD_H

#include "Linear.h"

namespace mlir::sl::models {

/// Gives a hidden unit from its gate and its up projection.
using Activation = std::function<Scalar(Scalar gate, Scalar up)>;

/// SiLU, after refusing a config that names another.
Activation readSilu(Model &model);

/// The weights of `down(activation(gate(x), up(x)))`. `gateUp` is the first two
/// in one, the gate's rows first.
struct MlpNames {
  Name gate, up, gateUp, down;
};
inline constexpr MlpNames kMlpNames = {{"mlp.gate_proj", "ffn_gate"},
                                       {"mlp.up_proj", "ffn_up"},
                                       {"mlp.gate_up_proj", "ffn_up"},
                                       {"mlp.down_proj", "ffn_down"}};
inline constexpr MlpNames kExpertNames = {
    {"mlp.experts.*.gate_proj", "ffn_gate_exps"},
    {"mlp.experts.*.up_proj", "ffn_up_exps"},
    {"mlp.experts.gate_up_proj", "ffn_gate_up_exps"},
    {"mlp.experts.down_proj|mlp.experts.*.down_proj", "ffn_down_exps"}};
inline constexpr MlpNames kSharedExpertNames = {
    {"mlp.shared_experts.gate_proj|mlp.shared_expert.gate_proj",
     "ffn_gate_shexp"},
    {"mlp.shared_experts.up_proj|mlp.shared_expert.up_proj", "ffn_up_shexp"},
    {nullptr},
    {"mlp.shared_experts.down_proj|mlp.shared_expert.down_proj",
     "ffn_down_shexp"}};

struct Mlp {
  static Mlp find(Model &model, const MlpNames &names, int64_t size,
                  Activation activation, bool hasBias = false);

  Value apply(Model &model, Value input) const;
  /// `residual + factor * y`, where `y` is the weighted sum of what a token's
  /// experts give. `residual` may be null.
  Value addMixture(Model &model, Value residual, Value input,
                   const Routing &routing, double factor = 1) const;

  Linear gate, up, down;
  Activation activation;
};

/// The settings of nn.choose_experts.
struct Router {
  /// With the usual keys for the numbers of experts and of slots.
  static Router read(Model &model);

  Routing apply(Model &model, Value input) const;

  int64_t experts = 0, slots = 0;
  Name name = {"mlp.gate", "ffn_gate_inp"};
  bool hasBias = false, normalizes = true, usesSigmoid = false;
  /// Added to the scores to choose experts, but not to weigh them; may be null.
  Value choiceBias = {};
  int64_t groups = 1, topGroups = 1;
  double scale = 1;
};

} // namespace mlir::sl::models

#endif // SCALELOOM_LIB_MODELS_FEEDFORWARD_H
