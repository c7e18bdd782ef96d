//===- Gpu.cpp - A GPU's memory, events and DLPack ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Gpu.h"
#include "Bindings.h"
#include "support/Memory.h"
#include "timing/PlanRace.h"

#include <nanobind/ndarray.h>

using namespace scaleloom;
using python::Gpu;
using python::toPointer;
namespace nb = nanobind;

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
/// DLPack's type code, bits and lanes.
using DLType = std::tuple<uint8_t, uint8_t, uint16_t>;

ElementType python::findElementType(const std::string &name) {
  for (int type = 0; type < kNumElementTypes; ++type)
    if (getName(ElementType(type)) == name)
      return ElementType(type);
  fail("there is no element type '", name, "'");
}

namespace {
struct GpuEvent {
  explicit GpuEvent(const Gpu &gpu)
      : device(gpu.device), event(device->createEvent()) {}

  std::shared_ptr<GpuDevice> device;
  std::unique_ptr<Event> event;
};

/// What a DLPack capsule held. Its memory lives as long as this does.
struct ImportedTensor {
  explicit ImportedTensor(const nb::ndarray<nb::ro> &array) : array(array) {}

  /// Its type, shape and address, and whether it is dense and row-major.
  auto describe() const {
    std::vector<int64_t> shape(array.shape_ptr(),
                               array.shape_ptr() + array.ndim());
    bool isDense = true;
    int64_t stride = 1;
    for (size_t dim = shape.size(); dim-- > 0; stride *= shape[dim])
      isDense &= shape[dim] == 1 || array.stride(dim) == stride;
    const nb::dlpack::dtype type = array.dtype();
    return std::tuple(DLType(type.code, type.bits, type.lanes), shape,
                      reinterpret_cast<uintptr_t>(array.data()),
                      isDense || stride == 0);
  }

  nb::ndarray<nb::ro> array;
};
} // namespace

static nb::ndarray<nb::array_api>
exportTensor(DLType type, const std::vector<size_t> &shape, uintptr_t address,
             std::tuple<int, int> place, nb::handle owner) {
  const auto [code, bits, lanes] = type;
  return {toPointer(address),
          shape.size(),
          shape.data(),
          owner,
          nullptr,
          {code, bits, lanes},
          std::get<0>(place),
          std::get<1>(place)};
}

template <typename Byte>
using HostBytes = nb::ndarray<Byte, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

static void copyToGpu(const Gpu &gpu, const std::string &element,
                      const HostBytes<const uint8_t> &host, uintptr_t address) {
  const ElementType type = python::findElementType(element);
  nb::gil_scoped_release release;
  gpu.device->upload(type, int64_t(host.size()) / getStorageBytes(type),
                     host.data(), toPointer(address));
}

static void copyFromGpu(const Gpu &gpu, const std::string &element,
                        const HostBytes<uint8_t> &host, uintptr_t address) {
  const ElementType type = python::findElementType(element);
  nb::gil_scoped_release release;
  gpu.device->download(type, int64_t(host.size()) / getStorageBytes(type),
                       toPointer(address), host.data());
}

static std::string race(const Gpu &gpu, const std::vector<std::string> &paths,
                        int rounds) {
  std::vector<timing::Entrant> entrants;
  entrants.reserve(paths.size());
  for (const std::string &path : paths)
    entrants.push_back({path.substr(path.rfind('/') + 1), path});
  return timing::racePlans(gpu.device, entrants, {.rounds = rounds});
}

static void bindDevice(nb::module_ &module) {
  nb::class_<Gpu>(module, "Gpu")
      .def_static("open",
                  [](const std::string &kind, int index) {
                    return Gpu(
                        create<SlDevice>(slDeviceOpen, kind.c_str(), index));
                  })
      .def_static("simulate",
                  [](const std::string &target) {
                    return Gpu(
                        create<SlDevice>(slSimulatorOpen, target.c_str(), 0));
                  })
      .def("kind",
           [](const Gpu &gpu) { return std::string(gpu.device->getKind()); })
      .def("name", [](const Gpu &gpu) { return gpu.device->getName(); })
      .def("target", [](const Gpu &gpu) { return gpu.device->getTarget(); })
      .def("counters",
           [](const Gpu &gpu) {
             const char *json = nullptr;
             throwIfError(slSimulatorGetCounters(gpu.handle.get(), &json));
             return std::string(json);
           })
      .def("is_capturing",
           [](const Gpu &gpu, uintptr_t stream) {
             return gpu.device->isCapturing(toPointer(stream));
           })
      .def("upload", copyToGpu)
      .def("download", copyFromGpu)
      .def("race", race, WithoutGil());
}

void python::bindGpu(nb::module_ &module) {
  bindDevice(module);
  module.def("count_device_bytes",
             [](const std::string &element, int64_t count) {
               return getDeviceBytes(findElementType(element), count);
             });
  nb::class_<Memory>(module, "Memory")
      .def("__init__",
           [](Memory *self, const Gpu &gpu, int64_t bytes) {
             new (self) Memory(bytes, gpu.device);
           })
      .def("address", [](const Memory &memory) {
        return reinterpret_cast<uintptr_t>(memory.data());
      });
  nb::class_<GpuEvent>(module, "Event")
      .def(nb::init<const Gpu &>())
      .def("record",
           [](GpuEvent &self, uintptr_t stream) {
             self.event->record(toPointer(stream));
           })
      .def("hold_back",
           [](const GpuEvent &self, uintptr_t stream) {
             self.event->holdBack(toPointer(stream));
           })
      .def(
          "wait", [](const GpuEvent &self) { self.event->wait(); },
          WithoutGil());
  nb::class_<ImportedTensor>(module, "ImportedTensor")
      .def(nb::init<const nb::ndarray<nb::ro> &>())
      .def("describe", &ImportedTensor::describe);
  module.def("export_tensor", exportTensor);
}
