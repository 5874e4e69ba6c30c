#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/backend.h"
#include "scheduler/task_graph.h"

namespace lull::kernels::cpu {

// Kernels as two task graphs. Its parts are public, for a loop that runs them in fixed memory.
struct HostSequence final : Sequence {
  HostSequence(std::span<const Kernel* const> descriptions, bool jit, MakeTimetable place);

  Launched Run(const Launch& launch) override;

  // Puts them at the start of an arena, with the constants, and returns where.
  const uint64_t* WriteArguments(std::span<const uint64_t> arguments, std::byte* arena) const;

  std::vector<Executable> kernels;
  Timetable table;
  scheduler::TaskGraph work, commit;
};

}  // namespace lull::kernels::cpu
