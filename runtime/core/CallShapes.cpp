//===- CallShapes.cpp - Checks the tensors of a call ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/CallShapes.h"

#include "support/Error.h"

#include <array>

using namespace scaleloom;

CallShapes::CallShapes(const Program &program, bool isAtLoad)
    : program(program), isAtLoad(isAtLoad) {
  for (size_t index = 0; index < program.arguments.size(); ++index)
    if (program.isWeight(index) == isAtLoad)
      inputIndices.push_back(index);
  if (!isAtLoad && !program.extents.empty()) {
    solver.emplace(program.extents, program.arguments);
    sizes.resize(program.sizes.size());
  }
}

void scaleloom::checkTypeAndShape(const char *role, size_t index,
                                  ElementType type,
                                  std::span<const int64_t> shape,
                                  const SlTensor &tensor,
                                  ShapeChecker &checker) {
  try {
    if (int(tensor.type) != int(type))
      fail("must have element type ", getName(type));
    if (tensor.rank > 0 && !tensor.shape)
      fail("has no shape");
    checker.check(shape, {tensor.shape, tensor.rank});
  } catch (const Error &error) {
    fail(role, " ", index, " ", error.what());
  }
}

void CallShapes::setInputs(std::span<const SlTensor> inputs) {
  if (inputs.size() != inputIndices.size())
    fail("the plan takes ", inputIndices.size(),
         isAtLoad ? " weights" : " inputs beside its weights", ", but got ",
         inputs.size());
  // A language model's tokens get no bound here, because Context checks them
  // against the room that is left.
  checker = solver ? ShapeChecker::forStaticSizes()
                   : ShapeChecker(program.stored->max_context
                                      ? INT64_MAX
                                      : program.stored->max_extent);
  if (program.stored->batch && !isAtLoad)
    checker.allowSequences(program.stored->batch->sequences);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const size_t argument = inputIndices[index];
    const TensorSpec &spec = program.arguments[argument];
    checkTypeAndShape("argument", argument, spec.type, spec.shape,
                      inputs[index], checker);
    if (solver)
      solver->setShape(argument, {inputs[index].shape, inputs[index].rank});
  }
  if (!solver)
    return;
  solver->solve();
  for (size_t index = 0; index < sizes.size(); ++index)
    sizes[index] = program.sizes[index].evaluate(solver->getValues());
}

void CallShapes::checkOutputs(std::span<const SlTensor> outputs) {
  if (outputs.size() != program.results.size())
    fail("the plan has ", program.results.size(), " results, but got ",
         outputs.size(), " outputs");
  std::array<int64_t, kMaxRank> resolved;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const TensorSpec &spec = program.results[index];
    std::span<const int64_t> shape = spec.shape;
    if (solver) {
      getResultShape(index, resolved.data());
      shape = {resolved.data(), shape.size()};
    }
    checkTypeAndShape("result", index, spec.type, shape, outputs[index],
                      checker);
  }
}

void CallShapes::getResultShape(size_t result, int64_t *shape) const {
  const std::vector<int64_t> &stated = program.results[result].shape;
  if (getSequences() > 0)
    *shape++ = getSequences();
  const std::span<int64_t> resolved(shape, stated.size());
  std::ranges::copy(stated, shape);
  if (solver)
    solver->resolve(result, resolved);
  else
    std::ranges::replace(resolved, TensorSpec::kDynamic, getExtent());
}
