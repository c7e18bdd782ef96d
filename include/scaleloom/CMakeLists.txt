include_directories(${MLIR_INCLUDE_DIRS} ${PROJECT_SOURCE_DIR}/include)

# generate(TD_FILE STEM KIND [flags...]) writes STEM.h.inc and STEM.cpp.inc beside it.
macro(generate definitions stem kind)
  set(LLVM_TARGET_DEFINITIONS ${definitions})
  cmake_path(GET LLVM_TARGET_DEFINITIONS PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  mlir_tablegen(${folder}/${stem}.h.inc -gen-${kind}-decls ${ARGN})
  if(NOT ${kind} STREQUAL pass)
    mlir_tablegen(${folder}/${stem}.cpp.inc -gen-${kind}-defs ${ARGN})
  endif()
endmacro()

generate(Dialect/SL/IR/SLTypes.td SLDialect dialect)
generate(Dialect/SL/IR/SLTypes.td SLAttributes attrdef)
generate(Dialect/SL/IR/SLTypes.td SLEnums enum)
generate(Dialect/SL/IR/SLTypes.td SLTypes typedef)
generate(Dialect/SL/IR/SLOps.td SLOps op)
generate(Dialect/SL/Transforms/Passes.td Passes pass -name SL)

generate(Dialect/NN/IR/NNOps.td NNDialect dialect)
generate(Dialect/NN/IR/NNOps.td NNEnums enum)
generate(Dialect/NN/IR/NNOps.td NNOps op)
generate(Dialect/NN/Transforms/Passes.td Passes pass -name NN)

generate(Dialect/Kernel/IR/KernelDialect.td KernelDialect dialect)
generate(Dialect/Kernel/IR/KernelDialect.td KernelAttributes attrdef)
generate(Dialect/Kernel/IR/KernelDialect.td KernelOpInterfaces op-interface)
generate(Dialect/Kernel/IR/KernelDialect.td KernelTypeInterfaces type-interface)
generate(Dialect/Kernel/IR/KernelDialect.td KernelTypes typedef)
generate(Dialect/Kernel/IR/KernelOps.td KernelOps op)
generate(Dialect/Kernel/Transforms/Passes.td Passes pass -name Kernel)

generate(Dialect/Plan/IR/PlanOps.td PlanDialect dialect -dialect=plan)
generate(Dialect/Plan/IR/PlanOps.td PlanEnums enum)
generate(Dialect/Plan/IR/PlanOps.td PlanTypes typedef -typedefs-dialect=plan)
generate(Dialect/Plan/IR/PlanOps.td PlanOps op)
generate(Dialect/Plan/Transforms/Passes.td Passes pass -name Plan)

generate(Conversion/Passes.td Passes pass -name SLConversion)
generate(Pipelines/Passes.td Passes pass -name Tuning)

add_public_tablegen_target(ScaleloomIncGen)
