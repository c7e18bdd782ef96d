set(kernel_sources generic/Portable.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND kernel_sources
    x86/Amx.cpp x86/Avx2.cpp x86/Avx512.cpp x86/Avx512Bf16.cpp x86/Avx512Vnni.cpp
    x86/AvxVnni.cpp)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND kernel_sources arm/Dotprod.cpp arm/I8mm.cpp arm/Neon.cpp)
endif()

scaleloom_add_library(ScaleloomRuntimeCPU
  Attention.cpp
  BlockKernel.cpp
  CachedHead.cpp
  ChooseExperts.cpp
  Conversions.cpp
  Dot.cpp
  Fragments.cpp
  Kernels.cpp
  KernelSets.cpp
  Panel.cpp
  RaggedDot.cpp
  Range.cpp
  RecordReader.cpp
  Recurrences.cpp
  ScaledMatrix.cpp
  Staging.cpp
  WideDot.cpp
  microkernel/MicroKernel.cpp
  microkernel/Pack.cpp
  microkernel/PostOps.cpp
  microkernel/Run.cpp
  ${kernel_sources}
  LINK ScaleloomABI)
scaleloom_optimize(ScaleloomRuntimeCPU -O3)
# Each targets different instructions, so they cannot share a translation unit.
set_property(SOURCE ${kernel_sources} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
if(SCALELOOM_SANITIZE)
  # Instrumented and unrolled, each would take minutes to compile.
  set_property(SOURCE ${kernel_sources} APPEND PROPERTY COMPILE_OPTIONS -O0)
endif()
