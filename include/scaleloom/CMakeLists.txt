include_directories(${MLIR_INCLUDE_DIRS} ${PROJECT_SOURCE_DIR}/include)
file(MAKE_DIRECTORY
  ${CMAKE_CURRENT_BINARY_DIR}/Conversion
  ${CMAKE_CURRENT_BINARY_DIR}/Dialect/NN/IR
  ${CMAKE_CURRENT_BINARY_DIR}/Dialect/NN/Transforms
  ${CMAKE_CURRENT_BINARY_DIR}/Dialect/SL/IR
  ${CMAKE_CURRENT_BINARY_DIR}/Dialect/SL/Transforms)

set(LLVM_TARGET_DEFINITIONS Dialect/SL/IR/SLTypes.td)
mlir_tablegen(Dialect/SL/IR/SLDialect.h.inc -gen-dialect-decls)
mlir_tablegen(Dialect/SL/IR/SLDialect.cpp.inc -gen-dialect-defs)
mlir_tablegen(Dialect/SL/IR/SLAttributes.h.inc -gen-attrdef-decls)
mlir_tablegen(Dialect/SL/IR/SLAttributes.cpp.inc -gen-attrdef-defs)
mlir_tablegen(Dialect/SL/IR/SLEnums.h.inc -gen-enum-decls)
mlir_tablegen(Dialect/SL/IR/SLEnums.cpp.inc -gen-enum-defs)
mlir_tablegen(Dialect/SL/IR/SLTypes.h.inc -gen-typedef-decls)
mlir_tablegen(Dialect/SL/IR/SLTypes.cpp.inc -gen-typedef-defs)

set(LLVM_TARGET_DEFINITIONS Dialect/SL/IR/SLOps.td)
mlir_tablegen(Dialect/SL/IR/SLOps.h.inc -gen-op-decls)
mlir_tablegen(Dialect/SL/IR/SLOps.cpp.inc -gen-op-defs)

set(LLVM_TARGET_DEFINITIONS Dialect/SL/Transforms/Passes.td)
mlir_tablegen(Dialect/SL/Transforms/Passes.h.inc -gen-pass-decls -name SL)

set(LLVM_TARGET_DEFINITIONS Dialect/NN/IR/NNOps.td)
mlir_tablegen(Dialect/NN/IR/NNDialect.h.inc -gen-dialect-decls)
mlir_tablegen(Dialect/NN/IR/NNDialect.cpp.inc -gen-dialect-defs)
mlir_tablegen(Dialect/NN/IR/NNOps.h.inc -gen-op-decls)
mlir_tablegen(Dialect/NN/IR/NNOps.cpp.inc -gen-op-defs)

set(LLVM_TARGET_DEFINITIONS Dialect/NN/Transforms/Passes.td)
mlir_tablegen(Dialect/NN/Transforms/Passes.h.inc -gen-pass-decls -name NN)

set(LLVM_TARGET_DEFINITIONS Conversion/Passes.td)
mlir_tablegen(Conversion/Passes.h.inc -gen-pass-decls -name SLConversion)

add_public_tablegen_target(ScaleloomIncGen)
