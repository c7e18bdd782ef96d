scaleloom_add_mlir_library(ScaleloomIR
  NN/IR/NNOps.cpp
  SL/IR/SLAttributes.cpp
  SL/IR/SLDialect.cpp
  SL/IR/SLOps.cpp
  SL/IR/SLStructureOps.cpp
  SL/IR/SLTypes.cpp
  SL/IR/SLVerifiers.cpp
  LINK ScaleloomLayout)

scaleloom_add_mlir_library(ScaleloomDialect
  SL/Utils/Activations.cpp
  SL/Utils/Builders.cpp
  SL/Utils/Entry.cpp
  SL/Utils/EntryChecks.cpp
  SL/Utils/Epilogue.cpp
  SL/Utils/HostIR.cpp
  SL/Utils/Moves.cpp
  SL/Utils/TensorView.cpp
  SL/Utils/WeightSource.cpp
  LINK ScaleloomIR ScaleloomWeights)

scaleloom_add_mlir_library(ScaleloomTransforms
  NN/Transforms/Decompose.cpp
  SL/Transforms/AbsorbChains.cpp
  SL/Transforms/BindWeights.cpp
  SL/Transforms/Boundaries.cpp
  SL/Transforms/CarryLayouts.cpp
  SL/Transforms/CleanUp.cpp
  SL/Transforms/DequantizeMatcher.cpp
  SL/Transforms/ExpandNarrowFloats.cpp
  SL/Transforms/FoldRelayouts.cpp
  SL/Transforms/FuseElementwise.cpp
  SL/Transforms/FuseEpilogues.cpp
  SL/Transforms/HoistToLoad.cpp
  SL/Transforms/LowerConvolutions.cpp
  SL/Transforms/LowerStructure.cpp
  SL/Transforms/MarkWeights.cpp
  SL/Transforms/MergeSiblings.cpp
  SL/Transforms/NormalizeMovement.cpp
  SL/Transforms/OrientDots.cpp
  SL/Transforms/PrepareEntry.cpp
  SL/Transforms/QuantizeActivations.cpp
  SL/Transforms/RaiseDequantize.cpp
  SL/Transforms/RouteDots.cpp
  SL/Transforms/SplitPrepare.cpp
  SL/Transforms/WriteScalesInPlace.cpp
  LINK ScaleloomDialect ScaleloomTarget)

scaleloom_add_mlir_library(ScaleloomStableHLOStandIn StableHLO/StandIn.cpp)
