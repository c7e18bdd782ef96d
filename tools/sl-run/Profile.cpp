//===- Profile.cpp - Time per command -------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Profile.h"
#include "capi/Handles.h"
#include "weights/Json.h"

#include <iomanip>
#include <map>

using namespace scaleloom;

void Profile::watch(SlContext *context) {
  auto record = [](void *self, const SlCommandTime *time) {
    static_cast<Profile *>(self)->times.push_back(*time);
  };
  throwIfError(slContextSetProfiler(context, record, this));
}

static std::string getKind(std::string_view label) {
  return std::string(label.substr(0, label.find(' ')));
}

namespace {
struct Row {
  std::string label;
  int64_t runs = 0, nanoseconds = 0;

  void add(std::string name, const SlCommandTime &time) {
    label = std::move(name);
    ++runs;
    nanoseconds += time.endNanoseconds - time.beginNanoseconds;
  }
};
} // namespace

std::string Profile::toTable() const {
  std::map<size_t, Row> commands;
  std::map<std::string, Row> kinds;
  Row all;
  for (const SlCommandTime &time : times) {
    commands[time.command].add(time.label, time);
    kinds[getKind(time.label)].add(getKind(time.label), time);
    all.add("total", time);
  }

  std::ostringstream os;
  os << std::fixed << "     #     runs    total ms       %  command\n";
  auto print = [&](const std::string &number, const Row &row) {
    os << std::setw(6) << number << std::setw(9) << row.runs << std::setw(12)
       << std::setprecision(4) << double(row.nanoseconds) / 1e6 << std::setw(8)
       << std::setprecision(1)
       << 100 * double(row.nanoseconds) /
              double(std::max<int64_t>(all.nanoseconds, 1))
       << "  " << row.label << "\n";
  };
  for (const auto &[index, row] : commands)
    print(std::to_string(index), row);
  os << "\n";
  for (const auto &[kind, row] : kinds)
    print("all", row);
  all.label = "total";
  print("", all);
  return os.str();
}

std::string Profile::toChromeTrace() const {
  Json events = Json::array();
  for (const SlCommandTime &time : times)
    events.push_back(
        {{"name", time.label},
         {"cat", getKind(time.label)},
         {"ph", "X"},
         {"pid", 0},
         {"tid", 0},
         {"ts",
          double(time.beginNanoseconds - times[0].beginNanoseconds) / 1e3},
         {"dur", double(time.endNanoseconds - time.beginNanoseconds) / 1e3},
         {"args", {{"command", time.command}}}});
  return dump({{"traceEvents", std::move(events)}}) + "\n";
}
