add_library(ScaleloomPlugin MODULE Plugin.cpp)
scaleloom_set_options(ScaleloomPlugin)
target_link_libraries(ScaleloomPlugin PRIVATE ScaleloomPipelines)
target_compile_definitions(ScaleloomPlugin PRIVATE SCALELOOM_VERSION="${PROJECT_VERSION}")
set_target_properties(ScaleloomPlugin PROPERTIES PREFIX "")
scaleloom_export_compiler(ScaleloomPlugin)

# What a user's own plugin links to. It brings the headers and MLIR, and leaves our
# symbols to the tool that loads it: with a copy of its own, it would have other
# TypeIDs, and see none of our ops.
add_library(ScaleloomPassPlugin INTERFACE)
target_link_libraries(ScaleloomPassPlugin INTERFACE ScaleloomMLIR)
target_compile_features(ScaleloomPassPlugin INTERFACE cxx_std_20)
