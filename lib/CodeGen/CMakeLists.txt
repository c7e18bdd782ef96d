scaleloom_add_mlir_library(ScaleloomCodeGen
  DeviceCode.cpp
  DeviceFunction.cpp
  ElementBuilder.cpp
  HostCode.cpp
  KernelEntry.cpp
  KernelLibrary.cpp
  LLVMLowering.cpp
  MachineCode.cpp
  TileFunctions.cpp
  TileLibrary.cpp
  LINK ScaleloomTransforms)
set_source_files_properties(MachineCode.cpp PROPERTIES
  COMPILE_DEFINITIONS SCALELOOM_LLVM_BIN="${LLVM_TOOLS_BINARY_DIR}")
