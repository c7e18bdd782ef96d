# For the tuner and the GPU benchmarks. It is no part of the installed runtime.
add_library(ScaleloomTiming STATIC EXCLUDE_FROM_ALL PlanRace.cpp Race.cpp RandomTensor.cpp)
scaleloom_set_options(ScaleloomTiming)
scaleloom_optimize(ScaleloomTiming -O2)
target_link_libraries(ScaleloomTiming PUBLIC ScaleloomRuntimeCore)
