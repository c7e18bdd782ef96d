//===- Checkpoint.h - A checkpoint's weights, by logical name ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHTS_CHECKPOINT_H
#define SCALELOOM_RUNTIME_WEIGHTS_CHECKPOINT_H

#include "weights/Container.h"
#include "weights/PlanarStorage.h"

#include <mutex>

namespace scaleloom {

/// What the user must state, because a checkpoint's files do not record it.
struct ReadOptions {
  /// Each takes the text of a command line's flag, and throws if it is invalid.
  void setScaleLayout(std::string_view text);
  void setNibbleOrder(std::string_view text);

  /// The layout of block scales in safetensors. By default their shape decides.
  std::optional<Layout> scaleLayout;
  NibbleOrder nibbleOrder = NibbleOrder::LowFirst;
  /// Reads only this rank's shards of a checkpoint that was packed for tensor
  /// parallelism. By default each weight is read whole.
  std::optional<int64_t> rank;
  /// An adapter beside the weights is then a warning, and not an error.
  bool allowsAdapter = false;
  /// The rank whose part the views `[rows ...]` and `[columns ...]` show.
  int64_t sharingRank = 0;
};

/// The files, other than configs, that belong with a folder's weights.
inline constexpr const char *kCompanionFiles[] = {"added_tokens.json",
                                                  "chat_template.jinja",
                                                  "chat_template.json",
                                                  "generation_config.json",
                                                  "LICENSE",
                                                  "merges.txt",
                                                  "special_tokens_map.json",
                                                  "tokenizer.json",
                                                  "tokenizer.model",
                                                  "tokenizer_config.json",
                                                  "vocab.json"};

/// One logical tensor, which a file may store as several parts.
struct Weight {
  /// Throws the fault, if there is one.
  const Tensor &get() const;
  /// The names under which a checkpoint has `inputScale`, as an f32, and
  /// `inputOrder`, as i32 [K], or for a stack [matrices, K].
  std::string getInputScaleName() const;
  std::string getInputOrderName() const;

  /// `layer.weight`, whatever its parts are called.
  std::string name;
  std::string file;
  /// Nothing if it cannot be read; `fault` then says why.
  std::optional<Tensor> tensor;
  std::string fault;

  /// Whose conventions its parts follow, as in "modelopt"; or "dense".
  std::string convention = "dense";
  /// What the stored global scale is: "multiplier", "divisor", "amax" or
  /// "none".
  std::string global = "none";
  /// What each of those facts was inferred from.
  struct {
    std::string format, shape, layout, global;
  } evidence;

  /// The calibrated global scale of its activations, as a multiplier.
  std::optional<float> inputScale;
  /// With activation order, column `j` of `tensor` multiplies the input's
  /// column `inputOrder[j]`. Empty if the columns are in their own order.
  std::vector<int32_t> inputOrder;

  /// For a view, the stored weights that it shows.
  std::vector<const Weight *> sources;
};

class Checkpoint {
public:
  /// Reads only headers and configs. Throws if a file is missing or damaged; a
  /// fault in one weight is thrown when that weight is used.
  explicit Checkpoint(const std::string &path, const ReadOptions &options = {});

  /// A layer's calibrated `inputScale` is found too, as `layer.input_scale`,
  /// and its `inputOrder` as `layer.input_order`. So are views:
  ///
  ///   experts.*.up.weight    a stack of those numbered from 0
  ///   NAME[start:stop%n]     those rows of every n
  ///   NAME[T]                each matrix transposed
  ///   NAME[joined]           one matrix with the rows of all
  ///   NAME[rows part/size]   a rank's share, or with `columns`; see Share.h
  const Weight *find(const std::string &name) const;
  /// Throws, with a suggestion, if there is none.
  const Weight &get(const std::string &name) const;

  /// `names` are all the tensors that a graph reads. Returns an error message
  /// if one has an `inputOrder` that the graph does not read, since its columns
  /// would then meet the wrong inputs.
  std::optional<std::string>
  findIgnoredOrder(std::span<const std::string> names) const;

  /// `files`, and the index, configs and tokenizer beside them.
  std::vector<std::string> getAllFiles() const;

  std::string path;
  std::vector<std::string> files;
  /// Where its tokenizer is; empty for a file that stands alone.
  std::string folder;
  std::map<std::string, Weight> weights;

  /// `config.json`, with `hf_quant_config.json` as its member of that name.
  Json config = Json::object();
  /// Null unless it is, or was made from, a GGUF file.
  Json gguf;
  /// Null unless sl-weights packed it.
  Json packing;
  std::vector<std::string> warnings;

private:
  void deriveInputs(const Weight &weight) const;
  std::optional<Weight> makeView(const std::string &name) const;
  std::optional<Weight> makeStack(const std::string &name) const;

  std::string entry;
  int64_t sharingRank;
  /// Input scales and orders, and the views that were asked for.
  mutable std::map<std::string, Weight> derived;
  std::unique_ptr<std::recursive_mutex> mutex =
      std::make_unique<std::recursive_mutex>();
};

/// `getAllFiles` of the checkpoint at `path`, or only `path` if there is none.
std::vector<std::string> listCheckpointFiles(const std::string &path);

/// Throws if an output would overwrite a file of the checkpoint at `path`,
/// which may be empty.
void protectCheckpoint(const std::string &path,
                       std::span<const std::string> outputs);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_WEIGHTS_CHECKPOINT_H
