//===- Sequencer.h - Finds the next command to run --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Loops and branches are jumps, on integers in the host's registers. The host
// runs those commands itself, whatever device runs the others.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_SEQUENCER_H
#define SCALELOOM_RUNTIME_CORE_SEQUENCER_H

#include "core/Frame.h"

namespace scaleloom {

/// Whether `command` is one that a Sequencer runs.
bool isControl(const plan::CommandT &command);

/// Whether the host reads an element that the call's device holds.
bool readsDevice(const plan::CommandT &command);

/// Throws unless every jump and register is within the list's own.
void checkControl(const plan::CommandListT &list);

/// Steps through a command list, running its control commands. This class reads
/// and writes host memory; a subclass does so for a GPU.
class Sequencer {
public:
  /// For the first `end` commands of `list`.
  Sequencer(const plan::CommandListT &list, size_t end, const Frame &frame)
      : frame(frame), list(list), end(end) {}
  virtual ~Sequencer() = default;

  /// The number of the next command that has work; nothing after the last.
  std::optional<size_t> advance();

protected:
  virtual bool isChosen(const plan::CommandT &) const { return true; }
  /// `position` counts elements.
  virtual uint64_t read(const uint8_t *tensor, uint8_t element,
                        uint64_t position);
  virtual void write(uint8_t *target, uint64_t value, int words);
  /// Called before a loop's next iteration. Returning false skips the rest of
  /// the list. It may also throw.
  virtual bool mayRepeat();

  const Frame &frame;

private:
  void run(const plan::CommandT &command);

  const plan::CommandListT &list;
  size_t next = 0, end;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_SEQUENCER_H
