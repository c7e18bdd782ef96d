add_library(ScaleloomPlugin MODULE Plugin.cpp)
scaleloom_set_options(ScaleloomPlugin)
target_link_libraries(ScaleloomPlugin PRIVATE ScaleloomPipelines)
target_compile_definitions(ScaleloomPlugin PRIVATE SCALELOOM_VERSION="${PROJECT_VERSION}")
set_target_properties(ScaleloomPlugin PROPERTIES PREFIX "")
scaleloom_export_compiler(ScaleloomPlugin)
# A module has no soname by default, and a user's plugin for mlir-opt links to this one.
target_link_options(ScaleloomPlugin PRIVATE LINKER:-soname,ScaleloomPlugin.so)

# What a user's own plugin links to. It brings the headers and MLIR, and leaves our
# symbols to the tool that loads it: with a copy of its own, it would have other
# TypeIDs, and see none of our ops.
add_library(ScaleloomPassPlugin INTERFACE)
target_link_libraries(ScaleloomPassPlugin INTERFACE ScaleloomMLIR)
target_compile_features(ScaleloomPassPlugin INTERFACE cxx_std_20)
