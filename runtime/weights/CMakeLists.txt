# Boost.Regex needs no library of its own since 1.76, whose folder this is.
find_path(BOOST_REGEX_INCLUDE_DIR boost/regex/v5/regex.hpp REQUIRED)

scaleloom_add_library(ScaleloomWeights
  Bytes.cpp
  Checkpoint.cpp
  Config.cpp
  ConfigRecord.cpp
  Container.cpp
  Conventions.cpp
  ConvertedStorage.cpp
  Fingerprint.cpp
  GgmlStorage.cpp
  Gguf.cpp
  Gptq.cpp
  Json.cpp
  Layers.cpp
  Load.cpp
  PackedFile.cpp
  PackedStorage.cpp
  PlanarStorage.cpp
  Producers.cpp
  Regex.cpp
  Safetensors.cpp
  Setting.cpp
  Share.cpp
  Tensor.cpp
  TorchaoIntegers.cpp
  Views.cpp
  WeightBuilder.cpp
  LINK ScaleloomRuntimeCPU $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_include_directories(ScaleloomWeights SYSTEM PRIVATE ${BOOST_REGEX_INCLUDE_DIR})
scaleloom_optimize(ScaleloomWeights -O3)
