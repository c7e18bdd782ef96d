//===- GraphCache.cpp - The graphs of a context's recent calls ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/GraphCache.h"

#include <algorithm>

using namespace scaleloom;

GraphCache::Call::Call(const Frame &frame, size_t numCommands,
                       std::unique_ptr<Graph> graph)
    : arguments(frame.arguments.begin(), frame.arguments.end()),
      results(frame.results.begin(), frame.results.end()), extent(frame.extent),
      sizes(frame.sizes.begin(), frame.sizes.end()), numCommands(numCommands),
      graph(std::move(graph)) {}

bool GraphCache::Call::is(const Frame &frame, size_t count) const {
  return extent == frame.extent && numCommands == count &&
         std::ranges::equal(sizes, frame.sizes) &&
         std::ranges::equal(arguments, frame.arguments) &&
         std::ranges::equal(results, frame.results);
}

Graph *GraphCache::find(const Frame &frame, size_t numCommands) {
  const auto found = std::ranges::find_if(
      captured, [&](const Call &call) { return call.is(frame, numCommands); });
  if (found == captured.end())
    return nullptr;
  captured.splice(captured.begin(), captured, found);
  return found->graph.get();
}

bool GraphCache::recurs(const Frame &frame, size_t numCommands) {
  if (noted.remove_if(
          [&](const Call &call) { return call.is(frame, numCommands); }))
    return true;
  if (noted.size() == kCapacity)
    noted.pop_back();
  noted.emplace_front(frame, numCommands);
  return false;
}

Graph *GraphCache::add(const Frame &frame, size_t numCommands,
                       std::unique_ptr<Graph> graph) {
  if (captured.size() == kCapacity)
    captured.pop_back();
  return captured.emplace_front(frame, numCommands, std::move(graph))
      .graph.get();
}
