//===- TileLibrary.cpp - The generated functions of a plan ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TileLibrary.h"
#include "TileFunctions.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::sl;

/// The entry loads the buffers from the runtime's table, and passes each to
/// `body` as an argument, because only an argument can be marked `noalias`.
static void createEntry(OpBuilder &builder, StringRef name, func::FuncOp body,
                        size_t numBuffers) {
  Location location = body.getLoc();
  auto entry = func::FuncOp::create(
      builder, location, name,
      builder.getFunctionType(
          body.getArgumentTypes().drop_front(numBuffers - 1), {}));
  builder.setInsertionPointToEnd(entry.addEntryBlock());
  SmallVector<Value> arguments =
      loadSlots(builder, entry.getArgument(0), numBuffers);
  llvm::append_range(arguments, entry.getArguments().drop_front());
  func::CallOp::create(builder, location, body, arguments);
  func::ReturnOp::create(builder, location);
}

FailureOr<std::string> TileLibrary::add(const kernel::ElementFunction &function,
                                        bool hasWholeRows) {
  SmallVector<Request, 0> &earlier = requests[function.function];
  for (const Request &request : earlier)
    if (request.function == function && request.hasWholeRows == hasWholeRows)
      return request.symbol;
  FailureOr<std::string> symbol = generate(function, hasWholeRows);
  if (succeeded(symbol))
    earlier.push_back({function, hasWholeRows, *symbol});
  return symbol;
}

/// Steps that differ, as in their number of rows, may still give equal code.
FailureOr<std::string>
TileLibrary::generate(const kernel::ElementFunction &function,
                      bool hasWholeRows) {
  OwningOpRef<func::FuncOp> built = buildTileBody(function, hasWholeRows);
  if (!built)
    return failure();
  for (auto &[body, symbol] : functions)
    if (OperationEquivalence::isRegionEquivalentTo(
            &body.getBody(), &built->getBody(),
            OperationEquivalence::IgnoreLocations))
      return symbol;

  std::string symbol = (function.isLoop() ? "sl_loop_" : "sl_epilogue_") +
                       std::to_string(functions.size());
  func::FuncOp body = functions.emplace_back(built.release(), symbol).first;
  body.setName(symbol + "_body");
  body->setAttr(
      "llvm.linkage",
      LLVM::LinkageAttr::get(body.getContext(), LLVM::Linkage::Internal));
  OpBuilder builder = OpBuilder::atBlockEnd(module->getBody());
  builder.insert(body);
  createEntry(builder, symbol, body, countSlots(function));
  return symbol;
}
