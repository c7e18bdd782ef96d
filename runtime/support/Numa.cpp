//===- Numa.cpp - Threads and memory on NUMA nodes ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "support/Numa.h"

#include <algorithm>
#include <filesystem>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

using namespace scaleloom;

void NumaNode::holdThisThread() const {
  cpu_set_t set = {};
  for (int core : cores)
    CPU_SET(core, &set);
  sched_setaffinity(0, sizeof set, &set);
}

void NumaNode::place(std::span<const uint8_t> bytes) const {
  const uintptr_t page = sysconf(_SC_PAGESIZE),
                  start = reinterpret_cast<uintptr_t>(bytes.data()),
                  begin = (start + page - 1) / page * page,
                  end = (start + bytes.size()) / page * page;
  if (begin >= end)
    return;
  // mbind ignores the last bit of the mask, so the mask gets a spare word.
  std::vector<uint64_t> mask(id / 64 + 2);
  mask[id / 64] = uint64_t(1) << id % 64;
  syscall(SYS_mbind, begin, end - begin, MPOL_PREFERRED, mask.data(),
          64 * mask.size(), MPOL_MF_MOVE);
}

std::vector<NumaNode> scaleloom::readNumaNodes(const std::string &root) {
  cpu_set_t allowed = {};
  sched_getaffinity(0, sizeof allowed, &allowed);
  // The numbers of a folder's entries that are named `prefix` and a number.
  auto listNumbered = [](const std::string &folder, std::string_view prefix) {
    std::vector<int> numbers;
    std::error_code error;
    for (const auto &entry : std::filesystem::directory_iterator(folder, error))
      if (const std::string name = entry.path().filename();
          name.starts_with(prefix) && std::isdigit(name[prefix.size()]))
        numbers.push_back(std::stoi(name.substr(prefix.size())));
    std::ranges::sort(numbers);
    return numbers;
  };
  const std::string folder = root + "/sys/devices/system/node";
  std::vector<NumaNode> nodes;
  for (int id : listNumbered(folder, "node")) {
    std::vector<int> cores =
        listNumbered(folder + "/node" + std::to_string(id), "cpu");
    std::erase_if(cores, [&](int core) { return !CPU_ISSET(core, &allowed); });
    if (!cores.empty())
      nodes.push_back({id, cores});
  }
  return nodes;
}
