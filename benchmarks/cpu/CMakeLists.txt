find_package(dnnl 3 CONFIG REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter)
# oneDNN's own copy, so that there is one pool of threads.
find_library(DNNL_OPENMP NAMES gomp HINTS ${dnnl_DIR}/../.. REQUIRED)
include(ExternalProject)

add_library(ScaleloomBench OBJECT EXCLUDE_FROM_ALL
  Limits.cpp
  OneDnnRunner.cpp
  Problem.cpp
  PythonRunner.cpp
  ScaleloomRunner.cpp
  sl-bench.cpp)
scaleloom_set_options(ScaleloomBench)
target_link_libraries(ScaleloomBench PUBLIC ScaleloomRuntime DNNL::dnnl ${DNNL_OPENMP})
target_compile_options(ScaleloomBench PRIVATE -O2)
target_include_directories(ScaleloomBench SYSTEM PUBLIC ${SCALELOOM_GGML_SOURCE}/include)
target_compile_definitions(ScaleloomBench PRIVATE
  SL_COMPILE="$<TARGET_FILE:sl-compile>"
  SL_PYTHON="${Python_EXECUTABLE}"
  SL_PYTHON_PEER="${CMAKE_CURRENT_SOURCE_DIR}/python_peer.py")

# ggml is built as its own users build it: by the system's compiler, optimised,
# with repacking and tinyBLAS on. The further arguments pick its instructions.
function(add_benchmark name held_to_avx2)
  set(prefix ${CMAKE_CURRENT_BINARY_DIR}/${name}-ggml)
  set(libraries
    ${prefix}/lib/libggml.a ${prefix}/lib/libggml-cpu.a ${prefix}/lib/libggml-base.a)
  ExternalProject_Add(${name}-ggml
    SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR}/ggml
    PREFIX ${prefix}
    EXCLUDE_FROM_ALL ON
    BUILD_BYPRODUCTS ${libraries}
    CMAKE_ARGS ${ARGN}
      -DGGML_SOURCE=${SCALELOOM_GGML_SOURCE}
      -DCMAKE_C_COMPILER=cc -DCMAKE_CXX_COMPILER=c++
      -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=OFF
      -DCMAKE_POSITION_INDEPENDENT_CODE=ON
      -DCMAKE_INSTALL_PREFIX=${prefix} -DCMAKE_INSTALL_LIBDIR=lib
      -DCMAKE_INSTALL_MESSAGE=NEVER
      -DGGML_CPU_REPACK=ON -DGGML_LLAMAFILE=ON -DGGML_OPENMP=OFF)
  scaleloom_add_executable(${name} GgmlRunner.cpp LINK ScaleloomBench ${libraries})
  set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  target_compile_definitions(${name} PRIVATE SL_HELD_TO_AVX2=${held_to_avx2})
  add_dependencies(${name} ${name}-ggml sl-compile)
endfunction()

add_benchmark(sl-bench false -DGGML_NATIVE=ON)
add_benchmark(sl-bench-avx2 true -DGGML_NATIVE=OFF -DGGML_SSE42=ON -DGGML_AVX=ON
  -DGGML_AVX2=ON -DGGML_FMA=ON -DGGML_F16C=ON -DGGML_BMI2=ON)
