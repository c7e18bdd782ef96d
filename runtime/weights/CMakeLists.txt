scaleloom_add_library(ScaleloomWeights
  Bytes.cpp
  Checkpoint.cpp
  Config.cpp
  Container.cpp
  Conventions.cpp
  GgmlStorage.cpp
  Gguf.cpp
  Json.cpp
  Load.cpp
  PackedFile.cpp
  PackedStorage.cpp
  PlanarStorage.cpp
  Safetensors.cpp
  Tensor.cpp
  WeightBuilder.cpp
  LINK ScaleloomRuntimeCPU $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
scaleloom_optimize(ScaleloomWeights -O3)
