# Nothing under this folder may use LLVM.

find_package(Threads REQUIRED)
find_program(FLATC flatc REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

scaleloom_add_library(ScaleloomSupport
  support/File.cpp
  layout/Npy.cpp
  layout/Signature.cpp
  LINK ScaleloomLayout)
target_include_directories(ScaleloomSupport PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR};${CMAKE_CURRENT_SOURCE_DIR}/include;${PROJECT_SOURCE_DIR}/simulator>")

set(schema_header ${CMAKE_CURRENT_BINARY_DIR}/abi/Plan_generated.h)
add_custom_command(
  OUTPUT ${schema_header}
  COMMAND ${FLATC} --cpp --gen-object-api --scoped-enums --cpp-std c++17
          -o abi ${CMAKE_CURRENT_SOURCE_DIR}/abi/Plan.fbs
  DEPENDS abi/Plan.fbs)
scaleloom_add_library(ScaleloomPlan
  abi/PlanFile.cpp
  ${schema_header}
  LINK ScaleloomSupport)
# FlatBuffers verifies a vector's bounds, but its alignment only to 4 bytes. Every
# processor that we run on loads such elements.
if(SCALELOOM_SANITIZE MATCHES undefined)
  target_compile_options(ScaleloomPlan PRIVATE -fno-sanitize=alignment)
endif()
target_include_directories(ScaleloomPlan SYSTEM PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR};${FLATBUFFERS_INCLUDE_DIR};${XXHASH_INCLUDE_DIR}>")

set(kernel_sources cpu/generic/Portable.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND kernel_sources
    cpu/x86/Avx2.cpp cpu/x86/Avx512.cpp cpu/x86/Avx512Bf16.cpp cpu/x86/AvxVnni.cpp)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND kernel_sources cpu/arm/Dotprod.cpp cpu/arm/I8mm.cpp cpu/arm/Neon.cpp)
endif()

scaleloom_add_library(ScaleloomRuntime
  core/AttentionCommand.cpp
  capi/Runtime.cpp
  core/CodeLibrary.cpp
  core/Command.cpp
  core/Context.cpp
  core/Device.cpp
  core/DotCommand.cpp
  core/GpuDevice.cpp
  support/Memory.cpp
  core/Model.cpp
  core/Operand.cpp
  core/ParameterCommand.cpp
  core/Program.cpp
  support/ThreadPool.cpp
  cpu/Attention.cpp
  cpu/BlockKernel.cpp
  cpu/Conversions.cpp
  cpu/Dot.cpp
  cpu/Kernels.cpp
  cpu/KernelSets.cpp
  cpu/Panel.cpp
  cpu/Range.cpp
  cpu/ScaledMatrix.cpp
  cpu/Staging.cpp
  cpu/WideDot.cpp
  ${kernel_sources}
  capi/MicroKernel.cpp
  cpu/microkernel/MicroKernel.cpp
  cpu/microkernel/Pack.cpp
  cpu/microkernel/PostOps.cpp
  cpu/microkernel/Run.cpp
  weights/Bytes.cpp
  weights/Checkpoint.cpp
  weights/Config.cpp
  weights/Container.cpp
  weights/Conventions.cpp
  weights/GgmlStorage.cpp
  weights/Gguf.cpp
  weights/Json.cpp
  weights/Load.cpp
  weights/PackedFile.cpp
  weights/PackedStorage.cpp
  weights/PlanarStorage.cpp
  cpu/RecordReader.cpp
  weights/Safetensors.cpp
  weights/Tensor.cpp
  weights/WeightBuilder.cpp
  LINK ScaleloomPlan $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> Threads::Threads ${CMAKE_DL_LIBS})
# Each is compiled for other instructions.
set_property(SOURCE ${kernel_sources} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
if(SCALELOOM_SANITIZE)
  # Instrumented and unrolled, each would take minutes to compile.
  set_property(SOURCE ${kernel_sources} APPEND PROPERTY COMPILE_OPTIONS -O0)
else()
  target_compile_options(ScaleloomRuntime PRIVATE -O3)
endif()

# The same, as a shared library that exports the C API and nothing else.
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: sl[A-Z]*; local: *; };\n")
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(ScaleloomRuntimeShared SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
target_link_libraries(ScaleloomRuntimeShared PRIVATE
  $<LINK_LIBRARY:WHOLE_ARCHIVE,ScaleloomRuntime>)
target_link_options(ScaleloomRuntimeShared PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
set_target_properties(ScaleloomRuntimeShared PROPERTIES
  OUTPUT_NAME scaleloom VERSION ${PROJECT_VERSION} SOVERSION 0)

scaleloom_add_library(ScaleloomWeightTools
  ../tools/sl-weights/SafetensorsWriter.cpp
  ../tools/sl-weights/Dequantize.cpp
  ../tools/sl-weights/Diagnose.cpp
  ../tools/sl-weights/Inspect.cpp
  ../tools/sl-weights/LayerNames.cpp
  ../tools/sl-weights/LayoutQuery.cpp
  ../tools/sl-weights/Lint.cpp
  ../tools/sl-weights/Pack.cpp
  ../tools/sl-weights/Progress.cpp
  ../tools/sl-weights/Quantize.cpp
  LINK ScaleloomRuntime)
if(NOT SCALELOOM_SANITIZE)
  target_compile_options(ScaleloomWeightTools PRIVATE -O2)
endif()

# Only the GPU libraries' headers are used: they are opened at run time.
if(SCALELOOM_HIP)
  find_path(HIP_INCLUDE_DIR hip/hip_runtime_api.h HINTS ENV ROCM_PATH /opt/rocm
    PATH_SUFFIXES include)
endif()
if(SCALELOOM_HIP AND HIP_INCLUDE_DIR)
  set(SCALELOOM_HAS_HIP ON PARENT_SCOPE)
  add_library(ScaleloomHipHeaders INTERFACE)
  target_include_directories(ScaleloomHipHeaders SYSTEM INTERFACE ${HIP_INCLUDE_DIR})
  target_compile_definitions(ScaleloomHipHeaders INTERFACE
    __HIP_PLATFORM_AMD__ __HIP_DISABLE_CPP_FUNCTIONS__)
  target_sources(ScaleloomRuntime PRIVATE hip/HipDevice.cpp)
  target_link_libraries(ScaleloomRuntime PRIVATE $<BUILD_INTERFACE:ScaleloomHipHeaders>)
  set_property(SOURCE core/Device.cpp APPEND PROPERTY COMPILE_DEFINITIONS SCALELOOM_HAS_HIP)
else()
  message(NOTICE "Leaving out the HIP device: it needs SCALELOOM_HIP=ON and HIP's headers "
    "(libamdhip64-dev, or set ROCM_PATH). GPU plans still compile.")
endif()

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
set(SCALELOOM_HAS_CUDA ON PARENT_SCOPE)

add_library(ScaleloomCudaHeaders INTERFACE)
target_include_directories(ScaleloomCudaHeaders SYSTEM INTERFACE
  ${CUDA_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR})
scaleloom_add_library(ScaleloomSimulator
  ../simulator/ptx/Arithmetic.cpp
  ../simulator/ptx/AsyncCopy.cpp
  ../simulator/ptx/Block.cpp
  ../simulator/ptx/Conversions.cpp
  ../simulator/ptx/Cudnn.cpp
  ../simulator/ptx/CudnnGraph.cpp
  ../simulator/ptx/Decoder.cpp
  ../simulator/ptx/Driver.cpp
  ../simulator/ptx/Gpu.cpp
  ../simulator/ptx/LoadStore.cpp
  ../simulator/common/Memory.cpp
  ../simulator/ptx/Ptx.cpp
  ../simulator/ptx/Synchronization.cpp
  ../simulator/ptx/Tcgen05.cpp
  ../simulator/ptx/TensorCore.cpp
  ../simulator/ptx/WarpMma.cpp
  LINK ScaleloomSupport)
target_link_libraries(ScaleloomSimulator PRIVATE
  "$<BUILD_INTERFACE:ScaleloomCudaHeaders;nlohmann_json::nlohmann_json>")
if(NOT SCALELOOM_SANITIZE)
  target_compile_options(ScaleloomSimulator PRIVATE -O2)
endif()

set(cuda_sources
  cuda/CudaDevice.cpp
  cuda/Cudnn.cpp
  cuda/Driver.cpp
  cuda/Engines.cpp
  cuda/Launches.cpp
  cuda/MatmulGraph.cpp
  cuda/Matmuls.cpp
  cuda/SimulatedDevice.cpp)
target_sources(ScaleloomRuntime PRIVATE ${cuda_sources})
scaleloom_unite_folders(ScaleloomRuntime ${cuda_sources})
target_link_libraries(ScaleloomRuntime PRIVATE
  $<BUILD_INTERFACE:ScaleloomCudaHeaders> ScaleloomSimulator)
set_property(SOURCE core/Device.cpp APPEND PROPERTY COMPILE_DEFINITIONS SCALELOOM_HAS_CUDA)
