# The runtime opens this for --device=sim, so that it links no LLVM itself.
add_library(ScaleloomHipSimulator MODULE
  HipDriver.cpp
  HostKernel.cpp
  Workgroup.cpp
  ${PROJECT_SOURCE_DIR}/simulator/common/Memory.cpp)
scaleloom_set_options(ScaleloomHipSimulator)
target_compile_options(ScaleloomHipSimulator PRIVATE -O2)
target_include_directories(ScaleloomHipSimulator SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(ScaleloomHipSimulator PRIVATE LLVM ScaleloomHipHeaders ScaleloomSupport)
set_target_properties(ScaleloomHipSimulator PROPERTIES CXX_VISIBILITY_PRESET hidden)
