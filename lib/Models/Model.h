//===- Model.h - A language model as it is built ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_MODELS_MODEL_H
#define SCALELOOM_LIB_MODELS_MODEL_H

#include "Scalar.h"
#include "Settings.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Models/LanguageModel.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::sl::models {

inline constexpr int64_t kTokens = ShapedType::kDynamic;

/// Builds a function from a checkpoint's weights. This class, and the blocks
/// that use it, throw for a weight that is missing or has the wrong shape. No
/// exception may pass through MLIR, so do not call them from its callbacks.
class Model {
public:
  Model(ModuleOp module, const scaleloom::Checkpoint &checkpoint,
        const ModelOptions &options);

  /// Creates the function. The family's defaults must be set by now.
  void start();
  /// Returns the logits, and refuses any weight or setting that was not read,
  /// since ignoring it would silently change the model.
  void finish(Value logits);
  /// Makes names and settings refer to that layer, or with -1 to none.
  void enterLayer(int64_t index);

  /// The tensor `name + suffix`, under the first synonym that the checkpoint
  /// has, or else the first.
  std::string locate(Name name, StringRef suffix = ".weight") const;
  bool has(Name name, StringRef suffix = ".weight") const;
  Value getParameter(const std::string &name, ArrayRef<int64_t> shape);
  /// A plain tensor, as f32. The file may give it other axes of size 1.
  Value getFloats(const std::string &name, ArrayRef<int64_t> shape);
  /// Accepts a tensor, if it is there, that has no part in the result.
  void skip(const std::string &name) { used.insert(name); }

  /// Applies a formula to each element. An input with fewer axes than the first
  /// is broadcast along the leading ones.
  template <typename Formula, typename... Values>
  Value map(Formula formula, Values... inputs) {
    return mapElements({inputs...}, [&](ArrayRef<Scalar> x) {
      return [&]<size_t... Index>(std::index_sequence<Index...>) {
        return formula(x[Index]...);
      }(std::index_sequence_for<Values...>());
    });
  }
  /// `input + factor * branch`.
  Value add(Value input, Value branch, double factor = 1);
  Value scale(Value input, double factor);
  Value reshape(Value input, ArrayRef<int64_t> shape);
  /// Floats that `body` computes from their positions.
  Value generate(ArrayRef<int64_t> shape,
                 function_ref<Value(IndexBuilder &, ValueRange)> body);
  Value getConstant(ArrayRef<float> values);

  /// RMSNorm over the last axis, with the weight `name`, or with none.
  Value normalize(Value input, Name name);
  Value normalize(Value input, Value weight = {});

  /// Gives the ops that are built next this name as their location.
  void nameOps(const Twine &name);
  void warn(const Twine &message);
  RankedTensorType getFloatsType(ArrayRef<int64_t> shape) {
    return RankedTensorType::get(shape, builder.getF32Type());
  }

  const scaleloom::Checkpoint &checkpoint;
  const ModelOptions &options;
  Settings settings;
  OpBuilder builder;
  Location location;

  /// These are set by `start`.
  int64_t layers = 0, hiddenSize = 0, context = 0;
  double epsilon = 0;
  Value tokens, positions;
  /// What the names of the current layer's weights start with.
  std::string prefix;

  /// Whether transformers multiplies a norm by 1 + weight. GGUF stores the sum.
  bool hasZeroCentredNorms = false;
  bool hasExperts = false;

private:
  Value mapElements(ArrayRef<Value> inputs,
                    function_ref<Scalar(ArrayRef<Scalar>)> formula);
  void refuseForeignSettings();
  void refuseUnusedWeights();

  func::FuncOp function;
  std::string modelPrefix;
  /// Layers after the last, that predict further tokens.
  int64_t extraLayers = 0;
  llvm::StringSet<> used;
  std::vector<std::string> warnings;
};

/// The models of one architecture. Each file of Families/ defines one, named
/// after the file.
struct Family {
  /// The values of `model_type`, and of GGUF's `general.architecture`.
  Name types;
  void (*build)(Model &);
};

#define FAMILY(Name) extern const Family k##Name;
#include "Families.def"
#undef FAMILY

} // namespace mlir::sl::models

#endif // SCALELOOM_LIB_MODELS_MODEL_H
