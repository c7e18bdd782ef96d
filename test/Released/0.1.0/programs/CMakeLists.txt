cmake_minimum_required(VERSION 3.25)
project(Released LANGUAGES C CXX)
find_package(Scaleloom 0.1 REQUIRED COMPONENTS Compiler Runtime)

foreach(name CAPI Compiler Conversion Dialect Import Interpreter Layout MLIR Plan PlanEmitter
    Runtime RuntimeStatic StableHLOStandIn StableHLOToSL Support Target Transforms ${EXTRA_TARGETS})
  if(NOT TARGET Scaleloom::${name})
    message(FATAL_ERROR "Scaleloom::${name} is gone")
  endif()
endforeach()

add_executable(compile Compile.cpp)
target_link_libraries(compile PRIVATE Scaleloom::Compiler)
foreach(runtime Runtime RuntimeStatic)
  add_executable(run-${runtime} run.c)
  target_link_libraries(run-${runtime} PRIVATE Scaleloom::${runtime})
endforeach()
