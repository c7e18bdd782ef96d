# Options, flags and helpers for every target, in the runtime and outside it.

option(SCALELOOM_CUDA "Build the CUDA device, if its headers are found" ON)
option(SCALELOOM_HIP "Build the HIP device, if its headers are found" ON)
option(SCALELOOM_MPI "Build the collectives, if Open MPI's header is found" ON)
option(SCALELOOM_FUZZ "Link the fuzz targets with libFuzzer" OFF)
set(SCALELOOM_SANITIZE "" CACHE STRING "Sanitizers, as in address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# An installed tool needs nothing of ours, and finds LLVM where the build did.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
    ${CCACHE})
endif()

include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=lld SCALELOOM_HAVE_LLD)
if(SCALELOOM_HAVE_LLD)
  add_link_options(-fuse-ld=lld)
endif()

if(SCALELOOM_SANITIZE)
  add_compile_options(-fsanitize=${SCALELOOM_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${SCALELOOM_SANITIZE})
endif()

if(SCALELOOM_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

function(scaleloom_set_options target)
  # The quantize rules are stated to the bit, so no multiply may fuse unasked.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wno-unused-parameter -ffp-contract=off)
  # g++ 12 gives hundreds of false warnings in its own headers, which would bury an error.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    target_compile_options(${target} PRIVATE -Wno-maybe-uninitialized -Wno-restrict)
  endif()
endfunction()

# For code whose speed matters in every build but a sanitized one.
function(scaleloom_optimize target level)
  if(NOT SCALELOOM_SANITIZE)
    target_compile_options(${target} PRIVATE ${level})
  endif()
endfunction()

# Headers are most of the time that the compiler and clang-tidy take, so under
# CMAKE_UNITY_BUILD the sources of one folder are one translation unit.
function(scaleloom_unite_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source ${ARGN})
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "in_${folder}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# scaleloom_add_library(name sources... [LINK libraries...])
function(scaleloom_add_library name)
  cmake_parse_arguments(ARG "" "" LINK ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
  scaleloom_set_options(${name})
  scaleloom_unite_folders(${name} ${ARG_UNPARSED_ARGUMENTS})
endfunction()

# scaleloom_add_executable(name sources... [LINK libraries...])
function(scaleloom_add_executable name)
  cmake_parse_arguments(ARG "" "" LINK ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  scaleloom_set_options(${name})
  scaleloom_unite_folders(${name} ${ARG_UNPARSED_ARGUMENTS})
endfunction()
