scaleloom_add_executable(sl-run sl-run/Profile.cpp sl-run/sl-run.cpp LINK ScaleloomRuntime)
if(SCALELOOM_HAS_CUDA)
  add_dependencies(sl-run ScaleloomPtxSimulator)
endif()

scaleloom_add_executable(sl-weights sl-weights/Locate.cpp sl-weights/sl-weights.cpp
  LINK ScaleloomWeightTools)

if(SCALELOOM_BUILD_COMPILER)
  foreach(tool sl-compile sl-interpret sl-lsp-server sl-opt)
    scaleloom_add_mlir_tool(${tool} ${tool}/${tool}.cpp
      LINK ScaleloomPipelines ScaleloomInterpreter)
  endforeach()
  scaleloom_export_compiler(sl-opt)
endif()
