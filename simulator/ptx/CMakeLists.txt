# The double of the driver, the unit tests and the fuzzer link this archive.
scaleloom_add_library(ScaleloomSimulator
  Arithmetic.cpp
  AsyncCopy.cpp
  Barriers.cpp
  Block.cpp
  Cluster.cpp
  Control.cpp
  Conversions.cpp
  Cudnn.cpp
  CudnnGraph.cpp
  Decoder.cpp
  Driver.cpp
  Gpu.cpp
  Lanes.cpp
  LoadStore.cpp
  Ordering.cpp
  Ptx.cpp
  Tcgen05.cpp
  TensorCore.cpp
  WarpMma.cpp
  Wgmma.cpp
  LINK ScaleloomSimulatorCommon)
target_link_libraries(ScaleloomSimulator PRIVATE
  "$<BUILD_INTERFACE:ScaleloomCudaHeaders;nlohmann_json::nlohmann_json>")
scaleloom_optimize(ScaleloomSimulator -O2)

scaleloom_add_simulator_module(ScaleloomPtxSimulator Module.cpp
  LINK ScaleloomCudaHeaders ScaleloomSimulator)
