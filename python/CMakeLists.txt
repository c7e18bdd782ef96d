find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

function(add_extension name)
  cmake_parse_arguments(ARG "" "" LINK ${ARGN})
  nanobind_add_module(${name} NB_SUPPRESS_WARNINGS ${ARG_UNPARSED_ARGUMENTS})
  scaleloom_set_options(${name})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  set_target_properties(${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/scaleloom)
endfunction()

add_extension(_core
  bindings/Files.cpp
  bindings/Gpu.cpp
  bindings/Module.cpp
  bindings/Quantizer.cpp
  bindings/Runtime.cpp
  LINK ScaleloomRuntime ScaleloomTiming ScaleloomWeightTools)
if(SCALELOOM_BUILD_COMPILER)
  add_extension(_compiler bindings/Compiler.cpp LINK ScaleloomPipelines)
endif()

# XLA's FFI is headers alone, which jaxlib ships. Nothing links to JAX.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import jaxlib; print(jaxlib.__path__[0])"
  OUTPUT_VARIABLE jaxlib_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(EXISTS "${jaxlib_folder}/include/xla/ffi/api/ffi.h")
  target_sources(_core PRIVATE bindings/Xla.cpp)
  target_include_directories(_core SYSTEM PRIVATE ${jaxlib_folder}/include)
  target_compile_definitions(_core PRIVATE SCALELOOM_HAS_XLA)
else()
  message(STATUS "No jaxlib: plans cannot be called inside jax.jit")
endif()

if(SKBUILD)
  include(ScaleloomWheel)
  return()
endif()

# In a build tree the package is links to its sources, beside the extension.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  scaleloom/*.py scaleloom/*.pyi scaleloom/py.typed)
foreach(source ${sources})
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    ${CMAKE_CURRENT_BINARY_DIR}/${source} SYMBOLIC)
endforeach()
# torch.compile finds its backends in the metadata of the packages on the path.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/scaleloom.dist-info)
file(WRITE ${metadata}/METADATA
  "Metadata-Version: 2.1\nName: scaleloom\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt
  "[torch_dynamo_backends]\nscaleloom = scaleloom._torch.backend:compile_graph\n")
foreach(simulator ScaleloomPtxSimulator ScaleloomHipSimulator)
  if(TARGET ${simulator})
    add_dependencies(_core ${simulator})
    file(CREATE_LINK ${PROJECT_BINARY_DIR}/lib/lib${simulator}.so
      ${CMAKE_CURRENT_BINARY_DIR}/scaleloom/lib${simulator}.so SYMBOLIC)
  endif()
endforeach()
file(GENERATE OUTPUT ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/scaleloom
  CONTENT "#!/bin/sh
PYTHONPATH='${CMAKE_CURRENT_BINARY_DIR}' exec '${Python_EXECUTABLE}' -P -m scaleloom \"$@\"
"
  FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                   WORLD_READ WORLD_EXECUTE)
