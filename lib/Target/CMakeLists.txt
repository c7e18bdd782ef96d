scaleloom_add_mlir_library(ScaleloomTarget
  Cudnn.cpp
  Kernels.cpp
  Target.cpp
  LINK ScaleloomDialect)

scaleloom_add_mlir_library(ScaleloomPlanEmitter
  CPU/CodeGen.cpp
  CPU/HostSteps.cpp
  CPU/TileFunctions.cpp
  CPU/TileLibrary.cpp
  GPU/DeviceSteps.cpp
  Plan/MemoryPlanner.cpp
  Plan/PlanBuilder.cpp
  Plan/PlanEmitter.cpp
  Plan/Storage.cpp
  LINK ScaleloomPlan ScaleloomTarget ScaleloomTransforms)
set_source_files_properties(CPU/CodeGen.cpp PROPERTIES
  COMPILE_DEFINITIONS SCALELOOM_LLVM_BIN="${LLVM_TOOLS_BINARY_DIR}")
