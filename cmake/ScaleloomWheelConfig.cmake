# find_package(Scaleloom) for an installed wheel. It has Scaleloom::Runtime and
# Scaleloom::PassPlugin. The static libraries come only with `cmake --install`.

get_filename_component(Scaleloom_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(Scaleloom_LIBRARY_DIR "${Scaleloom_PREFIX}/lib")
if(NOT TARGET Scaleloom::Runtime)
  add_library(Scaleloom::Runtime SHARED IMPORTED)
  set_target_properties(Scaleloom::Runtime PROPERTIES
    IMPORTED_LOCATION "${Scaleloom_LIBRARY_DIR}/libscaleloom.so.0"
    INTERFACE_INCLUDE_DIRECTORIES "${Scaleloom_PREFIX}/include")
endif()

if(TARGET Scaleloom::PassPlugin OR
   (Scaleloom_FIND_COMPONENTS AND NOT "Compiler" IN_LIST Scaleloom_FIND_COMPONENTS))
  return()
endif()
# LLVM's own package tests C sources.
enable_language(C CXX)
find_package(MLIR CONFIG QUIET HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(EXISTS "${Scaleloom_PREFIX}/bin/sl-opt" AND LLVM_VERSION_MAJOR EQUAL 22)
  # Only MLIR's headers. Linking its library would load a second copy beside the wheel's,
  # so every symbol is left to the sl-opt that loads the plugin.
  add_library(Scaleloom::PassPlugin INTERFACE IMPORTED)
  target_include_directories(Scaleloom::PassPlugin INTERFACE
    "${Scaleloom_PREFIX}/include" ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
  target_compile_features(Scaleloom::PassPlugin INTERFACE cxx_std_20)
elseif(Scaleloom_FIND_COMPONENTS)
  set(Scaleloom_FOUND FALSE)
  set(Scaleloom_NOT_FOUND_MESSAGE
    "a plugin needs the wheel with the compiler, and MLIR 22's headers; set MLIR_DIR")
endif()
