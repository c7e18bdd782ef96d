# The peer is built as its own users build it for AVX2: by the system's
# compiler, optimised, with repacking and tinyBLAS on.
include(ExternalProject)
set(SCALELOOM_GGML_NATIVE OFF CACHE BOOL "Build ggml for this very processor")
set(ggml_prefix ${CMAKE_CURRENT_BINARY_DIR}/ggml-native-${SCALELOOM_GGML_NATIVE})
set(ggml_libraries
  ${ggml_prefix}/lib/libggml.a
  ${ggml_prefix}/lib/libggml-cpu.a
  ${ggml_prefix}/lib/libggml-base.a)

ExternalProject_Add(ggml
  SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR}/ggml
  PREFIX ${ggml_prefix}
  EXCLUDE_FROM_ALL ON
  BUILD_BYPRODUCTS ${ggml_libraries}
  CMAKE_ARGS
    -DGGML_SOURCE=${SCALELOOM_GGML_SOURCE}
    -DCMAKE_C_COMPILER=cc -DCMAKE_CXX_COMPILER=c++
    -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=OFF
    -DCMAKE_POSITION_INDEPENDENT_CODE=ON
    -DCMAKE_INSTALL_PREFIX=${ggml_prefix} -DCMAKE_INSTALL_LIBDIR=lib
    -DCMAKE_INSTALL_MESSAGE=NEVER
    -DGGML_NATIVE=${SCALELOOM_GGML_NATIVE}
    -DGGML_SSE42=ON -DGGML_AVX=ON -DGGML_AVX2=ON -DGGML_FMA=ON -DGGML_F16C=ON
    -DGGML_BMI2=ON -DGGML_CPU_REPACK=ON -DGGML_LLAMAFILE=ON -DGGML_OPENMP=OFF)

scaleloom_add_executable(sl-bench
  GgmlRunner.cpp
  Limits.cpp
  Problem.cpp
  ScaleloomRunner.cpp
  sl-bench.cpp
  LINK ScaleloomRuntime ${ggml_libraries})
set_target_properties(sl-bench PROPERTIES EXCLUDE_FROM_ALL ON)
target_compile_options(sl-bench PRIVATE -O2)
target_include_directories(sl-bench SYSTEM PRIVATE ${SCALELOOM_GGML_SOURCE}/include)
target_compile_definitions(sl-bench PRIVATE SL_COMPILE="$<TARGET_FILE:sl-compile>")
add_dependencies(sl-bench ggml sl-compile)
