# What a wheel holds. The package's folder is a prefix too, with bin, lib and include.
# utils/build_wheels.py then adds the shared libraries that these need.

option(SCALELOOM_BUNDLE_LLD "Put ld.lld in the wheel" OFF)

set(extensions _core)
set(tools sl-run sl-weights)
set(config_folder scaleloom/lib/cmake/Scaleloom)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/runtime/include/ DESTINATION scaleloom/include)
if(SCALELOOM_BUILD_COMPILER)
  list(APPEND extensions _compiler)
  list(APPEND tools sl-compile sl-interpret sl-opt)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ ${PROJECT_BINARY_DIR}/include/
    DESTINATION scaleloom/include
    FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td PATTERN CMakeFiles EXCLUDE)
  if(SCALELOOM_BUNDLE_LLD)
    file(REAL_PATH ${LLVM_TOOLS_BINARY_DIR}/ld.lld lld)
    install(PROGRAMS ${lld} DESTINATION scaleloom/lib RENAME ld.lld)
  endif()
endif()
set(modules "")
foreach(module ScaleloomPtxSimulator ScaleloomHipSimulator)
  if(TARGET ${module})
    list(APPEND modules ${module})
  endif()
endforeach()

# A wheel cannot hold links, so the library has one name: its soname.
set_target_properties(ScaleloomRuntimeShared PROPERTIES VERSION 0)
install(TARGETS ${modules} ScaleloomRuntimeShared LIBRARY DESTINATION scaleloom/lib NAMELINK_SKIP)
install(TARGETS ${extensions} LIBRARY DESTINATION scaleloom)
install(TARGETS ${tools} RUNTIME DESTINATION scaleloom/bin)
add_custom_target(wheel DEPENDS ${extensions} ${modules} ${tools} ScaleloomRuntimeShared)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(ScaleloomConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ScaleloomConfigVersion.cmake
  DESTINATION ${config_folder})
install(FILES ${CMAKE_CURRENT_LIST_DIR}/ScaleloomWheelConfig.cmake
  DESTINATION ${config_folder} RENAME ScaleloomConfig.cmake)
