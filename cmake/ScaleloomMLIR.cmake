# Finds MLIR 22, and defines helpers for the code that uses them.

find_package(MLIR CONFIG QUIET HINTS /usr/lib/llvm-22/lib/cmake/mlir)
# MLIR's version file rejects a request for "22", so it is tested here.
if(NOT MLIR_FOUND OR NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "The compiler needs MLIR 22. Set MLIR_DIR to its "
    "lib/cmake/mlir folder, or build the runtime alone with "
    "-DSCALELOOM_BUILD_COMPILER=OFF.")
endif()

list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

# The shared libraries: MLIR's own helpers would mix in static copies.
add_library(ScaleloomMLIR INTERFACE)
target_link_libraries(ScaleloomMLIR INTERFACE MLIR LLVM)
target_include_directories(ScaleloomMLIR INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(ScaleloomMLIR SYSTEM INTERFACE
  "$<BUILD_INTERFACE:${LLVM_INCLUDE_DIRS};${MLIR_INCLUDE_DIRS};${PROJECT_BINARY_DIR}/include>")
target_compile_options(ScaleloomMLIR INTERFACE
  "$<BUILD_INTERFACE:$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>>")

# Upstream headers are nearly all of the compile time.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/pch.cpp CONTENT "")
add_library(ScaleloomPCH OBJECT ${PROJECT_BINARY_DIR}/pch.cpp)
scaleloom_set_options(ScaleloomPCH)
target_link_libraries(ScaleloomPCH PRIVATE ScaleloomMLIR)
target_precompile_headers(ScaleloomPCH PRIVATE
  <llvm/ADT/TypeSwitch.h>
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/Linalg/IR/Linalg.h>
  <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/Tensor/IR/Tensor.h>
  <mlir/IR/DialectImplementation.h>
  <mlir/IR/PatternMatch.h>
  <mlir/Pass/PassManager.h>)

function(scaleloom_use_mlir target)
  target_link_libraries(${target} PUBLIC ScaleloomMLIR)
  target_precompile_headers(${target} REUSE_FROM ScaleloomPCH)
  add_dependencies(${target} ScaleloomIncGen)
endfunction()

function(scaleloom_add_mlir_library name)
  scaleloom_add_library(${name} ${ARGN})
  scaleloom_use_mlir(${name})
endfunction()

# The objects are built apart, as an executable's -fPIE would reject the PCH.
function(scaleloom_add_mlir_tool name)
  cmake_parse_arguments(ARG "" "" LINK ${ARGN})
  add_library(${name}-objects OBJECT ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name}-objects PUBLIC ${ARG_LINK})
  scaleloom_set_options(${name}-objects)
  scaleloom_use_mlir(${name}-objects)
  scaleloom_add_executable(${name} LINK ${name}-objects)
endfunction()

# Has a tool or a module hold all of the compiler and export it, for users' plugins.
function(scaleloom_export_compiler target)
  set(libraries
    ScaleloomCodeGen ScaleloomConversion ScaleloomDialect ScaleloomImport
    ScaleloomIR ScaleloomLayout ScaleloomPipelines ScaleloomPlanEmitter ScaleloomSerializer
    ScaleloomStableHLOStandIn ScaleloomStableHLOToSL ScaleloomTarget ScaleloomTransforms)
  list(JOIN libraries , joined)
  set_target_properties(${target} PROPERTIES
    ENABLE_EXPORTS ON LINK_LIBRARY_OVERRIDE "WHOLE_ARCHIVE,${joined}")
endfunction()
