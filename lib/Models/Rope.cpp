//===- Rope.cpp - Rotary position embeddings ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Rope.h"
#include "scaleloom/Dialect/NN/IR/NNOps.h"
#include "support/Error.h"

#include <cmath>
#include <list>
#include <numbers>

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::models;

namespace {
class RopeReader {
public:
  RopeReader(Model &model, int64_t headSize, RopeSource source);
  Rope read();

private:
  /// A setting that config.json has as one of `members` of RoPE's object, or
  /// else as `outer` beside that object.
  Name key(StringRef members, const char *gguf = nullptr, StringRef outer = "");
  void setFrequencies(StringRef type);
  double getOriginalContext();
  double getFactor();
  void scaleAsLlama3();
  void scaleAsYarn();
  void scaleAsLongRope();
  bool takesLongFactors();
  void divideByTensor(Name name);

  Model &model;
  Settings &settings;
  const int64_t headSize;
  const RopeSource source;
  /// The paths of that object, in order of precedence.
  SmallVector<StringRef> objects;
  /// Owns the text that the results of `key` point to.
  std::list<std::string> spellings;
  double base = 0;
  std::vector<double> frequencies;
  Rope rope;
};
} // namespace

RopeReader::RopeReader(Model &model, int64_t headSize, RopeSource source)
    : model(model), settings(model.settings), headSize(headSize),
      source(source) {
  if (source.layers == RopeSource::Sliding)
    objects = {"rope_parameters.sliding_attention"};
  else if (source.layers == RopeSource::Full)
    objects = {"rope_scaling", "rope_parameters.full_attention"};
  else if (settings.peek({"rope_scaling"}).empty())
    objects = {"rope_scaling", "rope_parameters"};
  else
    objects = {"rope_scaling"};
}

Name RopeReader::key(StringRef members, const char *gguf, StringRef outer) {
  SmallVector<std::string> paths;
  for (StringRef object : objects)
    for (StringRef member : llvm::split(members, '|'))
      paths.push_back((object + "." + member).str());
  if (!outer.empty())
    paths.push_back(outer.str());
  return {spellings.emplace_back(llvm::join(paths, "|")).c_str(), gguf};
}

void RopeReader::setFrequencies(StringRef type) {
  const bool isSliding = source.layers == RopeSource::Sliding;
  base = settings.getNumber(
      key("rope_theta", isSliding ? "rope.freq_base_swa" : "rope.freq_base",
          isSliding ? "rope_local_base_freq" : "rope_theta"),
      10000);
  const Name part =
      key("partial_rotary_factor", nullptr,
          source.layers == RopeSource::All ? "partial_rotary_factor" : "");
  const Name count = {nullptr, isSliding ? "rope.dimension_count_swa"
                                         : "rope.dimension_count"};
  const bool isProportional = type == "proportional";
  if (!source.mayBePartial && !isProportional) {
    settings.expect(part, 1);
    settings.expect(count, headSize);
  }
  const int64_t turned = settings.getCount(
      count, int64_t(double(headSize) * settings.getNumber(part, 1)), 0);
  rope.size = isProportional ? headSize : turned;
  if (turned > headSize || rope.size < 2 || rope.size % 2 != 0)
    scaleloom::fail("'", model.checkpoint.path, "': RoPE cannot turn ", turned,
                    " elements of a head of ", headSize,
                    "; it takes an even number");
  // Proportional RoPE pairs the halves of the whole head, and gives the pairs
  // beyond the rotated part a frequency of 0.
  for (int64_t at = 0; at < rope.size; at += 2)
    frequencies.push_back(
        at + 1 < turned ? std::pow(base, -double(at) / double(rope.size)) : 0);
}

double RopeReader::getOriginalContext() {
  const Name outer = {"original_max_position_embeddings"};
  if (source.layers == RopeSource::All && !settings.get(outer).is_null())
    return settings.getNumber(outer);
  const Name inner = key("original_max_position_embeddings",
                         "rope.scaling.original_context_length");
  return settings.getNumber(settings.get(inner).is_null() ? kContext : inner);
}

double RopeReader::getFactor() {
  const Name factor = key("factor", "rope.scaling.factor");
  return settings.get(factor).is_null()
             ? settings.getNumber(kContext) / getOriginalContext()
             : settings.getNumber(factor);
}

/// Slows the long waves by `factor`, keeps the short ones, and blends between.
void RopeReader::scaleAsLlama3() {
  const double factor = settings.getNumber(key("factor")),
               low = settings.getNumber(key("low_freq_factor")),
               high = settings.getNumber(key("high_freq_factor")),
               trained = getOriginalContext();
  if (high < low)
    settings.refuse(key("high_freq_factor"),
                    "it must not be below 'low_freq_factor'");
  for (double &frequency : frequencies) {
    const double turns = trained * frequency / (2 * std::numbers::pi);
    const double kept = turns >= high  ? 1
                        : turns <= low ? 0
                                       : (turns - low) / (high - low);
    frequency *= kept + (1 - kept) / factor;
  }
}

/// As Llama 3, but the blend goes by a pair's index, and the scores grow with
/// the factor (Peng et al., "YaRN", sections 3.2 and 3.4).
void RopeReader::scaleAsYarn() {
  const double factor = getFactor(), trained = getOriginalContext();
  auto findPair = [&](Name turnsKey, double otherwise) {
    const double turns = settings.getNumberOrNone(turnsKey);
    return double(rope.size) / (2 * std::log(base)) *
           std::log(trained /
                    (2 * std::numbers::pi * (turns != 0 ? turns : otherwise)));
  };
  double low = findPair(key("beta_fast", "rope.scaling.yarn_beta_fast"), 32),
         high = findPair(key("beta_slow", "rope.scaling.yarn_beta_slow"), 1);
  if (settings.getFlag(key("truncate", "rope.scaling.yarn_truncate"),
                       !settings.isGguf() || source.truncatesInGguf)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, double(rope.size - 1));
  for (auto [pair, frequency] : llvm::enumerate(frequencies)) {
    const double slowed = std::clamp(
        (double(pair) - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
    frequency *= 1 - slowed + slowed / factor;
  }

  auto grow = [&](double weight) {
    return 1 + 0.1 * weight * std::log(std::max(factor, 1.0));
  };
  // GGUF stores only `mscale_all_dim`, times 0.1, and takes `mscale` as equal.
  const double all =
      settings.getNumberOrNone(
          key("mscale_all_dim", "rope.scaling.yarn_log_multiplier")) *
      (settings.isGguf() ? 10 : 1);
  const double turned =
      settings.isGguf() ? all : settings.getNumberOrNone(key("mscale"));
  rope.scoreFactor = grow(all) * grow(all);
  rope.magnitude = settings.getNumberOrNone(key("attention_factor"));
  if (rope.magnitude == 0)
    rope.magnitude =
        all != 0 && turned != 0 ? grow(turned) / grow(all) : grow(1);

  settings.expect(key("extrapolation_factor", "rope.scaling.yarn_ext_factor"),
                  1);
  settings.ignore(key("finetuned"));
  const Name unused = key("attn_factor", "rope.scaling.yarn_attn_factor");
  settings.ignore(unused);
  if (settings.peek(unused, 1) != 1)
    model.warn(
        settings.isGguf()
            ? "'yarn_attn_factor' is ignored, as it is by llama.cpp"
            : "YaRN's 'attn_factor' is ignored, as it is by transformers");
}

/// transformers changes factors when a sequence outgrows the original context,
/// and computes it all again. We choose once, as llama.cpp does.
bool RopeReader::takesLongFactors() {
  const auto original = int64_t(getOriginalContext());
  if (model.context > original)
    model.warn("LongRoPE takes its long factors at every position, as the "
               "context may pass " +
               Twine(original) + " tokens; for the short ones, use " +
               "--max-context=" + Twine(original));
  return model.context > original;
}

void RopeReader::scaleAsLongRope() {
  const double factor = getFactor();
  rope.magnitude = settings.getNumberOrNone(key("attention_factor"));
  if (rope.magnitude == 0)
    rope.magnitude = std::sqrt(1 + std::log(std::max(factor, 1.0)) /
                                       std::log(getOriginalContext()));
  settings.ignore(key("long_factor|short_factor"));
  const Name chosen = key(takesLongFactors() ? "long_factor" : "short_factor");
  const Json divisors = settings.get(chosen);
  if (!divisors.is_array() || divisors.size() != frequencies.size() ||
      !llvm::all_of(divisors,
                    [](const Json &x) { return x.is_number() && x > 0; }))
    settings.refuse(chosen, "it must list " + Twine(frequencies.size()) +
                                " positive numbers");
  for (auto [frequency, divisor] : llvm::zip(frequencies, divisors))
    frequency /= divisor.get<double>();
}

void RopeReader::divideByTensor(Name name) {
  rope.frequencies = model.map(
      [](Scalar frequency, Scalar by) { return frequency / by; },
      rope.frequencies, model.getFloats(model.locate(name), rope.size / 2));
}

Rope RopeReader::read() {
  // GGUF's scaling is that of the layers with full attention.
  const bool isScaled =
      !settings.isGguf() || source.layers != RopeSource::Sliding;
  const Name typeKey = key("rope_type|type", "rope.scaling.type");
  std::string type = scaleloom::toText(
      isScaled ? settings.get(typeKey, settings.isGguf() ? "linear" : "default")
               : "none");
  if (type == "su" || (type == "yarn" && settings.getType() == "phi3"))
    type = "longrope";
  setFrequencies(type);

  if (type == "linear" || type == "proportional") {
    const Name factor = key("factor", "rope.scaling.factor|rope.scale_linear");
    const double slowdown = settings.isGguf() || type == "proportional"
                                ? settings.getNumberOrNone(factor)
                                : settings.getNumber(factor);
    for (double &frequency : frequencies)
      frequency /= slowdown != 0 ? slowdown : 1;
  } else if (type == "llama3") {
    scaleAsLlama3();
  } else if (type == "yarn") {
    scaleAsYarn();
  } else if (type == "longrope") {
    if (!settings.isGguf())
      scaleAsLongRope();
  } else if (type != (settings.isGguf() ? "none" : "default")) {
    settings.refuse(typeKey, "RoPE may be 'default', 'linear', 'llama3', "
                             "'yarn', 'longrope' or 'proportional'");
  }

  model.nameOps("rope");
  rope.isInterleaved = source.isInterleaved;
  rope.frequencies = model.getConstant(
      std::vector<float>(frequencies.begin(), frequencies.end()));
  // Multimodal RoPE gives a text token three equal positions, so its sections
  // do not matter.
  settings.ignore(key("mrope_section|mrope_interleaved|"
                      "original_max_position_embeddings",
                      "rope.dimension_sections|rope.section_order|"
                      "rope.scaling.original_context_length|"
                      "rope.scaling.factor"));
  if (!settings.isGguf()) {
    for (StringRef object : objects)
      settings.refuseUnread(object);
    return rope;
  }
  if (!isScaled)
    return rope;

  // GGUF stores other kinds of scaling as a divisor for each frequency.
  const Name common = {nullptr, "/rope_freqs"},
             longer = {nullptr, "/rope_factors_long"},
             shorter = {nullptr, "/rope_factors_short"};
  if (model.has(common))
    divideByTensor(common);
  if (model.has(longer) || type == "longrope") {
    divideByTensor(takesLongFactors() ? longer : shorter);
    model.skip(model.locate(longer));
    model.skip(model.locate(shorter));
  }
  rope.magnitude *=
      settings.getNumber({nullptr, "rope.scaling.attn_factor"}, 1);
  return rope;
}

Rope models::readRope(Model &model, int64_t headSize, RopeSource source) {
  return RopeReader(model, headSize, source).read();
}

Value Rope::apply(Model &model, Value heads) const {
  model.nameOps(model.prefix + "rope");
  return nn::RopeOp::create(model.builder, model.location, heads.getType(),
                            heads, model.positions, frequencies, isInterleaved);
}
