# cuBLASLt has block scales from CUDA 12.8.
find_package(CUDAToolkit 12.8 QUIET)
if(NOT TARGET CUDA::cublasLt)
  return()
endif()

scaleloom_add_executable(sl-gpu-bench Contestants.cpp sl-gpu-bench.cpp
  LINK ScaleloomRuntime CUDA::cublas CUDA::cublasLt CUDA::cuda_driver)
# The toolkit's stub of the driver must not be found at run time.
set_target_properties(sl-gpu-bench PROPERTIES EXCLUDE_FROM_ALL ON SKIP_BUILD_RPATH ON)
if(TARGET tests)
  add_dependencies(tests sl-gpu-bench)
endif()
