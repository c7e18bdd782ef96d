//===- LayerNames.cpp - What a layer's name says of it --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weight_tools/LayerNames.h"
#include "weights/Load.h"
#include "weights/PackedStorage.h"

#include <numeric>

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

/// The readable weight whose name has `word` in place of one of `words`.
static const Weight *findPartner(const Checkpoint &checkpoint,
                                 const Weight &weight, Words words,
                                 std::string_view word) {
  auto found = findWord(weight.name, words);
  const Weight *partner =
      found ? checkpoint.find(std::string(weight.name)
                                  .replace(found->first, found->second, word))
            : nullptr;
  return partner && partner->tensor ? partner : nullptr;
}

static std::string getModelType(const Checkpoint &checkpoint) {
  return toText(lookup(checkpoint.config, "model_type"));
}

/// gpt-oss alternates the rows of gate and up. Without a config we recognise it
/// by its names, such as `gate_up_proj_bias`, which no other model has.
static bool alternatesGateAndUp(const Checkpoint &checkpoint,
                                const Weight &weight) {
  return findWord(weight.name, {"mlp1_weight"}) ||
         weight.convention == "gpt-oss" ||
         getModelType(checkpoint) == "gpt_oss" ||
         checkpoint.find(weight.name + "_bias");
}

/// In GGUF, Phi-3's gate and up are one `ffn_up`.
static bool holdsGateToo(const Checkpoint &checkpoint, const Weight &weight) {
  const Weight *down = findPartner(checkpoint, weight, {"ffn_up"}, "ffn_down");
  return down && weight.get().getMatrixShape().rows ==
                     2 * down->get().getMatrixShape().columns;
}

std::optional<weights::Split> weights::getSplit(const Checkpoint &checkpoint,
                                                const Weight &weight) {
  const std::string &name = weight.name;
  // The biases of stacked experts have two dimensions too.
  if (weight.get().getShape().size() < 2 || name.ends_with("bias"))
    return std::nullopt;
  const bool isTransposed = isTransposedStack(checkpoint, weight);
  const Axis outputs = isTransposed ? Axis::Column : Axis::Row,
             inputs = isTransposed ? Axis::Row : Axis::Column;
  if (findWord(name, {"o_proj", "out_proj", "down_proj", "attn_output",
                      "ffn_down", "ffn_down_exps", "ffn_down_shexp", "wo", "w2",
                      "fc2", "mlp2_weight", "output_linear"}))
    return Split{inputs};
  if (findWord(name, {"gate_up_proj", "input_linear", "ffn_gate_up_exps",
                      "mlp1_weight"}) ||
      holdsGateToo(checkpoint, weight))
    return alternatesGateAndUp(checkpoint, weight)
               ? Split{outputs, 1, /*hasPairs=*/true}
               : Split{outputs, /*sections=*/2};
  if (fusesAttention(name) || findWord(name, {"q_proj",
                                              "k_proj",
                                              "v_proj",
                                              "q_b_proj",
                                              "kv_b_proj",
                                              "gate_proj",
                                              "up_proj",
                                              "attn_q",
                                              "attn_k",
                                              "attn_v",
                                              "ffn_gate",
                                              "ffn_up",
                                              "ffn_gate_exps",
                                              "ffn_up_exps",
                                              "ffn_gate_shexp",
                                              "ffn_up_shexp",
                                              "wq",
                                              "wk",
                                              "wv",
                                              "w1",
                                              "w3",
                                              "fc1"}))
    return Split{outputs};
  return std::nullopt;
}

Format weights::getSplitFormat(const Tensor &tensor, const Split &split,
                               int64_t ranks) {
  Format format = tensor.getFormat();
  const int64_t rows = tensor.getMatrixShape().rows / ranks / split.sections;
  for (ScaleLevel &level : format.levels)
    if (split.axis == Axis::Row && ranks > 1 && !level.variesAlongK() &&
        !level.isGlobal())
      level.rows = std::gcd(level.rows, rows);
  return format;
}

std::optional<std::string> weights::findSplitFault(const Weight &weight,
                                                   const Split &split,
                                                   int64_t ranks) {
  if (ranks == 1)
    return std::nullopt;
  if (split.axis == Axis::Column && !weight.inputOrder.empty())
    return "it has an activation order (g_idx), so each group draws on the "
           "inputs of every rank";
  const Tensor &tensor = weight.get();
  const MatrixShape shape = tensor.getMatrixShape();
  if (split.axis == Axis::Column && split.sections > 1 &&
      !tensor.getFormat().levels.empty())
    return "its scales are in blocks along the axis that holds gate and up";
  const int64_t size = split.axis == Axis::Row ? shape.rows : shape.columns;
  if (split.hasPairs && size % (2 * ranks) != 0)
    return "its " + std::to_string(size / 2) +
           " pairs of gate and up do not split into " + std::to_string(ranks) +
           " equal parts";
  std::optional<std::string> fault =
      scaleloom::findSplitFault(getSplitFormat(tensor, split, ranks), shape,
                                split.axis, ranks * split.sections);
  return fault && split.sections > 1
             ? "gate and up are each split, and " + *fault
             : fault;
}

bool weights::fusesAttention(const std::string &name) {
  return findWord(name, {"qkv_proj", "attn_qkv"}).has_value();
}

bool weights::isExpertStack(const Weight &weight) {
  const std::string &name = weight.name;
  if (weight.get().getShape().size() != 3)
    return false;
  if (!name.ends_with(".weight"))
    return ("." + name).ends_with(".experts.gate_up_proj") ||
           ("." + name).ends_with(".experts.down_proj") ||
           name.ends_with(".mlp1_weight") || name.ends_with(".mlp2_weight");
  return findWord(name, {"input_linear", "output_linear", "ffn_gate_exps",
                         "ffn_up_exps", "ffn_down_exps", "ffn_gate_up_exps"}) ||
         (findWord(name, {"experts", "switch_mlp", "switch_glu"}) &&
          findWord(name, {"gate_proj", "up_proj", "down_proj", "gate_up_proj",
                          "w1", "w2", "w3"}));
}

bool weights::isTransposedStack(const Checkpoint &checkpoint,
                                const Weight &weight) {
  if (!isExpertStack(weight) || !weight.name.ends_with("_proj"))
    return false;
  const bool isDown = weight.name.ends_with("down_proj");
  const Weight *partner =
      findPartner(checkpoint, weight, {"gate_up_proj", "down_proj"},
                  isDown ? "gate_up_proj" : "down_proj");
  auto isScaled = [](const Weight &stack) {
    return !stack.get().getFormat().levels.empty();
  };
  const std::string type = getModelType(checkpoint);
  const bool isByModel =
      !isScaled(weight) && (type == "gpt_oss" || type.starts_with("llama4"));
  if (!partner)
    return isByModel;
  const MatrixShape up = (isDown ? *partner : weight).get().getMatrixShape(),
                    down = (isDown ? weight : *partner).get().getMatrixShape();
  // With hidden size H and intermediate size I, transposed stacks are [H, 2I]
  // and [I, H]. The usual [2I, H] and [H, I] can never pass this test.
  if (isScaled(weight) == isScaled(*partner))
    return up.rows == down.columns && up.columns == 2 * down.rows;
  // Only one of the two was quantized, and that is [E, N, K].
  return isByModel || (!isScaled(weight) && up.rows != 2 * down.columns);
}

static bool mentions(const std::string &name, Words parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) {
    return ("." + name).find(part) != std::string::npos;
  });
}

bool weights::isNormOrConvolution(const std::string &name) {
  // Only the layer's own name counts: a block called `conv` has projections.
  const size_t last = name.rfind('.');
  const std::string layer = name.substr(0, last);
  return mentions(layer.substr(layer.rfind('.') + 1),
                  {"norm", "Norm", ".ln_", "conv"});
}

bool weights::isInTower(const std::string &name) {
  return name.starts_with("v.") || name.starts_with("mm.") ||
         mentions(name, {"vision", "visual", ".audio", ".vpm.", ".mlp1.",
                         "modal_projector", "mm_projector", ".connector."});
}

std::vector<const Weight *> weights::getSiblings(const Checkpoint &checkpoint,
                                                 const Weight &weight) {
  for (Words group :
       std::initializer_list<Words>{{"q_proj", "k_proj", "v_proj"},
                                    {"gate_proj", "up_proj"},
                                    {"attn_q", "attn_k", "attn_v"},
                                    {"ffn_gate", "ffn_up"},
                                    {"ffn_gate_exps", "ffn_up_exps"},
                                    {"ffn_gate_shexp", "ffn_up_shexp"},
                                    {"wq", "wk", "wv"},
                                    {"w1", "w3"}}) {
    if (!findWord(weight.name, group))
      continue;
    std::vector<const Weight *> siblings;
    for (std::string_view word : group)
      if (const Weight *sibling = findPartner(checkpoint, weight, group, word))
        siblings.push_back(sibling);
    return siblings;
  }
  return {&weight};
}

bool weights::isGlobalLevel(const Tensor &tensor, size_t level) {
  const ScaleLevel &scales = tensor.getFormat().levels[level];
  return scales.isGlobal() ||
         (level > 0 && !scales.variesAlongK() && !scales.isOffset &&
          tensor.getMatrixShape().batch > 1);
}

std::vector<double> weights::getGlobalScales(const Weight &weight) {
  const Tensor &tensor = weight.get();
  if (tensor.getFormat().levels.size() != 2 || !isGlobalLevel(tensor, 1))
    return {};
  const MatrixShape shape = tensor.getMatrixShape();
  RowReader reader(tensor);
  std::vector<double> scales(shape.batch);
  for (int64_t matrix = 0; matrix < shape.batch; ++matrix)
    scales[matrix] =
        reader.read(matrix * shape.rows).getScales(1, 0).getValue(0);
  return scales;
}

std::optional<double> weights::getGlobalScale(const Weight &weight) {
  const std::vector<double> scales = getGlobalScales(weight);
  return scales.empty() ? std::nullopt : std::optional(scales[0]);
}
