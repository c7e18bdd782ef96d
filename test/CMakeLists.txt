find_package(GTest REQUIRED)

# Neither this nor the runtime uses LLVM, so it also runs under the sanitizers.
scaleloom_add_executable(sl-unit-tests
  unit/ChainTest.cpp
  unit/ExtentTest.cpp
  unit/ChangedFileTest.cpp
  unit/CpuQuotaTest.cpp
  unit/ElementTypeTest.cpp
  unit/LayoutTest.cpp
  unit/MicroKernelTest.cpp
  unit/NumaTest.cpp
  unit/PanelTest.cpp
  unit/QuantizeTest.cpp
  unit/RecordLayoutTest.cpp
  unit/TensorTest.cpp
  unit/ThreadPoolTest.cpp
  unit/ThreadsTest.cpp
  unit/ViewTest.cpp
  LINK ScaleloomRuntime GTest::gtest_main)
set_target_properties(sl-unit-tests PROPERTIES EXCLUDE_FROM_ALL ON)
target_compile_definitions(sl-unit-tests PRIVATE SL_RELEASED="${CMAKE_CURRENT_SOURCE_DIR}/Released")
add_custom_target(tests DEPENDS sl-unit-tests)
add_test(NAME unit COMMAND sl-unit-tests --gtest_brief=1)
add_test(NAME micro-kernel-example COMMAND sl-own-packer)

if(NOT SCALELOOM_BUILD_COMPILER)
  return()
endif()

scaleloom_add_executable(sl-capi-tests unit/CAPITest.cpp
  LINK ScaleloomRuntime GTest::gtest_main)
scaleloom_add_executable(sl-embed-example ../examples/embed_runtime/run_plan.c
  LINK ScaleloomRuntime)
scaleloom_add_executable(sl-replace-source ReplaceSource.cpp LINK ScaleloomABI)
set_target_properties(sl-capi-tests sl-embed-example sl-replace-source
  PROPERTIES EXCLUDE_FROM_ALL ON)
add_dependencies(tests sl-capi-tests sl-embed-example sl-replace-source)

set(plan ${CMAKE_CURRENT_BINARY_DIR}/linear.slp)
target_compile_definitions(sl-capi-tests PRIVATE SL_TEST_PLAN="${plan}")
add_test(NAME c-api-plan
  COMMAND sl-compile ${PROJECT_SOURCE_DIR}/examples/embed_runtime/linear.mlir -o ${plan})
add_test(NAME c-api COMMAND sl-capi-tests --gtest_brief=1)
add_test(NAME c-api-example COMMAND sl-embed-example ${plan})
set_tests_properties(c-api-plan PROPERTIES FIXTURES_SETUP plan)
set_tests_properties(c-api c-api-example PROPERTIES FIXTURES_REQUIRED plan)
set_tests_properties(c-api-example PROPERTIES PASS_REGULAR_EXPRESSION "^32 64\n$")

# sl-run with portable forms of AVX-VNNI's one instruction, from SIMDe, and of AMX.
find_path(SIMDE_INCLUDE_DIR simde/x86/avx512/dpbusd.h)
if(SIMDE_INCLUDE_DIR AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  scaleloom_add_executable(sl-run-simde
    Emulation/Amx.cpp ../runtime/cpu/x86/AvxVnni.cpp
    ../tools/sl-run/Profile.cpp ../tools/sl-run/sl-run.cpp
    LINK ScaleloomRuntime)
  target_compile_definitions(sl-run-simde PRIVATE SCALELOOM_SIMDE)
  target_compile_options(sl-run-simde PRIVATE -Wno-psabi)
  target_include_directories(sl-run-simde SYSTEM PRIVATE ${SIMDE_INCLUDE_DIR})
  set_target_properties(sl-run-simde PROPERTIES EXCLUDE_FROM_ALL ON UNITY_BUILD OFF)
  add_dependencies(tests sl-run-simde)
endif()

add_subdirectory(Fuzz)
if(SCALELOOM_HAS_CUDA)
  add_subdirectory(Cuda)
endif()

find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDA_INCLUDE_DIR})
if(NCCL_INCLUDE_DIR AND SCALELOOM_HAS_CUDA AND TARGET ScaleloomRuntimeCollectives)
  scaleloom_add_executable(sl-nccl-tests unit/NcclTest.cpp
    LINK ScaleloomCudaHeaders ScaleloomRuntimeCollectives GTest::gtest_main)
  target_include_directories(sl-nccl-tests SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  set_target_properties(sl-nccl-tests PROPERTIES EXCLUDE_FROM_ALL ON)
  add_dependencies(tests sl-nccl-tests)
  add_test(NAME nccl COMMAND sl-nccl-tests --gtest_brief=1)
endif()

if(SCALELOOM_HAS_HIP)
  add_library(FakeHip SHARED EXCLUDE_FROM_ALL Hip/FakeHip.cpp)
  scaleloom_set_options(FakeHip)
  target_link_libraries(FakeHip PRIVATE ScaleloomHipHeaders)
  set_target_properties(FakeHip PROPERTIES OUTPUT_NAME amdhip64 SOVERSION 7
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/hip-double)
  add_dependencies(tests FakeHip)
endif()

# It needs requirements/test.txt.
find_package(Python REQUIRED COMPONENTS Interpreter)
set(lit ${Python_EXECUTABLE} -c "import lit.main\nlit.main.main()" -v ${CMAKE_CURRENT_SOURCE_DIR}
  -Dbuild=${PROJECT_BINARY_DIR} -Dllvm=${LLVM_TOOLS_BINARY_DIR})
add_test(NAME lit COMMAND ${lit})
add_test(NAME lit-with-plugin COMMAND ${lit} -Dplugin)
add_test(NAME end-to-end
  COMMAND ${Python_EXECUTABLE} -m pytest -q -rs -n auto
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(end-to-end PROPERTIES
  ENVIRONMENT "SCALELOOM_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONPATH=${PROJECT_BINARY_DIR}/python;SCALELOOM_LLVM=${LLVM_TOOLS_BINARY_DIR}")

# It needs requirements/torch.txt, in the folder `torch` of the build.
add_test(NAME pytorch
  COMMAND ${Python_EXECUTABLE} -m pytest -q -rs -n auto test/PyTorch
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(pytorch PROPERTIES
  ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_BINARY_DIR}/torch")
