scaleloom_add_mlir_library(ScaleloomCodeGen
  DeviceCode.cpp
  DeviceFunction.cpp
  ElementBuilder.cpp
  HostCode.cpp
  KernelEntry.cpp
  KernelLibrary.cpp
  LLVMLowering.cpp
  TileFunctions.cpp
  TileLibrary.cpp
  LINK ScaleloomTransforms)
set_source_files_properties(LLVMLowering.cpp PROPERTIES
  COMPILE_DEFINITIONS SCALELOOM_LLVM_BIN="${LLVM_TOOLS_BINARY_DIR}")
