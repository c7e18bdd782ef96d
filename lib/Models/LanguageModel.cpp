//===- LanguageModel.cpp - From a checkpoint to IR ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Models/LanguageModel.h"
#include "scaleloom/Dialect/NN/IR/NNOps.h"
#include "scaleloom/Dialect/SL/Utils/Activations.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "support/Error.h"
#include "weights/ConfigRecord.h"
#include "weights/ModelConfig.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"

#include <fstream>

using namespace mlir;
using namespace mlir::sl;
using scaleloom::Checkpoint;
using scaleloom::fail;
using scaleloom::ModelConfig;
using scaleloom::Weight;

static constexpr int64_t kTokens = ShapedType::kDynamic;

bool sl::isCheckpoint(StringRef path) {
  if (llvm::sys::fs::is_directory(path) ||
      path.ends_with_insensitive(".gguf") ||
      path.ends_with_insensitive(".safetensors"))
    return true;
  std::array<char, 4> magic = {};
  if (llvm::sys::fs::is_regular_file(path))
    std::ifstream(path.str(), std::ios::binary)
        .read(magic.data(), magic.size());
  return StringRef(magic.data(), magic.size()) == "GGUF";
}

namespace {
/// Throws for a weight that is missing or has the wrong shape, but never from
/// within one of MLIR's callbacks.
class ModelBuilder {
public:
  ModelBuilder(ModuleOp module, const Checkpoint &checkpoint,
               const ModelOptions &options)
      : checkpoint(checkpoint), options(options),
        config(ModelConfig::read(checkpoint)), names(*config.names),
        builder(OpBuilder::atBlockEnd(module.getBody())),
        location(module.getLoc()) {}

  void build();
  /// The settings that `build` goes by.
  scaleloom::ConfigRecord record() const;

private:
  struct Projection {
    std::string layer;
    int64_t rows;
    /// Nothing to go by whether there is one.
    std::optional<bool> hasBias;
  };

  void nameOps(const std::string &name) {
    location = NameLoc::get(builder.getStringAttr(name));
  }
  RankedTensorType getFloats(ArrayRef<int64_t> shape) {
    return RankedTensorType::get(shape, builder.getF32Type());
  }
  template <typename Op> Value combine(Value a, Value b) {
    return createElementwise(
        builder, location, {a, b}, getShape(a.getType()), builder.getF32Type(),
        [](OpBuilder &inner, Location location, ValueRange x) {
          return Op::create(inner, location, x[0], x[1]);
        });
  }

  Value getParameter(const std::string &name, ArrayRef<int64_t> shape);
  Value widen(Value value);
  Value embed(Value tokens, Value table);
  Value normalize(Value input, const std::string &layer);
  Value narrow(Value input, const Weight &weight,
               ArrayRef<Projection> siblings);
  SmallVector<Value> project(Value input, ArrayRef<Projection> siblings);
  Value buildAttention(Value input, const std::string &layer, int64_t window);
  Value buildMlp(Value input, const std::string &layer);
  func::FuncOp createFunction(int64_t vocabulary);
  void refuseUnusedWeights() const;

  const Checkpoint &checkpoint;
  const ModelOptions &options;
  const ModelConfig config;
  const scaleloom::WeightNames &names;
  OpBuilder builder;
  Location location;
  Value positions, frequencies;
  llvm::StringSet<> used;
};
} // namespace

Value ModelBuilder::getParameter(const std::string &name,
                                 ArrayRef<int64_t> shape) {
  const Weight &weight = checkpoint.get(name);
  const scaleloom::Tensor &tensor = weight.get();
  if (!llvm::equal(tensor.getShape(), shape))
    fail("'", weight.file, "': '", name, "' has shape ",
         scaleloom::formatShape(tensor.getShape()),
         ", but the model's config calls for ", scaleloom::formatShape(shape));
  const Format &format = tensor.getFormat();
  if (format.levels.empty()
          ? !llvm::is_contained(
                {ElementType::F32, ElementType::F16, ElementType::BF16},
                format.element)
          : shape.size() < 2)
    fail("'", weight.file, "': '", name, "' is ", format.toString(),
         ", and must be f32, f16 or bf16, or else a matrix with scales");
  used.insert(name);
  nameOps(name.substr(0, name.rfind(".weight")));
  return ParameterOp::create(builder, location,
                             getParameterType(builder.getContext(), tensor),
                             builder.getStringAttr(name), StringAttr());
}

Value ModelBuilder::widen(Value value) {
  if (getElementTypeOrSelf(value).isF32())
    return value;
  return createElementwise(
      builder, location, value, getShape(value.getType()), builder.getF32Type(),
      [](OpBuilder &inner, Location location, ValueRange x) {
        return createFloatCast(inner, location, x[0], inner.getF32Type());
      });
}

Value ModelBuilder::embed(Value tokens, Value table) {
  const Format format = getFormat(table.getType());
  MLIRContext *context = builder.getContext();
  if (!isa<ScaledType>(table.getType()))
    table = AssembleOp::create(
        builder, location,
        ScaledType::getUnpacked(context, getShape(table.getType()), format),
        table);
  SmallVector<int64_t> shape = {kTokens, config.hiddenSize};
  Value rows =
      GatherOp::create(builder, location,
                       ScaledType::getUnpacked(context, shape, format.perRow()),
                       table, tokens, "token");
  return DequantizeOp::create(builder, location, getFloats(shape), rows);
}

Value ModelBuilder::normalize(Value input, const std::string &layer) {
  Value weight =
      widen(getParameter(layer + ".weight", getShape(input.getType()).back()));
  return nn::RMSNormOp::create(builder, location, input.getType(), input,
                               weight, APFloat(config.epsilon));
}

/// Siblings get equal ops, which CSE makes one.
Value ModelBuilder::narrow(Value input, const Weight &weight,
                           ArrayRef<Projection> siblings) {
  if (!weight.get().getFormat().isQuantized())
    return input;
  StringRef mode = options.activations.empty()
                       ? StringRef(getImpliedActivations(checkpoint, weight))
                       : StringRef(options.activations);
  // With the largest of their calibrated scales, no sibling's input saturates.
  Value global;
  for (const Projection &sibling : siblings)
    if (mode == "nvfp4" &&
        checkpoint.get(sibling.layer + ".weight").inputScale) {
      Value scale = getParameter(sibling.layer + ".input_scale", {});
      global = global ? combine<arith::MaximumFOp>(global, scale) : scale;
    }
  llvm::Expected<Value> narrowed =
      narrowActivations(builder, location, input, mode, global);
  if (!narrowed)
    fail("'", weight.name, "': ", toString(narrowed.takeError()));
  return *narrowed;
}

SmallVector<Value> ModelBuilder::project(Value input,
                                         ArrayRef<Projection> siblings) {
  SmallVector<Value> results;
  for (const auto &[layer, rows, hasBias] : siblings) {
    Value weight = getParameter(layer + ".weight",
                                {rows, getShape(input.getType()).back()});
    Value lhs = narrow(input, checkpoint.get(layer + ".weight"), siblings);
    nameOps(layer);
    SmallVector<int64_t> shape = {kTokens, rows};
    Value result = DotOp::create(builder, location, getFloats(shape), lhs,
                                 weight, builder.getF32Type());
    if (hasBias.value_or(checkpoint.find(layer + ".bias") != nullptr)) {
      Value bias = widen(getParameter(layer + ".bias", rows));
      result = combine<arith::AddFOp>(
          result, createBroadcast(builder, location, bias, shape, 1));
    }
    results.push_back(result);
  }
  return results;
}

Value ModelBuilder::buildAttention(Value input, const std::string &layer,
                                   int64_t window) {
  const int64_t size = config.headSize, width = config.heads * size,
                keyWidth = config.keyHeads * size;
  SmallVector<Value> qkv =
      project(normalize(input, layer + names.attentionNorm),
              {{layer + names.query, width, config.hasQkvBias},
               {layer + names.key, keyWidth, config.hasQkvBias},
               {layer + names.value, keyWidth, config.hasQkvBias}});
  for (Value &heads : qkv)
    heads = createReshape(builder, location, heads,
                          {kTokens, getShape(heads.getType())[1] / size, size});
  for (auto [heads, norm] :
       llvm::zip(qkv, std::array{names.queryNorm, names.keyNorm})) {
    if (config.normalizesHeads)
      heads = normalize(heads, layer + norm);
    nameOps(layer + "rope");
    heads =
        nn::RopeOp::create(builder, location, heads.getType(), heads, positions,
                           frequencies, config.isRopeInterleaved);
  }
  nameOps(layer + "attention");
  Value attended = nn::AttentionOp::create(
      builder, location, qkv[0].getType(), qkv[0], qkv[1], qkv[2],
      APFloat(float(1 / std::sqrt(double(size)))),
      window ? builder.getI64IntegerAttr(window) : IntegerAttr());
  return project(createReshape(builder, location, attended, {kTokens, width}),
                 {{layer + names.attentionOutput, config.hiddenSize,
                   config.hasOutputBias}})[0];
}

Value ModelBuilder::buildMlp(Value input, const std::string &layer) {
  SmallVector<Value> gateUp =
      project(normalize(input, layer + names.mlpNorm),
              {{layer + names.gate, config.mlpSize, config.hasMlpBias},
               {layer + names.up, config.mlpSize, config.hasMlpBias}});
  auto gate = [](OpBuilder &inner, Location location, ValueRange x) {
    IndexBuilder at = {inner, location};
    Value one = at.make<arith::ConstantOp>(inner.getF32FloatAttr(1));
    Value denominator = at.make<arith::AddFOp>(
        one, at.make<math::ExpOp>(at.make<arith::NegFOp>(x[0])));
    return at.make<arith::MulFOp>(at.make<arith::DivFOp>(x[0], denominator),
                                  x[1]);
  };
  Value gated =
      createElementwise(builder, location, gateUp, {kTokens, config.mlpSize},
                        builder.getF32Type(), gate);
  return project(
      gated, {{layer + names.down, config.hiddenSize, config.hasMlpBias}})[0];
}

func::FuncOp ModelBuilder::createFunction(int64_t vocabulary) {
  const int64_t context =
      options.maxContext
          ? options.maxContext
          : std::min(config.context, ModelOptions::kDefaultContext);
  if (context < 1 || context > nn::kMaxContext)
    fail("--max-context must be from 1 to ", nn::kMaxContext, ", not ",
         context);
  if (context > config.context)
    emitWarning(UnknownLoc::get(builder.getContext()),
                "the model was trained for a context of only ")
        << config.context << " tokens";
  auto function = func::FuncOp::create(
      builder, location, "main",
      builder.getFunctionType(
          RankedTensorType::get({kTokens}, builder.getI32Type()),
          getFloats({kTokens, vocabulary})));
  function->setAttr(nn::NNDialect::kContextAttr,
                    builder.getI64IntegerAttr(context));
  function->setAttr(SLDialect::kMaxMAttr,
                    builder.getI64IntegerAttr(std::min(
                        context, options.chunk ? options.chunk
                                               : ModelOptions::kDefaultChunk)));
  builder.setInsertionPointToStart(function.addEntryBlock());
  return function;
}

/// A weight that we would leave out means that the model computes something
/// else.
void ModelBuilder::refuseUnusedWeights() const {
  for (const auto &[name, weight] : checkpoint.weights)
    if (!used.contains(name) && !scaleloom::isAuxiliary(name))
      fail("'", weight.file, "': '", name,
           "' has no place in the model that the config describes");
}

void ModelBuilder::build() {
  const auto [embedding, output] = config.findEnds(checkpoint);
  std::span<const int64_t> stored =
      checkpoint.get(embedding + ".weight").get().getShape();
  const int64_t vocabulary = config.vocabulary.value_or(
      stored.empty() || stored[0] == 0 ? 1 : stored[0]);
  Value tokens = createFunction(vocabulary).getArgument(0);
  Value hidden = embed(tokens, getParameter(embedding + ".weight",
                                            {vocabulary, config.hiddenSize}));

  nameOps("rope");
  positions =
      nn::PositionsOp::create(builder, location, tokens.getType(), tokens);
  frequencies = arith::ConstantOp::create(
      builder, location,
      DenseElementsAttr::get(getFloats(config.headSize / 2),
                             ArrayRef(config.ropeFrequencies)));
  // GGUF stores Llama 3's scaling as a divisor for each frequency.
  if (checkpoint.find("rope_freqs.weight"))
    frequencies = combine<arith::DivFOp>(
        frequencies,
        widen(getParameter("rope_freqs.weight", config.headSize / 2)));

  for (int64_t index = 0; index < config.layers; ++index) {
    const std::string layer = names.layer + std::to_string(index) + ".";
    hidden = combine<arith::AddFOp>(
        hidden, buildAttention(hidden, layer, config.windows[index]));
    hidden = combine<arith::AddFOp>(hidden, buildMlp(hidden, layer));
  }
  SmallVector<Value> logits =
      project(normalize(hidden, names.norm), {{output, vocabulary, false}});
  func::ReturnOp::create(builder, location, logits);

  refuseUnusedWeights();
  for (const std::string &warning : config.warnings)
    emitWarning(UnknownLoc::get(builder.getContext()), warning);
}

scaleloom::ConfigRecord ModelBuilder::record() const {
  scaleloom::ConfigRecord settings = scaleloom::recordConfig(checkpoint);
  if (!options.activations.empty())
    settings.erase(scaleloom::kActivationsSetting);
  if (options.maxContext || config.context > ModelOptions::kDefaultContext)
    settings.erase(scaleloom::kContextSetting);
  return settings;
}

OwningOpRef<ModuleOp> sl::importLanguageModel(MLIRContext *context,
                                              const WeightSource &source,
                                              const ModelOptions &options) {
  std::shared_ptr<const Checkpoint> checkpoint = source.open(context);
  if (!checkpoint)
    return nullptr;
  context->loadDialect<arith::ArithDialect, func::FuncDialect,
                       linalg::LinalgDialect, math::MathDialect, nn::NNDialect,
                       SLDialect, tensor::TensorDialect>();
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(context));
  WeightSource recorded = source;
  try {
    ModelBuilder builder(*module, *checkpoint, options);
    builder.build();
    recorded.config = builder.record();
  } catch (const scaleloom::Error &error) {
    emitError(module->getLoc(), error.what());
    return nullptr;
  }
  recorded.write(*module);
  return module;
}
