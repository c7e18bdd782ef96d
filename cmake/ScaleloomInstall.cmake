# What `cmake --install` and CPack write. Every path in it is relative, so the tree
# can be moved.

# The runtime looks for the simulator in ../lib.
set(CMAKE_INSTALL_LIBDIR lib)
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(config_folder lib/cmake/Scaleloom)

# install_libraries(EXPORT targets...), each as Scaleloom::<its name less Scaleloom>.
function(install_libraries export)
  foreach(target ${ARGN})
    get_target_property(name ${target} EXPORT_NAME)
    if(NOT name)
      string(REGEX REPLACE "^Scaleloom" "" name ${target})
      set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
    endif()
  endforeach()
  install(TARGETS ${ARGN} EXPORT ${export} INCLUDES DESTINATION include)
  install(EXPORT ${export} NAMESPACE Scaleloom:: DESTINATION ${config_folder})
endfunction()

set_target_properties(ScaleloomRuntime PROPERTIES EXPORT_NAME RuntimeStatic)
set_target_properties(ScaleloomRuntimeShared PROPERTIES EXPORT_NAME Runtime)
target_compile_features(ScaleloomLayout INTERFACE cxx_std_20)
set(runtime_libraries
  ScaleloomLayout ScaleloomPlan ScaleloomRuntime ScaleloomRuntimeShared ScaleloomSupport)
if(SCALELOOM_HAS_CUDA)
  list(APPEND runtime_libraries ScaleloomSimulator)
endif()
install_libraries(ScaleloomRuntimeTargets ${runtime_libraries})
install(DIRECTORY runtime/include/ TYPE INCLUDE)
set(tools sl-run sl-weights)

if(SCALELOOM_BUILD_COMPILER)
  set_target_properties(ScaleloomPipelines PROPERTIES EXPORT_NAME Compiler)
  # Release 0.1.0 had support/Npy.h and support/Signature.h there.
  target_include_directories(ScaleloomSupport INTERFACE
    $<INSTALL_INTERFACE:include/scaleloom/detail>)
  install_libraries(ScaleloomCompilerTargets
    ScaleloomCAPI ScaleloomConversion ScaleloomDialect ScaleloomImport ScaleloomInterpreter
    ScaleloomMLIR ScaleloomPipelines ScaleloomPlanEmitter ScaleloomStableHLOStandIn
    ScaleloomStableHLOToSL ScaleloomTarget ScaleloomTransforms)
  install(DIRECTORY include/ ${PROJECT_BINARY_DIR}/include/ TYPE INCLUDE FILES_MATCHING
    PATTERN *.h PATTERN *.h.inc PATTERN *.td PATTERN CMakeFiles EXCLUDE)
  install(TARGETS ScaleloomPlugin DESTINATION lib)
  list(APPEND tools sl-compile sl-interpret sl-lsp-server sl-opt)
endif()
if(TARGET ScaleloomHipSimulator)
  install(TARGETS ScaleloomHipSimulator DESTINATION lib)
endif()
install(TARGETS ${tools})
install(FILES LICENSE DESTINATION share/doc/scaleloom RENAME copyright)
install(DIRECTORY docs/ DESTINATION share/doc/scaleloom PATTERN generate EXCLUDE)

configure_package_config_file(runtime/cmake/ScaleloomConfig.cmake.in ScaleloomConfig.cmake
  INSTALL_DESTINATION ${config_folder})
write_basic_package_version_file(ScaleloomConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/ScaleloomConfig.cmake
  ${PROJECT_BINARY_DIR}/ScaleloomConfigVersion.cmake DESTINATION ${config_folder})
configure_file(runtime/cmake/scaleloom.pc.in scaleloom.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/scaleloom.pc DESTINATION lib/pkgconfig)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME scaleloom)
set(CPACK_PACKAGE_CONTACT "The Scaleloom project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Compiler and runtime for block-scaled dot products")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "Tools and libraries for NVFP4, MXFP4, MXFP8, GGUF, int4 and int8 dots.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_STRIP_FILES ON)
if(SCALELOOM_BUILD_COMPILER)
  # dpkg-shlibdeps misses both. The compiler runs lld as a program, and its run path
  # reaches libLLVM through a symbolic link of llvm-22-dev, which lists no libraries.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libllvm22, lld-22")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "clang-22, libmlir-22-dev, llvm-22-dev, mlir-22-tools")
endif()
include(CPack)
