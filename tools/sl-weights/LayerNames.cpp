//===- LayerNames.cpp - What a layer's name says of it --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LayerNames.h"
#include "weights/Load.h"

using namespace scaleloom;

using Words = std::initializer_list<std::string_view>;

/// Where one of `words` is a whole component of `name`, and how long it is.
static std::optional<std::pair<size_t, size_t>>
findWord(const std::string &name, Words words) {
  for (std::string_view word : words)
    if (size_t at = ("." + name + ".").rfind("." + std::string(word) + ".");
        at != std::string::npos)
      return std::pair(at, word.size());
  return std::nullopt;
}

std::optional<Axis> weights::getSplitAxis(const std::string &name) {
  if (findWord(name,
               {"o_proj", "out_proj", "down_proj", "attn_output", "ffn_down",
                "ffn_down_exps", "wo", "w2", "fc2", "mlp2_weight"}))
    return Axis::Column;
  if (findWord(name,
               {"q_proj", "k_proj", "v_proj", "gate_proj", "up_proj", "attn_q",
                "attn_k", "attn_v", "ffn_gate", "ffn_up", "ffn_gate_exps",
                "ffn_up_exps", "wq", "wk", "wv", "w1", "w3", "fc1"}))
    return Axis::Row;
  return std::nullopt;
}

bool weights::isFused(const std::string &name) {
  return findWord(name, {"qkv_proj", "gate_up_proj", "attn_qkv", "mlp1_weight"})
      .has_value();
}

std::vector<const Weight *> weights::getSiblings(const Checkpoint &checkpoint,
                                                 const Weight &weight) {
  for (Words group :
       std::initializer_list<Words>{{"q_proj", "k_proj", "v_proj"},
                                    {"gate_proj", "up_proj"},
                                    {"attn_q", "attn_k", "attn_v"},
                                    {"ffn_gate", "ffn_up"},
                                    {"wq", "wk", "wv"},
                                    {"w1", "w3"}}) {
    auto found = findWord(weight.name, group);
    if (!found)
      continue;
    std::vector<const Weight *> siblings;
    for (std::string_view word : group)
      if (const Weight *sibling =
              checkpoint.find(std::string(weight.name)
                                  .replace(found->first, found->second, word));
          sibling && sibling->tensor)
        siblings.push_back(sibling);
    return siblings;
  }
  return {&weight};
}

std::optional<double> weights::getGlobalScale(const Weight &weight) {
  const std::vector<ScaleLevel> &levels = weight.get().getFormat().levels;
  if (levels.size() != 2 || !levels[1].isGlobal())
    return std::nullopt;
  return RowReader(weight.get()).read(0).getScales(1, 0).getValue(0);
}
