scaleloom_add_mlir_library(ScaleloomTarget
  Backend.cpp
  Catalogue.cpp
  DeviceKernel.cpp
  JointLaunch.cpp
  Kernels.cpp
  ModuleTarget.cpp
  Target.cpp
  LINK ScaleloomABI ScaleloomDialect)
target_sources(ScaleloomTarget PRIVATE $<TARGET_OBJECTS:ScaleloomBackends>)
