# Shared by the compiler and the runtime, so it must not use LLVM.
scaleloom_add_library(ScaleloomLayout
  Chain.cpp
  Chip.cpp
  DotKernel.cpp
  ElementType.cpp
  Format.cpp
  Layout.cpp
  Movement.cpp
  PanelLayout.cpp
  Quantize.cpp
  RecordLayout.cpp
  View.cpp)
target_compile_options(ScaleloomLayout PRIVATE -O2)
target_include_directories(ScaleloomLayout PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime;${PROJECT_SOURCE_DIR}/runtime/include>")
