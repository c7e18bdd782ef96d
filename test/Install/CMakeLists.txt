# A project outside ours: each program links one installed target, and nothing else.
cmake_minimum_required(VERSION 3.25)
project(UseScaleloom LANGUAGES C CXX)
find_package(Scaleloom 0.1 REQUIRED)
enable_testing()

foreach(source UseCAPI.c UseCompiler.cpp UseLayout.cpp UseSupport.cpp UseTransforms.cpp)
  string(REGEX REPLACE "Use(.*)\\..*" "\\1" target ${source})
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE Scaleloom::${target})
  add_test(NAME ${target} COMMAND ${target})
endforeach()
target_link_libraries(CAPI PRIVATE Scaleloom::Runtime)
