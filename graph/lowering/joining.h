// What the passes that join tasks into one kernel share.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/lowering/lowering.h"
#include "graph/program/footprint.h"

namespace lull::graph {

// The tasks of one such pass, by their places when it began.
class TaskJoiner {
 public:
  struct Readers {
    int32_t first = kNone, last = kNone;
  };

  TaskJoiner(const PlacedProgram& layout, std::vector<Task>& tasks);
  TaskJoiner(const TaskJoiner&) = delete;
  TaskJoiner& operator=(const TaskJoiner&) = delete;
  // Closes the gaps that were left.
  ~TaskJoiner();

  int32_t WriterOf(Id slot) const { return writers_[slot]; }
  Readers ReadersOf(Id slot) const { return readers_[slot]; }
  // Whether one task reads it, and it is no output.
  bool IsPrivate(Id slot) const;
  int32_t LastProducer(const Task& task) const;
  int64_t BytesWritten(const Task& task) const;
  int64_t BytesBetween(int32_t from, int32_t to) const { return distances_.Between(from, to); }

  // Whether the memo could meet its inputs again.
  bool MayRecur(const Task& task) const;
  bool MayRecur(Id slot) const { return may_recur_[slot]; }
  // Whether a loop over so many elements could work in place, once nothing in its step can fail, as
  // an optimizer's does. It must then stay a kernel of its own.
  bool MayCommit(const Task& loop, int64_t size) const;

  // Makes the two into one task at `home`, which is one of their places, with the first's kernel.
  // The second no longer reads what the first writes. With `passes`, nothing does.
  Task& Join(int32_t first, int32_t second, int32_t home, bool passes);

 private:
  bool IsOverwritable(Id slot) const;

  const Program& program_;
  std::vector<Task>& tasks_;
  // By slot.
  std::vector<bool> is_output_, may_recur_;
  std::vector<int32_t> writers_;
  std::vector<Readers> readers_;
  Distances distances_;  // Over the tasks.
};

// Empty unless the kernel is a product alone.
std::optional<kernels::Contraction> AsContraction(const kernels::Kernel& kernel);
// Of a task that has products. One that is alone becomes a ContractionKernel.
std::vector<kernels::Contraction>& ContractionsOf(Task& task);

}  // namespace lull::graph
