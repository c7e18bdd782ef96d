//===- Model.cpp - A language model as it is built ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Model.h"
#include "scaleloom/Dialect/NN/IR/NNOps.h"
#include "support/Error.h"
#include "weights/Layers.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::models;
using scaleloom::fail;
using scaleloom::Weight;

static constexpr int64_t kMaxLayers = 4096;

Model::Model(ModuleOp module, const scaleloom::Checkpoint &checkpoint,
             const ModelOptions &options)
    : checkpoint(checkpoint), options(options), settings(checkpoint),
      builder(OpBuilder::atBlockEnd(module.getBody())),
      location(module.getLoc()),
      modelPrefix(settings.isGguf() ? "" : "model.") {
  // Where multimodal checkpoints keep their text model.
  for (const std::string outer :
       {"model.language_model.", "language_model.model."})
    if (checkpoint.find(outer + "norm.weight"))
      modelPrefix = outer;
  enterLayer(-1);
}

void Model::start() {
  layers = settings.getCount(kLayers, {}, 1, kMaxLayers);
  extraLayers =
      settings.getCount({"num_nextn_predict_layers", "nextn_predict_layers"}, 0,
                        0, settings.isGguf() ? layers - 1 : kMaxLayers);
  layers -= settings.isGguf() ? extraLayers : 0;
  hiddenSize = settings.getCount(kHiddenSize);
  epsilon = settings.getNumber(
      {"rms_norm_eps", "attention.layer_norm_rms_epsilon"},
      settings.isGguf() ? std::nullopt : std::optional(1e-6));

  const int64_t trained = settings.getCount(
      kContext, settings.isGguf() ? std::nullopt : std::optional(2048));
  context = options.maxContext
                ? options.maxContext
                : std::min(trained, ModelOptions::kDefaultContext);
  // Record the trained context only if the graph takes its context from it.
  if (options.maxContext || trained > context)
    settings.forget(kContext);
  if (context < 1 || context > nn::kMaxContext)
    fail("--max-context must be from 1 to ", nn::kMaxContext, ", not ",
         context);
  if (context > trained)
    warn("the model was trained for a context of only " + Twine(trained) +
         " tokens");

  function = func::FuncOp::create(
      builder, location, "main",
      builder.getFunctionType(
          RankedTensorType::get({kTokens}, builder.getI32Type()), {}));
  function->setAttr(nn::NNDialect::kContextAttr,
                    builder.getI64IntegerAttr(context));
  function->setAttr(SLDialect::kMaxMAttr, builder.getI64IntegerAttr(context));
  builder.setInsertionPointToStart(function.addEntryBlock());
  tokens = function.getArgument(0);
  nameOps("rope");
  positions =
      nn::PositionsOp::create(builder, location, tokens.getType(), tokens);
}

void Model::enterLayer(int64_t index) {
  settings.layer = index;
  prefix = modelPrefix;
  if (index >= 0)
    prefix +=
        (settings.isGguf() ? "blk." : "layers.") + std::to_string(index) + ".";
}

/// Refuses the settings of related architectures, unless the family read them
/// or their value changes nothing.
void Model::refuseForeignSettings() {
  auto refuse = [&](std::initializer_list<const char *> keys,
                    const Json &neutral) {
    for (const char *key : keys)
      if (!settings.wasRead({key}))
        settings.expect({key}, neutral);
  };
  refuse({"attn_logit_softcapping", "final_logit_softcapping", "clip_qkv",
          "attention_multiplier", "query_pre_attn_scalar",
          "attention_chunk_size", "dual_chunk_attention_config",
          "llama_4_scaling", "no_rope_layers", "kv_lora_rank", "scale_depth",
          "dim_model_base"},
         nullptr);
  refuse({"partial_rotary_factor", "rotary_pct", "embedding_multiplier",
          "residual_multiplier", "logits_scaling", "logit_scale", "scale_emb"},
         1);
  refuse({"num_local_experts", "num_experts", "n_routed_experts"}, 0);
  refuse({"rope_interleaved", "rope_traditional", "alibi", "use_mrope",
          "use_qk_norm", "use_parallel_residual", "add_cross_attention",
          "use_bidirectional_attention"},
         false);
  settings.expect({"is_causal", "attention.causal"}, true);
  if (!settings.isGguf())
    return;
  for (const char *key : {"expert_count", "expert_used_count", "pooling_type"})
    if (!settings.wasRead({nullptr, key}))
      settings.expect({nullptr, key}, 0);
  for (const auto &[key, value] : checkpoint.gguf.items())
    if (key.starts_with("prism.hadamard."))
      fail("'", checkpoint.path, "': '", key,
           "' means rotated weights, which are not supported");
  // Models that are all experts still state the size of an MLP.
  settings.ignore({nullptr, "vocab_size|tensor_data_layout|"
                            "rope.scaling.finetuned|feed_forward_length"});
  settings.refuseUnread();
}

/// The part of a checkpoint, other than its text model, that has this tensor.
static StringRef findOtherPart(StringRef name) {
  name.consume_front("model.");
  for (auto [start, part] : {std::pair("visual.", "the vision tower"),
                             {"vision_tower.", "the vision tower"},
                             {"embed_vision.", "the vision tower"},
                             {"multi_modal_projector.", "the vision tower"},
                             {"audio_tower.", "the audio tower"},
                             {"embed_audio.", "the audio tower"},
                             {"mtp.", "the multi-token head"}})
    if (name.starts_with(start))
      return part;
  return "";
}

void Model::refuseUnusedWeights() {
  const std::string layerPrefix =
      modelPrefix + (settings.isGguf() ? "blk." : "layers.");
  std::map<StringRef, int64_t> leftOut;
  for (const auto &[name, weight] : checkpoint.weights) {
    if (used.contains(name) || scaleloom::isAuxiliary(name))
      continue;
    StringRef part = findOtherPart(name), rest = name;
    if (int64_t index = 0; rest.consume_front(layerPrefix) &&
                           !rest.consumeInteger(10, index) && index >= layers &&
                           index < layers + extraLayers)
      part = "the multi-token head";
    if (part.empty())
      fail("'", weight.file, "': '", name,
           "' has no place in the model that the config describes");
    ++leftOut[part];
  }
  for (auto [part, count] : leftOut)
    warn("only the text model runs: " + part + " is left out (" + Twine(count) +
         (count == 1 ? " tensor)" : " tensors)"));
}

void Model::finish(Value logits) {
  func::ReturnOp::create(builder, location, logits);
  function.setType(builder.getFunctionType(tokens.getType(), logits.getType()));
  const int64_t chunk = options.chunk ? options.chunk
                        : hasExperts  ? ModelOptions::kDefaultExpertChunk
                                      : ModelOptions::kDefaultChunk;
  function->setAttr(SLDialect::kMaxMAttr,
                    builder.getI64IntegerAttr(std::min(context, chunk)));
  refuseForeignSettings();
  refuseUnusedWeights();
  if (!options.hasCacheType &&
      !settings
           .peek({"/quantization_config.kv_cache_scheme|"
                  "/quantization_config.kv_cache_quant_algo|"
                  "/hf_quant_config.quantization.kv_cache_quant_algo"})
           .is_null())
    warn("the config allows a quantized KV cache ('kv_cache_scheme' or "
         "'kv_cache_quant_algo'); it is kept in f32, unless you pass "
         "--kv-cache=fp8");
  for (const std::string &warning : warnings)
    emitWarning(UnknownLoc::get(builder.getContext()), warning);
}

void Model::warn(const Twine &message) {
  if (!llvm::is_contained(warnings, message.str()))
    warnings.push_back(message.str());
}

void Model::nameOps(const Twine &name) {
  location = NameLoc::get(builder.getStringAttr(name));
}

/// A leading `/` names a tensor outside the model's prefix.
std::string Model::locate(Name name, StringRef suffix) const {
  std::string first;
  for (StringRef spelling : settings.getSpellings(name)) {
    const bool isOuter = spelling.consume_front("/");
    std::string full = ((isOuter ? "" : prefix) + spelling + suffix).str();
    if (checkpoint.find(full))
      return full;
    if (first.empty())
      first = full;
  }
  return first;
}

bool Model::has(Name name, StringRef suffix) const {
  return checkpoint.find(locate(name, suffix)) != nullptr;
}

Value Model::getParameter(const std::string &name, ArrayRef<int64_t> shape) {
  const Weight &weight = checkpoint.get(name);
  const scaleloom::Tensor &tensor = weight.get();
  if (!llvm::equal(tensor.getShape(), shape))
    fail("'", weight.file, "': '", name, "' has shape ",
         scaleloom::formatShape(tensor.getShape()),
         ", but the model's config calls for ", scaleloom::formatShape(shape));
  const Format &format = tensor.getFormat();
  if (!name.ends_with("input_order") &&
      (format.levels.empty()
           ? !llvm::is_contained(
                 {ElementType::F32, ElementType::F16, ElementType::BF16},
                 format.element)
           : shape.size() < 2))
    fail("'", weight.file, "': '", name, "' is ", format.toString(),
         ", and must be f32, f16 or bf16, or else a matrix with scales");
  used.insert(name);
  for (const Weight *source : weight.sources)
    used.insert(source->name);
  nameOps(name.substr(0, name.rfind(".weight")));
  return ParameterOp::create(builder, location,
                             getParameterType(builder.getContext(), tensor),
                             builder.getStringAttr(name), StringAttr());
}

Value Model::getFloats(const std::string &name, ArrayRef<int64_t> shape) {
  auto isWide = [](int64_t size) { return size != 1; };
  std::span<const int64_t> stored = checkpoint.get(name).get().getShape();
  Value value =
      getParameter(name, llvm::equal(llvm::make_filter_range(stored, isWide),
                                     llvm::make_filter_range(shape, isWide))
                             ? ArrayRef(stored.data(), stored.size())
                             : shape);
  ArrayRef<int64_t> found = getShape(value.getType());
  if (isa<ScaledType>(value.getType()))
    value =
        DequantizeOp::create(builder, location, getFloatsType(found), value);
  else if (!getElementTypeOrSelf(value).isF32())
    value = createElementwise(
        builder, location, value, found, builder.getF32Type(),
        [](OpBuilder &inner, Location location, ValueRange x) {
          return createFloatCast(inner, location, x[0], inner.getF32Type());
        });
  return reshape(value, shape);
}

Value Model::mapElements(ArrayRef<Value> inputs,
                         function_ref<Scalar(ArrayRef<Scalar>)> formula) {
  ArrayRef<int64_t> shape = getShape(inputs[0].getType());
  SmallVector<Value> spread(inputs);
  for (Value &input : spread)
    if (const size_t rank = getShape(input.getType()).size();
        rank != 0 && getShape(input.getType()) != shape)
      input = createBroadcast(
          builder, location, input, shape,
          llvm::to_vector(llvm::seq<int64_t>(int64_t(shape.size() - rank),
                                             int64_t(shape.size()))));
  return createElementwise(
      builder, location, spread, shape, builder.getF32Type(),
      [&](OpBuilder &inner, Location location, ValueRange values) {
        return formula(llvm::map_to_vector(values,
                                           [&](Value value) {
                                             return Scalar{&inner, location,
                                                           value};
                                           }))
            .value;
      });
}

Value Model::add(Value input, Value branch, double factor) {
  return map([&](Scalar x, Scalar y) { return x + y * factor; }, input, branch);
}

Value Model::scale(Value input, double factor) {
  return factor == 1 ? input : map([&](Scalar x) { return x * factor; }, input);
}

Value Model::reshape(Value input, ArrayRef<int64_t> shape) {
  return getShape(input.getType()) == shape
             ? input
             : createReshape(builder, location, input, shape);
}

Value Model::generate(ArrayRef<int64_t> shape,
                      function_ref<Value(IndexBuilder &, ValueRange)> body) {
  return createGenerated(builder, location, getFloatsType(shape), body);
}

Value Model::getConstant(ArrayRef<float> values) {
  return arith::ConstantOp::create(
      builder, location,
      DenseElementsAttr::get(getFloatsType(std::ssize(values)), values));
}

Value Model::normalize(Value input, Name name) {
  Value weight = getFloats(locate(name), getShape(input.getType()).back());
  if (hasZeroCentredNorms && !settings.isGguf())
    weight = map([](Scalar x) { return x + 1; }, weight);
  return normalize(input, weight);
}

Value Model::normalize(Value input, Value weight) {
  if (!weight)
    weight =
        getConstant(std::vector<float>(getShape(input.getType()).back(), 1));
  return nn::RMSNormOp::create(builder, location, input.getType(), input,
                               weight, APFloat(float(epsilon)));
}
