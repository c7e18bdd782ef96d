scaleloom_add_executable(sl-plan-bench Bench.cpp sl-plan-bench.cpp
  LINK ScaleloomRuntime ScaleloomTiming)
set_target_properties(sl-plan-bench PROPERTIES EXCLUDE_FROM_ALL ON)
if(TARGET tests)
  add_dependencies(tests sl-plan-bench)
endif()

# cuBLASLt has block scales from CUDA 12.8.
find_package(CUDAToolkit 12.8 QUIET)
if(NOT SCALELOOM_HAS_CUDA OR NOT TARGET CUDA::cublasLt)
  return()
endif()

scaleloom_add_executable(sl-gpu-bench Bench.cpp Contestants.cpp sl-gpu-bench.cpp
  LINK ScaleloomRuntime ScaleloomTiming CUDA::cublas CUDA::cublasLt)
# It takes the cuBLAS of the machine that it runs on.
set_target_properties(sl-gpu-bench PROPERTIES EXCLUDE_FROM_ALL ON SKIP_BUILD_RPATH ON)
if(TARGET tests)
  add_dependencies(tests sl-gpu-bench)
endif()
