# Nothing under this folder may use LLVM.

find_package(Threads REQUIRED)
find_program(FLATC flatc REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

scaleloom_add_library(ScaleloomSupport
  support/File.cpp
  support/Npy.cpp
  support/Signature.cpp
  LINK ScaleloomLayout)
target_include_directories(ScaleloomSupport PUBLIC . include)

set(schema_header ${CMAKE_CURRENT_BINARY_DIR}/plan/Plan_generated.h)
add_custom_command(
  OUTPUT ${schema_header}
  COMMAND ${FLATC} --cpp --gen-object-api --scoped-enums --cpp-std c++17
          -o plan ${CMAKE_CURRENT_SOURCE_DIR}/plan/Plan.fbs
  DEPENDS plan/Plan.fbs)
scaleloom_add_library(ScaleloomPlan
  plan/PlanFile.cpp
  ${schema_header}
  LINK ScaleloomSupport)
target_include_directories(ScaleloomPlan SYSTEM PUBLIC
  ${CMAKE_CURRENT_BINARY_DIR} ${FLATBUFFERS_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})

scaleloom_add_library(ScaleloomRuntime
  core/CAPI.cpp
  core/CodeLibrary.cpp
  core/Command.cpp
  core/Memory.cpp
  core/Model.cpp
  core/Program.cpp
  core/ThreadPool.cpp
  cpu/Conversions.cpp
  cpu/Dot.cpp
  cpu/Kernels.cpp
  cpu/Panel.cpp
  cpu/Range.cpp
  cpu/ScaledMatrix.cpp
  cpu/Staging.cpp
  cpu/WideDot.cpp
  cpu/avx2/Kernels.cpp
  cpu/generic/Kernels.cpp
  LINK ScaleloomPlan Threads::Threads ${CMAKE_DL_LIBS})
if(NOT SCALELOOM_SANITIZE)
  target_compile_options(ScaleloomRuntime PRIVATE -O3)
endif()
