scaleloom_add_mlir_library(ScaleloomTarget
  Catalogue.cpp
  ../Backend/Cudnn/Rules.cpp
  ../Backend/GPU/Rules.cpp
  Kernels.cpp
  Target.cpp
  LINK ScaleloomDialect)

scaleloom_add_mlir_library(ScaleloomPlanEmitter
  ../CodeGen/HostCode.cpp
  CPU/HostSteps.cpp
  ../CodeGen/TileFunctions.cpp
  ../CodeGen/TileLibrary.cpp
  ../CodeGen/ElementBuilder.cpp
  ../CodeGen/LLVMLowering.cpp
  ../CodeGen/DeviceCode.cpp
  GPU/DeviceSteps.cpp
  GPU/DotSteps.cpp
  ../CodeGen/DeviceFunction.cpp
  GPU/KernelBitcode.cpp
  ../CodeGen/KernelLibrary.cpp
  GPU/LaunchBuilder.cpp
  Plan/MemoryPlanner.cpp
  Plan/PlanBuilder.cpp
  Plan/PlanEmitter.cpp
  Plan/Storage.cpp
  LINK ScaleloomABI ScaleloomTarget ScaleloomTransforms)
set_source_files_properties(../CodeGen/LLVMLowering.cpp PROPERTIES
  COMPILE_DEFINITIONS SCALELOOM_LLVM_BIN="${LLVM_TOOLS_BINARY_DIR}")

add_subdirectory(../Backend/GPU/device GPU/kernels)
add_dependencies(ScaleloomPlanEmitter ScaleloomKernelBitcode)
set_source_files_properties(GPU/KernelBitcode.cpp PROPERTIES
  COMPILE_DEFINITIONS SCALELOOM_KERNEL_BITCODE="${CMAKE_CURRENT_BINARY_DIR}/GPU/kernels"
  OBJECT_DEPENDS "${kernel_bitcode}")
