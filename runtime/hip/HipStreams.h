//===- HipStreams.h - Graphs and events of an AMD GPU -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_HIP_HIPSTREAMS_H
#define SCALELOOM_RUNTIME_HIP_HIPSTREAMS_H

#include "core/Streams.h"
#include "hip/Gpu.h"

namespace scaleloom::hip {

/// `gpu` must outlive the event or the graph.
std::unique_ptr<Event> createEvent(const Gpu &gpu);
std::unique_ptr<Graph> capture(const Gpu &gpu, const Streams::Recorder &record);

} // namespace scaleloom::hip

#endif // SCALELOOM_RUNTIME_HIP_HIPSTREAMS_H
