//===- MicroKernel.cpp - The micro-kernel C API ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/microkernel/MicroKernel.h"
#include "capi/CAPISupport.h"
#include "cpu/RecordReader.h"

using namespace scaleloom;
using namespace scaleloom::capi;

struct SlDot {
  MicroKernel kernel;
};

SlError *slLayoutGetSize(const char *layout, int64_t rows, int64_t columns,
                         size_t *bytes) {
  return guard([&] {
    require(bytes, "bytes") = getRecordBytes(
        parseRecordLayout(&require(layout, "layout")), rows, columns);
  });
}

SlError *slLayoutGetOffset(const char *layout, int64_t rows, int64_t columns,
                           const char *field, int occurrence, int64_t row,
                           int64_t column, int64_t *bits) {
  return guard([&] {
    const RecordLayout parsed = parseRecordLayout(&require(layout, "layout"));
    const std::string_view name = &require(field, "field");
    getRecordBytes(parsed, rows, columns);
    if (row < 0 || row >= rows || column < 0 || column >= columns)
      fail("the element (", row, ", ", column, ") is outside a matrix of ",
           rows, " x ", columns);
    int seen = 0;
    for (const RecordLayout::Placement &each : parsed.place(rows, columns))
      if (each.getField().name == name && seen++ == occurrence) {
        require(bits, "bits") = each.getAddress(row, column);
        return;
      }
    fail("the layout has ", seen, " fields called '", name, "'");
  });
}

SlError *slDotCreate(const SlDotDescription *description, SlDot **dot) {
  return guard([&] {
    SlDot *&result = reset(dot, "dot");
    result =
        new SlDot{{requireSized(description, "description", "SlDotDescription"),
                   *cpu::getAvailableKernels().front()}};
  });
}

void slDotDestroy(SlDot *dot) { delete dot; }

const char *slDotGetLayoutOfA(const SlDot *dot) {
  return dot->kernel.getLayoutOfA().c_str();
}

const char *slDotGetLayoutOfB(const SlDot *dot) {
  return dot->kernel.getLayoutOfB().c_str();
}

const char *slDotGetKernels(const SlDot *dot) {
  return dot->kernel.getKernels().name;
}

SlTileSteps slDotGetTileSteps(const SlDot *) { return MicroKernel::kTileSteps; }

size_t slDotGetScratchSize(const SlDot *) { return MicroKernel::kScratchBytes; }

SlError *slDotPackA(const SlDot *dot, int64_t m, const SlMatrix *a,
                    void *packed) {
  return guard([&] {
    require(dot, "dot")
        .kernel.packA(m, require(a, "a"), static_cast<uint8_t *>(packed));
  });
}

SlError *slDotPackB(const SlDot *dot, const SlMatrix *b, const float *bias,
                    void *packed) {
  return guard([&] {
    require(dot, "dot")
        .kernel.packB(require(b, "b"), bias, static_cast<uint8_t *>(packed));
  });
}

SlError *slDotRepackB(const SlDot *dot, const char *layout, const void *source,
                      size_t sourceSize, void *packed) {
  return guard([&] {
    require(dot, "dot")
        .kernel.repackB(
            parseRecordLayout(&require(layout, "layout")),
            toSpan(static_cast<const uint8_t *>(source), sourceSize, "source"),
            static_cast<uint8_t *>(packed));
  });
}

SlError *slDotRun(const SlDot *dot, const SlDotCall *call, SlThreadPool *pool,
                  void *scratch) {
  return guard([&] {
    ThreadPool callerAlone(1);
    require(dot, "dot")
        .kernel.run(requireSized(call, "call", "SlDotCall"),
                    pool ? *pool->pool : callerAlone,
                    static_cast<uint8_t *>(scratch));
  });
}

SlError *slDotRunTile(const SlDot *dot, const SlDotCall *call, int64_t m,
                      int64_t n, int64_t rows, int64_t columns, void *scratch) {
  return guard([&] {
    require(dot, "dot")
        .kernel.runTile(requireSized(call, "call", "SlDotCall"),
                        {m, n, rows, columns}, static_cast<uint8_t *>(scratch));
  });
}
