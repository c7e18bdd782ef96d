//===- PackedFile.h - Checkpoints that sl-weights pack wrote ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A safetensors file whose metadata `scaleloom.packing` is JSON:
//
//   {"version": 1, "target": "sm_100a", "ranks": 2, "weights": {NAME: {
//       "element": "f4E2M1FN", "zero": 0, "shape": [N, K],
//       "levels": [
//         {"type": "f8E4M3FN", "rows": 1, "columns": 16, "offset": false}],
//       "layout": "swizzled_128x4", "split": "K", "input_scale": 0.01}}}
//
// In a level, a size of 0 stands for the whole axis. A weight's parts are U8
// tensors called NAME.rankR.partI: its panels, or else its codes and then each
// level's scales. Only a weight with a "split" has parts for ranks above 0. Any
// other tensor is dense.
//
// Version 2 is written only if a weight has one of these: "sections": 2, if
// each rank has its share of both halves, and "input_order": true, if there is
// an I32 tensor NAME.input_order.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHTS_PACKEDFILE_H
#define SCALELOOM_RUNTIME_WEIGHTS_PACKEDFILE_H

#include "weights/Checkpoint.h"

namespace scaleloom {

inline constexpr const char *kPackingKey = "scaleloom.packing";
inline constexpr const char *kConfigKey = "scaleloom.config";
inline constexpr const char *kGgufKey = "scaleloom.gguf";
inline constexpr int kPackingVersion = 2;

struct PackedEntry {
  /// Throws if it is invalid.
  static PackedEntry fromJson(const Json &json);
  Json toJson() const;
  /// The oldest version that can hold it.
  int getVersion() const { return sections > 1 || hasInputOrder ? 2 : 1; }

  /// The storage of one shard, whose part `i` is `parts(i)`.
  std::shared_ptr<const Storage>
  createStorage(const std::function<Bytes(size_t)> &parts) const;

  Format format;
  std::vector<int64_t> shape;
  /// Nothing for panels.
  std::optional<Layout> layout;
  std::optional<Axis> split;
  std::optional<float> inputScale;
  int64_t sections = 1;
  bool hasInputOrder = false;
};

std::string getPartName(const std::string &weight, int64_t rank, size_t part);
std::string getOrderPartName(const std::string &weight);

std::map<std::string, Weight> readPacked(const Container &container,
                                         const Json &packing,
                                         const ReadOptions &options);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_WEIGHTS_PACKEDFILE_H
