//===- ConfigRecord.h - What a graph took from a config ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHTS_CONFIGRECORD_H
#define SCALELOOM_RUNTIME_WEIGHTS_CONFIGRECORD_H

#include <map>
#include <string>

namespace scaleloom {

class Checkpoint;

/// The settings that a language model's graph was built from, as text. A key
/// is a `Setting`, which says where to look, so that the runtime can check
/// weights without knowing their family. Plans hold them: a key's text must
/// stay the same in later releases.
using ConfigRecord = std::map<std::string, std::string>;

/// This key is left out of a record if --activations overrode the checkpoint.
inline constexpr const char *kActivationsSetting = "activations";

/// The entries that follow from the weights: how many there are, and the
/// activations that they imply.
ConfigRecord recordWeights(const Checkpoint &checkpoint);

/// Throws, naming them, if the checkpoint has other settings than `record`.
/// For a checkpoint with no config, only the number of weights is compared.
void checkConfig(const Checkpoint &checkpoint, const ConfigRecord &record);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_WEIGHTS_CONFIGRECORD_H
