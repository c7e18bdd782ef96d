# Each double is named as the library that it stands for, in a folder of its own.
function(scaleloom_add_double name folder library version)
  add_library(${name} SHARED EXCLUDE_FROM_ALL ${ARGN})
  scaleloom_set_options(${name})
  target_link_libraries(${name} PRIVATE ScaleloomCudaHeaders)
  set_target_properties(${name} PROPERTIES
    OUTPUT_NAME ${library} SOVERSION ${version}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/doubles/${folder})
  add_dependencies(tests ${name})
endfunction()

# The real cuDNN wants every function of the driver to exist. The rest fail as
# those of the toolkit's stub do.
file(READ ${CUDA_INCLUDE_DIR}/cuda.h header)
string(REGEX MATCHALL "CUDAAPI[ \n]+cu[A-Za-z0-9_]+" stubs "${header}")
list(TRANSFORM stubs REPLACE "CUDAAPI[ \n]+(.*)"
  "__attribute__((weak)) int \\1(void) { return 34@end@ }")
list(REMOVE_DUPLICATES stubs)
list(JOIN stubs "\n" stubs)
set(end ";")
file(CONFIGURE OUTPUT stubs.c CONTENT "${stubs}\n" @ONLY)

scaleloom_add_double(FakeDriver driver cuda 1 FakeDriver.cpp
  ${CMAKE_CURRENT_BINARY_DIR}/stubs.c)
# Its simulator stays its own, whatever the program has linked.
target_link_libraries(FakeDriver PRIVATE ScaleloomSimulator)
target_link_options(FakeDriver PRIVATE -Wl,--exclude-libs,ALL)
scaleloom_add_double(FakeCudnn cudnn cudnn 9 FakeCudnn.cpp)
target_link_libraries(FakeCudnn PRIVATE FakeDriver ScaleloomLayout)

scaleloom_add_executable(sl-cudnn-check CudnnCheck.cpp
  LINK ScaleloomRuntime ScaleloomCudaHeaders)
scaleloom_add_executable(sl-cuda-tests CudaAPITest.cpp ReplayTest.cpp OrderingTest.cpp SimulatorTest.cpp
  LINK ScaleloomRuntime ScaleloomSimulator ScaleloomCudaHeaders FakeDriver GTest::gtest_main)
# With no path of its own to the double, this one also runs on a real driver.
scaleloom_add_executable(sl-capture-tests GraphCaptureTest.cpp LoopCaptureTest.cpp
  LINK ScaleloomRuntime ScaleloomCudaHeaders FakeDriver GTest::gtest_main)
set_target_properties(sl-capture-tests PROPERTIES SKIP_BUILD_RPATH ON)
set(programs sl-capture-tests sl-cuda-tests sl-cudnn-check)
set_target_properties(${programs} PROPERTIES EXCLUDE_FROM_ALL ON)
add_dependencies(tests ${programs})

set(plan ${CMAKE_CURRENT_BINARY_DIR}/dynamic.slp)
set(model ${CMAKE_CURRENT_BINARY_DIR}/model.slp)
target_compile_definitions(sl-cuda-tests PRIVATE SL_TEST_PLAN="${plan}" SL_TEST_MODEL="${model}")
target_compile_definitions(sl-capture-tests PRIVATE
  SL_TEST_MODEL="${model}" SL_TEST_LOOPS="${CMAKE_CURRENT_BINARY_DIR}")
add_test(NAME cuda-api-plan
  COMMAND sl-compile ${CMAKE_CURRENT_SOURCE_DIR}/Inputs/dynamic.mlir
          --target=sm_100a --backend=cudnn -o ${plan})
add_test(NAME cuda-api-model
  COMMAND sl-compile ${PROJECT_SOURCE_DIR}/test/EndToEnd/models/llama_modelopt_nvfp4
          --target=sm_100a --max-context=4 --ptxas=none -o ${model})
function(scaleloom_add_loop_plan name source weights)
  add_test(NAME cuda-api-${name}
    COMMAND sl-compile ${CMAKE_CURRENT_SOURCE_DIR}/${source}
            --weight-args=${weights} --target=sm_100a --backend=nvvm --ptxas=none
            -o ${CMAKE_CURRENT_BINARY_DIR}/${name}.slp)
  set_tests_properties(cuda-api-${name} PROPERTIES FIXTURES_SETUP cuda-plan)
endfunction()
scaleloom_add_loop_plan(loop_decode ../EndToEnd/loops/loop_decode/pretty.mlir 2,3,4)
scaleloom_add_loop_plan(scan_layers ../EndToEnd/loops/scan_layers/pretty.mlir 1,2)
scaleloom_add_loop_plan(indexed Inputs/indexed.mlir 2,3)
add_test(NAME cuda-api COMMAND sl-cuda-tests --gtest_brief=1)
add_test(NAME cuda-capture COMMAND sl-capture-tests --gtest_brief=1)
set_tests_properties(cuda-api-plan cuda-api-model PROPERTIES FIXTURES_SETUP cuda-plan)
set_tests_properties(cuda-api cuda-capture PROPERTIES FIXTURES_REQUIRED cuda-plan
  ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/doubles/driver:${PROJECT_BINARY_DIR}/doubles/cudnn)
