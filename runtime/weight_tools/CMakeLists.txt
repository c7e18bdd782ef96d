# For sl-weights and the Python package. It is no part of the installed runtime.
scaleloom_add_library(ScaleloomWeightTools
  CompressedWriter.cpp
  Dequantize.cpp
  Diagnose.cpp
  Inspect.cpp
  LayerNames.cpp
  LayoutDrawing.cpp
  LayoutQuery.cpp
  Lint.cpp
  Pack.cpp
  Progress.cpp
  Quantize.cpp
  Rounder.cpp
  SafetensorsWriter.cpp
  ScaleSearch.cpp
  LINK ScaleloomWeights)
set_target_properties(ScaleloomWeightTools PROPERTIES EXCLUDE_FROM_ALL ON)
scaleloom_optimize(ScaleloomWeightTools -O2)
