# Only HIP's headers are used: its library is opened at run time.
if(SCALELOOM_HIP)
  find_path(HIP_INCLUDE_DIR hip/hip_runtime_api.h HINTS ENV ROCM_PATH /opt/rocm
    PATH_SUFFIXES include)
endif()
if(NOT SCALELOOM_HIP OR NOT HIP_INCLUDE_DIR)
  message(NOTICE "Leaving out the HIP device: it needs SCALELOOM_HIP=ON and HIP's headers "
    "(libamdhip64-dev, or set ROCM_PATH). GPU plans still compile.")
  return()
endif()

add_library(ScaleloomHipHeaders INTERFACE)
target_include_directories(ScaleloomHipHeaders SYSTEM INTERFACE ${HIP_INCLUDE_DIR})
target_compile_definitions(ScaleloomHipHeaders INTERFACE
  __HIP_PLATFORM_AMD__ __HIP_DISABLE_CPP_FUNCTIONS__)

scaleloom_add_library(ScaleloomRuntimeHip
  HipDevice.cpp
  HipStreams.cpp
  LINK ScaleloomRuntimeCore)
target_link_libraries(ScaleloomRuntimeHip PRIVATE $<BUILD_INTERFACE:ScaleloomHipHeaders>)
scaleloom_optimize(ScaleloomRuntimeHip -O3)
