# Its headers are public, in ../include/scaleloom/Layout.
scaleloom_add_library(ScaleloomLayout
  Chain.cpp
  Chip.cpp
  DotKernel.cpp
  ElementType.cpp
  Extent.cpp
  ExtentSolver.cpp
  Format.cpp
  FragmentLayout.cpp
  Layout.cpp
  Movement.cpp
  Npy.cpp
  PanelLayout.cpp
  Quantize.cpp
  RecordLayout.cpp
  Signature.cpp
  View.cpp
  LINK ScaleloomSupport)
target_compile_options(ScaleloomLayout PRIVATE -O2)
