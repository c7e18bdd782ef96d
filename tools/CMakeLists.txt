scaleloom_add_executable(sl-run sl-run/Profile.cpp sl-run/sl-run.cpp LINK ScaleloomRuntime)
if(SCALELOOM_HAS_CUDA)
  add_dependencies(sl-run ScaleloomPtxSimulator)
endif()

# The Python package quantizes with it too.
scaleloom_add_library(ScaleloomQuantizer
  sl-weights/CompressedWriter.cpp
  sl-weights/LayerNames.cpp
  sl-weights/Rounder.cpp
  sl-weights/SafetensorsWriter.cpp
  sl-weights/ScaleSearch.cpp
  LINK ScaleloomWeights)
target_include_directories(ScaleloomQuantizer INTERFACE .)
scaleloom_optimize(ScaleloomQuantizer -O2)

scaleloom_add_executable(sl-weights
  sl-weights/Dequantize.cpp
  sl-weights/Diagnose.cpp
  sl-weights/Inspect.cpp
  sl-weights/LayoutDrawing.cpp
  sl-weights/LayoutQuery.cpp
  sl-weights/Lint.cpp
  sl-weights/Locate.cpp
  sl-weights/Pack.cpp
  sl-weights/Progress.cpp
  sl-weights/Quantize.cpp
  sl-weights/sl-weights.cpp
  LINK ScaleloomQuantizer)
scaleloom_optimize(sl-weights -O2)

if(SCALELOOM_BUILD_COMPILER)
  foreach(tool sl-compile sl-interpret sl-lsp-server sl-opt)
    scaleloom_add_mlir_tool(${tool} ${tool}/${tool}.cpp
      LINK ScaleloomPipelines ScaleloomInterpreter)
  endforeach()
  scaleloom_export_compiler(sl-opt)
endif()
