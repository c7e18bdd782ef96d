//===- LatentAttention.cpp - DeepSeek's attention -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LatentAttention.h"
#include "Attention.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/SaveAndRestore.h"

#include <cmath>

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::models;

namespace {
/// A head's key has a part that RoPE rotates, which all heads share, and a
/// plain part of its own.
struct LatentSizes {
  int64_t heads, latent, turned, plain, value;
};

/// `width` elements of each head, which start at `start + head * stride` in a
/// token's row.
struct HeadPart {
  Value rows;
  int64_t start, stride, width;
};
} // namespace

static LatentSizes readLatentSizes(Settings &settings) {
  const int64_t turned =
      settings.getCount({"qk_rope_head_dim", "rope.dimension_count"});
  // A GGUF file that has the `_mla` keys puts the latent's sizes in these.
  settings.ignore({nullptr, "attention.key_length|attention.value_length|"
                            "attention.head_count_kv"});
  const int64_t heads = settings.getCount(kHeads);
  settings.expect({"num_key_value_heads"}, heads);
  return {
      heads, settings.getCount({"kv_lora_rank", "attention.kv_lora_rank"}),
      turned,
      settings.getCount(
          {"qk_nope_head_dim", "attention.key_length_mla|attention.key_length"},
          {}, settings.isGguf() ? turned + 1 : 1) -
          (settings.isGguf() ? turned : 0),
      settings.getCount(
          {"v_head_dim", "attention.value_length_mla|attention.value_length"})};
}

/// transformers gives the latents' norms this epsilon, whatever the config's.
static Value normalizeLatent(Model &model, Value latent, Name name) {
  llvm::SaveAndRestore epsilon(model.epsilon,
                               model.settings.isGguf() ? model.epsilon : 1e-6);
  return model.normalize(latent, name);
}

/// `[tokens, heads, size]`, where each head has its parts and then zeros.
static Value joinParts(Model &model, int64_t heads, int64_t size,
                       ArrayRef<HeadPart> given) {
  // Heads are an axis of each part, along which sharding can cut them.
  SmallVector<HeadPart> parts(given);
  for (HeadPart &part : parts)
    if (part.stride != 0)
      part.rows = model.reshape(part.rows, {kTokens, heads, part.stride});
  return model.generate({kTokens, heads, size}, [&](IndexBuilder &at,
                                                    ValueRange position) {
    Value result = at.make<arith::ConstantOp>(at.builder.getF32FloatAttr(0));
    int64_t end = 0;
    for (auto [rows, start, stride, width] : parts) {
      // Before the part, the difference wraps around to a large one.
      Value offset = at.make<arith::SubIOp>(position[2], at.get(end));
      Value isInside = at.make<arith::CmpIOp>(arith::CmpIPredicate::ult, offset,
                                              at.get(width));
      SmallVector<Value> index(position.take_front(stride != 0 ? 2 : 1));
      index.push_back(
          at.add(at.make<arith::SelectOp>(isInside, offset, at.get(0)), start));
      result =
          at.make<arith::SelectOp>(isInside, at.extract(rows, index), result);
      end += width;
    }
    return result;
  });
}

/// The plain parts of the keys, and the values.
static std::pair<HeadPart, HeadPart> expandLatent(Model &model, Value latent,
                                                  const LatentSizes &sizes) {
  const auto [heads, rank, turned, plain, value] = sizes;
  const Name keys = {nullptr, "attn_k_b"}, values = {nullptr, "attn_v_b"};
  if (!model.has(keys)) {
    Value both = project(model, latent, {"self_attn.kv_b_proj", "attn_kv_b"},
                         heads * (plain + value));
    return {{both, 0, plain + value, plain},
            {both, plain, plain + value, value}};
  }
  // llama.cpp keeps a matrix for each head, and the keys' transposed.
  SmallVector<Value> rows =
      project(model, latent,
              {{model.locate(keys) + "[T][joined]", "", heads * plain},
               {model.locate(values) + "[joined]", "", heads * value}});
  return {{rows[0], 0, plain, plain}, {rows[1], 0, value, value}};
}

Value models::applyLatentAttention(Model &model, Value input) {
  Settings &settings = model.settings;
  const LatentSizes sizes = readLatentSizes(settings);
  const auto [heads, rank, turned, plain, value] = sizes;
  const int64_t keySize = plain + turned;
  const bool hasBias = settings.getFlag({"attention_bias"});
  const int64_t queryRank =
      settings.getCountOrNone({"q_lora_rank", "attention.q_lora_rank"});

  LinearList layers =
      findLinear(model, {"self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa"},
                 rank + turned, hasBias)
          .split({rank, turned});
  layers.push_back(queryRank
                       ? findLinear(model, {"self_attn.q_a_proj", "attn_q_a"},
                                    queryRank, hasBias)
                       : findLinear(model, kQuery, heads * keySize));
  SmallVector<Value> first = project(model, input, layers);
  Value query = first[2];
  if (queryRank)
    query =
        project(model,
                normalizeLatent(model, query,
                                {"self_attn.q_a_layernorm", "attn_q_a_norm"}),
                {"self_attn.q_b_proj", "attn_q_b"}, heads * keySize);
  const auto [plainKeys, values] = expandLatent(
      model,
      normalizeLatent(model, first[0],
                      {"self_attn.kv_a_layernorm", "attn_kv_a_norm"}),
      sizes);

  // nn.rope rotates the start of a head, so that part goes first. nn.attention
  // has one head size, so keys and values are padded to the larger.
  Attention attention = Attention::get(
      model, heads, heads, turned,
      {.isInterleaved = settings.getFlag({"rope_interleave"}, true)});
  const int64_t size = attention.headSize =
      scaleloom::roundUp(std::max(keySize, value), 2);
  attention.scale = attention.rope.scoreFactor / std::sqrt(double(keySize));
  attention.hasOutputBias = hasBias;
  model.nameOps(model.prefix + "heads");
  Value queries =
      joinParts(model, heads, size,
                {{query, plain, keySize, turned}, {query, 0, keySize, plain}});
  Value keys =
      joinParts(model, heads, size, {{first[1], 0, 0, turned}, plainKeys});
  Value padded = joinParts(model, heads, size, values);
  queries = attention.rope.apply(model, queries);
  keys = attention.rope.apply(model, keys);
  Value attended = joinParts(
      model, heads, value,
      {{attention.attend(model, queries, keys, padded), 0, size, value}});
  return attention.projectOutput(
      model, model.reshape(attended, {kTokens, heads * value}));
}
