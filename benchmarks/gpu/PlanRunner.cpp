//===- PlanRunner.cpp - A dot's plan, on random data ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "PlanRunner.h"

#include <algorithm>
#include <array>
#include <random>

using namespace scaleloom;
using namespace scaleloom::bench;

/// A GPU's clock depends on its power, and so on the data.
HostTensor bench::makeRandom(ElementType type, std::vector<int64_t> shape,
                             bool isScale) {
  std::mt19937 random;
  std::uniform_real_distribution<double> values(isScale ? 0.5 : -4,
                                                isScale ? 2 : 4);
  std::array<uint64_t, 256> codes;
  std::ranges::generate(codes, [&] { return encode(type, values(random)); });
  const int64_t bytes = TensorSpec{type, shape}.getBytes(0);
  HostTensor tensor = {type, std::move(shape), std::vector<uint8_t>(bytes)};
  for (int64_t at = 0; at < bytes / getStorageBytes(type); ++at)
    storeCode(tensor.data.data(), at, getStorageBytes(type),
              codes[random() % codes.size()]);
  return tensor;
}

GpuRunner bench::createPlanRunner(SlDevice *device, const std::string &path,
                                  int calls, bool waits) {
  auto plan = create<SlPlan>(slPlanOpenFile, path.c_str());
  const size_t count = slPlanGetNumArguments(plan.get());
  const int64_t k = slPlanGetArgument(plan.get(), 0).shape[1];
  std::vector<HostTensor> hosts;
  hosts.reserve(count + 1);
  std::vector<SlTensor> weights, tensors;
  for (size_t index = 0; index <= count; ++index) {
    const TensorSpec spec =
        getSpec(index < count ? slPlanGetArgument(plan.get(), index)
                              : slPlanGetResult(plan.get(), 0));
    hosts.push_back(makeRandom(spec.type, spec.shape,
                               spec.shape.empty() || spec.shape.back() != k));
    (index < count && slPlanIsWeight(plan.get(), index) ? weights : tensors)
        .push_back(getView(hosts.back()));
  }
  const SlLoadOptions options = {sizeof options, nullptr, nullptr, device,
                                 nullptr};
  auto model = create<SlModel>(slModelLoadWithOptions, plan.get(),
                               weights.data(), weights.size(), &options);
  std::shared_ptr<SlContext> context =
      create<SlContext>(slContextCreate, model.get(), nullptr);
  auto buffers =
      std::make_shared<std::vector<Handle<SlBuffer>>>(upload(device, tensors));
  return [context, buffers, tensors, calls, waits] {
    for (int call = 0; call < calls; ++call)
      throwIfError(slContextRun(context.get(), tensors.data(),
                                tensors.size() - 1, &tensors.back(), 1));
    if (waits)
      throwIfError(slContextWait(context.get()));
  };
}
