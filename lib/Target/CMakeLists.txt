scaleloom_add_mlir_library(ScaleloomTarget
  Kernels.cpp
  Target.cpp
  LINK ScaleloomDialect)

scaleloom_add_mlir_library(ScaleloomCPUTarget
  CPU/CodeGen.cpp
  CPU/MemoryPlanner.cpp
  CPU/PlanEmitter.cpp
  CPU/Storage.cpp
  CPU/TileFunctions.cpp
  LINK ScaleloomPlan ScaleloomTarget ScaleloomTransforms)
set_source_files_properties(CPU/CodeGen.cpp PROPERTIES
  COMPILE_DEFINITIONS SCALELOOM_LLVM_BIN="${LLVM_TOOLS_BINARY_DIR}")
