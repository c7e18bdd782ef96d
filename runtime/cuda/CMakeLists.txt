# Only the headers of CUDA and cuDNN are used: their libraries are opened at run time.
set(cuda_hints ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda)
if(SCALELOOM_CUDA)
  find_path(CUDA_INCLUDE_DIR cuda.h HINTS ${cuda_hints} PATH_SUFFIXES include)
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDNN_ROOT} ${cuda_hints}
    PATH_SUFFIXES include)
  include(CheckCXXSourceCompiles)
  if(CUDA_INCLUDE_DIR AND CUDNN_INCLUDE_DIR)
    set(CMAKE_REQUIRED_INCLUDES ${CUDA_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR})
    check_cxx_source_compiles([[
      #include <cuda.h>
      #include <cudnn_graph.h>
      static_assert(CUDNN_VERSION >= 91000);
      int main() {}]] SCALELOOM_CUDA_HEADERS_WORK)
  endif()
endif()
if(NOT SCALELOOM_CUDA OR NOT SCALELOOM_CUDA_HEADERS_WORK)
  message(NOTICE "Leaving out the CUDA device: it needs SCALELOOM_CUDA=ON and the headers "
    "of CUDA and cuDNN 9.10 (set CUDA_HOME). GPU plans still compile.")
  return()
endif()

add_library(ScaleloomCudaHeaders INTERFACE)
target_include_directories(ScaleloomCudaHeaders SYSTEM INTERFACE
  ${CUDA_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR})

scaleloom_add_library(ScaleloomRuntimeCuda
  CudaDevice.cpp
  CudaStreams.cpp
  Cudnn.cpp
  CudnnSearch.cpp
  Driver.cpp
  Engines.cpp
  Launches.cpp
  MatmulGraph.cpp
  Matmuls.cpp
  SimulatedDevice.cpp
  LINK ScaleloomRuntimeCore)
target_link_libraries(ScaleloomRuntimeCuda PRIVATE $<BUILD_INTERFACE:ScaleloomCudaHeaders>)
scaleloom_optimize(ScaleloomRuntimeCuda -O3)
