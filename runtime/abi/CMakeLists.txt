find_program(FLATC flatc REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/include)
add_custom_command(
  OUTPUT ${generated}/abi/Plan_generated.h
  COMMAND ${FLATC} --cpp --gen-object-api --scoped-enums --cpp-std c++17
          -o ${generated}/abi ${CMAKE_CURRENT_SOURCE_DIR}/Plan.fbs
  DEPENDS Plan.fbs)
scaleloom_add_library(ScaleloomABI
  PlanFile.cpp
  ${generated}/abi/Plan_generated.h
  LINK ScaleloomLayout)
# FlatBuffers verifies a vector's bounds, but its alignment only to 4 bytes. Every
# processor that we run on loads such elements.
if(SCALELOOM_SANITIZE MATCHES undefined)
  target_compile_options(ScaleloomABI PRIVATE -fno-sanitize=alignment)
endif()
target_include_directories(ScaleloomABI SYSTEM PUBLIC
  "$<BUILD_INTERFACE:${generated};${FLATBUFFERS_INCLUDE_DIR};${XXHASH_INCLUDE_DIR}>")
