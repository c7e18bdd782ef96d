scaleloom_add_mlir_library(ScaleloomIR
  Kernel/IR/KernelDialect.cpp
  Kernel/IR/KernelOps.cpp
  Kernel/IR/PrologueOp.cpp
  NN/IR/NNOps.cpp
  Plan/IR/Lifetimes.cpp
  Plan/IR/PlanOps.cpp
  Plan/IR/ProgramVerifier.cpp
  SL/IR/SLAttributes.cpp
  SL/IR/SLDialect.cpp
  SL/IR/SLOps.cpp
  SL/IR/SLStructureOps.cpp
  SL/IR/SLTypes.cpp
  SL/IR/SLVerifiers.cpp
  LINK ScaleloomLayout)

scaleloom_add_mlir_library(ScaleloomDialect
  Kernel/Utils/Checks.cpp
  Kernel/Utils/Loops.cpp
  Kernel/Utils/Outliner.cpp
  SL/Utils/Activations.cpp
  SL/Utils/Builders.cpp
  SL/Utils/Codes.cpp
  SL/Utils/Entry.cpp
  SL/Utils/EntryChecks.cpp
  SL/Utils/Epilogue.cpp
  SL/Utils/HostIR.cpp
  SL/Utils/Moves.cpp
  SL/Utils/Reductions.cpp
  SL/Utils/ScaleRelayouts.cpp
  SL/Utils/TensorView.cpp
  SL/Utils/WeightSource.cpp
  LINK ScaleloomIR ScaleloomWeights)

scaleloom_add_mlir_library(ScaleloomTransforms
  Kernel/Transforms/AddBackups.cpp
  Kernel/Transforms/BranchOnRows.cpp
  Kernel/Transforms/Branches.cpp
  Kernel/Transforms/ChooseTiles.cpp
  Kernel/Transforms/DispatchOnM.cpp
  Kernel/Transforms/DispatchTuned.cpp
  Kernel/Transforms/FusePrologues.cpp
  Kernel/Transforms/JoinLaunches.cpp
  Kernel/Transforms/MergeDispatches.cpp
  Kernel/Transforms/Motion.cpp
  Kernel/Transforms/RowMatcher.cpp
  Kernel/Transforms/SplitK.cpp
  NN/Transforms/Decompose.cpp
  NN/Transforms/SetCacheType.cpp
  Plan/Transforms/AssignOffsets.cpp
  SL/Transforms/Export/ExpandNarrowFloats.cpp
  SL/Transforms/Export/SplitPrepare.cpp
  SL/Transforms/Import/BindWeights.cpp
  SL/Transforms/Import/DequantizeMatcher.cpp
  SL/Transforms/Import/InlineResources.cpp
  SL/Transforms/Import/LowerConvolutions.cpp
  SL/Transforms/Import/LowerStructure.cpp
  SL/Transforms/Import/MarkWeights.cpp
  SL/Transforms/Import/NormalizeMovement.cpp
  SL/Transforms/Import/PrepareEntry.cpp
  SL/Transforms/Import/RaiseDequantize.cpp
  SL/Transforms/Import/WidenReductions.cpp
  SL/Transforms/Optimize/AbsorbChains.cpp
  SL/Transforms/Optimize/Boundaries.cpp
  SL/Transforms/Optimize/CarryLayouts.cpp
  SL/Transforms/Optimize/CleanUp.cpp
  SL/Transforms/Optimize/FoldRelayouts.cpp
  SL/Transforms/Optimize/FuseElementwise.cpp
  SL/Transforms/Optimize/FuseEpilogues.cpp
  SL/Transforms/Optimize/HoistToLoad.cpp
  SL/Transforms/Optimize/MergeSiblings.cpp
  SL/Transforms/Optimize/OrientDots.cpp
  SL/Transforms/Optimize/QuantizeActivations.cpp
  SL/Transforms/Optimize/RouteDots.cpp
  SL/Transforms/Optimize/WriteScalesInPlace.cpp
  LINK ScaleloomDialect ScaleloomTarget)

scaleloom_add_mlir_library(ScaleloomStableHLOStandIn StableHLO/StandIn.cpp)
