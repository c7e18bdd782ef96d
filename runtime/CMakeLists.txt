# This folder builds alone, so nothing in it may use LLVM or a file outside it.
cmake_minimum_required(VERSION 3.25)

if(NOT COMMAND scaleloom_add_library)
  set(is_alone ON)
  include(cmake/ScaleloomVersion.cmake)
  project(ScaleloomRuntime VERSION ${SCALELOOM_VERSION} LANGUAGES C CXX)
  include(cmake/ScaleloomOptions.cmake)
endif()

find_package(Threads REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED GLOBAL)

# Each layer uses only those before it, and timing, cuda, hip and collectives not one another.
add_subdirectory(support)
add_subdirectory(layout)
add_subdirectory(abi)
add_subdirectory(cpu)
add_subdirectory(weights)
add_subdirectory(weight_tools)
add_subdirectory(core)
add_subdirectory(timing)
add_subdirectory(cuda)
add_subdirectory(hip)
add_subdirectory(collectives)
add_subdirectory(capi)

if(is_alone)
  include(cmake/ScaleloomInstallRuntime.cmake)
endif()
