scaleloom_add_mlir_library(ScaleloomStableHLOToSL
  StableHLOToSL/Convolution.cpp
  StableHLOToSL/CustomCalls.cpp
  StableHLOToSL/DotGeneral.cpp
  StableHLOToSL/Elementwise.cpp
  StableHLOToSL/Indexing.cpp
  StableHLOToSL/Inline.cpp
  StableHLOToSL/Movement.cpp
  StableHLOToSL/OnlyDots.cpp
  StableHLOToSL/Reductions.cpp
  StableHLOToSL/SourceOp.cpp
  StableHLOToSL/StableHLOToSL.cpp
  LINK ScaleloomTransforms)

scaleloom_add_mlir_library(ScaleloomConversion
  KernelToPlan/KernelToPlan.cpp
  KernelToPlan/ProgramBuilder.cpp
  LinalgToSL/LinalgToSL.cpp
  SLToKernel/BackendConversion.cpp
  SLToKernel/SLToBackend.cpp
  SLToKernel/SLToCPU.cpp
  SLToKernel/SLToCudnn.cpp
  SLToKernel/SLToNVVM.cpp
  SLToKernel/SLToROCDL.cpp
  SLToLinalg/Quantize.cpp
  SLToLinalg/Scales.cpp
  SLToLinalg/SLToLinalg.cpp
  SLToMicroKernels/Calls.cpp
  SLToMicroKernels/SLToMicroKernels.cpp
  SLToStableHLO/Dots.cpp
  SLToStableHLO/Loops.cpp
  TosaToSL/TosaToSL.cpp
  LINK ScaleloomStableHLOToSL)
