scaleloom_add_executable(sl-fuzz Targets.cpp LINK ScaleloomPipelines ScaleloomRuntimeCore
  $<TARGET_NAME_IF_EXISTS:ScaleloomSimulator>)
set_target_properties(sl-fuzz PROPERTIES EXCLUDE_FROM_ALL ON)
add_dependencies(sl-fuzz ScaleloomIncGen)
add_dependencies(tests sl-fuzz)
target_compile_definitions(sl-fuzz PRIVATE SL_TESTS="${PROJECT_SOURCE_DIR}/test"
  $<$<BOOL:${SCALELOOM_HAS_CUDA}>:SCALELOOM_HAS_CUDA> $<$<BOOL:${SCALELOOM_FUZZ}>:SCALELOOM_FUZZ>)
if(SCALELOOM_FUZZ)
  target_link_options(sl-fuzz PRIVATE -fsanitize=fuzzer)
endif()
