# Each simulator is a module that the runtime opens on request. Its copies of our
# libraries are hidden, so that they stay apart from the program's.
function(scaleloom_add_simulator_module name)
  cmake_parse_arguments(ARG "" "" LINK ${ARGN})
  add_library(${name} MODULE ${ARG_UNPARSED_ARGUMENTS})
  scaleloom_set_options(${name})
  scaleloom_optimize(${name} -O2)
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden)
endfunction()

scaleloom_add_library(ScaleloomSimulatorCommon common/Memory.cpp LINK ScaleloomABI)
scaleloom_optimize(ScaleloomSimulatorCommon -O2)
target_include_directories(ScaleloomSimulatorCommon PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)

if(SCALELOOM_HAS_CUDA)
  add_subdirectory(ptx)
endif()
# It compiles kernels with LLVM.
if(SCALELOOM_HAS_HIP AND SCALELOOM_BUILD_COMPILER)
  add_subdirectory(amdgcn)
endif()
