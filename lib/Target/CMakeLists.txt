scaleloom_add_mlir_library(ScaleloomTarget
  Catalogue.cpp
  Cudnn.cpp
  KernelRules.cpp
  Kernels.cpp
  Target.cpp
  LINK ScaleloomDialect)

scaleloom_add_mlir_library(ScaleloomPlanEmitter
  CPU/CodeGen.cpp
  CPU/HostSteps.cpp
  CPU/TileFunctions.cpp
  CPU/TileLibrary.cpp
  Glue/ElementBuilder.cpp
  Glue/Lowering.cpp
  GPU/DeviceCode.cpp
  GPU/DeviceSteps.cpp
  GPU/DotSteps.cpp
  GPU/ElementFunction.cpp
  GPU/KernelBitcode.cpp
  GPU/KernelLibrary.cpp
  GPU/LaunchBuilder.cpp
  Plan/MemoryPlanner.cpp
  Plan/PlanBuilder.cpp
  Plan/PlanEmitter.cpp
  Plan/Storage.cpp
  LINK ScaleloomABI ScaleloomTarget ScaleloomTransforms)
set_source_files_properties(Glue/Lowering.cpp PROPERTIES
  COMPILE_DEFINITIONS SCALELOOM_LLVM_BIN="${LLVM_TOOLS_BINARY_DIR}")

add_subdirectory(GPU/kernels)
add_dependencies(ScaleloomPlanEmitter ScaleloomKernelBitcode)
set_source_files_properties(GPU/KernelBitcode.cpp PROPERTIES
  COMPILE_DEFINITIONS SCALELOOM_KERNEL_BITCODE="${CMAKE_CURRENT_BINARY_DIR}/GPU/kernels"
  OBJECT_DEPENDS "${kernel_bitcode}")
